"""Options and types of value that several commands share, so that a flag means the same in all of them."""

from collections.abc import Callable
from copy import copy
from pathlib import Path
from typing import Any, TypeVar

import click

F = TypeVar("F", bound=Callable[..., Any])

FOLDER = click.Path(exists=True, file_okay=False, path_type=Path)
FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
FILE_OR_FOLDER = click.Path(exists=True, path_type=Path)
NEW_FOLDER = click.Path(file_okay=False, path_type=Path)
NEW_FILE = click.Path(dir_okay=False, path_type=Path)
SPLIT = click.Choice(["train", "val", "test"])
TWO_WAY = "dota, yolo-obb, coco, labelme, x-anylabeling, cvat, label-studio, rolabelimg"
IN_ONLY = "dior-r, ucas-aod, hrsc, yolo, voc, labelimg-obb, coco-detectron2, coco-mvtec"


class Positive(click.FloatRange):
    """A number over zero."""

    def __init__(self, max: float = 1e9) -> None:
        super().__init__(0, max, min_open=True)

    def _describe_range(self) -> str:
        return "x>0" if self.max == 1e9 else super()._describe_range()


class Renamed(click.Option):
    """Its first spelling is the one to use. The others are an earlier release's, and are left out of the help."""

    def get_help_record(self, ctx: click.Context) -> tuple[str, str] | None:
        shown = copy(self)
        shown.opts = self.opts[:1]
        return click.Option.get_help_record(shown, ctx)


device_option = click.option(
    "--device", help="A torch device, such as cpu or cuda:1.  [default: a GPU if there is one]"
)
sam_option = click.option(
    "--sam",
    "--model",
    "model",
    cls=Renamed,
    metavar="NAME|DIR|FILE",
    help="SAM weights: a hub name, a folder or an original .pth.  [default: SAM 2.1 tiny]",
)
format_option = click.option(
    "--format",
    "format_name",
    metavar="NAME",
    help=f"The label files' format: {TWO_WAY}, {IN_ONLY}.  [default: recognised]",
)
classes_option = click.option(
    "--classes",
    metavar="A,B|FILE",
    help="Class names in the order of their ids, or a data.yaml or text file that lists them.",
)


def together(*options: Callable[[Any], Any]) -> Callable[[F], F]:
    """Several options as one decorator."""

    def decorate(command: F) -> F:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate
