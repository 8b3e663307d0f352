"""How well the default detector does after a time budget, trained and scored through the commands."""

import json
import shutil
from functools import partial
from pathlib import Path

import click
import numpy as np
from harness import evaluated, run_command

from woodencube.capture.simulation.cell import simulated_cell
from woodencube.dataset.scenes.recorded import read_scenes
from woodencube.geometry.boxes import quad_to_box

FOLDER = click.Path(exists=True, file_okay=False, path_type=Path)
PASSING = {"ignore_unknown_options": True}  # FLAGS go to cube-train
out_option = click.option("--out", required=True, type=click.Path(path_type=Path), help="For the data and the run.")
flags_argument = click.argument("flags", nargs=-1, type=click.UNPROCESSED)
run = partial(run_command, shown=True)


@click.group(help=__doc__)
def main() -> None:
    pass


@main.command(context_settings=PASSING)
@click.argument("train", type=FOLDER)
@click.argument("val", type=FOLDER)
@out_option
@flags_argument
def cubes(train: Path, val: Path, out: Path, flags: tuple[str, ...]) -> None:
    """Train on TRAIN with FLAGS, and score on VAL, which the training never sees. So TRAIN needs no test split."""
    data = shutil.copytree(train, out / "data", dirs_exist_ok=True)
    run("cube-dataset", "split", data, "--ratios", "9:1:0")
    run("cube-train", data, "--out", out, *flags)
    print(evaluated(val, out))


@main.command(context_settings=PASSING)
@click.argument("photos", type=FOLDER)
@out_option
@flags_argument
def bursts(photos: Path, out: Path, flags: tuple[str, ...]) -> None:
    """The same on labelled photographs that say when they were taken. Whole bursts, a fifth in all, are kept aside."""
    data = out / "data"
    run("cube-dataset", "import", photos, "--out", data)
    run("cube-dataset", "split", data, "--ratios", "4:0:1")
    run("cube-train", data, "--out", out / "run", *flags)
    print(evaluated(data, out / "run", "--split", "test"))


@main.command(context_settings=PASSING)
@out_option
@flags_argument
def grasps(out: Path, flags: tuple[str, ...]) -> None:
    """Record in the simulated cell, train on its true labels, and compare the grasps in new scenes with the truth."""
    run("cube-capture", "run", "--sim", "--out", out / "train", "--arrangements", 30, "--views", 3, "--scale", 0.5)
    shutil.copytree(out / "train/truth", out / "train/labelTxt", dirs_exist_ok=True)
    run("cube-train", out / "train", "--out", out / "run", *flags)
    run("cube-capture", "run", "--sim", "--out", out / "new", "--arrangements", 8, "--views", 2, "--seed", 1)
    run("cube-detect", out / "run", out / "new", "--out", out / "found", "--preview")
    found, errors, right = json.loads((out / "found/grasps.json").read_text()), [], 0
    with simulated_cell(seed=1) as world:
        for name, scene in read_scenes(out / "new/scenes").items():
            blocks = world.scene(name).blocks
            tops = np.array([block.top for block in blocks])
            for grasp in (each for frame in scene.frames for each in found[Path(frame.image).stem]["grasps"]):
                gaps_mm = np.linalg.norm(tops.mean(axis=1) - [grasp[axis] for axis in "XYZ"], axis=1)
                turn_deg = grasp["A"] - np.degrees(quad_to_box(tops[gaps_mm.argmin(), :, :2])[4])
                errors.append((gaps_mm.min(), abs((turn_deg + 45) % 90 - 45)))
                right += grasp["class"] == blocks[gaps_mm.argmin()].kind
    whole = sum(line.endswith(" 0") for path in (out / "new/truth").iterdir() for line in path.read_text().splitlines())
    print(f"{len(errors)} grasps for {whole} whole cubes, {right} with the right class")
    for title, percent in (("Median", 50), ("95 %", 95), ("Worst", 100)):
        print("{}: {:.2f} mm, {:.2f} degrees".format(title, *np.percentile(errors, percent, axis=0)))


if __name__ == "__main__":
    main()
