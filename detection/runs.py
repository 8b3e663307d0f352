"""The folder that a training writes. Nothing here imports torch."""

from pathlib import Path

from woodencube.dataset.splits import Split, read_splits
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


def splits_of(detector: Path) -> dict[str, Split]:
    """What a run used each image for. A checkpoint or an export goes by the folder that it lies in."""
    return read_splits(detector if detector.is_dir() else detector.parent)


def splits_used(root: Path, detector: Path) -> dict[str, Split]:
    """A dataset's splits, or if it was never split, those that the training made."""
    return read_splits(root) or (splits_of(detector) if is_detector(detector) else {})
