"""Between the shapes that label files hold and four corners."""

import numpy as np
from numpy.typing import ArrayLike

from woodencube.geometry.arrays import Floats
from woodencube.geometry.boxes import box_to_quad, convex_hull, min_area_box, quad_to_box
from woodencube.geometry.errors import WoodenCubeError

_RECTANGLE_PX = 0.0098


def as_quad(points: Floats) -> Floats:
    """Four corners as they are; of any other outline, the smallest rectangle round it."""
    return points[:4] if is_quad(points) else box_to_quad(min_area_box(points))


def is_quad(points: Floats) -> bool:
    return len(points) == 4 or (len(points) == 5 and bool((points[0] == points[4]).all()))


def as_rectangle(quad: Floats) -> Floats | None:
    """The box ``(cx, cy, w, h, angle)`` that has these corners to 0.01 px, or None for a general quadrilateral."""
    box = quad_to_box(quad)
    gaps_px = np.linalg.norm(box_to_quad(box)[:, None] - quad, axis=-1)
    return box if max(gaps_px.min(axis=0).max(), gaps_px.min(axis=1).max()) <= _RECTANGLE_PX else None


def turned_box(x0: float, y0: float, x1: float, y1: float, angle_deg: float = 0) -> Floats:
    """The corners of a horizontal box turned about its centre, clockwise on the screen."""
    return box_to_quad([(x0 + x1) / 2, (y0 + y1) / 2, x1 - x0, y1 - y0, np.radians(angle_deg)])


def run_outline(runs: ArrayLike, row_px: int) -> Floats:
    """The hull of a mask given as run lengths along its rows, background first."""
    runs = np.asarray(runs, dtype=np.int64)
    ends = runs.cumsum()
    filled = runs[1::2] > 0
    if not filled.any() or runs.min() < 0 or row_px < 1:
        raise WoodenCubeError("the mask is empty or damaged")
    top, left = np.divmod((ends - runs)[1::2][filled], row_px)
    bottom, right = np.divmod(ends[1::2][filled] - 1, row_px)
    wraps = bottom > top
    first, last = np.zeros(wraps.sum()), np.full(wraps.sum(), row_px - 1)
    x = np.concatenate([left, right, last, last, first, first])
    y = np.concatenate([top, bottom, top[wraps], bottom[wraps] - 1, top[wraps] + 1, bottom[wraps]])
    corners = np.stack([x, y], axis=-1)[:, None] + np.array([[0, 0], [1, 0], [1, 1], [0, 1]])
    return convex_hull(corners.reshape(-1, 2))
