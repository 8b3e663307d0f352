"""The ways in which a gripper can hold a class, in the class's own frame."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache

import numpy as np
import shapely
from shapely.ops import polylabel

from woodencube.capture.pick_config import ClassGrasp, Gripper
from woodencube.detection.known_parts import Shape
from woodencube.geometry.arrays import Floats
from woodencube.geometry.boxes import directions

_USUAL_PLAY_MM = 12  # of an opening that is not stated, beyond the widest class
_LEAST_PLAY_MM = 1.5  # between each open finger and the part
_CONTACT_MM = 0.6  # a side that is this near a closed finger touches it
_PAD_SHARE = 0.7  # of a finger's width. A contact at its very rim would slip off
_FLAT_SHARE = 0.2  # of a finger's width, for one of the two contacts. Between two corners a part would turn
_SAME_AXIS_DEG, _ROUND_AXES = 10, 12
_LEAST_SIDE = 0.1  # of the rim. A shorter side gives no axis of its own
_SLIDE_MM = 1.0
_CUP_PLAY_MM, _CUP_PLACES = 1.0, 5  # from a cup's rim to the outline, and the places that are tried along each axis


@dataclass(frozen=True, eq=False)
class Grip:
    """The tool point, and the direction of the tool's x."""

    point_mm: Floats
    axis_rad: float

    def __str__(self) -> str:
        return "({:z.1f}, {:z.1f}) at {:z.0f}°".format(*self.point_mm, np.degrees(self.axis_rad) % 360)


def with_opening(gripper: Gripper, shapes: Iterable[Shape]) -> Gripper:
    widest_mm = max((float(shape.sides_mm.min()) for shape in shapes), default=0)
    return gripper.model_copy(update={"opening_mm": gripper.opening_mm or round(widest_mm) + _USUAL_PLAY_MM})


@cache
def grips_of(shape: Shape, gripper: Gripper, own: ClassGrasp | None = None) -> tuple[Grip, ...]:
    """A class's own grasp is repeated at each turn at which its outline is the same."""
    outline = shapely.Polygon(shape.outline_mm).buffer(0)
    order = shape.outline_symmetry or _ROUND_AXES
    turns_rad = (2 * np.pi * np.arange(order) / order).tolist()
    if gripper.kind == "suction":
        first = _cup_grips(outline, gripper, own)
    else:
        axes_rad = [np.radians(own.axis_deg)] if own and own.axis_deg is not None else _axes(shape)
        found = (_finger_grip(outline, gripper, axis_rad, own) for axis_rad in axes_rad)
        first = [each for each in found if each]
        if not own:
            return tuple(first)
    # Where a turn leaves the outline as it is, it does so about the centroid.
    centroid_mm = np.array(outline.centroid.coords[0]) * (order % 2)
    return tuple(
        Grip(
            (grip.point_mm - centroid_mm) @ directions(turn + np.array([0, np.pi / 2])) + centroid_mm,
            grip.axis_rad + turn,
        )
        for grip in first
        for turn in turns_rad
    )


def fingers_of(gripper: Gripper, point_mm: Floats, axis_rad: float) -> Floats:
    """The corners (2, 4, 2) of the two open fingers."""
    assert gripper.opening_mm
    inner_mm, half_mm = gripper.opening_mm / 2, gripper.finger_width_mm / 2
    outer_mm = inner_mm + gripper.finger_thickness_mm
    finger = np.array([[inner_mm, -half_mm], [outer_mm, -half_mm], [outer_mm, half_mm], [inner_mm, half_mm]])
    corners: Floats = np.array([finger, -finger]) @ directions(axis_rad + np.array([0, np.pi / 2])) + point_mm
    return corners


def _cup_grips(outline: shapely.Geometry, gripper: Gripper, own: ClassGrasp | None) -> list[Grip]:
    """The centroid, the widest place, and then others from the middle outwards, since a hole may be in the way."""
    room = outline.buffer(-gripper.cup_mm / 2)
    points = [shapely.Point(own.x_mm, own.y_mm)] if own else [outline.centroid, polylabel(outline, 0.1)]
    if not own and not (inner := room.buffer(-_CUP_PLAY_MM)).is_empty:
        low_mm, high_mm = np.reshape(inner.bounds, (2, 2))
        grid = np.dstack(np.meshgrid(*np.linspace(low_mm, high_mm, _CUP_PLACES).T)).reshape(-1, 2)
        points += sorted(filter(inner.buffer(0.01).contains, shapely.points(grid)), key=outline.centroid.distance)
    axis_rad = np.radians(own.axis_deg or 0) if own else 0
    return [Grip(np.array(point.coords[0]), axis_rad) for point in points if room.contains(point)]


def _axes(shape: Shape) -> list[float]:
    """Across the least rectangle's sides, and across each long side of the outline."""
    if not shape.outline_symmetry:
        return list(np.pi * np.arange(_ROUND_AXES) / _ROUND_AXES)
    sides = np.roll(shape.outline_mm, -1, axis=0) - shape.outline_mm
    lengths, axes_rad = np.linalg.norm(sides, axis=1), [0, np.pi / 2]
    for x, y in sides[lengths > _LEAST_SIDE * lengths.sum()].tolist():
        axis_rad = np.arctan2(x, -y)
        if np.abs(np.sin(np.subtract(axes_rad, axis_rad))).min() > np.sin(np.radians(_SAME_AXIS_DEG)):
            axes_rad.append(axis_rad)
    return axes_rad


def _finger_grip(outline: shapely.Geometry, gripper: Gripper, axis_rad: float, own: ClassGrasp | None) -> Grip | None:
    """Midway between the sides that the fingers meet, and as near the centroid as they hold."""
    assert gripper.opening_mm
    axes = directions(axis_rad + np.array([0, np.pi / 2]))
    turned = shapely.transform(outline, lambda points: points @ axes.T)
    left, low, right, high = turned.bounds
    half_mm, centroid_mm = gripper.finger_width_mm / 2, turned.centroid.y
    if abs(centroid_mm - (low + high) / 2) < _SLIDE_MM:
        centroid_mm = (low + high) / 2
    slides_mm = np.arange(0, (high - low) / 3, _SLIDE_MM)
    places_mm = [(own.x_mm, own.y_mm) @ axes[1]] if own else centroid_mm + np.outer(slides_mm, (1, -1)).ravel()[1:]
    for y_mm in places_mm:
        if (held := turned & shapely.box(left, y_mm - half_mm, right, y_mm + half_mm)).is_empty:
            continue
        near, _, far, _ = held.bounds
        x_mm = (own.x_mm, own.y_mm) @ axes[0] if own else (near + far) / 2
        fingers = shapely.polygons(fingers_of(gripper, np.array([x_mm, y_mm]), 0))
        inside = max(far - x_mm, x_mm - near) + _LEAST_PLAY_MM <= gripper.opening_mm / 2
        if not inside or shapely.distance(fingers, turned).min() < _LEAST_PLAY_MM:
            continue
        contacts = [(held & shapely.box(x - _CONTACT_MM, low, x + _CONTACT_MM, high)).bounds for x in (near, far)]
        start = max(contacts[0][1], contacts[1][1], y_mm - _PAD_SHARE * half_mm)
        flat = max(each[3] - each[1] for each in contacts) >= min(_FLAT_SHARE * 2 * half_mm, (high - low) / 2)
        if own or (flat and start < min(contacts[0][3], contacts[1][3], y_mm + _PAD_SHARE * half_mm)):
            return Grip(np.array([x_mm, y_mm]) @ axes, axis_rad)
    return None
