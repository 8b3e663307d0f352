"""Changes to labels, on images and on scenes from above, as the edits of one action."""

from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from functools import partial

import numpy as np

from woodencube.dataset.corrections import StaleRevision, decide_of_part, move_part, open_images, revise
from woodencube.dataset.files import file_digest
from woodencube.dataset.labels import exact_corners
from woodencube.dataset.reasons import Reason, code_of
from woodencube.dataset.records import LabelRecord
from woodencube.dataset.scenes.action import Action
from woodencube.dataset.scenes.anchors import found_at
from woodencube.dataset.scenes.edits import Edit
from woodencube.dataset.scenes.image_labels import ImageLabels
from woodencube.dataset.scenes.labelling import Labelling
from woodencube.dataset.scenes.moving import same_size, stood_elsewhere, turns_heading
from woodencube.dataset.scenes.solutions import Part
from woodencube.dataset.store import SAME_PX, label_name
from woodencube.geometry.errors import WoodenCubeError
from woodencube.review.catalogue import Catalogue
from woodencube.review.messages import Accept, Box, Change, ChangeLabels, Patch, scene_of
from woodencube.review.plan import pixels_in
from woodencube.review.sheets import Sheets

_SAME_FROM_ABOVE_PX = 2  # a part that was moved there is stored by way of a view, and comes back a little elsewhere


