"""Detecting in many images, and what is written of it."""

import json
import zipfile
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from woodencube.dataset.detections import detection_files, refuse_other_detections, write_detections
from woodencube.dataset.exchange.formats import dota
from woodencube.dataset.files import replacing, write_atomic
from woodencube.dataset.folders import stem_key
from woodencube.dataset.images import read_image, write_image
from woodencube.dataset.plots.preview import draw_labels
from woodencube.dataset.scenes.recorded import read_scenes
from woodencube.dataset.table import BoxTable
from woodencube.detection.runtime.detections import SURE, Detections
from woodencube.detection.runtime.detector import Detector
from woodencube.detection.runtime.grasps import Grasp, Viewpoint, grasps_of
from woodencube.geometry.arrays import Rgb
from woodencube.geometry.boxes import clip_to_image, envelope, grow, xyxy_to_quad
from woodencube.geometry.errors import ModelError, WoodenCubeError

_SIDE_FACES = 0.08  # a prompt holds the whole cube, and a detection only its top


def found_table(found: Mapping[str, Detections], classes: list[str]) -> BoxTable:
    """The detections of images, by stem, as ``cube-eval`` scores them and Task 1 files hold them."""
    image = np.repeat(np.arange(len(found)), [len(each) for each in found.values()])
    kinds = np.concatenate([np.empty(0, int), *(each.kinds for each in found.values())])
    quads = np.concatenate([np.empty((0, 4, 2)), *(each.quads for each in found.values())])
    scores = np.concatenate([np.empty(0), *(each.scores for each in found.values())])
    return BoxTable(list(found), classes, image, kinds, quads, np.zeros(len(image), bool), scores)


def detect_files(detector: Detector, paths: Iterable[Path]) -> BoxTable:
    return found_table({path.stem: detector.detect(read_image(path)) for path in paths}, detector.card.classes)


def draw_detections(image: Rgb, found: Detections) -> Rgb:
    pairs = zip(found.labels(), found.scores, strict=True)
    return draw_labels(image, [replace(label, name=f"{label.name[:24]} {score:.2f}") for label, score in pairs])


def write_prompts(detector: Detector, paths: Iterable[Path], folder: Path) -> int:
    """Box prompts for the annotator. Returns how many images have some.

    An image in which nothing is found gets no file, which would say that it has no objects.
    """
    written = 0
    for path in paths:
        try:
            image = read_image(path)
        except (WoodenCubeError, OSError):
            continue  # the annotator names it
        prompts = []
        for label in detector.detect(image).sure().labels():
            xyxy = clip_to_image(grow(envelope(label.quad), _SIDE_FACES), image.shape).round(1)
            if (xyxy[2:] - xyxy[:2]).min() >= 2:
                prompts.append(replace(label, quad=xyxy_to_quad(xyxy)))
        if prompts:
            write_atomic(folder / f"{path.stem}.txt", dota.format_labels(prompts))
            written += 1
    return written


def recorded_viewpoints(scenes: Path) -> dict[str, Viewpoint]:
    """By the key of each image's stem."""
    return {
        stem_key(Path(frame.image).stem): Viewpoint(
            scene.calibration_of(frame), frame.flange_in_base.pose, scene.cube_edge_mm
        )
        for scene in read_scenes(scenes).values()
        for frame in scene.frames
    }


def forget_grasps(folder: Path) -> None:
    """Before anything can fail, so that an earlier image's poses are never taken for the new one's."""
    (folder / "grasps.json").unlink(missing_ok=True)


@dataclass
class Results:
    """The folder that ``cube-detect`` fills. ``layer`` names a layer whose feature maps are drawn."""

    detector: Detector
    folder: Path
    least_score: float = SURE
    scale: float | None = None
    preview: bool = False
    layer: str | None = None
    found: dict[str, Detections] = field(default_factory=dict)
    grasps: dict[str, list[Grasp]] = field(default_factory=dict)
    faults: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        refuse_other_detections(self.folder, self.detector.card.classes)

    def add_file(self, path: Path, viewpoint: Viewpoint | None = None) -> None:
        """A fault fails this image alone."""
        try:
            self.add(path.stem, read_image(path), viewpoint)
        except ModelError:
            raise
        except (WoodenCubeError, PermissionError, FileNotFoundError) as error:
            self.faults.append(str(error) if path.name in str(error) else f"{path}: {error}")

    def add(self, stem: str, image: Rgb, viewpoint: Viewpoint | None = None) -> None:
        self.found[stem] = self.detector.detect(image, self.scale)
        sure = self.found[stem].sure(self.least_score)
        if self.preview:
            write_image(self.folder / "preview" / f"{stem}.jpg", draw_detections(image, sure))
        if self.layer is not None:
            from woodencube.detection.runtime.features import draw_features

            write_image(self.folder / "features" / f"{stem}.jpg", draw_features(self.detector, image, self.layer))
        if viewpoint:
            self.grasps[stem] = grasps_of(sure, image.shape, viewpoint)

    def write(self, *, zipped: bool = False) -> None:
        """The Task 1 files, ``grasps.json`` if any image had a viewpoint, and the zip for DOTA's server if asked."""
        write_detections(self.folder, found_table(self.found, self.detector.card.classes))
        if self.grasps:
            images = {
                stem: {
                    "grasps": [{"class": e.name, "score": e.score, **e.pose.model_dump()} for e in grasps if e.pose],
                    "refused": [{"class": e.name, "score": e.score, "reason": e.refused} for e in grasps if not e.pose],
                }
                for stem, grasps in self.grasps.items()
            }
            write_atomic(self.folder / "grasps.json", json.dumps(images, indent=1) + "\n")
        if zipped:
            with replacing(self.folder / "Task1.zip") as file, zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as out:
                for path in detection_files(self.folder):
                    out.write(path, path.name)
