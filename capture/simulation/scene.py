"""What stands on the simulated table, which is the plane z = 0."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import shapely

from woodencube.capture.simulation.parts import Prism, Table
from woodencube.geometry.arrays import Floats
from woodencube.geometry.boxes import box_to_quad, directions

AMBIENT = 0.45
"""The share of the light that comes from all round, not from the lamp."""

GROOVE_RADIUS_MM = 9.0
_HOLE_RADIUS_MM, _HOLE_DEPTH_MM = 8.5, 22.0
_TOUCHING_CHANCE = 0.15  # that a block is pushed against the one before
_TOUCHING_GAP_MM = 0.6  # just over the least gap, so that such a block is kept
_LEAST_GAP_MM = 0.5  # between any two blocks
_TRIES_A_BLOCK = 50  # random places; a table that is too full gets fewer blocks
_DEEPEST_CUT = 0.8  # of a block's height, so that a low block keeps a floor


def _length(x: Floats, y: Floats) -> Floats:
    """Five times as fast as ``np.hypot``."""
    return np.sqrt(x * x + y * y)


# Distance from (x, y) to a groove's middle line, on a top face of half-sides (a, b).
_Groove = Callable[[Floats, Floats, float, float], Floats]
_GROOVES: dict[str, _Groove] = {
    "along": lambda x, y, a, b: np.abs(y),
    "across": lambda x, y, a, b: np.abs(x),
    "half": lambda x, y, a, b: _length(np.minimum(x, 0), y),
    "half-across": lambda x, y, a, b: _length(x, np.minimum(y, 0)),
    "bend": lambda x, y, a, b: np.abs(_length(x - a, y - b) - min(a, b)),
    "far-bend": lambda x, y, a, b: np.abs(_length(x + a, y + b) - min(a, b)),
}

KINDS: dict[str, tuple[str, ...]] = {
    "plain": (),
    "hole": ("hole",),
    "straight": ("along",),
    "straight-hole": ("along", "hole"),
    "half-hole": ("half", "hole"),
    "corner-hole": ("half", "half-across", "hole"),
    "bend": ("bend",),
    "double-bend": ("bend", "far-bend"),
    "cross": ("along", "across"),
    "cross-hole": ("along", "across", "hole"),
}
"""The ten kinds of block, by what is cut into the top face."""


@dataclass(frozen=True)
class WoodenBlock:
    kind: str
    x_mm: float
    y_mm: float
    yaw_rad: float
    size_mm: tuple[float, float, float] = (50, 50, 50)
    base_mm: float = 0

    def face(self, z_mm: float) -> Floats:
        """The block's four corners at a height, shape (4, 3)."""
        quad = box_to_quad([self.x_mm, self.y_mm, *self.size_mm[:2], self.yaw_rad])
        return np.column_stack([quad, np.full(4, z_mm)])

    @property
    def top_mm(self) -> float:
        return self.base_mm + self.size_mm[2]

    @property
    def top(self) -> Floats:
        return self.face(self.top_mm)

    @cached_property
    def footprint(self) -> shapely.Polygon:
        return shapely.Polygon(self.top[:, :2])

    @property
    def corners(self) -> Floats:
        return np.concatenate([self.top, self.face(self.base_mm)])

    def depth_mm(self, x_mm: Floats, y_mm: Floats) -> Floats:
        """How deep the top is cut at points in the block's own frame."""
        depth = np.zeros_like(x_mm)
        for cut in KINDS[self.kind]:
            if cut == "hole":
                here = np.clip((_HOLE_RADIUS_MM - _length(x_mm, y_mm)) * 4, 0, 1) * _HOLE_DEPTH_MM
            else:
                distance = _GROOVES[cut](x_mm, y_mm, self.size_mm[0] / 2, self.size_mm[1] / 2)
                here = np.sqrt(np.maximum(GROOVE_RADIUS_MM**2 - distance**2, 0))
            depth = np.maximum(depth, here)
        return np.minimum(depth, _DEEPEST_CUT * self.size_mm[2])


Solid = WoodenBlock | Prism


@dataclass(frozen=True)
class Scene:
    """Parts on a table, and a lamp. ``seed`` chooses the wood, which the table and the wooden parts share."""

    blocks: tuple[Solid, ...]
    seed: int = 0
    light_azimuth_rad: float = 1.0
    light_elevation_rad: float = 1.0
    table: Table = Table()  # noqa: RUF009 (it is frozen)

    @cached_property
    def only_blocks(self) -> bool:
        """Whether all parts are wooden blocks on the table itself. For speed, those shade only the table."""
        return all(isinstance(block, WoodenBlock) and block.base_mm == 0 for block in self.blocks)

    @property
    def to_light(self) -> Floats:
        return np.append(
            directions(self.light_azimuth_rad) * np.cos(self.light_elevation_rad), np.sin(self.light_elevation_rad)
        )


def random_scene(
    seed: int,
    count: int = 9,
    half_extent_mm: tuple[float, float] = (170, 135),
    sizes_mm: tuple[tuple[float, float, float], ...] = ((50, 50, 50),),
    centre_mm: tuple[float, float] = (0, 0),
    *,
    even: bool = False,
) -> Scene:
    """Up to ``count`` blocks round ``centre_mm``, some of them pushed against the one before.

    With ``even``, no kind is there twice before all are there once, and so on.
    """
    rng = np.random.default_rng(seed)
    blocks: list[WoodenBlock] = []
    for _ in range(_TRIES_A_BLOCK * count):
        size = sizes_mm[rng.integers(len(sizes_mm))]
        place, yaw = rng.uniform(-1, 1, 2) * half_extent_mm, rng.uniform(0, 2 * np.pi)
        if blocks and rng.random() < _TOUCHING_CHANCE:
            last = blocks[-1]
            yaw = last.yaw_rad
            place = (last.x_mm, last.y_mm) + directions(yaw) * ((last.size_mm[0] + size[0]) / 2 + _TOUCHING_GAP_MM)
        block = WoodenBlock(str(rng.choice(list(KINDS))), float(place[0]), float(place[1]), yaw, size)
        clear = all(shapely.Polygon(block.top).distance(shapely.Polygon(other.top)) > _LEAST_GAP_MM for other in blocks)
        if clear and (np.abs(place) <= half_extent_mm).all() and len(blocks) < count:
            blocks.append(block)
    if even:
        kinds = rng.permutation(np.resize(rng.permutation(list(KINDS)), len(blocks))).tolist()
        blocks = [replace(block, kind=kind) for block, kind in zip(blocks, kinds, strict=True)]
    moved = (replace(block, x_mm=block.x_mm + centre_mm[0], y_mm=block.y_mm + centre_mm[1]) for block in blocks)
    return Scene(tuple(moved), seed, rng.uniform(0, 2 * np.pi), rng.uniform(0.8, 1.25))
