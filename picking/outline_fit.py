"""Fitting a class's outline to the edges round a detection.

Everything is in *ground coordinates*: a point of the image is given by where its ray meets the table. A level top face
keeps its shape there, and is only enlarged by its height.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np
import shapely
from numpy.typing import ArrayLike

from woodencube.detection.known_parts import Shape
from woodencube.geometry.arrays import Bools, Floats, Rgb
from woodencube.geometry.boxes import box_to_quad, directions, quad_to_box
from woodencube.geometry.camera import View
from woodencube.geometry.overlap import polygon_iou
from woodencube.picking.edge_profiles import Profiles, strengths_of
from woodencube.picking.grid import Grid
from woodencube.picking.outline_search import EdgeMap

_PIECES = 48  # round an outline
_SIDE_SHARE = 0.9  # corners are left out: they are blurred, worn and close to the next side
_WINDOWS = (0.4, 0.3, 0.2, 0.15, 0.1, 0.1)  # of the reach: how far a piece looks for its edge, in each round
_NEAR_WINDOWS = (0.15, 0.1, 0.1)
_SEEN = 0.35  # the strength from which a piece has an edge
_AT_EDGE = 0.15  # of the reach: how near the outline that edge must be
_MOST_CHAMFER, _ALL_ROUND = 1.07, 0.7  # the ratio of its two edges' sizes, and the share of the outer that must show
WHOLE = 0.8
"""The support from which an image shows an outline with no help from a detection. Less is found on many a thing."""
SAME_BOX_IOU = 0.85
"""From which a fit and a detection agree."""
_FIRM = 0.55  # the hold that grain alone does not give
_MOST_DRAWN = 0.06  # by which the grain can change an outline's size
_SOME, _DOUBTFUL = 0.5, 0.65  # the support from which another size is tried, and under which other places are
_TIE = 0.02  # the weight of an outline's strength, against its support
_SAME_SIZE, _OTHER_SIZE = 0.012, 0.08  # an outline that is further from its class's size needs this much more support
_SEARCH, _SEARCH_CELLS, _PEAKS = 1.45, 58, 3  # the search's half side, in radii of the outline and in cells
_LEAST_PEAK, _MOST_MISSED = 0.8, 24  # of the places in an edge map at which a missed part is looked for
_NARROW = 0.05, 1.5  # of the reach: the walls whose two edges may be taken for each other
_SURELY_TOP = 0.9  # the support from which no foot is taken for a top
_LEAST_WALL_MM = 2.5  # a narrower wall does no harm
_AS_WELL = 0.05, 0.75  # how much less support, and what share of the strength, a rival outline needs
_MOST_SHADING = 0.6  # of the contrast round an outline, for the part to have another hue than the table
_RIDGE = 1e-3  # holds what the edges leave open, such as a disc's turn
_RIGID = np.array([[1, 0, 0, 0, 0, 0], [0, 1, 0, 0, 0, 0], [0, 0, 1, 0, 0, 1], [0, 0, 0, 1, -1, 0]]).T
_SQUARE = 1.25  # a rectangle whose sides are nearer than this ratio may have been detected either way round


@dataclass(frozen=True, eq=False)
class OutlineFit:
    """``own @ axes + centre_mm`` takes points of the class's frame to the ground."""

    centre_mm: Floats
    yaw_rad: float
    scale: float
    free_axes: Floats
    """The axes (2, 2) when the outline may also be stretched and sheared."""
    strength: float
    hold: float
    """The strength of the edges that fix the place, in the direction in which they fix it least."""
    pieces_mm: Floats
    """The middles (N, 2) of the outline's pieces, on the ground."""
    seen: Bools
    """At which of them the image has an edge."""

    @cached_property
    def support(self) -> float:
        """The share of the outline at which the image has an edge."""
        return float(self.seen.mean())

    @property
    def axes(self) -> Floats:
        return self.scale * directions(self.yaw_rad + np.array([0, np.pi / 2]))

    def outline_mm(self, shape: Shape) -> Floats:
        """The class's outline, on the ground."""
        return np.asarray(np.array(shape.outline_mm) @ self.axes + self.centre_mm)

    def iou_with(self, quad_mm: Floats, shape: Shape) -> float:
        return polygon_iou(quad_mm, rectangle_of(shape) @ self.axes + self.centre_mm)

    def distortion_mm(self, shape: Shape) -> float:
        """How far the edges would move a corner, if the outline did not have to keep its shape."""
        (a, b), (c, d) = self.free_axes
        return float(np.hypot(a - d, b + c) / 2 * np.linalg.norm(shape.sides_mm) / 2)


