"""All that stands on the table, as one view or two show it: the located parts, and everything else to keep clear of."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property, partial

import numpy as np
import shapely

from woodencube.detection.known_parts import Shape
from woodencube.detection.runtime.detections import SURE
from woodencube.geometry.arrays import Bools, Floats
from woodencube.picking.grid import Grid
from woodencube.picking.ground import HALO
from woodencube.picking.locating import Located, locate, refusal_of
from woodencube.picking.observation import LIKELY, Candidate, Observation
from woodencube.picking.outline_fit import WHOLE, find_outlines, rectangle_of
from woodencube.picking.outline_search import EdgeMap
from woodencube.picking.refusals import Refusal, Why
from woodencube.picking.survey import Survey
from woodencube.picking.walls import leans

BASELINE = 0.065, 0.135, 0.45
"""The least, the best and the most that two views are apart, as shares of the camera's height."""
WIDE_BASELINE = 0.28
"""From which edges alone measure the height of a part that stands on another."""
_AROUND_MM = 80  # how far round the detections the table is looked at
_MOST_SHIFT_MM = 2.5  # between two views of the table; more means that the poses or the table's height are wrong
_BOX_ERROR_MM = 1.0  # of a detection whose outline was not fitted
_BY_SIZE_ERROR_MM = 5.0  # of the height that a detection's size suggests
_EXPLAINED = 0.75  # an unsure detection with this much of it on located parts shows nothing else
_UNDER = 0.3  # of a stacked part's footprint: what shares this much of it lies under it
_MISSED_SUPPORT, _MOST_SHARED = 0.5, 0.05  # of an outline with no detection, and the share of it on located parts
_MOST_MOTLEY = 0.12  # of a top, that may have another hue beyond what its class has
_MOST_MOTLEY_RIM = 0.025  # the same for the rim of a flat or plain part whose outline is broken
_FLAT = 0.3  # of a part's width. Whatever stands on a neighbour can jut out over one that is lower
_JUTTING, _MOST_MOTLEY_THERE = 0.02, 0.4  # the same for the part of a top that another detection's box covers
_UNBROKEN = 0.97  # the support of an outline that nothing crosses
_UNDERNEATH = 0.3  # of a raised part's length, by which what it stands on may stick out unnoticed
_SCRAP = 0.25  # of a raised part's area
_TOUCHING_MM = 8.0  # nothing is looked for nearer to a part than about half of this
_CLEARLY_HIGHER_MM = 12.0  # for an upper bound, which has the error of two views in it
_LEAN = 0.2  # of its height, by which a part that leans may reach beyond its top
_BEYOND_THE_BORDER = 1.5  # times the height that is seen of a thing that the border cuts
_HIGHEST = 3  # times its class's height, for a detection that looks too large


@dataclass(frozen=True, eq=False)
class Obstacle:
    """With ``on_ground``, the polygon is a silhouette in ground coordinates, and otherwise it is a footprint."""

    polygon: shapely.Geometry
    why: Why
    measure: Callable[[], float] = lambda: np.inf
    on_ground: bool = False
    by_size_mm: float = 0
    """How high a detection's size says that it is."""
    search: Callable[[], float] = lambda: 0
    """For the highest surface that two views show on it."""
    underside: tuple[shapely.Geometry, float] | None = None
    """A detection's outline, and the most that its base can be at."""
    box: shapely.Geometry | None = None
    """A detection's, in ground coordinates. The higher its top is, the nearer to the camera it stands."""
    raised_top: shapely.Geometry | None = None
    """The top of a detection that is not shown to stand on the table, in ground coordinates."""
    cut: bool = False
    """By an image's border, beyond which its top may be."""

    @cached_property
    def top_mm(self) -> float:
        """Measured only when it matters, which is seldom."""
        return self.measure()

    @cached_property
    def likely_top_mm(self) -> float:
        """For the gripper's body. Few things reach up to it, so a whole one whose height is not known counts as low."""
        seen_mm = self.by_size_mm if self.top_mm == np.inf else self.top_mm
        if self.top_mm == np.inf or self.on_ground:  # It may be several things.
            seen_mm = max(seen_mm, self.search())
        if self.cut and self.top_mm == np.inf and seen_mm > self.by_size_mm:
            return np.inf
        return seen_mm * (_BEYOND_THE_BORDER if self.cut else 1)


