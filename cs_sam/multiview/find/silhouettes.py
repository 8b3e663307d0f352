"""The outlines of whatever stands out from the table in one image, by SAM. Geometry decides later which are parts."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import cv2
import numpy as np
import shapely

from woodencube.cs_sam.multiview.posed import PosedImage, sample
from woodencube.cs_sam.prompts import Prompt
from woodencube.cs_sam.sam.masks import Mask
from woodencube.geometry.arrays import Bools, Floats, Ints, Rgb
from woodencube.geometry.boxes import xyxy_to_quad
from woodencube.geometry.edges import LOG_LEVELS
from woodencube.geometry.raster import Raster

if TYPE_CHECKING:
    from woodencube.cs_sam.sam.segmenter import Segmenter

_CELLS = 128  # across a window, in the map of what is left to look at
_TABLE_SHARE = 0.12  # of a window at least shows table, so a cell with that many like it is table
_LEAST_SALIENCY = 0.4  # from 0 for the table to 1 for the most unusual cells
_POINTS_AT_ONCE, _MOST_POINTS = 4, 64  # prompts in a batch, and in one search of a window
_MOST_AREA = 0.3  # of a window; a larger mask is the table
_LEAST_CELLS = 10  # a smaller mask has no outline to speak of
_LEAST_STABILITY, _LEAST_SCORE = 0.7, 0.45  # of a mask: lenient, since geometry checks it later
_SAME_IOU = 0.9  # of two silhouettes of one thing
_SURROUND, _UNLIKE_THE_TABLE = 2.5, 0.2  # times an outline's error, and of logarithms
_HUE = np.array([[0.2, 1.5, 0], [0.2, -1.5, 1.5], [0.2, 0, -1.5]])  # light and shade count for less than hue
_OTHER_HUE = 0.35  # in log levels, from both a silhouette's hue and the table's
_RIM_CELLS = 2  # round a mask, in which its part's edge and shadow make the table look unusual
_SURROUND_PERCENTILE = 10  # of the contrast with the table round a hole: nearly all of its rim must differ
_HOLE_CONTRAST = 1.5  # times the hole's own contrast with the table
_SALIENCY_PERCENTILES = [10, 99]  # which become 0 and 1, so that single cells do not set the scale
_TRIED_CELLS = 3  # the radius round a prompt in which no other is put
_AMPLE_DEPTH_CELLS = 4  # inside what is waiting; deeper is no better for a prompt
_LEAST_DEPTH_CELLS = 1.5  # a prompt on the very rim may miss
_VERY_SALIENT = 0.75  # such cells are prompted even inside a mask of the table
_ONE_PIECE = 0.85  # of a mask's area, that its largest piece must have
_SIMPLIFY_CELLS = 0.7  # smooths the steps of the grid away


@dataclass(frozen=True, eq=False)
class Silhouette:
    """``quality`` is 0 to 1. One that is ``cut`` reaches the border of what SAM was shown."""

    image: PosedImage
    polygon: shapely.Polygon
    quality: float
    cut: bool
    error_px: float

    @cached_property
    def points_px(self) -> Floats:
        return np.array(self.polygon.exterior.coords[:-1])

    @cached_property
    def centre_px(self) -> Floats:
        return np.array(self.polygon.centroid.coords[0])

    @cached_property
    def colour(self) -> Floats:
        """The median of its pixels'."""
        x, y = np.meshgrid(*np.linspace(self.polygon.bounds[:2], self.polygon.bounds[2:], 14).T)
        inside = shapely.contains_xy(self.polygon, x, y)
        places = np.vstack([np.column_stack([x[inside], y[inside]]), self.centre_px]).astype(int)
        return np.asarray(np.median(self._colours(places), axis=0))

    @cached_property
    def surround_px(self) -> Floats | None:
        """A point of what lies round it, if it is a hole: it has the table's colour, and nothing beside it has."""
        ring = self.polygon.buffer(_SURROUND * self.error_px).exterior
        points_px = shapely.get_coordinates(ring.interpolate(np.arange(12) / 12, normalized=True))
        if not self.image.contains(points_px).all():
            return None
        beside = np.percentile(np.linalg.norm(self._colours(points_px.astype(int)), axis=1), _SURROUND_PERCENTILE)
        return points_px[0] if beside > max(_UNLIKE_THE_TABLE, _HOLE_CONTRAST * np.linalg.norm(self.colour)) else None

    def hull_at(self, z_mm: float) -> shapely.Geometry:
        """Its convex hull, laid on a height."""
        return shapely.MultiPoint(self.image.back_project(self.points_px, z_mm)).convex_hull

    def _colours(self, places: Ints) -> Floats:
        return colours_in(self.image, self.image.pixels[places[:, 1], places[:, 0]])


