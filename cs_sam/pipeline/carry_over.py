"""What a scene's new solution keeps of its earlier one: each part's id, and the class that the machine gave it.

Parts are recognised by where the images show them, so a new calibration or base frame does not matter.
"""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from woodencube.dataset.classes.prototypes import Prototype, matches, part_turns
from woodencube.dataset.labels import is_unnamed
from woodencube.dataset.reasons import CLASS_REASONS, Reason, reason_of
from woodencube.dataset.records import History, ImageRecord, LabelRecord
from woodencube.dataset.scenes.edited import RESIZED_DOUBT, SAME_SIZE_IOU, EditedScene
from woodencube.dataset.scenes.solutions import Doubts, SceneSolution
from woodencube.geometry.overlap import nearby_pairs, rotated_iou

_SAME_PART_IOU = 0.3  # over all views; a washer on a plate has far less
_SAME_PLACE = 0.25  # of a part's short side, by which it may differ between two takes of one arrangement
_CLASS_DOUBT = 0.6  # as the solver gives it

Likeness = dict[tuple[int, int], float]
"""From 0 to 1, by an earlier part's id and a new part's index."""


@dataclass(frozen=True)
class _Class:
    name: str
    doubts: Doubts
    dismissed: bool = False


def carry_over(earlier: EditedScene | None, records: Mapping[str, ImageRecord], new: SceneSolution) -> None:
    """Give the parts of ``new`` their ids, and order them by those. ``records`` serve if the solution was deleted."""
    for index, part in enumerate(new.parts):
        part.id = index
    found = EditedScene(new, {}, History())
    if earlier:
        classes = {e.id: _Class(e.name, e.name_doubts, e.dismissed) for e in earlier.found.parts}
        digests = {stem: solved.image_digest for stem, solved in found.views.items()}
        shared = [stem for stem, solved in earlier.views.items() if digests.get(stem) == solved.image_digest]
        seen = {stem: earlier.anchors(stem) for stem in shared}
    else:
        seen = {stem: [label for label in each.labels if label.part is not None] for stem, each in records.items()}
        classes = _classes_in([label for labels in seen.values() for label in labels])
    likeness = _retaken(earlier.found, new) if earlier and not seen else _overlaps(seen, found)

    ids = dict[int, int]()
    # Not the best assignment as a whole, which would shift a row of parts by one in order to match them all.
    for (before, index), iou in sorted(likeness.items(), key=lambda item: -item[1]):
        if iou > _SAME_PART_IOU and index not in ids and before not in ids.values():
            ids[index], part, was = before, new.parts[index], classes[before]
            if part.name or (iou < SAME_SIZE_IOU and (was.dismissed or is_unnamed(was.name))):
                continue  # it has a prompt, or is to be grouped afresh
            part.name, part.dismissed = was.name, was.dismissed
            part.name_doubts = was.doubts | ({Reason.RESIZED: RESIZED_DOUBT} if iou < SAME_SIZE_IOU else {})
    unused = max(classes, default=-1) + 1
    for index, part in enumerate(new.parts):
        part.id, unused = ids.get(index, unused), unused + (index not in ids)
    ordered = new.with_parts(sorted(range(len(new.parts)), key=lambda index: new.parts[index].id))
    new.parts, new.views = ordered.parts, ordered.views


def _classes_in(labels: Sequence[LabelRecord]) -> dict[int, _Class]:
    votes = defaultdict[int, Counter[tuple[str, tuple[str, ...]]]](Counter)
    free = [label for label in labels if not label.own_class]
    followed = {label.part for label in free}
    for label in [*free, *(each for each in labels if each.part not in followed)]:
        assert label.part is not None
        votes[label.part][label.name, tuple(e for e in map(reason_of, label.reasons) if e in CLASS_REASONS)] += 1
    commonest = {part: each.most_common(1)[0][0] for part, each in votes.items()}
    return {part: _Class(name, dict.fromkeys(reasons, _CLASS_DOUBT)) for part, (name, reasons) in commonest.items()}


def _overlaps(seen: Mapping[str, Sequence[LabelRecord]], found: EditedScene) -> Likeness:
    """The mean IoU in the views that had the earlier part."""
    sums, views = defaultdict[tuple[int, int], float](float), Counter[int]()
    for stem, labels in seen.items():
        now = found.anchors(stem) if labels else []
        old_ids, new_ids = ([label.part or 0 for label in each] for each in (labels, now))
        old, new = (np.reshape([label.anchor for label in each], (-1, 4, 2)) for each in (labels, now))
        views.update(old_ids)
        for rows, columns in nearby_pairs(old, np.zeros(len(old), int), new, np.zeros(len(new), int)):
            for row, column, iou in zip(rows, columns, rotated_iou(old[rows], new[columns]).tolist(), strict=True):
                sums[old_ids[row], new_ids[column]] += iou
    return {pair: total / views[pair[0]] for pair, total in sums.items()}


def _retaken(old: SceneSolution, new: SceneSolution) -> Likeness:
    """With no image in common, a part is the same if it stands in the same place and looks the same.

    The others take their classes from their looks alone, as those of a new scene do.
    """
    likeness = {}
    places_mm = new.to_base(np.reshape([part.top_centre_mm for part in new.parts], (-1, 3)))
    for before in old.parts:
        gaps = np.linalg.norm(places_mm - old.to_base(before.top_centre_mm), axis=1) / before.size_mm[:2].min()
        for index in np.flatnonzero(gaps < _SAME_PLACE).tolist():
            found = matches(part_turns(new.parts[index]), [Prototype(before.name, part_turns(before)[0])])
            if found and found[0].alike:
                likeness[before.id, index] = 1 - float(gaps[index])
    return likeness
