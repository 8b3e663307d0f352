"""Parts of any outline, and the table that they lie on. Lengths are in the table's frame, whose surface is z = 0."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np
import shapely
from shapely import affinity

from woodencube.geometry.arrays import Floats
from woodencube.geometry.boxes import box_to_quad, min_area_box

Colour = tuple[int, int, int]
"""Red, green and blue from 0 to 255, as a white lamp straight above would show them."""


@dataclass(frozen=True)
class Finish:
    """What a part's surface is like. Wood has the scene's own colour; gloss and metal change with the view."""

    material: Literal["wood", "matte", "gloss", "metal"] = "wood"
    colour: Colour = (190, 192, 198)


@dataclass(frozen=True)
class Prism:
    """An outline, drawn up from ``base_mm`` by ``height_mm``. The outline may be concave and may have holes."""

    kind: str
    x_mm: float
    y_mm: float
    yaw_rad: float
    outline: shapely.Polygon
    height_mm: float
    finish: Finish = Finish()
    base_mm: float = 0

    def __post_init__(self) -> None:
        if not (isinstance(self.outline, shapely.Polygon) and self.outline.is_valid and self.outline.area > 0):
            raise ValueError(f"the outline of {self.kind!r} must be one polygon whose sides do not cross")
        if not (self.height_mm > 0 and self.base_mm >= 0):
            raise ValueError(f"{self.kind!r} needs a height_mm above 0, and a base_mm of 0 or more")

    @property
    def top_mm(self) -> float:
        return self.base_mm + self.height_mm

    @cached_property
    def footprint(self) -> shapely.Polygon:
        """The outline where it lies."""
        turned = affinity.rotate(self.outline, self.yaw_rad, (0, 0), use_radians=True)
        return affinity.translate(turned, self.x_mm, self.y_mm)

    @cached_property
    def top(self) -> Floats:
        """The least rectangle round the top face, shape (4, 3)."""
        return at_height(box_to_quad(min_area_box(rings(self.footprint)[0])), self.top_mm)

    @cached_property
    def corners(self) -> Floats:
        """The corners of the convex hull, those of the top first, shape (N, 3)."""
        hull = rings(self.footprint.convex_hull)[0]
        return np.concatenate([at_height(hull, self.top_mm), at_height(hull, self.base_mm)])


@dataclass(frozen=True)
class Marking:
    """Something flat on the table that is no part: a strip of tape, or ``text`` that fills the same rectangle."""

    x_mm: float
    y_mm: float
    yaw_rad: float
    size_mm: tuple[float, float]
    colour: Colour
    text: str = ""


@dataclass(frozen=True)
class Table:
    """Of one plain ``colour``, or of wood for None."""

    colour: Colour | None = None
    markings: tuple[Marking, ...] = ()


def rings(polygon: shapely.Polygon) -> list[Floats]:
    """The corners (N, 2) of the rim and then of each hole, with the material on their right."""
    turned = shapely.geometry.polygon.orient(polygon, -1)
    return [np.array(ring.coords)[:-1] for ring in (turned.exterior, *turned.interiors)]


def edges(polygon: shapely.Polygon) -> Floats:
    """The start and end of each side of :func:`rings`, shape (N, 2, 2)."""
    sides = np.concatenate([np.stack([ring, np.roll(ring, -1, axis=0)], axis=1) for ring in rings(polygon)])
    return np.array(sides[(sides[:, 0] != sides[:, 1]).any(axis=1)])


def at_height(points_mm: Floats, z_mm: float) -> Floats:
    return np.column_stack([points_mm, np.full(len(points_mm), z_mm)])


def linear(colour: Colour) -> Floats:
    """The share of red, green and blue light that a surface gives back."""
    return np.array((np.array(colour) / 255) ** 2.2, np.float32)
