"""From the key views of each patch of the table to its prisms."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np

from woodencube.cs_sam.multiview.adjust.landmarks import Landmarks
from woodencube.cs_sam.multiview.adjust.orienting import orient
from woodencube.cs_sam.multiview.find.hints import placed_in, propose_placed, propose_prompted
from woodencube.cs_sam.multiview.find.keys import Ground
from woodencube.cs_sam.multiview.find.kinds import find_more, set_pieces_aside
from woodencube.cs_sam.multiview.find.leftovers import leftovers_of, look_again
from woodencube.cs_sam.multiview.find.looks import Looks
from woodencube.cs_sam.multiview.find.selection import select
from woodencube.cs_sam.multiview.find.silhouettes import Window
from woodencube.cs_sam.multiview.find.stated import find_stated
from woodencube.cs_sam.multiview.find.survey import Survey
from woodencube.cs_sam.multiview.fit.sharing import share_shapes
from woodencube.cs_sam.multiview.posed import PosedImage
from woodencube.cs_sam.multiview.prisms import Prism
from woodencube.cs_sam.multiview.stations import Album
from woodencube.cs_sam.sam.windows import quarter_windows
from woodencube.dataset.scenes.placed import Placed
from woodencube.dataset.scenes.solutions import Unfitted
from woodencube.geometry.arrays import Bools

if TYPE_CHECKING:
    from woodencube.cs_sam.sam.segmenter import Segmenter

_LEAST_LOOKS, _MOST_LOOKS, _LEAST_GAIN = 2, 8, 0.2  # of a field
_AMPLE_GAIN, _MOST_TILES = 0.45, 20
_LEAST_PATCH = 0.05  # of a field
_SMALL_SHARE = 1 / 25  # of a window's side: SAM outlines smaller parts badly
_LARGE_FACTOR = 3  # times that width: a silhouette this large shows that the scale suits SAM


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

    survey = Survey(
        rig,
        bearings.images,
        looks.region,
        ground.region(patch & ground.steep & ~ground.searched),
        edge_mm,
        bearings.table,
    )
    if edge_mm:
        find_stated(survey, edge_mm)
        survey.admit(images)
    looks.windows[:] = [each for each in looks.windows if each.image in survey.images]
    for number, window in enumerate(looks.windows):
        survey.propose(window.silhouettes, bearings.tops_mm)
        if not number and survey.settle():
            survey.admit(images)
    _look_further(survey, looks, known, images)
    survey.propose_raised()
    survey.propose_flat()
    survey.settle()
    survey.split()
    find_more(survey)
    look_again(survey, looks)
    survey.split()  # what was proposed since may have joined the pieces again
    survey.admit(images)
    share_shapes(survey)
    set_pieces_aside(survey)
    return survey, looks


def _look_further(survey: Survey, looks: Looks, known: Sequence[Prism], images: Sequence[PosedImage]) -> None:
    """Until SAM has been shown the whole patch. Where the table has a texture, that tells whether anything is left."""
    survey.settle()
    while len(looks.windows) < _MOST_LOOKS + min(len(looks.tiled), _MOST_TILES):
        image, gain = looks.best(survey.images)
        if not survey.rig.on_grain or not survey.prisms or survey.covered(known):
            enough = gain < _LEAST_GAIN and len(looks.windows) >= _LEAST_LOOKS
        else:
            enough = all(each.edge_mm for each in survey.prisms) or gain < _AMPLE_GAIN
        if looks.windows and _too_small(survey, window := looks.windows[-1]) and window not in looks.tiled:
            looks.tiled.append(window)
            for tile in quarter_windows(window.xyxy_px):
                survey.propose(looks.look(window.image, [*known, *survey.final], tile))
                looks.tiled.append(looks.windows[-1])
        elif enough or not image:
            return
        else:
            survey.propose(looks.look(image, [*known, *survey.final]))
        if survey.settle() and len(looks.windows) == 1:
            survey.admit(images)


def _too_small(survey: Survey, window: Window) -> bool:
    """Whether the parts are too small for SAM at this window's scale. If it shows nothing large, they may be."""
    sizes_px = [each.area_mm2**0.5 / window.image.pixel_mm(each.centre_mm) for each in survey.sure]
    if not sizes_px and any(
        each.polygon.area > (_LARGE_FACTOR * _SMALL_SHARE) ** 2 * np.prod(window.xyxy_px[2:] - window.xyxy_px[:2])
        for each in window.silhouettes
    ):
        return False
    return bool(np.median(sizes_px or [0]) < _SMALL_SHARE * (window.xyxy_px[2:] - window.xyxy_px[:2]).max())
