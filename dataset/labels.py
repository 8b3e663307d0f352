"""One object in one image."""

from dataclasses import dataclass

from woodencube.geometry.arrays import Floats
from woodencube.geometry.boxes import min_area_box

DOUBTED = 0.5
"""From this doubt on, a person should look at a label."""


@dataclass(frozen=True, eq=False)
class Label:
    """Four corners in pixels, shape (4, 2), and a class.

    A label made here also says how it was fitted (``shape``), from what (``prompt``), how likely it
    is to be wrong (``doubt``, 0 to 1) and why (``reasons``, worst first).
    """

    quad: Floats
    name: str
    difficulty: int = 0
    doubt: float = 0.0
    reasons: tuple[str, ...] = ()
    shape: str | None = None
    prompt: tuple[float, ...] | None = None

    @property
    def box(self) -> Floats:
        """``(cx, cy, w, h, angle)``, long side first."""
        return min_area_box(self.quad)
