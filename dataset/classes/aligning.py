"""Turning the parts of a class to face one way, and turning them back when a merge of classes is undone."""

from pydantic import Field

from woodencube.dataset.classes.catalogue import read_catalogue
from woodencube.dataset.classes.prototypes import nearest_turn, part_turns, turn
from woodencube.dataset.classes.symmetry import is_same_heading
from woodencube.dataset.scenes.action import Action, acting
from woodencube.dataset.scenes.labelling import Labelling
from woodencube.dataset.scenes.solutions import Part, solution_name, solved_scenes
from woodencube.dataset.store import Dataset
from woodencube.dataset.versioned import Compact


class _Turns(Compact):
    """``edits/turns/<action>.json``: by scene, the parts that a merge has turned, each before and after."""

    scenes: dict[str, list[tuple[Part, Part]]] = Field(default_factory=dict)


def align_headings(dataset: Dataset, merge: int | None = None) -> set[str]:
    """Turn the parts that face another way than most of their class, as they may after two groups got one name.

    ``merge`` is the number of the action that gave that name. Returns the stems of the images whose labels changed.
    """
    catalogue, turns = read_catalogue(dataset.root), _Turns()
    mixed, stems = {name: each for name, each in catalogue.items() if each.faces_several_ways}, set[str]()
    for name in solved_scenes(dataset.root) if mixed else ():
        with acting(dataset) as action:
            if not (labelling := action.scene(name)) or not (solution := labelling.solution):
                continue
            classes, fixed = {e.id: mixed.get(e.name) for e in labelling.scene.solution.parts}, _fixed_parts(labelling)
            for part in solution.parts:
                if part.headed and part.id not in fixed and (own := classes.get(part.id)):
                    turned, before = nearest_turn(part_turns(part), own.mean), part.model_copy()
                    if not is_same_heading(turned.turn_rad, own.symmetry):
                        turn(part, turned)
                        turns.scenes.setdefault(name, []).append((before, part))
            if name in turns.scenes:
                dataset.files.write(solution_name(name), solution)
                labelling.note_new_classes()
                stems |= action.store()
    if merge and turns.scenes:
        dataset.files.write(_turns_name(merge), turns)
    return stems


def turn_back(action: Action, merge: int) -> None:
    """Undo what :func:`align_headings` did for a merge, to the parts that have not been solved or turned again."""
    files = action.dataset.files
    if not (turns := files.load(_Turns, _turns_name(merge))):
        return
    for name, pairs in turns.scenes.items():
        if (labelling := action.scene(name)) and (solution := labelling.solution):
            fixed = _fixed_parts(labelling)
            for before, after in pairs:
                if after.id not in fixed and after in solution.parts:
                    solution.parts[solution.parts.index(after)] = before
            files.write(solution_name(name), solution)
            labelling.note_new_classes()
    files.write(_turns_name(merge), None)


def _turns_name(merge: int) -> str:
    return f"edits/turns/{merge}.json"


def _fixed_parts(labelling: Labelling) -> set[int | None]:
    """Those with a label that stays as a person left it. Turned, they would seem to agree while it does not."""
    labels = (label for record in labelling.records.values() for label in record.labels)
    given = {part for _, edit, part in labelling.scene.part_edits() if edit.heads}
    return {label.part for label in labels if label.accepted or label.place} - given
