"""What ``cube-capture calibrate`` says of a calibration, whether it drove the arm or read files."""

from typing import TYPE_CHECKING

from woodencube.cli.console import count, say, warn

if TYPE_CHECKING:
    from woodencube.capture.calibration import CalibrationFile
    from woodencube.dataset.poses import PoseTable


def report_reading(result: "CalibrationFile", table: "PoseTable", *, unit_given: bool) -> None:
    """Say how a file of poses was understood."""
    from woodencube.dataset.poses.titles import UNIT_NAMES

    source = "as given" if unit_given else "inferred from the size of the target (see --unit)"
    say(f"The poses are in {UNIT_NAMES[result.pose_unit]}, {source}.")
    convention = next(each.convention for each in table.readings if each.convention.name == result.pose_convention)
    say(f"Their rotations fit the images as {convention}.")


def report_calibration(result: "CalibrationFile") -> None:
    """Say what was found, and how well."""
    for name, reason in result.left_out.items():
        warn(f"Left out {name}, with its pose: {reason}.")
    errors, (fx, _, cx), (_, fy, cy) = result.errors, *result.camera.matrix[:2]
    holder, pose = ("flange", result.camera_in_flange) if result.camera_in_flange else ("base", result.camera_in_base)
    assert pose
    say(f"Lens, from {count(result.views, 'view')}: focal length {fx:.1f}, {fy:.1f} px, centre {cx:.1f}, {cy:.1f} px")
    say(f"Camera in the {holder}: {', '.join(f'{axis} {value:z.3f}' for axis, value in pose)}")
    say(f"  standard error {errors.camera_mm:.3f} mm, {errors.camera_deg:.3f} degrees")
    say(f"Error of the lens alone:     {errors.lens_px:.3f} px")
    say(f"Error on the fitted views:   {errors.reprojection_px:.3f} px, scatter {result.scatter_mm:.3f} mm")
    say(f"Error on held-out views:     {errors.held_out_px:.3f} px, {errors.held_out_mm:.3f} mm")
    given_mm = result.target.square_mm
    if result.measured_square_mm:
        say(f"The arm measures a square as {result.measured_square_mm:.3f} mm (given: {given_mm:g}).")
    else:
        say(f"These poses cannot confirm the square's size, so the result rests on the {given_mm:g} mm given.")
    if result.board_z_mm is not None:
        say(f"The target's face is at z = {result.board_z_mm:z.2f} mm.")
    elif result.camera_in_flange:
        say("The target does not lie level, so it has no one height; target_in_base has its plane.")
    if result.simulated:
        say("It is marked as simulated, so no real cell takes it.")
    if result.kept:
        say(f"The file that it replaces is kept as {result.kept}")
