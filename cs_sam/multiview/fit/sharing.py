"""Giving the members of a kind one shape, so that none keeps a line of its grain or of its chamfer for an edge."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import shapely

from woodencube.cs_sam.multiview.find.reconstruction import Reconstruction
from woodencube.cs_sam.multiview.find.selection import kinds_of
from woodencube.cs_sam.multiview.fit.hypotheses import lifted
from woodencube.cs_sam.multiview.prisms import Prism
from woodencube.geometry.arrays import Floats
from woodencube.geometry.boxes import box_to_quad

_LEAST_MEMBERS, _MOST_TESTED = 3, 6  # for a median to mean something, and those on which a size is tried
_OBLONG = 0.975  # of its least rectangle
_SMEARED, _FLUSH_MM = 0.85, 1.5  # of the edge score of the others of its kind; and the widest seam
_ODD = 0.012  # of the width
_STATED_HEIGHT = np.array([0.985, 1.03])  # of the edge
_TRIED_PERCENTILES = [10, 50, 90]  # of the stated cubes' fitted sizes: a small, the usual and a large one


def share_shapes(reconstruction: Reconstruction) -> None:
    """Oblong kinds take their median size. Stated cubes take the size at which their tops show best."""
    shapes = {}
    for kind in kinds_of(reconstruction.prisms):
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
                size_mm = max(
                    sizes_mm,
                    key=lambda each: _total_edge_score(reconstruction, members[:_MOST_TESTED], each, height_mm),
                )
        for each, own_mm in zip(members, sides_mm, strict=True):
            if max(*np.abs(own_mm - size_mm), abs(each.height_mm - height_mm) / 2) > _ODD * size_mm[0] / (
                1 + bool(edge_mm)
            ):
                shapes[each] = _resized(reconstruction, each, size_mm, height_mm)
        usual = np.median([each.edge_score for each in members])
        for each in (each for each in members if each.edge_score < _SMEARED * usual):
            shapes[each] = reconstruction.at_majority_place(_resized(reconstruction, each, size_mm, height_mm))
    polygons = [each.polygon for each in reconstruction.prisms]
    firsts, seconds = (
        shapely.STRtree(polygons).query(polygons, "dwithin", _FLUSH_MM) if polygons else np.empty((2, 0), int)
    )
    for index in set(firsts[firsts != seconds].tolist()):  # it was snapped before its neighbour was known
        shapes.setdefault(reconstruction.prisms[index], reconstruction.prisms[index])
    reconstruction.reshape(shapes)


def _total_edge_score(
    reconstruction: Reconstruction, members: Sequence[Prism], size_mm: Floats, height_mm: float
) -> float:
    return sum(
        reconstruction.refitted(_resized(reconstruction, each, size_mm, height_mm)).edge_score for each in members
    )


def _resized(reconstruction: Reconstruction, prism: Prism, size_mm: Floats, height_mm: float) -> Prism:
    corners = box_to_quad([*prism.box[:2], *size_mm[prism.box[2:4].argsort()], prism.box[4]])
    return lifted(
        replace(prism, corners=corners, yaw_rad=float(prism.box[4]), rigid=True),
        float(prism.base_mm + height_mm),
        reconstruction.images,
    )
