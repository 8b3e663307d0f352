"""A made-up sheet of wood that repeats without a seam."""

import cv2
import numpy as np

from woodencube.geometry.arrays import Floats

_CELLS, _CELL_MM = 1024, 0.3


class Wood:
    """Growth rings, streaks and pores, with the grain along x. Each seed is another species."""

    def __init__(self, seed: int) -> None:
        rng = np.random.default_rng([seed, 1])
        across, along = np.fft.fftfreq(_CELLS, _CELL_MM)[:, None], np.fft.rfftfreq(_CELLS, _CELL_MM)

        def noise(along_mm: float, across_mm: float) -> Floats:
            spectrum = np.fft.rfft2(rng.standard_normal((_CELLS, _CELLS), np.float32))
            field = np.fft.irfft2(spectrum * np.exp(-20 * ((along * along_mm) ** 2 + (across * across_mm) ** 2)))
            unit: Floats = (field / field.std()).astype(np.float32)
            return unit

        phase = np.arange(_CELLS)[:, None] / _CELLS * rng.integers(25, 70) + noise(45, 12) * rng.uniform(0.5, 1.5)
        darkness = (
            rng.uniform(0.15, 0.45) * (phase % 1) ** 3
            + rng.uniform(0.04, 0.10) * noise(25, 1.5)
            + rng.uniform(0.03, 0.09) * noise(1.5, 0.25)
            + 0.05 * noise(40, 20)
        )
        colour = 0.62 * np.array([1, 0.62, 0.32]) ** rng.uniform(0.7, 1.25)
        self._albedo = (colour * np.exp(-darkness[..., None] * (1, 1.25, 1.5))).astype(np.float32)

    def albedo(self, along_mm: Floats, across_mm: Floats) -> Floats:
        """Linear RGB at points of shape (rows, columns)."""
        columns, rows = ((mm / _CELL_MM % _CELLS).astype(np.float32) for mm in (along_mm, across_mm))
        return np.asarray(
            cv2.remap(self._albedo, columns, rows, cv2.INTER_LINEAR, borderMode=cv2.BORDER_WRAP), np.float32
        )
