"""Which classes' labels say which way a part faces.

As in DOTA, a label's first corner carries that. Its corners run clockwise on the screen, and the heading points from
the first to the second. It holds up to the class's symmetry: how many times in a full turn a part looks the same.
"""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from woodencube.dataset.classes.catalogue import PartClass, read_catalogue
from woodencube.dataset.classes.prototypes import nearest_turn, part_turns, turn
from woodencube.dataset.classes.symmetry import ROUND, is_same_heading
from woodencube.dataset.folders import stem_key
from woodencube.dataset.records import StatedHeadings
from woodencube.dataset.scenes.action import acting
from woodencube.dataset.scenes.edited import each_solution
from woodencube.dataset.scenes.labelling import Labelling
from woodencube.dataset.scenes.solutions import solution_name, solved_scenes
from woodencube.dataset.store import Dataset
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


def align_headings(dataset: Dataset) -> set[str]:
    """Turn the parts that face another way than most of their class, as they may after two groups got one name.

    Returns the stems of the images whose labels changed.
    """
    catalogue = read_catalogue(dataset.root)
    mixed, stems = {name: each for name, each in catalogue.items() if each.faces_several_ways}, set[str]()
    for name in solved_scenes(dataset.root) if mixed else ():
        with acting(dataset) as action:
            if not (labelling := action.scene(name)) or not (solution := labelling.solution):
                continue
            classes, before = {e.id: mixed.get(e.name) for e in labelling.scene.solution.parts}, solution.dumps()
            fixed = _fixed_parts(labelling)
            for part in solution.parts:
                if part.headed and part.id not in fixed and (own := classes.get(part.id)):
                    turned = nearest_turn(part_turns(part), own.mean)
                    if not is_same_heading(turned.turn_rad, own.symmetry):
                        turn(part, turned)
            if solution.dumps() != before:
                dataset.files.write(solution_name(name), solution)
                labelling.note_new_classes()
                stems |= action.store()
    return stems


def _fixed_parts(labelling: Labelling) -> set[int | None]:
    """Those with a label that stays as a person left it. Turned, they would seem to agree while it does not."""
    labels = (label for record in labelling.records.values() for label in record.labels)
    given = {part for _, edit, part in labelling.scene.part_edits() if edit.heads}
    return {label.part for label in labels if label.accepted or label.place} - given


def _has_heading(part_class: PartClass) -> bool:
    return part_class.symmetry != ROUND and part_class.heading_share >= _LEAST_AGREEING