def fit_outline(image: Rgb, view: View, quad_mm: Floats, shape: Shape, *, again: bool = True) -> OutlineFit:
    """The best of the turns at which the outline fills a detection, whose corners are on the ground.

    With ``again``, an outline that the image does not show there in its class's size is looked for further.
    """
    x_mm, y_mm, *sides_mm, yaw_rad = quad_to_box(quad_mm).tolist()
    square = max(shape.sides_mm) < _SQUARE * min(shape.sides_mm)
    distinct = 1 if shape.outline_symmetry % 4 == 0 else 2 if shape.outline_symmetry % 2 == 0 else 4
    quarters = np.arange(0, distinct, 1 if square else 2)
    stretches = np.array([np.roll(sides_mm, quarter) for quarter in quarters]) / shape.sides_mm
    fitter, centre_mm = _Fitter(image, view, shape), np.array([x_mm, y_mm])
    axes = stretches[..., None] * _turned(yaw_rad + quarters * np.pi / 2)
    best = fitter.fit(np.tile(centre_mm, (len(axes), 1)), axes)
    if not again:
        return best
    if best.support >= _SOME and _SAME_SIZE < 1 - best.scale / fitter.expected < _MOST_DRAWN:
        # One faint side may have been drawn to the grain, so each corner is kept in turn, with the class's own size.
        # What looks larger is left so, since it may be higher.
        centres_mm = best.centre_mm + rectangle_of(shape) @ best.axes * (1 - fitter.expected / best.scale)
        other = fitter.fit(centres_mm, fitter.expected * _turned(np.full(4, best.yaw_rad)), _NEAR_WINDOWS)
        best = max(best, other, key=lambda each: float(fitter.merit(each.support, each.strength, each.scale)))
    if best.support < (_DOUBTFUL if best.iou_with(quad_mm, shape) >= SAME_BOX_IOU and best.hold >= _FIRM else WHOLE):
        cell_mm = max(_SEARCH * fitter.size_mm * fitter.expected / _SEARCH_CELLS, view.position_mm[2] / view.focal_px)
        grid = Grid(centre_mm - _SEARCH_CELLS * cell_mm, cell_mm, (2 * _SEARCH_CELLS + 1, 2 * _SEARCH_CELLS + 1))
        centres_mm, yaws_rad, _ = (each[:_PEAKS] for each in fitter.places_in(EdgeMap(grid, image, view)))
        if len(yaws_rad) and (other := fitter.fit(centres_mm, fitter.expected * _turned(yaws_rad))).support >= WHOLE:
            return other
    return best


def may_be_on_foot(image: Rgb, view: View, fit: OutlineFit, shape: Shape) -> bool:
    """Whether the image shows the outline about as well a wall's width further off.

    A wall's foot is then taken for the edge of the top, and the grain for the opposite edge.
    """
    if fit.support >= _SURELY_TOP:
        return False
    normals = directions(fit.yaw_rad + np.arange(4) * np.pi / 2)
    reaches_mm = normals @ (view.position_mm[:2] - fit.centre_mm) - np.tile(shape.sides_mm, 2) * fit.scale / 2
    walls_mm, fitter = reaches_mm * shape.height_mm / view.position_mm[2], _Fitter(image, view, shape)
    others = (
        fitter.fit((fit.centre_mm - wall_mm * normal)[None], fit.axes[None])
        for wall_mm, normal in zip(walls_mm, normals, strict=True)
        if wall_mm > _LEAST_WALL_MM
    )
    return any(
        np.linalg.norm(other.centre_mm - fit.centre_mm) > _LEAST_WALL_MM
        and other.support >= fit.support - _AS_WELL[0]
        and other.strength >= _AS_WELL[1] * fit.strength
        for other in others
    )


def find_outlines(
    image: Rgb, view: View, edges: EdgeMap, shape: Shape, taken: shapely.Geometry
) -> Iterator[OutlineFit]:
    """Fits at the likeliest places of an edge map, whose middles are not on ground that is ``taken``."""
    fitter = _Fitter(image, view, shape)
    centres_mm, yaws_rad, strengths = fitter.places_in(edges)
    for n in np.flatnonzero((strengths > _LEAST_PEAK) & ~shapely.contains_xy(taken, centres_mm))[:_MOST_MISSED]:
        yield fitter.fit(centres_mm[[n]], fitter.expected * _turned(yaws_rad[[n]]))


