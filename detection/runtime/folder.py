"""Detecting in many images, and what is written of it."""

import json
import zipfile
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import cv2
import numpy as np

from woodencube.dataset.detections import detection_files, detection_path, write_detections
from woodencube.dataset.exchange.formats import dota
from woodencube.dataset.files import replacing, write_atomic
from woodencube.dataset.images import read_image, write_image
from woodencube.dataset.plots.preview import draw_labels
from woodencube.dataset.results import FEATURES, GRASPS, LIVE, PREVIEW, ZIP, ResultsFolder
from woodencube.dataset.table import BoxTable
from woodencube.detection.runs import CARD
from woodencube.detection.runtime.detections import Detections
from woodencube.detection.runtime.detector import LEAST_TO_REFINE, Detector
from woodencube.geometry.arrays import Floats, Rgb
from woodencube.geometry.boxes import clip_to_image, envelope, grow, xyxy_to_quad
from woodencube.geometry.errors import IMAGE_FAULTS, ModelError, WoodenCubeError

_ARROW = (255, 79, 216)
_SIDE_FACES = 0.08  # a prompt holds the whole cube, and a detection only its top
_LEAST_PROMPT_PX = 2  # a thinner box, left where the border cuts a detection, holds nothing to outline


def found_table(found: Mapping[str, Detections], classes: list[str]) -> BoxTable:
    """The detections of images, by stem, as ``cube-eval`` scores them and Task 1 files hold them."""
    image = np.repeat(np.arange(len(found)), [len(each) for each in found.values()])
    kinds = np.concatenate([np.empty(0, int), *(each.kinds for each in found.values())])
    quads = np.concatenate([np.empty((0, 4, 2)), *(each.quads for each in found.values())])
    scores = np.concatenate([np.empty(0), *(each.scores for each in found.values())])
    return BoxTable(list(found), classes, image, kinds, quads, np.zeros(len(image), bool), scores)


def detect_files(detector: Detector, paths: Iterable[Path], mm_per_px: Iterable[float | None]) -> BoxTable:
    pairs = zip(paths, mm_per_px, strict=True)
    found = {path.stem: detector.detect(read_image(path), mm_per_px=scale) for path, scale in pairs}
    return found_table(found, detector.card.classes)


