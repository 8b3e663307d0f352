"""Overlaps of boxes as tensors, with gradients."""

import torch
import torchvision
from torch import Tensor

from woodencube.detection.layers.boxes import corners, in_frame, xyxy

_PAIRS_AT_ONCE = 100_000  # which bounds the memory


def rotated_iou(a: Tensor, b: Tensor) -> Tensor:
    """The exact IoU of boxes (..., 5), pair by pair.

    The outline of ``a`` is cut wherever it crosses a line of a side of ``b``, and then pressed into ``b``.
    What lay outside is now flat along the sides, so the outline encloses just the shared area.
    """
    starts, half = in_frame(corners(a), b[..., None, :]), b[..., None, 2:4] / 2
    steps = starts.roll(-1, dims=-2) - starts
    safe = torch.where(steps.abs() < 1e-6, 1e-6, steps)
    cuts = torch.cat([torch.zeros_like(safe[..., :1]), (half - starts) / safe, (-half - starts) / safe], dim=-1)
    cuts = cuts.clamp(0, 1).sort(dim=-1).values
    x, y = (starts[..., None, :] + cuts[..., None] * steps[..., None, :]).flatten(-3, -2).clamp(-half, half).unbind(-1)
    shared = (x * y.roll(-1, dims=-1) - y * x.roll(-1, dims=-1)).sum(dim=-1).abs() / 2
    return shared / (a[..., 2] * a[..., 3] + b[..., 2] * b[..., 3] - shared).clamp(min=1e-6)


@torch.no_grad()
def all_ious(a: Tensor, b: Tensor, *, rotated: bool) -> Tensor:
    """Of every pair of boxes (N, 5) and (M, 5), or of the upright boxes round them: shape (N, M)."""
    ious: Tensor = torchvision.ops.box_iou(xyxy(a), xyxy(b))
    if rotated:
        for pairs in (ious > 0).nonzero().split(_PAIRS_AT_ONCE):
            rows, columns = pairs.unbind(1)
            ious[rows, columns] = rotated_iou(a[rows], b[columns])
    return ious


def prob_iou(a: Tensor, b: Tensor) -> Tensor:
    """One minus the Hellinger distance between the Gaussians of boxes (..., 5). It cannot see a square's angle."""
    (axx, ayy, axy), (bxx, byy, bxy) = _covariance(a), _covariance(b)
    xx, yy, xy, (dx, dy) = axx + bxx, ayy + byy, axy + bxy, (a[..., :2] - b[..., :2]).unbind(-1)
    spread, areas = (xx * yy - xy**2).clamp(min=1e-9), a[..., 2] * a[..., 3] * b[..., 2] * b[..., 3] / 144
    distance = (yy * dx**2 + xx * dy**2 - 2 * xy * dx * dy) / spread / 4 + (spread / (4 * areas + 1e-9)).log() / 2
    return 1 - (1 - (-distance.clamp(1e-6, 50)).exp() + 1e-7).sqrt()


def survivors(boxes: Tensor, scores: Tensor, most_iou: float) -> Tensor:
    """For boxes (N, 5), 1 for each that NMS on their upright boxes keeps, and 0 for the others."""
    if boxes.is_meta:  # only operations are being counted
        return torch.ones_like(scores)
    kept = torchvision.ops.nms(xyxy(boxes), scores, most_iou)
    return torch.zeros_like(scores).scatter(0, kept, torch.ones_like(kept, dtype=scores.dtype))


def _covariance(boxes: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    along, across, cos, sin = boxes[..., 2] ** 2 / 12, boxes[..., 3] ** 2 / 12, boxes[..., 4].cos(), boxes[..., 4].sin()
    return along * cos**2 + across * sin**2, along * sin**2 + across * cos**2, (along - across) * cos * sin
