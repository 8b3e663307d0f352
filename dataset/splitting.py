"""Dealing a dataset's images into train, val and test."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from woodencube.dataset.dealing import UNPLACED, deal
from woodencube.dataset.folders import stem_key
from woodencube.dataset.related.policy import Leak, Related, find_related
from woodencube.dataset.splits import SPLITS, Split, read_splits, write_splits
from woodencube.dataset.store import Dataset
from woodencube.dataset.table import BoxTable, label_files, read_table
from woodencube.geometry.arrays import Ints
from woodencube.geometry.errors import WoodenCubeError, refuse

RATIOS = (8, 1, 1)
"""The default shares of train, val and test, as in the WoodenCube paper."""


@dataclass(frozen=True, eq=False)
class SplitResult:
    """``counts`` has a row for each split: its images, then its objects of each class in ``names``.

    There are ``leaks`` only where related images were in different splits already.
    """

    names: list[str]
    counts: Ints
    added: int
    families: int
    splits: dict[str, Split]
    leaks: list[Leak]
    notes: list[str]


def split_dataset(
    dataset: Dataset, ratios: tuple[float, ...] = RATIOS, seed: int = 0, *, afresh: bool = False
) -> SplitResult:
    """Give a split to each image that has none. Related images stay together, and no image moves unless ``afresh``."""
    if len(ratios) != len(SPLITS) or not np.isfinite(ratios).all() or min(ratios) < 0 or not sum(ratios):
        raise WoodenCubeError("The ratios are three numbers for train, val and test, such as 8:1:1.")
    images = dataset.images()
    refuse(images.clash_messages())
    with dataset.reading():
        table = read_table(label_files(dataset.labels_dir))
    if not table.stems and not images.files:
        raise WoodenCubeError(f"{dataset.root} is not a dataset: it has nothing in images/ or labelTxt/.")
    related = find_related(dataset.root, images.files.values(), table.stems)
    with dataset.transaction():
        result = deal_images(related, table, {} if afresh else read_splits(dataset.root), ratios, seed)
        if certain := [leak for leak in result.leaks if leak.relation.certain]:
            raise WoodenCubeError(
                f"{certain[0].where} show the same scene or image, but are in different splits. "
                "Mend splits.json, or split again with --afresh."
            )
        write_splits(dataset.root, result.splits)
    return result


def deal_images(
    related: Related, table: BoxTable, known: Mapping[str, Split], ratios: tuple[float, ...] = RATIOS, seed: int = 0
) -> SplitResult:
    """The same without writing. The images in ``known`` keep their splits."""
    stems = {stem_key(stem): stem for stem in related.stems}
    # Images that are absent for now keep their entries, so that they return to where they were.
    splits = {stems.get(stem_key(stem), stem): each for stem, each in known.items()}
    added, families = sum(stem not in splits for stem in related.stems), related.families(splits)
    held = [next((SPLITS.index(splits[stem]) for stem in family if stem in splits), UNPLACED) for family in families]
    counts = _counts(families, table)
    places = deal(counts, np.array(held), np.array(ratios) / sum(ratios), seed)
    splits |= {stem: SPLITS[place] for family, place in zip(families, places, strict=True) for stem in family}
    totals = np.array([counts[places == place].sum(axis=0) for place in range(len(SPLITS))])
    leaks = list(related.leaks(splits))
    return SplitResult(table.names, totals, added, len(families), dict(sorted(splits.items())), leaks, related.notes)


def _counts(families: list[list[str]], table: BoxTable) -> Ints:
    """For each family, its images and then its objects of each class."""
    family_of = {stem_key(stem): index for index, family in enumerate(families) for stem in family}
    counts = np.zeros((len(families), 1 + len(table.names)), int)
    counts[:, 0] = [len(family) for family in families]
    rows = np.array([family_of[stem_key(stem)] for stem in table.stems], int)[table.image]
    np.add.at(counts, (rows, 1 + table.kind), 1)
    return counts
