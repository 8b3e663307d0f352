"""Where an image was taken from, and where the table is."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from woodencube.capture.cell import Cell, load_calibration
from woodencube.capture.recording.sweep import Focus
from woodencube.capture.table_height import TablePlane, measured_table
from woodencube.detection.known_parts import KnownParts
from woodencube.geometry.calibration import Calibration
from woodencube.geometry.camera import View
from woodencube.geometry.errors import WoodenCubeError
from woodencube.geometry.poses import Pose


@dataclass(frozen=True, eq=False)
class Viewpoint:
    """``base_T_table`` is the workplane, with z up. ``fault`` says why no grasp can be trusted from here."""

    calibration: Calibration
    base_T_flange: Pose
    base_T_table: Pose
    fault: str | None = None
    base_T_camera: Pose | None = None
    """Where the labeller has placed the camera, which a real arm's pose tells less exactly."""

    @cached_property
    def view(self) -> View:
        """The camera in the table's frame."""
        placed = self.base_T_camera
        base_T_camera = self.calibration.base_T_camera(self.base_T_flange) if placed is None else placed
        return View(self.calibration.camera, np.linalg.inv(self.base_T_table) @ base_T_camera)

    def at(self, base_T_flange: Pose) -> "Viewpoint":
        return replace(self, base_T_flange=base_T_flange, base_T_camera=None)

    def judged_by(self, parts: KnownParts) -> "Viewpoint":
        """With the fault that the labeller found in this calibration, if a run knows of one."""
        for misfit in parts.misfits:
            if misfit.is_of(self.calibration):
                return replace(self, fault=f"in the last scene of the run's dataset, {misfit.finding}; calibrate again")
        return self


def level_table(z_mm: float | None) -> Pose:
    if z_mm is None:
        raise WoodenCubeError("A grasp needs the table's height: give --table-z-mm, or [limits] table_z_mm.")
    return table_pose(TablePlane(np.array([0, 0, z_mm]), np.array([0.0, 0, 1])))


def table_pose(plane: TablePlane) -> Pose:
    """The frame of a plane, with its origin over the base's and its x over the base's x."""
    y_axis = np.cross(plane.normal, (1, 0, 0))
    y_axis /= np.linalg.norm(y_axis)
    pose = np.eye(4)
    pose[:3] = np.column_stack([np.cross(y_axis, plane.normal), y_axis, plane.normal, (0, 0, plane.z_mm(0, 0))])
    return pose


def cell_viewpoint(cell: Cell, focus: Focus, board_z_mm: float | None = None) -> Viewpoint:
    """With the flange at the origin. The table is as the calibration measured it, unless a height is given."""
    calibration = load_calibration(cell, focus)
    if board_z_mm is None and (plane := measured_table(focus.calibration, cell.calibrate.thickness_mm)):
        return Viewpoint(calibration, np.eye(4), table_pose(plane))
    z_mm = cell.limits.board_z_mm if board_z_mm is None else board_z_mm
    return Viewpoint(calibration.model_copy(update={"board_z_mm": z_mm}), np.eye(4), level_table(z_mm))
