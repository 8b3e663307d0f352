"""From the key views of each patch of the table to its prisms."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np

from woodencube.cs_sam.multiview.hints import placed_in, propose_placed, propose_prompted
from woodencube.cs_sam.multiview.keys import Ground
from woodencube.cs_sam.multiview.kinds import find_more
from woodencube.cs_sam.multiview.landmarks import Landmarks
from woodencube.cs_sam.multiview.leftovers import leftovers_of
from woodencube.cs_sam.multiview.looks import Looks
from woodencube.cs_sam.multiview.orienting import orient
from woodencube.cs_sam.multiview.prisms import Prism
from woodencube.cs_sam.multiview.selection import select
from woodencube.cs_sam.multiview.sharing import share_shapes
from woodencube.cs_sam.multiview.stations import Album
from woodencube.cs_sam.multiview.survey import Survey
from woodencube.dataset.placed import Placed
from woodencube.dataset.solutions import Unfitted
from woodencube.geometry.arrays import Bools

if TYPE_CHECKING:
    from woodencube.cs_sam.segmenter import Segmenter

_LEAST_LOOKS, _MOST_LOOKS, _LEAST_GAIN = 2, 8, 0.2  # of a field
_LEAST_PATCH = 0.05  # of a field
_SMALL_SHARE = 1 / 25  # of a window's side: SAM outlines smaller parts badly


@dataclass(eq=False)
class Finds:
    """``patches`` has the key views of each patch, which the prisms were fitted in."""

    prisms: list[Prism] = field(default_factory=list)
    unfitted: list[Unfitted] = field(default_factory=list)
    patches: list[list[int]] = field(default_factory=list)
    tables: list[Landmarks] = field(default_factory=list)

    @property
    def keys(self) -> list[int]:
        return list(dict.fromkeys(index for keys in self.patches for index in keys))


def search(
    album: Album, segmenter: Callable[[], "Segmenter"], edge_mm: float | None, placed: Sequence[Placed]
) -> Finds:
    """The first patch that has parts settles the mount and the workplane for the others."""
    rig, finds, done = album.rig, Finds(), list[np.ndarray]()
    while True:
        ground = Ground(rig)
        waiting = ground.outside(done)
        if done and ground.gains(waiting * ground.searched).max() < _LEAST_PATCH:
            return finds
        before = rig.state
        survey, looks = _survey(album, segmenter, ground, waiting, done, finds.prisms, edge_mm)
        propose_prompted(survey, looks, album)
        propose_placed(survey, placed)
        survey.settle()
        if survey.prisms:
            finds.prisms = select(finds.prisms + survey.prisms)
            finds.patches.append([each.index for each in survey.images])
            finds.tables += [survey.table] if survey.table else []
            finds.unfitted += leftovers_of(survey, album.stations)
            rig.settled = True
        else:
            rig.restore(before)


def search_placed(
    album: Album, segmenter: Callable[[], "Segmenter"], edge_mm: float | None, placed: Sequence[Placed]
) -> Finds:
    """Only the parts that the robot put down. It knows their heights, so one view is enough."""
    rig, finds = album.rig, Finds()
    rig.settled = True
    for index in range(min(len(rig.views), _MOST_LOOKS)):
        (image,) = album.hold([index])
        finds.prisms = select(finds.prisms + placed_in(image, placed, rig.base_T_workplane, edge_mm, segmenter))
        finds.patches.append([index])
    return finds


def _survey(
    album: Album,
    segmenter: Callable[[], "Segmenter"],
    ground: Ground,
    waiting: Bools,
    done: list[np.ndarray],
    known: Sequence[Prism],
    edge_mm: float | None,
) -> tuple[Survey, Looks]:
    rig, patch = album.rig, ground.patch(waiting)
    images = album.hold(ground.keys(patch))
    looks = Looks(segmenter, ground, patch)
    bearings = orient(album, images, looks, edge_mm)
    if not rig.settled:  # only now is it known what each view covers
        ground = Ground(rig)
        looks.cover(ground, patch := ground.patch(ground.outside(done)))
        images = list(dict.fromkeys([*images, *album.hold(ground.keys(patch))]))
    done.append(ground.bounds_mm(patch))
    if bearings.table:
        rig.learn_pose_errors([each.index for each in bearings.images])

    survey = Survey(rig, bearings.images, looks.region, edge_mm, bearings.table)
    if looks.windows[0].image not in survey.images:
        looks.windows.clear()
        looks.look(survey.images[0], known)
    survey.propose(looks.windows[0].silhouettes, bearings.tops_mm)
    if edge_mm:
        survey.match(Prism.cube(edge_mm), edge_mm, looks.region)
    survey.settle()
    survey.admit(images)
    survey.propose([each for window in looks.windows[1:] for each in window.silhouettes], bearings.tops_mm)
    lead = looks.windows[0]
    sizes_px = [each.area_mm2**0.5 / lead.image.pixel_mm(each.centre_mm) for each in survey.sure]
    tiled = np.median(sizes_px or [0]) < _SMALL_SHARE * (lead.xyxy_px[2:] - lead.xyxy_px[:2]).max()
    while len(looks.windows) < _MOST_LOOKS * (1 + 4 * tiled):
        if tiled and lead:
            for tile in lead.tiles():
                survey.propose(looks.look(lead.image, [*known, *survey.sure], tile))
                survey.settle()
        image, gain = looks.best(survey.images)
        if not image or (gain < _LEAST_GAIN and len(looks.windows) >= _LEAST_LOOKS):
            break
        survey.propose(looks.look(image, [*known, *survey.sure]))
        lead = looks.windows[-1]
    survey.settle()
    survey.propose_raised()
    survey.propose_flat()
    survey.settle()
    survey.split()
    find_more(survey, ground.region(patch & ground.steep & ~ground.searched))
    survey.admit(images)
    share_shapes(survey)
    return survey, looks
