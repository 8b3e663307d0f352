"""SAM 2 on the CPU, from its ONNX export. Nothing here imports torch."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from woodencube.cs_sam.sam import bfloat16
from woodencube.cs_sam.sam.networks import Array, Features
from woodencube.geometry.onnx_runtime import open_session

ENCODER, DECODER = "encoder.onnx", "decoder.onnx"
FEATURES, PROMPTS = ["grid", "middle", "fine"], ["points", "kinds"]
SINGLE, SEVERAL = ["single_logits", "single_scores"], ["several_logits", "several_scores"]
FILES = [graph + suffix for graph in (ENCODER, DECODER) for suffix in ("", ".data")]

_SLOWER_FUSIONS = ["MatMulAddFusion", "SkipLayerNormFusion"]  # each costs 5 to 10 % of the time
_CORNER_KINDS = (2, 3)  # to SAM, a box is two more points


class ExportError(Exception):
    """There is no export that can be used. PyTorch can still run the model."""


class OnnxNetwork:
    """The export in ``folder``, made for ``input_px``."""

    keeps_aspect = False
    batch_size = 4  # larger batches fall out of the processor's cache

    def __init__(self, folder: Path, input_px: int) -> None:
        self.input_px = input_px
        try:
            self._encode, self._decoder = _open_encoder(folder / ENCODER), _session(folder / DECODER)
        except Exception as error:  # the runtimes' errors share no other base
            raise ExportError(f"{folder} cannot be loaded; delete that folder to have it made again") from error

    def encode(self, pixels: Array) -> Features:
        outputs = self._encode(pixels[None])
        return Features(outputs[0], dict(zip(FEATURES, outputs, strict=True)))

    def decode(
        self, features: Features, boxes: Array | None, points: Array | None, inside: Array | None, *, several: bool
    ) -> tuple[Array, Array]:
        prompts = [] if points is None else [(points, inside)]
        if boxes is not None:
            prompts.append((boxes.reshape(-1, 2, 2), np.tile(_CORNER_KINDS, (len(boxes), 1))))
        places, kinds = (np.concatenate(each, axis=1) for each in zip(*prompts, strict=True))
        inputs = features.state | dict(zip(PROMPTS, (places, kinds.astype(np.int64)), strict=True))
        logits, scores = self._decoder.run(SEVERAL if several else SINGLE, inputs)
        return logits, scores


def _open_encoder(path: Path) -> Callable[[Array], list[Array]]:
    if encode := bfloat16.open_encoder(path):
        return encode
    session = _session(path)
    return lambda pixels: session.run(FEATURES, {"pixels": pixels})


def _session(path: Path) -> Any:
    return open_session(str(path), spin=False, without=_SLOWER_FUSIONS)
