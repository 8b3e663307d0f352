"""Between points in space and pixels, through a lens with OpenCV's distortion model.

Pixels here are the package's own: the first pixel's centre is (0.5, 0.5). A *slope* is the (x/z, y/z)
of a ray in the camera's frame, which looks along +z with x right and y down.
"""

from dataclasses import dataclass

import cv2
import numpy as np

from woodencube.geometry.arrays import Floats
from woodencube.geometry.calibration import Intrinsics
from woodencube.geometry.poses import Pose

_UNTIL_EXACT = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 100, 1e-8)


def pinhole(width: int, height: int, focal_px: float) -> Intrinsics:
    """An ideal camera, with its axis through the middle of the image."""
    matrix = ((focal_px, 0, (width - 1) / 2), (0, focal_px, (height - 1) / 2), (0, 0, 1))
    return Intrinsics(width=width, height=height, matrix=matrix)


def slopes_to_pixels(slopes: Floats, camera: Intrinsics) -> Floats:
    """Where rays (..., 2) land. The distortion model holds inside the image and a little beyond."""
    if not slopes.size:
        return np.empty(slopes.shape)
    points = _homogeneous(slopes.astype(float)).reshape(-1, 3)
    pixels, _ = cv2.projectPoints(points, np.zeros(3), np.zeros(3), np.array(camera.matrix), _coefficients(camera))
    return np.asarray(pixels + 0.5, float).reshape(slopes.shape)


def pixels_to_slopes(points_px: Floats, camera: Intrinsics) -> Floats:
    """The rays that land on pixels (..., 2)."""
    if not points_px.size:
        return np.empty(points_px.shape)
    pixels = points_px.astype(float).reshape(-1, 1, 2) - 0.5
    slopes = cv2.undistortPoints(pixels, np.array(camera.matrix), _coefficients(camera), criteria=_UNTIL_EXACT)
    return np.asarray(slopes, float).reshape(points_px.shape)


@dataclass(frozen=True, eq=False)
class View:
    """A camera, and where it stands."""

    camera: Intrinsics
    base_T_camera: Pose

    @property
    def position_mm(self) -> Floats:
        return self.base_T_camera[:3, 3]

    @property
    def focal_px(self) -> float:
        return (self.camera.matrix[0][0] + self.camera.matrix[1][1]) / 2

    def to_camera(self, points_mm: Floats) -> Floats:
        """Points (..., 3) of the base frame in the camera's frame."""
        local: Floats = (points_mm - self.position_mm) @ self.base_T_camera[:3, :3]
        return local

    def project(self, points_mm: Floats) -> Floats:
        """Pixels (..., 2) of points (..., 3) in the base frame. NaN for points that are not in front."""
        local = self.to_camera(points_mm)
        return slopes_to_pixels(local[..., :2] / np.where(local[..., 2:] > 0, local[..., 2:], np.nan), self.camera)

    def rays(self, points_px: Floats) -> Floats:
        """Directions (..., 3) in the base frame through pixels (..., 2), each advancing 1 along the camera's axis."""
        rays: Floats = _homogeneous(pixels_to_slopes(points_px, self.camera)) @ self.base_T_camera[:3, :3].T
        return rays

    def back_project(self, points_px: Floats, z_mm: float) -> Floats:
        """The points (..., 3) at a height that pixels (..., 2) show. NaN where a ray never reaches that height."""
        rays, drop_mm = self.rays(points_px), z_mm - self.position_mm[2]
        climb = np.where(rays[..., 2:] * drop_mm > 0, rays[..., 2:], np.nan)
        points: Floats = self.position_mm + rays * drop_mm / climb
        return points


def _homogeneous(slopes: Floats) -> Floats:
    return np.concatenate([slopes, np.ones_like(slopes[..., :1])], axis=-1)


def _coefficients(camera: Intrinsics) -> Floats:
    return np.array(camera.distortion or (0, 0, 0, 0), float)
