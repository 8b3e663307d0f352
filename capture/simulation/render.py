"""The light that reaches the sensor, as linear RGB: the board first, then each thing on it, far to near."""

from collections.abc import Iterator
from functools import lru_cache

import cv2
import numpy as np
import shapely
from numpy.typing import NDArray

from woodencube.capture.calibration.target import Target
from woodencube.capture.simulation.faces import visible_faces
from woodencube.capture.simulation.optics import (
    Sheet,
    Window,
    blur,
    blur_px,
    coverage,
    edge_lines,
    missed,
    rays_of,
    sample,
    texels,
)
from woodencube.capture.simulation.scene import AMBIENT, Scene
from woodencube.capture.simulation.wood import CELL_MM, wood_of
from woodencube.geometry.arrays import Floats
from woodencube.geometry.boxes import convex_hull, directions, xyxy_to_quad
from woodencube.geometry.camera import View
from woodencube.geometry.poses import Pose

STRIP_ROWS = 32
"""Whole images are worked through in strips that stay in the processor's cache."""

_ROOM = 0.08  # the light from beyond the board's horizon
_INK, _PAPER = 0.03, 0.62
_SHADOW_CELL_MM = 0.5
_MOST_TEXELS = 4500


def render_scene(scene: Scene, view: View, focus_mm: float | None) -> Floats:
    """The board, which is the plane z = 0, and its blocks."""
    light = _board(scene, view, focus_mm)
    for index in _far_to_near(scene, view.position_mm):
        _paint_block(light, scene, index, view, focus_mm)
    return light


def paint_target(light: Floats, target: Target, base_T_target: Pose, view: View, focus_mm: float | None) -> None:
    """Lay a printed target over the picture. Its z axis points into the print, and its back is blank."""
    x_axis, y_axis, z_axis, origin = base_T_target[:3].T
    outline_mm = xyxy_to_quad(_print(target, 16)[1])
    corners = view.to_camera(origin + outline_mm @ (x_axis, y_axis))
    distance_mm, facing_mm = float(corners[:, 2].mean()), (origin - view.position_mm) @ z_axis
    sigma_px, rays = blur_px(view, distance_mm, focus_mm), rays_of(view.camera)
    window = rays.window(corners, 3 * sigma_px)
    if window is None or distance_mm <= 0 or abs(facing_mm) < 0.01:
        return

    # About two texels to a pixel, in a few fixed steps so that the print is seldom drawn again.
    px_per_mm = min(2 * view.focal_px / distance_mm, _MOST_TEXELS / np.ptp(outline_mm, axis=0).max())
    texels_a_square = max(16 * round(px_per_mm * target.square_mm / 16), 16)
    grey, xyxy_mm = _print(target, texels_a_square)
    cell_mm = (xyxy_mm[2:] - xyxy_mm[:2]) / grey.shape[::-1]
    sheet = Sheet(origin + (xyxy_mm[:2] + cell_mm / 2) @ (x_axis, y_axis), cell_mm[0] * x_axis, cell_mm[1] * y_axis)

    slopes, to_print, lines = rays.slopes[window], sheet.homography(view), edge_lines(corners, view.focal_px)
    layer = np.empty((*slopes.shape[:2], 2), np.float32)
    for rows in strips(len(slopes)):
        white = sample(grey, texels(slopes[rows], to_print)) if facing_mm > 0 else np.float32(255)
        layer[rows, :, 1] = cover = coverage(slopes[rows], lines)
        layer[rows, :, 0] = (np.float32((_PAPER - _INK) / 255) * white + _INK) * cover
    blur(layer, sigma_px)
    _lay_over(light[window], layer)


def strips(height: int) -> list[slice]:
    return [slice(row, row + STRIP_ROWS) for row in range(0, height, STRIP_ROWS)]


@lru_cache(maxsize=6)
def _print(target: Target, texels_a_square: int) -> tuple[NDArray[np.uint8], Floats]:
    """The target, blurred as a pixel's own area would blur it, and the millimetres that it covers."""
    grey, xyxy_mm = target.picture(texels_a_square / target.square_mm)
    return np.asarray(cv2.GaussianBlur(grey, (0, 0), 0.9), np.uint8), np.asarray(xyxy_mm, float)


