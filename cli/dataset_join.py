"""``cube-dataset join``."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from woodencube.cli.console import Command, count, say, say_next
from woodencube.cli.options import FOLDER, NEW_FOLDER
from woodencube.geometry.errors import some

if TYPE_CHECKING:
    from woodencube.dataset.exchange.joining import Joined


@click.command("join", cls=Command)
@click.argument("datasets", type=FOLDER, nargs=-1, required=True)
@click.option("--out", required=True, type=NEW_FOLDER, help="A new dataset, or one to add to.")
def join_command(datasets: tuple[Path, ...], out: Path) -> None:
    """Put DATASETS into one, with their images, poses, solutions, edits, classes and splits.

    A name that is taken gets a number. The datasets themselves are not changed.
    """
    from woodencube.dataset import Dataset
    from woodencube.dataset.exchange.joining import join_dataset

    for source in (each for each in datasets if each.resolve() != out.resolve()):
        joined = join_dataset(Dataset(source), Dataset(out))
        say(f"{source}: {count(len(joined.stems), 'image')} and {count(len(joined.scenes), 'scene')} added")
        for line in changes(joined):
            say(f"  {line}")
        if joined.present:
            say(f"  {count(len(joined.present), 'image')} already there: {some(joined.present)}")
        if both := joined.differing:
            say(f"  {count(len(both), 'image')} there with other labels, so both are kept: {some(both)}")
    say(f"Dataset: {out}")
    say_next("cube-dataset", "check", out)


def changes(joined: "Joined") -> list[str]:
    """A line for each kind of thing that got another name."""
    lines = []
    for noun, names in (("scene", joined.scenes), ("image", joined.stems), ("unnamed group", joined.groups)):
        if changed := [f"{old} is now {new}" for old, new in names.items() if old != new]:
            lines.append(f"{count(len(changed), noun)} renamed: {some(changed)}")
    return lines
