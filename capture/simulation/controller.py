"""A simulated KUKA controller on loopback, so that the real drivers run with no robot."""

import threading
from typing import Literal, Self

import numpy as np

from woodencube.capture.arm.config import ArmConfig, SimulatedAddress
from woodencube.capture.arm.kinematics import forward
from woodencube.capture.simulation.controller_body import Body, Faults
from woodencube.capture.simulation.controller_eki import EkiServer
from woodencube.capture.simulation.controller_rsi import Cycles, RsiServer
from woodencube.geometry.arrays import Floats
from woodencube.geometry.poses import Pose

_LOOPBACK = SimulatedAddress("127.0.0.1")


class SimulatedController:
    """Serves one driver at a time while its ``with`` block lasts. Moves take 1 / ``speedup`` of their real time.

    Pass ``arm_config`` to ``open_arm``, and set fields of ``faults`` to make things go wrong.
    """

    def __init__(
        self,
        start_rad: Floats,
        protocol: Literal["eki", "rsi"] = "eki",
        speedup: float = 1,
        cycle_ms: Literal[4, 12] = 4,
    ) -> None:
        self._body = Body(np.array(start_rad, dtype=float))
        self._closing = threading.Event()
        self.cycles = Cycles()
        server = (
            EkiServer(self._body, speedup, self._closing)
            if protocol == "eki"
            else RsiServer(self._body, speedup, self._closing, cycle_ms, self.cycles)
        )
        self._thread = threading.Thread(target=server.run, name="simulated controller", daemon=True)
        self.arm_config = ArmConfig(
            protocol=protocol,
            controller_ip=_LOOPBACK,
            pc_ip=_LOOPBACK,
            port=server.port,
            cycle_ms=cycle_ms,
            connect_timeout_s=30,
            settle_s=0,
            late_limit_ms=300,  # The controller shares its cores with the PC.
        )

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._closing.set()
        self._thread.join()

    @property
    def faults(self) -> Faults:
        return self._body.faults

    @property
    def joints_rad(self) -> Floats:
        """The true axes. Setting them is jogging the arm from the pendant."""
        return self._body.joints_rad

    @joints_rad.setter
    def joints_rad(self, joints_rad: Floats) -> None:
        self._body.joints_rad = np.array(joints_rad, dtype=float)

    @property
    def base_T_flange(self) -> Pose:
        return forward(self.joints_rad)

    @property
    def moving(self) -> bool:
        return self._body.moving

    @property
    def moves(self) -> list[Floats]:
        """The target of every EKI move that was received."""
        return self._body.moves
