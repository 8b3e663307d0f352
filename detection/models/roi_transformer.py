"""RoI Transformer (Ding and others, 2019): one head turns the upright regions, and a second judges the turned ones."""

import math

from torch import Tensor

from woodencube.detection.layers.assigning import Truth
from woodencube.detection.layers.backbones import Backbone
from woodencube.detection.layers.boxes import corners
from woodencube.detection.layers.coders import Deltas
from woodencube.detection.layers.regions import RegionHead, Regions, SampledRegions
from woodencube.detection.layers.sampling import Cells
from woodencube.detection.models.base import Losses
from woodencube.detection.models.two_stage import SPREADS, TwoStage

_FIRST, _SECOND = Deltas((*SPREADS[:4], 1), unit_rad=2 * math.pi), Deltas((0.05, 0.05, 0.1, 0.1, 0.5))


class RoiTransformer(TwoStage):
    def __init__(self, backbone: Backbone, classes: int) -> None:
        super().__init__(backbone)
        self.first = RegionHead(self.pyramid.width, classes, 5)
        self.second = RegionHead(self.pyramid.width, classes, 5 * classes)

    def judge(self, cells: Cells, regions: Regions) -> tuple[Tensor, Tensor]:
        first_logits, codes = self.first(cells, regions)
        turned = Regions(_FIRST.decode(codes, regions.boxes), regions.images)
        second_logits, codes = self.second(cells, turned)
        logits = (first_logits + second_logits) / 2
        return corners(_SECOND.decode(_of_class(codes, logits[:, :-1].argmax(dim=1)), turned.boxes)), logits

    def region_losses(self, cells: Cells, regions: Regions, truths: list[Truth], count: int) -> Losses:
        first = SampledRegions.draw(regions, truths, count, rotated=False)
        first_logits, first_codes = self.first(cells, first)
        turned = Regions(_FIRST.decode(first_codes.detach(), first.boxes), first.images)
        second = SampledRegions.draw(turned, truths, count, rotated=True)
        logits, codes = self.second(cells, second)
        return {
            "first class": first.class_loss(first_logits),
            "first box": first.box_loss(first_codes[first.positive], _FIRST),
            "class": second.class_loss(logits),
            "box": second.box_loss(_of_class(codes[second.positive], second.kinds), _SECOND),
        }


def _of_class(codes: Tensor, kinds: Tensor) -> Tensor:
    return codes.view(len(codes), codes.shape[1] // 5, 5).gather(1, kinds[:, None, None].expand(-1, 1, 5))[:, 0]
