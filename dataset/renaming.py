"""Renaming and dismissing whole classes, such as the groups of parts that wait for a name.

A renaming is one entry in the dataset's history, which applies to every record and edit that is older. So only the
label files are written, and nothing is projected. Each part also gets an edit, which outlives its scene's solution.
"""

import gc
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field

from woodencube.dataset.carried_headings import rename_headings
from woodencube.dataset.classes.aligning import align_headings
from woodencube.dataset.corrections import decide_of_part
from woodencube.dataset.exchange.formats.sheets import class_name
from woodencube.dataset.label_text import Renamer
from woodencube.dataset.labels import is_unnamed
from woodencube.dataset.records import LabelRecord
from woodencube.dataset.scenes.action import Action, acting
from woodencube.dataset.scenes.edited import EditedScene, read_scene
from woodencube.dataset.scenes.edits import Edit, add_edits, edited_stems
from woodencube.dataset.scenes.solutions import Part, solved_scenes
from woodencube.dataset.scenes.spelling import respelt
from woodencube.dataset.store import HISTORY, Dataset, label_name
from woodencube.geometry.errors import WoodenCubeError, refuse

_MOST_NAMED = 8  # faults


@dataclass
class Renamed:
    """How many parts were renamed and dismissed, and the images whose label files changed."""

    parts: int = 0
    dismissed: int = 0
    stems: set[str] = field(default_factory=set)
    open_groups: bool = False
    """Whether any part is now unnamed or dismissed."""
    action: int = 0


def rename_classes(
    dataset: Dataset, names: Mapping[str, str], dismiss: Collection[str] = (), *, unused: Collection[str] = ()
) -> Renamed:
    """In every scene and image, or in none. A named group is no longer dismissed, and merged classes face one way.

    A name that no label has is refused, unless it is among the ``unused`` classes.
    """
    names, done, merged = {old: class_name(new) for old, new in names.items()}, Renamed(), False
    with _without_garbage_collection(), acting(dataset) as action:
        stems = dataset.labelled_stems()
        scenes = _brought_up_to_date(action, stems)
        present = {part.name for scene in scenes.values() for part in scene.solution.parts}
        unwanted = {*dismiss, *(old for old, new in names.items() if new in dismiss and new not in present)}
        # Labels come and go with a dismissal, so those scenes are projected. They are read before the number is taken.
        projected = {
            name
            for name, scene in scenes.items()
            if any(e.name in unwanted or (e.dismissed and e.name in names) for e in scene.solution.parts)
        }
        for name in sorted(projected):
            action.scene(name)
        action.store()
        scenes |= {name: read_scene(dataset, name) for name in projected}
        number = done.action = action.number
        anchored = {
            name: _anchored(dataset, scene, number, names) for name, scene in scenes.items() if name not in projected
        }
        seen = _rename_lines(dataset, stems, names, done)
        _refuse_unknown(names, dismiss, present, seen.union(unused))
        if names:
            dataset.files.write(HISTORY, dataset.history().with_renaming(number, names))
            uses = Counter([*seen, *names.values()])
            rename_headings(dataset, {old: new for old, new in names.items() if uses[new] == 1})
            merged = any(uses[new] > 1 for new in names.values())

        for name, scene in scenes.items():
            parts = scene.solution.parts
            done.parts += sum(part.name in names for part in parts)
            done.dismissed += sum(part.name in unwanted for part in parts)
            done.open_groups |= any(_stays_open(part, names, unwanted) for part in parts)
            for stem, edits in anchored.get(name, {}).items():
                add_edits(dataset.files, stem, edits)
            if name in projected and (labelling := action.scene(name)):
                for part in parts:
                    new = names.get(part.name, part.name)
                    if part.name in names:
                        decide_of_part(labelling, part.id, number, "name-group", new, part.name)
                    if part.name in unwanted:
                        decide_of_part(labelling, part.id, number, "dismiss", new, part.name)
                for stem, edits in _of_strays(scene, number, names).items():
                    labelling.add(stem, edits)
        done.stems |= action.store()
        if merged:
            done.stems |= align_headings(dataset, number)
    return done


@contextmanager
def _without_garbage_collection() -> Iterator[None]:
    """Thousands of solutions stay in memory, and the collector would go through them all again and again."""
    enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if enabled:
            gc.enable()


