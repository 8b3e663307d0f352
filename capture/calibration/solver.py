"""From images and poses to a calibration."""

from collections.abc import Iterable, Sequence

from woodencube.capture.calibration.result import CalibrationFile
from woodencube.capture.calibration.stations import Mount
from woodencube.capture.calibration.target import Target
from woodencube.geometry.arrays import Rgb
from woodencube.geometry.poses import Pose


def calibrate(
    images: Iterable[Rgb], base_T_flanges: Sequence[Pose], target: Target, mount: Mount = "flange"
) -> CalibrationFile:
    """The poses are read once the images have run out, so a generator may append to them."""
    raise NotImplementedError
