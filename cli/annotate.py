"""``cube-annotate``. Each command imports what it needs, so that ``--help`` is quick."""

from collections import Counter
from pathlib import Path
from typing import Any

import click

from woodencube.cli.console import Commands, count, say, warn, with_progress
from woodencube.cli.dataset_formats import classes_option, format_option, some

_DEMO_SEEDS = (3, 11, 14)


@click.group(cls=Commands)
@click.version_option(package_name="woodencube")
def main() -> None:
    """Turn box prompts into oriented DOTA labels."""


_model_option = click.option(
    "--model",
    metavar="NAME|DIR|FILE",
    help="SAM weights: a hub name, a folder or an original .pth.  [default: SAM 2.1 tiny]",
)


@main.command()
@click.argument("images", type=click.Path(exists=True, path_type=Path))
@click.option(
    "--prompts",
    required=True,
    type=click.Path(exists=True, path_type=Path),
    help="Boxes round the objects: a folder of label files, or one file, in any format that can be imported.",
)
@click.option("--out", required=True, type=click.Path(file_okay=False, path_type=Path), help="The dataset to write.")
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
@_model_option
@click.option("--device", help="A torch device, such as cpu or cuda:1.  [default: a GPU if there is one]")
@click.option("--preview", is_flag=True, help="Also draw the labels, and a contact sheet with the worst first.")
def run(
    images: Path, prompts: Path, out: Path, format_name: str | None, classes: str | None, preview: bool, **settings: Any
) -> None:
    """Label IMAGES, a folder or one image.

    A rerun does only the images whose file, prompts or settings have changed, and never replaces
    labels that a person has edited. Under torchrun, the processes share the images.
    """
    from woodencube.cs_sam import Annotator
    from woodencube.cs_sam.batch import Labeller, Status, plan_run
    from woodencube.cs_sam.workers import Team
    from woodencube.dataset import Dataset
    from woodencube.dataset.formats.classes import parse_classes

    team, dataset = Team.from_environment(), Dataset(out)
    plan = plan_run(images, prompts, dataset, format_name, parse_classes(classes))
    if team.leads:
        for message in plan.refusals + plan.notes:
            warn(message)
        if unused := plan.unused_prompts:
            warn(f"No image for {count(len(unused), 'prompt file')}: {some(unused)}")
    labeller = Labeller(Annotator(**{name: value for name, value in settings.items() if value}), dataset)
    outcomes = []
    for job in with_progress(team.share(plan.jobs), "Labelling", shown=team.leads):
        outcomes.append(labeller.do(job, preview=preview))
        if outcomes[-1].message:
            warn(outcomes[-1].message)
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
    if faults := len(plan.refusals) + sum(outcome.status is Status.FAILED for outcome in outcomes):
        raise click.ClickException(f"{count(faults, 'image')} could not be done; see above. A rerun does only those.")


@main.command()
@_model_option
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
