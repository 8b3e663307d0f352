"""DOTA's Task 1 results: ``Task1_<class>.txt``, one detection a line, ``image score x1 y1 ... x4 y4``."""

import math
from array import array
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from urllib.parse import unquote

import numpy as np
from numpy.typing import NDArray

from woodencube.dataset.exchange.formats import dota
from woodencube.dataset.files import Content, read_text, write_atomic
from woodencube.dataset.table import BoxTable, class_key
from woodencube.geometry.arrays import Ints
from woodencube.geometry.boxes import untangled
from woodencube.geometry.errors import WoodenCubeError, refuse

_PREFIX = "Task1_"
_FIELDS = 10  # an image, a score and eight coordinates
_LINE, _LINES_AT_ONCE = "{} {!r}" + " {:z.2f}" * 8 + "\n", 10_000
_NOT_IN_FILE_NAMES = {ord(each): f"%{ord(each):02X}" for each in '%/\\:*?"<>|'}


def detection_files(folder: Path) -> list[Path]:
    """Classes that differ only in case each have their file."""
    return sorted(folder.glob("[Tt]ask1_*.[Tt][Xx][Tt]"))


def detection_path(folder: Path, name: str) -> Path:
    return folder / f"{_PREFIX}{name.translate(_NOT_IN_FILE_NAMES)}.txt"


def read_detections(paths: Sequence[Path]) -> BoxTable:
    """The detections in Task 1 files, in the files' order."""
    stems: dict[str, int] = {}
    values, images, counts, faults = array("d"), array("q"), [], []
    for path in paths:
        before = len(images)
        for number, line in enumerate(read_text(path).split("\n"), start=1):
            fields = dota.split_fields(line) if "," in line or ";" in line or '"' in line else line.split()
            if not fields:
                continue
            try:
                numbers = _numbers(fields, line)
            except WoodenCubeError as error:
                faults.append(f"{path}, line {number}: {error}")
                continue
            values.extend(numbers)
            images.append(stems.setdefault(" ".join(fields[:-9]), len(stems)))
        counts.append(len(images) - before)
    refuse(faults)
    rows = np.frombuffer(values).reshape(-1, 9)
    names = [class_key(unquote(path.stem[len(_PREFIX) :])) for path in paths]
    kind, quads = np.repeat(np.arange(len(paths)), counts), untangled(rows[:, 1:].reshape(-1, 4, 2))
    return BoxTable(
        list(stems), names, np.array(images, int), kind, quads, np.zeros(len(rows), bool), rows[:, 0].copy()
    )


def write_detections(
    folder: Path, tables: Sequence[BoxTable], write: Callable[[Path, Content], None] = write_atomic
) -> None:
    """One file for each class, also for those with no detection. No two of the tables share a class."""
    own = {detection_path(folder, name) for table in tables for name in table.names}
    if others := [path for path in detection_files(folder) if path not in own]:
        raise WoodenCubeError(f"{others[0]} is another detector's, and would be scored too; choose another --out.")
    for table in tables:
        stems = np.array([e if dota.split_fields(e) == [e] else dota.in_quotes(e) for e in table.stems], object)
        for kind, name in enumerate(table.names):
            write(detection_path(folder, name), _text(table, stems, np.flatnonzero(table.kind == kind)))


def _text(table: BoxTable, stems: NDArray[np.object_], rows: Ints) -> Iterator[str]:
    assert table.scores is not None
    for start in range(0, len(rows), _LINES_AT_ONCE):
        some = rows[start : start + _LINES_AT_ONCE]
        columns = table.quads[some].reshape(-1, 8).T.tolist()
        yield "".join(map(_LINE.format, stems[table.image[some]], table.scores[some].tolist(), *columns))


def _numbers(fields: list[str], line: str) -> list[float]:
    if len(fields) < _FIELDS:
        raise WoodenCubeError(f"expected an image, a score and 8 coordinates, found only {len(fields)} values")
    if len(fields) > _FIELDS and "," in line and [len(cell.split()) for cell in line.split(",")[1:]] != [1] * 9:
        raise WoodenCubeError("more than 10 values; decimals take a point, and a name with a comma takes double quotes")
    try:
        numbers = list(map(float, fields[-9:]))
    except ValueError:
        numbers = [math.nan]
    return numbers if math.isfinite(sum(numbers)) else dota.parse_numbers(fields[-9:])  # which names the bad one
