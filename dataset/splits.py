"""``splits.json``: which images are for training, validation and testing."""

from collections.abc import Mapping
from pathlib import Path
from typing import Literal, get_args

from woodencube.dataset.records import Versioned

Split = Literal["train", "val", "test"]
SPLITS: tuple[Split, ...] = get_args(Split)


class SplitsRecord(Versioned):
    splits: dict[str, Split] = {}
    """By image stem."""
    groups: dict[str, str] = {}
    """By image stem. Images of one group stay together, as the views of one scene do."""

    @classmethod
    def of(cls, root: Path) -> "SplitsRecord":
        path = root / "splits.json"
        return cls.load(path) if path.exists() else cls()

    def save_in(self, root: Path) -> None:
        self.save(root / "splits.json")


def read_splits(root: Path) -> dict[str, Split]:
    """Each image's split by its stem. Empty if the dataset has not been split."""
    return SplitsRecord.of(root).splits


def write_splits(root: Path, splits: Mapping[str, Split]) -> None:
    SplitsRecord(splits=dict(splits), groups=SplitsRecord.of(root).groups).save_in(root)
