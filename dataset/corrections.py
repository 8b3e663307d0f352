"""Correcting a part once, for every view of its scene. Corrections outlive reruns of the annotator."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import numpy as np
from numpy.typing import ArrayLike
from pydantic import Field

from woodencube.dataset.exchange.formats.sheets import class_name
from woodencube.dataset.folders import stem_key
from woodencube.dataset.labels import Label
from woodencube.dataset.migrations import correction_1_to_2
from woodencube.dataset.records import Versioned
from woodencube.dataset.scenes.projection import Projection
from woodencube.dataset.scenes.solutions import (
    Part,
    SceneSolution,
    SolvedView,
    is_unnamed,
    read_solutions,
    solution_path,
)
from woodencube.dataset.scenes.unfitted import mark_unfitted
from woodencube.dataset.store import Dataset
from woodencube.geometry.arrays import Floats
from woodencube.geometry.boxes import quad_to_box
from woodencube.geometry.camera import View
from woodencube.geometry.errors import WoodenCubeError

_QUARTER_TURN_COST = 0.1  # as a misfit of the sides' ratio: a top within 5 % of a square takes the least turn


class Correction(Versioned):
    """``meta/.correction.json``: scenes as they are to be. It is written before any of them, and removed after all."""

    MIGRATIONS = (correction_1_to_2,)

    format_version: int = 2
    scenes: dict[Annotated[str, Field(pattern=r"^[^/\\]+$")], SceneSolution]
    names: dict[str, str] = {}
    dismiss: list[str] = []
    """For a naming, what was asked for, and how many parts are ``renamed`` and ``dismissed`` by that."""
    renamed: int = 0
    dismissed: int = 0


def correct_cube(
    dataset: Dataset,
    scene: str,
    cube: int,
    *,
    name: str | None = None,
    seen_in: str | None = None,
    quad: ArrayLike | None = None,
) -> list[str]:
    """Give a part (``Label.cube``) a class, or move and turn it to where ``quad`` has its top in the image ``seen_in``.

    Images go by stem. The part keeps its outline and height. Returns the stems of the scene's images.
    """
    with dataset.lock:
        finish_correction(dataset)
        path = solution_path(dataset.root, scene)
        if not path.is_file() or not 0 <= cube < len((solution := SceneSolution.load(path)).parts):
            raise WoodenCubeError(f"{dataset.root} has no part {cube} in a solved scene {scene!r}.")
        part = solution.parts[cube]
        if name is not None:
            _name(part, class_name(name))
        if quad is not None:
            solved = _view(solution, seen_in or "")
            moved = moved_to(part, solution.view_of(solved), np.asarray(quad, float).reshape(4, 2))
            if moved is None:
                raise WoodenCubeError("The corners do not lie on the plane of the part's top face.")
            if outlier := solved.outliers.get(cube):  # the part stood elsewhere for this view alone
                outlier.shift_mm, outlier.doubts = (moved.x_mm - part.x_mm, moved.y_mm - part.y_mm), {}
            else:
                solution.parts[cube] = moved.model_copy(update={"placed_by_person": True, "pose_doubts": {}})
        make_correction(dataset, Correction(scenes={scene: solution}))
    return [solved.stem for solved in solution.views]


def moved_to(part: Part, view: View, quad_px: Floats) -> Part | None:
    """The part with its top where a view, in the workplane's frame, has these corners. None if they miss its plane.

    Of the four turns that fit the corners, it takes the least one that lays its long side along theirs.
    """
    corners_mm = view.back_project(quad_px, part.top_mm)[:, :2]
    if not np.isfinite(corners_mm).all():
        return None
    x_mm, y_mm, long_mm, short_mm, angle_rad = quad_to_box(corners_mm).tolist()
    turns_deg = (np.degrees(angle_rad) + np.array([0, 90]) - part.yaw_deg + 90) % 180 - 90
    drawn, own = (np.log(max(a, 1e-9) / max(b, 1e-9)) for a, b in ((long_mm, short_mm), part.size_mm[:2]))
    costs = np.abs(np.array([drawn, -drawn]) - own) + _QUARTER_TURN_COST * np.abs(turns_deg) / 90
    yaw_deg = float(part.yaw_deg + turns_deg[costs.argmin()]) % 360
    return part.model_copy(update={"x_mm": x_mm, "y_mm": y_mm, "yaw_deg": yaw_deg})


@contextmanager
def naming(dataset: Dataset, names: Mapping[str, str], dismiss: Collection[str] = ()) -> Iterator[Correction]:
    """Rename classes, such as the placeholder groups, and dismiss others, in every solved scene.

    A dismissed group that is named comes back. All is done before the block starts, but counts as unfinished until
    it ends. So asking for the same again, after an interruption in the block, does not swap two names back.
    """
    names, dismiss = {old: class_name(new) for old, new in names.items()}, sorted(set(dismiss))
    with dataset.lock:
        correction = Correction.load(path) if (path := correction_path(dataset)).exists() else None
        if not correction or (correction.names, correction.dismiss) != (names, dismiss):
            finish_correction(dataset)
            correction = _naming(read_solutions(dataset.root), names, dismiss)
            correction.save(path)
        _store(dataset, correction)
        yield correction
        path.unlink()


def _naming(scenes: dict[str, SceneSolution], names: dict[str, str], dismiss: list[str]) -> Correction:
    present = {part.name for solution in scenes.values() for part in solution.parts}
    named_before = {old for old, new in names.items() if is_unnamed(old) and new in present}
    unwanted = {*dismiss, *(old for old, new in names.items() if new in dismiss and new not in present)}
    if missing := sorted({*names, *(set(dismiss) - set(names.values()))} - present - named_before):
        raise WoodenCubeError(
            f"No part is called {', '.join(missing)}. There are: {', '.join(sorted(present)) or 'none'}."
        )
    correction = Correction(scenes={}, names=names, dismiss=dismiss)
    for scene, solution in scenes.items():
        for part in solution.parts:
            if (old := part.name) in names:
                _name(part, names[old])
                correction.scenes[scene] = solution
                correction.renamed += not part.gone
            if old in unwanted:
                part.dismissed, correction.scenes[scene] = True, solution
                correction.dismissed += not part.gone
    return correction


def left_by_renaming(dataset: Dataset, names: Collection[str]) -> list[str]:
    """The stems with a label of these classes that a person drew or changed, so that it follows no part."""
    stems = filter(dataset.edited, (path.stem for path in dataset.label_files().files.values()))
    return [stem for stem in stems if any(e.cube is None and e.name in names for e in dataset.labels(stem) or ())]


def correction_path(dataset: Dataset) -> Path:
    return dataset.root / "meta" / ".correction.json"


def finish_correction(dataset: Dataset) -> None:
    """Carry out an interrupted correction, if there is one. Whatever changes a scene's parts does this first."""
    if (path := correction_path(dataset)).exists():
        with dataset.lock:
            if path.exists():  # otherwise it was another process's, and still running
                _store(dataset, Correction.load(path))
                path.unlink()


