"""Bringing labels of any format, and their images, into a dataset."""

import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

from woodencube.dataset.carried_headings import give_headings, stated_by_target_alone, stated_headings
from woodencube.dataset.exchange.data_sheet import is_export
from woodencube.dataset.exchange.entries import Checked, Entry, Imported, by_cause, checked, find_entries, from_zip
from woodencube.dataset.exchange.joining import is_own_dataset, join_dataset
from woodencube.dataset.files import file_digest
from woodencube.dataset.folders import list_files, numbered, stem_key
from woodencube.dataset.records import HEADINGS
from woodencube.dataset.scenes.recorded import SceneRecord, read_scenes
from woodencube.dataset.splits import Split, read_splits, write_splits
from woodencube.dataset.store import Dataset
from woodencube.geometry.errors import IMAGE_FAULTS, WoodenCubeError, some

_BATCH_S = 1


def import_source(
    source: Path,
    dataset: Dataset,
    *,
    format_name: str | None = None,
    images: Path | None = None,
    classes: Sequence[str] = (),
    progress: Callable[[Sequence[Entry]], Iterable[Entry]] = iter,
) -> Imported:
    """Import a folder of label files, a zip of one, or one file.

    A fault fails its image alone; labels already there are kept.
    """

    def work(source: Path) -> Imported:
        if not (images or format_name or source.resolve() == dataset.root.resolve()) and is_own_dataset(source):
            return _import_own(Dataset(source), dataset)
        entries, result = find_entries(source, dataset.root, format_name, images, classes)
        give_headings(dataset, stated_headings(source) if is_export(source) else None)
        stems = _Importer(dataset, result).add_all(progress(entries))
        if is_export(source):
            _add_poses(source, dataset, {stem_key(stem) for stem in stems}, result)
        _add_splits({stem: split for stem, split in stems.items() if split}, dataset, result)
        if unsure := stated_by_target_alone(dataset, source, result.classes):
            result.notes.append(
                f"{dataset.root / HEADINGS} now states a heading for these labels of {some(unsure)} too; "
                "take a class out of it if their first corners give none"
            )
        result.notes, result.faults = list(dict.fromkeys(result.notes)), by_cause(result.faults)
        return result

    return from_zip(source, work)


def _add_splits(splits: dict[str, Split], dataset: Dataset, result: Imported) -> None:
    if splits:
        with dataset.transaction():
            held = read_splits(dataset.root)
            write_splits(dataset.root, splits | held)
        result.splits.update(held.get(stem, split) for stem, split in splits.items())
        if moved := sum(held.get(stem, split) != split for stem, split in splits.items()):
            result.notes.append(f"Images that keep the split they had in the dataset, not the source's: {moved}")


def _add_poses(export: Path, dataset: Dataset, keys: set[str], result: Imported) -> None:
    """An export's scenes, with the frames of these images. An image that has a pose keeps it."""
    if not (paths := list_files(export / "scenes", {".json"}).files.values()):
        return
    with dataset.transaction():
        taken = set[str]()
        for name, scene in read_scenes(dataset.root / "scenes").items():
            keys.difference_update(frame.key for frame in scene.frames)
            taken.add(stem_key(name))
        for path in paths:
            scene = SceneRecord.load(path)
            if frames := [frame for frame in scene.frames if frame.key in keys]:
                name = next(each for each in numbered(path.stem) if stem_key(each) not in taken)
                dataset.files.write(f"scenes/{name}.json", scene.model_copy(update={"frames": frames}))
                taken.add(stem_key(name))
                result.posed += len(frames)
        for path in list_files(export / "calibrations", {".json"}).files.values():
            if not dataset.files.exists(name := f"calibrations/{path.name}"):
                dataset.files.write(name, path)


def _import_own(source: Dataset, dataset: Dataset) -> Imported:
    """A woodencube dataset keeps its poses, solutions and edits."""
    joined = join_dataset(source, dataset, both_versions=False)
    result, splits = Imported(["woodencube"], [], kept=joined.differing, joined=joined), read_splits(dataset.root)
    for stem in [*joined.stems.values(), *joined.present]:
        labels = dataset.file_labels(stem)
        (result.unlabelled if labels is None else result.labelled).append(stem)
        result.classes.update(label.name for label in labels or ())
        result.splits.update([splits[stem]] if stem in splits else [])
    return result


class _Importer:
    def __init__(self, dataset: Dataset, result: Imported) -> None:
        self._dataset, self._result = dataset, result
        self._images, self._label_files = dataset.images().files, dataset.label_files().files

    def add_all(self, entries: Iterable[Entry]) -> dict[str, Split | None]:
        """Returns the splits of those without a fault, by their stems in the dataset.

        They are stored in batches, between which other commands get their turn.
        """
        stems, left = dict[str, Split | None](), iter(entries)
        while True:
            with TemporaryDirectory() as folder:
                if not (batch := self._next_batch(left, Path(folder))):
                    return stems
                with self._dataset.transaction():
                    for each, digest in batch:
                        try:
                            stems[self._store(each, digest)] = each.entry.split
                        except IMAGE_FAULTS as error:
                            self._result.faults.append(str(error))

    def _next_batch(self, entries: Iterator[Entry], folder: Path) -> list[tuple[Checked, str]]:
        """Each with its image's digest."""
        batch, until_s = list[tuple[Checked, str]](), time.monotonic() + _BATCH_S
        for entry in entries:
            try:
                each = checked(entry, folder, held := self._images.get(stem_key(entry.stem)))
                digest = file_digest(each.image) if each.image else ""
                if each.image and held and file_digest(held) != digest:
                    raise WoodenCubeError(f"{each.image} is not the image that the dataset holds as {held}; rename it")
                batch.append((each, digest))
            except IMAGE_FAULTS as error:
                self._result.faults.append(str(error))
            if batch and time.monotonic() > until_s:
                break
        return batch

    def _store(self, each: Checked, digest: str) -> str:
        """Returns the image's stem in the dataset."""
        dataset, held = self._dataset, self._images.get(key := stem_key(each.entry.stem))
        stem = twin.stem if (twin := held or self._label_files.get(key)) else each.entry.stem
        image = None if held else each.image
        if not (image and each.labels and dataset.import_new(image, digest, stem, each.labels)):
            labels = each.labels.labels() if each.labels else None
            if labels is not None and dataset.holds_other_labels(stem, labels):
                self._result.kept.append(stem)
                return stem
            if image:
                dataset.add_image(image, digest, stem)
            if labels is not None:
                dataset.import_labels(stem + each.entry.suffix, labels, each.entry.sheet.size)
        self._result.add(each, stem)
        if not each.image and not held:
            self._result.without_image.append(stem)
        return stem
