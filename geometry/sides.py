"""Search for the best rectangle near a given one, one side at a time.

Every candidate rectangle is the given box turned by one of ``turns_rad``, with each side moved
outwards by one of ``offsets_px``. Evidence is gathered for each side alone, in a table of shape
(4 sides, turns, offsets), so the best of about 10¹⁰ rectangles is found exactly in milliseconds.
Sides are numbered by their outward normal: along +w, +h, -w, -h.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from woodencube.geometry.arrays import Bools, Floats, Ints
from woodencube.geometry.boxes import directions, envelope
from woodencube.geometry.raster import Raster

_PIECES = 16  # each side is judged in pieces, so that a notch or a neighbour spoils only a few
_SIDE_SHARE = 0.92  # corners are left out: they are blurred, worn and close to the next side
_STEPS_A_ROW = 1.5  # between samples along a side, where values change more slowly than across it
_MOST_ROWS = 16  # samples along one piece, which bounds the time for a large box
_SHIFT_COST = 0.02  # for a side that moves by the box's short side: only enough to break ties
_TURN_COST = 0.02  # for a turn of one radian, likewise


@dataclass(frozen=True, eq=False)
class Choice:
    """The best rectangle, and where it stands in the tables."""

    box: Floats
    turn: int
    offsets: Ints
    column: int

    def pick(self, table: Floats) -> Floats:
        """A table's values on the four chosen sides."""
        values: Floats = table[np.arange(4), self.turn, self.offsets]
        return values


