"""A scene's labels are a pure function of its solution and its edits: :func:`project`."""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path

import numpy as np
import shapely

from woodencube.dataset.labels import Corners, Label, exact_corners, is_unnamed
from woodencube.dataset.reasons import Reason
from woodencube.dataset.records import History, LabelRecord, UnfittedPlace
from woodencube.dataset.scenes.anchors import found_at, place_of
from woodencube.dataset.scenes.drawn import drawn_part
from woodencube.dataset.scenes.edits import RESETS, Edit, read_edits
from woodencube.dataset.scenes.image_labels import Decided, ImageLabels, with_edits
from woodencube.dataset.scenes.moving import first_corner, moved_to
from woodencube.dataset.scenes.projection import Projection, Tops
from woodencube.dataset.scenes.solutions import Part, SceneSolution, SolvedView, solution_name, solved_scenes
from woodencube.dataset.store import Dataset
from woodencube.geometry.boxes import canonical_quad
from woodencube.geometry.camera import View
from woodencube.geometry.errors import WoodenCubeError

SAME_SIZE_IOU = 0.6  # below it one of two fits is wrong, so a name that was given to one may not suit the other
RESIZED_DOUBT = 0.6

Edits = Mapping[str, Sequence[Edit]]
"""By the image's stem."""


def project(solution: SceneSolution, edits: Edits, history: History) -> dict[str, ImageLabels]:
    """The labels of every view, by its stem."""
    scene = EditedScene(solution, edits, history)
    return {stem: scene.labels(stem) for stem in scene.views}


def as_named_now(edits: Sequence[Edit], history: History) -> list[Edit]:
    """With the names that their classes have been given since."""
    return [
        edit.model_copy(update={"label": label})
        if edit.label and (label := history.renamed(edit.label, edit.action)) is not edit.label
        else edit
        for edit in edits
    ]


