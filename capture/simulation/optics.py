"""What each pixel looks at, and how sharply."""

from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from woodencube.geometry.arrays import Bools, Floats
from woodencube.geometry.calibration import Intrinsics
from woodencube.geometry.camera import View, pixels_to_slopes, slopes_to_pixels

Window = tuple[slice, slice]
"""Rows and columns of an image."""

STRIP_ROWS = 32
"""Whole images are worked through in strips that stay in the processor's cache."""

EDGE_ON_MM = 0.01  # a camera this near a plane sees none of it
APERTURE_MM = 3.0  # 12 mm at f/4
_SHARPEST_PX = 0.6
_NEAREST_MM = 50  # nearer things are blurred no more, which bounds the size of the filter


@dataclass(frozen=True, eq=False)
class Rays:
    """The slope of the ray through each pixel's centre, shape (H, W, 2), and the least and greatest slopes."""

    camera: Intrinsics
    slopes: Floats
    low: Floats
    high: Floats

    def window(self, points_mm: Floats, margin_px: float) -> Window | None:
        """The pixels that may show a convex body, given its corners in the camera's frame. None if it is unseen."""
        low, high = self.low, self.high
        if (points_mm[:, 2] <= 0).all():
            return None
        if (points_mm[:, 2] > 0).all():
            slopes = points_mm[:, :2] / points_mm[:, 2:]
            low, high = np.maximum(low, slopes.min(axis=0)), np.minimum(high, slopes.max(axis=0))
        else:
            sideways, ahead = points_mm[:, :2], points_mm[:, 2:]
            if ((sideways < low * ahead).all(axis=0) | (sideways > high * ahead).all(axis=0)).any():
                return None
        if (low > high).any():
            return None
        pixels = slopes_to_pixels(np.stack(np.meshgrid(*np.linspace(low, high, 7).T), axis=-1), self.camera)
        ends = [pixels.min(axis=(0, 1)) - margin_px - 1, pixels.max(axis=(0, 1)) + margin_px + 2]
        (x0, y0), (x1, y1) = np.clip(ends, 0, (self.camera.width, self.camera.height)).astype(int)
        return (slice(y0, y1), slice(x0, x1)) if x0 < x1 and y0 < y1 else None


@lru_cache(maxsize=2)
def rays_of(camera: Intrinsics) -> Rays:
    # Distortion is so smooth that interpolating over a 300th of the image errs by about 0.001 px.
    step = max(camera.width // 300, 1)
    xs, ys = ((np.arange(-1, size // step + 2) + 0.5) * step for size in (camera.width, camera.height))
    coarse = pixels_to_slopes(np.stack(np.meshgrid(xs, ys), axis=-1), camera).astype(np.float32)
    slopes = np.asarray(cv2.resize(coarse, (len(xs) * step, len(ys) * step)), np.float32)
    slopes = slopes[step : step + camera.height, step : step + camera.width]
    return Rays(camera, slopes, coarse.min(axis=(0, 1)), coarse.max(axis=(0, 1)))


@dataclass(frozen=True, eq=False)
class TexelGrid:
    """A grid of texels in space: where texel (0, 0) has its centre, and the steps to the next column and row."""

    origin_mm: Floats
    column_mm: Floats
    row_mm: Floats

    def homography(self, view: View) -> Floats:
        """From the slope of a ray to the column and row at which it meets the grid's plane."""
        steps = np.array([self.column_mm, self.row_mm]) @ view.base_T_camera[:3, :3]
        return np.linalg.inv(np.column_stack([*steps, view.to_camera(self.origin_mm)]))


def strips(height: int) -> list[slice]:
    return [slice(row, row + STRIP_ROWS) for row in range(0, height, STRIP_ROWS)]


def texels(slopes: Floats, homography: Floats) -> Floats:
    """The column and row that each ray (H, W, 2) meets."""
    return np.asarray(cv2.perspectiveTransform(slopes, homography), np.float32)


def missed(slopes: Floats, homography: Floats) -> Bools:
    """Which rays (..., 2) point away from a grid's plane."""
    a, b, c = homography[2].tolist()
    away: Bools = np.less_equal(a * slopes[..., 0] + b * slopes[..., 1], -c)
    return away


def sample(texture: NDArray[Any], at: Floats) -> NDArray[Any]:
    """Interpolate at columns and rows of shape (H, W, 2). The rim continues outwards."""
    no_second_map: Any = None
    return cv2.remap(texture, at, no_second_map, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)


def edge_lines(corners_mm: Floats, focal_px: float) -> Floats:
    """For a rectangle in the camera's frame, the map (4, 3) from a slope to its pixels inside each edge."""
    lines = np.cross(corners_mm, np.roll(corners_mm, -1, axis=0))
    lines *= np.sign(lines @ corners_mm.mean(axis=0))[:, None] * focal_px / np.hypot(*lines[:, :2].T)[:, None]
    return lines


def coverage(slopes: Floats, lines: Floats) -> Floats:
    """The share of each pixel (H, W) that lies within a rectangle's :func:`edge_lines`."""
    x, y = cv2.split(slopes)
    a, b, c, d = (np.clip(cv2.addWeighted(x, p, y, q, r + 0.5), 0, 1) for p, q, r in lines.tolist())
    # Opposite sides are added, not multiplied, so that a face seen edge-on covers no more than its width.
    return np.asarray(np.maximum(a + c - 1, 0) * np.maximum(b + d - 1, 0), np.float32)


def blur_px(view: View, distance_mm: float, focus_mm: float | None) -> float:
    """The standard deviation of the spot that a point makes, after the thin lens's circle of confusion."""
    if focus_mm is None:
        return _SHARPEST_PX
    circle_px = view.focal_px * APERTURE_MM * abs(1 / max(distance_mm, _NEAREST_MM) - 1 / focus_mm)
    return float(np.hypot(_SHARPEST_PX, circle_px / 4))


def blur(image: Floats, sigma_px: float) -> None:
    """Blur in place."""
    size = 2 * round(3 * sigma_px) + 1
    cv2.GaussianBlur(image, (size, size), sigma_px, dst=image)
