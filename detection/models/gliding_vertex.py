"""Gliding Vertex (Xu and others, 2020): an upright box, with a corner that glides along each of its sides."""

import torch
from torch import Tensor

from woodencube.detection.layers.assigning import Truth
from woodencube.detection.layers.backbones import Backbone
from woodencube.detection.layers.boxes import corners
from woodencube.detection.layers.coders import Deltas, decode_glides, encode_glides
from woodencube.detection.layers.regions import RegionHead, Regions, SampledRegions
from woodencube.detection.layers.sampling import Cells
from woodencube.detection.models.base import Losses
from woodencube.detection.models.two_stage import SPREADS, TwoStage

_CODER = Deltas(SPREADS[:4])
_NEARLY_UPRIGHT = 0.8  # the ratio of areas from which the glides are too unsteady to use


class GlidingVertex(TwoStage):
    def __init__(self, backbone: Backbone, classes: int) -> None:
        super().__init__(backbone)
        self.head = RegionHead(self.pyramid.width, classes, 9)

    def judge(self, cells: Cells, regions: Regions) -> tuple[Tensor, Tensor]:
        logits, codes = self.head(cells, regions)
        frames, glides = _CODER.decode(codes[:, :4], regions.boxes), codes[:, 4:].sigmoid()
        return torch.where(
            glides[:, 4:, None] > _NEARLY_UPRIGHT, corners(frames), decode_glides(glides, frames)
        ), logits

    def region_losses(self, cells: Cells, regions: Regions, truths: list[Truth], count: int) -> Losses:
        sampled = SampledRegions.draw(regions, truths, count, rotated=False)
        logits, codes = self.head(cells, sampled)
        glides, wanted = codes[sampled.positive, 4:].sigmoid(), encode_glides(sampled.true_boxes)
        return {
            "class": sampled.class_loss(logits),
            "box": sampled.box_loss(codes[sampled.positive, :4], _CODER),
            "glides": sampled.code_loss(glides[:, :4], wanted[:, :4], beta=1 / 3),
            "ratio": 16 * sampled.code_loss(glides[:, 4], wanted[:, 4], beta=1 / 3),
        }
