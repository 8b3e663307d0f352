"""CubeNet, the default: a backbone, a top-down neck, one map of centres at stride 8, and a refiner.

A box is coded by numbers that do not depend on how it is spelled: its centre, its area, the direction
4θ, which is the same for all four sides, and its elongation, log(w / h) in the direction 2θ, which
shrinks to nothing for a square. So no target jumps anywhere, and a square's angle is as plain as any.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

from woodencube.detection.layers.assigning import Truth
from woodencube.detection.layers.backbones import Backbone
from woodencube.detection.layers.boxes import best_rows, boxes_of, cell_centres, corners, in_frame
from woodencube.detection.layers.convolutions import Conv, doubled, output, rows_of
from woodencube.detection.models.base import Losses, Model
from woodencube.detection.models.refiner import Refiner

_STRIDE, _USUAL_PX, _CODE = 8, 48, 7
_CODE_WEIGHTS = (4, 4, 3, 2, 2, 1, 1)
_WIDE, _NARROW = 64, 32
_LEAST_HEAT = 0.2  # a cell that is less central does not learn its object's box or class
_SPREADS_A_SIDE = 6  # of an object's Gaussian, which so fades out at its outline
_CELLS_A_CANDIDATE = 12  # a peak is the highest of 3 x 3 cells, so few more than this can be found


def encode(boxes: Tensor, points: Tensor) -> Tensor:
    """Boxes (..., 5) as seen from points (..., 2)."""
    w, h, angle = boxes[..., 2:].unbind(-1)
    size, elongation = (w * h).sqrt(), (w / h).log()
    shape = [(size / _USUAL_PX).log(), elongation * (2 * angle).cos(), elongation * (2 * angle).sin()]
    shape += [(4 * angle).cos(), (4 * angle).sin()]
    return torch.cat([(boxes[..., :2] - points) / size[..., None], torch.stack(shape, dim=-1)], dim=-1)


def decode(codes: Tensor, points: Tensor) -> Tensor:
    log_size, long_x, long_y, square_x, square_y = codes[..., 2:].clamp(-5, 5).unbind(-1)
    # The elongation, squared as a complex number, also points along 4θ, and is the surer for long boxes.
    angle = torch.atan2(square_y + 2 * long_x * long_y, square_x + long_x**2 - long_y**2 + 1e-9) / 4
    half = (long_x * (2 * angle).cos() + long_y * (2 * angle).sin()) / 2
    size = _USUAL_PX * log_size.exp()[..., None]
    return boxes_of(points + codes[..., :2] * size, size * torch.stack([half, -half], dim=-1).exp(), angle)


class CubeNet(Model):
    learning_rate, batch, nms_iou = 2e-3, 8, 0.3

    def __init__(self, backbone: Backbone, classes: int) -> None:
        super().__init__()
        _, fine, middle, coarse = backbone.channels
        self.backbone = backbone
        self.coarse = nn.Sequential(Conv(coarse, _WIDE), Conv(_WIDE, _WIDE, 3))
        self.from_middle = Conv(middle, _WIDE)
        self.middle = nn.Sequential(Conv(_WIDE, _WIDE, 3), Conv(_WIDE, _NARROW, 3))
        self.from_fine = Conv(fine, _NARROW)
        self.fine = nn.Sequential(Conv(_NARROW, _NARROW, 3), Conv(_NARROW, _NARROW, 3))
        self.presence, self.codes = output(_NARROW, 1, chance=0.02), output(_NARROW, _CODE)
        self.kinds = output(_NARROW, classes)
        self.refiner = Refiner(classes)

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        presence, codes, kinds, points = self._maps(images)
        peaks = rows_of(presence.sigmoid() * (presence >= functional.max_pool2d(presence, 3, 1, 1)))
        points = points.expand(len(images), -1, -1)
        peaks, codes, kinds, points = best_rows(
            peaks[..., 0], peaks.shape[1] // _CELLS_A_CANDIDATE, peaks, codes, kinds, points
        )
        return corners(decode(codes, points)), peaks * kinds.softmax(dim=-1)

    def losses(self, images: Tensor, truths: list[Truth]) -> Losses:
        presence, codes, kinds, points = self._maps(images)
        targets = [_targets(truth, points) for truth in truths]
        heat, counted, shares, boxes, true_kinds = (torch.stack(each) for each in zip(*targets, strict=True))
        objects = max(sum(len(truth.kinds) for truth in truths), len(truths))
        logits, near = rows_of(presence)[..., 0], shares > 0
        misses = functional.binary_cross_entropy_with_logits(logits, heat, reduction="none")
        errors = (codes[near] - encode(boxes[near], points.expand(len(images), -1, -1)[near])).abs()
        confusion = functional.cross_entropy(kinds[near], true_kinds[near], reduction="none", label_smoothing=0.05)
        return {
            "presence": 12
            * (counted * misses * (logits.sigmoid() - heat) ** 2).sum()
            / heat.sum().clamp(min=6 * len(truths)),
            "box": (shares[near][:, None] * errors * errors.new_tensor(_CODE_WEIGHTS)).sum() / objects / 2,
            "class": (shares[near] * confusion).sum() / objects,
        }

    def _maps(self, images: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        _, fine, middle, coarse = self.backbone(images)
        middle = self.middle(self.from_middle(middle) + doubled(self.coarse(coarse)))
        fine = self.fine(self.from_fine(fine) + doubled(middle))
        presence = self.presence(fine).float()
        return presence, rows_of(self.codes(fine)), rows_of(self.kinds(fine)), cell_centres(fine, _STRIDE)


def _targets(truth: Truth, points: Tensor) -> tuple[Tensor, ...]:
    """For each cell: how central it is, whether that counts, its share of its object's loss, and that object."""
    beyond = ~truth.ignores(points)
    if not len(truth.kinds):
        nothing = points.new_zeros(len(points))
        return nothing, beyond, nothing, points.new_ones(len(points), 5), nothing.long()
    spreads = (truth.boxes[:, None, 2:4] / _SPREADS_A_SIDE).clamp(min=_STRIDE / 3)
    distances = (in_frame(points, truth.boxes[:, None]) / spreads).square().sum(dim=-1)
    least, owners = (distances - distances.amin(dim=1, keepdim=True)).min(dim=0)
    heat = (-least.clamp(max=40) / 2).exp()
    shares = heat * (heat >= _LEAST_HEAT)
    totals = heat.new_zeros(len(truth.kinds)).index_add(0, owners, shares).clamp(min=1)
    return heat, beyond | (shares > 0), shares / totals[owners], truth.boxes[owners], truth.kinds[owners]
