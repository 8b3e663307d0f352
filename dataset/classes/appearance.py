"""What ``Part.appearance`` holds: the colour of a part's top, and maps of what is cut into it or printed on it."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from woodencube.dataset.classes.colours import Colour
from woodencube.geometry.arrays import Floats

CELLS = 16
"""Along each side of a part's least rectangle. Rows run along the part's own y, and columns along its x."""

CUT, HOLE, PRINT = range(3)
_HEADER = 8  # two colours, the gloss and the coverage
_LEVELS = 7  # of evidence on each side of zero, so that a cell takes four bits
_NIBBLES = 4 * np.arange(8)
_LENGTH = _HEADER + 3 * CELLS**2 // len(_NIBBLES)


@dataclass(frozen=True, eq=False)
class Appearance:
    """``evidence`` (3, CELLS, CELLS) runs from -1, surely not, through 0, unknown, to 1, surely so.

    Its maps say where the top is ``CUT`` away, where it has a ``HOLE``, and where it carries ``PRINT``.
    """

    colour_rgb: Floats
    table_rgb: Floats
    """The usual colour of the scene's images at the same exposure, which tells of the light."""
    gloss: float
    """How far the lightness strays from view to view, against the table's, in log levels."""
    coverage: float
    """The share of the top that was seen from places far enough apart to show a groove."""
    evidence: Floats

    @cached_property
    def colour(self) -> Colour:
        return Colour.of(self.colour_rgb)

    @cached_property
    def table(self) -> Colour:
        return Colour.of(self.table_rgb)

    def encode(self) -> list[int]:
        levels = np.round(self.evidence.clip(-1, 1) * _LEVELS).astype(np.int64) + _LEVELS
        header = np.round([*self.colour_rgb, *self.table_rgb, 100 * self.gloss, 100 * self.coverage]).astype(int)
        return [*header.tolist(), *(levels.reshape(-1, len(_NIBBLES)) << _NIBBLES).sum(axis=1).tolist()]

    @classmethod
    def decode(cls, numbers: Sequence[int]) -> Self | None:
        """None for a part whose appearance was not measured."""
        if len(numbers) != _LENGTH:
            return None
        header = np.array(numbers[:_HEADER], float)
        levels = (np.array(numbers[_HEADER:], np.int64)[:, None] >> _NIBBLES) & 15
        evidence = (levels.reshape(3, CELLS, CELLS) / _LEVELS - 1).astype(np.float32)
        return cls(header[:3], header[3:6], numbers[6] / 100, numbers[7] / 100, evidence)
