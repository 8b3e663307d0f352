"""The flags that describe a calibration target, for the command that prints one and the one that looks for it."""

import re
from typing import TYPE_CHECKING, Any

import click

from woodencube.cli.options import Renamed, together

if TYPE_CHECKING:
    from woodencube.capture.calibration import Target

target_options = together(
    click.option(
        "--target",
        "--board",
        "target",
        cls=Renamed,
        metavar="COLUMNSxROWS",
        help="The target's inner corners or circles, such as 24x17.",
    ),
    click.option("--square-mm", type=float, help="The side of a square, or the step between rows of circles."),
    click.option(
        "--circles",
        type=click.Choice(["symmetric", "asymmetric"]),
        help="The target is a grid of circles. In an asymmetric one every other row is shifted.",
    ),
)


def target_from(target: str, **sizes: Any) -> "Target":
    from pydantic import ValidationError

    from woodencube.capture.calibration import Target

    if not (match := re.fullmatch(r"(\d+) *[xX\u00d7] *(\d+)", target)):
        raise click.UsageError(f"--target takes the inner corners as COLUMNSxROWS, such as 24x17, not {target!r}.")
    try:
        return Target(columns=int(match[1]), rows=int(match[2]), **sizes)
    except ValidationError as error:
        fault = error.errors()[0]
        raise click.UsageError(": ".join(["The target", *map(str, fault["loc"]), fault["msg"]])) from error
