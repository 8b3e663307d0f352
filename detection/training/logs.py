"""What a person looks at while a model trains: curves, sample predictions, a table and TensorBoard's logs."""

import csv
import io
from pathlib import Path
from typing import Any

import numpy as np
from torch.utils.tensorboard import SummaryWriter

from woodencube.dataset.files import replacing, write_atomic
from woodencube.dataset.images import read_image, write_image
from woodencube.dataset.plots.charts import chart
from woodencube.dataset.plots.preview import PAPER
from woodencube.detection.card import rescaled
from woodencube.detection.runtime.detections import Detections
from woodencube.detection.runtime.folder import draw_detections
from woodencube.detection.training.examples import Example
from woodencube.detection.training.validation import SCORES

_SAMPLE_PX, _COLUMNS, _ROWS = 800, 2, 2


class Logs:
    def __init__(self, run: Path, first_step: int) -> None:
        self._run = run
        self._writer = SummaryWriter(run / "tensorboard", purge_step=first_step + 1, flush_secs=20)

    def numbers(self, group: str, values: dict[str, Any], step: int) -> None:
        for name, value in values.items():
            if value is not None:
                self._writer.add_scalar(f"{group}/{name}", value, step)

    def validation(self, history: list[dict[str, Any]], examples: list[Example], found: list[Detections]) -> None:
        self.numbers("validation", history[-1]["scores"], history[-1]["step"])
        self._writer.flush()
        self._table(history)
        self._curves(history)
        self._samples(examples[: _COLUMNS * _ROWS], found)

    def close(self) -> None:
        self._writer.close()

    def _table(self, history: list[dict[str, Any]]) -> None:
        rows = [
            {key: each[key] for key in ("step", "epoch", "minutes")} | each["losses"] | each["scores"]
            for each in history
        ]
        table = csv.DictWriter(text := io.StringIO(), list({key: None for row in rows for key in row}))
        table.writeheader()
        table.writerows(rows)
        write_atomic(self._run / "history.csv", text.getvalue())

    def _curves(self, history: list[dict[str, Any]]) -> None:
        panels = [
            ("Training loss", "losses", list(history[-1]["losses"]), None),
            ("Validation AP", "scores", SCORES[:-1], 1.02),
            ("Median angle error, degrees", "scores", SCORES[-1:], None),
        ]
        with chart(13, 3.8) as figure, replacing(self._run / "curves.png") as file:
            for axes, (title, group, names, top) in zip(figure.subplots(1, 3), panels, strict=True):
                for name in names:
                    values = np.array([each[group].get(name) for each in history], float)
                    axes.plot([each["epoch"] for each in history], values, marker=".", label=name)
                axes.set(title=title, xlabel="Epoch", ylim=(0, top))
                if len(names) > 1:
                    axes.legend(frameon=False, fontsize=8)
            figure.savefig(file, format="png")

    def _samples(self, examples: list[Example], found: list[Detections]) -> None:
        pictures = [draw_detections(read_image(e.path), each.sure()) for e, each in zip(examples, found, strict=False)]
        pictures = [rescaled(each, _SAMPLE_PX / max(each.shape)) for each in pictures]
        height, width = np.max([each.shape[:2] for each in pictures], axis=0) + 6
        mosaic = np.full((height * -(-len(pictures) // _COLUMNS), width * _COLUMNS, 3), PAPER, np.uint8)
        for place, picture in enumerate(pictures):
            y, x = place // _COLUMNS * height + 3, place % _COLUMNS * width + 3
            mosaic[y : y + picture.shape[0], x : x + picture.shape[1]] = picture
        write_image(self._run / "samples.jpg", mosaic)
