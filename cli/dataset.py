"""``cube-dataset``. Each command imports what it needs, so that ``--help`` is quick."""

from pathlib import Path

import click

from woodencube.cli.console import Commands, count, say, say_next, say_table, warn, with_progress
from woodencube.cli.dataset_formats import convert_command, export_command, import_command
from woodencube.cli.dataset_join import join_command
from woodencube.cli.options import FOLDER, NEW_FILE, NEW_FOLDER
from woodencube.geometry.errors import some

_MOST_SHOWN = 20


@click.group(cls=Commands, commands=[import_command, export_command, convert_command, join_command])
@click.version_option(package_name="woodencube")
def main() -> None:
    """Import, export, convert, join, split, tile, check and describe datasets of oriented boxes."""


def _numbers(text: str, separator: str, option: str) -> tuple[float, ...]:
    try:
        return tuple(float(part) for part in text.split(separator))
    except ValueError:
        raise click.BadParameter(f"expected numbers with {separator!r} between them", param_hint=option) from None


@main.command()
@click.argument("dataset", type=FOLDER)
@click.option("--ratios", default="8:1:1", show_default=True, help="Shares of train, val and test.")
@click.option("--seed", type=click.IntRange(min=0), default=0, show_default=True)
@click.option("--afresh", is_flag=True, help="Forget the present split. Images may then move between the splits.")
def split(dataset: Path, ratios: str, seed: int, afresh: bool) -> None:
    """Deal the images into train, val and test, balanced by class.

    Scenes, tiles, copies, bursts and near-duplicates each stay on one side. Images that already have a split keep it.
    """
    from woodencube.dataset import Dataset
    from woodencube.dataset.image_folders import unlisted_in
    from woodencube.dataset.splits import SPLITS
    from woodencube.dataset.splitting import split_dataset

    shares = _numbers(ratios, ":", "--ratios")
    result = split_dataset(Dataset(dataset), shares, seed, afresh=afresh)
    rows = zip(["(images)", *result.names], result.counts.T, strict=True)
    say_table(["class", *SPLITS], [[name, *map(str, counts)] for name, counts in rows])
    images = int(result.counts[:, 0].sum())
    say(f"{count(result.added, 'image')} placed, {images - result.added} left where they were (--afresh deals anew).")
    for name, share, counts in zip(SPLITS, shares, result.counts, strict=True):
        if share and (lacking := [each for each, n in zip(result.names, counts[1:], strict=True) if not n]):
            what, loss = (
                ("training", "a detector cannot learn that") if name == "train" else (name, "that is not scored")
            )
            warn(f"No {what} image has {some(lacking)}, so {loss}. Add images of other arrangements.")
    for note in result.notes + unlisted_in(dataset / "images"):
        warn(note)
    if result.leaks:
        first = result.leaks[0]
        warn(f"{first.title}: {first.where}. They were parted before; check lists all such, and --afresh joins them.")
    if result.families == images:
        say("No image is known to be related to another: views of one arrangement may be on both sides.")
    else:
        say(f"Scenes, tiles, copies, bursts and near-duplicates stayed together, in {count(result.families, 'group')}.")
    if afresh:
        say("A detector from before may have trained on images that are now in val or test; cube-eval counts them.")
    say(f"Splits: {dataset / 'splits.json'}")
    say_next("cube-dataset", "check", dataset)


@main.command()
@click.argument("dataset", type=FOLDER)
@click.option("--out", required=True, type=NEW_FOLDER, help="The dataset of tiles to write.")
@click.option("--size", type=click.IntRange(min=16), default=1024, show_default=True, help="A tile's side in pixels.")
@click.option("--overlap", type=int, help="In pixels.  [default: 200]")
@click.option("--scales", help="Resize the images by each of these first, such as 0.5,1.  [default: 1]")
@click.option("--multi-scale", is_flag=True, help="The paper's setting: scales 0.5,1,1.5 and overlap 500.")
def tile(dataset: Path, out: Path, size: int, overlap: int | None, scales: str | None, multi_scale: bool) -> None:
    """Cut large images and their labels into overlapping tiles."""
    from woodencube.dataset import Dataset
    from woodencube.dataset.image_folders import unlisted_in
    from woodencube.dataset.tiles import MULTI_SCALE, Tiler, Tiling

    usual, source = MULTI_SCALE if multi_scale else Tiling(), Dataset(dataset)
    chosen = _numbers(scales, ",", "--scales") if scales else usual.scales
    tiler = Tiler(source, Dataset(out), Tiling(size, usual.overlap if overlap is None else overlap, chosen))
    tiler.run(lambda paths: with_progress(paths, "Tiling"))
    faults = tiler.faults
    for stem, number in tiler.lost.items():
        warn(f"{stem}: no tile holds 70 % of {count(number, 'object')}; a larger overlap or a smaller scale would")
    if tiler.unmoved:
        warn(
            f"The tiles of {count(len(tiler.unmoved), 'image')} keep the split that they had in {out}, which is not "
            f"the one in {dataset}: {some(tiler.unmoved)}. For that one, choose another --out."
        )
    for message in unlisted_in(source.images_dir) + faults:
        warn(message)
    say(f"{count(tiler.tiles, 'tile')} in {out}")
    say_next("cube-train", out, "--out", "RUN")
    say_next("cube-dataset", "merge", "DETECTIONS", "--out", "DIR", lead="or, after detecting on them:")
    if faults:
        raise click.ClickException(f"{count(len(faults), 'image')} could not be tiled; see above.")


