"""``calibration.json``: a calibration, and how far it can be trusted."""

from typing import Literal

from pydantic import BaseModel

from woodencube.capture.calibration.target import Target
from woodencube.dataset.versioned import Versioned
from woodencube.geometry.calibration import Calibration
from woodencube.geometry.errors import WoodenCubeError
from woodencube.geometry.poses import Xyzabc

Unit = Literal["m", "mm"]


class CalibrationError(WoodenCubeError):
    """The images and poses cannot give a calibration that deserves trust."""


class Errors(BaseModel, frozen=True, extra="forbid"):
    """Root mean squares. A held-out figure judges each view by a fit, lens included, that did not see it."""

    lens_px: float
    """Between the corners and their projections from each view's own pose."""
    reprojection_px: float
    """The same, from the arm's poses."""
    held_out_px: float
    held_out_mm: float
    """Between the target's centre as a view sees it, and as the other views place it."""
    camera_mm: float
    """The standard error of the camera's position."""
    camera_deg: float


class CalibrationFile(Versioned, Calibration):
    scatter_mm: float
    """The RMS spread over the views of the target's centre, from each view's own pose, in the frame that holds it."""
    errors: Errors
    target: Target
    target_in_base: Xyzabc | None = None
    target_in_flange: Xyzabc | None = None
    pose_unit: Unit = "mm"
    measured_square_mm: float | None = None
    """The side of a square, with the arm as the ruler, if the views tell."""
    views: int
    left_out: dict[str, str]
    """The reason for each image that was not used."""

    @property
    def calibration(self) -> Calibration:
        return Calibration(**{name: getattr(self, name) for name in Calibration.model_fields})