def rectangle_of(shape: Shape) -> Floats:
    return box_to_quad([0, 0, *shape.sides_mm, 0])


def _turned(yaws_rad: Floats) -> Floats:
    return directions(yaws_rad[:, None] + np.array([0, np.pi / 2]))


class _Fitter:
    """One class in one image. ``expected`` is its scale on the ground when it stands on the table."""

    def __init__(self, image: Rgb, view: View, shape: Shape) -> None:
        self._image, self._view, self._shape = image, view, shape
        self._own, self._along = _pieces(shape)
        self.size_mm = float(np.linalg.norm(shape.sides_mm)) / 2
        self.expected = view.position_mm[2] / max(view.position_mm[2] - shape.height_mm, 1)

    def places_in(self, edges: EdgeMap) -> tuple[Floats, Floats, Floats]:
        return edges.places(self._own[::2] * self.expected, self._along[::2], self._shape.outline_symmetry)

    def merit(self, support: ArrayLike, strength: ArrayLike, scale: ArrayLike) -> Floats:
        misfit = np.abs(np.divide(scale, self.expected) - 1) / _SAME_SIZE
        return np.asarray(support + _TIE * np.asarray(strength) - _OTHER_SIZE * np.minimum(misfit, 1) ** 2)

    def fit(self, centres_mm: Floats, axes: Floats, windows: tuple[float, ...] = _WINDOWS) -> OutlineFit:
        """The best that is reached from several starts."""
        points, along, normals = self._laid(centres_mm, axes)
        profiles = Profiles.across(self._image, self._view, points, along, normals)
        first = self._best(centres_mm, axes, strengths_of(profiles.contrasts), profiles.offsets_mm, windows)
        coloured = np.average(profiles.shading**2, weights=profiles.contrasts + 1e-9) < _MOST_SHADING
        return self._with_walls(first, profiles.offsets_mm[-1]) if coloured else first

    def _with_walls(self, fit: OutlineFit, reach_mm: float) -> OutlineFit:
        """A wall that has its top's hue differs more from the table than from the top, and draws the outline outwards.

        So beside a narrow wall, a change of hue is taken for the wall's foot, if the outline then fits better.
        """
        (points,), (along,), (normals,) = self._laid(fit.centre_mm[None], fit.axes[None])
        walls_mm = ((self._view.position_mm[:2] - points) * normals).sum(axis=1) * (1 - 1 / self.expected)
        walls_mm *= (walls_mm > _NARROW[0] * reach_mm) & (walls_mm < _NARROW[1] * reach_mm)
        if not walls_mm.any():
            return fit
        both = np.array([points, points + walls_mm[:, None] * normals])
        profiles = Profiles.across(self._image, self._view, both, along, normals)
        (top, foot), (top_share, foot_share) = profiles.contrasts, profiles.shading**2
        strengths = strengths_of(top * top_share + foot * (1 - foot_share))[None]
        starts = fit.centre_mm[None], fit.axes[None]
        other = self._best(*starts, strengths, profiles.offsets_mm, _WINDOWS, -walls_mm[None] / 2)
        misfits = [abs(e.scale / self.expected - 1) * self.size_mm + e.distortion_mm(self._shape) for e in (fit, other)]
        return other if misfits[1] < misfits[0] and other.support > fit.support - _OTHER_SIZE else fit

    def _laid(self, centres_mm: Floats, axes: Floats) -> tuple[Floats, Floats, Floats]:
        """For each start, the pieces' middles, their runs and their outward normals."""
        along = self._along @ axes
        normals = along[..., ::-1] * (1, -1) / np.linalg.norm(along, axis=-1, keepdims=True)
        return self._own @ axes + centres_mm[:, None], along, normals

    def _best(
        self,
        centres_mm: Floats,
        axes: Floats,
        strengths: Floats,
        offsets_mm: Floats,
        windows: tuple[float, ...],
        moved: Floats | None = None,
    ) -> OutlineFit:
        """``strengths`` are across the pieces as each start lays them, and ``moved`` is where they first look."""
        size_mm, (points, _, normals) = self.size_mm, self._laid(centres_mm, axes)
        # How far each piece moves along its normal, for a change of the centre and of the four numbers of the axes.
        free = np.dstack([normals, (self._own[:, :, None] * normals[:, :, None]).reshape(len(axes), -1, 4) / size_mm])
        rigid, held = free @ _RIGID, ((points - centres_mm[:, None]) * normals).sum(axis=-1)  # a turn and one scale
        start = np.column_stack([np.zeros_like(centres_mm), axes.reshape(-1, 4) * size_mm / 2]) @ _RIGID
        found, moved = _settle(rigid, start, held, 0 * held if moved is None else moved, strengths, offsets_mm, windows)
        at_edge, scales = _at_edge(moved, strengths, offsets_mm), np.hypot(*found[:, 2:].T) / size_mm
        n = int(self.merit(np.mean(at_edge > _SEEN, axis=1), at_edge.mean(axis=1), scales).argmax())
        free, rigid, held, strengths, found, moved = (e[[n]] for e in (free, rigid, held, strengths, found, moved))
        if 1 + _SAME_SIZE / 2 < (larger := self.expected / scales[n]) < _MOST_CHAMFER:
            # A chamfer has two edges, and the inner one is often the stronger. The outer counts if it goes all round.
            start = found * (1, 1, larger, larger)
            outer = _settle(rigid, start, held, _times(rigid, start) - held, strengths, offsets_mm, _NEAR_WINDOWS)
            if np.mean(_at_edge(outer[1], strengths, offsets_mm) > _SEEN) >= _ALL_ROUND:
                found, moved = outer
        loose, _ = _settle(free, found @ _RIGID.T, held, moved, strengths, offsets_mm, _NEAR_WINDOWS)
        (x, y, a, b), (at_edge,) = found[0].tolist(), _at_edge(moved, strengths, offsets_mm)
        return OutlineFit(
            centres_mm[n] + (x, y),
            float(np.arctan2(b, a)),
            float(np.hypot(a, b) / size_mm),
            loose[0, 2:].reshape(2, 2) / size_mm,
            float(at_edge.mean()),
            float(_holds(at_edge, normals[n]).min()),
            points[n] + moved[0, :, None] * normals[n],
            at_edge > _SEEN,
        )


