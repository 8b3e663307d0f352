"""Views laid onto horizontal planes. What lies in the plane falls in one place in all of them; all else smears."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np
from scipy.fft import next_fast_len
from scipy.ndimage import binary_dilation

from woodencube.geometry.arrays import Floats, Rgb
from woodencube.geometry.boxes import envelope, xyxy_to_quad
from woodencube.geometry.camera import View
from woodencube.geometry.edges import LOG_LEVELS
from woodencube.geometry.poses import Pose

_WORKING_PX = 816
_MOST_CELLS = 1400


@dataclass(frozen=True)
class Grid:
    """Square cells over the base frame's x (columns) and y (rows). ``origin_mm`` is the first cell's centre."""

    origin_mm: tuple[float, float]
    cell_mm: float
    size: tuple[int, int]

    def to_mm(self, cells: Floats) -> Floats:
        return cells * self.cell_mm + self.origin_mm


@dataclass(frozen=True, eq=False)
class Eye:
    """A view without its distortion, reduced. ``colour`` is logarithmic; ``texture`` has unit contrast everywhere."""

    colour: Floats
    texture: Floats
    matrix: Floats
    base_T_camera: Pose

    @classmethod
    def of(cls, image: Rgb, view: View) -> "Eye":
        scale = min(_WORKING_PX / image.shape[1], 1)
        small = cv2.resize(image, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
        matrix = _scaled(np.array(view.camera.matrix), scale)
        straight = cv2.undistort(small, matrix, np.array(view.camera.distortion or (0, 0, 0, 0), float))
        colour = LOG_LEVELS[np.asarray(straight, np.uint8)]
        # Pincushion distortion leaves a black rim, which is no part of the scene.
        black = colour.max(axis=2) == LOG_LEVELS[0]
        rim = binary_dilation(black, iterations=2)
        colour -= colour[::4, ::4].mean(axis=(0, 1))
        colour[rim] = 0
        return cls(colour, texture_of(colour.mean(axis=2)) * ~rim, matrix, view.base_T_camera)

    def coarser(self, scale: float) -> "Eye":
        colour = np.asarray(cv2.resize(self.colour, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA), np.float32)
        return Eye(colour, texture_of(colour.mean(axis=2)), _scaled(self.matrix, scale), self.base_T_camera)

    def shifted(self, shift_mm: Floats) -> "Eye":
        pose = self.base_T_camera.copy()
        pose[:2, 3] += shift_mm
        return replace(self, base_T_camera=pose)

    def pixel_H_plane(self, z_mm: float) -> Floats:
        """The homography from (x, y) at a height to this view's pixels."""
        camera_T_base = np.linalg.inv(self.base_T_camera)[:3]
        homography: Floats = self.matrix @ np.column_stack([camera_T_base[:, :2], camera_T_base[:, 2:] @ (z_mm, 1)])
        return homography

    def footprint_mm(self, z_mm: float) -> Floats:
        corners = xyxy_to_quad([0, 0, *self.texture.shape[::-1]])
        return np.asarray(cv2.perspectiveTransform(corners[None], np.linalg.inv(self.pixel_H_plane(z_mm)))[0], float)

    def warp(self, values: Floats, pixel_H_cell: Floats, size: tuple[int, int]) -> Floats:
        """``colour`` or ``texture`` on other cells: 0 where this view does not see."""
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        return np.asarray(cv2.warpPerspective(values, pixel_H_cell, size, flags=flags), np.float32)

    def laid(self, values: Floats, grid: Grid, z_mm: float) -> Floats:
        plane_H_cell = np.array([[grid.cell_mm, 0, grid.origin_mm[0]], [0, grid.cell_mm, grid.origin_mm[1]], [0, 0, 1]])
        return self.warp(values, self.pixel_H_plane(z_mm) @ plane_H_cell, grid.size)


def grid_over(eyes: Sequence[Eye], z_mm: float, cell_mm: float, margin_mm: float = 0) -> Grid:
    """A grid over all that the views see, of a size that suits Fourier transforms. A wide field gets larger cells."""
    low, high = np.split(envelope(np.concatenate([eye.footprint_mm(z_mm) for eye in eyes])), 2)
    low, high = low - margin_mm, high + margin_mm
    cell_mm = max(cell_mm, float((high - low).max()) / _MOST_CELLS)
    columns, rows = (2 * next_fast_len(int(side / cell_mm / 2) + 1, real=True) for side in high - low)
    return Grid((low[0], low[1]), cell_mm, (columns, rows))


def agreement(textures: Sequence[Floats], blur: int) -> Floats:
    """The mean correlation of all pairs of laid textures round each cell: 0 where fewer than two views see."""
    total, power, count = (np.zeros_like(textures[0]) for _ in range(3))
    for texture in textures:
        total += texture
        power += texture * texture
        count += texture != 0
    products, pairs = (cv2.blur(each, (blur, blur)) for each in (total * total - power, power * (count - 1)))
    correlation: Floats = np.asarray(products / (pairs + 0.2), np.float32)
    return correlation


def _scaled(matrix: Floats, scale: float) -> Floats:
    scaled: Floats = np.array([[scale, 0, (scale - 1) / 2], [0, scale, (scale - 1) / 2], [0, 0, 1]]) @ matrix
    return scaled


def texture_of(grey: Floats) -> Floats:
    detail = np.asarray(cv2.GaussianBlur(grey, (0, 0), 0.7) - cv2.GaussianBlur(grey, (0, 0), 2.5), np.float32)
    power = cv2.blur(detail * detail, (9, 9))
    return np.asarray(detail / np.sqrt(power + 0.1 * np.median(power[::4, ::4]) + 1e-7), np.float32)
