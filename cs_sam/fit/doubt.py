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
from woodencube.geometry.arrays import Floats
from woodencube.geometry.boxes import box_to_quad, clip_to_image, envelope, min_area_box, xyxy_to_quad
from woodencube.geometry.overlap import largest_mutual_iou, polygon_iou

_LEAST_PEERS = 4

_Check = tuple[str, float]


def assess(fits: Sequence[Fit], image_shape: tuple[int, ...]) -> list[tuple[float, tuple[str, ...]]]:
    """A doubt for each fit of one image, with its reasons, worst first."""
    if not fits:
        return []
    overlaps = largest_mutual_iou(box_to_quad([fit.box for fit in fits]))
    mostly_blocks = sum(fit.block is not None for fit in fits) > len(fits) / 2
    results = []
    for fit, overlap, oddness in zip(fits, overlaps, _oddness(fits), strict=True):
        checks = dict(_own_checks(fit, image_shape))
        if fit.block:
            checks["overlaps another label"] = _doubt(overlap, 0.05)
            checks["size differs from the other cubes"] = _doubt(oddness, 0.07)
        else:
            checks["overlaps another label"] = _doubt(overlap, 0.3)
            checks["shape differs from others of its class"] = _doubt(oddness, 0.55)
            checks["no cube was found here, unlike the other prompts"] = 0.6 * mostly_blocks
        results.append(combined_doubt(checks))
    return results


def _doubt(measure: float, half_at: float) -> float:
    odds = (max(float(measure), 0) / half_at) ** 4
    return odds / (1 + odds)


def _own_checks(fit: Fit, image_shape: tuple[int, ...]) -> Iterator[_Check]:
    if fit.region is None:
        yield "SAM found no object", 1
        return
    quad, cut = box_to_quad(fit.box), is_cut(fit.region, image_shape)
    yield "SAM is unsure of the mask", _doubt(1 - fit.mask.score * fit.mask.stability, 0.45)
    yield "cut by the image's border", 0.25 * cut
    prompt_xyxy = fit.prompt.visible_box(image_shape)
    if fit.block:
        yield "edges are faint", _doubt(1 - fit.block.mean_edge, 0.65)
        yield "the mask is not a cube's outline", _doubt(1 - fit.block.mask_iou, 0.22)
        outlines = [fit.block.silhouette, quad]
    else:
        yield "the mask fills little of the box", _doubt(1 - fit.region.area_px / fit.box[2:4].prod(), 0.5)
        mask_iou = polygon_iou(quad, box_to_quad(min_area_box(fit.region.hull)))
        yield "the mask and the prompt disagree", _doubt(1 - mask_iou, 0.45)
        outlines = [fit.region.hull, quad]
    if prompt_xyxy is not None:
        envelopes = [xyxy_to_quad(clip_to_image(envelope(outline), image_shape)) for outline in outlines]
        fill = max(polygon_iou(each, xyxy_to_quad(prompt_xyxy)) for each in envelopes)
        yield "does not match its prompt", _doubt(1 - fill, 0.42)
        yield "the mask spills out of the prompt", _doubt(fit.mask.share_outside(prompt_xyxy), 0.15)


def _oddness(fits: Sequence[Fit]) -> Floats:
    """How far each fit is from its kind: blocks in size, other objects in proportion.

    A block is measured against its second nearest peer, so an image may hold blocks of several sizes.
    """
    kinds = defaultdict(list)
    for index, fit in enumerate(fits):
        kinds[None if fit.block else fit.prompt.name].append(index)
    oddness = np.zeros(len(fits))
    for kind, members in kinds.items():
        sides = np.log(np.sort([fits[index].box[2:4] for index in members], axis=1))
        if len(members) < _LEAST_PEERS:
            continue
        if kind is None:
            nearest = np.sort(np.abs(sides[:, None] - sides).max(axis=2), axis=1)[:, 2]
            oddness[members] = nearest * (np.median(nearest) < 0.05)
        else:
            proportions = sides[:, 1] - sides[:, 0]
            oddness[members] = np.abs(proportions - np.median(proportions))
    return oddness
