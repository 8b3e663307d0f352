"""Which object a single click means."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from woodencube.cs_sam.prompts import Prompt
from woodencube.cs_sam.sam.masks import Mask, Region, denoise
from woodencube.geometry.arrays import Floats
from woodencube.geometry.boxes import grow

if TYPE_CHECKING:
    from woodencube.cs_sam.sam.segmenter import Embedding, Segmenter

_MOST_SHARE = 0.4  # of the image; a larger mask is the background
_MARGINS = (0.06, 0.25)  # round each offer, as shares of its size: an offer often lacks a part of its object
_WEIGHTS = np.array([7, 12, 2.1, 2.2])  # of the second mask's score, stability and log area, and of the offer's score
_LOOSENESS = 0.06  # of the box that stands for the click
_LEAST_PEERS, _ONE_SIZE = 4, 0.15  # clicks, and the median spread of their objects' log areas, to be of one size
_ODD_SIZE, _ODD_COST = 0.35, 8  # of the log area, from which on an answer is odd among those, and what each 1 costs
_PEER_SCORE = 0.5  # in the place of an offer's, for a box of the usual size


class _Answer(NamedTuple):
    worth: float
    log_area: float
    xyxy: Floats


def as_boxes(segmenter: "Segmenter", embedding: "Embedding", prompts: Sequence[Prompt]) -> list[Prompt]:
    """With each lone point as the box round its object. Any other prompt, and one on nothing, stays as it is.

    SAM offers three masks for a point, and rates a hole above the part round it. So each is asked again as a box,
    and the answer that is surest and largest wins. If most objects are of one size, the others are tried at that size.
    """
    answers = {}
    for index, prompt in enumerate(prompts):
        if prompt.box is None and len(prompt.points) == 1:
            (offers,) = segmenter.alternatives(embedding, prompt.points)
            regions = [(each.score, region) for each in offers if (region := _region(each, embedding))]
            asked = [(score, grow(region.xyxy_px, margin)) for score, region in regions for margin in _MARGINS]
            if found := _answers(segmenter, embedding, asked):
                answers[index] = found
    best = {index: max(each, key=lambda each: each.worth) for index, each in answers.items()}
    areas = np.array([each.log_area for each in best.values()])
    if len(areas) >= _LEAST_PEERS and np.median(np.abs(areas - (usual := np.median(areas)))) < _ONE_SIZE:
        half_px = np.median([each.xyxy[2:] - each.xyxy[:2] for each in best.values()]) / 2
        for index in [index for index, each in best.items() if abs(each.log_area - usual) > _ODD_SIZE]:
            box = np.tile(prompts[index].points[0], 2) + np.repeat([-half_px, half_px], 2)
            found = answers[index] + _answers(segmenter, embedding, [(_PEER_SCORE, box)])
            best[index] = max(found, key=lambda each: each.worth - _ODD_COST * min(abs(each.log_area - usual), 1))
    boxes = {index: grow(each.xyxy, _LOOSENESS).tolist() for index, each in best.items()}
    return [Prompt(each.name, boxes[index]) if index in boxes else each for index, each in enumerate(prompts)]


def _answers(segmenter: "Segmenter", embedding: "Embedding", asked: Sequence[tuple[float, Floats]]) -> list[_Answer]:
    answers = []
    masks = segmenter.segment(embedding, [Prompt("", xyxy.tolist()) for _, xyxy in asked])
    for (score, _), mask in zip(asked, masks, strict=True):
        if region := _region(mask, embedding):
            log_area = float(np.log(region.area_px / region.solidity))
            answers.append(_Answer(_WEIGHTS @ (mask.score, mask.stability, log_area, score), log_area, region.xyxy_px))
    return answers


def _region(mask: Mask, embedding: "Embedding") -> Region | None:
    region = denoise(mask.binary(embedding.image_shape, float(mask.logits.cell_px.min()) / 2))
    return region if region and region.area_px < _MOST_SHARE * np.prod(embedding.image_shape[:2]) else None
