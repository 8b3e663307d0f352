"""Precision, recall and their average."""

from typing import Literal

import numpy as np

from woodencube.geometry.arrays import Bools, Floats

ApRule = Literal["11-point", "area"]


def precision_recall(hits: Bools, objects: int, *, ranked: bool = True) -> tuple[Floats, Floats]:
    """Recall at each hit, and the best precision from there on.

    Detections with no scores have no order, so their curve is the one point at which all are counted.
    """
    found = np.arange(1, hits.sum() + 1)
    tried = np.flatnonzero(hits) + 1 if ranked else len(hits)
    return found / objects, np.maximum.accumulate((found / tried)[::-1])[::-1]


def average_precision(recall: Floats, precision: Floats, rule: ApRule) -> float:
    if rule == "area":
        return float(np.diff(recall, prepend=0) @ precision)
    return float(np.append(precision, 0)[np.searchsorted(recall, np.arange(11) / 10)].mean())
