"""``cube-annotate``. Each command imports what it needs, so that ``--help`` is quick."""

from collections import Counter
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

import click

from woodencube.cli.annotate_edits import name, undo
from woodencube.cli.annotate_poses import PoseOptions, pose_options
from woodencube.cli.console import Commands, count, say, say_next, warn, with_progress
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
from woodencube.geometry.errors import some

if TYPE_CHECKING:
    from woodencube.geometry.arrays import Floats

_DEMO_SEEDS = (3, 11, 14)
_DEMO_KINDS = ("hole", "ell", "yoke", "red-tile", "bar", "trapezoid")


@click.group(cls=Commands)
@click.version_option(package_name="woodencube")
def main() -> None:
    """Label photographs, videos and recordings with oriented boxes, and review the labels."""


for command in (review, name, undo):
    main.add_command(command)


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
@pose_options
@click.option("--placed", type=FILE, help="A CSV of class, X, Y, Z, A for parts that the arm placed or touched.")
@click.option(
    "--replace",
    multiple=True,
    metavar="NAME",
    help="Let this image, or this scene's images, take the place of others of the same name. "
    "Without it, both are kept. May be repeated, and * stands for any text.",
)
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
@click.option(
    "--enclosing-prompts",
    is_flag=True,
    help="Each prompt is the horizontal box round an oriented one, so its sides tell that box's corners.",
)
@click.option(
    "--find-alike",
    is_flag=True,
    help="Take the prompts as examples, and label the other objects of their classes in every image. Needs no poses.",
)
@sam_option
@click.option("--alike-model", metavar="NAME_OR_FOLDER", help="DINOv2's weights, for --find-alike.")
@device_option
@click.option("--preview", is_flag=True, help="Also draw the labels, and a contact sheet with the worst first.")
def run(
    images: Path,
    prompts: Path | None,
    out: Path | None,
    scenes: Path | None,
    placed: Path | None,
    replace: tuple[str, ...],
    format_name: str | None,
    classes: str | None,
    find_alike: bool,
    preview: bool,
    **settings: Any,
) -> None:
    """Label IMAGES: a folder, a dataset, a video or one image.

    Where the camera's poses are known, the parts of each scene are found once and labelled in all its views.
    With --markers or --one-scene they are solved from the images, and each video or subfolder is one scene.
    The same command again does only what has changed, and keeps all that a person has decided.
    Under torchrun, the processes share the work.
    """
    from woodencube.cli.annotate_reports import say_groups, say_mount
    from woodencube.cs_sam import Annotator
    from woodencube.cs_sam.pipeline.batch import Status
    from woodencube.cs_sam.pipeline.run import MissingInput, label_images
    from woodencube.cs_sam.pipeline.workers import Team
    from woodencube.dataset.exchange.formats.classes import parse_classes
    from woodencube.detection.runs import is_detector

    posing = PoseOptions.taken_from(settings)
    annotator, leads = Annotator(**{e: value for e, value in settings.items() if value}), Team.from_environment().leads
    images, scenes, by_hand = posing.apply(images, scenes, out)
    unsure = None
    if prompts and is_detector(prompts):
        prompts, unsure = _detected_prompts(prompts, images, settings["device"], shown=leads)
    try:
        done = label_images(
            images,
            out,
            prompts=prompts,
            unsure=unsure,
            scenes=scenes,
            placed=placed,
            annotator=annotator,
            format_name=format_name,
            classes=parse_classes(classes),
            replace=replace,
            find_alike=find_alike,
            preview=preview,
            report=warn,
            progress=lambda jobs: with_progress(jobs, "Labelling", shown=leads),
            search_progress=lambda jobs: with_progress(jobs, "Searching", shown=leads),
        )
    except MissingInput as error:
        raise click.UsageError(str(error)) from error
    if not leads:
        return

    dataset, out, outcomes = done.dataset, done.dataset.root, done.images
    say_mount(out, done.scenes, done.mount_corrections)
    for status, number in Counter(outcome.status for outcome in outcomes).items():
        names = [outcome.image.name for outcome in outcomes if outcome.status is status]
        routine = status in (Status.LABELLED, Status.UNCHANGED)
        say(f"{count(number, 'image')} {status.value}{'' if routine else f': {some(names)}'}")
    if by_hand and (unplaced := [image for image, _ in by_hand.unplaced]):
        say(f"{count(len(unplaced), 'image')} not placed, and left out: {some(unplaced)}")
    doubted = sum(outcome.doubted for outcome in outcomes)
    say(f"{count(sum(outcome.labels for outcome in outcomes), 'label')}, {doubted} doubted")
    if marked := [outcome.image.name for outcome in outcomes if outcome.unfitted]:
        say(f"{count(len(marked), 'image')} marked for review, since a part may be missing: {some(marked)}")
    say(f"Labels:  {dataset.labels_dir}")
    if preview:
        from woodencube.dataset.plots.preview import write_contact_sheet

        if sheet := write_contact_sheet(dataset, [each.image for each in outcomes if each.labels]):
            say(f"Picture: {sheet} (worst first; whole images are in {out / 'preview'})")
    elif doubted:
        say("Run again with --preview to see the doubted ones.")
    if any(scene.poses_from == "texture" for scene in done.scenes.values()):
        say("Without markers the scale is unknown, so these parts have no sizes in millimetres. Labels need none.")
    if not (done.scenes and say_groups(out, draw=preview)):
        say_next("cube-annotate", "review", out)
    if faults := done.faults + (len(by_hand.unreadable) if by_hand else 0):
        raise click.ClickException(
            f"{count(faults, 'image')} could not be done; see above. Run again to do only those."
        )
    if by_hand and (unposed := by_hand.failed):
        raise click.ClickException(f"{count(len(unposed), 'scene')} could not be solved; see above: {some(unposed)}")


