"""What is known of a camera: its lens, where it is mounted, and the table under it."""

from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from pydantic import BaseModel, FiniteFloat, PositiveInt, model_validator

from woodencube.geometry.arrays import Floats
from woodencube.geometry.poses import Pose, Xyzabc

_Row = tuple[FiniteFloat, FiniteFloat, FiniteFloat]


def scaled_px(points_px: ArrayLike, scale: ArrayLike) -> Floats:
    """Where OpenCV's pixels are in an image that is resized by this. The first pixel's corner stays, not its centre."""
    scaled: Floats = (np.asarray(points_px) + 0.5) * np.asarray(scale) - 0.5
    return scaled


class Intrinsics(BaseModel, frozen=True, extra="forbid"):
    """In OpenCV's convention, which puts (0, 0) at the first pixel's centre: add 0.5 for ours."""

    width: PositiveInt
    height: PositiveInt
    matrix: tuple[_Row, _Row, _Row]
    distortion: tuple[FiniteFloat, ...] = (0, 0, 0, 0, 0)

    def scaled(self, scale: float) -> "Intrinsics":
        """For images that are resized by this."""
        (fx, skew, cx), (_, fy, cy), last = self.matrix
        cx, cy = scaled_px([cx, cy], scale).tolist()
        matrix = (fx * scale, skew * scale, cx), (0, fy * scale, cy), last
        size = {"width": round(self.width * scale), "height": round(self.height * scale)}
        return Intrinsics(**size, matrix=matrix, distortion=self.distortion)


class Calibration(BaseModel, extra="forbid"):
    """A camera on the arm has ``camera_in_flange``; a fixed one has ``camera_in_base``."""

    camera: Intrinsics
    camera_in_flange: Xyzabc | None = None
    camera_in_base: Xyzabc | None = None
    board_z_mm: FiniteFloat | None = None

    @model_validator(mode="after")
    def _has_one_mount(self) -> Self:
        if (self.camera_in_flange is None) == (self.camera_in_base is None):
            raise ValueError("give either camera_in_flange or camera_in_base")
        return self

    def base_T_camera(self, base_T_flange: Pose) -> Pose:
        if self.camera_in_base:
            return self.camera_in_base.pose
        assert self.camera_in_flange
        pose: Pose = base_T_flange @ self.camera_in_flange.pose
        return pose
