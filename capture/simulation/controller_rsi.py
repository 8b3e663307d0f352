"""What cube_rsi.src and its context do on a controller, done on a loopback socket."""

import select
import socket
import threading
import time
from collections import deque
from dataclasses import dataclass, field
from xml.etree import ElementTree

import numpy as np

from woodencube.capture.arm.kinematics import AXES
from woodencube.capture.arm.kuka.responder import BREAK_OFF_CYCLES
from woodencube.capture.simulation.controller_body import Body, axis_attributes
from woodencube.geometry.arrays import Floats

_RESTART_MS = 5000
_DRIVE_GAIN = 0.5
_ARRIVED_RAD = 1e-7
_MISS_FROM_RAD = 1e-4


@dataclass
class Cycles:
    """Counted from the PC's first reply. ``commands_rad`` holds the newest cycles' commanded axes."""

    count: int = 0
    on_time: int = 0
    break_offs: int = 0
    commands_rad: deque[Floats] = field(default_factory=lambda: deque(maxlen=10_000))


class RsiServer:
    """When the program ends it is started again, as an operator would, and then waits for the PC without limit."""

    def __init__(self, body: Body, speedup: float, closing: threading.Event, cycle_ms: int, cycles: Cycles) -> None:
        self._body = body
        self._speedup = speedup
        self._closing = closing
        self._cycle_ms = cycle_ms
        self._cycles = cycles
        self._ipoc = 1_000_000
        self._link = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
        self._link.bind(("127.0.0.1", 0))
        with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as probe:
            probe.bind(("127.0.0.1", 0))
            self.port: int = probe.getsockname()[1]

    def run(self) -> None:
        with self._link:
            while not self._closing.is_set():
                self._run_program()
                self._body.moving = False
                self._ipoc += _RESTART_MS

    def _run_program(self) -> None:
        body, cycles, cycle_s = self._body, self._cycles, self._cycle_ms / 1000
        reply = None
        while reply is None:
            if self._closing.is_set():
                return
            origin_rad = command_rad = body.joints_rad
            reply, _ = self._exchange(origin_rad, 0)

        late_count = late_in_a_row = 0
        due = time.perf_counter()
        while not self._closing.is_set():
            if reply is None:
                late_count += 1
                late_in_a_row += 1
                if late_in_a_row > BREAK_OFF_CYCLES:
                    cycles.break_offs += 1
                    return
            elif reply.findtext("Stop") == "1":
                return
            else:
                late_in_a_row = 0
                correction = {child.tag: child.attrib for child in reply}["AKorr"]
                command_rad = origin_rad + np.radians([float(correction[axis]) for axis in AXES])
            cycles.commands_rad.append(command_rad)
            miss_deg = body.faults.miss_deg if np.abs(command_rad - origin_rad).max() > _MISS_FROM_RAD else 0
            self._drive(command_rad + np.radians([miss_deg, 0, 0, 0, 0, 0]))

            due = max(due + (cycle_s / self._speedup if body.moving else cycle_s), time.perf_counter())
            time.sleep(max(0, due - time.perf_counter()))
            reply, waited_s = self._exchange(origin_rad, late_count)
            cycles.count += 1
            cycles.on_time += reply is not None and waited_s <= cycle_s

    def _drive(self, command_rad: Floats) -> None:
        """The axes trail their command by a few cycles."""
        body = self._body
        behind_rad = command_rad - body.joints_rad
        body.moving = not body.faults.blocked and bool(np.abs(behind_rad).max() > _ARRIVED_RAD)
        if body.moving:
            body.joints_rad = body.joints_rad + _DRIVE_GAIN * behind_rad

    def _exchange(self, origin_rad: Floats, late_count: int) -> tuple[ElementTree.Element | None, float]:
        """Send one packet. Return its reply, if one is there after a cycle, and how long that took."""
        body, faults = self._body, self._body.faults
        self._ipoc += self._cycle_ms
        packet = (
            f'<Rob Type="KUKA"><RIst {body.flange_attributes()}/><AIPos {axis_attributes(body.joints_rad)}/>'
            f'<ASPos {axis_attributes(origin_rad)}/><Delay D="{late_count}"/><IPOC>{self._ipoc}</IPOC></Rob>'
        ).encode()
        discard = faults.discard_replies > 0
        if discard:
            faults.discard_replies -= 1
        sent = time.perf_counter()
        if not faults.silent:
            self._link.sendto(packet, ("127.0.0.1", self.port))
        while select.select([self._link], [], [], max(0, sent + self._cycle_ms / 1000 - time.perf_counter()))[0]:
            waited_s = time.perf_counter() - sent
            reply = ElementTree.fromstring(self._link.recv(65535))
            if not discard and reply.get("Type") == "WoodenCube" and reply.findtext("IPOC") == str(self._ipoc):
                return reply, waited_s
        return None, time.perf_counter() - sent
