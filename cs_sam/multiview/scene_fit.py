"""From the prisms that were found to the fit of every view."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from woodencube.cs_sam.multiview.adjust.bundle import ResidualBlock, Rig, adjust, adjust_sparingly
from woodencube.cs_sam.multiview.adjust.landmarks import Landmarks
from woodencube.cs_sam.multiview.adjust.localisation import LEAST_FIT, Localiser, Observation
from woodencube.cs_sam.multiview.adjust.refinement import EdgeMeasurements, changed, nudge_mm, prisms_block
from woodencube.cs_sam.multiview.find.selection import rested
from woodencube.cs_sam.multiview.prisms import Prism, level_of
from woodencube.cs_sam.multiview.viewpoints import ImageCache
from woodencube.geometry.arrays import Floats

_BATCH = 12  # images that are read and localised together
_VIEWS_A_PRISM, _LEAST_JOINT_VIEWS = 10, 24  # more views than these add time to the joint adjustment, and nothing else
LOOSE_PX = 0.8  # with more edge error, the lens is not as calibrated, and each label is fitted to its own image
_FAINT = 0.66, 0.6  # qualities, of any part and of a stated cube
_PASSING = 0.12  # of the views of a part: so few may have had a hand in the way. One of eight is more
_STATED_HEIGHT = 0.1  # of the edge
_MOST_SWAPPED = 8  # views that fit badly; each is tried at the others' poses, so more take too long
_LEAST_PRISMS = 2  # prisms that a view fails to show, before the view is to blame
_GOLDEN_SHARE = 0.618  # steps of the golden ratio spread a sequence evenly, however short it is
_LACKING_SHARE = 0.3  # a further view is taken if more than this share of its prisms still lack views


@dataclass(eq=False)
class SceneFit:
    """``observations`` are by viewpoint, for those whose image fits."""

    prisms: list[Prism]
    observations: dict[int, Observation]
    pose_sources: dict[int, int] = field(default_factory=dict)
    """For an image that fits another viewpoint's pose, that viewpoint."""

    def keep(self, indices: Sequence[int]) -> None:
        self.prisms = [self.prisms[index] for index in indices]
        for each in self.observations.values():
            each.edge_scores = {
                new: each.edge_scores[old] for new, old in enumerate(indices) if old in each.edge_scores
            }
            each.measurements = {
                new: each.measurements[old] for new, old in enumerate(indices) if old in each.measurements
            }
            each.outliers = {new: each.outliers[old] for new, old in enumerate(indices) if old in each.outliers}


def fit_scene(
    cache: ImageCache,
    prisms: list[Prism],
    keys: Sequence[int],
    tables: Sequence[Landmarks],
    table_z_mm: float | None,
    *,
    joint: bool,
) -> SceneFit:
    """``keys`` are the views that are placed already. Unless ``joint``, they and the prisms stay as they are."""
    rig, localiser, found = cache.rig, Localiser(cache.rig, prisms), SceneFit(prisms, {})
    others = [index for index in range(len(rig.views)) if index not in keys]
    misfits = []
    for indices, fresh in ((list(keys), False), (others, True)):
        for images in cache.batches(indices, _BATCH):
            for image, observation in zip(images, localiser.place(images, fresh=fresh), strict=True):
                if observation.fit < LEAST_FIT and len(observation.edge_scores) >= _LEAST_PRISMS:
                    misfits.append(image.index)
                else:
                    localiser.find_outliers(image, observation)
                    found.observations[image.index] = observation
    if len(misfits) <= _MOST_SWAPPED:
        _swap_poses(cache, localiser, misfits, found)

    # A faint fit that views contradict was no part.
    against = Counter(index for each in found.observations.values() for index in each.outliers)
    shown = Counter(index for each in found.observations.values() for index in each.edge_scores)
    doubted = {index for index, views in against.items() if views > _PASSING * shown[index]}
    found.keep(
        [
            index
            for index, each in enumerate(prisms)
            if each.quality > _FAINT[bool(each.edge_mm)] or index not in doubted
        ]
    )
    if joint and found.prisms:
        _adjust_all(cache.rig, found, keys, tables, table_z_mm)
    return found


