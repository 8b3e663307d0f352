"""Finding what is wrong with a dataset."""

import os
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from woodencube.dataset.folders import stem_key
from woodencube.dataset.images import image_size, read_image
from woodencube.dataset.related.policy import Relation, find_related
from woodencube.dataset.scenes.edited import read_scene
from woodencube.dataset.scenes.recorded import read_scenes
from woodencube.dataset.scenes.solutions import solved_scenes
from woodencube.dataset.scenes.unfitted import waiting_places
from woodencube.dataset.splits import Split, read_splits
from woodencube.dataset.store import Dataset
from woodencube.dataset.table import BoxTable, read_table
from woodencube.geometry.boxes import envelope, quad_to_box
from woodencube.geometry.errors import WoodenCubeError
from woodencube.geometry.overlap import overlapping_pairs, signed_area

_DUPLICATE_IOU = 0.9  # no two objects lie so closely, not even one inside another
_MOST_COPIES_NAMED = 5  # so that a note fits on a line
_ENDINGS = (b"\xff\xd9", b"IEND\xaeB`\x82")  # of a whole JPEG and a whole PNG


class Checker:
    """Call :meth:`check_image` on each of ``images``, then :meth:`finish`.

    ``faults`` and ``notes`` hold messages under headings. Notes are worth knowing but not wrong.
    """

    def __init__(self, dataset: Dataset) -> None:
        self._dataset = dataset
        with dataset.reading():
            self._images, self._labels = dataset.images(), dataset.label_files()
        if not any((self._images.files, self._images.clashes, self._labels.files)):
            raise WoodenCubeError(f"{dataset.root} is not a dataset: it has nothing in images/ or labelTxt/.")
        self.images = list(self._images.files.values())
        self._sizes: dict[str, tuple[int, int]] = {}
        self.faults: dict[str, list[str]] = defaultdict(list)
        self.notes: dict[str, list[str]] = defaultdict(list)
        self.boxes = 0

    def check_image(self, path: Path, *, decode: bool = False) -> None:
        """An image whose header and ending are sound is taken as whole, unless ``decode`` is set."""
        try:
            size = image_size(path)
            if decode or not _ends_well(path):
                read_image(path)
            self._sizes[stem_key(path.stem)] = size
        except (WoodenCubeError, OSError) as error:
            self.faults["Broken files"].append(str(error))

    def finish(self) -> None:
        images, labels = self._images, self._labels
        with self._dataset.reading():
            table = read_table(labels.files.values(), self.faults["Broken files"])
        self.boxes = len(table)
        self.faults["Files with one stem"] = images.clash_messages() + labels.clash_messages()
        present = images.files.keys() | images.clashes.keys()
        self.faults["Missing images"] = [
            f"{path} has no image" for key, path in labels.files.items() if key not in present
        ]
        self.notes["Not labelled yet"] = [path.name for key, path in images.files.items() if key not in labels.files]
        self.faults["Degenerate boxes"] = list(self._degenerate(table))
        self.faults["Duplicate boxes"] = list(self._duplicates(table))
        spellings = defaultdict(list)
        for name in table.names:
            spellings[name.casefold()].append(repr(name))
        self.faults["Class names that differ only in case"] = [
            " and ".join(x) for x in spellings.values() if len(x) > 1
        ]
        try:
            self._check_records(present)
        except WoodenCubeError as error:
            self.faults["Broken files"].append(str(error))
        self.faults, self.notes = ({title: x for title, x in each.items() if x} for each in (self.faults, self.notes))

    def _check_records(self, present: set[str]) -> None:
        root = self._dataset.root
        for path in self._images.files.values():
            try:
                record = self._dataset.record(path.stem)
                if record and record.unfitted and waiting_places(self._dataset, path.stem):
                    self.notes["A part may be missing; see cube-annotate review"].append(path.name)
            except WoodenCubeError as error:
                self.faults["Broken files"].append(str(error))
        for name in solved_scenes(root):
            try:
                read_scene(self._dataset, name)
            except WoodenCubeError as error:
                self.faults["Broken files"].append(str(error))
        for name, scene in read_scenes(root / "scenes").items():
            absent = [frame.image for frame in scene.frames if frame.key not in present]
            self.faults["Missing images"] += [f"{image}, of scene {name}" for image in absent]
        recorded = read_splits(root)
        splits = {stem_key(stem): split for stem, split in recorded.items()}
        self.notes["In splits.json, but not in the dataset"] = [
            stem for stem in recorded if stem_key(stem) not in present
        ]
        if splits:
            self.notes["In no split"] = [path.name for key, path in self._images.files.items() if key not in splits]
        self._check_leaks(recorded)

    def _check_leaks(self, splits: dict[str, Split]) -> None:
        """A leak that rests on times or on thumbnails may be none, so it is only a note."""
        sound = {self._images.files[key].stem: self._images.files[key] for key in self._sizes}
        stems, parted = [path.stem for path in self.images], len(set(splits.values())) > 1
        related = find_related(self._dataset.root, sound.values(), stems, infer=parted)
        for leak in related.leaks(splits):
            (self.faults if leak.relation.certain else self.notes)[leak.title].append(leak.where)
        self.notes["Identical images"] = [
            " and ".join(sound[stem].name for stem in group.stems[:_MOST_COPIES_NAMED])
            for group in related.groups
            if group.relation is Relation.IDENTICAL
        ]

    def _degenerate(self, table: BoxTable) -> Iterator[str]:
        sizes = np.array([self._sizes.get(stem_key(stem), (np.inf, np.inf)) for stem in table.stems]).reshape(-1, 2)
        xyxy, long_sides = envelope(table.quads), quad_to_box(table.quads)[:, 2]
        thin = np.abs(signed_area(table.quads)) < np.maximum(long_sides, 1) * (1 - 1e-9)
        outside = ((xyxy[:, 2:] <= 0) | (xyxy[:, :2] >= sizes[table.image])).any(axis=1)
        for row in np.flatnonzero(thin | outside).tolist():
            yield f"{self._where(table, row)} {'is less than a pixel wide' if thin[row] else 'lies outside the image'}"

    def _duplicates(self, table: BoxTable) -> Iterator[str]:
        for first, second, iou in zip(*overlapping_pairs(table.quads, table.image, _DUPLICATE_IOU), strict=True):
            yield f"{self._where(table, first)} and {_object(table, second)} overlap at IoU {iou:.2f}"

    def _where(self, table: BoxTable, row: int) -> str:
        return f"{self._labels.files[stem_key(table.stems[table.image[row]])]}: {_object(table, row)}"


def _object(table: BoxTable, row: int) -> str:
    return f"object {row - np.searchsorted(table.image, table.image[row]) + 1} ({table.names[table.kind[row]]})"


def _ends_well(path: Path) -> bool:
    with path.open("rb") as file:
        start, size = file.read(6), file.seek(0, os.SEEK_END)
        file.seek(max(size - 8, 0))
        return file.read().endswith(_ENDINGS) or start == b"BM" + (size % 2**32).to_bytes(4, "little")
