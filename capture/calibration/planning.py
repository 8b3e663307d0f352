"""Where the arm should stand to calibrate."""

from typing import Literal

import numpy as np
from scipy.spatial.transform import Rotation

from woodencube.geometry.poses import Pose

Mount = Literal["flange", "base"]
"""What carries the camera. The other of the two carries the target."""

_GOLDEN_ANGLE_RAD = np.pi * (3 - np.sqrt(5))
_LESSER_TILT = 0.55  # of the full tilt, in every other view
_OFF_CENTRE_X_RAD = 0.06  # turns about the camera's x, which move the target about the image
_OFF_CENTRE_Y_RAD = 0.08  # and about its y, along the image's longer side
_DISTANCE_SPREAD = 0.08  # of the distance: small, since the focus stays as it is


def calibration_poses(
    target_pose: Pose,
    camera_pose: Pose,
    distance_mm: float,
    mount: Mount = "flange",
    *,
    views: int = 20,
    tilt_deg: float = 28,
    yaw_deg: float = 45,
) -> list[Pose]:
    """Flange poses that show the target from all round, with varied tilt, yaw, distance and place in the image.

    The guesses are ``base_T_target`` and ``flange_T_camera`` for a camera on the flange, and
    ``flange_T_target`` and ``base_T_camera`` for a fixed one. The target's z points into the print,
    and at zero yaw its x runs along the image's x. No pose is checked for reach or safety.
    """
    poses = []
    for number in range(views):
        heading, phase = 2 * np.pi * number / views, number * _GOLDEN_ANGLE_RAD
        tilt = np.radians(tilt_deg) * (1.0, _LESSER_TILT)[number % 2]
        turn = (
            Rotation.from_rotvec([tilt * np.cos(heading), tilt * np.sin(heading), 0])
            * Rotation.from_rotvec([0, 0, np.radians(yaw_deg) * np.sin(3 * heading + 0.5)])
            * Rotation.from_rotvec([_OFF_CENTRE_X_RAD * np.cos(phase), _OFF_CENTRE_Y_RAD * np.sin(phase), 0])
        )
        target_T_camera = np.eye(4)
        target_T_camera[:3, :3] = turn.as_matrix()
        away = np.array([-np.sin(tilt) * np.sin(heading), np.sin(tilt) * np.cos(heading), -np.cos(tilt)])
        target_T_camera[:3, 3] = away * distance_mm * (1 + _DISTANCE_SPREAD * np.cos(2 * phase))
        if mount == "flange":
            poses.append(target_pose @ target_T_camera @ np.linalg.inv(camera_pose))
        else:
            poses.append(camera_pose @ np.linalg.inv(target_pose @ target_T_camera))
    return poses
