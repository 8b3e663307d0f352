"""What a scene's new solution keeps of its earlier one: each part's index and class, and what a person said of it."""

import numpy as np
from scipy.optimize import linear_sum_assignment

from woodencube.dataset.solutions import Outlier, Part, SceneSolution
from woodencube.geometry.arrays import Bools, Floats

_LEAST_REACH_MM = 10.0  # two runs can put one part this far apart, however small it is, if their poses differ
_MOST_AREA_RATIO = 4  # beyond it two parts at one place are different things, such as a washer on a plate
_NO_MATCH = 1e9


def carry_over(old: SceneSolution, new: SceneSolution) -> None:
    """Reorder and complete ``new``. Parts are matched through the base frame, since the workplanes may differ."""
    earlier, found = [_in_workplane(part, old, new) for part in old.parts], new.parts
    matches, order = _matches(earlier, found), dict[int, int]()
    new.parts = []
    for index, before in enumerate(earlier):
        if index in matches:
            order[matches[index]] = index
            new.parts.append(_merged(before, found[matches[index]]))
        else:
            new.parts.append(before.model_copy(update={"gone": not _stays(before, found)}))
    for index, part in enumerate(found):
        if index not in order:
            order[index] = len(new.parts)
            new.parts.append(part)

    # An outlier with no doubt is where a person put the part in that view.
    corrected = {
        view.image: {
            index: Outlier(doubts={}, shift_mm=tuple(_turned(np.array(each.shift_mm), old, new).tolist()))
            for index, each in view.outliers.items()
            if not each.doubts
        }
        for view in old.views
    }
    for view in new.views:
        view.outliers = {order[index]: each for index, each in view.outliers.items()} | corrected.get(view.image, {})


def _turned(vector_mm: Floats, old: SceneSolution, new: SceneSolution) -> Floats:
    """A vector in the old workplane, in the new one."""
    ends_mm = new.from_base(old.to_base(np.array([[0, 0, 0], [*vector_mm, 0]])))
    turned: Floats = (ends_mm[1] - ends_mm[0])[:2]
    return turned


def _in_workplane(part: Part, old: SceneSolution, new: SceneSolution) -> Part:
    """The part in the new workplane's frame, with its top where it was."""
    if old.workplane_in_base == new.workplane_in_base:
        return part
    x_mm, y_mm, top_mm = new.from_base(old.to_base(part.top_centre_mm)).tolist()
    along = _turned(part.axes[0], old, new)
    place = {"x_mm": x_mm, "y_mm": y_mm, "yaw_deg": float(np.degrees(np.arctan2(along[1], along[0])))}
    return part.model_copy(update=place | {"top_mm": top_mm, "base_mm": part.base_mm + top_mm - part.top_mm})


def _matches(earlier: list[Part], found: list[Part]) -> dict[int, int]:
    """For each earlier part that was found again, its place in ``found``."""
    if not earlier or not found:
        return {}
    before_mm, now_mm = (np.array([part.top_centre_mm for part in parts]) for parts in (earlier, found))
    areas = [np.array([part.size_mm[:2].prod() for part in parts]) for parts in (earlier, found)]
    ratios = areas[0][:, None] / areas[1]
    possible = _reached(earlier, now_mm) | _reached(found, before_mm).T
    possible &= np.maximum(ratios, 1 / ratios) <= _MOST_AREA_RATIO
    costs = ((before_mm[:, None] - now_mm) ** 2).sum(axis=2)
    # Leaving a part unmatched has a price of its own, so that a row of parts is not shifted by one to match them all.
    alone = np.array([np.square(_reach_mm(part)).sum() * _MOST_AREA_RATIO for part in earlier])
    choices = np.hstack([np.where(possible, costs, _NO_MATCH), np.where(np.eye(len(earlier)), alone, _NO_MATCH)])
    rows, columns = linear_sum_assignment(choices)
    return {row: column for row, column in zip(rows.tolist(), columns.tolist(), strict=True) if column < len(found)}


def _reach_mm(part: Part) -> Floats:
    return np.maximum(part.size_mm / 2, _LEAST_REACH_MM)


def _reached(parts: list[Part], points_mm: Floats) -> Bools:
    """For each part, which of the points are at its top."""
    offsets_mm = [np.column_stack([part.to_own(points_mm[:, :2]), points_mm[:, 2] - part.top_mm]) for part in parts]
    return np.asarray((np.abs(offsets_mm) <= np.array([_reach_mm(part) for part in parts])[:, None]).all(axis=2))


def _stays(part: Part, found: list[Part]) -> bool:
    """Whether a part that was not found keeps its labels: a person vouched for it, and no other has its space."""
    if part.placed_by_person:
        return True
    middle_mm = np.array([part.x_mm, part.y_mm, (part.base_mm + part.top_mm) / 2])
    vouched = part.named_by == "person" and not part.dismissed and not part.gone
    return vouched and not any(other.base_mm < middle_mm[2] and other.holds(middle_mm) for other in found)


def _merged(before: Part, part: Part) -> Part:
    if before.named_by == "person" or before.dismissed or not part.name:
        part.name, part.named_by, part.name_doubts = before.name, before.named_by, before.name_doubts
        part.dismissed = before.dismissed
    if before.placed_by_person:
        # The person's rectangle, in the quarter turn of its frame that the new appearance was measured in.
        quarters = round((part.yaw_deg - before.yaw_deg) / 90) % 4
        outline = [complex(*point) * (-1j) ** quarters for point in before.outline_mm]
        part.outline_mm, part.yaw_deg = [(each.real, each.imag) for each in outline], before.yaw_deg + 90 * quarters
        part.x_mm, part.y_mm, part.base_mm, part.top_mm = before.x_mm, before.y_mm, before.base_mm, before.top_mm
        part.placed_by_person, part.pose_doubts = True, {}
    return part
