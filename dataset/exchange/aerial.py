"""The aerial data sets, from their own folders, as a dataset whose images are links to theirs."""

from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

from woodencube.dataset.exchange.formats import dota, ucas_aod, voc
from woodencube.dataset.exchange.formats.outlines import as_quad
from woodencube.dataset.exchange.formats.sheets import Classes, Sheet
from woodencube.dataset.files import holds, read_text, write_atomic
from woodencube.dataset.folders import list_files, stem_key
from woodencube.dataset.image_folders import IMAGE_SUFFIXES
from woodencube.dataset.labels import Label
from woodencube.dataset.splits import Split, write_splits
from woodencube.dataset.store import Dataset
from woodencube.geometry.errors import WoodenCubeError, refuse

_Entries = Iterator[tuple[str, Path, Path, Split]]
"""Each image's stem in the dataset, its file, its label file and its split."""


def link_aerial(source: Path, layout: str, target: Path) -> Path:
    """Returns the dataset: ``target``, or ``source`` if that is one already."""
    if (source / "images").is_dir() and (source / "labelTxt").is_dir():
        return source
    (entries, read), dataset, splits = _LAYOUTS[layout], Dataset(target), {}
    for stem, image, labels, split in entries(source):
        link = dataset.images_dir / f"{stem}{image.suffix}"
        (sheet,) = read(labels, lambda _: ())
        refuse(sheet.faults)
        text = dota.format_labels(Label(as_quad(mark.points), mark.name, mark.difficulty) for mark in sheet.marks)
        with dataset.transaction():
            if not dataset.label_path(stem).exists() or read_text(dataset.label_path(stem)) != text:
                write_atomic(dataset.label_path(stem), text)
            if link.resolve() != image.resolve() and (link.is_symlink() or not (link.exists() and holds(link, image))):
                link.parent.mkdir(exist_ok=True)
                link.unlink(missing_ok=True)
                try:
                    link.symlink_to(image.resolve())
                except OSError:  # Windows allows links only to some users
                    write_atomic(link, image)
        splits[stem] = split
    write_splits(target, splits)
    return target


def _dota(root: Path) -> _Entries:
    """The test images have no public labels. As in the papers, train and val are both trained on."""
    for part in ("train", "val"):
        labels = _files(root / part, ("labelTxt-v1.0/labelTxt", "labelTxt-v1.0", "labelTxt"), {".txt"})
        for image in _files(root / part, ("images/images", "images"), IMAGE_SUFFIXES).values():
            yield image.stem, image, _of(labels, image.stem, f"label file in {root / part}"), "train"


def _dior(root: Path) -> _Entries:
    labels = _files(root, ("Annotations/Oriented Bounding Boxes",), {".xml"})
    for part in ("train", "val", "test"):
        images = _files(root, ("JPEGImages-test" if part == "test" else "JPEGImages-trainval",), IMAGE_SUFFIXES)
        listed = _of(_files(root, ("ImageSets/Main", "ImageSets", "Main"), {".txt"}), part, f"list in {root}")
        if not (stems := read_text(listed).split()):
            raise WoodenCubeError(f"{listed} lists no image.")
        for stem in stems:
            image, own = _of(images, stem, f"image in {root}"), _of(labels, stem, f"label file in {root}")
            yield stem, image, own, "test" if part == "test" else "train"


def _ucas(root: Path) -> _Entries:
    """There is no official split, so each class is dealt 5:2:3, the same way every time. Neg is not used."""
    for part in ("CAR", "PLANE"):
        images, labels = list(_files(root, (part,), IMAGE_SUFFIXES).values()), _files(root, (part,), {".txt"})
        for place, index in enumerate(np.random.default_rng(0).permutation(len(images))):
            image, tenths = images[index], 10 * place // len(images)
            split: Split = "train" if tenths < 5 else "val" if tenths < 7 else "test"
            yield f"{part}_{image.stem}", image, _of(labels, image.stem, f"label file in {root / part}"), split


def _files(root: Path, folders: tuple[str, ...], suffixes: frozenset[str] | set[str]) -> dict[str, Path]:
    """Of the first of these folders that has any."""
    for folder in folders:
        if (root / folder).is_dir() and (files := list_files(root / folder, suffixes).files):
            return files
    raise WoodenCubeError(f"{root} should hold the data set's folder {' or '.join(folders)}, unpacked.")


def _of(files: dict[str, Path], stem: str, what: str) -> Path:
    if stem_key(stem) not in files:
        raise WoodenCubeError(f"There is no {what} for {stem}.")
    return files[stem_key(stem)]


_LAYOUTS: dict[str, tuple[Callable[[Path], _Entries], Callable[[Path, Classes], list[Sheet]]]] = {
    "dota": (_dota, dota.read),
    "dior-r": (_dior, voc.read),
    "ucas-aod": (_ucas, ucas_aod.read),
}
