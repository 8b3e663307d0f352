"""Tiles are named as by DOTA_devkit: ``<image>__<scale>__<left>___<top>``."""

import re
from dataclasses import dataclass

from woodencube.geometry.arrays import Floats

_NAME = re.compile(r"(.+)__(\d+(?:\.\d+)?)__(\d+)___(\d+)")
MOST_SCALE = 16


@dataclass(frozen=True)
class TilePlace:
    """A tile's top left corner in its source image, after that was scaled."""

    source: str
    scale: float
    left: int
    top: int

    @classmethod
    def parse(cls, stem: str) -> "TilePlace | None":
        if not (found := _NAME.fullmatch(stem)) or not float(found[2]):
            return None
        # MMRotate writes the window's size where the scale stands, and does not scale.
        scale = float(found[2]) if float(found[2]) <= MOST_SCALE else 1
        return cls(found[1], scale, int(found[3]), int(found[4]))

    @property
    def stem(self) -> str:
        return f"{self.source}__{self.scale:g}__{self.left}___{self.top}"

    def from_source(self, points_px: Floats) -> Floats:
        return points_px * self.scale - (self.left, self.top)
