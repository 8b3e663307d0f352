"""Views that do not show a part where the others do."""

from dataclasses import dataclass

import numpy as np

from woodencube.cs_sam.multiview.adjust.alignment import REACH, best_shift_px
from woodencube.cs_sam.multiview.fit.profiles import measure
from woodencube.cs_sam.multiview.fit.scoring import view_edge_scores
from woodencube.cs_sam.multiview.posed import PosedImage
from woodencube.cs_sam.multiview.prisms import HeightMap, Prism

_LEAST_SHOWN = 0.8  # of the edge: two sides alone fit in many places
_LEAST_MOVE, _LEAST_MOVE_PX = 0.03, 3.5  # of its width
_THERE, _BETTER, _ABSENT = 0.85, 1.45, 0.4  # of the expected score, of the score at its place, and of the first
_COARSER = (1, 2.5)  # times the usual step: a small move is looked for first
_MOST_MOVE = 2  # times its radius: what fits further off is more likely a neighbour


@dataclass(frozen=True)
class OutlierObservation:
    """How far from its place a view has a part. None if it does not have it at all."""

    shift_mm: tuple[float, float] | None


def find_outlier(prism: Prism, image: PosedImage, heights: HeightMap, expected: float) -> OutlierObservation | None:
    """``expected`` is the edge score that the view would give the prism if it were there."""

    def edge_score(at: Prism) -> float:
        return float(view_edge_scores(at, measure(at, [image], heights, REACH))[0])

    if measure(prism, [image], heights, 1).shown[0] < _LEAST_SHOWN:
        return None
    here, centre_px = edge_score(prism), image.project(prism.centre_mm)
    for coarse in _COARSER:
        moved, shift_px = prism, np.zeros(2)
        for each in dict.fromkeys((coarse, 1)):
            shift_px += best_shift_px(measure(moved, [image], heights, REACH, each))
            moved = prism.moved(shift_mm := image.back_project(centre_px + shift_px, prism.top_mm) - prism.box[:2])
        far = np.hypot(*shift_mm) > _LEAST_MOVE * prism.area_mm2**0.5 and np.hypot(*shift_px) > _LEAST_MOVE_PX
        if (
            far
            and np.hypot(*shift_mm) < _MOST_MOVE * prism.radius_mm
            and edge_score(moved) > max(_THERE * expected, _BETTER * here)
        ):
            return OutlierObservation((round(float(shift_mm[0]), 3), round(float(shift_mm[1]), 3)))
    return OutlierObservation(None) if here < _ABSENT * expected else None
