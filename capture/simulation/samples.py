"""Small sample images with box prompts and true labels, for the demo, the tests and the benchmarks."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from woodencube.capture.simulation.render import render, silhouettes, true_labels
from woodencube.capture.simulation.scene import Scene, random_scene
from woodencube.dataset.files import write_atomic
from woodencube.dataset.formats import dota
from woodencube.dataset.images import write_image
from woodencube.dataset.labels import Label
from woodencube.geometry.arrays import Rgb
from woodencube.geometry.boxes import clip_to_image, envelope, xyxy_to_quad
from woodencube.geometry.camera import View


@dataclass(frozen=True, eq=False)
class Sample:
    """``prompts`` are horizontal boxes round the blocks of ``truth``, up to 10 % loose on each side."""

    image: Rgb
    prompts: list[Label]
    truth: list[Label]

    def write(self, folder: Path, stem: str) -> None:
        write_image(folder / "images" / f"{stem}.png", self.image)
        write_atomic(folder / "prompts" / f"{stem}.txt", dota.format_labels(self.prompts))
        write_atomic(folder / "truth" / f"{stem}.txt", dota.format_labels(self.truth))


def make_sample(seed: int, scene: Scene | None = None, width: int = 1224) -> Sample:
    """A scene as the workcell's camera sees it from about 650 mm, at any resolution."""
    rng = np.random.default_rng([seed, 3])
    scene = scene or random_scene(seed)
    position_mm, tilt_rad = np.array([0, 0, rng.uniform(620, 720)]), rng.uniform(-0.03, 0.03, 2)
    view = View.from_above(width, width * 2048 // 2448, 1.42 * width, position_mm, (*tilt_rad, 0))
    image, truth = render(scene, view, exposure=rng.uniform(0.7, 1.3)), true_labels(scene, view)
    prompts = []
    for label, outline in zip(truth, silhouettes(scene, view), strict=True):
        xyxy = clip_to_image(envelope(outline), image.shape)
        size_px = xyxy[2:] - xyxy[:2]
        loose = clip_to_image(xyxy + np.concatenate([-size_px, size_px]) * rng.uniform(0, 0.1, 4), image.shape)
        prompts.append(Label(xyxy_to_quad(loose.round()), label.name))
    return Sample(image, prompts, truth)
