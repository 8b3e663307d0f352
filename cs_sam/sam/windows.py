"""Which crops of an image SAM is shown, so that every object is large enough to segment."""

import itertools
from collections.abc import Iterator

import numpy as np

from woodencube.geometry.arrays import Floats, Ints
from woodencube.geometry.boxes import clip_to_image, grow

_OBJECTS_ACROSS = 6  # a window, so that each has enough of SAM's cells
_OBJECTS_ACROSS_IF_ALONE = 8  # a little less zoom is worth it when one crop then serves the whole image
_LEAST_OBJECTS_ACROSS = 2.5  # SAM needs surroundings too
_LEAST_OBJECT_PX = 12  # a smaller object is zoomed no further, since that adds no detail
_QUARTER_SIDE = 0.56  # of a window's side: over a half, so that a small object on a seam is whole in one quarter
_PLACEMENTS = np.array(list(itertools.product(np.linspace(0, 1, 7), repeat=2)))
_MARGIN = 0.25  # of an object's size, on each side, since its mask may reach beyond its box


def plan_windows(boxes_xyxy: Floats, image_shape: tuple[int, ...]) -> Iterator[tuple[Floats, Ints]]:
    """Yield crops ``(x0, y0, x1, y1)`` in whole pixels, each with the indices of the boxes that it serves.

    Greedy: the smallest object left sets the zoom, and its crop slides to hold as many others as it can.
    """
    image_px = np.array(image_shape[1::-1], dtype=float)
    sizes_px = np.maximum((boxes_xyxy[:, 2:] - boxes_xyxy[:, :2]).max(axis=1), _LEAST_OBJECT_PX)
    low, high = np.split(clip_to_image(grow(boxes_xyxy, _MARGIN), image_shape), 2, axis=1)

    def window(members: Ints) -> Floats:
        start, end = low[members].min(axis=0), high[members].max(axis=0)
        side_px = max((end - start).max(), _LEAST_OBJECTS_ACROSS * sizes_px[members].min())
        return rounded_window(centred_window(np.concatenate([start, end]), side_px, image_shape), image_shape)

    left = np.argsort(sizes_px, kind="stable")
    if len(left) and (high.max(axis=0) - low.min(axis=0)).max() <= _OBJECTS_ACROSS_IF_ALONE * sizes_px.min():
        yield window(left), left
        return
    while len(left):
        first = left[0]
        side = np.minimum(_OBJECTS_ACROSS * sizes_px[first], image_px)
        corners = np.clip(low[first] - _PLACEMENTS * (side - high[first] + low[first]), 0, image_px - side)[:, None]
        holds = ((low[left] >= corners - 1e-6) & (high[left] <= corners + side + 1e-6)).all(axis=2)
        chosen = holds[holds.sum(axis=1).argmax()]
        yield window(left[chosen]), left[chosen]
        left = left[~chosen]


def centred_window(xyxy: Floats, side_px: float, image_shape: tuple[int, ...]) -> Floats:
    """A square round a box's centre. It slides to stay in the image, and is cut down where the image is smaller."""
    image_px = np.array(image_shape[1::-1], dtype=float)
    side = np.minimum(side_px, image_px)
    corner = np.clip((xyxy[:2] + xyxy[2:] - side) / 2, 0, image_px - side)
    return np.concatenate([corner, corner + side])


def rounded_window(xyxy: Floats, image_shape: tuple[int, ...], step_px: int = 1) -> Floats:
    """The part of the image under a box whose sides are moved out to multiples of ``step_px``."""
    steps = xyxy / step_px
    return clip_to_image(np.concatenate([np.floor(steps[:2]), np.ceil(steps[2:])]) * step_px, image_shape)


def quarter_windows(xyxy: Floats) -> list[Floats]:
    """Four smaller windows that overlap, in whole pixels."""
    low, size = xyxy[:2], xyxy[2:] - xyxy[:2]
    starts = low + size * (1 - _QUARTER_SIDE) * np.array([[0, 0], [1, 0], [0, 1], [1, 1]])
    return list(np.hstack([starts, starts + size * _QUARTER_SIDE]).round())
