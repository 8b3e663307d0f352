import os
import shlex
import sys
from importlib.metadata import distribution
from itertools import count
from pathlib import Path

from click.testing import CliRunner
from shapely import Polygon

from woodencube.cs_sam import Prompt
from woodencube.geometry.boxes import envelope

COMMANDS = {each.name: each.load() for each in distribution("woodencube").entry_points}


def command(name):
    return str(Path(sys.executable).with_name(name))


def cube(line, status=0):
    """Run a line such as a user would type, in this process."""
    name, *words = shlex.split(line) if isinstance(line, str) else line
    result = CliRunner().invoke(COMMANDS[name], words, catch_exceptions=False)
    assert status in (None, result.exit_code), f"{line}\n{result.output}"
    return result


class Killed(BaseException):
    pass


def stop_at(number, fault, patch):
    """From this one on, no file gets into its place."""
    calls, replace = count(), os.replace

    def failing(partial, target):
        if next(calls) >= number:
            raise fault
        return replace(partial, target)

    patch.setattr(os, "replace", failing)


def contents(root):
    files = (e for e in Path(root).rglob("*") if e.is_file() and not e.name.endswith((".lock", ".partial")))
    return {str(path.relative_to(root)): path.read_bytes() for path in files}


def iou(a, b):
    a, b = Polygon(a), Polygon(b)
    return a.intersection(b).area / a.union(b).area


def ious(labels, truth):
    return [iou(label.quad, true.quad) for label, true in zip(labels, truth, strict=True)]


def prompts_of(sample):
    return [Prompt(label.name, tuple(envelope(label.quad))) for label in sample.prompts]
