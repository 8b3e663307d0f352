"""How the faces of one prism look from one place."""

from collections.abc import Iterator
from functools import lru_cache

import cv2
import numpy as np
import shapely
from scipy.spatial.transform import Rotation

from woodencube.capture.simulation.faces import Face, Stencil, face_grid, wood_albedo
from woodencube.capture.simulation.optics import EDGE_ON_MM, TexelGrid
from woodencube.capture.simulation.parts import Prism, at_height, edges, linear
from woodencube.capture.simulation.scene import AMBIENT, Scene
from woodencube.capture.simulation.shadows import Shadows
from woodencube.geometry.arrays import Floats, Ints
from woodencube.geometry.boxes import xyxy_to_quad
from woodencube.geometry.camera import View

_MARGIN_MM = 4.0  # round the top's outline, so that a pixel on its edge is whole
_STENCIL_CELL_MM, _MOST_STENCIL_CELLS = 0.25, 400
_SKY_MM = 50.0  # up to this height, the table and the neighbours keep some of the sky off a wall
_SHINE = {"gloss": (0.04, 0.5), "metal": (0.45, 0.7)}
"""How strongly a material mirrors the room, and the lamp."""
_HIGHLIGHT_POWER = 40  # a highlight about 10 degrees wide


def prism_faces(scene: Scene, index: int, view: View, shadows: Shadows) -> Iterator[Face]:
    """The faces of a scene's prism that are turned to the camera, each before those that it hides."""
    prism = scene.blocks[index]
    assert isinstance(prism, Prism)
    table_R_part = Rotation.from_euler("z", prism.yaw_rad).as_matrix()
    origin = np.array([prism.x_mm, prism.y_mm, 0])
    eye, to_light = (view.position_mm - origin) @ table_R_part, scene.to_light @ table_R_part

    def face(local: Floats, stencil: Stencil | None = None) -> Face:
        corners = origin + local @ table_R_part.T
        first, steps, points = face_grid(local, corners, view)
        normal = np.cross(*steps)
        normal /= np.linalg.norm(normal)
        texel_grid = TexelGrid(origin + table_R_part @ first, *(steps @ table_R_part.T))
        lamp = shadows.lamp_on(texel_grid, points.shape[1:]) * np.float32(normal @ to_light > 0)
        sky = (0.6 + 0.4 * normal[2]) * (1 if normal[2] > 0.5 else 0.55 + 0.45 * np.minimum(points[2] / _SKY_MM, 1))
        lit = (AMBIENT * sky + (1 - AMBIENT) * (normal @ to_light) * lamp)[..., None]
        material = prism.finish.material
        if material == "wood":
            albedo, tint = wood_albedo(scene, index, points)
            light = albedo * lit * tint
        else:
            light = linear(prism.finish.colour) * lit
        if material in _SHINE:
            shine = _shine(points, eye, normal, to_light, lamp, table_R_part, *_SHINE[material])[..., None]
            if material == "metal":
                # Wood's streaks, drawn out and made faint, are the marks of a brush.
                streaks = wood_albedo(scene, index, points * np.array([0.3, 4, 4], np.float32)[:, None, None])[0]
                light = (0.4 * light + linear(prism.finish.colour) * shine) * (0.8 + 0.4 * streaks[..., :1])
            else:
                light = light + shine
        texture = cv2.cvtColor(np.asarray(light, np.float32), cv2.COLOR_RGB2RGBA)
        return Face(corners, texel_grid, np.asarray(cv2.GaussianBlur(texture, (3, 3), 0.6), np.float32), stencil)

    if eye[2] > prism.top_mm + EDGE_ON_MM or eye[2] < prism.base_mm - EDGE_ON_MM:
        low, cell_mm, inside_mm = _distances(prism.outline)
        rectangle = xyxy_to_quad(np.add(prism.outline.bounds, np.repeat([-_MARGIN_MM, _MARGIN_MM], 2)))
        z_mm, rectangle = (prism.top_mm, rectangle) if eye[2] > prism.top_mm else (prism.base_mm, rectangle[::-1])
        texel_grid = TexelGrid(origin + table_R_part @ (*low, z_mm), *table_R_part.T[:2] * cell_mm)
        yield face(at_height(rectangle, z_mm), Stencil(texel_grid, inside_mm))
    walls = edges(prism.outline)
    along, to_eye = walls[:, 1] - walls[:, 0], eye[:2] - walls[:, 0]
    walls = walls[along[:, 0] * to_eye[:, 1] - along[:, 1] * to_eye[:, 0] > EDGE_ON_MM * np.linalg.norm(along, axis=1)]
    for wall in walls[_near_to_far(walls, eye[:2])]:
        yield face(np.concatenate([at_height(wall, prism.top_mm), at_height(wall[::-1], prism.base_mm)]))