def _brought_up_to_date(action: Action, stems: list[str]) -> dict[str, EditedScene]:
    """The solved scenes. Afterwards every label file has a record of the newest version."""
    dataset, scenes = action.dataset, {}
    for name in solved_scenes(dataset.root):
        scenes[name] = read_scene(dataset, name)
        if scenes[name].found.format_version == 1:
            action.scene(name)
            action.store()
            scenes[name] = read_scene(dataset, name)
    views, faults = {stem for scene in scenes.values() for stem in scene.views}, []
    for stem in stems:
        try:
            if stem not in views and (not (record := dataset.record(stem)) or record.format_version == 1):
                action.of(stem)
                action.store()
        except WoodenCubeError as error:
            faults.append(str(error))
    _refuse_files(faults)
    return scenes


def _rename_lines(dataset: Dataset, stems: list[str], names: dict[str, str], done: Renamed) -> set[str]:
    """Returns the classes that the label files had."""
    renamer, faults = Renamer(names), []
    for stem in stems:
        content = dataset.files.read(name := label_name(stem)) or b""
        try:
            if (renamed := renamer.rename(content, dataset.labels_dir, stem)) != content:
                dataset.files.write(name, respelt(content, renamed, {}, dataset.labels_dir / f"{stem}.txt")[0])
                done.stems.add(stem)
        except WoodenCubeError as error:
            faults.append(str(error))
    _refuse_files(faults)
    return renamer.seen


def _anchored(dataset: Dataset, scene: EditedScene, action: int, names: dict[str, str]) -> dict[str, list[Edit]]:
    """The edits that name a scene's parts, by stem. The views' records know the places, which saves projecting."""
    waiting = {part.id: part.name for part in scene.solution.parts if part.name in names}
    places: dict[int, tuple[str, LabelRecord]] = {}
    for stem, solved in scene.views.items():
        if len(places) == len(waiting):
            break
        record = dataset.record(stem)
        if record and (record.solution, record.image_digest) == (scene.key, solved.image_digest):
            own = (label for label in record.labels if not (label.difficulty or label.key or label.place))
            places = {label.part: (stem, label) for label in own if label.part in waiting} | places
    edits = _of_strays(scene, action, names)
    for part, old in waiting.items():
        if found := places.get(part) or scene.anchor(part):
            label = LabelRecord(corners=found[1].corners, name=names[old], part=part)
            digest = scene.views[found[0]].image_digest
            edits[found[0]].append(
                Edit(
                    action=action, kind="name-group", image_digest=digest, label=label, solution=scene.key, old_name=old
                )
            )
    return edits


def _of_strays(scene: EditedScene, action: int, names: dict[str, str]) -> dict[str, list[Edit]]:
    edits = defaultdict[str, list[Edit]](list)
    for stem, solved in scene.views.items():
        for label in scene.labels(stem).labels if solved.strays else ():
            if label.part is None and label.name in names:
                own = {"image_digest": solved.image_digest, "solution": scene.key, "old_name": label.name}
                renamed = label.changed(name=names[label.name])
                edits[stem].append(Edit(action=action, kind="name", label=renamed, alone=True).model_copy(update=own))
    return edits


def _stays_open(part: Part, names: dict[str, str], unwanted: set[str]) -> bool:
    dismissed = part.name in unwanted or (part.dismissed and part.name not in names)
    return dismissed or is_unnamed(names.get(part.name, part.name))


def _refuse_unknown(names: dict[str, str], dismiss: Collection[str], of_parts: set[str], in_files: set[str]) -> None:
    present = of_parts | in_files
    named_before = {old for old, new in names.items() if is_unnamed(old) and new in present}
    missing = (names.keys() - present - named_before) | (set(dismiss) - set(names.values()) - of_parts)
    if missing:
        raise WoodenCubeError(
            f"No part is called {', '.join(sorted(missing))}. There are: {', '.join(sorted(present)) or 'none'}."
        )


def _refuse_files(faults: list[str]) -> None:
    refuse(faults and [*faults[:_MOST_NAMED], "Nothing was renamed. Mend that, and try again."])


def still_labelled(dataset: Dataset, names: Collection[str]) -> list[str]:
    """The stems that have a label of these classes after a dismissal, which leaves those that a person drew."""
    stems = edited_stems(dataset.files)
    return [stem for stem in stems if any(label.name in names for label in dataset.file_labels(stem) or ())]
