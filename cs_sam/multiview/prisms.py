"""A part while it is being solved: a polygon drawn up from a base to a top, and what such prisms hide."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import cv2
import numpy as np
import shapely

from woodencube.cs_sam.multiview.posed import Grid, PosedImage, sample
from woodencube.geometry.arrays import Bools, Floats
from woodencube.geometry.boxes import box_to_quad, convex_hull, directions, min_area_box

_SQUARE_RAD = np.radians(0.5)  # within which a side lies along an axis
_MAP_CELL_MM, _MOST_MAP_CELLS = 1.0, 3000
_RAY_STEPS = (np.arange(1, 13) / 12) ** 1.5  # closer together near the point, where its neighbours are
_HIDING_MM = 1.5  # by which a ray must pass under a top
LEAST_STEP_MM = 2.0  # between the top of a part and that of one on it
_LEVEL = 0.12  # of the height
_INWARDS = np.array([0.9, 0.7, 0.4])[:, None, None]  # an outline's sizes at which its support is sampled
_NEARLY_LEAST = 1.02  # times the least rectangle's area
_NEARLY_PARALLEL = 0.5  # the sine of 30 degrees: two sides that cross more flatly may meet far away
_DAMPING = 0.03  # draws their corner towards where it was
_SUPPORT_PERCENTILE = 90  # of the heights under an outline: nearly the highest, but not a stray cell


@dataclass(frozen=True, eq=False)
class Prism:
    """``corners`` (N, 2) are counter-clockwise in the workplane's frame. Sides at right angles to ``yaw_rad`` stay so.

    A ``rigid`` one has a known shape, which snapping only moves. ``quality`` is how well the images show it, 0 to 1.
    ``edge_mm`` is that of a cube of the stated size, whose ``corners`` are those of the top that shows.
    """

    corners: Floats
    yaw_rad: float
    top_mm: float
    base_mm: float = 0
    rigid: bool = False
    edge_mm: float = 0
    quality: float = 0
    edge_score: float = 0
    """How much of its edge a view usually shows."""
    confirmations: int = 0
    """In how many views beyond the first SAM has outlined it, in each by itself."""

    @classmethod
    def cube(cls, edge_mm: float, x_mm: float = 0, y_mm: float = 0, yaw_rad: float = 0) -> "Prism":
        return cls(box_to_quad([x_mm, y_mm, edge_mm, edge_mm, yaw_rad]), yaw_rad, edge_mm, rigid=True, edge_mm=edge_mm)

    @cached_property
    def polygon(self) -> shapely.Polygon:
        return shapely.Polygon(self.corners)

    @cached_property
    def box(self) -> Floats:
        """The least rectangle. One along the prism's own axes is taken if it is nearly as small."""
        local = self.corners @ self.axes.T
        low, high = local.min(axis=0), local.max(axis=0)
        own = np.array([*(low + high) / 2 @ self.axes, *high - low, self.yaw_rad])
        if len(self.corners) == 4 and self.square.all():
            return own
        least = min_area_box(self.corners)
        return own if self.square.any() and own[2] * own[3] < _NEARLY_LEAST * least[2] * least[3] else least

    @cached_property
    def axes(self) -> Floats:
        return _axes(self.yaw_rad)

    @cached_property
    def centre_mm(self) -> Floats:
        """Of the top."""
        return np.array([*self.box[:2], self.top_mm])

    @property
    def height_mm(self) -> float:
        return self.top_mm - self.base_mm

    @property
    def chamfer_mm(self) -> float:
        """How far the sides stand outside the top that shows."""
        return float(self.edge_mm - self.box[2]) / 2 if self.edge_mm else 0.0

    @property
    def radius_mm(self) -> float:
        return float(np.hypot(*self.box[2:4]) / 2)

    @cached_property
    def sides(self) -> Floats:
        return np.concatenate([self.corners[1:], self.corners[:1]]) - self.corners

    @cached_property
    def middles(self) -> Floats:
        """Of the sides."""
        return self.corners + self.sides / 2

    @cached_property
    def lengths_mm(self) -> Floats:
        return np.asarray(np.hypot(*self.sides.T) + 1e-9)

    @cached_property
    def normals(self) -> Floats:
        """Outwards."""
        return self.sides[:, ::-1] * (1, -1) / self.lengths_mm[:, None]

    @cached_property
    def square(self) -> Bools:
        """Which sides lie along the axes."""
        return np.asarray(np.abs(self.normals @ self.axes.T).min(axis=1) < _SQUARE_RAD)

    @cached_property
    def area_mm2(self) -> float:
        return float(self.corners[:, 0] @ self.sides[:, 1] - self.corners[:, 1] @ self.sides[:, 0]) / 2

    @cached_property
    def sound(self) -> bool:
        return bool(self.area_mm2 > 1 and self.polygon.is_valid and self.box[2:4].min() > 1)

    def at(self, z_mm: float) -> Floats:
        return np.column_stack([self.corners, np.full(len(self.corners), z_mm)])

    def silhouette_px(self, image: PosedImage) -> Floats:
        """The hull of its image."""
        return convex_hull(image.project(np.vstack([self.at(self.top_mm), self.at(self.base_mm)])))

    def moved(self, shift_mm: Floats, turn_rad: float = 0) -> "Prism":
        """Turned about its centre."""
        turned = (self.corners - self.box[:2]) @ _axes(turn_rad)
        return replace(self, corners=turned + self.box[:2] + shift_mm, yaw_rad=self.yaw_rad + turn_rad)

    def grown(self, outwards_mm: float) -> "Prism":
        count = len(self.corners)
        return self.reshaped(np.full(count, outwards_mm), np.zeros(count)) if outwards_mm else self

    def reshaped(self, outwards_mm: Floats, turns_rad: Floats) -> "Prism":
        """With each side moved outwards, and turned about its middle."""
        angles_rad = np.arctan2(self.normals[:, 1], self.normals[:, 0]) + turns_rad
        middles = self.middles + self.normals * outwards_mm[:, None]
        return replace(self, corners=crossings(directions(angles_rad), middles, self.corners))


