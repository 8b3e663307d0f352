"""Calibrating the lens, the camera's mount and the target's plane. See docs/calibration.md."""

from woodencube.capture.calibration.planning import Mount, calibration_poses
from woodencube.capture.calibration.result import CalibrationError, CalibrationFile
from woodencube.capture.calibration.solver import calibrate
from woodencube.capture.calibration.target import Target

__all__ = ["CalibrationError", "CalibrationFile", "Mount", "Target", "calibrate", "calibration_poses"]
