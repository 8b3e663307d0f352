"""From the images and poses of one scene to its cubes."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace

import numpy as np

from woodencube.cs_sam.multiview.adjustment import Adjustment, adjust
from woodencube.cs_sam.multiview.discovery import Candidate, Survey
from woodencube.cs_sam.multiview.keys import key_views
from woodencube.cs_sam.multiview.planes import Eye
from woodencube.cs_sam.multiview.sightings import Sighting, common_shift, sight
from woodencube.cs_sam.multiview.sizes import Sizes, better_sizes, discover, survey_of
from woodencube.geometry.arrays import Floats, Rgb
from woodencube.geometry.camera import View

_BEVEL_MM = 1.0
_THREADS = 4
_FAINT_SCORE, _PLAIN_EDGES = 0.3, 1.0


@dataclass(frozen=True, eq=False)
class Station:
    """One pose of the camera, and a way to read an image taken there."""

    view: View
    read: Callable[[], Rgb]


@dataclass(eq=False)
class Solution:
    """``views`` and ``sightings`` go by station. ``used`` lists the stations whose image fits their view."""

    sizes: Sizes
    candidates: list[Candidate]
    views: list[View]
    sightings: list[list[Sighting]]
    used: list[int]
    adjustment: Adjustment
    borrowed: dict[int, int] = field(default_factory=dict)
    """For an image that fits another station's pose, that station."""
    mount_error_mm: float = 0


Seeds = Callable[[Survey | None, list[Candidate], Sizes], list[Candidate]]
"""Returns the cubes to add to those that were found in the images."""


def solve(
    stations: Sequence[Station], edge_mm: float | None, board_z_mm: float | None, seeds: Seeds, *, lend: bool = True
) -> Solution | None:
    """None if no cube is found. The sizes are estimated where they are not given, or are wrong."""
    views, images = [station.view for station in stations], dict[int, Rgb]()
    with ThreadPoolExecutor(_THREADS) as pool:

        def eye(index: int) -> Eye:
            images[index] = stations[index].read()
            return Eye.of(images[index], views[index])

        def look(index: int, view: View | None = None) -> list[Sighting]:
            image = images[index] if index in images else stations[index].read()
            return sight(image, view or views[index], anchors, sizes.edge_mm)

        keys = key_views(views, None if board_z_mm is None else board_z_mm + (edge_mm or 0))
        eyes = list(pool.map(eye, keys))
        first, survey, found = discover(eyes, edge_mm, board_z_mm)
        if first is None:
            return None
        sizes = first
        if survey and board_z_mm is None:  # only now is it known what each view covers
            more = [index for index in key_views(views, sizes.board_z_mm + sizes.edge_mm) if index not in keys]
            if more:
                keys, eyes = keys + more, [*eyes, *pool.map(eye, more)]
                found = (survey := survey_of(eyes, sizes)).candidates()
        for rounds_left in (2, 1, 0):
            if not (candidates := found + seeds(survey, found, sizes)):
                return None
            if survey:
                candidates += _faint(survey, candidates, [(images[index], views[index]) for index in keys], sizes)
            heights_mm = [sizes.board_z_mm + each.level * sizes.edge_mm for each in candidates]
            anchors = np.insert([each.pose for each in candidates], 2, heights_mm, axis=1)
            seen = dict(zip(keys, pool.map(look, keys), strict=True))
            if not (used := _fitting(seen)):
                return None
            fit = _adjust(anchors, views, seen, used, height_error_mm=20 if survey else 0, free_mount=True)
            better = better_sizes(sizes, fit, [each for index in used for each in seen[index]], edge_mm, board_z_mm)
            if not rounds_left or not survey or better == sizes:
                break
            sizes = better
            survey = survey_of(eyes, sizes)
            found = survey.candidates()
        others = [index for index in range(len(stations)) if index not in seen]
        seen |= dict(zip(others, pool.map(look, others), strict=True))

    if borrowed := _lend_poses(seen, views, look) if lend else {}:
        mended = [Station(views[borrowed.get(index, index)], station.read) for index, station in enumerate(stations)]
        solution = solve(mended, edge_mm, board_z_mm, seeds, lend=False)
        return solution and replace(solution, borrowed=borrowed)
    used = _fitting(seen)
    fit, free = (
        _adjust(anchors, views, seen, used, height_error_mm=_BEVEL_MM if survey else 0, free_mount=each)
        for each in (False, True)
    )
    spread_mm, spread_left_mm = (np.linalg.norm(each.own[:, :2], axis=1).mean() for each in (fit, free))
    explained = free.mount_mm > 1.5 and spread_mm > max(2 * spread_left_mm, 0.4)
    sightings = [seen[index] for index in range(len(stations))]
    return Solution(
        sizes, candidates, views, sightings, used, free if explained else fit, borrowed, free.mount_mm * explained
    )


def _faint(survey: Survey, known: list[Candidate], shots: list[tuple[Rgb, View]], sizes: Sizes) -> list[Candidate]:
    """Squares that score badly, as at the rim of a sweep where there is little parallax, but show all their edges."""
    weak = [each for each in survey.candidates(_FAINT_SCORE) if each.level == 1 and survey.is_free(each, known)]
    if not weak:
        return []
    anchors = np.insert([each.pose for each in weak], 2, sizes.board_z_mm + sizes.edge_mm, axis=1)
    strengths: list[list[float]] = [[] for _ in weak]
    for each in (each for image, view in shots for each in sight(image, view, anchors, sizes.edge_mm) if each.whole):
        strengths[each.cube].append(each.read(np.zeros(2), 0.03 * sizes.edge_mm).strengths.min())
    return [
        each for each, seen in zip(weak, strengths, strict=True) if len(seen) > 1 and np.median(seen) > _PLAIN_EDGES
    ]


def _adjust(
    anchors: Floats,
    views: list[View],
    seen: dict[int, list[Sighting]],
    used: list[int],
    height_error_mm: float,
    free_mount: bool,
) -> Adjustment:
    sightings = [seen[index] for index in used]
    shifts_mm = [common_shift(each)[0] for each in sightings]
    return adjust(
        anchors,
        [views[index] for index in used],
        sightings,
        shifts_mm,
        height_error_mm=height_error_mm,
        free_mount=free_mount,
    )


def _evidence(sightings: list[Sighting]) -> float:
    return common_shift([each for each in sightings if each.whole] or sightings)[1]


def _fitting(seen: dict[int, list[Sighting]]) -> list[int]:
    """The stations that show the cubes about as clearly as the best do, or that should see none."""
    evidence = {index: _evidence(each) for index, each in seen.items() if each}
    least = max(0.45 * np.percentile([*evidence.values()] or [0], 80), 1)
    good = {index for index, value in evidence.items() if value >= least}
    return sorted(index for index in seen if index in good or (good and index not in evidence))


def _lend_poses(
    seen: dict[int, list[Sighting]], views: list[View], look: Callable[[int, View], list[Sighting]]
) -> dict[int, int]:
    """Try each image that does not fit its pose with the poses of the others that do not."""
    strays, borrowed = sorted(set(seen) - set(_fitting(seen))), {}
    for index in strays:
        lenders = sorted(set(strays) - {index}, key=lambda other: abs(other - index))[:4]
        tried = {other: look(index, views[other]) for other in lenders}
        best = max(tried, key=lambda other: _evidence(tried[other]), default=None)
        if best is not None and tried[best] and index in _fitting(seen | {index: tried[best]}):
            borrowed[index] = best
    return borrowed
