"""A made-up sheet of wood that repeats without a seam."""

from functools import lru_cache

import cv2
import numpy as np
from scipy import fft

from woodencube.capture.simulation.optics import sample
from woodencube.geometry.arrays import Floats

_CELLS, CELL_MM = 1024, 0.3


class Wood:
    """Growth rings, streaks and pores, with the grain along x. Each seed is another species."""

    def __init__(self, seed: int) -> None:
        rng = np.random.default_rng([seed, 1])
        across, along = np.fft.fftfreq(_CELLS, CELL_MM)[:, None], np.fft.rfftfreq(_CELLS, CELL_MM)

        def noise(along_mm: float, across_mm: float) -> Floats:
            spectrum = fft.rfft2(rng.standard_normal((_CELLS, _CELLS), np.float32))
            for cycles in (along * along_mm, across * across_mm):
                spectrum *= np.exp(np.maximum(-20 * cycles**2, -20)).astype(np.float32)
            field = fft.irfft2(spectrum)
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
        # The first row and column are repeated at the end, to interpolate across the seam.
        darkness = np.pad(darkness.astype(np.float32), (0, 1), mode="wrap")
        self._albedo = cv2.merge(
            [c * np.exp(-k * darkness) for c, k in zip(colour.tolist(), (1, 1.25, 1.5), strict=True)]
        )
        self.mean = np.array(cv2.mean(self._albedo)[:3], np.float32)

    def albedo(self, along_mm: Floats, across_mm: Floats) -> Floats:
        """Linear RGB at points of shape (rows, columns)."""
        return self.albedo_at(np.asarray(cv2.merge([along_mm / CELL_MM, across_mm / CELL_MM]), np.float32))

    def albedo_at(self, cells: Floats) -> Floats:
        """Linear RGB at (along, across) in cells, shape (rows, columns, 2)."""
        cells = cells - _CELLS * np.floor(cells * (1 / _CELLS))
        return sample(self._albedo, cells)


@lru_cache(maxsize=2)
def wood_of(seed: int) -> Wood:
    return Wood(seed)
