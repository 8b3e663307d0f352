"""Finding parts of a known shape without SAM, also those that it misses or joins to their neighbours."""

from collections.abc import Sequence
from dataclasses import replace

import cv2
import numpy as np
import shapely

from woodencube.cs_sam.multiview.find.packing import best_packing
from woodencube.cs_sam.multiview.fit.photo_consistency import agreement_at
from woodencube.cs_sam.multiview.fit.sweep import points_in
from woodencube.cs_sam.multiview.posed import Grid, PosedImage
from woodencube.cs_sam.multiview.prisms import Prism
from woodencube.geometry.arrays import Floats

_CELLS_ACROSS, _LEAST_CELLS_WIDE = 28, 8  # of the part
_MOST_CELLS = 900**2  # bounds the time; a larger region gets larger cells
_TURN_CELLS = 1.5  # by which a corner moves between two headings that are tried
_POINTS, _INNER_POINTS = 28, 8  # round the outline, and in it
_FAINTEST, _TEXTURE = 0.25, 0.6  # the weights of the faintest side, and of the texture inside, beside that of all edges
_LEAST_SCORE = 0.3  # of a match that is worth snapping
_HIDDEN_SCORE = 0.4  # for a stretch of edge that lies under another part
_MAIN_SIDE = 0.1  # of the outline's length
_MOST_PEAKS = 6  # for each part that there is room for
_CORE = 0.06  # of the width: matches that overlap by less than twice this may both be right
_LEAST_CAMERA_HEIGHT = 1.2  # times the top's: a lower view sees it edge on
_INNER_MARGIN = 0.15  # of the mean width, which keeps the inner points off the edges
_GOLDEN_SHARE = 0.618  # steps of the golden ratio spread a sequence evenly, however short it is
_SYMMETRIES = (20, 8, 6, 4, 3, 2)  # orders of rotation, the highest first; a disc has 20 sides
_EDGE_GAIN = 1.7  # what the strength of a clear edge tends to
_MOST_TEXTURE = 6  # times the median power, so that an edge does not count as its own texture


def matches(
    shape: Prism, top_mm: float, region: shapely.Geometry, images: Sequence[PosedImage], higher: Sequence[Prism]
) -> list[Prism]:
    """Copies of a shape, with their centres in a region, where the views agree on edges and texture at that height.

    Those that have room beside each other come first, and of those the likeliest.
    """
    cell_mm = min(np.sqrt(shape.area_mm2) / _CELLS_ACROSS, shape.box[2:4].min() / _LEAST_CELLS_WIDE)
    bounds = np.reshape(region.bounds, (2, 2))
    cell_mm = max(cell_mm, np.sqrt((bounds[1] - bounds[0] + 2 * shape.radius_mm).prod() / _MOST_CELLS))
    reach = int(np.linalg.norm(shape.corners - shape.box[:2], axis=1).max() / cell_mm) + 2
    grid, copy = (
        Grid.over(bounds, cell_mm, reach * cell_mm),
        replace(shape, top_mm=top_mm, base_mm=max(top_mm - shape.height_mm, 0), rigid=True),
    )
    if not (images := [each for each in images if each.position_mm[2] > _LEAST_CAMERA_HEIGHT * top_mm]):
        return []
    best, turns = _scores(copy, grid, reach, images, higher)
    peaks = np.argwhere((best == cv2.dilate(best, np.ones((7, 7), np.uint8))) & (best > _LEAST_SCORE))
    peaks = peaks[shapely.contains_xy(region, *grid.to_mm(peaks[:, ::-1] + float(reach)).T)]
    peaks = peaks[np.argsort(-best[tuple(peaks.T)])[: int(_MOST_PEAKS * (1 + region.area / shape.area_mm2))]]
    found = [
        copy.moved(grid.to_mm(np.array([column, row]) + reach) - shape.box[:2], float(turns[row, column]))
        for row, column in peaks.tolist()
    ]
    cores = shapely.buffer([each.polygon for each in found], -_CORE * shape.box[2:4].min(), quad_segs=1)
    firsts, seconds = shapely.STRtree(cores).query(cores, "intersects") if found else np.empty((2, 0), int)
    packed = best_packing(best[tuple(peaks.T)] ** 2, firsts[firsts < seconds], seconds[firsts < seconds])
    return [found[index] for index in dict.fromkeys([*packed, *range(len(found))])]


