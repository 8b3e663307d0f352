"""``cell.toml``: all that is known of one workcell."""

import json
import tomllib
from pathlib import Path
from typing import Literal, Self

import numpy as np
from pydantic import BaseModel, Field, ValidationError, model_validator

from woodencube.capture.arm import ArmConfig
from woodencube.capture.arm.safety import Limits
from woodencube.capture.calibration import CalibrationFile, Target
from woodencube.capture.camera import CameraConfig
from woodencube.capture.pick_config import ClassGrasp, Gripper, Picking
from woodencube.capture.recording.sweep import Focus, Sweep
from woodencube.capture.table_height import TablePlane, measured_table
from woodencube.dataset.files import read_text
from woodencube.geometry.arrays import Floats
from woodencube.geometry.calibration import Calibration
from woodencube.geometry.errors import WoodenCubeError
from woodencube.geometry.poses import Xyzabc

_TABLE_TOLERANCE_MM = 5  # between two statements of the table's height


class Rig(BaseModel, frozen=True, extra="forbid", allow_inf_nan=False):
    park_deg: tuple[float, float, float, float, float, float] = Field(
        default=(0, -90, 90, 0, 90, 0),
        description="A1 to A6 while a person is in the cell. The lens needs its working distance free in front of it.",
    )
    camera_on: Literal["flange", "base"] = Field(
        default="flange", description='"flange", or "base" for a fixed camera, which can be calibrated but not swept.'
    )
    camera: Xyzabc = Field(
        description="Roughly where the lens is in that frame. Its Z looks ahead, and its X runs along the image's rows."
    )

    @property
    def park_rad(self) -> Floats:
        return np.radians(self.park_deg)


class Calibrating(BaseModel, frozen=True, extra="forbid", allow_inf_nan=False):
    thickness_mm: float = Field(default=0, ge=0, description="How far the target's face lies above the table.")
    target_in_flange: Xyzabc | None = Field(
        default=None, description="For a fixed camera: roughly where the arm holds the target's middle, Z into it."
    )
    views: int = Field(default=20, ge=8, le=200, description="How many poses to drive to.")
    tilt_deg: float = Field(default=28, ge=10, le=45, description="How far they lean from straight on.")


class Cell(BaseModel, frozen=True, extra="forbid"):
    camera: CameraConfig = CameraConfig()
    arm: ArmConfig
    limits: Limits = Limits()
    rig: Rig
    target: Target
    calibrate: Calibrating = Calibrating()
    sweep: Sweep
    focus: tuple[Focus, ...] = Field(min_length=1)
    gripper: Gripper = Gripper()
    pick: Picking = Picking()
    grasp: dict[str, ClassGrasp] = Field(default_factory=dict)
    """By the class's name."""

    @model_validator(mode="after")
    def _parts_agree(self) -> Self:
        for key in ("name", "calibration"):
            if len({getattr(focus, key) for focus in self.focus}) < len(self.focus):
                raise ValueError(f"each [[focus]] needs a {key} of its own, since refocusing changes the lens")
        if (self.rig.camera_on == "base") != (self.calibrate.target_in_flange is not None):
            raise ValueError('give [calibrate] target_in_flange if, and only if, [rig] camera_on is "base"')
        if fault := self.tool_fault(self.calibrate.target_in_flange or self.rig.camera):
            raise ValueError(fault)
        tallest_mm = max(self.sweep.cube_edge_mm or 0, self.sweep.tallest_part_mm or 0, self.calibrate.thickness_mm)
        if tallest_mm >= self.limits.clearance_mm:
            raise ValueError(f"[limits] clearance_mm must be more than the {tallest_mm:g} mm that stand on the table")
        if min(height for focus in self.focus for height in focus.heights_mm) <= tallest_mm:
            raise ValueError(f"[[focus]] heights_mm must be more than the {tallest_mm:g} mm that stand on the table")
        return self

    def tool_fault(self, carried: Xyzabc) -> str | None:
        """Clearance is checked for the tool's box, so that must hold the lens, or the target, that the arm carries."""
        place_mm = carried.pose[:3, 3]
        if (self.limits.tool_min_mm <= place_mm).all() and (place_mm <= self.limits.tool_max_mm).all():
            return None
        return (
            f"the {'lens' if self.rig.camera_on == 'flange' else 'target'} is at X {carried.X:.0f}, Y {carried.Y:.0f}, "
            f"Z {carried.Z:.0f} on the flange, outside the box of [limits] tool_min_mm and tool_max_mm"
        )

    def focus_distance_mm(self, focus: Focus) -> float:
        """From the lens to the parts' tops, midway between the setting's heights."""
        tops_mm = self.sweep.cube_edge_mm or self.sweep.tallest_part_mm or 0
        return (min(focus.heights_mm) + max(focus.heights_mm)) / 2 - tops_mm

    def table_z_mm(self) -> float:
        """The height that views are planned from: the stated one, or else the measured one at the sweep's centre."""
        if self.limits.board_z_mm is not None:
            return self.limits.board_z_mm
        return max(table.z_mm(*self.sweep.centre_mm) for table in self._measured_tables())

    def safe_limits(self) -> Limits:
        """The limits that paths are checked against. A height that is not stated is the highest that is measured."""
        if self.limits.board_z_mm is not None:
            return self.limits
        highest_mm = max(table.highest_mm(self.limits) for table in self._measured_tables())
        return self.limits.model_copy(update={"board_z_mm": highest_mm})

    def _measured_tables(self) -> list[TablePlane]:
        tables = (measured_table(focus.calibration, self.calibrate.thickness_mm) for focus in self.focus)
        if found := [table for table in tables if table]:
            return found
        raise WoodenCubeError(
            "The table's height is not known, so no move can be checked: no calibration of this cell has measured it, "
            "or its target did not lie on the table. "
            "Give [limits] table_z_mm, the height of the table's highest point in the base frame. Nothing moved."
        )

    def with_sweep(self, **changes: object) -> Self:
        """A copy with those of the sweep's values replaced that are not None."""
        given = {key: value for key, value in changes.items() if value is not None}
        return self.model_copy(update={"sweep": self.sweep.model_copy(update=given)})


