"""Prisms and views, adjusted together to the edges."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace

import numpy as np

from woodencube.cs_sam.multiview.adjust.bundle import HELD, LEAST_RAY_DESCENT, Constraints, ResidualBlock
from woodencube.cs_sam.multiview.fit.profiles import Profiles
from woodencube.cs_sam.multiview.posed import PosedImage
from woodencube.cs_sam.multiview.prisms import Prism, level_of
from woodencube.geometry.arrays import Bools, Floats, Ints
from woodencube.geometry.poses import Pose

_X, _Y, _YAW, TOP, _SIDES = range(5)  # a prism's unknowns; then each side has an offset and a turn
_LEAST_STRENGTH = 0.5  # of an edge: between texture's 0.2 and a faint edge's 1
_EDGE_ERROR_STEPS = 0.3  # for half a side of strength 2
_BASE_ERROR = 2.0  # times a top's: a base has its shadow and its reflection beside it
_PLACE_ERROR_MM, _YAW_ERROR_RAD, _TOP_ERROR_MM = 10.0, 0.1, 10.0  # wide priors, so that the edges decide
_SIDE_ERROR_MM, _SIDE_TURN_RAD = 1.0, 0.05  # narrower ones, so that a side without an edge stays
_STATED_TOP_ERROR_MM, _GROWTH_ERROR_MM = 0.15, 0.15  # narrow ones, for a cube of the stated size
_RESCALING_MM = 0.5  # is added to the first of those while the scene's scale may change
_LEVEL = 0.12  # of an edge: a stated cube that is this near a whole number of edges high stands on others
_WINDOW_REACH = 1.3  # times the window: where a peak's weight has fallen to 0, so that one at its end still counts
_AMPLE_PIECES = 3  # of half a side; with fewer, its error grows
_SHORTFALL_ERROR = 0.3  # of what the stated cubes' heights all lack: the more that is, the less they are trusted


@dataclass(frozen=True, eq=False)
class EdgeMeasurements:
    """Rays, each in its view's frame, that touch a side of one prism ``along_mm`` from that side's middle.

    They need no image, and hold however the prism and the views are moved afterwards.
    """

    view: Ints
    ray: Floats
    error_rad: Floats
    side: Ints
    on_top: Bools
    along_mm: Floats

    @classmethod
    def of(
        cls, prism: Prism, profiles: Profiles, images: Sequence[PosedImage], window: float, around: Floats | None = None
    ) -> "EdgeMeasurements":
        """Where each half of each side is seen, within ``window`` steps of the prism's edge, or of ``around``."""
        spokes = profiles.points_mm[:, :2] - prism.middles[profiles.side]
        along_mm = (spokes * prism.sides[profiles.side]).sum(axis=1) / prism.lengths_mm[profiles.side]
        keys = ((profiles.image * len(prism.corners) + profiles.side) * 2 + profiles.on_top) * 2 + (along_mm > 0)
        _, firsts, group, counts = np.unique(keys, return_index=True, return_inverse=True, return_counts=True)
        means = (group == np.arange(len(firsts))[:, None]) / counts[:, None]
        strengths, steps = means @ profiles.strengths, np.arange(-profiles.reach + 1, profiles.reach)
        below, at, above = strengths[:, :-2], strengths[:, 1:-1], strengths[:, 2:]
        places = steps + (above - below) / (2 * np.maximum(2 * at - above - below, 1e-9))
        astray = places if around is None else places - (means @ around)[:, None]
        worths = at * (at > below) * (at >= above) * np.maximum(1 - (astray / (_WINDOW_REACH * window)) ** 2, 0)
        best = worths.argmax(axis=1)
        kept = np.flatnonzero(worths[np.arange(len(best)), best] > _LEAST_STRENGTH)
        means, firsts, best = means[kept], firsts[kept], best[kept]

        step_px, image, on_top = means @ profiles.step_px, profiles.image[firsts], profiles.on_top[firsts]
        points_px = means @ profiles.points_px + step_px * places[kept, best, None]
        inverses = np.reshape([each.inverse_matrix for each in images], (-1, 3, 3))[image]
        errors = _EDGE_ERROR_STEPS * np.sqrt(0.5 + 2 / at[kept, best] ** 2) * np.where(on_top, 1, _BASE_ERROR)
        errors *= np.sqrt(np.maximum(_AMPLE_PIECES / counts[kept], 1))
        return cls(
            np.array([each.index for each in images], int)[image],
            (inverses @ np.column_stack([points_px, np.ones(len(image))])[..., None])[..., 0],
            errors * np.linalg.norm(step_px, axis=1) * inverses[:, 0, 0],
            profiles.side[firsts],
            on_top,
            means @ along_mm,
        )

    @classmethod
    def joined(cls, some: Sequence["EdgeMeasurements"]) -> "EdgeMeasurements":
        if not some:
            none = np.empty(0, int)
            return cls(none, np.empty((0, 3)), np.empty(0), none, np.empty(0, bool), np.empty(0))
        return cls(*(np.concatenate([getattr(each, column.name) for each in some]) for column in fields(cls)))

    def only(self, kept: Bools) -> "EdgeMeasurements":
        return EdgeMeasurements(*(getattr(self, column.name)[kept] for column in fields(self)))

    def constraints(self, prism: Prism, first: int) -> Constraints:
        """``first`` is the number of the prism's first unknown."""
        side, count, normals = self.side, len(self.side), prism.normals[self.side]
        points_mm = prism.middles[side] + prism.sides[side] * (self.along_mm / prism.lengths_mm[side])[:, None]
        spokes = points_mm - prism.box[:2]
        arms_mm = spokes[:, 0] * normals[:, 1] - spokes[:, 1] * normals[:, 0]
        own = np.column_stack([_SIDES + side * (not prism.edge_mm), _SIDES + len(prism.corners) + side])
        return Constraints(
            self.view,
            self.ray,
            normals,
            (normals * points_mm).sum(axis=1) + prism.chamfer_mm * ~self.on_top,
            np.where(self.on_top, prism.top_mm, prism.base_mm),
            self.error_rad,
            first + np.hstack([np.tile([_X, _Y, _YAW, TOP], (count, 1)), own]),
            np.column_stack([normals, arms_mm, np.zeros(count), np.ones(count), -self.along_mm]),
            np.outer(self.on_top, np.eye(6)[TOP]),
        )


