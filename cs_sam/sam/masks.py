"""SAM's answer for one prompt, and the clean outline made from it."""

from dataclasses import dataclass

import cv2
import numpy as np

from woodencube.geometry.arrays import Floats
from woodencube.geometry.boxes import clip_to_image, convex_hull, envelope
from woodencube.geometry.raster import Raster

_PIXEL_CORNERS = np.array([[0, 0], [0, 1], [1, 0], [1, 1]])
SURE = 0.8  # the certainty from which on a mask's outline is believed
_RIM_SHARE, _USUAL_PERCENTILE = 0.15, 80  # of the logit that a mask has well inside
_LEAST_HOLE, _LEAST_FILLED = 0.13, 0.75  # of a prompt; a part with a hole of its own seldom has both
_EMPTY_LOGIT = -2  # well below every threshold that is applied, so nothing under it is kept


@dataclass(frozen=True, eq=False)
class Mask:
    """SAM's logits (positive on the object), kept only round the object, and its own estimate of their IoU."""

    logits: Raster
    score: float

    @classmethod
    def trimmed(cls, logits: Raster, score: float) -> "Mask":
        """Drop the empty part of a window's logits."""
        x, y, width, height = cv2.boundingRect((logits.values > _EMPTY_LOGIT).astype(np.uint8))
        low = np.maximum(np.array([x, y]) - 2, 0)
        high = np.minimum(np.array([x + width, y + height]) + 2, logits.values.shape[::-1])
        values = logits.values[low[1] : high[1], low[0] : high[0]].copy()
        return cls(Raster(values, (np.stack([low, high]) * logits.cell_px + logits.xyxy_px[:2]).ravel()), score)

    @property
    def stability(self) -> float:
        """How little the area depends on the threshold: 1 for a crisp mask."""
        return float((self.logits.values > 1).sum() / max((self.logits.values > -1).sum(), 1))

    @property
    def certainty(self) -> float:
        return self.score * self.stability

    def core(self) -> "Mask":
        """Without the rim that SAM is least sure of, which is often a shadow or blur."""
        if not len(inside := self.logits.values[self.logits.values > 0]):
            return self
        level = np.float32(_RIM_SHARE * np.percentile(inside, _USUAL_PERCENTILE))
        return Mask(Raster(self.logits.values - level, self.logits.xyxy_px), self.score)

    def surrounded(self, xyxy: Floats) -> Floats | None:
        """The horizontal box round a large hole, if the mask fills the rest of this box, as the ground would."""
        inside = np.asarray(self.logits.values > 0, np.uint8)
        contours, tree = cv2.findContours(inside, cv2.RETR_CCOMP, cv2.CHAIN_APPROX_SIMPLE)
        holes = (each for index, each in enumerate(contours) if tree[0, index, 3] >= 0)
        if (hole := max(holes, key=cv2.contourArea, default=None)) is None:
            return None
        box_cells, hole_cells = np.prod((xyxy[2:] - xyxy[:2]) / self.logits.cell_px), cv2.contourArea(hole)
        if hole_cells < _LEAST_HOLE * box_cells or hole_cells + inside.sum() < _LEAST_FILLED * box_cells:
            return None
        return envelope((hole[:, 0] + 0.5) * self.logits.cell_px + self.logits.xyxy_px[:2])

    def share_outside(self, xyxy: Floats) -> float:
        """How much of the mask lies outside a horizontal box."""
        rows, columns = np.nonzero(self.logits.values > 0)
        points = (np.column_stack([columns, rows]) + 0.5) * self.logits.cell_px + self.logits.xyxy_px[:2]
        return float(((points < xyxy[:2]) | (points > xyxy[2:])).any(axis=1).sum() / max(len(points), 1))

    def binary(self, image_shape: tuple[int, ...], cell_px: float, within_xyxy: Floats | None = None) -> Raster:
        """The mask as 0 and 1, on a grid that starts at a pixel's corner."""
        xyxy = self.logits.xyxy_px
        if within_xyxy is not None:
            xyxy = np.clip(xyxy, np.tile(within_xyxy[:2], 2), np.tile(within_xyxy[2:], 2))
        fine = self.logits.resampled(clip_to_image(xyxy.round(), image_shape), cell_px)
        return Raster((fine.values > 0).astype(np.uint8), fine.xyxy_px)


@dataclass(frozen=True, eq=False)
class Region:
    """A denoised mask of 0 and 1, and the convex hull of its cells' corners in the image's pixels."""

    cells: Raster
    hull: Floats

    @property
    def xyxy_px(self) -> Floats:
        return envelope(self.hull)

    @property
    def area_px(self) -> float:
        return float(self.cells.values.sum() * self.cells.cell_px.prod())

    @property
    def solidity(self) -> float:
        """The share of its hull that it fills."""
        return self.area_px / max(cv2.contourArea(self.hull.astype(np.float32)), 1e-9)


def denoise(binary: Raster, *, opening_cells: int = 3, least_share: float = 1) -> Region | None:
    """Remove threads and specks; keep the parts that have ``least_share`` of the largest one's area."""
    opened = cv2.morphologyEx(binary.values, cv2.MORPH_OPEN, np.ones((opening_cells | 1,) * 2, np.uint8))
    count, parts, stats, _ = cv2.connectedComponentsWithStats(opened if opened.any() else binary.values)
    if count < 2:
        return None
    areas = stats[1:, cv2.CC_STAT_AREA]
    cells = np.append(False, areas >= least_share * areas.max()).astype(np.uint8).take(np.asarray(parts, np.int32))
    rim = np.concatenate(cv2.findContours(cells, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0])
    corners = (rim.reshape(-1, 1, 2) + _PIXEL_CORNERS).reshape(-1, 2)
    return Region(Raster(cells, binary.xyxy_px), convex_hull(corners) * binary.cell_px + binary.xyxy_px[:2])
