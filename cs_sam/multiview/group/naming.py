"""Giving the parts their classes: from prompts in any view, or from where the robot put them."""

from collections import Counter
from collections.abc import Mapping, Sequence

import numpy as np
import shapely
from scipy.optimize import linear_sum_assignment

from woodencube.cs_sam.prompts import Prompt
from woodencube.dataset.reasons import Reason
from woodencube.dataset.scenes.field_of_view import field_of, slopes_of
from woodencube.dataset.scenes.placed import Placed
from woodencube.dataset.scenes.projection import Projection
from woodencube.dataset.scenes.solutions import Part, SceneSolution, SolvedView
from woodencube.geometry.arrays import Bools, Floats
from woodencube.geometry.boxes import clip_to_image

_LEAST_IOU = 0.5  # a prompt that is 10 % loose on every side still has 0.69
_LEAST_SECOND_IOU = 0.8  # for a second prompt on one part, which may be on a neighbour that was not found
_PADDING_PX = 2  # on both boxes, so that the pose's error does not decide for a part that is a few pixels wide
_STICKING_OUT = 3  # prompts are loose rather than tight, so a part that sticks out of one counts this many times
_HIDDEN_COST = 0.02  # of two parts that fit a prompt alike, it means the one whose top shows
_LEAST_LEAD = 0.002  # as a side that is 4 % further off; a choice with less is a guess
_UNMATCHED_COST = 10.0  # above that of any prompt and part that overlap enough
_POINTS_A_SIDE = 8  # along an outline, so that what the border leaves of it has the right envelope
_LEAST_REACH_MM = 5.0  # how far off the robot may be, however small the part
_HEIGHT_WEIGHT = 0.2  # the tool point may be anywhere from the top face to the part's middle
_TWO_CLASSES_DOUBT, _GUESS_DOUBT = 0.8, 0.6  # both are enough to be shown for review


def name_from_hints(
    solution: SceneSolution, prompts: Mapping[str, Sequence[Prompt]], placed: Sequence[Placed]
) -> dict[str, list[Prompt]]:
    """Name the parts that were prompted or placed. Returns the prompts that are on no part, by the image's name."""
    parts, unmatched = solution.parts, {}
    votes, guesses = [Counter[str]() for _ in parts], [Counter[str]() for _ in parts]
    prompted_in = dict[int, str]()
    matcher = _Matcher(solution) if any(prompts.values()) else None
    for solved in solution.views:
        if not matcher or not (given := prompts.get(solved.image)):
            continue
        matches = matcher.match(given, solved)
        for number, (index, sure) in matches.items():
            (votes if sure else guesses)[index][given[number].name] += 1
            prompted_in[index] = solved.image
        if left := [prompt for number, prompt in enumerate(given) if number not in matches]:
            unmatched[solved.image] = left
    for each in placed:
        if (at := _part_at(solution.from_base(np.array([each.x_mm, each.y_mm, each.z_mm])), parts)) is None:
            solution.findings.append(f"no part is seen where {each.place} puts {each.name}; it is not labelled")
        else:
            votes[at][each.name] += 1

    for index, (part, names, guessed) in enumerate(zip(parts, votes, guesses, strict=True)):
        if names or guessed:
            part.name = (names or guessed).most_common(1)[0][0]
        if len(names) > 1:
            part.name_doubts = {Reason.TWO_CLASSES: _TWO_CLASSES_DOUBT}
            place = solution.place_in_words(part.top_centre_mm, prompted_in.get(index, ""))
            solution.findings.append(f"{Reason.TWO_CLASSES}: {' and '.join(names)}, at {place}")
        elif guessed and not names:
            part.name_doubts = {Reason.AMBIGUOUS_PROMPT: _GUESS_DOUBT}
    return unmatched


def _part_at(point_mm: Floats, parts: Sequence[Part]) -> int | None:
    """Of the parts whose top reaches a point of the workplane's frame, the one that is centred nearest."""
    distances_mm = {}
    for index, part in enumerate(parts):
        offset_mm = np.append(part.to_own(point_mm[:2]), (point_mm[2] - part.top_mm) * _HEIGHT_WEIGHT)
        if np.linalg.norm(offset_mm / np.maximum(part.size_mm / 2, _LEAST_REACH_MM)) <= 1:
            distances_mm[index] = float(np.linalg.norm(offset_mm))
    return min(distances_mm, key=distances_mm.__getitem__, default=None)


