"""Running a model in PyTorch."""

from pathlib import Path

import torch

from woodencube.detection.card import Card
from woodencube.detection.checkpoints import read_checkpoint
from woodencube.detection.models.base import Model
from woodencube.detection.models.catalogue import build
from woodencube.detection.runs import checkpoint_of
from woodencube.geometry.arrays import Floats, Rgb
from woodencube.geometry.errors import ModelError


class TorchNetwork:
    def __init__(self, model: Model) -> None:
        self.model, self.device = model.eval(), next(model.parameters()).device

    @torch.no_grad()
    def candidates(self, image: Rgb) -> tuple[Floats, Floats]:
        quads, scores = self.model(torch.from_numpy(image[None]).to(self.device))
        return quads[0].cpu().numpy(), scores[0].cpu().numpy()

    @torch.no_grad()
    def refine(self, patches: Rgb) -> tuple[Floats, Floats]:
        assert self.model.refiner
        corners, logits = self.model.refiner(torch.from_numpy(patches).to(self.device))
        return corners.cpu().numpy(), logits.cpu().numpy()


def choose_device(name: str | None) -> torch.device:
    """The named device, or a GPU if there is one."""
    try:
        return torch.zeros(1, device=name or ("cuda" if torch.cuda.is_available() else "cpu")).device
    except (RuntimeError, AssertionError) as error:
        raise ModelError(f"The device {name} cannot be used: {str(error).splitlines()[0]}") from error


def open_checkpoint(path: Path, device: str | None = None) -> tuple[Card, TorchNetwork]:
    card, content = read_checkpoint(path := checkpoint_of(path))
    model = build(card.model, len(card.classes))
    try:
        model.load_state_dict(content["weights"])
    except (RuntimeError, TypeError) as error:
        raise ModelError(f"{path}: the weights are not those of {card.model}.") from error
    return card, TorchNetwork(model.to(choose_device(device)))
