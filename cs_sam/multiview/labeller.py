"""Label a whole scene into a dataset. A scene is the unit that a run resumes from."""

from dataclasses import replace
from functools import partial
from importlib.metadata import version
from pathlib import Path

import numpy as np

from woodencube.cs_sam.annotator import Annotator
from woodencube.cs_sam.batch import Labeller, Outcome, Status, attempt, prompts_in
from woodencube.cs_sam.multiview.grouping import Grouper
from woodencube.cs_sam.multiview.naming import Hints
from woodencube.cs_sam.multiview.scene_jobs import SceneJob, stations_of
from woodencube.cs_sam.multiview.solver import Station, solve
from woodencube.cs_sam.multiview.verdict import record_of
from woodencube.cs_sam.prompts import Prompt
from woodencube.dataset.corrections import finish_correction, project_cubes
from woodencube.dataset.cubes import SceneCubes, cubes_path, is_unnamed
from woodencube.dataset.files import file_digest, text_digest
from woodencube.dataset.images import image_size, read_image
from woodencube.dataset.labels import Label
from woodencube.dataset.records import Origin
from woodencube.dataset.scenes import SceneRecord
from woodencube.dataset.store import Dataset
from woodencube.geometry.arrays import Rgb
from woodencube.geometry.boxes import envelope
from woodencube.geometry.errors import WoodenCubeError

_NO_CUBE = "the other views show no cube here, so this label stands in this view alone"


class SceneLabeller:
    """Does the scenes of one run. SAM is loaded only for prompts that are on no cube."""

    def __init__(self, annotator: Annotator, dataset: Dataset) -> None:
        self._annotator, self._dataset = annotator, dataset
        self._grouper = Grouper(dataset.root)

    def do(self, job: SceneJob, *, preview: bool = False) -> tuple[list[Outcome], list[str]]:
        """Each image's outcome, and the scene's findings. A fault in an image's files fails that image alone."""
        dataset, path = self._dataset, cubes_path(self._dataset.root, job.name)
        finish_correction(dataset)
        digests, prompts, faults = self._take_in(job)
        settings = self._annotator.settings
        inputs = text_digest(
            repr((version("woodencube"), job.scene, digests, prompts, job.placed, settings.shape, str(settings.model)))
        )
        record = SceneCubes.load(path) if path.exists() else None
        stems = [solved.stem for solved in record.views] if record else []
        origin, labels = Origin(method="scene", model="none", shape="cube", inputs=inputs), None
        done = (dataset.current_origin(stem) == origin or dataset.edited(stem) for stem in stems)
        if not (record and record.inputs == inputs and all(done)):
            record, labels = self._solve(job, prompts, faults)
        if record is None:
            single = Labeller(self._annotator, dataset)
            finding = "no cubes were found across its views, so only prompted images are labelled, each alone"
            return [single.do(shot.job, preview=preview) for shot in job.shots], [finding]

        solved = {each.image for each in record.views}

        def write(image: Path) -> Status:
            if image.name in faults:
                raise faults[image.name]
            if image.name not in solved:
                dataset.drop_machine_labels(image.stem)
                raise WoodenCubeError(
                    f"{image}: the image has the wrong pose, or is too dark or blurred: "
                    f"it does not show the cubes where the other views of scene {job.name} have them"
                )
            if labels is None:
                return Status.KEPT if dataset.edited(image.stem) else Status.UNCHANGED
            return (
                Status.LABELLED if dataset.write_machine_labels(image.stem, labels[image.name], origin) else Status.KEPT
            )

        outcomes = [
            attempt(dataset, shot.job.image, partial(write, shot.job.image), preview=preview) for shot in job.shots
        ]
        if labels is not None:
            with dataset.lock:
                finish_correction(dataset)
                if (now := SceneCubes.load(path)) != record:  # a cube was corrected meanwhile
                    project_cubes(dataset, now)
                elif not any(outcome.image.name in faults for outcome in outcomes):
                    record.model_copy(update={"inputs": inputs}).save(path)
        return outcomes, record.findings

    def _take_in(self, job: SceneJob) -> tuple[dict[str, str], dict[str, list[Prompt]], dict[str, WoodenCubeError]]:
        """Add the scene and its images to the dataset. Returns digests, prompts and faults by the image's name."""
        digests, prompts, faults = {}, {}, {}
        copy = self._dataset.root / "scenes" / f"{job.name}.json"
        held = SceneRecord.load(copy) if copy.exists() else None
        shared = {frame.image for frame in job.scene.frames} & {frame.image for frame in (held or job.scene).frames}
        if not shared:
            raise WoodenCubeError(f"{copy} is another scene of the same name; rename the new one.")
        for shot in job.shots:
            image, camera = shot.job.image, shot.view.camera
            try:
                if (size := image_size(image)) != (camera.width, camera.height):
                    raise WoodenCubeError(
                        f"{image} is {size[0]} x {size[1]}, but its calibration is for {camera.width} x {camera.height}"
                    )
                if shot.job.prompts:
                    prompts[image.name] = prompts_in(shot.job.prompts, image)
                elif drawn := self._drawn_in(image):
                    prompts[image.name] = drawn
                digests[image.name] = file_digest(image)
                self._dataset.add_image(image, digests[image.name])
            except (WoodenCubeError, PermissionError, FileNotFoundError) as error:
                faults[image.name] = WoodenCubeError(str(error))

        # If the dataset refused the images as those of another recording, it keeps that recording's poses too.
        # In place there is nothing to copy, and a recording that is still running may have added to the file.
        in_place = job.folder.resolve() == copy.parent.resolve()
        if not in_place and held != job.scene and shared & (digests.keys() - faults.keys()):
            job.scene.save(copy)
        return digests, prompts, faults

    def _drawn_in(self, image: Path) -> list[Prompt]:
        """The labels that a person has made in a view serve as its prompts."""
        labels = self._dataset.labels(image.stem) if self._dataset.edited(image.stem) else None
        own = (label for label in labels or () if label.cube is None and not is_unnamed(label.name))
        return [Prompt(label.name, tuple(envelope(label.quad).tolist())) for label in own]

    def _solve(
        self, job: SceneJob, prompts: dict[str, list[Prompt]], faults: dict[str, WoodenCubeError]
    ) -> tuple[SceneCubes | None, dict[str, list[Label]]]:
        def read(image: Path) -> Rgb:
            try:
                return read_image(image)
            except WoodenCubeError as error:
                faults[image.name] = error
                raise

        while True:
            shots, known = [shot for shot in job.shots if shot.job.image.name not in faults], len(faults)
            if not (runs := stations_of(shots)):
                return None, {}
            views = {shot.job.image.name: shot.view for shot in shots}
            hints = Hints({name: each for name, each in prompts.items() if name in views}, views, job.placed)
            stations = [Station(run[0].view, partial(read, run[0].job.image)) for run in runs]
            try:
                solution = solve(stations, job.scene.cube_edge_mm, job.scene.board_z_mm, hints.seeds)
                break
            except WoodenCubeError:  # go on without the image that could not be read
                if len(faults) == known:
                    raise
        if solution is None:
            return None, {}
        names = [[shot.job.image.name for shot in run] for run in runs]
        record = record_of(solution, names, job.scene.cube_edge_mm, job.scene.board_z_mm)
        given = {shot.job.image.name for shot in shots if shot.job.prompts}
        unmatched = {name: left for name, left in hints.name(record).items() if name in given}
        if sum(map(len, unmatched.values())) > sum(len(prompts[name]) for name in given) / 2:
            return None, {}  # what was prompted is not cubes
        with self._dataset.lock:
            finish_correction(self._dataset)
            path = cubes_path(self._dataset.root, job.name)
            if path.exists():
                _carry_over(SceneCubes.load(path), record)
            self._grouper.group(record)
            for name, left in unmatched.items():
                record.findings.append(f"{_NO_CUBE}: {', '.join(prompt.name for prompt in left[:5])} in {name}")
            record.save(path)
        labels = {solved.image: record.labels(solved) for solved in record.views}
        for shot in shots:
            if left := unmatched.get(shot.job.image.name, []):
                labels[shot.job.image.name] += [
                    replace(label, doubt=max(label.doubt, 0.7), reasons=(_NO_CUBE, *label.reasons))
                    for label in self._annotator.label(read_image(shot.job.image), left)
                ]
        return record, labels