def first_terms(prisms: Sequence[Prism]) -> Ints:
    """Where each prism's unknowns start, and then their number."""
    return np.cumsum([0, *(_SIDES + 2 * len(each.corners) for each in prisms)])


def prisms_block(
    prisms: Sequence[Prism], measurements: Sequence[EdgeMeasurements], *, held: bool = False, rescaling: bool = False
) -> ResidualBlock:
    """``rescaling`` leaves the heights room to follow a change of the scene's scale."""
    starts = first_terms(prisms)
    means, errors = np.zeros(starts[-1]), np.full(starts[-1], HELD)
    # Stated cubes are alike in height. If all seem a little low, that must not change the scene's scale.
    shorts_mm = np.array([each.top_mm - _stated_top_mm(each) for each in prisms if each.edge_mm] or [0])
    short_mm = float(np.median(shorts_mm))
    spread_mm = (
        (_STATED_TOP_ERROR_MM + rescaling * _RESCALING_MM)
        + _SHORTFALL_ERROR * abs(short_mm)
        + np.median(np.abs(shorts_mm - short_mm))
    )
    for prism, first in zip(() if held else prisms, starts, strict=False):
        sides = first + _SIDES + np.arange(len(prism.corners))
        errors[first : first + _SIDES] = _PLACE_ERROR_MM, _PLACE_ERROR_MM, _YAW_ERROR_RAD, _TOP_ERROR_MM
        if prism.edge_mm:
            errors[sides[0]] = _GROWTH_ERROR_MM
        else:
            errors[sides], errors[sides + len(sides)] = _SIDE_ERROR_MM, np.where(prism.square, HELD, _SIDE_TURN_RAD)
        if prism.edge_mm and abs((top_mm := _stated_top_mm(prism)) - prism.top_mm) < _LEVEL * prism.edge_mm:
            means[first + TOP], errors[first + TOP] = top_mm + short_mm - prism.top_mm, spread_mm
    constraints = [
        each.constraints(prism, first) for each, prism, first in zip(measurements, prisms, starts, strict=False)
    ]
    return ResidualBlock(Constraints.joined(constraints), means, errors)


def changed(prisms: Sequence[Prism], changes: Floats) -> list[Prism]:
    """The prisms after an adjustment. One that it would tangle keeps its shape."""
    found = []
    for prism, own in zip(prisms, np.split(changes, first_terms(prisms)[1:-1]), strict=True):
        moved = replace(prism.moved(own[[_X, _Y]], own[_YAW]), top_mm=prism.top_mm + own[TOP])
        reshaped = moved.grown(own[_SIDES]) if prism.edge_mm else moved.reshaped(*own[_SIDES:].reshape(2, -1))
        found.append(reshaped if reshaped.sound else moved)
    return found


def nudge_mm(prism: Prism, measurements: EdgeMeasurements, pose: Pose, edge_error_rad: float) -> tuple[float, float]:
    """The small shift that fits a prism best to its edges in one view, whose rays may all be ``edge_error_rad`` out."""
    lines, spoke = measurements.constraints(prism, 0), prism.centre_mm - pose[:3, 3]
    rays, range_mm = lines.ray @ pose[:3, :3].T, np.linalg.norm(spoke)
    leans = rays[:, :2] / np.minimum(rays[:, 2:], -LEAST_RAY_DESCENT)
    gaps_mm = (lines.normal * (pose[:2, 3] + leans * (lines.z_mm - pose[2, 3])[:, None])).sum(axis=1) - lines.reach_mm
    planes = np.column_stack([lines.normal, -(lines.normal * leans).sum(axis=1)])
    errors_mm = np.linalg.norm(planes, axis=1) * range_mm * np.hypot(lines.error_rad, edge_error_rad / 2)
    shift_mm = np.zeros(3)
    for _ in range(3):
        weights = 1 / (errors_mm**2 + (gaps_mm - planes @ shift_mm) ** 2 / 2)
        shift_mm = np.linalg.solve(
            planes.T * weights @ planes + np.eye(3) / (range_mm * edge_error_rad) ** 2, planes.T * weights @ gaps_mm
        )
    x_mm, y_mm = (shift_mm[:2] - spoke[:2] * shift_mm[2] / spoke[2]).round(3).tolist()
    return x_mm, y_mm


def _stated_top_mm(cube: Prism) -> float:
    return level_of(cube.top_mm, cube.edge_mm) * cube.edge_mm
