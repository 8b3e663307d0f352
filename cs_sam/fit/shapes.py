"""Decide from the evidence which objects of an image are blocks.

A block is of one material, has straight edges and a block's outline, and its side faces are shaded
differently from its top. Each sign votes in rough log-odds, and objects of one size vote together.
"""

from collections.abc import Sequence

import cv2
import numpy as np

from woodencube.cs_sam.fit.blocks import Block, fit_blocks
from woodencube.cs_sam.sam.masks import Region
from woodencube.geometry.arrays import Floats, Rgb
from woodencube.geometry.boxes import box_to_quad, directions, envelope, min_area_box
from woodencube.geometry.edges import LOG_LEVELS
from woodencube.geometry.overlap import polygon_iou
from woodencube.geometry.raster import crop

_LEAST_SIDE_PX = 24  # below this, side faces are a pixel or two wide
_HOPELESS = -4.5  # the lowest vote on the material is -5; at this or below, no block is fitted
_SAME_LOG_SIZE = 0.3  # objects whose sizes are within 35 % vote together
_MOST_PEER_VOTES = 3  # so that an object's own strong evidence can outweigh any number of peers
_CORE_SHARE = 0.75  # of the hull's size: its rim may be side face or background
_BRIGHTNESS_SPREAD = 0.45  # of log levels, from the 20th to the 80th percentile: at this, the vote is even
_BRIGHTNESS_STEP = 0.1  # and this much less is one vote for a block
_HUE_SPREAD = 0.1  # of log levels, about the median hue
_HUE_STEP = 0.03  # for one vote
_BLOCK_EDGE = 0.7  # mean edge evidence, of which a faint edge has 0.5
_EDGE_STEP = 0.15  # for one vote
_BLOCK_IOU = 0.9  # of the mask with the fitted silhouette
_IOU_STEP = 0.03  # for one vote
_MOST_ROUNDNESS = 0.94  # between a square's 0.83 and a disc's 1
_ROUNDNESS_STEP = 0.01  # for one vote against
_SQUARE_LOG_RATIO = 0.03  # a top whose sides are within 3 % is a square
_LEAST_SIDE_AREA = 0.15  # of the top's area, for the side faces to have a shade that can be measured
_SIDE_SHADE = 0.1  # of log levels, by which side faces should differ from the top
_SHADE_STEP = 0.025  # for one vote against
_COLOUR_CELLS = 32  # across an object: cells this coarse average fine grain out


def find_blocks(image: Rgb, regions: Sequence[Region], limits_xyxy: Sequence[Floats | None]) -> dict[int, Block]:
    """The fitted blocks, by the index of their region."""
    votes = {}
    for index, region in enumerate(regions):
        box = min_area_box(region.hull)
        if box[3] >= _LEAST_SIDE_PX and (vote := _one_material(image, region, box)) > _HOPELESS:
            votes[index] = vote
    blocks = fit_blocks(image, [regions[index] for index in votes], [limits_xyxy[index] for index in votes])
    own = np.array(
        [vote + _block_shaped(image, regions[i], block) for (i, vote), block in zip(votes.items(), blocks, strict=True)]
    )
    sizes = np.log([block.box[2:4].prod() for block in blocks]) / 2
    found = {}
    for index, block, vote, size in zip(votes, blocks, own, sizes, strict=True):
        alike = own[np.abs(sizes - size) < _SAME_LOG_SIZE]
        if vote + min(len(alike) - 1, _MOST_PEER_VOTES) * np.median(alike) > 0:
            found[index] = block
    return found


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


def _block_shaped(image: Rgb, region: Region, block: Block) -> float:
    vote = np.clip((block.mean_edge - _BLOCK_EDGE) / _EDGE_STEP, -4, 1) + np.clip(
        (block.mask_iou - _BLOCK_IOU) / _IOU_STEP, -3, 1
    )
    vote += np.clip((_MOST_ROUNDNESS - _roundness(region.hull)) / _ROUNDNESS_STEP, -6, 0)
    if abs(np.log(block.box[2] / block.box[3])) < _SQUARE_LOG_RATIO:
        return float(vote + 2)
    # An oblong's side face could be a painted stripe or a row of pins, unless its shade differs.
    top, sides = _colours(image, block.box[2:4].min(), [box_to_quad(block.box), region.hull])
    if len(top) and len(sides) > _LEAST_SIDE_AREA * len(top):
        vote += np.clip(
            (abs(np.median(top.mean(axis=1)) - np.median(sides.mean(axis=1))) - _SIDE_SHADE) / _SHADE_STEP, -4, 0
        )
    return float(vote - 1)


def _roundness(hull: Floats) -> float:
    """IoU with the ellipse of the same moments: 1 for a disc, 0.83 for a square."""
    centred = hull - hull.mean(axis=0)
    moments = cv2.moments(centred.astype(np.float32))
    area, xx, xy, yy, x, y = (moments[name] for name in ("m00", "mu20", "mu11", "mu02", "m10", "m01"))
    stretch = 2 * np.linalg.cholesky(np.array([[xx, xy], [xy, yy]]) / area)
    return polygon_iou(centred, directions(np.linspace(0, 2 * np.pi, 48)) @ stretch.T + np.array([x, y]) / area)


def _colours(image: Rgb, size_px: float, outlines: list[Floats]) -> list[Floats]:
    """Logarithmic RGB of coarse cells, (N, 3), inside each convex outline and outside those before it."""
    patch = crop(image, envelope(np.concatenate(outlines)), size_px / _COLOUR_CELLS)
    owner = np.zeros(patch.values.shape[:2], np.uint8)
    for number, outline in reversed(list(enumerate(outlines, start=1))):
        cv2.fillConvexPoly(owner, patch.drawing_points(outline), (number,), shift=4)
    return [LOG_LEVELS[patch.values[owner == number + 1]] for number in range(len(outlines))]
