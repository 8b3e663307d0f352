"""Which image a sheet of labels belongs to, and where its objects lie in that image."""

import filecmp
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from urllib.parse import unquote

import numpy as np

from woodencube.dataset.exchange.formats.sheets import Mark, Sheet, Size
from woodencube.dataset.folders import stem_key
from woodencube.dataset.image_folders import named, stem_of
from woodencube.dataset.images import Header, image_header
from woodencube.dataset.splits import Split
from woodencube.geometry.boxes import envelope, xyxy_to_quad
from woodencube.geometry.errors import WoodenCubeError, refuse

IMAGES_FOLDER = re.compile(r"(all|jpeg|png)?(images?|imgs?)\b", re.IGNORECASE)
_UPLOAD_HASH = re.compile(r"^[0-9a-f]{8}(-|__)")  # Label Studio puts it before a file's name
_SPLIT_WORDS: dict[str, Split] = {
    "train": "train",
    "training": "train",
    "val": "val",
    "valid": "val",
    "validation": "val",
    "test": "test",
    "testing": "test",
}


def stems_of(sheet: Sheet) -> list[str]:
    """The stems that a sheet's image may have, most likely first."""
    own = [] if sheet.one_of_many else [sheet.source.stem, stem_of(sheet.source.stem)]
    uploaded = [unquote(_UPLOAD_HASH.sub("", stem)) for stem in own if _UPLOAD_HASH.match(stem)]
    return list(dict.fromkeys(own + [stem_of(name) for name in sheet.names] + uploaded))


def split_in(names: Iterable[str]) -> Split | None:
    """The split that the last of some folder or file names speaks of, as ``instances_val2017`` does."""
    return next(filter(None, map(_split_of, reversed(list(names)))), None)


@lru_cache(maxsize=256)
def _split_of(name: str) -> Split | None:
    splits = {_SPLIT_WORDS[word] for word in re.findall("[a-z]+", name.lower()) if word in _SPLIT_WORDS}
    return splits.pop() if len(splits) == 1 else None


class ImageFinder:
    """Looks the images of ``sheets`` up among ``images``. A label file can lead to no other file."""

    def __init__(
        self, images: Iterable[Path], sheets: Sequence[Sheet], renamed: Mapping[Path, str] | None = None
    ) -> None:
        self._by_key = defaultdict(list)
        for path in images:
            self._by_key[stem_key(path.stem)].append(path)
        for path, stem in (renamed or {}).items():
            self._by_key[stem_key(stem)].append(path)
        self._claimed = {stem_key(sheet.source.stem) for sheet in sheets if not sheet.one_of_many}

    def find(self, sheet: Sheet) -> Path | None:
        for index, key in enumerate(map(stem_key, stems_of(sheet))):
            # A copied label file still names the image of its original.
            if key in self._by_key and not (index and key in self._claimed):
                return _nearest(sheet, self._by_key[key])
        return None


def marks_in(sheet: Sheet, image: Path | None, header: Header | None = None) -> list[Mark]:
    """A sheet's objects in pixels of the upright image. Raises the sheet's faults.

    The image's ``header`` is read if it is not given.
    """
    refuse(sheet.faults)
    if not sheet.marks:
        return []
    if not image:
        if sheet.in_fractions:
            raise WoodenCubeError(f"{sheet.title}: its fractions need the image's size; name its folder with --images")
        return sheet.marks
    width, height, orientation = header = header or image_header(image)
    size = header.size
    if sheet.in_fractions:
        sides = np.array(size, float)
        return [Mark(e.place, e.name, e.points * sides, e.difficulty, e.score) for e in sheet.marks]
    if sheet.size in (None, size):
        return sheet.marks
    if sheet.size == (width, height) and all((mark.points.mean(axis=0) <= sheet.size).all() for mark in sheet.marks):
        sheet.notes.append("Labels drawn on an image without its EXIF rotation were turned upright with it")
        return [_upright(mark, size, orientation) for mark in sheet.marks]
    raise WoodenCubeError(
        f"{sheet.title}: drawn on an image of {' x '.join(map(str, sheet.size or ()))}, but {image} is "
        f"{size[0]} x {size[1]}; use the image that was labelled, or correct the size in the file"
    )


def same_marks(a: Sheet, b: Sheet) -> bool:
    def content(sheet: Sheet) -> object:
        marks = [(mark.name, mark.difficulty, mark.points.tolist()) for mark in sheet.marks]
        return sheet.labelled, sheet.faults, marks

    return content(a) == content(b)


def clash(sheets: Sequence[Sheet]) -> str:
    titles = " and ".join(sheet.title for sheet in sheets)
    return f"{titles} label one image differently; keep one, or give only its folder"


def _upright(mark: Mark, size: Size, orientation: int) -> Mark:
    """For the orientations 5 to 8, which swap the sides. A level box has no heading, and starts top left again."""
    swapped = mark.points[:, ::-1]
    points = np.where([orientation in (6, 7), orientation in (7, 8)], size - swapped, swapped)
    level = np.array_equal(mark.points, xyxy_to_quad(envelope(mark.points)))
    return replace(mark, points=xyxy_to_quad(envelope(points)) if level else points)


def _nearest(sheet: Sheet, images: list[Path]) -> Path:
    """Of images with one stem, the one whose path is most like the label file's and the name in it."""
    if len(images) == 1:
        return images[0]
    name = named(sheet.names[0] if sheet.names else "")
    folders = {*sheet.source.absolute().parent.parts, *name.parent.parts}
    split = split_in([sheet.split or ""])

    def likeness(path: Path) -> tuple[int, ...]:
        parts = path.absolute().parent.parts
        return (
            bool(split) and split == split_in(parts[-2:]),
            len(folders.intersection(parts)),
            any(map(IMAGES_FOLDER.match, parts[-2:])) or path.parent == sheet.source.parent,
            path.name == name.name,
            -len(parts),
        )

    most = max(map(likeness, images))
    best = [path for path in images if likeness(path) == most]
    if not all(filecmp.cmp(best[0], other, shallow=False) for other in best[1:]):
        raise WoodenCubeError(
            f"{sheet.title}: {' and '.join(map(str, best))} have the same stem; rename one, or choose with --images"
        )
    return best[0]