@dataclass(eq=False)
class Layout:
    observation: Observation
    parts: list[Located] = field(default_factory=list)
    refusals: list[Refusal] = field(default_factory=list)
    obstacles: list[Obstacle] = field(default_factory=list)
    survey: Survey | None = None


def second_view_for(eye_mm: Floats, others_mm: Iterable[Floats]) -> list[int]:
    """Of other places of the camera, those that can serve for a second view, the best first."""
    least, best, most = BASELINE
    costs = {}
    for index, other_mm in enumerate(others_mm):
        across, up = (float(np.linalg.norm(each)) / max(eye_mm[2], 1) for each in np.split(other_mm - eye_mm, [2]))
        if least <= across <= most and up <= most:
            costs[index] = abs(np.log(across / best)) + up
    return sorted(costs, key=costs.__getitem__)


def lay_out(
    first: Observation,
    second: Observation | None,
    shapes: Iterable[Shape],
    *,
    strict: bool = False,
    only: Candidate | None = None,
) -> Layout:
    """With ``strict``, ground that the second view does not show counts as unseen.

    With ``only``, the table is looked at round that detection alone, and all the others are obstacles. That is quick.
    """
    layout, shapes = Layout(first), list(shapes)
    placed = [each for each in first.candidates if each.placed]
    corners_mm = np.reshape([each.quad_mm for each in ([only] if only else placed)], (-1, 2))
    region = shapely.multipoints(corners_mm).envelope.buffer(_AROUND_MM, quad_segs=1) & first.field
    if first.viewpoint.fault or region.is_empty:
        why = (Why.CALIBRATION, first.viewpoint.fault) if first.viewpoint.fault else (Why.NOT_DOWN, "")
        layout.refusals = [Refusal(each.name, each.score, each.quad_mm[0], *why) for each in first.candidates]
        return layout
    if strict and not second:
        layout.refusals = [refusal_of(each, first, Why.UNCONFIRMED) for each in first.candidates]
        return layout

    layout.survey = survey = Survey(first, second, region)
    if survey.parallax and (shift_mm := np.linalg.norm(survey.parallax.shift_mm)) > _MOST_SHIFT_MM:
        detail = f"two views show the table {shift_mm:.1f} mm apart, so it has moved or a pose is wrong"
        layout.refusals = [Refusal(e.name, e.score, e.quad_mm[0], Why.CALIBRATION, detail) for e in first.candidates]
        return layout

    def bare(part: Located) -> bool:
        silhouette = _silhouette(first, part)
        beside = (e for e in placed if e.score >= SURE and (e.box & silhouette).area < _UNDER * silhouette.area)
        return survey.is_bare_round(silhouette, map(first.rough_silhouette, beside))

    unlocated = []
    for candidate in first.candidates:
        if candidate.placed and (
            not region.intersects(candidate.box) or survey.is_table(candidate) or candidate.is_grain
        ):
            continue
        found = None
        if only in (None, candidate) and candidate.proven_score >= LIKELY:
            found = locate(candidate, first, survey.parallax, shapes, bare)
        if isinstance(found, Located) and (sign := _sign_of_cover(found, candidate, first, survey)):
            found = Refusal(found.name, found.score, found.centre_mm, Why.COVERED, sign)
        if isinstance(found, Located):
            layout.parts += [found] * (not any(found.is_where(each) for each in layout.parts))
        else:
            layout.refusals += [found] if found else []
            unlocated += [candidate] * candidate.placed
    if layout.parts:
        explained = _add_detections(layout, survey, unlocated, examined=not only)
        if not second:
            layout.obstacles += _missed(layout, survey.grid, shapes)
        elif not strict:
            layout.obstacles += _seen_only_by(second, layout)
        strangers, cells, hidden = survey.strangers(explained, *(_hiding(layout, second) if second else ([], [])))
        # Near a raised part, the second view shows that part, and not what the first shows.
        cells &= ~survey.grid.mask([_silhouette(first, each) for each in layout.parts if each.base_mm], 2 * HALO)
        for each in strangers:
            measure = partial(_top_of_stranger, each, layout, partial(survey.highest_mm, each, cells))
            search = partial(survey.shown_mm, each, ~explained)
            cut = any(each.dwithin(view.field.boundary, _TOUCHING_MM) for view in (first, second or first))
            layout.obstacles.append(Obstacle(each, Why.UNKNOWN, measure, on_ground=True, search=search, cut=cut))
        _refuse_crossed(layout, survey)
        if second:
            _refuse_overhung(layout)
        layout.obstacles += [Obstacle(each, Why.UNSEEN, on_ground=True) for each in hidden if strict]
        _refuse_leaning(layout, strict=strict)
    return layout


