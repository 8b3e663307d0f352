"""One action on a dataset: it opens the scenes and images that it changes, and stores them all at its end."""

from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cached_property

from woodencube.dataset.migrations.edits import upgrade_image, upgrade_scene
from woodencube.dataset.records import ImageRecord
from woodencube.dataset.scenes.labelling import Labelling
from woodencube.dataset.scenes.solutions import SceneSolution, solution_name, solved_scenes
from woodencube.dataset.store import HISTORY, Dataset, record_name


class Action:
    """What is opened is first brought up to date: from format version 1, and with what other tools have changed."""

    def __init__(self, dataset: Dataset) -> None:
        self.dataset = dataset
        self._scenes: dict[str, Labelling | None] = {}
        self._images: dict[str, Labelling] = {}
        self._number = self._last = 0
        self.edited, self.touched = set[str](), set[str]()
        """The stems that have edits of this action, and those whose labels have been made again."""

    @property
    def number(self) -> int:
        """For the edits of this action. It is above that of all that has been opened so far."""
        if self._number <= self._last:
            self._number = self._next_number()
        return self._number

    def take_number(self) -> int:
        """Also for an action that only removes edits: a new number tells other programs that something changed."""
        return self.number

    def scene(self, name: str) -> Labelling | None:
        """None if it is not solved."""
        if name not in self._scenes:
            solution, labelling = self.dataset.files.load(SceneSolution, solution_name(name)), None
            if solution and solution.format_version == 1:
                solution = upgrade_scene(self.dataset, name, solution, self.other_number)
            if solution:
                labelling = self._opened(Labelling(self.dataset, self._views(name, solution), name, solution))
            self._scenes[name] = labelling
        return self._scenes[name]

    def of(self, stem: str) -> Labelling:
        """The scene that labels an image, or else the image by itself."""
        if stem in self._images:
            return self._images[stem]
        record = self.dataset.record(stem)
        name = record and (record.scene if record.format_version > 1 else self._scene_of.get(stem))
        if name and (scene := self.scene(name)) and stem in scene.records:
            return scene
        if (record := self.dataset.record(stem)) and record.format_version == 1:
            record = upgrade_image(self.dataset, stem, record, self.other_number)
        if not record:
            record = self.dataset.new_record(stem)
            self.dataset.files.write(record_name(stem), record)
        self._images[stem] = self._opened(Labelling(self.dataset, {stem: record}))
        return self._images[stem]

    def scenes_with(self, stems: Iterable[str]) -> list[str]:
        """The solved scenes that have any of these views."""
        return sorted({self._scene_of[stem] for stem in stems if stem in self._scene_of})

    def other_number(self) -> int:
        """For edits that were made before this action, and are only now read."""
        self._last = self._next_number()
        return self._last

    def store(self) -> set[str]:
        """Write all that is open, and close it. Returns the stems whose label files changed."""
        opened, written = deque([*filter(None, self._scenes.values()), *self._images.values()]), set[str]()
        self._scenes, self._images = {}, {}
        while opened:  # each is let go at once, since storing fills its caches
            written |= (labelling := opened.popleft()).store()
            self.touched.update(labelling.touched)
            self.edited.update(stem for stem, own in labelling.edits.items() if own and own[-1].action == self._number)
        return written

    def _opened(self, labelling: Labelling) -> Labelling:
        if labelling.last_action > self.dataset.history().last_action:  # the history was lost
            self._last = labelling.last_action
        labelling.absorb(self.other_number)
        return labelling

    def _next_number(self) -> int:
        history = self.dataset.history()
        number = max(history.last_action, self._last) + 1
        self.dataset.files.write(HISTORY, history.model_copy(update={"last_action": number}))
        return number

    def _views(self, name: str, solution: SceneSolution) -> dict[str, ImageRecord]:
        """Without those that have been replaced, or labelled in another way, since it was solved."""
        records = ((solved, self.dataset.record(solved.stem)) for solved in solution.views)
        return {
            solved.stem: record
            for solved, record in records
            if record and (record.scene, record.image_digest) == (name, solved.image_digest)
        }

    @cached_property
    def _scene_of(self) -> dict[str, str]:
        files, names = self.dataset.files, solved_scenes(self.dataset.root)
        solutions = ((name, files.load(SceneSolution, solution_name(name))) for name in names)
        return {solved.stem: name for name, solution in solutions if solution for solved in solution.views}


@contextmanager
def acting(dataset: Dataset) -> Iterator[Action]:
    with dataset.transaction():
        yield (action := Action(dataset))
        action.store()
