"""Finding more parts of a known shape, also those that SAM misses or joins to their neighbours."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import cv2
import numpy as np
import shapely

from woodencube.cs_sam.multiview.posed import Grid, PosedImage
from woodencube.cs_sam.multiview.prisms import Prism
from woodencube.geometry.arrays import Floats
from woodencube.geometry.edges import LOG_LEVELS

_CELLS_ACROSS, _LEAST_CELLS_WIDE = 24, 8  # of the part
_MOST_CELLS = 420**2
_MOST_VIEWS = 6
_TURN_CELLS = 1.6  # by which a corner moves between two headings that are tried
_POINTS = 28  # round the outline
_LEAST_SCORE = 0.3
_HIDDEN_SCORE = 0.4  # for a stretch of edge that lies under another part
_MAIN_SIDE = 0.1  # of the outline's length
_MOST_PEAKS = 6  # for each part that there is room for


def matches(
    shape: Prism, top_mm: float, region: shapely.Geometry, images: Sequence[PosedImage], higher: Sequence[Prism]
) -> Iterator[Prism]:
    """Copies of a shape, with their centres in a region, where the views agree on edges round them at that height.

    The likeliest come first.
    """
    cell_mm = min(np.sqrt(shape.polygon.area) / _CELLS_ACROSS, shape.box[2:4].min() / _LEAST_CELLS_WIDE)
    bounds = np.reshape(region.bounds, (2, 2))
    cell_mm = max(cell_mm, np.sqrt((bounds[1] - bounds[0] + 2 * shape.radius_mm).prod() / _MOST_CELLS))
    reach = int(np.linalg.norm(shape.corners - shape.box[:2], axis=1).max() / cell_mm) + 2
    grid = Grid.over(bounds, cell_mm, reach * cell_mm)
    edges, hidden = _edge_directions(images, grid, top_mm), grid.drawn([each.corners for each in higher])
    columns, rows = grid.size[0] - 2 * reach, grid.size[1] - 2 * reach

    counts = np.maximum(np.rint(shape.lengths_mm / shape.lengths_mm.sum() * _POINTS).astype(int), 1)
    main = shape.lengths_mm >= min(_MAIN_SIDE * shape.lengths_mm.sum(), np.median(shape.lengths_mm))
    period_rad = _period_rad(shape, cell_mm)
    turns_rad = np.linspace(0, period_rad, max(int(period_rad * reach / _TURN_CELLS), 1), endpoint=False)
    best, turns = np.zeros((2, rows, columns), np.float32)
    for turn_rad in turns_rad:
        turned = shape.moved(-shape.box[:2], turn_rad)
        total, least = np.zeros((rows, columns), np.float32), np.ones((rows, columns), np.float32)
        for corner, side, normal, count, counted in zip(
            turned.corners, turned.sides, turned.normals, counts, main, strict=True
        ):
            cos, sin = normal[0] ** 2 - normal[1] ** 2, 2 * normal[0] * normal[1]
            response = cv2.addWeighted(edges[0], cos, edges[1], sin, 0)
            response[hidden] = _HIDDEN_SCORE
            points = np.rint((corner + side * ((np.arange(count) + 0.5) / count)[:, None]) / cell_mm).astype(int)
            strength = np.zeros_like(total)
            for x, y in (points + reach).tolist():
                strength += response[y : y + rows, x : x + columns]
            total += strength
            if counted:
                np.minimum(least, strength / count, out=least)
        scores = (total / counts.sum() + least) / 2
        turns[scores > best] = turn_rad
        np.maximum(best, scores, out=best)

    peaks = np.argwhere((best == cv2.dilate(best, np.ones((5, 5), np.uint8))) & (best > _LEAST_SCORE))
    peaks = peaks[shapely.contains_xy(region, *grid.to_mm(peaks[:, ::-1] + float(reach)).T)]
    peaks = peaks[np.argsort(-best[tuple(peaks.T)])[: int(_MOST_PEAKS * (1 + region.area / shape.polygon.area))]]
    copy = replace(shape, top_mm=top_mm, base_mm=max(top_mm - shape.height_mm, 0), rigid=True)
    for row, column in peaks.tolist():
        moved = copy.moved(grid.to_mm(np.array([column, row]) + reach) - shape.box[:2], float(turns[row, column]))
        yield replace(moved, quality=float(best[row, column]))


def _period_rad(shape: Prism, tolerance_mm: float) -> float:
    """The least turn that leaves the shape as it is."""
    for order in (20, 8, 6, 4, 3, 2):
        turned = shape.moved(np.zeros(2), 2 * np.pi / order)
        if shapely.hausdorff_distance(shape.polygon, turned.polygon) < tolerance_mm:
            return 2 * np.pi / order
    return 2 * np.pi


def _edge_directions(images: Sequence[PosedImage], grid: Grid, z_mm: float) -> Floats:
    """The mean over the views of (cos 2a, sin 2a) of the gradient's direction, times a strength from 0 to 1.

    What lies at another height is in another place in each view, and fades.
    """
    fine = Grid(tuple(grid.to_mm(np.full(2, -0.25))), grid.cell_mm / 2, (2 * grid.size[0], 2 * grid.size[1]))
    total, count = np.zeros((2, *grid.size[::-1]), np.float32), np.zeros(grid.size[::-1], np.float32)
    middle_mm = np.append(grid.to_mm(np.array(grid.size) / 2), z_mm)
    for image in sorted(images, key=lambda each: np.hypot(*each.lean(each.project(middle_mm)))):
        pixels = cv2.resize(image.laid(image.pixels, fine, z_mm), grid.size, interpolation=cv2.INTER_AREA)
        seen = cv2.erode((cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY) > 0).astype(np.uint8), np.ones((5, 5), np.uint8))
        if image.position_mm[2] <= z_mm or not (seen * (count < _MOST_VIEWS)).any():
            continue
        levels = cv2.LUT(pixels, LOG_LEVELS)
        gx, gy = (cv2.Sobel(levels, cv2.CV_32F, *orders) for orders in ((1, 0), (0, 1)))
        xx, yy, xy = (cv2.transform(each, np.ones((1, 3))) for each in (gx * gx, gy * gy, gx * gy))
        power = xx + yy
        usual = float(np.median(power[::3, ::3][seen[::3, ::3] > 0])) + 1e-5 if seen[::3, ::3].any() else 1
        scale = seen / (power + 2 * cv2.blur(np.minimum(power, 6 * usual), (9, 9)) + usual)
        total += (xx - yy) * scale, 2 * xy * scale
        count += seen
    directions: Floats = total / np.maximum(count, 1.3)
    return directions
