"""``cube-capture calibrate``. It imports what it needs when run, so that ``--help`` is quick."""

import re
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
from click.core import ParameterSource

from woodencube.cli.calibrate_reports import report_calibration
from woodencube.cli.console import say, with_progress
from woodencube.cli.options import FILE, FOLDER, NEW_FILE

if TYPE_CHECKING:
    from woodencube.capture.calibration import Target


@click.command()
@click.option("--cell", type=FILE, help="Drive the arm of this cell.toml round the board.")
@click.option("--sim", is_flag=True, help="Drive the simulated cell.")
@click.option("--dry-run", is_flag=True, help="Check and draw the drive, without moving.")
@click.option("--images", type=FOLDER, help="A folder of images.")
@click.option("--poses", type=FILE, help="The flange's pose for each image, in name order: 4 x 4 or KUKA XYZABC.")
@click.option("--board", metavar="COLUMNSxROWS", help="The board's inner corners, such as 24x17.")
@click.option("--square-mm", type=float, help="The side of a square.")
@click.option("--marker-mm", type=float, help="The side of a marker, for a ChArUco board.")
@click.option("--dictionary", default="DICT_5X5_1000", show_default=True, help="A ChArUco board's markers.")
@click.option(
    "--mount",
    type=click.Choice(["flange", "base"]),
    default="flange",
    show_default=True,
    help="The camera rides on the flange, or is fixed while the arm holds the board.",
)
@click.option("--unit", type=click.Choice(["m", "mm"]), help="Of the poses.  [default: from the board's size]")
@click.option("--out", type=NEW_FILE, default="calibration.json", show_default=True)
@click.pass_context
def calibrate(context: click.Context, /, cell: Path | None, sim: bool, dry_run: bool, out: Path, **files: Any) -> None:
    """Find the lens, the camera's pose and the board's plane.

    Either drive the arm (--cell or --sim), or work from files (--images, --poses, --board and --square-mm).
    """
    given = [name for name in files if context.get_parameter_source(name) is not ParameterSource.DEFAULT]
    if cell or sim:
        if given or (cell and sim):
            raise click.UsageError(f"{_flags([*given, 'sim'] if cell and sim else given)} cannot go with this drive.")
        from woodencube.cli.capture_cell import drive_calibration

        drive_calibration(cell, out, dry_run)
    elif not given or dry_run:
        raise click.UsageError(
            "Give --cell cell.toml or --sim to drive an arm, or --images and no --dry-run for files."
        )
    elif missing := [name for name in ("images", "poses", "board", "square_mm") if files[name] is None]:
        raise click.UsageError(f"To work from files, also give {_flags(missing)}.")
    else:
        _from_files(out, **files)


def _from_files(out: Path, images: Path, poses: Path, mount: Any, unit: Any, **target_options: Any) -> None:
    from woodencube.capture.calibration import calibrate
    from woodencube.capture.calibration.recordings import read_recording
    from woodencube.dataset import read_image

    target = _target(**target_options)
    paths, base_T_flanges = read_recording(images, poses)
    if out.exists() and any(out.samefile(path) for path in (poses, *paths)):
        raise click.UsageError(f"--out {out} would replace one of the inputs.")
    pictures = map(read_image, with_progress(paths, "Finding the board"))
    result = calibrate(pictures, base_T_flanges, target, mount, unit=unit, names=[path.name for path in paths])
    result.save(out)
    unit_name = {"m": "metres", "mm": "millimetres"}[result.pose_unit]
    say(f"The poses are in {unit_name}, {'as given' if unit else 'inferred from the size of the board (see --unit)'}.")
    report_calibration(result)
    say(f"Calibration: {out}")
    say("Next: name it as the calibration under [[focus]] in cell.toml, then cube-capture check --cell cell.toml")


def _target(board: str, **sizes: Any) -> "Target":
    from pydantic import ValidationError

    from woodencube.capture.calibration import Target

    if not (match := re.fullmatch(r"(\d+) *[xX\u00d7] *(\d+)", board)):
        raise click.UsageError(f"--board takes the inner corners as COLUMNSxROWS, such as 24x17, not {board!r}.")
    try:
        return Target(columns=int(match[1]), rows=int(match[2]), **sizes)
    except ValidationError as error:
        fault = error.errors()[0]
        raise click.UsageError(": ".join(["The board", *map(str, fault["loc"]), fault["msg"]])) from error


def _flags(names: list[str]) -> str:
    return ", ".join(f"--{name.replace('_', '-')}" for name in names)
