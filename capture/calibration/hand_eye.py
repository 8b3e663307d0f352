"""A first answer in closed form, which survives a few wrong views and shows which they are.

Every view obeys ``holder_T_mount @ mount_T_camera @ camera_T_target = holder_T_target``. The mount
is the flange and the holder the base, or the other way round for a fixed camera.
"""

from dataclasses import dataclass

import numpy as np
from scipy.spatial.transform import Rotation

from woodencube.geometry.arrays import Floats, Ints
from woodencube.geometry.poses import Pose

_MOST_COST_RAD = 0.3  # for one pair of views, so that a wrong view cannot outvote the others
_REWEIGHTINGS = 10  # rounds of least squares
_HALF_WEIGHT_MEDIANS = 2.5  # a view whose residual is this many times the median counts half


def tilt_variety_rad(poses: Pose) -> float:
    """The RMS swing of the direction that the poses turn least. The camera's offset along it rests on that swing."""
    spread = poses[:, :3, :3] - poses[:, :3, :3].mean(axis=0)
    return float(np.linalg.svd(spread.reshape(-1, 3), compute_uv=False)[-1] / np.sqrt(len(poses)))


def quarter_turn(number: int) -> Pose:
    return np.linalg.matrix_power(np.array([[0.0, -1, 0, 0], [1, 0, 0, 0], [0, 0, 1, 0], [0, 0, 0, 1]]), number)


def agreeing_turns(holder_T_mounts: Pose, camera_T_targets: Pose, choices: tuple[int, ...]) -> Ints:
    """The quarter turns of each view's target that make the views number its corners alike.

    Between two views the camera turns through the same angle as the arm, however it is mounted.
    """

    def angles(one: Floats, other: Floats) -> Floats:
        traces = np.einsum("iab,jab->ij", one[:, :3, :3], other[:, :3, :3])
        return np.asarray(np.arccos(np.clip((traces - 1) / 2, -1, 1)))

    arm = angles(holder_T_mounts, holder_T_mounts)
    # cost[k, i, j]: view j has k more quarter turns than view i.
    cost = np.abs([angles(camera_T_targets, camera_T_targets @ quarter_turn(k)) - arm for k in range(4)]).clip(
        0, _MOST_COST_RAD
    )
    options, index = np.array(choices), np.arange(len(arm))

    def totals(turns: Ints) -> Floats:
        """For each option and view, the disagreement with all the other views."""
        pairs = cost[(options[:, None, None] - turns[:, None]) % 4, index[:, None], index]
        return np.asarray((pairs * (index[:, None] != index)).sum(axis=1))

    guesses = [options[cost[options, anchor].argmin(axis=0)] for anchor in index]
    best = min(guesses, key=lambda turns: totals(turns).min(axis=0).sum())
    return np.asarray(options[totals(best).argmin(axis=0)])


@dataclass(frozen=True, eq=False)
class Estimate:
    mount_T_camera: Pose
    holder_T_target: Pose
    scale: float
    """The target's size as the arm measures it, over its size as given."""
    scale_error: float
    """How far the residuals could move the scale if they all pulled one way, as an arm's errors can."""
    residual_rad: Floats
    residual: Floats
    """For each view, between its centre of the target and the common one."""


def estimate(holder_T_mounts: Pose, camera_T_targets: Pose, *, free_scale: bool = False) -> Estimate:
    """Reweighted linear least squares, for the rotations and then the translations."""
    arm, seen = holder_T_mounts[:, :3, :3], camera_T_targets[:, :3, :3]
    camera, target = np.eye(4), np.eye(4)
    weights: Floats = np.ones(len(arm))
    for _ in range(_REWEIGHTINGS):
        # The rotation that makes the weighted sum of arm @ rotation @ seen as long as it can be.
        matrix = np.linalg.svd(np.einsum("n,nab,ncd->adbc", weights, arm, seen).reshape(9, 9))[2][0].reshape(3, 3)
        left, _, right = np.linalg.svd(matrix)
        camera[:3, :3] = left @ right * np.sign(np.linalg.det(left @ right))
        turns = Rotation.from_matrix(arm @ camera[:3, :3] @ seen)
        mean = turns.mean(weights)
        target[:3, :3], residual_rad = mean.as_matrix(), (mean.inv() * turns).magnitude()
        weights = _weights(residual_rad)

    rays = arm @ camera[:3, :3] @ camera_T_targets[:, :3, 3:]
    columns = [arm, np.broadcast_to(-np.eye(3), arm.shape)]
    design = np.concatenate([*columns, rays] if free_scale else columns, axis=2)
    wanted = -holder_T_mounts[:, :3, 3] - (0 if free_scale else rays[..., 0])
    for _ in range(_REWEIGHTINGS):
        root = np.sqrt(weights)[:, None]
        inverse = np.linalg.pinv((design * root[..., None]).reshape(3 * len(arm), -1), rtol=0)
        solution = inverse @ (wanted * root).ravel()
        residual = np.linalg.norm(design @ solution - wanted, axis=1)
        weights = _weights(residual)
    camera[:3, 3], target[:3, 3] = solution[:3], solution[3:6]
    if not free_scale:
        return Estimate(camera, target, 1, 0, residual_rad, residual)
    std_error = np.median(residual) * np.sqrt(len(arm)) * np.linalg.norm(inverse[6])
    return Estimate(camera, target, float(solution[6]), float(std_error), residual_rad, residual)


def _weights(residuals: Floats) -> Floats:
    return np.asarray(1 / (1 + (residuals / (_HALF_WEIGHT_MEDIANS * np.median(residuals) + 1e-12)) ** 2))
