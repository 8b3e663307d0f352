"""What the four R-CNNs share: a pyramid and a proposer, whose regions a subclass judges."""

from abc import abstractmethod

from torch import Tensor

from woodencube.detection.layers.assigning import Truth
from woodencube.detection.layers.backbones import Backbone
from woodencube.detection.layers.coders import UPRIGHT, Coder
from woodencube.detection.layers.pyramid import Pyramid
from woodencube.detection.layers.regions import Proposer, Regions
from woodencube.detection.layers.sampling import Cells
from woodencube.detection.models.base import Losses, Model

SPREADS = (0.1, 0.1, 0.2, 0.2, 0.1)
"""What the second stage's codes are divided by, as in MMRotate."""
_DRAWN = 512  # regions of an image to learn from, as in Faster R-CNN
_LEAST_AREA_SHARE = 0.25  # of a 1024 x 1024 input. A smaller one may show as many objects, so it gets as many regions


class TwoStage(Model):
    regions = 2000
    """At 1024 x 1024. A smaller input has fewer, as it has fewer drawn to learn from."""

    def __init__(self, backbone: Backbone, proposal_coder: Coder = UPRIGHT, proposal_nms_iou: float = 0.7) -> None:
        super().__init__()
        self.pyramid = Pyramid(backbone, "subsampled")
        self.proposer = Proposer(self.pyramid.width, self.pyramid.strides, proposal_coder, proposal_nms_iou)

    @abstractmethod
    def judge(self, cells: Cells, regions: Regions) -> tuple[Tensor, Tensor]:
        """Each region's corners (N, 4, 2) and class logits, background last."""

    @abstractmethod
    def region_losses(self, cells: Cells, regions: Regions, truths: list[Truth], count: int) -> Losses: ...

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        cells, regions, _ = self._propose(images)
        quads, logits = (each.unflatten(0, (len(images), -1)) for each in self.judge(cells, regions))
        return quads, logits.softmax(dim=-1)[..., :-1]

    def losses(self, images: Tensor, truths: list[Truth]) -> Losses:
        cells, regions, losses = self._propose(images, truths)
        return losses | self.region_losses(cells, regions, truths, _in_proportion(_DRAWN, images))

    def _propose(self, images: Tensor, truths: list[Truth] | None = None) -> tuple[Cells, Regions, Losses]:
        levels = self.pyramid(images)
        regions, losses = self.proposer(levels, _in_proportion(self.regions, images), truths)
        return Cells(levels[:-1], self.pyramid.strides[:-1]), Regions.of(regions), losses


def _in_proportion(count: int, images: Tensor) -> int:
    return round(count * max(images.shape[1] * images.shape[2] / 1024**2, _LEAST_AREA_SHARE))