class SideSearch:
    """Strips along a box's four sides, ``reach_px`` to either side in steps of ``step_px``.

    The box may lie in a plane that is seen at a tilt. Then ``lines`` has, for each strip, its side and the homography
    from that plane to the image. The first four are the box's own, and any others make further rows of each table.
    """

    def __init__(
        self,
        box: Floats,
        reach_px: float,
        step_px: float,
        turns_rad: Floats,
        lines: Sequence[tuple[int, Floats]] | None = None,
        pieces: int = _PIECES,
    ) -> None:
        step_px, lines = min(step_px, reach_px / 2), lines or [(side, np.eye(3)) for side in range(4)]
        self.box, self.step_px, self.turns_rad = box, step_px, turns_rad
        self.size_px = float(box[2:4].min())
        self.image_step_px = step_px / max(float(lines[0][1][2] @ (*box[:2], 1)), 1e-3)
        steps = round(reach_px / step_px)
        self.offsets_px = np.arange(-steps, steps + 1) * step_px
        sides = np.array([side for side, _ in lines])
        self.normals_rad = box[4] + sides * np.pi / 2
        self.distances_px = box[2 + sides % 2, None] / 2 + self.offsets_px
        """From the box's centre to each candidate line, shape (lines, offsets)."""

        lengths_px = box[3 - sides % 2, None] * _SIDE_SHARE
        rows = pieces * int(np.clip(lengths_px.max() / pieces / step_px / _STEPS_A_ROW, 2, _MOST_ROWS))
        along_px = ((np.arange(rows) + 0.5) / rows - 0.5) * lengths_px
        self._points = np.empty((len(lines), rows, len(self.offsets_px), 2), np.float32)
        cells = np.stack(
            np.meshgrid(np.arange(len(self.offsets_px), dtype=np.float32), np.arange(rows, dtype=np.float32)), -1
        )
        for line, ((x, y), (_, homography)) in enumerate(zip(directions(self.normals_rad), lines, strict=True)):
            outwards, along = np.array([x, y, 0]), np.array([-y, x, 0])
            first = (*box[:2], 1) + outwards * self.distances_px[line, 0] + along * along_px[line, 0]
            frame = np.column_stack([outwards * step_px, along * lengths_px[line] / rows, first])
            self._points[line] = cv2.perspectiveTransform(cells, homography @ frame)
        self.xyxy_px = envelope(self._points[:, :: rows - 1, [0, -1]].reshape(-1, 2))
        self._middles = self._points[:, rows // pieces // 2 :: rows // pieces]

        # Where a turned line crosses each piece of the unturned strip.
        piece_px = along_px.reshape(len(lines), 1, pieces, -1).mean(axis=-1).swapaxes(1, 2)[..., None]
        turns = turns_rad[:, None]
        slopes = (self.distances_px[:, None, None] / np.cos(turns) - self.distances_px[:, None, None, :1]) / step_px
        self._columns = slopes.astype(np.float32) - (piece_px * np.tan(turns) / step_px).astype(np.float32)
        strips = np.arange(len(lines) * pieces, dtype=np.float32).reshape(len(lines), pieces, 1, 1)
        self._rows = np.ascontiguousarray(np.broadcast_to(strips, self._columns.shape))

    def strips(self, raster: Raster) -> Floats:
        """The raster's mean along each piece, shape (lines, pieces, offsets, ...)."""
        lines, pieces, count = self._middles.shape[:3]
        values = raster.sample(self._points.reshape(-1, count, 2)).astype(np.float32, copy=False)
        return _mean(values.reshape(lines * pieces, -1, values[0].size)).reshape(lines, pieces, *values.shape[1:])

    def visible(self, image_shape: tuple[int, ...]) -> Bools:
        """Which pieces lie clear of the image's border, shape (lines, pieces, offsets)."""
        margin_px, x, y = 2 * self.image_step_px, self._middles[..., 0], self._middles[..., 1]
        right, bottom = image_shape[1] - margin_px, image_shape[0] - margin_px
        visible: Bools = (x >= margin_px) & (y >= margin_px) & (x <= right) & (y <= bottom)
        return visible

    def table(self, strips: Floats) -> Floats:
        """The mean of (lines, pieces, offsets) values along every candidate line."""
        lines, pieces, turns, count = self._columns.shape
        values = cv2.remap(
            strips.astype(np.float32).reshape(-1, count),
            self._columns.reshape(-1, count),
            self._rows.reshape(-1, count),
            cv2.INTER_LINEAR,
            borderMode=cv2.BORDER_REPLICATE,
        )
        return _mean(np.asarray(values, np.float32).reshape(lines, pieces, -1)).reshape(lines, turns, count)

    def best(self, scores: Floats, size_prior: Floats | None = None, turns: Ints | None = None) -> Choice:
        """The rectangle whose four sides and size score highest. Ties stay near the given box.

        ``size_prior`` is a score for each width and height of ``sizes_px``. ``turns`` says which turn each column of
        ``scores`` is for, if they are not the tables' own.
        """
        turns = np.arange(len(self.turns_rad)) if turns is None else turns
        scores = (scores - _SHIFT_COST * np.abs(self.offsets_px) / self.size_px).astype(np.float32)
        scores -= (_TURN_COST * np.abs(self.turns_rad[turns])).astype(np.float32)[:, None]
        widths, heights = _facing_pairs(scores[0], scores[2]), _facing_pairs(scores[1], scores[3])
        total = widths.max(axis=1)[:, :, None] + heights.max(axis=1)[:, None, :]
        if size_prior is not None:
            total += size_prior
        column, width, height = np.unravel_index(total.argmax(), total.shape)
        first = np.array([widths[column, :, width].argmax(), heights[column, :, height].argmax()])
        offsets = np.concatenate([first, np.array([width, height]) + len(self.offsets_px) // 2 - first])
        turned = np.append(self.box[:4], self.box[4] + self.turns_rad[turns[column]])
        box = move_sides(turned, self.offsets_px[offsets])
        return Choice(box, int(turns[column]), offsets, int(column))

    @property
    def sizes_px(self) -> tuple[Floats, Floats]:
        """The widths, as a column, and the heights that a rectangle may have."""
        width, height = (self.box[2:4, None] + self.offsets_px).astype(np.float32)
        return width[:, None], height


def move_sides(box: Floats, outwards_px: Floats) -> Floats:
    """The box with each of its four sides moved outwards."""
    shift = outwards_px @ directions(box[4] + np.arange(4) * np.pi / 2) / 2
    return np.concatenate([box[:2] + shift, box[2:4] + outwards_px[:2] + outwards_px[2:], box[4:]])


def _mean(values: Floats) -> Floats:
    """Over the second of three axes. As a product it is several times as fast."""
    return np.asarray(np.full(values.shape[1], 1 / values.shape[1], np.float32) @ values)


def _facing_pairs(near: Floats, far: Floats) -> Floats:
    """Joint scores of two facing sides, shape (turns, offset of ``near``, change of size)."""
    count = near.shape[1]
    padded = np.full((len(far), 2 * count - 1), -np.inf, np.float32)
    padded[:, count // 2 : count // 2 + count] = far
    pairs: Floats = near[:, :, None] + sliding_window_view(padded, count, axis=1)[:, ::-1]
    return pairs
