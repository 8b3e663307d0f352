"""What ``cube-capture`` does with a cell besides recording: the dry run, and the driven calibration."""

import math
from collections.abc import Sequence
from contextlib import nullcontext
from pathlib import Path

from woodencube.capture.arm.kinematics import pose_difference
from woodencube.capture.camera import open_camera
from woodencube.capture.cell import Cell, load_cell
from woodencube.capture.devices import ArmError
from woodencube.capture.recording.calibration_drive import Views, focus_for, plan_calibration, solve_views, take_views
from woodencube.capture.recording.route import Trip, check_route, travel_time_s
from woodencube.capture.simulation.cell import simulated_cell
from woodencube.cli.calibrate_reports import report_calibration
from woodencube.cli.capture_operator import TerminalOperator
from woodencube.cli.console import command_line, count, say, say_next, with_progress


def rehearse(cell: Cell, trips: Sequence[Trip], picture: Path) -> None:
    """Check and draw a plan. One that is refused is drawn too, to show why."""
    from woodencube.capture.recording.drawing import draw_plan

    try:
        check_route(cell, trips)
    except ArmError as error:
        draw_plan(cell, trips, picture, str(error))
        raise ArmError(f"{error} See {picture}") from error
    summary = (
        f"{count(sum(len(trip.stops) for trip in trips), 'view')} in {count(len(trips), 'trip')} from the park pose, "
        f"all within reach and limits; about {travel_time_s(cell, trips):.0f} s of motion."
    )
    draw_plan(cell, trips, picture, summary)
    say(f"{summary}\nPicture: {picture}")
    say("Nothing moved.\nNext: the same without --dry-run, which also checks the way from where the arm stands.")


def drive_calibration(cell_path: Path | None, out: Path, dry_run: bool, sim: bool) -> None:
    """Calibrate the cell of a file, or with ``sim`` its simulation, or the simulated cell for None."""
    real = cell_path and not sim
    with nullcontext() if real else simulated_cell(cell_file=cell_path, progress=with_progress) as world:
        cell = world.cell if world else load_cell(Path(cell_path or ""))
        focus = cell.focus[0] if world else focus_for(cell, out)
        if dry_run:
            rehearse(cell, [plan_calibration(cell, focus)], out.with_name(f"{out.stem}-plan.png"))
            return
        operator = world or TerminalOperator()
        with nullcontext(world.camera) if world else open_camera(cell.camera) as camera:
            views = take_views(cell, focus, camera, operator, out)
    say(f"The arm is parked. To solve these views again:\n  {_solve_command(cell, views, out)}")
    result = solve_views(cell, views)
    result.save(out)
    report_calibration(result)
    say(f"Calibration: {out}")
    if world:
        found, true = (each.camera_in_flange or each.camera_in_base for each in (result, world.camera.calibration))
        assert found
        assert true
        error_mm, error_rad = pose_difference(found.pose, true.pose)
        say(f"It is {error_mm:.3f} mm and {math.degrees(error_rad):.4f} degrees from the simulated camera's true pose.")
        own = ["--cell", cell_path] if cell_path else []
        say_next("cube-capture", "run", "--sim", *own, "--calibration", out, "--out", "DATASET")
    elif focus.calibration.resolve() != out.resolve():
        say(f"Next: name it as the calibration under [[focus]] in {cell_path}, which now names {focus.calibration}")
    else:
        say("Take the target out.")
        say_next("cube-capture", "check", "--cell", cell_path)


def _solve_command(cell: Cell, views: Views, out: Path) -> str:
    words = ["cube-capture", "calibrate", "--images", views.folder, "--poses", views.poses_path, "--unit", "mm"]
    return command_line(*words, *cell.target.flags, "--mount", cell.rig.camera_on, "--out", out)
