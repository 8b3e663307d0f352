"""Exact overlaps of convex outlines."""

import numpy as np
import shapely
from numpy.typing import ArrayLike

from woodencube.geometry.arrays import Floats


def polygon_iou(a: Floats, b: Floats, within_xyxy: Floats | None = None) -> float:
    """Intersection over union of two convex outlines of shape (N, 2), or of their parts in a horizontal box."""
    shapes = shapely.convex_hull([shapely.multipoints(a), shapely.multipoints(b)])
    first, second = shapes if within_xyxy is None else shapely.intersection(shapes, shapely.box(*within_xyxy))
    return float(_iou(first, second))


def largest_mutual_iou(quads: Floats) -> Floats:
    """For each of N convex quads, its highest IoU with another of them."""
    shapes = shapely.convex_hull(shapely.multipoints(quads))
    first, second = shapely.STRtree(shapes).query(shapes)
    first, second = first[first != second], second[first != second]
    highest = np.zeros(len(quads))
    np.maximum.at(highest, first, _iou(shapes[first], shapes[second]))
    return highest


def _iou(first: ArrayLike, second: ArrayLike) -> Floats:
    shared = shapely.area(shapely.intersection(first, second))
    ious: Floats = shared / np.maximum(shapely.area(first) + shapely.area(second) - shared, np.finfo(float).tiny)
    return ious
