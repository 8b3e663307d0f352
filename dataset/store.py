"""The dataset folder: ``images/`` and ``labelTxt/`` as in DOTA, with ``meta/`` beside them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock

from woodencube.dataset.exchange.formats import dota
from woodencube.dataset.files import copy_atomic, file_digest, read_text, text_digest, write_atomic
from woodencube.dataset.folders import Listing, list_files, stem_key
from woodencube.dataset.images import IMAGE_SUFFIXES, image_size
from woodencube.dataset.labels import Label
from woodencube.dataset.records import ImageRecord, LabelRecord, Origin, UnfittedPlace
from woodencube.geometry.arrays import Floats
from woodencube.geometry.errors import WoodenCubeError
from woodencube.geometry.overlap import polygon_iou

_SAME_OBJECT_IOU = 0.3
_BESIDE_LINE = [name for name in LabelRecord.model_fields if name != "line"]


class StaleRevision(WoodenCubeError):
    """Labels were changed by someone else after they were read."""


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


class Dataset:
    """A dataset folder. Several processes may write to one at a time."""

    def __init__(self, root: str | Path) -> None:
        self.root = Path(root)
        self.images_dir = self.root / "images"
        self.labels_dir = self.root / "labelTxt"
        self.lock = FileLock(self.root / "meta" / ".lock")
        """Held by every write. It may be held round several."""

    def images(self) -> Listing:
        return list_files(self.images_dir, IMAGE_SUFFIXES)

    def label_files(self) -> Listing:
        return list_files(self.labels_dir, {".txt"})

    def label_path(self, stem: str) -> Path:
        return self.labels_dir / f"{stem}.txt"

    def record_path(self, stem: str) -> Path:
        return self.root / "meta" / f"{stem}.json"

    def record(self, stem: str) -> ImageRecord | None:
        path = self.record_path(stem)
        return ImageRecord.load(path) if path.exists() else None

    def labels(self, stem: str) -> list[Label] | None:
        """An image's labels, or None if it is not labelled yet.

        ``labelTxt`` has the last word: a line that someone changed or added comes with no doubt or prompt.
        """
        if not self.label_path(stem).exists():
            return None
        record = self.record(stem)
        known = {entry.line: _beside_line(entry) for entry in record.labels} if record else {}
        return [replace(label, **known.get(_line(label), {})) for label in dota.read_labels(self.label_path(stem))]

    def review(self, stem: str) -> Review:
        """An image's labels and what a person has said of them. A change by another tool ends ``reviewed``."""
        path, record = self.label_path(stem), self.record(stem)
        # Before the labels, so that a write in between makes the revision stale.
        digest = file_digest(path) if path.exists() else None
        labels, lines = self.labels(stem), set(record.accepted or () if record else ())
        accepted = [bool(lines) and _line(label) in lines for label in labels or ()]
        reviewed = bool(record and digest and record.reviewed_digest == digest)
        revision = text_digest(repr((digest, accepted, reviewed)))[:16]
        return Review(labels, accepted, reviewed, revision, record.unfitted or () if record else ())

    def stamp(self, stem: str) -> str:
        """Changes whenever an image's labels or record do, and reads neither."""
        found = [path.stat() for path in (self.label_path(stem), self.record_path(stem)) if path.exists()]
        return " ".join(f"{each.st_mtime_ns:x}-{each.st_size:x}" for each in found)

    def edited(self, stem: str) -> bool:
        """Whether the label file holds anything but what a machine wrote here."""
        path, record = self.label_path(stem), self.record(stem)
        return path.exists() and (not record or file_digest(path) not in (record.labels_digest, record.replaced_digest))

    def current_origin(self, stem: str) -> Origin | None:
        """What made the label file, if it is there, whole and untouched."""
        path, record = self.label_path(stem), self.record(stem)
        return record.origin if record and path.exists() and file_digest(path) == record.labels_digest else None

    def add_image(self, source: Path, digest: str, stem: str | None = None) -> None:
        """Copy an image in, or bring its copy up to date. Machine labels of an outdated copy are dropped."""
        stem = stem or source.stem
        target = self.images_dir / f"{stem}{source.suffix}"
        twin = self._images_at_start.files.get(stem_key(stem), target)
        if twin.name != target.name:
            raise WoodenCubeError(f"{source} has the same stem as {twin}, which is in the dataset; rename it")
        source_digest = text_digest(str(source.parent.resolve()))
        with self.lock:
            record = self.record(stem)
            in_place = target.exists() and target.samefile(source)
            copied = in_place or (target.exists() and file_digest(target) == digest)
            if not copied and target.exists() and (not record or record.source_digest != source_digest):
                raise WoodenCubeError(f"{source} is not the image that the dataset holds as {target}; rename it")
            if record and not record.image_digest:
                if record.size and record.size != image_size(source):
                    raise WoodenCubeError(
                        f"{self.label_path(stem)} was drawn on an image of {record.size[0]} x {record.size[1]}, "
                        f"which {source} is not; rename the image"
                    )
                record = None
            if record and record.image_digest != digest:
                if self.edited(stem):
                    raise WoodenCubeError(
                        f"{source} has changed since {self.label_path(stem)} was corrected; "
                        "rename the image, or delete that label file"
                    )
                self.label_path(stem).unlink(missing_ok=True)
                record = None
            if not record:
                ImageRecord(image=target.name, image_digest=digest, source_digest=source_digest).save(
                    self.record_path(stem)
                )
            if not copied:
                copy_atomic(source, target)

    def write_machine_labels(self, stem: str, labels: Sequence[Label], origin: Origin) -> bool:
        """Store the labels of an added image. Returns False, and changes nothing, if a person's work is there."""
        path, text = self.label_path(stem), dota.format_labels(labels)
        with self.lock:
            if self.edited(stem):
                return False
            record = ImageRecord.load(self.record_path(stem))
            record.origin, record.labels_digest = origin, text_digest(text)
            record.accepted = record.reviewed_digest = record.withdrawn = None
            # In this order, a crash between any two writes leaves a label file whose lines are known as the machine's.
            record.replaced_digest = file_digest(path) if path.exists() else None
            entries = [_record_of(label) for label in labels]
            record.labels = [*record.labels, *entries] if record.replaced_digest else entries
            record.save(self.record_path(stem))
            write_atomic(path, text)
            if record.replaced_digest:
                record.labels, record.replaced_digest = entries, None
                record.save(self.record_path(stem))
        return True

    def write_review(self, stem: str, review: Review) -> None:
        """Store an added image's labels as a person's work, if nothing has changed since ``review.revision``."""
        path = self.label_path(stem)
        with self.lock:
            held = self.review(stem)
            if held.revision != review.revision:
                raise StaleRevision(f"The labels of {stem} were changed elsewhere.")
            if review.labels is None:
                path.unlink(missing_ok=True)
                return
            labels = [replace(label, quad=label.quad.round(dota.FINE_DECIMALS)) for label in review.labels]
            text = "".join(map(_exact_line, labels))
            changed = held.labels is None or text != "".join(map(_exact_line, held.labels))
            if held.labels is not None:
                lines = read_text(path).split("\n")
                text = "".join(f"{line}\n" for line in lines if line.strip() and not dota.data_fields(line)) + text

            record = ImageRecord.load(self.record_path(stem))
            # The held lines stay known in case of a crash, and those of parts so that a removed one stays removed.
            entries = {entry.line: entry for entry in map(_record_of, [*(held.labels or ()), *labels])}
            entries |= {entry.line: entry for entry in record.labels if entry.cube is not None}
            record.labels, record.labels_digest, record.replaced_digest = list(entries.values()), None, None
            record.accepted = [_line(label) for label, yes in zip(labels, review.accepted, strict=True) if yes] or None
            digest = text_digest(text) if changed else file_digest(path)
            record.reviewed_digest = digest if review.reviewed else None
            record.save(self.record_path(stem))
            if changed:
                write_atomic(path, text)

    def drop_machine_labels(self, stem: str) -> None:
        """Make an image unlabelled again, unless a person's work is there."""
        with self.lock:
            if not self.edited(stem):
                self.label_path(stem).unlink(missing_ok=True)

    def replace_part_labels(self, stem: str, projected: Sequence[Label]) -> None:
        """Update the lines that were projected from parts. Those that a person changed, added or removed stay so."""
        with self.lock:
            labels, record = self.labels(stem), self.record(stem)
            if labels is None or record is None:
                return
            fresh = {label.cube: label for label in projected}
            held, withdrawn = {label.cube for label in labels if label.cube is not None}, set(record.withdrawn or ())
            known = ({entry.cube for entry in record.labels} - withdrawn) | held
            kept = [label if label.cube is None else fresh.get(label.cube) for label in labels]
            drawn = np.reshape([label.quad for label in labels if label.cube is None], (-1, 4, 2))
            added = [each for each in projected if each.cube not in known and not _among(each, drawn)]
            updated = [label for label in kept if label] + added
            if record.origin and self.write_machine_labels(stem, updated, record.origin):
                return
            text = "".join(
                dota.format_labels([label], dota.FINE_DECIMALS) if label.cube is None else f"{_line(label)}\n"
                for label in updated
            )
            # A correction is a person's, so what was accepted stays so.
            if record.accepted:
                parts = {label.cube for label in labels if _line(label) in record.accepted} - {None}
                record.accepted = sorted({*record.accepted, *(_line(each) for each in updated if each.cube in parts)})
            if record.reviewed_digest == file_digest(self.label_path(stem)) and len(updated) <= len(labels):
                record.reviewed_digest = text_digest(text)
            # Old lines stay on record, so that a crash between the two writes leaves each line known.
            lines = {_line(label) for label in projected}
            record.labels = [entry for entry in record.labels if entry.line not in lines] + [
                *map(_record_of, projected)
            ]
            withdrawn |= held.difference(fresh)
            record.withdrawn = sorted(withdrawn) or None
            record.save(self.record_path(stem))
            write_atomic(self.label_path(stem), text)
            if not withdrawn.isdisjoint(fresh):
                record.withdrawn = sorted(withdrawn.difference(fresh)) or None
                record.save(self.record_path(stem))

    def import_labels(self, image: str, labels: Sequence[Label], size: tuple[int, int] | None = None) -> bool:
        """Store a person's labels for the image of this file name, which need not be in the dataset.

        Returns False, and changes nothing, if other labels are there.
        """
        stem = Path(image).stem
        with self.lock:
            if self.holds_other_labels(stem, labels):
                return False
            record = self.record(stem)
            if not record and stem_key(stem) not in self._images_at_start.files:
                ImageRecord(image=image, size=size).save(self.record_path(stem))
            elif record and record.labels_digest:
                record.labels_digest = record.replaced_digest = None
                record.save(self.record_path(stem))
            if not self.label_path(stem).exists():
                write_atomic(self.label_path(stem), dota.format_labels(labels, dota.FINE_DECIMALS))
        return True

    def holds_other_labels(self, stem: str, labels: Sequence[Label]) -> bool:
        """Whether the image is labelled, and differently. The order of corners does not count."""
        if not self.label_path(stem).exists():
            return False
        held = dota.read_labels(self.label_path(stem))
        return len(held) != len(labels) or not all(map(_same, held, labels))

    @cached_property
    def _images_at_start(self) -> Listing:
        return self.images()


def _record_of(label: Label) -> LabelRecord:
    return LabelRecord(line=_line(label), **_beside_line(label))


def _beside_line(label: Label | LabelRecord) -> dict[str, Any]:
    return {name: getattr(label, name) for name in _BESIDE_LINE}


def _among(label: Label, quads: Floats) -> bool:
    """Whether one of these outlines is of the same object."""
    return any(polygon_iou(label.quad, quad) > _SAME_OBJECT_IOU for quad in quads)


def _same(a: Label, b: Label) -> bool:
    gaps_px = np.abs(a.quad[:, None] - b.quad).max(axis=-1)
    near = max(gaps_px.min(axis=0).max(), gaps_px.min(axis=1).max()) <= 0.011
    return bool(near) and (a.name, a.difficulty) == (b.name, b.difficulty)


def _exact_line(label: Label) -> str:
    return dota.format_labels([label], 2 if (label.quad.round(2) == label.quad).all() else dota.FINE_DECIMALS)


def _line(label: Label) -> str:
    return dota.format_labels([label]).rstrip("\n")
