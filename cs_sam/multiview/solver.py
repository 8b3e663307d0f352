"""From the images and poses of one scene to its cubes."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from itertools import chain

import numpy as np

from woodencube.cs_sam.multiview.adjustment import Adjustment, adjust
from woodencube.cs_sam.multiview.discovery import Candidate, Survey
from woodencube.cs_sam.multiview.heights import aligned, sweep_heights
from woodencube.cs_sam.multiview.planes import Eye
from woodencube.cs_sam.multiview.sightings import Sighting, common_shift, measured_edge_mm, sight
from woodencube.geometry.arrays import Floats, Rgb
from woodencube.geometry.camera import View

_KEY_VIEWS = 8
_SURE_SCORE = 0.75
_LEAST_BASELINE = 0.02  # of the distance to the board
_BEVEL_MM = 1.0
_THREADS = 4


@dataclass(frozen=True, eq=False)
class Station:
    """One pose of the camera, and a way to read an image taken there."""

    view: View
    read: Callable[[], Rgb]


@dataclass(frozen=True)
class Sizes:
    edge_mm: float
    board_z_mm: float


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

        first, survey, found = _discover(eyes, edge_mm, board_z_mm)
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
            better = _better_sizes(sizes, fit, [each for index in used for each in seen[index]], edge_mm, board_z_mm)
            if not rounds_left or not survey or better == sizes:
                break
            sizes = better
            survey = _survey(eyes, sizes)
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


def _survey(eyes: list[Eye], sizes: Sizes) -> Survey:
    return Survey(aligned(eyes, sizes.board_z_mm), sizes.board_z_mm, sizes.edge_mm)


def _discover(
    eyes: list[Eye], edge_mm: float | None, board_z_mm: float | None
) -> tuple[Sizes | None, Survey | None, list[Candidate]]:
    """Try the given sizes, and unless they plainly fit, those that a sweep suggests."""
    given = Sizes(edge_mm, board_z_mm) if edge_mm and board_z_mm is not None else None
    positions = np.array([eye.base_T_camera[:3, 3] for eye in eyes])
    if np.ptp(positions, axis=0).max() < _LEAST_BASELINE * (positions[:, 2].min() - (board_z_mm or 0)):
        return given, None, []

    def attempt(sizes: Sizes) -> tuple[Sizes, Survey, list[Candidate]]:
        survey = _survey(eyes, sizes)
        return sizes, survey, survey.candidates()

    def explained(each: tuple[Sizes | None, Survey | None, list[Candidate]]) -> float:
        sizes, _, found = each
        return sum(candidate.score**3 for candidate in found) * sizes.edge_mm**2 if sizes else 0

    def guesses() -> Iterator[list[Sizes]]:
        yield [given] if given else []
        heights = sweep_heights(eyes)
        if edge_mm:
            yield [Sizes(edge_mm, z) for z in heights]
        if len(heights) == 2:  # grooves make the top faces seem a little low
            yield [Sizes((heights[1] - heights[0]) * factor, heights[0]) for factor in (1, 1.08, 1.16)]
        for z in heights:
            yield [Sizes(share * (positions[:, 2].mean() - z), z) for share in np.geomspace(0.03, 0.16, 16)]

    best: tuple[Sizes | None, Survey | None, list[Candidate]] = None, None, []
    for batch in guesses():
        tries = (attempt(each) for each in batch if each.board_z_mm + 2 * each.edge_mm < positions[:, 2].min())
        best = max(
            chain([best], tries),
            key=explained,
        )
        if best[2] and np.percentile([each.score for each in best[2]], 75) > (
            _SURE_SCORE if best[0] == given else 0.85
        ):
            break
    if (sizes := best[0]) and sizes.edge_mm != edge_mm:
        # Grooves mark out smaller squares in the plane of the top faces, so larger ones there get a try.
        top_z_mm = sizes.board_z_mm + sizes.edge_mm
        larger = (Sizes(edge, top_z_mm - edge) for edge in sizes.edge_mm * np.geomspace(1.15, 1.8, 6))
        best = max(chain([best], map(attempt, larger)), key=explained)
    return best


def _better_sizes(
    sizes: Sizes, fit: Adjustment, sightings: list[Sighting], edge_mm: float | None, board_z_mm: float | None
) -> Sizes:
    """The given sizes, unless the measured ones contradict them."""
    top_z_mm = sizes.board_z_mm + sizes.edge_mm + fit.height_mm
    edge = measured_edge_mm([each for each in sightings if each.whole] or sightings)
    if edge_mm and abs(edge - edge_mm) < 0.025 * edge_mm:
        edge = edge_mm
    agrees = board_z_mm is not None and abs(top_z_mm - edge - board_z_mm) < max(2, 2.5 * fit.height_error_mm)
    return Sizes(edge, board_z_mm if agrees and board_z_mm is not None else top_z_mm - edge)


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
