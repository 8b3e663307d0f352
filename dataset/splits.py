"""``splits.json``: which images are for training, validation and testing."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Literal, get_args

from woodencube.dataset.folders import stem_key
from woodencube.dataset.migrations.steps import splits_1_to_2
from woodencube.dataset.versioned import Versioned
from woodencube.geometry.errors import WoodenCubeError

Split = Literal["train", "val", "test"]
SPLITS: tuple[Split, ...] = get_args(Split)


class SplitsRecord(Versioned):
    MIGRATIONS = (splits_1_to_2,)

    splits: dict[str, Split] = {}
    """By image stem."""
    groups: dict[str, str] = {}
    """By image stem. Images of one group stay together, as the views of one scene do."""
    origins: dict[str, str] | None = None
    """By a tile's stem, the digest of the image that it was cut from, so that a detector knows what it has seen."""

    @classmethod
    def of(cls, root: Path) -> "SplitsRecord":
        path = root / "splits.json"
        return cls.load(path) if path.exists() else cls()

    def save_in(self, root: Path) -> None:
        self.save(root / "splits.json")

    def _version_needed(self) -> int:
        return 2 if self.origins else 1


def read_splits(root: Path) -> dict[str, Split]:
    """Each image's split by its stem. Empty if the dataset has not been split."""
    return SplitsRecord.of(root).splits


def held_out(splits: Iterable[Split]) -> Split | None:
    """Of the splits that are there, the one to score on."""
    present = set(splits)
    return next((each for each in SPLITS[:0:-1] if each in present), None)


def keys_in_split(root: Path, split: Split, splits: Mapping[str, Split] | None = None) -> set[str]:
    """The :func:`stem_key` of each image of a split: of ``splits``, or of the dataset's own."""
    if not (keys := {stem_key(stem) for stem, each in (splits or read_splits(root)).items() if each == split}):
        raise WoodenCubeError(f"{root} has no {split} split; make one with cube-dataset split.")
    return keys


def write_splits(root: Path, splits: Mapping[str, Split]) -> None:
    SplitsRecord.of(root).model_copy(update={"splits": dict(splits)}).save_in(root)
