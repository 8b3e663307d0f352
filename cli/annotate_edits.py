"""``cube-annotate name`` and ``undo``. Each imports what it needs, so that ``--help`` is quick."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from woodencube.cli.console import Command, command_line, count, say, say_next, warn
from woodencube.cli.options import FOLDER
from woodencube.geometry.errors import some

if TYPE_CHECKING:
    from woodencube.dataset.corrections import PastAction

_MOST_LISTED = 20


@click.command(cls=Command)
@click.argument("dataset", type=FOLDER)
@click.argument("names", nargs=-1, metavar="[GROUP=CLASS]...")
@click.option(
    "--dismiss",
    multiple=True,
    metavar="GROUP",
    help="Label none of this group's parts, now or in later scenes. Naming the group brings it back. May be repeated.",
)
def name(dataset: Path, names: tuple[str, ...], dismiss: tuple[str, ...]) -> None:
    """Name groups or rename classes in every image, such as unnamed-1=Cross. With no names, draw the groups."""
    from woodencube.cli.annotate_reports import say_groups
    from woodencube.dataset import Dataset
    from woodencube.dataset.renaming import rename_classes, still_labelled

    if not all("=" in pair for pair in names):
        raise click.UsageError("Write each name as GROUP=CLASS, such as unnamed-1=Cross.")
    if not (store := Dataset(dataset)).labels_dir.is_dir():
        raise click.ClickException(f"{dataset} has no labels. Make them with cube-annotate run.")
    pairs, request = dict(pair.split("=", 1) for pair in names), command_line("name", *names, "--dismiss", *dismiss)
    done, waiting, said = None, False, list[str]()
    # The picture of the groups is drawn in the transaction, so that a command that is stopped has named nothing.
    with store.transaction(request) if pairs or dismiss else store.reading():
        # Doing an interrupted naming again must not swap two names back.
        if (pairs or dismiss) and store.files.finished_request != request:
            done = rename_classes(store, pairs, dismiss)
        if not done or done.open_groups:
            waiting = say_groups(dataset, draw=True, with_dismissed=True, say=said.append)
    if done and pairs:
        say(f"{count(done.parts, 'part')} named in all their views; {count(len(done.stems), 'label file')} changed")
    if done and dismiss:
        say(f"{count(done.dismissed, 'part')} dismissed from all their views")
        if left := still_labelled(store, dismiss):
            warn(f"Labels that a person drew stay: in {some(left)}. cube-annotate review deletes those.")
    for line in said:
        say(line)
    if not waiting:
        say("No part is unnamed.")
        say_next("cube-annotate", "review", dataset)
        say_next("cube-dataset", "split", dataset, lead="or:")


@click.command(cls=Command)
@click.argument("dataset", type=FOLDER)
@click.argument("number", type=click.IntRange(min=1), required=False)
@click.option("--list", "only_list", is_flag=True, help="Show the last actions with their numbers, and undo none.")
def undo(dataset: Path, number: int | None, only_list: bool) -> None:
    """Take back the last thing that a person did to the labels, or the action with this NUMBER. Later ones stay."""
    from woodencube.dataset import Dataset, corrections

    store = Dataset(dataset)
    if not (past := corrections.past_actions(store)):
        raise click.ClickException(f"{dataset} has no action to undo.")
    if only_list:
        for each in past[-_MOST_LISTED:]:
            say(_described(each))
        say_next("cube-annotate", "undo", dataset, "NUMBER")
        return
    with store.transaction(request := command_line("undo", number)):
        # Doing an interrupted undo again must not take back a second action.
        undone = None if store.files.finished_request == request else corrections.undo(store, number)
    say(f"Undone: {_described(undone)}" if undone else "An undo had been interrupted, and is now finished.")
    say_next("cube-annotate", "review", dataset)


def _described(action: "PastAction") -> str:
    if action.names:
        return f"{action.number}  rename {some([f'{old}={new}' for old, new in action.names.items()])}"
    kinds = ", ".join(kind + f" ({number})" * (number > 1) for kind, number in action.kinds.items())
    return f"{action.number}  {kinds} in {some(action.stems)}"
