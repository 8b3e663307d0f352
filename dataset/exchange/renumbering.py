"""A dataset's actions and groups are numbered from 1. In a join, those of the source go on from the target's."""

from collections.abc import Callable, Sequence
from pathlib import Path

from woodencube.dataset.label_text import Renamer
from woodencube.dataset.labels import group_number
from woodencube.dataset.records import History, ImageRecord, LabelRecord
from woodencube.dataset.scenes.edited import as_named_now
from woodencube.dataset.scenes.edits import Edit
from woodencube.dataset.scenes.solutions import SceneSolution


class Renumbering:
    """The source's renamings are applied on the way, since they must not reach the target's own labels."""

    def __init__(self, source: History, actions: int, groups: int) -> None:
        """``actions`` and ``groups`` are the last numbers that the target has used."""
        self._source, self._actions, self._groups = source, actions, groups
        self.groups: dict[str, str] = {}
        """The new name of each placeholder that has been met."""

    def history(self, target: History) -> History:
        last_group = max([self._groups, *map(group_number, self.groups.values())])
        return target.model_copy(
            update={"last_action": self._actions + self._source.last_action, "last_group": last_group}
        )

    def label_file(self, content: bytes, folder: Path, stem: str) -> bytes:
        (reader := Renamer({})).rename(content, folder, stem)
        return Renamer({name: self._name(name) for name in reader.seen}).rename(content, folder, stem)

    def record(self, record: ImageRecord, stem: str) -> ImageRecord:
        given = record.given and [self._label(self._source.renamed(each, record.given_at)) for each in record.given]
        numbers = {"number": self._actions + record.number, "given_at": self._actions + record.given_at}
        image, labels = stem + Path(record.image).suffix, list(map(self._label, record.labels))
        return record.model_copy(
            update={"image": image, "image_stamp": None, "labels": labels, "given": given} | numbers
        )

    def edits(self, edits: Sequence[Edit]) -> list[Edit]:
        return [
            edit.model_copy(
                update={
                    "action": self._actions + edit.action,
                    "label": edit.label and self._label(edit.label),
                    "old_name": edit.old_name and self._name(edit.old_name),
                }
            )
            for edit in as_named_now(edits, self._source)
        ]

    def solution(self, solution: SceneSolution, image: Callable[[str], str]) -> SceneSolution:
        """``image`` gives an image's new name. The solution is changed in place."""
        for part in solution.parts:
            part.name = self._name(part.name)
        for solved in solution.views:
            solved.image = image(solved.image)
        for place in solution.unfitted:
            place.seen_in = image(place.seen_in)
        return solution

    def _label(self, label: LabelRecord) -> LabelRecord:
        return label.changed(name=self._name(label.name))

    def _name(self, name: str) -> str:
        if number := group_number(name):
            return self.groups.setdefault(name, f"unnamed-{self._groups + number}")
        return name
