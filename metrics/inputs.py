"""Reading predictions, and lining their image and class names up with the truth's."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from woodencube.dataset.classes.headings import Headings
from woodencube.dataset.detections import detection_files, read_detections
from woodencube.dataset.exchange.tables import is_dota, read_any_table
from woodencube.dataset.folders import stem_key
from woodencube.dataset.image_folders import stem_of
from woodencube.dataset.scenes.unfitted import waiting_places
from woodencube.dataset.splits import Split, keys_in_split
from woodencube.dataset.store import whole_state
from woodencube.dataset.table import BoxTable, label_files, read_table
from woodencube.geometry.arrays import Ints
from woodencube.geometry.errors import WoodenCubeError

_MOST_NAMED = 5  # so that a note fits on a line


def read_truth(
    folder: Path,
    split: Split | None = None,
    splits: dict[str, Split] | None = None,
    report: Callable[[str], object] = lambda _: None,
    **options: Any,
) -> BoxTable:
    """The labels of a dataset or of label files, or those of one split: of ``splits``, or of its own.

    Images in which a part may be missing are left out, and ``report`` is told.
    ``options`` are ``images``, ``format_name`` and ``classes``, for formats other than DOTA's.
    """
    if detection_files(folder) and not (folder / "labelTxt").is_dir():
        raise WoodenCubeError(f"{folder} holds Task 1 detections. The truth comes first, then the predictions.")
    if is_dota(folder):
        with whole_state(folder) as dataset:
            paths = label_files(folder)
            if split:
                chosen = keys_in_split(folder, split, splits)
                paths = [path for path in paths if stem_key(path.stem) in chosen]
            whole = [path for path in paths if not waiting_places(dataset, path.stem)]
            truth = read_table(whole)
        if not paths:
            raise WoodenCubeError(f"{folder} holds no DOTA label files, and no labelTxt folder with any.")
        if waiting := len(paths) - len(whole):
            remedy = "cube-annotate review accepts them"
            if not whole:
                raise WoodenCubeError(f"A part may be missing in every image, so none is scored until {remedy}.")
            report(f"Left out of {folder}: images in which a part may be missing, until {remedy}: {waiting}")
    elif split:
        raise WoodenCubeError(f"--split needs a dataset. Import {folder}, or give the folder of that split alone.")
    else:
        truth = read_any_table(folder, **options)
    if truth.difficult.all():
        raise WoodenCubeError(f"{folder} has no object that is not marked difficult, so there is nothing to score.")
    return truth


def read_predictions(folder: Path, **options: Any) -> BoxTable:
    """A folder of Task 1 files, or label files of any format, with their scores. ``options`` are as for the truth."""
    if paths := detection_files(folder):
        return read_detections(paths)
    if not is_dota(folder):
        return read_any_table(folder, **options)
    with whole_state(folder):
        if not (paths := label_files(folder)):
            raise WoodenCubeError(f"{folder} holds no Task1_<class>.txt files and no DOTA label files.")
        return read_table(paths)


def read_headings(root: Path, classes: list[str], everywhere: bool, symmetries: dict[str, int]) -> Headings:
    """What a dataset records, and what the user says: that every label has a heading, or some classes' symmetries."""
    if strangers := sorted(symmetries.keys() - set(classes)):
        raise WoodenCubeError(f"--symmetry names {_some(strangers)}, but the classes are {_some(classes)}.")
    recorded = Headings.of(root) if root.is_dir() else Headings()
    stated = classes if everywhere else [name for name in symmetries if name not in recorded.symmetries]
    return recorded.with_stated(stated, symmetries)


def align(truth: BoxTable, found: BoxTable) -> tuple[BoxTable, list[str]]:
    """The predictions under the truth's stems and names, best first, and notes on all that did not line up."""
    stems = {stem_key(stem): index for index, stem in enumerate(truth.stems)}
    names = {name: index for index, name in enumerate(truth.names)}
    images = np.array([stems.get(stem_key(stem), stems.get(stem_key(stem_of(stem)), -1)) for stem in found.stems], int)
    kinds = np.array([names.get(name, -1) for name in found.names], int)
    notes = [
        *_strangers("images", found.image, images, found.stems, truth.stems),
        *_strangers("classes", found.kind, kinds, found.names, truth.names),
    ]
    aligned = replace(found, stems=truth.stems, names=truth.names, image=images[found.image], kind=kinds[found.kind])
    known = np.flatnonzero((aligned.image >= 0) & (aligned.kind >= 0))
    if len(found) and not len(known):
        raise WoodenCubeError("\n".join(["No prediction matches the truth by both image and class.", *notes]))

    counted = np.unique(truth.kind[~truth.difficult])
    if len(uncounted := np.setdiff1d(truth.kind, counted)):
        notes.append(f"Classes with only difficult objects are left out: {_some([truth.names[k] for k in uncounted])}")
    unpredicted = np.setdiff1d(counted, aligned.kind[known])
    if len(unpredicted):
        notes.append(f"Classes with no prediction score 0: {_some([truth.names[kind] for kind in unpredicted])}")
    unseen = np.setdiff1d(truth.image[~truth.difficult], images)
    if len(unseen):
        notes.append(
            f"{len(unseen)} of {len(truth.stems)} images have objects but no prediction, so those count as missed: "
            + _some([truth.stems[image] for image in unseen])
        )
    order = _best_first(found)
    return aligned.rows(order[np.isin(order, known)]), notes


def _best_first(found: BoxTable) -> Ints:
    """Equal scores fall as NumPy's default sort leaves them within each class, which is what DOTA_devkit does."""
    if found.scores is None:
        return np.arange(len(found))
    classes = (np.flatnonzero(found.kind == kind) for kind in range(len(found.names)))
    order = np.concatenate([rows[np.argsort(-found.scores[rows])] for rows in classes])
    return order[np.argsort(-found.scores[order], kind="stable")]


def _strangers(what: str, column: Ints, places: Ints, names: list[str], true_names: list[str]) -> list[str]:
    unknown = column[places[column] < 0]
    if not len(unknown):
        return []
    return [
        f"{len(unknown)} predictions are left out, as the truth has no such {what}: "
        f"{_some([names[index] for index in np.unique(unknown)])}. The truth has {_some(true_names)}."
    ]


def _some(names: Sequence[str]) -> str:
    more = len(names) - _MOST_NAMED
    return ", ".join(map(repr, names[:_MOST_NAMED])) + (f" and {more} more" if more > 0 else "")
