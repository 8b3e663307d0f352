"""Where other tools keep a source's images, and how they record its splits."""

import os
import re
from pathlib import Path

from woodencube.dataset.exchange.formats.classes import read_config
from woodencube.dataset.exchange.pairing import IMAGES_FOLDER, split_in
from woodencube.dataset.exchange.sources import walk
from woodencube.dataset.files import read_text
from woodencube.dataset.folders import stem_key
from woodencube.dataset.image_folders import IMAGE_SUFFIXES, stem_of
from woodencube.dataset.splits import SPLITS, Split, read_splits

_LABELS_FOLDER = re.compile(r"labels?|labeltxt.*|ann(otations?|files|s)?|jsons?|xmls?|truth|gt|prompts", re.IGNORECASE)


def images_under(folder: Path, skip: list[Path]) -> list[Path]:
    return [path for path in walk(folder, skip) if path.suffix.lower() in IMAGE_SUFFIXES]


def images_near(source: Path) -> list[Path]:
    """Images that labels at ``source`` may belong to: beside it, or in ``images`` next to ``labels``."""
    folder = source.absolute() if source.is_dir() else source.absolute().parent
    found = [path for path in sorted(folder.iterdir()) if path.suffix.lower() in IMAGE_SUFFIXES]
    homes = [folder] + [each.parent for each in (folder, folder.parent) if _LABELS_FOLDER.fullmatch(each.name)]
    for child in (child for home in homes for child in sorted(home.iterdir())):
        if child.is_dir() and (IMAGES_FOLDER.match(child.name) or re.fullmatch(r"(train|val|test)\d{4}", child.name)):
            found += images_under(child, [])
    return found


def configured_files(config: Path) -> dict[Path, Split]:
    """The images and label files that a YOLO dataset's YAML file leads to. Paths that lead nowhere are passed over."""
    entries, files = read_config(config), dict[Path, Split]()
    root = config.absolute().parent / str(entries.get("path", ""))
    for split in SPLITS:
        given = entries.get(split) or []
        for place in (
            Path(os.path.normpath(root / str(each))) for each in (given if isinstance(given, list) else [given])
        ):
            lines = read_text(place).splitlines() if place.suffix == ".txt" and place.is_file() else []
            listed = [Path(os.path.normpath(place.parent / line.strip())) for line in lines]
            for image in images_under(place, []) + [each for each in listed if each.suffix.lower() in IMAGE_SUFFIXES]:
                labels = Path("/labels/".join(image.as_posix().rsplit("/images/", 1))).with_suffix(".txt")
                files |= {path: files.get(path, split) for path in (image, labels) if path.is_file()}
    return files


def listed_splits(source: Path) -> dict[str, Split]:
    """By :func:`stem_key`: the splits in ``splits.json``, in VOC's ``ImageSets`` or in YOLO's lists of images."""
    splits: dict[str, Split] = {}
    for folder in (source, source / "ImageSets", source / "ImageSets" / "Main"):
        for name in (*SPLITS, "valid"):
            if (path := folder / f"{name}.txt").is_file() and (split := split_in([name])):
                splits |= {stem_key(stem_of(line)): split for line in read_text(path).splitlines()}
    return splits | {stem_key(stem): split for stem, split in read_splits(source).items()}


def folders_below(path: Path, *roots: Path | None) -> tuple[str, ...]:
    """The folders between a file and the first root that it lies under."""
    parts = path.parts
    inside = (e for e in roots if e and e.anchor == path.anchor and parts[: len(e.parts)] == e.parts)
    return next((parts[len(root.parts) : -1] for root in inside), ())
