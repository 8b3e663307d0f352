"""One training, from its start or from where it stopped."""

import math
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import torch
from accelerate import Accelerator
from filelock import FileLock, Timeout

from woodencube.dataset.exchange.aerial import link_aerial
from woodencube.dataset.splits import read_splits, write_splits
from woodencube.detection.card import Card
from woodencube.detection.checkpoints import read_checkpoint, save_checkpoint
from woodencube.detection.models.catalogue import build
from woodencube.detection.runs import BEST, LAST
from woodencube.detection.runtime.detector import Detector
from woodencube.detection.runtime.torch_network import TorchNetwork
from woodencube.detection.training.batches import Batches
from woodencube.detection.training.examples import Examples, gather
from woodencube.detection.training.learner import Learner, accelerator_for
from woodencube.detection.training.logs import Logs
from woodencube.detection.training.pixel_cache import PixelCache
from woodencube.detection.training.recipes import Recipe
from woodencube.detection.training.sizing import size_up
from woodencube.detection.training.validation import fitness, validate
from woodencube.geometry.errors import WoodenCubeError

_USUAL_STEPS, _LEAST_EPOCHS, _MOST_EPOCHS = 5000, 12, 600
_VALIDATIONS, _MOST_VALIDATED, _VALIDATION_SHARE = 8, 300, 0.015
_SAVE_EVERY_S, _SAVING_SHARE, _LOG_EVERY = 30, 0.02, 10
_BEGUN = ".begun"  # while the first best checkpoint has no last one beside it, and would pass for a finished model


@dataclass
class Standing:
    """How far a training has come. ``history`` has an entry for each validation."""

    step: int = 0
    progress: float = 0
    seconds: float = 0
    setting_up_s: float = 0
    validating_s: float = 0
    waiting_s: float = 0
    """For batches. If it is much of ``seconds``, reading images limits the training."""
    validated: int = _MOST_VALIDATED
    history: list[dict[str, Any]] = field(default_factory=list)

    @property
    def best(self) -> dict[str, Any]:
        return max(self.history[::-1], key=lambda each: fitness(each["scores"]))


@contextmanager
def training(
    root: Path, run: Path, recipe: Recipe, val_root: Path | None = None, device: str | None = None, spent_s: float = 0
) -> Iterator["Trainer"]:
    """A trainer that has the run's folder to itself. ``spent_s`` of the time budget are gone already."""
    start_s, accelerator = time.monotonic() - spent_s, accelerator_for(device)
    finished = (run / BEST).exists() and not (run / _BEGUN).exists() and not (run / LAST).exists()
    if (run / "images").is_dir() or finished:
        raise WoodenCubeError(f"{run} holds a dataset or a trained model; choose another --out.")
    earlier = read_splits(run) if (run / LAST).exists() else {}
    root = link_aerial(root, recipe.layout, run / "data") if recipe.layout else root
    examples = gather(root, val_root, reviewed=recipe.reviewed, earlier=earlier)
    with ExitStack() as stack:
        if accelerator.is_main_process:
            try:
                stack.enter_context(FileLock(run / ".lock", timeout=0))
            except Timeout:
                raise WoodenCubeError(f"Another training is writing to {run}; choose another --out.") from None
            for left_by_a_crash in run.glob(".*.partial"):
                left_by_a_crash.unlink()
            if (run / _BEGUN).exists() and not (run / LAST).exists():
                (run / BEST).unlink(missing_ok=True)
        yield stack.enter_context(closing(Trainer(examples, run, recipe, accelerator, start_s)))