def _near_to_far(walls: Floats, eye: Floats) -> Ints:
    """The order of walls (N, 2, 2) in which none is hidden by a later one."""
    if len(walls) < 2:
        return np.arange(len(walls))
    # Shortened a little, so that neighbours do not meet at their shared corner.
    inner = walls + 1e-3 * (walls[:, ::-1] - walls)
    sightlines = shapely.polygons(np.concatenate([inner, np.broadcast_to(eye, (len(walls), 1, 2))], axis=1))
    hidden_by = shapely.intersects(sightlines[:, None], shapely.linestrings(inner)) & ~np.eye(len(walls), dtype=bool)
    waiting, order = hidden_by.sum(axis=1).astype(float), []
    for _ in walls:
        order.append(nearest := int(waiting.argmin()))
        waiting -= hidden_by[:, nearest]
        waiting[nearest] = np.inf
    return np.array(order)


def _shine(
    points: Floats,
    eye: Floats,
    normal: Floats,
    to_light: Floats,
    lamp: Floats,
    table_R_part: Floats,
    room_share: float,
    lamp_share: float,
) -> Floats:
    """What a face (3, rows, columns) mirrors: a room of bright and dark patches, and the lamp where it reaches."""
    rays = np.moveaxis(points, 0, -1) - eye.astype(np.float32)
    rays /= np.sqrt((rays * rays).sum(axis=-1, keepdims=True))
    mirrored = rays @ (np.eye(3) - 2 * np.outer(normal, normal)).astype(np.float32)
    x, y, z = np.moveaxis(mirrored @ table_R_part.T.astype(np.float32), -1, 0)
    room = (0.65 + 0.35 * z) * (1 + 0.7 * np.sin(9 * x + 1) * np.cos(7 * y))
    highlight = np.maximum(mirrored @ to_light.astype(np.float32), 0.3) ** _HIGHLIGHT_POWER
    return np.asarray(room_share * room + lamp_share * highlight * lamp, np.float32)


@lru_cache(maxsize=64)
def _distances(outline: shapely.Polygon) -> tuple[Floats, float, Floats]:
    """How far inside an outline each point of a grid lies, after the grid's first point and its step."""
    low, high = np.reshape(outline.bounds, (2, 2)) + np.array([[-_MARGIN_MM], [_MARGIN_MM]])
    cell_mm = max(_STENCIL_CELL_MM, float((high - low).max()) / _MOST_STENCIL_CELLS)
    x, y = np.meshgrid(*(np.arange(a, b + cell_mm, cell_mm) for a, b in zip(low, high, strict=True)), sparse=True)
    squares = np.full((y.size, x.size), np.inf)
    for (x0, y0), (x1, y1) in edges(outline):
        dx, dy = x1 - x0, y1 - y0
        share = np.clip(((x - x0) * dx + (y - y0) * dy) / (dx * dx + dy * dy), 0, 1)
        np.minimum(squares, (x - x0 - share * dx) ** 2 + (y - y0 - share * dy) ** 2, out=squares)
    return low, cell_mm, (np.sqrt(squares) * np.where(shapely.contains_xy(outline, x, y), 1, -1)).astype(np.float32)
