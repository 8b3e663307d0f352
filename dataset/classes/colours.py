"""Whether two parts differ in colour, whatever the shadows, the gloss and the tone of their wood."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from woodencube.geometry.arrays import Floats

LOG_OFFSET = 8
"""Added to 8-bit levels before the logarithm, so that the noise of black does not count as colour."""

_WOOD_HUE_DEG, _WOOD_SATURATION = (15, 48), (0.15, 0.7)  # pine to beech; yellow and orange paint are above 1
_GREY_SATURATION = 0.2  # a table below this is taken as grey, so that its tint is that of the light
# Tolerances, in log levels and as a share of the saturation. Gloss and shadows change saturation more than hue.
_HUE, _SATURATION = (0.10, 0.13), (0.12, 0.3)
_LIGHTNESS = 0.4  # a shadow is 0.3, and white against middle grey 0.5
_WOOD_LIGHTNESS, _WOOD_TONE = 0.6, 0.3  # pieces of one wood differ this much in lightness and in saturation
_MOST_EXPOSURE = 0.65  # four times the light; two tables that differ by more are of different shades


@dataclass(frozen=True)
class Colour:
    """In log levels. The angle of ``chroma`` is the hue, with red at 0, and its length is the saturation."""

    lightness: float
    chroma: complex

    @classmethod
    def of(cls, rgb: Floats) -> Self:
        red, green, blue = np.log(rgb + LOG_OFFSET).tolist()
        return cls((red + green + blue) / 3, complex(red - (green + blue) / 2, (green - blue) * math.sqrt(3) / 2))

    @property
    def is_wood(self) -> bool:
        hue_deg = math.degrees(math.atan2(self.chroma.imag, self.chroma.real))
        return (
            _WOOD_HUE_DEG[0] < hue_deg < _WOOD_HUE_DEG[1]
            and _WOOD_SATURATION[0] < abs(self.chroma) < _WOOD_SATURATION[1]
        )


def colour_distance(parts: tuple[Colour, Colour], tables: tuple[Colour, Colour], gloss: float) -> float:
    """Above 1 for different colours at one exposure. A tint that two grey tables show too is put down to the light.

    ``gloss`` is how much the parts' lightness changes from view to view.
    """
    first, second = parts
    lightness = abs(first.lightness - second.lightness)
    if first.is_wood and second.is_wood:
        return math.hypot(lightness / (_WOOD_LIGHTNESS + gloss), abs(first.chroma - second.chroma) / _WOOD_TONE)
    chroma = _chroma_distance(first.chroma, second.chroma)
    if all(abs(table.chroma) < _GREY_SATURATION for table in tables):
        chroma = min(chroma, _chroma_distance(first.chroma - tables[0].chroma, second.chroma - tables[1].chroma))
    return max(chroma, lightness / (_LIGHTNESS + gloss))


def may_be_one_table(first: Colour, second: Colour) -> bool:
    """Whether two colours differ by no more than exposure explains."""
    return (
        abs(first.lightness - second.lightness) < _MOST_EXPOSURE and _chroma_distance(first.chroma, second.chroma) < 1
    )


def _chroma_distance(first: complex, second: complex) -> float:
    middle = (first + second) / 2 or 1e-9
    along = (first - second) / (middle / abs(middle))
    return math.hypot(
        along.real / (_SATURATION[0] + _SATURATION[1] * abs(middle)), along.imag / (_HUE[0] + _HUE[1] * abs(middle))
    )
