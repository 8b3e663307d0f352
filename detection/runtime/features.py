"""Pictures of what one layer of a model responds to."""

import cv2
import numpy as np
from torch import Tensor

from woodencube.detection.card import rescaled
from woodencube.detection.runtime.detector import Detector
from woodencube.detection.runtime.torch_network import TorchNetwork
from woodencube.geometry.arrays import Floats, Rgb
from woodencube.geometry.errors import ModelError

_PANEL_PX, _COLUMNS, _ROWS = 400, 4, 3


def draw_features(detector: Detector, image: Rgb, layer: str) -> Rgb:
    """The network's input, the layer's mean response, and its ten liveliest channels. Of tiles, the middle one."""
    if not isinstance(detector.network, TorchNetwork):
        raise ModelError("Feature maps need the run's folder, not an export.")
    scaled = rescaled(image, detector.card.framing.training_scales(max(image.shape))[0])
    tiles = detector.tiles(scaled)
    tile, seen, hooks = tiles[len(tiles) // 2][1], dict[str, list[Tensor]](), []
    for name, module in detector.network.model.named_modules():

        def keep(_module: object, _inputs: object, output: object, name: str = name) -> None:
            if isinstance(output, Tensor) and output.ndim == 4 and name:
                seen.setdefault(name, [output] if name == layer else [])

        hooks.append(module.register_forward_hook(keep))
    try:
        detector.network.candidates(tile)
    finally:
        for hook in hooks:
            hook.remove()
    if layer not in seen:
        outer = [name for name in seen if not any(name.startswith(f"{other}.") for other in seen)]
        raise ModelError(f"{detector.card.model} has no layer {layer!r} with a map. It has: {', '.join(outer)}")
    maps = seen[layer][0][0].float().cpu().numpy()
    liveliest = np.argsort(-maps.std(axis=(1, 2)))[: _COLUMNS * _ROWS - 2]
    first = rescaled(tile, _PANEL_PX / max(tile.shape))
    panels = [first, *(_coloured(each, first.shape) for each in [np.abs(maps).mean(axis=0), *maps[liveliest]])]
    panels += [np.zeros_like(first)] * (-len(panels) % _COLUMNS)
    panels = [np.pad(each, ((2, 2), (2, 2), (0, 0))) for each in panels]
    return np.vstack([np.hstack(panels[start : start + _COLUMNS]) for start in range(0, len(panels), _COLUMNS)])


def _coloured(values: Floats, shape: tuple[int, ...]) -> Rgb:
    levels = (255 * (values - values.min()) / max(np.ptp(values), 1e-9)).astype(np.uint8)
    return np.asarray(cv2.applyColorMap(cv2.resize(levels, (shape[1], shape[0])), cv2.COLORMAP_VIRIDIS)[..., ::-1])
