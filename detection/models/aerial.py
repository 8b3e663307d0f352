"""The aerial paper's small-object detector: a YOLOv8s-style network, with three additions that can each be left out."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

from woodencube.detection.layers import aerial_blocks as blocks
from woodencube.detection.layers.aerial_blocks import C2f, Conv
from woodencube.detection.layers.assigning import BACKGROUND, IGNORED, Truth, gathered, inside
from woodencube.detection.layers.backbones import Normalise
from woodencube.detection.layers.boxes import boxes_of, cell_centres, nearest_spelling
from woodencube.detection.layers.coders import decode_distances, encode_distances
from woodencube.detection.layers.convolutions import doubled, output, rows_of
from woodencube.detection.layers.overlaps import prob_iou
from woodencube.detection.layers.towers import likeliest
from woodencube.detection.models.base import Losses, Model

_STRIDES, _BINS, _POINTS_AN_OBJECT = (8, 16, 32), 16, 10  # YOLOv8's
_BOX_WEIGHT, _CLASS_WEIGHT, _DISTRIBUTION_WEIGHT = 7.5, 0.5, 1.5  # of the losses, also YOLOv8's


class Aerial(Model):
    learning_rate, batch = 1e-3, 8
    nms_iou = 0.5  # about the 0.7 of YOLOv8's ProbIoU

    def __init__(self, classes: int, *, asfp: bool, wtc: bool, gdc: bool) -> None:
        super().__init__()

        def stage(width: int, depth: int) -> nn.Sequential:
            def block(half: int) -> nn.Module:
                return blocks.Residual(Conv(half, half, 3), blocks.WaveletConv(half) if wtc else Conv(half, half, 3))

            return nn.Sequential(Conv(width // 2, width, 3, 2), C2f(width, width, depth, block))

        def merge(inputs: int, width: int) -> nn.Module:
            return C2f(inputs, width, 1, blocks.ghost if gdc else lambda half: _two_convs(half, half))

        def towers(width: int, outputs: int, chance: float = 0.5) -> nn.ModuleList:
            return nn.ModuleList(
                _two_convs(n, width).append(output(width, outputs, 1, chance)) for n in (128, 256, 512)
            )

        self.stem = nn.Sequential(Normalise(), Conv(3, 32, 3, 2))
        self.p2, self.p3, self.p4 = stage(64, 1), stage(128, 2), stage(256, 2)
        self.p5 = stage(512, 1).append(blocks.pooling_pyramid(512))
        self.spd = nn.Sequential(nn.PixelUnshuffle(2), Conv(256, 128, 3)) if asfp else None
        self.asfp = blocks.OmniKernelCsp(512) if asfp else nn.Identity()
        self.up4, self.out3 = merge(768, 256), merge(512 if asfp else 384, 128)
        self.down3, self.out4 = Conv(128, 128, 3, 2), merge(384, 256)
        self.down4, self.out5 = Conv(256, 256, 3, 2), merge(768, 512)
        self.sides, self.kinds, self.angles = towers(64, 4 * _BINS), towers(128, classes, 0.002), towers(32, 1)

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        logits, _, boxes, _, _ = self._predict(images)
        return likeliest(boxes, logits.sigmoid())

    def losses(self, images: Tensor, truths: list[Truth]) -> Losses:
        logits, sides, boxes, points, strides = self._predict(images)
        found = [_assign(points, *each) for each in zip(boxes.detach(), logits.detach().sigmoid(), truths, strict=True)]
        true_boxes, kinds = gathered(truths, [owners for owners, _ in found])
        merit, positive = torch.stack([each for _, each in found]), kinds >= 0
        wanted = merit[..., None] * (kinds[..., None] == torch.arange(logits.shape[-1], device=kinds.device))
        misjudged = functional.binary_cross_entropy_with_logits(logits, wanted, reduction="none")[kinds != IGNORED]
        # The distribution focal loss: each distance is taught as a mixture of its two nearest bins.
        distances = encode_distances(nearest_spelling(true_boxes, boxes[..., 4].detach()), points) / strides
        gaps = distances[positive].clamp(0, _BINS - 1)[..., None] - torch.arange(_BINS, device=kinds.device)
        spread = -((1 - gaps.abs()).relu() * sides[positive].log_softmax(dim=-1)).sum(dim=-1).mean(dim=-1)
        total = merit.sum().clamp(min=1)
        return {
            "box": _BOX_WEIGHT
            * (merit[positive] * (1 - prob_iou(boxes[positive], true_boxes[positive]))).sum()
            / total,
            "class": _CLASS_WEIGHT * misjudged.sum() / total,
            "distribution": _DISTRIBUTION_WEIGHT * (merit[positive] * spread).sum() / total,
        }

    def _predict(self, images: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor, Tensor]:
        p5 = self.p5(p4 := self.p4(p3 := self.p3(p2 := self.p2(self.stem(images)))))
        up4 = self.up4(torch.cat([doubled(p5), p4], dim=1))
        out3 = self.out3(self.asfp(torch.cat([*([self.spd(p2)] if self.spd else []), doubled(up4), p3], dim=1)))
        out4 = self.out4(torch.cat([self.down3(out3), up4], dim=1))
        levels = [out3, out4, self.out5(torch.cat([self.down4(out4), p5], dim=1))]

        logits, sides, angles = (
            torch.cat([rows_of(tower(level)) for tower, level in zip(towers, levels, strict=True)], dim=1)
            for towers in (self.kinds, self.sides, self.angles)
        )
        centres = list(map(cell_centres, levels, _STRIDES))
        strides = torch.cat([torch.full_like(each[:, :1], s) for each, s in zip(centres, _STRIDES, strict=True)])
        bins = torch.arange(_BINS, device=images.device)
        sides = sides.unflatten(-1, (4, _BINS)) - bins / 2  # boxes start small, as aerial objects are
        distances = (sides.softmax(dim=-1) * bins).sum(dim=-1) * strides + 1e-2
        boxes = decode_distances(distances, (angles[..., 0].sigmoid() - 0.25) * math.pi, torch.cat(centres))
        return logits, sides, boxes, torch.cat(centres), strides


def _two_convs(inputs: int, width: int) -> nn.Sequential:
    return nn.Sequential(Conv(inputs, width, 3), Conv(width, width, 3))


def _assign(points: Tensor, boxes: Tensor, scores: Tensor, truth: Truth) -> tuple[Tensor, Tensor]:
    """Each object takes the points inside it that both place and name it best. Returns owners, and their merit."""
    rest = torch.where(truth.ignores(points), IGNORED, BACKGROUND)
    if not len(truth.boxes):
        return rest, points.new_zeros(len(points))
    roomy = boxes_of(truth.boxes[:, :2], truth.boxes[:, 2:4].clamp(min=1.5 * _STRIDES[0]), truth.boxes[:, 4])
    rows, columns = (within := inside(points, roomy)).nonzero().unbind(1)  # so that a thin object has a point too
    overlaps = torch.zeros_like(within, dtype=points.dtype)
    overlaps[rows, columns] = prob_iou(truth.boxes[rows], boxes[columns]).clamp(min=1e-3)
    fits = scores.T[truth.kinds].sqrt() * overlaps**6
    chosen = within & (fits >= fits.topk(_POINTS_AN_OBJECT, dim=1).values[:, -1:])
    highest, owners = (overlaps * chosen).max(dim=0)
    owned = chosen & (owners == torch.arange(len(truth.boxes), device=owners.device)[:, None])
    fits, best_overlaps = fits * owned, (overlaps * owned).amax(dim=1, keepdim=True)
    merit = (fits / fits.amax(dim=1, keepdim=True).clamp(min=1e-30) * best_overlaps).amax(dim=0)
    return torch.where(highest > 0, owners, rest), merit
