"""The simulated arm's axes, and the faults that a test can switch on at any time."""

from dataclasses import dataclass, field

import numpy as np

from woodencube.capture.arm.kinematics import AXES, forward
from woodencube.geometry.arrays import Floats
from woodencube.geometry.poses import Xyzabc


@dataclass
class Faults:
    split_bytes: int | None = None
    """EKI: replies leave in pieces of this size."""
    merge_replies: bool = False
    """EKI: each reply arrives in one piece with a copy of the one before."""
    drop_link_at: float | None = None
    """EKI: the link drops, once, at this share of a move."""
    miss_deg: float = 0
    """A1 ends each move this far from its command."""
    tool_mm: float = 0
    """The reported pose is this far out along the flange's Z, as with a tool left selected."""
    silent: bool = False
    """Nothing is sent to the PC."""
    discard_replies: int = 0
    """RSI: this many of the next replies count as late."""
    blocked: bool = False
    """RSI: the axes do not follow their commands."""


@dataclass(eq=False)
class Body:
    joints_rad: Floats
    faults: Faults = field(default_factory=Faults)
    moving: bool = False
    moves: list[Floats] = field(default_factory=list)

    def flange_attributes(self) -> str:
        base_T_tool = forward(self.joints_rad)
        base_T_tool[:3, 3] += self.faults.tool_mm * base_T_tool[:3, 2]
        return " ".join(f'{name}="{value:.4f}"' for name, value in Xyzabc.from_pose(base_T_tool))


def axis_attributes(joints_rad: Floats) -> str:
    return " ".join(f'{axis}="{angle:.4f}"' for axis, angle in zip(AXES, np.degrees(joints_rad), strict=True))
