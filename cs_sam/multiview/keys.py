"""Choosing the views in which cubes are searched for. The others only measure the cubes that were found."""

from collections.abc import Sequence

import numpy as np
import shapely

from woodencube.geometry.boxes import xyxy_to_quad
from woodencube.geometry.camera import View

_LEAST_KEYS, _MOST_KEYS = 8, 40
_LOOKS_AT_A_PLACE, _PLACES_ACROSS = 3, 60
_LEAST_GAIN = 0.04  # of a view's field


def key_views(views: Sequence[View], z_mm: float | None) -> list[int]:
    """A few views, each as far as can be from those before it, and then enough to see all of a plane three times."""
    positions = np.array([view.position_mm for view in views])
    keys = [int(positions[:, 2].argmax())]
    while len(keys) < min(_LEAST_KEYS, len(views)):
        distances = np.linalg.norm(positions[:, None] - positions[keys], axis=2).min(axis=1)
        distances[keys] = -1
        keys.append(int(distances.argmax()))
    if z_mm is None or len(keys) == len(views):
        return sorted(keys)

    fields = np.array([v.back_project(xyxy_to_quad([0, 0, v.camera.width, v.camera.height]), z_mm) for v in views])
    if not np.isfinite(fields[..., :2]).all():
        return sorted(keys)
    low, high = fields[..., :2].min(axis=(0, 1)), fields[..., :2].max(axis=(0, 1))
    x, y = np.meshgrid(*np.linspace(low, high, _PLACES_ACROSS).T)
    sees = shapely.contains_xy(shapely.polygons(fields[..., :2])[:, None], x.ravel(), y.ravel())
    wanted = np.minimum(sees.sum(axis=0), _LOOKS_AT_A_PLACE) * (sees.sum(axis=0) > 1)
    while len(keys) < _MOST_KEYS:
        gains = (sees & (sees[keys].sum(axis=0) < wanted)).sum(axis=1) / sees.sum(axis=1).clip(1)
        gains[keys] = 0
        if gains.max() < _LEAST_GAIN:
            break
        keys.append(int(gains.argmax()))
    return sorted(keys)
