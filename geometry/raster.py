"""A grid of values laid over part of an image."""

from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from woodencube.geometry.arrays import Floats


@dataclass(frozen=True, eq=False)
class Raster:
    """``values`` of shape (H, W) or (H, W, C), spread evenly over ``xyxy_px`` of an image."""

    values: NDArray[Any]
    xyxy_px: Floats

    @property
    def cell_px(self) -> Floats:
        """Width and height of one cell, in the image's pixels."""
        size: Floats = (self.xyxy_px[2:] - self.xyxy_px[:2]) / np.array(self.values.shape[1::-1], dtype=float)
        return size

    def sample(self, points_px: Floats) -> NDArray[Any]:
        """Interpolate at image points of shape (rows, columns, 2). The rim continues outwards."""
        to_cells = np.column_stack([np.diag(1 / self.cell_px), -self.xyxy_px[:2] / self.cell_px - 0.5])
        cells = cv2.transform(points_px.astype(np.float32, copy=False), to_cells)
        return cv2.remap(self.values, cells[..., 0], cells[..., 1], cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)

    def drawing_points(self, points_px: Floats) -> NDArray[np.int32]:
        """Image points as OpenCV's drawing functions take them on ``values``, with ``shift=4``."""
        cells: Floats = (points_px - self.xyxy_px[:2]) / self.cell_px - 0.5
        return np.rint(cells * 16).clip(-(2**30), 2**30).astype(np.int32)

    def resampled(self, xyxy_px: Floats, cell_px: float) -> "Raster":
        """The values on a new grid of square cells, which starts at the box's top left."""
        counts = np.maximum(np.ceil((xyxy_px[2:] - xyxy_px[:2]) / cell_px - 1e-6), 1).astype(int)
        origin = (xyxy_px[:2] + cell_px / 2 - self.xyxy_px[:2]) / self.cell_px - 0.5
        values = cv2.warpAffine(
            self.values,
            np.column_stack([np.diag(cell_px / self.cell_px), origin]),
            (int(counts[0]), int(counts[1])),
            flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP,
            borderMode=cv2.BORDER_REPLICATE,
        )
        return Raster(values, np.concatenate([xyxy_px[:2], xyxy_px[:2] + counts * cell_px]))


def crop(image: NDArray[Any], xyxy_px: Floats, cell_px: float = 1) -> Raster:
    """The part of an image under a horizontal box, averaged down if ``cell_px`` is over 1."""
    size = np.array(image.shape[1::-1])
    low = np.clip(np.floor(xyxy_px[:2]), 0, size - 1).astype(int)
    high = np.clip(np.ceil(xyxy_px[2:]), low + 1, size).astype(int)
    values = image[low[1] : high[1], low[0] : high[0]]
    if cell_px > 1:
        width, height = np.ceil((high - low) / cell_px).astype(int)
        values = cv2.resize(values, (width, height), interpolation=cv2.INTER_AREA)
    return Raster(values, np.concatenate([low, high]).astype(float))


def binned(image: NDArray[Any], xyxy_px: Floats, cell_px: float) -> Raster:
    """Like ``crop``, in cells of a whole number of pixels, which is several times as fast. A rest is left off."""
    whole = crop(image, xyxy_px)
    step = int(np.clip(np.rint(cell_px), 1, min(whole.values.shape[:2])))
    size_px = np.array(whole.values.shape[1::-1]) // step * step
    return crop(image, np.concatenate([whole.xyxy_px[:2], whole.xyxy_px[:2] + size_px]), step)
