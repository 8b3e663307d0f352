"""Which part an edit is about: the one that the solver has at the edit's place in its image."""

from collections import defaultdict
from collections.abc import Hashable, Sequence

import numpy as np

from woodencube.dataset.records import LabelRecord
from woodencube.dataset.scenes.edits import Edit
from woodencube.geometry.overlap import rotated_iou

_SAME_IOU = 0.5  # above it a place can be that of only one of two neighbours
_DRAWN_IOU = 0.25  # an upright box round a whole cube that is turned by 45 degrees has 0.3 with its top
_CLEAR_LEAD = 0.1  # of IoU, by which a drawn label must fit a part better than the label that it was drawn beside


def place_of(edit: Edit) -> Hashable:
    """What an edit is about if that is no part: a drawn label, or a place."""
    assert edit.label
    return edit.label.key if edit.is_drawn else edit.label.anchor


def found_at(edits: Sequence[Edit], machine: Sequence[LabelRecord]) -> dict[Hashable, tuple[LabelRecord, float]]:
    """For each of the edits' :func:`place_of`, the machine's label that is there, and its IoU.

    A label that a person moved also counts where they put it, since a better solver will have the part there.
    """
    by_place, found, taken = defaultdict[Hashable, list[Edit]](list), {}, set[int]()
    for edit in edits:
        by_place[place_of(edit)].append(edit)
    quads = np.reshape([label.corners for label in machine], (-1, 4, 2))
    asked = list({each for edit in edits if edit.label for each in (edit.label.anchor, edit.label.corners)})
    ious_at = dict(zip(asked, rotated_iou(np.reshape(asked, (-1, 1, 4, 2)), quads), strict=True))
    for place, own in by_place.items() if machine else ():
        labels = [edit.label for edit in own if edit.label]
        if not own[0].is_drawn:
            corners, least = {labels[0].anchor, *(label.corners for label in labels)}, _SAME_IOU
        elif own[-1].kind == "delete" and labels[-1].part is None:
            continue
        else:
            corners = {labels[-1].corners}
            crowding = [edit.crowding for edit in own if edit.kind in ("add", "move")]
            least = max(_DRAWN_IOU, sum(crowding[-1:]) + _CLEAR_LEAD)
        ious = np.max([ious_at[each] for each in corners], axis=0)
        if own[0].is_drawn:
            ious[list(taken)] = 0
        if ious[best := int(ious.argmax())] > least:
            found[place] = machine[best], float(ious[best])
            taken |= {best} if own[0].is_drawn else set()
    return found
