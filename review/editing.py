"""A person's edits, from one label to a whole class, carried into the dataset and its scenes."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from itertools import compress

import numpy as np

from woodencube.dataset import Label
from woodencube.dataset.corrections import StaleRevision, save_reviews
from woodencube.dataset.exchange.formats.sheets import class_name
from woodencube.dataset.files import file_digest
from woodencube.dataset.labels import is_unnamed
from woodencube.dataset.records import CLASS_ORDER, ClassOrder
from woodencube.dataset.renaming import rename_classes
from woodencube.dataset.scenes.edited import read_scene
from woodencube.dataset.scenes.projection import Projection
from woodencube.dataset.scenes.solutions import solved_scenes
from woodencube.dataset.scenes.unfitted import findings_of
from woodencube.dataset.store import SAME_PX, Review
from woodencube.geometry.boxes import canonical_quad
from woodencube.review.catalogue import Catalogue
from woodencube.review.messages import Box, Place, Sheet, Tile, Verdict

_FIRST_CLASS = "object"  # the page's name for a label drawn before any class; it must not keep a number key


class Editor:
    def __init__(self, catalogue: Catalogue) -> None:
        self._catalogue, self._dataset = catalogue, catalogue.dataset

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
        with self._changing() as changed:
            held = self._dataset.review(stem)
            if held.revision == sheet.revision:
                changed |= self._write({stem: Review(labels, accepted, sheet.reviewed)})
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
        with self._changing() as changed:
            reviews, done = {}, {}
            for (stem, revision), indices in wanted.items():
                held = self._dataset.review(stem)
                if held.revision != revision or held.labels is None or max(indices) >= len(held.labels):
                    continue
                labels = [replace(e, name=name) if name and i in indices else e for i, e in enumerate(held.labels)]
                accepted, reviewed = list(held.accepted), held.reviewed
                if verdict.accepted is not None:
                    accepted = [verdict.accepted if i in indices else each for i, each in enumerate(accepted)]
                    # Crops cannot show a missing object, so only an image that the annotator did whole is finished.
                    record = self._dataset.record(stem)
                    reviewed = all(accepted) and (reviewed or bool(record and record.origin and not held.unfitted))
                kept = [not (verdict.deleted and i in indices) for i in range(len(labels))]
                reviews[stem] = Review([*compress(labels, kept)], [*compress(accepted, kept)], reviewed)
                done[stem] = indices
            changed |= self._write(reviews)
            revisions = {stem: self._dataset.review(stem).revision for stem in done}
        return [Place(stem=stem, index=i, revision=revisions[stem]) for stem, each in done.items() for i in each]

    def classes(self) -> dict[str, int]:
        """The number of labels of each class, in the order of the number keys."""
        counts = self._catalogue.class_counts()
        found = sorted(counts, key=lambda name: (is_unnamed(name) and len(name), name))
        return {name: counts[name] for name in [*self._class_order(), *found]}

    def add_class(self, name: str) -> None:
        with self._changing():
            self._keep_order([*(each for each in self.classes() if each != _FIRST_CLASS), class_name(name)])

    def rename_class(self, old: str, new: str) -> None:
        """In every scene and image, or in none. If ``new`` is a class already, the two are merged."""
        new = class_name(new)
        self._catalogue.scan()
        with self._changing() as changed:
            order = list(self.classes())
            changed |= rename_classes(self._dataset, {old: new}, unused=self._class_order()).stems
            self._keep_order([new if name == old else name for name in order if name != old or new not in order])

    def scene_names(self) -> list[str]:
        return solved_scenes(self._dataset.root)

    def scene(self, name: str) -> tuple[list[list[Tile]], list[str]]:
        """Each part's labels across the views, and the scene's findings."""
        if name not in self.scene_names():
            return [], []
        solution, parts = read_scene(self._dataset, name).solution, defaultdict(list)
        projection, indices = Projection(solution), {part.id: index for index, part in enumerate(solution.parts)}
        # From this corner, a part's long side comes first when going clockwise on the screen.
        starts = np.array([part.size_mm[0] > part.size_mm[1] for part in solution.parts], int)
        for solved in solution.views:
            tops = projection.tops(solved)
            corners_px = tops.quads_px[np.arange(len(tops.parts)), starts[tops.parts]]
            first_corners = dict(zip(tops.parts.tolist(), corners_px, strict=True))
            for tile in self._tiles_in(solved.stem) if solved.stem in self._catalogue.images else ():
                if tile.label.part is None or (index := indices.get(tile.label.part)) is None:
                    continue
                if index in first_corners:
                    gaps_px = np.linalg.norm(canonical_quad(tile.label.quad) - first_corners[index], axis=1)
                    tile.turns = int(gaps_px.argmin())
                parts[index].append(tile)
        return [parts[index] for index in sorted(parts)], findings_of(solution)

    def _tiles_in(self, stem: str) -> list[Tile]:
        sheet = self.sheet(stem)
        return [Tile(stem=stem, index=i, revision=sheet.revision, label=b) for i, b in enumerate(sheet.labels or ())]

    @contextmanager
    def _changing(self) -> Iterator[set[str]]:
        """A transaction. The queue then follows the images whose stems were put in the set."""
        with self._dataset.transaction():
            yield (changed := set[str]())
        for stem in changed & self._catalogue.images.keys():
            self._catalogue.note(stem)

    def _write(self, reviews: dict[str, Review]) -> set[str]:
        dataset = self._dataset
        for stem in reviews:
            record, image = dataset.record(stem), self._catalogue.image(stem)
            if not (record and record.image_digest and (dataset.images_dir / image.name).exists()):
                dataset.add_image(image, file_digest(image))
        current = {stem: replace(each, revision=dataset.review(stem).revision) for stem, each in reviews.items()}
        return save_reviews(dataset, current) | reviews.keys()

    def _class_order(self) -> tuple[str, ...]:
        return order.names if (order := self._dataset.files.load(ClassOrder, CLASS_ORDER)) else ()

    def _keep_order(self, names: list[str]) -> None:
        order = ClassOrder(names=tuple(name for name in dict.fromkeys(names) if not is_unnamed(name)))
        self._dataset.files.write(CLASS_ORDER, order)


def _alike(some: Sequence[Label] | None, others: Sequence[Label] | None) -> bool:
    if some is None or others is None:
        return some is others
    return len(some) == len(others) and all(
        (a.name, a.difficulty) == (b.name, b.difficulty) and np.abs(a.quad - b.quad).max() <= SAME_PX
        for a, b in zip(some, others, strict=True)
    )