class Trainer:
    def __init__(self, examples: Examples, run: Path, recipe: Recipe, accelerator: Accelerator, start_s: float) -> None:
        self.examples, self.run, self.recipe, self.accelerator = examples, run, recipe, accelerator
        self.standing, self._digest = Standing(), examples.digest
        saved = self._saved() if (run / LAST).exists() else None
        torch.manual_seed(recipe.seed)
        model = build(
            recipe.model, len(examples.classes), pretrained=not (recipe.from_scratch or saved), dropout=recipe.dropout
        )
        sizing, refines = size_up(examples.train, recipe), model.refiner is not None
        self.card = Card(
            model=recipe.model, classes=examples.classes, framing=sizing.framing, nms_iou=model.nms_iou, refines=refines
        )
        self.learner, size = Learner(model, recipe, accelerator), recipe.batch or model.batch
        self._cache = PixelCache(run, processes := accelerator.num_processes)
        batches = Batches(examples.train, sizing, recipe, size, self._cache, close_ups=refines, processes=processes)
        self._steps_an_epoch = batches.steps_an_epoch
        usual = min(max(round(_USUAL_STEPS / batches.steps_an_epoch), _LEAST_EPOCHS), _MOST_EPOCHS)
        self.epochs = recipe.epochs or (None if recipe.minutes else usual)
        if saved:
            self.learner.restore(saved["weights"], saved["training"]["learner"])
            self.standing = Standing(**saved["training"]["standing"])
        else:
            self.standing.setting_up_s = time.monotonic() - start_s
        self._start_s, self._save_at_s = start_s - self.standing.seconds, time.monotonic() + _SAVE_EVERY_S
        self._losses: dict[str, list[float]] = defaultdict(list)
        self._stream = batches.stream(self.standing.step, accelerator.process_index)
        # A fixed, mixed order, so that the first few images of the validation stand for all.
        mixed = np.random.default_rng(0).permutation(len(examples.val))
        self._val = sorted((examples.val[index] for index in mixed), key=lambda each: bool(each.difficult.all()))
        self._logs = None
        if accelerator.is_main_process and self.standing.progress < 1:
            write_splits(run, examples.splits)
            self._logs = Logs(run, self.standing.step)

    def description(self) -> str:
        examples, framing, minutes = self.examples, self.card.framing, self.recipe.minutes
        seen = (
            "whole" if framing.fit_px else f"in tiles, scaled by {', '.join(f'{each:.2g}' for each in framing.scales)},"
        )
        length = " or ".join([f"{self.epochs} epochs"] * bool(self.epochs) + [f"{minutes or 0:g} min"] * bool(minutes))
        return (
            f"{self.recipe.model} on {self.accelerator.device.type}, for {length}. Classes: {len(examples.classes)}. "
            f"Images: {len(examples.train)} to train and {len(examples.val)} to validate, "
            f"seen {seen} at {framing.input_px[0]} x {framing.input_px[1]}."
        )

    def advance(self, until: float = 1) -> Iterator[dict[str, Any]]:
        """Train until the progress is ``until``. In the leading process, yields each validation's entry."""
        standing = self.standing
        while standing.progress < until:
            before = standing.progress
            self._step()
            if not self._logs:
                continue
            if math.floor(standing.progress * _VALIDATIONS) > math.floor(before * _VALIDATIONS):
                self._validate(self._logs)
                yield standing.history[-1]
            elif time.monotonic() > self._save_at_s:
                self._save()

    def close(self) -> None:
        self._stream.close()
        self._cache.close()
        if self._logs:
            self._logs.close()

    def _step(self) -> None:
        standing, asked_s = self.standing, time.monotonic()
        batch = next(self._stream)
        standing.waiting_s += time.monotonic() - asked_s
        losses = self.learner.learn(batch, standing.step, standing.progress)
        if losses is None:
            raise WoodenCubeError(
                f"The loss is not finite at step {standing.step + 1}, so training has stopped. The checkpoints in "
                f"{self.run} are from before that. Try a lower --learning-rate, with another --out."
            )
        standing.step += 1
        for name, value in losses.items():
            self._losses[name].append(value)
        if self._logs and standing.step % _LOG_EVERY == 0:
            self._logs.numbers("loss", losses, standing.step)
        standing.progress = min(max(standing.progress, self._share_of_steps(), self._share_of_time()), 1)

    def _share_of_steps(self) -> float:
        return self.standing.step / (self.epochs * self._steps_an_epoch) if self.epochs else 0

    def _share_of_time(self) -> float:
        """By the leader's clock. The budget includes setting up, and the last validation."""
        if not self.recipe.minutes:
            return 0
        standing = self.standing
        budget_s = 60 * self.recipe.minutes - standing.setting_up_s - 1.5 * standing.validating_s - 2
        share = (time.monotonic() - self._start_s - standing.setting_up_s) / max(budget_s, 1e-3)
        own = torch.tensor(share * self.accelerator.is_main_process, device=self.accelerator.device)
        return float(self.accelerator.reduce(own))

    def _validate(self, logs: Logs) -> None:
        standing, start_s = self.standing, time.monotonic()
        # The first validation takes as many images as its share of the time allows, and the rest take the same.
        most_s = (
            60 * self.recipe.minutes * _VALIDATION_SHARE if self.recipe.minutes and not standing.history else math.inf
        )
        detector = Detector(self.card, TorchNetwork(self.learner.average))
        scores, found = validate(detector, self._val[: standing.validated], most_s)
        standing.validated = len(found)
        standing.history.append(
            {
                "step": standing.step,
                "epoch": round(standing.step / self._steps_an_epoch, 2),
                "minutes": round((time.monotonic() - self._start_s) / 60, 2),
                "losses": {name: float(np.mean(values)) for name, values in self._losses.items()},
                "scores": scores,
            }
        )
        self._losses.clear()
        if not (self.run / LAST).exists():
            (self.run / _BEGUN).touch()
        if standing.best is standing.history[-1]:
            save_checkpoint(self.run / BEST, self.card, self.learner.average.state_dict())
        logs.validation(standing.history, self._val, found)
        self._save()
        standing.validating_s = time.monotonic() - start_s

    def _save(self) -> None:
        start_s = time.monotonic()
        self.standing.seconds = start_s - self._start_s
        state = {
            "recipe": self.recipe.model_dump(mode="json"),
            "data": self._digest,
            "standing": asdict(self.standing),
            "learner": self.learner.state(),
        }
        save_checkpoint(self.run / LAST, self.card, self.learner.average.state_dict(), training=state)
        (self.run / _BEGUN).unlink(missing_ok=True)
        self._save_at_s = start_s + max(_SAVE_EVERY_S, (time.monotonic() - start_s) / _SAVING_SHARE)

    def _saved(self) -> dict[str, Any]:
        """The last checkpoint, if it is of this training."""
        card, saved = read_checkpoint(self.run / LAST)
        if "training" not in saved:
            raise WoodenCubeError(f"{self.run / LAST} holds no training to carry on; choose another --out.")
        before, now = Recipe(**saved["training"]["recipe"]).model_dump(), self.recipe.model_dump()
        if changes := [f"{key} {before[key]}, not {now[key]}" for key in now if before[key] != now[key]]:
            raise WoodenCubeError(
                f"{self.run} was begun with {'; '.join(changes)}. Repeat those, or choose another --out."
            )
        if saved["training"]["data"] != self._digest:
            earlier, finished = read_splits(self.run).keys(), saved["training"]["standing"]["progress"] >= 1
            mostly_same = len(earlier ^ self.examples.splits.keys()) <= len(earlier) / 10
            if finished or card.classes != self.examples.classes or not mostly_same:
                raise WoodenCubeError(f"{self.run} was trained on other images or labels; choose another --out.")
            self.examples.notes.append("Some images or labels have changed since the training began.")
        return saved
