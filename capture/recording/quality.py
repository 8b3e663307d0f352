"""Whether a frame is sharp and well exposed."""

import cv2
import numpy as np

from woodencube.geometry.arrays import Floats, Rgb

_TILE_PX, _TILES, _MARGIN_PX = 64, 32, 12  # a tile's side, how many are measured, and room for the coarse smoothing
_FINE_PX, _COARSE_PX = 1.0, 3.0  # the standard deviations of the two smoothings
_MOST_BLUR_PX = 20.0
_STRONG_SHARE = 0.5  # of the strongest edge's slope; weaker edges may be soft in themselves, as shadows are
_LEAST_SLOPE = 0.5  # grey levels a pixel: less is shading or noise
_WHITE_LEVEL = 254  # of 255, since noise keeps clipped pixels a little off the ends of the range
_BLACK_LEVEL = 2  # likewise


def blur_px(image: Rgb) -> float:
    """The standard deviation of the Gaussian blur on the strongest edges. A frame without edges gets 20.

    Smoothing flattens a sharp edge more than a soft one, so the ratio of an edge's slopes after two
    smoothings gives its width, whatever its contrast, and so whatever the exposure.
    """
    ratios, strengths = [], []
    for tile in _busiest_tiles(cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)):
        fine, coarse = _slope(tile, _FINE_PX), _slope(tile, _COARSE_PX)
        edge = np.unravel_index(coarse.argmax(), coarse.shape)
        ratios.append(fine[edge] / max(coarse[edge], 1e-6))
        strengths.append(coarse[edge])
    strong = np.array(strengths) >= max(_STRONG_SHARE * max(strengths), _LEAST_SLOPE)
    squared = float(np.median(np.array(ratios)[strong])) ** 2 if strong.any() else 0
    if squared <= 1:
        return _MOST_BLUR_PX
    variance = (_COARSE_PX**2 - squared * _FINE_PX**2) / (squared - 1)
    return float(np.sqrt(np.clip(variance, 0, _MOST_BLUR_PX**2)))


def clipped_share(image: Rgb) -> float:
    """The share of pixels that are black, or at the top of the range in any channel."""
    red, green, blue = np.moveaxis(image[::3, ::3], -1, 0)
    brightest = np.maximum(np.maximum(red, green), blue)
    return float(((brightest >= _WHITE_LEVEL) | (brightest <= _BLACK_LEVEL)).mean())


def _busiest_tiles(grey: np.ndarray) -> list[Floats]:
    """The tiles with the most contrast, each with a margin for smoothing."""
    grey = np.pad(grey, _MARGIN_PX, mode="edge")
    side = _TILE_PX + 2 * _MARGIN_PX
    tiles = [
        grey[top : top + side, left : left + side]
        for top in range(0, len(grey) - 2 * _MARGIN_PX, _TILE_PX)
        for left in range(0, grey.shape[1] - 2 * _MARGIN_PX, _TILE_PX)
    ]
    tiles.sort(key=lambda tile: -cv2.meanStdDev(tile)[1].item())
    return [tile.astype(np.float32) for tile in tiles[:_TILES]]


def _slope(tile: Floats, sigma_px: float) -> Floats:
    down, across = np.gradient(cv2.GaussianBlur(tile, (0, 0), sigma_px))
    slope: Floats = np.hypot(down, across)[_MARGIN_PX:-_MARGIN_PX, _MARGIN_PX:-_MARGIN_PX]
    return slope
