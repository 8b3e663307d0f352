"""The feature pyramid that the seven frameworks put on their backbone."""

from typing import Literal

from torch import Tensor, nn

from woodencube.detection.layers.backbones import Backbone
from woodencube.detection.layers.convolutions import doubled

_WIDTH, _LIGHT_WIDTH, _LIGHT_PARAMETERS = 256, 64, 5e6


class Pyramid(nn.Module):
    """Five levels: strides 4 to 64 if the top is subsampled, and otherwise 8 to 128.

    It is 256 wide, as in the papers. On a light backbone it is 64 wide, or it would be nearly all of the work.
    """

    def __init__(self, backbone: Backbone, top: Literal["subsampled", "from backbone", "from pyramid"]) -> None:
        super().__init__()
        light = sum(each.numel() for each in backbone.parameters()) < _LIGHT_PARAMETERS
        self.backbone, self.width, self._top = backbone, _LIGHT_WIDTH if light else _WIDTH, top
        self._first = int(top != "subsampled")
        self.strides = [4 * 2**level for level in range(self._first, self._first + 5)]
        channels, width = backbone.channels[self._first :], self.width
        self.laterals = nn.ModuleList(nn.Conv2d(each, width, 1) for each in channels)
        self.outputs = nn.ModuleList(nn.Conv2d(width, width, 3, padding=1) for _ in channels)
        extra_inputs = {"subsampled": [], "from backbone": [channels[-1], width], "from pyramid": [width, width]}[top]
        self.extras = nn.ModuleList(nn.Conv2d(each, width, 3, 2, 1) for each in extra_inputs)

    def forward(self, images: Tensor) -> list[Tensor]:
        maps = self.backbone(images)[self._first :]
        merged = [lateral(each) for lateral, each in zip(self.laterals, maps, strict=True)]
        for level in reversed(range(len(merged) - 1)):
            merged[level] = merged[level] + doubled(merged[level + 1])
        levels = [output(each) for output, each in zip(self.outputs, merged, strict=True)]
        if self._top == "subsampled":
            return [*levels, levels[-1][:, :, ::2, ::2]]
        sixth = self.extras[0](maps[-1] if self._top == "from backbone" else levels[-1])
        return [*levels, sixth, self.extras[1](sixth if self._top == "from backbone" else sixth.relu())]
