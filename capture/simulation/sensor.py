"""From light to eight bits: exposure, gain, white balance, gamma, noise and clipping."""

from functools import cache

import cv2
import numpy as np

from woodencube.capture.simulation.optics import STRIP_ROWS, strips
from woodencube.geometry.arrays import Floats, Rgb

NOMINAL_EXPOSURE_US = 8000.0
"""At this exposure and no gain, the scenes are well exposed."""

GAMMA = 2.2
_NOISE_LEVELS = 1.5


def encode(light: Floats) -> Floats:
    """Apply gamma in place. Exposure is then still a factor, and shot noise is nearly the same at every level."""
    for rows in strips(len(light)):
        cv2.pow(np.maximum(light[rows], 1e-6), 1 / GAMMA, dst=light[rows])
    return light


def read_out(
    encoded: Floats, exposure_us: float, gain_db: float, white_balance: tuple[float, ...], rng: np.random.Generator
) -> Rgb:
    """One frame of encoded light. Gain brightens as exposure does, but with more noise."""
    gains = 10 ** (gain_db / 20) * np.array(white_balance)
    height, width, _ = encoded.shape
    levels = np.tile(255 * (gains * exposure_us / NOMINAL_EXPOSURE_US) ** (1 / GAMMA), (width, 1)).astype(np.float32)
    noise, spread = _noise(8 * STRIP_ROWS * width * 3), _NOISE_LEVELS * float(np.sqrt(gains.mean()))
    image = np.empty(encoded.shape, np.uint8)
    for rows in strips(height):
        signal = encoded[rows] * levels
        start = rng.integers(len(noise) - signal.size)
        grain = noise[start : start + signal.size].reshape(signal.shape)
        cv2.addWeighted(signal, 1, grain, spread, 0, dst=image[rows], dtype=cv2.CV_8U)
    return image


@cache
def _noise(count: int) -> Floats:
    """Drawing 15 million fresh numbers would take a third of a frame's time, so strips take random runs of these."""
    return np.random.default_rng(0).standard_normal(count, np.float32)
