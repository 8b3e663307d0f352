"""Views that do not show a cube where the others do."""

from collections.abc import Sequence

import cv2
import numpy as np

from woodencube.cs_sam.multiview.sightings import FACE_CELLS, REACH, Sighting
from woodencube.dataset.cubes import Dissent
from woodencube.geometry.arrays import Floats

MOVED = "a cube moved during the scene"
_LEAST_MOVE = 0.03  # of an edge


def find_dissent(sightings: Sequence[Sighting], expected_mm: Sequence[Floats]) -> dict[int, Dissent]:
    """Among the sightings of one cube, by their place in the list. Both its edges and its grain are asked."""
    whole = [index for index, sighting in enumerate(sightings) if sighting.whole]
    if len(whole) < 2:
        return {}
    edge_mm = sightings[0].edge_mm
    here = {index: sightings[index].read(expected_mm[index], 0.012 * edge_mm).strengths for index in whole}
    best = max(whole, key=lambda index: here[index].prod())
    usual = float(np.percentile([each.sum() for each in here.values()], 75))
    template = face_of(sightings[best], expected_mm[best], _grain(sightings[best]), 0.8)
    found = {}
    for index in whole:
        sighting, around = sightings[index], expected_mm[index]
        likeness = cv2.matchTemplate(_grain(sighting), template, cv2.TM_CCOEFF_NORMED)
        cells = np.moveaxis(np.indices(likeness.shape)[::-1], 0, -1) - (np.array(likeness.shape) - 1) / 2
        shifts_mm = cells * 2 * sighting.cell_mm @ sighting.axes
        near = np.linalg.norm(shifts_mm - around, axis=-1) < _LEAST_MOVE * edge_mm
        like_here = likeness[near].max(initial=-1)
        if likeness.max() > max(like_here + 0.2, 0.45):
            elsewhere = sighting.read(shifts_mm.reshape(-1, 2)[likeness.argmax()], 0.02 * edge_mm)
            moved = elsewhere.strengths.sum() > here[index].sum()
        else:
            elsewhere = sighting.read(around, REACH * edge_mm)
            moved = here[index].sum() < 0.65 * min(usual, elsewhere.strengths.sum())
        shift_mm = elsewhere.shift_mm - around
        if moved and elsewhere.strengths.sum() > 0.6 * usual and np.linalg.norm(shift_mm) > _LEAST_MOVE * edge_mm:
            found[index] = Dissent(doubts={MOVED: 0.8}, shift_mm=(shift_mm[0], shift_mm[1]))
        elif here[index].sum() < 0.5 * usual and like_here < 0.4:
            found[index] = Dissent(doubts={f"{MOVED}, or is hidden: it is not seen here": 0.9})
    return found


def face_of(sighting: Sighting, shift_mm: Floats, values: Floats, share: float = 1) -> Floats:
    """The middle of the top face, cut from the sighting's patch or a map made of it."""
    x, y = (np.array(values.shape) - 1) / 2 + sighting.axes @ shift_mm / (2 * sighting.cell_mm)
    return np.asarray(cv2.getRectSubPix(values, (round(share * FACE_CELLS / 2),) * 2, (x, y)), np.float32)


def _grain(sighting: Sighting) -> Floats:
    grey = sighting.patch.astype(np.float32)
    return np.asarray(
        np.tanh((cv2.GaussianBlur(grey, (0, 0), 0.7) - cv2.GaussianBlur(grey, (0, 0), 3)) / 0.04), np.float32
    )