class Window:
    """A part of an image that SAM has encoded."""

    def __init__(self, segmenter: "Segmenter", image: PosedImage, xyxy_px: Floats) -> None:
        self.image, self.xyxy_px, self._segmenter = image, xyxy_px, segmenter
        self._embedding = segmenter.embed(image.pixels, xyxy_px)
        self._map = Raster(np.zeros((_CELLS, _CELLS), np.uint8), self._embedding.xyxy_px)
        self._tried = np.zeros((_CELLS, _CELLS), np.uint8)
        self.silhouettes: list[Silhouette] = []

    @cached_property
    def _saliency(self) -> Floats:
        """How unlike the table each cell is. The table is what is commonest."""
        grid = self._embedding.grid
        cells = grid.reshape(-1, grid.shape[-1])
        squares = (cells**2).sum(axis=1)
        distances = np.sqrt(np.maximum(squares[:, None] + squares - 2 * cells @ cells.T, 0))
        rank = int(_TABLE_SHARE * len(cells))
        unusual = np.partition(distances, rank, axis=1)[:, rank].reshape(grid.shape[:2])
        # SAM's outermost cells differ from all others, whatever they show.
        unusual = np.pad(unusual[1:-1, 1:-1], 1, "edge")
        low, high = np.percentile(unusual, _SALIENCY_PERCENTILES)
        return np.asarray(cv2.resize((unusual - low) / (high - low + 1e-9), (_CELLS,) * 2), np.float32)

    def outline_boxes(self, boxes_xyxy: Sequence[Floats]) -> list[Silhouette]:
        prompts = [Prompt("", box.tolist()) for box in boxes_xyxy]
        masks = self._segmenter.segment(self._embedding, prompts) if prompts else []
        return [each for each in map(self._silhouette, masks) if each]

    def outline_point(self, point_px: Floats) -> list[Silhouette]:
        (masks,) = self._segmenter.alternatives(self._embedding, point_px[None])
        return [each for each in map(self._silhouette, masks) if each]

    def search(self, explained_px: Sequence[Floats], within_px: Floats) -> list[Silhouette]:
        """Prompt what is unusual and lies in none of these outlines, until all of it has a mask."""
        done, found = self._tried | self._drawn(explained_px, _RIM_CELLS), []
        done |= 1 - self._drawn([xyxy_to_quad(self.xyxy_px)], 0)
        done |= 1 - self._drawn([within_px], 0)
        for _ in range(_MOST_POINTS // _POINTS_AT_ONCE):
            if not len(cells := self._next_cells((self._saliency > _LEAST_SALIENCY) & (done == 0))):
                break
            points_px = (cells + 0.5) * self._map.cell_px + self._map.xyxy_px[:2]
            for cell, masks in zip(cells, self._segmenter.alternatives(self._embedding, points_px), strict=True):
                cv2.circle(self._tried, cell.tolist(), _TRIED_CELLS, 1, -1)
                shapes = [each for each in map(self._silhouette, masks) if each]
                if rounds := [each.surround_px for each in shapes if each.surround_px is not None]:
                    shapes = [each for each in shapes + self.outline_point(rounds[0]) if each.surround_px is None]
                found += [each for each in shapes if self._keep(each)]
                if shapes:
                    done |= self._taken_by(max(shapes, key=lambda each: each.quality))
                elif (best := max(masks, key=lambda mask: mask.score)).score > _LEAST_SCORE:
                    done |= self._table(best)
            done |= self._tried
        return found

    def _taken_by(self, silhouette: Silhouette) -> np.ndarray:
        """Its cells, less those of another hue well inside it: something may lie on it."""
        x, y = np.meshgrid(*((np.arange(_CELLS)[:, None] + 0.5) * self._map.cell_px + self._map.xyxy_px[:2]).T)
        hues = colours_in(self.image, sample(self.image.pixels, x, y))[..., 1:]
        other = np.minimum(*np.linalg.norm([hues - silhouette.colour[1:], hues], axis=3)) > _OTHER_HUE
        return np.asarray(
            self._drawn([silhouette.points_px], _RIM_CELLS) & ~(other & self._drawn([silhouette.points_px], 0))
        )

    def _next_cells(self, waiting: Bools) -> np.ndarray:
        """The most unusual places that lie well inside what is waiting, and apart."""
        depth = cv2.distanceTransform(waiting.astype(np.uint8), cv2.DIST_L2, 3)
        worth, cells = (
            np.minimum(depth, _AMPLE_DEPTH_CELLS) * self._saliency * (depth > _LEAST_DEPTH_CELLS),
            list[Sequence[int]](),
        )
        while len(cells) < _POINTS_AT_ONCE and worth.max() > 0:
            cells.append(cv2.minMaxLoc(worth)[3])
            cv2.circle(worth, cells[-1], _CELLS // 6, 0, -1)
        return np.reshape(cells, (-1, 2))

    def _table(self, mask: Mask) -> np.ndarray:
        """Where a mask of the table is sure. It may take in faint parts, so very unusual cells stay open."""
        corner = np.rint((mask.logits.xyxy_px[:2] - self._map.xyxy_px[:2]) / mask.logits.cell_px).astype(int)
        whole = np.zeros(np.rint(np.diff(self._map.xyxy_px.reshape(2, 2), axis=0)[0] / mask.logits.cell_px).astype(int))
        rows, columns = mask.logits.values.shape
        whole[corner[1] : corner[1] + rows, corner[0] : corner[0] + columns] = mask.logits.values
        return ((cv2.resize(whole, (_CELLS,) * 2) > 1) & (self._saliency < _VERY_SALIENT)).astype(np.uint8)

    def _drawn(self, outlines_px: Sequence[Floats], rim_cells: int) -> np.ndarray:
        drawn = np.zeros((_CELLS, _CELLS), np.uint8)
        for outline in outlines_px:
            cv2.fillPoly(drawn, [self._map.drawing_points(outline + 0.5)], 1, shift=4)
        return cv2.dilate(drawn, cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * rim_cells + 1,) * 2))

    def _silhouette(self, mask: Mask) -> Silhouette | None:
        cells, cell_px = int((mask.logits.values > 0).sum()), mask.logits.cell_px
        if cells < _LEAST_CELLS or cells * cell_px.prod() > _MOST_AREA * np.prod(self.xyxy_px[2:] - self.xyxy_px[:2]):
            return None
        if mask.score < _LEAST_SCORE or mask.stability < _LEAST_STABILITY:
            return None
        binary = mask.binary(self.image.pixels.shape, float(cell_px.min()) / 4)
        contours = cv2.findContours(binary.values, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]
        largest = max(contours, key=cv2.contourArea, default=np.empty((0, 1, 2), np.int32))
        if len(largest) < 4 or cv2.contourArea(largest) < _ONE_PIECE * binary.values.sum() - cv2.arcLength(
            largest, True
        ):
            return None  # several things at once
        points_px = (largest[:, 0] + 0.5) * binary.cell_px + binary.xyxy_px[:2] - 0.5
        polygon = largest_polygon(shapely.Polygon(points_px).buffer(binary.cell_px[0] / 2, join_style="bevel"))
        polygon = polygon.simplify(binary.cell_px[0] * _SIMPLIFY_CELLS)
        low, high = np.reshape(polygon.bounds, (2, 2))
        cut = bool((low < self.xyxy_px[:2] + cell_px / 2).any() or (high > self.xyxy_px[2:] - 1 - cell_px / 2).any())
        return Silhouette(self.image, polygon, mask.score * mask.stability, cut, float(cell_px.mean()) / 4)

    def _keep(self, new: Silhouette) -> bool:
        others = np.array([each.polygon for each in self.silhouettes], object)
        areas = shapely.area(others)
        alike = others[np.minimum(areas, new.polygon.area) > _SAME_IOU * np.maximum(areas, new.polygon.area)]
        shared = shapely.area(shapely.intersection(alike, new.polygon))
        if (shared > _SAME_IOU * (shapely.area(alike) + new.polygon.area - shared)).any():
            return False
        self.silhouettes.append(new)
        return True


def colours_in(image: PosedImage, pixels: Rgb) -> Floats:
    """The brightness and hue of some of an image's pixels, in logarithms, less those of the whole image."""
    return np.asarray((LOG_LEVELS[pixels] - image.usual_levels) @ _HUE)


def largest_polygon(shape: shapely.Geometry) -> shapely.Polygon:
    """The largest piece of a shape, with its holes filled. It is empty if the shape has no area."""
    pieces = [each for each in shapely.get_parts(shape) if isinstance(each, shapely.Polygon)]
    return shapely.Polygon(max(pieces, key=shapely.area).exterior) if pieces else shapely.Polygon()
