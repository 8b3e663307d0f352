"""UCAS-AOD text: four corners, an angle and a horizontal box. The folder, or a leading word, is the class."""

from pathlib import Path

import numpy as np

from woodencube.dataset.exchange.formats import dota
from woodencube.dataset.exchange.formats.sheets import Classes, Mark, Sheet
from woodencube.geometry.arrays import Floats
from woodencube.geometry.errors import WoodenCubeError

_NUMBERS = 13


def recognise(text: str) -> bool:
    return any(
        len(row) - (not dota.are_numbers(row[:1])) == _NUMBERS
        and dota.are_numbers(row[1:])
        and not dota.id_comes_first(row)
        for row in dota.first_rows(text)
    )


def read(path: Path, classes: Classes) -> list[Sheet]:
    def parse(fields: list[str]) -> tuple[str, Floats]:
        name = "" if dota.are_numbers(fields[:1]) else fields.pop(0)
        if len(fields) != _NUMBERS:
            raise WoodenCubeError(f"expected {_NUMBERS} numbers, found {len(fields)} values")
        return name or _class_of(path, classes), np.array(dota.parse_numbers(fields)[:8]).reshape(4, 2)

    return [Sheet(path, marks=[Mark(f"line {n}", *parsed) for n, parsed in dota.parse_lines(path, parse).items()])]


def _class_of(path: Path, classes: Classes) -> str:
    names = classes(path)
    return names[0] if len(names) == 1 else path.absolute().parent.name.lower()
