"""DOTA label text: one object a line, ``x1 y1 x2 y2 x3 y3 x4 y4 class [difficulty]``."""

import math
import re
from collections.abc import Callable, Iterable
from pathlib import Path

import numpy as np

from woodencube.dataset.files import read_text
from woodencube.dataset.labels import Label
from woodencube.geometry.errors import WoodenCubeError

_HEADER = re.compile(r"#( |$)|[a-z][a-z_ ]*:(?!(.* ){8})|x1\W+y1\W+x2\b", re.IGNORECASE)
_FIELD = re.compile(r'"((?:[^"]|"")*)"(?![^\s,;])|([^\s,;]+)')
_QUOTED = re.compile(r'"[^"]+"')
_EMPTY_CELL = re.compile(r"""(^|[,;])[\s"]*[,;]\s*[^\s,;]""")
_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?", re.IGNORECASE)
_MOST_FAULTS = 20


def read_labels(path: Path, check: Callable[[Label], None] | None = None) -> list[Label]:
    """A file's labels. The error names each line that cannot be read, or that ``check`` refuses."""
    labels, faults = [], []
    for number, line in enumerate(read_text(path).split("\n"), start=1):
        fields = split_fields(line)
        if not fields or _HEADER.match(" ".join(fields)):
            continue
        try:
            if _EMPTY_CELL.search(_QUOTED.sub("x", line)):
                raise WoodenCubeError("a value is missing between two separators")
            labels.append(_parse(fields))
            if check:
                check(labels[-1])
        except WoodenCubeError as error:
            faults.append(f"{path}, line {number}: {error}")
    if len(faults) > _MOST_FAULTS:
        faults[_MOST_FAULTS:] = [f"{path}: {len(faults) - _MOST_FAULTS} more bad lines"]
    if faults:
        raise WoodenCubeError("\n".join(faults))
    return labels


def format_labels(labels: Iterable[Label]) -> str:
    return "".join(
        f"{' '.join(f'{value:z.2f}' for value in label.quad.ravel())} {_quoted(label.name)} {label.difficulty}\n"
        for label in labels
    )


def split_fields(line: str) -> list[str]:
    """Split at spaces, tabs, commas and semicolons outside double quotes."""
    return [field for quoted, bare in _FIELD.findall(line) if (field := bare or quoted.replace('""', '"').strip())]


def parse_numbers(fields: list[str]) -> list[float]:
    for field in fields:
        if not _NUMBER.fullmatch(field) or not math.isfinite(float(field)):
            raise WoodenCubeError(f"{field[:40]!r} is not a number")
    return [float(field) for field in fields]


def _quoted(name: str) -> str:
    """The name as it stands, unless reading it back would change it."""
    words = split_fields(name)
    plain = " ".join(words) == name and not (len(words) > 1 and _NUMBER.fullmatch(words[0]))
    return name if plain else '"' + name.replace('"', '""') + '"'


def _parse(fields: list[str]) -> Label:
    if "\0" in "".join(fields):
        raise WoodenCubeError("the text is not UTF-8; save it again with that encoding")
    if len(fields) < 9:
        raise WoodenCubeError(f"expected 8 coordinates and a class, found only {len(fields)} values")
    quad = np.array(parse_numbers(fields[:8])).reshape(4, 2)
    words, difficulty = fields[8:], 0.0
    if len(words) > 1 and _NUMBER.fullmatch(words[-1]):
        difficulty = float(words.pop())
    if len(words) > 1 and _NUMBER.fullmatch(words[0]):
        raise WoodenCubeError("more than 8 numbers before the class; decimals take a point, not a comma")
    if len(words) > 8:
        raise WoodenCubeError("too many values; are two objects on one line?")
    if difficulty not in (0, 1, 2):
        raise WoodenCubeError(f"the difficulty is {fields[-1]}, not 0, 1 or 2; if it is part of the class, add a 0")
    return Label(quad, " ".join(words), int(difficulty))
