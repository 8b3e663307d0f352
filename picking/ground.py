"""Looking at the table itself, for whatever stands on it that no detector has found.

Images are laid on the table's plane. There the table looks like itself all over, and the same from every place. What
stands on it has another colour, or lies elsewhere in a second view.
"""

from dataclasses import dataclass
from functools import cached_property
from itertools import combinations

import cv2
import numpy as np
import shapely

from woodencube.geometry.arrays import Bools, Floats, Ints
from woodencube.picking.grid import Grid, morph
from woodencube.picking.observation import Observation

# Lengths with no unit are in cells.
_DETAIL_BLURS = 0.8, 2.0  # the detail that is compared lies between these
_WINDOW = 7
HALO = 4
"""How far the edge of a part disturbs the comparison."""
_LEAST_BLOB = 5  # anything narrower is a scratch or a seam
_LEAST_HIDING = 24  # a strip that the second view does not show may hold a part if it is this wide
_LEAST_PLAIN = 9  # a patch with no texture that is this wide has a height of its own
_GROWTH = 12  # how far something that is found may reach into such a strip
_LEAST_HUE, _LEAST_LIGHTER, _LEAST_DARKER = 0.13, 0.3, 1.0  # differences of logarithms. A shadow is less dark
_SHADE, _SHADE_HUE = 0.45, 0.5  # of the logarithm. What is darker than the first changes its hue by up to the second
_SPREADS = 6  # times the table's own median deviation, if that is more
_NOISE = 0.003, 0.02  # the least and the most detail that may differ between two views of the table
_DIFFERENT, _SAME = 0.5, 0.25  # of a mismatch, which is 0 for equal detail and 1 for unrelated
_BEST = 0.02  # an edge that runs nearly with the camera matches almost as well far below its height
_MOST_SHIFT, _LEAST_CORRELATION, _MOST_DETAIL = 8, 0.35, 0.03  # for laying the second view on the first
_LEAST_PATCH, _LEAST_MATCHED = 30, 0.5  # the cells that prove a height, and the share of a thing that must be matched
_MOST_HEIGHTS, _HEIGHT_ERROR = 6, 1.7  # in steps of the sweep
_PLAIN_ERROR_MM = 5.0  # of a height that only a rim shows, which is mixed with the wall under it
_HIGHEST_MM, _LONGEST_MM = 130.0, 150.0  # of something unknown
TALLEST = 0.4
"""Of the camera's height: how far up a surface is looked for, which the gripper's body might meet."""
_LEAST_UPON = 120  # the cells that prove that something stands on a face
_NEAR_STEPS = np.arange(-3, 4, 0.5)  # cells of parallax round a face's height
_LEAST_RAISED = 90, 0.15  # cells that match better there, and their share of those with any detail
_RAISED_STEPS = 2.5  # cells of parallax, at which a table with any texture across the baseline differs
_SURFACE_STEP, _BETTER = 0.5, 0.6  # in cells of parallax; and a surface's mismatch, as a share of any lower one's
_UNRIVALLED = 0.4  # the same, as a share of that at any other height
_BLANK = 1e-6  # a mean square of detail that is none
_RIM, _LEAST_FACE = 3, 300  # a face's rim is mixed with what lies beside it; and the least that is left of a face
_FACE_STEPS, _FACE_ROUNDS = np.arange(-2.5, 2.6), 3  # cells of parallax that are tried for a face's height
_FACE_MATCH, _LEAST_FACE_SHARE = 0.08, 0.25  # a mismatch that halves a cell's weight; the share that must match
_DEPENDENT_CELLS, _MOST_ERROR_DEG = 8, 2.0  # so many cells err together; a lean that is less sure is not used


@dataclass(frozen=True, eq=False)
class FacePlane:
    top_mm: float
    slopes: Floats
    """The rise along the table's x and y."""


