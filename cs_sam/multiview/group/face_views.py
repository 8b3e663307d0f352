"""Choosing views for the parts whose tops the key views show too little of, as at the rim of a sweep."""

from collections.abc import Sequence

import numpy as np

from woodencube.cs_sam.multiview.group.top_faces import probes_shown
from woodencube.dataset.scenes.solutions import Part
from woodencube.geometry.arrays import Floats
from woodencube.geometry.camera import View

_ENOUGH_VIEWS = 4
_ENOUGH_SPREAD = 0.008  # the sum of the views' squared leans about their mean: four that stand 9 % of the height apart
_LEAST_GAIN = 0.1  # of what one part needs, for another image to be worth reading
_MOST_FURTHER = 12


def with_further_views(parts: Sequence[Part], views: Sequence[View], keys: Sequence[int]) -> list[int]:
    """The indices of the key views, and of the few others that complete them. Views are in the workplane's frame."""
    chosen = list(keys)
    if not parts or len(chosen) == len(views):
        return chosen
    met = _met(_moments(parts, [views[each] for each in chosen]).sum(axis=0))
    if not (lacking := [part for part, each in zip(parts, met.tolist(), strict=True) if each < 1 - _LEAST_GAIN]):
        return chosen
    moments = _moments(lacking, views)
    for _ in range(_MOST_FURTHER):
        total = moments[chosen].sum(axis=0)
        gains = (_met(total + moments) - _met(total)).sum(axis=1)
        gains[chosen] = 0
        if gains.max() < _LEAST_GAIN:
            break
        chosen.append(int(gains.argmax()))
    return chosen


def _moments(parts: Sequence[Part], views: Sequence[View]) -> Floats:
    """For each view, part and probe: 1, the lean along x and y, and its square, or 0 where the view does not see."""
    shown = probes_shown(parts, views)
    spokes = np.reshape([view.position_mm for view in views], (-1, 1, 3)) - [part.top_centre_mm for part in parts]
    leans = spokes[..., :2] / np.maximum(spokes[..., 2:], 1)
    moments = np.dstack([np.ones(leans.shape[:2]), leans, np.square(leans).sum(axis=2)])
    return np.asarray(shown[..., None] * moments[:, :, None], np.float32)


def _met(moments: Floats) -> Floats:
    """From sums of moments (..., parts, probes, 4): how far each part has the views that it needs, from 0 to 1."""
    counts = moments[..., 0]
    spreads = moments[..., 3] - np.square(moments[..., 1:3]).sum(axis=-1) / np.maximum(counts, 1)
    shares = np.minimum(counts / _ENOUGH_VIEWS, 1) + np.minimum(spreads / _ENOUGH_SPREAD, 1)
    return np.asarray(shares.mean(axis=-1) / 2)
