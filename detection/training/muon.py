"""Muon (Jordan and others, 2024) for the smaller weight matrices, and AdamW for the rest.

Muon makes each update orthogonal, so that rare directions move as fast as common ones. In a few minutes on a
CPU that is the difference between learning a square's angle and not. Its cost grows with the square of a
matrix's smaller side, so wide layers stay with AdamW.
"""

from typing import Any

import torch
from torch import Tensor, nn

_SIDES = range(16, 129)  # of a matrix's smaller side. A thinner one has too few directions, and a wider one costs much
_MOMENTUM = 0.9  # as AdamW's
_ROUNDS = 4  # of the iteration, which need only be rough
_POLYNOMIAL = (3.4445, -4.775, 2.0315)  # draws every singular value towards 1
_STEP_RMS = 0.3  # near AdamW's, so that one learning rate serves both


def orthogonalised(matrix: Tensor) -> Tensor:
    """The matrix with its singular values near 1, by Newton-Schulz iteration."""
    if len(matrix) > matrix.shape[1]:
        return orthogonalised(matrix.T).T
    matrix, (first, third, fifth) = matrix / (matrix.norm() + 1e-7), _POLYNOMIAL
    for _ in range(_ROUNDS):
        square = matrix @ matrix.T
        matrix = torch.addmm(matrix, torch.addmm(square, square, square, beta=third, alpha=fifth), matrix, beta=first)
    return matrix


class Muon(torch.optim.AdamW):
    """With ``orthogonal`` off, it is AdamW alone. Biases and scales have no weight decay."""

    def __init__(self, model: nn.Module, rate: float, decay: float, *, orthogonal: bool) -> None:
        small, large, flat = groups = [list[nn.Parameter]() for _ in range(3)]
        for each in model.parameters():
            suits = (
                orthogonal
                and each.ndim > 1
                and min(len(each), each[0].numel()) in _SIDES
                and each.shape[1] >= _SIDES.start
            )
            (flat if each.squeeze().ndim < 2 else small if suits else large).append(each)
        decays = [{"params": each, "weight_decay": decay * (each is not flat)} for each in groups]
        super().__init__(decays, rate, fused=True)
        self._step_supports_amp_scaling = False  # so that an overflow in fp16 skips the whole step

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        group = self.param_groups[0]
        for weight in (each for each in group["params"] if each.grad is not None):
            state = self.state[weight]
            if not state:
                state |= {"step": torch.zeros(()), "momentum": torch.zeros_like(weight)}  # AdamW wants a step to load
            ahead = weight.grad.lerp(state["momentum"].lerp_(weight.grad, 1 - _MOMENTUM), _MOMENTUM).flatten(1)
            update = orthogonalised(ahead).view_as(weight) * _STEP_RMS * max(ahead.shape) ** 0.5
            weight.mul_(1 - group["lr"] * group["weight_decay"]).sub_(update, alpha=group["lr"])
            weight.grad = None  # which AdamW passes over
        super().step()
