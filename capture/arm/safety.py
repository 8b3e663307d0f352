"""Checking a whole path before anything moves. This adds to the cell's own guarding and replaces none of it."""

from collections.abc import Callable, Sequence
from itertools import product
from typing import Self

import numpy as np
from pydantic import AliasChoices, BaseModel, Field, model_validator

from woodencube.capture.arm.kinematics import joint_fault, link_poses
from woodencube.capture.devices import ArmError
from woodencube.geometry.arrays import Floats

Point = tuple[float, float, float]
Surface = Callable[[Floats], Floats]
"""How far points (N, 3) are above a measured table."""

# Balls round the frames of link_poses. Each link lies within the hull of the balls at its ends.
_BALLS = (("the elbow", 2, 110.0), ("the forearm", 3, 110.0), ("the wrist", 4, 70.0), ("the flange", 5, 40.0))
_ARM_LENGTH_MM = 1015
_STEP_RAD = 0.04  # between the samples of a path, summed over the axes


class Limits(BaseModel, frozen=True, extra="forbid", allow_inf_nan=False):
    board_z_mm: float | None = Field(
        default=None,
        validation_alias=AliasChoices("table_z_mm", "board_z_mm"),  # the second is as stored files and 0.2.0 spell it
        description="Height of the table's highest point in the robot's base frame. Left out, it is taken from the "
        "calibrations. The arm does not move without one or the other, so give it for the first calibration drive.",
    )
    clearance_mm: float = Field(
        default=60,
        ge=0,
        description="Least gap between the table and the arm, camera or lens. Every part and stack must fit in it.",
    )
    workspace_min_mm: Point = Field(
        default=(-400, -700, 0),
        description="Lowest X, Y, Z of the box, in the base frame, that holds the elbow, wrist, camera and lens.",
    )
    workspace_max_mm: Point = Field(default=(1000, 700, 1300), description="Highest X, Y, Z of that box.")
    tool_min_mm: Point = Field(
        default=(-80, -80, 0),
        description="Lowest X, Y, Z of a box, in the flange frame, round the camera, lens, bracket and plug.",
    )
    tool_max_mm: Point = Field(
        default=(80, 80, 160), description="Highest X, Y, Z of that box. Z points out of the flange."
    )

    @model_validator(mode="after")
    def _boxes_have_volume(self) -> Self:
        for box in ("workspace", "tool"):
            if not np.less(getattr(self, f"{box}_min_mm"), getattr(self, f"{box}_max_mm")).all():
                raise ValueError(f"each of {box}_min_mm must be below the same one of {box}_max_mm")
        return self

    @property
    def tool_corners_mm(self) -> Floats:
        """(8, 3), in the flange frame."""
        return np.array(list(product(*zip(self.tool_min_mm, self.tool_max_mm, strict=True))))


def check_path(waypoints_rad: Sequence[Floats] | Floats, limits: Limits, surfaces: Sequence[Surface] = ()) -> None:
    """Raise ArmError at the first fault on the straight joint-space lines through the waypoints, counted from 1.

    The first waypoint should be where the arm stands. The clearance holds over ``surfaces`` as over the stated height.
    """
    if limits.board_z_mm is None:
        raise ArmError("A path cannot be checked without the table's height. Give table_z_mm in the limits.")
    previous = None
    for number, waypoint in enumerate(waypoints_rad, 1):
        joints = np.asarray(waypoint, dtype=float)
        if fault := joint_fault(joints) or _body_fault(joints[None], limits, surfaces):
            raise ArmError(f"At pose {number} of the path, {fault}.")
        if previous is not None:
            steps = int(np.abs(joints - previous).sum() / _STEP_RAD) + 1
            if fault := _body_fault(np.linspace(previous, joints, steps + 1), limits, surfaces):
                raise ArmError(f"On the way from pose {number - 1} to pose {number} of the path, {fault}.")
        previous = joints


def _body_fault(joints_rad: Floats, limits: Limits, surfaces: Sequence[Surface]) -> str | None:
    """The worst breach of the first limit that is broken, over axes (N, 6) at most _STEP_RAD apart in sum."""
    assert limits.board_z_mm is not None
    frames = link_poses(joints_rad)
    corners = limits.tool_corners_mm
    tool = corners @ frames[:, 5, :3, :3].transpose(0, 2, 1) + frames[:, 5, None, :3, 3]
    parts: list[tuple[str, Floats, float]] = [("the camera and lens", tool.reshape(-1, 3), 0.0)]
    parts += [(name, frames[:, link, :3, 3], radius) for name, link, radius in _BALLS]
    # Between two samples, no point strays further than this from the straight line that joins them.
    bulge_mm = (_ARM_LENGTH_MM + np.linalg.norm(corners, axis=1).max()) * _STEP_RAD**2 / 8

    for name, points, radius in parts:
        low, high = points.min(axis=0) - radius - bulge_mm, points.max(axis=0) + radius + bulge_mm
        gaps = [("the table's surface", low[2] - limits.board_z_mm)]
        gaps += [("the table as it was calibrated", each(points).min() - radius - bulge_mm) for each in surfaces]
        for surface, gap in gaps:
            if gap < limits.clearance_mm:
                place = f"{gap:.0f} mm above" if gap >= 0 else f"{-gap:.0f} mm below"
                return f"{name} would be {place} {surface}, and clearance_mm is {limits.clearance_mm:g}"
        for axis, letter in enumerate("XYZ"):
            least, most = limits.workspace_min_mm[axis], limits.workspace_max_mm[axis]
            if low[axis] < least or high[axis] > most:
                reached = low[axis] if low[axis] < least else high[axis]
                return f"{name} would reach {letter} {reached:.0f} mm, outside the workspace ({least:g} to {most:g})"
    return None
