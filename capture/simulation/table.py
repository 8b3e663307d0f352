"""The light that comes from the table: its wood or paint, what is stuck or written on it, and the parts' shadows."""

from functools import lru_cache

import cv2
import numpy as np

from woodencube.capture.simulation.optics import (
    EDGE_ON_MM,
    TexelGrid,
    blur,
    blur_px,
    missed,
    rays_of,
    sample,
    strips,
    texels,
)
from woodencube.capture.simulation.parts import Marking, linear
from woodencube.capture.simulation.scene import Scene
from woodencube.capture.simulation.shadows import Shadows
from woodencube.capture.simulation.wood import CELL_MM, wood_of
from woodencube.geometry.arrays import Floats
from woodencube.geometry.boxes import box_to_quad, directions
from woodencube.geometry.camera import View

_ROOM = 0.08  # the light from beyond the table's horizon
_MARKING_CELL_MM, _MOST_MARKING_CELLS = 0.4, 2000
_GRAIN_FADES_MM = (1.5, 6.0)
"""Between these lengths of table to a pixel, the grain fades to its mean. Further off, it would only be noise."""


def render_table(scene: Scene, view: View, shadows: Shadows, focus_mm: float | None) -> Floats:
    slopes = rays_of(view.camera).slopes
    light = np.empty((*slopes.shape[:2], 3), np.float32)
    if view.position_mm[2] < EDGE_ON_MM:
        return np.full_like(light, _ROOM)
    grain_rad = np.random.default_rng([scene.seed, 2]).uniform(0, np.pi)
    grain = TexelGrid(np.zeros(3), *np.pad(directions([grain_rad, grain_rad + np.pi / 2]) * CELL_MM, ((0, 0), (0, 1))))
    to_wood, to_shadows = grain.homography(view), shadows.texel_grid.homography(view)
    horizon_in_sight = missed(slopes[:, [0, -1]], to_wood).any() or missed(slopes[[0, -1]], to_wood).any()
    fades = not scene.only_blocks and _grain_shown(slopes[[0, -1]][:, [0, -1]], view).min() < 1
    for rows in strips(len(slopes)):
        if scene.table.colour:
            albedo = np.broadcast_to(linear(scene.table.colour), light[rows].shape)
        else:
            wood = wood_of(scene.seed)
            albedo = wood.albedo_at(texels(slopes[rows], to_wood))
            if fades:
                albedo = wood.mean + (albedo - wood.mean) * _grain_shown(slopes[rows], view)[..., None]
        if scene.table.markings:
            texel_grid, layer = _markings(scene.table.markings)
            marked = sample(layer, texels(slopes[rows], texel_grid.homography(view)))
            albedo = albedo * (1 - marked[..., 3:]) + marked[..., :3]
        shade = cv2.cvtColor(sample(shadows.lit, texels(slopes[rows], to_shadows)), cv2.COLOR_GRAY2RGB)
        np.multiply(albedo, shade, out=light[rows])
        if horizon_in_sight:
            light[rows][missed(slopes[rows], to_wood)] = _ROOM
    blur(light, blur_px(view, view.position_mm[2] / max(-view.base_T_camera[2, 2], 0.1), focus_mm))
    return light


def _grain_shown(slopes: Floats, view: View) -> Floats:
    a, b, c = view.base_T_camera[2, :3].tolist()
    descent = np.maximum(-(a * slopes[..., 0] + b * slopes[..., 1] + c), 1e-3)
    pixel_mm = float(view.position_mm[2] / view.focal_px) / (descent * descent)
    sharp_mm, gone_mm = _GRAIN_FADES_MM
    return np.asarray(np.clip((gone_mm - pixel_mm) / (gone_mm - sharp_mm), 0, 1), np.float32)


@lru_cache(maxsize=2)
def _markings(markings: tuple[Marking, ...]) -> tuple[TexelGrid, Floats]:
    """All markings on one grid with a clear rim, as linear RGB times opacity, and opacity."""
    quads = box_to_quad([(each.x_mm, each.y_mm, *each.size_mm, each.yaw_rad) for each in markings])
    low, size_mm = quads.min(axis=(0, 1)) - 20, np.ptp(quads, axis=(0, 1)) + 40
    cell_mm = max(_MARKING_CELL_MM, size_mm.max() / _MOST_MARKING_CELLS)
    layer = np.zeros((*(size_mm[::-1] / cell_mm).astype(int), 4), np.float32)
    for marking, quad in zip(markings, (quads - low) / cell_mm, strict=True):
        (x0, y0), (x1, y1) = quad.min(axis=0).astype(int) - 2, quad.max(axis=0).astype(int) + 3
        ink = _ink(marking.text, np.maximum(np.rint(np.divide(marking.size_mm, cell_mm)), 1).astype(int).tolist())
        # The ink's rows run down and the table's y runs up, so that writing reads rightly from above.
        corners = np.array([(0, len(ink)), ink.shape[::-1], (ink.shape[1], 0)], np.float32) - 0.5
        placing = cv2.getAffineTransform(corners, (quad[:3] - (x0, y0)).astype(np.float32))
        cover = cv2.warpAffine(ink, placing, (x1 - x0, y1 - y0))[..., None]
        layer[y0:y1, x0:x1] += cover * (np.append(linear(marking.colour), 1) - layer[y0:y1, x0:x1])
    return TexelGrid(np.append(low, 0), *np.eye(3)[:2] * cell_mm), layer


def _ink(text: str, size: list[int]) -> Floats:
    if not text:
        return np.ones(size[::-1], np.float32)
    (width, height), below = cv2.getTextSize(text, cv2.FONT_HERSHEY_SIMPLEX, 3, 6)
    page = np.zeros((height + below + 12, width + 12), np.uint8)
    cv2.putText(page, text, (6, height + 6), cv2.FONT_HERSHEY_SIMPLEX, 3, (255,), 6, cv2.LINE_AA)
    return np.asarray(cv2.resize(page, size, interpolation=cv2.INTER_AREA) / 255, np.float32)
