"""Label a whole scene into a dataset. A scene is the unit that a run resumes from."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from importlib.metadata import version
from pathlib import Path

from woodencube.cs_sam.annotator import Annotator
from woodencube.cs_sam.multiview.group.grouping import Grouper
from woodencube.cs_sam.multiview.group.naming import name_from_hints
from woodencube.cs_sam.multiview.solver import UnsolvedScene, Viewpoint, solve
from woodencube.cs_sam.pipeline.batch import Labeller, Outcome, Status, attempt, model_name
from woodencube.cs_sam.pipeline.carry_over import carry_over
from woodencube.cs_sam.pipeline.intake import Intake
from woodencube.cs_sam.pipeline.scene_jobs import SceneJob, Shot, stations_of
from woodencube.cs_sam.prompts import Prompt
from woodencube.dataset.corrections import (
    Correction,
    finish_correction,
    make_correction,
    name_placeholders,
    project_parts,
)
from woodencube.dataset.files import text_digest
from woodencube.dataset.labels import Label
from woodencube.dataset.records import Origin
from woodencube.dataset.scenes.projection import Projection
from woodencube.dataset.scenes.solutions import SceneSolution, is_unnamed, solution_path, solved_scenes
from woodencube.dataset.scenes.unfitted import findings_of, mark_unfitted
from woodencube.dataset.store import Dataset
from woodencube.geometry.errors import ModelError, WoodenCubeError
from woodencube.geometry.poses import Xyzabc

_NO_PART = "the other views show no part here, so this label stands in this view alone"
_NO_PART_DOUBT = 0.7
_LEAST_STRAY_PROMPTS = 3  # fewer may be slips, or parts that were missed, and do not speak against a whole scene

Prompts = dict[str, list[Prompt]]
"""By the image's name."""


@dataclass(frozen=True)
class SceneOutcome:
    """What became of a scene's images, and how far its views show the camera's calibration to be off."""

    name: str
    images: list[Outcome]
    mount_correction: Xyzabc | None = None


