"""The pinhole camera, and where it stands."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial.transform import Rotation

from woodencube.geometry.arrays import Floats


@dataclass(frozen=True, eq=False)
class View:
    """An ideal camera at ``base_T_camera`` (4 x 4, mm), looking along its +z, with x right and y down."""

    width: int
    height: int
    focal_px: float
    base_T_camera: Floats

    @classmethod
    def from_above(
        cls, width: int, height: int, focal_px: float, position_mm: Floats, turn_rad: tuple[float, ...] = (0, 0, 0)
    ) -> "View":
        """A camera that looks down, then turns by a rotation vector in its own frame."""
        base_T_camera = np.eye(4)
        base_T_camera[:3, :3] = np.diag([1, -1, -1]) @ Rotation.from_rotvec(turn_rad).as_matrix()
        base_T_camera[:3, 3] = position_mm
        return cls(width, height, focal_px, base_T_camera)

    def project(self, points_mm: Floats) -> Floats:
        """Pixels (..., 2) of points (..., 3) in the base frame."""
        local = (points_mm - self.base_T_camera[:3, 3]) @ self.base_T_camera[:3, :3]
        pixels: Floats = local[..., :2] / local[..., 2:] * self.focal_px + (self.width / 2, self.height / 2)
        return pixels

    def rays(self, points_px: Floats) -> Floats:
        """Directions (..., 3) in the base frame through pixels (..., 2)."""
        local = (points_px - (self.width / 2, self.height / 2)) / self.focal_px
        rays: Floats = np.concatenate([local, np.ones_like(local[..., :1])], axis=-1) @ self.base_T_camera[:3, :3].T
        return rays
