"""How every command speaks: errors as exit codes, plain output, and progress."""

import errno
import io
import math
import re
import shlex
import sys
import time
from collections.abc import Iterator, Sequence
from datetime import timedelta
from typing import Any, TypeVar

import click

from woodencube.geometry.errors import WoodenCubeError

T = TypeVar("T")
_COUNT_EVERY_S, _LOG_EVERY_S = 0.05, 15


class Command(click.Command):
    """Shows faults of the input and of the disk as messages, with exit status 1."""

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self.context_settings.setdefault("help_option_names", ["-h", "--help"])

    def main(self, *arguments: Any, **options: Any) -> Any:
        for stream in (sys.stdout, sys.stderr):
            if isinstance(stream, io.TextIOWrapper):  # a terminal that is not UTF-8 lacks some letters of a name
                stream.reconfigure(errors="backslashreplace")
        return super().main(*arguments, **options)

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        rest = super().parse_args(ctx, args)
        for parameter in self.params:
            if isinstance(value := ctx.params.get(parameter.name or ""), float) and not math.isfinite(value):
                raise click.BadParameter(f"{value} is not a number.", ctx, parameter)
        return rest

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            raise  # the reader of the output has gone, and click ends quietly
        except WoodenCubeError as error:
            raise click.ClickException(_printable(str(error))) from error
        except ModuleNotFoundError as error:
            from woodencube.cli.missing import how_to_add

            if remedy := how_to_add((error.name or "").partition(".")[0]):
                raise click.ClickException(remedy) from error
            raise
        except RecursionError as error:  # from the parser of any kind of file
            raise click.ClickException("One of the files is nested too deeply to be read.") from error
        except OSError as error:
            text = f"{error.filename}: {error.strerror}" if error.filename else str(error)
            if error.errno == errno.ENOSPC:
                text += ". Nothing that was saved is lost; make room, and run the command again."
            raise click.ClickException(_printable(text)) from error


class Commands(Command, click.Group):
    """A group of commands that does the same."""

    command_class = Command


def say(text: str) -> None:
    click.echo(_printable(text))


def command_line(*words: object) -> str:
    """A command that can be pasted, whatever the paths in it are called."""
    if sys.platform != "win32":
        return shlex.join(map(str, words))
    # Both cmd and PowerShell take double quotes, and a backslash as it is.
    return " ".join(word if re.fullmatch(r"[\w+=:./\\-]+", word) else f'"{word}"' for word in map(str, words))


def say_next(*words: object, lead: str = "Next:") -> None:
    say(f"{lead:>5} {command_line(*words)}")


def warn(text: str) -> None:
    click.echo(_printable(text), err=True)


def say_table(headings: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    """The first column to the left and the rest to the right. Headings wrap at spaces; nothing is cut."""
    from rich.console import Console
    from rich.table import Column, Table
    from rich.text import Text

    columns = [
        Column(text.replace(" ", "\n"), justify="right" if place else "left") for place, text in enumerate(headings)
    ]
    table = Table(*columns, box=None, pad_edge=False)
    for row in rows:
        table.add_row(*(Text(_printable(cell)) for cell in row))
    Console(width=10_000).print(table)


def count(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"


def _printable(text: str) -> str:
    """Names from files must not act on the terminal."""
    return "".join(each if each.isprintable() or each == "\n" else ascii(each)[1:-1] for each in text)


def with_progress(items: Sequence[T], title: str, *, shown: bool = True, percent_of: int = 0) -> Iterator[T]:
    """Yield the items, showing the time left: as a bar on a terminal, as occasional lines in a log.

    With ``percent_of``, the items are the last of that many, and are shown as a percentage.
    """
    from rich import progress
    from rich.console import Console

    console = Console(stderr=True)
    columns = (
        progress.TextColumn(title),
        progress.BarColumn(),
        progress.TaskProgressColumn() if percent_of else progress.MofNCompleteColumn(),
        progress.TimeRemainingColumn(),
        progress.TextColumn("left"),
    )
    hidden = not (shown and console.is_terminal)
    with progress.Progress(*columns, console=console, transient=True, disable=hidden, speed_estimate_period=120) as bar:
        total, counted_s, logged_s = percent_of or len(items), 0.0, time.monotonic()
        task = bar.add_task(title, total=total, completed=total - len(items))
        for done, item in enumerate(items, start=total - len(items) + 1):
            yield item
            if (now_s := time.monotonic()) - counted_s > _COUNT_EVERY_S:
                bar.update(task, completed=done)
                counted_s = now_s
                if shown and hidden and now_s - logged_s > _LOG_EVERY_S and (left_s := bar.tasks[0].time_remaining):
                    share = f"{done / total:.0%}" if percent_of else f"{done}/{total}"
                    warn(f"{title} {share}, {timedelta(seconds=left_s)} left")
                    logged_s = now_s
