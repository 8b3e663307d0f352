"""The prisms that one silhouette may show."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import shapely

from woodencube.cs_sam.multiview.find.silhouettes import Silhouette, largest_polygon
from woodencube.cs_sam.multiview.fit.outlines import DISC_SIDES, prisms_of, tidied
from woodencube.cs_sam.multiview.fit.photo_consistency import TEXTURED_TRUST, PhotoConsistency
from woodencube.cs_sam.multiview.fit.snapping import SNAP_VIEWS, likeliest_top_mm, snap, views_of
from woodencube.cs_sam.multiview.posed import PosedImage
from woodencube.cs_sam.multiview.prisms import HeightMap, Prism

_SIDE_FACE_PX = 4.0  # a narrower side face is within what snapping finds
_SAME_HEIGHT = 0.06  # of a height, and as many millimetres again
_PLAINLY_RIGHT, _NO_OTHER_HEIGHT = 0.86, 0.7  # qualities that no other outline, and no other height, will beat
_WORTH_ANOTHER_SNAP = 0.3  # a quality; below it, a guess is dropped
_UNSEEN = 0.3  # the share that is taken off the quality which edges do not bear out
_ALL_BUT = 1.1  # times the last guess's area: a good guess that is no larger ends the search
_COST_OF_A_SIDE = 0.012  # of quality: more sides fit more, whatever is there
_HEIGHT_FLOOR_MM = 10  # is added to a height for that, so that low tops have a tolerance too
_HIGHEST_TOP = 0.8  # of the camera's height; anything higher comes from a false match
_LEAST_TOP_SHARE = 0.15  # of a silhouette, that must be left when its side faces are taken away
_LEAST_WIDTH = 4  # times an outline's error; a narrower one has no shape to speak of


def prisms_from(
    silhouette: Silhouette, tops_mm: Sequence[float], images: Sequence[PosedImage], heights: HeightMap, slack: int
) -> list[Prism]:
    """Those at the best of these tops, the best first. SAM may have outlined the whole of a part, or its top alone."""
    best: list[Prism] = []
    for top_mm in _distinct(tops_mm):
        found = best_of(_drawn(silhouette, top_mm, heights), images, heights, slack)
        if found and (not best or selection_score(found[0]) > selection_score(best[0])):
            best = found
        if best and best[0].quality > (_PLAINLY_RIGHT if slack else _NO_OTHER_HEIGHT):
            break
    return best


def best_of(drawn: Sequence[Prism], images: Sequence[PosedImage], heights: HeightMap, slack: int) -> list[Prism]:
    """Of some guesses at one top, the one that snaps best. Where its texture goes on, also one that takes that in."""
    if not drawn or len(views := views_of(drawn[0], images, SNAP_VIEWS)) < min(2, len(images)):
        return []
    consistency, found = PhotoConsistency.round(drawn[0], views), []
    for each in drawn:
        found.append(snap(each, views, heights, consistency, slack))
        if found[-1].quality > _PLAINLY_RIGHT and each.area_mm2 < _ALL_BUT * drawn[-1].area_mm2:
            break
    best = max(found, key=selection_score)
    if best.quality < _WORTH_ANOTHER_SNAP:
        return []
    # The edges of a plain part's base agree as well as those of its top, and mislead the sweep.
    if consistency.trust < TEXTURED_TRUST and (top_mm := likeliest_top_mm(best, views, heights)):
        higher = lifted(best, top_mm, views)
        rival = snap(higher, views, heights, other := PhotoConsistency.round(higher, views), slack)
        best, consistency = (rival, other) if selection_score(rival) > selection_score(best) else (best, consistency)
    if best.quality < _PLAINLY_RIGHT:
        best = max(best, snap(best, views, heights, consistency, slack), key=selection_score)
    # On a plain table the edges show well, and a texture that seems to go on is their blur or a reflection.
    grainy = views[0].on_grain and consistency.trust > TEXTURED_TRUST
    others = [stretched] if grainy and (stretched := consistency.stretched(best)) else []
    if grainy and best.quality < _PLAINLY_RIGHT and (extent := largest_polygon(consistency.extent(best))).area:
        others += [
            replace(each, base_mm=best.base_mm) for each in prisms_of(extent, consistency.grid.cell_mm, best.top_mm)
        ]
    found = sorted(
        [best, *(snap(each, views, heights, consistency, slack) for each in others)], key=selection_score, reverse=True
    )[:2]
    if len(found[0].corners) != DISC_SIDES and (tidy := tidied(found[0])):
        tidy = snap(tidy, views, heights, consistency, slack)
        found[0] = tidy if selection_score(tidy) > selection_score(found[0]) - _COST_OF_A_SIDE else found[0]
    return found


def snapped(prism: Prism, images: Sequence[PosedImage], heights: HeightMap, slack: int) -> Prism:
    """In the views that show it best."""
    views = views_of(prism, images, SNAP_VIEWS)
    return (
        snap(prism, views, heights, PhotoConsistency.round(prism, views), slack) if views else replace(prism, quality=0)
    )


def seen_singly(prism: Prism, images: Sequence[PosedImage], heights: HeightMap) -> list[Prism]:
    """Where each of its best views alone has it."""
    views = views_of(prism, images, SNAP_VIEWS)
    return [snapped(snapped(prism, [each], heights, 0), [each], heights, 0) for each in views]


def lifted(prism: Prism, top_mm: float, images: Sequence[PosedImage]) -> Prism:
    """At another height, where the views see it much as they did."""
    leans = [each.lean(each.project(prism.centre_mm)) for each in views_of(prism, images, SNAP_VIEWS)]
    return replace(prism.moved(np.mean(leans or [np.zeros(2)], axis=0) * (prism.top_mm - top_mm)), top_mm=top_mm)


def selection_score(prism: Prism) -> float:
    """For choosing among fits. Edges that show count for more than a texture that ends thereabouts."""
    sides = 2 if len(prism.corners) == DISC_SIDES else len(prism.corners) - 4
    return prism.quality - _UNSEEN * max(prism.quality - prism.edge_score, 0) - _COST_OF_A_SIDE * sides


def _distinct(tops_mm: Sequence[float]) -> list[float]:
    kept: list[float] = []
    for top_mm in tops_mm:
        if all(abs(top_mm - other) > _SAME_HEIGHT * (abs(other) + _HEIGHT_FLOOR_MM) for other in kept):
            kept.append(top_mm)
    return kept


def _drawn(silhouette: Silhouette, top_mm: float, heights: HeightMap) -> list[Prism]:
    image = silhouette.image
    if top_mm > _HIGHEST_TOP * image.position_mm[2]:
        return []

    def laid(z_mm: float) -> shapely.Polygon:
        return largest_polygon(shapely.make_valid(shapely.Polygon(image.back_project(silhouette.points_px, z_mm))))

    if (top := laid(top_mm)).is_empty:
        return []
    pixel_mm = float(image.pixel_mm(np.append(top.centroid.coords[0], top_mm)))
    lean, base_mm = image.lean(silhouette.centre_px), heights.support_mm(np.array(top.exterior.coords), top_mm)
    outlines = [top]
    if np.hypot(*lean) * (top_mm - base_mm) > _SIDE_FACE_PX * pixel_mm:
        outlines.insert(0, largest_polygon(top & laid((top_mm + base_mm) / 2) & laid(base_mm)))
    error_mm = silhouette.error_px * pixel_mm
    return [
        replace(prism, base_mm=base_mm)
        for outline in outlines
        if outline.area > max(_LEAST_TOP_SHARE * top.area, (_LEAST_WIDTH * error_mm) ** 2)
        for prism in prisms_of(outline, error_mm, top_mm)
    ]