def _scores(
    shape: Prism, grid: Grid, reach: int, images: Sequence[PosedImage], higher: Sequence[Prism]
) -> tuple[Floats, Floats]:
    """The best score at each cell that is ``reach`` or more from the border, and the turn that gives it."""
    edges, hidden = _edge_directions(images, grid, shape.top_mm), grid.drawn([each.corners for each in higher])
    both = (agreement_at(images, grid, z_mm) for z_mm in (shape.top_mm, 0))
    top, table = (cv2.blur(products / np.maximum(counts * (counts - 1), 2), (5, 5)) for products, counts in both)
    gains = cv2.blur(np.asarray(top - np.maximum(table, 0), np.float32) * _TEXTURE / _INNER_POINTS, (7, 7))
    columns, rows = grid.size[0] - 2 * reach, grid.size[1] - 2 * reach

    def summed(values: np.ndarray, points_mm: Floats) -> Floats:
        total = np.zeros((rows, columns), np.float32)
        for x, y in (np.rint(points_mm / grid.cell_mm).astype(int) + reach).tolist():
            total += values[y : y + rows, x : x + columns]
        return total

    counts = np.maximum(np.rint(shape.lengths_mm / shape.lengths_mm.sum() * _POINTS).astype(int), 1)
    main = shape.lengths_mm >= min(_MAIN_SIDE * shape.lengths_mm.sum(), np.median(shape.lengths_mm)) - 1e-6
    inner_mm = points_in(shape.polygon.buffer(-_INNER_MARGIN * shape.area_mm2 / shape.box[2:4].max()))
    inner_mm = (
        inner_mm[(np.arange(_INNER_POINTS) * _GOLDEN_SHARE % 1 * len(inner_mm)).astype(int)]
        if len(inner_mm)
        else shape.middles
    )
    period_rad = _period_rad(shape, grid.cell_mm)
    best, turns = np.zeros((2, rows, columns), np.float32)
    for turn_rad in np.linspace(0, period_rad, max(int(period_rad * reach / _TURN_CELLS), 1), endpoint=False):
        turned = shape.moved(-shape.box[:2], turn_rad)
        scores = summed(gains, (inner_mm - shape.box[:2]) @ shape.axes.T @ turned.axes)
        least = np.ones((rows, columns), np.float32)
        for side, (x, y) in enumerate(turned.normals.tolist()):
            response = cv2.addWeighted(edges[0], x * x - y * y, edges[1], 2 * x * y, 0)
            if higher:
                response[hidden] = _HIDDEN_SCORE
            count = int(counts[side])
            strength = summed(
                response, turned.corners[side] + np.outer(np.arange(count) + 0.5, turned.sides[side]) / count
            )
            scores += strength * ((1 - _FAINTEST) / float(counts.sum()))
            if main[side]:
                np.minimum(least, strength / count, out=least)
        scores += _FAINTEST * least
        np.copyto(turns, turn_rad, where=scores > best)
        np.maximum(best, scores, out=best)
    return best, turns


def _period_rad(shape: Prism, tolerance_mm: float) -> float:
    """The least turn that leaves the shape as it is."""
    for order in _SYMMETRIES:
        turned = shape.moved(np.zeros(2), 2 * np.pi / order)
        if shapely.hausdorff_distance(shape.polygon, turned.polygon) < tolerance_mm:
            return 2 * np.pi / order
    return 2 * np.pi


def _edge_directions(images: Sequence[PosedImage], grid: Grid, z_mm: float) -> list[np.ndarray]:
    """(cos 2a, sin 2a) of the direction of the views' mean gradient, times a strength that saturates.

    What lies at another height is in another place in each view, and fades. Grain counts for two sides of a square,
    and against the other two.
    """
    fine = Grid(tuple(grid.to_mm(np.full(2, -0.25))), grid.cell_mm / 2, (2 * grid.size[0], 2 * grid.size[1]))
    gx, gy, count = np.zeros((3, *fine.size[::-1]), np.float32)
    for image in images:
        grey = image.laid(image.grey, fine, z_mm)
        seen = cv2.erode((grey != 0).view(np.uint8), np.ones((5, 5), np.uint8))
        cv2.accumulate(cv2.Sobel(grey, cv2.CV_32F, 1, 0), gx, seen)
        cv2.accumulate(cv2.Sobel(grey, cv2.CV_32F, 0, 1), gy, seen)
        count += seen
    gx /= np.maximum(count, 1)
    gy /= np.maximum(count, 1)
    power = gx * gx + gy * gy
    usual = float(np.median(some)) + 1e-4 if len(some := power[::5, ::5][count[::5, ::5] > 0]) else 1.0
    scale = _EDGE_GAIN / (power + 2 * cv2.blur(np.minimum(power, _MOST_TEXTURE * usual), (15, 15)) + usual)
    return [
        cv2.resize(each * scale, grid.size, interpolation=cv2.INTER_AREA) for each in (gx * gx - gy * gy, 2 * gx * gy)
    ]
