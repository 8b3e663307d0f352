"""Dealing a dataset's images into train, val and test."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from woodencube.dataset.folders import stem_key
from woodencube.dataset.related import families, identical_files, recorded_groups
from woodencube.dataset.splits import SPLITS, Split, read_splits, write_splits
from woodencube.dataset.store import Dataset
from woodencube.dataset.table import BoxTable, label_files, read_table
from woodencube.geometry.arrays import Floats, Ints
from woodencube.geometry.errors import WoodenCubeError, refuse


@dataclass(frozen=True, eq=False)
class SplitResult:
    """``counts`` has a row for each split: its images, then its objects of each class in ``names``."""

    names: list[str]
    counts: Ints
    added: int
    families: int
    splits: dict[str, Split]


def split_dataset(
    dataset: Dataset, ratios: tuple[float, ...] = (8, 1, 1), seed: int = 0, *, afresh: bool = False
) -> SplitResult:
    """Give a split to each image that has none. Related images stay together, and no image moves unless ``afresh``."""
    if len(ratios) != len(SPLITS) or not np.isfinite(ratios).all() or min(ratios) < 0 or not sum(ratios):
        raise WoodenCubeError("The ratios are three numbers for train, val and test, such as 8:1:1.")
    images = dataset.images()
    refuse(images.clash_messages())
    table = read_table(label_files(dataset.labels_dir))
    if not table.stems and not images.files:
        raise WoodenCubeError(f"{dataset.root} is not a dataset: it has nothing in images/ or labelTxt/.")
    with dataset.lock:
        known = {} if afresh else read_splits(dataset.root)
        result = deal_images(dataset.root, list(images.files.values()), table, ratios, known, seed)
        write_splits(dataset.root, result.splits)
    return result


def deal_images(
    root: Path,
    images: list[Path],
    table: BoxTable,
    ratios: tuple[float, ...],
    known: Mapping[str, Split],
    seed: int = 0,
    together: Iterable[list[str]] = (),
) -> SplitResult:
    """The same without writing. ``together`` are more groups of stems that must not be parted."""
    stems = {stem_key(stem): stem for stem in [*table.stems, *(path.stem for path in images)]}
    copies = [[path.stem for path in group] for group in identical_files(images)]
    groups = families(stems.values(), [*recorded_groups(root, stems.values()).values(), *copies, *together])

    # Images that are absent for now keep their entries, so that they return to where they were.
    splits = {stems.get(stem_key(stem), stem): each for stem, each in known.items()}
    added = sum(stem not in splits for stem in stems.values())
    counts = _counts(groups, table)
    places = deal(counts, np.array([_place(group, splits) for group in groups]), np.array(ratios) / sum(ratios), seed)
    splits |= {stem: SPLITS[place] for group, place in zip(groups, places, strict=True) for stem in group}
    totals = np.array([counts[places == place].sum(axis=0) for place in range(len(SPLITS))])
    return SplitResult(table.names, totals, added, len(groups), dict(sorted(splits.items())))


def deal(counts: Ints, places: Ints, shares: Floats, seed: int) -> Ints:
    """Fill in the places that are -1, so that each column of ``counts`` is shared as nearly as can be.

    Groups that hold much of some class go first, each to the split that is least full of what it holds.
    """
    fractions = counts / np.maximum(counts.sum(axis=0), 1)
    weighted = fractions * np.append(max(counts.shape[1] - 1, 1), np.ones(counts.shape[1] - 1))  # images count most
    places, allowed = places.copy(), np.flatnonzero(shares)
    held = np.array([fractions[places == place].sum(axis=0) for place in allowed])
    free = np.flatnonzero(places < 0)
    free = free[np.argsort(-fractions[free].max(axis=1) * np.random.default_rng(seed).uniform(0.5, 1, len(free)))]
    for group in free:
        best = ((held + fractions[group] / 2) @ weighted[group] / shares[allowed]).argmin()
        held[best] += fractions[group]
        places[group] = allowed[best]
    # With few groups the sums favour an empty split, which is of no use.
    for place in allowed:
        spare = free[np.bincount(places, minlength=len(shares))[places[free]] > 1]
        if place not in places and len(spare):
            places[spare[-1]] = place
    return places


def _counts(groups: list[list[str]], table: BoxTable) -> Ints:
    """For each group, its images and then its objects of each class."""
    group_of = {stem_key(stem): index for index, group in enumerate(groups) for stem in group}
    counts = np.zeros((len(groups), 1 + len(table.names)), int)
    counts[:, 0] = [len(group) for group in groups]
    np.add.at(
        counts, (np.array([group_of[stem_key(stem)] for stem in table.stems], int)[table.image], 1 + table.kind), 1
    )
    return counts


def _place(group: list[str], splits: dict[str, Split]) -> int:
    known = {splits[stem]: stem for stem in group if stem in splits}
    if len(known) > 1:
        raise WoodenCubeError(
            f"{' and '.join(f'{stem} ({split})' for split, stem in known.items())} show the same scene or image, "
            "but are in different splits. Mend splits.json, or split again with --afresh."
        )
    return SPLITS.index(next(iter(known))) if known else -1
