"""Accuracy and speed of labelling from poses. DATA is as for labelling.py."""

import json
import shutil
import tempfile
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path

import click
import numpy as np
from harness import Cost, Scores, run_command

from woodencube.capture.simulation import orbit_poses, write_recording
from woodencube.capture.simulation.catalogue import mixed_scene
from woodencube.capture.simulation.viewpoints import random_error, raster_poses, sloping_table
from woodencube.dataset import DOUBTED, Dataset
from woodencube.dataset.exchange.formats import dota
from woodencube.dataset.scenes.edited import read_solutions
from woodencube.dataset.scenes.recorded import read_scenes
from woodencube.geometry.overlap import polygon_iou
from woodencube.geometry.poses import Xyzabc

PAPER = ("--method", "paper", "--model", "facebook/sam-vit-base")
PARTS = ("varnished", "painted", "tilted", "assembly", "clutter", "blocks", "metal")
TABLES = (None, (215, 215, 210), None, (60, 90, 70))  # wood, and plain ones
data_argument = click.argument("data", type=click.Path(exists=True, file_okay=False, path_type=Path))


@click.group(help=__doc__)
@click.pass_context
def main(context: click.Context) -> None:
    context.obj = Path(context.with_resource(tempfile.TemporaryDirectory()))


def subset(source: Path, pattern: str, target: Path) -> Path:
    target.mkdir()
    for path in source.glob(pattern):
        shutil.copy(path, target)
    return target


def label(title: str, source: Path, out: Path, scenes: Path | None = None) -> Cost:
    """With no prompts. A label is false if it touches no true box."""
    cost = run_command("cube-annotate", "run", source / "images", "--scenes", scenes or source / "scenes", "--out", out)
    dataset, false, groups = Dataset(out), 0, defaultdict[str, Counter[str]](Counter)
    for path in (source / "truth").glob("*.txt"):
        truth = dota.read_labels(path)
        for each in dataset.labels(path.stem) or []:
            overlap, true = max(
                ((polygon_iou(each.quad, x.quad), x) for x in truth), key=lambda x: x[0], default=(0, None)
            )
            false += overlap == 0
            if true and overlap > 0.5 and not true.difficulty:
                groups[each.name][true.name] += 1
    scores, solutions = Scores.of_folder(source / "truth", dataset), read_solutions(out)
    purity = sum(max(each.values()) for each in groups.values()) / sum(each.total() for each in groups.values())
    classes = len({name for each in groups.values() for name in each})
    faint = sum(max(part.pose_doubts.values()) >= DOUBTED for each in solutions.values() for part in each.parts)
    print(
        f"{title:22}{scores}  false {false / len(scores.iou):5.1%}  {len(groups)} groups for {classes} classes, "
        f"purity {purity:.3f}  {faint} doubted and {sum(len(each.unfitted) for each in solutions.values())} unfitted  "
        f"{cost}",
        flush=True,
    )
    return cost


def with_errors(source: Path, target: Path, seed: int) -> Path:
    """The scenes with the base frame turned 8 degrees, pose noise of 1 mm and 0.15 degrees, and no height."""
    rng = np.random.default_rng(seed)
    for name, scene in read_scenes(source).items():
        turn = sloping_table((0, 0, 0), 8, rng)
        poses = [
            Xyzabc.from_pose(turn @ each.flange_in_base.pose @ random_error(1, 0.15, rng)) for each in scene.frames
        ]
        frames = [
            each.model_copy(update={"flange_in_base": pose}) for each, pose in zip(scene.frames, poses, strict=True)
        ]
        scene.model_copy(update={"frames": frames, "board_z_mm": None}).save(target / f"{name}.json")
    return target


def singly(scenes: Path, work: Path) -> Iterator[Path]:
    for path in sorted(scenes.iterdir()):
        folder = work / path.stem
        (folder / "images").mkdir(parents=True)
        for frame in json.loads(path.read_text())["frames"]:
            shutil.copy(scenes.parent / "images" / frame["image"], folder / "images")
        subset(scenes, path.name, folder / "scenes")
        yield folder


