"""The operator at a terminal."""

import secrets
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import click

from woodencube.capture.recording.operator import Declined, Refocus, Task
from woodencube.cli.console import say, with_progress

T = TypeVar("T")


class TerminalOperator:
    """Motion needs a number that is new each time, so no earlier keystroke, file or pipe can allow it."""

    def __init__(self) -> None:
        if not (sys.stdin and sys.stdin.isatty()):
            raise Declined(
                "Real motion needs a confirmation typed at a terminal, and the input is not one. Nothing moved. "
                "--dry-run and --sim need none."
            )

    def allow_motion(self, what: str) -> None:
        code = f"move {100 + secrets.randbelow(900)}"
        say(f"\nTHE ARM WILL MOVE: {what}.\nSee that nobody is in the cell and that its guards are closed.")
        while not (answer := _ask(f'Type "{code}" to start, or "no" to stop: ')):
            pass
        if answer.split() != code.split():
            raise Declined("Motion was not confirmed, so the arm stays where it is. Run again to go on.")

    def do(self, task: Task, blur_px: Callable[[], float]) -> None:
        say(f"\nThe arm is parked. Make the cell safe by its own guarding before you reach in.\n{task}")
        if not isinstance(task, Refocus):
            _ask("Press Enter when that is done. ")
            return
        say("Press Enter when that is done.")
        done = threading.Event()
        with ThreadPoolExecutor(1) as pool:
            meter = pool.submit(_show_sharpness, blur_px, done)
            try:
                _ask("")
            finally:
                done.set()
            meter.result()

    def cubes_unmoved(self, scene: str) -> bool:
        say(f"{scene} is unfinished. Its other views can be taken only if the table and the parts have not moved.")
        while (answer := _ask('Type "same" to finish it, or "moved" to close it as it is: ')) not in ("same", "moved"):
            pass
        return answer == "same"

    def tell(self, text: str) -> None:
        say(text)

    def watch(self, items: Sequence[T], title: str) -> Iterator[T]:
        return with_progress(items, title)


def _ask(question: str) -> str:
    """A line typed after the question was shown."""
    if sys.platform == "win32":
        import msvcrt

        while msvcrt.kbhit():
            msvcrt.getwch()
    else:
        import termios

        termios.tcflush(sys.stdin, termios.TCIFLUSH)
    click.echo(question, nl=False)
    if not (line := sys.stdin.readline()):
        raise Declined("The input ended, so the arm stays where it is. Run again to go on.")
    return line.strip().lower()


def _show_sharpness(blur_px: Callable[[], float], done: threading.Event) -> None:
    best = float("inf")
    try:
        while not done.wait(0.1):
            best = min(best, now := blur_px())
            click.echo(
                f"\rSharpness: edges blurred by {now:5.2f} px, best so far {best:5.2f} (lower is sharper) ", nl=False
            )
    finally:
        if not done.is_set():
            say("\nThe camera has stopped. Press Enter to see why.")
