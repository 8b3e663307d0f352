"""The heights at which other views show the same texture as one does: a plane sweep over a patch."""

from collections.abc import Sequence

import numpy as np
import shapely

from woodencube.cs_sam.multiview.posed import PosedImage, sample
from woodencube.geometry.arrays import Floats

_POINTS = 500
_MOST_VIEWS = 6
_STEP_PX, _MOST_PLANES = 1.2, 200  # of parallax
_MOST_HEADROOM = 0.5  # of the way up to the lowest camera
_LEAST_PEAK, _LESSER_PEAK = 0.04, 0.45  # a correlation, and a share of the best one
_PRIOR_VIEWS = 0.3  # that are counted with no correlation, so that a sliver of one view cannot win
_LEAST_POINTS = 10  # in the image; fewer correlate by chance
_PROBE_MM = 10  # a height at which each view's parallax is measured
_OUTSIDE_PX = 50  # a view whose image misses the middle by less may still show some of the patch
_MOST_SLENDER = 4  # times its width, that a part's height is looked for
_FAR_VIEW_RATE = 1.3  # times the mean parallax, since the far views have more


def points_in(polygon: shapely.Polygon) -> Floats:
    """About 500 points, evenly over it."""
    (x0, y0, x1, y1), pitch = polygon.bounds, np.sqrt(polygon.area / _POINTS) + 1e-3
    x, y = np.meshgrid(np.arange(x0, x1, pitch), np.arange(y0, y1, pitch))
    shapely.prepare(polygon)
    inside = shapely.contains_xy(polygon, x, y)
    return np.column_stack([x[inside], y[inside]])


def agreement(image: PosedImage, points_px: Floats, others: Sequence[PosedImage], heights_mm: Floats) -> Floats:
    """At each height, the mean correlation of the other views' texture with this one's at these points."""
    own = sample(image.texture, *points_px.T[:, None])[0]
    leans, drops_mm = image.lean(points_px), (image.position_mm[2] - heights_mm).astype(np.float32)[:, None]
    total, count = np.zeros(len(heights_mm)), np.full(len(heights_mm), _PRIOR_VIEWS)
    for other in others:
        projection = other.projection
        start = (projection @ np.append(image.position_mm, 1)).astype(np.float32)
        runs = (projection[:, :2] @ leans.T - projection[:, 2:3]).astype(np.float32)
        x, y, depth = (start[axis] + runs[axis] * drops_mm for axis in range(3))
        depth = 1 / np.maximum(depth, 1)
        theirs = sample(other.texture, x * depth, y * depth)
        shares = np.count_nonzero(theirs, axis=1) / len(own)
        total += theirs @ own / np.sqrt(np.einsum("ij,ij->i", theirs, theirs) * (own @ own) * shares + 1e-9) * shares
        count += shares
    return np.asarray(total / count)


def likely_heights(image: PosedImage, polygon: shapely.Polygon, images: Sequence[PosedImage]) -> list[float]:
    """The one or two heights of what a polygon of an image shows, the likeliest first."""
    points_px = points_in(polygon)
    points_px = points_px[image.contains(points_px)]
    if len(points_px) < _LEAST_POINTS:
        return []
    centre_px = points_px.mean(axis=0)
    probes = np.array([np.append(image.back_project(centre_px, z_mm), z_mm) for z_mm in (0, _PROBE_MM)])
    tracks = {other: other.project(probes) for other in images if other is not image}
    rates = {
        each: np.linalg.norm(px[1] - px[0]) / _PROBE_MM
        for each, px in tracks.items()
        if each.contains(px, -_OUTSIDE_PX).any()
    }
    if not rates:
        return []
    # Views from nearby look alike, and those from afar tell the height.
    ranked = sorted(rates, key=lambda other: rates[other])
    others = [
        ranked[index] for index in np.unique(np.linspace(len(ranked) > 3, len(ranked) - 1, _MOST_VIEWS).astype(int))
    ]
    width_mm = np.sqrt(polygon.area) * image.pixel_mm(probes[0])
    highest_mm = min(_MOST_SLENDER * width_mm, _MOST_HEADROOM * min(each.position_mm[2] for each in (image, *others)))
    step_mm = max(
        _STEP_PX / (np.mean([rates[each] for each in others]) * _FAR_VIEW_RATE + 1e-3), highest_mm / _MOST_PLANES
    )
    heights_mm = np.arange(-2, highest_mm / step_mm + 2) * step_mm
    scores = agreement(image, points_px, others, heights_mm)
    below, at, above = scores[:-2], scores[1:-1], scores[2:]
    peaks = np.flatnonzero((at > below) & (at >= above) & (at > max(_LEAST_PEAK, _LESSER_PEAK * scores.max())))
    peaks = peaks[np.argsort(-at[peaks])[:2]]
    nudges = (above - below)[peaks] / (2 * (2 * at - above - below)[peaks])
    return [float(each) for each in heights_mm[peaks + 1] + nudges * step_mm]
