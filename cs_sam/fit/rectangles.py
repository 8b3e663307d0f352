"""Tight rectangles round objects of any shape.

The mask decides. Prompts measure the outline a second time, but in the manner of whoever drew them, so they are used
only where the user says how they were made, where they can only add a margin, or where SAM is unsure.
"""

from collections.abc import Sequence

import cv2
import numpy as np

from woodencube.cs_sam.fit.outline import nested
from woodencube.cs_sam.sam.masks import SURE, Region
from woodencube.geometry.arrays import Floats, Rgb
from woodencube.geometry.boxes import box_to_quad, directions, enclosing_boxes, grow, min_area_box
from woodencube.geometry.edges import LOG_LEVELS
from woodencube.geometry.raster import binned
from woodencube.geometry.sides import move_sides

_TURNS_RAD = np.radians(np.linspace(-30, 30, 121))
_OUTWARDS = np.array([[-1.0, 0], [0, -1], [1, 0], [0, 1]])  # the sides of (x0, y0, x1, y1)
_LEAST_PROMPTS = 3  # fewer say nothing about how they were drawn
_SURE_ALONE = 0.65  # the certainty that does for a mask whose prompt may well be tight
_FAT_PX = (20, 36), (0.5, 0)  # by an object's width, how far blur takes its mask past each side
_LOOSENESS = 0.03  # of a prompt that is not tight, on each side
_EDGE_CELLS, _LEAST_ALIGNMENT = 96, 0.15  # across a prompt, and how far its edges must agree on a pair of axes
_BLOT_SOLIDITY, _ARMS_SOLIDITY = 0.75, 0.72  # of a mask's hull
_INSET, _STRAIGHT_SIDES = 0.04, 0.25  # of a box's width, and the share of that rim on the mask of a bracket
_LEAST_SYMMETRY, _MOST_MIRROR_AREA = 0.7, 1.5  # a correlation, and times the least area
TIGHT = 0.03  # of an object's size: prompts with no more room than this were drawn to touch it
_MASK_ERROR_SHARE = 0.02  # of an object's size, beside one pixel: masks of large objects are coarser
_PROMPT_ERROR_SHARE = 0.01  # the same for a prompt, beside its rounding
_REWEIGHTINGS = 6  # rounds of least squares
_MOST_SHRINK = 0.4  # of the box, by which one side may move in, so that two facing sides cannot meet


def usual_gap(regions: Sequence[Region], certainties: Sequence[float], prompts_xyxy: Sequence[Floats | None]) -> float:
    """The room that an image's prompts leave round their objects, as a share of their sizes. Infinite if unknown."""
    gaps = [
        _gaps(region.hull, xyxy) / np.sqrt(min_area_box(region.hull)[2:4].prod())
        for region, certainty, xyxy in zip(regions, certainties, prompts_xyxy, strict=True)
        if xyxy is not None and certainty >= SURE
    ]
    return float(np.median(gaps)) if len(gaps) >= _LEAST_PROMPTS else np.inf


def fit_rectangles(
    image: Rgb,
    regions: Sequence[Region],
    certainties: Sequence[float],
    prompts_xyxy: Sequence[Floats | None],
    gap: float,
    *,
    enclosing: bool,
) -> list[Floats]:
    """A box for each region of one image. ``enclosing`` prompts were made from oriented boxes."""
    candidates = [_candidates(region) for region in regions]
    boxes = [options[costs.argmin()] for options, costs in candidates]
    sizes_px = [np.sqrt(box[2] * box[3]) for box in boxes]
    inside = nested(regions)
    for index, (box, region) in enumerate(zip(boxes, regions, strict=True)):
        margin_px = gap / 2 * sizes_px[index] if 0 < gap <= TIGHT else 0  # meet tight prompts half way
        fat_px = min(np.interp(box[2:4].min(), *_FAT_PX), box[2:4].min() / 8)
        boxes[index] = move_sides(box, np.full(4, margin_px - fat_px))
        if (xyxy := prompts_xyxy[index]) is None:
            continue
        sure = SURE if inside[index] or np.isfinite(gap) else _SURE_ALONE
        if enclosing:
            boxes[index] = _inscribe(*candidates[index], xyxy)
        elif gap > TIGHT and certainties[index] < sure and (found := _by_edges(image, region, xyxy)) is not None:
            boxes[index] = found
    return boxes


def _by_edges(image: Rgb, region: Region, xyxy: Floats) -> Floats | None:
    """For print and the like, whose mask is a blot: the box that lies along the image's edges, and fills the prompt."""
    patch = binned(image, xyxy, np.sqrt((xyxy[2:] - xyxy[:2]).prod()) / _EDGE_CELLS)
    levels = cv2.GaussianBlur(LOG_LEVELS[patch.values].mean(axis=2), (0, 0), 1.2)
    gradients = cv2.Scharr(levels, -1, 1, 0) + 1j * cv2.Scharr(levels, -1, 0, 1)
    lengths = np.abs(gradients) + 1e-9
    mean = np.average((gradients / lengths) ** 4, weights=np.minimum(lengths, np.percentile(lengths, 90)) ** 2)
    if abs(mean) < _LEAST_ALIGNMENT or region.solidity < _BLOT_SOLIDITY:
        return None
    return _inscribe(enclosing_boxes(region.hull, np.array([np.angle(mean) / 4])), np.zeros(1), grow(xyxy, -_LOOSENESS))


def _mirror_box(region: Region, least: Floats) -> Floats | None:
    """For a thing with arms, such as an aircraft, the box along its mirror line. Its least one is by chance."""
    cells = region.cells
    inset = box_to_quad(move_sides(least, np.full(4, -_INSET * least[3])))
    rim = np.linspace(inset, np.roll(inset, 1, axis=0), 25)
    if region.solidity > _ARMS_SOLIDITY or cells.sample(rim[3:-3]).mean() > _STRAIGHT_SIDES:
        return None
    moments = cv2.moments(values := cells.values.astype(np.float32))
    centre = moments["m10"] / moments["m00"], moments["m01"] / moments["m00"]
    polar = cv2.warpPolar(values, (40, 180), centre, max(values.shape), cv2.WARP_FILL_OUTLIERS) * np.sqrt(np.arange(40))
    likeness = np.fft.irfft(np.fft.rfft(polar, axis=0) ** 2, axis=0).sum(axis=1)  # by the line's angle in degrees
    box = enclosing_boxes(region.hull, np.radians([likeness.argmax()]))[0]
    mirrored = likeness.max() > _LEAST_SYMMETRY * (polar**2).sum()
    return box if mirrored and box[2] * box[3] < _MOST_MIRROR_AREA * least[2] * least[3] else None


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
    if (mirrored := _mirror_box(region, least)) is not None:
        return mirrored[None], np.zeros(1)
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
