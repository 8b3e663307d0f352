"""Where ``cube-detect`` learns the camera's pose: from recorded scenes, from its flags, or live from the cell."""

import math
import re
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import click

from woodencube.capture.calibration import CalibrationFile
from woodencube.capture.camera import open_camera
from woodencube.capture.cell import Cell, load_calibration, load_cell
from woodencube.capture.recording.snapshot import take_snapshot
from woodencube.capture.simulation.cell import simulated_cell
from woodencube.capture.table_height import measured_table
from woodencube.cli.console import warn
from woodencube.dataset.folders import stem_key
from woodencube.detection.runtime.folder import recorded_viewpoints
from woodencube.detection.runtime.grasps import Viewpoint
from woodencube.geometry.arrays import Rgb
from woodencube.geometry.calibration import Calibration
from woodencube.geometry.poses import Pose, Xyzabc


@dataclass
class Grasping:
    images: Path | None
    scenes: Path | None
    pose: str | None
    calibration: Path | None
    cell: Path | None
    focus: str | None
    sim: bool
    cube_mm: float | None
    board_z_mm: float | None

    def __post_init__(self) -> None:
        if sum(map(bool, (self.scenes, self.calibration or self.sim, self.cell))) > 1:
            raise click.UsageError("Give only one of --scenes, --cell, and --calibration or --sim.")
        if not self.images and (self.pose or not (self.cell or self.sim)):
            raise click.UsageError("Give IMAGES, or --cell or --sim alone to take one.")
        if self.images and (self.sim or bool(self.pose) != bool(self.calibration or self.cell)):
            raise click.UsageError("With IMAGES, --pose goes together with --calibration or --cell.")
        if self.board_z_mm is not None and not math.isfinite(self.board_z_mm):
            raise click.BadParameter("give a finite number", param_hint="--board-z-mm")
        if self.calibration and not self.sim and None in (self.cube_mm, self.board_z_mm):
            raise click.UsageError(
                "--calibration needs --cube-mm and --board-z-mm; the height in the file is that of the target's face."
            )

    def of(self, image: Path) -> Viewpoint | None:
        """A dataset's own scenes are used only where they say all that a grasp needs."""
        if self.pose:
            return self._given
        if not (recorded := self._recorded.get(stem_key(image.stem))):
            if self._recorded or self.scenes:
                warn(f"{image}: no scene has its pose, so it gets no grasps")
            return None
        viewpoint = self._completed(recorded)
        return (
            viewpoint if self.scenes or None not in (viewpoint.cube_edge_mm, viewpoint.calibration.board_z_mm) else None
        )

    def live(self) -> tuple[Rgb, Viewpoint]:
        if self.cell:
            cell = load_cell(self.cell)
            calibration = self._calibration_in(cell)
            with open_camera(cell.camera) as camera:
                image, base_T_flange = take_snapshot(cell, camera)
        else:
            with simulated_cell(over_cubes=True, calibration=self.calibration) as world:
                cell, calibration = world.cell, world.calibration
                image, base_T_flange = take_snapshot(cell, world.camera)
        return image, self._completed(Viewpoint(calibration, base_T_flange, cell.sweep.cube_edge_mm))

    @cached_property
    def _recorded(self) -> dict[str, Viewpoint]:
        assert self.images
        return recorded_viewpoints(self.scenes or self.images / "scenes")

    @cached_property
    def _given(self) -> Viewpoint:
        base_T_flange = _parse_pose(self.pose or "")
        if self.calibration:
            return self._completed(Viewpoint(CalibrationFile.load(self.calibration).calibration, base_T_flange, None))
        assert self.cell
        cell = load_cell(self.cell)
        return self._completed(Viewpoint(self._calibration_in(cell), base_T_flange, cell.sweep.cube_edge_mm))

    def _calibration_in(self, cell: Cell) -> Calibration:
        chosen = [focus for focus in cell.focus if self.focus in (None, focus.name)]
        if len(chosen) != 1:
            names = ", ".join(focus.name for focus in cell.focus)
            raise click.UsageError(f"Say with --focus what the lens is set to: {names}.")
        calibration = load_calibration(cell, chosen[0])
        if measured_table(chosen[0].calibration, cell.calibrate.thickness_mm):
            # If the table slopes it has no one height. The limits give its highest point, and no part stands there.
            return calibration
        return calibration.model_copy(update={"board_z_mm": cell.limits.board_z_mm})

    def _completed(self, viewpoint: Viewpoint) -> Viewpoint:
        height = {} if self.board_z_mm is None else {"board_z_mm": self.board_z_mm}
        calibration = viewpoint.calibration.model_copy(update=height)
        return replace(viewpoint, calibration=calibration, cube_edge_mm=self.cube_mm or viewpoint.cube_edge_mm)


def _parse_pose(text: str) -> Pose:
    try:
        return Xyzabc.model_validate(dict(zip("XYZABC", re.split(r"[\s,]+", text.strip()), strict=True))).pose
    except ValueError:
        message = "give six numbers, in millimetres and degrees, such as 500,0,700,0,0,180"
        raise click.BadParameter(message, param_hint="--pose") from None
