"""The KR6 R900 sixx: where its flange is for given axes, and the reverse. The R900-2 has other lengths."""

import numpy as np
from py_opw_kinematics import KinematicModel, Robot
from scipy.spatial.transform import RigidTransform, Rotation

from woodencube.capture.devices import ArmError
from woodencube.geometry.arrays import Floats
from woodencube.geometry.poses import Pose

AXES = ("A1", "A2", "A3", "A4", "A5", "A6")
LOWER_RAD: Floats = np.radians([-170, -190, -120, -185, -120, -350])
UPPER_RAD: Floats = np.radians([170, 45, 156, 185, 120, 350])
TOP_SPEED_RAD_S: Floats = np.radians([360, 300, 360, 381, 388, 615])

_WRIST_TO_FLANGE_MM = 80
_ROBOT = Robot(
    KinematicModel(
        a1=25,
        a2=-35,
        b=0,
        c1=400,
        c2=455,
        c3=420,
        c4=_WRIST_TO_FLANGE_MM,
        offsets=(0, -np.pi / 2, 0, 0, 0, 0),
        flip_axes=(True, False, False, True, False, True),
    ),
    degrees=False,
)
_PROBE_TILT_RAD = 0.1  # any tilt will do that leaves the wrist clearly bent
_STRAIGHT_WRIST_RAD = 1e-6  # of A5: below it, A4 and A6 cannot be told apart


def forward(joints_rad: Floats) -> Pose:
    """``base_T_flange`` for the axes A1 to A6."""
    return np.array(_ROBOT.forward(tuple(joints_rad)).as_matrix())


def link_poses(joints_rad: Floats) -> Floats:
    """For axes (N, 6), the frames (N, 6, 4, 4) at A1, shoulder, elbow, forearm, wrist and flange."""
    return np.array(_ROBOT.batch_joint_poses(joints_rad).as_matrix()).reshape(-1, 6, 4, 4)


def pose_difference(a: Pose, b: Pose) -> tuple[float, float]:
    """The distance in millimetres and the angle in radians between two poses."""
    turn = Rotation.from_matrix(a[:3, :3].T @ b[:3, :3])
    return float(np.linalg.norm(a[:3, 3] - b[:3, 3])), float(turn.magnitude())


def joint_fault(joints_rad: Floats) -> str | None:
    """What makes these axes impossible, if anything does."""
    if np.shape(joints_rad) != (6,) or not np.isfinite(joints_rad).all():
        return f"the axes must be six finite angles, not {joints_rad}"
    for axis, angle, lower, upper in zip(AXES, joints_rad, LOWER_RAD, UPPER_RAD, strict=True):
        if not lower <= angle <= upper:
            angle, lower, upper = np.degrees([angle, lower, upper])
            return f"{axis} is at {angle:.1f}°, outside its limits of {lower:.0f}° to {upper:.0f}°"
    return None


def solve(base_T_flange: Pose, near_rad: Floats) -> Floats:
    """The axes within their limits that put the flange at this pose, and are closest to ``near_rad``."""
    if not np.isfinite(base_T_flange).all():
        raise ArmError("The flange's pose holds a value that is not a finite number.")
    place = "The flange at X {:.0f}, Y {:.0f}, Z {:.0f} mm".format(*base_T_flange[:3, 3])
    branches = _branches(base_T_flange, near_rad)
    if not len(branches):
        raise ArmError(f"{place} is out of the arm's reach. Move the table or the view closer to the base.")

    turns = branches[..., None] + 2 * np.pi * np.arange(-2, 3)
    allowed = (turns >= LOWER_RAD[:, None]) & (turns <= UPPER_RAD[:, None])
    travel = np.where(allowed, (turns - near_rad[:, None]) ** 2, np.inf)
    cost = travel.min(axis=2).sum(axis=1)
    best = cost.argmin()
    if np.isinf(cost[best]):
        raise ArmError(f"{place} can be reached only beyond the joint limits. Tilt it less, or move the view.")
    return np.array(turns[best, np.arange(6), travel[best].argmin(axis=1)])


def _branches(base_T_flange: Pose, near_rad: Floats) -> Floats:
    """All solutions (N, 6), whatever the limits."""
    # The solver drops a branch whose wrist is straight. A tilt about the wrist's centre keeps its A1 to A3.
    flange_T_tilted = np.eye(4)
    flange_T_tilted[:3, :3] = Rotation.from_euler("x", _PROBE_TILT_RAD).as_matrix()
    flange_T_tilted[:3, 3] = (flange_T_tilted[:3, 2] - [0, 0, 1]) * _WRIST_TO_FLANGE_MM
    poses = RigidTransform.from_matrix(np.array([base_T_flange, base_T_flange @ flange_T_tilted]))
    branches, tilted = _ROBOT.reach(poses).joints
    for i in np.flatnonzero(~(np.abs(branches[:, 4]) > _STRAIGHT_WRIST_RAD) & np.isfinite(tilted).all(axis=1)):
        # With a straight wrist, A4 and A6 share one turn: A4 stays where it is and A6 does the rest.
        straight = np.array([*tilted[i, :3], near_rad[3], 0, 0])
        rest = forward(straight)[:3, :3].T @ base_T_flange[:3, :3]
        straight[5] = -np.arctan2(rest[1, 0], rest[0, 0])
        branches[i] = straight if rest[2, 2] > 1 - 1e-9 else np.nan
    return np.array(branches[np.isfinite(branches).all(axis=1)])
