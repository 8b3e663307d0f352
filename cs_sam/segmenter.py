"""From a window of an image and prompts in the image's pixels to masks in the image's pixels."""

import os
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import torch

from woodencube.cs_sam.masks import Mask
from woodencube.cs_sam.networks import Network, OriginalNetwork, TransformersNetwork
from woodencube.cs_sam.prompts import Prompt
from woodencube.geometry.arrays import Floats, Rgb
from woodencube.geometry.errors import ModelError
from woodencube.geometry.raster import Raster, crop

_MEAN = np.array([123.675, 116.28, 103.53], np.float32)
_DEVIATION = np.array([58.395, 57.12, 57.375], np.float32)
_MOST_WHOLE_SHARE = 0.4  # of the window; a larger mask is the ground
_WHOLES = ((1.5, 0.6), (4, 0.25))  # times the best-scoring mask's area, and the stability that is then enough


@dataclass(frozen=True, eq=False)
class Embedding:
    """An encoded window. ``xyxy_px`` is what the network's square input covers, padding included."""

    features: Any
    xyxy_px: Floats
    image_shape: tuple[int, ...]


class Segmenter:
    """Holds the network and nothing about any image."""

    def __init__(self, weights: Path, input_px: int, device: str | None = None) -> None:
        self.device = _choose_device(device)
        self._network: Network = (
            TransformersNetwork(weights, input_px, self.device)
            if weights.is_dir()
            else OriginalNetwork(weights, self.device)
        )
        # Decoding costs 30 MB a prompt at full size, and a CPU gains nothing from large batches.
        self._batch = 4 if self.device.type == "cpu" else 32

    @torch.inference_mode()
    def embed(self, image: Rgb, window_xyxy: Floats) -> Embedding:
        """Encode part of an image."""
        window, side = crop(image, window_xyxy), self._network.input_px
        size_px = window.xyxy_px[2:] - window.xyxy_px[:2]
        filled = np.maximum(np.rint(side * size_px / size_px.max()), 1) if self._network.keeps_aspect else [side, side]
        width, height = (int(count) for count in filled)
        interpolation = cv2.INTER_AREA if size_px.max() > side else cv2.INTER_CUBIC
        resized = cv2.resize(window.values, (width, height), interpolation=interpolation)
        pixels = np.zeros((1, side, side, 3), np.float32)
        pixels[0, :height, :width] = (resized - _MEAN) / _DEVIATION
        features = self._network.encode(torch.from_numpy(pixels).to(self.device).permute(0, 3, 1, 2))
        corner = window.xyxy_px[:2]
        return Embedding(features, np.concatenate([corner, corner + size_px * side / (width, height)]), image.shape)

    def segment(self, embedding: Embedding, prompts: Sequence[Prompt]) -> list[Mask]:
        """One mask for each prompt."""
        alike = defaultdict(list)
        for index, prompt in enumerate(prompts):
            alike[prompt.box is None, len(prompt.points)].append(index)
        masks: dict[int, Mask] = {}
        for indices in alike.values():
            for start in range(0, len(indices), self._batch):
                batch = indices[start : start + self._batch]
                masks.update(zip(batch, self._decode(embedding, [prompts[index] for index in batch]), strict=True))
        return [masks[index] for index in range(len(prompts))]

    @torch.inference_mode()
    def _decode(self, embedding: Embedding, prompts: list[Prompt]) -> list[Mask]:
        corner, end = np.split(embedding.xyxy_px, 2)

        def to_input(points_px: Floats) -> torch.Tensor:
            # The networks add the half pixel back.
            scaled = (points_px - corner) * self._network.input_px / (end - corner) - 0.5
            return torch.tensor(scaled, dtype=torch.float32, device=self.device)

        boxes = points = inside = None
        if prompts[0].box is not None:
            xyxy = np.array([prompt.visible_box(embedding.image_shape) for prompt in prompts])
            boxes = to_input(xyxy.reshape(-1, 2, 2)).flatten(1)
        if len(prompts[0].points):
            points = to_input(np.array([prompt.points for prompt in prompts]))
            flags = [[1] * len(prompt.inside) + [0] * len(prompt.outside) for prompt in prompts]
            inside = torch.tensor(flags, device=self.device)
        # A lone point may mean a part or the whole, so SAM offers several masks for it.
        several = boxes is None and len(prompts[0].points) == 1
        logits, scores = self._network.decode(embedding.features, boxes, points, inside, several=several)
        masks = []
        for offered, offered_scores in zip(logits.cpu().numpy(), scores.cpu().numpy(), strict=True):
            choice = _whole_object(offered, offered_scores)
            masks.append(Mask.trimmed(Raster(offered[choice], embedding.xyxy_px), float(offered_scores[choice])))
        return masks


def _whole_object(logits: np.ndarray, scores: np.ndarray) -> int:
    """SAM scores a hole or a groove above the object round it, so a crisp mask that is much larger wins."""
    best, shares = int(scores.argmax()), (logits > 0).mean(axis=(1, 2))
    stability = (logits > 1).sum(axis=(1, 2)) / np.maximum((logits > -1).sum(axis=(1, 2)), 1)
    larger = [(shares > ratio * shares[best]) & (stability >= least) for ratio, least in _WHOLES]
    wholes = np.any(larger, axis=0) & (shares < _MOST_WHOLE_SHARE)
    return int(np.where(wholes, stability, 0).argmax()) if wholes.any() else best


def _choose_device(name: str | None) -> torch.device:
    if name is None:
        if torch.cuda.is_available():
            return torch.device("cuda", int(os.environ.get("LOCAL_RANK", "0")) % torch.cuda.device_count())
        name = "mps" if torch.backends.mps.is_available() else "cpu"
    try:
        return torch.zeros(1, device=name).device
    except (RuntimeError, AssertionError) as error:
        raise ModelError(f"The device {name} cannot be used: {str(error).splitlines()[0]}") from error
