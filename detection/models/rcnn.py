"""Rotated Faster R-CNN and Oriented R-CNN (Xie and others, 2021), which differ in the regions that they propose."""

import math

from torch import Tensor

from woodencube.detection.layers.assigning import Truth
from woodencube.detection.layers.backbones import Backbone
from woodencube.detection.layers.boxes import corners
from woodencube.detection.layers.coders import Deltas, Midpoints
from woodencube.detection.layers.regions import RegionHead, Regions, SampledRegions
from woodencube.detection.layers.sampling import Cells
from woodencube.detection.models.base import Losses
from woodencube.detection.models.two_stage import SPREADS, TwoStage


class _OneHead(TwoStage):
    head: RegionHead
    coder: Deltas
    rotated: bool

    def judge(self, cells: Cells, regions: Regions) -> tuple[Tensor, Tensor]:
        logits, codes = self.head(cells, regions)
        return corners(self.coder.decode(codes, regions.boxes)), logits

    def region_losses(self, cells: Cells, regions: Regions, truths: list[Truth], count: int) -> Losses:
        sampled = SampledRegions.draw(regions, truths, count, rotated=self.rotated)
        logits, codes = self.head(cells, sampled)
        return {"class": sampled.class_loss(logits), "box": sampled.box_loss(codes[sampled.positive], self.coder)}


class RotatedFasterRcnn(_OneHead):
    """Upright regions, which the head turns."""

    coder, rotated = Deltas(SPREADS, unit_rad=2 * math.pi), False

    def __init__(self, backbone: Backbone, classes: int) -> None:
        super().__init__(backbone)
        self.head = RegionHead(self.pyramid.width, classes, 5)


class OrientedRcnn(_OneHead):
    """Regions that are rotated from the start."""

    coder, rotated = Deltas(SPREADS), True

    def __init__(self, backbone: Backbone, classes: int) -> None:
        super().__init__(backbone, Midpoints(), proposal_nms_iou=0.8)
        self.head = RegionHead(self.pyramid.width, classes, 5)
