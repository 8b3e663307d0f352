"""From the images and poses of one scene to its cubes."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace

import numpy as np

from woodencube.cs_sam.multiview.adjustment import Adjustment, adjust
from woodencube.cs_sam.multiview.discovery import Candidate, Survey
from woodencube.cs_sam.multiview.planes import Eye
from woodencube.cs_sam.multiview.sightings import Sighting, common_shift, sight
from woodencube.cs_sam.multiview.sizes import Sizes, better_sizes, discover, survey_of
from woodencube.geometry.arrays import Floats, Rgb
from woodencube.geometry.camera import View

_KEY_VIEWS = 8
_BEVEL_MM = 1.0
_THREADS = 4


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
    keys = _key_stations([station.view for station in stations])
    with ThreadPoolExecutor(_THREADS) as pool:
        images = dict(zip(keys, pool.map(lambda index: stations[index].read(), keys), strict=True))
        eyes = list(pool.map(lambda index: Eye.of(images[index], stations[index].view), keys))
        views = [station.view for station in stations]

        def look(index: int, view: View | None = None) -> list[Sighting]:
            image = images[index] if index in images else stations[index].read()
            return sight(image, view or views[index], anchors, sizes.edge_mm)

        first, survey, found = discover(eyes, edge_mm, board_z_mm)
        if first is None:
            return None
        sizes = first
        for rounds_left in (2, 1, 0):
            if not (candidates := found + seeds(survey, found, sizes)):
                return None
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


def _key_stations(views: Sequence[View]) -> list[int]:
    """A few views, each as far as can be from those before it."""
    positions = np.array([view.position_mm for view in views])
    keys = [int(positions[:, 2].argmax())]
    while len(keys) < min(_KEY_VIEWS, len(views)):
        distances = np.linalg.norm(positions[:, None] - positions[keys], axis=2).min(axis=1)
        distances[keys] = -1
        keys.append(int(distances.argmax()))
    return sorted(keys)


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
