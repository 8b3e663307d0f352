"""``cube-capture``. Each command imports what it needs, so that ``--help`` is quick."""

from collections import Counter
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from typing import Any

import click

from woodencube.cli.calibrate import calibrate
from woodencube.cli.console import Commands, count, say, say_next, warn, with_progress
from woodencube.cli.options import FILE, NEW_FILE, NEW_FOLDER
from woodencube.cli.sheet import sheet

_CELL = Path("cell.toml")


class _Commands(Commands):
    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except KeyboardInterrupt:
            warn("\nInterrupted. A moving arm was told to stop; it has not parked. Run again to carry on.")
            ctx.exit(130)


@click.group(cls=_Commands)
@click.version_option(package_name="woodencube")
def main() -> None:
    """Drive the camera and the arm, calibrate them, and record datasets.

    With no hardware, try: cube-capture run --sim --out DATASET
    """


main.add_command(calibrate)
main.add_command(sheet)

_cell_option = click.option("--cell", "path", type=NEW_FILE, help=f"The cell's file.  [default: {_CELL}]")
_sim_option = click.option("--sim", is_flag=True, help="Use the simulated cell, or with --cell a simulation of yours.")


@main.command()
@click.argument("path", type=NEW_FILE, default=_CELL)
def init(path: Path) -> None:
    """Write a commented cell.toml, or PATH. An existing file is never replaced."""
    from woodencube.capture.template import write_template

    write_template(path)
    say(f"Wrote {path}. Fill in the keys marked REQUIRED, and measure [limits] and [rig].")
    say_next("cube-capture", "controller-files", "--cell", path)


@main.command("controller-files")
@_cell_option
@click.option("--out", type=NEW_FOLDER, default="controller", show_default=True)
def controller_files(path: Path | None, out: Path) -> None:
    """Write the KRL programs and the EKI or RSI configuration, for the cell's addresses."""
    from woodencube.capture.arm import write_controller_files
    from woodencube.capture.cell import load_cell

    cell = load_cell(path or _CELL)
    for written in write_controller_files(cell.arm, out, cell.pick):
        say(f"Wrote {written}")
    say("Install them on the controller, as docs/commissioning.md says.")
    say_next("cube-capture", "check", "--cell", path or _CELL)


@main.command()
@_cell_option
@_sim_option
def check(path: Path | None, sim: bool) -> None:
    """Try the camera, the arm, the calibrations and the plans. Nothing moves."""
    from woodencube.capture.camera import open_camera
    from woodencube.capture.cell import load_calibration, load_cell
    from woodencube.capture.checking import check_cell
    from woodencube.capture.simulation.cell import simulated_cell

    faults = 0
    with simulated_cell(cell_file=path) if sim else nullcontext() as world:
        if world:
            findings = check_cell(
                world.cell, lambda: nullcontext(world.camera), lambda focus: world.calibrations[focus.name]
            )
        else:
            cell = load_cell(path or _CELL)
            if cell.arm.protocol == "rsi":
                say("Start cube_rsi on the controller once the camera's line has appeared.")
            findings = check_cell(cell, partial(open_camera, cell.camera), partial(load_calibration, cell))
        for finding in findings:
            say(f"{'ok ' if finding.good else 'FIX'}  {finding.part}: {finding.text}")
            faults += not finding.good
    if faults:
        raise click.ClickException(f"{count(faults, 'thing')} to fix; see above. Nothing moved.")
    say("Nothing moved.")
    own = ["--cell", path or _CELL] if path or not sim else []
    say_next("cube-capture", "run", *["--sim"] * sim, *own, "--out", "DATASET", "--dry-run")


