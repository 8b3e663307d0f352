"""The tables of ``cell.toml`` that say how parts are picked: the gripper, the service, and each class's own grasp."""

from pathlib import Path
from typing import Literal

from pydantic import BaseModel, Field

from woodencube.capture.devices import MachineAddress
from woodencube.geometry.poses import Xyzabc


class Gripper(BaseModel, frozen=True, extra="forbid", allow_inf_nan=False):
    kind: Literal["fingers", "suction"] = Field(
        default="fingers", description='"fingers", which are parallel and close along the tool\'s X, or "suction".'
    )
    finger_width_mm: float = Field(default=20, gt=0, description="Of each finger, along the tool's Y.")
    finger_thickness_mm: float = Field(default=8, gt=0, description="Of each finger, along the tool's X.")
    opening_mm: float | None = Field(
        default=None,
        gt=0,
        description="The gap between the open fingers. Left out, it is taken to be 12 mm more than the widest class.",
    )
    depth_mm: float = Field(
        default=20, gt=0, description="How far the fingertips go below a part's top, but at most half its height."
    )
    cup_mm: float = Field(default=20, gt=0, description="The diameter of the suction cup.")
    length_mm: float = Field(default=80, gt=0, description="From the fingertips or the cup up to the gripper's body.")
    body_mm: float = Field(default=90, gt=0, description="The diameter of a circle round the gripper's body.")
    margin_mm: float = Field(default=2, ge=0, description="The least gap between the gripper and a neighbour.")
    tool: Xyzabc | None = Field(
        default=None,
        description="Midway between the fingertips, or the cup, in the flange frame. Z points at the part. Left out, "
        "it is taken to lie on the flange's axis, just far enough out for the camera to keep its clearance.",
    )


class ClassGrasp(BaseModel, frozen=True, extra="forbid", allow_inf_nan=False):
    """In the class's own frame, which ``cube-pick RUN --list-classes`` shows."""

    x_mm: float = 0
    y_mm: float = 0
    axis_deg: float | None = None
    """The direction in which the fingers close. By default, any in which they hold."""


class Picking(BaseModel, frozen=True, extra="forbid", allow_inf_nan=False):
    listen_ip: MachineAddress | None = Field(
        default=None, description="This PC's address on the controller's network. cube-pick listens only there."
    )
    listen_port: int = Field(default=54610, ge=0, le=65535, description="The port that cube-pick listens on.")
    least_views: Literal[1, 2] = Field(
        default=2,
        description="2: cube-pick gives a grasp only when a view from another place confirms it. 1: one image is "
        "enough for a part that lies on the table. A fixed camera has only one.",
    )
    check_reach: bool = Field(
        default=True, description="Whether the arm is a KR6 R900 sixx, whose reach and links are checked."
    )
    log: Path = Field(default=Path("pick-log"), description="The folder for the last images and decisions.")
    log_mb: float = Field(default=500, ge=0, description="The most that this folder holds.")
