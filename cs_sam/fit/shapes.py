"""Decide from the evidence which objects of an image are blocks.

A block is of one material, has a crisp mask, straight edges and a block's outline, and its side faces are shaded
differently from its top. Each sign votes in rough log-odds, and objects of one size vote together.
"""

from collections.abc import Sequence

import cv2
import numpy as np

from woodencube.cs_sam.fit.blocks import Block, Subject
from woodencube.cs_sam.fit.outline import nested
from woodencube.cs_sam.fit.perspective import Perspective
from woodencube.cs_sam.fit.stages import fit_blocks
from woodencube.cs_sam.sam.masks import SURE, Region
from woodencube.geometry.arrays import Floats, Rgb
from woodencube.geometry.boxes import directions, envelope, min_area_box
from woodencube.geometry.edges import LOG_LEVELS
from woodencube.geometry.overlap import polygon_iou
from woodencube.geometry.raster import binned

_LEAST_SIDE_PX = 24  # below this, side faces are a pixel or two wide
_HOPELESS = -4.5  # the lowest vote on the material is -5; at this or below, no block is fitted
# An image is fitted only if some material has a vote above 0. A crisp mask adds to it, since side faces may be dark.
_CRISP_CREDIT = (0.85, 0.93), (0, 2.8)
_CORE_SHARE, _TOP_SHARE = 0.75, 0.85  # of the hull's size and of the top's, since a rim may be of something else
_BRIGHTNESS_SPREAD = 0.45  # of log levels, from the 20th to the 80th percentile: at this, the vote is even
_BRIGHTNESS_STEP = 0.1  # and this much less is one vote for a block
_HUE_SPREAD = 0.1  # of log levels, about the median hue
_HUE_STEP = 0.03  # for one vote
_COLOUR_CELLS = 32  # across an object: cells this coarse average fine grain out

# The votes of a fitted block, by a measure. Most follow a logistic regression on wooden, painted and metal parts
# against cartons, circuit boards and aerial objects. Those for roundness and for a clear square are set by hand.
_FIRST_VOTE = 1.8
_BY_FAINTEST_EDGE = (-0.2, 0.8), (-0.2, 0.75)
_BY_MASK_IOU = (0.72, 0.975), (-3.4, 1.4)
_BY_PRINT = (0, 0.2), (0, -3.1)  # how far the hue of the top's most coloured twelfth is from its median
_BY_CERTAINTY = (0.5, 1), (-3.3, 0)
_BY_ROUNDNESS = (0.9, 0.94, 1), (0, -0.5, -7)  # a square has 0.83 and a disc 1
_SQUARE_VOTE = 2.1
_CLEAR_SQUARE = (0, 0.5, 1), (-3, 2, 3.5)  # its least vote, by its faintest edge: four clear ones outweigh a poor mask
_UNSHADED_VOTE, _SIDE_SHADE = -1.3, 0.08  # for side faces as large as the top that differ from it by fewer log levels
_NESTED_VOTE = -1.5  # what lies inside another object is more often print on it

_MOST_SATURATION = 1.0  # log levels under the brightest channel: a darker one is mostly noise
_BOX_ROUNDNESS = 0.87  # what a tilted block's silhouette has beyond this is not held against its mask
# With the mask, which may take in a shadow or a neighbour.
_LEAST_IOU = {"unsure square": 0.5, "plain square": 0.72, "any": 0.86, "faint oblong": 0.92}
_NO_EDGE, _SOLID = 0.25, 0.88  # evidence on a side, and the solidity that a frame lacks
_SAME_LOG_SIZE = 0.1  # objects whose sides are within 10 % vote together
_MOST_PEER_VOTES = 3  # so that an object's own strong evidence can outweigh any number of peers
_LEAST_SHARE = 0.2  # of an image's objects; fewer blocks are taken for chance
_STEEP_RAD, _PLAIN = 0.35, 1.5  # a tilt, and a vote on the material
# An image has blocks if its objects' votes beyond the first add up to the second, or to less if it has few.
_CLEAR, _ENOUGH = 1.5, 1.2


def find_blocks(image: Rgb, subjects: Sequence[Subject], usual: Perspective) -> tuple[dict[int, Block], float]:
    """The fitted blocks, by the index of their subject, and the lead of their perspective."""
    boxes = ((index, min_area_box(each.region.hull)) for index, each in enumerate(subjects))
    materials = {i: _one_material(image, subjects[i].region, box) for i, box in boxes if box[3] >= _LEAST_SIDE_PX}
    if all(vote + np.interp(subjects[index].certainty, *_CRISP_CREDIT) < 0 for index, vote in materials.items()):
        return {}, np.inf
    indices = [index for index, vote in materials.items() if vote > _HOPELESS]
    blocks, lead = fit_blocks(image, [subjects[index] for index in indices], usual)
    votes = np.array([_vote(image, subjects[index], each) for index, each in zip(indices, blocks, strict=True)])
    votes += _NESTED_VOTE * (inside := nested([each.region for each in subjects]))[indices]
    if np.maximum(votes - _CLEAR, 0).sum() < _ENOUGH * min(len(subjects) - 1, 2) / 2 + 1e-9:
        # Plain objects that would be blocks at a steep tilt may yet be, and then their outlines are not their tops.
        steep = blocks[0].perspective.angle_to(usual) > _STEEP_RAD
        return {}, 0 if steep and votes.max() > 0 and not inside.any() and min(materials.values()) > _PLAIN else np.inf
    sizes, found = np.log(np.sort([block.top[2:4] for block in blocks])), {}
    for index, block, vote, size in zip(indices, blocks, votes, sizes, strict=True):
        alike = votes[np.abs(sizes - size).max(axis=1) < _SAME_LOG_SIZE]
        common = block.is_square and len(alike) >= _MOST_PEER_VOTES
        explains = common or _explains(block, subjects[index], image.shape)
        if explains and vote + min(len(alike) - 1, _MOST_PEER_VOTES) * np.median(alike) > 0:
            found[index] = block
    return (found, lead) if len(found) >= _LEAST_SHARE * len(subjects) else ({}, np.inf)


