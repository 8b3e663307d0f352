"""How time and memory grow: up to DOTA's size for scoring, and to ten times the paper's for every command."""

import io
import math
import os
import tempfile
import time
from contextlib import chdir, redirect_stdout
from pathlib import Path
from unittest import mock

import click
import cv2
import numpy as np
from harness import run_command

from woodencube.capture.simulation import orbit_poses
from woodencube.cli import annotate
from woodencube.cs_sam.pipeline import labeller
from woodencube.dataset.exchange.formats import dota
from woodencube.dataset.files import file_digest
from woodencube.dataset.images import write_image
from woodencube.dataset.records import ImageRecord, LabelRecord, Origin
from woodencube.dataset.scenes.projection import Projection
from woodencube.dataset.scenes.recorded import Frame, SceneRecord
from woodencube.dataset.scenes.solutions import Part, SceneSolution, SolvedView
from woodencube.geometry.arrays import Floats
from woodencube.geometry.boxes import box_to_quad
from woodencube.geometry.camera import pinhole
from woodencube.geometry.poses import Xyzabc

CLASSES = [f"class-{number}" for number in range(15)]
LEVEL = Xyzabc(X=0, Y=0, Z=0, A=0, B=0, C=0)
SQUARE_MM = [(-25, -25), (25, -25), (25, 25), (-25, 25)]
NAMING = f"cube-annotate name data {' '.join(f'unnamed-{kind}={CLASSES[kind]}' for kind in range(10))}"
LINES = (
    NAMING,
    "cube-annotate undo data",
    NAMING,
    "cube-dataset split data",
    "cube-dataset join data --out joined",
    "cube-dataset check data",
    "cube-dataset stats data",
    "cube-dataset export data --format coco --out coco",
    "cube-dataset import coco --out imported",
    "cube-dataset convert coco --to yolo-obb --out yolo",
    "cube-dataset convert yolo --to coco --out coco-again",
    "cube-dataset tile data --out tiles --size 128 --overlap 0",
    "cube-annotate run data/images --prompts data/no-objects --out prompted",
    "cube-eval data data --report report.html",
    "cube-train data --out run --size 128 --minutes 1",
    "cube-detect run --export run.onnx",
    "cube-detect run.onnx tiles --out found",
    "cube-dataset merge found --out merged",
)


def corners(boxes: Floats) -> list[str]:
    return [" ".join(f"{value:.1f}" for value in row) for row in box_to_quad(boxes).reshape(-1, 8).tolist()]


def make_results(root: Path, images: int, objects: int, detections: int) -> None:
    """Crowded as DOTA is: a few images hold most objects, side by side in rows and mostly of one class."""
    rng, lines = np.random.default_rng(0), [[] for _ in CLASSES]
    (root / "truth").mkdir(parents=True)
    (root / "found").mkdir()
    weights = rng.lognormal(0, 1.5, images)
    for image, count in enumerate(rng.multinomial(objects, weights / weights.sum())):
        rows, columns = np.divmod(np.arange(count), 100)
        boxes = np.column_stack([columns * 22, rows * 45, np.tile([40, 14, 0.8], (count, 1))])
        kinds = np.where(rng.random(count) < 0.9, rng.integers(15), rng.integers(0, 15, count))
        text = (f"{quad} {CLASSES[kind]} 0\n" for quad, kind in zip(corners(boxes), kinds, strict=True))
        (root / "truth" / f"P{image}.txt").write_text("".join(text))
        chosen = rng.integers(0, max(count, 1), round(count * detections / objects))
        noise = rng.normal(0, 1, (len(chosen), 5)) * rng.exponential(1, (len(chosen), 1))
        scores = 1 / (1 + np.abs(noise).sum(axis=1))
        for quad, kind, score in zip(
            corners(boxes[chosen] + noise * (2, 2, 1, 1, 0.05)), kinds[chosen], scores, strict=True
        ):
            lines[kind].append(f"P{image} {score:.4f} {quad}\n")
    for name, each in zip(CLASSES, lines, strict=True):
        (root / "found" / f"Task1_{name}.txt").write_text("".join(each))