def _detected_prompts(
    run: Path, images: Path, device: str | None, shown: bool
) -> tuple[Path, dict[Path, list["Floats"]]]:
    """A folder of prompt files, which lasts as long as the command, and the boxes that got no prompt."""
    from woodencube.dataset.image_folders import images_in
    from woodencube.detection import Detector
    from woodencube.detection.runtime.folder import write_prompts

    folder = Path(click.get_current_context().with_resource(TemporaryDirectory()))
    found = images_in(images, rename=True)
    paths = with_progress(list(found.files.values()), "Detecting", shown=shown)
    unsure = write_prompts(Detector.load(run, device), paths, folder, found.renamed)
    if not any(folder.iterdir()):
        raise click.ClickException(f"{run} finds nothing in {images}. Label some of them by hand, and train on those.")
    return folder, unsure


@main.command()
@sam_option
@click.pass_context
def demo(context: click.Context, model: str | None) -> None:
    """Render samples under ./woodencube-demo and label them: cubes from boxes, and mixed parts with no box drawn."""
    from woodencube.capture.simulation import make_sample, mixed_scene, orbit_poses, write_recording

    folder = Path("woodencube-demo")
    say(f"Rendering sample images and prompts into {folder}")
    for number, seed in enumerate(_DEMO_SEEDS, start=1):
        if not (folder / "prompts" / f"cubes_{number}.txt").exists():
            make_sample(seed).write(folder, f"cubes_{number}")
    images, prompts, out = folder / "images", folder / "prompts", folder / "dataset"
    say(f"cube-annotate run {images} --prompts {prompts} --out {out} --preview")
    context.invoke(run, images=images, prompts=prompts, out=out, model=model, preview=True)

    parts = folder / "parts"
    say(f"\nRendering a table of mixed parts, as an arm's camera sees it from all sides, into {parts}")
    if not (parts / "scenes/scene.json").exists():
        write_recording(parts, mixed_scene(0, 12, _DEMO_KINDS, half_extent_mm=(150, 120)), orbit_poses(0, 8, (0, 25)))
    say(f"cube-annotate run {parts} --preview")
    context.invoke(run, images=parts, model=model, preview=True)


if __name__ == "__main__":
    main(prog_name="cube-annotate")
