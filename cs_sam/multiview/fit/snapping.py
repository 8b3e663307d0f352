"""Moving a prism's sides onto the edges that all views show."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from woodencube.cs_sam.multiview.fit.photo_consistency import PhotoConsistency
from woodencube.cs_sam.multiview.fit.profiles import measure
from woodencube.cs_sam.multiview.fit.scoring import with_scores
from woodencube.cs_sam.multiview.posed import PosedImage, inside_images, project_all
from woodencube.cs_sam.multiview.prisms import HeightMap, Prism

_MOST_VIEWS, SNAP_VIEWS = 8, 5  # for measuring a prism, and for the many trials of snapping
_REACH, _SEARCH = 10, 7  # steps that are measured, and by which a side may move
_TURNS = np.linspace(-1, 1, 9)
_TURN_STEPS, _MOST_TURN_RAD = 5.0, np.radians(8)  # at a corner
_STRAYING = 0.25  # what a side loses at the end of its search, as a share of its strength
_STATED_TOP = (0.935, 1.015)  # of the edge: a chamfer makes the top smaller
_LIFTS = np.arange(-6, 10.1, 0.5)  # steps, by which a change of height moves an edge against the other views
_BASE_WEIGHT = 0.5  # beside a top's edge: a base has its shadow next to it
_CONSISTENCY_WEIGHT = 0.12  # the strength that a side gains by taking in one more step of the top's texture
_TURN_COST = 0.05  # of its strength, that a side loses at the greatest turn, so that ties stay as they are
_OWN_TURN_COST = 0.1  # and what it loses besides if it turns alone
_RATE_PERCENTILE = 85  # of how fast the edges move with the height: the views that tell it best set the step
_LEAST_LIFT_STEPS = 0.5  # a smaller change is left to the adjustment


def views_of(prism: Prism, images: Sequence[PosedImage], most: int = _MOST_VIEWS) -> list[PosedImage]:
    """Those that hold most of its top, and of these the closest, the steepest and the farthest apart."""
    spokes = np.array([each.position_mm for each in images]) - prism.centre_mm
    ranges_mm = np.linalg.norm(spokes, axis=1)
    held = inside_images(images, project_all(images, prism.at(prism.top_mm))).mean(axis=1)
    worths = held**3 * spokes[:, 2] / ranges_mm**2 * [each.focal_px for each in images]
    chosen = np.flatnonzero(worths > 0).tolist()
    if len(chosen) > most:
        chosen, apart, units = [], np.full(len(images), 2.0), spokes / ranges_mm[:, None]
        for _ in range(most):
            chosen.append(int((worths * apart).argmax()))
            apart = np.minimum(apart, 1e-6 + np.linalg.norm(units - units[chosen[-1]], axis=1))
            apart[chosen] = 0
    return [images[index] for index in chosen]


def snap(
    prism: Prism, images: Sequence[PosedImage], heights: HeightMap, consistency: PhotoConsistency, slack: int
) -> Prism:
    """The best prism of its kind nearby, with its quality. The views may each be ``slack`` steps out."""
    profiles = measure(prism, images, heights, _REACH)
    if not profiles.on_top.any():
        return replace(prism, quality=0)
    if slack:
        profiles = profiles.softened(slack)
    step_mm = 1 / float(np.sort(profiles.gain)[len(profiles.gain) * 3 // 4])
    offsets_mm = np.arange(-2 * _SEARCH, 2 * _SEARCH + 1) * step_mm / 2
    turns_rad = _TURNS * min(_TURN_STEPS * step_mm / prism.radius_mm, _MOST_TURN_RAD)
    normals, side = prism.normals[profiles.side], profiles.side
    # Square sides turn together about the centre, and each of the others about its own middle.
    together = prism.square | prism.rigid
    pivots = np.where(together[:, None], prism.box[:2], prism.middles)
    spokes = profiles.points_mm[:, :2] - pivots[side]
    arms_mm = spokes[:, 0] * normals[:, 1] - spokes[:, 1] * normals[:, 0]
    steps = profiles.gain[:, None, None] * (arms_mm[:, None, None] * turns_rad[:, None] + offsets_mm)
    weights = (side == np.arange(len(prism.corners))[:, None]) * profiles.weight
    weights = (weights * np.where(profiles.on_top, 1, _BASE_WEIGHT)).astype(np.float32)
    tables = (weights @ profiles.at(steps).reshape(len(side), -1)).reshape(len(weights), len(turns_rad), -1)
    taken = consistency.across(prism, offsets_mm).cumsum(axis=1) * _CONSISTENCY_WEIGHT / 2 * consistency.trust
    taken = (taken - taken.min(axis=1, keepdims=True)) * weights.sum(axis=1, keepdims=True)
    tables = tables * (1 - _TURN_COST * _TURNS[:, None] ** 2) + taken[:, None]

    if prism.rigid:
        shifts_mm = np.stack(np.meshgrid(offsets_mm, offsets_mm), axis=-1).reshape(-1, 2) @ prism.axes
        # The top of a stated cube may be a little smaller, unless it has been measured.
        widths = (prism.box[2] + 2 * offsets_mm) / (
            prism.edge_mm if prism.edge_mm and abs(prism.chamfer_mm) < 1e-6 else np.inf
        )
        growths_mm = offsets_mm[(widths > _STATED_TOP[0]) & (widths < _STATED_TOP[1]) | (offsets_mm == 0)]
        moves_mm = (prism.normals @ shifts_mm.T)[:, None] + growths_mm[:, None]
        columns = np.rint(moves_mm / step_mm * 2 + 2 * _SEARCH).astype(int).clip(0, 4 * _SEARCH)
        scores = np.sum([table[:, own] for table, own in zip(tables, columns, strict=True)], axis=0)
        scores *= 1 - _STRAYING / 4 * (shifts_mm**2).sum(axis=1) / offsets_mm[-1] ** 2
        turn, growth, shift = np.unravel_index(scores.argmax(), scores.shape)
        outwards_mm, side_turns_rad = moves_mm[:, growth, shift], np.full(len(weights), turns_rad[turn])
        snapped = prism.moved(shifts_mm[shift], float(turns_rad[turn])).grown(growths_mm[growth])
    else:
        tables = (tables + 1e-6) * (1 - _STRAYING * (offsets_mm / offsets_mm[-1]) ** 2)
        by_turn = tables.max(axis=2)
        turn = by_turn[together].sum(axis=0).argmax() if together.any() else len(_TURNS) // 2
        turns = np.where(together, turn, (by_turn * (1 - _OWN_TURN_COST * _TURNS**2)).argmax(axis=1))
        outwards_mm, side_turns_rad = offsets_mm[tables[np.arange(len(turns)), turns].argmax(axis=1)], turns_rad[turns]
        from_centre = pivots - prism.box[:2]
        carried_mm = turns_rad[turn] * (
            from_centre[:, 0] * prism.normals[:, 1] - from_centre[:, 1] * prism.normals[:, 0]
        )
        snapped = prism.moved(np.zeros(2), float(turns_rad[turn]))
        snapped = snapped.reshaped(outwards_mm - carried_mm, side_turns_rad - turns_rad[turn])
    found = profiles.gain * (outwards_mm[side] + arms_mm * side_turns_rad[side])
    return with_scores(snapped, profiles, consistency, found) if snapped.sound else replace(prism, quality=0)


def likeliest_top_mm(prism: Prism, images: Sequence[PosedImage], heights: HeightMap) -> float | None:
    """Another height nearby at which the views agree better on the edges of its top, wherever each side then lies."""
    profiles = measure(prism, images, heights, 2 * _REACH)
    top = profiles.only(profiles.on_top)
    sides = (top.side == np.arange(len(prism.corners))[:, None]) * top.weight
    rises = top.rise - (sides @ (top.rise / (top.gain + 1e-9)) / (sides.sum(axis=1) + 1e-9))[top.side] * top.gain
    if not len(rises) or (rate := np.percentile(np.abs(rises), _RATE_PERCENTILE)) < 1e-3:
        return None
    lifts_mm = _LIFTS / rate
    offsets_mm = np.arange(-_SEARCH, _SEARCH + 1) / np.median(top.gain)
    strengths = top.at(rises[:, None, None] * lifts_mm[:, None] + top.gain[:, None, None] * offsets_mm)
    tables = (sides @ np.sqrt(strengths).reshape(len(rises), -1)).reshape(len(sides), len(lifts_mm), -1)
    best = int((tables.max(axis=2).sum(axis=0) * (prism.height_mm + lifts_mm > 0)).argmax())
    return float(prism.top_mm + lifts_mm[best]) if abs(_LIFTS[best]) > _LEAST_LIFT_STEPS else None