def _holds(at_edge: Floats, normals: Floats) -> Floats:
    """For each of some directions, the mean strength of the side that faces it, or of the opposite one if stronger."""
    facing = np.maximum(directions(np.arctan2(*normals[0, ::-1]) + np.arange(8) * np.pi / 4) @ normals.T, 0) ** 4
    return np.asarray((facing @ at_edge / np.maximum(facing.sum(axis=1), 1e-9)).reshape(2, 4).max(axis=0))


def _at_edge(moved: Floats, strengths: Floats, offsets_mm: Floats) -> Floats:
    """Each piece's strength where the outline now lies."""
    near = np.abs(offsets_mm - moved[..., None]) <= _AT_EDGE * offsets_mm[-1]
    return np.asarray((strengths * near).max(axis=-1))


def _times(matrices: Floats, vectors: Floats) -> Floats:
    return np.asarray((matrices @ vectors[..., None])[..., 0])


def _settle(
    rates: Floats,
    values: Floats,
    held: Floats,
    moved: Floats,
    strengths: Floats,
    offsets_mm: Floats,
    windows: tuple[float, ...],
) -> tuple[Floats, Floats]:
    """Least squares on where each piece sees its edge, within a window that narrows. Also gives each piece's offset."""
    squares, ridge = strengths**2, _RIDGE * np.eye(values.shape[1])
    for window in windows:
        weights = squares * np.exp((offsets_mm - moved[..., None]) ** 2 * (-0.5 / (window * offsets_mm[-1]) ** 2))
        weighted = rates.swapaxes(1, 2) * np.sqrt(weights.max(axis=-1))[:, None]
        gaps = weights @ offsets_mm / (weights.sum(axis=-1) + 1e-9) + held - _times(rates, values)
        values = values + np.linalg.solve(weighted @ rates + ridge, weighted @ gaps[..., None])[..., 0]
        moved = _times(rates, values) - held
    return values, moved


@cache
def _pieces(shape: Shape) -> tuple[Floats, Floats]:
    """The middle of each piece of an outline, and the vector from its start to its end."""
    corners = np.array(shape.outline_mm)
    sides = np.roll(corners, -1, axis=0) - corners
    lengths = np.linalg.norm(sides, axis=1)
    counts = np.ceil(lengths / lengths.sum() * _PIECES - 1e-6).astype(int)
    side = np.repeat(np.arange(len(counts)), counts)
    place = (np.arange(len(side)) - (np.cumsum(counts) - counts)[side] + 0.5) / counts[side] - 0.5
    return corners[side] + sides[side] * (0.5 + _SIDE_SHARE * place)[:, None], sides[side] * _SIDE_SHARE / counts[
        side, None
    ]
