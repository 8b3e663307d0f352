"""Grasps for a folder of images whose poses were recorded. Another view of the same scene is the second view."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from woodencube.dataset.folders import image_key, stem_key
from woodencube.dataset.scenes.recorded import read_scenes
from woodencube.dataset.scenes.solutions import SceneSolution
from woodencube.detection.known_parts import misfit_of
from woodencube.geometry.camera import View
from woodencube.picking.baselines import second_view_for
from woodencube.picking.observation import Observation
from woodencube.picking.planner import Plan, Planner
from woodencube.picking.refusals import Why
from woodencube.picking.viewpoint import Viewpoint, level_table

# On the table, between a view as it was recorded and as the labeller has placed it: the most if the first is used,
# and the most that a real arm's own errors explain if the second is.
_MOST_SLIP_MM, _MOST_CORRECTION_MM = 3.0, 6.0


@dataclass(frozen=True, eq=False)
class RecordedView:
    """``viewpoint`` is None if nothing says where the table is."""

    scene: str
    cube_edge_mm: float | None
    viewpoint: Viewpoint | None


def recorded_views(scenes: Path, board_z_mm: float | None = None) -> dict[str, RecordedView]:
    """By the key of each image's stem. Unless the table is stated here, a solved scene is as the labeller has it."""
    views = {}
    for name, scene in read_scenes(scenes).items():
        if scene.handheld:  # Its poses are in no robot's frame, and perhaps in no known unit.
            continue
        path = scenes / "cubes" / f"{name}.json"
        solution = SceneSolution.load(path) if path.exists() else None
        for frame in scene.frames:
            calibration, viewpoint = scene.calibration_of(frame), None
            z_mm = calibration.board_z_mm if board_z_mm is None else board_z_mm
            if z_mm is not None or solution:
                table = solution.workplane_in_base.pose if solution and z_mm is None else level_table(z_mm)
                viewpoint = Viewpoint(calibration, frame.flange_in_base.pose, table)
            if viewpoint and solution:
                viewpoint = _as_solved(viewpoint, solution, frame.key, board_z_mm is not None)
            views[frame.key] = RecordedView(name, scene.cube_edge_mm, viewpoint)
    return views


def _as_solved(viewpoint: Viewpoint, solution: SceneSolution, key: str, restated: bool) -> Viewpoint:
    """A table whose height is ``restated`` is kept, and is judged afresh against the labeller's."""
    misfit = misfit_of(viewpoint.calibration, solution)
    if misfit and not (restated and misfit.board_z_mm is not None):
        return replace(viewpoint, fault=f"the labeller has found that {misfit.finding}")
    solved = next((each for each in solution.views if image_key(each.image) == key), None)
    if not solved:
        return replace(viewpoint, fault="the labeller could not fit this image to its pose")
    middle_px = np.array([solved.camera.width, solved.camera.height]) / 2
    true_mm = solution.to_base(solution.view_of(solved).back_project(middle_px, 0))
    believed = View(solved.camera, viewpoint.view.base_T_camera).back_project(middle_px, 0)
    slip_mm = np.linalg.norm((viewpoint.base_T_table @ np.append(believed, 1))[:3] - true_mm)
    if slip_mm > (_MOST_SLIP_MM if restated else _MOST_CORRECTION_MM):
        return replace(viewpoint, fault=f"the labeller puts the table here {slip_mm:.1f} mm from where the pose does")
    if restated:
        return viewpoint
    return replace(viewpoint, base_T_table=solution.workplane_in_base.pose, base_T_camera=solved.camera_in_base.pose)


class ScenePlans:
    """Keeps a scene's observations until its last image has come, and then plans them all."""

    def __init__(self, stems: Iterable[str], scene_of: Callable[[str], str]) -> None:
        self._scene_of, self._plans = scene_of, dict[str, Plan]()
        self._expected = Counter(scene_of(stem_key(stem)) for stem in stems)
        self._waiting = defaultdict[str, dict[str, tuple[Observation, Planner]]](dict)

    def add(self, stem: str, observation: Observation, planner: Planner) -> None:
        self._waiting[scene := self._scene_of(stem_key(stem))][stem] = observation, planner
        if len(self._waiting[scene]) == self._expected[scene]:
            self._plan(scene)

    def finish(self) -> dict[str, Plan]:
        for scene in list(self._waiting):
            self._plan(scene)
        return dict(sorted(self._plans.items()))

    def _plan(self, scene: str) -> None:
        waiting = self._waiting.pop(scene)
        trusted = [each for each, _ in waiting.values() if not each.viewpoint.fault]
        for stem, (first, planner) in waiting.items():
            usable = [trusted[index] for index in second_view_for(first.eye_mm, (each.eye_mm for each in trusted))]
            plan = planner.plan(first, usable[0] if usable else None)
            if any(each.why == Why.NEAR_VIEWS for each in plan.refusals):
                furthest = max(usable, key=lambda each: np.linalg.norm((each.eye_mm - first.eye_mm)[:2]))
                plan = max(plan, planner.plan(first, furthest), key=lambda each: len(each.grasps))
            self._plans[stem] = plan


def plan_json(plan: Plan) -> dict[str, list[dict[str, Any]]]:
    """An image's entry in ``grasps.json``."""
    return {
        "grasps": [
            {"class": e.name, "score": e.score, **e.pose.model_dump()}
            | ({} if e.heading_deg is None else {"heading": e.heading_deg})
            | ({"after": list(e.after)} if e.after else {})
            for e in plan.grasps
        ],
        "refused": [{"class": e.name, "score": e.score, "reason": e.reason} for e in plan.refusals],
    }
