"""Which classes are taken for which."""

from dataclasses import dataclass

import numpy as np

from woodencube.geometry.arrays import Ints
from woodencube.geometry.overlap import nearby_pairs, rotated_iou
from woodencube.metrics.evaluation import Evaluation
from woodencube.metrics.matching import Nearest

_HIT_IOU = 0.5  # as for map50


@dataclass(frozen=True, eq=False)
class Confusion:
    """Detections from the score that gives the best F1, matched at IoU 0.5 whatever their class.

    ``counts`` has a row for each true class and a column for each predicted one, and a last of each for "nothing".
    """

    names: list[str]
    least_score: float | None
    counts: Ints
    missed: Ints
    false: Ints
    wrong_class: Ints
    targets: Ints

    @classmethod
    def of(cls, evaluation: Evaluation) -> "Confusion":
        truth, found, count, least_score = evaluation.truth, evaluation.found, len(evaluation.found), None
        if found.scores is not None and evaluation.hits.any():
            f1 = evaluation.hits.cumsum() / ((~evaluation.ignored).cumsum() + (~truth.difficult).sum())
            least_score = float(found.scores[f1.argmax()])
            count = int((found.scores >= least_score).sum())
        nearest = Nearest.none(count)
        for rows, targets in nearby_pairs(found.quads[:count], found.image[:count], truth.quads, truth.image):
            nearest.take_best(rows, targets, rotated_iou(found.quads[rows], truth.quads[targets]))
        hits, ignored = nearest.judge(nearest.overlap > _HIT_IOU, truth.difficult)
        matched, false = np.flatnonzero(hits), np.flatnonzero(~hits & ~ignored)
        missed = np.setdiff1d(np.flatnonzero(~truth.difficult), nearest.target[matched])
        true_kinds = truth.kind[nearest.target[matched]]
        counts = np.zeros((len(truth.names) + 1,) * 2, int)
        np.add.at(counts, (true_kinds, found.kind[matched]), 1)
        np.add.at(counts[-1], found.kind[false], 1)
        np.add.at(counts[:, -1], truth.kind[missed], 1)
        wrong_class = matched[true_kinds != found.kind[matched]]
        return cls(truth.names, least_score, counts, missed, false, wrong_class, nearest.target)
