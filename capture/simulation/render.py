"""The light that reaches the sensor, as linear RGB: the table first, then each thing on it, far to near."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache

import cv2
import numpy as np
import shapely
from numpy.typing import NDArray

from woodencube.capture.calibration.target import Target
from woodencube.capture.simulation.faces import block_faces
from woodencube.capture.simulation.optics import (
    EDGE_ON_MM,
    TexelGrid,
    Window,
    blur,
    blur_px,
    coverage,
    edge_lines,
    rays_of,
    sample,
    strips,
    texels,
)
from woodencube.capture.simulation.parts import Prism
from woodencube.capture.simulation.prism_faces import prism_faces
from woodencube.capture.simulation.scene import Scene
from woodencube.capture.simulation.shadows import Shadows, shadows_of
from woodencube.capture.simulation.table import render_table
from woodencube.geometry.arrays import Floats, Ints
from woodencube.geometry.boxes import xyxy_to_quad
from woodencube.geometry.camera import View
from woodencube.geometry.poses import Pose

_INK, _PAPER = 0.03, 0.62
_MOST_TEXELS = 4500


@dataclass(frozen=True, eq=False)
class _Layer:
    """One part in a window of the image, before the lens blurs it."""

    window: Window
    light: Floats
    """Linear RGB times opacity, and opacity."""
    nearness: Floats | None
    """One over the depth, times opacity."""

    def hide_behind(self, other: "_Layer") -> None:
        if shared := _overlap(self.window, other.window):
            assert self.nearness is not None
            assert other.nearness is not None
            mine, theirs = _within(shared, self.window), _within(shared, other.window)
            opacity = other.light[theirs][..., 3]
            behind = self.nearness[mine] * opacity < other.nearness[theirs] * self.light[mine][..., 3]
            self.light[mine] *= (1 - opacity * behind)[..., None]
            self.nearness[mine] *= 1 - opacity * behind


def render_scene(scene: Scene, view: View, focus_mm: float | None) -> Floats:
    """The table, which is the plane z = 0, and its parts."""
    shadows, rays = shadows_of(scene), rays_of(view.camera)
    light = render_table(scene, view, shadows, focus_mm)
    # Parts that each hide some of the other, as a block inside a U does, are told apart by each pixel's depth.
    painted_early: dict[int, list[_Layer]] = defaultdict(list)
    for index, still_hidden in _far_to_near(scene, view.position_mm):
        corners = view.to_camera(scene.blocks[index].corners)
        sigma_px = blur_px(view, float(corners[: len(corners) // 2, 2].mean()), focus_mm)
        in_front = painted_early.pop(index, [])
        if window := rays.window(corners, 3 * sigma_px):
            layer = _layer(scene, index, view, shadows, window, with_depth=bool(in_front or len(still_hidden)))
            for other in in_front:
                layer.hide_behind(other)
            for later in still_hidden:
                painted_early[later].append(layer)
            blurred = layer.light.copy() if len(still_hidden) else layer.light
            blur(blurred, sigma_px)
            _lay_over(light[window], blurred)
    return light


def paint_target(light: Floats, target: Target, base_T_target: Pose, view: View, focus_mm: float | None) -> None:
    """Lay a printed target over the picture. Its z axis points into the print, and its back is blank."""
    x_axis, y_axis, z_axis, origin = base_T_target[:3].T
    outline_mm = xyxy_to_quad(_print(target, 16)[1])
    corners = view.to_camera(origin + outline_mm @ (x_axis, y_axis))
    distance_mm, facing_mm = float(corners[:, 2].mean()), (origin - view.position_mm) @ z_axis
    sigma_px, rays = blur_px(view, distance_mm, focus_mm), rays_of(view.camera)
    window = rays.window(corners, 3 * sigma_px)
    if window is None or distance_mm <= 0 or abs(facing_mm) < EDGE_ON_MM:
        return

    # About two texels to a pixel, in a few fixed steps so that the print is seldom drawn again.
    px_per_mm = min(2 * view.focal_px / distance_mm, _MOST_TEXELS / np.ptp(outline_mm, axis=0).max())
    texels_a_square = max(16 * round(px_per_mm * target.square_mm / 16), 16)
    grey, xyxy_mm = _print(target, texels_a_square)
    cell_mm = (xyxy_mm[2:] - xyxy_mm[:2]) / grey.shape[::-1]
    texel_grid = TexelGrid(
        origin + (xyxy_mm[:2] + cell_mm / 2) @ (x_axis, y_axis), cell_mm[0] * x_axis, cell_mm[1] * y_axis
    )

    slopes, to_print, lines = rays.slopes[window], texel_grid.homography(view), edge_lines(corners, view.focal_px)
    layer = np.empty((*slopes.shape[:2], 2), np.float32)
    for rows in strips(len(slopes)):
        white = sample(grey, texels(slopes[rows], to_print)) if facing_mm > 0 else np.float32(255)
        layer[rows, :, 1] = cover = coverage(slopes[rows], lines)
        layer[rows, :, 0] = (np.float32((_PAPER - _INK) / 255) * white + _INK) * cover
    blur(layer, sigma_px)
    _lay_over(light[window], layer)


@lru_cache(maxsize=6)
def _print(target: Target, texels_a_square: int) -> tuple[NDArray[np.uint8], Floats]:
    """The target, blurred as a pixel's own area would blur it, and the millimetres that it covers."""
    grey, xyxy_mm = target.picture(texels_a_square / target.square_mm)
    return np.asarray(cv2.GaussianBlur(grey, (0, 0), 0.9), np.uint8), np.asarray(xyxy_mm, float)