@main.command()
@click.argument("detections", type=FOLDER)
@click.option("--out", required=True, type=NEW_FOLDER, help="The folder for the merged Task 1 files.")
@click.option("--iou", type=click.FloatRange(0, 1), default=0.1, show_default=True, help="More overlap is a duplicate.")
def merge(detections: Path, out: Path, iou: float) -> None:
    """Turn Task1_<class>.txt detections on tiles into detections on the whole images."""
    from woodencube.dataset.detections import detection_files, write_detections
    from woodencube.dataset.files import write_new
    from woodencube.dataset.results import carry_to_merged, refuse_dataset
    from woodencube.dataset.tiles import merge_detections

    if not (paths := detection_files(detections)):
        raise click.ClickException(f"{detections} holds no Task1_<class>.txt files.")
    refuse_dataset(out)
    counts, merged = zip(*merge_detections(paths, iou), strict=True)
    write_detections(out, merged, write_new)
    carry_to_merged(detections, out)
    say(f"{count(sum(counts), 'detection')} merged into {sum(map(len, merged))} in {out}")
    say_next("cube-eval", "TRUTH", out)


@main.command()
@click.argument("dataset", type=FOLDER)
@click.option("--decode", is_flag=True, help="Decode every image, which also finds damage in the middle of a file.")
@click.option("--all", "show_all", is_flag=True, help=f"List every finding, not only {_MOST_SHOWN} of each kind.")
def check(dataset: Path, decode: bool, show_all: bool) -> None:
    """Find broken or missing files, bad boxes, near-identical class names and leaks between splits.

    Nothing is changed. The exit status is 1 if there are faults.
    """
    from woodencube.dataset import Dataset
    from woodencube.dataset.checking import Checker

    checker = Checker(Dataset(dataset))
    checker.run(decode=decode, progress=lambda paths: with_progress(paths, "Checking"))
    for kind, findings in (("Note", checker.notes), ("Fault", checker.faults)):
        for title, messages in findings.items():
            shown = messages if show_all else messages[:_MOST_SHOWN]
            more = ["... (--all lists the rest)"] if len(shown) < len(messages) else []
            say("\n".join([f"{kind}: {title} ({len(messages)})", *shown, *more]).replace("\n", "\n  "))
    faults = sum(map(len, checker.faults.values()))
    say(f"{count(len(checker.images), 'image')}, {count(checker.boxes, 'object')}, {count(faults, 'fault')}")
    if faults:
        say("Next: mend those, and check again.")
        raise click.exceptions.Exit(1)
    say_next("cube-train", dataset, "--out", "RUN")


@main.command()
@click.argument("dataset", type=FOLDER)
@click.option("--out", type=NEW_FILE, help="PNG or SVG.  [default: DATASET/stats.png]")
def stats(dataset: Path, out: Path | None) -> None:
    """Print and plot class counts, sizes and angles. For solved scenes, print each class's outline and height too."""
    from woodencube.dataset.classes.catalogue import read_catalogue
    from woodencube.dataset.plots.statistics import (
        CATALOGUE_HEADINGS,
        HEADINGS,
        catalogue_rows,
        class_rows,
        write_plots,
    )
    from woodencube.dataset.store import whole_state
    from woodencube.dataset.table import label_files, read_table

    out = out or dataset / "stats.png"
    if out.suffix.lower() not in (".png", ".svg"):
        raise click.BadParameter("the name must end in .png or .svg", param_hint="--out")
    with whole_state(dataset):
        table = read_table(label_files(dataset))
    if not len(table):
        raise click.ClickException(f"{dataset} has no labelled objects.")
    say_table(HEADINGS, class_rows(table))
    empty = len(table.stems) - len(set(table.image))
    say(f"{count(len(table.stems), 'labelled image')}, {empty} of them with no objects")
    write_plots(table, out)
    if catalogue := read_catalogue(dataset):
        say("\nThe parts of the solved scenes:")
        say_table(CATALOGUE_HEADINGS, catalogue_rows(catalogue.values()))
    say(f"Plots: {out}")
    say_next("cube-dataset", "check", dataset)
