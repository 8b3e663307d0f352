"""Label a whole scene into a dataset. A scene is the unit that the command resumes from."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from importlib.metadata import version

from woodencube.cs_sam.annotator import Annotator
from woodencube.cs_sam.multiview.group.grouping import Grouper
from woodencube.cs_sam.multiview.group.naming import name_from_hints
from woodencube.cs_sam.multiview.solver import UnsolvedScene, Viewpoint, solve
from woodencube.cs_sam.pipeline.batch import Job, Labeller, Outcome, Status, attempt, model_name
from woodencube.cs_sam.pipeline.intake import Intake
from woodencube.cs_sam.pipeline.scene_jobs import SceneJob, viewpoints_of
from woodencube.cs_sam.pipeline.storing import store_solution
from woodencube.dataset.files import text_digest
from woodencube.dataset.reasons import Reason
from woodencube.dataset.records import LabelRecord, Origin
from woodencube.dataset.scenes.action import acting
from woodencube.dataset.scenes.edited import read_scene
from woodencube.dataset.scenes.solutions import SceneSolution
from woodencube.dataset.scenes.unfitted import findings_of
from woodencube.dataset.store import Dataset, label_name
from woodencube.geometry.errors import ModelError, WoodenCubeError
from woodencube.geometry.poses import Xyzabc

_NO_PART_DOUBT = 0.7
_LEAST_STRAY_PROMPTS = 3  # fewer may be slips, or parts that were missed, and do not speak against a whole scene


@dataclass(frozen=True)
class SceneOutcome:
    """What became of a scene's images, and how far its views show the camera's calibration to be off."""

    name: str
    images: list[Outcome]
    mount_correction: Xyzabc | None = None


class SceneLabeller:
    """Labels scenes, and gives each finding to ``report`` at once. SAM is loaded when first needed."""

    def __init__(self, annotator: Annotator, dataset: Dataset, report: Callable[[str], None]) -> None:
        self._annotator, self._dataset, self._report = annotator, dataset, report
        self._grouper, self._single = Grouper(dataset.root), Labeller(annotator, dataset)

    def do(self, job: SceneJob, *, preview: bool = False) -> SceneOutcome:
        """Bring a scene's labels up to date. A fault in an image's files fails that image alone."""
        dataset, background = self._dataset, ThreadPoolExecutor(1)
        earlier, complete = self._earlier(job)
        try:
            intake = Intake(dataset, job, background)
            if earlier and complete:
                intake.wait()
                if earlier.inputs == self._origin(job, intake).inputs:
                    intake.store_poses()
                    return self._outcome(job, intake, Status.UNCHANGED, {}, preview)
            solution = self._solve(job, intake)
            self._name(job, intake, solution)
        except UnsolvedScene as cause:
            self._report(f"Scene {job.name}: not solved: {cause}")
            # The poses that go with the earlier solution stay, as long as its images do.
            if not earlier or any(intake.digests.get(e.image, e.image_digest) != e.image_digest for e in earlier.views):
                intake.store_poses()
            return SceneOutcome(job.name, [self._do_alone(shot.job, intake, preview) for shot in job.shots])
        finally:
            background.shutdown(cancel_futures=True)

        origin, prompted = self._origin(job, intake), {shot.job.stem for shot in job.shots if shot.job.prompts}
        solution.inputs = "" if intake.faults else origin.inputs
        for solved in solution.views:
            solved.image_digest = intake.digests[solved.image]
        with dataset.transaction():
            intake.store_poses()
            faults = store_solution(dataset, job.name, solution, origin, self._grouper, prompted)
            for shot in intake.sound_shots:
                if all(solved.image != shot.job.name for solved in solution.views):
                    dataset.drop_machine_labels(shot.job.stem)
        return self._outcome(job, intake, Status.LABELLED, faults, preview)

    def _earlier(self, job: SceneJob) -> tuple[SceneSolution | None, bool]:
        """The scene's solution, and whether all its views have their labels from it.

        What other tools have changed in the label files is stored as edits first, before any image is replaced.
        """
        with acting(self._dataset) as action:
            scene, files = action.scene(job.name), self._dataset.files
            for stem in (shot.job.stem for shot in job.shots if files.exists(label_name(shot.job.stem))):
                with suppress(WoodenCubeError):  # it is reported when the image is done
                    action.of(stem)
            if not (scene and scene.solution):
                return None, False
            return scene.solution, all(
                e.stem in scene.records and files.exists(label_name(e.stem)) for e in scene.solution.views
            )

    def _origin(self, job: SceneJob, intake: Intake) -> Origin:
        settings = self._annotator.settings
        recipe = version("woodencube"), settings.shape, str(settings.model)
        inputs = text_digest(repr((recipe, job.scene, intake.digests, intake.prompts, intake.drawn, job.placed)))
        return Origin(method="scene", model=model_name(settings), shape=settings.shape, inputs=inputs)

    def _solve(self, job: SceneJob, intake: Intake) -> SceneSolution:
        """If an image turns out to be unreadable or is refused, the scene is solved again without it."""
        while shots := intake.sound_shots:
            viewpoints = []
            for burst in viewpoints_of(shots):
                images = [shot.job.name for shot in burst]
                prompts = [prompt for image in images for prompt in intake.prompts_of(image)]
                viewpoints.append(Viewpoint(burst[0].view, partial(intake.read, burst[0].job), images, prompts))
            try:
                solution = solve(
                    viewpoints,
                    lambda: self._annotator.segmenter,
                    cube_edge_mm=job.scene.cube_edge_mm,
                    board_z_mm=job.scene.board_z_mm,
                    placed=job.placed,
                    poses_from=job.scene.poses_from,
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

    def _name(self, job: SceneJob, intake: Intake, solution: SceneSolution) -> None:
        """Name the parts from the prompts, and label those prompts that are on no part."""
        strays, jobs = name_from_hints(solution, intake.prompts, job.placed), {e.job.name: e.job for e in job.shots}
        astray = sum(map(len, strays.values()))
        prompts = sum(len(intake.prompts.get(shot.job.name, ())) for shot in intake.sound_shots)
        if astray >= _LEAST_STRAY_PROMPTS and astray > prompts / 2:
            raise UnsolvedScene(f"{astray} of its {prompts} prompts are on no part that the views agree on")
        for solved in (each for each in solution.views if each.image in strays):
            names = ", ".join(prompt.name for prompt in strays[solved.image][:5])
            solution.findings.append(f"{Reason.NO_PART}: {names} in {solved.image}")
            labels = self._annotator.label(intake.read(jobs[solved.image]), strays[solved.image])
            doubted = (
                replace(each, doubt=max(each.doubt, _NO_PART_DOUBT), reasons=(Reason.NO_PART, *each.reasons))
                for each in labels
            )
            solved.strays = [LabelRecord.of(label, decimals=2) for label in doubted]

    def _outcome(
        self, job: SceneJob, intake: Intake, status: Status, faults: dict[str, WoodenCubeError], preview: bool
    ) -> SceneOutcome:
        """``faults`` are those of label files, by stem."""
        dataset, scene = self._dataset, read_scene(self._dataset, job.name)
        for finding in findings_of(scene.solution):
            self._report(f"Scene {job.name}: {finding}")

        def status_of(own: Job) -> Status:
            if fault := intake.faults.get(own.name) or faults.get(own.stem):
                raise fault
            if own.stem not in scene.views:
                lead = (
                    f"{own.name}: the image is covered" if job.scene.handheld else f"{own.image}: {Reason.WRONG_POSE}"
                )
                raise WoodenCubeError(
                    f"{lead}, or is too dark or blurred: "
                    f"it does not show the parts where the other views of scene {job.name} have them"
                )
            if dataset.edited(own.stem):
                return Status.EDITED if status is Status.LABELLED else Status.KEPT
            return status

        images = [
            attempt(dataset, dataset.images_dir / shot.job.name, partial(status_of, shot.job), preview=preview)
            for shot in job.shots
        ]
        return SceneOutcome(job.name, images, scene.solution.mount_correction)

    def _do_alone(self, job: Job, intake: Intake, preview: bool) -> Outcome:
        """An image of an unsolved scene keeps an earlier solution's labels, or else is labelled from its prompts."""
        dataset, fault = self._dataset, intake.faults.get(job.name)

        def work() -> Status:
            origin = dataset.current_origin(job.stem)
            earlier = bool(origin and origin.method == "scene")
            if fault and (earlier or not job.prompts):
                raise fault
            if earlier:
                return Status.EARLIER
            if (status := self._single.update(job)) is Status.KEPT or job.prompts:
                return status
            return Status.EARLIER if origin else Status.UNSOLVED

        return attempt(dataset, dataset.images_dir / job.name, work, preview=preview)