class SceneLabeller:
    """Does the scenes of one run, and gives each finding to ``report`` at once. SAM is loaded when first needed."""

    def __init__(self, annotator: Annotator, dataset: Dataset, report: Callable[[str], None]) -> None:
        self._annotator, self._dataset, self._report = annotator, dataset, report
        self._grouper, self._single = Grouper(dataset.root), Labeller(annotator, dataset)

    def do(self, job: SceneJob, *, preview: bool = False) -> SceneOutcome:
        """Bring a scene's labels up to date. A fault in an image's files fails that image alone."""
        path, background = solution_path(self._dataset.root, job.name), ThreadPoolExecutor(1)
        finish_correction(self._dataset)
        earlier = SceneSolution.load(path) if path.exists() else None
        try:
            intake = Intake(self._dataset, job, background)
            if earlier and self._is_current(earlier, job, intake):
                intake.store_poses()
                return self._store(job, intake, earlier, None, preview)
            solution = self._solve(job, intake)
            strays = self._name(job, intake, solution)
        except UnsolvedScene as cause:
            self._report(f"Scene {job.name}: not solved: {cause}")
            if not earlier:  # otherwise the poses that go with the earlier solution stay
                intake.store_poses()
            return SceneOutcome(job.name, [self._do_alone(shot, intake, preview) for shot in job.shots])
        finally:
            background.shutdown(cancel_futures=True)

        intake.store_poses()
        with self._dataset.lock:
            finish_correction(self._dataset)
            if path.exists():
                carry_over(SceneSolution.load(path), solution)
            self._grouper.group(solution)
            solution.save(path)
        return self._store(job, intake, solution, strays, preview)

    def spread_classes(self) -> set[str]:
        """Give unnamed parts of any scene the classes that were named after they were grouped.

        Returns the stems of the images whose labels changed.
        """
        dataset, stems = self._dataset, set[str]()
        grouper = Grouper(dataset.root)  # one of its own, since the placeholders that it gives here are not kept
        for scene in solved_scenes(dataset.root):
            with dataset.lock:
                finish_correction(dataset)
                solution = SceneSolution.load(solution_path(dataset.root, scene))
                waiting = [
                    i for i, p in enumerate(solution.parts) if is_unnamed(p.name) and not (p.dismissed or p.gone)
                ]
                if not waiting:
                    continue
                trial = solution.model_copy(deep=True)
                for index in waiting:
                    trial.parts[index].name = ""
                grouper.group(trial)
                if named := [index for index in waiting if not is_unnamed(trial.parts[index].name)]:
                    for index in named:
                        solution.parts[index] = trial.parts[index]
                    make_correction(dataset, Correction(scenes={scene: solution}))
                    stems |= {solved.stem for solved in solution.views}
        return stems

    def _origin(self, job: SceneJob, intake: Intake) -> Origin:
        settings = self._annotator.settings
        recipe = version("woodencube"), settings.shape, str(settings.model)
        inputs = text_digest(repr((recipe, job.scene, intake.digests, intake.prompts, job.placed)))
        return Origin(method="scene", model=model_name(settings), shape=settings.shape, inputs=inputs)

    def _is_current(self, solution: SceneSolution, job: SceneJob, intake: Intake) -> bool:
        intake.wait()
        dataset, origin = self._dataset, self._origin(job, intake)
        done = (dataset.current_origin(each.stem) == origin or dataset.edited(each.stem) for each in solution.views)
        return solution.inputs == origin.inputs and all(done)

    def _solve(self, job: SceneJob, intake: Intake) -> SceneSolution:
        """If an image turns out to be unreadable or is refused, the scene is solved again without it."""
        while shots := intake.sound_shots:
            stations = []
            for run in stations_of(shots):
                images = [shot.job.image.name for shot in run]
                prompts = [prompt for image in images for prompt in intake.prompts.get(image, ())]
                stations.append(Viewpoint(run[0].view, partial(intake.read, run[0].job.image), images, prompts))
            try:
                solution = solve(
                    stations,
                    lambda: self._annotator.segmenter,
                    cube_edge_mm=job.scene.cube_edge_mm,
                    board_z_mm=job.scene.board_z_mm,
                    placed=job.placed,
                )
            except WoodenCubeError as error:
                intake.wait()
                if isinstance(error, ModelError) or len(intake.sound_shots) == len(shots):
                    raise
                continue
            intake.wait()
            if len(intake.sound_shots) == len(shots):
                return solution
        raise UnsolvedScene(f"none of its images can be used. The first: {next(iter(intake.faults.values()))}")

    def _name(self, job: SceneJob, intake: Intake, solution: SceneSolution) -> Prompts:
        """Returns the prompts of prompt files that are on no part."""
        given = {shot.job.image.name for shot in intake.sound_shots if shot.job.prompts}
        unmatched = name_from_hints(solution, intake.prompts, job.placed)
        strays = {image: left for image, left in unmatched.items() if image in given}
        astray, prompts = sum(map(len, strays.values())), sum(len(intake.prompts[image]) for image in given)
        if astray >= _LEAST_STRAY_PROMPTS and astray > prompts / 2:
            raise UnsolvedScene(f"{astray} of its {prompts} prompts are on no part that the views agree on")
        for image, left in strays.items():
            solution.findings.append(f"{_NO_PART}: {', '.join(prompt.name for prompt in left[:5])} in {image}")
        return strays

    def _store(
        self, job: SceneJob, intake: Intake, solution: SceneSolution, strays: Prompts | None, preview: bool
    ) -> SceneOutcome:
        """Write each image's labels. If ``strays`` is None, they are up to date and are only counted."""
        dataset, origin, views = self._dataset, self._origin(job, intake), {each.image: each for each in solution.views}
        projection = Projection(solution)
        for finding in findings_of(solution):
            self._report(f"Scene {job.name}: {finding}")

        def write(image: Path) -> Status:
            if image.name in intake.faults:
                raise intake.faults[image.name]
            if not (solved := views.get(image.name)):
                dataset.drop_machine_labels(image.stem)
                raise WoodenCubeError(
                    f"{image}: the image has the wrong pose, or is too dark or blurred: "
                    f"it does not show the parts where the other views of scene {job.name} have them"
                )
            if strays is None:
                return Status.KEPT if dataset.edited(image.stem) else Status.UNCHANGED
            labels = projection.labels(solved) + self._stray_labels(intake, image, strays.get(image.name, []))
            mark_unfitted(dataset, image.stem, projection.unfitted(solved), labels)
            if dataset.write_machine_labels(image.stem, labels, origin):
                return Status.LABELLED
            name_placeholders(dataset, image.stem, labels)
            return Status.KEPT

        images = [attempt(dataset, e.job.image, partial(write, e.job.image), preview=preview) for e in job.shots]
        if strays is not None:
            with dataset.lock:
                finish_correction(dataset)
                now = SceneSolution.load(path := solution_path(dataset.root, job.name))
                if now.model_dump_json() != solution.model_dump_json():  # a part was corrected meanwhile
                    project_parts(dataset, now)
                elif not intake.faults:
                    solution.model_copy(update={"inputs": origin.inputs}).save(path)
        return SceneOutcome(job.name, images, solution.mount_correction)

    def _stray_labels(self, intake: Intake, image: Path, prompts: list[Prompt]) -> list[Label]:
        return [
            replace(label, doubt=max(label.doubt, _NO_PART_DOUBT), reasons=(_NO_PART, *label.reasons))
            for label in (self._annotator.label(intake.read(image), prompts) if prompts else ())
        ]

    def _do_alone(self, shot: Shot, intake: Intake, preview: bool) -> Outcome:
        """An image of an unsolved scene keeps an earlier solution's labels, or else is labelled from its prompts."""
        dataset, image = self._dataset, shot.job.image
        fault = intake.faults.get(image.name)

        def work() -> Status:
            origin = dataset.current_origin(image.stem)
            earlier = bool(origin and origin.method == "scene")
            if fault and (earlier or not shot.job.prompts):
                raise fault
            if earlier:
                return Status.EARLIER
            if (status := self._single.update(shot.job)) is not Status.NO_PROMPTS:
                return status
            return Status.EARLIER if origin else Status.UNSOLVED

        return attempt(dataset, image, work, preview=preview)
