"""Which rays an image holds, and where rays land that are far outside it.

A lens's polynomial is fitted inside the image. Outside, it can fold back and put a far point into the image.
"""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import shapely

from woodencube.geometry.arrays import Bools, Floats
from woodencube.geometry.boxes import xyxy_to_quad
from woodencube.geometry.calibration import Intrinsics
from woodencube.geometry.camera import View, pixels_to_slopes, slopes_to_pixels

_POINTS_A_SIDE = 16  # follows a distorted border to well under a pixel in a hundred
_TRUSTED_CORNERS = 2.0  # the polynomial is used out to this many times the slope of the image's corners
_STEPS_TO_FOLD = 200
_ROUND_TRIP_PX = 0.5  # a border point that does not come back this near has no ray
_MOST_SLOPE = 50  # 89 degrees off the axis: such a point is beside the camera, not in front of it


@dataclass(frozen=True, eq=False)
class FieldOfView:
    camera: Intrinsics
    outline: shapely.Polygon
    """The image's border, in slopes."""
    trusted_slope: float

    def holds(self, slopes: Floats) -> Bools:
        """Whether rays (..., 2) land in the image. NaN does not."""
        x, y = slopes[..., 0], slopes[..., 1]
        x0, y0, x1, y1 = self.outline.bounds
        held: Bools = (x >= x0) & (x <= x1) & (y >= y0) & (y <= y1)
        held[held] = shapely.contains_xy(self.outline, x[held], y[held])
        return held

    def pixels(self, slopes: Floats) -> Floats:
        """Where rays (..., 2) land. Beyond the trusted slope the lens goes on as a pinhole, so nothing folds."""
        beyond = np.maximum(np.linalg.norm(slopes, axis=-1, keepdims=True) / self.trusted_slope, 1)
        centre_px = np.array(self.camera.matrix)[:2, 2] + 0.5
        pixels: Floats = centre_px + (slopes_to_pixels(slopes / beyond, self.camera) - centre_px) * beyond
        return pixels


@lru_cache(maxsize=32)
def field_of(camera: Intrinsics) -> FieldOfView:
    frame, matrix = xyxy_to_quad([0, 0, camera.width, camera.height]), np.array(camera.matrix)
    border_px = np.linspace(frame, np.roll(frame, -1, axis=0), _POINTS_A_SIDE, endpoint=False, axis=1).reshape(-1, 2)
    centre_px = matrix[:2, 2] + 0.5
    ideal = (border_px - centre_px) / matrix.diagonal()[:2]
    lengths = np.linalg.norm(ideal, axis=1, keepdims=True)
    outwards, steps = ideal / lengths, np.linspace(0, _TRUSTED_CORNERS * lengths.max(), _STEPS_TO_FOLD)
    radii_px = np.linalg.norm(slopes_to_pixels(steps[:, None, None] * outwards, camera) - centre_px, axis=-1)
    folds = np.flatnonzero((np.diff(radii_px, axis=0) <= 0).any(axis=1))
    trusted_slope = float(steps[folds[0] if len(folds) else -1])

    slopes = pixels_to_slopes(border_px, camera)
    sound = np.linalg.norm(slopes_to_pixels(slopes, camera) - border_px, axis=1) < _ROUND_TRIP_PX
    sound &= np.linalg.norm(slopes, axis=1) <= trusted_slope
    outline = shapely.Polygon(np.where(sound[:, None], slopes, outwards * trusted_slope))
    shapely.prepare(outline)
    return FieldOfView(camera, outline, trusted_slope)


def slopes_of(view: View, points_mm: Floats) -> Floats:
    """The rays (..., 2) to points (..., 3). NaN for points that are not in front of the camera."""
    local = view.to_camera(points_mm)
    ahead = local[..., 2] * _MOST_SLOPE > np.abs(local[..., 0]) + np.abs(local[..., 1])
    slopes: Floats = local[..., :2] / np.where(ahead, local[..., 2], np.nan)[..., None]
    return slopes