def _sign_of_cover(part: Located, own: Candidate, first: Observation, survey: Survey) -> str | None:
    """Of something on a part that may have no detection."""
    if _is_motley(part, own, first, survey):
        return "its top has two colours"
    flat = part.shape.height_mm < _FLAT * part.shape.sides_mm.min()
    plain = part.shape.motley_share + _MOST_MOTLEY < 0.5
    broken = part.support < (1 if plain else _UNBROKEN if flat else 0)
    if broken and survey.motley_rim_share(_top(first, part)) > _MOST_MOTLEY_RIM:
        return "something of another colour crosses its edge"
    if survey.parallax and survey.parallax.carries(_top(first, part), part.top_mm):
        return "two views show something higher"
    return None


def _is_motley(part: Located, own: Candidate, first: Observation, survey: Survey) -> bool:
    """Something thin that lies on a part, or that juts out over it, shows in no other way."""
    top, usual = _top(first, part), part.shape.motley_share
    if usual + _MOST_MOTLEY >= 0.5:
        return False
    others = (each.box for each in first.candidates if each is not own and each.placed and each.score >= LIKELY)
    over = (each for each in others if _JUTTING * top.area < (each & top).area < top.area / 2)
    return survey.motley_share(top) > usual + _MOST_MOTLEY or any(
        survey.motley_share(top, each) > usual + _MOST_MOTLEY_THERE for each in over
    )


def _top(observation: Observation, part: Located) -> shapely.Geometry:
    return shapely.transform(part.footprint, partial(observation.on_ground, z_mm=part.top_mm))


def _refuse_crossed(layout: Layout, survey: Survey) -> None:
    """What lies on a part and has its colour may show only where it sticks out, and breaks the part's outline."""
    strangers = [each for each in layout.obstacles if each.on_ground]
    for part in [each for each in layout.parts if each.support < _UNBROKEN]:
        top = _top(layout.observation, part)
        touching = (each for each in strangers if each.polygon.dwithin(top, _TOUCHING_MM))
        if any(survey.has_colour_of(each.polygon, top) and each.top_mm > part.top_mm for each in touching):
            _refuse(layout, part, Why.COVERED, "something of its colour crosses its edge")


def _refuse_overhung(layout: Layout) -> None:
    """A detection that may lie on a neighbour can jut out over whatever it seems to touch."""
    for part in list(layout.parts):
        top = _top(layout.observation, part)
        near = (e for e in layout.obstacles if e.raised_top and e.raised_top.dwithin(top, _BOX_ERROR_MM))
        if any(each.top_mm > part.top_mm for each in near):
            _refuse(layout, part, Why.COVERED, "something may jut out over its edge")


def _refuse(layout: Layout, part: Located, why: Why, detail: str = "") -> None:
    layout.parts.remove(part)
    layout.refusals.append(Refusal(part.name, part.score, part.centre_mm, why, detail))
    layout.obstacles.append(Obstacle(part.footprint.buffer(_LEAN * part.top_mm), Why.NEIGHBOUR))


def _refuse_leaning(layout: Layout, *, strict: bool) -> None:
    """Of the parts that no second view has shown to be level. With ``strict``, unconfirmed ones get no grasp anyway."""
    first = layout.observation
    if doubted := [each for each in layout.parts if not each.level and (each.confirmed or not strict)]:
        silhouettes = {part: _silhouette(first, part) for part in layout.parts}
        things = [each.polygon for each in layout.obstacles if each.why == Why.UNKNOWN]
        things += [first.rough_silhouette(each) for each in first.candidates if each.placed and not each.is_grain]
        for part in doubted:
            others = [each for other, each in silhouettes.items() if other is not part]
            if leans(part, first, others + things):
                _refuse(layout, part, Why.LEANS)


