"""Holding the images against their poses: the convention, the corners' order, the unit, and the views that stray."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from woodencube.capture.calibration.adjustment import Fit
from woodencube.capture.calibration.hand_eye import Estimate, agreeing_turns, estimate, quarter_turn
from woodencube.capture.calibration.lens import Lens, TargetView, as_vectors
from woodencube.capture.calibration.result import CalibrationError
from woodencube.capture.calibration.target import Target
from woodencube.dataset.poses import Reading, choose
from woodencube.dataset.poses.titles import MM_PER, Unit
from woodencube.geometry.arrays import Bools, Ints
from woodencube.geometry.poses import Pose

_WRONG_RAD = np.radians(3)  # a view that turns the target by more does not belong to its pose
_WRONG_SHARE = 0.03
"""Of the distance to the target. No arm is out by this much."""
_STRAY_SHARE, _STRAY_MEDIANS = 0.003, 8  # of the distance, and times the median; a view beyond both is left out
_WRONG_SCALE = 0.015  # the share by which the arm's measure of a square may differ from the given one
_MOST_REACH_RATIO = 30  # about the root of 1000, and so midway between poses in metres and in millimetres
_MOST_TRIED = 30  # views, on which each reading of the poses is tried
_RIVAL_RATIO, _LEAST_MISFIT = (
    1.5,
    1e-4,
)  # a reading is ruled out if it fits worse than this times the best, and than this
_FEW_WRONG_IN = 4  # if more than one view in so many is wrong, the fault is not in single views


@dataclass(frozen=True, eq=False)
class Pairing:
    """The views in millimetres with their corners numbered alike, and why each of the others is left out."""

    views: list[TargetView]
    left_out: dict[str, str]
    start: Fit
    unit: Unit
    square_mm: float | None
    distance_mm: float


def fitting_reading(readings: Mapping[Reading, Pose], own: Pose, target: Target, unit: Unit | None) -> Reading:
    """The reading whose ``holder_T_mount`` explain each view's own pose. If none does, the nearest, to be refused."""
    few = np.unique(np.linspace(0, len(own) - 1, _MOST_TRIED).astype(int))
    misfits = {each: _misfit(arm[few], own[few], target, unit) for each, arm in readings.items()}
    least = min(map(sum, misfits.values()))
    swapped = (sum(_misfit(np.linalg.inv(arm[few]), own[few], target, unit)) for arm in readings.values())
    if least > _STRAY_SHARE and any(each < min(least / _STRAY_MEDIANS, _WRONG_RAD) for each in swapped):
        raise CalibrationError(
            "The images fit the poses only with the camera and the target changing places. "
            "Give the other mount (flange or base), or check that the poses are the flange's in the base frame."
        )
    if least > _WRONG_RAD + _WRONG_SHARE:
        return min(readings, key=lambda each: min(misfits[each][0], _WRONG_RAD))
    rivals = [each for each in readings if sum(misfits[each]) <= max(_RIVAL_RATIO * least, _LEAST_MISFIT)]
    return choose(rivals, "Even with the images, the file of poses")


def pair(views: Sequence[TargetView], lens: Lens, target: Target, unit: Unit | None) -> Pairing:
    arm, own = np.array([view.holder_T_mount for view in views]), lens.own_poses(views)
    distance_mm, likely = _distance_mm(own), _likely_unit(arm, own)
    arm, turns = _aligned(arm, own, target, unit := unit or likely)
    own = own @ turns
    first = estimate(arm, own)
    turned = first.residual_rad > _WRONG_RAD
    _refuse_many(turned)
    remedy = "Measure the print, and check the unit." if unit == likely else f"The poses seem to be in {likely}."
    _measured_square(estimate(arm, own, free_scale=True), distance_mm, target, unit, remedy)

    limit_mm = np.clip(
        _STRAY_MEDIANS * np.median(first.residual), _STRAY_SHARE * distance_mm, _WRONG_SHARE * distance_mm
    )
    wrong = turned | (first.residual > limit_mm)
    _refuse_many(wrong)
    first = estimate(arm[~wrong], own[~wrong])
    left_out = _explain(views, np.flatnonzero(wrong), arm, own, first, target, float(limit_mm))
    square_mm = _measured_square(estimate(arm[~wrong], own[~wrong], free_scale=True), distance_mm, target, unit, remedy)
    kept = [
        replace(view, points_mm=view.points_mm @ turn[:3, :3], holder_T_mount=pose)
        for view, turn, pose in zip(views, turns, arm, strict=True)
        if view.name not in left_out
    ]
    return Pairing(kept, left_out, Fit(lens, first.mount_T_camera, first.holder_T_target), unit, square_mm, distance_mm)