def draw_detections(image: Rgb, found: Detections) -> Rgb:
    """An arrow from a box's centre shows its heading."""
    image, pairs = image.copy(), list(zip(found.labels(), found.scores, strict=True))
    for quad in (label.quad for label, _ in pairs if label.name in found.headings):
        ends = (tuple(np.rint(each).astype(int).tolist()) for each in (quad.mean(axis=0), quad[1:3].mean(axis=0)))
        cv2.arrowedLine(
            image, next(ends), next(ends), _ARROW, max(max(image.shape) // 400, 1), cv2.LINE_AA, tipLength=0.3
        )
    return draw_labels(image, [replace(label, name=f"{label.name[:24]} {score:.2f}") for label, score in pairs])


def write_prompts(
    detector: Detector, paths: Iterable[Path], folder: Path, renamed: Mapping[Path, str] | None = None
) -> dict[Path, list[Floats]]:
    """Box prompts for the annotator. Returns, by image, the boxes of what may be an object but is under the threshold.

    An image in which nothing is found gets no file, which would say that it has no objects.
    """
    unsure = dict[Path, list[Floats]]()
    for path in paths:
        try:
            image = read_image(path)
        except (WoodenCubeError, OSError):
            continue  # the annotator names it
        found, prompts, unsure[path] = detector.detect(image), [], []
        likely = found.sure(min(LEAST_TO_REFINE, found.threshold / 2))
        for label, score in zip(likely.labels(), likely.scores, strict=True):
            xyxy = clip_to_image(grow(envelope(label.quad), _SIDE_FACES), image.shape).round(1)
            if (xyxy[2:] - xyxy[:2]).min() < _LEAST_PROMPT_PX:
                continue
            if score >= found.threshold:
                prompts.append(replace(label, quad=xyxy_to_quad(xyxy)))
            else:
                unsure[path].append(xyxy)
        if prompts:
            write_atomic(folder / f"{(renamed or {}).get(path, path.stem)}.txt", dota.format_labels(prompts))
    return unsure


@dataclass
class Results:
    """What ``cube-detect`` finds and writes. ``layer`` names a layer whose feature maps are drawn."""

    detector: Detector
    out: ResultsFolder
    least_score: float | None = None
    scale: float | None = None
    preview: bool = False
    layer: str | None = None
    zipped: bool = False
    """Whether to write the zip for DOTA's server."""
    also: Callable[[str, Rgb, Detections], None] = lambda stem, image, found: None
    """Is given each image with its detections."""
    renamed: Mapping[Path, str] = field(default_factory=dict)
    """The stems of the images that go by another than their own."""
    found: dict[str, Detections] = field(default_factory=dict)
    faults: list[str] = field(default_factory=list)
    _paths: list[Path] = field(default_factory=list)

    def planned(self, paths: Sequence[Path] | None) -> list[str]:
        """The files that may be written for these images, or with None for a live one."""
        stems = [Path(LIVE).stem] if paths is None else [self.renamed.get(path, path.stem) for path in paths]
        folders = [PREVIEW] * self.preview + [FEATURES] * (self.layer is not None)
        tasks = [detection_path(self.out.path, name).name for name in self.detector.card.classes]
        pictures = [f"{folder}/{stem}.jpg" for folder in folders for stem in stems]
        return [*tasks, CARD, GRASPS, *[ZIP] * self.zipped, *[LIVE] * (paths is None), *pictures]

    def add_file(self, path: Path, mm_per_px: float | None = None) -> None:
        """A fault fails this image alone."""
        try:
            self._add(self.renamed.get(path, path.stem), read_image(path), mm_per_px)
        except ModelError:
            raise
        except IMAGE_FAULTS as error:
            self.faults.append(str(error) if path.name in str(error) else f"{path}: {error}")
        if self.renamed.get(path, path.stem) in self.found:
            self._paths.append(path)

    def add_live(self, image: Rgb) -> None:
        write_image(self.out.file(LIVE), image)
        self._add(Path(LIVE).stem, image)

    def write(self, grasps: Mapping[str, object]) -> None:
        """The Task 1 files, the card, ``grasps.json`` if there are any, and the zip."""
        overlap = None
        if trained_on := self.detector.trained_on:
            overlap = trained_on.among([path for path in self._paths if path not in self.renamed])
            overlap.stems += [
                stem for path, stem in self.renamed.items() if stem in self.found and trained_on.among([path]).stems
            ]
        self.out.record(overlap)
        write_detections(self.out.path, [found_table(self.found, self.detector.card.classes)])
        self.detector.card.save(self.out.file(CARD))
        if grasps:
            write_atomic(self.out.file(GRASPS), json.dumps(grasps, indent=1) + "\n")
        if self.zipped:
            with replacing(self.out.file(ZIP)) as file, zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
                for path in detection_files(self.out.path):
                    archive.write(path, path.name)
        self.out.finish()

    def _add(self, stem: str, image: Rgb, mm_per_px: float | None = None) -> None:
        self.found[stem] = self.detector.detect(image, self.scale, mm_per_px=mm_per_px)
        if self.layer is not None:
            from woodencube.detection.runtime.features import draw_features

            maps = draw_features(self.detector, image, self.layer)  # first, as a wrong name should clear nothing
            write_image(self.out.file(f"{FEATURES}/{stem}.jpg"), maps)
        if self.preview:
            sure = self.found[stem].sure(self.least_score)
            write_image(self.out.file(f"{PREVIEW}/{stem}.jpg"), draw_detections(image, sure))
        self.also(stem, image, self.found[stem])
