"""Sorting images into scenes, and a scene's frames into viewpoints."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from woodencube.cs_sam.pipeline.batch import Job
from woodencube.dataset.folders import image_key, numbered, stem_key
from woodencube.dataset.scenes.placed import Placed, read_placed
from woodencube.dataset.scenes.recorded import Frame, SceneRecord, read_scenes
from woodencube.dataset.store import Dataset
from woodencube.geometry.calibration import Calibration
from woodencube.geometry.camera import View
from woodencube.geometry.errors import WoodenCubeError

_SAME_POSE = np.array([1e-4, 1e-4, 1e-4, 0.05])  # for the columns of a pose: radians, and millimetres


@dataclass(frozen=True, eq=False)
class Shot:
    job: Job
    frame: Frame
    view: View


@dataclass(frozen=True, eq=False)
class SceneJob:
    name: str
    in_place: bool
    """Whether the scene's file is the dataset's own."""
    scene: SceneRecord
    shots: list[Shot]
    placed: list[Placed]


def plan_scenes(
    jobs: Sequence[Job], dataset: Dataset, folder: Path, scenes: Mapping[str, SceneRecord], placed: Path | None
) -> tuple[list[SceneJob], list[Job], list[str]]:
    """The scenes of ``folder`` that have images among the jobs, the images that are in no scene, and remarks.

    A scene keeps the views that the dataset has of it, whether they are among the jobs or not.
    """
    left, owners, planned, notes = {stem_key(job.given_stem): job for job in jobs}, dict[str, str](), [], []
    parts, images = read_placed(placed, list(scenes)) if placed else {}, dataset.images().files
    in_place = folder.resolve() == (dataset.root / "scenes").resolve()
    held = _HeldScenes({} if in_place else read_scenes(dataset.root / "scenes"), images)
    for name, scene in scenes.items():
        for frame in scene.frames:
            if (key := frame.key) in owners:
                raise WoodenCubeError(f"{frame.image} has two poses in {folder}: in scene {owners[key]} and in {name}.")
            owners[key] = name
        own = {key: left.pop(key) for key in (frame.key for frame in scene.frames) if key in left}
        if in_place and any(stem_key(job.stem) != key for key, job in own.items()):
            raise WoodenCubeError(
                f"Scene {name} of {folder} has the poses of other images of these names. "
                "Give the new images' own poses with --scenes, or replace the old images with --replace."
            )
        new_name, merged = (name, scene) if in_place or not own else held.merge(name, scene, own)
        if new_name != name and new_name not in held.at_start:
            notes.append(f"The dataset has another scene {name}, so this one is {new_name}.")
        by_name, shots = {stem_key(job.stem): job for job in own.values()}, []
        for frame in merged.frames if own else ():
            there = images.get(frame.key)
            if job := by_name.get(frame.key) or (Job(there, None, there.name) if there else None):
                calibration = merged.calibration_of(frame)
                shots.append(
                    Shot(job, frame, View(calibration.camera, calibration.base_T_camera(frame.flange_in_base.pose)))
                )
        if shots:
            planned.append(SceneJob(new_name, in_place, merged, shots, parts.get(name, [])))
        if (absent := max(len(merged.frames), len(scene.frames)) - len(shots)) > 0:
            notes.append(f"Scene {name}: {absent} of its {absent + len(shots)} images are not there")
    if not planned:
        raise WoodenCubeError(f"No scene file in {folder} names any of the images.")
    return planned, list(left.values()), notes


class _HeldScenes:
    """The scenes that a dataset has, which the new ones either bring up to date or stand beside."""

    def __init__(self, scenes: dict[str, SceneRecord], images: Mapping[str, Path]) -> None:
        self.at_start, self._images, self._taken = scenes, images, {stem_key(name) for name in scenes}
        self._owners = {frame.key: name for name, scene in scenes.items() for frame in scene.frames}

    def merge(self, name: str, scene: SceneRecord, jobs: Mapping[str, Job]) -> tuple[str, SceneRecord]:
        """A scene's name and frames in the dataset. ``jobs`` are its incoming images, by their own stem's key."""
        keys = [stem_key(job.stem) for job in jobs.values()]
        same = next((self._owners[key] for key in keys if key in self._owners and key in self._images), None)
        if not same and keys == list(jobs) and any(self._owners.get(key) == name for key in keys):
            same = name  # it was stored with none of these images
        held = self.at_start[same] if same else None
        others = {frame.key: frame for frame in held.frames} if held else {}
        frames = {}
        for frame in scene.frames:
            if job := jobs.get(key := frame.key):
                image = frame.image if stem_key(job.stem) == key else job.name
            elif key in others or not (key in self._images or key in self._owners):
                image = frame.image
            else:  # its name is another recording's, and it may be here under a number
                image = next((e.image for k, e in others.items() if k.rpartition("-")[0] == key), "")
            if image:
                frames[image_key(image)] = frame.model_copy(update={"image": image})
        retaken = len(jobs) == len(scene.frames) and all(
            job.replaces or stem_key(job.stem) not in self._images for job in jobs.values()
        )
        # Poses that were solved from images have a base frame of their own, so no others can stand beside them.
        if held and not (held.handheld or scene.handheld or (retaken and any(e.replaces for e in jobs.values()))):
            frames |= {key: _in_other_scene(e, held, scene) for key, e in others.items() if key not in frames}
        name = same or next(each for each in numbered(name) if stem_key(each) not in self._taken)
        self._taken.add(stem_key(name))
        return name, scene.model_copy(update={"frames": list(frames.values())})


def _in_other_scene(frame: Frame, old: SceneRecord, new: SceneRecord) -> Frame:
    """It keeps the calibration that it was recorded with."""
    fields = {"camera", "camera_in_flange", "camera_in_base"}
    own = old.calibration_of(frame).model_dump(include=fields)
    return (
        frame if own == new.model_dump(include=fields) else frame.model_copy(update={"calibration": Calibration(**own)})
    )


def viewpoints_of(shots: Sequence[Shot]) -> list[list[Shot]]:
    """Runs of frames at one pose, each with the one to look at first: unflagged, at the least gain, the brightest."""
    runs: list[list[Shot]] = []
    for shot in shots:
        last = runs[-1][0].view if runs else None
        if (
            last
            and last.camera == shot.view.camera
            and (np.abs(last.base_T_camera - shot.view.base_T_camera) < _SAME_POSE).all()
        ):
            runs[-1].append(shot)
        else:
            runs.append([shot])
    return [
        sorted(run, key=lambda shot: (bool(shot.frame.flags), shot.frame.gain_db or 0, -(shot.frame.exposure_us or 0)))
        for run in runs
    ]
