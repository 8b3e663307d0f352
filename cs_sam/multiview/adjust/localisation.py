"""Localising each view by the prisms that it shows, and measuring their edges in it."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from woodencube.cs_sam.multiview.adjust.alignment import align
from woodencube.cs_sam.multiview.adjust.bundle import Rig
from woodencube.cs_sam.multiview.adjust.outliers import OutlierObservation, find_outlier
from woodencube.cs_sam.multiview.adjust.refinement import EdgeMeasurements
from woodencube.cs_sam.multiview.find.selection import kinds_of
from woodencube.cs_sam.multiview.fit.fitting import REACH
from woodencube.cs_sam.multiview.fit.profiles import measure
from woodencube.cs_sam.multiview.fit.scoring import LEAST_SHOWN, view_edge_scores
from woodencube.cs_sam.multiview.posed import PosedImage, inside_images, project_all
from woodencube.cs_sam.multiview.prisms import HeightMap, Prism

LEAST_FIT, GOOD_FIT = 0.55, 0.8
"""The share of the prisms' usual edges that a view must show, and that it shows when it is placed well."""
_COARSER = (1, 2.5)  # times the usual step, for a view that is looked for further afield
_WINDOW = 2.0  # steps
_SUSPECT = 0.8  # of what a view should show of a prism
_LEAST_USUAL, _AS_ITS_KIND = 0.3, 0.8  # a part that moved shows badly in every view, at the place that was fitted


@dataclass(eq=False)
class Observation:
    """What one image shows: an edge score for each prism of which it has enough, and the edges of all that it has."""

    edge_scores: dict[int, float] = field(default_factory=dict)
    measurements: dict[int, EdgeMeasurements] = field(default_factory=dict)
    outliers: dict[int, OutlierObservation] = field(default_factory=dict)
    nudges_mm: dict[int, tuple[float, float]] = field(default_factory=dict)
    fit: float = 1


class Localiser:
    """Holds the prisms as they are, and moves the views."""

    def __init__(self, rig: Rig, prisms: Sequence[Prism]) -> None:
        self._rig, self._prisms, self._heights = rig, prisms, HeightMap(prisms)
        kinds = {each: np.median([one.edge_score for one in kind]) for kind in kinds_of(prisms) for each in kind}
        self._usual = np.array([max(each.edge_score, _AS_ITS_KIND * kinds[each], _LEAST_USUAL) for each in prisms])
        self._corners_mm = np.concatenate([each.at(each.top_mm) for each in prisms])
        self._starts = np.cumsum([0, *(len(each.corners) for each in prisms[:-1])])

    def place(self, images: Sequence[PosedImage], *, fresh: bool) -> list[Observation]:
        """``fresh`` views have not been adjusted yet. One that fits badly is looked for further afield."""
        rig = self._rig
        if fresh:
            align(rig, self._prisms, self._heights, images, "views")
        observations = self._observe(images)
        for coarse in _COARSER[fresh:]:
            if not (poor := [slot for slot, each in enumerate(observations) if each.fit < GOOD_FIT]):
                break
            again, before = [images[slot] for slot in poor], rig.own.copy()
            for each in dict.fromkeys((coarse, 1)):
                align(rig, self._prisms, self._heights, again, "views", each)
            for slot, image, observation in zip(poor, again, self._observe(again), strict=True):
                if observation.fit > max(observations[slot].fit, LEAST_FIT):
                    observations[slot] = observation
                else:
                    rig.own[image.index] = before[image.index]
                    rig.place(image)
        return observations

    def find_outliers(self, image: PosedImage, observation: Observation) -> None:
        """Find the prisms that a view does not have where the others do."""
        ratios = {index: edge_score / self._usual[index] for index, edge_score in observation.edge_scores.items()}
        for index, ratio in ratios.items():
            others = min(float(np.median([each for other, each in ratios.items() if other != index] or [1])), 1)
            if ratio < _SUSPECT * others:
                expected = others * self._usual[index]
                if found := find_outlier(self._prisms[index], image, self._heights, expected):
                    observation.outliers[index] = found
                    del observation.measurements[index]

    def _observe(self, images: Sequence[PosedImage]) -> list[Observation]:
        observations = [Observation() for _ in images]
        held = np.logical_or.reduceat(
            inside_images(images, project_all(images, self._corners_mm)), self._starts, axis=1
        )
        for index in np.flatnonzero(held.any(axis=0)).tolist():
            prism, slots = self._prisms[index], np.flatnonzero(held[:, index]).tolist()
            views = [images[slot] for slot in slots]
            profiles = measure(prism, views, self._heights, REACH)
            measurements = EdgeMeasurements.of(prism, profiles, views, _WINDOW)
            for slot, edge_score, shown in zip(slots, view_edge_scores(prism, profiles), profiles.shown, strict=True):
                observations[slot].measurements[index] = measurements.only(measurements.view == images[slot].index)
                if shown >= LEAST_SHOWN:
                    observations[slot].edge_scores[index] = float(edge_score)
        for observation in observations:
            if observation.edge_scores:
                observation.fit = (
                    sum(observation.edge_scores.values()) / self._usual[list(observation.edge_scores)].sum()
                )
        return observations
