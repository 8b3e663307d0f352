"""What the gripper keeps clear of besides the located parts, and how high each thing may be."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
import shapely

from woodencube.detection.known_parts import Shape
from woodencube.detection.runtime.detections import SURE
from woodencube.geometry.arrays import Bools
from woodencube.picking.grid import Grid
from woodencube.picking.ground import HALO
from woodencube.picking.layout import BOX_ERROR_MM, TOUCHING_MM, UNDER, Layout, Obstacle, silhouette_of, top_on_ground
from woodencube.picking.locating import Located
from woodencube.picking.observation import LIKELY, Candidate, Observation
from woodencube.picking.outline_fit import WHOLE, find_outlines, rectangle_of
from woodencube.picking.outline_search import EdgeMap
from woodencube.picking.refusals import Why
from woodencube.picking.survey import Survey

_BY_SIZE_ERROR_MM = 5.0  # of the height that a detection's size suggests
_EXPLAINED = 0.75  # an unsure detection with this much of it on located parts shows nothing else
_MISSED_SUPPORT, _MOST_SHARED = 0.5, 0.05  # of an outline with no detection, and the share of it on located parts
_UNDERNEATH = 0.3  # of a raised part's length, by which what it stands on may stick out unnoticed
_SCRAP = 0.25  # of a raised part's area
_CLEARLY_HIGHER_MM = 12.0  # for an upper bound, which has the error of two views in it
_HIGHEST = 3  # times its class's height, for a detection that looks too large


def add_detections(layout: Layout, survey: Survey, unlocated: list[Candidate], *, examined: bool) -> Bools:
    """Make obstacles of the detections that were not located. Returns the cells that all detections account for.

    Unless they have been ``examined``, the sure ones keep their whole boxes.
    """
    first, grid = layout.observation, survey.grid
    silhouettes = [silhouette_of(first, part) for part in layout.parts]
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


def hiding(layout: Layout, second: Observation) -> tuple[list[shapely.Geometry], list[shapely.Geometry]]:
    """What covers the table in the second view: the located parts, and the detections that are none of them."""
    boxes = [
        shapely.Polygon(second.on_ground(each.to_table(rectangle_of(each.shape)), each.top_mm)) for each in layout.parts
    ]
    return [silhouette_of(second, part) for part in layout.parts], [
        second.rough_silhouette(each)
        for each in second.candidates
        if each.placed and each.score >= LIKELY
        if shapely.area(shapely.intersection(each.box, boxes)).max() < _EXPLAINED * each.box.area
    ]


def missed_outlines(layout: Layout, grid: Grid, shapes: list[Shape]) -> list[Obstacle]:
    """Outlines of known classes that no detection covers. One image shows a part of the table's colour no other way."""
    first, found = layout.observation, []
    tops = [top_on_ground(first, each) for each in layout.parts]
    taken, edges = (
        shapely.union_all(tops),
        EdgeMap(grid, *first.reduced, grid.mask([silhouette_of(first, each) for each in layout.parts], HALO // 2)),
    )
    for shape in dict.fromkeys(shapes):
        for fit in find_outlines(*first.picture, edges, shape, taken):
            top = shapely.Polygon(fit.outline_mm(shape)).buffer(0)
            if fit.support >= _MISSED_SUPPORT and top.intersection(taken).area < _MOST_SHARED * top.area:
                footprint = shapely.transform(top, partial(first.lifted, z_mm=shape.height_mm))
                found.append(Obstacle(footprint, Why.UNKNOWN))
                taken |= top
    return found


def seen_only_by(second: Observation, layout: Layout) -> list[Obstacle]:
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
        if part.base_mm and part.footprint.intersection(footprint).area > UNDER * part.footprint.area:
            return part.base_mm
    return measure()


def top_of_stranger(stranger: shapely.Geometry, layout: Layout, measure: Callable[[], float]) -> float:
    """What adjoins a detection may be a piece of it that its box has missed.

    A scrap that sticks out from under a raised part is what that part stands on, unless it is clearly higher.
    """
    adjoining = (each.top_mm for each in layout.obstacles if each.box and each.box.dwithin(stranger, TOUCHING_MM))
    top_mm = max([measure(), *(each for each in adjoining if each < np.inf)])
    for part in (each for each in layout.parts if each.base_mm and stranger.area < _SCRAP * each.footprint.area):
        gap_mm = silhouette_of(layout.observation, part).distance(stranger)
        unmeasured = top_mm == np.inf and gap_mm < _UNDERNEATH * part.shape.sides_mm.max()
        if unmeasured or (gap_mm < TOUCHING_MM and 0 < top_mm - part.base_mm < _CLEARLY_HIGHER_MM):
            return part.base_mm
    return top_mm


def _footprint(observation: Observation, candidate: Candidate) -> shapely.Geometry:
    """Where a detection may stand: under its box, at any height from its class's to that which its size suggests."""
    shape = candidate.shape
    heights_mm = [shape.height_mm, _by_size_mm(observation, candidate)] if shape else [0, observation.eye_mm[2] / 5]
    corners_mm = np.concatenate([observation.lifted(candidate.quad_mm, z_mm) for z_mm in heights_mm])
    return shapely.multipoints(corners_mm).convex_hull.buffer(BOX_ERROR_MM, join_style="mitre")


def _fitted_footprint(observation: Observation, candidate: Candidate) -> shapely.Geometry:
    """Of a sure detection's outline, as far as the image shows it. Its thin tips would pass for table."""
    shape, fit = candidate.shape, candidate.fit if candidate.score >= SURE else None
    if not shape or not fit or fit.support < _MISSED_SUPPORT:
        return shapely.Polygon()
    top_mm = fit.outline_mm(shape)
    return shapely.Polygon(observation.lifted(top_mm, _by_size_mm(observation, candidate))).buffer(BOX_ERROR_MM)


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
