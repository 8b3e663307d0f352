"""Scoring the model on the images kept aside, as ``cube-eval`` would."""

import time

from woodencube.dataset.images import read_image
from woodencube.detection.runtime.detections import Detections
from woodencube.detection.runtime.detector import Detector
from woodencube.detection.runtime.folder import found_table
from woodencube.detection.training.examples import Example, table_of
from woodencube.metrics import Evaluation

SCORES = ("map50", "map50_95", "cube_map", "grasp_ap", "median_angle_deg")
_LEAST_IMAGES = 4  # however short the time is, to fill the picture of samples


def validate(
    detector: Detector, examples: list[Example], most_s: float
) -> tuple[dict[str, float | None], list[Detections]]:
    """The scores, and the detections in as many of the images as there was time for."""
    start, found = time.monotonic(), list[Detections]()
    for example in examples:
        if len(found) >= _LEAST_IMAGES and time.monotonic() - start > most_s:
            break
        found.append(detector.detect(read_image(example.path)))
    return scores_of(examples[: len(found)], found, detector.card.classes), found


def scores_of(examples: list[Example], found: list[Detections], classes: list[str]) -> dict[str, float | None]:
    truth = table_of(examples, classes)
    scores, _ = Evaluation(truth, found_table(dict(zip(truth.stems, found, strict=True)), classes)).scores()
    return {name: getattr(scores, name) for name in SCORES}


def score_cells(scores: dict[str, float | None]) -> dict[str, str]:
    return {name: "-" if value is None else f"{value:.3f}" for name, value in scores.items()}


def fitness(scores: dict[str, float | None]) -> float:
    """What the best checkpoint is best at: finding objects, and placing them. ``grasp_ap`` is noisy on few images."""
    return sum(weight * (scores[name] or 0) for name, weight in {"map50": 1, "map50_95": 1, "grasp_ap": 0.25}.items())
