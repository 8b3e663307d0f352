"""Which images must not be parted by a split: views of one scene, tiles of one image, and copies."""

import os
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import cv2
import numpy as np
from scipy.cluster.hierarchy import DisjointSet

from woodencube.dataset.files import file_digest
from woodencube.dataset.folders import stem_key
from woodencube.dataset.images import read_image
from woodencube.dataset.scenes.recorded import read_scenes
from woodencube.dataset.splits import SplitsRecord
from woodencube.dataset.tile_names import TilePlace
from woodencube.geometry.arrays import Floats

_SAMPLE_BYTES = 4096
_LOOK_CELLS, _LOOKS_AT_ONCE, _LIKENESS_BARS = 12, 500, (0.8, 0.9, 0.97, 0.995)
_LOOKS_BACK = 10_000  # in name order, so that the time stays in step with the number of images


def recorded_groups(root: Path, stems: Iterable[str]) -> dict[str, list[str]]:
    """The stems of each scene, and of each tiled image, under a name for people."""
    by_key, groups = {stem_key(stem): stem for stem in stems}, defaultdict(list)
    for name, scene in read_scenes(root / "scenes").items():
        keys = (stem_key(Path(frame.image).stem) for frame in scene.frames)
        groups[f"scene {name}"] = [by_key[key] for key in keys if key in by_key]
    for stem, group in SplitsRecord.of(root).groups.items():
        if stem_key(stem) in by_key:
            groups[f"the group of {group}"].append(by_key[stem_key(stem)])
    for stem in by_key.values():
        if place := TilePlace.parse(stem):
            members = groups[f"image {place.source}"]
            if not members and stem_key(place.source) in by_key:
                members.append(by_key[stem_key(place.source)])
            members.append(stem)
    return {name: members for name, members in groups.items() if members}


def identical_files(paths: Iterable[Path]) -> Iterator[list[Path]]:
    """Sets of files with the same bytes. Only those of one size and one middle are read whole."""

    def alike(candidates: Iterable[Path], key: Callable[[Path], Hashable]) -> list[list[Path]]:
        groups = defaultdict(list)
        for path in candidates:
            groups[key(path)].append(path)
        return [group for group in groups.values() if len(group) > 1]

    def middle(path: Path) -> int:
        with path.open("rb") as file:
            file.seek(path.stat().st_size // 2)
            return hash(file.read(_SAMPLE_BYTES))

    for one_size in alike(paths, lambda path: path.stat().st_size):
        for one_middle in alike(one_size, middle):
            yield from alike(one_middle, file_digest)


def alike_images(paths: Sequence[Path]) -> list[list[str]]:
    """The stems of images that look nearly the same, such as the shots of one burst.

    Under a fixed camera all images look much the same, so the bar rises until no group is most of them.
    """
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        looks = np.array(list(pool.map(_look, paths)), np.float32).reshape(len(paths), _LOOK_CELLS**2)
    stems, pairs = [path.stem for path in paths], []
    for start in range(1, len(paths), _LOOKS_AT_ONCE):
        # Each image is tied to the likest of those before it, which joins a group as well as all its pairs would.
        first, end = max(start - _LOOKS_BACK, 0), start + _LOOKS_AT_ONCE
        likeness = np.tril(looks[start:end] @ looks[first:end].T, start - first - 1)
        pairs += [(row.max(), stems[start + i], stems[first + row.argmax()]) for i, row in enumerate(likeness)]
    for bar in _LIKENESS_BARS:
        groups = families(stems, [pair for value, *pair in pairs if value >= bar])
        if max(map(len, groups), default=0) <= len(stems) / 2:
            break
    return groups


def _look(path: Path) -> Floats:
    """A thumbnail without its broad shading, of length 1."""
    grey = cv2.cvtColor(read_image(path), cv2.COLOR_RGB2GRAY)
    cells = cv2.resize(grey, (_LOOK_CELLS,) * 2, interpolation=cv2.INTER_AREA).astype(float)
    detail = (cells - cv2.GaussianBlur(cells, (0, 0), 3)).ravel()
    look: Floats = detail / max(np.linalg.norm(detail), 1e-6)
    return look


def families(stems: Iterable[str], groups: Iterable[list[str]]) -> list[list[str]]:
    """All stems, joined wherever groups overlap, in name order."""
    joined = DisjointSet(stems)
    for group in groups:
        for stem in group[1:]:
            joined.merge(group[0], stem)
    return sorted(sorted(family) for family in joined.subsets())
