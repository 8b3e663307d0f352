"""Which images must not be parted by a split: views of one scene, tiles of one image, and copies."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator
from pathlib import Path

from scipy.cluster.hierarchy import DisjointSet

from woodencube.dataset.files import file_digest
from woodencube.dataset.folders import stem_key
from woodencube.dataset.scenes import read_scenes
from woodencube.dataset.splits import SplitsRecord
from woodencube.dataset.tile_names import TilePlace

_SAMPLE_BYTES = 4096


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


def families(stems: Iterable[str], groups: Iterable[list[str]]) -> list[list[str]]:
    """All stems, joined wherever groups overlap, in name order."""
    joined = DisjointSet(stems)
    for group in groups:
        for stem in group[1:]:
            joined.merge(group[0], stem)
    return sorted(sorted(family) for family in joined.subsets())
