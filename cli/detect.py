"""``cube-detect``."""

from collections import Counter
from contextlib import suppress
from itertools import pairwise
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from woodencube.cli.console import Command, count, say, say_next, say_table, warn, with_progress
from woodencube.cli.options import (
    FILE,
    FILE_OR_FOLDER,
    FOLDER,
    NEW_FILE,
    NEW_FOLDER,
    SPLIT,
    Positive,
    Renamed,
    device_option,
)

if TYPE_CHECKING:
    from woodencube.dataset.splits import Split
    from woodencube.picking.planner import Plan


class _Detect(Command):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        """A command line that is refused must not leave the last image's grasps either."""
        words = [part for word in args for part in (word.split("=", 1) if word.startswith("--out=") else [word])]
        try:
            return super().parse_args(ctx, args)
        except click.UsageError:
            from woodencube.dataset.results import forget_grasps

            for flag, value in pairwise(words):
                if flag == "--out":
                    with suppress(OSError):
                        forget_grasps(Path(value))
            raise


@click.command(cls=_Detect)
@click.version_option(package_name="woodencube")
@click.argument("run", type=FILE_OR_FOLDER)
@click.argument("images", type=FILE_OR_FOLDER, required=False)
@click.option("--out", type=NEW_FOLDER, help="The folder for the results. Earlier ones there are replaced.")
@click.option("--split", type=SPLIT, help="Only this split of the dataset.")
@click.option("--preview", is_flag=True, help="Also draw the detections.")
@click.option(
    "--min-score",
    type=click.FloatRange(0, 1),
    help="For pictures and grasps. The Task 1 files also hold the unlikely detections.  [default: the run's]",
)
@click.option(
    "--resize",
    "--scale",
    "scale",
    cls=Renamed,
    type=Positive(max=4),
    metavar="FACTOR",
    help="Resize images by this for the network.  [default: as in training]",
)
@click.option("--features", "layer", metavar="LAYER", help="Also draw this layer's feature maps. ? lists the layers.")
@click.option("--zip", "zipped", is_flag=True, help="Also write Task1.zip, for DOTA's evaluation server.")
@click.option("--export", type=NEW_FILE, help="Write RUN as this .onnx file, from an image to its boxes.")
@device_option
@click.option("--scenes", type=FOLDER, help="Grasps from recorded poses.  [default: IMAGES/scenes]")
@click.option("--pose", metavar="X,Y,Z,A,B,C", help="Grasps for IMAGES taken from this pose of the flange.")
@click.option("--calibration", type=FILE, help="With --pose or --sim: the file of cube-capture calibrate.")
@click.option("--cell", type=FILE, help="The cell's file. With no IMAGES, one image is taken where the arm stands.")
@click.option("--focus", metavar="NAME", help="With --cell: the focus that the lens is set to, if there are several.")
@click.option("--sim", is_flag=True, help="Take the image in the simulated cell, or in a simulation of --cell.")
@click.option("--seed", type=click.IntRange(0), help="With --sim: other seeds give other arrangements.  [default: 0]")
@click.option("--fingers", metavar="WxT", help="Each finger's width and thickness.  [default: the cell's, or 20x8]")
@click.option(
    "--opening-mm", type=Positive(), help="The gap between them.  [default: the cell's, or 12 over the parts]"
)
@click.option("--cube-mm", type=Positive(), help="The cubes' edge.  [default: from the scenes, the cell or the run]")
@click.option(
    "--table-z-mm",
    "--board-z-mm",
    "table_z_mm",
    cls=Renamed,
    type=float,
    help="The table's height in the base frame.  [default: as recorded or calibrated]",
)
def main(
    run: Path,
    images: Path | None,
    out: Path | None,
    split: "Split | None",
    preview: bool,
    min_score: float | None,
    scale: float | None,
    layer: str | None,
    zipped: bool,
    export: Path | None,
    device: str | None,
    **grasping: Any,
) -> None:
    """Find objects in IMAGES, a folder, a dataset or one image, with RUN: a run, a checkpoint or an ONNX export.

    Where the camera's pose is known, each part gets a grasp, or the reason why not. The arm is never moved.
    """
    from woodencube.dataset.results import ResultsFolder, forget_grasps

    if out:
        forget_grasps(out)  # before the slow imports, which can fail or be interrupted

    from woodencube.cli.detect_poses import Grasping
    from woodencube.dataset.image_folders import images_in
    from woodencube.dataset.splits import keys_in_split
    from woodencube.detection import Detector
    from woodencube.detection.runs import splits_used
    from woodencube.detection.runtime.folder import Results
    from woodencube.metrics.conditions import Conditions
    from woodencube.picking.recorded import plan_json

    if export:
        if images or out:
            raise click.UsageError("--export goes alone: cube-detect RUN --export FILE.onnx")
        _export(run, export, min_score, scale)
        return
    if not out:
        raise click.UsageError("Give --out, the folder for the results.")
    results_folder = ResultsFolder(out)
    poses = Grasping(images, **grasping)
    listing = images_in(images, rename=True) if images else None
    if split and not images:
        raise click.UsageError("--split needs a dataset as IMAGES.")
    chosen = keys_in_split(images, split, splits_used(images, run)) if images and split else None
    paths = [path for key, path in listing.files.items() if not chosen or key in chosen] if listing else None
    detector = Detector.load(run, device)
    min_score = detector.card.threshold if min_score is None else min_score
    results = Results(detector, results_folder, min_score, scale, preview, layer, zipped, poses.add)
    if listing:
        results.renamed, results.faults = listing.renamed, listing.clash_messages()
        for note in listing.notes:
            warn(note)
    poses.begin(results.detector, min_score, [results.renamed.get(path, path.stem) for path in paths or ()])
    with results_folder.claimed(results.planned(paths), paths or ()):
        if paths is None:
            results.add_live(poses.live())
        scales = Conditions.read(images, [path.stem for path in paths]).scales() if images and paths else []
        for path, mm_per_px in zip(with_progress(paths or [], "Detecting"), scales, strict=True):
            results.add_file(path, mm_per_px)
        plans = poses.plans()
        results.write({stem: plan_json(plan) for stem, plan in plans.items()})

    for message in results.faults:
        warn(message)
    sure = sum(len(each.sure(min_score)) for each in results.found.values())
    say(f"{count(sure, 'object')} in {count(len(results.found), 'image')} with a score of {min_score:g} or more")
    say(f"Detections: {out / 'Task1_<class>.txt'}{' and Task1.zip' * zipped}")
    for title, folder, wanted in (("Pictures:  ", "preview", preview), ("Features:  ", "features", layer)):
        if wanted:
            say(f"{title} {out / folder}")
    if plans:
        _say_grasps(plans, out)
    _say_next(run, images, out, split, list(results.found))
    if results.faults:
        raise click.ClickException(f"{count(len(results.faults), 'image')} could not be done; see above.")


