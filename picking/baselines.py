"""How far apart two views should be."""

from collections.abc import Iterable

import numpy as np

from woodencube.geometry.arrays import Floats

BASELINE = 0.065, 0.135, 0.45
"""The least, the best and the most that two views are apart, as shares of the camera's height."""
WIDE_BASELINE = 0.28
"""From which edges alone measure the height of a part that stands on another."""


def second_view_for(eye_mm: Floats, others_mm: Iterable[Floats]) -> list[int]:
    """Of other places of the camera, those that can serve for a second view, the best first."""
    least, best, most = BASELINE
    costs = {}
    for index, other_mm in enumerate(others_mm):
        across, up = (float(np.linalg.norm(each)) / max(eye_mm[2], 1) for each in np.split(other_mm - eye_mm, [2]))
        if least <= across <= most and up <= most:
            costs[index] = abs(np.log(across / best)) + up
    return sorted(costs, key=costs.__getitem__)
