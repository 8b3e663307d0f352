"""The images of a source in any format, each with its labels and under a name of its own."""

import filecmp
import io
import os
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from PIL import Image

from woodencube.dataset.exchange.archives import unpacked
from woodencube.dataset.exchange.formats.classes import read_classes
from woodencube.dataset.exchange.formats.outlines import as_quad, is_quad
from woodencube.dataset.exchange.formats.registry import FORMATS
from woodencube.dataset.exchange.formats.sheets import Sheet, Size
from woodencube.dataset.exchange.joining import Joined
from woodencube.dataset.exchange.layouts import (
    configured_files,
    folders_below,
    images_near,
    images_under,
    listed_splits,
)
from woodencube.dataset.exchange.pairing import ImageFinder, clash, marks_in, same_marks, split_in, stems_of
from woodencube.dataset.exchange.sources import Source, read_source, walk
from woodencube.dataset.folders import name_fault, stem_key, told_apart
from woodencube.dataset.image_folders import IMAGE_SUFFIXES, RENAMED, named, passed_over
from woodencube.dataset.images import Header, check_image
from woodencube.dataset.labels import FINE_DECIMALS, LabelColumns
from woodencube.dataset.splits import Split
from woodencube.geometry.errors import WoodenCubeError, refuse

_NO_STEM = re.compile(r'^\.|^$|[\x00-\x1f\ud800-\udfff/<>:"|?*]')
_MOST_STEM_BYTES = 240
_MOST_REPEATS = 5


@dataclass(slots=True)
class Entry:
    """One image to import, under its stem in the dataset. ``folders`` tell it from others of that name."""

    stem: str
    sheet: Sheet
    image: Path | None
    split: Split | None
    folders: tuple[str, ...]

    @property
    def suffix(self) -> str:
        """Of the image, going by the label file."""
        suffixes = (named(name).suffix for name in self.sheet.names)
        return next((each for each in suffixes if each.lower() in IMAGE_SUFFIXES), ".png")


@dataclass
class Imported:
    """What an import did. The lists of stems leave out the images that have a fault."""

    formats: list[str]
    unread: list[Path]
    labelled: list[str] = field(default_factory=list)
    unlabelled: list[str] = field(default_factory=list)
    kept: list[str] = field(default_factory=list)
    without_image: list[str] = field(default_factory=list)
    classes: Counter[str] = field(default_factory=Counter)
    splits: Counter[str] = field(default_factory=Counter)
    fitted: int = 0
    posed: int = 0
    """Images whose poses came with them."""
    joined: Joined | None = None
    """If the source is a woodencube dataset."""
    notes: list[str] = field(default_factory=list)
    faults: list[str] = field(default_factory=list)

    def add(self, each: "Checked", stem: str) -> None:
        (self.labelled if each.labels else self.unlabelled).append(stem)
        self.classes.update(each.labels.names if each.labels else ())
        self.fitted += each.fitted
        self.notes += each.entry.sheet.left_out + each.entry.sheet.notes


@dataclass(frozen=True, slots=True)
class Checked:
    """An entry with its labels in pixels, if it has any. ``fitted`` of them were outlines."""

    entry: Entry
    image: Path | None
    size: Size | None
    labels: LabelColumns | None
    fitted: int


def from_zip(source: Path, work: Callable[[Path], Imported]) -> Imported:
    """Do the work on the folder that ``source`` holds if it is a zip, and else on itself."""
    if source.suffix.lower() != ".zip" or not source.is_file():
        return work(source)
    with unpacked(source) as folder:
        try:
            result = work(folder)
        except WoodenCubeError as error:
            raise WoodenCubeError(str(error).replace(str(folder), str(source))) from error
    for messages in (result.faults, result.notes):
        messages[:] = [each.replace(str(folder), str(source)) for each in messages]
    result.unread = [source / path.relative_to(folder) for path in result.unread]
    return result


