"""What a person does to labels. Each call is one action, which is stored as edits and can be undone."""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike

from woodencube.dataset.classes.aligning import turn_back
from woodencube.dataset.exchange.formats import dota
from woodencube.dataset.exchange.formats.sheets import class_name
from woodencube.dataset.files import file_digest, file_stamp
from woodencube.dataset.folders import stem_key
from woodencube.dataset.labels import exact_corners
from woodencube.dataset.records import ImageRecord, LabelRecord
from woodencube.dataset.scenes.action import Action, acting
from woodencube.dataset.scenes.changes import Reach
from woodencube.dataset.scenes.edits import Edit, Kind, edited_stems, read_edits
from woodencube.dataset.scenes.image_labels import ImageLabels
from woodencube.dataset.scenes.labelling import Labelling
from woodencube.dataset.scenes.moving import can_follow, moved_to, stood_elsewhere
from woodencube.dataset.scenes.solutions import Part
from woodencube.dataset.store import HISTORY, Dataset, label_name, record_name
from woodencube.geometry.arrays import Floats
from woodencube.geometry.errors import WoodenCubeError


class StaleRevision(WoodenCubeError):
    """Labels were changed by someone else after they were read."""


class NoSuchAction(WoodenCubeError):
    """There is nothing to undo under a number."""


def correct_cube(
    dataset: Dataset,
    scene: str,
    cube: int,
    *,
    name: str | None = None,
    seen_in: str | None = None,
    quad: ArrayLike | None = None,
) -> list[str]:
    """Give a part (``Label.part``) a class, or move and turn it to where ``quad`` has its top in the image ``seen_in``.

    Images go by stem. The part keeps its outline and height. Returns the stems of the scene's images.
    """
    with acting(dataset) as action:
        labelling, index = _part(action, scene, cube)
        edited = labelling.scene
        part = edited.solution.parts[index]
        if quad is not None:
            solved = next((e for e in edited.solution.views if stem_key(e.stem) == stem_key(seen_in or "")), None)
            if not solved:
                raise WoodenCubeError(f"{seen_in!r} is not one of the scene's images.")
            corners = np.asarray(quad, float).reshape(4, 2)
            if not moved_to(part, edited.solution.view_of(solved), corners):
                raise WoodenCubeError("The corners do not lie on the plane of the part's top face.")
            move_part(labelling, part, action.number, solved.stem, corners, alone=stood_elsewhere(solved, index))
        if name is not None:
            decide_of_part(labelling, cube, action.number, "name", class_name(name), part.name)
    return list(edited.views)


def delete_part(dataset: Dataset, scene: str, part: int) -> None:
    """Take a part (``Label.part``) out of all its views, also when the scene is solved again."""
    with acting(dataset) as action:
        labelling, _ = _part(action, scene, part)
        for stem in labelling.records:
            held = labelling.held(stem)
            if len(kept := [label for label in held.labels if label.part != part]) < len(held.labels):
                labelling.change(stem, ImageLabels(kept), action.number, Reach())


def move_part(labelling: Labelling, part: Part, action: int, stem: str, quad_px: Floats, **fields: object) -> None:
    """To where this view has these corners. ``fields`` are those of the edit."""
    held = next((label for label in labelling.scene.places(stem) if label.part == part.id), None)
    label = LabelRecord(
        corners=exact_corners(quad_px), name=part.name, part=part.id, place=held.corners if held else None
    )
    labelling.add(stem, [labelling.edit(stem, action, "move", label, **fields)])


def decide_of_part(labelling: Labelling, part: int, action: int, kind: Kind, name: str, old_name: str) -> None:
    if not (found := labelling.scene.anchor(part)):
        return  # no view shows it
    stem, label = found
    labelling.add(stem, [labelling.edit(stem, action, kind, label.changed(name=name), old_name=old_name)])


def open_images(action: Action, stems: Collection[str]) -> dict[str, Labelling]:
    """Those that a person is about to change. Open all before the action takes its number."""
    for stem in stems:
        _adopt_image(action, stem)
    return {stem: action.of(stem) for stem in stems}


