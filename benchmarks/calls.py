"""The time of cube-capture's commands and of the documented Python calls, on a small and a large input."""

import re
import tempfile
import time
from collections.abc import Callable
from contextlib import chdir
from functools import partial
from pathlib import Path
from statistics import median

import click
import numpy as np
from harness import run_command
from scale import make_dataset, make_results

from woodencube.capture.simulation import make_sample, mixed_scene, orbit_poses, write_recording
from woodencube.capture.template import cell_template
from woodencube.cs_sam import AlikeFinder, Annotator, Prompt
from woodencube.dataset import Dataset, read_image
from woodencube.dataset.classes.catalogue import read_catalogue
from woodencube.dataset.corrections import correct_cube
from woodencube.dataset.images import write_image
from woodencube.detection import Detector
from woodencube.geometry.boxes import envelope
from woodencube.metrics import Evaluation, cube_iou, read_predictions, read_truth, rotated_iou

WIDTHS_PX, IMAGES, BOXES = (612, 2448), (10, 5_113), (100, 1_000_000)


def show(title: str, call: Callable[[], object], repeats: int = 3) -> None:
    times_s = []
    for _ in range(repeats):
        start_s = time.perf_counter()
        call()
        times_s.append(time.perf_counter() - start_s)
    print(f"{title}: {median(times_s):.3g} s", flush=True)


def commands(width_px: int) -> None:
    values = {"controller_ip": '"127.0.0.1"', "port": 54600}
    filled = re.sub(
        r"(?m)^(?:# )?(controller_ip|port) =.*$", lambda key: f"{key[1]} = {values[key[1]]}", cell_template()
    )
    Path("filled.toml").write_text(filled, "utf-8")
    for line in (
        "init",
        "sheet --out sheet.pdf",
        "controller-files --cell filled.toml",
        "check --sim",
        "calibrate --sim --out calibration.json",
        f"run --sim --scale {width_px / 2448} --out recorded --arrangements 1 --views 10",
    ):
        print(f"cube-capture {line}:", run_command("cube-capture", *line.split()), flush=True)


def on_an_image(width_px: int, run: Path) -> None:
    annotator, detector, sample = Annotator(), Detector.load(run), make_sample(100, width=width_px)
    prompts = [Prompt(each.name, envelope(each.quad).tolist()) for each in sample.prompts]
    write_image(Path("image.png"), sample.image)
    show(f"read_image, {width_px} px", partial(read_image, "image.png"))
    show(f"Annotator.label, {len(prompts)} prompts", partial(annotator.label, sample.image, prompts))
    show("AlikeFinder.find", partial(AlikeFinder([(sample.image, prompts[:1])], annotator).find, sample.image), 1)
    show("Detector.detect", partial(detector.detect, sample.image), 9)
    scene, poses = mixed_scene(1, 9), orbit_poses(1, 4)
    show("write_recording, 4 views", partial(write_recording, Path("mixed"), scene, poses, scale=width_px / 2448), 1)


def on_a_dataset(images: int, boxes: int) -> None:
    make_dataset(Path("data"), images)
    dataset = Dataset("data")
    show(f"Dataset.labels, {images} images", lambda: [dataset.labels(each) for each in dataset.labelled_stems()], 1)
    show("correct_cube", partial(correct_cube, dataset, "s0", dataset.labels("s0_0")[0].part, name="cross"), 1)
    show("read_catalogue", partial(read_catalogue, dataset.root), 1)
    make_results(Path("results"), images, 10 * images, 20 * images)
    show(
        "Evaluation",
        lambda: Evaluation(read_truth(Path("results/truth")), read_predictions(Path("results/found"))).scores(),
        1,
    )
    pairs = np.random.default_rng(0).uniform(20, 40, (2, boxes, 5))
    for overlap in (rotated_iou, cube_iou):
        show(f"{overlap.__name__}, {boxes} pairs", partial(overlap, *pairs), 1)


@click.command(help=__doc__)
@click.argument("run", type=click.Path(exists=True, resolve_path=True, path_type=Path))
def main(run: Path) -> None:
    for width_px, images, boxes in zip(WIDTHS_PX, IMAGES, BOXES, strict=True):
        with tempfile.TemporaryDirectory() as name, chdir(name):
            commands(width_px)
            on_an_image(width_px, run)
            on_a_dataset(images, boxes)


if __name__ == "__main__":
    main()
