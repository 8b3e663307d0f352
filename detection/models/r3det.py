"""R3Det (Yang and others, 2021): upright anchors, then each cell's features are moved to its box and judged again."""

from dataclasses import replace

import torch
from torch import Tensor, nn

from woodencube.detection.layers.assigning import ByOverlap, Truth, anchors
from woodencube.detection.layers.backbones import Backbone
from woodencube.detection.layers.boxes import nearest_spelling
from woodencube.detection.layers.coders import Deltas
from woodencube.detection.layers.pyramid import Pyramid
from woodencube.detection.layers.sampling import sample_in_boxes
from woodencube.detection.layers.towers import Towers, anchor_losses, by_level, likeliest
from woodencube.detection.models.base import Losses, Model

_SIZES, _ANCHORS = tuple(4 * 2 ** (step / 3) for step in range(3)), 9
_CODER = Deltas((1, 1, 1, 1, 1), project=False, swap=False)
_FIRST, _SECOND = ByOverlap(0.5, 0.4, rotated=False, least_best=0), ByOverlap(0.6, 0.5, rotated=True, least_best=0)


class FeatureRefinement(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.wide = nn.Sequential(
            nn.Conv2d(width, width, (1, 5), padding=(0, 2)), nn.Conv2d(width, width, (5, 1), padding=(2, 0))
        )
        self.narrow = nn.Conv2d(width, width, 1)

    def forward(self, maps: Tensor, stride: int, boxes: Tensor) -> Tensor:
        mixed: Tensor = self.wide(maps) + self.narrow(maps)
        return maps + mixed + sample_in_boxes(mixed, stride, boxes, 1)


class R3Det(Model):
    def __init__(self, backbone: Backbone, classes: int) -> None:
        super().__init__()
        self.pyramid = Pyramid(backbone, "from backbone")
        width = self.pyramid.width
        self.first, self.second = Towers(width, 4, classes, anchors=_ANCHORS), Towers(width, 4, classes)
        self.refinement = FeatureRefinement(width)

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        _, (logits, codes, references) = self._stages(images)
        return likeliest(_CODER.decode(codes, references), logits.sigmoid())

    def losses(self, images: Tensor, truths: list[Truth]) -> Losses:
        first, second = self._stages(images)
        truths = [replace(each, boxes=nearest_spelling(each.boxes, 0)) for each in truths]  # a quarter turn's range
        return anchor_losses("first", *first, truths, _FIRST, _CODER) | anchor_losses(
            "second", *second, truths, _SECOND, _CODER
        )

    def _stages(self, images: Tensor) -> list[tuple[Tensor, Tensor, Tensor]]:
        levels, strides = self.pyramid(images), self.pyramid.strides
        references = torch.cat([anchors(*each, _SIZES) for each in zip(levels, strides, strict=True)])
        logits, codes = self.first(levels)
        best = logits.amax(dim=-1).unflatten(1, (-1, _ANCHORS)).argmax(dim=-1)[..., None, None].expand(-1, -1, 1, 5)
        boxes = _CODER.decode(codes.detach(), references).unflatten(1, (-1, _ANCHORS)).gather(2, best)[:, :, 0]
        refined = list(map(self.refinement, levels, strides, by_level(boxes, levels)))
        return [(logits, codes, references.expand_as(codes)), (*self.second(refined), boxes)]
