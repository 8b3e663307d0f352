"""Bringing one dataset into another, with its images, poses, solutions, edits, classes and splits."""

import filecmp
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from woodencube.dataset.carried_headings import give_headings, stated_by_target_alone, stated_headings
from woodencube.dataset.exchange.data_sheet import is_export
from woodencube.dataset.exchange.renumbering import Renumbering
from woodencube.dataset.folders import image_key, numbered, stem_key
from woodencube.dataset.labels import group_number, is_unnamed
from woodencube.dataset.records import CLASS_ORDER, HEADINGS, ClassOrder
from woodencube.dataset.scenes.action import Action
from woodencube.dataset.scenes.edits import read_edits, write_edits
from woodencube.dataset.scenes.recorded import SceneRecord, read_scenes
from woodencube.dataset.scenes.solutions import SceneSolution, solution_name, solved_scenes
from woodencube.dataset.splits import SplitsRecord
from woodencube.dataset.store import HISTORY, Dataset, Review, label_name, record_name
from woodencube.geometry.errors import WoodenCubeError, refuse, some


@dataclass
class Joined:
    """``stems``, ``scenes`` and ``groups`` give the new name of each that was added, by its name in the source."""

    stems: dict[str, str] = field(default_factory=dict)
    scenes: dict[str, str] = field(default_factory=dict)
    groups: dict[str, str] = field(default_factory=dict)
    present: list[str] = field(default_factory=list)
    """The images that the target had already, with the same labels."""
    differing: list[str] = field(default_factory=list)
    """Those that it had with other labels."""


def is_own_dataset(folder: Path) -> bool:
    """Whether a folder holds more than DOTA can, because woodencube wrote it."""
    own = ("meta",) if is_export(folder) else ("meta", "scenes")
    return any(any((folder / name).glob("[!.]*.json")) for name in own) and any(
        (folder / name).is_dir() for name in ("images", "labelTxt")
    )


def join_dataset(source: Dataset, target: Dataset, *, both_versions: bool = True) -> Joined:
    """All of the source is added, or none of it, and the source is not changed. A name that is taken gets a number.

    An image that both have, with different labels, is added beside the target's if ``both_versions`` is set.
    """
    if source.root.resolve() == target.root.resolve():
        raise WoodenCubeError(f"{source.root} cannot be joined to itself; choose another --out.")
    with source.reading(), source.files.draft():
        images, label_files = source.images(), source.label_files()
        refuse(images.clash_messages() + label_files.clash_messages())
        if not images.files and not label_files.files:
            raise WoodenCubeError(f"{source.root} is not a dataset: it has nothing in images/ or labelTxt/.")
        labelled = {stem_key(stem): stem for stem in source.labelled_stems()}
        _bring_up_to_date(source, list(labelled.values()))
        with target.transaction():
            give_headings(target, stated_headings(source.root))
            return _Join(source, target, images.files, labelled, both_versions).run()


def _bring_up_to_date(source: Dataset, labelled: list[str]) -> None:
    action, faults = Action(source), []
    for stem in labelled:
        try:
            source.file_labels(stem)
        except WoodenCubeError as error:
            faults.append(str(error))
    refuse(faults)
    views = set[str]()
    for name in solved_scenes(source.root):
        views |= scene.records.keys() if (scene := action.scene(name)) else set()
        action.store()
    for stem in labelled:
        if stem not in views and source.files.exists(record_name(stem)):
            action.of(stem)
            action.store()


