"""The whole loop: on photographs, on a simulated dataset of the paper's size, and beside the paper's labels.

A script plays the person, and is the only reader of the truth.
"""

import json
import os
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import click
import numpy as np
from harness import Scores, evaluated, run_command

from woodencube.capture.recording.recorder import plan_run
from woodencube.capture.recording.route import travel_time_s
from woodencube.capture.simulation.cell import simulated_cell
from woodencube.capture.simulation.samples import loose_prompts
from woodencube.dataset import DOUBTED, Dataset, Label
from woodencube.dataset.exchange.formats import dota
from woodencube.dataset.files import write_atomic
from woodencube.dataset.plots.groups import unnamed_groups
from woodencube.dataset.scenes.edited import read_solutions
from woodencube.dataset.scenes.recorded import read_scenes
from woodencube.geometry.arrays import Floats
from woodencube.geometry.camera import View

SWEEPS = ((50, 100), (51, 113))  # arrangements and views, which make 5,113 frames
out_option = click.option("--out", required=True, type=click.Path(path_type=Path), help="For the data and the runs.")


def nearest(labels: list[Label], quad: Floats) -> Label:
    return min(labels, key=lambda each: np.linalg.norm(each.quad.mean(axis=0) - quad.mean(axis=0)))


def name_groups(root: Path) -> None:
    """Give each group the class of the first face in its picture."""
    names = []
    for name, group in unnamed_groups(root).items():
        image, quad = group.faces[0]
        names.append(f"{name}={nearest(dota.read_labels(root / 'truth' / f'{Path(image).stem}.txt'), quad).name}")
    print(f"Naming {len(names)} groups:", run_command("cube-annotate", "name", root, *names), flush=True)


def count_faults(root: Path) -> None:
    """What is left for a person, in cubes: one correction mends a cube in all its views."""
    found, dataset = Counter[str](), Dataset(root)
    with simulated_cell(cubes=30) as world:
        for name, scene in read_solutions(root).items():
            blocks, labels = world.scene(name).blocks, [x for v in scene.views for x in dataset.labels(v.stem) or ()]
            doubted = {label.part for label in labels if label.doubt >= DOUBTED}
            places = scene.to_base(np.array([part.top_centre_mm for part in scene.parts]))[:, :2]
            gaps_mm = np.linalg.norm(places[:, None] - [(block.x_mm, block.y_mm) for block in blocks], axis=2)
            found["on the boards"] += len(blocks)
            found["missed"] += int((gaps_mm.min(axis=0) > 25).sum())
            for cube, gaps in zip(scene.parts, gaps_mm, strict=True):
                right = "right" if cube.name == blocks[gaps.argmin()].kind else "of the wrong class"
                found[f"{'misplaced' if gaps.min() > 2.5 else right}{', doubted' * (cube.id in doubted)}"] += 1
    print("Cubes:", "; ".join(f"{number} {what}" for what, number in found.items()))


@click.group(help=__doc__)
def main() -> None:
    pass


@main.command("stand-in")
@out_option
@click.option("--scale", default=0.5, show_default=True)
def stand_in(out: Path, scale: float) -> None:
    """Record 5,113 frames of 30 cubes, label them with no prompt, and split them 8:1:1."""
    for arrangements, views in SWEEPS:
        sweep = ("--arrangements", arrangements, "--views", views, "--cubes", 30, "--scale", scale)
        print("Rendering:", run_command("cube-capture", "run", "--sim", "--out", out, *sweep), flush=True)
    with simulated_cell() as world:
        cell = world.cell.with_sweep(arrangements=SWEEPS[0][0], views=SWEEPS[0][1])
        view_s = travel_time_s(cell, plan_run(cell, world.calibrations, {})) / np.prod(SWEEPS[0])
    print(f"A real arm would move for {view_s:.1f} s a view")
    print("Labelling:", run_command("cube-annotate", "run", out), flush=True)
    name_groups(out)
    print("Splitting:", run_command("cube-dataset", "split", out, shown=True), flush=True)
    count_faults(out)
    truth = [label for path in (out / "truth").iterdir() for label in dota.read_labels(path)]
    print(f"The paper's method needs {len(truth)} boxes, {sum(not x.difficulty for x in truth)} of them on whole cubes")
    print(evaluated(out / "truth", out))


