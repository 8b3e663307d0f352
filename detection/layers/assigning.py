"""Anchors, and which object each anchor, region or point has to answer for."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from woodencube.detection.layers.boxes import boxes_of, cell_centres, in_frame
from woodencube.detection.layers.overlaps import all_ious

BACKGROUND, IGNORED = -1, -2
_OBJECTS_AT_ONCE = 32  # each is compared with every anchor, so this bounds the memory


@dataclass(frozen=True, eq=False)
class Truth:
    """One training image's objects: boxes (N, 5), long side first, and classes (N,).

    ``ignored`` (M, 5) are objects whose centres are out of sight. Nothing is learnt where they lie.
    """

    boxes: Tensor
    kinds: Tensor
    ignored: Tensor

    def ignores(self, points: Tensor) -> Tensor:
        return inside(points, self.ignored).any(dim=0)

    def of(self, owners: Tensor) -> tuple[Tensor, Tensor]:
        """The box and the class of each owner. Where there is none, a unit box and the negative number."""
        boxes, rows = torch.cat([self.boxes.new_ones(2, 5), self.boxes]), owners - IGNORED
        return boxes[rows], torch.cat([self.kinds.new_tensor([IGNORED, BACKGROUND]), self.kinds])[rows]


def inside(points: Tensor, boxes: Tensor) -> Tensor:
    """Which of the points (P, 2) lie in each of the boxes (N, 5): shape (N, P)."""
    return (in_frame(points, boxes[:, None]).abs() <= boxes[:, None, 2:4] / 2).all(dim=-1)


def gathered(truths: list[Truth], owners: list[Tensor]) -> tuple[Tensor, Tensor]:
    """:meth:`Truth.of` for a batch: boxes (B, M, 5) and classes (B, M)."""
    boxes, kinds = zip(*map(Truth.of, truths, owners), strict=True)
    return torch.stack(boxes), torch.stack(kinds)


def anchors(maps: Tensor, stride: int, sizes: tuple[float, ...], ratios: tuple[float, ...] = (0.5, 1, 2)) -> Tensor:
    """Upright boxes (H * W * A, 5) at each cell's centre, of each size in strides and each ratio."""
    shapes = [(size / math.sqrt(ratio), size * math.sqrt(ratio)) for size in sizes for ratio in ratios]
    centres = cell_centres(maps, stride)
    return boxes_of(*torch.broadcast_tensors(centres[:, None], stride * centres.new_tensor(shapes))).flatten(0, 1)


@dataclass(frozen=True)
class ByOverlap:
    """A box answers for the object that it overlaps most, if by ``positive``; under ``negative`` it is background."""

    positive: float
    negative: float
    rotated: bool
    least_best: float = math.inf
    """Each object also gets its best boxes, if they overlap it by more than this."""

    def __call__(self, boxes: Tensor, truth: Truth) -> Tensor:
        """The index of each box's object, or ``BACKGROUND`` or ``IGNORED``."""
        highest = boxes.new_zeros(len(boxes))
        nearest, chosen = torch.full((2, len(boxes)), BACKGROUND, device=boxes.device)
        for start in range(0, len(truth.boxes), _OBJECTS_AT_ONCE):
            ious = all_ious(truth.boxes[start : start + _OBJECTS_AT_ONCE], boxes, rotated=self.rotated)
            values, rows = ious.max(dim=0)
            nearest, highest = torch.where(values > highest, rows + start, nearest), torch.maximum(values, highest)
            values, rows = (ious * (ious == ious.amax(dim=1, keepdim=True))).max(dim=0)
            chosen = torch.where(values > self.least_best, rows + start, chosen)
        rest = torch.where((highest >= self.negative) | truth.ignores(boxes[:, :2]), IGNORED, BACKGROUND)
        return torch.where(chosen >= 0, chosen, torch.where(highest >= self.positive, nearest, rest))


def drawn(owners: Tensor, count: int, positive_share: float) -> Tensor:
    """The indices of at most ``count`` boxes, at random, of which up to this share have an object."""

    def some(which: Tensor, most: int) -> Tensor:
        rows = which.nonzero()[:, 0]
        return rows[torch.randperm(len(rows), device=rows.device)[:most]]

    positives = some(owners >= 0, int(count * positive_share))
    return torch.cat([positives, some(owners == BACKGROUND, count - len(positives))])
