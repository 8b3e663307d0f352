"""SAM's encoder in OpenVINO, which halves its time on a processor that multiplies in bfloat16."""

import os
import sys
import threading
from collections.abc import Callable
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from woodencube.cs_sam.sam.networks import Array
from woodencube.geometry.onnx_runtime import thread_count

_CONVERTER = "openvino.tools.ovc"
_ONE_AT_A_TIME = threading.Lock()  # OpenVINO's binding can deadlock if two threads make its first call together


def open_encoder(path: Path) -> Callable[[Array], list[Array]] | None:
    """From an ONNX file's input to its outputs. None if this processor has no bfloat16, or the user wants float32."""
    if os.environ.get("WOODENCUBE_FLOAT32") or not find_spec("openvino"):
        return None
    core = _openvino().Core()
    if "BF16" not in core.get_property("CPU", "OPTIMIZATION_CAPABILITIES"):
        return None
    settings = {
        "INFERENCE_PRECISION_HINT": "bf16",
        "INFERENCE_NUM_THREADS": thread_count(),
        "ENABLE_CPU_PINNING": False,
    }
    request = core.compile_model(path, "CPU", settings).create_infer_request()

    def encode(pixels: Array) -> list[Array]:
        with _ONE_AT_A_TIME:
            return list(request.infer([pixels], share_inputs=True).to_tuple())

    return encode


def _openvino() -> Any:
    """Without its converter, which reports to Intel as it is imported."""
    modules: dict[str, Any] = sys.modules
    modules.setdefault(_CONVERTER, None)
    try:
        import openvino
    finally:
        if modules.get(_CONVERTER) is None:
            modules.pop(_CONVERTER, None)
    return openvino
