"""Time and memory of ``cube-eval`` at DOTA's size, and of ``check`` and ``split`` at ten times the paper's."""

import json
import tempfile
from pathlib import Path

import click
import cv2
import numpy as np
from harness import run_command

from woodencube.geometry.arrays import Floats
from woodencube.geometry.boxes import box_to_quad

CLASSES = [f"class-{number}" for number in range(15)]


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
    """Scenes of ten views with ten objects each. The images are small: only their headers and ends are read."""
    rng, pose = np.random.default_rng(0), dict.fromkeys("XYZABC", 0)
    for part in ("images", "labelTxt", "scenes"):
        (root / part).mkdir(parents=True)
    camera = {"width": 128, "height": 64, "matrix": np.eye(3).tolist()}
    for scene in range(images // 10):
        stems, kinds = [f"s{scene}_{view}" for view in range(10)], rng.integers(0, 10, 10)
        for stem in stems:
            cv2.imwrite(str(root / "images" / f"{stem}.jpg"), rng.integers(0, 256, (64, 128), dtype=np.uint8))
            boxes = np.column_stack([np.arange(10) * 12 + 8, rng.uniform([9, 8, 8, 0], [55, 9, 9, 3], (10, 4))])
            text = (f"{quad} {CLASSES[kind]} 0\n" for quad, kind in zip(corners(boxes), kinds, strict=True))
            (root / "labelTxt" / f"{stem}.txt").write_text("".join(text))
        frames = [{"image": f"{stem}.jpg", "flange_in_base": pose} for stem in stems]
        (root / "scenes" / f"s{scene}.json").write_text(
            json.dumps({"camera": camera, "camera_in_flange": pose, "frames": frames})
        )


@click.command(help=__doc__)
def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        for divisor in (10, 1):
            root, sizes = Path(name) / str(divisor), [count // divisor for count in (2806, 188_000, 1_000_000)]
            make_results(root, *sizes)
            cost = run_command("cube-eval", root / "truth", root / "found", "--json", "--report", root / "report.html")
            print("cube-eval, {} images, {} objects, {} detections:".format(*sizes), cost, flush=True)
        make_dataset(Path(name) / "dataset", 51_130)
        for command in ("split", "check"):
            print(f"{command}, 51130 images:", run_command("cube-dataset", command, Path(name) / "dataset"), flush=True)


if __name__ == "__main__":
    main()
