"""``cube-annotate``. Each command imports what it needs, so that ``--help`` is quick."""

from collections import Counter
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import click

from woodencube.cli.console import Commands, count, say, say_next, some, warn, with_progress
from woodencube.cli.options import (
    FILE,
    FILE_OR_FOLDER,
    FOLDER,
    NEW_FOLDER,
    classes_option,
    device_option,
    format_option,
    sam_option,
)
from woodencube.cli.review import review

_DEMO_SEEDS = (3, 11, 14)


@click.group(cls=Commands)
@click.version_option(package_name="woodencube")
def main() -> None:
    """Turn box prompts into oriented DOTA labels."""


main.add_command(review)


@main.command()
@click.argument("images", type=FILE_OR_FOLDER)
@click.option(
    "--prompts",
    type=FILE_OR_FOLDER,
    help="Boxes round the objects: a folder of label files, or one file, in any format that can be imported. "
    "Or a detector that finds them: a run of cube-train. With poses they are optional, and may cover any of the views.",
)
@click.option("--out", type=NEW_FOLDER, help="The dataset to write.  [default: IMAGES, if it is a recorded dataset]")
@click.option(
    "--scenes", type=FOLDER, help="A folder of scene files with the camera's poses.  [default: IMAGES/scenes]"
)
@click.option("--placed", type=FILE, help="A CSV of class, X, Y, Z, A for parts that the arm placed or touched.")
@format_option
@classes_option
@click.option(
    "--method",
    type=click.Choice(["ours", "paper"]),
    default="ours",
    show_default=True,
    help="Top faces snapped to the image's edges, or CS-SAM as published.",
)
@click.option(
    "--shape",
    type=click.Choice(["auto", "cube", "any"]),
    default="auto",
    show_default=True,
    help="Fit a cube's top face, a tight rectangle, or whichever the evidence favours.",
)
@sam_option
@device_option
@click.option("--preview", is_flag=True, help="Also draw the labels, and a contact sheet with the worst first.")
def run(
    images: Path,
    prompts: Path | None,
    out: Path | None,
    scenes: Path | None,
    placed: Path | None,
    format_name: str | None,
    classes: str | None,
    preview: bool,
    **settings: Any,
) -> None:
    """Label IMAGES: a folder, a dataset or one image.

    Where the camera's poses are known, the parts of each scene are found once and labelled in all its views.
    A rerun does only what has changed, and never replaces labels that a person has edited.
    Under torchrun, the processes share the work.
    """
    from woodencube.cli.annotate_reports import say_groups, say_mount
    from woodencube.cs_sam import Annotator
    from woodencube.cs_sam.pipeline.batch import Job, Labeller, Status, attempt, plan_run
    from woodencube.cs_sam.pipeline.intake import gives_classes
    from woodencube.cs_sam.pipeline.labeller import SceneLabeller, SceneOutcome
    from woodencube.cs_sam.pipeline.scene_jobs import SceneJob, plan_scenes
    from woodencube.cs_sam.pipeline.workers import Team
    from woodencube.dataset import Dataset
    from woodencube.dataset.exchange.formats.classes import parse_classes
    from woodencube.detection.runs import is_detector

    annotator = Annotator(**{name: value for name, value in settings.items() if value})
    if any((images / "scenes").glob("*.json")):
        scenes, out = scenes or images / "scenes", out or (images if (images / "images").is_dir() else None)
    if annotator.settings.method == "paper" or annotator.settings.shape == "any":
        scenes = None
    if not scenes and (placed or not prompts):
        needed = "--placed needs poses" if placed else "Give --prompts, or poses"
        raise click.UsageError(f"{needed}: a recorded dataset or --scenes. --method paper and --shape any use none.")
    if not out:
        raise click.UsageError("Give --out, the dataset to write.")

    team, dataset = Team.from_environment(), Dataset(out)
    if prompts and is_detector(prompts):
        prompts = _detected_prompts(prompts, images, settings["device"], shown=team.leads)
    plan = plan_run(images, prompts, dataset, format_name, parse_classes(classes))
    scene_jobs, alone, notes = plan_scenes(plan.jobs, scenes, placed) if scenes else ([], plan.jobs, [])
    if team.leads:
        for message in plan.refusals + plan.notes + notes:
            warn(message)
        if unused := plan.unused_prompts:
            warn(f"No image for {count(len(unused), 'prompt file')}: {some(unused)}")
    labeller, scene_labeller = Labeller(annotator, dataset), SceneLabeller(annotator, dataset, warn)
    # The scenes that give classes come first, so that the parts of the others can take those classes.
    prompted = {job.name for job in scene_jobs if gives_classes(dataset, job)}
    jobs: list[Job | SceneJob] = [*scene_jobs, *alone]
    own = sorted(team.share(jobs), key=lambda job: not (isinstance(job, SceneJob) and job.name in prompted))
    results = []
    for job in with_progress(own, "Labelling", shown=team.leads):
        if isinstance(job, SceneJob):
            result = scene_labeller.do(job, preview=preview)
        else:
            result = SceneOutcome("", [labeller.do(job, preview=preview)])
        for message in filter(None, (outcome.message for outcome in result.images)):
            warn(message)
        results.append(result)
    results = team.gather(results)
    if not team.leads:
        return

    renamed = scene_labeller.spread_classes() if prompted else set()
    outcomes = [
        attempt(dataset, each.image, partial(Status, each.status), preview=preview)
        if each.image.stem in renamed and each.status is not Status.FAILED
        else each
        for result in results
        for each in result.images
    ]
    say_mount(out, {job.name: job.scene for job in scene_jobs}, {each.name: each.mount_correction for each in results})
    for status, number in Counter(outcome.status for outcome in outcomes).items():
        names = [outcome.image.name for outcome in outcomes if outcome.status is status]
        routine = status in (Status.LABELLED, Status.UNCHANGED)
        say(f"{count(number, 'image')} {status.value}{'' if routine else f': {some(names)}'}")
    doubted = sum(outcome.doubted for outcome in outcomes)
    say(f"{count(sum(outcome.labels for outcome in outcomes), 'label')}, {doubted} doubted")
    if marked := [outcome.image.name for outcome in outcomes if outcome.unfitted]:
        say(f"{count(len(marked), 'image')} marked for review, since a part may be missing: {some(marked)}")
    say(f"Labels:  {dataset.labels_dir}")
    if preview:
        from woodencube.dataset.plots.preview import write_contact_sheet

        if sheet := write_contact_sheet(
            dataset, [dataset.images_dir / each.image.name for each in outcomes if each.labels]
        ):
            say(f"Picture: {sheet} (worst first; whole images are in {out / 'preview'})")
    elif doubted:
        say("Run again with --preview to see the doubted ones.")
    if not (scenes and say_groups(out, draw=preview)):
        say_next("cube-annotate", "review", out)
    undone = (Status.FAILED, Status.UNSOLVED, Status.EARLIER)
    if faults := len(plan.refusals) + sum(outcome.status in undone for outcome in outcomes):
        raise click.ClickException(f"{count(faults, 'image')} could not be done; see above. A rerun does only those.")