def _adjust_all(
    rig: Rig, found: SceneFit, keys: Sequence[int], tables: Sequence[Landmarks], table_z_mm: float | None
) -> None:
    prisms = found.prisms
    joint, counts = list[int](), np.zeros(len(prisms))
    for index in sorted(found.observations, key=lambda index: (index not in keys, index * _GOLDEN_SHARE % 1)):
        shown = list(found.observations[index].edge_scores)
        if (
            len(joint) < _LEAST_JOINT_VIEWS or (counts[shown] < _VIEWS_A_PRISM).mean() > _LACKING_SHARE
            if shown
            else True
        ):
            joint.append(index)
            counts[shown] += 1
    if block := _block(found, joint, held=False):
        on_table = [each.only(np.isin(each.view, joint)).block(rig, on_table=True) for each in tables]
        fit = adjust_sparingly(rig, [block, *on_table], table_z_mm)
        found.prisms = rested(changed(prisms, fit.changes[0]))
    if rig.edge_error_px <= LOOSE_PX:
        cameras_mm = {view: rig.pose(view)[:3, 3] for view in joint}
        found.prisms = rested(
            [
                _at_stated_height(
                    each, [cameras_mm[view] for view in joint if index in found.observations[view].measurements]
                )
                for index, each in enumerate(found.prisms)
            ]
        )
    rest = [index for index in found.observations if index not in joint]
    for start in range(0, len(rest), _BATCH):
        if block := _block(found, rest[start : start + _BATCH], held=True):
            adjust(rig, [block], rounds=3, lenience=5, free="views")
    if rig.edge_error_px > LOOSE_PX:
        for view, observation in found.observations.items():
            observation.nudges_mm = {
                i: nudge_mm(
                    found.prisms[i],
                    observation.measurements[i],
                    rig.pose(view),
                    rig.edge_error_px * rig.pixel_rad(view),
                )
                for i in observation.edge_scores
                if i in observation.measurements
            }


def _at_stated_height(prism: Prism, cameras_mm: Sequence[Floats]) -> Prism:
    """Steep views tell a height only to a few millimetres, so a stated cube that is that near has its edge."""
    top_mm = level_of(prism.top_mm, prism.edge_mm or np.inf) * prism.edge_mm
    if not cameras_mm or abs(top_mm - prism.top_mm) > _STATED_HEIGHT * prism.edge_mm:
        return prism
    spoke = np.mean(cameras_mm, axis=0) - prism.centre_mm
    return replace(prism.moved(spoke[:2] / spoke[2] * (top_mm - prism.top_mm)), top_mm=top_mm)


def _block(found: SceneFit, views: Sequence[int], *, held: bool) -> ResidualBlock | None:
    measurements: dict[int, list[EdgeMeasurements]] = {} if held else {index: [] for index in range(len(found.prisms))}
    for view in views:
        for index, each in found.observations[view].measurements.items():
            measurements.setdefault(index, []).append(each)
    joined = [EdgeMeasurements.joined(each) for each in measurements.values()]
    if not any(len(each.view) for each in joined):
        return None
    return prisms_block([found.prisms[index] for index in measurements], joined, held=held, rescaling=True)


def _swap_poses(cache: ImageCache, localiser: Localiser, misfits: Sequence[int], found: SceneFit) -> None:
    """Images that were listed in the wrong order fit each other's poses."""
    rig = cache.rig
    for index in misfits if len(misfits) > 1 else ():
        image = cache.read(index)
        for source in sorted(set(misfits) - {index, *found.pose_sources.values()}, key=lambda each: abs(each - index)):
            if cache.viewpoints[source].view.camera != cache.viewpoints[index].view.camera:
                continue
            rig.views[index], rig.own[index] = cache.viewpoints[source].view, 0
            rig.place(image)
            (observation,) = localiser.place([image], fresh=True)
            if observation.fit > LEAST_FIT and len(observation.edge_scores) >= _LEAST_PRISMS:
                found.observations[index], found.pose_sources[index] = observation, source
                break