def _carry_over(old: SceneCubes, new: SceneCubes) -> None:
    """Keep each cube's index, even if it is no longer found, its class, and what a person said of it."""
    found, order = list(new.cubes), dict[int, int]()
    places = np.array([(cube.x_mm, cube.y_mm, cube.z_mm) for cube in found])
    new.cubes = []
    for index, before in enumerate(old.cubes):
        distances = np.linalg.norm(places - (before.x_mm, before.y_mm, before.z_mm), axis=1)
        if distances.min() > new.cube_edge_mm / 2 or (nearest := int(distances.argmin())) in order:
            new.cubes.append(
                before.model_copy(update={"gone": before.named_by != "person" and not before.placed_by_person})
            )
            continue
        cube, order[nearest] = found[nearest], index
        if before.named_by == "person" or not cube.name:
            cube.name, cube.named_by, cube.name_doubts = before.name, before.named_by, before.name_doubts
        if before.placed_by_person:
            cube.x_mm, cube.y_mm, cube.yaw_deg = before.x_mm, before.y_mm, before.yaw_deg
            cube.placed_by_person, cube.pose_doubts = True, {}
        new.cubes.append(cube)
    for index, cube in enumerate(found):
        if index not in order:
            order[index] = len(new.cubes)
            new.cubes.append(cube)
    corrected = {
        view.image: {cube: each for cube, each in view.dissents.items() if not each.doubts} for view in old.views
    }
    for view in new.views:
        view.dissents = {order[cube]: each for cube, each in view.dissents.items()} | corrected.get(view.image, {})
