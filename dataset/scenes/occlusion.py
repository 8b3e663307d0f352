"""Which points of the parts' top faces other parts hide from a camera. All is in the workplane's frame.

Each top is sampled evenly. Seen from above, the ray to a sample is a line from the camera's foot. A part hides the
sample if that line is inside its outline anywhere between its base and its top. This holds for any outline and tilt.
"""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np
import shapely

from woodencube.dataset.scenes.solutions import Part
from woodencube.geometry.arrays import Bools, Floats, Ints

SAMPLES = 144  # a Fibonacci number, for an even lattice; a share of a top comes out within about 0.02
_GOLDEN = (5**0.5 - 1) / 2
_LEAST_FILL = 0.01  # of its rectangle; bounds the lattice for an outline with next to no area
_LEAST_RISE_MM = 0.5  # tops that differ by less are level as far as a fit can tell, and do not hide each other
_OUTLINE_TOLERANCE = 0.01  # of the short side: detail that changes no share, but costs an edge each
_PAIRS_AT_ONCE = 128  # keeps the arrays of edges by samples in the processor's cache

Outline = tuple[tuple[float, float], ...]


class Occluders:
    """A scene's parts, prepared once for all its views."""

    def __init__(self, parts: Sequence[Part]) -> None:
        shapes = [_prepared(tuple(part.outline_mm)) for part in parts]
        rings = [part.to_workplane(ring) for part, (ring, _) in zip(parts, shapes, strict=True)]
        samples = [part.to_workplane(points) for part, (_, points) in zip(parts, shapes, strict=True)]
        self.samples_mm: Floats = np.reshape(samples, (-1, SAMPLES, 2))
        self._edges_mm = np.concatenate([np.empty((0, 2, 2)), *(np.stack([r[:-1], r[1:]], axis=1) for r in rings)])
        self._edge_counts = np.array([len(ring) - 1 for ring in rings], int)
        self._first_edges = np.cumsum(self._edge_counts) - self._edge_counts
        self._centres_mm = np.reshape([(part.x_mm, part.y_mm) for part in parts], (-1, 2))
        self._radii_mm = np.array([np.linalg.norm(ring, axis=1).max() for ring, _ in shapes])
        self._bases_mm = np.array([part.base_mm for part in parts])
        self._tops_mm = np.array([part.top_mm for part in parts])

    def hidden(self, camera_mm: Floats, targets: Ints, shifts_mm: Floats) -> Bools:
        """For each target, which of its samples are hidden. The camera is above them. ``shifts_mm`` moves each part."""
        hidden, offsets_mm = np.zeros((len(targets), SAMPLES), bool), shifts_mm - camera_mm[:2]
        rows, others, spans = self._pairs(camera_mm[2], targets, self._centres_mm + offsets_mm)
        if not len(rows):
            return hidden
        rays_mm = (self.samples_mm[targets] + offsets_mm[targets, None]).transpose(0, 2, 1).astype(np.float32, "C")
        for start in range(0, len(rows), _PAIRS_AT_ONCE):
            some = slice(start, start + _PAIRS_AT_ONCE)
            hits = self._hits(rays_mm[rows[some]], others[some], offsets_mm, spans[some])
            for row, hit in zip(rows[some].tolist(), hits, strict=True):
                hidden[row] |= hit
        return hidden

    def _pairs(self, camera_z_mm: float, targets: Ints, centres_mm: Floats) -> tuple[Ints, Ints, Floats]:
        """Rows of ``targets``, the parts that may hide each, and the span of the ray that is at such a part's heights.

        A ray runs from 0 at the camera to 1 at the target. ``centres_mm`` are measured from the camera's foot.
        """
        tops_mm, radii_mm = self._tops_mm, self._radii_mm[:, None]
        rows = np.flatnonzero(tops_mm[targets] + _LEAST_RISE_MM < tops_mm.max(initial=-np.inf))
        if not len(rows):
            return rows, rows, np.empty((0, 2))
        low = targets[rows]
        clear = np.maximum((camera_z_mm - tops_mm.max()) / (camera_z_mm - tops_mm[low]), 0)
        ends_mm = np.stack([centres_mm[low], centres_mm[low] * clear[:, None]])
        paths = shapely.box(*(ends_mm.min(axis=0) - radii_mm[low]).T, *(ends_mm.max(axis=0) + radii_mm[low]).T)
        tree = shapely.STRtree(shapely.box(*(centres_mm - radii_mm).T, *(centres_mm + radii_mm).T))
        found, others = tree.query(paths)
        higher = (tops_mm[others] > tops_mm[low[found]] + _LEAST_RISE_MM) & (self._bases_mm[others] < camera_z_mm)
        rows, low, others = rows[found[higher]], low[found[higher]], others[higher]

        heights_mm = np.column_stack([tops_mm[others], self._bases_mm[others]])
        spans = ((camera_z_mm - heights_mm) / (camera_z_mm - tops_mm[low, None])).clip(0, 1)
        rays_mm = centres_mm[low]
        nearest = (rays_mm * centres_mm[others]).sum(axis=1) / (rays_mm**2).sum(axis=1).clip(1e-9)
        gaps_mm = np.linalg.norm(rays_mm * nearest.clip(*spans.T)[:, None] - centres_mm[others], axis=1)
        near = gaps_mm < self._radii_mm[low] + self._radii_mm[others]
        return rows[near], others[near], spans[near]

    def _hits(self, rays_mm: Floats, others: Ints, offsets_mm: Floats, spans: Floats) -> Bools:
        """For each pair, which of its rays (2, SAMPLES) cross the other's outline in the span, or stay inside it."""
        counts = self._edge_counts[others]
        pairs, starts = np.repeat(np.arange(len(others)), counts), np.cumsum(counts) - counts
        edges = (self._first_edges[others] - starts)[pairs] + np.arange(len(pairs))
        ends_mm = self._edges_mm[edges] + offsets_mm[others[pairs], None]
        x, y = rays_mm[pairs, 0], rays_mm[pairs, 1]
        (ax, ay), (bx, by) = ends_mm.transpose(1, 2, 0)[..., None].astype(np.float32)
        side_a, side_b = x * ay - y * ax, x * by - y * bx
        crosses = (side_a > 0) != (side_b > 0)
        with np.errstate(divide="ignore", invalid="ignore"):
            along = (ax * by - ay * bx) / (side_b - side_a)
        first, last = spans[pairs].T[..., None].astype(np.float32)
        after = crosses & (along > last)
        within = crosses & (along >= first) & ~after
        # Eight samples to a word, since reducing is the slow step.
        crossed = np.bitwise_or.reduceat(within.view(np.uint64), starts)
        enclosed = np.bitwise_xor.reduceat(after.view(np.uint64), starts)
        hits: Bools = (crossed | enclosed).view(bool)
        return hits


@lru_cache(maxsize=1024)
def _prepared(outline_mm: Outline) -> tuple[Floats, Floats]:
    """An outline as a closed ring without needless corners, and points spread evenly inside it."""
    polygon, low_mm, size_mm = shapely.Polygon(outline_mm), np.min(outline_mm, axis=0), np.ptp(outline_mm, axis=0)
    count = round(SAMPLES / max(polygon.area / max(size_mm.prod(), 1e-9), _LEAST_FILL))
    steps = np.arange(count) + 0.5
    points_mm = low_mm + np.column_stack([steps / count, steps * _GOLDEN % 1]) * size_mm
    if (inside := shapely.contains_xy(polygon, *points_mm.T)).any():
        points_mm = points_mm[inside]
    ring_mm = shapely.get_coordinates(polygon.simplify(_OUTLINE_TOLERANCE * size_mm.min()).exterior)
    return ring_mm, points_mm[np.linspace(0, len(points_mm) - 1, SAMPLES).round().astype(int)]
