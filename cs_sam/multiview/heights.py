"""Lining views up on the board, and finding the heights of the board and of the top faces by a plane sweep."""

from collections.abc import Sequence

import cv2
import numpy as np
from scipy import fft
from scipy.signal import find_peaks

from woodencube.cs_sam.multiview.planes import Eye, agreement, grid_over
from woodencube.geometry.arrays import Floats

_MOST_SHIFT_MM, _USUAL_SHIFT_MM = 15.0, 1.0
_LEAST_PEAK = 7.0  # in standard deviations of the correlation
_DEPTHS_MM = (150, 2500)
_MOST_PLANES = 260


def aligned(eyes: Sequence[Eye], board_z_mm: float, edge_mm: float) -> list[Eye]:
    """The views, shifted so that they agree on the board and the top faces. Those that agree with none are left out.

    On either plane alone, what lies in the other agrees at a false shift, and on a crowded board more strongly.
    """
    coarse = [eye.coarser(0.5) for eye in eyes]
    pixel_mm = np.median([(eye.base_T_camera[2, 3] - board_z_mm) / eye.matrix[0, 0] for eye in coarse])
    grid = grid_over(coarse, board_z_mm, float(pixel_mm))
    spectra = [
        fft.rfft2([eye.laid(eye.texture, grid, z) for z in (board_z_mm, board_z_mm + edge_mm)]) for eye in coarse
    ]
    shifts, peaks = np.zeros((len(eyes), len(eyes), 2)), np.zeros((len(eyes), len(eyes)))
    for a, b in zip(*np.triu_indices(len(eyes), 1), strict=True):
        product = (spectra[a] * spectra[b].conj()).sum(axis=0)
        correlation = fft.irfft2(product / np.sqrt(np.abs(product) + 1e-9), grid.size[::-1])
        shifts[a, b], peaks[a, b] = _peak(fft.fftshift(correlation), grid.cell_mm)
    shifts, linked = shifts - shifts.swapaxes(0, 1), np.maximum(peaks, peaks.T) > _LEAST_PEAK
    hub = (linked * (peaks + peaks.T) ** 0.1).sum(axis=1).argmax()
    # Views that do not overlap the hub reach it through others.
    moves = {int(hub): np.zeros(2)}
    for _ in eyes:
        for a, b in zip(*np.nonzero(linked), strict=True):
            if a in moves and b not in moves and (a == hub or not linked[hub, b]):
                moves[int(b)] = moves[a] + shifts[a, b]
    if len(moves) < 2:
        return list(eyes)
    usual = np.median(list(moves.values()), axis=0)
    return [eyes[index].shifted(move - usual) for index, move in sorted(moves.items())]


def sweep_heights(eyes: Sequence[Eye]) -> list[float]:
    """The one or two heights at which most of the scene lies, lowest first."""
    eyes = [eye.coarser(min(400 / eye.texture.shape[1], 1)) for eye in eyes]
    positions = np.array([eye.base_T_camera[:3, 3] for eye in eyes])
    first = eyes[np.linalg.norm(positions - positions.mean(axis=0), axis=1).argmin()]
    camera_z_mm, headroom_mm = first.base_T_camera[2, 3], first.base_T_camera[2, 3] - positions[:, 2].min()
    near_mm, far_mm = headroom_mm + _DEPTHS_MM[0], float(_DEPTHS_MM[1])
    # One plane for each pixel of parallax. A change of height gives parallax too, away from the middle.
    baseline_mm = np.linalg.norm((positions - first.base_T_camera[:3, 3]) * (1, 1, 0.3), axis=1).max()
    planes = int(np.clip(first.matrix[0, 0] * baseline_mm * (1 / near_mm - 1 / far_mm), 24, _MOST_PLANES))
    heights_mm = camera_z_mm - 1 / np.linspace(1 / far_mm, 1 / near_mm, planes)

    size = first.texture.shape[1], first.texture.shape[0]
    volume = np.empty((planes, size[1] // 4, size[0] // 4), np.float32)
    for plane, z_mm in enumerate(heights_mm):
        plane_H_first = np.linalg.inv(first.pixel_H_plane(z_mm))
        scores = agreement([eye.warp(eye.texture, eye.pixel_H_plane(z_mm) @ plane_H_first, size) for eye in eyes], 11)
        volume[plane] = scores[: volume.shape[1] * 4 : 4, : volume.shape[2] * 4 : 4]
    best = volume.argmax(axis=0).clip(1, planes - 2)[None]
    below, at, above = (np.take_along_axis(volume, best + step, axis=0)[0] for step in (-1, 0, 1))
    places = best[0] + np.clip((above - below) / (2 * np.maximum(2 * at - above - below, 1e-6)), -1, 1)
    votes, _ = np.histogram(places[at > 0.45], planes * 4, (0, planes))
    smooth = cv2.GaussianBlur(votes.astype(np.float32)[None], (0, 0), 1.5)[0]
    modes, _ = find_peaks(smooth, prominence=max(0.02 * smooth.max(), 2), distance=10)
    strongest = modes[np.argsort(-smooth[modes])[:2]]
    return sorted(np.interp((strongest + 0.5) / 4, np.arange(planes), heights_mm).tolist())


def _peak(correlation: Floats, cell_mm: float) -> tuple[Floats, float]:
    """The shift and its strength. One near zero is preferred, since the cubes' top faces make a second peak."""
    centre, found = np.array(correlation.shape) // 2, []
    for reach_mm in (_USUAL_SHIFT_MM, _MOST_SHIFT_MM):
        reach = min(int(reach_mm / cell_mm) + 1, centre.min() - 2)
        window = correlation[centre[0] - reach : centre[0] + reach + 1, centre[1] - reach : centre[1] + reach + 1]
        row, column = centre - reach + np.unravel_index(window.argmax(), window.shape)
        top = correlation[row - 1 : row + 2, column - 1 : column + 2]
        weights = np.maximum(top - 0.3 * top[1, 1], 0) + 1e-12
        fine = np.array([weights.sum(axis=axis) @ (-1, 0, 1) for axis in (0, 1)]) / weights.sum()
        strength = top[1, 1] / (correlation.std() + 1e-12) * (top[1, 1] == top.max())
        found.append(((np.array([column, row]) - centre[::-1] + fine) * cell_mm, float(strength)))
    return found[0] if found[0][1] > max(0.5 * found[1][1], _LEAST_PEAK) else found[1]
