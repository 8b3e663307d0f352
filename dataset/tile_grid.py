"""Where an image's tiles lie, for a dataset of tiles and for a detector alike."""

import cv2
import numpy as np

from woodencube.geometry.arrays import Rgb

Size = tuple[int, int]
"""Width and height."""


def tile_corners(image_px: Size, tile_px: Size, step_px: Size) -> list[tuple[int, int]]:
    """The top left of tiles that cover every pixel. As in DOTA_devkit, the last of a row or column is shifted back."""
    lasts = (max(length - side, 0) for length, side in zip(image_px, tile_px, strict=True))
    lefts, tops = ([*range(0, last, step), last] for last, step in zip(lasts, step_px, strict=True))
    return [(left, top) for top in tops for left in lefts]


def padded(pixels: Rgb, tile_px: Size, colour: tuple[int, int, int]) -> Rgb:
    """A tile, filled up on the right and below where the image ends."""
    spare = (0, tile_px[1] - pixels.shape[0], 0, tile_px[0] - pixels.shape[1])
    return np.asarray(cv2.copyMakeBorder(pixels, *spare, cv2.BORDER_CONSTANT, value=colour), np.uint8)