class EditedScene:
    """:func:`project`, a view at a time. ``solution`` has the parts as edited, and ``found`` as solved."""

    def __init__(self, found: SceneSolution, edits: Edits, history: History) -> None:
        self.found, self.key, self.views = found, found.key, {solved.stem: solved for solved in found.views}
        self._edits = {stem: own for stem, own in edits.items() if own and stem in self.views}
        self._history, self._cameras = history, dict[str, View]()
        self._anchors: dict[str, list[LabelRecord]] = {}
        self._found_at: dict[str, dict[Hashable, tuple[LabelRecord, float]]] = {}
        self.decided = defaultdict[Hashable, Decided](Decided)
        self._first_corners: dict[int, int] = {}
        self._ids, self._drawn = {part.id for part in found.parts}, dict[tuple[str, Hashable], Part]()
        self._add_drawn_parts()
        parts = {part.id: part for part in (*found.parts, *self._drawn.values())}
        for stem, edit, part in self.part_edits():
            parts[part] = self._apply(parts[part], stem, edit)
        self.solution = found.model_copy(update={"parts": list(parts.values())})
        if any(each.deleted for each in self.decided.values()):
            self.solution = self.solution.with_parts(
                i for i, part in enumerate(parts) if not self.decided[part].deleted
            )

    def part_edits(self) -> Iterator[tuple[str, Edit, int]]:
        """The edits that hold for a part in all its views, in order, each with its image and its part's id."""
        spreading = []
        for stem in self._edits:
            live = self._live(stem)
            cleared = _last_reset(live)
            dropped = {place_of(edit) for edit in live if edit.kind == "delete" and edit.is_drawn}
            spreading += [
                (stem, edit)
                for place, edit in enumerate(live)
                if edit.spreads and not (edit.is_drawn and (place < cleared or place_of(edit) in dropped))
            ]
        # Of the moves of one action, one in a view that shows the whole top has the last word.
        spreading.sort(key=lambda each: (each[1].action, each[1].kind == "move" and _is_whole(each[1])))
        for stem, edit in spreading:
            if isinstance(part := self._subject(stem, edit), int):
                yield stem, edit, part

    def labels(self, stem: str) -> ImageLabels:
        solved = self._edited_views[stem]
        given: dict[Hashable, LabelRecord] = {}
        moved = any(each.moved for each in self.decided.values())
        places = {label.part: label.corners for label in self.places(stem)} if moved else {}
        for label in self._headed(solved):
            record = LabelRecord.of(label, decimals=2)
            place = places.get(label.part, record.corners)
            given[label.part] = record if place == record.corners else record.changed(place=place)
        given |= {stray.corners: stray for stray in solved.strays}
        edits = as_named_now(self._live(stem), self._history)
        edited = with_edits(given, edits, lambda edit: self._subject(stem, edit), self.decided)
        unfitted = self._projection.unfitted(solved) + self._lost_places(stem, edited.labels)
        return ImageLabels(edited.labels, edited.reviewed, unfitted)

    def anchors(self, stem: str) -> list[LabelRecord]:
        """Where the solver has its parts in a view, dismissed ones included."""
        if stem not in self._anchors:
            self._anchors[stem] = _anchors_in(self._found_projection.tops(self.views[stem]), self.found.parts)
        return self._anchors[stem]

    def places(self, stem: str) -> list[LabelRecord]:
        """The :meth:`anchors`, and where a person has drawn parts."""
        if not self._drawn:
            return self.anchors(stem)
        tops = self._drawn_projection.tops(self.views[stem].model_copy(update={"outliers": {}}))
        return [*self.anchors(stem), *_anchors_in(tops, list(self._drawn.values()))]

    def anchor(self, part: int, stems: Sequence[str] | None = None) -> tuple[str, LabelRecord] | None:
        """A view to anchor an edit of this part in, with the solver's label there. A whole top is preferred."""
        best = None
        for stem in self.views if stems is None else stems:
            for label in self.places(stem):
                if label.part == part and not label.difficulty:
                    return stem, label
                best = best or ((stem, label) if label.part == part else None)
        return best

    def is_drawn_by(self, stem: str, label: LabelRecord) -> bool:
        """Whether a part is there because a person drew this label."""
        return (stem, label.key) in self._drawn

    def _add_drawn_parts(self) -> None:
        """Those that the solver has not found since. A part that had been deleted there is another."""
        shaping: dict[tuple[str, Hashable], Edit] = {}
        for stem in self._edits:
            live = self._live(stem)
            shaping |= {(stem, place_of(e)): e for e in live[_last_reset(live) + 1 :] if e.top is not None}
        if not shaping:
            return
        deleted = {part: edit.action for _, edit, part in self.part_edits() if edit.kind == "delete"}
        for (stem, key), edit in shaping.items():
            there = None if edit.solution == self.key else self._subject(stem, edit)
            if isinstance(there, int) and not 0 < deleted.get(there, 0) <= edit.action:
                continue
            (named,) = as_named_now([edit], self._history)
            part = drawn_part(named, self._camera(stem), self.found.parts)
            if part and part.id not in self._ids:
                self._drawn[stem, key], self.decided[part.id].drawn = part, True
        self._ids |= {part.id for part in self._drawn.values()}
        self._found_at = {}

    def _headed(self, solved: SolvedView) -> list[Label]:
        """The projected labels. Those whose heading a person has given start from that corner."""
        labels = self._projection.labels(solved)
        if not self._first_corners:
            return labels
        tops = self._projection.tops(solved)
        quads_px = {self.solution.parts[index].id: quad for index, quad in zip(tops.parts, tops.quads_px, strict=True)}
        for place, label in enumerate(labels):
            if label.part is not None and label.part in self._first_corners:
                first_px = quads_px[label.part][self._first_corners[label.part]]
                first = np.linalg.norm(label.quad - first_px, axis=1).argmin()
                labels[place] = replace(label, quad=np.roll(label.quad, -first, axis=0))
        return labels

    @cached_property
    def _drawn_projection(self) -> Projection:
        return Projection(self.found.model_copy(update={"parts": list(self._drawn.values())}))

    @cached_property
    def _found_projection(self) -> Projection:
        return Projection(self.found)

    @cached_property
    def _projection(self) -> Projection:
        return Projection(self.solution)

    @cached_property
    def _edited_views(self) -> dict[str, SolvedView]:
        return {solved.stem: solved for solved in self.solution.views}

    def _camera(self, stem: str) -> View:
        if stem not in self._cameras:
            self._cameras[stem] = self.found.view_of(self.views[stem])
        return self._cameras[stem]

    def _live(self, stem: str) -> list[Edit]:
        """Those that were made on the image as the solver saw it."""
        return [edit for edit in self._edits.get(stem, ()) if edit.image_digest == self.views[stem].image_digest]

    def _subject(self, stem: str, edit: Edit) -> Hashable:
        """A part's id, or else the corners of a stray label, a drawn label's key, or a place where nothing is found."""
        assert edit.label
        if drawn := self._drawn.get((stem, edit.label.key)):
            return drawn.id
        if self._knows(edit):
            return edit.label.anchor if edit.label.part is None else edit.label.part
        if not (found := self._looked_up(stem).get(place_of(edit))):
            return place_of(edit)
        return found[0].corners if found[0].part is None else found[0].part

    def _knows(self, edit: Edit) -> bool:
        part = edit.label.part if edit.label else None
        return edit.solution == self.key and not edit.is_drawn and (part is None or part in self._ids)

    def _looked_up(self, stem: str) -> dict[Hashable, tuple[LabelRecord, float]]:
        if stem not in self._found_at:
            edits = [edit for edit in self._live(stem) if edit.label and not self._knows(edit)]
            edits = [edit for edit in edits if (stem, place_of(edit)) not in self._drawn]
            self._found_at[stem] = found_at(edits, [*self.places(stem), *self.views[stem].strays])
        return self._found_at[stem]

    def _apply(self, part: Part, stem: str, edit: Edit) -> Part:
        label, decided, changes = edit.label, self.decided[part.id], dict[str, object]()
        assert label
        label = self._history.renamed(label, edit.action)
        if edit.kind == "move":
            if moved := moved_to(part, self._camera(stem), label.quad):
                part, decided.moved, changes = moved, edit.action, {"pose_doubts": {}} if edit.top is None else {}
        elif edit.kind == "delete":
            decided.deleted = edit.action
        elif edit.kind == "dismiss":
            changes = {"dismissed": True, "name": label.name}
        elif edit.kind == "name-group":  # a doubt whether the part belongs to the group still holds
            changes = {"name": label.name, "dismissed": False}
        elif edit.kind == "name" or not is_unnamed(label.name):
            decided.named, changes = edit.action, {"name": label.name, "dismissed": False, "name_doubts": {}}
        if edit.heads or (decided.drawn and edit.top is not None):
            self._first_corners[part.id] = first_corner(part, self._camera(stem), label.quad)
        looked_up = "name" in changes and not (self._knows(edit) or edit.is_drawn)
        if looked_up and self._looked_up(stem)[place_of(edit)][1] < SAME_SIZE_IOU:
            changes["name_doubts"] = {Reason.RESIZED: RESIZED_DOUBT}
        decided.dismissed = (part := part.model_copy(update=changes)).dismissed
        return part

    def _lost_places(self, stem: str, labels: Sequence[LabelRecord]) -> list[UnfittedPlace]:
        """Where a person named a part that is no longer found, or drew one on an image that has been replaced."""
        digest, lost = self.views[stem].image_digest, dict[Hashable, Corners]()
        for edit in self._edits.get(stem, ()):
            if not edit.label:
                continue
            if edit.kind in ("delete", "dismiss"):
                lost.pop(place_of(edit), None)
            elif edit.image_digest != digest:
                lost |= {place_of(edit): edit.label.corners} if edit.is_drawn else {}
            elif edit.kind in ("name", "name-group") and not isinstance(self._subject(stem, edit), int):
                lost[place_of(edit)] = edit.label.corners
        places = []
        for quad in np.reshape(list(lost.values()), (-1, 4, 2)):
            x_px, y_px = centre_px = quad.mean(axis=0).round(1)
            if not any(shapely.contains_xy(shapely.Polygon(label.quad), x_px, y_px) for label in labels):
                radius_px = np.linalg.norm(quad - centre_px, axis=1).max().round(1)
                places.append(UnfittedPlace(x_px=x_px, y_px=y_px, radius_px=radius_px))
        return places


