"""Comparing parts: size, height and outline first, then colour, then the top face at each turn. Mirror images differ.

Every distance is in units of its tolerance, so two parts are alike if it is below ``ALIKE``.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import cv2
import numpy as np

from woodencube.dataset.classes.appearance import CELLS, CUT, HOLE, PRINT, Appearance
from woodencube.dataset.classes.colours import Colour, colour_distance
from woodencube.geometry.arrays import Floats
from woodencube.geometry.boxes import convex_hull, directions

ALIKE = 1.0
WELL_SEEN = 0.7
"""The least coverage of a top face that no groove can hide behind."""

# Tolerances, in millimetres and as a share of the length. Each allows for the errors of two measurements.
_SIDE, _HEIGHT, _REACH = (1.5, 0.025), (2.5, 0.06), (2.2, 0.03)
_OUTLINE_ERROR_MM = 1.5
_DIRECTIONS = directions(np.arange(32) * np.pi / 16)
_EQUAL_AREA = 1.06  # an outline's errors change the area of a rectangle round it by this much
_FLAT = 0.7  # of the short side; the holes of a part that is higher are dark, on any table
_DISTINCT_RAD = np.radians(10)
# For cuts, holes, print and notches: the side of a window in cells, and how many cells in it must contradict each
# other. A groove is six cells wide.
_WINDOW_CELLS, _CONTRADICTING_CELLS = np.array([[7, 3, 3, 5], [7, 1.5, 2, 6]], np.float32)[..., None, None]
_WINDOWS = (np.abs(np.arange(CELLS) - np.arange(CELLS)[:, None]) < _WINDOW_CELLS / 2).astype(np.float32)
_CONFIRMING = 0.25  # the weight of a cell that agrees, against one that contradicts


@dataclass(frozen=True, eq=False)
class Descriptor:
    """What is compared of a part, in a frame that is turned by ``turn_rad`` from the part's own."""

    turn_rad: float
    outline_mm: Floats
    height_mm: float
    reach_mm: Floats
    """The outline's support function: how far it reaches in each of 32 directions."""
    solid: Floats
    """For each cell, from -1 well outside the outline to 1 well inside it."""
    appearance: Appearance | None

    @property
    def well_seen(self) -> bool:
        return self.appearance is not None and self.appearance.coverage >= WELL_SEEN

    @cached_property
    def sides_mm(self) -> tuple[float, float]:
        right, up, left, down = self.reach_mm[:: len(_DIRECTIONS) // 4].tolist()
        return right + left, up + down

    @cached_property
    def evidence(self) -> Floats:
        return self.appearance.evidence if self.appearance else np.zeros((3, CELLS, CELLS), np.float32)

    @cached_property
    def present(self) -> Floats:
        """How surely each cell has a cut, a hole, print, and a notch in the outline."""
        return np.maximum([*self.evidence, -self.solid], 0)

    @cached_property
    def absent(self) -> Floats:
        """How surely each cell has none of those."""
        cut, hole, printed = np.maximum(-self.evidence, 0)
        # A notch or a groove's end may be fitted as a piece of the outline, or else shows as something on the top.
        marked = _widened(self.present[[CUT, HOLE, PRINT]].max(axis=0))
        notch = self.solid.clip(0) * (1 - 2 * marked).clip(0)
        hole = 1 - _widened(_widened(1 - hole))  # its place and its width depend on the views and the light
        if self.height_mm < _FLAT * min(self.sides_mm):
            # A hole in a flat part shows the table. As that differs, it is seen as a cut, a hole or print.
            unprinted, unholed = ((1 - 2 * _widened(self.present[each])).clip(0) for each in (PRINT, HOLE))
            uncut = (1 - 2 * self.present[CUT]).clip(0)
            cut, hole, printed = cut * unprinted * unholed, hole * unprinted, printed * uncut
        return np.array([cut, hole, printed, notch], np.float32)

    def quarter_turned(self) -> "Descriptor":
        """In the frame that is turned by 90° more."""
        return Descriptor(
            self.turn_rad + np.pi / 2,
            self.outline_mm[:, ::-1] * (1, -1),
            self.height_mm,
            np.roll(self.reach_mm, -len(_DIRECTIONS) // 4),
            np.rot90(self.solid),
            self.appearance and replace(self.appearance, evidence=np.rot90(self.evidence, axes=(1, 2))),
        )


def turns_of(outline_mm: Floats, height_mm: float, appearance: Appearance | None) -> list[Descriptor]:
    """A part in each frame that lies along a least rectangle round it. The first four are its own, by quarter turns.

    A triangle, a hexagon and a disc have several least rectangles, and the solver may have taken any of them.
    """
    turns = []
    for angle in _least_rectangles_rad(outline_mm):
        turns.append(described(outline_mm, height_mm, appearance, angle))
        for _ in range(3):
            turns.append(turns[-1].quarter_turned())
    return turns


def described(outline_mm: Floats, height_mm: float, appearance: Appearance | None, turn_rad: float) -> Descriptor:
    """A part in a frame that is turned from its own, and centred on the rectangle round it along that frame's axes."""
    axes = directions(turn_rad + np.array([0, np.pi / 2]))
    turned = outline_mm @ axes.T
    middle = (turned.min(axis=0) + turned.max(axis=0)) / 2
    turned -= middle
    steps = (np.arange(CELLS) + 0.5) / CELLS - 0.5
    cells_mm = np.stack(np.meshgrid(steps, steps), axis=-1) * np.ptp(turned, axis=0)
    if appearance and turn_rad:
        own = ((cells_mm + middle) @ axes / np.ptp(outline_mm, axis=0) + 0.5) * CELLS - 0.5
        x, y = np.moveaxis(own, -1, 0).astype(np.float32)
        maps = np.array([cv2.remap(each, x, y, cv2.INTER_LINEAR) for each in appearance.evidence])
        appearance = replace(appearance, evidence=maps)
    reach_mm = (turned @ _DIRECTIONS.T).max(axis=0)
    return Descriptor(turn_rad, turned, height_mm, reach_mm, _solid(turned, cells_mm), appearance)


def size_distance(first: Descriptor, second: Descriptor) -> float:
    lengths = [*zip(first.sides_mm, second.sides_mm, strict=True), (first.height_mm, second.height_mm)]
    return max(
        abs(a - b) / (least + share * (a + b) / 2)
        for (a, b), (least, share) in zip(lengths, (_SIDE, _SIDE, _HEIGHT), strict=True)
    )


def typicality(parts: Sequence[Descriptor]) -> Floats:
    """For each part, about how many of them have its size."""
    sizes_mm = np.reshape([(*sorted(each.sides_mm), each.height_mm) for each in parts], (-1, 3))
    least, share = np.transpose([_SIDE, _SIDE, _HEIGHT])
    gaps = (sizes_mm[:, None] - sizes_mm) / (least + share * sizes_mm)
    return np.asarray(np.exp(-np.square(gaps).sum(axis=2)).sum(axis=1))


def body_distance(first: Descriptor, second: Descriptor, slack: float = 1) -> float:
    """By size, height, convex hull and colour: all that even a poor view of a part gives.

    ``slack`` multiplies the tolerances of the lengths.
    """
    distance = size_distance(first, second) / slack
    if distance > ALIKE:
        return distance
    tolerances = slack * (_REACH[0] + _REACH[1] * (first.reach_mm + second.reach_mm) / 2)
    distance = max(distance, float((np.abs(first.reach_mm - second.reach_mm) / tolerances).max()))
    if (a := first.appearance) and (b := second.appearance):
        colours: tuple[Colour, Colour] = a.colour, b.colour
        distance = max(distance, colour_distance(colours, (a.table, b.table), a.gloss + b.gloss))
    return distance


def face_distance(first: Descriptor, second: Descriptor) -> float:
    """By the worst place where one top surely has something and the other surely has not. Unknown cells agree."""
    conflicts = first.present * second.absent + second.present * first.absent
    return float((_WINDOWS @ conflicts @ _WINDOWS / _CONTRADICTING_CELLS).max())


def unconfirmed(first: Descriptor, second: Descriptor) -> float:
    """Above ``ALIKE`` if one top has a groove where nothing is known of the other."""
    a, b = first.evidence[CUT], second.evidence[CUT]
    lone = a.clip(0) * (1 - 2 * np.abs(b)).clip(0) + b.clip(0) * (1 - 2 * np.abs(a)).clip(0)
    return float((_WINDOWS[CUT] @ lone @ _WINDOWS[CUT]).max() / (2 * _CONTRADICTING_CELLS[CUT].item()))


def mismatch(first: Descriptor, second: Descriptor) -> float:
    """A finer measure, to choose among turns and groups that are all alike: the cells that contradict each other.

    Those in which both tops have something count a little in favour.
    """
    products = first.evidence * second.evidence
    confirmed = products[(first.evidence > 0) & (second.evidence > 0)].sum()
    return float(
        -products.clip(None, 0).sum() - _CONFIRMING * confirmed + np.square(first.solid - second.solid).sum() / 4
    )


def _least_rectangles_rad(outline_mm: Floats) -> list[float]:
    hull = convex_hull(outline_mm)
    edges = np.roll(hull, -1, axis=0) - hull
    angles = np.arctan2(edges[:, 1], edges[:, 0]) % (np.pi / 2)
    areas = np.prod([np.ptp(hull @ directions(angles + turn).T, axis=0) for turn in (0, np.pi / 2)], axis=0)
    found, most = [0.0], _EQUAL_AREA * np.ptp(hull, axis=0).prod()
    for angle, area in sorted(zip(angles.tolist(), areas.tolist(), strict=True), key=lambda each: each[1]):
        if area < most and all(_DISTINCT_RAD < abs(angle - other) < np.pi / 2 - _DISTINCT_RAD for other in found):
            found.append(angle)
    return found


def _solid(outline_mm: Floats, cells_mm: Floats) -> Floats:
    contour = outline_mm.astype(np.float32)
    depths_mm = np.array([cv2.pointPolygonTest(contour, cell, True) for cell in cells_mm.reshape(-1, 2).tolist()])
    solid = np.sign(depths_mm) * (np.abs(depths_mm) / _OUTLINE_ERROR_MM - 0.5).clip(0, 1)
    return np.asarray(solid.reshape(CELLS, CELLS), np.float32)


def _widened(values: Floats) -> Floats:
    return np.asarray(cv2.dilate(np.ascontiguousarray(values), np.ones((3, 3), np.uint8)), np.float32)
