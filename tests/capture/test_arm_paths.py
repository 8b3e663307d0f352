import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from woodencube.capture.arm.kinematics import LOWER_RAD, UPPER_RAD, forward, link_poses, pose_difference, solve
from woodencube.capture.arm.safety import Limits, check_path
from woodencube.capture.devices import ArmError
from woodencube.geometry.poses import Xyzabc

HOME = np.radians([0, -90, 90, 0, 90, 0])
LIMITS = Limits(board_z_mm=0)
ROOMY = {"workspace_min_mm": (-2000, -2000, -2000), "workspace_max_mm": (2000, 2000, 2000)}


def pose(*xyzabc):
    return Xyzabc(**dict(zip("XYZABC", xyzabc, strict=True))).pose


def looking_down(x, y, z):
    return solve(pose(x, y, z, 180, 0, 180), HOME)


def chain(joints):
    """The frames of A1 to A6 and the flange, from the offsets and axes of the robot's data sheet."""
    offsets = [(0, 0, 400), (25, 0, 0), (455, 0, 0), (0, 0, 35), (420, 0, 0), (80, 0, 0), (0, 0, 0)]
    axes = np.array([(0, 0, -1), (0, 1, 0), (0, 1, 0), (-1, 0, 0), (0, 1, 0), (-1, 0, 0), (0, 1, 0)])
    frames = [np.eye(4)]
    for offset, axis, angle in zip(offsets, axes, [*joints, np.pi / 2], strict=True):
        step = np.eye(4)
        step[:3, :3], step[:3, 3] = Rotation.from_rotvec(axis * angle).as_matrix(), offset
        frames.append(frames[-1] @ step)
    return np.array(frames[1:])


@pytest.mark.parametrize(
    ("joints_deg", "xyzabc"),
    [
        ((0, -90, 90, 0, 0, 0), (525, 0, 890, 0, 90, 0)),
        ((0, -90, 90, 0, 90, 0), (445, 0, 810, 180, 0, 180)),
        ((30, -60, 100, 20, 45, -10), (515.052, -319.706, 473.800, 154.322, 5.691, -165.535)),
    ],
)
def test_known_poses(joints_deg, xyzabc):
    joints = np.radians(joints_deg)
    distance_mm, angle_rad = pose_difference(forward(joints), pose(*xyzabc))
    assert distance_mm < 0.001
    assert angle_rad < np.radians(0.001)
    assert solve(pose(*xyzabc), joints) == pytest.approx(joints, abs=1e-4)


def test_both_directions_agree_with_the_chain_over_the_whole_range():
    rng = np.random.default_rng(0)
    for number, joints in enumerate(rng.uniform(LOWER_RAD, UPPER_RAD, (120, 6))):
        joints[4] *= number % 4 > 0
        frames = chain(joints)
        assert link_poses(joints[None])[0, :, :3, 3] == pytest.approx(frames[:6, :3, 3], abs=1e-6)
        assert forward(joints) == pytest.approx(frames[-1], abs=1e-6)
        assert solve(frames[-1], joints) == pytest.approx(joints, abs=1e-5)
        elsewhere = solve(frames[-1], rng.uniform(LOWER_RAD, UPPER_RAD)) if joints[4] else joints
        assert forward(elsewhere) == pytest.approx(frames[-1], abs=1e-4)
        assert np.all((elsewhere >= LOWER_RAD) & (elsewhere <= UPPER_RAD))


@pytest.mark.parametrize(
    ("flange", "message"),
    [
        (pose(1200, 0, 300, 180, 0, 180), "out of the arm's reach"),
        (pose(780, 0, 400, 0, -90, 0), "joint limits"),
        (np.full((4, 4), np.nan), "finite"),
    ],
)
def test_impossible_poses(flange, message):
    with pytest.raises(ArmError, match=message):
        solve(flange, HOME)


def test_a_sweep_over_the_table_passes():
    views = [looking_down(x, y, z) for z in (260, 500) for x in (400, 600) for y in (-150, 150)]
    assert check_path([HOME, *views, HOME], LIMITS) is None


@pytest.mark.parametrize(
    ("joints", "limits", "message"),
    [
        (np.radians([0, -90, 90, 0, 121, 0]), LIMITS, "pose 2 .* A5 is at 121"),
        (np.full(6, np.nan), LIMITS, "finite"),
        (looking_down(500, 0, 200), LIMITS, "camera and lens would be 40 mm above"),
        (looking_down(500, 0, 300), Limits(board_z_mm=100), "camera and lens would be 40 mm above"),
        (looking_down(300, 650, 400), LIMITS, "camera and lens would reach Y 730"),
        (np.radians([0, 35, -100, 0, 0, 0]), LIMITS, "elbow would be 29 mm above"),
        (np.radians([0, 0, 45, 0, -120, 0]), Limits(board_z_mm=0, **ROOMY), "wrist would be 58 mm above"),
        (np.radians([0, -140, 130, 0, 90, 0]), LIMITS, "elbow would reach X -"),
    ],
)
def test_a_bad_pose_is_named(joints, limits, message):
    with pytest.raises(ArmError, match=message):
        check_path([HOME, joints], limits)


def test_the_way_between_two_good_poses_is_checked():
    ends = [looking_down(400, -400, 400), looking_down(400, 400, 400)]
    limits = Limits(board_z_mm=0, workspace_max_mm=(600, 700, 1300))
    for end in ends:
        check_path([end], limits)
    with pytest.raises(ArmError, match=r"from pose 1 to pose 2 .* would reach X"):
        check_path(ends, limits)


def test_a_table_just_too_close_to_a_finely_sampled_path_is_refused():
    rng = np.random.default_rng(1)
    for ends in rng.uniform(LOWER_RAD, UPPER_RAD, (15, 2, 6)):
        frames = link_poses(np.linspace(*ends, 1500))
        tool_z = frames[:, 5, 2, :3] @ LIMITS.tool_corners_mm.T + frames[:, 5, 2, 3:]
        lowest = min(tool_z.min(), (frames[:, 2:, 2, 3] - [110, 110, 70, 40]).min())
        check_path(ends, Limits(board_z_mm=lowest - 60.5, **ROOMY))
        with pytest.raises(ArmError, match="clearance"):
            check_path(ends, Limits(board_z_mm=lowest - 59.999, **ROOMY))
