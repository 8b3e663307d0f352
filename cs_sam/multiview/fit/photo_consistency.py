"""Where a top ends, by its texture. Wood on wood may show no edge, but each grain lies at its own height."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np
import shapely

from woodencube.cs_sam.multiview.posed import Grid, PosedImage, sample
from woodencube.cs_sam.multiview.prisms import Prism
from woodencube.geometry.arrays import Floats

_CELL_PX, _MOST_CELLS_ACROSS = 1.3, 56
_MARGIN_CELLS = 34  # round a prism: as far as its top can be found to go on
_FAINT = 0.15  # a gain in correlation that could be chance
_TRUSTED = (0.07, 0.16)  # gains in correlation, between which the trust rises from 0 to 1
TEXTURED_TRUST = 0.5  # midway: with more, a top counts as having a texture
_HALO_CELLS, _ABREAST = 3, np.arange(-3, 4, 1.5)  # further from a side, and the places along it that are averaged
_GROOVE = 0.2  # of a width: half of the widest gap that is closed
_DECOY_PX = 6.0  # of parallax
_STRIP_CELLS = np.arange(2.0, 8)  # from a side, beyond the blur of its own edge
_ALONG = np.linspace(-0.4, 0.4, 12)
_STRETCHES = np.arange(-_MARGIN_CELLS + 4.0, _MARGIN_CELLS - 3)
_LEAST_STRETCH_GAIN = 2.0  # cells of plain top or plain table
_MOST_DECOY_RISE = 0.2  # of the way up to the lowest camera
_ZERO_LEVEL = 0.35  # of the gain inside the top, which becomes 0, so that a table without texture is negative
_MOST_VALUE = 0.7  # just above a top's usual value, so that one strong strip does not decide
_LEAST_DROP = 0.2  # from inside a side to outside it; a smaller one could be chance
_TOP_VALUE = 0.6  # the usual value on a top
_GOES_ON = 0.4  # a value outside the outline at which the top surely goes on
_NO_TOP = 0.3  # this far below 0, what lies inside a side is surely no top
_LEAST_OVERHANG = 0.3  # of a top's value, below 0; a shallower dip could be chance
_MOST_SINGLE_VALUE = 1.5  # so that one cell does not outweigh its neighbours
_LEAST_INSIDE = 0.25  # of a piece of texture, that must lie in the rough prism for it to be of that top
_LEAST_STRETCHED_CELLS = 10  # a shorter side averages too little texture to be moved
_STRETCHING_TRUST = 0.7  # only a clear texture may move a side off its edge


@dataclass(frozen=True, eq=False)
class PhotoConsistency:
    """``values`` are about 0.6 where the views agree at a top's height, -1 where they agree at its base's, else 0."""

    grid: Grid
    values: Floats
    trust: float
    """From 0 to 1. It is 0 on a plain top."""
    on_grain: bool

    @classmethod
    def round(cls, prism: Prism, images: Sequence[PosedImage]) -> "PhotoConsistency":
        pixel_mm = float(np.median([each.pixel_mm(prism.centre_mm) for each in images]))
        cell_mm = max(_CELL_PX * pixel_mm, np.sqrt(prism.box[2:4].prod()) / _MOST_CELLS_ACROSS)
        grid = Grid.over(prism.corners, cell_mm, _MARGIN_CELLS * cell_mm)
        top, base = (_correlation(images, grid, z_mm) for z_mm in (prism.top_mm, prism.base_mm))
        gains, spokes = top - base, np.array([each.position_mm for each in images]) - prism.centre_mm
        if prism.height_mm * (spokes[:, :2] / spokes[:, 2:]).std(axis=0).sum() > _DECOY_PX * pixel_mm:
            # Straight grain agrees at any height. Where the base is hidden, a height above the top tells that.
            above = _correlation(
                images, grid, prism.top_mm + min(prism.height_mm, _MOST_DECOY_RISE * spokes[:, 2].min())
            )
            gains -= np.maximum(cv2.blur(above - base, (5, 5)), 0)
        inside = cv2.erode(grid.drawn([prism.corners]).view(np.uint8), np.ones((7, 7), np.uint8))
        level = max(cv2.mean(gains, inside)[0], 0)
        values = np.asarray((gains - _ZERO_LEVEL * level) / max(level, _FAINT), np.float32)
        return cls(grid, values, float(np.interp(level, _TRUSTED, (0, 1))), images[0].on_grain)

    def across(self, prism: Prism, outwards_mm: Floats) -> Floats:
        """The mean along each side, when it is moved outwards by each distance: (sides, distances)."""
        points_mm = prism.middles[:, None] + prism.sides[:, None] * _ALONG[:, None]
        cells = self.grid.to_cells(points_mm[:, None] + prism.normals[:, None, None] * outwards_mm[:, None, None])
        means: Floats = sample(self.values, cells[..., 0], cells[..., 1]).mean(axis=2).clip(-1, _MOST_VALUE)
        return means

    def ends(self, prism: Prism) -> Floats:
        """For each side, from 0 to 1, that the top's texture ends there."""
        strips = self.across(prism, np.append(-_STRIP_CELLS, _STRIP_CELLS) * self.grid.cell_mm)
        inside, outside = strips.reshape(-1, 2, len(_STRIP_CELLS)).mean(axis=2).T
        ends: Floats = ((inside - outside - _LEAST_DROP) / _TOP_VALUE).clip(0, 1) * (1 - outside / _GOES_ON).clip(0, 1)
        return np.asarray(ends * (1 + inside / _NO_TOP).clip(0, 1) * self.trust)

    def overhang(self, prism: Prism) -> float:
        """From 0 to 1, that along one of its sides what is inside is no top, but something lower."""
        inside = self.across(prism, -(_STRIP_CELLS + _HALO_CELLS) * self.grid.cell_mm).mean(axis=1)
        return float(np.clip(-inside.min() / _TOP_VALUE - _LEAST_OVERHANG, 0, 1)) * self.trust

    def goes_on(self, points_mm: Floats, normals: Floats) -> Floats:
        """From 0 to 1, that the top's texture goes on beyond places (N, 2) of its outline."""
        outwards = normals[:, None, None] * (_STRIP_CELLS[:, None, None] + _HALO_CELLS)
        cells = (
            self.grid.to_cells(points_mm)[:, None, None]
            + outwards
            + normals[:, None, None, ::-1] * (1, -1) * _ABREAST[:, None]
        )
        beyond: Floats = sample(self.values, cells[..., 0], cells[..., 1]).mean(axis=(1, 2))
        return np.asarray((beyond / _GOES_ON).clip(0, 1) * self.trust)

    def extent(self, prism: Prism) -> shapely.Geometry:
        """The top that lies in and round a rough prism, with its grooves closed. Empty if its end is out of reach."""
        top = (cv2.blur(self.values.clip(-_MOST_SINGLE_VALUE, _MOST_SINGLE_VALUE), (5, 5)) > 0).astype(np.uint8)
        solid = cv2.morphologyEx(top, cv2.MORPH_OPEN, np.ones((5, 5), np.uint8))
        contours = cv2.findContours(solid, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]
        pieces = [
            shapely.Polygon(self.grid.to_mm(each[:, 0].astype(float))).buffer(0) for each in contours if len(each) > 3
        ]
        groove_mm = _GROOVE * prism.area_mm2**0.5
        whole = shapely.union_all([each for each in pieces if (each & prism.polygon).area > _LEAST_INSIDE * each.area])
        if not shapely.box(*self.grid.to_mm(np.array([[1, 1], np.subtract(self.grid.size, 2)])).ravel()).contains(
            whole
        ):
            return shapely.Polygon()
        return whole.buffer(groove_mm).buffer(-groove_mm)

    def stretched(self, prism: Prism) -> Prism | None:
        """With each side where the top ends, if that is clearly elsewhere and within reach."""
        sums = self.across(prism, _STRETCHES * self.grid.cell_mm).cumsum(axis=1)
        best, gains = sums.argmax(axis=1), sums.max(axis=1) - sums[:, len(_STRETCHES) // 2]
        moved = (gains > _LEAST_STRETCH_GAIN) & (best > 1) & (best < len(_STRETCHES) - 3)
        moved &= (prism.lengths_mm > _LEAST_STRETCHED_CELLS * self.grid.cell_mm) & (self.trust > _STRETCHING_TRUST)
        if not moved.any():
            return None
        found = prism.reshaped(moved * _STRETCHES[best] * self.grid.cell_mm, np.zeros(len(best)))
        return found if found.sound else None


def agreement_at(images: Sequence[PosedImage], grid: Grid, z_mm: float) -> tuple[Floats, Floats]:
    """In each cell, the sum over all pairs of views of the product of their textures, and the number of views."""
    sums, squares, counts = np.zeros((3, *grid.size[::-1]), np.float32)
    for laid in (each.laid(each.texture, grid, z_mm) for each in images):
        sums += laid
        squares += laid * laid
        counts += laid != 0
    return sums * sums - squares, counts


def _correlation(images: Sequence[PosedImage], grid: Grid, z_mm: float) -> Floats:
    products, counts = agreement_at(images, grid, z_mm)
    return np.asarray(cv2.blur(products / np.maximum(counts * (counts - 1), 4), (3, 3)), np.float32)
