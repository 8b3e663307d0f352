"""Pairing a folder's images with the rows of a pose file: by their names, or else in order."""

import re
from dataclasses import dataclass
from pathlib import Path

from woodencube.dataset.folders import list_files, name_fault, stem_key
from woodencube.dataset.image_folders import IMAGE_SUFFIXES, named, stem_of, unlisted_in
from woodencube.dataset.poses.readings import PoseTable, read_pose_table
from woodencube.dataset.poses.rows import is_number
from woodencube.geometry.errors import WoodenCubeError, some


@dataclass(frozen=True, eq=False)
class PosedFolder:
    """Row n of the table belongs to image n. ``notes`` name the images and the rows that have no partner."""

    paths: list[Path]
    table: PoseTable
    notes: list[str]


def pair_with_images(images: Path, poses: Path) -> PosedFolder:
    """The images come in name order, with im_2 before im_10."""
    listing, table = list_files(images, IMAGE_SUFFIXES), read_pose_table(poses)
    for twins in listing.clashes.values():
        raise WoodenCubeError(
            name_fault(twins[0])
            or f"{' and '.join(map(str, twins))} have one name, so their order is unclear; keep one"
        )
    files = {stem: listing.files[stem] for stem in sorted(listing.files, key=_name_order)}
    if not (names := _image_names(table, files)):
        if len(files) != len(table.entries):
            raise WoodenCubeError(
                f"{images} has {len(files)} images but {poses} has {len(table.entries)} poses; "
                "each image needs one pose, in name order, or a column of image names"
            )
        return PosedFolder(list(files.values()), table, unlisted_in(images))
    rows: dict[str, int] = {}
    for row, name in enumerate(names):
        if (first := rows.setdefault(_key(name), row)) != row or not name:
            fault = f"{name} has a pose in line {table.entries[first].line} too" if name else "no image is named"
            raise WoodenCubeError(f"{poses}, line {table.entries[row].line}: {fault}")
    if not (paired := [stem for stem in files if stem in rows]):
        raise WoodenCubeError(f"{poses} names {some(names, 3)}, and {images} holds none of them")
    notes = unlisted_in(images)
    if unposed := [path.name for stem, path in files.items() if stem not in rows]:
        notes.append(f"{poses.name} has no pose for {len(unposed)} of the images: {some(unposed)}")
    if absent := [name for name in names if _key(name) not in files]:
        notes.append(f"{len(absent)} of the images that {poses.name} names are not there: {some(absent)}")
    return PosedFolder([files[stem] for stem in paired], table.rows([rows[stem] for stem in paired]), notes)


def _image_names(table: PoseTable, files: dict[str, Path]) -> list[str]:
    """The column that names images, if one does. Bare numbers do so only if every one of them names an image."""
    keys = dict.fromkeys(key for entry in table.entries for key in entry.texts)
    columns = [[entry.texts.get(key, "") for entry in table.entries] for key in keys]
    for names in columns:
        if any(_has_suffix(name) or (_key(name) in files and not is_number(name)) for name in names):
            return names
    return next((names for names in columns if len({*map(_key, names)} & set(files)) == len(names)), [])


def _has_suffix(name: str) -> bool:
    return named(name).suffix.lower() in IMAGE_SUFFIXES


def _key(name: str) -> str:
    """Without the folders of the machine that recorded it, and without the suffix."""
    return stem_key(stem_of(name))


def _name_order(stem: str) -> str:
    """Whole numbers compare by value. Decimals, as in a time stamp, compare as text."""
    return re.sub(r"(?<!\d)(?<!\d\.)\d+", lambda digits: digits[0].zfill(40), stem)
