"""Correcting a cube once, for every view of its scene. Corrections outlive reruns of the annotator."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from woodencube.dataset.cubes import SceneCubes, SolvedView, cubes_path, read_cubes
from woodencube.dataset.folders import stem_key
from woodencube.dataset.formats.sheets import class_name
from woodencube.dataset.store import Dataset
from woodencube.geometry.boxes import quad_to_box
from woodencube.geometry.errors import WoodenCubeError


def correct_cube(
    dataset: Dataset,
    scene: str,
    cube: int,
    *,
    name: str | None = None,
    seen_in: str | None = None,
    quad: ArrayLike | None = None,
) -> list[str]:
    """Give a cube (``Label.cube``) a class, or move it to where ``quad`` has its top face in the image ``seen_in``.

    Images go by stem. The cube keeps its size and height. Returns the stems of the scene's images.
    """
    with dataset.lock:
        path = cubes_path(dataset.root, scene)
        if not path.is_file() or not 0 <= cube < len((record := SceneCubes.load(path)).cubes):
            raise WoodenCubeError(f"{dataset.root} has no cube {cube} in a solved scene {scene!r}.")
        target = record.cubes[cube]
        if name is not None:
            target.name, target.named_by, target.name_doubts = class_name(name), "person", {}
        if quad is not None:
            solved = _view(record, seen_in or "")
            corners_mm = solved.view.back_project(np.asarray(quad, float).reshape(4, 2), target.z_mm)[:, :2]
            if not np.isfinite(corners_mm).all():
                raise WoodenCubeError("The corners do not lie on the plane of the cube's top face.")
            x_mm, y_mm, _, _, yaw_rad = quad_to_box(corners_mm).tolist()
            if dissent := solved.dissents.get(cube):  # the cube stood elsewhere for this view alone
                dissent.shift_mm, dissent.doubts = (x_mm - target.x_mm, y_mm - target.y_mm), {}
            else:
                target.x_mm, target.y_mm, target.yaw_deg = x_mm, y_mm, np.degrees(yaw_rad) % 90
                target.placed_by_person, target.pose_doubts = True, {}
        return _save(dataset, scene, record)


def rename_cubes(dataset: Dataset, names: Mapping[str, str]) -> int:
    """Rename classes, such as the placeholder groups, in every solved scene. Returns how many cubes changed."""
    names, changed = {old: class_name(new) for old, new in names.items()}, 0
    with dataset.lock:
        scenes = read_cubes(dataset.root)
        present = {cube.name for record in scenes.values() for cube in record.cubes}
        if missing := sorted(set(names) - present):
            raise WoodenCubeError(
                f"No cube is called {', '.join(missing)}. There are: {', '.join(sorted(present)) or 'none'}."
            )
        for scene, record in scenes.items():
            if cubes := [cube for cube in record.cubes if cube.name in names]:
                for cube in cubes:
                    cube.name, cube.named_by, cube.name_doubts = names[cube.name], "person", {}
                _save(dataset, scene, record)
                changed += len(cubes)
    return changed


def _view(record: SceneCubes, stem: str) -> SolvedView:
    for solved in record.views:
        if stem_key(Path(solved.image).stem) == stem_key(stem):
            return solved
    raise WoodenCubeError(f"{stem!r} is not one of the scene's images.")


def _save(dataset: Dataset, scene: str, record: SceneCubes) -> list[str]:
    """The record goes first, marked as out of step with its labels until they are all written."""
    path, stems = cubes_path(dataset.root, scene), [Path(solved.image).stem for solved in record.views]
    record.model_copy(update={"inputs": ""}).save(path)
    for stem, solved in zip(stems, record.views, strict=True):
        dataset.replace_cube_labels(stem, record.labels(solved))
    record.save(path)
    return stems
