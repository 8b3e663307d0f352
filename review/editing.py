"""A person's edits, from one label to a whole class, carried into the dataset and its scenes."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from itertools import compress

import numpy as np

from woodencube.dataset import Label
from woodencube.dataset.corrections import correct_cube, finish_correction, moved_to, naming
from woodencube.dataset.exchange.formats.sheets import class_name
from woodencube.dataset.files import file_digest
from woodencube.dataset.records import Versioned
from woodencube.dataset.scenes.projection import Projection
from woodencube.dataset.scenes.solutions import (
    SceneSolution,
    SolvedView,
    is_unnamed,
    read_solutions,
    solution_path,
    solved_scenes,
)
from woodencube.dataset.scenes.unfitted import findings_of
from woodencube.dataset.store import Review, StaleRevision
from woodencube.geometry.arrays import Floats
from woodencube.geometry.boxes import canonical_quad
from woodencube.review.catalogue import Catalogue
from woodencube.review.messages import Box, Place, Sheet, Tile, Verdict

_SAME_PX = 0.011
_SAME_SIDE_PX, _SAME_SIDE_SHARE = 1.0, 0.01  # a side that changes by more than both was resized, and not just moved
_FIRST_CLASS = "object"  # the page's name for a label drawn before any class; it must not keep a number key


class ClassOrder(Versioned):
    """``meta/.classes.json``: the classes in the order of their number keys, including those not used yet."""

    names: tuple[str, ...] = ()


class Editor:
    def __init__(self, catalogue: Catalogue) -> None:
        self._catalogue, self._dataset = catalogue, catalogue.dataset
        self._classes_path = self._dataset.root / "meta" / ".classes.json"
        self._scene_of: dict[str, str] = {}
        finish_correction(self._dataset)

    def sheet(self, stem: str) -> Sheet:
        self._catalogue.image(stem)
        review = self._dataset.review(stem)
        boxes = None if review.labels is None else list(map(Box.of, review.labels, review.accepted))
        return Sheet(labels=boxes, reviewed=review.reviewed, revision=review.revision, unfitted=review.unfitted)

    def save(self, stem: str, sheet: Sheet) -> Sheet:
        """Store an image's labels. A part that was renamed or moved is corrected in all the views of its scene."""
        self._catalogue.image(stem)
        labels = None if sheet.labels is None else [box.label() for box in sheet.labels]
        accepted = [box.accepted for box in sheet.labels or ()]
        with self._dataset.lock:
            held = self._dataset.review(stem)
            if held.revision == sheet.revision:
                self._write(stem, Review(labels, accepted, sheet.reviewed), held)
            elif not (_alike(held.labels, labels) and (held.accepted, held.reviewed) == (accepted, sheet.reviewed)):
                raise StaleRevision(f"The labels of {stem} were changed in another tab or by another program.")
            return self.sheet(stem)

    def tiles(self, name: str, most: int, *, waiting: bool) -> tuple[list[Tile], int]:
        """A class's labels that wait, or that are accepted, from the worst images; and how many there are in all."""
        tiles, total, mark = list[Tile](), 0, "1" if waiting else "0"
        for stem in self._catalogue.queue(name=name):
            summary = self._catalogue.summaries[stem]
            found = sum(pair == (name, mark) for pair in zip(summary.names, summary.waiting, strict=True))
            total += found
            if found and len(tiles) < most:
                tiles += [t for t in self._tiles_in(stem) if t.label.name == name and t.label.accepted != waiting]
        return sorted(tiles, key=lambda tile: -tile.label.doubt)[:most], total

    def judge(self, verdict: Verdict) -> list[Place]:
        """Returns the places that were done, at their new revisions. Those that changed meanwhile are left alone."""
        name = None if verdict.name is None else class_name(verdict.name)
        wanted: dict[tuple[str, str], set[int]] = defaultdict(set)
        for place in verdict.places:
            self._catalogue.image(place.stem)
            wanted[place.stem, place.revision].add(place.index)
        with self._dataset.lock:
            # All are checked first, since naming a part changes the revisions of its other views.
            seen = {stem: self._dataset.review(stem) for stem, _ in wanted}
            done = {stem: each for (stem, revision), each in wanted.items() if seen[stem].revision == revision}
            for stem, indices in list(done.items()):
                held = self._dataset.review(stem)
                if held.labels is None or not max(indices) < len(held.labels) == len(seen[stem].accepted):
                    del done[stem]
                    continue
                labels = [replace(e, name=name) if name and i in indices else e for i, e in enumerate(held.labels)]
                accepted, reviewed = list(held.accepted), held.reviewed
                if verdict.accepted is not None:
                    accepted = [verdict.accepted if i in indices else each for i, each in enumerate(accepted)]
                    # Crops cannot show a missing object, so only an image that the annotator did whole is finished.
                    record = self._dataset.record(stem)
                    reviewed = all(accepted) and (reviewed or bool(record and record.origin and not held.unfitted))
                kept = [not (verdict.deleted and i in indices) for i in range(len(labels))]
                self._write(stem, Review([*compress(labels, kept)], [*compress(accepted, kept)], reviewed), held)
            revisions = {stem: self._dataset.review(stem).revision for stem in done}
        return [Place(stem=stem, index=i, revision=revisions[stem]) for stem, each in done.items() for i in each]

    def classes(self) -> dict[str, int]:
        """The number of labels of each class, in the order of the number keys."""
        counts = self._catalogue.class_counts()
        found = sorted(counts, key=lambda name: (is_unnamed(name) and len(name), name))
        return {name: counts[name] for name in [*self._class_order(), *found]}

    def add_class(self, name: str) -> None:
        with self._dataset.lock:
            self._keep_order([*(each for each in self.classes() if each != _FIRST_CLASS), class_name(name)])

    def rename_class(self, old: str, new: str) -> None:
        """In every scene and image. If ``new`` is a class already, the two are merged."""
        new = class_name(new)
        with self._dataset.lock:
            self._catalogue.scan()
            order = list(self.classes())
            if any(part.name == old for scene in read_solutions(self._dataset.root).values() for part in scene.parts):
                with naming(self._dataset, {old: new}):
                    self._catalogue.scan()
            for stem in self._catalogue.queue(name=old):
                held = self._dataset.review(stem)
                labels = [replace(label, name=new) if label.name == old else label for label in held.labels or ()]
                self._write(stem, replace(held, labels=labels), held)
            self._keep_order([new if name == old else name for name in order if name != old or new not in order])

    def scene_names(self) -> list[str]:
        return solved_scenes(self._dataset.root)

    def scene(self, name: str) -> tuple[list[list[Tile]], list[str]]:
        """Each part's labels across the views, and the scene's findings."""
        if name not in self.scene_names():
            return [], []
        solution, parts = SceneSolution.load(solution_path(self._dataset.root, name)), defaultdict(list)
        projection = Projection(solution)
        # From this corner, a part's long side comes first when going clockwise on the screen.
        starts = np.array([part.size_mm[0] > part.size_mm[1] for part in solution.parts], int)
        for solved in solution.views:
            tops = projection.tops(solved)
            corners_px = tops.quads_px[np.arange(len(tops.parts)), starts[tops.parts]]
            first_corners = dict(zip(tops.parts.tolist(), corners_px, strict=True))
            for tile in self._tiles_in(solved.stem) if solved.stem in self._catalogue.images else ():
                if (index := tile.label.cube) is None or index >= len(solution.parts):
                    continue
                if index in first_corners:
                    gaps_px = np.linalg.norm(canonical_quad(tile.label.quad) - first_corners[index], axis=1)
                    tile.turns = int(gaps_px.argmin())
                parts[index].append(tile)
        return [parts[index] for index in sorted(parts)], findings_of(solution)

    def _tiles_in(self, stem: str) -> list[Tile]:
        sheet = self.sheet(stem)
        return [Tile(stem=stem, index=i, revision=sheet.revision, label=b) for i, b in enumerate(sheet.labels or ())]

    def _write(self, stem: str, wanted: Review, held: Review) -> None:
        record, image = self._dataset.record(stem), self._catalogue.image(stem)
        if not (record and record.image_digest and (self._dataset.images_dir / image.name).exists()):
            self._dataset.add_image(image, file_digest(image))
        labels, touched = list(wanted.labels or ()), {stem}
        before = {label.cube: label for label in held.labels or () if label.cube is not None}
        for index, label in enumerate(labels):
            if label.cube not in before or _alike([label], [before[label.cube]]):
                continue
            assert label.cube is not None
            scene, old = self._scene(stem), before[label.cube]
            moved = np.abs(label.quad - old.quad).max() > _SAME_PX
            if not scene or label.difficulty != old.difficulty or (moved and not _can_follow(*scene[1:], old, label)):
                labels[index] = replace(label, cube=None)  # it stands in this view alone
                continue
            name, quad = label.name if label.name != old.name else None, label.quad if moved else None
            touched.update(correct_cube(self._dataset, scene[0], label.cube, name=name, seen_in=stem, quad=quad))
            projected = (each for each in self._dataset.labels(stem) or () if each.cube == label.cube)
            labels[index] = next(projected, replace(label, cube=None))
        revision = self._dataset.review(stem).revision if len(touched) > 1 or before else held.revision
        final = None if wanted.labels is None else labels
        self._dataset.write_review(stem, replace(wanted, labels=final, revision=revision))
        for each in touched & self._catalogue.images.keys():
            self._catalogue.note(each)

    def _scene(self, stem: str) -> tuple[str, SceneSolution, SolvedView] | None:
        """An image's solved scene, with its name, and the image's view in it."""
        known = self._scene_of.get(stem)
        for name in sorted(self.scene_names(), key=lambda name: (name != known, not stem.startswith(name))):
            solution = SceneSolution.load(solution_path(self._dataset.root, name))
            self._scene_of |= dict.fromkeys(stems := [solved.stem for solved in solution.views], name)
            if stem in stems:
                return name, solution, solution.views[stems.index(stem)]
        return None

    def _class_order(self) -> tuple[str, ...]:
        return ClassOrder.load(self._classes_path).names if self._classes_path.exists() else ()

    def _keep_order(self, names: list[str]) -> None:
        ClassOrder(names=tuple(name for name in dict.fromkeys(names) if not is_unnamed(name))).save(self._classes_path)