def _say_next(run: Path, images: Path | None, out: Path, split: "Split | None", stems: list[str]) -> None:
    from woodencube.dataset.splits import held_out, read_splits
    from woodencube.detection.runs import splits_used

    if images and (images / "labelTxt").is_dir():
        splits = splits_used(images, run)
        if split := split or held_out(splits[stem] for stem in stems if stem in splits):
            say_next("cube-eval", images, out if read_splits(images) else run, "--split", split)
        else:
            say_next("cube-eval", images, out)
    elif images:
        say_next("cube-annotate", "run", images, "--prompts", run, "--out", "DATASET", lead="Next, to label them:")
    else:
        say_next("cube-pick", run, "--sim", lead="Next, to let a robot ask for grasps:")


def _export(run: Path, path: Path, min_score: float | None, scale: float | None) -> None:
    from woodencube.detection.runtime.export import export

    export(run, path, min_score, scale)
    say(f"Wrote {path}")
    say_next("cube-detect", path, "IMAGES", "--out", "DIR")


def _say_grasps(plans: dict[str, "Plan"], out: Path) -> None:
    grasps, refusals = (
        [e for plan in plans.values() for e in plan.grasps],
        [e for plan in plans.values() for e in plan.refusals],
    )
    say(f"Grasps:     {out / 'grasps.json'} ({len(grasps)} given, {len(refusals)} refused)")
    if len(plans) == 1:
        rows = [[each.name, f"{each.score:.2f}", *(f"{value:z.2f}" for _, value in each.pose)] for each in grasps]
        say_table(["class", "score", *"XYZABC"], rows)
        for refusal in refusals:
            say(f"No grasp for a {refusal.name}: {refusal.reason}")
    else:
        for why, number in Counter(each.why for each in refusals).most_common():
            say(f"{number:>10}  {why}")


if __name__ == "__main__":
    main(prog_name="cube-detect")
