"""From masks to an image's perspective and its blocks, coarse to fine."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from woodencube.cs_sam.fit.block_search import COARSE, FINE, MIDDLE, Pass, search_blocks
from woodencube.cs_sam.fit.blocks import Block, Start, Subject
from woodencube.cs_sam.fit.levelling import Levelled, level
from woodencube.cs_sam.fit.outline import cube_within, is_cut, starting_boxes, top_within
from woodencube.cs_sam.fit.perspective import Perspective
from woodencube.cs_sam.fit.tops import shown_drop
from woodencube.cs_sam.fit.vanishing import Outlines
from woodencube.geometry.arrays import Rgb

_WITNESSES = 5  # objects that choose the perspective
_WORTH_A_TRY, _MOST_TRIES = 8, 3  # a cost above the least, and how many perspectives that may admit
_NEAR_RAD = 0.15  # to straight down, which is otherwise tried as well
_LEANING = 0.5  # the tangent of a ray's tilt, from which on a part that is no cube has its top out of reach
_NEARLY_SQUARE = 0.3  # the logarithm of a ratio of sides. Such a top is taken for a cube's at first
_AMPLE_SUPPORT = 7.5  # for each witness, of about 10: nearby perspectives are then not tried
_SUPPORT_GAIN = 4.5  # of the edges' support, against the cost of the outlines
_OTHER_FACE_RAD, _OTHER_FACE_GAIN = 1.1, 1  # so far apart, perspectives have the same edges, and another top


def fit_blocks(image: Rgb, subjects: Sequence[Subject], usual: Perspective) -> tuple[list[Block], float]:
    """A block for each subject, and how much likelier their perspective is than one with another face on top."""
    perspective, lead = _choose(image, subjects, usual)
    found = _levelled(image, subjects, perspective, _first_guesses(image, subjects, perspective), COARSE, usual)
    found = _levelled(image, subjects, found.perspective, found.starts, MIDDLE, usual)
    blocks, _ = search_blocks(image, subjects, found.perspective, found.starts, FINE)
    # The last strips are too narrow to tell how an edge stands out from the texture.
    return [replace(each, edges=rough.edges) for each, rough in zip(blocks, found.blocks, strict=True)], lead


def _choose(image: Rgb, subjects: Sequence[Subject], usual: Perspective) -> tuple[Perspective, float]:
    whole = [each for each in subjects if not is_cut(each.region, image.shape)]
    if not (witnesses := sorted(whole, key=lambda each: -each.region.solidity)[:_WITNESSES]):
        return usual, np.inf
    outlines = Outlines.of(image, [each.region for each in witnesses], usual)
    likely = outlines.likely()
    tries = [each for cost, each in likely if cost < likely[0][0] + _WORTH_A_TRY][:_MOST_TRIES]
    if min(each.angle_to(usual) for each in tries) > _NEAR_RAD:
        tries.insert(1, usual)
    if len(tries) == 1:
        return tries[0], _WORTH_A_TRY
    found = list[Levelled]()
    for each in tries:
        ample = (one.perspective for one in found if one.support > _AMPLE_SUPPORT * len(witnesses))
        if not any(_stands_for(one, each, usual) for one in ample):
            found.append(_levelled(image, witnesses, each, _first_guesses(image, witnesses, each), COARSE, usual))
    costs, supports = np.array([(outlines.cost(each.perspective), each.support) for each in found]).T
    apart = (
        np.array([[one.perspective.angle_to(other.perspective) for other in found] for one in found]) > _OTHER_FACE_RAD
    )
    leads = costs - costs[:, None] + (supports[:, None] - supports) * np.where(apart, _OTHER_FACE_GAIN, _SUPPORT_GAIN)
    best = int(np.where(np.eye(len(found), dtype=bool), np.inf, leads).min(axis=1).argmax())
    return found[best].perspective, float(leads[best, apart[best]].min(initial=_WORTH_A_TRY))


def _stands_for(tried: Perspective, other: Perspective, usual: Perspective) -> bool:
    """Flat parts fit at many tilts, so a tilted perspective never stands for one that looks straight down."""
    if other.angle_to(usual) <= _NEAR_RAD < tried.angle_to(usual):
        return False
    return tried.angle_to(other) <= _OTHER_FACE_RAD


def _first_guesses(image: Rgb, subjects: Sequence[Subject], perspective: Perspective) -> list[Start]:
    outer = starting_boxes([each.region for each in subjects], perspective, image.shape)
    starts = [cube_within(each, perspective.focal_px) for each in outer]
    for index, each in enumerate(subjects):
        leaning = np.hypot(*outer[index, :2]) > _LEANING * perspective.focal_px
        oblong = np.ptp(np.log(starts[index][0][2:4])) > _NEARLY_SQUARE
        if leaning and oblong and (drop := shown_drop(image, each.region, perspective)):
            starts[index] = top_within(outer[index], drop), drop
    return starts


def _levelled(
    image: Rgb,
    subjects: Sequence[Subject],
    perspective: Perspective,
    starts: Sequence[Start],
    stage: Pass,
    usual: Perspective,
) -> Levelled:
    blocks, maps = search_blocks(image, subjects, perspective, starts, stage)
    return level(blocks, [each.lines(block) for each, block in zip(maps, blocks, strict=True)], usual)
