"""Rendered scenes, and a stand-in for the solver that answers from their truth, to test all that is round it."""

from pathlib import Path

import numpy as np
import shapely

from woodencube.capture.simulation import orbit_poses, write_recording
from woodencube.cs_sam.multiview.group.appearance import appearances
from woodencube.cs_sam.pipeline import labeller
from woodencube.dataset.scenes.solutions import Part, SceneSolution, SolvedView
from woodencube.geometry.boxes import directions, min_area_box
from woodencube.geometry.poses import Xyzabc

LEVEL = Xyzabc(X=0, Y=0, Z=0, A=0, B=0, C=0)


def part_of(solid, name=""):
    """A simulated solid as the solver would give it."""
    rim = np.array(shapely.geometry.polygon.orient(solid.footprint).exterior.coords)[:-1]
    x, y, _, _, yaw = min_area_box(rim).tolist()
    outline = (rim - (x, y)) @ directions(yaw + np.array([0, np.pi / 2])).T
    heights = {"base_mm": solid.base_mm, "top_mm": solid.top_mm}
    return Part(name=name, x_mm=x, y_mm=y, yaw_deg=np.degrees(yaw), outline_mm=outline.tolist(), **heights)


def block(x, y, size=(50, 50, 50), yaw_deg=0, base_mm=0, **fields):
    outline = [(a * size[0] / 2, b * size[1] / 2) for a, b in ((-1, -1), (1, -1), (1, 1), (-1, 1))]
    heights = {"base_mm": base_mm, "top_mm": base_mm + size[2]}
    return Part(x_mm=x, y_mm=y, yaw_deg=yaw_deg, outline_mm=outline, **heights, **fields)


def solution_of(parts, camera=None, table_T_cameras=(), workplane=LEVEL):
    views = [
        SolvedView(image=f"v{number}.png", camera=camera, camera_in_base=Xyzabc.from_pose(workplane.pose @ pose))
        for number, pose in enumerate(table_T_cameras)
    ]
    return SceneSolution(workplane_in_base=workplane, parts=parts, views=views)


def record(root, name, scene, views=4, **errors):
    """Write a recording of a sloping table. Returns its true solution, in which no part has a name."""
    poses = orbit_poses(len(scene.blocks), views, (0, 20))
    table = {"table_origin_mm": (500, 40, 30), "slope_deg": 3}
    recorded = write_recording(root, scene, poses, name=name, scale=0.3, **table, **errors)
    solved = [
        SolvedView(image=f"{stem}.jpg", camera=view.camera, camera_in_base=Xyzabc.from_pose(view.base_T_camera))
        for stem, view in recorded.views.items()
    ]
    workplane = Xyzabc.from_pose(recorded.base_T_table)
    return SceneSolution(workplane_in_base=workplane, parts=list(map(part_of, scene.blocks)), views=solved)


class StandInSolver:
    """Answers with ``answers[scene]``: a solution, or an error to raise. ``asked`` lists the scenes in order."""

    def __init__(self, monkeypatch, answers):
        self.answers = {name: solution.model_copy(deep=True) for name, solution in answers.items()}
        self.asked = []
        monkeypatch.setattr(labeller, "solve", self._solve)

    def _solve(self, stations, segmenter, **given):
        self.asked.append(scene := Path(stations[0].images[0]).stem.rpartition("_")[0])
        if isinstance(answer := self.answers[scene], Exception):
            raise answer
        solution = answer.model_copy(deep=True)
        pixels = {image: station.read() for station in stations for image in station.images}
        solution.views = [solved for solved in solution.views if solved.image in pixels]
        shots = [(pixels[solved.image], solution.view_of(solved)) for solved in solution.views]
        for part, appearance in zip(solution.parts, appearances(solution.parts, shots), strict=True):
            part.appearance = appearance
        return solution
