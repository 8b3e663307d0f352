"""``calibration.json``: a calibration, and how far it can be trusted."""

from itertools import count
from pathlib import Path
from typing import Literal, Self

from pydantic import BaseModel

from woodencube.capture.calibration.target import Target
from woodencube.dataset.files import holds, write_atomic
from woodencube.dataset.poses.titles import Unit
from woodencube.dataset.versioned import Versioned
from woodencube.geometry.calibration import Calibration
from woodencube.geometry.errors import WoodenCubeError
from woodencube.geometry.poses import Xyzabc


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
    pose_convention: str | None = None
    """How the rotations were read, if the poses came from a file."""
    measured_square_mm: float | None = None
    """The side of a square, with the arm as the ruler, if the views tell."""
    views: int
    left_out: dict[str, str]
    """The reason for each image that was not used."""
    simulated: Literal[True] | None = None
    _kept: Path | None = None

    @classmethod
    def load_real(cls, path: Path) -> Self:
        """For a real cell."""
        if (loaded := cls.load(path)).simulated:
            raise CalibrationError(
                f"{path} is a calibration of the simulated camera, and cannot be used in a real cell. "
                f"Calibrate the real one with cube-capture calibrate --cell CELL --out {path}"
            )
        return loaded

    def save(self, path: Path) -> None:
        """Whatever ``path`` held is kept beside it, as ``NAME-previous-N.json``."""
        if self.simulated:
            protect_real(path)
        if path.exists() and not holds(path, self.dumps()):
            names = (path.with_stem(f"{path.stem}-previous-{number}") for number in count(1))
            self._kept = next(name for name in names if not name.exists())
            write_atomic(self._kept, path)
        super().save(path)

    @property
    def kept(self) -> Path | None:
        """Where ``save`` kept the file that this one replaced."""
        return self._kept

    @property
    def calibration(self) -> Calibration:
        return Calibration(**{name: getattr(self, name) for name in Calibration.model_fields})


def protect_real(path: Path) -> None:
    """A simulated calibration never takes the place of one that a real cell may be using."""
    try:
        real = not CalibrationFile.load(path).simulated
    except (FileNotFoundError, WoodenCubeError):
        real = False
    if real:
        raise CalibrationError(
            f"{path} is not marked as simulated, so a simulated calibration does not replace it. Choose another --out."
        )
