"""From a ragged outline to the few simple polygons that it may be."""

from collections.abc import Iterable
from dataclasses import replace

import cv2
import numpy as np
import shapely

from woodencube.cs_sam.multiview.prisms import Prism, crossings
from woodencube.geometry.arrays import Floats
from woodencube.geometry.boxes import box_to_quad, directions, min_area_box

_POINTS = 160  # evenly round an outline
_MAY_BE_OBLONG, _IS_OBLONG = 0.72, 0.965  # of its least rectangle that an outline fills
_ROUND = 0.04  # the spread of a disc's radii
DISC_SIDES = 20
_SQUARED_RAD = np.radians(9)  # within which sides are taken to share one pair of axes
_MOST_SIDES = 20
_STRAIGHT, _BLUNT, _TIDYING = np.cos(np.radians(12)), 0.27, 0.025  # and shares of the width and of the area
_TOLERANCE_FACTOR = 1.2  # times the outline's error, by which a side may stray from it
_TOLERANCE_SHARE = 0.008  # of its length besides, so that a large part gets no more sides than a small one
_LEAST_CROSSING = 0.2  # the sine of 12 degrees: sides that are more nearly parallel meet too far away
_FACING = 0.9  # the cosine of 26 degrees, within which a stretch of the outline belongs to a side
_SIDE_PERCENTILE = 70  # of how far out a side's points lie: above the median, because of notches
_COARSENING = 1.3  # the tolerance grows by this until few enough sides are left
_SQUARING_FACTOR = 1.5  # times the tolerance, by which a side's ends may move against each other to make it square
_IN_LINE = 0.8  # the cosine of 37 degrees: sides that bend less may be joined
_JOIN_TOLERANCE = 0.6  # of the tolerance, by which most points of a joined side may stray
_CLEAR_CORNER = 0.5  # the sine of 30 degrees: sides that cross more steeply have a corner that is well defined

Run = tuple[int, int]


def prisms_of(outline: shapely.Polygon, error_mm: float, top_mm: float) -> list[Prism]:
    """The simplest first. The outline is good to ``error_mm``, and its corners are rounded off."""
    ring = shapely.orient_polygons(outline).exterior
    points = shapely.get_coordinates(
        shapely.line_interpolate_point(ring, np.arange(_POINTS) / _POINTS, normalized=True)
    )
    box, centre = min_area_box(points), np.array(outline.centroid.coords[0])
    fill, radii = outline.area / max(box[2] * box[3], 1e-9), np.linalg.norm(points - centre, axis=1)
    found = [_rectangle(points, box, top_mm)] if fill > _MAY_BE_OBLONG else []
    if radii.std() < _ROUND * radii.mean():
        spokes = directions((np.arange(DISC_SIDES) + 0.5) * 2 * np.pi / DISC_SIDES)
        found.append(Prism(centre + np.median(radii) * spokes, 0, top_mm))
    if fill < _IS_OBLONG:
        found.append(_polygon(points, _TOLERANCE_FACTOR * error_mm + _TOLERANCE_SHARE * box[2], top_mm))
    return [each for each in found if each.sound]


def pieces_as_prisms(whole: Prism, pieces: Iterable[shapely.Polygon], error_mm: float) -> list[Prism]:
    """For each piece of a prism's top, the prism that is most like it. A piece that makes none is left out."""
    return [
        replace(min(found, key=lambda each: (each.polygon ^ piece).area), base_mm=whole.base_mm)
        for piece in pieces
        if (found := prisms_of(piece, error_mm, whole.top_mm))
    ]


def tidied(prism: Prism) -> Prism | None:
    """Without the short sides that blunt a corner, and the corners that hardly bend. None if it has none."""
    tidy = prism
    while len(tidy.corners) > 3 and not tidy.square.all() and (fewer := _with_a_corner_less(tidy)):
        tidy = fewer
    return None if tidy is prism else tidy


def _with_a_corner_less(prism: Prism) -> Prism | None:
    count, size_mm = len(prism.corners), prism.area_mm2**0.5
    for side in np.argsort(prism.lengths_mm).tolist():
        before, after, others = side - 1, (side + 1) % count, np.arange(count) != side
        straight = max(prism.normals[side] @ prism.normals[each] for each in (before, after)) > _STRAIGHT
        pair = prism.normals[[before, after]]
        blunt = prism.lengths_mm[side] < _BLUNT * size_mm and abs(np.linalg.det(pair)) > _LEAST_CROSSING
        if straight or blunt:
            corners = prism.corners.copy()
            corners[after] = prism.middles[side]
            if abs(np.linalg.det(pair)) > _LEAST_CROSSING:
                corners[after] = np.linalg.solve(pair, (pair * prism.middles[[before, after]]).sum(axis=1))
            fewer = replace(prism, corners=corners[others])
            if fewer.sound and (fewer.polygon ^ prism.polygon).area < _TIDYING * prism.area_mm2:
                return fewer
    return None


