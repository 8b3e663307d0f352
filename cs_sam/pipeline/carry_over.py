"""What a scene's new solution keeps of its earlier one: each part's index and class, and what a person said of it."""

import numpy as np

from woodencube.dataset.scenes.solutions import Outlier, Part, SceneSolution, is_unnamed
from woodencube.geometry.arrays import Bools, Floats

_LEAST_REACH_MM = 10.0  # two runs can put one part this far apart, however small it is, if their poses differ
_MOST_AREA_RATIO = 4  # beyond it two parts at one place are different things, such as a washer on a plate
_SAME_AREA_RATIO = 1.5  # beyond it one of two fits is wrong, so a name that was given to one may not suit the other
_RESIZED = {"the part was named when it had been fitted at another size": 0.6}
_NOT_FOUND = {"the part was not found when its scene was solved again": 0.6}


def carry_over(old: SceneSolution, new: SceneSolution) -> None:
    """Reorder and complete ``new``."""
    transfer = _Transfer(old, new)
    earlier, found = [transfer.part(part) for part in old.parts], new.parts
    matches, order = _matches(earlier, found), dict[int, int]()
    new.parts = []
    for index, before in enumerate(earlier):
        if index in matches:
            order[matches[index]] = index
            new.parts.append(_merged(before, found[matches[index]]))
        else:
            new.parts.append(_not_found(before, found))
    for index, part in enumerate(found):
        if index not in order:
            order[index] = len(new.parts)
            new.parts.append(part)

    # An outlier with no doubt is where a person put the part in that view.
    corrected = {
        view.image: {
            index: Outlier(doubts={}, shift_mm=tuple(transfer.vector(np.array(each.shift_mm)).tolist()))
            for index, each in view.outliers.items()
            if not each.doubts
        }
        for view in old.views
    }
    for view in new.views:
        view.outliers = {order[index]: each for index, each in view.outliers.items()} | corrected.get(view.image, {})


class _Transfer:
    """From the old workplane's frame to the new one, so that a point stays where it is in the images.

    The base frame would not do, since another calibration moves everything in it.
    """

    def __init__(self, old: SceneSolution, new: SceneSolution) -> None:
        old_T_cameras = {solved.image: old.view_of(solved).base_T_camera for solved in old.views}
        by_views = [
            new.view_of(solved).base_T_camera @ np.linalg.inv(old_T_cameras[solved.image])
            for solved in new.views
            if solved.image in old_T_cameras
        ]
        self._new_T_olds = np.array(
            by_views or [np.linalg.inv(new.workplane_in_base.pose) @ old.workplane_in_base.pose]
        )

    def vector(self, vector_mm: Floats) -> Floats:
        """One that lies in the workplane, shape (2,)."""
        turned: Floats = np.median(self._new_T_olds[:, :2, :2] @ vector_mm, axis=0)
        return turned

    def part(self, part: Part) -> Part:
        x_mm, y_mm, top_mm = np.median(self._new_T_olds[:, :3] @ np.append(part.top_centre_mm, 1), axis=0).tolist()
        along = self.vector(part.axes[0])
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
    rows, columns = np.nonzero(possible)
    nearest_first = np.linalg.norm(before_mm[rows] - now_mm[columns], axis=1).argsort(kind="stable")
    # Not the best assignment as a whole, which would shift a row of parts by one in order to match them all.
    matches, taken = dict[int, int](), set[int]()
    for row, column in zip(rows[nearest_first].tolist(), columns[nearest_first].tolist(), strict=True):
        if row not in matches and column not in taken:
            matches[row] = column
            taken.add(column)
    return matches


def _reach_mm(part: Part) -> Floats:
    return np.maximum(part.size_mm / 2, _LEAST_REACH_MM)


def _reached(parts: list[Part], points_mm: Floats) -> Bools:
    """For each part, which of the points are at its top."""
    offsets_mm = [np.column_stack([part.to_own(points_mm[:, :2]), points_mm[:, 2] - part.top_mm]) for part in parts]
    return np.asarray((np.abs(offsets_mm) <= np.array([_reach_mm(part) for part in parts])[:, None]).all(axis=2))


def _not_found(part: Part, found: list[Part]) -> Part:
    """It keeps its labels if a person placed it. If one named it, it keeps doubted ones while its space is free."""
    if part.placed_by_person:
        return part
    middle_mm = np.array([part.x_mm, part.y_mm, (part.base_mm + part.top_mm) / 2])
    vouched = part.named_by == "person" and not part.dismissed and not part.gone
    stays = vouched and not any(other.base_mm < middle_mm[2] and other.holds(middle_mm) for other in found)
    return part.model_copy(update={"pose_doubts": part.pose_doubts | _NOT_FOUND} if stays else {"gone": True})


def _merged(before: Part, part: Part) -> Part:
    ratio = before.size_mm[:2].prod() / part.size_mm[:2].prod()
    resized = max(ratio, 1 / ratio) > _SAME_AREA_RATIO and not before.placed_by_person
    if resized and (before.dismissed or is_unnamed(before.name)):
        return part  # to be grouped afresh
    if before.named_by == "person" or before.dismissed or not part.name:
        part.name, part.named_by, part.dismissed = before.name, before.named_by, before.dismissed
        part.name_doubts = before.name_doubts | (_RESIZED if resized else {})
    if before.placed_by_person:
        # The person's rectangle, in the quarter turn of its frame that the new appearance was measured in.
        quarters = round((part.yaw_deg - before.yaw_deg) / 90) % 4
        outline = [complex(*point) * (-1j) ** quarters for point in before.outline_mm]
        part.outline_mm, part.yaw_deg = [(each.real, each.imag) for each in outline], before.yaw_deg + 90 * quarters
        part.x_mm, part.y_mm, part.base_mm, part.top_mm = before.x_mm, before.y_mm, before.base_mm, before.top_mm
        part.placed_by_person, part.pose_doubts = True, {}
    return part