@main.command()
@_cell_option
@_sim_option
@click.option("--out", required=True, type=NEW_FOLDER, help="The dataset.")
@click.option("--arrangements", type=click.IntRange(1, 9999), help="How many the dataset should hold.  [simulated: 2]")
@click.option("--views", type=click.IntRange(1), help="Images an arrangement.  [simulated: 6]")
@click.option("--dry-run", is_flag=True, help="Check the plan and draw it in DATASET/preview. No device is opened.")
@click.option("--scale", type=click.FloatRange(0.05, 1), help="With --sim: the share of 2448 x 2048 pixels a side.")
@click.option("--seed", type=click.IntRange(0), help="With --sim: other seeds give other arrangements.  [default: 0]")
@click.option("--cubes", type=click.IntRange(1, 30), help="With --sim: this many, with the classes in equal numbers.")
@click.option("--calibration", type=FILE, help="With --sim: the file of calibrate --sim.  [default: the true one]")
@click.option("--parts", type=click.IntRange(1, 30), help="With --sim: this many parts of mixed shapes, not cubes.")
@click.option("--plain-table", is_flag=True, default=None, help="With --sim: a grey table, not a wooden one.")
@click.option("--tilt-deg", type=click.FloatRange(0, 35), help="With --sim: the views lean by up to this.")
@click.option("--slope-deg", type=click.FloatRange(0, 15), help="With --sim: the table slopes by this.")
@click.option("--pose-noise-mm", type=click.FloatRange(0, 10), help="With --sim: each pose is out by about this.")
@click.option("--mount-error-mm", type=click.FloatRange(0, 50), help="With --sim: the camera's mount is out by this.")
def run(
    path: Path | None,
    sim: bool,
    out: Path,
    dry_run: bool,
    arrangements: int | None,
    views: int | None,
    **simulation: Any,
) -> None:
    """Record arrangements of parts into a dataset, or carry on where a recording stopped.

    A real arm moves only after a confirmation typed at the terminal.
    """
    from woodencube.capture.camera import open_camera
    from woodencube.capture.cell import load_calibration, load_cell
    from woodencube.capture.recording.recorder import plan_run, record
    from woodencube.capture.simulation.cell import Conditions, simulated_cell
    from woodencube.cli.capture_cell import rehearse
    from woodencube.cli.capture_operator import TerminalOperator
    from woodencube.dataset.scenes.recorded import read_scenes

    sizes = {"arrangements": arrangements, "views": views}
    if (given := {name: value for name, value in simulation.items() if value is not None}) and not sim:
        raise click.UsageError(f"--{next(iter(given)).replace('_', '-')} goes only with --sim.")
    if {"cubes", "parts"} <= given.keys():
        raise click.UsageError("Give --cubes or --parts, not both.")
    if path and "tilt_deg" in given:
        raise click.UsageError(
            f"With --cell, the views lean as [sweep] tilts_deg in {path} says. Leave out --tilt-deg."
        )
    conditions = Conditions(**{name: given.pop(name) for name in vars(Conditions()) if name in given})
    given["cell_file"] = path
    with simulated_cell(**given, conditions=conditions, progress=with_progress) if sim else nullcontext() as world:
        if world:
            cell = world.cell = world.cell.with_sweep(**sizes)
            calibrations = world.calibrations
        else:
            cell = load_cell(path or _CELL).with_sweep(**sizes)
            needed = [focus for focus in cell.focus if focus.calibration.exists() or not dry_run]
            calibrations = {focus.name: load_calibration(cell, focus) for focus in needed}
        if dry_run:
            rehearse(cell, plan_run(cell, calibrations, read_scenes(out / "scenes")), out / "preview" / "plan.png")
            return
        if world:
            added = world.record(out)
        else:
            operator = TerminalOperator()
            with open_camera(cell.camera) as camera:
                added = record(cell, calibrations, camera, operator, out)

    scenes = read_scenes(out / "scenes").values()
    frames = [frame for scene in scenes for frame in scene.frames]
    say(f"Recorded {count(len(added), 'image')}; {out} holds {len(frames)} in {count(len(scenes), 'scene')}.")
    if not added:
        say("To record more, raise --arrangements.")
    for flag, number in Counter(flag for frame in frames for flag in frame.flags or ()).items():
        warn(f'{count(number, "image")} flagged as {flag}; see "flags" in {out / "scenes"}')
    say(f"Images:  {out / 'images'}\nPoses, settings and calibration:  {out / 'scenes'}")
    if sim:
        say(f"True labels:  {out / 'truth'}")
    say_next("cube-annotate", "run", out, "--preview")


if __name__ == "__main__":
    main(prog_name="cube-capture")
