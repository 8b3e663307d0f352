"""Oriented boxes ``(cx, cy, w, h, angle)`` as tensors, in the convention of ``geometry.boxes``.

All of it is elementwise, so that mixed precision leaves it in 32 bits.
"""

import math

import torch
from torch import Tensor


def turned(points: Tensor, angles: Tensor) -> Tensor:
    """Points (..., 2) turned by angles (...) from +x towards +y."""
    x, y, cos, sin = points[..., 0], points[..., 1], angles.cos(), angles.sin()
    return torch.stack([x * cos - y * sin, x * sin + y * cos], dim=-1)


def in_frame(points: Tensor, boxes: Tensor) -> Tensor:
    """Points (..., 2) from the centres of boxes (..., 5), along w and along h."""
    return turned(points - boxes[..., :2], -boxes[..., 4])


def points_in(boxes: Tensor, unit_points: Tensor) -> Tensor:
    """Where points (P, 2) of the square from -0.5 to 0.5 lie in boxes (..., 5): shape (..., P, 2)."""
    return boxes[..., None, :2] + turned(unit_points * boxes[..., None, 2:4], boxes[..., None, 4])


def corners(boxes: Tensor) -> Tensor:
    return points_in(boxes, boxes.new_tensor([[-0.5, -0.5], [0.5, -0.5], [0.5, 0.5], [-0.5, 0.5]]))


def boxes_of(centres: Tensor, sizes: Tensor, angles: Tensor | None = None) -> Tensor:
    return torch.cat([centres, sizes, torch.zeros_like(sizes[..., :1]) if angles is None else angles[..., None]], -1)


def upright(boxes: Tensor) -> Tensor:
    """The smallest boxes of angle 0 that hold these."""
    (w, h), cos, sin = boxes[..., 2:4].unbind(-1), boxes[..., 4].cos().abs(), boxes[..., 4].sin().abs()
    return boxes_of(boxes[..., :2], torch.stack([w * cos + h * sin, w * sin + h * cos], dim=-1))


def xyxy(boxes: Tensor) -> Tensor:
    half = upright(boxes)[..., 2:4] / 2
    return torch.cat([boxes[..., :2] - half, boxes[..., :2] + half], dim=-1)


def nearest_spelling(boxes: Tensor, angles: Tensor | float) -> Tensor:
    """The same rectangles, with w and h swapped where that brings their angle within 45 degrees of ``angles``."""
    quarters = ((boxes[..., 4] - angles) / (math.pi / 2)).round()
    sizes = torch.where(quarters[..., None] % 2 == 1, boxes[..., 2:4].flip(-1), boxes[..., 2:4])
    return boxes_of(boxes[..., :2], sizes, boxes[..., 4] - quarters * math.pi / 2)


def cell_centres(maps: Tensor, stride: float) -> Tensor:
    """The centre of each cell of maps (..., H, W), row by row: shape (H * W, 2)."""
    ys, xs = (torch.arange(side, device=maps.device) + 0.5 for side in maps.shape[-2:])
    return torch.stack(torch.meshgrid(xs, ys, indexing="xy"), dim=-1).reshape(-1, 2) * stride


def best_rows(ranks: Tensor, count: int, *tables: Tensor) -> list[Tensor]:
    """Of tables (B, N, ...), the rows with the highest ranks (B, N)."""
    rows = ranks.topk(min(count, ranks.shape[1]), dim=1).indices
    return [table.gather(1, rows[..., None].expand(-1, -1, table.shape[2])) for table in tables]
