"""Where ``cube-detect`` learns the camera's pose: from recorded scenes, from its flags, or live from the cell."""

from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import click
import numpy as np

from woodencube.capture.calibration import CalibrationFile
from woodencube.capture.camera import open_camera
from woodencube.capture.cell import Cell, load_cell
from woodencube.capture.pick_config import Gripper
from woodencube.capture.recording.snapshot import take_snapshot
from woodencube.capture.simulation.cell import simulated_cell
from woodencube.cli.console import warn
from woodencube.dataset.folders import stem_key
from woodencube.dataset.image_folders import images_in
from woodencube.dataset.poses import parse_pose
from woodencube.dataset.scenes.recorded import read_scenes
from woodencube.detection import Detections, Detector
from woodencube.geometry.arrays import Rgb
from woodencube.geometry.errors import WoodenCubeError
from woodencube.picking.assembly import chosen_focus, planner_for, shapes_of
from woodencube.picking.observation import observe
from woodencube.picking.planner import Plan, Planner
from woodencube.picking.recorded import RecordedView, ScenePlans, recorded_views
from woodencube.picking.rehearsal import believed_table, stocked
from woodencube.picking.viewpoint import Viewpoint, cell_viewpoint, level_table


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
    table_z_mm: float | None
    fingers: str | None = None
    opening_mm: float | None = None
    seed: int | None = None
    _live: tuple[Cell, Viewpoint] | None = field(default=None, init=False)

    def __post_init__(self) -> None:
        if sum(map(bool, (self.scenes, self.calibration or self.sim, self.cell and not self.sim))) > 1:
            raise click.UsageError("Give only one of --scenes, --cell, and --calibration or --sim.")
        if not self.images and (self.pose or not (self.cell or self.sim)):
            raise click.UsageError("Give IMAGES, or --cell or --sim alone to take one.")
        if self.images and (self.sim or bool(self.pose) != bool(self.calibration or self.cell)):
            raise click.UsageError("With IMAGES, --pose goes together with --calibration or --cell.")
        if self.seed is not None and not self.sim:
            raise click.UsageError("--seed goes only with --sim.")
        if self.calibration and not self.sim and self.table_z_mm is None:
            raise click.UsageError("--calibration needs --table-z-mm: the file's height is that of the target's face.")
        self._stated = _parse_fingers(self.fingers) | ({"opening_mm": self.opening_mm} if self.opening_mm else {})

    def begin(self, detector: Detector, least_score: float, stems: list[str]) -> None:
        """Whatever is wrong with the flags or the cell is found here, before any image is looked at."""
        if self.pose and len(stems) > 1:
            raise click.UsageError(
                f"--pose is the pose of one image, and {self.images} holds {len(stems)}. "
                "Name one image, or give each its pose with --scenes."
            )
        self._detector, self._least_score = detector, least_score
        self._plans = ScenePlans(stems, lambda key: self._recorded[key].scene if key in self._recorded else key)
        if self.pose:
            self._live_planner(self.given[0])

    def add(self, stem: str, image: Rgb, found: Detections) -> None:
        """A dataset's own scenes are used only where they say all that a grasp needs."""
        if self.pose or self._live:
            cell, viewpoint = self._live or self.given
            planner, viewpoint = self._live_planner(cell), viewpoint.judged_by(self._detector.parts)
        elif recorded := self._recorded.get(stem_key(stem)):
            edge_mm = self.cube_mm or recorded.cube_edge_mm
            if not self.scenes and not (recorded.viewpoint and shapes_of(self._detector, edge_mm)):
                return
            if not recorded.viewpoint:
                raise WoodenCubeError("A grasp needs the table's height: give --table-z-mm.")
            viewpoint, gripper = recorded.viewpoint, Gripper.model_validate(self._stated)
            planner = planner_for(self._detector, edge_mm, None, gripper, self._least_score)
        else:
            if self._recorded or self.scenes:
                warn(f"{stem}: no scene has its pose in an arm's base frame, so it gets no grasps")
            return
        self._plans.add(stem, observe(image, found, viewpoint, planner.shapes), planner)

    def plans(self) -> dict[str, Plan]:
        return self._plans.finish()

    def live(self) -> Rgb:
        """One image from where the arm stands."""
        if self.sim:
            with simulated_cell(over_cubes=True, calibration=self.calibration, cell_file=self.cell) as world:
                cell, stock = stocked(world.cell, self._detector, own_cell=bool(self.cell))
                world.camera.show(stock.board(self.seed or 0, 0, cell.sweep.centre_mm, hard=False))
                image, base_T_flange = take_snapshot(cell, world.camera)
                table = believed_table(world) if self.table_z_mm is None else level_table(self.table_z_mm)
                self._live = cell, Viewpoint(world.calibration, base_T_flange, table)
            return image
        assert self.cell
        cell = load_cell(self.cell)
        viewpoint = cell_viewpoint(cell, chosen_focus(cell, self.focus), self.table_z_mm)
        self._live_planner(cell)
        with open_camera(cell.camera) as camera:
            image, base_T_flange = take_snapshot(cell, camera)
        self._live = cell, viewpoint.at(base_T_flange)
        return image

    @cached_property
    def given(self) -> tuple[Cell | None, Viewpoint]:
        if cell := load_cell(self.cell) if self.cell else None:
            viewpoint = cell_viewpoint(cell, chosen_focus(cell, self.focus), self.table_z_mm)
        else:
            assert self.calibration
            load = CalibrationFile.load if self.images and _is_simulated(self.images) else CalibrationFile.load_real
            calibration = load(self.calibration).calibration
            calibration = calibration.model_copy(update={"board_z_mm": self.table_z_mm})
            viewpoint = Viewpoint(calibration, np.eye(4), level_table(self.table_z_mm))
        try:
            return cell, viewpoint.at(parse_pose(self.pose or "", viewpoint.calibration))
        except WoodenCubeError as error:
            raise click.BadParameter(str(error), param_hint="--pose") from None

    def _live_planner(self, cell: Cell | None) -> Planner:
        gripper = (cell.gripper if cell else Gripper()).model_copy(update=self._stated)
        edge_mm = self.cube_mm or (cell.sweep.cube_edge_mm if cell else None)
        return planner_for(self._detector, edge_mm, cell, gripper, self._least_score)

    @cached_property
    def _recorded(self) -> dict[str, RecordedView]:
        if not self.images or self.pose:
            return {}
        return recorded_views(self.scenes or self.images / "scenes", self.table_z_mm)


def _is_simulated(images: Path) -> bool:
    """Whether all of them are frames that ``cube-capture run --sim`` has recorded where they lie."""
    files = images_in(images, rename=True).files
    roots = {path.resolve().parent.parent for path in files.values()}
    scenes = [each for root in roots for each in read_scenes(root / "scenes").values()]
    return files.keys() <= {
        e.key for scene in scenes if scene.recording and scene.recording.simulated for e in scene.frames
    }


def _parse_fingers(text: str | None) -> dict[str, Any]:
    if text is None:
        return {}
    try:
        width_mm, thickness_mm = map(float, text.lower().split("x"))
        sizes = {"kind": "fingers", "finger_width_mm": width_mm, "finger_thickness_mm": thickness_mm}
        Gripper.model_validate(sizes)
    except ValueError:
        message = "give a finger's width and thickness in millimetres, such as 20x8"
        raise click.BadParameter(message, param_hint="--fingers") from None
    return sizes