def make_correction(dataset: Dataset, correction: Correction) -> None:
    """Store changed solutions and their labels, all or none. The caller holds the lock."""
    correction.save(correction_path(dataset))
    _store(dataset, correction)
    correction_path(dataset).unlink()


def project_parts(dataset: Dataset, solution: SceneSolution) -> None:
    """Bring the labels of a scene's views into step with its parts."""
    projection = Projection(solution)
    for solved in solution.views:
        dataset.replace_part_labels(solved.stem, labels := projection.labels(solved))
        if solution.unfitted:
            mark_unfitted(dataset, solved.stem, projection.unfitted(solved), labels)


def name_placeholders(dataset: Dataset, stem: str, projected: Sequence[Label]) -> None:
    """In an image that a person has edited, give the labels that wait for a class their part's. They do not move."""
    fresh = {label.cube: label for label in projected}
    with dataset.lock:
        held = [label for label in dataset.labels(stem) or () if label.cube is not None]
        named = [
            replace(new, quad=label.quad, difficulty=label.difficulty)
            if is_unnamed(label.name) and (new := fresh.get(label.cube)) and new.name != label.name
            else label
            for label in held
        ]
        if named != held:
            dataset.replace_part_labels(stem, named)


def _name(part: Part, name: str) -> None:
    part.name, part.named_by, part.name_doubts, part.dismissed = name, "person", {}, False


def _view(solution: SceneSolution, stem: str) -> SolvedView:
    for solved in solution.views:
        if stem_key(solved.stem) == stem_key(stem):
            return solved
    raise WoodenCubeError(f"{stem!r} is not one of the scene's images.")


def _store(dataset: Dataset, correction: Correction) -> None:
    for scene, solution in correction.scenes.items():
        project_parts(dataset, solution)
        solution.save(solution_path(dataset.root, scene))
