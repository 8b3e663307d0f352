"""What a mask's hull says about a block before the image is looked at."""

from collections.abc import Sequence

import numpy as np

from woodencube.cs_sam.sam.masks import Region
from woodencube.geometry.arrays import Bools, Floats
from woodencube.geometry.boxes import enclosing_boxes
from woodencube.geometry.sides import move_sides

_ANGLES_RAD = np.radians(np.arange(0, 90, 0.5))
_OWN_SIZE_SHARE = 0.9  # of a cut mask's long side, that its top is taken to have; the rest is side face
_PEER_SIZE_SHARE = 0.95  # likewise, of the root of the area of the masks that are whole
_LEAST_SIDE_SHARE = 0.15  # of a side's length: one with less outline along it is taken to be beyond the border
_BORDER_SHARE = 0.015  # of a mask's size, since a mask may end a little short of the border
_DIRECTION_SPREAD_DEG = 6  # how far a hull's edge may turn from a side and still count for it


def on_border(points_px: Floats, image_shape: tuple[int, ...], margin_px: float) -> Bools:
    """Which of the image's four borders each point lies on or beyond, shape (N, 4)."""
    return np.concatenate([points_px <= margin_px, points_px >= np.array(image_shape[1::-1]) - margin_px], axis=1)


def is_cut(region: Region, image_shape: tuple[int, ...]) -> bool:
    """Whether the mask reaches the image's border."""
    return bool(on_border(region.hull, image_shape, _border_margin_px(region)).any())


def starting_box(region: Region, regions: Sequence[Region], image_shape: tuple[int, ...]) -> Floats:
    """The box round the hull along its straight edges, continued past the border to its likely size."""
    box, side_lengths_px = _box_along_edges(region, image_shape)
    if not is_cut(region, image_shape):
        return box
    whole = [np.sqrt(other.area_px) for other in regions if not is_cut(other, image_shape)]
    full_px = max(box[2:4].max() * _OWN_SIZE_SHARE, float(np.median(whole)) * _PEER_SIZE_SHARE if whole else 0)
    outwards_px = np.zeros(4)
    for axis in range(2):
        weaker = min(axis, axis + 2, key=lambda side: side_lengths_px[side])
        if side_lengths_px[weaker] < _LEAST_SIDE_SHARE * box[3 - axis]:
            outwards_px[weaker] = max(full_px - box[2 + axis], 0)
    return move_sides(box, outwards_px)


def _border_margin_px(region: Region) -> float:
    return 1 + _BORDER_SHARE * float(np.sqrt(region.area_px))


def _box_along_edges(region: Region, image_shape: tuple[int, ...]) -> tuple[Floats, Floats]:
    """The enclosing box that most of the outline runs along, and the outline's length on each of its sides."""
    hull = region.hull
    edges = np.roll(hull, -1, axis=0) - hull
    borders = on_border(hull, image_shape, _border_margin_px(region))
    lengths_px = np.linalg.norm(edges, axis=1) * ~(borders & np.roll(borders, -1, axis=0)).any(axis=1)
    normals_rad = np.arctan2(-edges[:, 0], edges[:, 1])

    def lengths_facing(angles_rad: Floats, period: int) -> Floats:
        closeness = np.exp(
            (np.cos(period * (normals_rad - angles_rad[:, None])) - 1)
            / (period * np.radians(_DIRECTION_SPREAD_DEG)) ** 2
        )
        lengths: Floats = closeness @ lengths_px
        return lengths

    angle_rad = _ANGLES_RAD[lengths_facing(_ANGLES_RAD, 4).argmax()]
    return enclosing_boxes(hull, np.array([angle_rad]))[0], lengths_facing(angle_rad + np.arange(4) * np.pi / 2, 1)
