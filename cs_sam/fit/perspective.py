"""How one image sees the table: its focal length and its tilt, with no calibration.

A top face is measured in its own plane, from the point under the camera, in units that are pixels if the camera looks
straight down. A part's ``drop`` is its height over its top's distance below the camera. In these units its base is
its top divided by one plus its drop.
"""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from woodencube.geometry.arrays import Floats
from woodencube.geometry.boxes import convex_hull

LEAST_DESCENT = 0.03  # of a ray's length: a flatter one is taken to fall this much, so that it meets the plane
_USUAL_SPREAD, _STATED_SPREAD = 0.4, 0.1  # a focal length from EXIF data is rounded, and may ignore a digital zoom


@dataclass(frozen=True)
class Perspective:
    """``tilt_rad`` points from the image's centre to where the vertical vanishes, and its length is the tilt."""

    centre_px: tuple[float, float]
    focal_px: float
    tilt_rad: tuple[float, float] = (0, 0)
    focal_spread: float = _USUAL_SPREAD
    """How far the logarithm of the focal length may be out."""

    @classmethod
    def straight_down(cls, image_shape: tuple[int, ...], focal_px: float | None = None) -> "Perspective":
        """A usual lens has a focal length near the image's diagonal."""
        centre_px = image_shape[1] / 2, image_shape[0] / 2
        return (
            cls(centre_px, focal_px, (0, 0), _STATED_SPREAD)
            if focal_px
            else cls(centre_px, math.hypot(*image_shape[:2]))
        )

    @cached_property
    def _pixel_H_top(self) -> Floats:
        (x, y), focal = self.centre_px, self.focal_px
        matrix = np.array([[focal, 0, x], [0, focal, y], [0, 0, 1]])
        return np.asarray(matrix @ rotations(np.array(self.tilt_rad)) / (focal, focal, 1))

    @cached_property
    def _ray_H_pixel(self) -> Floats:
        return np.asarray(np.linalg.inv(self._pixel_H_top) / [[self.focal_px], [self.focal_px], [1]])

    def angle_to(self, other: "Perspective") -> float:
        """Between the two verticals, in radians."""
        one, two = rotations(np.array([self.tilt_rad, other.tilt_rad]))[..., 2]
        return float(np.arccos(np.clip(one @ two, -1, 1)))

    def homography(self, drop: float = 0) -> Floats:
        """From a top's plane to the pixels of the top, or of its base."""
        return self._pixel_H_top * (1, 1, 1 + drop)

    def to_image(self, points: Floats, drop: float = 0) -> Floats:
        homography = self.homography(drop)
        mapped = points @ homography[:, :2].T + homography[:, 2]
        return np.asarray(mapped[..., :2] / np.maximum(mapped[..., 2:], 1e-3))

    def to_plane(self, points_px: Floats) -> Floats:
        rays = points_px @ self._ray_H_pixel[:, :2].T + self._ray_H_pixel[:, 2]
        least = LEAST_DESCENT * np.linalg.norm(rays, axis=-1, keepdims=True)
        return np.asarray(self.focal_px * rays[..., :2] / np.maximum(rays[..., 2:], least))

    def pixels_a_unit(self, point: Floats) -> float:
        """At a point of the plane, in the direction that is not foreshortened."""
        return 1 / max(float(self._pixel_H_top[2] @ np.append(point, 1)), 1e-3)

    def silhouette(self, top: Floats, drop: float) -> Floats:
        """The hull, in pixels, of a part with these corners."""
        return convex_hull(np.concatenate([self.to_image(top), self.to_image(top, drop)]))


def rotations(tilts_rad: Floats) -> Floats:
    """For tilts (..., 2), the plane's two axes and the way down, as columns (..., 3, 3) in the camera's frame."""
    angles = np.hypot(tilts_rad[..., 0], tilts_rad[..., 1]) + 1e-12
    x, y, cos, sin = tilts_rad[..., 0] / angles, tilts_rad[..., 1] / angles, np.cos(angles), np.sin(angles)
    shear = (cos - 1) * x * y
    rows = 1 + (cos - 1) * x * x, shear, sin * x, shear, 1 + (cos - 1) * y * y, sin * y, -sin * x, -sin * y, cos
    return np.stack(rows, axis=-1).reshape(*angles.shape, 3, 3)
