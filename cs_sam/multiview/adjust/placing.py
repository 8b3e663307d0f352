"""Placing each view by the prisms that it shows, and reading their edges in it."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from woodencube.cs_sam.multiview.adjust.alignment import align
from woodencube.cs_sam.multiview.adjust.bundle import Rig
from woodencube.cs_sam.multiview.adjust.dissent import Dissent, dissent_of
from woodencube.cs_sam.multiview.adjust.refinement import Readings
from woodencube.cs_sam.multiview.find.selection import kinds_of
from woodencube.cs_sam.multiview.fit.fitting import REACH
from woodencube.cs_sam.multiview.fit.judging import LEAST_SHOWN, view_beliefs
from woodencube.cs_sam.multiview.fit.profiles import measure
from woodencube.cs_sam.multiview.posed import PosedImage, held_by, project_all
from woodencube.cs_sam.multiview.prisms import HeightMap, Prism

LEAST_FIT, GOOD_FIT = 0.55, 0.8
"""The share of the prisms' usual edges that a view must show, and that it shows when it is placed well."""
_COARSER = (1, 2.5)
_WINDOW = 2.0  # steps
_SUSPECT = 0.8  # of what a view should show of a prism
_LEAST_USUAL, _AS_ITS_KIND = 0.3, 0.8  # a part that moved shows badly in every view, at the place that was fitted


@dataclass(eq=False)
class Sight:
    """What one image shows: a belief in each prism of which it has enough, and the edges of all that it has at all."""

    beliefs: dict[int, float] = field(default_factory=dict)
    readings: dict[int, Readings] = field(default_factory=dict)
    dissents: dict[int, Dissent] = field(default_factory=dict)
    nudges_mm: dict[int, tuple[float, float]] = field(default_factory=dict)
    fit: float = 1


class Placer:
    """Holds the prisms as they are, and moves the views."""

    def __init__(self, rig: Rig, prisms: Sequence[Prism]) -> None:
        self._rig, self._prisms, self._heights = rig, prisms, HeightMap(prisms)
        kinds = {each: np.median([one.belief for one in kind]) for kind in kinds_of(prisms) for each in kind}
        self._usual = np.array([max(each.belief, _AS_ITS_KIND * kinds[each], _LEAST_USUAL) for each in prisms])
        self._corners_mm = np.concatenate([each.at(each.top_mm) for each in prisms])
        self._starts = np.cumsum([0, *(len(each.corners) for each in prisms[:-1])])

    def place(self, images: Sequence[PosedImage], *, fresh: bool) -> list[Sight]:
        """``fresh`` views have not been adjusted yet. One that fits badly is looked for further afield."""
        rig = self._rig
        if fresh:
            align(rig, self._prisms, self._heights, images, "views")
        sights = self._sights(images)
        for coarse in _COARSER[fresh:]:
            if not (poor := [slot for slot, each in enumerate(sights) if each.fit < GOOD_FIT]):
                break
            again, before = [images[slot] for slot in poor], rig.own.copy()
            for each in dict.fromkeys((coarse, 1)):
                align(rig, self._prisms, self._heights, again, "views", each)
            for slot, image, sight in zip(poor, again, self._sights(again), strict=True):
                if sight.fit > max(sights[slot].fit, LEAST_FIT):
                    sights[slot] = sight
                else:
                    rig.own[image.index] = before[image.index]
                    rig.place(image)
        return sights

    def question(self, image: PosedImage, sight: Sight) -> None:
        """Find the prisms that a view does not have where the others do."""
        ratios = {index: belief / self._usual[index] for index, belief in sight.beliefs.items()}
        for index, ratio in ratios.items():
            others = min(float(np.median([each for other, each in ratios.items() if other != index] or [1])), 1)
            if ratio < _SUSPECT * others:
                expected = others * self._usual[index]
                if found := dissent_of(self._prisms[index], image, self._heights, expected):
                    sight.dissents[index] = found
                    del sight.readings[index]

    def _sights(self, images: Sequence[PosedImage]) -> list[Sight]:
        sights = [Sight() for _ in images]
        held = np.logical_or.reduceat(held_by(images, project_all(images, self._corners_mm)), self._starts, axis=1)
        for index in np.flatnonzero(held.any(axis=0)).tolist():
            prism, slots = self._prisms[index], np.flatnonzero(held[:, index]).tolist()
            views = [images[slot] for slot in slots]
            profiles = measure(prism, views, self._heights, REACH)
            readings = Readings.of(prism, profiles, views, _WINDOW)
            for slot, belief, shown in zip(slots, view_beliefs(prism, profiles), profiles.shown, strict=True):
                sights[slot].readings[index] = readings.only(readings.view == images[slot].index)
                if shown >= LEAST_SHOWN:
                    sights[slot].beliefs[index] = float(belief)
        for sight in sights:
            if sight.beliefs:
                sight.fit = sum(sight.beliefs.values()) / self._usual[list(sight.beliefs)].sum()
        return sights
