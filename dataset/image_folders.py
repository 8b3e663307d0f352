"""Finding the images under a folder, and saying what was passed over."""

import os
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import lru_cache
from pathlib import Path, PurePosixPath

from woodencube.dataset.folders import Listing, name_fault, stem_key, told_apart
from woodencube.geometry.errors import WoodenCubeError, some

IMAGE_SUFFIXES = frozenset({".jpg", ".jpeg", ".png", ".bmp", ".tif", ".tiff", ".webp", ".avif", ".heic", ".heif"})
IMAGE_KINDS = "JPEG, PNG, BMP, TIFF, WebP, AVIF or HEIC"
RESULTS_RECORD = "detect.json"
"""Marks a folder of ``cube-detect``'s results."""
RENAMED = "Images of one name from different folders have their folder's name in front"
_UNREAD_SUFFIXES = frozenset(
    {".gif", ".jfif", ".jpe", ".jp2", ".jxl", ".pbm", ".pgm", ".pnm", ".ppm", ".tga", ".psd", ".exr", ".hdr"}
    | {".raw", ".dng", ".cr2", ".cr3", ".nef", ".arw", ".raf", ".orf", ".rw2"}
)
_PICTURES = IMAGE_SUFFIXES | _UNREAD_SUFFIXES


@lru_cache(maxsize=16)
def named(name: str) -> PurePosixPath:
    """A path as a file from any system spells it."""
    return PurePosixPath(name.strip().replace("\\", "/"))


def stem_of(name: str) -> str:
    """Only an image's suffix is taken off, as some tools leave it out and a stem may hold dots."""
    path = named(name)
    return path.stem if (suffix := path.suffix.lower()) in IMAGE_SUFFIXES or suffix == ".gif" else path.name


def images_in(path: Path, *, rename: bool = False) -> Listing:
    """The images of a folder with its subfolders, or of a dataset, or the one image named.

    Images of one stem in different folders clash, unless ``rename`` puts their folders' names in front.
    """
    root, is_dataset, passed = path, (path / "labelTxt").is_dir(), list[Path]()
    if (path / "images").is_dir() and (is_dataset or not any(map(_is_image, path.iterdir()))):
        root = path / "images"
        if not (is_dataset or (path / "scenes").is_dir()):
            passed += [each for each in _subfolders(path) if each != root and _has_pictures(each)]
    found = list(_pictures_under(root, passed, deep=not is_dataset)) if root.is_dir() else [root]
    groups, renamed = defaultdict(list), dict[Path, str]()
    for each in filter(_is_image, found):
        groups[stem_key(each.stem)].append(each)
    for key in [key for key, paths in groups.items() if rename and len({each.parent for each in paths}) > 1]:
        paths = groups.pop(key)
        stems = told_apart([(each.stem, each.relative_to(root).parts[:-1]) for each in paths])
        for each, stem in zip(paths, stems, strict=True):
            groups[stem_key(stem)].append(each)
            renamed |= {each: stem} if stem != each.stem else {}
    notes = [f"{RENAMED}: {some(list(renamed.values()))}"] * bool(renamed) + passed_over(found, passed)
    if not groups:
        raise WoodenCubeError("\n".join([f"{path} holds no {IMAGE_KINDS} image.", *notes]))
    for each in renamed:
        if fault := next(filter(None, map(name_fault, each.relative_to(root).parents)), ""):
            raise WoodenCubeError(fault)
    return replace(Listing.of(groups), renamed=renamed, notes=notes)


def unlisted_in(images_dir: Path) -> list[str]:
    """Notes on what lies in a dataset's ``images/``, but is no part of the dataset."""
    passed = list[Path]()
    found = list(_pictures_under(images_dir, passed, deep=False, suffixes=_UNREAD_SUFFIXES))
    return passed_over(found, passed)


def passed_over(files: Iterable[Path], folders: Sequence[Path] = ()) -> list[str]:
    """Notes that count the pictures among these files that are of no kind that is read, and these subfolders."""
    notes = []
    if unread := [path for path in files if path.suffix.lower() in _UNREAD_SUFFIXES]:
        notes.append(f"Pictures not read, as they are no {IMAGE_KINDS}: {len(unread)} ({some(unread)})")
    if folders:
        notes.append(f"Subfolders with pictures that were not searched: {len(folders)} ({some(folders)})")
    return notes


def _pictures_under(
    root: Path, passed: list[Path], *, deep: bool, suffixes: frozenset[str] = _PICTURES
) -> Iterator[Path]:
    """In name order. Datasets and results inside it are not searched, since they hold copies and drawings."""
    seen, note = set[Path](), passed.append
    for name, folders, files in os.walk(root, onerror=lambda error: note(Path(error.filename)), followlinks=True):
        folder = Path(name)
        if (real := folder.resolve()) in seen:
            folders.clear()
            continue
        seen.add(real)
        visible = [folder / each for each in sorted(folders) if _is_visible(each)]
        searched = {each.name for each in visible if deep and not _is_ours(each)}
        passed += [each for each in visible if each.name not in searched and _has_pictures(each)]
        folders[:] = sorted(searched)
        yield from (folder / each for each in sorted(files) if _is_visible(each) and _suffix(each) in suffixes)


def _is_ours(folder: Path) -> bool:
    marks = ([RESULTS_RECORD], ["images", "meta"], ["images", "scenes"])
    return any(all(os.access(folder / name, os.F_OK) for name in names) for names in marks)


def _has_pictures(folder: Path) -> bool:
    return any(_suffix(name) in _PICTURES for _, _, files in os.walk(folder) for name in files)


def _subfolders(folder: Path) -> list[Path]:
    return [each for each in sorted(folder.iterdir()) if _is_visible(each.name) and each.is_dir()]


def _is_image(path: Path) -> bool:
    return _is_visible(path.name) and _suffix(path.name) in IMAGE_SUFFIXES


def _is_visible(name: str) -> bool:
    return not name.startswith(".") and name != "__MACOSX"


def _suffix(name: str) -> str:
    return name[name.rfind(".") :].lower()
