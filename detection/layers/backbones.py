"""Backbones: from 8-bit images to four maps, at strides 4, 8, 16 and 32."""

import logging
from typing import Any

import timm
import torch
from torch import Tensor, nn

from woodencube.geometry.errors import ModelError

STRIDES = (4, 8, 16, 32)
_IMAGENET = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


class Normalise(nn.Module):
    """Images (B, H, W, 3) of 8 bits as floats (B, 3, H, W). They stay channels-last in memory, which is faster."""

    mean: Tensor
    spread: Tensor

    def __init__(self, mean: tuple[float, ...] = _IMAGENET[0], spread: tuple[float, ...] = _IMAGENET[1]) -> None:
        super().__init__()
        self.register_buffer("mean", 255 * torch.tensor(mean)[:, None, None])
        self.register_buffer("spread", 255 * torch.tensor(spread)[:, None, None])

    def forward(self, images: Tensor) -> Tensor:
        return (images.permute(0, 3, 1, 2).float() - self.mean) / self.spread


class Backbone(nn.Module):
    channels: list[int]


class TimmBackbone(Backbone):
    """Any model of timm's that gives feature maps. One with a fixed size or a single stride is interpolated to fit."""

    def __init__(self, name: str, *, pretrained: bool) -> None:
        super().__init__()
        logging.getLogger("timm").setLevel(logging.ERROR)  # it would list the classifier's unused weights
        try:
            self.layers: Any = timm.create_model(name, features_only=True)
        except RuntimeError as error:
            raise ModelError(f"{name} cannot be a backbone: {error}") from error
        facts: Any = self.layers.pretrained_cfg
        if pretrained and facts.get("hf_hub_id"):
            try:
                self.layers = timm.create_model(name, features_only=True, pretrained=True)
            except Exception as error:  # the hub client raises its HTTP library's errors as well as its own
                raise ModelError(
                    f"The weights of {name} are not on this machine and could not be downloaded "
                    f"({type(error).__name__}). Connect once, or train with --from-scratch."
                ) from error
        strides, channels = self.layers.feature_info.reduction(), self.layers.feature_info.channels()
        self._picked = [min(reversed(range(len(strides))), key=lambda i: abs(strides[i] - each)) for each in STRIDES]
        self._fixed_px = facts["input_size"][1:] if facts.get("fixed_input_size") else None
        self._channels_last = getattr(self.layers, "output_fmt", "") == "NHWC"
        self.channels = [channels[index] for index in self._picked]
        self.normalise = Normalise(facts["mean"], facts["std"])

    def forward(self, images: Tensor) -> list[Tensor]:
        (height, width), pixels = images.shape[1:3], self.normalise(images)
        maps = self.layers(_resized(pixels, self._fixed_px or (height, width)))
        maps = [maps[index].permute(0, 3, 1, 2) if self._channels_last else maps[index] for index in self._picked]
        return [_resized(each, (height // stride, width // stride)) for each, stride in zip(maps, STRIDES, strict=True)]


def _resized(maps: Tensor, size: tuple[int, int]) -> Tensor:
    return maps if maps.shape[2:] == tuple(size) else nn.functional.interpolate(maps, size, mode="bilinear")