def _explains(block: Block, subject: Subject, image_shape: tuple[int, ...]) -> bool:
    """A rectangle can be cut out of any outline, so it must fit the mask, and the better the less its edges show."""
    region, faint = subject.region, block.edges.min() < _NO_EDGE
    if block.is_square:
        plain = region.solidity > _SOLID and not faint
        least = _LEAST_IOU["unsure square" if subject.certainty < SURE else "plain square" if plain else "any"]
    else:
        least = _LEAST_IOU["faint oblong" if faint else "any"]
    return block.mask_iou(region, image_shape) > least


def _one_material(image: Rgb, region: Region, box: Floats) -> float:
    """Wood varies little in brightness and less in hue; vehicles and circuit boards vary in both."""
    (colours,) = _colours(
        image, box[3], [(region.hull - region.hull.mean(axis=0)) * _CORE_SHARE + region.hull.mean(axis=0)]
    )
    if not len(colours):
        return _HOPELESS
    brightness = colours.mean(axis=1)
    hues = colours - brightness[:, None]
    spread = np.ptp(np.percentile(brightness, [20, 80]))
    hue_spread = np.percentile(np.linalg.norm(hues - np.median(hues, axis=0), axis=1), 70)
    return float(
        np.clip((_BRIGHTNESS_SPREAD - spread) / _BRIGHTNESS_STEP, -3, 1.5)
        + np.clip((_HUE_SPREAD - hue_spread) / _HUE_STEP, -2, 0.5)
    )


def _vote(image: Rgb, subject: Subject, block: Block) -> float:
    region, quad = subject.region, block.quad
    core = (quad - quad.mean(axis=0)) * _TOP_SHARE + quad.mean(axis=0)
    top, _, sides = _colours(image, np.sqrt(region.area_px), [core, quad, region.hull])
    if not len(top) or (mask_iou := block.mask_iou(region, image.shape)) == 0:
        return _HOPELESS
    hues = np.maximum(top - top.max(axis=1, keepdims=True), -_MOST_SATURATION)
    hues -= hues.mean(axis=1, keepdims=True)
    against = np.interp(np.percentile(np.linalg.norm(hues - np.median(hues, axis=0), axis=1), 92), *_BY_PRINT)
    against += np.interp(
        _roundness(region.hull) - max(_roundness(block.silhouette) - _BOX_ROUNDNESS, 0), *_BY_ROUNDNESS
    )
    vote = (
        _FIRST_VOTE
        + np.interp(block.edges.min(), *_BY_FAINTEST_EDGE)
        + np.interp(mask_iou, *_BY_MASK_IOU)
        + against
        + np.interp(subject.certainty, *_BY_CERTAINTY)
    )
    if block.is_square and _explains(block, subject, image.shape):
        vote = max(vote + _SQUARE_VOTE, np.interp(block.edges.min(), *_CLEAR_SQUARE) + against)
    if len(sides) and abs(np.median(top.mean(axis=1)) - np.median(sides.mean(axis=1))) < _SIDE_SHADE:
        vote += _UNSHADED_VOTE * min(len(sides) / len(top) * _TOP_SHARE**2, 1)
    return float(vote)


def _roundness(hull: Floats) -> float:
    """IoU with the ellipse of the same moments: 1 for a disc, 0.83 for a square."""
    centred = hull - hull.mean(axis=0)
    moments = cv2.moments(centred.astype(np.float32))
    area, xx, xy, yy, x, y = (moments[name] for name in ("m00", "mu20", "mu11", "mu02", "m10", "m01"))
    stretch = 2 * np.linalg.cholesky(np.array([[xx, xy], [xy, yy]]) / area)
    return polygon_iou(centred, directions(np.linspace(0, 2 * np.pi, 48)) @ stretch.T + np.array([x, y]) / area)


def _colours(image: Rgb, size_px: float, outlines: list[Floats]) -> list[Floats]:
    """Logarithmic RGB of coarse cells, (N, 3), inside each convex outline and outside those before it."""
    patch = binned(image, envelope(np.concatenate(outlines)), size_px / _COLOUR_CELLS)
    owner = np.zeros(patch.values.shape[:2], np.uint8)
    for number, outline in reversed(list(enumerate(outlines, start=1))):
        cv2.fillConvexPoly(owner, patch.drawing_points(outline), (number,), shift=4)
    return [LOG_LEVELS[patch.values[owner == number + 1]] for number in range(len(outlines))]
