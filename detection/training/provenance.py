"""What a run trains on, by content, and whether a resumed run still has the same."""

from pathlib import Path
from typing import Any

from woodencube.dataset.related.fingerprints import fingerprints
from woodencube.dataset.splits import read_splits
from woodencube.detection.card import Card
from woodencube.detection.training.examples import Examples
from woodencube.geometry.errors import WoodenCubeError

_MOST_CHANGED_SHARE = 0.1  # of a run's images may come or go while it is stopped, as they do during a review


class Provenance:
    """``files`` has the digest of each training and validation image. ``trained_on`` has those of all that the run has
    ever trained on, and of the images that its tiles were cut from.
    """

    def __init__(self, examples: Examples) -> None:
        self._examples, self.labels_digest = examples, examples.digest
        paths = list(dict.fromkeys(each.path for each in examples.train + examples.val))
        self._prints = dict(zip(paths, fingerprints(paths), strict=True))
        own = {folder for folder in {path.parent for path in paths} if folder.samefile(examples.root / "images")}
        self._names = {path: _name(path, own) for path in paths}
        self.files = {self._names[path]: each.file for path, each in self._prints.items()}
        trained = [self._prints[each.path] for each in examples.train]
        self.trained_on = {each.file for each in trained} | {each.original for each in trained}

    def resume(self, run: Path, card: Card, saved: dict[str, Any]) -> None:
        """Take over from a last checkpoint, or refuse it. One of release 0.2.0 knows its images only by name."""
        training, examples = saved["training"], self._examples
        files: dict[str, str] = training.get("images", self.files)
        if changed := [path for path, name in self._names.items() if files.get(name) not in (None, self.files[name])]:
            raise WoodenCubeError(
                f"{changed[0]} is not the image that {run} was begun with under that name ({len(changed)} of "
                f"{len(files)} differ). Give the same dataset, or choose another --out."
            )
        if training["data"] != self.labels_digest:
            before, now = (files, self.files) if "images" in training else (read_splits(run), examples.splits)
            mostly_same = len(before.keys() ^ now.keys()) <= _MOST_CHANGED_SHARE * len(before)
            if training["standing"]["progress"] >= 1 or card.classes != examples.classes or not mostly_same:
                raise WoodenCubeError(f"{run} was trained on other images or labels; choose another --out.")
            examples.notes.append("Some images or labels have changed since the training began.")
        self.trained_on.update(saved.get("trained_on", ()))

    def notes(self) -> list[str]:
        """If images are kept aside for validation in name only."""
        examples = self._examples
        prints = [] if examples.val is examples.train else [self._prints[each.path] for each in examples.val]
        if not (seen := sum(not self.trained_on.isdisjoint((each.file, each.original)) for each in prints)):
            return []
        return [f"It trains on {seen} of the {len(prints)} validation images too, so their scores are too high."]


def _name(path: Path, own_folders: set[Path]) -> str:
    """The images of a separate validation set may have the names of training images."""
    return path.stem if path.parent in own_folders else f"val/{path.stem}"
