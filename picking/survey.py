"""What one view or two show of the table round some detections: where it is bare, and what else stands on it."""

from collections.abc import Iterable
from functools import cached_property

import numpy as np
import shapely

from woodencube.detection.runtime.detections import SURE
from woodencube.geometry.arrays import Bools, Floats
from woodencube.picking.grid import Grid
from woodencube.picking.ground import HALO, GroundImage, Parallax, blobs, grown_into, hiding_places
from woodencube.picking.observation import LIKELY, Candidate, Observation

_RIM = 2  # cells of a face, which are mixed with what lies beside it
_RING, _BARE = 4, 0.1  # cells round a part, and the share of them that may be unlike the table
_LEAST_GAP = 8  # cells between two patches of proven table, in which nothing can stand
_MOST_UNEVEN = 0.01  # of the cells under a cup
_HOLE_REACH = 11  # cells. A hole's rim is at the face's height and its wall is dark, so only some of it differs
_MOST_SUSPECT = 0.03  # of an unsure detection's box, for two views to prove that it shows nothing but table


class Survey:
    """Polygons are in ground coordinates."""

    def __init__(self, first: Observation, second: Observation | None, region: shapely.Geometry) -> None:
        self.region, self.grid = region, Grid.over(region, first.pixel_mm)
        self._image = image = GroundImage(first, self.grid)
        table = image.seen & ~self.grid.mask(_rough_silhouettes(first, 0), HALO)
        self._odd = image.unlike_table(table) & image.seen
        self.parallax = None
        if second:
            table &= ~self._odd & ~self.grid.mask(_rough_silhouettes(second, LIKELY), HALO)
            self.parallax = Parallax(first, second, image, self.grid, table)

    def is_bare_round(self, silhouette: shapely.Geometry, neighbours: Iterable[shapely.Geometry]) -> bool:
        ring = self.grid.mask([silhouette], HALO + _RING) & ~self.grid.mask([silhouette, *neighbours], HALO)
        return bool(self._odd[ring].sum() <= _BARE * ring.sum())

    def motley_share(self, face: shapely.Geometry, within: shapely.Geometry | None = None) -> float:
        cells = self.grid.mask([face.buffer(-_RIM * self.grid.cell_mm)])
        return self._image.share_unlike(cells if within is None else cells & self.grid.mask([within]), cells)

    def motley_rim_share(self, face: shapely.Geometry) -> float:
        cells, core = (self.grid.mask([face.buffer(-each * self.grid.cell_mm)]) for each in (_RIM, _RIM + _RING))
        return self._image.share_unlike(cells & ~core, cells)

    def has_colour_of(self, place: shapely.Geometry, face: shapely.Geometry) -> bool:
        """Whether a face is unlike the table, and what else is so in a place mostly has the face's hue."""
        own, cells = self.grid.mask([face]), self.grid.mask([place]) & self._odd
        return bool(cells.any() and self._odd[own].mean() > 0.5 > self._image.share_unlike(cells, own))

    def is_even(self, place: shapely.Geometry, face: shapely.Geometry, top_mm: float) -> bool:
        """Whether a place on a face shows neither the table's colour through a hole, nor another height."""
        cells = self.grid.mask([place])
        if self._odd[self.grid.mask([face])].mean() > 0.5 and self._odd[cells].mean() < 1 - _MOST_UNEVEN:
            return False
        cell_mm = self.grid.cell_mm
        around = self.grid.mask([place.buffer(_HOLE_REACH * cell_mm) & face.buffer(-HALO * cell_mm)])
        return not self.parallax or self.parallax.share_off(around, top_mm) <= _MOST_UNEVEN

    def is_table(self, candidate: Candidate, among: Bools | bool = True) -> bool:
        """Whether two views show only table in a box or ``among`` its cells, where they would show its class."""
        parallax, shape = self.parallax, candidate.shape
        if not (parallax and shape and candidate.score < SURE and self.region.contains(candidate.box)):
            return False
        cells = self._suspect[self.grid.mask([candidate.box], HALO) & among]
        return shape.height_mm > parallax.least_mm and bool(cells.sum() < _MOST_SUSPECT * len(cells))

    def is_occupied(self, quad_mm: Floats, above_mm: float) -> bool:
        """Whether two views show a surface over a rectangle of the table or over half of it, at this height or more."""
        if not self.parallax:
            return False
        sides_mm = quad_mm[[1, 3]] - quad_mm[0]
        sides_mm = sides_mm[np.argsort(-(lengths_mm := np.linalg.norm(sides_mm, axis=1)))]
        counts = np.sort(lengths_mm)[::-1] / self.grid.cell_mm
        shares = np.stack(np.meshgrid(*(np.linspace(0, 1, int(e) + 2) for e in counts), indexing="ij"), axis=-1)
        return self.parallax.has_surface(quad_mm[0] + shares.reshape(-1, 2) @ sides_mm, above_mm)

    def is_blind(self, place: shapely.Geometry, z_mm: float) -> bool:
        """Whether most of a place could be this high unnoticed, since its grain runs the way that the camera moved."""
        cells = self.grid.mask([place])
        return bool(self.parallax and self.parallax.blind_share(cells, z_mm) > 0.5 > self._odd[cells].mean())

    def less_table(self, footprint: shapely.Geometry) -> shapely.Geometry:
        """Without the places where two views show the table itself."""
        if not self.parallax:
            return footprint
        table = shapely.union_all(self.grid.regions(self._proven & self.grid.mask([footprint], 2 * HALO)))
        return footprint - table.buffer(-_RIM * self.grid.cell_mm, quad_segs=1)  # A thin tip passes for table.

    def highest_mm(self, region: shapely.Geometry, among: Bools) -> float:
        """The most that the chosen cells of a region can be raised."""
        if not self.parallax:
            return np.inf
        cells = self.grid.mask([region]) & among
        raised = blobs(cells & self._suspect, _LEAST_GAP)  # The table beside a thing says nothing of its height.
        return self.parallax.highest_mm(raised if raised.any() else cells)

    def shown_mm(self, region: shapely.Geometry, among: Bools) -> float:
        """The least that the highest of a region's chosen cells are raised."""
        return self.parallax.shown_mm(self.grid.mask([region]) & among) if self.parallax else 0

    def strangers(
        self, explained: Bools, parts: Iterable[shapely.Geometry], detections: Iterable[shapely.Geometry]
    ) -> tuple[list[shapely.Polygon], Bools, list[shapely.Polygon]]:
        """What is not the table and not ``explained``, its cells, and the places that only the first view shows.

        ``parts`` and ``detections`` are the silhouettes in the second view, of what is located and what is not.
        """
        hidden, suspect, by_detections = np.zeros_like(explained), self._odd, self.grid.mask(detections, HALO)
        if self.parallax:
            hidden = (self.grid.mask(parts, HALO) | by_detections) & blobs(self._suspect, _LEAST_GAP)
            hidden |= ~self.parallax.seen
            suspect = suspect | self._suspect & ~hidden & self._image.seen
        found = whole = blobs(suspect & ~explained) & ~explained
        if self.parallax:
            whole = self.parallax.bridged(found) & ~explained
        hidden &= ~explained
        return (
            self.grid.regions(grown_into(whole, hidden)),
            found,
            self.grid.regions(hiding_places(hidden & self._image.seen, by_detections & ~self._odd)),
        )

    @cached_property
    def _suspect(self) -> Bools:
        assert self.parallax
        return self._odd | self.parallax.differs | ~self.parallax.seen | ~self._image.seen

    @cached_property
    def _proven(self) -> Bools:
        """The cells that match in the table's plane, and would not if they were raised."""
        assert self.parallax
        return blobs(self.parallax.flat & ~self._suspect, gap=_LEAST_GAP) & ~self._suspect


def _rough_silhouettes(observation: Observation, least_score: float) -> list[shapely.Geometry]:
    return [observation.rough_silhouette(e) for e in observation.candidates if e.score >= least_score and e.placed]
