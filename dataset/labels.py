"""One object in one image."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

from woodencube.geometry.arrays import Floats
from woodencube.geometry.boxes import min_area_box

DOUBTED = 0.5
"""From this doubt on, a person should look at a label."""
_WORTH_NAMING = 0.15


@dataclass(frozen=True, eq=False)
class Label:
    """Four corners in pixels, shape (4, 2), and a class.

    A label made here also says how it was fitted (``shape``), from what (``prompt``), how likely it
    is to be wrong (``doubt``, 0 to 1) and why (``reasons``, worst first). One projected from a solved
    scene has the index of its part there, as ``cube``.
    """

    quad: Floats
    name: str
    difficulty: int = 0
    doubt: float = 0.0
    reasons: tuple[str, ...] = ()
    shape: str | None = None
    prompt: tuple[float, ...] | None = None
    cube: int | None = None

    @property
    def box(self) -> Floats:
        """``(cx, cy, w, h, angle)``, long side first."""
        return min_area_box(self.quad)


def combined_doubt(checks: Mapping[str, float]) -> tuple[float, tuple[str, ...]]:
    """The doubts of several checks, taken as independent chances, and the reasons that matter, worst first."""
    ranked = sorted(checks, key=lambda reason: -checks[reason])
    doubt = 1 - math.prod(1 - value for value in checks.values())
    return round(doubt, 6), tuple(reason for reason in ranked if checks[reason] >= _WORTH_NAMING)