def _far_to_near(scene: Scene, eye_mm: Floats) -> Iterator[tuple[int, Ints]]:
    """The parts, each before those that hide it, and with it any later ones that it may hide all the same.

    Distance alone misjudges long parts and close neighbours.
    """
    feet = np.array([block.footprint for block in scene.blocks])
    bases_mm = np.array([block.base_mm for block in scene.blocks])
    hides = np.zeros((len(feet), len(feet)), bool)
    for index, block in enumerate(scene.blocks):
        corners = block.corners
        behind = eye_mm + (corners - eye_mm) * eye_mm[2] / np.maximum(eye_mm[2] - corners[:, 2:], 1)
        reach = shapely.multipoints(np.concatenate([behind, corners])[:, :2]).convex_hull
        shapely.prepare(reach)
        hides[index] = shapely.intersects(reach, feet) & ((bases_mm < block.top_mm) | (eye_mm[2] < bases_mm))
    np.fill_diagonal(hides, False)
    waiting = hides.sum(axis=1).astype(float)
    for _ in feet:
        index = int(waiting.argmin())
        yield index, np.flatnonzero(hides[index])
        waiting -= hides[:, index]
        waiting[index], hides[:, index] = np.inf, False


def _layer(scene: Scene, index: int, view: View, shadows: Shadows, window: Window, *, with_depth: bool) -> _Layer:
    rays, is_prism = rays_of(view.camera), isinstance(scene.blocks[index], Prism)
    light = np.zeros((*rays.slopes[window].shape[:2], 4), np.float32)
    nearness = np.zeros(light.shape[:2], np.float32) if with_depth else None
    for face in (prism_faces if is_prism else block_faces)(scene, index, view, shadows):
        outline = view.to_camera(face.corners_mm)
        if (seen := rays.window(outline, 0)) and (part := _overlap(seen, window)):
            slopes, under = rays.slopes[part], light[_within(part, window)]
            to_face, lines = face.texel_grid.homography(view), edge_lines(outline, view.focal_px)
            inside = face.stencil.coverage(slopes, view) if face.stencil else None
            for rows in strips(len(slopes)):
                cover = coverage(slopes[rows], lines)
                if inside is not None:
                    cover *= inside[rows]
                if is_prism:  # Its faces can hide each other, and the nearer ones come first.
                    cover = np.minimum(cover, 1 - under[rows, :, 3])
                colour = sample(face.texture, texels(slopes[rows], to_face))
                cv2.accumulateProduct(colour, cv2.merge([cover] * 4), under[rows])
                if nearness is not None:
                    inverse_depth = slopes[rows] @ to_face[2, :2] + to_face[2, 2]
                    nearness[_within(part, window)][rows] += inverse_depth * cover * colour[..., 3]
    return _Layer(window, light, nearness)


def _overlap(one: Window, other: Window) -> Window | None:
    rows, columns = (slice(max(a.start, b.start), min(a.stop, b.stop)) for a, b in zip(one, other, strict=True))
    return (rows, columns) if rows.start < rows.stop and columns.start < columns.stop else None


def _within(part: Window, whole: Window) -> Window:
    rows, columns = (slice(a.start - b.start, a.stop - b.start) for a, b in zip(part, whole, strict=True))
    return rows, columns


def _lay_over(light: Floats, layer: Floats) -> None:
    """``layer`` is grey or RGB times opacity, and then opacity."""
    for rows in strips(len(light)):
        *colour, opacity = cv2.split(layer[rows])
        light[rows] *= cv2.cvtColor(1 - opacity, cv2.COLOR_GRAY2RGB)
        light[rows] += cv2.merge(colour * (3 // len(colour)))