def find_entries(
    source: Path, out: Path, format_name: str | None, images: Path | None, classes: Sequence[str]
) -> tuple[list[Entry], Imported]:
    """With the faults and notes so far. The folder ``out``, which is being written, is not searched."""
    elsewhere = dict[Path, Split]()
    if source.suffix.lower() in (".yaml", ".yml") and source.is_file():
        configured, source, classes = configured_files(source), source.parent, classes or read_classes(source)
        if not all(path.is_relative_to(os.path.normpath(source.absolute())) for path in configured):
            elsewhere, source = configured, Path(os.path.commonpath([path.parent for path in configured]))
    own = [out / "labelTxt" if source.resolve() == out.resolve() else out]
    files = list(elsewhere) or (list(walk(source, own)) if source.is_dir() else [source])
    given = images_under(images, own) if images else [path for path in files if path.suffix.lower() in IMAGE_SUFFIXES]
    pool = given or ([] if images else images_near(source))
    found = read_source(source, files, {stem_key(path.stem) for path in pool}, format_name, classes)
    if not found.sheets:
        raise WoodenCubeError(
            f"{source} holds no label file of a known format ({', '.join(each.name for each in FORMATS)}). "
            "With --format, a file is read anyway and its faults are named."
        )
    result = Imported(found.formats, found.unread, notes=passed_over(files))
    entries = _pair(found.sheets, pool, source, images, result)
    if source.is_dir():
        entries += _unlabelled(given, found, entries, source, images)
        listed = listed_splits(source)
        for entry in entries:
            entry.split = elsewhere.get(entry.image or source) or entry.split or listed.get(stem_key(entry.stem))
    return _with_unique_stems(entries, result), result


def checked(entry: Entry, folder: Path, held: Path | None = None, header: Header | None = None) -> Checked:
    """Raises the entry's faults. ``header`` is that of its image, if it has been checked.

    The image ``held`` stands in for a missing one. Else one that is inside its label file is put in ``folder``.
    """
    sheet, image = entry.sheet, entry.image
    refuse(sheet.faults)
    if not entry.stem:
        raise WoodenCubeError(f"{sheet.source}: a row or an entry names no image")
    if fault := name_fault(image or sheet.source) if _NO_STEM.search(entry.stem) else "":
        raise WoodenCubeError(fault)
    if _NO_STEM.search(entry.stem) or len(entry.stem.encode()) > _MOST_STEM_BYTES:
        raise WoodenCubeError(f"{sheet.title}: {entry.stem!r} cannot be the name of a file on every system")
    if sheet.embedded and not (image or held):
        content = sheet.embedded()
        (image := folder / (entry.stem + _suffix_of(content, sheet))).write_bytes(content)
    header = header or (check_image(image) if image else None)
    marks = marks_in(sheet, image or held, header)
    quads = np.array([as_quad(mark.points) for mark in marks], float).reshape(-1, 4, 2).round(FINE_DECIMALS)
    labels = LabelColumns(quads, [mark.name for mark in marks], [mark.difficulty for mark in marks]).clockwise()
    # An image whose every shape was left out is not an image of nothing.
    labelled = sheet.labelled and (bool(marks) or not sheet.left_out)
    fitted, sheet.marks = sum(not is_quad(mark.points) for mark in marks), []
    return Checked(entry, image, header.size if header else sheet.size, labels if labelled else None, fitted)


def by_cause(faults: list[str]) -> list[str]:
    """Many faults that differ only in their place are given once, with their number."""
    causes = defaultdict(list)
    for line in dict.fromkeys(line for fault in faults for line in fault.splitlines()):
        causes[line.partition(": ")[2] or line].append(line)
    return [
        line
        for lines in causes.values()
        for line in (lines if len(lines) <= _MOST_REPEATS else [f"{lines[0]} (and in {len(lines) - 1} more places)"])
    ]


