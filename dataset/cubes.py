"""``scenes/cubes/<scene>.json``: where each cube of a scene stands, and its label in every view."""

import re
from pathlib import Path
from typing import Literal

import numpy as np
import shapely
from pydantic import BaseModel

from woodencube.dataset.labels import Label, combined_doubt
from woodencube.dataset.records import Versioned
from woodencube.geometry.arrays import Floats
from woodencube.geometry.boxes import box_to_quad, canonical_quad, xyxy_to_quad
from woodencube.geometry.calibration import Intrinsics
from woodencube.geometry.camera import View, pixels_to_slopes
from woodencube.geometry.poses import Xyzabc

Doubts = dict[str, float]
"""Each reason for doubt, with its weight from 0 to 1."""

_LEAST_SEEN, _LARGELY_SEEN = 0.05, 0.5


def is_unnamed(name: str) -> bool:
    """Whether a class is the placeholder of a group of cubes that nobody has named."""
    return re.fullmatch(r"unnamed-\d+", name) is not None


class Cube(BaseModel, extra="forbid"):
    """The centre of the top face in the base frame, and the yaw modulo 90 degrees."""

    name: str
    named_by: Literal["prompt", "robot", "looks", "person"]
    x_mm: float
    y_mm: float
    z_mm: float
    yaw_deg: float
    placed_by_person: bool = False
    gone: bool = False
    """No longer found. It has no labels, and stays only so that the others keep their index."""
    name_doubts: Doubts = {}
    pose_doubts: Doubts = {}
    looks: list[int] = []


class Dissent(BaseModel, extra="forbid"):
    """One view's quarrel with one cube, and where that view has it instead."""

    doubts: Doubts
    shift_mm: tuple[float, float] = (0, 0)


class SolvedView(BaseModel, extra="forbid"):
    """An image, with the camera's pose after its small errors were absorbed. ``dissents`` go by the cube's index."""

    image: str
    camera: Intrinsics
    camera_in_base: Xyzabc
    doubts: Doubts = {}
    dissents: dict[int, Dissent] = {}

    @property
    def stem(self) -> str:
        return Path(self.image).stem

    @property
    def view(self) -> View:
        return View(self.camera, self.camera_in_base.pose)


class SceneCubes(Versioned):
    """``inputs`` is a digest of all that the solution depends on."""

    inputs: str = ""
    cube_edge_mm: float
    board_z_mm: float
    doubts: Doubts = {}
    findings: list[str] = []
    cubes: list[Cube]
    views: list[SolvedView]

    def corners_mm(self, solved: SolvedView | None = None) -> Floats:
        """Each cube's top corners and then its bottom ones, shape (N, 8, 3), as one view has them or as most do."""
        boxes = np.array(
            [(c.x_mm, c.y_mm, *(self.cube_edge_mm,) * 2, np.radians(c.yaw_deg)) for c in self.cubes]
        ).reshape(-1, 5)
        for index, dissent in solved.dissents.items() if solved else ():
            boxes[index, :2] += dissent.shift_mm
        heights = np.array([cube.z_mm for cube in self.cubes])[:, None] - np.repeat([0, self.cube_edge_mm], 4)
        return np.dstack([np.tile(box_to_quad(boxes), (1, 2, 1)), heights])

    def labels(self, solved: SolvedView) -> list[Label]:
        """The top faces in sight. Those that the border cuts or that are largely hidden are difficult."""
        view, corners_mm, labels = solved.view, self.corners_mm(solved), []
        inside, uncovered = seen_shares(view, corners_mm)
        present = np.array([not cube.gone for cube in self.cubes], bool)
        for index in np.flatnonzero(present & (np.minimum(inside, uncovered) >= _LEAST_SEEN)).tolist():
            cube, quad = self.cubes[index], canonical_quad(view.project(corners_mm[index, :4]))
            doubts = self.doubts | solved.doubts | cube.name_doubts | cube.pose_doubts
            doubts |= solved.dissents[index].doubts if index in solved.dissents else {}
            doubts |= {"nobody has named this cube": 0.6} if is_unnamed(cube.name) else {}
            cut = ((quad < 0) | (quad > (view.camera.width, view.camera.height))).any()
            difficulty = int(cut or uncovered[index] < _LARGELY_SEEN)
            labels.append(Label(quad, cube.name, difficulty, *combined_doubt(doubts), shape="cube", cube=index))
        return labels


def cubes_path(root: Path, scene: str) -> Path:
    return root / "scenes" / "cubes" / f"{scene}.json"


def solved_scenes(root: Path) -> list[str]:
    return sorted(path.stem for path in (root / "scenes" / "cubes").glob("[!.]*.json"))


def read_cubes(root: Path) -> dict[str, SceneCubes]:
    """The solved scenes of a dataset, by name."""
    return {name: SceneCubes.load(cubes_path(root, name)) for name in solved_scenes(root)}


def seen_shares(view: View, corners_mm: Floats) -> tuple[Floats, Floats]:
    """For each cube, the share of its top face that is inside the image, and the share that no higher cube hides."""
    # Judged before distortion, whose polynomial can fold points from far outside back into the image.
    local = view.to_camera(corners_mm)
    slopes = local[..., :2] / np.maximum(local[..., 2:], 1)
    frame = xyxy_to_quad([0, 0, view.camera.width, view.camera.height])
    border = np.linspace(frame, np.roll(frame, -1, axis=0), 8, endpoint=False, axis=1).reshape(-1, 2)
    tops, outlines = shapely.polygons(slopes[:, :4]), shapely.convex_hull(shapely.multipoints(slopes))
    field, areas = shapely.Polygon(pixels_to_slopes(border, view.camera)), np.maximum(shapely.area(tops), 1e-12)
    inside = shapely.area(shapely.intersection(tops, field)) / areas * (local[..., 2] > 1).all(axis=1)
    heights, uncovered = corners_mm[:, 0, 2], np.ones(len(tops))
    for index in np.flatnonzero(heights < heights.max(initial=-np.inf) - 1):
        uncovered[index] = (
            tops[index].difference(shapely.union_all(outlines[heights > heights[index] + 1])).area / areas[index]
        )
    return inside, uncovered