def _anchors_in(tops: Tops, parts: Sequence[Part]) -> list[LabelRecord]:
    quads_px = canonical_quad(tops.quads_px).round(2)
    return [
        LabelRecord(corners=exact_corners(quad), name=parts[index].name, difficulty=int(hard), part=parts[index].id)
        for index, quad, hard in zip(tops.parts, quads_px, tops.difficult, strict=True)
    ]


def _last_reset(edits: Sequence[Edit]) -> int:
    return max((place for place, edit in enumerate(edits) if edit.kind in RESETS), default=-1)


def _is_whole(edit: Edit) -> bool:
    return bool(edit.label and not edit.label.difficulty)


def read_scene(dataset: Dataset, name: str) -> EditedScene:
    if not (found := dataset.files.load(SceneSolution, solution_name(name))):
        raise WoodenCubeError(f"{dataset.root} has no solved scene {name!r}.")
    return EditedScene(found, edits_of(dataset, found), dataset.history())


def edits_of(dataset: Dataset, solution: SceneSolution) -> dict[str, list[Edit]]:
    return {solved.stem: own for solved in solution.views if (own := read_edits(dataset.files, solved.stem))}


def each_solution(root: Path) -> Iterator[tuple[str, SceneSolution]]:
    """A dataset's solved scenes with their names, each with its parts as a person's edits leave them."""
    dataset = Dataset(root)
    with dataset.reading():
        for name in solved_scenes(root):
            yield name, read_scene(dataset, name).solution


def read_solutions(root: Path) -> dict[str, SceneSolution]:
    return dict(each_solution(root))
