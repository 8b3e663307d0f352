"""Rotated FCOS (after Tian and others, 2019): no anchors; each point gives its distances to a box's four sides."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

from woodencube.detection.layers.assigning import BACKGROUND, IGNORED, Truth, gathered
from woodencube.detection.layers.backbones import Backbone
from woodencube.detection.layers.boxes import cell_centres
from woodencube.detection.layers.coders import decode_distances, encode_distances
from woodencube.detection.layers.overlaps import rotated_iou
from woodencube.detection.layers.pyramid import Pyramid
from woodencube.detection.layers.towers import Towers, focal_loss, likeliest
from woodencube.detection.models.base import Losses, Model

_REACHES_PX = (0, 64, 128, 256, 512, math.inf)  # FCOS's bounds of each level's farthest side
_NEAR_STRIDES = 1.5  # FCOS's radius round a centre, in which points answer for the object


class RotatedFcos(Model):
    def __init__(self, backbone: Backbone, classes: int) -> None:
        super().__init__()
        self.pyramid = Pyramid(backbone, "from pyramid")
        self.towers = Towers(self.pyramid.width, 4, classes, codes=6, normed=True)
        self.distance_scales, self.angle_scale = nn.Parameter(torch.ones(5)), nn.Parameter(torch.ones(()))

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        logits, centreness, boxes, _, _ = self._predict(images)
        return likeliest(boxes, (logits.sigmoid() * centreness.sigmoid()[..., None]).sqrt())

    def losses(self, images: Tensor, truths: list[Truth]) -> Losses:
        logits, centreness, boxes, points, levels = self._predict(images)
        true_boxes, kinds = gathered(truths, [self._assign(points, levels, truth) for truth in truths])
        positive = kinds >= 0
        before, after = encode_distances(true_boxes, points)[positive].chunk(2, dim=-1)
        wanted = (torch.minimum(before, after) / torch.maximum(before, after)).prod(dim=-1).sqrt()
        ious = rotated_iou(boxes[positive], true_boxes[positive])
        misjudged = functional.binary_cross_entropy_with_logits(centreness[positive], wanted, reduction="sum")
        return {
            "class": focal_loss(logits, kinds),
            "box": -(wanted * ious.clamp(min=1e-6).log()).sum() / wanted.sum().clamp(min=1e-6),
            "centreness": misjudged / max(len(wanted), 1),
        }

    def _predict(self, images: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor, Tensor]:
        maps = self.pyramid(images)
        points = list(map(cell_centres, maps, self.pyramid.strides))
        levels = torch.cat([torch.full((len(each),), n, device=images.device) for n, each in enumerate(points)])
        logits, codes = self.towers(maps)
        # Distances start at one stride and never quite vanish: a box with no area gives the IoU no gradient.
        distances = functional.softplus(codes[..., :4] * self.distance_scales[levels, None] + 1, beta=5) + 1e-3
        distances = distances * codes.new_tensor(self.pyramid.strides)[levels, None]
        boxes = decode_distances(distances, codes[..., 4] * self.angle_scale, torch.cat(points))
        return logits, codes[..., 5], boxes, torch.cat(points), levels

    def _assign(self, points: Tensor, levels: Tensor, truth: Truth) -> Tensor:
        """A point near the centre of a box that suits its level answers for it; of several, for the smallest."""
        rest = torch.where(truth.ignores(points), IGNORED, BACKGROUND)
        if not len(truth.boxes):
            return rest
        distances, reaches = encode_distances(truth.boxes[:, None], points), points.new_tensor(_REACHES_PX)
        farthest, off_centre = distances.amax(dim=-1), (distances[..., :2] - distances[..., 2:]).abs().amax(dim=-1) / 2
        near = off_centre < _NEAR_STRIDES * points.new_tensor(self.pyramid.strides)[levels]
        suits = near & (distances.amin(dim=-1) > 0) & (farthest >= reaches[levels]) & (farthest <= reaches[levels + 1])
        areas, owners = torch.where(suits, truth.boxes[:, 2:4].prod(dim=1, keepdim=True), math.inf).min(dim=0)
        return torch.where(areas.isfinite(), owners, rest)
