"""Saying which classes have a heading, in a folder that is made from another. The labels' first corners carry it."""

from collections.abc import Iterable, Mapping
from pathlib import Path

from woodencube.dataset.folders import stem_key
from woodencube.dataset.label_text import parse_labels
from woodencube.dataset.records import HEADINGS, StatedHeadings
from woodencube.dataset.scenes.solutions import solved_scenes
from woodencube.dataset.store import Dataset


def stated_headings(folder: Path) -> bytes | None:
    return path.read_bytes() if (path := folder / HEADINGS).is_file() else None


def all_headings(dataset: Dataset, label_texts: Mapping[str, bytes | None]) -> bytes | None:
    """With the classes that have theirs from solved scenes, unless one of these other images has such a label."""
    if not solved_scenes(dataset.root):
        return stated_headings(dataset.root)
    from woodencube.dataset.classes.headings import Headings  # it is slow to import

    headings = Headings.of(dataset.root)
    others = [stem for stem in label_texts if headings.of_scenes and stem_key(stem) not in headings.views]
    labels = (e for stem in others for e in parse_labels(label_texts[stem] or b"", dataset.label_path(stem)))
    mixed = headings.of_scenes.intersection(label.name for label in labels)
    known = {name: each for name, each in headings.symmetries.items() if each is not None and name not in mixed}
    return StatedHeadings(symmetries=known).dumps() if known else None


def give_headings(target: Dataset, content: bytes | None, stems: Iterable[str] = ()) -> None:
    """Only to a dataset that has no labels but of these stems, since others may face any way."""
    if content:
        with target.transaction():
            if not (target.label_files().files.keys() - map(stem_key, stems) or target.files.exists(HEADINGS)):
                target.files.write(HEADINGS, content)


def stated_by_target_alone(target: Dataset, source: Path, names: Iterable[str]) -> list[str]:
    """Those of a source's classes that would get a heading in the target, although the source states none."""
    if not (stated := target.files.load(StatedHeadings, HEADINGS)):
        return []
    return sorted({name for name in names if stated.symmetries.get(name)} - StatedHeadings.of(source).symmetries.keys())


def rename_headings(dataset: Dataset, names: Mapping[str, str]) -> None:
    """In a transaction, for names that no label had. The old ones stay, since the renaming may be undone."""
    stated = dataset.files.load(StatedHeadings, HEADINGS)
    if stated and (renamed := {new: stated.symmetries[old] for old, new in names.items() if old in stated.symmetries}):
        dataset.files.write(HEADINGS, StatedHeadings(symmetries=stated.symmetries | renamed))
