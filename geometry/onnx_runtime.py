"""ONNX Runtime as every network here wants it: silent, and on the cores that the process has."""

import os
from collections.abc import Sequence
from typing import Any

_MOST_THREADS = 8  # the networks are too small to share among more

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # before the runtime is imported, here or by the exporter


def open_session(model: bytes | str, *, spin: bool = True, without: Sequence[str] = ()) -> Any:
    """On the CPU, from a file's content or its path, and ``without`` these of the runtime's optimisers.

    Threads that ``spin`` between the steps of a run are quicker, unless other work needs the cores meanwhile.
    """
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = thread_count()
    options.add_session_config_entry("session.force_spinning_stop", "1")  # or each network steals the other's cores
    options.add_session_config_entry("session.intra_op.allow_spinning", str(int(spin)))
    options.log_severity_level = 3  # errors only
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"], disabled_optimizers=without)


def thread_count() -> int:
    """A runtime's own choice ignores both the process's affinity and ``OMP_NUM_THREADS``."""
    if (limit := os.environ.get("OMP_NUM_THREADS", "")).isdecimal() and int(limit):
        return int(limit)
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(cores or 1, _MOST_THREADS)
