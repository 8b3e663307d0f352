"""A cube or an oblong block in one image: what is known of it before the search, and after."""

from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from woodencube.cs_sam.fit.perspective import Perspective
from woodencube.cs_sam.sam.masks import Region
from woodencube.geometry.arrays import Floats
from woodencube.geometry.boxes import box_to_quad, image_xyxy
from woodencube.geometry.overlap import polygon_iou
from woodencube.geometry.raster import Raster

_SQUARE_LOG_RATIO = 0.03  # a top whose sides are within 3 % is a square

Start = tuple[Floats, float]
"""A top, as a box in its plane, and a drop."""


@dataclass(frozen=True, eq=False)
class Subject:
    """An object's mask, how sure SAM is of it, and a horizontal box that its top may not outgrow."""

    region: Region
    certainty: float
    limit_xyxy: Floats | None

    @cached_property
    def half_filled(self) -> Raster:
        """The mask with its dents half filled, since grooves notch it, and an empty rim."""
        cells = self.region.cells
        hull = cv2.fillConvexPoly(np.zeros_like(cells.values), cells.drawing_points(self.region.hull), (1,), shift=4)
        values = np.pad((cells.values + hull).astype(np.float32) / 2, 1)
        return Raster(values, cells.xyxy_px + np.concatenate([-cells.cell_px, cells.cell_px]))


@dataclass(frozen=True, eq=False)
class Block:
    """A top face, as a box in its plane. ``edges`` and ``visible`` give each side's evidence and share in the image."""

    perspective: Perspective
    top: Floats
    drop: float
    edges: Floats
    visible: Floats

    @property
    def quad(self) -> Floats:
        return self.perspective.to_image(box_to_quad(self.top))

    @cached_property
    def silhouette(self) -> Floats:
        return self.perspective.silhouette(box_to_quad(self.top), self.drop)

    @property
    def is_square(self) -> bool:
        return bool(abs(np.log(self.top[2] / self.top[3])) < _SQUARE_LOG_RATIO)

    @property
    def mean_edge(self) -> float:
        return float(self.edges.sum() / max(self.visible.sum(), 0.5))

    def mask_iou(self, region: Region, image_shape: tuple[int, ...]) -> float:
        """Of a mask's hull with the silhouette or with the top face, whichever is higher."""
        return max(polygon_iou(region.hull, each, image_xyxy(image_shape)) for each in (self.silhouette, self.quad))


@dataclass(frozen=True, eq=False)
class Lines:
    """Two points (8, 2, 2) on each side of a top, and then on each side of its silhouette, and each line's weight."""

    ends_px: Floats
    weights: Floats