def revise(
    action: Action, labelling: Labelling, stem: str, wanted: ImageLabels, top: Callable[[Edit], Edit] = Reach.top
) -> None:
    """Add the edits that give an image these labels. ``top`` is that of :class:`Reach`."""
    record = labelling.records[stem]
    labelling.start(stem, action.number)
    image = action.dataset.images_dir / record.image
    if image.exists() and (wanted.reviewed or any(label.accepted for label in wanted.labels)):
        record.image_stamp = file_stamp(image)

    def moves(old: LabelRecord, new: LabelRecord) -> bool:
        if not labelling.solution or old.part is None or new.part != old.part:
            return False
        solution = labelling.scene.solution
        solved, ids = next(each for each in solution.views if each.stem == stem), [e.id for e in solution.parts]
        return old.part in ids and can_follow(solution, solved, ids.index(old.part), old.quad, new.quad)

    labelling.change(stem, wanted, action.number, Reach(moves=moves, top=top))


def _adopt_image(action: Action, stem: str) -> None:
    """A person who edits an image that has been replaced is looking at the new one, with the old one's labels."""
    dataset = action.dataset
    if not (record := dataset.record(stem)) or not dataset.image_changed(record):
        return
    record = action.of(stem).records[stem]
    action.store()
    image = dataset.image_at_start(stem) or dataset.images_dir / record.image
    labels = [label.changed(accepted=False, part=None, place=None, key=None) for label in record.labels]
    fresh = {"image": image.name, "image_digest": file_digest(image), "labels": labels, "number": action.other_number()}
    dataset.files.write(record_name(stem), ImageRecord.model_validate(fresh))


def _part(action: Action, scene: str, part: int) -> tuple[Labelling, int]:
    """Its scene, and its index among the edited parts."""
    labelling = action.scene(scene)
    ids = [each.id for each in labelling.scene.solution.parts] if labelling else []
    if not labelling or part not in ids:
        raise WoodenCubeError(f"{action.dataset.root} has no part {part} in a solved scene {scene!r}.")
    return labelling, ids.index(part)


@dataclass(frozen=True)
class PastAction:
    """``kinds`` counts its edits, which are anchored in ``stems``. ``names`` are those of a renaming."""

    number: int
    stems: list[str] = field(default_factory=list)
    kinds: Counter[Kind] = field(default_factory=Counter)
    names: dict[str, str] = field(default_factory=dict)


def past_actions(dataset: Dataset) -> list[PastAction]:
    """Those that are in force, the oldest first."""
    with dataset.reading():
        stems, kinds = defaultdict[int, list[str]](list), defaultdict[int, Counter[Kind]](Counter)
        for stem in edited_stems(dataset.files):
            for edit in (edits := read_edits(dataset.files, stem)):
                kinds[edit.action][edit.kind] += 1
            for number in {edit.action for edit in edits}:
                stems[number].append(stem)
        renamings = dataset.history().renamings
    return [PastAction(n, stems[n], kinds[n], renamings.get(n, {})) for n in sorted({*stems, *renamings})]


def undo(dataset: Dataset, number: int | None = None) -> PastAction:
    """Remove an action's edits: by default the last action's. Later ones stay in force."""
    with acting(dataset) as action:
        past = {each.number: each for each in past_actions(dataset)}
        if not (undone := past.get(max(past, default=0) if number is None else number)):
            raise NoSuchAction(f"{dataset.root} has no action {'' if number is None else f'{number} '}to undo.")
        _take_back(action, undone)
        history, last = dataset.history(), action.take_number()
        renamings = {n: names for n, names in history.renamings.items() if n != undone.number}
        dataset.files.write(HISTORY, history.model_copy(update={"renamings": renamings, "last_action": last}))
    return undone


def _take_back(action: Action, undone: PastAction) -> None:
    scenes = [scene for name in action.scenes_with(undone.stems) if (scene := action.scene(name))]
    stems = _renamed_back(action.dataset, undone) if undone.names else undone.stems
    opened = dict.fromkeys([*scenes, *map(action.of, stems)])
    turn_back(action, undone.number)
    remove_edits(opened, undone.number)
    for labelling in opened if undone.names else ():
        labelling.stale |= labelling.records.keys()


def remove_edits(opened: Iterable[Labelling], number: int) -> dict[str, list[Edit]]:
    """Returns them by stem."""
    return {stem: gone for each in opened for stem in each.edits if (gone := each.remove(stem, number))}


def _renamed_back(dataset: Dataset, undone: PastAction) -> list[str]:
    """The images whose labels a renaming may have reached: those that hold one of its new names."""
    history = dataset.history()
    words = {dota.quoted(history.name_now(new, undone.number)).encode() for new in undone.names.values()}
    contents = ((stem, dataset.files.read(label_name(stem)) or b"") for stem in dataset.labelled_stems())
    return [*undone.stems, *(stem for stem, content in contents if any(word in content for word in words))]
