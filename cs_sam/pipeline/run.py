"""The whole of ``cube-annotate run``, as one call."""

import dataclasses
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from woodencube.cs_sam.alike.finder import place_round
from woodencube.cs_sam.annotator import Annotator
from woodencube.cs_sam.pipeline.batch import Job, Labeller, Outcome, Status, attempt, plan_run
from woodencube.cs_sam.pipeline.examples import Examples
from woodencube.cs_sam.pipeline.intake import gives_classes, has_dismissals
from woodencube.cs_sam.pipeline.labeller import SceneLabeller, SceneOutcome
from woodencube.cs_sam.pipeline.placement import place_images
from woodencube.cs_sam.pipeline.scene_jobs import SceneJob, plan_scenes
from woodencube.cs_sam.pipeline.storing import spread_classes
from woodencube.cs_sam.pipeline.workers import Team
from woodencube.dataset.classes.aligning import align_headings
from woodencube.dataset.scenes.recorded import SceneRecord, read_scenes
from woodencube.dataset.store import Dataset
from woodencube.geometry.arrays import Floats
from woodencube.geometry.errors import WoodenCubeError
from woodencube.geometry.poses import Xyzabc

_UNDONE = (Status.FAILED, Status.UNSOLVED, Status.EARLIER)


class MissingInput(WoodenCubeError):
    """There is too little to go on."""


@dataclass(frozen=True)
class Labelled:
    """What the command did. Under torchrun, every process gets that of all."""

    dataset: Dataset
    images: list[Outcome]
    refusals: list[str]
    """Why some files were not taken at all."""
    scenes: dict[str, SceneRecord]
    mount_corrections: dict[str, Xyzabc | None]
    """By scene: the true camera in the calibrated camera's frame, if its views show that the calibration is off."""

    @property
    def faults(self) -> int:
        """How many images could not be done."""
        return len(self.refusals) + sum(each.status in _UNDONE for each in self.images)


def label_images(
    images: str | Path,
    out: str | Path | None = None,
    *,
    prompts: str | Path | None = None,
    unsure: Mapping[Path, Sequence[Floats]] | None = None,
    scenes: str | Path | None = None,
    placed: str | Path | None = None,
    annotator: Annotator | None = None,
    format_name: str | None = None,
    classes: Sequence[str] = (),
    replace: Sequence[str] = (),
    find_alike: bool = False,
    preview: bool = False,
    report: Callable[[str], None] = lambda finding: None,
    progress: Callable[[Sequence[Job | SceneJob]], Iterable[Job | SceneJob]] = iter,
    search_progress: Callable[[Sequence[Job]], Iterable[object]] = iter,
) -> Labelled:
    """Label a folder, a dataset or one image into the dataset ``out``. The arguments are those of the command.

    If a detector made the prompts, ``unsure`` has for each image the boxes that it was too unsure of to prompt.
    ``report`` is given each finding and each fault as it turns up. A fault in an image's files fails that image alone.
    """
    images, annotator, team = Path(images), annotator or Annotator(), Team.from_environment()
    if any((images / "scenes").glob("*.json")):
        scenes, out = scenes or images / "scenes", out or (images if (images / "images").is_dir() else None)
    if annotator.settings.method == "paper" or annotator.settings.shape == "any":
        scenes = None
    if not scenes and (placed or not prompts):
        needed = "--placed needs poses" if placed else "Give --prompts, or poses"
        raise MissingInput(f"{needed}: a recorded dataset or --scenes. --method paper and --shape any use none.")
    if find_alike and not prompts:
        raise MissingInput("--find-alike needs --prompts, as its examples.")
    if not out:
        raise MissingInput("Give --out, the dataset to write.")

    dataset, recorded = Dataset(out), read_scenes(Path(scenes)) if scenes else {}
    plan = plan_run(images, Path(prompts) if prompts else None, dataset, format_name, classes)
    alone, notes = place_images(plan.jobs, dataset, recorded, replace)
    if unsure is not None:
        alone = [dataclasses.replace(job, unsure=tuple(map(place_round, unsure.get(job.image, ())))) for job in alone]
    scene_jobs = list[SceneJob]()
    if scenes:
        scene_jobs, alone, more = plan_scenes(alone, dataset, Path(scenes), recorded, Path(placed) if placed else None)
        notes += more
    for message in plan.refusals + plan.notes + notes if team.leads else ():
        report(message)

    # The scenes that give classes come first, so that the parts of the others can take those classes.
    first = {job.name for job in scene_jobs if gives_classes(dataset, job) or has_dismissals(dataset, job)}
    jobs: list[Job | SceneJob] = [*scene_jobs, *alone]
    examples = None
    if find_alike and alone:
        examples = Examples(annotator, plan.jobs)
        if not all(dataset.label_path(job.stem).exists() for job in alone):
            examples.prepare(search_progress)
    labeller = Labeller(annotator, dataset, examples)
    scene_labeller, results = SceneLabeller(annotator, dataset, report), []
    jobs = sorted(team.share(jobs), key=lambda job: not (isinstance(job, SceneJob) and job.name in first))
    with closing(labeller.do_all([job for job in jobs if isinstance(job, Job)], preview=preview)) as singles:
        for job in progress(jobs):
            if isinstance(job, SceneJob):
                results.append(scene_labeller.do(job, preview=preview))
            else:
                results.append(SceneOutcome("", [next(singles)]))
            for message in filter(None, (outcome.message for outcome in results[-1].images)):
                report(message)
    results = team.gather(results)

    renamed = spread_classes(dataset) | align_headings(dataset) if scene_jobs and team.leads else set()
    outcomes = [
        attempt(dataset, each.image, partial(Status, each.status), preview=preview)
        if each.image.stem in renamed and each.status is not Status.FAILED
        else each
        for result in results
        for each in result.images
    ]
    corrections = {each.name: each.mount_correction for each in results if each.name}
    return Labelled(dataset, outcomes, plan.refusals, {job.name: job.scene for job in scene_jobs}, corrections)
