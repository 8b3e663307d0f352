"""Where the lamp's light is kept off the table and off the parts."""

from dataclasses import dataclass
from functools import lru_cache

import cv2
import numpy as np

from woodencube.capture.simulation.optics import TexelGrid
from woodencube.capture.simulation.parts import rings
from woodencube.capture.simulation.scene import AMBIENT, Scene
from woodencube.geometry.arrays import Floats
from woodencube.geometry.boxes import convex_hull

_CELL_MM, _MOST_CELLS = 0.5, 2000
_CONTACT_SOFTNESS_MM, _CAST_SOFTNESS_MM, _ON_PARTS_SOFTNESS_MM = 4, 2.5, 1.0
_OFF_FACE_CELLS = 1.5  # a point is lifted this far off its face, so that the grid's steps do not shade it
_SUBCELL_BITS = 4


@dataclass(frozen=True, eq=False)
class Shadows:
    """Two grids on the table. Their rims have the values of the open table."""

    texel_grid: TexelGrid
    to_light: Floats
    lit: Floats
    """How brightly the table is lit."""
    heights_mm: Floats | None
    """The height at which the lamp's ray to each cell first meets a part. None if parts do not shade each other."""

    def lamp_on(self, face: TexelGrid, shape: tuple[int, ...]) -> Floats:
        """The share of the lamp that reaches each texel of a face of this many rows and columns."""
        if self.heights_mm is None:
            return np.ones(shape, np.float32)
        cell_mm, normal = self.texel_grid.column_mm[0], np.cross(face.column_mm, face.row_mm)
        first = face.origin_mm + normal * (_OFF_FACE_CELLS * cell_mm / np.linalg.norm(normal))
        frame = np.array([face.column_mm, face.row_mm, first - self.texel_grid.origin_mm])
        to_cells = (frame - frame[:, 2:] * self.to_light / self.to_light[2])[:, :2].T / cell_mm
        flags = cv2.INTER_NEAREST | cv2.WARP_INVERSE_MAP
        above_mm = cv2.warpAffine(self.heights_mm, to_cells, shape[::-1], flags=flags)
        z_mm = frame[2, 2] + frame[0, 2] * np.arange(shape[1]) + frame[1, 2] * np.arange(shape[0])[:, None]
        lamp = np.array(above_mm <= z_mm, np.float32)
        if lamp.min() == lamp.max():
            return lamp
        across, down = (_ON_PARTS_SOFTNESS_MM / np.linalg.norm(frame[:2], axis=1)).tolist()
        return np.asarray(cv2.GaussianBlur(lamp, (0, 0), across, sigmaY=down), np.float32)


@lru_cache(maxsize=2)
def shadows_of(scene: Scene) -> Shadows:
    to_light = scene.to_light
    cast = [(block.corners - block.corners[:, 2:] * to_light / to_light[2])[:, :2] for block in scene.blocks]
    reach = np.concatenate(cast or [np.zeros((1, 2))])
    low, size_mm = reach.min(axis=0) - 20, np.ptp(reach, axis=0) + 40
    cell_mm = max(_CELL_MM, size_mm.max() / _MOST_CELLS)
    contact, shaded = np.zeros((2, *(size_mm[::-1] / cell_mm).astype(int)), np.float32)

    def softened(cover: Floats, softness_mm: float) -> Floats:
        width = int(3 * softness_mm / cell_mm) | 1
        return np.asarray(cv2.blur(cv2.blur(cover, (width, width)), (width, width)), np.float32)

    heights_mm = None
    if scene.only_blocks:
        for block, outline in zip(scene.blocks, cast, strict=True):
            for cover, points in ((contact, block.top[:, :2]), (shaded, outline)):
                cv2.fillConvexPoly(cover, np.rint((convex_hull(points) - low) / cell_mm).astype(np.int32), (1,))
    else:
        heights_mm, slices = np.zeros_like(shaded), []
        drift = -to_light[:2] / to_light[2] / cell_mm
        for block in scene.blocks:
            cells = [(ring - low) / cell_mm for ring in rings(block.footprint)]
            if block.base_mm == 0:
                _fill(contact, cells, 1)
            # Slices that lie no more than a cell apart on the table leave no gap between them.
            count = int((block.top_mm - block.base_mm) * np.linalg.norm(drift)) + 2
            slices += [(z_mm, cells) for z_mm in np.linspace(block.base_mm, block.top_mm, count).tolist()]
        for z_mm, cells in sorted(slices, key=lambda each: each[0]):
            _fill(heights_mm, [ring + z_mm * drift for ring in cells], max(z_mm, 1e-3))
        shaded[heights_mm > 0] = 1
    sky = AMBIENT * (1 - 0.85 * softened(contact, _CONTACT_SOFTNESS_MM))
    lit = sky + (1 - AMBIENT) * float(to_light[2]) * (1 - softened(shaded, _CAST_SOFTNESS_MM))
    return Shadows(TexelGrid(np.append(low, 0), *np.eye(3)[:2] * cell_mm), to_light, lit, heights_mm)


def _fill(grid: Floats, outline: list[Floats], value: float) -> None:
    points = [np.rint(ring * 2**_SUBCELL_BITS).astype(np.int32) for ring in outline]
    cv2.fillPoly(grid, points, (value,), shift=_SUBCELL_BITS)
