"""Putting a scene's new solution into a dataset, with every edit still in force, as one transaction."""

from collections.abc import Collection

from woodencube.cs_sam.multiview.group.grouping import Grouper
from woodencube.cs_sam.pipeline.carry_over import carry_over
from woodencube.dataset.labels import is_unnamed
from woodencube.dataset.records import ImageRecord, Origin
from woodencube.dataset.scenes.action import Action, acting
from woodencube.dataset.scenes.changes import Reach
from woodencube.dataset.scenes.edited import EditedScene, read_scene
from woodencube.dataset.scenes.image_labels import ImageLabels
from woodencube.dataset.scenes.labelling import Labelling
from woodencube.dataset.scenes.solutions import Part, SceneSolution, solution_name, solved_scenes
from woodencube.dataset.store import HISTORY, Dataset, label_name
from woodencube.geometry.errors import WoodenCubeError


def store_solution(
    dataset: Dataset, name: str, solution: SceneSolution, origin: Origin, grouper: Grouper, prompted: Collection[str]
) -> dict[str, WoodenCubeError]:
    """``prompted`` are the stems that have a prompt file this time. Returns the faults of label files, by stem."""
    with acting(dataset) as action:
        before, records, faults = action.scene(name), dict[str, ImageRecord](), dict[str, WoodenCubeError]()
        for solved in solution.views:
            try:
                dataset.file_labels(solved.stem)
                records[solved.stem] = action.of(solved.stem).records[solved.stem]
            except WoodenCubeError as error:
                faults[solved.stem] = error
        action.store()
        own = {stem: record for stem, record in records.items() if record.scene == name}
        for solved in (each for each in solution.views if each.stem in own and each.stem not in prompted):
            strays = (label for label in own[solved.stem].labels if label.is_stray)
            solved.strays = [e.changed(corners=e.anchor, place=None, key=None, accepted=False) for e in strays]
        known = {label.name for record in own.values() for label in record.labels}
        known |= {part.name for part in before.scene.solution.parts} if before else set()
        carry_over(before.scene if before else None, own, solution)
        if not solution.scale_known:
            grouper.take_scale(solution)

        labelling = Labelling(dataset, records, name, solution)
        for stem, record in records.items():
            _join(action, labelling, stem)
            record.origin = origin
        if before:
            _anchor_again(before.scene, labelling)
        given = {e.name for e in labelling.scene.solution.parts if e.name and not (e.dismissed or is_unnamed(e.name))}
        _group(labelling, grouper, fresh=not before)
        history = dataset.history()
        new = {"last_group": grouper.last_number, "new_classes": sorted({*history.new_classes, *given - known})}
        dataset.files.write(HISTORY, history.model_copy(update=new))
        dataset.files.write(solution_name(name), solution)
        labelling.store(create=list(records))
    return faults


def _join(action: Action, labelling: Labelling, stem: str) -> None:
    """Make an image one of the scene's views. If a person labelled it by itself, it stays as they left it."""
    dataset, record = action.dataset, labelling.records[stem]
    labelled = dataset.files.exists(label_name(stem))
    if labelled and record.scene == labelling.name:
        return
    theirs = ImageLabels([label.changed(part=None) for label in record.labels], record.reviewed)
    record.labels, record.reviewed = [], False
    if labelled and dataset.edited(stem):
        labelling.add(stem, [labelling.edit(stem, number := action.other_number(), "blank")])
        labelling.change(stem, theirs, number, Reach())
    elif labelling.has_own_edits(stem):  # they were of labels that the person has since deleted
        labelling.add(stem, [labelling.edit(stem, action.other_number(), "clear")])


def _anchor_again(earlier: EditedScene, labelling: Labelling) -> None:
    """An edit of a part whose image has been replaced, or has left the scene, is repeated in a view that is there."""
    scene = labelling.scene
    in_force = {(edit.action, edit.kind, part) for _, edit, part in scene.part_edits()}
    shared = [
        s for s, e in scene.views.items() if s in earlier.views and earlier.views[s].image_digest == e.image_digest
    ]
    for _, edit, part in earlier.part_edits():
        if edit.is_drawn or (edit.action, edit.kind, part) in in_force or not edit.label:
            continue
        if not (found := scene.anchor(part, shared if edit.kind == "move" else None)):
            continue
        stem, label = found[0], found[1].changed(name=edit.label.name)
        if edit.kind == "move":
            if not (moved := [each for each in earlier.labels(stem).labels if each.part == part]):
                continue
            label = label.changed(corners=moved[0].corners, place=label.corners)
        again = labelling.edit(stem, edit.action, edit.kind, label, old_name=edit.old_name, heads=edit.heads)
        labelling.add(stem, [again])
        in_force.add((edit.action, edit.kind, part))


def _group(labelling: Labelling, grouper: Grouper, *, fresh: bool) -> None:
    """Group the parts with the classes that a person gave them. The solution keeps only those that the machine gave.

    If there was no solution, a part's class is known from its labels, and so has the person's edits in it.
    """
    scene, unedited = labelling.scene, dict[int, str]()
    for _, edit, named in scene.part_edits():
        if edit.old_name:
            unedited.setdefault(named, edit.old_name)
    edited = {part.id: part for part in scene.solution.parts}
    trials = {e.id: e.model_copy(update=_class_of(edited[e.id])) for e in scene.found.parts if e.id in edited}
    waiting = {part for part, trial in trials.items() if not trial.name}
    grouper.group(scene.found.model_copy(update={"parts": list(trials.values())}))
    for part in scene.found.parts:
        if trial := trials.get(part.id):
            part.outline_mm, part.yaw_deg, part.appearance = trial.outline_mm, trial.yaw_deg, trial.appearance
        if trial and part.id in waiting:
            part.name, part.dismissed, part.name_doubts = trial.name, trial.dismissed, trial.name_doubts
        elif not part.name or (fresh and part.id in unedited):
            part.name = unedited.get(part.id) or grouper.new_group()
    labelling.note_new_classes()


def _class_of(part: Part) -> dict[str, object]:
    return {"name": part.name, "dismissed": part.dismissed, "name_doubts": part.name_doubts}


def spread_classes(dataset: Dataset) -> set[str]:
    """Give unnamed parts of any scene the classes that have been given since they were grouped.

    Returns the stems of the images whose labels changed.
    """
    if not (classes := dataset.history().new_classes):
        return set()
    grouper = Grouper(dataset.root)  # one of its own, since the placeholders that it gives are dropped
    stems = set[str]()
    for name in solved_scenes(dataset.root):
        with acting(dataset) as action:
            trial = read_scene(dataset, name).solution
            if not (waiting := {part.id for part in trial.parts if is_unnamed(part.name) and not part.dismissed}):
                continue
            trial.parts = [part.model_copy(update={"name": ""} if part.id in waiting else {}) for part in trial.parts]
            grouper.group(trial)
            named = {e.id: e for e in trial.parts if e.id in waiting and e.name in classes}
            if named and (labelling := action.scene(name)) and (solution := labelling.solution):
                solution.parts = [e.model_copy(update=_class_of(named.get(e.id, e))) for e in solution.parts]
                dataset.files.write(solution_name(name), solution)
                labelling.note_new_classes()
                stems |= action.store()
    with dataset.transaction():
        history = dataset.history()
        left = [name for name in history.new_classes if name not in classes]
        dataset.files.write(HISTORY, history.model_copy(update={"new_classes": left}))
    return stems
