"""What is cut into a cube's top face, whatever its grain."""

from collections.abc import Sequence

import cv2
import numpy as np

from woodencube.cs_sam.multiview.dissent import face_of
from woodencube.cs_sam.multiview.planes import agreement, texture_of
from woodencube.cs_sam.multiview.sightings import Sighting
from woodencube.dataset.likeness import LOOK_CELLS
from woodencube.geometry.arrays import Floats

_MOST_VIEWS = 8
_DEPTHS = np.linspace(-0.04, 0.48, 14)  # of an edge
_GROOVE, _HOLE = 0.09, 0.28


def looks_of(sightings: Sequence[Sighting], expected_mm: Sequence[Floats]) -> list[int]:
    """A coarse map of where the top face is cut, from its parallax, then whether it has a hole; each 0 to 100.

    Empty if no two views show the face.
    """
    whole = [
        (each, shift, texture_of(each.patch.astype(np.float32)) + 1e-6)
        for each, shift in zip(sightings, expected_mm, strict=True)
        if each.whole
    ]
    whole = whole[:: -(-len(whole) // _MOST_VIEWS) or 1]
    if len(whole) < 2:
        return []
    scores = np.array(
        [
            agreement(
                [
                    face_of(each, shift + depth * each.edge_mm * each.lean, texture, 0.94)
                    for each, shift, texture in whole
                ],
                9,
            )
            for depth in _DEPTHS
        ]
    )
    weights = np.exp((scores - scores.max(axis=0)) / 0.015 - 8 * np.abs(_DEPTHS)[:, None, None])
    depths = np.tensordot(_DEPTHS, weights, 1) / weights.sum(axis=0)
    depths -= np.percentile(depths, 25)
    # The floor of a hole is deep, or too deep or dark to match.
    grey = np.mean([face_of(each, shift, each.patch.astype(np.float32), 0.94) for each, shift, _ in whole], axis=0)
    hole = np.maximum(
        (0.6 - scores.max(axis=0) / np.median(scores.max(axis=0)).clip(0.1)) / 0.2, (np.median(grey) - grey - 0.5) / 0.3
    )
    hole = np.maximum(hole, (depths - _HOLE) / 0.04 + 1).clip(0, 1)
    cut = cv2.resize(np.maximum(depths / _GROOVE, hole).clip(0, 1), (LOOK_CELLS,) * 2, interpolation=cv2.INTER_AREA)
    # How much of a hole's floor shows depends on the view, so only that there is one counts.
    drilled = cv2.blur(hole, (15, 15))[10:-10, 10:-10].max() > 0.3
    return [*(round(100 * value) for value in cut.ravel().tolist()), 100 * int(drilled)]
