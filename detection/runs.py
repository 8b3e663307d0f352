"""The folder that a training writes. Nothing here imports torch."""

from pathlib import Path

from woodencube.geometry.errors import ModelError

BEST, LAST = "best.pt", "last.pt"


def is_detector(path: Path) -> bool:
    """Whether a path is a run, a checkpoint or an export."""
    return path.suffix.lower() in (".pt", ".onnx") or (path / BEST).is_file() or (path / LAST).is_file()


def checkpoint_of(path: Path) -> Path:
    """A run's best checkpoint, or its last if none has been validated. A file stands for itself."""
    for each in (path, path / BEST, path / LAST):
        if each.is_file():
            return each
    raise ModelError(f"{path} is no run: it holds no {BEST} or {LAST}. Make one with cube-train DATASET --out {path}")
