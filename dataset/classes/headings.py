"""Which classes' labels say which way a part faces.

As in DOTA, a label's first corner carries that. Its corners run clockwise on the screen, and the heading points from
the first to the second. It holds up to the class's symmetry: how many times in a full turn a part looks the same.
"""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from woodencube.dataset.classes.catalogue import PartClass, read_catalogue
from woodencube.dataset.classes.symmetry import ROUND
from woodencube.dataset.folders import stem_key
from woodencube.dataset.records import StatedHeadings
from woodencube.dataset.scenes.edited import each_solution
from woodencube.dataset.scenes.solutions import solved_scenes
from woodencube.dataset.table import BoxTable
from woodencube.geometry.arrays import Bools, Floats
from woodencube.geometry.boxes import clockwise

_LEAST_AGREEING = 0.9  # of a class's parts; with fewer, its labels would teach a detector nothing sure


@dataclass(frozen=True)
class Headings:
    """The classes that have a heading, each with its symmetry, or with None if nobody has said what that is.

    Those ``of_scenes`` have one only in the ``views`` of solved scenes, which go by their stems' keys.
    """

    symmetries: dict[str, int | None] = field(default_factory=dict)
    of_scenes: frozenset[str] = frozenset()
    views: frozenset[str] = frozenset()

    @classmethod
    def of(cls, root: Path) -> "Headings":
        """From a dataset's solved scenes and its ``headings.json``."""
        stated = StatedHeadings.of(root).symmetries
        catalogue = read_catalogue(root) if solved_scenes(root) else {}
        solved = {name: each.symmetry for name, each in catalogue.items() if _has_heading(each) and name not in stated}
        solutions = (solution for _, solution in each_solution(root)) if solved else ()
        views = frozenset(stem_key(view.stem) for solution in solutions for view in solution.views)
        return cls({**solved, **stated}, frozenset(solved), views)

    def with_stated(self, classes: list[str], symmetries: dict[str, int]) -> "Headings":
        """With a heading in every label of these classes, and with these symmetries."""
        known = {**dict.fromkeys(classes), **self.symmetries, **symmetries}
        return Headings(known, self.of_scenes.difference(classes), self.views)

    def in_table(self, table: BoxTable) -> Bools:
        """Which of the labels have a heading."""
        headed = np.array([self.symmetries.get(name, ROUND) != ROUND for name in table.names], bool)
        anywhere = np.array([name not in self.of_scenes for name in table.names], bool)
        viewed = np.array([stem_key(stem) in self.views for stem in table.stems], bool)
        return np.asarray(headed[table.kind] & (anywhere[table.kind] | viewed[table.image]))


def heading_rad(quads: Floats) -> Floats:
    """The headings of labels or detections (N, 4, 2), from +x towards +y of the image."""
    first, second, third, fourth = np.moveaxis(clockwise(quads), 1, 0)
    x, y = (second - first + third - fourth).T
    return np.asarray(np.arctan2(y, x))


def _has_heading(part_class: PartClass) -> bool:
    return part_class.symmetry != ROUND and part_class.heading_share >= _LEAST_AGREEING
