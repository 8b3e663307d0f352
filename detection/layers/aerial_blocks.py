"""The aerial model's blocks: those of a YOLOv8-style network, and the paper's three additions."""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor, nn
from torch.nn import functional

from woodencube.detection.layers import convolutions as layers
from woodencube.detection.layers.convolutions import depthwise

Conv = partial(layers.Conv, activation=nn.SiLU)
_EXPERTS, _LARGE_KERNEL = 4, 31


class Residual(nn.Sequential):
    def forward(self, input: Tensor) -> Tensor:
        result: Tensor = input + super().forward(input)  # type: ignore[no-untyped-call]
        return result


class C2f(nn.Module):
    """Half of the channels pass through a chain of blocks, and every link's output is kept."""

    def __init__(self, inputs: int, outputs: int, depth: int, block: Callable[[int], nn.Module]) -> None:
        super().__init__()
        half = outputs // 2
        self.enter, self.leave = Conv(inputs, outputs), Conv((2 + depth) * half, outputs)
        self.blocks = nn.ModuleList(block(half) for _ in range(depth))

    def forward(self, maps: Tensor) -> Tensor:
        pieces = list(self.enter(maps).chunk(2, dim=1))
        for block in self.blocks:
            pieces.append(block(pieces[-1]))
        result: Tensor = self.leave(torch.cat(pieces, dim=1))
        return result


def pooling_pyramid(width: int) -> nn.Module:
    """SPPF."""
    return _Chain(Conv(width, width // 2), [nn.MaxPool2d(5, 1, 2)] * 3, Conv(2 * width, width))


def ghost(width: int) -> nn.Module:
    """GhostDynamicConv: half of the channels are made in full, and the other half cheaply from those."""
    return _Chain(
        DynamicConv(width, width // 2, 1), [DynamicConv(width // 2, width // 2, 3, width // 2)], nn.Identity()
    )


class _Chain(nn.Module):
    def __init__(self, enter: nn.Module, links: list[nn.Module], leave: nn.Module) -> None:
        super().__init__()
        self.enter, self.links, self.leave = enter, nn.ModuleList(links), leave

    def forward(self, maps: Tensor) -> Tensor:
        pieces = [self.enter(maps)]
        for link in self.links:
            pieces.append(link(pieces[-1]))
        result: Tensor = self.leave(torch.cat(pieces, dim=1))
        return result


class DynamicConv(nn.Module):
    """Each image is convolved with its own mixture of four kernels."""

    def __init__(self, inputs: int, outputs: int, kernel: int, groups: int = 1) -> None:
        super().__init__()
        self._groups, self._shape = groups, (-1, inputs // groups, kernel, kernel)
        taps = inputs // groups * kernel**2
        self.experts = nn.Parameter(torch.randn(_EXPERTS, outputs * taps) / taps**0.5)
        self.router = nn.Sequential(nn.Linear(inputs, inputs // 4), nn.ReLU(), nn.Linear(inputs // 4, _EXPERTS))
        self.finish = nn.Sequential(nn.BatchNorm2d(outputs), nn.SiLU())

    def forward(self, maps: Tensor) -> Tensor:
        kernels = self.router(maps.mean(dim=(2, 3))).softmax(dim=1) @ self.experts
        mixed = [
            functional.conv2d(
                maps[n : n + 1], kernels[n].view(self._shape), None, 1, self._shape[2] // 2, 1, self._groups
            )
            for n in range(len(maps))
        ]
        result: Tensor = self.finish(torch.cat(mixed))
        return result


def haar(maps: Tensor) -> Tensor:
    """One level of the Haar transform: each channel of even sides becomes four bands of half the size."""
    return _butterfly(functional.pixel_unshuffle(maps, 2))


def inverse_haar(bands: Tensor) -> Tensor:
    return functional.pixel_shuffle(_butterfly(bands), 2)


def _butterfly(maps: Tensor) -> Tensor:
    """Sums and differences of each four channels. It is its own inverse."""
    a, b, c, d = maps.unflatten(1, (-1, 4)).unbind(2)
    return torch.stack([a + b + c + d, a + b - c - d, a - b + c - d, a - b - c + d], dim=2).flatten(1, 2) / 2


class WaveletConv(nn.Module):
    """WTConv: a depthwise convolution, plus one on the Haar bands, which sees twice as far."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.plain, self.banded = depthwise(width, 5), depthwise(4 * width, 5, bias=False)
        self.plain_scale = nn.Parameter(torch.ones(width, 1, 1))
        self.banded_scale = nn.Parameter(torch.full((4 * width, 1, 1), 0.1))

    def forward(self, maps: Tensor) -> Tensor:
        height, width = maps.shape[2:]
        bands = self.banded_scale * self.banded(haar(functional.pad(maps, (0, width % 2, 0, height % 2))))
        result: Tensor = self.plain_scale * self.plain(maps) + inverse_haar(bands)[..., :height, :width]
        return result


class OmniKernel(nn.Module):
    """OKM: local, large and global views of a map, added up."""

    def __init__(self, width: int) -> None:
        super().__init__()
        k = _LARGE_KERNEL
        self.enter, self.leave, self.gate, self.second_gate, self.mask, self.signal = (
            nn.Conv2d(width, width, 1) for _ in range(6)
        )
        self.kernels = nn.ModuleList(depthwise(width, shape) for shape in ((k, k), (1, k), (k, 1), (1, 1)))
        self.filtered_scale, self.gated_scale = (nn.Parameter(torch.full((width, 1, 1), each)) for each in (0.0, 1.0))

    def forward(self, maps: Tensor) -> Tensor:
        entered = functional.gelu(self.enter(maps))
        # The paper gates the spectrum here, but a gate that is one number a channel passes through the transform.
        gated = (self.gate(entered.mean(dim=(2, 3), keepdim=True)) * entered).abs()
        gated = gated * self.second_gate(gated.mean(dim=(2, 3), keepdim=True))
        spectrum = torch.view_as_real(torch.fft.fft2(self.signal(gated).float())) * self.mask(gated).float()[..., None]
        filtered = torch.view_as_real(torch.fft.ifft2(torch.view_as_complex(spectrum.contiguous())))
        overall = self.filtered_scale * (filtered.square().sum(dim=-1) + 1e-12).sqrt() + self.gated_scale * gated
        result: Tensor = self.leave((maps + overall + sum(kernel(entered) for kernel in self.kernels)).relu())
        return result


class OmniKernelCsp(nn.Module):
    """OKM-CSP: a quarter of the channels goes through the OKM."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.enter, self.omni, self.leave = Conv(width, width), OmniKernel(width // 4), Conv(width, width)

    def forward(self, maps: Tensor) -> Tensor:
        quarter, *rest = self.enter(maps).chunk(4, dim=1)
        result: Tensor = self.leave(torch.cat([self.omni(quarter), *rest], dim=1))
        return result
