"""Parts that stand flush and are equally high look like one, but for the thin dark seams between them."""

from collections.abc import Sequence

import cv2
import numpy as np
import shapely

from woodencube.cs_sam.multiview.fit.outlines import pieces_as_prisms
from woodencube.cs_sam.multiview.fit.snapping import SNAP_VIEWS, views_of
from woodencube.cs_sam.multiview.posed import PosedImage, log_grey, project_all, sample
from woodencube.cs_sam.multiview.prisms import Prism
from woodencube.geometry.arrays import Floats
from woodencube.geometry.boxes import directions

_ALONG, _MOST_ACROSS = 48, 900  # samples along a seam, and at most across a top
_HALF_WIDTH = 3  # steps, beyond which a seam's darkness has ended
_EXPECTED, _UNEXPECTED = (0.03, 75), (0.1, 98)  # a depth of the logarithm, and which line of the grain to beat
_CLEAR, _SAME_WIDTH = 1.3, 0.025  # times the grain's depth, and the share by which two widths may differ
_MOST_IN_A_ROW, _ASTRAY_MM = 6, 0.8  # pieces, and how far a seam may lie from where even spacing puts it
_SHARE = 45  # per cent of its length that a seam may lack, as where a groove crosses it
_LEAST_PIECE = 0.12  # of the top's area
_DOWN = np.linspace(0.05, 0.6, _ALONG)  # of a side's height: a neighbour may hide its foot
_FACING, _LEAST_SIDE_PX = 0.25, 12  # the cosine at which a view sees a side, and how long that stretch is in it
_ON_THE_SIDE = 0.25  # of its depth on the top, that a seam has on a side
_HALF_LENGTH = 0.48  # of a side, that is sampled to either side of the middle: just short of the ends


def pieces_of(prism: Prism, images: Sequence[PosedImage], known_mm: Floats) -> list[Prism]:
    """What evenly spaced seams along its axes cut it into. Lines of the grain may be as dark, but lie anywhere.

    Where the pieces would be as wide as other parts are, which ``known_mm`` lists, a fainter seam will do.
    """
    if not (views := views_of(prism, images, SNAP_VIEWS)):
        return []
    axes, pixel_mm = directions(prism.box[4] + np.array([0, np.pi / 2])), float(views[0].pixel_mm(prism.centre_mm))
    cuts = [
        shapely.LineString(prism.box[:2] + offset_mm * across + np.outer((-1, 1), along) * prism.radius_mm)
        for (across, along), sizes_mm in ((axes, prism.box[[2, 3]]), (axes[::-1], prism.box[[3, 2]]))
        for offset_mm in _seams_mm(prism, images, across * sizes_mm[0], along * sizes_mm[1], pixel_mm, known_mm)
    ]
    if not cuts:
        return []
    pieces = shapely.get_parts(prism.polygon - shapely.union_all(shapely.buffer(cuts, pixel_mm / 4)))
    pieces = pieces[shapely.area(pieces) > _LEAST_PIECE * prism.area_mm2 / len(cuts)]
    found = pieces_as_prisms(prism, pieces, pixel_mm)
    return found if len(found) > 1 else []


