"""The process that answers every RSI cycle. It is run as a script, and imports the standard library alone.

Each line of its input is JSON: "state", "stop", or six target angles in degrees. Each line of its output is JSON with
either ``joints`` and ``flange``, or ``fault``. After a fault, or when its input ends because the parent closed it or
died, it brakes, tells the controller to leave RSI, and exits.
"""

import gc
import json
import math
import os
import select
import signal
import socket
import sys
import threading
import time
from collections import deque
from contextlib import suppress
from dataclasses import dataclass
from xml.etree import ElementTree

AXES = ("A1", "A2", "A3", "A4", "A5", "A6")
BREAK_OFF_CYCLES = 100
"""The Timeout of the shipped ETHERNET object."""

_SILENCE_S = 2  # without a packet, after which the link counts as lost
_STILL_MS = 48  # a whole number of either cycle; a move ends once the axes have stood still for this long
_STILL_DEG = 0.002  # by which an axis may vary meanwhile
_LAG_S = 0.25  # of travel at full speed, by which an axis may trail its command
_FAREWELL_CYCLES = 10  # replies that tell the controller to leave RSI, in case some are lost
_GOOD_CYCLES_A_LATE = 4  # so many replies on time make up for one that was late
_POLL_S = 0.1  # how soon a wish to leave is noticed while the controller is silent
_PRIORITY = 20  # of 99: above all ordinary processes, and below the kernel's interrupt threads, which have 50


@dataclass(frozen=True)
class Settings:
    controller_ip: str
    pc_ip: str
    port: int
    cycle_ms: int
    speed_deg_s: list[float]
    ramp_s: float
    late_limit_ms: float


@dataclass(frozen=True)
class Packet:
    ipoc: int
    late_count: int
    joints: list[float]
    setpoint: list[float]
    flange: list[float]


class BrokenLinkError(Exception):
    """No further reply is safe."""


def parse_packet(datagram: bytes) -> Packet:
    try:
        fields = {child.tag: child for child in ElementTree.fromstring(datagram)}
        joints, setpoint, flange = (
            [float(fields[tag].attrib[name]) for name in names]
            for tag, names in (("AIPos", AXES), ("ASPos", AXES), ("RIst", "XYZABC"))
        )
        if not math.isfinite(sum(joints + setpoint + flange)):
            raise ValueError("not finite")
        return Packet(int(fields["IPOC"].text or ""), int(fields["Delay"].attrib["D"]), joints, setpoint, flange)
    except (ElementTree.ParseError, KeyError, ValueError) as error:
        raise BrokenLinkError(
            f"The controller's packet cannot be read: {datagram[:300]!r}. Install the controller files again."
        ) from error


def reply_telegram(ipoc: int, correction_deg: list[float], stop: bool) -> bytes:
    axes = " ".join(f'{axis}="{angle:.6f}"' for axis, angle in zip(AXES, correction_deg, strict=True))
    return f'<Sen Type="WoodenCube"><AKorr {axes}/><Stop>{stop:d}</Stop><IPOC>{ipoc}</IPOC></Sen>'.encode("ascii")


class Ramp:
    """A straight line in joint space, one step a cycle. Steps grow by one unit, level off, and shrink by one unit."""

    def __init__(self, start: list[float], end: list[float], settings: Settings) -> None:
        self._start = start
        self._travel = [b - a for a, b in zip(start, end, strict=True)]
        cycle_s = settings.cycle_ms / 1000
        full_speed = math.ceil(settings.ramp_s / cycle_s)
        cruise_s = max(abs(way) / speed for way, speed in zip(self._travel, settings.speed_deg_s, strict=True))
        units = max(1, cruise_s / cycle_s * full_speed)
        self._peak = min(full_speed, math.ceil(math.sqrt(units)))
        self._steps_left = math.ceil(units / self._peak) + self._peak - 1
        self._units = self._peak * math.ceil(units / self._peak)
        self._size = self._done = 0

    @property
    def finished(self) -> bool:
        return self._steps_left <= 0

    def step(self) -> list[float]:
        self._size = min(self._size + 1, self._peak, self._steps_left)
        self._steps_left -= 1
        self._done += self._size
        return [a + way * self._done / self._units for a, way in zip(self._start, self._travel, strict=True)]

    def brake(self) -> None:
        self._steps_left = min(self._steps_left, self._size - 1)


