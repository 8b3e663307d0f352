"""From the prisms that were found to the fit of every view."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from woodencube.cs_sam.multiview.adjust.bundle import Block, Rig, adjust, adjust_sparingly
from woodencube.cs_sam.multiview.adjust.landmarks import Landmarks
from woodencube.cs_sam.multiview.adjust.placing import LEAST_FIT, Placer, Sight
from woodencube.cs_sam.multiview.adjust.refinement import Readings, changed, nudge_mm, prisms_block
from woodencube.cs_sam.multiview.find.selection import rested
from woodencube.cs_sam.multiview.prisms import Prism
from woodencube.cs_sam.multiview.stations import Album
from woodencube.geometry.arrays import Floats

_BATCH = 12
_VIEWS_A_PRISM, _LEAST_JOINT_VIEWS = 10, 24  # more views than these add time to the joint adjustment, and nothing else
LOOSE_PX = 0.8  # with more play, the lens is not quite as calibrated, and each label is fitted to its own image
_FAINT = 0.66, 0.6  # qualities, of any part and of a stated cube
_STATED_HEIGHT = 0.1  # of the edge
_MOST_LENT = 8
_LEAST_WITNESSES = 2  # prisms that a view fails to show, before the view is to blame
_GOLDEN_SHARE = 0.618  # steps of the golden ratio spread a sequence evenly, however short it is
_LACKING_SHARE = 0.3  # a further view is taken if more than this share of its prisms still lack views


@dataclass(eq=False)
class Finish:
    """``sights`` are by station, for those whose image fits."""

    prisms: list[Prism]
    sights: dict[int, Sight]
    lenders: dict[int, int] = field(default_factory=dict)
    """For an image that fits another station's pose, that station."""

    def keep(self, indices: Sequence[int]) -> None:
        self.prisms = [self.prisms[index] for index in indices]
        for each in self.sights.values():
            each.beliefs = {new: each.beliefs[old] for new, old in enumerate(indices) if old in each.beliefs}
            each.readings = {new: each.readings[old] for new, old in enumerate(indices) if old in each.readings}
            each.dissents = {new: each.dissents[old] for new, old in enumerate(indices) if old in each.dissents}


def finish(
    album: Album,
    prisms: list[Prism],
    keys: Sequence[int],
    tables: Sequence[Landmarks],
    board_z_mm: float | None,
    *,
    joint: bool,
) -> Finish:
    """``keys`` are the views that are placed already. Unless ``joint``, they and the prisms stay as they are."""
    rig, placer, found = album.rig, Placer(album.rig, prisms), Finish(prisms, {})
    others = [index for index in range(len(rig.views)) if index not in keys]
    misfits = []
    for indices, fresh in ((list(keys), False), (others, True)):
        for images in album.batches(indices, _BATCH):
            for image, sight in zip(images, placer.place(images, fresh=fresh), strict=True):
                if sight.fit < LEAST_FIT and len(sight.beliefs) >= _LEAST_WITNESSES:
                    misfits.append(image.index)
                else:
                    placer.question(image, sight)
                    found.sights[image.index] = sight
    if len(misfits) <= _MOST_LENT:
        _lend_poses(album, placer, misfits, found)

    # A faint fit that a view contradicts was no part.
    doubted = {index for each in found.sights.values() for index in each.dissents}
    found.keep(
        [
            index
            for index, each in enumerate(prisms)
            if each.quality > _FAINT[bool(each.edge_mm)] or index not in doubted
        ]
    )
    if joint and found.prisms:
        _adjust_all(album.rig, found, keys, tables, board_z_mm)
    return found


def _adjust_all(
    rig: Rig, found: Finish, keys: Sequence[int], tables: Sequence[Landmarks], board_z_mm: float | None
) -> None:
    prisms = found.prisms
    joint, counts = list[int](), np.zeros(len(prisms))
    for index in sorted(found.sights, key=lambda index: (index not in keys, index * _GOLDEN_SHARE % 1)):
        shown = list(found.sights[index].beliefs)
        if (
            len(joint) < _LEAST_JOINT_VIEWS or (counts[shown] < _VIEWS_A_PRISM).mean() > _LACKING_SHARE
            if shown
            else True
        ):
            joint.append(index)
            counts[shown] += 1
    if block := _block(found, joint, held=False):
        on_table = [each.only(np.isin(each.view, joint)).block(rig, on_table=True) for each in tables]
        fit = adjust_sparingly(rig, [block, *on_table], board_z_mm)
        found.prisms = rested(changed(prisms, fit.changes[0]))
    if rig.play_px <= LOOSE_PX:
        cameras_mm = {view: rig.pose(view)[:3, 3] for view in joint}
        found.prisms = rested(
            [
                _at_stated_height(each, [cameras_mm[view] for view in joint if index in found.sights[view].readings])
                for index, each in enumerate(found.prisms)
            ]
        )
    rest = [index for index in found.sights if index not in joint]
    for start in range(0, len(rest), _BATCH):
        if block := _block(found, rest[start : start + _BATCH], held=True):
            adjust(rig, [block], rounds=3, lenience=5, free="views")
    if rig.play_px > LOOSE_PX:
        for view, sight in found.sights.items():
            sight.nudges_mm = {
                i: nudge_mm(found.prisms[i], sight.readings[i], rig.pose(view), rig.play_px * rig.pixel_rad(view))
                for i in sight.beliefs
                if i in sight.readings
            }


def _at_stated_height(prism: Prism, cameras_mm: Sequence[Floats]) -> Prism:
    """Steep views tell a height only to a few millimetres, so a stated cube that is that near has its edge."""
    top_mm = max(round(prism.top_mm / (prism.edge_mm or np.inf)), 1) * prism.edge_mm
    if not cameras_mm or abs(top_mm - prism.top_mm) > _STATED_HEIGHT * prism.edge_mm:
        return prism
    spoke = np.mean(cameras_mm, axis=0) - prism.centre_mm
    return replace(prism.moved(spoke[:2] / spoke[2] * (top_mm - prism.top_mm)), top_mm=top_mm)


def _block(found: Finish, views: Sequence[int], *, held: bool) -> Block | None:
    readings: dict[int, list[Readings]] = {} if held else {index: [] for index in range(len(found.prisms))}
    for view in views:
        for index, each in found.sights[view].readings.items():
            readings.setdefault(index, []).append(each)
    joined = [Readings.joined(each) for each in readings.values()]
    if not any(len(each.view) for each in joined):
        return None
    return prisms_block([found.prisms[index] for index in readings], joined, held=held, rescaling=True)


def _lend_poses(album: Album, placer: Placer, misfits: Sequence[int], found: Finish) -> None:
    """Images that were listed in the wrong order fit each other's poses."""
    rig = album.rig
    for index in misfits if len(misfits) > 1 else ():
        image = album.read(index)
        for lender in sorted(set(misfits) - {index, *found.lenders.values()}, key=lambda each: abs(each - index)):
            if album.stations[lender].view.camera != album.stations[index].view.camera:
                continue
            rig.views[index], rig.own[index] = album.stations[lender].view, 0
            rig.place(image)
            (sight,) = placer.place([image], fresh=True)
            if sight.fit > LEAST_FIT and len(sight.beliefs) >= _LEAST_WITNESSES:
                found.sights[index], found.lenders[index] = sight, lender
                break