def make_dataset(root: Path, images: int) -> None:
    """Solved scenes of ten views with ten unnamed cubes each, as cube-annotate leaves them. The images are tiny."""
    rng, camera = np.random.default_rng(0), pinhole(128, 64, 128)
    for part in ("images", "labelTxt", "meta", "scenes/cubes", "no-objects"):
        (root / part).mkdir(parents=True)
    pose, origin = Xyzabc(X=0, Y=0, Z=650, A=0, B=0, C=180), Origin(method="scene", model="", shape="", inputs="")
    for first in range(0, images, 10):
        stems = [f"s{first}_{view}" for view in range(min(10, images - first))]
        cubes = [
            Part(name=f"unnamed-{kind}", x_mm=55 * place - 250, y_mm=y_mm, yaw_deg=0, outline_mm=SQUARE_MM, top_mm=50)
            for place, (kind, y_mm) in enumerate(zip(rng.permutation(10), rng.uniform(-99, 99, 10), strict=True))
        ]
        views = [SolvedView(image=f"{stem}.jpg", camera=camera, camera_in_base=pose) for stem in stems]
        solved = SceneSolution(workplane_in_base=LEVEL, parts=cubes, views=views)
        frames = [Frame(image=view.image, flange_in_base=pose) for view in views]
        scene = SceneRecord(camera=camera, camera_in_base=pose, frames=frames)
        (root / f"scenes/s{first}.json").write_text(scene.model_dump_json())
        labels = [LabelRecord.of(label, decimals=2) for label in Projection(solved).labels(views[0])]
        text = dota.format_labels(label.label() for label in labels)
        for stem, view in zip(stems, solved.views, strict=True):
            cv2.imwrite(str(image := root / f"images/{stem}.jpg"), rng.integers(0, 256, (64, 128), dtype=np.uint8))
            view.image_digest, own = file_digest(image), {"scene": f"s{first}", "solution": solved.key}
            record = ImageRecord(image=image.name, image_digest=view.image_digest, origin=origin, labels=labels, **own)
            (root / f"meta/{stem}.json").write_bytes(record.dumps())
            (root / f"labelTxt/{stem}.txt").write_text(text)
            (root / f"no-objects/{stem}.txt").touch()
        (root / f"scenes/cubes/s{first}.json").write_bytes(solved.dumps())


def make_scene(root: Path, views: int, parts: int) -> SceneSolution:
    """Parts of many heights in a grid, which every view shows whole and obliquely, with tiny images."""
    rng, camera, columns = np.random.default_rng(0), pinhole(640, 512, 640), math.isqrt(parts - 1) + 1
    places_mm = 60 * (np.column_stack(np.divmod(np.arange(parts), columns)) - columns / 2)
    poses = [Xyzabc.from_pose(pose) for pose in orbit_poses(0, views, (0, 50), (130 * columns, 140 * columns))]
    frames = [Frame(image=f"v{number}.jpg", flange_in_base=pose) for number, pose in enumerate(poses)]
    SceneRecord(camera=camera, camera_in_flange=LEVEL, frames=frames).save(root / "scenes/s.json")
    for frame in frames:
        write_image(root / "images" / frame.image, np.zeros((camera.height, camera.width, 3), np.uint8))
    return SceneSolution(
        workplane_in_base=LEVEL,
        parts=[
            Part(x_mm=x_mm, y_mm=y_mm, yaw_deg=0, outline_mm=SQUARE_MM, top_mm=10 * rng.integers(1, 8))
            for x_mm, y_mm in places_mm
        ],
        views=[SolvedView(image=each.image, camera=camera, camera_in_base=each.flange_in_base) for each in frames],
    )


@click.group(help=__doc__)
def main() -> None:
    pass


@main.command()
def scoring() -> None:
    """cube-eval at DOTA's size, and at a tenth of it."""
    with tempfile.TemporaryDirectory() as name:
        for divisor in (10, 1):
            root, sizes = Path(name) / str(divisor), [count // divisor for count in (2806, 188_000, 1_000_000)]
            make_results(root, *sizes)
            cost = run_command("cube-eval", root / "truth", root / "found", "--json", "--report", root / "report.html")
            print("cube-eval, {} images, {} objects, {} detections:".format(*sizes), cost, flush=True)


@main.command()
@click.argument("sizes", type=int, nargs=-1)
@click.option("--only", default=[""], multiple=True, help="Only the command lines that hold this text.")
def commands(sizes: tuple[int, ...], only: tuple[str, ...]) -> None:
    """Each command that reads a dataset, on SIZES images: by default 10 and 51130."""
    for images in sizes or (10, 51_130):
        with tempfile.TemporaryDirectory() as name, chdir(name):
            make_dataset(Path("data"), images)
            os.sync()
            for line in (each for each in LINES if any(text in each for text in only)):
                print(f"{images} images, {line[:60]}:", run_command(*line.split()), flush=True)


@main.command()
def storing() -> None:
    """cube-annotate on one scene whose solution is given, so that only projecting and storing take time."""
    for views, parts in ((50, 50), (500, 50), (50, 200), (500, 200)):
        with tempfile.TemporaryDirectory() as name, chdir(name):
            solution, times = make_scene(Path("data"), views, parts), []
            for line in ("run data", "run data", "name data unnamed-1=block"):
                start_s = time.perf_counter()
                with mock.patch.object(labeller, "solve", return_value=solution), redirect_stdout(io.StringIO()):
                    annotate.main(line.split(), standalone_mode=False)
                times.append(time.perf_counter() - start_s)
            print("{} views, {} parts: {:.1f} s, a rerun {:.1f} s, a naming {:.1f} s".format(views, parts, *times))


if __name__ == "__main__":
    main()
