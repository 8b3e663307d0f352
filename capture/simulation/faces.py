"""How the faces of one block look from one place, with the grooves and holes behind them.

Rays are traced through a grid on each face, not through pixels, so a near block costs no more than a far one.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import cv2
import numpy as np
from scipy.spatial.transform import Rotation

from woodencube.capture.simulation.optics import EDGE_ON_MM, TexelGrid, sample, texels
from woodencube.capture.simulation.scene import AMBIENT, Scene, WoodenBlock
from woodencube.capture.simulation.shadows import Shadows
from woodencube.capture.simulation.wood import wood_of
from woodencube.geometry.arrays import Bools, Floats, Ints
from woodencube.geometry.camera import View

_FINEST_MM = 0.22
_TEXELS_PER_PX = 1.5
_MARCH_MM = 1.5
_HALVINGS = 4


@dataclass(frozen=True, eq=False)
class Stencil:
    """An outline within a face, as each texel's distance inside it."""

    texel_grid: TexelGrid
    inside_mm: Floats

    def coverage(self, slopes: Floats, view: View) -> Floats:
        """The share of each pixel (H, W) that lies within the outline."""
        inside_mm = sample(self.inside_mm, texels(slopes, self.texel_grid.homography(view)))
        across, down = (cv2.Sobel(inside_mm, -1, *order, ksize=1, scale=0.5) for order in ((1, 0), (0, 1)))
        # Not cv2.magnitude: its last bit depends on where the arrays lie in memory, so renders would not repeat.
        mm_per_px = np.sqrt(across * across + down * down)
        return np.asarray(np.clip(0.5 + inside_mm / (mm_per_px + 1e-6), 0, 1), np.float32)


@dataclass(frozen=True, eq=False)
class Face:
    """A rectangle. ``texture`` is linear RGB times opacity, and opacity: a notch lets the view through."""

    corners_mm: Floats
    texel_grid: TexelGrid
    texture: Floats
    stencil: Stencil | None = None


def block_faces(scene: Scene, index: int, view: View, shadows: Shadows) -> Iterator[Face]:
    """The faces of a scene's block that are turned to the camera."""
    block = scene.blocks[index]
    assert isinstance(block, WoodenBlock)
    base_R_block = Rotation.from_euler("z", block.yaw_rad).as_matrix()
    centre = np.array([block.x_mm, block.y_mm, block.base_mm])
    eye = (view.position_mm - centre) @ base_R_block
    top, foot = block.top, block.face(block.base_mm)
    for corners in [top, *(np.array([top[i], top[i - 1], foot[i - 1], foot[i]]) for i in range(4))]:
        local = (corners - centre) @ base_R_block
        normal = np.cross(local[1] - local[0], local[3] - local[0])
        normal /= np.linalg.norm(normal)
        if normal @ (eye - local[0]) < EDGE_ON_MM:
            continue
        first, steps, grid = face_grid(local, corners, view)
        texel_grid = TexelGrid(centre + base_R_block @ first, *(steps @ base_R_block.T))
        points, shape = grid.reshape(3, -1), grid.shape[1:]
        carved, solid = _trace(block, eye.astype(np.float32), points)
        lit = _lighting(
            block, points, carved, normal, scene.to_light @ base_R_block, shadows.lamp_on(texel_grid, shape)
        )
        albedo, tint = wood_albedo(scene, index, points.reshape(grid.shape))
        opacity = solid.reshape(shape).astype(np.float32)
        lit = lit.reshape(shape) * opacity * tint
        texture = cv2.cvtColor(albedo, cv2.COLOR_RGB2RGBA) * cv2.merge([lit, lit, lit, opacity])
        yield Face(corners, texel_grid, np.asarray(cv2.GaussianBlur(texture, (3, 3), 0.6), np.float32))


def face_grid(local_mm: Floats, corners_mm: Floats, view: View) -> tuple[Floats, Floats, Floats]:
    """The texels of a rectangle whose corners are given in its part's frame and in the table's.

    Returns the first texel, the steps to the next column and row, and all (3, rows, columns), in the part's frame.
    """
    columns, rows = _texel_counts(corners_mm, view)
    steps = np.array([(local_mm[1] - local_mm[0]) / columns, (local_mm[3] - local_mm[0]) / rows])
    first = local_mm[0] + steps.sum(axis=0) / 2
    along_row = (first[:, None] + steps[0][:, None] * np.arange(columns)).astype(np.float32)
    down_column = (steps[1][:, None] * np.arange(rows)).astype(np.float32)
    return first, steps, along_row[:, None, :] + down_column[:, :, None]


