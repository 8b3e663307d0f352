"""Correcting a cube once, for every view of its scene. Corrections outlive reruns of the annotator."""

from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Annotated

import numpy as np
from numpy.typing import ArrayLike
from pydantic import Field

from woodencube.dataset.cubes import SceneCubes, SolvedView, cubes_path, is_unnamed, read_cubes
from woodencube.dataset.folders import stem_key
from woodencube.dataset.formats.sheets import class_name
from woodencube.dataset.records import Versioned
from woodencube.dataset.store import Dataset
from woodencube.geometry.boxes import quad_to_box
from woodencube.geometry.errors import WoodenCubeError


class Correction(Versioned):
    """``meta/.correction.json``: scenes as they are to be. It is written before any of them, and removed after all."""

    scenes: dict[Annotated[str, Field(pattern=r"^[^/\\]+$")], SceneCubes]
    names: dict[str, str] = {}
    """For a renaming, what was asked for, and how many ``cubes`` that changes."""
    cubes: int = 1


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
        finish_correction(dataset)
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
        _make(dataset, Correction(scenes={scene: record}))
    return [solved.stem for solved in record.views]


def rename_cubes(dataset: Dataset, names: Mapping[str, str]) -> int:
    """Rename classes, such as the placeholder groups, in every solved scene. Returns how many cubes changed."""
    names, changed = {old: class_name(new) for old, new in names.items()}, {}
    with dataset.lock:
        if (resumed := finish_correction(dataset)) and resumed.names == names:
            return resumed.cubes
        scenes = read_cubes(dataset.root)
        present = {cube.name for record in scenes.values() for cube in record.cubes}
        named_before = {old for old, new in names.items() if is_unnamed(old) and new in present}
        if missing := sorted(set(names) - present - named_before):
            raise WoodenCubeError(
                f"No cube is called {', '.join(missing)}. There are: {', '.join(sorted(present)) or 'none'}."
            )
        cubes = [(scene, cube) for scene, record in scenes.items() for cube in record.cubes if cube.name in names]
        for scene, cube in cubes:
            cube.name, cube.named_by, cube.name_doubts = names[cube.name], "person", {}
            changed[scene] = scenes[scene]
        _make(dataset, Correction(scenes=changed, names=names, cubes=len(cubes)))
    return len(cubes)


def left_by_renaming(dataset: Dataset, names: Collection[str]) -> list[str]:
    """The stems with a label of these classes that a person drew or changed, so that it follows no cube."""
    stems = filter(dataset.edited, (path.stem for path in dataset.label_files().files.values()))
    return [stem for stem in stems if any(e.cube is None and e.name in names for e in dataset.labels(stem) or ())]


def correction_path(dataset: Dataset) -> Path:
    return dataset.root / "meta" / ".correction.json"


def finish_correction(dataset: Dataset) -> Correction | None:
    """Carry out an interrupted correction, if there is one. Whatever changes a scene's cubes does this first."""
    if not (path := correction_path(dataset)).exists():
        return None
    with dataset.lock:
        if not path.exists():  # it was another process's, and still running
            return None
        _carry_out(dataset, correction := Correction.load(path))
    return correction


def project_cubes(dataset: Dataset, record: SceneCubes) -> None:
    """Bring the labels of a scene's views into step with its cubes."""
    for solved in record.views:
        dataset.replace_cube_labels(solved.stem, record.labels(solved))


def _view(record: SceneCubes, stem: str) -> SolvedView:
    for solved in record.views:
        if stem_key(solved.stem) == stem_key(stem):
            return solved
    raise WoodenCubeError(f"{stem!r} is not one of the scene's images.")


def _make(dataset: Dataset, correction: Correction) -> None:
    correction.save(correction_path(dataset))
    _carry_out(dataset, correction)


def _carry_out(dataset: Dataset, correction: Correction) -> None:
    for scene, record in correction.scenes.items():
        project_cubes(dataset, record)
        record.save(cubes_path(dataset.root, scene))
    correction_path(dataset).unlink()
