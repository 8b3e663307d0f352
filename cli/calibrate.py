"""``cube-capture calibrate``. It imports what it needs when run, so that ``--help`` is quick."""

from pathlib import Path
from typing import Any

import click
from click.core import ParameterSource

from woodencube.cli.calibrate_reports import report_calibration, report_reading
from woodencube.cli.console import say, warn, with_progress
from woodencube.cli.options import FILE, FOLDER, NEW_FILE
from woodencube.cli.target_options import target_from, target_options


@click.command()
@click.option("--cell", type=FILE, help="Drive the arm of this cell.toml round the target.")
@click.option("--sim", is_flag=True, help="Drive the simulated cell.")
@click.option("--dry-run", is_flag=True, help="Check and draw the drive, without moving.")
@click.option("--images", type=FOLDER, help="A folder of images.")
@click.option("--poses", type=FILE, help="The flange's pose for each image, in any maker's convention.")
@target_options
@click.option("--marker-mm", type=float, help="The side of a marker, for a ChArUco target.")
@click.option("--dictionary", default="DICT_5X5_1000", show_default=True, help="A ChArUco target's markers.")
@click.option(
    "--mount",
    type=click.Choice(["flange", "base"]),
    default="flange",
    show_default=True,
    help="The camera rides on the flange, or is fixed while the arm holds the target.",
)
@click.option("--unit", type=click.Choice(["m", "mm"]), help="Of the poses.  [default: from the target's size]")
@click.option("--out", type=NEW_FILE, default="calibration.json", show_default=True)
@click.pass_context
def calibrate(context: click.Context, /, cell: Path | None, sim: bool, dry_run: bool, out: Path, **files: Any) -> None:
    """Find the lens, the camera's pose and the target's plane.

    Either drive the arm (--cell or --sim), or work from files (--images, --poses, --target and --square-mm).
    """
    given = [name for name in files if context.get_parameter_source(name) is not ParameterSource.DEFAULT]
    if cell or sim:
        if given:
            raise click.UsageError(f"{_flags(given)} cannot go with this drive.")
        from woodencube.cli.capture_cell import drive_calibration

        drive_calibration(cell, out, dry_run, sim)
    elif not given or dry_run:
        raise click.UsageError(
            "Give --cell cell.toml or --sim to drive an arm, or --images and no --dry-run for files."
        )
    elif missing := [name for name in ("images", "poses", "target", "square_mm") if files[name] is None]:
        raise click.UsageError(f"To work from files, also give {_flags(missing)}.")
    else:
        _from_files(out, **files)


def _from_files(out: Path, images: Path, poses: Path, mount: Any, unit: Any, **sizes: Any) -> None:
    from woodencube.capture.calibration import calibrate
    from woodencube.capture.recording.calibration_drive import SIMULATED_MARK
    from woodencube.dataset import read_image
    from woodencube.dataset.files import read_text
    from woodencube.dataset.poses import pair_with_images

    target, folder = target_from(**sizes), pair_with_images(images, poses)
    if out.exists() and any(out.samefile(path) for path in (poses, *folder.paths)):
        raise click.UsageError(f"--out {out} would replace one of the inputs.")
    for note in folder.notes:
        warn(note)
    pictures = map(read_image, with_progress(folder.paths, "Finding the target"))
    result = calibrate(pictures, folder.table, target, mount, unit=unit, names=[path.name for path in folder.paths])
    result.simulated = SIMULATED_MARK in read_text(poses) or None
    result.save(out)
    report_reading(result, folder.table, unit_given=bool(unit or folder.table.stated_unit))
    report_calibration(result)
    say(f"Calibration: {out}")
    say("Next: name it as the calibration under [[focus]] in cell.toml, then cube-capture check --cell cell.toml")


def _flags(names: list[str]) -> str:
    return ", ".join(f"--{name.replace('_', '-')}" for name in names)