def wood_albedo(scene: Scene, index: int, points_mm: Floats) -> tuple[Floats, float]:
    """The wood at points (3, rows, columns) in a part's own frame, and how light that part is."""
    # Each part is cut from its own place in the sheet, and keeps that place wherever it is seen from.
    along, across, tint = np.random.default_rng([scene.seed, index]).uniform(0, 1, 3).tolist()
    x, y, z = points_mm
    return wood_of(scene.seed).albedo(x + 0.2 * z + 300 * along, y + 0.8 * z + 300 * across), 0.9 + 0.25 * tint


def _texel_counts(corners_mm: Floats, view: View) -> list[int]:
    sightlines = corners_mm - view.position_mm
    sightlines /= np.linalg.norm(sightlines, axis=1, keepdims=True)
    sides_px = np.linalg.norm(sightlines[[1, 3]] - sightlines[0], axis=1) * view.focal_px
    sides_mm = np.linalg.norm(corners_mm[[1, 3]] - corners_mm[0], axis=1)
    return [int(count) + 2 for count in np.minimum(sides_px * _TEXELS_PER_PX, sides_mm / _FINEST_MM)]


def _trace(block: WoodenBlock, eye: Floats, points: Floats) -> tuple[Ints, Bools]:
    """Move each point (3, N) that lies in a cut along its ray until it meets wood.

    Returns which points moved, and whether each ray meets wood before it leaves the block.
    """
    width, length, height = block.size_mm

    def in_air(at: Floats) -> Bools:
        above: Bools = np.greater(at[2] + block.depth_mm(at[0], at[1]), height + 1e-3)
        return above

    solid = np.ones(points.shape[1], bool)
    carved = np.flatnonzero(in_air(points))
    starts = points.take(carved, axis=1)
    rays = starts - eye[:, None]
    rays /= np.sqrt((rays * rays).sum(axis=0))
    with np.errstate(divide="ignore"):
        way_out_mm = np.abs(
            (np.copysign(np.array([[width / 2], [length / 2]], np.float32), rays[:2]) - starts[:2]) / rays[:2]
        ).min(axis=0)

    distance_mm = np.zeros(len(carved), np.float32)
    walking = np.arange(len(carved))
    while len(walking):
        limit_mm = way_out_mm[walking]
        distance_mm[walking] = reached_mm = np.minimum(distance_mm[walking] + _MARCH_MM, limit_mm)
        flying = in_air(starts.take(walking, axis=1) + rays.take(walking, axis=1) * reached_mm)
        solid[carved[walking[flying & (reached_mm == limit_mm)]]] = False
        walking = walking[flying & (reached_mm < limit_mm)]
    near_mm = np.maximum(distance_mm - _MARCH_MM, 0)
    span_mm = distance_mm - near_mm
    for _ in range(_HALVINGS if len(carved) else 0):
        span_mm /= 2
        near_mm += span_mm * in_air(starts + rays * (near_mm + span_mm))
    points[:, carved] = starts + rays * (near_mm + span_mm / 2)
    return carved, solid


def _lighting(
    block: WoodenBlock, points: Floats, carved: Ints, normal: Floats, to_light: Floats, lamp: Floats
) -> Floats:
    upward = np.full(points.shape[1], normal[2], np.float32)
    direct = np.full(points.shape[1], normal @ to_light, np.float32)
    x, y, _ = points.take(carved, axis=1)
    slope_x = (block.depth_mm(x + 0.2, y) - block.depth_mm(x - 0.2, y)) / 0.4
    slope_y = (block.depth_mm(x, y + 0.2) - block.depth_mm(x, y - 0.2)) / 0.4
    light_x, light_y, light_z = to_light.tolist()
    upward[carved] = level = 1 / np.sqrt(slope_x**2 + slope_y**2 + 1)
    direct[carved] = (slope_x * light_x + slope_y * light_y + light_z) * level
    sky = (0.6 + 0.4 * upward) * (0.55 + 0.45 / block.size_mm[2] * points[2])
    lit: Floats = AMBIENT * sky + (1 - AMBIENT) * np.maximum(direct, 0) * lamp.ravel()
    lit[carved] *= np.exp(-((block.depth_mm(x, y) / 16) ** 2))
    return lit
