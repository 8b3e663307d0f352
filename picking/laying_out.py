"""From one view or two to a layout."""

from collections.abc import Iterable
from functools import partial

import numpy as np
import shapely

from woodencube.detection.known_parts import Shape
from woodencube.detection.runtime.detections import SURE
from woodencube.picking.ground import HALO
from woodencube.picking.layout import TOUCHING_MM, UNDER, Layout, Obstacle, silhouette_of
from woodencube.picking.locating import Located, locate, refusal_of
from woodencube.picking.observation import LIKELY, Candidate, Observation
from woodencube.picking.obstacles import add_detections, hiding, missed_outlines, seen_only_by, top_of_stranger
from woodencube.picking.refusals import Refusal, Why
from woodencube.picking.survey import Survey
from woodencube.picking.vetting import refuse_crossed, refuse_leaning, refuse_overhung, sign_of_cover

_AROUND_MM = 80  # how far round the detections the table is looked at
_MOST_SHIFT_MM = 2.5  # between two views of the table; more means that the poses or the table's height are wrong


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
        silhouette = silhouette_of(first, part)
        beside = (e for e in placed if e.score >= SURE and (e.box & silhouette).area < UNDER * silhouette.area)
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
        if isinstance(found, Located) and (sign := sign_of_cover(found, candidate, first, survey)):
            found = Refusal(found.name, found.score, found.centre_mm, Why.COVERED, sign)
        if isinstance(found, Located):
            layout.parts += [found] * (not any(found.is_where(each) for each in layout.parts))
        else:
            layout.refusals += [found] if found else []
            unlocated += [candidate] * candidate.placed
    if layout.parts:
        explained = add_detections(layout, survey, unlocated, examined=not only)
        if not second:
            layout.obstacles += missed_outlines(layout, survey.grid, shapes)
        elif not strict:
            layout.obstacles += seen_only_by(second, layout)
        strangers, cells, hidden = survey.strangers(explained, *(hiding(layout, second) if second else ([], [])))
        # Near a raised part, the second view shows that part, and not what the first shows.
        cells &= ~survey.grid.mask([silhouette_of(first, each) for each in layout.parts if each.base_mm], 2 * HALO)
        for each in strangers:
            measure = partial(top_of_stranger, each, layout, partial(survey.highest_mm, each, cells))
            search = partial(survey.shown_mm, each, ~explained)
            cut = any(each.dwithin(view.field.boundary, TOUCHING_MM) for view in (first, second or first))
            layout.obstacles.append(Obstacle(each, Why.UNKNOWN, measure, on_ground=True, search=search, cut=cut))
        refuse_crossed(layout, survey)
        if second:
            refuse_overhung(layout)
        layout.obstacles += [Obstacle(each, Why.UNSEEN, on_ground=True) for each in hidden if strict]
        refuse_leaning(layout, strict=strict)
    return layout
