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
_HOPELESS = -4.5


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
        alike = own[np.abs(sizes - size) < 0.3]
        if vote + min(len(alike) - 1, 3) * np.median(alike) > 0:
            found[index] = block
    return found


def _one_material(image: Rgb, region: Region, box: Floats) -> float:
    """Wood varies little in brightness and less in hue; vehicles and circuit boards vary in both."""
    (colours,) = _colours(image, box[3], [(region.hull - region.hull.mean(axis=0)) * 0.75 + region.hull.mean(axis=0)])
    if not len(colours):
        return _HOPELESS
    brightness = colours.mean(axis=1)
    hues = colours - brightness[:, None]
    spread = np.ptp(np.percentile(brightness, [20, 80]))
    hue_spread = np.percentile(np.linalg.norm(hues - np.median(hues, axis=0), axis=1), 70)
    return float(np.clip((0.45 - spread) / 0.1, -3, 1.5) + np.clip((0.1 - hue_spread) / 0.03, -2, 0.5))


def _block_shaped(image: Rgb, region: Region, block: Block) -> float:
    vote = np.clip((block.mean_edge - 0.7) / 0.15, -4, 1) + np.clip((block.mask_iou - 0.9) / 0.03, -3, 1)
    vote += np.clip((0.94 - _roundness(region.hull)) / 0.01, -6, 0)
    if abs(np.log(block.box[2] / block.box[3])) < 0.03:
        return float(vote + 2)
    # An oblong's side face could be a painted stripe or a row of pins, unless its shade differs.
    top, sides = _colours(image, block.box[2:4].min(), [box_to_quad(block.box), region.hull])
    if len(top) and len(sides) > 0.15 * len(top):
        vote += np.clip((abs(np.median(top.mean(axis=1)) - np.median(sides.mean(axis=1))) - 0.1) / 0.025, -4, 0)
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
    patch = crop(image, envelope(np.concatenate(outlines)), size_px / 32)
    owner = np.zeros(patch.values.shape[:2], np.uint8)
    for number, outline in reversed(list(enumerate(outlines, start=1))):
        cv2.fillConvexPoly(owner, patch.drawing_points(outline), (number,), shift=4)
    return [LOG_LEVELS[patch.values[owner == number + 1]] for number in range(len(outlines))]