def _rectangle(points: Floats, box: Floats, top_mm: float) -> Prism:
    steps = (np.roll(points, -3, axis=0) - np.roll(points, 3, axis=0)) @ (1, 1j)
    yaw_rad = box[4]
    for _ in range(2):
        turns_rad = np.angle((steps * np.exp(-1j * yaw_rad)) ** 4) / 4
        yaw_rad += np.average(turns_rad, weights=np.exp(-((turns_rad / _SQUARED_RAD) ** 2) / 2) + 1e-9)
    normals = directions(yaw_rad + np.arange(4) * np.pi / 2)
    reaches, facing = points @ normals.T, np.column_stack([steps.imag, -steps.real]) @ normals.T
    # Notches only take from a side, so its place is nearer the outermost of its points than the middle one.
    on_side = (facing > _FACING * np.abs(steps)[:, None]) | (reaches == reaches.max(axis=0))
    sides = np.array([np.percentile(reaches[on_side[:, side], side], _SIDE_PERCENTILE) for side in range(4)])
    return Prism(box_to_quad([*sides @ normals / 2, *(sides[:2] + sides[2:]), yaw_rad]), yaw_rad, top_mm)


def _polygon(points: Floats, tolerance_mm: float, top_mm: float) -> Prism:
    local = (points - points[0]).astype(np.float32)
    while len(kept := cv2.approxPolyDP(local, tolerance_mm, True)[:, 0]) > _MOST_SIDES:
        tolerance_mm *= _COARSENING
    starts = np.sort(np.abs(local - kept[:, None]).sum(axis=2).argmin(axis=1)).tolist()
    ring, runs = _Ring(points), list(zip(starts, starts[1:] + starts[:1], strict=True))
    while len(runs) > 3 and (fewer := ring.without_a_side(runs, tolerance_mm)):
        runs = fewer
    if len(runs) < 3:
        return Prism(np.zeros((3, 2)), 0, top_mm)
    alongs, middles, _ = np.array([ring.line(run) for run in runs]).T
    angles_rad, (firsts, lasts) = np.angle(alongs) - np.pi / 2, points[np.array(runs).T]
    lengths = np.linalg.norm(lasts - firsts, axis=1)
    apart = np.angle(np.exp(4j * (angles_rad - angles_rad[:, None]))) / 4
    weights = (np.abs(apart) < _SQUARED_RAD) * lengths**2
    main = weights.sum(axis=1).argmax()
    yaw_rad = angles_rad[main] + np.average(apart[main], weights=weights[main] + 1e-9)
    turns_rad = np.angle(np.exp(4j * (angles_rad - yaw_rad))) / 4
    # A long side's direction is known well, so it must be all but square to be made so.
    squared = np.abs(turns_rad) < np.minimum(_SQUARING_FACTOR * tolerance_mm / lengths.clip(1e-6), 2 * _SQUARED_RAD)
    normals = directions(angles_rad - turns_rad * squared)
    return Prism(crossings(normals, np.column_stack([middles.real, middles.imag]), firsts), yaw_rad, top_mm)


class _Ring:
    """An outline's points as complex numbers. A run is the indices of a side's first and last point."""

    def __init__(self, points: Floats) -> None:
        self._count, self._points = len(points), np.tile(points @ (1, 1j), 2)
        self._lines: dict[Run, tuple[complex, complex, float]] = {}

    def _of(self, run: Run) -> np.ndarray:
        return self._points[run[0] : run[0] + (run[1] - run[0]) % self._count + 1]

    def line(self, run: Run) -> tuple[complex, complex, float]:
        """A side's direction and middle, from its points less those at its corners, and how far they stray from it."""
        if run not in self._lines:
            points = self._of(run)
            inner = points[len(points) // 6 : len(points) - len(points) // 6]
            middle = complex(inner.sum()) / len(inner)
            along = complex((inner - middle) @ (inner - middle)) ** 0.5 + 1e-12
            along /= abs(along) * (1 if ((points[-1] - points[0]) / along).real >= 0 else -1)
            self._lines[run] = (
                along,
                middle,
                float(np.sort(np.abs(((points - middle) / along).imag))[len(points) * 5 // 6]),
            )
        return self._lines[run]

    def without_a_side(self, runs: list[Run], tolerance_mm: float) -> list[Run] | None:
        """Join two sides that are in line, or drop one that only rounds off the corner between its neighbours."""
        costs: list[tuple[float, list[Run]]] = []
        for index, run in enumerate(runs):
            rest = runs[index + 1 :] + runs[:index]
            (before, start, _), (own, _, _), (after, end, _) = map(self.line, (rest[-1], run, rest[0]))
            if (after / own).real > _IN_LINE:
                joined = run[0], rest[0][1]
                costs.append((self.line(joined)[2] / _JOIN_TOLERANCE, [joined, *rest[1:]]))
            if abs(sine := (before / after).imag) > _CLEAR_CORNER:
                corner = start + before * ((end - start) / after).imag / sine
                costs.append((np.abs(self._of(run) - corner).min() / 2, rest))
        cost, fewer = min(costs, key=lambda each: each[0], default=(np.inf, runs))
        return fewer if cost < tolerance_mm else None