def _add_detections(layout: Layout, survey: Survey, unlocated: list[Candidate], *, examined: bool) -> Bools:
    """Make obstacles of the detections that were not located. Returns the cells that all detections account for.

    Unless they have been ``examined``, the sure ones keep their whole boxes.
    """
    first, grid = layout.observation, survey.grid
    silhouettes = [_silhouette(first, part) for part in layout.parts]
    located, unknown = shapely.union_all(silhouettes), ~grid.mask(silhouettes, HALO)
    for candidate in unlocated:
        box = candidate.box
        if not survey.parallax and candidate.is_gap(located):
            continue
        if candidate.score >= SURE or not (
            box.intersection(located).area >= _EXPLAINED * box.area or survey.is_table(candidate, unknown)
        ):
            # Its box may be poor, and nothing else is looked for this near it.
            footprint = _footprint(first, candidate).buffer(HALO * grid.cell_mm, quad_segs=2)
            measure = partial(survey.highest_mm, box.buffer(grid.cell_mm), unknown)
            measure = partial(_top_of, footprint, layout.parts, measure)
            silhouettes.append(first.rough_silhouette(candidate))
            by_size_mm, search = _by_size_mm(first, candidate), partial(survey.shown_mm, silhouettes[-1], unknown)
            polygon, fitted, shape = footprint, _fitted_footprint(first, candidate), candidate.shape
            if examined or candidate.score < SURE:
                polygon = survey.less_table(footprint) | fitted & footprint
            underside = (fitted, by_size_mm - shape.height_mm + _BY_SIZE_ERROR_MM) if shape else None
            obstacle = Obstacle(polygon, Why.NEIGHBOUR, measure, by_size_mm=by_size_mm, search=search, box=box)
            raised_top = _raised_top(first, candidate)
            layout.obstacles.append(replace(obstacle, underside=underside, raised_top=raised_top, cut=candidate.cut))
            if shape and candidate.score >= SURE and by_size_mm > 1.5 * shape.height_mm:
                layout.obstacles += _underneath(footprint, shape, by_size_mm - shape.height_mm, survey)
    for part in layout.parts:
        if part.base_mm:
            layout.obstacles += _underneath(part.footprint, part.shape, part.base_mm, survey)
    return grid.mask(silhouettes, HALO)


def _underneath(footprint: shapely.Geometry, shape: Shape, base_mm: float, survey: Survey) -> list[Obstacle]:
    """What a raised part stands on is mostly hidden. It may be anywhere near that two views do not show as table."""
    around = footprint.buffer(_UNDERNEATH * shape.sides_mm.max(), quad_segs=2)
    return [Obstacle(survey.less_table(around), Why.NEIGHBOUR, lambda: base_mm)] if survey.parallax else []


def _hiding(layout: Layout, second: Observation) -> tuple[list[shapely.Geometry], list[shapely.Geometry]]:
    """What covers the table in the second view: the located parts, and the detections that are none of them."""
    boxes = [
        shapely.Polygon(second.on_ground(each.to_table(rectangle_of(each.shape)), each.top_mm)) for each in layout.parts
    ]
    return [_silhouette(second, part) for part in layout.parts], [
        second.rough_silhouette(each)
        for each in second.candidates
        if each.placed and each.score >= LIKELY
        if shapely.area(shapely.intersection(each.box, boxes)).max() < _EXPLAINED * each.box.area
    ]


