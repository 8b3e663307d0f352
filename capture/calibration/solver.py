"""From images and poses to a calibration with its errors, or to a refusal."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

import numpy as np

from woodencube.capture.calibration.adjustment import Fit, adjust
from woodencube.capture.calibration.corners import Corners
from woodencube.capture.calibration.hand_eye import tilt_variety_rad
from woodencube.capture.calibration.lens import Lens, TargetView, rms, without_false_corners
from woodencube.capture.calibration.pairing import fitting_reading, pair
from woodencube.capture.calibration.planning import Mount
from woodencube.capture.calibration.result import CalibrationError, CalibrationFile, Errors
from woodencube.capture.calibration.target import Target
from woodencube.dataset.poses import PoseTable
from woodencube.dataset.poses.titles import Unit
from woodencube.geometry.arrays import Floats, Rgb
from woodencube.geometry.poses import Pose, Xyzabc

_FEWEST_VIEWS = 6
_LEAST_VARIETY_DEG = 2  # of tilt about a second axis, without which the camera's place along the first is open
_LEVEL_DEG = 0.5  # a target that leans more has no one height
_FOLDS = 10  # of the views, each held out in turn
_MOST_ERROR = 0.01
"""The largest standard error: in radians, and as a share of the focal length and of the distance to the target."""


def calibrate(
    images: Iterable[Rgb],
    base_T_flanges: Sequence[Pose] | PoseTable,
    target: Target,
    mount: Mount = "flange",
    *,
    unit: Unit | None = "mm",
    names: Sequence[str] = (),
) -> CalibrationFile:
    """Calibrate from one pose for each image. A ``unit`` of None is inferred from the target's size.

    Of a file's :class:`PoseTable`, the reading that fits the images is taken.

    Images are held one at a time. The poses are read after the last, so a generator may append to them.
    """
    found: dict[str, Corners | None] = {}
    size = (0, 0)
    for number, image in enumerate(images):
        name = names[number] if names else f"view {number + 1}"
        if found and size != (image.shape[1], image.shape[0]):
            raise CalibrationError(
                f"{name} is {image.shape[1]} x {image.shape[0]}, but the images before it are {size[0]} x {size[1]}."
            )
        size, found[name] = (image.shape[1], image.shape[0]), target.detect(image)
    return calibrate_corners(found, size, base_T_flanges, target, mount, unit=unit)


def calibrate_corners(
    found: Mapping[str, Corners | None],
    size: tuple[int, int],
    base_T_flanges: Sequence[Pose] | PoseTable,
    target: Target,
    mount: Mount = "flange",
    *,
    unit: Unit | None = "mm",
) -> CalibrationFile:
    """The same, from what ``target.detect`` gave for each image of this width and height."""
    table = base_T_flanges if isinstance(base_T_flanges, PoseTable) else PoseTable.of_matrices(base_T_flanges)
    if len(found) != len(table.positions):
        raise CalibrationError(f"There are {len(found)} images but {len(table.positions)} poses; each image needs one.")
    left_out = {name: "the target was not found" for name, corners in found.items() if not corners}
    views = [
        TargetView(name, target.points_mm[each.ids], each.pixels, np.eye(4)) for name, each in found.items() if each
    ]
    _require_enough(views, left_out, target)
    views, warped = without_false_corners(views, size)
    left_out |= dict.fromkeys(warped, "the target was misread, for its corners do not fit it")
    _require_enough(views, left_out, target)

    lens, rows = Lens.fit(views, size), [row for row, name in enumerate(found) if name not in left_out]
    arms = {each: table.poses(each, "mm")[rows] for each in table.readings}  # pair() scales them
    arms = arms if mount == "flange" else {each: np.linalg.inv(arm) for each, arm in arms.items()}
    unit = unit or table.stated_unit
    reading = fitting_reading(arms, lens.own_poses(views), target, unit)
    views = [replace(view, holder_T_mount=pose) for view, pose in zip(views, arms[reading], strict=True)]
    _require_variety(views, left_out)
    pairing = pair(views, lens, target, unit)
    views, left_out = pairing.views, left_out | pairing.left_out
    _require_enough(views, left_out, target)
    _require_variety(views, left_out)

    fit, std_errors = adjust(pairing.start, views)
    errors = _errors(fit, std_errors, views)
    focal_error = std_errors[0] / abs(fit.lens.values[0])
    if not np.max([focal_error, np.radians(errors.camera_deg), errors.camera_mm / pairing.distance_mm]) < _MOST_ERROR:
        raise CalibrationError(
            f"These views leave the camera uncertain by {errors.camera_mm:.1f} mm and {errors.camera_deg:.2f} degrees, "
            f"and its focal length by {focal_error:.1%}. Add views that tilt 20 degrees or more in all directions."
        )
    centres = fit.seen_targets(views)[:, :3, 3]
    camera, target_pose = Xyzabc.from_pose(fit.mount_T_camera), Xyzabc.from_pose(fit.holder_T_target)
    on_arm = mount == "flange"
    level = on_arm and abs(fit.holder_T_target[2, 2]) > np.cos(np.radians(_LEVEL_DEG))
    return CalibrationFile(
        camera=fit.lens.intrinsics(*size),
        camera_in_flange=camera if on_arm else None,
        camera_in_base=None if on_arm else camera,
        board_z_mm=target_pose.Z if level else None,
        scatter_mm=rms(centres - centres.mean(axis=0)),
        errors=errors,
        target=target,
        target_in_base=target_pose if on_arm else None,
        target_in_flange=None if on_arm else target_pose,
        pose_unit=pairing.unit,
        pose_convention=reading.convention.name if table is base_T_flanges else None,
        measured_square_mm=pairing.square_mm,
        views=len(views),
        left_out=left_out,
    )


def _require_enough(views: Sequence[TargetView], left_out: Mapping[str, str], target: Target) -> None:
    if len(views) < _FEWEST_VIEWS:
        advice = (
            f" Check that the target has {target.description}{'' if target.marker_mm else ', and is wholly in view'}."
        )
        raise CalibrationError(
            f"Calibration needs {_FEWEST_VIEWS} views of the target or more, and has {len(views)}."
            + (advice + _notes(left_out) if left_out else "")
        )


def _notes(left_out: Mapping[str, str]) -> str:
    return "".join(f"\n{name}: {reason}" for name, reason in left_out.items())


def _require_variety(views: Sequence[TargetView], left_out: Mapping[str, str]) -> None:
    variety_deg = np.degrees(tilt_variety_rad(np.array([view.holder_T_mount for view in views])))
    if variety_deg < _LEAST_VARIETY_DEG:
        raise CalibrationError(
            f"All {len(views)} poses turn about one axis at most (to within {variety_deg:.1f} degrees), so they cannot "
            f"place the camera along it. Add views that tilt 20 degrees or more about other axes.{_notes(left_out)}"
        )


def _errors(fit: Fit, std_errors: Floats, views: Sequence[TargetView]) -> Errors:
    held_px, held_mm = [], []
    for fold in range(min(_FOLDS, len(views))):
        held = views[fold::_FOLDS]
        blind, _ = adjust(fit, [view for view in views if view not in held])
        held_px += [blind.residuals_px(view) for view in held]
        held_mm.append(blind.seen_targets(held)[:, :3, 3] - blind.holder_T_target[:3, 3])
    return Errors(
        lens_px=rms(np.concatenate([fit.lens.residuals(view, fit.lens.locate(view))[0] for view in views])),
        reprojection_px=rms(np.concatenate([fit.residuals_px(view) for view in views])),
        held_out_px=rms(np.concatenate(held_px)),
        held_out_mm=rms(np.concatenate(held_mm)),
        camera_mm=rms(std_errors[12:15]),
        camera_deg=np.degrees(rms(std_errors[9:12])),
    )