class _Matcher:
    """A prompt may be drawn round the whole part, round its top, or round the top's least rectangle."""

    def __init__(self, solution: SceneSolution) -> None:
        self._solution, self._projection = solution, Projection(solution)
        rings = []
        for part in solution.parts:
            step_mm = part.size_mm[:2].max() / _POINTS_A_SIDE
            outline, rectangle = (_along(each, step_mm) for each in (part.polygon_mm, part.rectangle_mm))
            heights_mm = (part.top_mm, (part.top_mm + part.base_mm) / 2, part.base_mm)
            top, *lower = (np.insert(outline, 2, z_mm, axis=1) for z_mm in heights_mm)
            rings += [top, np.concatenate(lower), np.insert(rectangle, 2, part.top_mm, axis=1)]
        counts = np.array([len(ring) for ring in rings], int)
        self._points_mm = np.concatenate([np.empty((0, 3)), *rings])
        self._starts, self._owners = np.cumsum(counts) - counts, np.repeat(np.arange(len(rings)) // 3, counts)

    def match(self, prompts: Sequence[Prompt], solved: SolvedView) -> dict[int, tuple[int, bool]]:
        """For each prompt that has one: its part, and whether no other choice would fit as well."""
        if not self._solution.parts:
            return {}
        shape = (solved.camera.height, solved.camera.width)
        boxes = clip_to_image(np.array([_box_of(prompt) for prompt in prompts]), shape)
        envelopes = self._envelopes(solved)
        if not len(seen := np.flatnonzero(np.any(np.isfinite(envelopes).all(axis=2), axis=1))):
            return {}
        ious, costs = _compared(boxes, envelopes[seen])
        costs += _HIDDEN_COST * ~np.isin(seen, self._projection.tops(solved).parts)
        # Boxes of long parts overlap, so all prompts choose together.
        costs = np.where(ious > _LEAST_IOU, np.minimum(costs, _UNMATCHED_COST / 2), _UNMATCHED_COST)
        rows, columns = linear_sum_assignment(costs)
        rows, columns = (each[costs[rows, columns] < _UNMATCHED_COST] for each in (rows, columns))

        # What it would cost to give each prompt another part, whose own prompt, if it has one, takes this part.
        own, names = costs[rows, columns], np.array([prompts[row].name for row in rows])
        leads = costs[rows] - own[:, None]
        leads[:, columns] += (costs[np.ix_(rows, columns)] - own[:, None]).T
        leads[:, columns] = np.where(names[:, None] == names, np.inf, leads[:, columns])
        sure = leads.min(axis=1) > _LEAST_LEAD
        matches = {int(r): (int(seen[c]), bool(s)) for r, c, s in zip(rows, columns, sure, strict=True)}
        for row in set(range(len(prompts))) - matches.keys():  # a second prompt on one part is a second vote
            if ious[row].max() > _LEAST_SECOND_IOU:
                matches[row] = int(seen[ious[row].argmax()]), True
        return matches

    def _envelopes(self, solved: SolvedView) -> Floats:
        """The boxes that each part's prompt might be, shape (N, 6, 4). They are not finite for a part out of sight."""
        field, points_mm = field_of(solved.camera), self._points_mm.copy()
        points_mm[:, :2] += self._projection.shifts_mm(solved)[self._owners]
        slopes = slopes_of(self._solution.view_of(solved), points_mm)
        inside = field.holds(slopes)
        wanted = np.isin(self._owners, self._owners[inside]) & np.isfinite(slopes).all(axis=1)
        points_px = np.zeros(slopes.shape)
        points_px[wanted] = field.pixels(slopes[wanted])
        # At the border, a person draws round what shows, and a program clips the box of the whole.
        boxes = np.concatenate([self._round(points_px, each) for each in (inside, wanted)], axis=1)
        clipped = clip_to_image(boxes, (solved.camera.height, solved.camera.width))
        return np.where(np.isfinite(boxes), clipped, np.nan)

    def _round(self, points_px: Floats, chosen: Bools) -> Floats:
        """The boxes round the chosen points of each part's top, whole and rectangle, shape (N, 3, 4)."""
        signed = np.where(chosen[:, None], np.hstack([-points_px, points_px]), -np.inf)
        reaches = np.maximum.reduceat(signed, self._starts).reshape(-1, 3, 4)
        reaches[:, 1] = reaches[:, :2].max(axis=1)
        boxes: Floats = reaches * (-1, -1, 1, 1)
        return boxes


def _along(polygon_mm: Floats, step_mm: float) -> Floats:
    points: Floats = shapely.get_coordinates(shapely.LinearRing(polygon_mm).segmentize(step_mm))
    return points


def _box_of(prompt: Prompt) -> Floats:
    assert prompt.box is not None  # label files and drawn labels give boxes
    return np.array(prompt.box, float)


def _compared(boxes: Floats, envelopes: Floats) -> tuple[Floats, Floats]:
    """For each prompt and part, the best IoU and the least squared misfit of the sides, over the part's envelopes."""
    outwards = np.array([-1, -1, 1, 1])
    a, b = boxes[:, None, None] + _PADDING_PX * outwards, envelopes[None] + _PADDING_PX * outwards
    size_a, size_b = a[..., 2:] - a[..., :2], b[..., 2:] - b[..., :2]
    shared = (np.minimum(a[..., 2:], b[..., 2:]) - np.maximum(a[..., :2], b[..., :2])).clip(0).prod(axis=-1)
    ious = shared / (size_a.prod(axis=-1) + size_b.prod(axis=-1) - shared)
    slack = (a - b) * outwards / np.tile(size_a, 2)
    costs = (np.maximum(slack, -_STICKING_OUT * slack) ** 2).sum(axis=-1)
    return np.fmax.reduce(ious, axis=2), np.fmin.reduce(costs, axis=2)
