"""From a window of an image and prompts in the image's pixels to masks in the image's pixels."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from woodencube.cs_sam.prompts import Prompt
from woodencube.cs_sam.sam.masks import SURE, Mask
from woodencube.cs_sam.sam.networks import Array, Features, normalised
from woodencube.cs_sam.sam.runtimes import open_network
from woodencube.geometry.arrays import Floats, Rgb
from woodencube.geometry.raster import Raster, crop

_MOST_WHOLE_SHARE = 0.4  # of the window; a larger mask is the background
_VAGUE = 0.6  # the certainty of a mask
_WHOLES = ((1.5, 0.6), (4, 0.25))  # times the best-scoring mask's area, and the stability that is then enough


@dataclass(frozen=True, eq=False)
class Embedding:
    """An encoded window. ``xyxy_px`` is what the network's square input covers, padding included."""

    features: Features
    xyxy_px: Floats
    image_shape: tuple[int, ...]

    @property
    def grid(self) -> np.ndarray:
        """The image embedding at stride 16 over ``xyxy_px``: (rows, columns, 256) float32, read-only."""
        view = self.features.grid.view()
        view.flags.writeable = False
        return view


class Segmenter:
    """Holds the network and nothing about any image. Several threads may call it at once."""

    def __init__(self, weights: Path, input_px: int, device: str | None = None) -> None:
        self._network = open_network(weights, input_px, device)

    def embed(self, image: Rgb, window_xyxy: Floats) -> Embedding:
        """Encode part of an image."""
        window, side = crop(image, window_xyxy), self._network.input_px
        size_px = window.xyxy_px[2:] - window.xyxy_px[:2]
        filled = np.maximum(np.rint(side * size_px / size_px.max()), 1) if self._network.keeps_aspect else [side, side]
        width, height = (int(count) for count in filled)
        interpolation = cv2.INTER_AREA if size_px.max() > side else cv2.INTER_CUBIC
        resized = cv2.resize(window.values, (width, height), interpolation=interpolation)
        pixels = np.zeros((side, side, 3), np.float32)
        pixels[:height, :width] = normalised(resized)
        features = self._network.encode(pixels)
        corner = window.xyxy_px[:2]
        return Embedding(features, np.concatenate([corner, corner + size_px * side / (width, height)]), image.shape)

    def segment(self, embedding: Embedding, prompts: Sequence[Prompt]) -> list[Mask]:
        """One mask for each prompt."""
        alike = defaultdict(list)
        for index, prompt in enumerate(prompts):
            alike[prompt.box is None, len(prompt.points)].append(index)
        masks: dict[int, Mask] = {}
        for indices in alike.values():
            offers = self._decode(embedding, [prompts[index] for index in indices])
            for index, (logits, scores) in zip(indices, offers, strict=True):
                choice = _whole_object(logits, scores) if len(scores) > 1 else 0
                masks[index] = _mask(embedding, logits[choice], scores[choice])
                if not len(prompts[index].points):
                    masks[index] = self._not_the_ground(embedding, masks[index], np.array(prompts[index].box, float))
        return [masks[index] for index in range(len(prompts))]

    def _not_the_ground(self, embedding: Embedding, mask: Mask, box: Floats) -> Mask:
        """In a very loose box, SAM may vaguely outline the ground round the object. Then the object is the hole."""
        if mask.certainty > _VAGUE or (xyxy := mask.surrounded(box)) is None:
            return mask
        ((logits, scores),) = self._decode(embedding, [Prompt("", xyxy.tolist())])
        within = _mask(embedding, logits[0], scores[0])
        return within if within.certainty > SURE else mask

    def alternatives(self, embedding: Embedding, points_px: Floats) -> list[list[Mask]]:
        """For each of the points (N, 2), the three masks that SAM offers for it alone, in SAM's order."""
        prompts = [Prompt("", inside=[(x, y)]) for x, y in points_px]
        return [
            [_mask(embedding, *each) for each in zip(logits, scores, strict=True)]
            for logits, scores in self._decode(embedding, prompts)
        ]

    def _decode(self, embedding: Embedding, prompts: list[Prompt]) -> Iterator[tuple[Array, Array]]:
        """Each prompt's logits (M, h, w) and scores (M,). All have as many points, and all or none have a box."""
        corner, end = np.split(embedding.xyxy_px, 2)

        def to_input(points_px: Floats) -> Array:
            # The networks add the half pixel back.
            scaled: Floats = (points_px - corner) * self._network.input_px / (end - corner) - 0.5
            return scaled.astype(np.float32)

        for start in range(0, len(prompts), self._network.batch_size):
            batch = prompts[start : start + self._network.batch_size]
            boxes = points = inside = None
            if batch[0].box is not None:
                xyxy = np.array([prompt.visible_box(embedding.image_shape) for prompt in batch])
                boxes = to_input(xyxy.reshape(-1, 2, 2)).reshape(-1, 4)
            if len(batch[0].points):
                points = to_input(np.array([prompt.points for prompt in batch]))
                inside = np.array([[1] * len(prompt.inside) + [0] * len(prompt.outside) for prompt in batch])
            # A lone point may mean a part or the whole, so SAM offers several masks for it.
            several = boxes is None and len(batch[0].points) == 1
            logits, scores = self._network.decode(embedding.features, boxes, points, inside, several=several)
            yield from zip(logits, scores, strict=True)


def _mask(embedding: Embedding, logits: Array, score: float) -> Mask:
    return Mask.trimmed(Raster(logits, embedding.xyxy_px), float(score))


def _whole_object(logits: np.ndarray, scores: np.ndarray) -> int:
    """SAM scores a hole or a groove above the object round it, so a crisp mask that is much larger wins."""
    best, shares = int(scores.argmax()), (logits > 0).mean(axis=(1, 2))
    stability = (logits > 1).sum(axis=(1, 2)) / np.maximum((logits > -1).sum(axis=(1, 2)), 1)
    larger = [(shares > ratio * shares[best]) & (stability >= least) for ratio, least in _WHOLES]
    wholes = np.any(larger, axis=0) & (shares < _MOST_WHOLE_SHARE)
    return int(np.where(wholes, stability, 0).argmax()) if wholes.any() else best
