"""Rendered scenes, and a stand-in for the solver that answers from their truth, to test all that is round it."""

import zlib
from dataclasses import replace
from pathlib import Path

import numpy as np
import shapely

from woodencube.capture.simulation import orbit_poses, write_recording
from woodencube.cs_sam.multiview.group.appearance import appearances
from woodencube.cs_sam.pipeline import labeller
from woodencube.dataset import read_image
from woodencube.dataset.corrections import open_images, revise
from woodencube.dataset.records import LabelRecord
from woodencube.dataset.scenes.action import acting
from woodencube.dataset.scenes.image_labels import ImageLabels
from woodencube.dataset.scenes.recorded import SceneRecord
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


def record(root, name, scene, views=4, take=0, **errors):
    """Write a recording of a sloping table. Returns its true solution, in which no part has a name."""
    poses = orbit_poses(len(scene.blocks) + take, views, (0, 20))
    table = {"table_origin_mm": (500, 40, 30), "slope_deg": 3}
    recorded = write_recording(root, scene, poses, name=name, scale=0.3, **table, **errors)
    solved = [
        SolvedView(image=f"{stem}.jpg", camera=view.camera, camera_in_base=Xyzabc.from_pose(view.base_T_camera))
        for stem, view in recorded.views.items()
    ]
    workplane = Xyzabc.from_pose(recorded.base_T_table)
    return SceneSolution(workplane_in_base=workplane, parts=list(map(part_of, scene.blocks)), views=solved)


def save(dataset, stem, **changes):
    """As the editor does."""
    review = replace(dataset.review(stem), **changes)
    wanted = ImageLabels(list(map(LabelRecord.of, review.labels, review.accepted)), review.reviewed)
    with acting(dataset) as action:
        revise(action, open_images(action, [stem])[stem], stem, wanted)


def accept(dataset, stem):
    save(dataset, stem, accepted=[True] * len(dataset.labels(stem)), reviewed=True)


def move_base(recording, x_mm):
    """Change every pose, as a new base frame would."""
    scene = SceneRecord.load(path := Path(recording, "scenes/s.json"))
    for frame in scene.frames:
        frame.flange_in_base = frame.flange_in_base.model_copy(update={"X": frame.flange_in_base.X + x_mm})
    scene.save(path)


class StandInSolver:
    """Answers with ``answers[scene]``: a solution, or an error to raise. ``asked`` lists the scenes in order."""

    def __init__(self, monkeypatch, answers):
        self.answers = {name: solution.model_copy(deep=True) for name, solution in answers.items()}
        self.asked = []
        monkeypatch.setattr(labeller, "solve", self._solve)

    def _solve(self, viewpoints, segmenter, **given):
        self.asked.append(scene := Path(viewpoints[0].images[0]).stem.rpartition("_")[0])
        if isinstance(answer := self.answers[scene], Exception):
            raise answer
        solution = answer.model_copy(deep=True)
        pixels = {image: viewpoint.read() for viewpoint in viewpoints for image in viewpoint.images}
        solution.views = [solved for solved in solution.views if solved.image in pixels]
        shots = [(pixels[solved.image], solution.view_of(solved)) for solved in solution.views]
        for part, appearance in zip(solution.parts, appearances(solution.parts, shots), strict=True):
            part.appearance = appearance
        return solution


def with_appearances(root, solution):
    """The solution of the recording in ``root``, and the index of each of its views by a checksum of the pixels."""
    shots = [(read_image(root / "images" / solved.image), solution.view_of(solved)) for solved in solution.views]
    for part, appearance in zip(solution.parts, appearances(solution.parts, shots), strict=True):
        part.appearance = appearance
    return solution, {zlib.crc32(pixels.tobytes()): index for index, (pixels, _) in enumerate(shots)}


class RecognisingSolver:
    """Knows recordings by their pixels, whatever the images are called. ``known`` are from ``with_appearances``.

    As a real solver does, it finds the parts in another order and a little elsewhere if it is given other poses.
    """

    def __init__(self, monkeypatch, known):
        self._known = known
        monkeypatch.setattr(labeller, "solve", self._solve)

    def _solve(self, viewpoints, segmenter, **given):
        shown = {zlib.crc32(viewpoint.read().tobytes()): viewpoint for viewpoint in viewpoints}
        answer, indices = max(self._known, key=lambda each: len(each[1].keys() & shown.keys()))
        rng = np.random.default_rng(zlib.crc32(viewpoints[0].view.base_T_camera.round(6).tobytes()))
        own = [(answer.views[indices[key]], viewpoint) for key, viewpoint in shown.items() if key in indices]
        moved = own[0][1].view.base_T_camera @ np.linalg.inv(own[0][0].camera_in_base.pose)
        views = [
            solved.model_copy(
                update={"image": e.images[0], "camera_in_base": Xyzabc.from_pose(moved @ solved.camera_in_base.pose)}
            )
            for solved, e in own
        ]
        parts = [answer.parts[index].model_copy(deep=True) for index in rng.permutation(len(answer.parts))]
        for part in parts:
            part.x_mm, part.y_mm = part.x_mm + rng.uniform(-0.4, 0.4), part.y_mm + rng.uniform(-0.4, 0.4)
        workplane = Xyzabc.from_pose(moved @ answer.workplane_in_base.pose)
        return SceneSolution(workplane_in_base=workplane, parts=parts, views=views)