class Changing:
    """``name_now`` gives the class that the page means by a name."""

    def __init__(self, action: Action, catalogue: Catalogue, sheets: Sheets, name_now: Callable[[str], str]) -> None:
        self._action, self._catalogue, self._sheets, self._name_now = action, catalogue, sheets, name_now
        self._opened: dict[str, Labelling] = {}

    def change(self, wanted: ChangeLabels) -> int:
        """Returns how many labels were left alone, since they had changed meanwhile."""
        by_sheet, left = defaultdict[str, list[Change]](list), 0
        for change in map(self._on_an_image, wanted.changes):
            by_sheet[change.sheet].append(change)
        above = {name: self._sheets.sheet(name).labels or [] for name in by_sheet if scene_of(name)}
        self._open(by_sheet)
        for name, changes in by_sheet.items():
            held = above[name] if name in above else self._held(name).labels
            found = self._find(held, changes, _SAME_FROM_ABOVE_PX if name in above else SAME_PX)
            if (lost := len(changes) - len(found)) and not wanted.lenient:
                raise StaleRevision(f"The labels of {_title(name)} were changed in another tab or by another program.")
            left += lost
            if name in above:
                for place, change in found:
                    self._change_part(scene_of(name) or "", above[name][place], change.patch)
            elif found:
                self._change_image(name, found)
        return left

    def accept(self, wanted: Accept) -> bool:
        """Returns False, and does nothing, if the labels are not those that the person saw."""
        scene, held = scene_of(wanted.sheet), self._sheets.sheet(wanted.sheet).labels or []
        changes = [Change(sheet=wanted.sheet, was=box, patch=Patch(accepted=True)) for box in wanted.seen]
        found = self._find(held, changes, _SAME_FROM_ABOVE_PX if scene else SAME_PX)
        if wanted.accepted and not len(held) == len(found) == len(changes):
            return False
        self._open([wanted.sheet])
        for stem in self._views(scene) if scene else [wanted.sheet]:
            labels = [label.changed(accepted=wanted.accepted) for label in self._held(stem).labels]
            self._revise(stem, ImageLabels(labels, wanted.accepted))
        return True

    def delete_class(self, name: str, stems: Collection[str]) -> None:
        self._open(stems)
        for stem in stems:
            held = self._held(stem)
            self._revise(stem, ImageLabels([label for label in held.labels if label.name != name], held.reviewed))

    def _open(self, sheets: Collection[str]) -> None:
        dataset, scenes = self._action.dataset, [scene for name in sheets if (scene := scene_of(name))]
        stems = [name for name in sheets if not scene_of(name)]
        for stem in stems:
            image, record = self._catalogue.image(stem), dataset.record(stem)
            if not (record and record.image_digest and (dataset.images_dir / f"{stem}{image.suffix}").exists()):
                dataset.add_image(image, file_digest(image), stem)
        self._opened = open_images(self._action, [*stems, *(s for e in scenes for s in self._sheets.stems_of(e))])

    def _views(self, scene: str) -> list[str]:
        """Those that have labels."""
        return [stem for stem in self._sheets.stems_of(scene) if self._action.dataset.files.exists(label_name(stem))]

    def _held(self, stem: str) -> ImageLabels:
        labelled = self._action.dataset.files.exists(label_name(stem))
        return self._opened[stem].held(stem) if labelled else ImageLabels([])

    def _find(
        self, held: Sequence[Box | LabelRecord], changes: Sequence[Change], reach_px: float
    ) -> list[tuple[int, Change]]:
        """The changes whose labels are still as they were, each with its place. A new label has -1."""
        quads, free, found = np.reshape([label.quad for label in held], (-1, 4, 2)), np.ones(len(held), bool), []
        for change in changes:
            if not (was := change.was):
                found.append((-1, change))
                continue
            places = np.flatnonzero(free & (np.abs(quads - was.quad).max(axis=(1, 2)) <= reach_px)).tolist()
            named = [place for place in places if held[place].name in (was.name, self._name_now(was.name))]
            # An acceptance is of the class as well. Any other change leaves the class as it is now.
            if places := named or ([] if change.patch and change.patch.accepted else places):
                free[places[0]] = False
                found.append((places[0], change))
        return found

    def _change_image(self, stem: str, found: Sequence[tuple[int, Change]]) -> None:
        held, labelling = self._held(stem), self._opened[stem]
        labels, added, drawn = dict(enumerate(held.labels)), list[LabelRecord](), list[int]()
        for place, change in found:
            if change.patch and change.was:
                labels[place] = labels[place].changed(**self._fields(change.patch))
            elif change.patch:
                if not (change.patch.quad and change.patch.name):
                    raise WoodenCubeError("A new label needs its corners and a class.")
                added.append(LabelRecord.model_validate(self._fields(change.patch)))
            elif change.was:
                gone = labels.pop(place)
                drawn += [gone.part or 0] if labelling.solution and labelling.scene.is_drawn_by(stem, gone) else []
        self._settle(stem, [*labels.values(), *added])
        for part in drawn:  # it was there because of this label
            self._in_all_views(labelling.name or "", part, None)

    def _settle(self, stem: str, labels: list[LabelRecord]) -> None:
        """Give an image these labels. Accepting the last, or deleting the last that is not accepted, may finish it."""
        held, record = self._held(stem), self._opened[stem].records[stem]
        # Labels alone cannot show a missing object, so only an image that the annotator did whole is finished.
        whole = bool(labels and record.origin and not record.unfitted and not all(e.accepted for e in held.labels))
        self._revise(stem, ImageLabels(labels, all(label.accepted for label in labels) and (held.reviewed or whole)))

    def _revise(self, stem: str, wanted: ImageLabels, top_mm: float | None = None) -> None:
        labelling = self._opened[stem]
        if wanted != self._held(stem):
            revise(self._action, labelling, stem, wanted, partial(self._with_top, labelling, stem, top_mm))

    def _with_top(self, labelling: Labelling, stem: str, top_mm: float | None, edit: Edit) -> Edit:
        """Make a drawn label a part of its scene, unless it is a label of a part that is there."""
        if not labelling.solution or not edit.label:
            return edit
        from woodencube.cs_sam.pipeline.drawn_height import top_height_mm  # the solver is slow to import

        scene, label = labelling.scene, edit.label
        if top_mm is None and not scene.is_drawn_by(stem, label):
            standing = {part.id for part in scene.solution.parts}
            unlabelled = standing - {each.part for each in self._held(stem).labels}
            if label.part in standing or found_at([edit], [e for e in scene.places(stem) if e.part in unlabelled]):
                return edit
        views = [solved for solved in scene.found.views if solved.stem in self._catalogue.images]
        solution = scene.found.model_copy(update={"views": views})
        if not (top_mm := top_mm or top_height_mm(solution, scene.views[stem], label.quad, self._sheets.read)):
            return edit
        camera_mm = solution.view_of(scene.views[stem]).position_mm[2]
        return edit.model_copy(update={"top": float(top_mm / camera_mm), "alone": False})

    def _on_an_image(self, change: Change) -> Change:
        """A label that is drawn on a scene from above is drawn on the view that the picture has there."""
        if change.was or not (scene := scene_of(change.sheet)) or not change.patch or not change.patch.quad:
            return change
        stem, quad = self._sheets.plan(scene).in_view(np.array(change.patch.quad))
        return Change(
            sheet=stem,
            patch=Patch.model_validate(change.patch.model_dump(exclude_unset=True) | {"quad": quad.tolist()}),
        )

    def _change_part(self, scene: str, box: Box, patch: Patch | None) -> None:
        labelling = self._action.scene(scene)
        assert labelling
        part = next(each for each in labelling.scene.solution.parts if each.id == box.part)
        if patch and patch.name:
            decide_of_part(labelling, part.id, self._action.number, "name", self._name_now(patch.name), part.name)
        if patch and patch.quad:
            self._move_part(labelling, part, np.array(box.quad), np.array(patch.quad))
        if not patch or patch.accepted is not None:
            self._in_all_views(scene, part.id, patch.accepted if patch else None)

    def _in_all_views(self, scene: str, part: int, accepted: bool | None) -> None:
        """Accept a part's labels, take that back, or with None delete them."""
        labelling = self._action.scene(scene)
        assert labelling
        self._opened |= dict.fromkeys(labelling.records, labelling)
        for stem in labelling.records:
            if any(label.part == part for label in self._held(stem).labels):
                labels = [e.changed(accepted=accepted) if e.part == part else e for e in self._held(stem).labels]
                self._settle(stem, [label for label in labels if accepted is not None or label.part != part])

    def _move_part(self, labelling: Labelling, part: Part, old_px: np.ndarray, new_px: np.ndarray) -> None:
        """By way of its clearest view. A part keeps its size, so one that is resized is drawn anew."""
        solution, name = labelling.scene.solution, labelling.name or ""
        index, corners_mm = solution.parts.index(part), self._sheets.frame(name).to_mm(new_px)
        choices = []
        for solved in (each for each in solution.views if each.stem in labelling.records):
            label = next((each for each in self._held(solved.stem).labels if each.part == part.id), None)
            quad_px = pixels_in(solution, solved, corners_mm, part.top_mm)
            if label and np.isfinite(quad_px).all():
                spoke_mm = solution.view_of(solved).position_mm - part.top_centre_mm
                flaws = stood_elsewhere(solved, index), label.alone, label.difficulty
                choices.append(((*flaws, -spoke_mm[2] / np.linalg.norm(spoke_mm)), solved.stem, quad_px))
        if not choices:
            raise WoodenCubeError("No view of the scene shows that place.")
        _, stem, quad_px = min(choices, key=lambda each: each[0])
        if same_size(old_px, new_px):
            move_part(labelling, part, self._action.number, stem, quad_px, heads=turns_heading(old_px, new_px))
        else:
            self._in_all_views(name, part.id, None)
            label = LabelRecord(corners=exact_corners(quad_px), name=part.name)
            self._revise(stem, ImageLabels([*self._held(stem).labels, label]), part.top_mm)

    def _fields(self, patch: Patch) -> dict[str, object]:
        fields = patch.model_dump(exclude_unset=True, exclude={"quad"})
        fields = {name: value for name, value in fields.items() if value is not None or name in ("shape", "prompt")}
        if patch.quad:
            fields["corners"] = exact_corners(np.array(patch.quad))
        if patch.name is not None:
            fields["name"] = self._name_now(patch.name)
        if patch.reasons:
            fields["reasons"] = tuple(code_of(reason) for reason in patch.reasons if reason != Reason.UNNAMED)
        return fields


def _title(sheet: str) -> str:
    return scene_of(sheet) or sheet
