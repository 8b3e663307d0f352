"""Giving the members of a kind one shape, so that none keeps a line of its grain or of its chamfer for an edge."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import shapely

from woodencube.cs_sam.multiview.find.selection import kinds_of
from woodencube.cs_sam.multiview.find.survey import Survey
from woodencube.cs_sam.multiview.fit.hypotheses import lifted
from woodencube.cs_sam.multiview.prisms import Prism
from woodencube.geometry.arrays import Floats
from woodencube.geometry.boxes import box_to_quad

_LEAST_MEMBERS, _JURY = 3, 6
_OBLONG = 0.975  # of its least rectangle
_SMEARED, _FLUSH_MM = 0.85, 1.5  # of the belief in the others of its kind; and the widest seam
_ODD = 0.012  # of the width
_STATED_HEIGHT = np.array([0.985, 1.03])  # of the edge
_TRIED_PERCENTILES = [10, 50, 90]  # of the stated cubes' fitted sizes: a small, the usual and a large one


def share_shapes(survey: Survey) -> None:
    """Oblong kinds take their median size. Stated cubes take the size at which their tops show best."""
    shapes = {}
    for kind in kinds_of(survey.prisms):
        members = [each for each in kind if each.area_mm2 > _OBLONG * each.box[2:4].prod()]
        if len(members) < _LEAST_MEMBERS:
            continue
        sides_mm, height_mm = (
            np.sort([each.box[2:4] for each in members]),
            np.median([each.height_mm for each in members]),
        )
        size_mm = np.median(sides_mm, axis=0)
        if edge_mm := members[0].edge_mm:
            height_mm = np.clip(height_mm, *edge_mm * _STATED_HEIGHT)
            sizes_mm = np.percentile(sides_mm, _TRIED_PERCENTILES, axis=0)
            if np.ptp(sizes_mm) > _ODD * edge_mm:
                size_mm = max(sizes_mm, key=lambda each: _belief(survey, members[:_JURY], each, height_mm))
        for each, own_mm in zip(members, sides_mm, strict=True):
            if max(*np.abs(own_mm - size_mm), abs(each.height_mm - height_mm) / 2) > _ODD * size_mm[0] / (
                1 + bool(edge_mm)
            ):
                shapes[each] = _resized(survey, each, size_mm, height_mm)
        usual = np.median([each.belief for each in members])
        for each in (each for each in members if each.belief < _SMEARED * usual):
            shapes[each] = survey.unsmeared(_resized(survey, each, size_mm, height_mm))
    polygons = [each.polygon for each in survey.prisms]
    firsts, seconds = (
        shapely.STRtree(polygons).query(polygons, "dwithin", _FLUSH_MM) if polygons else np.empty((2, 0), int)
    )
    for index in set(firsts[firsts != seconds].tolist()):  # it was snapped before its neighbour was known
        shapes.setdefault(survey.prisms[index], survey.prisms[index])
    survey.reshape(shapes)


def _belief(survey: Survey, members: Sequence[Prism], size_mm: Floats, height_mm: float) -> float:
    return sum(survey.refitted(_resized(survey, each, size_mm, height_mm)).belief for each in members)


def _resized(survey: Survey, prism: Prism, size_mm: Floats, height_mm: float) -> Prism:
    corners = box_to_quad([*prism.box[:2], *size_mm[prism.box[2:4].argsort()], prism.box[4]])
    return lifted(
        replace(prism, corners=corners, yaw_rad=float(prism.box[4]), rigid=True),
        float(prism.base_mm + height_mm),
        survey.images,
    )