def _seams_mm(
    prism: Prism,
    images: Sequence[PosedImage],
    across_mm: Floats,
    along_mm: Floats,
    pixel_mm: float,
    known_mm: Floats,
) -> Floats:
    """How far from the centre they lie, along the first of the two sides of the prism's box."""
    width_mm = float(np.hypot(*across_mm))
    shares = np.linspace(-0.5, 0.5, int(np.clip(width_mm / pixel_mm, 8 * _HALF_WIDTH, _MOST_ACROSS)))
    places_mm = (
        prism.box[:2]
        + np.linspace(-_HALF_LENGTH, _HALF_LENGTH, _ALONG)[:, None, None] * along_mm
        + shares[:, None] * across_mm
    )
    depths = _darkness(views_of(prism, images, SNAP_VIEWS), np.insert(places_mm, 2, prism.top_mm, axis=2))
    inside = shapely.contains_xy(
        prism.polygon.buffer(-3 * _HALF_WIDTH * pixel_mm), places_mm[..., 0], places_mm[..., 1]
    )
    if not inside.any():
        return np.empty(0)
    counts = inside.sum(axis=0)
    ranked = np.sort(np.where(inside, depths, np.inf), axis=0)
    lines = np.where(counts > _ALONG / 6, ranked[counts * _SHARE // 100, np.arange(len(shares))], 0)
    for count in range(min(_MOST_IN_A_ROW, int(width_mm / (8 * _ASTRAY_MM))), 1, -1):
        cuts = np.arange(1, count) / count - 0.5
        near = np.abs(shares - cuts[:, None]) < _ASTRAY_MM / width_mm
        depth = np.where(near, lines, 0).max(axis=1).min()
        expected = (np.abs(known_mm * count / width_mm - 1) < _SAME_WIDTH).any()
        least, percentile = _EXPECTED if expected else _UNEXPECTED
        if depth > max(least, _CLEAR * np.percentile(lines[~near.any(axis=0)], percentile)):
            ends = (_side_depth(prism, images, cut * across_mm, way * along_mm) for cut in cuts for way in (-1, 1))
            if expected or max((each for each in ends if each is not None), default=depth) > _ON_THE_SIDE * depth:
                return cuts * width_mm
    return np.empty(0)


def _side_depth(prism: Prism, images: Sequence[PosedImage], offset_mm: Floats, outwards_mm: Floats) -> float | None:
    """How dark a line is where it would run on down the side, or None if no view shows that.

    A seam between parts does run on. Print does not, and nor does the slit between a carton's flaps.
    """
    start_mm = prism.box[:2] + offset_mm
    if (cut := shapely.LineString([start_mm, start_mm + outwards_mm]) & prism.polygon).is_empty:
        return None
    end_mm, way = max(shapely.get_coordinates(cut), key=outwards_mm.__matmul__), outwards_mm / np.hypot(*outwards_mm)
    line_mm = np.column_stack([np.tile(end_mm, (_ALONG, 1)), prism.top_mm - _DOWN * prism.height_mm])
    views = []
    for image in images:
        ends_px, spoke = image.project(line_mm[[0, -1]]), image.position_mm - line_mm[0]
        facing = spoke[:2] @ way > _FACING * np.linalg.norm(spoke)
        if facing and image.contains(ends_px).all() and np.hypot(*ends_px[0] - ends_px[1]) > _LEAST_SIDE_PX:
            views.append(image)
    if not views:
        return None
    steps_mm = np.arange(-3 * _HALF_WIDTH, 3 * _HALF_WIDTH + 1) * views[0].pixel_mm(line_mm[0])
    places_mm = line_mm[:, None] + np.outer(steps_mm, [-way[1], way[0], 0])
    lines = [np.percentile(_darkness([each], places_mm), _SHARE, axis=0) for each in views]
    return float(np.median(np.array(lines)[:, 2 * _HALF_WIDTH : -2 * _HALF_WIDTH].max(axis=1)))


def _darkness(views: Sequence[PosedImage], places_mm: Floats) -> Floats:
    """At places (rows, columns, 3), the depth of thin dark lines that run down the columns."""
    points_px = project_all(views, places_mm)
    strips = [sample(each.pixels, px[..., 0], px[..., 1]) for each, px in zip(views, points_px, strict=True)]
    grey = np.median([log_grey(each) for each in strips], axis=0)
    depths = cv2.morphologyEx(grey, cv2.MORPH_BLACKHAT, np.ones((1, 2 * _HALF_WIDTH + 1), np.uint8))
    return np.asarray(cv2.dilate(depths, np.ones((1, 3), np.uint8)))
