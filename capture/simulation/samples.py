"""Small sample images with box prompts and true labels, for the demo, the tests and the benchmarks."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation

from woodencube.capture.devices import Exposure
from woodencube.capture.simulation.camera import SimulatedCamera
from woodencube.capture.simulation.scene import Scene, random_scene
from woodencube.capture.simulation.sensor import NOMINAL_EXPOSURE_US
from woodencube.capture.simulation.truth import silhouettes, true_labels
from woodencube.dataset.exchange.formats import dota
from woodencube.dataset.files import write_atomic
from woodencube.dataset.images import write_image
from woodencube.dataset.labels import Label
from woodencube.geometry.arrays import Rgb
from woodencube.geometry.boxes import clip_to_image, envelope, xyxy_to_quad
from woodencube.geometry.calibration import Calibration
from woodencube.geometry.camera import View, pinhole
from woodencube.geometry.poses import Xyzabc


@dataclass(frozen=True, eq=False)
class Sample:
    """``prompts`` are horizontal boxes round the blocks of ``truth``, up to 10 % loose on each side."""

    image: Rgb
    prompts: list[Label]
    truth: list[Label]

    def write(self, folder: Path, stem: str) -> None:
        """The prompts go last, so a sample that has them is whole."""
        write_image(folder / "images" / f"{stem}.png", self.image)
        write_atomic(folder / "truth" / f"{stem}.txt", dota.format_labels(self.truth))
        write_atomic(folder / "prompts" / f"{stem}.txt", dota.format_labels(self.prompts))


def make_sample(seed: int, scene: Scene | None = None, width: int = 1224) -> Sample:
    """A scene as the workcell's camera sees it from about 650 mm, at any resolution."""
    rng = np.random.default_rng([seed, 3])
    scene = scene or random_scene(seed)
    base_T_camera = np.eye(4)
    base_T_camera[2, 3] = rng.uniform(620, 720)
    base_T_camera[:3, :3] = np.diag([1, -1, -1]) @ Rotation.from_rotvec([*rng.uniform(-0.03, 0.03, 2), 0]).as_matrix()
    view = View(pinhole(width, width * 2048 // 2448, 1.42 * width), base_T_camera)
    calibration = Calibration(camera=view.camera, camera_in_flange=Xyzabc.from_pose(np.eye(4)))
    camera = SimulatedCamera(calibration, lambda: base_T_camera, seed)
    camera.show(scene)
    camera.configure(Exposure(NOMINAL_EXPOSURE_US * rng.uniform(0.7, 1.3)))
    return Sample(camera.grab(timeout_s=1), loose_prompts(scene, view, rng), camera.true_labels())


def loose_prompts(scene: Scene, view: View, rng: np.random.Generator) -> list[Label]:
    """A box round each part in sight as a person might draw it: side faces included, and up to 10 % loose."""
    prompts, shape = [], (view.camera.height, view.camera.width)
    for label, outline in zip(true_labels(scene, view), silhouettes(scene, view), strict=True):
        xyxy = clip_to_image(envelope(outline), shape)
        size_px = xyxy[2:] - xyxy[:2]
        loose = clip_to_image(xyxy + np.concatenate([-size_px, size_px]) * rng.uniform(0, 0.1, 4), shape)
        prompts.append(Label(xyxy_to_quad(loose.round()), label.name))
    return prompts