def _missed(layout: Layout, grid: Grid, shapes: list[Shape]) -> list[Obstacle]:
    """Outlines of known classes that no detection covers. One image shows a part of the table's colour no other way."""
    first, found = layout.observation, []
    tops = [_top(first, each) for each in layout.parts]
    taken, edges = (
        shapely.union_all(tops),
        EdgeMap(grid, *first.reduced, grid.mask([_silhouette(first, each) for each in layout.parts], HALO // 2)),
    )
    for shape in dict.fromkeys(shapes):
        for fit in find_outlines(*first.picture, edges, shape, taken):
            top = shapely.Polygon(fit.outline_mm(shape)).buffer(0)
            if fit.support >= _MISSED_SUPPORT and top.intersection(taken).area < _MOST_SHARED * top.area:
                footprint = shapely.transform(top, partial(first.lifted, z_mm=shape.height_mm))
                found.append(Obstacle(footprint, Why.UNKNOWN))
                taken |= top
    return found


def _seen_only_by(second: Observation, layout: Layout) -> list[Obstacle]:
    """Detections of the second view where the first has nothing."""
    footprints = [
        *(shapely.Polygon(each.to_table(rectangle_of(each.shape))) for each in layout.parts),
        *(each.polygon for each in layout.obstacles),
    ]
    taken, found = shapely.union_all(footprints).buffer(HALO), []
    for candidate in second.candidates:
        if candidate.score >= LIKELY and candidate.shape and candidate.placed:
            footprint = _footprint(second, candidate)
            if footprint.intersection(taken).area < _EXPLAINED * footprint.area:
                found.append(
                    Obstacle(footprint, Why.NEIGHBOUR, partial(_top_of, footprint, layout.parts, lambda: np.inf))
                )
    return found


def _top_of(footprint: shapely.Geometry, parts: list[Located], measure: Callable[[], float]) -> float:
    """The most that the top of a detection can be at, which was not located."""
    for part in parts:
        if part.base_mm and part.footprint.intersection(footprint).area > _UNDER * part.footprint.area:
            return part.base_mm
    return measure()


def _top_of_stranger(stranger: shapely.Geometry, layout: Layout, measure: Callable[[], float]) -> float:
    """What adjoins a detection may be a piece of it that its box has missed.

    A scrap that sticks out from under a raised part is what that part stands on, unless it is clearly higher.
    """
    adjoining = (each.top_mm for each in layout.obstacles if each.box and each.box.dwithin(stranger, _TOUCHING_MM))
    top_mm = max([measure(), *(each for each in adjoining if each < np.inf)])
    for part in (each for each in layout.parts if each.base_mm and stranger.area < _SCRAP * each.footprint.area):
        gap_mm = _silhouette(layout.observation, part).distance(stranger)
        unmeasured = top_mm == np.inf and gap_mm < _UNDERNEATH * part.shape.sides_mm.max()
        if unmeasured or (gap_mm < _TOUCHING_MM and 0 < top_mm - part.base_mm < _CLEARLY_HIGHER_MM):
            return part.base_mm
    return top_mm


def _footprint(observation: Observation, candidate: Candidate) -> shapely.Geometry:
    """Where a detection may stand: under its box, at any height from its class's to that which its size suggests."""
    shape = candidate.shape
    heights_mm = [shape.height_mm, _by_size_mm(observation, candidate)] if shape else [0, observation.eye_mm[2] / 5]
    corners_mm = np.concatenate([observation.lifted(candidate.quad_mm, z_mm) for z_mm in heights_mm])
    return shapely.multipoints(corners_mm).convex_hull.buffer(_BOX_ERROR_MM, join_style="mitre")


def _fitted_footprint(observation: Observation, candidate: Candidate) -> shapely.Geometry:
    """Of a sure detection's outline, as far as the image shows it. Its thin tips would pass for table."""
    shape, fit = candidate.shape, candidate.fit if candidate.score >= SURE else None
    if not shape or not fit or fit.support < _MISSED_SUPPORT:
        return shapely.Polygon()
    top_mm = fit.outline_mm(shape)
    return shapely.Polygon(observation.lifted(top_mm, _by_size_mm(observation, candidate))).buffer(_BOX_ERROR_MM)


def _raised_top(observation: Observation, candidate: Candidate) -> shapely.Geometry | None:
    shape, fit = candidate.shape, candidate.fit
    if candidate.score < LIKELY / 2 or not shape:
        return None
    if not fit or fit.support < WHOLE:
        return candidate.box
    if abs(observation.height_at(fit.scale) - shape.height_mm) < _CLEARLY_HIGHER_MM:
        return None
    return shapely.Polygon(fit.outline_mm(shape)).buffer(0)


def _by_size_mm(observation: Observation, candidate: Candidate) -> float:
    if not (shape := candidate.shape):
        return 0
    enlarged = 1 if candidate.cut else max(np.sqrt(candidate.box.area / shape.sides_mm.prod()), 1)
    return float(np.clip(observation.height_at(enlarged), shape.height_mm, _HIGHEST * shape.height_mm))


def _silhouette(observation: Observation, part: Located) -> shapely.Geometry:
    """A part's top and walls, in ground coordinates."""
    footprint = part.footprint
    ring_mm = shapely.get_coordinates(footprint)
    low, high = (observation.on_ground(ring_mm, z_mm) for z_mm in (part.base_mm, part.top_mm))
    if footprint.area > 0.98 * footprint.convex_hull.area:
        return shapely.multipoints(np.concatenate([low, high])).convex_hull
    walls = shapely.convex_hull(shapely.multipoints(np.stack([low[:-1], low[1:], high[:-1], high[1:]], axis=1)))
    return shapely.union_all([shapely.Polygon(high).buffer(0), *shapely.buffer(walls, 0.01, quad_segs=1)])
