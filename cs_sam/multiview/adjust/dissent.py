"""Views that do not show a part where the others do."""

from dataclasses import dataclass

import numpy as np

from woodencube.cs_sam.multiview.adjust.alignment import REACH, best_shift_px
from woodencube.cs_sam.multiview.fit.judging import view_beliefs
from woodencube.cs_sam.multiview.fit.profiles import measure
from woodencube.cs_sam.multiview.posed import PosedImage
from woodencube.cs_sam.multiview.prisms import HeightMap, Prism

_LEAST_SHOWN = 0.8  # of the edge: two sides alone fit in many places
_LEAST_MOVE, _LEAST_MOVE_PX = 0.03, 3.5  # of its width
_THERE, _BETTER, _ABSENT = 0.85, 1.45, 0.4  # of the expected belief, of the belief where it should be, and of the first
_COARSER = (1, 2.5)
_MOST_MOVE = 2  # times its radius: what fits further off is more likely a neighbour


@dataclass(frozen=True)
class Dissent:
    """How far from its place a view has a part. None if it does not have it at all."""

    shift_mm: tuple[float, float] | None


def dissent_of(prism: Prism, image: PosedImage, heights: HeightMap, expected: float) -> Dissent | None:
    """``expected`` is the belief that the view would have in the prism if it were there."""

    def belief(at: Prism) -> float:
        return float(view_beliefs(at, measure(at, [image], heights, REACH))[0])

    if measure(prism, [image], heights, 1).shown[0] < _LEAST_SHOWN:
        return None
    here, centre_px = belief(prism), image.project(prism.centre_mm)
    for coarse in _COARSER:
        moved, shift_px = prism, np.zeros(2)
        for each in dict.fromkeys((coarse, 1)):
            shift_px += best_shift_px(measure(moved, [image], heights, REACH, each))
            moved = prism.moved(shift_mm := image.lay(centre_px + shift_px, prism.top_mm) - prism.box[:2])
        far = np.hypot(*shift_mm) > _LEAST_MOVE * prism.area_mm2**0.5 and np.hypot(*shift_px) > _LEAST_MOVE_PX
        if (
            far
            and np.hypot(*shift_mm) < _MOST_MOVE * prism.radius_mm
            and belief(moved) > max(_THERE * expected, _BETTER * here)
        ):
            return Dissent((round(float(shift_mm[0]), 3), round(float(shift_mm[1]), 3)))
    return Dissent(None) if here < _ABSENT * expected else None