class GroundImage:
    """One image on a grid."""

    def __init__(self, observation: Observation, grid: Grid) -> None:
        self.levels = grid.levels(*observation.reduced)
        self.seen = grid.mask([observation.field])
        grey = cv2.transform(self.levels, np.full((1, 3), 1 / 3))
        fine, coarse = (cv2.GaussianBlur(grey, (0, 0), sigma) for sigma in _DETAIL_BLURS)
        self.detail = np.asarray(fine - coarse, np.float32)

    @cached_property
    def _colours(self) -> Floats:
        """Two axes of hue, and the lightness."""
        axes = np.array([[1, -1, 0], [0, -1, 1], [1 / 3, 1 / 3, 1 / 3]])
        return np.asarray(cv2.transform(cv2.blur(self.levels, (3, 3)), axes), np.float32)

    def share_unlike(self, cells: Bools, face: Bools) -> float:
        """The share of some cells that have another hue than most of a face."""
        if not len(colours := self._colours[cells]):
            return 0
        gaps = colours - np.quantile(self._colours[face], 0.5, axis=0, method="nearest")
        return float(np.mean(np.abs(gaps[:, :2]).max(axis=1) > np.where(gaps[:, 2] > -_SHADE, _LEAST_HUE, _SHADE_HUE)))

    def unlike_table(self, table: Bools) -> Bools:
        """The cells whose colour is not that of most of ``table``."""
        colours = self._colours
        if not len(some := colours[::4, ::4][table[::4, ::4]]):
            return np.zeros_like(table)
        usual = np.median(some, axis=0)
        spread = _SPREADS * np.median(np.abs(some - usual), axis=0)
        low = usual - np.maximum(spread, (_LEAST_HUE, _LEAST_HUE, _LEAST_DARKER))
        high = usual + np.maximum(spread, (_LEAST_HUE, _LEAST_HUE, _LEAST_LIGHTER))
        return np.asarray(cv2.inRange(colours, low, high) == 0)


