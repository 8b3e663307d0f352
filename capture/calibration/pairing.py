"""Holding the images against their poses: the corners' order, the unit, and whether they belong together."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from woodencube.capture.calibration.adjustment import Fit
from woodencube.capture.calibration.hand_eye import Estimate, agreeing_turns, estimate, quarter_turn
from woodencube.capture.calibration.lens import Lens, TargetView, as_poses
from woodencube.capture.calibration.result import CalibrationError, Unit
from woodencube.capture.calibration.target import Target
from woodencube.geometry.arrays import Bools
from woodencube.geometry.poses import Pose

_MM_PER: dict[Unit, float] = {"m": 1000.0, "mm": 1.0}
_WRONG_RAD = np.radians(3)  # a view that turns the target by more does not belong to its pose
_WRONG_SHARE = 0.03
"""Of the distance to the target. No arm is out by this much."""
_STRAY_SHARE, _STRAY_MEDIANS = 0.003, 8  # of the distance, and times the median; a view beyond both is left out
_WRONG_SCALE = 0.015  # the share by which the arm's measure of a square may differ from the given one
_MOST_REACH_RATIO = 30  # about the root of 1000, and so midway between poses in metres and in millimetres
_FEW_WRONG_IN = 4  # if more than one view in so many is wrong, the fault is not in single views


@dataclass(frozen=True, eq=False)
class Pairing:
    """The views in millimetres with their corners numbered alike, less those ``stray`` by so many millimetres."""

    views: list[TargetView]
    stray: dict[str, float]
    start: Fit
    unit: Unit
    square_mm: float | None
    distance_mm: float


def pair(views: Sequence[TargetView], lens: Lens, target: Target, unit: Unit | None) -> Pairing:
    arm = np.array([view.holder_T_mount for view in views])
    own = as_poses(np.array([lens.locate(view) for view in views]))
    turns = np.array([quarter_turn(int(number)) for number in agreeing_turns(arm, own, target.quarter_turns)])
    own = own @ turns
    distance_mm = float(np.median(np.linalg.norm(own[:, :3, 3], axis=1)))

    # The target's size gives its distance, and an arm's reach is not 30 times more or less than that.
    likely: Unit = "m" if np.linalg.norm(arm[:, :3, 3], axis=1).max() < distance_mm / _MOST_REACH_RATIO else "mm"
    unit = unit or likely
    arm[:, :3, 3] *= _MM_PER[unit]
    first = estimate(arm, own)
    _refuse_wrong_turns(views, first, arm, own)
    remedy = "Measure the print, and check the unit." if unit == likely else f"The poses seem to be in {likely}."
    square_mm = _measured_square(estimate(arm, own, free_scale=True), distance_mm, target, unit, remedy)
    _refuse_wrong_views(views, first.residual > _WRONG_SHARE * distance_mm)

    limit_mm = max(_STRAY_SHARE * distance_mm, _STRAY_MEDIANS * float(np.median(first.residual)))
    kept = [
        replace(view, points_mm=view.points_mm @ turn[:3, :3], holder_T_mount=pose)
        for view, turn, pose, residual in zip(views, turns, arm, first.residual, strict=True)
        if residual <= limit_mm
    ]
    stray = {
        view.name: float(residual) for view, residual in zip(views, first.residual, strict=True) if residual > limit_mm
    }
    if len(stray) > 1:
        _refuse_wrong_views(views, first.residual > limit_mm)
    return Pairing(kept, stray, Fit(lens, first.mount_T_camera, first.holder_T_target), unit, square_mm, distance_mm)


def _refuse_wrong_turns(views: Sequence[TargetView], first: Estimate, arm: Pose, own: Pose) -> None:
    wrong = first.residual_rad > _WRONG_RAD
    if wrong.any() and estimate(np.linalg.inv(arm), own).residual_rad.max() < _WRONG_RAD:
        raise CalibrationError(
            "The images fit the poses only with the camera and the board changing places. "
            "Give the other mount (flange or base), or check that the poses are the flange's in the base frame."
        )
    _refuse_wrong_views(views, wrong)


def _refuse_wrong_views(views: Sequence[TargetView], wrong: Bools) -> None:
    if wrong.sum() > len(views) / _FEW_WRONG_IN:
        raise CalibrationError(
            "The images do not match the poses. Check that both are in the same order, that neither the board "
            "nor the camera slipped, that angles are KUKA's A, B, C in degrees, and the board's count of corners."
        )
    if wrong.any():
        names = ", ".join(view.name for view, bad in zip(views, wrong, strict=True) if bad)
        raise CalibrationError(
            f"These images do not match their poses: {names}. Put them in order, or remove them with their poses."
        )


def _measured_square(free: Estimate, distance_mm: float, target: Target, unit: Unit, remedy: str) -> float | None:
    """The side of a square with the arm as the ruler, if these views tell."""
    fits = free.residual.max() < _WRONG_SHARE * distance_mm * free.scale
    if fits and abs(free.scale - 1) > max(_WRONG_SCALE, 2 * free.scale_error):
        raise CalibrationError(
            f"With the poses in {unit}, the arm measures a square as about {free.scale * target.square_mm:.4g} mm, "
            f"not {target.square_mm:g}. {remedy}"
        )
    return free.scale * target.square_mm if free.scale_error < _WRONG_SCALE else None
