"""Named kinds of part, and seeded scenes that mix them."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import shapely
from shapely import affinity

from woodencube.capture.simulation.parts import Colour, Finish, Marking, Prism, Table
from woodencube.capture.simulation.scene import KINDS, Scene, Solid, WoodenBlock
from woodencube.geometry.arrays import Floats
from woodencube.geometry.boxes import directions

_GAP_MM = 0.5  # between parts that touch
_APART_MM = 6.0  # between those that do not
_FILL = 0.22  # the share of the table that the parts' rectangles cover, unless its extent is given
_LEAST_SUPPORT = 0.6  # the share of a stacked part that rests on the one below
_TRIES = 300


def rectangle(length_mm: float, width_mm: float) -> shapely.Polygon:
    return shapely.box(-length_mm / 2, -width_mm / 2, length_mm / 2, width_mm / 2)


def disc(diameter_mm: float, sides: int = 48, centre_mm: tuple[float, float] = (0, 0)) -> shapely.Polygon:
    """With few ``sides``, a regular polygon whose corners lie on that circle."""
    return shapely.Polygon(centre_mm + directions(np.arange(sides) * 2 * np.pi / sides) * diameter_mm / 2)


def polygon(*corners_mm: tuple[float, float]) -> shapely.Polygon:
    """The polygon through these corners, moved so that the middle of its bounds is the origin."""
    return shapely.Polygon(corners_mm - (np.min(corners_mm, axis=0) + np.max(corners_mm, axis=0)) / 2)


def _kind(name: str, outline: shapely.Polygon, height_mm: float, finish: Finish) -> Prism:
    return Prism(name, 0, 0, 0, outline, height_mm, finish)


_WOOD, _STEEL, _BRASS = Finish("wood"), Finish("metal"), Finish("metal", (215, 180, 105))
_RED, _GREEN, _BLUE = Finish("matte", (200, 50, 45)), Finish("matte", (60, 150, 75)), Finish("matte", (50, 90, 190))
_ELL = polygon((0, 0), (70, 0), (70, 22), (22, 22), (22, 48), (0, 48))
_TEE = polygon((0, 0), (72, 0), (72, 22), (47, 22), (47, 50), (25, 50), (25, 22), (0, 22))
_YOKE = polygon((0, 0), (66, 0), (66, 48), (50, 48), (50, 16), (16, 16), (16, 48), (0, 48))
_HEXAGON = polygon((0, 17), (10, 0), (56, 0), (66, 17), (56, 34), (10, 34))
_PLATE = rectangle(80, 44) - disc(13, 20, (-24, 0)) - disc(13, 20, (24, 0))

CATALOGUE: Mapping[str, Prism] = {
    kind.kind: kind
    for kind in (
        _kind("brick", rectangle(60, 30), 30, _WOOD),
        _kind("slab", rectangle(100, 50), 20, _WOOD),
        _kind("plank", rectangle(110, 22), 8, _WOOD),
        _kind("post", rectangle(32, 32), 70, _WOOD),
        _kind("wedge", polygon((0, 0), (84, 0), (30, 34)), 24, _WOOD),
        _kind("red-tile", rectangle(42, 42), 10, _RED),
        _kind("green-tile", rectangle(42, 42), 10, _GREEN),
        _kind("small-red-tile", rectangle(28, 28), 10, _RED),
        _kind("ell", _ELL, 18, _BLUE),
        _kind("tee", _TEE, 14, Finish("matte", (225, 195, 60))),
        _kind("yoke", _YOKE, 26, Finish("gloss", (225, 120, 40))),
        _kind("trapezoid", polygon((0, 0), (70, 0), (54, 34), (16, 34)), 35, Finish("gloss", (125, 70, 160))),
        _kind("hexagon", _HEXAGON, 16, Finish("matte", (45, 45, 50))),
        _kind("frame", rectangle(64, 50) - rectangle(40, 26), 12, Finish("matte", (230, 230, 222))),
        _kind("bar", rectangle(120, 14), 12, _STEEL),
        _kind("plate", _PLATE, 4, _STEEL),
        _kind("shim", polygon((0, 0), (56, 0), (56, 20), (44, 32), (0, 32)), 2, _BRASS),
        _kind("disc", disc(46), 20, Finish("gloss", (40, 160, 170))),
        _kind("washer", disc(40) - disc(18, 24), 3, _STEEL),
        _kind("nut", disc(38, 6) - disc(18, 24), 15, _BRASS),
    )
}
"""One of each kind, at the origin."""

ROUND = ("disc", "washer", "nut")
"""The kinds that have several least rectangles. A label that is right can still differ from the true one."""

_TAPES: tuple[Colour, ...] = ((40, 90, 190), (225, 200, 60), (35, 35, 38), (228, 222, 200), (195, 50, 45))
_WORDS = ("A3", "Lot 27", "keep clear", "X 500", "No. 8")


def mixed_scene(
    seed: int,
    count: int = 12,
    kinds: int | Sequence[str | Solid] = 4,
    *,
    half_extent_mm: tuple[float, float] | None = None,
    centre_mm: tuple[float, float] = (0, 0),
    touching: float = 0.15,
    stacked: float = 0.0,
    table_colour: Colour | None = None,
    markings: int = 0,
) -> Scene:
    """Exactly ``count`` parts round ``centre_mm``, with the kinds in equal numbers.

    ``kinds`` is how many to draw from the catalogue, leaving out the round ones. Or it lists them: names from the
    catalogue, names of wooden cubes, or parts to copy. ``touching`` and ``stacked`` are the chances that a part is
    pushed against another, or laid on one that can carry it. The table is wooden unless it has a colour, and has
    this many ``markings`` of tape and writing. By default, the extent grows with the parts.
    """
    rng = np.random.default_rng([seed, 5])
    if isinstance(kinds, int):
        kinds = rng.permutation([name for name in CATALOGUE if name not in ROUND])[:kinds].tolist()
    assert not isinstance(kinds, int)
    models = [_model(kind) for kind in kinds]
    # Large parts go first: they are the hardest to fit in, and they carry the small ones.
    wanted = sorted((models[n % len(models)] for n in range(count)), key=lambda part: -part.footprint.area)
    area_mm2 = sum(shapely.Polygon(part.top[:, :2]).area for part in wanted) / _FILL
    half_mm = np.array(half_extent_mm or np.sqrt(area_mm2) / 2 * np.array([1.1, 0.9]))
    parts: list[Solid] = []
    for model in wanted:
        parts.append(_placed(model, parts, half_mm, touching, stacked, rng))
    moved = tuple(replace(part, x_mm=part.x_mm + centre_mm[0], y_mm=part.y_mm + centre_mm[1]) for part in parts)
    lamp = rng.uniform(0, 2 * np.pi), rng.uniform(0.8, 1.25)
    marks = tuple(_marking(centre_mm + rng.uniform(-1.1, 1.1, 2) * half_mm, n % 2 == 1, rng) for n in range(markings))
    return Scene(moved, seed, *lamp, Table(table_colour, marks))


def _model(kind: str | Solid) -> Solid:
    if not isinstance(kind, str):
        return kind
    if kind not in CATALOGUE and kind not in KINDS:
        raise ValueError(f"there is no kind {kind!r}; choose from {', '.join([*CATALOGUE, *KINDS])}")
    return CATALOGUE.get(kind) or WoodenBlock(kind, 0, 0, 0)


def _placed(
    model: Solid,
    others: Sequence[Solid],
    half_mm: Floats,
    touching: float,
    stacked: float,
    rng: np.random.Generator,
) -> Solid:
    chance, feet = rng.random(), [other.footprint for other in others]
    for attempt in range(_TRIES):
        x_mm, y_mm = (rng.uniform(-1, 1, 2) * half_mm).tolist()
        part, gap_mm = replace(model, x_mm=x_mm, y_mm=y_mm, yaw_rad=rng.uniform(0, 2 * np.pi), base_mm=0), _APART_MM
        if others and chance < stacked + touching and attempt < _TRIES / 3:
            other, gap_mm = others[int(rng.integers(len(others)))], 0.9 * _GAP_MM
            if chance < stacked:
                x_mm, y_mm = (rng.normal((other.x_mm, other.y_mm), 8)).tolist()
                part = replace(part, x_mm=x_mm, y_mm=y_mm, base_mm=other.top_mm)
                if part.footprint.intersection(other.footprint).area < _LEAST_SUPPORT * part.footprint.area:
                    continue
            else:
                part = _pushed_against(part, other, rng)
        near = np.flatnonzero(shapely.distance(part.footprint, feet) < gap_mm).tolist() if feet else ()
        if all(others[n].top_mm <= part.base_mm for n in near) and (np.abs([part.x_mm, part.y_mm]) <= half_mm).all():
            return part
    raise ValueError(f"there is no room for part {len(others) + 1}; give fewer parts, or a larger half_extent_mm")


def _pushed_against(part: Solid, other: Solid, rng: np.random.Generator) -> Solid:
    """Squared up with the other part, and slid towards it until they meet."""
    yaw_rad, way_rad = (other.yaw_rad + rng.integers(4, size=2) * np.pi / 2).tolist()
    part, way = replace(part, x_mm=other.x_mm, y_mm=other.y_mm, yaw_rad=yaw_rad), directions(way_rad)
    away_mm = part.footprint.length + other.footprint.length
    for _ in range(30):
        away_mm -= affinity.translate(part.footprint, *(way * away_mm)).distance(other.footprint) - _GAP_MM
    x_mm, y_mm = (way * away_mm + (other.x_mm, other.y_mm)).tolist()
    return replace(part, x_mm=x_mm, y_mm=y_mm)


def _marking(place_mm: Floats, written: bool, rng: np.random.Generator) -> Marking:
    (x_mm, y_mm), yaw_rad = place_mm.tolist(), rng.uniform(0, 2 * np.pi)
    if written:
        text, height_mm = _WORDS[rng.integers(len(_WORDS))], rng.uniform(14, 26)
        return Marking(x_mm, y_mm, yaw_rad, (0.55 * height_mm * len(text), height_mm), (30, 30, 45), text)
    return Marking(x_mm, y_mm, yaw_rad, (rng.uniform(40, 140), rng.uniform(15, 48)), _TAPES[rng.integers(len(_TAPES))])