class _Join:
    def __init__(
        self, source: Dataset, target: Dataset, images: dict[str, Path], labelled: dict[str, str], both_versions: bool
    ) -> None:
        self._source, self._target, self._images, self._both_versions = source, target, images, both_versions
        self._stems = labelled | {key: path.stem for key, path in images.items()}
        self._labelled, self._held_images = labelled, target.images().files
        self._held = {key: path.stem for key, path in (target.label_files().files | self._held_images).items()}
        self._held_scenes = read_scenes(target.root / "scenes")
        self._owners = {e.key: name for name, scene in self._held_scenes.items() for e in scene.frames}
        self._taken = {*self._held, *self._owners}
        solutions = (target.files.load(SceneSolution, solution_name(name)) for name in solved_scenes(target.root))
        groups = [group_number(part.name) for solution in solutions if solution for part in solution.parts]
        self._done, history = Joined(), target.history()
        self._new = Renumbering(source.history(), history.last_action, max([history.last_group, *groups]))

    def run(self) -> Joined:
        scenes, left = read_scenes(self._source.root / "scenes"), dict(self._stems)
        for name, scene in scenes.items():
            keys = [key for frame in scene.frames if left.pop(key := frame.key, None)]
            if (stems := self._place(keys, posed=True)) is not None:
                self._add_scene(name, scene, stems)
        for key in left:
            self._place([key], posed=False)
        if self._done.stems:
            self._refuse_other_headings()
            self._add_lists()
        self._done.groups = self._new.groups
        return self._done

    def _place(self, keys: Sequence[str], *, posed: bool) -> dict[str, str] | None:
        """Add the images of one scene, or one image. Returns their new stems by key, or None if they are not added."""
        twins, stems = {key: list(self._twins(key)) for key in keys}, [self._stems[key] for key in keys]
        if keys and all(any(self._covers(twin, key) for twin in twins[key]) for key in keys):
            self._done.present += stems
            return None
        if not (bare := self._are_bare([each[0] for each in twins.values() if each], posed)):
            self._done.differing += stems
            if not self._both_versions:
                return None
        placed = {key: twins[key][0] if bare and twins[key] else self._free_stem(self._stems[key]) for key in keys}
        for key, stem in placed.items():
            self._add_image(key, stem)
        return placed

    def _twins(self, key: str) -> Iterator[str]:
        """The target's stems under which it has this image. Labels without an image go by their name alone."""
        for stem in numbered(self._stems[key]):
            if not (held := self._held.get(stem_key(stem))):
                return
            own, other = self._images.get(key), self._held_images.get(stem_key(stem))
            if filecmp.cmp(own, other, shallow=False) if own and other else not (own or other):
                yield held

    def _covers(self, twin: str, key: str) -> bool:
        """Whether the target's image has all that the source's has."""
        own, other = self._source.review(self._labelled.get(key, self._stems[key])), self._target.review(twin)
        accepted = all(b or not a for a, b in zip(own.accepted, other.accepted, strict=False))
        return own.labels is None or (_lines(own) == _lines(other) and accepted and own.reviewed <= other.reviewed)

    def _are_bare(self, twins: list[str], posed: bool) -> bool:
        """Whether the target loses nothing if these get the source's labels, and its scene for theirs if ``posed``."""
        keys, files = set(map(stem_key, twins)), self._target.files
        scenes = {self._owners[key] for key in keys if key in self._owners}
        others = {frame.key for name in scenes for frame in self._held_scenes[name].frames} - keys
        work = [*map(label_name, twins), *map(solution_name, scenes)]
        return not any(map(files.exists, work)) and not (posed and any(key in self._held for key in others))

    def _free_stem(self, stem: str) -> str:
        free = next(
            e
            for e in numbered(stem)
            if stem_key(e) not in self._taken and (e == stem or stem_key(e) not in self._stems)
        )
        self._taken.add(stem_key(free))
        return free

    def _add_image(self, key: str, stem: str) -> None:
        source, files, old = self._source, self._target.files, self._stems[key]
        self._done.stems[old] = stem
        if (image := self._images.get(key)) and stem_key(stem) not in self._held_images:
            files.write(f"images/{stem}{image.suffix}", image)
        old = self._labelled.get(key, old)
        if (content := source.files.read(label_name(old))) is not None:
            files.write(label_name(stem), self._new.label_file(content, source.labels_dir, old))
        record = source.record(old)
        files.write(record_name(stem), record and self._new.record(record, stem))
        write_edits(files, stem, self._new.edits(read_edits(source.files, old)))

    def _add_scene(self, name: str, scene: SceneRecord, stems: dict[str, str]) -> None:
        files, taken = (
            self._target.files,
            {stem_key(each) for each in [*self._held_scenes, *self._done.scenes.values()]},
        )
        same = (self._owners[key] for stem in stems.values() if (key := stem_key(stem)) in self._owners)
        new_name = next(same, None) or next(each for each in numbered(name) if stem_key(each) not in taken)
        self._done.scenes[name] = new_name
        absent = (frame.image for frame in scene.frames if frame.key not in stems)
        stems = stems | {image_key(image): self._free_stem(Path(image).stem) for image in absent}

        def image(old: str) -> str:
            return stems.get(image_key(old), Path(old).stem) + Path(old).suffix

        frames = [frame.model_copy(update={"image": image(frame.image)}) for frame in scene.frames]
        files.write(f"scenes/{new_name}.json", scene.model_copy(update={"frames": frames}))
        if solution := self._source.files.load(SceneSolution, solution_name(name)):
            files.write(solution_name(new_name), self._new.solution(solution, image))
        for stem in stems.values():
            if (record := self._target.record(stem)) and record.scene == name != new_name:
                files.write(record_name(stem), record.model_copy(update={"scene": new_name}))

    def _refuse_other_headings(self) -> None:
        source, target = self._source, self._target
        names = (label.name for stem in self._done.stems.values() for label in target.file_labels(stem) or ())
        if unsure := stated_by_target_alone(target, source.root, names):
            raise WoodenCubeError(
                f"{target.root / HEADINGS} states a heading for {some(unsure)}, and {source.root} does not, so it was "
                "not joined. If its labels start from the same corners, give it that file too; or else delete the file."
            )

    def _add_lists(self) -> None:
        source, target, stems = self._source, self._target, self._done.stems
        target.files.write(HISTORY, self._new.history(target.history()))
        orders = [order for each in (target, source) if (order := each.files.load(ClassOrder, CLASS_ORDER))]
        if orders:
            names = dict.fromkeys(name for order in orders for name in order.names)
            target.files.write(CLASS_ORDER, ClassOrder(names=tuple(names)))
        own, splits = SplitsRecord.of(source.root), SplitsRecord.of(target.root)
        if own.splits or own.groups:
            groups = {group: stems.get(group) or self._free_stem(group) for group in sorted(set(own.groups.values()))}
            splits.splits = {stems[stem]: split for stem, split in own.splits.items() if stem in stems} | splits.splits
            splits.groups |= {stems[stem]: groups[group] for stem, group in own.groups.items() if stem in stems}
            origins = {stems[stem]: digest for stem, digest in (own.origins or {}).items() if stem in stems}
            splits.origins = (splits.origins or {}) | origins or None
            target.files.write("splits.json", splits)
        for path in sorted((source.root / "calibrations").glob("[!.]*.json")):
            if not target.files.exists(name := f"calibrations/{path.name}"):
                target.files.write(name, path)


def _lines(review: Review) -> object:
    """Without the numbers of placeholders, which a join changes."""
    return review.labels is not None and [
        (label.quad.tolist(), is_unnamed(label.name) or label.name, label.difficulty) for label in review.labels
    ]
