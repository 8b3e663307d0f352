"""How to reach the arm, how fast it may go, and how far off it may arrive."""

from ipaddress import IPv4Address
from typing import Literal, Self

import numpy as np
from pydantic import BaseModel, Field, model_validator

from woodencube.capture.arm.kinematics import TOP_SPEED_RAD_S
from woodencube.capture.devices import MachineAddress
from woodencube.geometry.arrays import Floats


class SimulatedAddress(IPv4Address):
    """That of a simulated controller. No file can give one, so a cell that is read from a file is a real one."""


class ArmConfig(BaseModel, frozen=True, extra="forbid", allow_inf_nan=False):
    protocol: Literal["eki", "rsi"] = Field(default="eki", description='"eki" (TCP) or "rsi" (UDP).')
    controller_ip: MachineAddress = Field(description="The controller's address on the EKI or RSI network.")
    port: int = Field(ge=1, le=65535, description="EKI: the controller's port, 54600 to 54615. RSI: this PC's port.")
    pc_ip: MachineAddress | None = Field(default=None, description="RSI only: this PC's address on the RSI network.")
    tool_number: int = Field(
        default=1, ge=1, le=128, description="The controller's tool that has the load data of all that the arm carries."
    )
    speed_percent: int = Field(default=5, ge=1, le=50, description="Share of each axis's top speed.")
    acceleration_percent: int = Field(
        default=20, ge=1, le=100, description="EKI only: share of each axis's top acceleration."
    )
    ramp_s: float = Field(default=0.4, ge=0.1, le=2, description="RSI only: time to reach full speed, and to brake.")
    cycle_ms: Literal[4, 12] = Field(default=4, description="RSI only: the controller's cycle, 4 or 12.")
    late_limit_ms: float = Field(
        default=40, gt=0, description="RSI only: a move is given up once replies have been late for this long."
    )
    connect_timeout_s: float | None = Field(
        default=None,
        gt=0,
        description="How long to wait for the controller: 5 for EKI, 60 for RSI, whose program is started meanwhile.",
    )
    settle_s: float = Field(default=0.2, ge=0, description="Wait after each move for vibration to die down.")
    joint_tolerance_deg: float = Field(default=0.05, gt=0, description="How far an axis may be from its command.")
    position_tolerance_mm: float = Field(default=2, gt=0, description="How far the flange may be from its command.")
    rotation_tolerance_deg: float = Field(default=0.3, gt=0, description="How far it may be turned from its command.")

    @model_validator(mode="after")
    def _rsi_has_both_ends(self) -> Self:
        if self.protocol == "rsi" and self.pc_ip is None:
            raise ValueError("RSI needs pc_ip, this PC's address on the RSI network")
        return self

    @property
    def simulated(self) -> bool:
        return isinstance(self.controller_ip, SimulatedAddress)

    @property
    def connect_wait_s(self) -> float:
        return self.connect_timeout_s or {"eki": 5, "rsi": 60}[self.protocol]

    def move_time_s(self, start_rad: Floats, end_rad: Floats) -> float:
        """About how long a move takes at a program override of 100 %, without settling."""
        cruise_s = np.max(np.abs(end_rad - start_rad) / (TOP_SPEED_RAD_S * self.speed_percent / 100))
        return float(cruise_s) + self.ramp_s
