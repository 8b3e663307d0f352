"""Tight rectangles round objects of any shape.

A mask is a pixel or two too fat or too thin, which matters on a small object. The prompts measure
the same outline a second time, in the manner of whoever drew them, so the two are combined
wherever an image's prompts as a whole agree with its masks. Loose prompts do not, and are ignored.
"""

from collections.abc import Sequence

import cv2
import numpy as np

from woodencube.cs_sam.sam.masks import Region
from woodencube.geometry.arrays import Floats
from woodencube.geometry.boxes import box_to_quad, directions, enclosing_boxes, min_area_box
from woodencube.geometry.sides import move_sides

_TURNS_RAD = np.radians(np.linspace(-30, 30, 121))
_OUTWARDS = np.array([[-1.0, 0], [0, -1], [1, 0], [0, 1]])  # the sides of (x0, y0, x1, y1)
_LEAST_PROMPTS = 3  # fewer say nothing about how they were drawn
_ROUNDING_PX, _FAT_PX = 0.5, 2.0  # a prompt's rounding to whole pixels, and by how much a mask may be too fat
_TIGHT_SHARE = 0.025  # of an object's size: prompts with no more room than this were drawn to touch it
_MASK_ERROR_SHARE = 0.02  # of an object's size, beside one pixel: masks of large objects are coarser
_PROMPT_ERROR_SHARE = 0.01  # the same for a prompt, beside its rounding
_REWEIGHTINGS = 6  # rounds of least squares
_MOST_SHRINK = 0.4  # of the box, by which one side may move in, so that two facing sides cannot meet


def fit_rectangles(regions: Sequence[Region], prompts_xyxy: Sequence[Floats | None]) -> list[Floats]:
    """A box for each region of one image."""
    candidates = [_candidates(region) for region in regions]
    boxes = [options[costs.argmin()] for options, costs in candidates]
    prompted = {index: xyxy for index, xyxy in enumerate(prompts_xyxy) if xyxy is not None}
    if len(prompted) < _LEAST_PROMPTS:
        return boxes

    hull_gaps_px = {index: _gaps(regions[index].hull, xyxy) for index, xyxy in prompted.items()}
    hull_gap_px = np.median(list(hull_gaps_px.values()))
    corner_gap_px = np.median([_gaps(box_to_quad(boxes[index]), xyxy) for index, xyxy in prompted.items()])
    # Prompts that enclose oriented boxes meet the boxes' corners, but for the masks' fat.
    overshoot_px = min(hull_gap_px, 0) - corner_gap_px
    if corner_gap_px <= _ROUNDING_PX and overshoot_px <= max(_FAT_PX, hull_gap_px):
        for index, xyxy in prompted.items():
            boxes[index] = _inscribe(*candidates[index], xyxy)
        return boxes

    sizes_px = [np.sqrt(box[2] * box[3]) for box in boxes]
    gap = np.median([gaps / sizes_px[index] for index, gaps in hull_gaps_px.items()])
    if 0 < gap <= _TIGHT_SHARE:  # the prompts touch the objects: meet them half way
        return [move_sides(box, np.full(4, gap / 2 * size)) for box, size in zip(boxes, sizes_px, strict=True)]
    return boxes


def _gaps(points: Floats, xyxy: Floats) -> Floats:
    """The room between points (..., N, 2) and each side of a horizontal box, shape (..., 4)."""
    gaps: Floats = xyxy * _OUTWARDS.sum(axis=1) - (points @ _OUTWARDS.T).max(axis=-2)
    return gaps


def _misfit(deviations: Floats) -> Floats:
    """Negative log-likelihood under Student's t with three degrees of freedom."""
    return 2 * np.log1p(deviations**2 / 3)


def _candidates(region: Region) -> tuple[Floats, Floats]:
    """Enclosing boxes at many angles, and their costs.

    Area counts in units of one pixel of width. Alone it follows one flank of a pointed object, so a
    long object's axis of inertia also counts.
    """
    least = min_area_box(region.hull)
    boxes = enclosing_boxes(region.hull, least[4] + _TURNS_RAD)
    moments = cv2.moments(region.cells.values)
    axis = complex(moments["mu20"] - moments["mu02"], 2 * moments["mu11"]) / (moments["mu20"] + moments["mu02"] + 1e-9)
    off_axis_deg = np.degrees((boxes[:, 4] - np.angle(axis) / 2 + np.pi / 4) % (np.pi / 2) - np.pi / 4)
    extra_area = np.log(boxes[:, 2] * boxes[:, 3] / (least[2] * least[3]))
    return boxes, extra_area * least[3] + _misfit(off_axis_deg * abs(axis) ** 2 / 2)


def _inscribe(boxes: Floats, costs: Floats, xyxy: Floats) -> Floats:
    """The box nearest the candidates whose corners touch ``xyxy``, by reweighted least squares at every angle."""
    size_px = np.sqrt((boxes[:, 2] * boxes[:, 3]).min())
    mask_error_px, prompt_error_px = 1 + _MASK_ERROR_SHARE * size_px, 0.5 + _PROMPT_ERROR_SHARE * size_px
    normals = directions(boxes[:, 4:] + np.arange(4) * np.pi / 2)
    # How far each side of the envelope moves when each side of the box does.
    effect = np.maximum(np.einsum("ei,asi->aes", _OUTWARDS, normals), 0)
    gaps = _gaps(box_to_quad(boxes), xyxy)
    moves, left = np.zeros_like(gaps), np.zeros_like(gaps)
    for _ in range(_REWEIGHTINGS):
        mask_weights = 1 / (mask_error_px**2 + moves**2 / 3)
        weighted = effect.swapaxes(1, 2) / (prompt_error_px**2 + left**2 / 3)[:, None]
        system = weighted @ effect + mask_weights[:, :, None] * np.eye(4)
        moves = np.linalg.solve(system, weighted @ gaps[..., None])[..., 0]
        left = gaps - (effect @ moves[..., None])[..., 0]
    costs = costs + (_misfit(moves / mask_error_px) + _misfit(left / prompt_error_px)).sum(axis=1)
    best = costs.argmin()
    return move_sides(boxes[best], np.maximum(moves[best], -_MOST_SHRINK * boxes[best, [2, 3, 2, 3]]))
