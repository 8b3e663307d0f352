"""Sorting a run's images into scenes, and a scene's frames into stations."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from woodencube.cs_sam.pipeline.batch import Job
from woodencube.dataset.folders import stem_key
from woodencube.dataset.scenes.placed import Placed, read_placed
from woodencube.dataset.scenes.recorded import Frame, SceneRecord, read_scenes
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
    folder: Path
    """Where the scene's file is."""
    scene: SceneRecord
    shots: list[Shot]
    placed: list[Placed]


def plan_scenes(jobs: Sequence[Job], folder: Path, placed: Path | None) -> tuple[list[SceneJob], list[Job], list[str]]:
    """The scenes that have images in the run, the images that are in no scene, and remarks."""
    scenes = read_scenes(folder)
    left, owners, planned, notes = {stem_key(job.image.stem): job for job in jobs}, dict[str, str](), [], []
    parts = read_placed(placed, list(scenes)) if placed else {}
    for name, scene in scenes.items():
        shots = []
        for frame in scene.frames:
            if (key := stem_key(Path(frame.image).stem)) in owners:
                raise WoodenCubeError(f"{frame.image} has two poses in {folder}: in scene {owners[key]} and in {name}.")
            owners[key], calibration = name, scene.calibration_of(frame)
            if job := left.pop(key, None):
                shots.append(
                    Shot(job, frame, View(calibration.camera, calibration.base_T_camera(frame.flange_in_base.pose)))
                )
        if shots:
            planned.append(SceneJob(name, folder, scene, shots, parts.get(name, [])))
        if len(shots) < len(scene.frames):
            notes.append(
                f"Scene {name}: {len(scene.frames) - len(shots)} of its {len(scene.frames)} images are not there"
            )
    if not planned:
        raise WoodenCubeError(f"No scene file in {folder} names any of the images.")
    return planned, list(left.values()), notes


def stations_of(shots: Sequence[Shot]) -> list[list[Shot]]:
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
