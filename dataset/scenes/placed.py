"""Parts that the arm placed or touched: a CSV of class, X, Y, Z and A in the base frame."""

import csv
import io
from dataclasses import dataclass
from pathlib import Path

from woodencube.dataset.exchange.formats.sheets import class_name, number
from woodencube.dataset.files import read_text
from woodencube.geometry.errors import WoodenCubeError, refuse

_COLUMNS = ("class", "x", "y", "z", "a")


@dataclass(frozen=True)
class Placed:
    """The centre of a top face in millimetres, and its yaw. ``place`` finds it in its file."""

    name: str
    x_mm: float
    y_mm: float
    z_mm: float
    yaw_deg: float
    place: str


def read_placed(path: Path, scenes: list[str]) -> dict[str, list[Placed]]:
    """The parts of each scene. With a header row the columns may be in any order, and one may be ``scene``."""
    reader = csv.reader(io.StringIO(read_text(path)), skipinitialspace=True)
    columns: list[str] = []
    placed: dict[str, list[Placed]] = {}
    faults = []
    try:
        rows = [(reader.line_num, [cell.strip() for cell in row]) for row in reader if "".join(row).strip()]
    except csv.Error as error:
        raise WoodenCubeError(f"{path}, line {reader.line_num}: {error}") from error
    for line, cells in rows:
        if not columns and set(_COLUMNS) <= set(titles := [cell.lower() for cell in cells]):
            columns = titles
            continue
        columns = columns or list(_COLUMNS)
        try:
            if len(cells) < len(_COLUMNS) or any(cells[len(columns) :]):
                raise WoodenCubeError(
                    f"expected {', '.join(columns)} split by commas, with decimal points; found {len(cells)} values"
                )
            row = dict(zip(columns, cells, strict=False))
            scene = row.get("scene", scenes[0] if len(scenes) == 1 else None)
            if scene not in scenes:
                raise WoodenCubeError(f"a scene column must name one of {', '.join(scenes[:5])}, not {scene!r}")
            x, y, z, a = (number(row.get(key), key.upper()) for key in _COLUMNS[1:])
            placed.setdefault(scene, []).append(
                Placed(class_name(row.get("class")), x, y, z, a, f"{path.name}, line {line}")
            )
        except WoodenCubeError as error:
            faults.append(f"{path}, line {line}: {error}")
    refuse(faults or ([] if placed else [f"{path} lists no parts"]))
    return placed
