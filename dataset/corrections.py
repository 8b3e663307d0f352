"""What a person does to labels. Each call is one action, which is stored as edits and can be undone."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike

from woodencube.dataset.exchange.formats.sheets import class_name
from woodencube.dataset.files import file_digest, file_stamp
from woodencube.dataset.folders import stem_key
from woodencube.dataset.labels import exact_corners
from woodencube.dataset.records import ImageRecord, LabelRecord
from woodencube.dataset.scenes.action import Action, acting
from woodencube.dataset.scenes.changes import Reach
from woodencube.dataset.scenes.edits import OF_GROUP, Kind, edited_stems, read_edits
from woodencube.dataset.scenes.image_labels import ImageLabels
from woodencube.dataset.scenes.labelling import Labelling
from woodencube.dataset.scenes.moving import can_follow, moved_to, stood_elsewhere
from woodencube.dataset.store import HISTORY, Dataset, Review, label_name, record_name
from woodencube.geometry.errors import WoodenCubeError


class StaleRevision(WoodenCubeError):
    """Labels were changed by someone else after they were read."""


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
            held = next((label for label in edited.labels(solved.stem).labels if label.part == cube), None)
            label = LabelRecord(
                corners=exact_corners(corners), name=part.name, part=cube, place=held.anchor if held else None
            )
            move = labelling.edit(solved.stem, action.number, "move", label, alone=stood_elsewhere(solved, index))
            labelling.add(solved.stem, [move])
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


def decide_of_part(labelling: Labelling, part: int, action: int, kind: Kind, name: str, old_name: str) -> None:
    if not (found := labelling.scene.anchor(part)):
        return  # no view shows it
    stem, label = found
    labelling.add(stem, [labelling.edit(stem, action, kind, label.changed(name=name), old_name=old_name)])


def save_reviews(dataset: Dataset, reviews: Mapping[str, Review]) -> set[str]:
    """Store labels as a person left them, if nothing has changed since each review's ``revision``. Images go by stem.

    A part that was named or moved is corrected in all its views. Returns the stems whose label files changed.
    """
    with acting(dataset) as action:
        for stem, review in reviews.items():
            if dataset.review(stem).revision != review.revision:
                raise StaleRevision(f"The labels of {stem} were changed elsewhere.")
        for stem in reviews:
            _adopt_image(action, stem)
        opened = {stem: action.of(stem) for stem in reviews}
        written = set[str]()
        for stem, review in reviews.items():
            written |= _save_review(action, opened[stem], stem, review, may_undo=len(reviews) == 1)
        return written | action.store()


def _save_review(action: Action, labelling: Labelling, stem: str, review: Review, *, may_undo: bool) -> set[str]:
    dataset, record = action.dataset, labelling.records[stem]
    if review.labels is None:
        dataset.files.write(label_name(stem), None)
        return {stem}
    wanted = ImageLabels(list(map(LabelRecord.of, review.labels, review.accepted)), review.reviewed)
    written = set[str]()
    if not dataset.files.exists(label_name(stem)):
        dataset.files.write(label_name(stem), b"")
        labelling.add(stem, [labelling.edit(stem, action.number, "blank")] * bool(labelling.solution or record.labels))
        record.labels, record.reviewed, written = [], False, {stem}
    if (image := dataset.images_dir / record.image).exists() and (review.reviewed or any(review.accepted)):
        record.image_stamp = file_stamp(image)

    def moves(old: LabelRecord, new: LabelRecord) -> bool:
        if not labelling.solution or old.part is None or new.part != old.part:
            return False
        solution = labelling.scene.solution
        solved = next(each for each in solution.views if each.stem == stem)
        return can_follow(solution, solved, [part.id for part in solution.parts].index(old.part), old.quad, new.quad)

    if written or not (may_undo and _took_back(labelling, stem, wanted)):
        labelling.change(stem, wanted, action.number, Reach(moves=moves))
    return written


def _took_back(labelling: Labelling, stem: str, wanted: ImageLabels) -> bool:
    """If the labels are as before the image's last action, that action is removed, as the editor's undo means it."""
    edits, record = labelling.edits[stem], labelling.records[stem]
    if not edits or (last := edits[-1].action) <= record.given_at or _shown(wanted) == _shown(labelling.held(stem)):
        return False
    elsewhere = any(edit.action == last for other, own in labelling.edits.items() if other != stem for edit in own)
    if elsewhere or last in labelling.dataset.history().renamings or edits[-1].kind in OF_GROUP:
        return False
    if _shown(labelling.project(stem, without=last)) != _shown(wanted):
        return False
    labelling.remove(stem, last)
    keys = {label.line: label for label in labelling.project(stem).labels}
    record.labels = [keys[label.line] for label in wanted.labels]
    return True


def _shown(image: ImageLabels) -> object:
    return sorted((label.line, label.accepted or image.reviewed) for label in image.labels), image.reviewed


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
            raise WoodenCubeError(f"{dataset.root} has no action {'' if number is None else f'{number} '}to undo.")
        scenes = [scene for name in action.scenes_with(undone.stems) if (scene := action.scene(name))]
        stems = dataset.labelled_stems() if undone.names else undone.stems
        opened = {stem: action.of(stem) for stem in stems}
        for labelling in dict.fromkeys([*scenes, *opened.values()]):
            for stem in labelling.edits:
                labelling.remove(stem, undone.number)
            labelling.stale |= labelling.records.keys() if undone.names else set()
        history, last = dataset.history(), action.number  # a new number tells other programs that something changed
        renamings = {n: names for n, names in history.renamings.items() if n != undone.number}
        dataset.files.write(HISTORY, history.model_copy(update={"renamings": renamings, "last_action": last}))
    return undone
