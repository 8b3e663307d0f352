"""Gliding Vertex (Xu and others, 2020): an upright box, with a corner that glides along each of its sides."""

import torch
from torch import Tensor

from woodencube.detection.layers.assigning import Truth
from woodencube.detection.layers.backbones import Backbone
from woodencube.detection.layers.boxes import corners
from woodencube.detection.layers.coders import Deltas, decode_glides, encode_glides
from woodencube.detection.layers.regions import Lesson, RegionHead, Regions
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
        lesson = Lesson.draw(regions, truths, count, rotated=False)
        logits, codes = self.head(cells, lesson)
        glides, wanted = codes[lesson.positive, 4:].sigmoid(), encode_glides(lesson.true_boxes)
        return {
            "class": lesson.class_loss(logits),
            "box": lesson.box_loss(codes[lesson.positive, :4], _CODER),
            "glides": lesson.code_loss(glides[:, :4], wanted[:, :4], beta=1 / 3),
            "ratio": 16 * lesson.code_loss(glides[:, 4], wanted[:, 4], beta=1 / 3),
        }
