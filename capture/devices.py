"""What the rest of the package asks of a camera and of an arm, real or simulated. No call waits without a deadline."""

from dataclasses import dataclass
from ipaddress import IPv4Address
from typing import Annotated, Protocol

from pydantic import AfterValidator

from woodencube.geometry.arrays import Floats, Rgb
from woodencube.geometry.errors import WoodenCubeError
from woodencube.geometry.poses import Pose


def _of_one_machine(address: IPv4Address) -> IPv4Address:
    if address.is_unspecified or address.is_multicast or address.is_reserved:
        raise ValueError(f"{address} is not the address of one machine")
    return address


MachineAddress = Annotated[IPv4Address, AfterValidator(_of_one_machine)]


class CameraError(WoodenCubeError):
    """The camera cannot be opened, or gave no fresh and whole frame in time."""


class ArmError(WoodenCubeError):
    """The arm cannot be reached, or did not do as commanded. It has been told to stop."""


@dataclass(frozen=True)
class Exposure:
    """``white_balance`` holds the red, green and blue gains. None leaves a setting alone, or means it is unknown."""

    exposure_us: float | None = None
    gain_db: float | None = None
    white_balance: tuple[float, float, float] | None = None


class Camera(Protocol):
    def configure(self, exposure: Exposure) -> Exposure:
        """Apply the settings, and return those that the camera reads back."""

    def grab(self, *, timeout_s: float) -> Rgb:
        """One whole frame, exposed after this call began."""


@dataclass(frozen=True, eq=False)
class ArmState:
    joints_rad: Floats
    base_T_flange: Pose


class Arm(Protocol):
    def state(self, *, timeout_s: float) -> ArmState:
        """The measured state. Nothing moves."""

    def move_to(self, joints_rad: Floats, *, timeout_s: float) -> ArmState:
        """Move on a straight line in joint space, and return the measured state once the arm has stopped."""

    def stop(self) -> None:
        """Brake now. Never raises."""
