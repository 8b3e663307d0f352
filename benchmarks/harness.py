"""What the benchmarks share: running a command as a user would, and scoring labels against true ones."""

import json
import os
import subprocess
import sys
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy.optimize import linear_sum_assignment

from woodencube.dataset import Dataset, Label
from woodencube.dataset.exchange.formats import dota
from woodencube.geometry.arrays import Bools, Floats
from woodencube.geometry.boxes import quad_to_box
from woodencube.geometry.overlap import polygon_iou


@dataclass(frozen=True)
class Cost:
    seconds: float
    cpu_s: float
    peak_gb: float

    def __str__(self) -> str:
        return f"{self.seconds:.1f} s ({self.cpu_s:.1f} s of processor time), {self.peak_gb:.2f} GB"


def words_of(name: str, *arguments: object) -> list[str]:
    """An installed command, with its arguments."""
    return [str(Path(sys.executable).with_name(name)), *map(str, arguments)]


def run_command(name: str, *arguments: object, shown: bool = False) -> Cost:
    """Run an installed command in a process of its own (Linux)."""
    start = time.perf_counter()
    process = subprocess.Popen(words_of(name, *arguments), stdout=None if shown else subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{name} failed")
    return Cost(time.perf_counter() - start, usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024 / 1e9)


def evaluated(*arguments: object) -> str:
    """The overall scores of ``cube-eval``."""
    scores = json.loads(subprocess.check_output(words_of("cube-eval", *arguments, "--json")))
    return "  ".join(f"{name} {value:.4g}" for name, value in scores.items() if isinstance(value, int | float))


@dataclass(frozen=True)
class Scores:
    """One entry for each true box that is not difficult. A box with no label has IoU 0."""

    iou: Floats
    angle_deg: Floats
    centre_px: Floats
    doubt: Floats

    @classmethod
    def of(cls, images: Sequence[tuple[Sequence[Label], Sequence[Label]]]) -> "Scores":
        """Match each image's (truth, labels) one to one."""
        rows = []
        for truth, labels in images:
            ious = np.array([[polygon_iou(t.quad, x.quad) for x in labels] for t in truth])
            ious = ious.reshape(len(truth), len(labels))
            match = {i: j for i, j in zip(*linear_sum_assignment(-ious), strict=True) if ious[i, j] > 0}
            rows += [
                compare(true, labels[match[i]]) if i in match else (0, 45, np.inf, 1)
                for i, true in enumerate(truth)
                if not true.difficulty
            ]
        return cls(*np.array(rows).T)

    @classmethod
    def of_folder(cls, truth_dir: Path, dataset: Dataset) -> "Scores":
        return cls.of([(dota.read_labels(p), dataset.labels(p.stem) or []) for p in sorted(truth_dir.glob("*.txt"))])

    @property
    def good(self) -> Bools:
        return (self.iou >= 0.9) & (self.angle_deg <= 2)

    def __str__(self) -> str:
        return (
            f"{len(self.iou):4} boxes  mean IoU {self.iou.mean():.3f}  good {self.good.mean():6.1%}  "
            f"median centre error {np.median(self.centre_px):.2f} px"
        )


def compare(true: Label, label: Label) -> tuple[float, float, float, float]:
    """IoU, angle error modulo 90 degrees, centre error and the label's doubt."""
    turn_rad = quad_to_box(true.quad)[4] - quad_to_box(label.quad)[4]
    angle_deg = abs((np.degrees(turn_rad) + 45) % 90 - 45)
    centre_px = np.linalg.norm(true.quad.mean(axis=0) - label.quad.mean(axis=0))
    return polygon_iou(true.quad, label.quad), float(angle_deg), float(centre_px), label.doubt