class Steering:
    """Decides each cycle's correction, which is an offset from where the arm stood when RSI began."""

    def __init__(self, first: Packet, settings: Settings) -> None:
        self._settings = settings
        self._origin = first.setpoint
        self._last = first
        self._ramp: Ramp | None = None
        self._recent: deque[list[float]] = deque(maxlen=_STILL_MS // settings.cycle_ms)
        self._late_ms = 0.0
        self._stopped = False
        self.correction = [now - start for now, start in zip(first.joints, first.setpoint, strict=True)]
        self.fault: str | None = None

    @property
    def moving(self) -> bool:
        return self._ramp is not None

    def start(self, target_deg: list[float]) -> None:
        if self._stopped:
            self.fault = "The arm was stopped before it set off."
            return
        end = [target - start for target, start in zip(target_deg, self._origin, strict=True)]
        self._ramp = Ramp(self.correction, end, self._settings)
        self._recent.clear()
        self._late_ms = 0

    def brake(self, fault: str = "The arm was stopped before it arrived.") -> None:
        self._stopped = True
        if self._ramp:
            self._ramp.brake()
            self.fault = self.fault or fault

    def advance(self, packet: Packet) -> None:
        cycle_ms = self._settings.cycle_ms
        gap_ms = packet.ipoc - self._last.ipoc
        if not 0 <= gap_ms <= BREAK_OFF_CYCLES * cycle_ms:
            # A restarted program has a new origin, from which the old correction would be a leap.
            raise BrokenLinkError("RSI was broken off or restarted on the controller, so the link is lost.")
        missed = max(packet.late_count - self._last.late_count, round(gap_ms / cycle_ms) - 1)
        self._last = packet
        if self._ramp is None:
            return
        if missed > 0:
            # The controller is holding an older correction. Steps do not pile up meanwhile.
            self._late_ms += missed * cycle_ms
            self._recent.clear()
            if self._late_ms >= self._settings.late_limit_ms:
                self._ramp = None
                self.fault = self.fault or (
                    f"RSI replies were late for {self._late_ms:.0f} ms, so the move was given up. "
                    "Allow real-time priority, check cycle_ms, or use EKI."
                )
            return
        self._late_ms = max(0, self._late_ms - cycle_ms / _GOOD_CYCLES_A_LATE)
        self._check_following(packet)
        if not self._ramp.finished:
            self.correction = self._ramp.step()
        elif self._stands_still(packet):
            self._ramp = None

    def _check_following(self, packet: Packet) -> None:
        for i, axis in enumerate(AXES):
            behind = abs(self._origin[i] + self.correction[i] - packet.joints[i])
            if behind > self._settings.speed_deg_s[i] * _LAG_S:
                self.brake(f"{axis} is {behind:.1f}° behind its command. Check the drives and AXISCORR's limits.")

    def _stands_still(self, packet: Packet) -> bool:
        self._recent.append(packet.joints)
        spread = max(max(angles) - min(angles) for angles in zip(*self._recent, strict=True))
        return len(self._recent) == self._recent.maxlen and spread <= _STILL_DEG


class Responder:
    def __init__(self, link: socket.socket, settings: Settings) -> None:
        self._link = link
        self._settings = settings
        self._requests: deque[str | list[float]] = deque()
        self._parent = os.getppid()
        self._leaving = False

    def read_requests(self) -> None:
        with open(sys.stdin.fileno(), "rb", closefd=False) as lines, suppress(ValueError):
            self._requests.extend(map(json.loads, lines))
        self.leave()

    def leave(self, *_: object) -> None:
        self._leaving = True

    def run(self) -> None:
        steering = None
        answer_due = False
        farewells = 0
        while farewells < _FAREWELL_CYCLES and (received := self._receive(attached=steering is not None)):
            packet, sender = received
            steering = steering or Steering(packet, self._settings)
            if self._leaving:
                steering.brake()
            while self._requests:
                request = self._requests.popleft()
                if request == "stop":
                    steering.brake()
                    continue
                answer_due = True
                if isinstance(request, list):
                    steering.start(request)
            steering.advance(packet)
            done = self._leaving and not steering.moving
            self._link.sendto(reply_telegram(packet.ipoc, steering.correction, done), sender)

            farewells += done
            if answer_due and not steering.moving:
                answer_due = False
                tell(
                    {"fault": steering.fault} if steering.fault else {"joints": packet.joints, "flange": packet.flange}
                )
            if steering.fault or os.getppid() != self._parent:
                self.leave()

    def _receive(self, attached: bool) -> tuple[Packet, tuple[str, int]] | None:
        """The controller's newest packet; older ones are past answering. None if it is silent and all is over."""
        newest = None
        deadline = time.monotonic() + _SILENCE_S
        while True:
            if select.select([self._link], [], [], 0 if newest else _POLL_S)[0]:
                datagram, sender = self._link.recvfrom(65535)
                if sender[0] == self._settings.controller_ip:
                    newest = datagram, sender
                    continue
            if newest:
                return parse_packet(newest[0]), newest[1]
            overdue = attached and time.monotonic() > deadline
            if self._leaving and (overdue or not attached):
                return None
            if overdue:
                raise BrokenLinkError("The controller has stopped sending, so the link is lost. It brakes by itself.")


def tell(message: dict[str, object]) -> None:
    """Braking goes on even if nobody is left to listen."""
    with suppress(OSError):
        os.write(sys.stdout.fileno(), json.dumps(message).encode() + b"\n")


def claim_priority() -> bool:
    """Run ahead of all ordinary processes, where the system allows it. Threads started later inherit this."""
    try:
        os.sched_setscheduler(0, os.SCHED_FIFO, os.sched_param(_PRIORITY))
    except (AttributeError, OSError):
        return False
    return True


def main() -> None:
    settings = Settings(**json.loads(sys.argv[1]))
    claim_priority()
    gc.freeze()
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as link:
        responder = Responder(link, settings)
        signal.signal(signal.SIGINT, responder.leave)
        signal.signal(signal.SIGTERM, responder.leave)
        threading.Thread(target=responder.read_requests, daemon=True).start()
        try:
            link.bind((settings.pc_ip, settings.port))
            responder.run()
        except BrokenLinkError as error:
            tell({"fault": str(error)})
        except OSError as error:
            tell({"fault": f"Cannot use {settings.pc_ip}:{settings.port} for RSI ({error}). Check pc_ip and port."})


if __name__ == "__main__":
    main()
