"""Boxes as the numbers that a network predicts, relative to reference boxes or points. Upright boxes have angle 0."""

import math
from dataclasses import dataclass
from typing import Protocol

import torch
from torch import Tensor

from woodencube.detection.layers.boxes import boxes_of, corners, in_frame, nearest_spelling, turned, upright

_MOST_LOG_RATIO = math.log(1000 / 16)  # Faster R-CNN's bound, so that an untrained head cannot overflow


class Coder(Protocol):
    @property
    def width(self) -> int:
        """How many numbers a code has."""

    def encode(self, boxes: Tensor, references: Tensor) -> Tensor: ...

    def decode(self, codes: Tensor, references: Tensor) -> Tensor: ...


@dataclass(frozen=True)
class Deltas:
    """The centre's offset, the log of the size ratios and the turn, each over its spread.

    With four spreads, it codes the upright box round each box.
    """

    spreads: tuple[float, ...]
    project: bool = True
    """Measure the offset along the reference's own sides."""
    swap: bool = True
    """Swap w and h where that needs less turn."""
    unit_rad: float = 1
    least_turn_rad: float = -math.pi / 2

    @property
    def width(self) -> int:
        return len(self.spreads)

    def encode(self, boxes: Tensor, references: Tensor) -> Tensor:
        if self.width == 4:
            boxes = upright(boxes)
        elif self.swap:
            boxes = nearest_spelling(boxes, references[..., 4])
        offsets = in_frame(boxes[..., :2], references) if self.project else boxes[..., :2] - references[..., :2]
        turn = (boxes[..., 4] - references[..., 4] - self.least_turn_rad) % math.pi + self.least_turn_rad
        codes = boxes_of(
            offsets / references[..., 2:4], (boxes[..., 2:4] / references[..., 2:4]).log(), turn / self.unit_rad
        )
        return codes[..., : self.width] / codes.new_tensor(self.spreads)

    def decode(self, codes: Tensor, references: Tensor) -> Tensor:
        codes = codes * codes.new_tensor(self.spreads)
        offsets = codes[..., :2] * references[..., 2:4]
        centres = references[..., :2] + (turned(offsets, references[..., 4]) if self.project else offsets)
        sizes = references[..., 2:4] * codes[..., 2:4].clamp(-_MOST_LOG_RATIO, _MOST_LOG_RATIO).exp()
        return boxes_of(centres, sizes, references[..., 4] + codes[..., 4] * self.unit_rad if self.width == 5 else None)


UPRIGHT = Deltas((1, 1, 1, 1))


class Midpoints:
    """The upright box round a box, and how far the box's top and right corners lie from the middles of its sides."""

    width = 6

    def encode(self, boxes: Tensor, references: Tensor) -> Tensor:
        return torch.cat([UPRIGHT.encode(boxes, references), 2 * _slides(boxes)], dim=-1)

    def decode(self, codes: Tensor, references: Tensor) -> Tensor:
        frame, slides = UPRIGHT.decode(codes[..., :4], references), (codes[..., 4:] / 2).clamp(-0.5, 0.5)
        top, right = _top_and_right(frame, slides)
        # The parallelogram becomes a rectangle when its shorter diagonal is stretched to equal the longer.
        top_length, right_length = top.norm(dim=-1, keepdim=True), right.norm(dim=-1, keepdim=True)
        longer = torch.maximum(top_length, right_length)
        top, right = top * longer / top_length, right * longer / right_length
        along = right - top
        sizes = torch.stack([along.norm(dim=-1), (right + top).norm(dim=-1)], dim=-1).clamp(min=0.1)
        return boxes_of(frame[..., :2], sizes, torch.atan2(along[..., 1], along[..., 0] + 1e-9))


def encode_glides(boxes: Tensor) -> Tensor:
    """How far along each side of the upright box a corner lies, clockwise from the top, and the ratio of the areas."""
    glides, ratio = _slides(boxes) + 0.5, boxes[..., 2:4].prod(dim=-1) / upright(boxes)[..., 2:4].prod(dim=-1)
    return torch.cat([glides, glides, ratio[..., None]], dim=-1)


def decode_glides(codes: Tensor, frames: Tensor) -> Tensor:
    """Corners (..., 4, 2), on the sides of upright boxes."""
    first, second = (_top_and_right(frames, each - 0.5) for each in (codes[..., :2], codes[..., 2:4]))
    return frames[..., None, :2] + torch.stack([*first, -second[0], -second[1]], dim=-2)


def encode_distances(boxes: Tensor, points: Tensor) -> Tensor:
    """From points to a box's left, top, right and bottom sides, in its own frame. All are positive inside it."""
    place, half = in_frame(points, boxes), boxes[..., 2:4] / 2
    return torch.cat([half + place, half - place], dim=-1)


def decode_distances(distances: Tensor, angles: Tensor, points: Tensor) -> Tensor:
    before, after = distances[..., :2], distances[..., 2:]
    return boxes_of(points + turned((after - before) / 2, angles), before + after, angles)


def _slides(boxes: Tensor) -> Tensor:
    """The top corner's x and the right corner's y, from the centre, in sides of the upright box."""
    spokes = corners(nearest_spelling(boxes, math.pi / 4)) - boxes[..., None, :2]
    return torch.stack([spokes[..., 0, 0], spokes[..., 1, 1]], dim=-1) / upright(boxes)[..., 2:4]


def _top_and_right(frames: Tensor, slides: Tensor) -> tuple[Tensor, Tensor]:
    w, h = frames[..., 2], frames[..., 3]
    return torch.stack([slides[..., 0] * w, -h / 2], dim=-1), torch.stack([w / 2, slides[..., 1] * h], dim=-1)
