"""Search for the best rectangle near a given one, one side at a time.

Every candidate rectangle is the given box turned by one of ``turns_rad``, with each side moved
outwards by one of ``offsets_px``. Evidence is gathered for each side alone, in a table of shape
(4 sides, turns, offsets), so the best of about 10¹⁰ rectangles is found exactly in milliseconds.
Sides are numbered by their outward normal: along +w, +h, -w, -h.
"""

from collections.abc import Callable
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from woodencube.geometry.arrays import Bools, Floats, Ints
from woodencube.geometry.boxes import directions, envelope
from woodencube.geometry.raster import Raster

PIECES = 16
"""Each side is judged in this many pieces, so that a notch or a neighbour spoils only a few."""
_SIDE_SHARE = 0.92  # corners are left out: they are blurred, worn and close to the next side
_STEPS_A_ROW = 1.5  # between samples along a side, where values change more slowly than across it
_MOST_ROWS = 16  # samples along one piece, which bounds the time for a large box
_SHIFT_COST = 0.02  # for a side that moves by the box's short side: only enough to break ties
_TURN_COST = 0.02  # for a turn of one radian, likewise

SizePrior = Callable[[Floats, Floats], Floats]
"""Score for each pair of a width (column vector) and a height (row vector), in pixels."""


@dataclass(frozen=True, eq=False)
class Choice:
    """The best rectangle, and where it stands in the tables."""

    box: Floats
    turn: int
    offsets: Ints

    def pick(self, table: Floats) -> Floats:
        """A table's values on the four chosen sides."""
        values: Floats = table[np.arange(4), self.turn, self.offsets]
        return values


class SideSearch:
    """Strips along a box's four sides, ``reach_px`` to either side in steps of ``step_px``."""

    def __init__(self, box: Floats, reach_px: float, step_px: float, turns_rad: Floats) -> None:
        step_px = min(step_px, reach_px / 2)
        self.box, self.step_px, self.turns_rad = box, step_px, turns_rad
        self.size_px = float(box[2:4].min())
        steps = round(reach_px / step_px)
        self.offsets_px = np.arange(-steps, steps + 1) * step_px
        self.normals_rad = box[4] + np.arange(4) * np.pi / 2
        self.distances_px = box[[2, 3, 2, 3], None] / 2 + self.offsets_px
        """From the box's centre to each candidate line, shape (4, offsets)."""

        lengths_px = box[[3, 2, 3, 2], None] * _SIDE_SHARE
        rows = PIECES * int(np.clip(lengths_px.max() / PIECES / step_px / _STEPS_A_ROW, 2, _MOST_ROWS))
        along_px = ((np.arange(rows) + 0.5) / rows - 0.5) * lengths_px
        middles = box[:2] + along_px[..., None] * directions(self.normals_rad + np.pi / 2)[:, None]
        outwards = self.distances_px[..., None] * directions(self.normals_rad)[:, None]
        self._points = middles.astype(np.float32)[:, :, None] + outwards.astype(np.float32)[:, None]
        self.xyxy_px = envelope(self._points[:, :, [0, -1]].reshape(-1, 2))

        # Where a turned line crosses each piece of the unturned strip.
        piece_px = along_px.reshape(4, 1, PIECES, -1).mean(axis=-1, keepdims=True)
        turns = turns_rad[:, None, None]
        crossing_px = (self.distances_px[:, None, None] - piece_px * np.sin(turns)) / np.cos(turns)
        self._columns = ((crossing_px - self.distances_px[:, None, None, :1]) / step_px).astype(np.float32)

    def strips(self, raster: Raster) -> Floats:
        """The raster's mean along each piece, shape (4, pieces, offsets, ...)."""
        values = raster.sample(self._points.reshape(-1, len(self.offsets_px), 2))
        strips: Floats = values.reshape(4, PIECES, -1, *values.shape[1:]).mean(axis=2, dtype=np.float32)
        return strips

    def visible(self, image_shape: tuple[int, ...]) -> Bools:
        """Which pieces lie clear of the image's border, shape (4, pieces, offsets)."""
        ends = self._points.reshape(4, PIECES, -1, len(self.offsets_px), 2)[:, :, [0, -1]]
        margin_px = 2 * self.step_px
        inside = (ends >= margin_px) & (ends <= np.array(image_shape[1::-1], np.float32) - margin_px)
        visible: Bools = inside[:, :, 0, :, 0] & inside[:, :, 0, :, 1] & inside[:, :, 1, :, 0] & inside[:, :, 1, :, 1]
        return visible

    def table(self, strips: Floats) -> Floats:
        """The mean of (4, pieces, offsets) values along every candidate line."""
        count = len(self.offsets_px)
        rows = np.arange(4 * PIECES, dtype=np.float32).reshape(4, 1, PIECES, 1)
        values = cv2.remap(
            strips.astype(np.float32).reshape(-1, count),
            self._columns.reshape(-1, count),
            np.broadcast_to(rows, self._columns.shape).reshape(-1, count),
            cv2.INTER_LINEAR,
            borderMode=cv2.BORDER_REPLICATE,
        )
        table: Floats = values.reshape(self._columns.shape).mean(axis=2)
        return table

    def best(self, scores: Floats, size_prior: SizePrior | None = None) -> Choice:
        """The rectangle whose four sides and size score highest. Ties stay near the given box."""
        scores = (scores - _SHIFT_COST * np.abs(self.offsets_px) / self.size_px).astype(np.float32)
        scores -= (_TURN_COST * np.abs(self.turns_rad)).astype(np.float32)[:, None]
        widths, heights = _facing_pairs(scores[0], scores[2]), _facing_pairs(scores[1], scores[3])
        total = widths.max(axis=2)[:, :, None] + heights.max(axis=2)[:, None, :]
        if size_prior is not None:
            total += size_prior(self.box[2] + self.offsets_px[:, None], self.box[3] + self.offsets_px).astype(
                np.float32
            )
        turn, width, height = np.unravel_index(total.argmax(), total.shape)
        first = np.array([widths[turn, width].argmax(), heights[turn, height].argmax()])
        offsets = np.concatenate([first, np.array([width, height]) + len(self.offsets_px) // 2 - first])
        turned = np.append(self.box[:4], self.box[4] + self.turns_rad[turn])
        return Choice(move_sides(turned, self.offsets_px[offsets]), int(turn), offsets)


def move_sides(box: Floats, outwards_px: Floats) -> Floats:
    """The box with each of its four sides moved outwards."""
    shift = outwards_px @ directions(box[4] + np.arange(4) * np.pi / 2) / 2
    return np.concatenate([box[:2] + shift, box[2:4] + outwards_px[:2] + outwards_px[2:], box[4:]])


def _facing_pairs(near: Floats, far: Floats) -> Floats:
    """Joint scores of two facing sides, shape (turns, change of size, offset of ``near``)."""
    count = near.shape[1]
    padded = np.pad(far[:, ::-1], ((0, 0), (count // 2, count // 2)), constant_values=-np.inf)
    return near[:, None] + sliding_window_view(padded, count, axis=1)[:, ::-1]
