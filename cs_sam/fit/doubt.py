"""How likely each label is to be wrong, and why.

Every check turns one measurement into a doubt from 0 to 1, which is 0.5 at the value that the check
names.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np

from woodencube.cs_sam.fit.fitting import Fit
from woodencube.cs_sam.fit.outline import is_cut
from woodencube.dataset.labels import combined_doubt
from woodencube.dataset.reasons import Reason
from woodencube.geometry.arrays import Floats
from woodencube.geometry.boxes import box_to_quad, clip_to_image, envelope, min_area_box, xyxy_to_quad
from woodencube.geometry.overlap import largest_mutual_iou, polygon_iou

_LEAST_PEERS = 4  # of one kind; among fewer, none is the odd one
_USUAL_SIZE_SPREAD = 0.05  # of the logarithm: if most blocks differ by more, an odd size means nothing
_NO_CUBE_DOUBT = 0.6  # enough by itself to have the label reviewed
_MOSTLY = 0.6  # of the prompts, that must be cubes for that
_BY_LEAD = (1, 3, 6), (0.8, 0.5, 0)  # by how much likelier the perspective is than one with another top
_CUT_DOUBT = 0.25  # not enough by itself, since a cut object is often fitted well

# The measurement at which each check's doubt is 0.5.
_BLOCK_OVERLAP_IOU = 0.05  # the top faces of blocks should not overlap at all
_OVERLAP_IOU = 0.3  # the rectangles round other shapes do, when they lie close
_ODD_SIZE = 0.07  # the logarithm of a side's ratio to that of a peer: about 7 %
_ODD_PROPORTION = 0.55  # the logarithm of an aspect ratio over that of its class: a factor of 1.7
_MASK_UNCERTAINTY = 0.45  # one less the product of SAM's score and the mask's stability
_EDGE_SHORTFALL = 0.65  # one less the mean edge evidence, which is 0.5 on a faint edge
_SILHOUETTE_MISMATCH = 0.22  # one less the IoU of the mask with the block's silhouette
_EMPTY_SHARE = 0.5  # of the box, that the mask leaves empty
_BOX_MISMATCH = 0.45  # one less the IoU of the box with the mask's own least rectangle
_PROMPT_MISMATCH = 0.42  # one less the IoU with the prompt; one that is 10 % loose on every side has 0.31
_SPILLED_SHARE = 0.15  # of the mask, outside its prompt

_Check = tuple[Reason, float]


def assess(fits: Sequence[Fit], image_shape: tuple[int, ...]) -> list[tuple[float, tuple[str, ...]]]:
    """A doubt for each fit of one image, with its reasons, worst first."""
    if not fits:
        return []
    overlaps = np.zeros(len(fits))
    for members in _kinds(fits).values():  # an object of another class may well lie on it
        overlaps[members] = largest_mutual_iou(np.array([fits[index].quad for index in members]))
    mostly_cubes = sum(bool(fit.block and fit.block.is_square) for fit in fits) > _MOSTLY * len(fits)
    results = []
    for fit, overlap, oddness in zip(fits, overlaps, _oddness(fits), strict=True):
        checks: dict[str, float] = dict(_own_checks(fit, image_shape))
        if fit.block:
            checks[Reason.OVERLAP] = _doubt(overlap, _BLOCK_OVERLAP_IOU)
            checks[Reason.ODD_SIZE] = _doubt(oddness, _ODD_SIZE)
        else:
            checks[Reason.OVERLAP] = _doubt(overlap, _OVERLAP_IOU)
            checks[Reason.ODD_SHAPE] = _doubt(oddness, _ODD_PROPORTION)
            checks[Reason.NO_CUBE] = _NO_CUBE_DOUBT * mostly_cubes
        results.append(combined_doubt(checks))
    return results


def _doubt(measure: float, half_at: float) -> float:
    odds = (max(float(measure), 0) / half_at) ** 4
    return odds / (1 + odds)


def _own_checks(fit: Fit, image_shape: tuple[int, ...]) -> Iterator[_Check]:
    if fit.region is None:
        yield Reason.NO_MASK, 1
        return
    quad, cut = fit.quad, is_cut(fit.region, image_shape)
    yield Reason.UNSURE_MASK, _doubt(1 - fit.mask.certainty, _MASK_UNCERTAINTY)
    yield Reason.UNSURE_TOP, float(np.interp(fit.lead, *_BY_LEAD))
    yield Reason.CUT, _CUT_DOUBT * cut
    prompt_xyxy = fit.prompt.visible_box(image_shape)
    if fit.block:
        yield Reason.FAINT_EDGES, _doubt(1 - fit.block.mean_edge, _EDGE_SHORTFALL)
        yield Reason.NOT_A_CUBE, _doubt(1 - fit.block.mask_iou(fit.region, image_shape), _SILHOUETTE_MISMATCH)
        outlines = [fit.block.silhouette, quad]
    else:
        yield Reason.SPARSE_MASK, _doubt(1 - fit.region.area_px / fit.box[2:4].prod(), _EMPTY_SHARE)
        mask_iou = polygon_iou(quad, box_to_quad(min_area_box(fit.region.hull)))
        yield Reason.MASK_AND_PROMPT_DISAGREE, _doubt(1 - mask_iou, _BOX_MISMATCH)
        outlines = [fit.region.hull, quad]
    if prompt_xyxy is not None:
        envelopes = [xyxy_to_quad(clip_to_image(envelope(outline), image_shape)) for outline in outlines]
        fill = max(polygon_iou(each, xyxy_to_quad(prompt_xyxy)) for each in envelopes)
        yield Reason.OFF_PROMPT, _doubt(1 - fill, _PROMPT_MISMATCH)
        yield Reason.SPILLED_MASK, _doubt(fit.mask.share_outside(prompt_xyxy), _SPILLED_SHARE)


def _kinds(fits: Sequence[Fit]) -> dict[str | None, list[int]]:
    """The indices of the blocks, under None, and those of the others by class."""
    kinds = defaultdict[str | None, list[int]](list)
    for index, fit in enumerate(fits):
        kinds[None if fit.block else fit.prompt.name].append(index)
    return kinds


def _oddness(fits: Sequence[Fit]) -> Floats:
    """How far each fit is from its kind: blocks in size, other objects in proportion.

    A block is measured against its nearest peer, so an image may hold blocks of several sizes.
    """
    oddness = np.zeros(len(fits))
    for kind, members in _kinds(fits).items():
        sides = np.log(np.sort([(e.block.top if e.block else e.box)[2:4] for e in map(fits.__getitem__, members)]))
        if len(members) < _LEAST_PEERS:
            continue
        if kind is None:
            _, nearest, second, *_ = np.sort(np.abs(sides[:, None] - sides).max(axis=2), axis=0)
            oddness[members] = nearest * (np.median(second) < _USUAL_SIZE_SPREAD)
        else:
            proportions = sides[:, 1] - sides[:, 0]
            oddness[members] = np.abs(proportions - np.median(proportions))
    return oddness
