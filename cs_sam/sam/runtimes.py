"""Choose what runs SAM: the ONNX export for SAM 2 on the CPU, and PyTorch for everything else."""

import ctypes
import os
import platform
import sys
from pathlib import Path

from woodencube.cs_sam.sam.networks import NATIVE_INPUT_PX, Network
from woodencube.cs_sam.sam.onnx_cache import cached_export
from woodencube.cs_sam.sam.onnx_network import ExportError, OnnxNetwork
from woodencube.cs_sam.sam.weights import is_sam2


def open_network(weights: Path, input_px: int, device: str | None) -> Network:
    """With no ``device``, a GPU is used if there is one. The paper's input size stays on the paper's runtime."""
    if input_px < NATIVE_INPUT_PX and is_sam2(weights) and _means_cpu(device):
        try:
            return OnnxNetwork(cached_export(weights, input_px), input_px)
        except ExportError as error:
            network = _open_in_torch(weights, input_px, "cpu")  # if the weights are at fault, this says so
            print(f"SAM runs on PyTorch, which is slower, because {error}.", file=sys.stderr)
            return network
    return _open_in_torch(weights, input_px, device)


def _open_in_torch(weights: Path, input_px: int, device: str | None) -> Network:
    from woodencube.cs_sam.sam.torch_networks import OriginalNetwork, TransformersNetwork, choose_device

    if weights.is_dir():
        return TransformersNetwork(weights, input_px, choose_device(device))
    return OriginalNetwork(weights, choose_device(device))


def _means_cpu(device: str | None) -> bool:
    if device == "cpu" or (device is None and not _may_have_gpu()):
        return True
    from woodencube.cs_sam.sam.torch_networks import choose_device

    return choose_device(device).type == "cpu"


def _may_have_gpu() -> bool:
    """Whether there is a driver that torch could use. Asking torch itself takes seconds."""
    if platform.system() == "Darwin":
        return platform.machine() == "arm64"
    if os.environ.get("CUDA_VISIBLE_DEVICES") in {"", "-1"}:
        return False
    windows = platform.system() == "Windows"
    for driver in ("nvcuda.dll", "amdhip64_6.dll", "amdhip64_7.dll") if windows else ("libcuda.so.1",):
        try:
            ctypes.CDLL(driver)
        except OSError:
            continue
        return True
    return Path("/dev/kfd").exists() or Path("/opt/rocm").exists()  # AMD's driver, and its runtime under WSL
