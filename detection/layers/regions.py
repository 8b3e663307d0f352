"""The two stages of the R-CNNs: proposing regions, and judging each from its pooled features."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional

from woodencube.detection.layers.assigning import ByOverlap, Truth, anchors, drawn
from woodencube.detection.layers.boxes import best_rows, upright
from woodencube.detection.layers.coders import Coder
from woodencube.detection.layers.convolutions import output, rows_of
from woodencube.detection.layers.overlaps import survivors
from woodencube.detection.layers.sampling import POOLED, Cells, roi_align

# These are the values of Faster R-CNN with a feature pyramid, which the papers keep.
_ANCHOR_STRIDES, _ANCHORS_DRAWN = (8,), 256
_POSITIVE_ANCHOR_SHARE, _POSITIVE_REGION_SHARE, _POSITIVE_REGION_IOU = 0.5, 0.25, 0.5
_MATCH_ANCHORS = ByOverlap(0.7, 0.3, rotated=False, least_best=0.3)


class Proposer(nn.Module):
    """The region proposal network. Its regions are upright or rotated, as its coder's boxes are."""

    def __init__(self, width: int, strides: list[int], coder: Coder, nms_iou: float) -> None:
        super().__init__()
        self._strides, self._coder, self._nms_iou = strides, coder, nms_iou
        self.shared = nn.Sequential(nn.Conv2d(width, width, 3, padding=1), nn.ReLU())
        self.presence, self.codes = output(width, 3), output(width, 3 * coder.width)

    def forward(
        self, levels: list[Tensor], count: int, truths: list[Truth] | None = None
    ) -> tuple[Tensor, dict[str, Tensor]]:
        """The best regions (B, count, 5), and the losses if there are truths."""
        shared = [self.shared(each) for each in levels]
        logits = [rows_of(self.presence(each), 1) for each in shared]
        codes = [rows_of(self.codes(each), self._coder.width) for each in shared]
        references = [
            anchors(each, stride, _ANCHOR_STRIDES) for each, stride in zip(levels, self._strides, strict=True)
        ]
        with torch.no_grad():
            found = [self._propose(count, *each) for each in zip(logits, codes, references, strict=True)]
            boxes, ranks = (torch.cat(each, dim=1) for each in zip(*found, strict=True))
            (regions,) = best_rows(ranks, count, boxes)
        if truths is None:
            return regions, {}
        return regions, self._losses(torch.cat(logits, 1)[..., 0], torch.cat(codes, 1), torch.cat(references), truths)

    def _propose(self, count: int, logits: Tensor, codes: Tensor, references: Tensor) -> tuple[Tensor, Tensor]:
        """Those that NMS suppresses are ranked last instead of being removed, so that every shape is fixed."""
        references = references.expand(len(logits), -1, -1)
        logits, codes, references = best_rows(logits[..., 0], count, logits, codes, references)
        boxes, logits = self._coder.decode(codes, references), logits[..., 0]
        kept = torch.stack([survivors(boxes[image], logits[image], self._nms_iou) for image in range(len(boxes))])
        return boxes, logits - 100 * (1 - kept)

    def _losses(self, logits: Tensor, codes: Tensor, references: Tensor, truths: list[Truth]) -> dict[str, Tensor]:
        presence, box = [], []
        for image, truth in enumerate(truths):
            owners = _MATCH_ANCHORS(references, truth)
            rows = drawn(owners, _ANCHORS_DRAWN, _POSITIVE_ANCHOR_SHARE)
            present = owners[rows] >= 0
            presence.append(
                functional.binary_cross_entropy_with_logits(logits[image, rows], present.float(), reduction="sum")
            )
            wanted = self._coder.encode(truth.boxes[owners[rows[present]]], references[rows[present]])
            box.append(functional.smooth_l1_loss(codes[image, rows[present]], wanted, beta=1 / 9, reduction="sum"))
        terms = {"proposal presence": presence, "proposal box": box}
        return {name: torch.stack(each).mean() / _ANCHORS_DRAWN for name, each in terms.items()}


@dataclass(frozen=True, eq=False)
class Regions:
    """The regions (N, 5) of a whole batch, and the image of each."""

    boxes: Tensor
    images: Tensor

    @classmethod
    def of(cls, boxes: Tensor) -> "Regions":
        images = torch.arange(len(boxes), device=boxes.device)[:, None].expand(boxes.shape[:2])
        return cls(boxes.flatten(0, 1), images.flatten())


@dataclass(frozen=True, eq=False)
class SampledRegions(Regions):
    """Regions to learn from. ``true_boxes`` and ``kinds`` are of those that are ``positive``."""

    positive: Tensor
    true_boxes: Tensor
    kinds: Tensor

    @classmethod
    def draw(cls, regions: Regions, truths: list[Truth], count: int, *, rotated: bool) -> "SampledRegions":
        """``count`` from each image, among its regions and its true boxes."""
        parts = []
        for image, truth in enumerate(truths):
            boxes = torch.cat(
                [regions.boxes[regions.images == image], truth.boxes if rotated else upright(truth.boxes)]
            )
            owners = ByOverlap(_POSITIVE_REGION_IOU, _POSITIVE_REGION_IOU, rotated)(boxes, truth)
            rows = drawn(owners, count, _POSITIVE_REGION_SHARE)
            positive = owners[rows] >= 0
            parts.append((boxes[rows], torch.full_like(rows, image), positive, *truth.of(owners[rows[positive]])))
        return cls(*map(torch.cat, zip(*parts, strict=True)))

    def class_loss(self, logits: Tensor) -> Tensor:
        wanted = torch.full_like(self.images, logits.shape[1] - 1).masked_scatter(self.positive, self.kinds)
        return functional.cross_entropy(logits, wanted, reduction="sum") / max(len(logits), 1)

    def code_loss(self, codes: Tensor, wanted: Tensor, beta: float = 1) -> Tensor:
        """For the codes of the positive regions."""
        return functional.smooth_l1_loss(codes, wanted, beta=beta, reduction="sum") / max(len(self.boxes), 1)

    def box_loss(self, codes: Tensor, coder: Coder) -> Tensor:
        return self.code_loss(codes, coder.encode(self.true_boxes, self.boxes[self.positive]))


class RegionHead(nn.Module):
    """RoIAlign and two layers. Gives each region's class logits, background last, and ``outputs`` more numbers."""

    def __init__(self, width: int, classes: int, outputs: int) -> None:
        super().__init__()
        hidden = 4 * width
        self.shared = nn.Sequential(
            nn.Linear(POOLED**2 * width, hidden), nn.ReLU(), nn.Linear(hidden, hidden), nn.ReLU()
        )
        self.kinds, self.codes = nn.Linear(hidden, classes + 1), nn.Linear(hidden, outputs)
        nn.init.normal_(self.codes.weight, std=0.001)
        nn.init.zeros_(self.codes.bias)

    def forward(self, cells: Cells, regions: Regions) -> tuple[Tensor, Tensor]:
        shared = self.shared(roi_align(cells, regions.boxes, regions.images).flatten(1))
        return self.kinds(shared).float(), self.codes(shared).float()
