"""What the parts of each class share: their outline, height and symmetry. It is worked out from the solved scenes."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from woodencube.dataset.classes.likeness import ALIKE, Descriptor, body_distance, face_distance
from woodencube.dataset.classes.prototypes import Prototype, learn, nearest_turn, part_turns, poorly_fitted
from woodencube.dataset.classes.symmetry import is_same_heading, outline_symmetry, part_symmetry
from woodencube.dataset.labels import is_unnamed
from woodencube.dataset.scenes.edited import each_solution
from woodencube.dataset.scenes.solutions import Part
from woodencube.geometry.arrays import Floats

_MOST_COMPARED = 40  # parts of a class, spread over its scenes; more would not change the result


@dataclass(frozen=True, eq=False)
class PartClass:
    """A class as most of its parts are.

    ``outline_mm`` (N, 2) is counter-clockwise. Its least rectangle is centred on the origin, long side along x.
    A symmetry is how many times in a full turn something looks the same: 1 for an L, 4 for a square, 0 for a disc.
    """

    name: str
    parts: int
    outline_mm: Floats
    height_mm: float
    symmetry: int
    """Of the whole part, with what is cut into its top or printed on it. A heading is known up to these turns."""
    outline_symmetry: int
    """Of the outline alone, which is what a gripper meets."""
    alike_share: float
    """The share of the parts that look like this. It is below 1 if the name was given to parts that differ."""
    heading_share: float
    """The share of the parts whose labels' first corners agree on which way the class faces."""
    faces_several_ways: bool
    """Whether some of the others face another way. Those that were only drawn face none."""
    mean: Descriptor
    """Its parts' mean, facing that way."""

    @property
    def size_mm(self) -> Floats:
        """Long, short and high."""
        return np.append(np.ptp(self.outline_mm, axis=0), self.height_mm)


def read_catalogue(root: Path) -> dict[str, PartClass]:
    """A dataset's classes by name, with the unnamed groups and without the dismissed ones.

    Scenes of unknown scale have no say, since they have no millimetres.
    """
    members = defaultdict[str, list[Part]](list)
    for _, solution in each_solution(root):
        for part in solution.parts if solution.scale_known else ():
            if part.name and not part.dismissed:
                members[part.name].append(part)
    names = sorted(members, key=lambda name: (is_unnamed(name) and len(name), name))
    return {name: class_of(members[name]) for name in names}


def class_of(parts: Sequence[Part]) -> PartClass:
    """From parts of one name. Those that are doubted count only if all are."""
    trusted = [part for part in parts if not (part.name_doubts or poorly_fitted(part))] or parts
    compared = trusted[:: -(-len(trusted) // _MOST_COMPARED)]
    prototypes, members = list[Prototype](), defaultdict[Prototype, list[Descriptor]](list)
    every_turns = [part_turns(part) for part in compared]
    for part, turns in zip(compared, every_turns, strict=True):
        prototype, turned = learn(prototypes, part, turns)
        members[prototype].append(turned)
    commonest = max(prototypes, key=lambda each: each.count)
    alike, mean = members[commonest], commonest.mean

    # One part's own corners, since a mean of polygons would round them off.
    typical = min(alike, key=lambda each: np.square(each.reach_mm - mean.reach_mm).sum())
    sides_mm = np.median([each.sides_mm for each in alike], axis=0)
    outline_mm = typical.outline_mm * sides_mm / typical.sides_mm
    symmetry = part_symmetry(outline_mm, mean.appearance)
    headed = [turns for part, turns in zip(compared, every_turns, strict=True) if part.headed]
    turns_rad = np.array([_turn_to(turns, mean) for turns in headed])
    agreeing = [int(is_same_heading(turns_rad - quarters * np.pi / 2, symmetry).sum()) for quarters in range(4)]
    for _ in range(-int(np.argmax(agreeing)) % 4):
        mean = mean.quarter_turned()
    return PartClass(
        name=commonest.name,
        parts=len(parts),
        outline_mm=outline_mm if sides_mm[0] >= sides_mm[1] else outline_mm[:, ::-1] * (1, -1),
        height_mm=float(np.median([each.height_mm for each in alike])),
        symmetry=symmetry,
        outline_symmetry=outline_symmetry(outline_mm),
        alike_share=len(alike) / len(compared),
        heading_share=max(agreeing) / len(compared),
        faces_several_ways=max(agreeing) < len(headed),
        mean=mean,
    )


def _turn_to(turns: list[Descriptor], mean: Descriptor) -> float:
    """By a quarter turn, unless the part is like the mean only along another of its least rectangles."""
    quarter = nearest_turn(turns, mean)
    alike = (e for e in (quarter, *turns) if max(body_distance(e, mean), face_distance(e, mean)) < ALIKE)
    return next(alike, quarter).turn_rad
