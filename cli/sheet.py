"""``cube-capture sheet``. It imports what it needs when run, so that ``--help`` is quick."""

from pathlib import Path
from typing import Any

import click

from woodencube.cli.console import Command, count, say, say_next
from woodencube.cli.options import FILE, NEW_FILE, Positive
from woodencube.cli.target_options import target_from, target_options

_MARKERS, _MARKER_MM = "DICT_4X4_50", 36


@click.command(cls=Command)
@click.option("--markers", metavar="DICTIONARY", help=f"OpenCV's name for the markers.  [default: {_MARKERS}]")
@click.option(
    "--marker-mm",
    type=Positive(),
    help=f"The side of a marker. With --target, it makes a ChArUco target.  [default: {_MARKER_MM}]",
)
@click.option("--count", "number", type=click.IntRange(1), help="How many markers.  [default: a page of them]")
@target_options
@click.option("--dictionary", help="A ChArUco target's markers.  [default: DICT_5X5_1000]")
@click.option("--cell", type=FILE, help="Print the [target] of this cell.toml.")
@click.option("--paper", type=click.Choice(["a4", "letter"], case_sensitive=False), default="a4", show_default=True)
@click.option("--out", type=NEW_FILE, help="[default: markers.pdf, or target.pdf]")
def sheet(
    markers: str | None, number: int | None, cell: Path | None, paper: str, out: Path | None, **sizes: Any
) -> None:
    """Write markers to lay on the table, or a calibration target, as a PDF at true size.

    For a target give --target and --square-mm, or --cell.
    """
    from woodencube.capture.calibration.printing import as_pdf, marker_pages, target_page
    from woodencube.capture.cell import load_cell
    from woodencube.dataset.files import write_new

    given = {name: value for name, value in sizes.items() if value is not None}
    if cell or given.keys() - {"marker_mm"}:
        if markers or number or (given if cell else not {"target", "square_mm"} <= given.keys()):
            raise click.UsageError(
                "A target needs --target and --square-mm, or --cell alone. --markers and --count are for loose markers."
            )
        target = load_cell(cell).target if cell else target_from(**given)
        pages, out = [target_page(target, paper)], out or Path("target.pdf")
        then = "Fix it to something flat"
        source = ["--cell", cell] if cell else ["--images", "DIR", "--poses", "FILE", *target.flags]
        command = ["cube-capture", "calibrate", *source]
    else:
        markers, marker_mm = markers or _MARKERS, given.get("marker_mm", _MARKER_MM)
        pages, out = marker_pages(markers, marker_mm, number, paper), out or Path("markers.pdf")
        then = "Cut the markers apart, and lay them flat round the parts"
        command = ["cube-annotate", "run", "PHOTOS", "--markers", markers, "--marker-mm", f"{marker_mm:g}"]
        command += ["--out", "DATASET"]
    write_new(out, as_pdf(pages))
    say(f"Wrote {out}, {count(len(pages), 'page')}. Print it at 100 %, and measure its ruler. {then}.")
    say_next(*command)
