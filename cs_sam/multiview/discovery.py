"""Finding cubes with no prompt: squares that stand a cube's height above the board."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np
from scipy import fft
from scipy.ndimage import maximum_filter

from woodencube.cs_sam.multiview.packing import best_packing
from woodencube.cs_sam.multiview.planes import Eye, Grid, agreement, grid_over
from woodencube.geometry.arrays import Floats
from woodencube.geometry.boxes import box_to_quad
from woodencube.geometry.overlap import overlapping_pairs, rotated_iou

_CELLS_ACROSS = 40  # of a top face, in the search
_YAWS_RAD = np.radians(np.arange(0, 90, 3.0))
_MOST_LEVELS = 3
_LEAST_SCORE = 0.45
_MOST_IOU_BESIDE, _MOST_IOU_ABOVE = 0.04, 0.5


@dataclass(frozen=True, eq=False)
class Candidate:
    """A top face at ``(x_mm, y_mm, yaw_rad)``. Level 1 stands on the board."""

    pose: Floats
    level: int
    score: float

    def box(self, edge_mm: float) -> Floats:
        return np.array([*self.pose[:2], edge_mm, edge_mm, self.pose[2]])


class Survey:
    """For every place and level, the score of the best square there.

    Half of a score is for texture that the views agree on at that height and at no other. Half is for
    edges round the square in the mean of the views, where the board and the side faces are smeared.
    """

    def __init__(self, eyes: Sequence[Eye], board_z_mm: float, edge_mm: float) -> None:
        self._edge_mm = edge_mm
        fine = grid_over(eyes, board_z_mm + edge_mm, edge_mm / _CELLS_ACROSS / 2, 0.4 * edge_mm)
        x_mm, y_mm = fine.to_mm(np.full(2, 0.5))
        self._grid = Grid((x_mm, y_mm), 2 * fine.cell_mm, (fine.size[0] // 2, fine.size[1] // 2))
        headroom_mm = min(eye.base_T_camera[2, 3] for eye in eyes) - board_z_mm
        heights_mm = [
            board_z_mm + level * edge_mm for level in range(_MOST_LEVELS + 1) if level * edge_mm < 0.6 * headroom_mm
        ]
        agreements = [_halved(agreement([eye.laid(eye.texture, fine, z) for eye in eyes], 7)) for z in heights_mm]
        self._levels: dict[int, tuple[Floats, Floats]] = {}
        for level in range(1, len(heights_mm)):
            raised = agreements[level] - np.max(
                [each for other, each in enumerate(agreements) if other != level], axis=0
            ).clip(0)
            if level == 1 or cv2.blur(raised, (_CELLS_ACROSS * 3 // 4,) * 2).max() > 0.12:
                self._levels[level] = self._match(raised, _edge_directions(eyes, fine, heights_mm[level]))

    def candidates(self, least_score: float = _LEAST_SCORE) -> list[Candidate]:
        """The squares that score well and have room beside each other, best first."""
        found: list[Candidate] = []
        for level, (scores, _) in self._levels.items():
            peaks = np.argwhere((scores == maximum_filter(scores, 5)) & (scores > least_score))
            found += [self._at(level, row, column) for row, column in peaks.tolist()]
        quads = box_to_quad(np.reshape([each.box(self._edge_mm) for each in found], (-1, 5)))
        firsts, seconds, ious = overlapping_pairs(quads, np.zeros(len(found), int), _MOST_IOU_BESIDE)
        levels, weights = np.array([each.level for each in found]), np.array([each.score**2 for each in found])
        clash = (levels[firsts] == levels[seconds]) | (ious >= _MOST_IOU_ABOVE)
        return [found[index] for index in best_packing(weights, firsts[clash], seconds[clash])]

    def best_near(self, xy_mm: Floats, level: int = 1) -> Candidate | None:
        """The best square within a third of an edge of a place, whatever its score."""
        column, row = np.rint((xy_mm - self._grid.origin_mm) / self._grid.cell_mm).astype(int)
        reach, scores = round(self._edge_mm / 3 / self._grid.cell_mm), self._levels.get(level, (np.empty((0, 0)),))[0]
        if min(row, column) < reach or row + reach >= scores.shape[0] or column + reach >= scores.shape[1]:
            return None
        window = scores[row - reach : row + reach + 1, column - reach : column + reach + 1]
        down, across = np.unravel_index(window.argmax(), window.shape)
        return self._at(level, row - reach + down, column - reach + across)

    def is_free(self, candidate: Candidate, others: Sequence[Candidate]) -> bool:
        """Whether there is room for it. A cube may stand on others, but hides those that it covers."""
        if not others:
            return True
        ious = rotated_iou(candidate.box(self._edge_mm), [other.box(self._edge_mm) for other in others])
        return bool(
            (ious < [_MOST_IOU_BESIDE if e.level == candidate.level else _MOST_IOU_ABOVE for e in others]).all()
        )

    def _at(self, level: int, row: int, column: int) -> Candidate:
        scores, yaws = self._levels[level]
        pose = np.append(self._grid.to_mm(np.array([column, row])), yaws[row, column])
        return Candidate(pose, level, float(scores[row, column]))

    def _match(self, raised: Floats, directions: Floats) -> tuple[Floats, Floats]:
        """Correlate with a square at every yaw. Grain counts for two sides and against the other two."""
        half = self._edge_mm / 2 / self._grid.cell_mm
        reach = int(1.5 * half) + 3
        y, x = np.mgrid[-reach : reach + 1, -reach : reach + 1].astype(np.float32)
        spectra = [fft.rfft2(each) for each in (raised, *directions)]
        best, yaws = np.full(raised.shape, -np.inf, np.float32), np.zeros(raised.shape, np.float32)
        for yaw in _YAWS_RAD:
            cos, sin = np.float32(np.cos(yaw)), np.float32(np.sin(yaw))
            u, v = np.abs(x * cos + y * sin), np.abs(y * cos - x * sin)
            face = (np.maximum(u, v) < half - 1).astype(np.float32)
            across_u, across_v = (np.maximum(1.5 - np.abs(a - half), 0) * (b < half) for a, b in ((u, v), (v, u)))
            sides = fft.rfft2((across_u - across_v) / (across_u + across_v).sum(), raised.shape)
            product = spectra[0] * fft.rfft2(face / face.sum(), raised.shape)
            product += (spectra[1] * (cos * cos - sin * sin) + spectra[2] * (2 * cos * sin)) * sides
            scores = fft.irfft2(product, raised.shape)
            np.copyto(yaws, np.float32(yaw), where=scores > best)
            np.maximum(best, scores, out=best)
        return np.roll(best, (-reach, -reach), (0, 1)), np.roll(yaws, (-reach, -reach), (0, 1))


def _halved(values: Floats) -> Floats:
    return np.asarray(cv2.resize(values, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA), np.float32)


def _edge_directions(eyes: Sequence[Eye], grid: Grid, z_mm: float) -> Floats:
    """(cos 2a, sin 2a) of the mean gradient's direction, times a strength that saturates at 1."""
    count, gradients = np.zeros(grid.size[::-1], np.float32), np.zeros((2, *grid.size[::-1]), np.float32)
    for eye in eyes:
        grey = eye.laid(np.ascontiguousarray(eye.colour[..., 1]), grid, z_mm)
        seen = cv2.erode((grey != 0).astype(np.uint8), np.ones((7, 7), np.uint8))
        count += seen
        for axis, orders in enumerate(((1, 0), (0, 1))):
            gradients[axis] += cv2.Sobel(grey, cv2.CV_32F, *orders) * seen
    gx, gy = gradients / np.maximum(count, 1)
    power = gx * gx + gy * gy
    usual = float(np.median(power[count > 0][::16])) + 1e-9
    scale = 1 / (power + 2 * cv2.blur(np.minimum(power, 6 * usual), (15, 15)) + usual)
    return 1.5 * np.array([_halved((gx * gx - gy * gy) * scale), _halved(2 * gx * gy * scale)])