def _detected_prompts(run: Path, images: Path, device: str | None, shown: bool) -> Path:
    """A folder of prompt files, which lasts as long as the command."""
    from woodencube.dataset.images import images_in
    from woodencube.detection import Detector
    from woodencube.detection.runtime.folder import write_prompts

    folder = Path(click.get_current_context().with_resource(TemporaryDirectory()))
    paths = with_progress(list(images_in(images).files.values()), "Detecting", shown=shown)
    if not write_prompts(Detector.load(run, device), paths, folder):
        raise click.ClickException(f"{run} finds nothing in {images}. Label some of them by hand, and train on those.")
    return folder


@main.command()
@click.argument("dataset", type=FOLDER)
@click.argument("names", nargs=-1, metavar="[GROUP=CLASS]...")
@click.option(
    "--dismiss",
    multiple=True,
    metavar="GROUP",
    help="Label none of this group's parts, now or in later scenes. Naming the group brings it back. May be repeated.",
)
def name(dataset: Path, names: tuple[str, ...], dismiss: tuple[str, ...]) -> None:
    """Name groups of parts in every scene and view, such as unnamed-1=Cross. With no names, draw the groups."""
    from woodencube.cli.annotate_reports import say_groups, say_naming
    from woodencube.dataset import Dataset
    from woodencube.dataset.corrections import finish_correction, naming
    from woodencube.dataset.scenes.solutions import solved_scenes

    if not all("=" in pair for pair in names):
        raise click.UsageError("Write each name as GROUP=CLASS, such as unnamed-1=Cross.")
    if not solved_scenes(dataset):
        raise click.ClickException(
            f"{dataset} has no scenes that cube-annotate run has labelled. Rename other labels in cube-annotate review."
        )
    pairs, store = dict(pair.split("=", 1) for pair in names), Dataset(dataset)
    if pairs or dismiss:
        with naming(store, pairs, dismiss) as done:
            say_naming(store, done)
            waiting = say_groups(dataset, draw=True, with_dismissed=True)
    else:
        finish_correction(store)
        waiting = say_groups(dataset, draw=True, with_dismissed=True)
    if not waiting:
        say("No part is unnamed.")
        say_next("cube-annotate", "review", dataset)
        say_next("cube-dataset", "split", dataset, lead="or:")


@main.command()
@sam_option
@click.pass_context
def demo(context: click.Context, model: str | None) -> None:
    """Render three sample images under ./woodencube-demo and label them."""
    from woodencube.capture.simulation import make_sample

    folder = Path("woodencube-demo")
    say(f"Rendering sample images and prompts into {folder}")
    for number, seed in enumerate(_DEMO_SEEDS, start=1):
        if not (folder / "prompts" / f"cubes_{number}.txt").exists():
            make_sample(seed).write(folder, f"cubes_{number}")
    images, prompts, out = folder / "images", folder / "prompts", folder / "dataset"
    say(f"cube-annotate run {images} --prompts {prompts} --out {out} --preview")
    context.invoke(run, images=images, prompts=prompts, out=out, model=model, preview=True)


if __name__ == "__main__":
    main(prog_name="cube-annotate")
