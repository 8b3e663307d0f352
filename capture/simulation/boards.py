"""Arrangements for a robot to clear, which no recording shows. They have stacks and strangers."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from woodencube.capture.simulation.catalogue import CATALOGUE, mixed_scene
from woodencube.capture.simulation.scene import KINDS, Scene, Solid, WoodenBlock

MIXED_KINDS = ("brick", "ell", "plate", "red-tile", "wedge", "yoke")
"""Those that the simulated cell records."""
CUBE_MM = 50.0
_HALF_EXTENT_MM = (135, 135)  # for parts of up to 50 mm; the cell's lowest view takes in about this
_TOUCHING, _STACKED = 0.2, 0.12  # the chances for each part
_STREAM = 11  # of random numbers, which recordings do not draw from


@dataclass(frozen=True)
class Stock:
    """What the arrangements are laid from: cubes of this edge, if any, and these kinds of the catalogue."""

    cube_edge_mm: float | None = CUBE_MM
    kinds: Sequence[str] = ()

    def knows(self, part: Solid) -> bool:
        return isinstance(part, WoodenBlock) or part.kind in self.kinds

    def board(
        self, seed: int, number: int, centre_mm: tuple[float, float], count: int = 9, *, hard: bool = True
    ) -> Scene:
        """A ``hard`` one has stacks, and one part of another kind. With cubes and kinds, the two take turns."""
        rng = np.random.default_rng([seed, _STREAM, number])
        models: list[str | Solid] = (
            [str(kind) for kind in np.resize(rng.permutation(list(self.kinds)), count)] if self.kinds else []
        )
        spread = np.sqrt(count / 9)
        if (edge_mm := self.cube_edge_mm) and not (self.kinds and number % 2):
            models = [WoodenBlock(str(kind), 0, 0, 0, (edge_mm,) * 3) for kind in rng.choice(list(KINDS), count)]
            spread *= max(edge_mm / CUBE_MM, 1)
        if hard:
            models.append(str(rng.choice([kind for kind in CATALOGUE if kind not in MIXED_KINDS])))
        half_x, half_y = np.multiply(_HALF_EXTENT_MM, max(spread, 1)).tolist()
        return mixed_scene(
            int(rng.integers(2**32, 2**62)),
            len(models),
            models,
            half_extent_mm=(half_x, half_y),
            centre_mm=centre_mm,
            touching=_TOUCHING,
            stacked=_STACKED * hard,
        )
