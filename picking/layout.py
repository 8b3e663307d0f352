"""All that stands on the table, as one view or two show it: the located parts, and everything else to keep clear of."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property, partial

import numpy as np
import shapely

from woodencube.picking.locating import Located
from woodencube.picking.observation import Observation
from woodencube.picking.refusals import Refusal, Why
from woodencube.picking.survey import Survey

BOX_ERROR_MM = 1.0  # of a detection whose outline was not fitted
UNDER = 0.3  # of a stacked part's footprint: what shares this much of it lies under it
TOUCHING_MM = 8.0  # nothing is looked for nearer to a part than about half of this
_BEYOND_THE_BORDER = 1.5  # times the height that is seen of a thing that the border cuts


@dataclass(frozen=True, eq=False)
class Obstacle:
    """With ``on_ground``, the polygon is a silhouette in ground coordinates, and otherwise it is a footprint."""

    polygon: shapely.Geometry
    why: Why
    measure: Callable[[], float] = lambda: np.inf
    on_ground: bool = False
    by_size_mm: float = 0
    """How high a detection's size says that it is."""
    search: Callable[[], float] = lambda: 0
    """For the highest surface that two views show on it."""
    underside: tuple[shapely.Geometry, float] | None = None
    """A detection's outline, and the most that its base can be at."""
    box: shapely.Geometry | None = None
    """A detection's, in ground coordinates. The higher its top is, the nearer to the camera it stands."""
    raised_top: shapely.Geometry | None = None
    """The top of a detection that is not shown to stand on the table, in ground coordinates."""
    cut: bool = False
    """By an image's border, beyond which its top may be."""

    @cached_property
    def top_mm(self) -> float:
        """Measured only when it matters, which is seldom."""
        return self.measure()

    @cached_property
    def likely_top_mm(self) -> float:
        """For the gripper's body. Few things reach up to it, so a whole one whose height is not known counts as low."""
        seen_mm = self.by_size_mm if self.top_mm == np.inf else self.top_mm
        if self.top_mm == np.inf or self.on_ground:  # It may be several things.
            seen_mm = max(seen_mm, self.search())
        if self.cut and self.top_mm == np.inf and seen_mm > self.by_size_mm:
            return np.inf
        return seen_mm * (_BEYOND_THE_BORDER if self.cut else 1)


@dataclass(eq=False)
class Layout:
    observation: Observation
    parts: list[Located] = field(default_factory=list)
    refusals: list[Refusal] = field(default_factory=list)
    obstacles: list[Obstacle] = field(default_factory=list)
    survey: Survey | None = None


def top_on_ground(observation: Observation, part: Located) -> shapely.Geometry:
    return shapely.transform(part.footprint, partial(observation.on_ground, z_mm=part.top_mm))


def silhouette_of(observation: Observation, part: Located) -> shapely.Geometry:
    """A part's top and walls, in ground coordinates."""
    footprint = part.footprint
    ring_mm = shapely.get_coordinates(footprint)
    low, high = (observation.on_ground(ring_mm, z_mm) for z_mm in (part.base_mm, part.top_mm))
    if footprint.area > 0.98 * footprint.convex_hull.area:
        return shapely.multipoints(np.concatenate([low, high])).convex_hull
    walls = shapely.convex_hull(shapely.multipoints(np.stack([low[:-1], low[1:], high[:-1], high[1:]], axis=1)))
    return shapely.union_all([shapely.Polygon(high).buffer(0), *shapely.buffer(walls, 0.01, quad_segs=1)])
