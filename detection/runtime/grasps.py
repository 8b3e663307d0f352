"""From a cube's top face in an image to the pose of a tool that would pick it up. Nothing here moves anything."""

import math
from dataclasses import dataclass

import numpy as np

from woodencube.detection.runtime.detections import Detections
from woodencube.geometry.arrays import Floats
from woodencube.geometry.boxes import quad_to_box
from woodencube.geometry.calibration import Calibration
from woodencube.geometry.camera import View
from woodencube.geometry.errors import WoodenCubeError
from woodencube.geometry.poses import Pose, Xyzabc

_SIZE_TOLERANCE = 0.035  # of the edge, for the mean side: under half of what one level adds at a height of 700 mm
_SIDE_TOLERANCE = 0.08  # of the edge, for each side, which is measured less exactly than their mean


@dataclass(frozen=True, eq=False)
class Viewpoint:
    """What is known when an image is taken. The calibration's ``board_z_mm`` is that of the table itself."""

    calibration: Calibration
    base_T_flange: Pose
    cube_edge_mm: float | None


@dataclass(frozen=True)
class Grasp:
    """``pose`` is the tool point in the base frame. Where there is none, ``refused`` says why."""

    name: str
    score: float
    pose: Xyzabc | None = None
    refused: str | None = None


def grasps_of(found: Detections, image_shape: tuple[int, ...], viewpoint: Viewpoint) -> list[Grasp]:
    """For each detection: the centre of the top face, pointing down, at the yaw nearest the flange's."""
    calibration, edge_mm, lens = viewpoint.calibration, viewpoint.cube_edge_mm, viewpoint.calibration.camera
    if image_shape[1::-1] != (lens.width, lens.height):
        raise WoodenCubeError(
            f"The image is {image_shape[1]} x {image_shape[0]}, but the calibration is of {lens.width} x {lens.height}."
        )
    if calibration.board_z_mm is None or edge_mm is None:
        raise WoodenCubeError("A grasp needs the table's height and the cubes' edge: give --board-z-mm and --cube-mm.")
    view, grasps = View(lens, calibration.base_T_camera(viewpoint.base_T_flange)), []
    heading = math.atan2(viewpoint.base_T_flange[1, 0], viewpoint.base_T_flange[0, 0])
    for quad, kind, score in zip(found.quads, found.kinds, found.scores.round(4).tolist(), strict=True):
        try:
            top_mm = _top_face(quad, view, calibration.board_z_mm, edge_mm)
        except WoodenCubeError as error:
            grasps.append(Grasp(found.classes[kind], score, refused=str(error)))
            continue
        turn = (quad_to_box(top_mm[:, :2])[4] - heading + math.pi / 4) % (math.pi / 2) - math.pi / 4
        x, y, z, a = np.round([*top_mm.mean(axis=0), (math.degrees(heading + turn) + 180) % 360 - 180], 3).tolist()
        grasps.append(Grasp(found.classes[kind], score, Xyzabc(X=x, Y=y, Z=z, A=a, B=0, C=180)))
    return grasps


def _top_face(quad: Floats, view: View, board_z_mm: float, edge_mm: float) -> Floats:
    """Corners (4, 3) in the base frame. A cube that stands on others looks larger, which tells its level."""
    if ((quad < 0) | (quad > (view.camera.width, view.camera.height))).any():
        raise WoodenCubeError("the image's border cuts it")
    z_mm = board_z_mm + edge_mm
    sides_mm = _sides(view.back_project(quad, z_mm))
    if not np.isfinite(sides_mm).all() or view.position_mm[2] <= z_mm or not sides_mm.any():
        raise WoodenCubeError("the camera does not look down on it; check the pose and the table's height")
    level = max(round((view.position_mm[2] - z_mm) * (1 - edge_mm / sides_mm.mean()) / edge_mm), 0)
    top_mm = view.back_project(quad, z_mm + level * edge_mm)
    misfits = _sides(top_mm) / edge_mm - 1
    if not (abs(misfits.mean()) <= _SIZE_TOLERANCE and np.abs(misfits).max() <= _SIDE_TOLERANCE):
        raise WoodenCubeError(f"its sides measure {sides_mm.min():.1f} to {sides_mm.max():.1f} mm, not {edge_mm:g}")
    return top_mm


def _sides(corners: Floats) -> Floats:
    return np.asarray(np.linalg.norm(np.roll(corners, -1, axis=0) - corners, axis=1))
