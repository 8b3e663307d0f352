"""All that is needed to use a network, besides its weights. Checkpoints and ONNX exports both carry it."""

from typing import Annotated

import cv2
import numpy as np
from pydantic import BaseModel, Field, PositiveFloat, PositiveInt

from woodencube.dataset.tile_grid import tile_corners
from woodencube.dataset.versioned import Versioned
from woodencube.geometry.arrays import Rgb

GREY = 114
"""What the network sees beyond the image."""
MOST_SIZE_PX = 4096
"""Of a network's input, so that a damaged card cannot ask for all the memory."""
_MUCH_LARGER = 1.5  # times the training images' size. Up to here, the zoom of the augmentation covers the difference
_Side = Annotated[int, Field(gt=0, le=MOST_SIZE_PX)]


class Framing(BaseModel, frozen=True, extra="forbid"):
    """How images are scaled for the network. What does not fit into ``input_px`` (width, height) is tiled."""

    input_px: tuple[_Side, _Side]
    fit_px: PositiveInt | None
    """The long side that each image is scaled to, or None if all are scaled by ``scales``."""
    scales: tuple[PositiveFloat, ...] = Field(min_length=1)
    """With ``fit_px``, the scale of a typical training image."""
    overlap_px: int = Field(ge=0)

    def training_scales(self, long_side_px: int) -> tuple[float, ...]:
        return (self.fit_px / long_side_px,) if self.fit_px else self.scales

    def choices(self, long_side_px: int) -> list[tuple[float, ...]]:
        """An image much larger than those trained on may show the same view more finely, or a wider one."""
        usual = self.training_scales(long_side_px)
        return [usual, self.scales] if self.scales[0] > _MUCH_LARGER * usual[0] else [usual]

    def corners(self, width: int, height: int) -> list[tuple[int, int]]:
        """The top left of each tile of a scaled image. Tiles overlap by half at most."""
        across, down = (max(side - self.overlap_px, side // 2, 1) for side in self.input_px)
        return tile_corners((width, height), self.input_px, (across, down))


class Card(Versioned):
    model: str
    classes: list[str] = Field(min_length=1)
    framing: Framing
    nms_iou: float
    refines: bool


def rescaled(image: Rgb, scale: float) -> Rgb:
    """Halved while that is not too much, which is quick and averages every pixel, and then interpolated."""
    width, height = (max(round(side * scale), 1) for side in image.shape[1::-1])
    while image.shape[1] > 2 * width and image.shape[0] > 2 * height:
        image = np.asarray(cv2.resize(image, (image.shape[1] // 2, image.shape[0] // 2)))
    return image if image.shape[:2] == (height, width) else np.asarray(cv2.resize(image, (width, height)))
