"""S2A-Net (Han and others, 2021): one square anchor a cell, features aligned to its box, then orientation channels."""

import math

import torch
from torch import Tensor, nn

from woodencube.detection.layers.assigning import ByOverlap, Truth, anchors
from woodencube.detection.layers.backbones import Backbone
from woodencube.detection.layers.coders import Deltas
from woodencube.detection.layers.pyramid import Pyramid
from woodencube.detection.layers.sampling import AlignConv
from woodencube.detection.layers.towers import Towers, anchor_losses, by_level, likeliest
from woodencube.detection.models.base import Losses, Model

_TURNS = 8
_RING = [0, 1, 2, 5, 8, 7, 6, 3]  # the outer taps of a 3 x 3 kernel, clockwise
_CODER = Deltas((1, 1, 1, 1, 1), swap=False, unit_rad=math.pi, least_turn_rad=-math.pi / 4)
_MATCH = ByOverlap(0.5, 0.4, rotated=True, least_best=0)


class OrientedConv(nn.Module):
    """ORConv: each 3 x 3 filter is applied at eight turns of 45 degrees, which give eight neighbouring channels."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.randn(width // _TURNS, width, 9) * math.sqrt(2 / (9 * width)))
        self.bias = nn.Parameter(torch.zeros(width))
        self._taps = [
            _RING[_RING.index(tap) - turn] if tap in _RING else tap for turn in range(_TURNS) for tap in range(9)
        ]

    def forward(self, maps: Tensor) -> Tensor:
        filters = self.weight[..., self._taps].unflatten(2, (_TURNS, 3, 3)).transpose(1, 2).flatten(0, 1)
        return nn.functional.conv2d(maps, filters, self.bias, padding=1)


class S2aNet(Model):
    def __init__(self, backbone: Backbone, classes: int) -> None:
        super().__init__()
        self.pyramid = Pyramid(backbone, "from backbone")
        width = self.pyramid.width
        self.first, self.second = Towers(width, 2, classes), Towers(width, 2, classes, class_width=width // _TURNS)
        self.align = nn.ModuleList(AlignConv(width, stride) for stride in self.pyramid.strides)
        self.orient = OrientedConv(width)

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        _, (logits, codes, references) = self._stages(images)
        return likeliest(_CODER.decode(codes, references), logits.sigmoid())

    def losses(self, images: Tensor, truths: list[Truth]) -> Losses:
        first, second = self._stages(images)
        return anchor_losses("first", *first, truths, _MATCH, _CODER) | anchor_losses(
            "second", *second, truths, _MATCH, _CODER
        )

    def _stages(self, images: Tensor) -> list[tuple[Tensor, Tensor, Tensor]]:
        levels = self.pyramid(images)
        references = torch.cat([anchors(*each, (4,), (1,)) for each in zip(levels, self.pyramid.strides, strict=True)])
        logits, codes = self.first(levels)
        boxes = _CODER.decode(codes.detach(), references)
        oriented = [
            self.orient(align(*rest)) for align, *rest in zip(self.align, levels, by_level(boxes, levels), strict=True)
        ]
        pooled = [each.unflatten(1, (-1, _TURNS)).amax(dim=2) for each in oriented]
        second_logits, second_codes = self.second(oriented, pooled)
        return [(logits, codes, references.expand_as(codes)), (second_logits, second_codes, boxes)]
