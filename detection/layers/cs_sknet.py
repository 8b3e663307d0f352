"""CS-SKNet, the WoodenCube paper's backbone. LSKNet-S is the same block with other settings."""

import torch
from torch import Tensor, nn
from torchvision.ops import StochasticDepth

from woodencube.detection.layers.backbones import Backbone, Normalise
from woodencube.detection.layers.convolutions import depthwise

Kernels = tuple[tuple[int, int], ...]
"""The size and the dilation of each depthwise convolution."""

VARIANT_A: Kernels = ((5, 1), (7, 3), (9, 3))
VARIANT_B: Kernels = ((7, 1), (9, 2), (11, 4))
LSKNET: Kernels = ((5, 1), (7, 3))
_WIDTHS, _DEPTHS, _EXPANSIONS = (64, 128, 320, 512), (2, 2, 4, 2), (8, 8, 4, 4)


def receptive_field(kernels: Kernels) -> int:
    return 1 + sum((size - 1) * dilation for size, dilation in kernels)


class Selection(nn.Module):
    """Large kernels in series. Each place chooses between the first one's view and the sum of the wider ones."""

    def __init__(self, width: int, kernels: Kernels) -> None:
        super().__init__()
        self.enter, self.leave = nn.Conv2d(width, width, 1), nn.Conv2d(width, width, 1)
        self.kernels = nn.ModuleList(depthwise(width, size, dilation) for size, dilation in kernels)
        self.halve = nn.ModuleList(nn.Conv2d(width, width // 2, 1) for _ in kernels)
        self.choose = nn.Conv2d(2, min(len(kernels), 2), 7, padding=3)
        self.restore = nn.Conv2d(width // 2, width, 1)

    def forward(self, maps: Tensor) -> Tensor:
        wider = entered = nn.functional.gelu(self.enter(maps))
        views: list[Tensor] = []
        for kernel, halve in zip(self.kernels, self.halve, strict=True):
            wider = kernel(wider)
            views.append(halve(wider) + views.pop() if len(views) == 2 else halve(wider))
        both = torch.cat(views, dim=1)
        summary = torch.cat([both.mean(dim=1, keepdim=True), both.amax(dim=1, keepdim=True)], dim=1)
        chosen = sum(map(torch.mul, views, self.choose(summary).sigmoid().split(1, dim=1)))
        result: Tensor = self.leave(entered * self.restore(chosen)) + maps
        return result


class Block(nn.Module):
    def __init__(self, width: int, hidden: int, kernels: Kernels, groups: int, dropout: float, skip: float) -> None:
        super().__init__()
        self.selection = nn.Sequential(nn.BatchNorm2d(width), Selection(width, kernels))
        self.mlp = nn.Sequential(
            nn.BatchNorm2d(width),
            nn.Conv2d(width, hidden, 1),
            nn.Conv2d(hidden, hidden, 3, padding=1, groups=groups),
            nn.GELU(),
            nn.Dropout(dropout),
            nn.Conv2d(hidden, width, 1),
            nn.Dropout(dropout),
        )
        self.selection_scale, self.mlp_scale = (nn.Parameter(torch.full((width, 1, 1), 0.01)) for _ in range(2))
        self.sometimes = StochasticDepth(skip, "row")

    def forward(self, maps: Tensor) -> Tensor:
        maps = maps + self.sometimes(self.selection_scale * self.selection(maps))
        result: Tensor = maps + self.sometimes(self.mlp_scale * self.mlp(maps))
        return result


class ChannelNorm(nn.LayerNorm):
    def forward(self, input: Tensor) -> Tensor:
        return super().forward(input.permute(0, 2, 3, 1)).permute(0, 3, 1, 2)


class CsSkNet(Backbone):
    """``groups`` are those of the MLP's 3 x 3 convolution; with None it is depthwise, as in LSKNet."""

    def __init__(self, kernels: Kernels, groups: int | None = 8, dropout: float = 0) -> None:
        super().__init__()
        self.channels, self.normalise, self.stages = list(_WIDTHS), Normalise(), nn.ModuleList()
        skips = (dropout * number / (sum(_DEPTHS) - 1) for number in range(sum(_DEPTHS)))
        for inputs, width, depth, expansion in zip((3, *_WIDTHS), _WIDTHS, _DEPTHS, _EXPANSIONS, strict=False):
            embed = nn.Conv2d(inputs, width, 7, 4, 3) if inputs == 3 else nn.Conv2d(inputs, width, 3, 2, 1)
            hidden = width * expansion
            blocks = [Block(width, hidden, kernels, groups or hidden, dropout, next(skips)) for _ in range(depth)]
            self.stages.append(nn.Sequential(embed, nn.BatchNorm2d(width), *blocks, ChannelNorm(width, eps=1e-6)))

    def forward(self, images: Tensor) -> list[Tensor]:
        maps = [self.normalise(images)]
        for stage in self.stages:
            maps.append(stage(maps[-1]))
        return maps[1:]
