"""The parts of one scene in space, and the corrected views that they are projected into.

Places are in the *workplane's frame*: its z = 0 is the table, and z points up.
"""

import re
from pathlib import Path
from typing import Literal

import numpy as np
from pydantic import BaseModel

from woodencube.dataset.records import Versioned
from woodencube.geometry.arrays import Floats
from woodencube.geometry.boxes import directions
from woodencube.geometry.calibration import Intrinsics
from woodencube.geometry.camera import View
from woodencube.geometry.poses import Xyzabc

Doubts = dict[str, float]
"""Each reason for doubt, with its weight from 0 to 1."""


def is_unnamed(name: str) -> bool:
    """Whether a class is the placeholder of a group of parts that nobody has named."""
    return re.fullmatch(r"unnamed-\d+", name) is not None


class Part(BaseModel, extra="forbid"):
    """An outline, drawn up from ``base_mm`` to ``top_mm`` above the table.

    ``outline_mm`` is counter-clockwise in the part's own frame, which has its origin at (``x_mm``, ``y_mm``) and
    is turned by ``yaw_deg``. The least rectangle round the outline is centred in that frame and lies along its axes.
    """

    name: str = ""
    named_by: Literal["prompt", "robot", "looks", "person"] = "looks"
    x_mm: float
    y_mm: float
    yaw_deg: float
    outline_mm: list[tuple[float, float]]
    base_mm: float = 0
    top_mm: float
    placed_by_person: bool = False
    gone: bool = False
    """No longer found. It has no labels, and stays only so that the others keep their index."""
    dismissed: bool = False
    """Not wanted. It has no labels, but still hides what is behind it. ``name`` stays that of its group."""
    name_doubts: Doubts = {}
    pose_doubts: Doubts = {}
    appearance: list[int] = []

    @property
    def size_mm(self) -> Floats:
        """The least rectangle's sides along the part's own x and y, and the height."""
        return np.append(np.ptp(self.outline_mm, axis=0), self.top_mm - self.base_mm)

    @property
    def polygon_mm(self) -> Floats:
        """The outline in the workplane's frame, shape (N, 2)."""
        axes = directions(np.radians(self.yaw_deg + np.array([0, 90])))
        polygon: Floats = np.array(self.outline_mm) @ axes + (self.x_mm, self.y_mm)
        return polygon


class Outlier(BaseModel, extra="forbid"):
    """A view that does not show a part where the others do, and where it has it instead."""

    doubts: Doubts
    shift_mm: tuple[float, float] = (0, 0)


class Unfitted(BaseModel, extra="forbid"):
    """Something that is probably a part, but could not be fitted. It lies within ``radius_mm`` of this place."""

    x_mm: float
    y_mm: float
    z_mm: float
    radius_mm: float
    seen_in: str


class SolvedView(BaseModel, extra="forbid"):
    """An image, with the camera's pose after its errors were absorbed. ``outliers`` go by the part's index."""

    image: str
    camera: Intrinsics
    camera_in_base: Xyzabc
    doubts: Doubts = {}
    outliers: dict[int, Outlier] = {}

    @property
    def stem(self) -> str:
        return Path(self.image).stem


class SceneSolution(Versioned):
    """``inputs`` is a digest of all that the solution depends on."""

    inputs: str = ""
    workplane_in_base: Xyzabc
    mount_correction: Xyzabc | None = None
    """The true camera in the calibrated camera's frame, if the views show that the calibration is off."""
    doubts: Doubts = {}
    findings: list[str] = []
    parts: list[Part]
    unfitted: list[Unfitted] = []
    views: list[SolvedView]

    def view_of(self, solved: SolvedView) -> View:
        """The camera in the workplane's frame."""
        return View(solved.camera, np.linalg.inv(self.workplane_in_base.pose) @ solved.camera_in_base.pose)


def solution_path(root: Path, scene: str) -> Path:
    return root / "scenes" / "cubes" / f"{scene}.json"


def solved_scenes(root: Path) -> list[str]:
    return sorted(path.stem for path in (root / "scenes" / "cubes").glob("[!.]*.json"))


def read_solutions(root: Path) -> dict[str, SceneSolution]:
    """The solved scenes of a dataset, by name."""
    return {name: SceneSolution.load(solution_path(root, name)) for name in solved_scenes(root)}