def _can_follow(solution: SceneSolution, solved: SolvedView, old: Label, new: Label) -> bool:
    """Whether a part can be moved to where its label was. It keeps its size, so a resized label would snap back."""
    if new.cube is None or new.cube in solved.outliers or new.cube >= len(solution.parts):
        return False
    view = solution.view_of(solved)
    if not (moved := moved_to(solution.parts[new.cube], view, new.quad)):
        return False
    # A drag keeps the label's size in the image, and an undo restores the size that perspective gives it there.
    projected = view.project(np.insert(moved.rectangle_mm, 2, moved.top_mm, axis=1))
    return _same_size(new.quad, old.quad) or _same_size(new.quad, projected)


def _same_size(a_px: Floats, b_px: Floats) -> bool:
    sides_px = [np.sort(np.linalg.norm(quad - np.roll(quad, 1, axis=0), axis=1)) for quad in (a_px, b_px)]
    return bool((np.abs(sides_px[0] - sides_px[1]) <= np.maximum(_SAME_SIDE_SHARE * sides_px[1], _SAME_SIDE_PX)).all())


def _alike(some: Sequence[Label] | None, others: Sequence[Label] | None) -> bool:
    if some is None or others is None:
        return some is others
    return len(some) == len(others) and all(
        (a.name, a.difficulty) == (b.name, b.difficulty) and np.abs(a.quad - b.quad).max() <= _SAME_PX
        for a, b in zip(some, others, strict=True)
    )
