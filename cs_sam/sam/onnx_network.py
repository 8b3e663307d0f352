"""SAM 2 on the CPU in ONNX Runtime. Nothing here imports torch."""

import os
from pathlib import Path
from typing import Any

import numpy as np

from woodencube.cs_sam.sam.networks import Array, Features

ENCODER, DECODER = "encoder.onnx", "decoder.onnx"
FEATURES, PROMPTS = ["grid", "middle", "fine"], ["points", "kinds"]
SINGLE, SEVERAL = ["single_logits", "single_scores"], ["several_logits", "several_scores"]
FILES = [graph + suffix for graph in (ENCODER, DECODER) for suffix in ("", ".data")]

_SLOWER_FUSIONS = ["MatMulAddFusion", "SkipLayerNormFusion"]  # each costs 5 to 10 % of the time
_CORNER_KINDS = (2, 3)  # to SAM, a box is two more points
_MOST_THREADS = 8  # the matrices are too small to share among more

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # before the runtime is imported, here or by the exporter


class ExportError(Exception):
    """There is no export that can be used. PyTorch can still run the model."""


class OnnxNetwork:
    """The export in ``folder``, made for ``input_px``."""

    keeps_aspect = False
    batch_size = 4  # larger batches fall out of the processor's cache

    def __init__(self, folder: Path, input_px: int) -> None:
        self.input_px = input_px
        self._encoder, self._decoder = _session(folder / ENCODER), _session(folder / DECODER)

    def encode(self, pixels: Array) -> Features:
        outputs = self._encoder.run(FEATURES, {"pixels": pixels[None]})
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


def _session(path: Path) -> Any:
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = _threads()
    options.log_severity_level = 3  # errors only
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")  # NumPy and OpenCV need the cores too
    try:
        return onnxruntime.InferenceSession(
            path, options, providers=["CPUExecutionProvider"], disabled_optimizers=_SLOWER_FUSIONS
        )
    except Exception as error:  # its errors share no other base
        raise ExportError(f"ONNX Runtime cannot load {path}; delete that folder to have it made again") from error


def _threads() -> int:
    """The runtime's own choice ignores both the process's affinity and the limit that torchrun sets."""
    if (limit := os.environ.get("OMP_NUM_THREADS", "")).isdecimal() and int(limit):
        return int(limit)
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(cores or 1, _MOST_THREADS)