def _pair(sheets: list[Sheet], pool: list[Path], source: Path, images: Path | None, result: Imported) -> list[Entry]:
    finder, entries = ImageFinder(pool, sheets), []
    home = Path(os.path.commonpath(list({path.parent for path in pool}))) if pool else None
    for sheet in sheets:
        try:
            image = finder.find(sheet)
        except WoodenCubeError as error:
            result.faults.append(str(error))
            continue
        split = split_in([*folders_below(sheet.source, source), sheet.split or ""])
        folders = folders_below(image, images, source, home) if image else ()
        image_split = split_in(folders)
        if split and image_split and split != image_split and not sheet.one_of_many:
            image = None
        if image:
            entries.append(Entry(image.stem, sheet, image, split or image_split, folders))
            continue
        folders = (split,) if split else ()
        if sheet.one_of_many:
            folders += tuple(part for part in named(sheet.names[0]).parent.parts if part.strip("./"))
        elif result.formats == ["ucas-aod"]:
            folders += folders_below(sheet.source, source)
        entries.append(Entry(stems_of(sheet)[0], sheet, None, split, folders))
    return entries


def _unlabelled(
    given: list[Path], read: Source, entries: list[Entry], source: Path, images: Path | None
) -> list[Entry]:
    """The source's other images, but for another picture of a labelled one, such as its mask."""
    used = {entry.image for entry in entries}
    folders = {path.parent for path in used if path}
    keys = {stem_key(entry.stem) for entry in entries} | {stem_key(stems_of(sheet)[0]) for sheet in read.sheets}
    found = []
    for path in given:
        below = folders_below(path, images, source)
        background = read.formats == ["ucas-aod"] and "Neg" in below
        beside = background or path.parent in folders
        if path not in used and path.name != "contact-sheet.png" and (beside or stem_key(path.stem) not in keys):
            found.append(Entry(path.stem, Sheet(path, labelled=background), path, split_in(below), below))
    return found


def _with_unique_stems(entries: list[Entry], result: Imported) -> list[Entry]:
    """Different images of one stem get their folders' names in front. One image is never labelled twice."""
    for rename in (True, False):
        groups = defaultdict(list)
        for entry in entries:
            groups[stem_key(entry.stem)].append(entry)
        entries = []
        for group in map(_without_copies, groups.values()):
            labelled = [entry for entry in group if entry.sheet.labelled] or group
            if len(group) == 1:
                entries += group
            elif rename and len({entry.folders for entry in group}) > 1:
                for entry, stem in zip(group, told_apart([(e.stem, e.folders) for e in group]), strict=True):
                    entry.stem = stem
                entries += group
                result.notes.append(RENAMED)
            elif len(images := {str(entry.image) for entry in group}) > 1:
                result.faults.append(f"{' and '.join(sorted(images))} have the same stem; rename one")
            elif all(same_marks(labelled[0].sheet, entry.sheet) for entry in labelled[1:]):
                entries.append(labelled[0])
            else:
                result.faults.append(clash([entry.sheet for entry in labelled]))
    return entries


def _without_copies(group: list[Entry]) -> list[Entry]:
    """An unlabelled copy of an image adds nothing to it."""
    kept: list[Entry] = []
    for entry in sorted(group, key=lambda each: not each.sheet.labelled):
        bare = None if entry.sheet.labelled or entry.sheet.faults else entry.image
        if not (bare and any(each.image and filecmp.cmp(bare, each.image, shallow=False) for each in kept)):
            kept.append(entry)
    return kept


def _suffix_of(content: bytes, sheet: Sheet) -> str:
    try:
        kind = Image.open(io.BytesIO(content), formats=["JPEG", "PNG", "BMP", "TIFF", "WEBP", "AVIF"]).format
    except (OSError, Image.DecompressionBombError) as error:
        raise WoodenCubeError(f"{sheet.title}: the image in it is damaged; put the image beside the file") from error
    return ".jpg" if kind in ("JPEG", "MPO") else f".{kind}".lower()
