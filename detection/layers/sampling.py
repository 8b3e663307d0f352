"""Reading feature maps between their cells. Rotated RoIAlign, AlignConv and feature refinement are all this."""

from itertools import accumulate

import torch
from torch import Tensor, nn

from woodencube.detection.layers.boxes import points_in
from woodencube.detection.layers.convolutions import rows_of

POOLED = 7
"""The bins along each side of a region, as in Faster R-CNN."""
_FINEST_PX = 56  # a region under twice this size is pooled from the finest level, as in MMRotate


class Cells:
    """The cells of a batch's levels, as the rows of one table."""

    def __init__(self, levels: list[Tensor], strides: list[int]) -> None:
        table = torch.cat([rows_of(each) for each in levels], dim=1)
        self._table, self._rows_an_image, self.count = table.flatten(0, 1), table.shape[1], len(levels)
        firsts = [0, *accumulate(each.shape[2] * each.shape[3] for each in levels)]
        facts = [
            (each.shape[3], each.shape[2], first, s) for each, first, s in zip(levels, firsts, strides, strict=False)
        ]
        self._facts = torch.tensor(facts, device=table.device)

    def sample(self, points: Tensor, images: Tensor, levels: Tensor) -> Tensor:
        """The mean (N, P, C) over S bilinear samples at points (N, P, S, 2), in pixels. Beyond the maps lies zero.

        Each of the N sets of points has its image and its level.
        """
        width, height, first, stride = self._facts[levels][:, None, None].unbind(-1)
        x, y = (points.detach().nan_to_num().clamp(-1e6, 1e6) / stride[..., None] - 0.5).unbind(-1)
        left, top = x.floor(), y.floor()
        columns, rows = torch.cat([left, left + 1] * 2, dim=-1), torch.cat([top, top, top + 1, top + 1], dim=-1)
        inside = (columns >= 0) & (columns < width) & (rows >= 0) & (rows < height)
        weights = (1 - (x.repeat(1, 1, 4) - columns).abs()) * (1 - (y.repeat(1, 1, 4) - rows).abs()) * inside
        index = (images[:, None, None] * self._rows_an_image + first + rows.long() * width + columns.long()) * inside
        index, weights = index.flatten(0, 1), weights.flatten(0, 1) / points.shape[2]
        if torch.compiler.is_exporting():  # ONNX has no such operation, and would loop over the points
            sums = self._table[index[:, 0]] * weights[:, :1]
            for tap in range(1, index.shape[1]):
                sums = sums + self._table[index[:, tap]] * weights[:, tap, None]
        else:
            sums = nn.functional.embedding_bag(index, self._table, mode="sum", per_sample_weights=weights)
        return sums.view(*points.shape[:2], sums.shape[1])


def roi_align(cells: Cells, boxes: Tensor, images: Tensor) -> Tensor:
    """Boxes (N, 5) as 7 x 7 bins of 2 x 2 samples, from the level that suits their size: shape (N, 49, C)."""
    octaves = ((boxes[:, 2] * boxes[:, 3]).sqrt() / _FINEST_PX + 1e-6).log2().nan_to_num()
    points = _grid(POOLED, boxes)[:, None] + _grid(2, boxes) / POOLED
    placed = points_in(boxes, points.flatten(0, 1)).unflatten(1, (POOLED**2, 4))
    return cells.sample(placed, images, octaves.floor().clamp(0, cells.count - 1).long())


def sample_in_boxes(maps: Tensor, stride: int, boxes: Tensor, side: int) -> Tensor:
    """Each cell of maps (B, C, H, W) has a box (B, H * W, 5). Its ``side`` x ``side`` samples become its channels."""
    count, _, height, width = maps.shape
    images, points = torch.arange(count, device=maps.device), points_in(boxes, _grid(side, boxes))
    samples = Cells([maps], [stride]).sample(points.flatten(1, 2)[:, :, None], images, torch.zeros_like(images))
    return samples.reshape(count, height, width, -1).permute(0, 3, 1, 2)


class AlignConv(nn.Module):
    """A 3 x 3 convolution whose taps are spread over each cell's box."""

    def __init__(self, width: int, stride: int) -> None:
        super().__init__()
        self.mix, self._stride = nn.Conv2d(9 * width, width, 1, bias=False), stride

    def forward(self, maps: Tensor, boxes: Tensor) -> Tensor:
        return nn.functional.relu(self.mix(sample_in_boxes(maps, self._stride, boxes, 3)))


def _grid(side: int, like: Tensor) -> Tensor:
    """The centres of the cells of the unit square, row by row."""
    steps = (torch.arange(side, device=like.device) + 0.5) / side - 0.5
    return torch.stack(torch.meshgrid(steps, steps, indexing="xy"), dim=-1).reshape(-1, 2)
