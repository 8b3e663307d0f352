"""``cube-annotate``. Each command imports what it needs, so that ``--help`` is quick."""

from collections import Counter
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
@click.option("--placed", type=FILE, help="A CSV of class, X, Y, Z, A for cubes that the arm placed or touched.")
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

    Where the camera's poses are known, the cubes of each scene are found once and labelled in all its views.
    A rerun does only what has changed, and never replaces labels that a person has edited.
    Under torchrun, the processes share the work.
    """
    from woodencube.cs_sam import Annotator
    from woodencube.cs_sam.batch import Job, Labeller, Status, plan_run
    from woodencube.cs_sam.multiview.labeller import SceneLabeller
    from woodencube.cs_sam.multiview.scene_jobs import SceneJob, plan_scenes
    from woodencube.cs_sam.workers import Team
    from woodencube.dataset import Dataset
    from woodencube.dataset.formats.classes import parse_classes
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
    labeller, scene_labeller, outcomes = Labeller(annotator, dataset), SceneLabeller(annotator, dataset), []
    jobs: list[Job | SceneJob] = [*scene_jobs, *alone]
    for job in with_progress(team.share(jobs), "Labelling", shown=team.leads):
        if isinstance(job, SceneJob):
            done, findings = scene_labeller.do(job, preview=preview)
            messages = [f"Scene {job.name}: {finding}" for finding in findings]
        else:
            done, messages = [labeller.do(job, preview=preview)], []
        for message in messages + [outcome.message for outcome in done if outcome.message]:
            warn(message)
        outcomes += done
    outcomes = team.gather(outcomes)
    if not team.leads:
        return

    for status, number in Counter(outcome.status for outcome in outcomes).items():
        names = [outcome.image.name for outcome in outcomes if outcome.status is status]
        routine = status in (Status.LABELLED, Status.UNCHANGED)
        say(f"{count(number, 'image')} {status.value}{'' if routine else f': {some(names)}'}")
    doubted = sum(outcome.doubted for outcome in outcomes)
    say(f"{count(sum(outcome.labels for outcome in outcomes), 'label')}, {doubted} doubted")
    say(f"Labels:  {dataset.labels_dir}")
    if preview:
        from woodencube.dataset.preview import write_contact_sheet

        if sheet := write_contact_sheet(
            dataset, [dataset.images_dir / each.image.name for each in outcomes if each.labels]
        ):
            say(f"Picture: {sheet} (worst first; whole images are in {out / 'preview'})")
    elif doubted:
        say("Run again with --preview to see the doubted ones.")
    if not (scenes and _say_unnamed(out, preview)):
        say_next("cube-annotate", "review", out)
    if faults := len(plan.refusals) + sum(outcome.status is Status.FAILED for outcome in outcomes):
        raise click.ClickException(f"{count(faults, 'image')} could not be done; see above. A rerun does only those.")


def _detected_prompts(run: Path, images: Path, device: str | None, shown: bool) -> Path:
    """A folder of prompt files, which lasts as long as the command."""
    from woodencube.dataset.images import images_in
    from woodencube.detection import Detector
    from woodencube.detection.folder import write_prompts

    folder = Path(click.get_current_context().with_resource(TemporaryDirectory()))
    paths = with_progress(list(images_in(images).files.values()), "Detecting", shown=shown)
    if not write_prompts(Detector.load(run, device), paths, folder):
        raise click.ClickException(f"{run} finds nothing in {images}. Label some of them by hand, and train on those.")
    return folder


@main.command()
@click.argument("dataset", type=FOLDER)
@click.argument("names", nargs=-1, metavar="[GROUP=CLASS]...")
def name(dataset: Path, names: tuple[str, ...]) -> None:
    """Name groups of cubes in every scene and view, such as unnamed-1=Cross. With no names, draw the groups."""
    from woodencube.dataset import Dataset
    from woodencube.dataset.corrections import finish_correction, left_by_renaming, rename_cubes
    from woodencube.dataset.cubes import solved_scenes

    if not all("=" in pair for pair in names):
        raise click.UsageError("Write each name as GROUP=CLASS, such as unnamed-1=Cross.")
    if not solved_scenes(dataset):
        raise click.ClickException(
            f"{dataset} has no scenes that cube-annotate run has labelled. Rename other labels in cube-annotate review."
        )
    if names:
        pairs = dict(pair.split("=", 1) for pair in names)
        say(f"{count(rename_cubes(Dataset(dataset), pairs), 'cube')} named in all their views")
        if left := left_by_renaming(Dataset(dataset), pairs):
            warn(f"Labels that a person drew keep the old name: in {some(left)}. cube-annotate review renames those.")
    else:
        finish_correction(Dataset(dataset))
    if not _say_unnamed(dataset, draw=True):
        say("No cube is unnamed.")
        say_next("cube-annotate", "review", dataset)
        say_next("cube-dataset", "split", dataset, lead="or:")


def _say_unnamed(root: Path, draw: bool) -> bool:
    from woodencube.dataset import Dataset
    from woodencube.dataset.groups import unnamed_groups, write_group_sheet

    if groups := unnamed_groups(root):
        cubes = sum(len(group.faces) for group in groups.values())
        say(f"No class yet: {count(cubes, 'cube')} in {count(len(groups), 'group')}")
        names = []
        if draw:
            say(f"Groups:  {write_group_sheet(Dataset(root), groups)}")
            if names := [f"{name}={group.like}" for name, group in groups.items() if group.like]:
                say("The classes below are those of named cubes that look the same. Check them in that picture.")
            names = names or [f"{next(iter(groups))}=CLASS", "..."]
        say_next("cube-annotate", "name", root, *names)
    return bool(groups)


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
