"""Accuracy and speed of labelling from poses, beside the paper's method. DATA is as for labelling.py."""

import json
import shutil
import tempfile
from collections import Counter, defaultdict
from pathlib import Path

import click
import numpy as np
from harness import Scores, run_command

from woodencube.dataset import Dataset
from woodencube.dataset.cubes import read_cubes
from woodencube.dataset.formats import dota
from woodencube.geometry.overlap import polygon_iou

PAPER = ("--method", "paper", "--model", "facebook/sam-vit-base")


def subset(source: Path, pattern: str, target: Path) -> Path:
    target.mkdir()
    for path in source.glob(pattern):
        shutil.copy(path, target)
    return target


def report(title: str, truth_dir: Path, out: Path) -> None:
    dataset, extra = Dataset(out), 0
    scores = Scores.of_folder(truth_dir, dataset)
    for path in truth_dir.glob("*.txt"):
        truth = dota.read_labels(path)
        extra += sum(
            max(polygon_iou(x.quad, true.quad) for true in truth) < 0.5 for x in dataset.labels(path.stem) or []
        )
    print(f"{title:10}{scores}  p95 angle {np.percentile(scores.angle_deg, 95):.2f} deg  {extra} extra", flush=True)


def report_cubes(truth_dir: Path, out: Path) -> None:
    errors, groups = [], defaultdict(Counter)
    for name, scene in read_cubes(out).items():
        for true in json.loads((truth_dir / f"{name}.json").read_text()):
            distances = [np.hypot(cube.x_mm - true["x_mm"], cube.y_mm - true["y_mm"]) for cube in scene.cubes]
            cube = scene.cubes[int(np.argmin(distances))]
            errors.append((min(distances), abs((cube.yaw_deg - true["yaw_deg"] + 45) % 90 - 45)))
            groups[cube.name][true["class"]] += 1
    print("{} cubes: median error {:.2f} mm, {:.2f} deg".format(len(errors), *np.median(errors, axis=0)))
    pure = sum(max(classes.values()) for classes in groups.values())
    print(f"{len(groups)} groups; {pure} cubes are of their group's commonest class", flush=True)


@click.command(help=__doc__)
@click.argument("data", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--paper/--no-paper", default=True, help="Also time the paper's method, which takes minutes.")
def main(data: Path, paper: bool) -> None:
    cubes = data / "cubes"
    with tempfile.TemporaryDirectory() as name:
        work, seconds = Path(name), {}
        first = subset(cubes / "prompts", "*_00.txt", work / "first-prompts")
        for title, flags in (("all", ["--prompts", cubes / "prompts"]), ("first", ["--prompts", first]), ("none", [])):
            arguments = ("run", cubes / "images", "--scenes", cubes / "scenes", "--out", work / title, *flags)
            seconds[title] = run_command("cube-annotate", *arguments).seconds
            report(title, cubes / "truth", work / title)
        report_cubes(cubes / "truth_3d", work / "none")
        print(f"five-view scenes: {seconds['all'] / 20:.2f} s an image")
        if paper:
            cost = run_command(
                "cube-annotate", "run", cubes / "images", "--prompts", cubes / "prompts", "--out", work / "p", *PAPER
            )
            print(
                f"the paper's: {cost.seconds / 20:.2f} s, {cost.seconds / seconds['all']:.0f} times as long", flush=True
            )

        sim = work / "sim"
        run_command("cube-capture", "run", "--sim", "--arrangements", "1", "--views", "50", "--out", sim)
        ours_s = (
            run_command(
                "cube-annotate", "run", sim, "--prompts", subset(sim / "truth", "*_001.txt", work / "one")
            ).seconds
            / 50
        )
        report("50 views", sim / "truth", sim)
        print(f"a scene of 50 views: {ours_s:.3f} s an image", flush=True)
        if paper:  # its time does not depend on the picture, so every tenth view serves, less the start-up
            whole = work / "whole"
            whole.mkdir()
            for path in (sim / "truth").iterdir():
                (whole / path.name).write_text(
                    dota.format_labels(x for x in dota.read_labels(path) if not x.difficulty)
                )
            one, five = (
                run_command(
                    "cube-annotate", "run", images, "--prompts", whole, "--out", work / f"p{images.stem}", *PAPER
                ).seconds
                for images in (min((sim / "images").iterdir()), subset(sim / "images", "*0.png", work / "five"))
            )
            print(f"the paper's: {(five - one) / 4:.2f} s, {(five - one) / 4 / ours_s:.0f} times as long")


if __name__ == "__main__":
    main()