@main.command()
@data_argument
@click.pass_obj
def sets(work: Path, data: Path) -> None:
    """The photographs and the rendered sets."""
    real, blocks = data / "real-cubes", data / "parts/blocks"
    label("real-cubes", real, work / "real")
    label("real-cubes, published", real, work / "published", real / "scenes-published")
    costs = [run_command("cube-annotate", "run", each) for each in singly(real / "scenes", work)]
    print("Its slowest scene alone:", max(costs, key=lambda each: each.seconds), flush=True)
    for name in PARTS:
        label(name, data / "parts" / name, work / name)
    for seed in range(3):
        label(
            "blocks, poor poses", blocks, work / f"poor{seed}", with_errors(blocks / "scenes", work / f"s{seed}", seed)
        )
    label("cubes", data / "cubes", work / "cubes")


@main.command()
@click.option("--seed", default=100, show_default=True, help="Of the first scene.")
@click.option("--count", default=12, show_default=True)
@click.pass_obj
def simulated(work: Path, seed: int, count: int) -> None:
    """Mixed parts that touch, on sloping tables with tape and writing, from an arm whose mount is up to 2 cm out."""
    for each in range(seed, seed + count):
        rng, folder = np.random.default_rng(each), work / str(each)
        scene = mixed_scene(each, 12, 6, table_colour=TABLES[each % len(TABLES)], markings=2)
        mount_mm = rng.uniform(0, 20)
        errors = {
            "pose_noise_mm": 0.5,
            "pose_noise_deg": 0.08,
            "mount_error_mm": mount_mm,
            "mount_error_deg": mount_mm / 15,
        }
        table = {"slope_deg": rng.uniform(0, 8), "table_origin_mm": (500, 0, rng.uniform(-100, 100))}
        write_recording(folder, scene, orbit_poses(each, 8, (0, rng.uniform(15, 50))), seed=each, **errors, **table)
        label(f"scene {each}", folder, folder / "out")


@main.command()
@click.pass_obj
def growth(work: Path) -> None:
    """How time and memory grow with the views and with the parts."""
    for views, parts in ((50, 12), (500, 12), (50, 50), (50, 200)):
        folder, scene = work / f"{views}-{parts}", mixed_scene(parts, parts, 8)
        half_mm = np.abs([(each.x_mm, each.y_mm) for each in scene.blocks]).max(axis=0)
        poses = raster_poses(views, views, tuple(np.maximum(half_mm - 60, 80)))
        write_recording(folder, scene, poses, pose_noise_mm=0.3, pose_noise_deg=0.05)
        cost = label(f"{views} views, {parts} parts", folder, folder / "out")
        print(f"    {1000 * cost.seconds / views / parts:.1f} ms for each view and part", flush=True)


@main.command()
@click.pass_obj
def paper(work: Path) -> None:
    """A scene of 50 views of five megapixels, beside the paper's method."""
    sim, whole = work / "sim", work / "whole"
    run_command("cube-capture", "run", "--sim", "--arrangements", "1", "--views", "50", "--out", sim)
    prompts = subset(sim / "truth", "*_001.txt", work / "one")
    ours = run_command("cube-annotate", "run", sim, "--prompts", prompts)
    print(
        f"Ours: {Scores.of_folder(sim / 'truth', Dataset(sim))}  {ours}; {ours.seconds / 50:.3f} s an image", flush=True
    )
    whole.mkdir()
    for path in (sim / "truth").iterdir():
        (whole / path.name).write_text(dota.format_labels(x for x in dota.read_labels(path) if not x.difficulty))
    # Its time does not depend on the picture, so every tenth view serves, less the start-up.
    one, five = (
        run_command(
            "cube-annotate", "run", images, "--prompts", whole, "--out", work / f"p{images.stem}", *PAPER
        ).seconds
        for images in (min((sim / "images").iterdir()), subset(sim / "images", "*0.png", work / "five"))
    )
    print(f"The paper's: {(five - one) / 4:.2f} s an image, {(five - one) / 4 / (ours.seconds / 50):.0f} times as long")


if __name__ == "__main__":
    main()
