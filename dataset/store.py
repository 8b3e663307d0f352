"""The dataset folder: ``images/`` and ``labelTxt/`` as in DOTA, with ``meta/`` and ``edits/`` beside them."""

import hashlib
import json
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path

import numpy as np

from woodencube.dataset.files import decoded, file_digest, file_stamp, text_digest
from woodencube.dataset.folders import Listing, list_files, stem_key, stems_in
from woodencube.dataset.image_folders import IMAGE_SUFFIXES
from woodencube.dataset.images import image_size
from woodencube.dataset.journal import JOURNAL, Files
from woodencube.dataset.label_text import as_recorded, holds_lines, parse_labels, text_of, with_lines
from woodencube.dataset.labels import Label, LabelColumns
from woodencube.dataset.migrations.steps import CORRECTION, image_record_1_to_2
from woodencube.dataset.records import History, ImageRecord, LabelRecord, Origin, UnfittedPlace
from woodencube.geometry.boxes import clockwise
from woodencube.geometry.errors import WoodenCubeError, refuse

HISTORY = "edits/history.json"
SAME_PX = 0.011
"""Corners that are no further apart differ by rounding alone."""


@dataclass(frozen=True)
class Review:
    """An image's labels, which of them a person has accepted, and whether the image is accepted as a whole."""

    labels: Sequence[Label] | None
    accepted: Sequence[bool] = ()
    reviewed: bool = False
    revision: str = ""
    """Names the state that was read."""
    unfitted: Sequence[UnfittedPlace] = ()
    """Where a part may be missing. Accepting the image as a whole settles that."""


def label_name(stem: str) -> str:
    return f"labelTxt/{stem}.txt"


def record_name(stem: str) -> str:
    return f"meta/{stem}.json"


