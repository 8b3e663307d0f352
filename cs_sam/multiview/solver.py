"""From the images and poses of one scene to its parts."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from woodencube.cs_sam.multiview.adjust.bundle import Rig
from woodencube.cs_sam.multiview.find.keys import Ground
from woodencube.cs_sam.multiview.find.leftovers import still_open
from woodencube.cs_sam.multiview.find.search import Finds, search, search_placed
from woodencube.cs_sam.multiview.finishing import Finish, finish
from woodencube.cs_sam.multiview.group.appearance import appearances
from woodencube.cs_sam.multiview.group.face_views import with_further_views
from woodencube.cs_sam.multiview.stations import Album, Station, rig_of
from woodencube.cs_sam.multiview.verdict import solution_of
from woodencube.dataset.scenes.placed import Placed
from woodencube.dataset.scenes.solutions import SceneSolution
from woodencube.geometry.camera import View
from woodencube.geometry.errors import WoodenCubeError

if TYPE_CHECKING:
    from woodencube.cs_sam.sam.segmenter import Segmenter

__all__ = ["Station", "UnsolvedScene", "solve"]

_OTHER_POSES = "the poses are not those of these images"
_THREADS = 2
_LEAST_BASELINE_MM = 5.0


class UnsolvedScene(WoodenCubeError):
    """The views of a scene do not give its parts. The message is the cause."""


def solve(
    stations: Sequence[Station],
    segmenter: Callable[[], "Segmenter"],
    *,
    cube_edge_mm: float | None,
    board_z_mm: float | None,
    placed: Sequence[Placed],
) -> SceneSolution:
    """The stated sizes are evidence, and need not be given. The parts have no names yet."""
    lowest_mm = min(each.z_mm for each in placed) - cube_edge_mm if placed and cube_edge_mm else None
    guess_mm = lowest_mm if board_z_mm is None else board_z_mm
    if (cause := _hindrance(rig_of(stations, guess_mm))) and not placed:
        raise UnsolvedScene(cause)

    def attempt(album: Album) -> tuple[Album, Finds, Finish]:
        finds = (search_placed if cause else search)(album, segmenter, cube_edge_mm, placed)
        if (
            finds.prisms
            and (found := finish(album, finds.prisms, finds.keys, finds.tables, board_z_mm, joint=not cause)).prisms
        ):
            return album, finds, found
        raise UnsolvedScene(cause or f"its views agree on no part; the table is empty, or {_OTHER_POSES}")

    with ThreadPoolExecutor(_THREADS) as pool:
        album, finds, found = attempt(Album(stations, rig_of(stations, guess_mm), pool))
        if lenders := found.lenders:  # those images had no say in the search
            mended = [
                replace(each, view=stations[lenders.get(index, index)].view) for index, each in enumerate(stations)
            ]
            album, finds, found = attempt(Album(mended, rig_of(mended, guess_mm), pool))
            found.lenders = lenders
        if len(found.sights) <= len(stations) / 2:
            raise UnsolvedScene(f"only {len(found.sights)} of its {len(stations)} views agree; {_OTHER_POSES}")
        solution = solution_of(album.rig, stations, found, cube_edge_mm, board_z_mm)
        solution.unfitted = still_open(finds.unfitted, found.prisms)
        _add_appearances(solution, album, found, finds.patches)
    return solution


def _hindrance(rig: Rig) -> str | None:
    """Why no heights can be measured from these poses."""
    ground = Ground(rig)
    if not len(ground.places_mm):
        return "no camera looks down at the table; check that Z points up, and the order of the angles"
    if np.ptp(ground.cameras_mm, axis=0).max() < _LEAST_BASELINE_MM:
        return "its images were all taken from one place, so they tell no heights; poses are in millimetres"
    if not ground.searched.any():
        return "no place on the table is seen from two places that are well apart"
    return None


def _add_appearances(solution: SceneSolution, album: Album, found: Finish, patches: Sequence[Sequence[int]]) -> None:
    """Each part is measured in the key views of the patch that shows it most often."""
    patches = [[index for index in keys if index in found.sights] for keys in patches]
    counts = [
        [sum(part in found.sights[key].beliefs for key in keys) for keys in patches]
        for part in range(len(found.prisms))
    ]
    best, placed = np.argmax(counts, axis=1), list(found.sights)
    views = [View(album.rig.views[index].camera, album.rig.pose(index)) for index in placed]
    for number in np.unique(best)[::-1]:
        own = [part for part, each in zip(solution.parts, best, strict=True) if each == number]
        chosen = with_further_views(own, views, [placed.index(key) for key in patches[number]])
        images = album.hold([placed[each] for each in chosen])
        # A part that may hide one of these is shown by these views too.
        shown = [i for i, each in enumerate(counts) if each[number] or best[i] == number]
        measured = appearances([solution.parts[index] for index in shown], [(e.pixels, e.view) for e in images])
        for index, each in zip(shown, measured, strict=True):
            if best[index] == number:
                solution.parts[index].appearance = each
