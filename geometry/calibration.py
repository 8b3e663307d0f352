"""What is known of a camera: its lens, where it is mounted, and the board under it."""

from typing import Self

from pydantic import BaseModel, FiniteFloat, PositiveInt, model_validator

from woodencube.geometry.poses import Pose, Xyzabc

_Row = tuple[FiniteFloat, FiniteFloat, FiniteFloat]


class Intrinsics(BaseModel, frozen=True, extra="forbid"):
    """In OpenCV's convention, which puts (0, 0) at the first pixel's centre: add 0.5 for ours."""

    width: PositiveInt
    height: PositiveInt
    matrix: tuple[_Row, _Row, _Row]
    distortion: tuple[FiniteFloat, ...] = (0, 0, 0, 0, 0)

    def scaled(self, scale: float) -> "Intrinsics":
        """For images that are resized by this."""
        (fx, skew, cx), (_, fy, cy), last = self.matrix
        matrix = (fx * scale, skew * scale, (cx + 0.5) * scale - 0.5), (0, fy * scale, (cy + 0.5) * scale - 0.5), last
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
