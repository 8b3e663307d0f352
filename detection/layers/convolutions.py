"""Small layers that several models use."""

import math

from torch import Tensor, nn


class Conv(nn.Sequential):
    """Convolution, batch normalisation and activation. Sides are divided by the stride, and otherwise kept."""

    def __init__(
        self, inputs: int, outputs: int, kernel: int = 1, stride: int = 1, activation: type[nn.Module] = nn.ReLU
    ) -> None:
        convolution = nn.Conv2d(inputs, outputs, kernel, stride, (kernel - 1) // 2, bias=False)
        super().__init__(convolution, nn.BatchNorm2d(outputs), activation())


def depthwise(channels: int, kernel: int | tuple[int, int], dilation: int = 1, *, bias: bool = True) -> nn.Conv2d:
    rows, columns = (kernel, kernel) if isinstance(kernel, int) else kernel
    padding = (rows // 2 * dilation, columns // 2 * dilation)
    return nn.Conv2d(channels, channels, kernel, padding=padding, dilation=dilation, groups=channels, bias=bias)


def output(inputs: int, outputs: int, kernel: int = 1, chance: float = 0.5) -> nn.Conv2d:
    """A last layer, whose outputs start near zero, or near the logit of ``chance``."""
    layer = nn.Conv2d(inputs, outputs, kernel, padding=kernel // 2)
    assert layer.bias is not None
    nn.init.normal_(layer.weight, std=0.01)
    nn.init.constant_(layer.bias, math.log(chance / (1 - chance)))
    return layer


def doubled(maps: Tensor) -> Tensor:
    return nn.functional.interpolate(maps, scale_factor=2.0)


def rows_of(maps: Tensor, width: int | None = None) -> Tensor:
    """Maps (B, A * width, H, W) as rows (B, H * W * A, width), in full precision whatever the network's is."""
    return maps.permute(0, 2, 3, 1).reshape(maps.shape[0], -1, width or maps.shape[1]).float()