def _board(scene: Scene, view: View, focus_mm: float | None) -> Floats:
    slopes, wood = rays_of(view.camera).slopes, wood_of(scene.seed)
    light = np.empty((*slopes.shape[:2], 3), np.float32)
    if view.position_mm[2] < 0.01:
        return np.full_like(light, _ROOM)
    grain_rad = np.random.default_rng([scene.seed, 2]).uniform(0, np.pi)
    grain = Sheet(np.zeros(3), *np.pad(directions([grain_rad, grain_rad + np.pi / 2]) * CELL_MM, ((0, 0), (0, 1))))
    shadows, lit = _shadows(scene)
    to_wood, to_shadows = grain.homography(view), shadows.homography(view)
    horizon_in_sight = missed(slopes[:, [0, -1]], to_wood).any() or missed(slopes[[0, -1]], to_wood).any()
    for rows in strips(len(slopes)):
        shade = cv2.cvtColor(sample(lit, texels(slopes[rows], to_shadows)), cv2.COLOR_GRAY2RGB)
        np.multiply(wood.albedo_at(texels(slopes[rows], to_wood)), shade, out=light[rows])
        if horizon_in_sight:
            light[rows][missed(slopes[rows], to_wood)] = _ROOM
    blur(light, blur_px(view, view.position_mm[2] / max(-view.base_T_camera[2, 2], 0.1), focus_mm))
    return light


@lru_cache(maxsize=2)
def _shadows(scene: Scene) -> tuple[Sheet, Floats]:
    """How brightly the board is lit round the blocks. The rim has the value of the open board."""
    to_light = scene.to_light
    cast = [(block.corners - block.corners[:, 2:] * to_light / to_light[2])[:, :2] for block in scene.blocks]
    reach = np.concatenate(cast or [np.zeros((1, 2))])
    low, size_mm = reach.min(axis=0) - 20, np.ptp(reach, axis=0) + 40
    cell_mm = max(_SHADOW_CELL_MM, size_mm.max() / 2000)

    def shade(outlines_mm: list[Floats], softness_mm: float) -> Floats:
        cover = np.zeros((size_mm[::-1] / cell_mm).astype(int), np.float32)
        for outline in outlines_mm:
            cv2.fillConvexPoly(cover, np.rint((convex_hull(outline) - low) / cell_mm).astype(np.int32), (1,))
        width = int(3 * softness_mm / cell_mm) | 1
        return np.asarray(cv2.blur(cv2.blur(cover, (width, width)), (width, width)), np.float32)

    contact = shade([block.top[:, :2] for block in scene.blocks], 4)
    lit = AMBIENT * (1 - 0.85 * contact) + (1 - AMBIENT) * float(to_light[2]) * (1 - shade(cast, 2.5))
    return Sheet(np.append(low, 0), *np.eye(3)[:2] * cell_mm), lit


def _far_to_near(scene: Scene, eye_mm: Floats) -> Iterator[int]:
    """The blocks, each before those that hide it. Distance alone misjudges long blocks and close neighbours."""
    feet = [shapely.Polygon(block.top[:, :2]) for block in scene.blocks]
    hides = np.zeros((len(feet), len(feet)), bool)
    for index, block in enumerate(scene.blocks):
        behind = eye_mm + (block.corners - eye_mm) * eye_mm[2] / np.maximum(eye_mm[2] - block.corners[:, 2:], 1)
        hides[index] = shapely.intersects(shapely.MultiPoint(behind[:, :2]).convex_hull, feet)
    left = list(range(len(feet)))
    while left:
        yield left.pop(int(hides[np.ix_(left, left)].sum(axis=1).argmin()))


def _paint_block(light: Floats, scene: Scene, index: int, view: View, focus_mm: float | None) -> None:
    corners, rays = view.to_camera(scene.blocks[index].corners), rays_of(view.camera)
    sigma_px = blur_px(view, float(corners[:4, 2].mean()), focus_mm)
    window = rays.window(corners, 3 * sigma_px)
    if window is None:
        return
    layer = np.zeros((*light[window].shape[:2], 4), np.float32)
    for face in visible_faces(scene, index, view):
        outline = view.to_camera(face.corners_mm)
        if part := rays.window(outline, 0):
            slopes, under = rays.slopes[part], layer[_within(part, window)]
            to_face, lines = face.sheet.homography(view), edge_lines(outline, view.focal_px)
            for rows in strips(len(slopes)):
                cover = coverage(slopes[rows], lines)
                colour = sample(face.texture, texels(slopes[rows], to_face))
                cv2.accumulateProduct(colour, cv2.merge([cover] * 4), under[rows])
    blur(layer, sigma_px)
    _lay_over(light[window], layer)


def _within(part: Window, whole: Window) -> Window:
    rows, columns = (slice(a.start - b.start, a.stop - b.start) for a, b in zip(part, whole, strict=True))
    return rows, columns


def _lay_over(light: Floats, layer: Floats) -> None:
    """``layer`` is grey or RGB times opacity, and then opacity."""
    for rows in strips(len(light)):
        *colour, opacity = cv2.split(layer[rows])
        light[rows] *= cv2.cvtColor(1 - opacity, cv2.COLOR_GRAY2RGB)
        light[rows] += cv2.merge(colour * (3 // len(colour)))