def label_both(out: Path) -> None:
    """Ours gets no prompt. The paper's gets a box round every cube in every image, up to 10 % loose."""
    ours, rng = out / "ours", np.random.default_rng(0)
    run_command("cube-capture", "run", "--sim", "--out", ours, "--arrangements", 25, "--views", 4, "--scale", 0.5)
    unseen = ("--arrangements", 15, "--views", 3, "--scale", 0.5, "--seed", 1)
    run_command("cube-capture", "run", "--sim", "--out", out / "new", *unseen)
    with simulated_cell() as world:
        for name, scene in read_scenes(ours / "scenes").items():
            for frame in scene.frames:
                view = View(scene.camera, scene.base_T_camera(frame.flange_in_base.pose))
                prompts = loose_prompts(world.scene(name), view, rng)
                write_atomic(out / "prompts" / f"{Path(frame.image).stem}.txt", dota.format_labels(prompts))
    print("ours:", run_command("cube-annotate", "run", ours))
    name_groups(ours)
    flags = ("--prompts", out / "prompts", "--out", out / "paper", "--method", "paper")
    print("paper:", run_command("cube-annotate", "run", ours / "images", *flags), flush=True)
    run_command("cube-dataset", "split", ours, "--ratios", "9:1:0")
    write_atomic(out / "paper/splits.json", (ours / "splits.json").read_bytes())


@main.command()
@out_option
@click.option("--minutes", default=10.0, show_default=True)
def labels(out: Path, minutes: float) -> None:
    """Train on our labels and on the paper's, side by side on a core each, and score on the truth of new scenes."""
    label_both(out)
    methods, os.environ["OMP_NUM_THREADS"] = ("ours", "paper"), "1"
    with ThreadPoolExecutor() as pool:
        runs = [(out / method, "--out", out / f"{method}-run", "--minutes", minutes) for method in methods]
        list(pool.map(lambda arguments: run_command("cube-train", *arguments, shown=True), runs))
    for method in methods:
        print(f"{method}, the labels:", Scores.of_folder(out / "ours/truth", Dataset(out / method)))
        print(f"{method}, the detector:", evaluated(out / "new/truth", out / f"{method}-run"))


@main.command()
@click.argument("folder", type=click.Path(exists=True, path_type=Path))
@click.argument("aside")
@out_option
@click.option("--minutes", default=10.0, show_default=True)
def photographs(folder: Path, aside: str, out: Path, minutes: float) -> None:
    """Train on our labels of FOLDER's scenes, with no prompt. Then detect and grasp in the scene ASIDE."""
    for name, scene in read_scenes(folder / "scenes").items():
        root = out / ("aside" if name == aside else "labelled")
        names = [f"scenes/{name}.json", *(f"images/{frame.image}" for frame in scene.frames)]
        for each in (*names, *(f"truth/{Path(frame.image).stem}.txt" for frame in scene.frames)):
            write_atomic(root / each, (folder / each).read_bytes())
    for root in (out / "labelled", out / "aside"):
        print("Labelling:", run_command("cube-annotate", "run", root))
        name_groups(root)
    run_command("cube-train", out / "labelled", "--out", out / "run", "--minutes", minutes, shown=True)
    print("Against our labels:", evaluated(out / "aside", out / "run"))
    run_command("cube-detect", out / "run", out / "aside", "--out", out / "found", "--preview", shown=True)
    print("Against the truth:", evaluated(out / "aside/truth", out / "found"))
    scene = read_solutions(out / "aside")[aside]
    tops_mm = scene.to_base(np.array([part.top_centre_mm for part in scene.parts]))
    for stem, found in json.loads((out / "found/grasps.json").read_text()).items():
        errors_mm = [np.linalg.norm(tops_mm - [e[axis] for axis in "XYZ"], axis=1).min() for e in found["grasps"]]
        print(f"{stem}: errors of {np.round(errors_mm, 1)} mm; refused {[e['reason'] for e in found['refused']]}")


if __name__ == "__main__":
    main()