class Dataset:
    """A dataset folder. Several processes may use one at a time."""

    def __init__(self, root: str | Path) -> None:
        self.root = Path(root)
        self.images_dir = self.root / "images"
        self.labels_dir = self.root / "labelTxt"
        self.files = Files(self.root)

    @contextmanager
    def transaction(self, request: str = "") -> Iterator[None]:
        """The one way to change a dataset. What is written to ``files`` in here is stored whole, or not at all.

        It waits for other writers, and first finishes a change that was interrupted.
        """
        if not self.files.changing:
            self._finish_correction()
        with self.files.transaction(request):
            yield

    @contextmanager
    def reading(self) -> Iterator[None]:
        """All that is read in here is of one whole state."""
        if not self.files.changing:
            self._finish_correction()
        with self.files.reading():
            yield

    def images(self) -> Listing:
        return list_files(self.images_dir, IMAGE_SUFFIXES)

    def image_at_start(self, stem: str) -> Path | None:
        """The image of this stem, as of the first call."""
        return self._images_at_start.files.get(stem_key(stem))

    def label_files(self) -> Listing:
        return list_files(self.labels_dir, {".txt"})

    def labelled_stems(self) -> list[str]:
        """Of all label files, for a change that must reach every one."""
        names = os.listdir(self.labels_dir) if self.labels_dir.is_dir() else ()  # noqa: PTH208
        odd = sorted(name for name in names if name[0] != "." and name[-4:].lower() == ".txt" != name[-4:])
        refuse([f"{self.labels_dir / name}: write the suffix in small letters, as .txt" for name in odd])
        return stems_in(self.labels_dir, ".txt")

    def label_path(self, stem: str) -> Path:
        return self.root / label_name(stem)

    def record_path(self, stem: str) -> Path:
        return self.root / record_name(stem)

    def history(self) -> History:
        content = self.files.read(HISTORY)
        return _history(content, self.root) if content else History()

    def record(self, stem: str) -> ImageRecord | None:
        if not (record := self.files.load(ImageRecord, record_name(stem))):
            return None
        if record.format_version == 1:
            record = self._migrated_record(stem)
        history = self.history()
        if any(history.name_now(label.name, record.number) != label.name for label in record.labels):
            labels = [history.renamed(label, record.number) for label in record.labels]
            if record.given is None:
                record.given, record.given_at = record.labels, record.number
            record.labels, record.edited = labels, record.edited or not record.scene
        record.number = max(record.number, history.last_action)
        return record

    def new_record(self, stem: str) -> ImageRecord:
        """For an image that has none. A label file that is there is taken as it is."""
        image, labels = self.image_at_start(stem), list(map(LabelRecord.of, self.file_labels(stem) or ()))
        return ImageRecord(
            image=image.name if image else f"{stem}.png", labels=labels, number=self.history().last_action
        )

    def labels(self, stem: str) -> list[Label] | None:
        """An image's labels, or None if it is not labelled yet.

        ``labelTxt`` has the last word: a line that someone changed or added comes with no doubt or prompt.
        """
        labels, _ = self._read(stem)
        return None if labels is None else [label.label() for label in labels]

    def review(self, stem: str) -> Review:
        """An image's labels and what a person has said of them. That ends with a change to a label or to the image."""
        labels, record = self._read(stem)
        if labels is None:  # it is marked if a detector has found nothing in it
            record = self.record(stem)
        accepted = [label.accepted for label in labels or ()]
        reviewed = bool(record and record.reviewed and labels is not None and len(labels) == len(record.labels))
        reviewed &= all(accepted)
        if record and (reviewed or any(accepted)) and self.image_changed(record):
            accepted, reviewed = [False] * len(accepted), False
        revision = text_digest(repr((labels is not None, [label.line for label in labels or ()], accepted, reviewed)))[
            :16
        ]
        shown = None if labels is None else [label.label() for label in labels]
        return Review(shown, accepted, reviewed, revision, record.unfitted if record else ())

    def image_changed(self, record: ImageRecord) -> bool:
        """Whether another image has taken the place of the one that a record is about."""
        path = self.images_dir / record.image
        if not record.image_digest or self.files.is_staged(f"images/{record.image}"):
            return False
        if not path.exists():
            return self.image_at_start(path.stem) is not None
        return file_stamp(path) != record.image_stamp and file_digest(path) != record.image_digest

    def stamp(self, stem: str) -> str:
        """Changes whenever an image's labels or record do, and reads neither."""
        return " ".join(file_stamp(path) for path in (self.label_path(stem), self.record_path(stem)) if path.exists())

    def edited(self, stem: str) -> bool:
        """Whether the label file holds anything but what a machine wrote here."""
        return self.files.exists(label_name(stem)) and not self.current_origin(stem)

    def current_origin(self, stem: str) -> Origin | None:
        """What made the label file, if it is there and no person has worked on it."""
        record = self.record(stem)
        return record.origin if record and not record.edited and self.is_as_written(stem, record) else None

    def is_as_written(self, stem: str, record: ImageRecord) -> bool:
        """Whether the label file is there, and no other tool has changed its labels."""
        content = self.files.read(label_name(stem))
        try:
            return content is not None and holds_lines(content, self.label_path(stem), record.labels)
        except WoodenCubeError:
            return False

    def add_image(self, source: Path, digest: str, stem: str | None = None, *, replace: bool = False) -> None:
        """Copy an image in. It takes the place of another only with ``replace``, or if it has done so already.

        The other's labels go with it. If that would lose a person's work, the image is refused.
        """
        stem = stem or source.stem
        target = self.images_dir / f"{stem}{source.suffix}"
        held = target if target.exists() else self.image_at_start(stem)
        with self.transaction():
            held = held if held and held.exists() else None
            copied = bool(held and (held.samefile(source) or file_digest(held) == digest))
            if held and not (copied or replace):
                raise WoodenCubeError(f"{source} is not the image that the dataset holds as {held}; rename it")
            record = self.record(stem)
            if record and not record.image_digest and record.size and record.size != image_size(source):
                raise WoodenCubeError(
                    f"{self.label_path(stem)} was drawn on an image of {record.size[0]} x {record.size[1]}, "
                    f"which {source} is not; rename the image"
                )
            if record.image_digest != digest if record and record.image_digest else held and not copied:
                # A scene's edits are stored apart from its labels, and follow its parts into the new images.
                if self.edited(stem) and not (record and record.scene and self.is_as_written(stem, record)):
                    raise WoodenCubeError(
                        f"{source} is not the image on which {self.label_path(stem)} was corrected; delete that "
                        "label file, or accept its labels in cube-annotate review"
                    )
                self.files.write(label_name(stem), None)
                record = None
            if not record or not record.image_digest:
                record = record or self.new_record(stem)
                record.image, record.image_digest = (held if held and copied else target).name, digest
                self.files.write(record_name(stem), record)
            if not copied:
                if held and held != target:
                    self.files.write(f"images/{held.name}", None)
                self.files.write(f"images/{target.name}", source)

    def write_machine_labels(
        self, stem: str, labels: Sequence[Label], origin: Origin, unfitted: Sequence[UnfittedPlace] = ()
    ) -> bool:
        """Store the labels of an added image. Returns False, and changes nothing, if a person's work is there."""
        with self.transaction():
            if self.edited(stem):
                return False
            self._give(stem, [LabelRecord.of(label, decimals=2) for label in labels], origin, unfitted)
        return True

    def drop_machine_labels(self, stem: str) -> None:
        """Make an image unlabelled again, unless a person's work is there."""
        with self.transaction():
            if self.current_origin(stem):
                self.files.write(label_name(stem), None)

    def import_labels(self, image: str, labels: Sequence[Label], size: tuple[int, int] | None = None) -> bool:
        """Store a person's labels for the image of this file name, which need not be in the dataset.

        Returns False, and changes nothing, if other labels are there.
        """
        stem = Path(image).stem
        with self.transaction():
            if self.holds_other_labels(stem, labels):
                return False
            if not (record := self.record(stem)):
                record = self.new_record(stem)
                if not self.image_at_start(stem):
                    record.image, record.size = image, size
                self.files.write(record_name(stem), record)
            if not self.files.exists(label_name(stem)):
                self._give(stem, list(map(LabelRecord.of, labels)), None)
            elif not record.scene and self.current_origin(stem):
                self.files.write(record_name(stem), record.model_copy(update={"edited": True}))
        return True

    def import_new(self, source: Path, digest: str, stem: str, labels: LabelColumns) -> bool:
        """In a transaction, :meth:`add_image` and :meth:`import_labels` as one step, which is far quicker.

        Returns False, and changes nothing, if the dataset has any file of that stem.
        """
        image, files = stem + source.suffix, self.files
        held = self.image_at_start(stem) or files.exists(f"images/{image}") or files.exists(record_name(stem))
        if held or files.read(label_name(stem)) is not None:
            return False
        given = [{"corners": corners, "name": name, "difficulty": hard} for corners, name, hard in labels.rows()]
        fields = {"image": image, "image_digest": digest, "labels": given, "number": self.history().last_action}
        files.write(record_name(stem), record := ImageRecord.model_validate(fields))
        files.write(f"images/{image}", source)
        files.write(label_name(stem), text_of(label.line for label in record.labels))
        return True

    def holds_other_labels(self, stem: str, labels: Sequence[Label]) -> bool:
        """Whether the image is labelled, and differently. Of the corners' order, only the first counts."""
        held = self.file_labels(stem)
        return held is not None and (len(held) != len(labels) or not all(map(_same, held, labels)))

    def file_labels(self, stem: str) -> list[Label] | None:
        """The labels as the label file alone has them."""
        content = self.files.read(label_name(stem))
        return None if content is None else parse_labels(content, self.label_path(stem))

    def write_lines(self, stem: str, labels: Sequence[LabelRecord]) -> bool:
        """In a transaction, put these labels in the label file. Returns whether that changes it."""
        held = self.files.read(label_name(stem))
        content = with_lines(held or b"", self.label_path(stem), [label.line for label in labels])
        if content != held:
            self.files.write(label_name(stem), content)
        return content != held

    def _give(
        self, stem: str, labels: list[LabelRecord], origin: Origin | None, unfitted: Sequence[UnfittedPlace] = ()
    ) -> None:
        """Start an image afresh from these labels. Its earlier edits were of others, and no longer apply."""
        held = self.record(stem)
        assert held
        record = ImageRecord(image=held.image, size=held.size, image_digest=held.image_digest, number=held.number)
        record.origin, record.labels, record.unfitted = origin, labels, list(unfitted)
        self.files.write(record_name(stem), record)
        self.write_lines(stem, record.labels)

    def _read(self, stem: str) -> tuple[list[LabelRecord] | None, ImageRecord | None]:
        if not self.files.changing and (self.files.exists(JOURNAL) or self.files.exists(CORRECTION)):
            with self.reading():
                pass
        if (content := self.files.read(label_name(stem))) is None:
            return None, None
        record = self.record(stem)
        return as_recorded(parse_labels(content, self.label_path(stem)), record.labels if record else ()), record

    def _migrated_record(self, stem: str) -> ImageRecord:
        path, content = self.record_path(stem), self.files.read(label_name(stem))
        try:
            labels = self.file_labels(stem) or []
        except WoodenCubeError:  # whoever reads the labels says so
            labels = []
        digest = None if content is None else hashlib.sha256(content).hexdigest()
        data = image_record_1_to_2(json.loads(decoded(self.files.read(record_name(stem)) or b"", path)), labels, digest)
        return ImageRecord.model_validate(data | {"format_version": 1, "number": self.history().last_action})

    def _finish_correction(self) -> None:
        if self.files.exists(CORRECTION):
            from woodencube.dataset.migrations.correction import finish_correction  # it is slow to import

            with self.files.transaction():
                finish_correction(self.files)

    @cached_property
    def _images_at_start(self) -> Listing:
        return self.images()


@contextmanager
def whole_state(folder: Path) -> Iterator[Dataset]:
    """As :meth:`Dataset.reading`, for a folder that may be a dataset or the ``labelTxt`` of one."""
    dataset = Dataset(whole.parent if (whole := folder.resolve()).name == "labelTxt" else folder)
    with dataset.reading():
        yield dataset


@lru_cache(maxsize=4)
def _history(content: bytes, root: Path) -> History:
    return History.loads(content, root / HISTORY)


def _same(a: Label, b: Label) -> bool:
    if (a.name, a.difficulty) != (b.name, b.difficulty):
        return False
    return bool(
        np.abs(a.quad - b.quad).max() <= SAME_PX
        or np.ptp(clockwise(np.stack([a.quad, b.quad])), axis=0).max() <= SAME_PX
    )
