"""All the boxes of a dataset as arrays, for work on millions of them."""

import unicodedata
from array import array
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from woodencube.dataset.exchange.formats import dota
from woodencube.dataset.folders import list_files
from woodencube.geometry.arrays import Bools, Floats, Ints
from woodencube.geometry.boxes import untangled
from woodencube.geometry.errors import WoodenCubeError, refuse


@dataclass(frozen=True, eq=False)
class BoxTable:
    """N boxes. ``image`` and ``kind`` index ``stems`` and ``names``; an image may have no boxes.

    Labels have no ``scores``.
    """

    stems: list[str]
    names: list[str]
    image: Ints
    kind: Ints
    quads: Floats
    difficult: Bools
    scores: Floats | None = None

    def __len__(self) -> int:
        return len(self.image)

    def rows(self, which: Bools | Ints) -> "BoxTable":
        """Some of the boxes, with the same lists of stems and names."""
        columns = {name: getattr(self, name)[which] for name in ("image", "kind", "quads", "difficult")}
        return replace(self, **columns, scores=None if self.scores is None else self.scores[which])


def class_key(name: str) -> str:
    """macOS spells the accents of file names in another way than editors do, and Task 1 files are named by class."""
    return unicodedata.normalize("NFC", name)


def label_files(folder: Path) -> list[Path]:
    """The label files of a dataset, or of a folder of them."""
    listing = list_files(folder / "labelTxt" if (folder / "labelTxt").is_dir() else folder, {".txt"})
    refuse(listing.clash_messages())
    return list(listing.files.values())


def read_table(paths: Iterable[Path], faults: list[str] | None = None) -> BoxTable:
    """Read DOTA label files. One that cannot be read is an error, or is left out and added to ``faults``."""
    found: list[str] = [] if faults is None else faults
    stems: list[str] = []
    names: dict[str, int] = {}
    corners, columns = bytearray(), array("q")
    for path in paths:
        try:
            labels = dota.read_labels(path)
        except (WoodenCubeError, OSError) as error:
            found.append(str(error))
            continue
        for label in labels:
            corners += label.quad.tobytes()
            columns.extend((len(stems), names.setdefault(class_key(label.name), len(names)), label.difficulty))
        stems.append(path.stem)
    if faults is None:
        refuse(found)
    image, kind, difficulty = np.array(columns, dtype=int).reshape(-1, 3).T
    rank = np.argsort(np.argsort(np.array(list(names), dtype=object)))
    quads = untangled(np.frombuffer(corners).reshape(-1, 4, 2))
    return BoxTable(stems, sorted(names), image, rank[kind], quads, difficulty > 0)