def load_cell(path: Path) -> Cell:
    """Read a cell.toml. The error lists every key that is wrong. Paths in it are relative to the file."""
    if not path.exists():
        raise WoodenCubeError(f"There is no {path}. Write one with cube-capture init, or try --sim.")
    try:
        # Through JSON, strict mode takes arrays for tuples and text for paths, but not true or "5" for a number.
        cell = Cell.model_validate_json(json.dumps(tomllib.loads(read_text(path)), default=str), strict=True)
    except tomllib.TOMLDecodeError as error:
        raise WoodenCubeError(f"{path}: {error}") from error
    except ValidationError as error:
        plain = {"missing": "needs a value", "extra_forbidden": "is not a known key"}
        faults = [
            f"{path}: {_key(fault['loc'])}{plain.get(fault['type']) or fault['msg'].removeprefix('Value error, ')}"
            for fault in error.errors()
            if not (fault["type"] == "too_short" and fault["input"])  # Its entries' own faults are listed.
        ]
        raise WoodenCubeError("\n".join(faults)) from error
    focus = tuple(
        each.model_copy(update={"calibration": path.parent / each.calibration.expanduser()}) for each in cell.focus
    )
    producer = cell.camera.producer and path.parent / cell.camera.producer.expanduser()
    camera = cell.camera.model_copy(update={"producer": producer})
    pick = cell.pick.model_copy(update={"log": path.parent / cell.pick.log.expanduser()})
    return cell.model_copy(update={"focus": focus, "camera": camera, "pick": pick})


def load_calibration(cell: Cell, focus: Focus) -> Calibration:
    """A focus setting's calibration, with the height of the table itself and not of the target on it."""
    if not focus.calibration.exists():
        raise WoodenCubeError(
            f'The focus setting "{focus.name}" has no calibration yet. '
            f"Make it with cube-capture calibrate --cell CELL --out {focus.calibration}"
        )
    calibration = CalibrationFile.load_real(focus.calibration).calibration
    if (calibration.camera_in_flange is not None) != (cell.rig.camera_on == "flange"):
        raise WoodenCubeError(f"{focus.calibration} is not of a camera on the {cell.rig.camera_on}; calibrate again.")
    if calibration.camera_in_flange and (fault := cell.tool_fault(calibration.camera_in_flange)):
        raise WoodenCubeError(f"{focus.calibration}: {fault}")
    if calibration.board_z_mm is not None:
        board_z_mm = calibration.board_z_mm - cell.calibrate.thickness_mm
        _check_height(cell, focus, board_z_mm, level=True)
        return calibration.model_copy(update={"board_z_mm": board_z_mm})
    if table := measured_table(focus.calibration, cell.calibrate.thickness_mm):
        _check_height(cell, focus, table.z_mm(*cell.sweep.centre_mm), level=False)
    return calibration


def _check_height(cell: Cell, focus: Focus, measured_mm: float, *, level: bool) -> None:
    """A sloping table's stated height is that of its highest point, so its middle may be lower but not higher."""
    stated_mm, lower_mm = cell.limits.board_z_mm, cell.table_z_mm() - measured_mm
    if stated_mm is None and lower_mm > _TABLE_TOLERANCE_MM:
        raise WoodenCubeError(
            f"{focus.calibration} puts the table {lower_mm:.1f} mm lower than another focus setting's calibration "
            "does. Calibrate again the one that was made before the table or the target changed."
        )
    if stated_mm is not None and (abs(lower_mm) if level else -lower_mm) > _TABLE_TOLERANCE_MM:
        raise WoodenCubeError(
            f"{focus.calibration} puts the table at z = {measured_mm:.1f} mm, and [limits] table_z_mm is "
            f"{stated_mm:g}. Correct that or [calibrate] thickness_mm, or calibrate again."
        )


def _key(location: tuple[int | str, ...]) -> str:
    if not location:
        return ""
    table, *rest = (f"no. {part + 1}" if isinstance(part, int) else part for part in location)
    return " ".join([f"[{table}]", *rest]) + ": "
