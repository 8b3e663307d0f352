"""One image from wherever the arm stands, with the pose it was taken from. Nothing moves."""

import math

from woodencube.capture.arm import open_arm
from woodencube.capture.arm.kinematics import pose_difference
from woodencube.capture.cell import Cell
from woodencube.capture.devices import ArmError, Camera
from woodencube.capture.recording.driving import grab
from woodencube.geometry.arrays import Rgb
from woodencube.geometry.poses import Pose

_STILL_MM, _STILL_DEG, _ANSWER_S = 0.1, 0.02, 5  # what the flange may move meanwhile, and the controller's deadline


def take_snapshot(cell: Cell, camera: Camera) -> tuple[Rgb, Pose]:
    """The image, at the sweep's first exposure, and ``base_T_flange``."""
    exposure = camera.configure(cell.sweep.first_exposure)
    with open_arm(cell.arm) as arm:
        before = arm.state(timeout_s=_ANSWER_S).base_T_flange
        image = grab(camera, exposure)
        moved_mm, turned_rad = pose_difference(before, arm.state(timeout_s=_ANSWER_S).base_T_flange)
    if moved_mm > _STILL_MM or math.degrees(turned_rad) > _STILL_DEG:
        raise ArmError(f"The arm moved by {moved_mm:.1f} mm while the image was taken. Let it come to rest.")
    return image, before
