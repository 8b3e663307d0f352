"""Bringing views that are many pixels out onto the prisms that they show."""

from collections.abc import Sequence

import numpy as np

from woodencube.cs_sam.multiview.adjust.bundle import Free, Rig, adjust
from woodencube.cs_sam.multiview.adjust.refinement import EdgeMeasurements, prisms_block
from woodencube.cs_sam.multiview.fit.profiles import Profiles, measure
from woodencube.cs_sam.multiview.posed import PosedImage, inside_images, project_all
from woodencube.cs_sam.multiview.prisms import HeightMap, Prism
from woodencube.geometry.arrays import Floats

REACH = 16  # steps
_PRISMS_A_VIEW = 6  # the best ones; more add time to the search for one shift
_WINDOW = 3.0  # steps: what a turn of the camera about its axis leaves
_STRAYING = 0.25  # what a shift loses at the end of the search, as a share of its strength
_SHIFTS = np.indices((2 * REACH - 3,) * 2).reshape(2, -1).T - (REACH - 2)


def align(
    rig: Rig, prisms: Sequence[Prism], heights: HeightMap, images: Sequence[PosedImage], free: Free, coarse: float = 1
) -> None:
    """Each image is shifted as a whole, so that a single edge cannot mislead it. The prisms stay as they are."""
    held = inside_images(images, project_all(images, np.array([each.centre_mm for each in prisms])))
    wanted, chosen = np.full(len(images), _PRISMS_A_VIEW), []
    for index in np.argsort([-each.quality for each in prisms]):
        if (viewers := np.flatnonzero(held[:, index] & (wanted > 0))).size:
            wanted[viewers] -= 1
            some = [images[each] for each in viewers.tolist()]
            chosen.append((prisms[index], some, measure(prisms[index], some, heights, REACH, coarse)))
    shifts_px = {}
    for image in images:
        seen = [each.only(each.image == some.index(image)) for _, some, each in chosen if image in some]
        shifts_px[image] = best_shift_px(Profiles.joined(seen)) if seen else np.zeros(2)
    measurements = [
        EdgeMeasurements.of(
            prism, each, some, _WINDOW, each.steps_of(np.array([shifts_px[i] for i in some])[each.image])
        )
        for prism, some, each in chosen
    ]
    if any(len(each.view) for each in measurements):
        block = prisms_block([each[0] for each in chosen], measurements, held=True)
        adjust(rig, [block], rounds=4, lenience=2 * REACH, free=free)
        for image in images:
            rig.place(image)


def best_shift_px(profiles: Profiles) -> Floats:
    """The shift of one image that puts the most edges under the profiles, which have the reach ``REACH``."""
    if not len(profiles.side):
        return np.zeros(2)
    squares = (profiles.step_px**2).sum(axis=1, keepdims=True)
    shifts_px = _SHIFTS * np.sqrt(np.median(squares))
    steps = (profiles.step_px / squares).astype(np.float32) @ shifts_px.T.astype(np.float32)
    scores = (profiles.weight * (1 + profiles.on_top)).astype(np.float32) @ profiles.softened(1).at(steps)
    best: Floats = shifts_px[(scores * (1 - _STRAYING * (_SHIFTS**2).sum(axis=1) / REACH**2)).argmax()]
    return best