class Parallax:
    """Two views on one grid. ``shift_mm`` is how far the second shows the table from where the first does."""

    def __init__(self, first: Observation, second: Observation, image: GroundImage, grid: Grid, table: Bools) -> None:
        self._first, self.second, self._grid, self._detail = first, second, grid, image.detail
        self.rise = float(first.eye_mm[2] / np.linalg.norm(second.eye_mm[:2] - first.eye_mm[:2]))
        """The height that makes a millimetre of parallax."""
        self.step_mm = self.rise * grid.cell_mm
        self.least_mm = _RAISED_STEPS * self.step_mm
        """The height from which anything with some texture differs from the table."""
        other = GroundImage(second, grid)
        table = table & other.seen
        self.shift_mm = _shift(image.detail, other.detail, table) * grid.cell_mm
        towards = (second.eye_mm[:2] - first.eye_mm[:2]) / first.eye_mm[2]
        self.table_mm = -float(self.shift_mm @ towards / (towards @ towards))
        """How far above its known height the table is, if both poses are exact."""
        self.seen, self._other = morph(other.seen, cv2.MORPH_ERODE, 2 * HALO + 1), other.detail
        self._all = np.s_[0 : grid.size[1], 0 : grid.size[0]]
        on_table = self._differences(0, self._all)
        usual = np.median(on_table[0][::4, ::4][table[::4, ::4]]) if table[::4, ::4].any() else 0
        self._noise = float(np.clip(3 * usual, *np.square(_NOISE)))
        self.differs = self._mismatched(*on_table)
        """The cells that do not lie in the table's plane."""

    @cached_property
    def flat(self) -> Bools:
        """The cells that would look different if they were raised a little."""
        return self._mismatched(*self._differences(self.least_mm, self._all))

    def blind_share(self, mask: Bools, z_mm: float) -> float:
        """The share of some cells that have a grain, and that match both on the table and at this height."""
        window, inside = self._window(mask)
        if not len(inside):
            return 0
        same = ~self._mismatched(*self._differences(max(z_mm, self.least_mm), window))
        return float((same & self._textured[window] & ~self.differs[window]).take(inside).sum() / mask.sum())

    @cached_property
    def _textured(self) -> Bools:
        return np.asarray(cv2.blur(self._detail**2, (_WINDOW, _WINDOW)) > 2 * self._noise)

    def bridged(self, found: Bools) -> Bools:
        """With the cells between two finds that would look the same if they were raised.

        A part whose grain runs the way that the camera moved shows nothing but its two ends.
        """
        contours, _ = cv2.findContours(found.view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
        between = np.zeros(found.shape, np.uint8)
        for one, other in combinations(contours, 2):
            if np.linalg.norm(one.mean(axis=0) - other.mean(axis=0)) * self._grid.cell_mm < _LONGEST_MM:
                cv2.fillConvexPoly(between, cv2.convexHull(np.concatenate([one, other])), 1)
        if not between.any():
            return found
        return blobs(found | between.view(bool) & ~self.flat)

    def _mismatched(self, difference: Floats, power: Floats) -> Bools:
        return np.asarray(difference > _DIFFERENT * (power + 2 * self._noise))

    def highest_mm(self, mask: Bools) -> float:
        """The height that nothing in these cells is above, or infinity if the views do not tell.

        A plain patch may lie on something with more texture, so each must have its height proven by its own rim.
        """
        plain = morph(mask & ~self._textured, cv2.MORPH_OPEN, _LEAST_PLAIN)
        count, patches = cv2.connectedComponents(plain.view(np.uint8))
        rims = (mask & morph(patches == each, cv2.MORPH_DILATE, 2 * _WINDOW + 1) for each in range(1, count))
        return max([self._proven_mm(mask), *(self._proven_mm(each) + _PLAIN_ERROR_MM for each in rims)])

    def _proven_mm(self, mask: Bools) -> float:
        heights_mm, counts, telling = self._sweep(self._less_feet(mask) if mask.any() else mask, _HIGHEST_MM, _BEST)
        if counts.sum() < max(_LEAST_PATCH, _LEAST_MATCHED * telling):
            return np.inf
        proven = np.flatnonzero((np.convolve(counts, (1, 1))[:-1] >= _LEAST_PATCH) & (counts >= _LEAST_PATCH / 3))
        return float(heights_mm[proven[-1]] + _HEIGHT_ERROR * heights_mm[1]) if len(proven) else np.inf

    def share_off(self, mask: Bools, z_mm: float) -> float:
        """The share of some cells that do not lie at this height."""
        window, inside = self._window(mask)
        return float(self._mismatched(*self._differences(z_mm, window)).take(inside).mean()) if len(inside) else 0

    def carries(self, face: shapely.Geometry, top_mm: float) -> bool:
        """Whether two views show something higher on a face, which is given on the first view's ground."""
        mask = self._grid.mask([face.buffer(-_RIM * self._grid.cell_mm)])
        window, inside = self._window(mask)
        if len(inside) < _LEAST_UPON:
            return False
        difference, power = self._differences(top_mm, window)
        if (difference > _SAME * (power + self._noise)).take(inside).sum() < _LEAST_UPON:
            return False
        if self._is_raised(morph(mask, cv2.MORPH_ERODE, 2 * _RIM + 1), top_mm):
            return True
        mask[window] &= self._mismatched(difference, power)
        return self.shown_mm(mask, top_mm + _HIGHEST_MM) > top_mm + self.least_mm

    def shown_mm(self, mask: Bools, high_mm: float | None = None) -> float:
        """The greatest height at which a patch of these cells matches. Something may reach higher unseen."""
        heights_mm, counts, _ = self._sweep(mask, high_mm or TALLEST * self._first.eye_mm[2], _SAME)
        return float(heights_mm[np.convolve(counts, (1, 1))[:-1] >= _LEAST_UPON].max(initial=0))

    def _is_raised(self, mask: Bools, top_mm: float) -> bool:
        """Whether many cells match far better a little above this height. Something low shows in no other way."""
        window, inside = self._window(mask)
        if len(inside) < _LEAST_UPON:
            return False
        mismatches = self._mismatches(top_mm + self.step_mm * _NEAR_STEPS, window, inside)
        over, under = (mismatches[each].min(axis=0) for each in (_NEAR_STEPS >= 1, _NEAR_STEPS < 1))
        raised = (over < np.minimum(_SAME, under / 2))[self._textured[window].take(inside)]
        return bool(raised.sum() >= max(_LEAST_RAISED[0], _LEAST_RAISED[1] * len(raised)))

    def has_surface(self, patch_mm: Floats, above_mm: float) -> bool:
        """Whether two views show something this high or more over points (N, 2) of the table, or over either half."""
        heights_mm, grid = np.arange(0, _HIGHEST_MM, _SURFACE_STEP * self.step_mm), self._grid

        def shown(view: Observation, detail: Floats, shift_mm: Floats | float) -> Floats:
            gains = view.eye_mm[2] / np.maximum(view.eye_mm[2] - heights_mm[:, None], 1) / grid.cell_mm
            spokes, eye = (patch_mm - view.eye_mm[:2]).T, (view.eye_mm[:2] + shift_mm - grid.origin_mm) / grid.cell_mm
            x, y = (np.asarray(gains * spokes[axis] + eye[axis], np.float32) for axis in (0, 1))
            return np.asarray(cv2.remap(detail, x, y, cv2.INTER_LINEAR))

        own, other = shown(self._first, self._detail, 0), shown(self.second, self._other, self.shift_mm)
        squares = np.array([(own - other) ** 2, own**2 + other**2])
        means = (each.mean(axis=2) + _BLANK for each in (squares, *np.array_split(squares, 2, axis=2)))
        return any(self._is_surface(heights_mm, difference / power, above_mm) for difference, power in means)

    def _is_surface(self, heights_mm: Floats, mismatches: Floats, above_mm: float) -> bool:
        raised, best = heights_mm > max(above_mm, heights_mm[1]), int(mismatches.argmin())
        # A grain that repeats matches at several heights, and at none as well as a surface does.
        elsewhere = mismatches[np.abs(heights_mm - heights_mm[best]) > self.least_mm].min(initial=1)
        return bool(mismatches[best] < min(_SAME, _BETTER * mismatches[~raised].min(), _UNRIVALLED * elsewhere))

    def _less_feet(self, mask: Bools) -> Bools:
        """Without the rim that faces the camera, where a wall's foot would prove nothing but the table's height."""
        middle_mm = self._grid.origin_mm + np.mean(np.nonzero(mask)[::-1], axis=1) * self._grid.cell_mm
        away = middle_mm - self._first.eye_mm[:2]
        x, y = np.rint(away / (np.linalg.norm(away) + 1e-9) * (HALO + 1)).astype(int).tolist()
        return mask & np.roll(mask, (y, x), axis=(0, 1))

    def plane_of(self, face: shapely.Geometry, near_mm: float) -> "FacePlane | None":
        """The plane of most of a face, which is given on the first view's ground. None if it has too little texture."""
        grid, mask = self._grid, self._grid.mask([face.buffer(-_RIM * self._grid.cell_mm)])
        window, inside = self._window(mask)
        if len(inside) < _LEAST_FACE:
            return None
        heights_mm = near_mm + self.step_mm * _FACE_STEPS
        pairs = (self._differences(z_mm, window) for z_mm in heights_mm.tolist())
        fits = np.array([1 - each.take(inside) / (power.take(inside) + 1e-9) for each, power in pairs]).clip(0)
        z_mm = float(heights_mm[(fits**4).sum(axis=1).argmax()])

        # Gauss-Newton on the height and the slopes, in which cells count by how well they match. So grooves drop out.
        own = self._detail[window]
        x, y = np.meshgrid(np.arange(window[1].start, window[1].stop), np.arange(window[0].start, window[0].stop))
        ground_mm = grid.origin_mm + np.dstack([x, y]) * grid.cell_mm
        spokes_mm = self._first.lifted(ground_mm, z_mm) - self._first.lifted(np.array(face.centroid.coords[0]), z_mm)
        start, end = ((self.in_second(ground_mm, z) - grid.origin_mm) / grid.cell_mm for z in (z_mm, z_mm + 1))
        terms, plane = np.dstack([np.ones(own.shape), spokes_mm]).reshape(-1, 3), np.zeros(3)
        for _ in range(_FACE_ROUNDS):
            rises = (terms @ plane).reshape(*own.shape, 1) + np.reshape([0, -0.5, 0.5], (3, 1, 1, 1)) * self.step_mm
            at = (start + (end - start) * rises).astype(np.float32).reshape(-1, own.shape[1], 2)
            other, lower, higher = np.split(cv2.remap(self._other, at[..., 0], at[..., 1], cv2.INTER_LINEAR), 3)
            difference, power = (cv2.blur(each, (_WINDOW, _WINDOW)) for each in ((own - other) ** 2, own**2 + other**2))
            mismatch = (difference / (power + 1e-9)).take(inside)
            weights = 1 / (power.take(inside) + self._noise) / (_FACE_MATCH**2 + mismatch**2)
            rates = terms[inside] * (higher - lower).take(inside)[:, None] / self.step_mm
            information = rates.T * weights @ rates + 1e-9 * np.eye(3)
            plane += np.linalg.solve(information, rates.T * weights @ (own - other).take(inside))
        if np.mean((mismatch < _SAME) & (power.take(inside) > 1e-9)) < _LEAST_FACE_SHARE:  # glare matches anywhere
            return None
        variance = np.mean(weights * (own - other).take(inside) ** 2) * _DEPENDENT_CELLS
        errors = np.sqrt(np.diag(np.linalg.inv(information)) * variance)
        return FacePlane(z_mm + float(plane[0]), plane[1:]) if errors[1:].max() < np.radians(_MOST_ERROR_DEG) else None

    def _window(self, mask: Bools) -> tuple[tuple[slice, slice], Ints]:
        """The cells round a mask, and the places among them that are in it and in the second view."""
        mask = mask & self.seen
        x, y, width, height = cv2.boundingRect(mask.view(np.uint8))
        right, bottom = np.minimum((x + width + HALO, y + height + HALO), self._grid.size).tolist()
        window = np.s_[max(y - HALO, 0) : bottom, max(x - HALO, 0) : right]
        return window, np.flatnonzero(mask[window])

    def in_second(self, ground_mm: Floats, z_mm: float) -> Floats:
        """Where the second view shows points of the first, if they are at this height."""
        return self.second.on_ground(self._first.lifted(ground_mm, z_mm), z_mm) + self.shift_mm

    def _sweep(self, mask: Bools, high_mm: float, slack: float) -> tuple[Floats, Ints, int]:
        """Some heights, the number of cells at each, and how many could tell.

        A cell is at the lowest height whose mismatch is within ``slack`` of its least.
        """
        window, inside = self._window(mask)
        heights_mm = np.arange(0, high_mm + self.step_mm, 0.7 * self.step_mm)
        if not len(inside):
            return heights_mm, np.zeros(len(heights_mm), int), 0
        mismatches = self._mismatches(heights_mm, window, inside)
        excess = mismatches - mismatches.min(axis=0)
        # A cell that matches at many heights, as along an edge or a grain that runs with the camera, proves nothing.
        telling = self._textured[window].take(inside) & ((excess < _SAME).sum(axis=0) <= _MOST_HEIGHTS)
        matched = telling & (mismatches.min(axis=0) < _SAME)
        lowest = (excess < slack).argmax(axis=0)
        return heights_mm, np.bincount(lowest[matched], minlength=len(heights_mm)), int(telling.sum())

    def _mismatches(self, heights_mm: Floats, window: tuple[slice, slice], inside: Ints) -> Floats:
        pairs = (self._differences(z_mm, window) for z_mm in heights_mm.tolist())
        return np.array([each.take(inside) / (power.take(inside) + self._noise) for each, power in pairs])

    def _differences(self, z_mm: float, window: tuple[slice, slice]) -> tuple[Floats, Floats]:
        """If the first view's cells show this height: the mean square difference, and the two views' mean squares."""
        grid, own = self._grid, self._detail[window]
        corner_mm = grid.origin_mm + np.array([window[1].start, window[0].start]) * grid.cell_mm
        there_mm = self.in_second(corner_mm, z_mm)
        scale = self.second.enlargement(z_mm) / self._first.enlargement(z_mm)
        matrix = np.column_stack([scale * np.eye(2), (there_mm - grid.origin_mm) / grid.cell_mm])
        other = cv2.warpAffine(self._other, matrix, own.shape[::-1], flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP)
        difference, power = (cv2.blur(each, (_WINDOW, _WINDOW)) for each in ((own - other) ** 2, own**2 + other**2))
        return np.asarray(difference), np.asarray(power)


def blobs(cells: Bools, gap: int = _LEAST_HIDING) -> Bools:
    """Without specks, and joined across gaps."""
    return morph(morph(cells, cv2.MORPH_OPEN, _LEAST_BLOB), cv2.MORPH_CLOSE, gap + 1)


def grown_into(found: Bools, unchecked: Bools) -> Bools:
    """What was found, with the cells beside it that could not be checked."""
    return found | morph(found, cv2.MORPH_DILATE, 2 * _GROWTH + 1) & unchecked


def hiding_places(unchecked: Bools, by_detections: Bools) -> Bools:
    """A located part hides a strip of the table. What a mere detection hides may be another part that is in its box."""
    wide = morph(unchecked, cv2.MORPH_OPEN, _LEAST_HIDING + 1)
    return wide | morph(unchecked & by_detections, cv2.MORPH_OPEN, _LEAST_HIDING // 2 + 1)


def _shift(first: Floats, second: Floats, table: Bools) -> Floats:
    """In cells. It is zero on a table with too little texture to tell."""
    a, b = (np.clip(each, -_MOST_DETAIL, _MOST_DETAIL) * table for each in (first, second))
    scores = cv2.matchTemplate(b, a[_MOST_SHIFT:-_MOST_SHIFT, _MOST_SHIFT:-_MOST_SHIFT], cv2.TM_CCORR)
    y, x = np.clip(np.unravel_index(scores.argmax(), scores.shape), 1, 2 * _MOST_SHIFT - 1).tolist()
    if scores[y, x] <= _LEAST_CORRELATION * cv2.norm(a) * cv2.norm(b):
        return np.zeros(2)
    near = np.asarray(scores[y - 1 : y + 2, x - 1 : x + 2], float)
    slope = np.array([near[1, 2] - near[1, 0], near[2, 1] - near[0, 1]]) / 2
    twist = (near[0, 0] + near[2, 2] - near[0, 2] - near[2, 0]) / 4
    curvature = np.array([[near[1] @ (1, -2, 1), twist], [twist, near[:, 1] @ (1, -2, 1)]])
    return np.asarray(np.array([x, y]) - _MOST_SHIFT - np.clip(np.linalg.pinv(curvature) @ slope, -1, 1))