def level_of(top_mm: float, edge_mm: float) -> int:
    """How many cubes high a stack with this top is."""
    return max(round(top_mm / edge_mm), 1)


def _axes(yaw_rad: float) -> Floats:
    cos, sin = math.cos(yaw_rad), math.sin(yaw_rad)
    return np.array([[cos, sin], [-sin, cos]])


def crossings(normals: Floats, points: Floats, near: Floats) -> Floats:
    """Where each line meets the one before it. Where the two are nearly parallel, that is beside ``near``."""
    both = np.arange(len(normals))[:, None] + (-1, 0)
    pairs = normals[both]
    gaps = (pairs * (points[both] - near[:, None])).sum(axis=2)
    damping = np.where(np.abs(np.linalg.det(pairs)) < _NEARLY_PARALLEL, _DAMPING, 0)[:, None, None] * np.eye(2)
    steps = np.linalg.solve(pairs.swapaxes(1, 2) @ pairs + damping, pairs.swapaxes(1, 2) @ gaps[..., None])
    corners: Floats = near + steps[..., 0]
    return corners


class HeightMap:
    """The tops of some prisms, seen from above."""

    def __init__(self, prisms: Sequence[Prism]) -> None:
        corners = np.vstack([np.zeros((int(not prisms), 2)), *(each.corners for each in prisms)])
        self._grid = Grid.over(corners, max(_MAP_CELL_MM, np.ptp(corners, axis=0).max() / _MOST_MAP_CELLS), 5)
        tops = np.zeros(self._grid.size[::-1], np.float32)
        for prism in sorted(prisms, key=lambda each: each.top_mm):
            cv2.fillPoly(
                tops, [np.rint(self._grid.to_cells(prism.corners) * 16).astype(np.int32)], prism.top_mm, shift=4
            )
        self._tops, self._highest_mm = cv2.erode(tops, np.ones((3, 3), np.uint8)), float(tops.max())

    def hides(self, points_mm: Floats, cameras_mm: Floats) -> Bools:
        """For each of V cameras, which of N points (N, 3) lie behind a prism: (V, N)."""
        spokes = cameras_mm[:, None] - points_mm
        leans = (spokes[..., :2] / np.maximum(spokes[..., 2:], 1) / self._grid.cell_mm).astype(np.float32)
        rises_mm = (np.maximum(self._highest_mm - points_mm[:, 2:], 0) * _RAY_STEPS).astype(np.float32)
        starts = self._grid.to_cells(points_mm[:, :2]).astype(np.float32)
        x, y = (starts[:, axis, None] + leans[..., axis, None] * rises_mm for axis in range(2))
        hidden: Bools = (sample(self._tops, x, y, cv2.INTER_NEAREST) > points_mm[:, 2:] + rises_mm + _HIDING_MM).any(
            axis=2
        )
        return hidden

    def level_with(self, points_mm: Floats) -> Bools:
        """Which points (N, 3) lie on a top."""
        x, y = self._grid.to_cells(points_mm[:, :2]).T[:, None]
        return np.asarray(
            np.abs(sample(self._tops, x, y, cv2.INTER_NEAREST)[0] - points_mm[:, 2]) < _LEVEL * points_mm[:, 2]
        )

    def support_mm(self, outline_mm: Floats, top_mm: float) -> float:
        """The height of what a part with this outline and top would rest on."""
        cells = self._grid.to_cells(outline_mm.mean(axis=0) + (outline_mm - outline_mm.mean(axis=0)) * _INWARDS)
        under = sample(self._tops, cells[..., 0], cells[..., 1], cv2.INTER_NEAREST)
        under = under[under < top_mm - LEAST_STEP_MM]
        return float(np.percentile(under, _SUPPORT_PERCENTILE, method="lower")) if len(under) else 0.0
