"""A KUKA KR6 R900 sixx over EKI or RSI: drivers, kinematics, path checks and the controller's own files."""

from woodencube.capture.arm.config import ArmConfig
from woodencube.capture.arm.driver import open_arm
from woodencube.capture.arm.kuka.controller_files import write_controller_files

__all__ = ["ArmConfig", "open_arm", "write_controller_files"]
