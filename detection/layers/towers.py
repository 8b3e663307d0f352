"""The head of the one-stage frameworks: a class tower and a box tower, shared by all levels."""

import torch
from torch import Tensor, nn
from torch.nn import functional
from torchvision.ops import sigmoid_focal_loss

from woodencube.detection.layers.assigning import IGNORED, ByOverlap, Truth, gathered
from woodencube.detection.layers.boxes import best_rows, corners
from woodencube.detection.layers.coders import Coder
from woodencube.detection.layers.convolutions import output, rows_of

_MOST_CANDIDATES = 4000  # of an input: twice as many as are kept after scoring


class Towers(nn.Module):
    def __init__(
        self,
        width: int,
        depth: int,
        classes: int,
        *,
        anchors: int = 1,
        codes: int = 5,
        normed: bool = False,
        class_width: int = 0,
    ) -> None:
        super().__init__()
        self._classes, self._codes = classes, codes
        self.kinds = _tower(class_width or width, width, depth, normed).append(
            output(width, anchors * classes, 3, 0.01)
        )
        self.codes = _tower(width, width, depth, normed).append(output(width, anchors * codes, 3))

    def forward(self, levels: list[Tensor], class_levels: list[Tensor] | None = None) -> tuple[Tensor, Tensor]:
        """Class logits (B, M, C) and codes (B, M, D), for the anchors of all levels."""
        logits = torch.cat([rows_of(self.kinds(each), self._classes) for each in class_levels or levels], dim=1)
        return logits, torch.cat([rows_of(self.codes(each), self._codes) for each in levels], dim=1)


def focal_loss(logits: Tensor, kinds: Tensor) -> Tensor:
    """For each positive. ``kinds`` (B, M) may be ``BACKGROUND`` or ``IGNORED``."""
    wanted = (kinds[..., None] == torch.arange(logits.shape[-1], device=kinds.device)).float()
    losses: Tensor = sigmoid_focal_loss(logits, wanted, alpha=0.25, gamma=2)
    return losses[kinds != IGNORED].sum() / (kinds >= 0).sum().clamp(min=1)


def anchor_losses(
    stage: str, logits: Tensor, codes: Tensor, references: Tensor, truths: list[Truth], match: ByOverlap, coder: Coder
) -> dict[str, Tensor]:
    """``references`` (B, M, 5) are anchors, or the boxes of the stage before."""
    boxes, kinds = gathered(truths, list(map(match, references, truths)))
    positive = kinds >= 0
    wanted = coder.encode(boxes[positive], references[positive])
    box = functional.smooth_l1_loss(codes[positive], wanted, beta=0.11, reduction="sum") / max(len(wanted), 1)
    return {f"{stage} class": focal_loss(logits, kinds), f"{stage} box": box}


def likeliest(boxes: Tensor, scores: Tensor) -> tuple[Tensor, Tensor]:
    """The corners and scores of the best candidates."""
    boxes, scores = best_rows(scores.amax(dim=-1), _MOST_CANDIDATES, boxes, scores)
    return corners(boxes), scores


def by_level(rows: Tensor, levels: list[Tensor]) -> tuple[Tensor, ...]:
    """Rows (B, M, ...), one for each cell, parted into their levels."""
    return torch.split(rows, [each.shape[2] * each.shape[3] for each in levels], dim=1)


def _tower(inputs: int, width: int, depth: int, normed: bool) -> nn.Sequential:
    tower = nn.Sequential()
    for each in [inputs] + [width] * (depth - 1):
        layer = nn.Conv2d(each, width, 3, padding=1, bias=not normed)
        nn.init.kaiming_normal_(layer.weight)
        tower.extend([layer, nn.GroupNorm(width // 8, width) if normed else nn.Identity(), nn.ReLU()])
    return tower