def _distance_mm(own: Pose) -> float:
    return float(np.median(np.linalg.norm(own[:, :3, 3], axis=1)))


def _likely_unit(arm: Pose, own: Pose) -> Unit:
    """The target's size gives its distance, and an arm's reach is not 30 times more or less than that."""
    return "m" if np.linalg.norm(arm[:, :3, 3], axis=1).max() < _distance_mm(own) / _MOST_REACH_RATIO else "mm"


def _aligned(arm: Pose, own: Pose, target: Target, unit: Unit) -> tuple[Pose, Pose]:
    """The arm's poses in millimetres, and the turn of each view's target that numbers the corners alike."""
    arm = arm.copy()
    arm[:, :3, 3] *= MM_PER[unit]
    return arm, np.array([quarter_turn(int(number)) for number in agreeing_turns(arm, own, target.quarter_turns)])


def _misfit(arm: Pose, own: Pose, target: Target, unit: Unit | None) -> tuple[float, float]:
    """The median view's error in radians, and as a share of the distance. A wrong size of square does not count.

    Both are needed: angles that are read about the wrong axes, in the right cyclic order, fit the turns exactly.
    """
    arm, turns = _aligned(arm, own, target, unit or _likely_unit(arm, own))
    given = estimate(arm, own @ turns)
    residual_rad, residual_mm = np.median(given.residual_rad), np.median(given.residual)
    if residual_rad < _WRONG_RAD and (free := estimate(arm, own @ turns, free_scale=True)).scale > 0:
        residual_mm = min(residual_mm, np.median(free.residual) / free.scale)
    return float(residual_rad), float(residual_mm / _distance_mm(own))


def _refuse_many(wrong: Bools) -> None:
    if wrong.sum() > len(wrong) / _FEW_WRONG_IN:
        raise CalibrationError(
            "The images do not match the poses, in any convention that the poses may be in. Check that both are in "
            "the same order, that neither the target nor the camera slipped, and the target's count of corners."
        )


def _explain(
    views: Sequence[TargetView], wrong: Ints, arm: Pose, own: Pose, fit: Estimate, target: Target, limit_mm: float
) -> dict[str, str]:
    """Why each of the few wrong views is left out, unless they show a fault that the user must mend."""

    def offset(image: int, pose: int) -> Pose:
        return np.asarray(np.linalg.solve(fit.holder_T_target, arm[pose] @ fit.mount_T_camera @ own[image]))

    def fits(image: int, pose: int) -> bool:
        return bool(
            np.linalg.norm(offset(image, pose)[:3, 3]) < limit_mm and offset(image, pose)[2, 2] > np.cos(_WRONG_RAD)
        )

    reasons, unexplained = {}, []
    for image in wrong.tolist():
        shift_mm = offset(image, image)[:3, 3]
        squares = np.rint(shift_mm / target.square_mm) * (1, 1, 0)
        if squares.any() and np.linalg.norm(shift_mm - squares * target.square_mm) < min(
            limit_mm, target.square_mm / 4
        ):
            reasons[views[image].name] = "the target was misread, by whole rows or columns"
        else:
            turn_deg = np.degrees(np.linalg.norm(as_vectors(offset(image, image))[:3]))
            reasons[views[image].name] = (
                f"it puts the target {np.linalg.norm(shift_mm):.1f} mm and {turn_deg:.1f} degrees from the others, "
                "so the target was misread or the pose is not its own"
            )
            unexplained.append(image)
    names = ", ".join(views[image].name for image in unexplained)
    if unexplained and all(any(fits(one, other) for other in unexplained if other != one) for one in unexplained):
        raise CalibrationError(f"These images have one another's poses: {names}. Put them in order.")
    if {len(views) - 2, len(views) - 1} <= set(unexplained):
        raise CalibrationError(
            f"The last images do not match their poses: {names}. The camera may have slipped, and the earlier "
            "views would then calibrate it where it no longer is. Fasten the camera and the target, and record again."
        )
    return reasons


def _measured_square(free: Estimate, distance_mm: float, target: Target, unit: Unit, remedy: str) -> float | None:
    """The side of a square with the arm as the ruler, if these views tell."""
    fits = np.quantile(free.residual, 1 - 1 / _FEW_WRONG_IN) < _WRONG_SHARE * distance_mm * free.scale
    if fits and abs(free.scale - 1) > max(_WRONG_SCALE, 2 * free.scale_error):
        raise CalibrationError(
            f"With the poses in {unit}, the arm measures a square as about {free.scale * target.square_mm:.4g} mm, "
            f"not {target.square_mm:g}. {remedy}"
        )
    return free.scale * target.square_mm if free.scale_error < _WRONG_SCALE else None
