"""Solved scenes that are made from the simulator's truth."""

import numpy as np
import shapely

from woodencube.capture.devices import Exposure
from woodencube.capture.simulation import SimulatedCamera, true_calibration
from woodencube.cs_sam.multiview.group.appearance import appearances
from woodencube.dataset.scenes.solutions import Part, SceneSolution, solution_path, solved_scenes
from woodencube.geometry.boxes import directions, min_area_box
from woodencube.geometry.camera import View
from woodencube.geometry.poses import Xyzabc


def part_of(block, **fields):
    corners = np.array(shapely.geometry.polygon.orient(block.footprint).exterior.coords)[:-1]
    x, y, _, _, yaw = min_area_box(corners)
    outline = (corners - (x, y)) @ directions(yaw + np.array([0, np.pi / 2])).T
    place = {"x_mm": x, "y_mm": y, "yaw_deg": np.degrees(yaw), "base_mm": block.base_mm, "top_mm": block.top_mm}
    return Part(outline_mm=outline.tolist(), **place, **fields)


def measured(scene, poses, exposure_us=8000, count=None):
    """A scene's parts, or the first ``count`` of them, with their appearance in these views."""
    calibration, flange, shots = true_calibration(0.3), np.eye(4), []
    camera = SimulatedCamera(calibration, lambda: flange)
    camera.configure(Exposure(exposure_us, 0.0, (1.0, 1.0, 1.0)))
    camera.show(scene)
    for pose in poses:
        flange[:] = pose @ np.linalg.inv(calibration.base_T_camera(np.eye(4)))
        shots.append((camera.grab(timeout_s=1), View(calibration.camera, pose)))
    parts = [part_of(block) for block in scene.blocks[:count]]
    for part, appearance in zip(parts, appearances(parts, shots), strict=True):
        part.appearance = appearance
    return parts


def solution_of(parts):
    copies = [part.model_copy(deep=True) for part in parts]
    return SceneSolution(workplane_in_base=Xyzabc.from_pose(np.eye(4)), parts=copies, views=[])


def store(root, solution, name=None):
    solution.save(solution_path(root, name or f"scene_{len(solved_scenes(root))}"))
    return solution
