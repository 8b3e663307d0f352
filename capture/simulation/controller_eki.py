"""What cube_eki.src does on a controller, done on a loopback socket."""

import select
import socket
import threading
import time
from contextlib import suppress
from xml.etree import ElementTree

import numpy as np

from woodencube.capture.arm.kinematics import AXES, TOP_SPEED_RAD_S, joint_fault
from woodencube.capture.arm.kuka.eki import Action, Result
from woodencube.capture.simulation.controller_body import Body, axis_attributes
from woodencube.geometry.arrays import Floats

_END = b"</Command>"
_RAMP_S = 0.4
_STEP_S = 0.004
_IDLE_S = 0.05


class EkiServer:
    def __init__(self, body: Body, speedup: float, closing: threading.Event) -> None:
        self._body = body
        self._speedup = speedup
        self._closing = closing
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port: int = self._listener.getsockname()[1]
        self._unread = self._last_reply = b""

    def run(self) -> None:
        with self._listener:
            while not self._closing.is_set():
                if select.select([self._listener], [], [], _IDLE_S)[0]:
                    with self._listener.accept()[0] as link, suppress(OSError):
                        link.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                        self._serve(link)

    def _serve(self, link: socket.socket) -> None:
        self._unread = self._last_reply = b""
        while True:
            if not self._command_waits(link, _IDLE_S):
                continue
            telegram, _, self._unread = self._unread.partition(_END)
            fields = {child.tag: child.attrib for child in ElementTree.fromstring(telegram + _END)}
            result = Result.DONE
            if int(fields["Head"]["Action"]) == Action.MOVE:
                target_rad = np.radians([float(fields["Axes"][axis]) for axis in AXES])
                result = self._move(link, target_rad, int(fields["Rate"]["Speed"]))
            self._reply(link, int(fields["Head"]["Id"]), result)

    def _command_waits(self, link: socket.socket, wait_s: float) -> bool:
        if self._closing.is_set():
            raise ConnectionError
        if _END not in self._unread and select.select([link], [], [], wait_s)[0]:
            if not (chunk := link.recv(4096)):
                raise ConnectionError
            self._unread += chunk
        return _END in self._unread

    def _move(self, link: socket.socket, target_rad: Floats, speed_percent: int) -> Result:
        """Any telegram that arrives meanwhile brakes the arm, and so does the loss of the link."""
        body, faults = self._body, self._body.faults
        body.moves.append(target_rad)
        if joint_fault(target_rad) or not 1 <= speed_percent <= 100:
            return Result.REFUSED
        start_rad = body.joints_rad
        travel_rad = target_rad + np.radians([faults.miss_deg, 0, 0, 0, 0, 0]) - start_rad
        cruise_s = float(np.max(np.abs(travel_rad) / (TOP_SPEED_RAD_S * speed_percent / 100)))
        duration_s = (cruise_s + _RAMP_S) / self._speedup
        began, share = time.monotonic(), 0.0
        body.moving = True
        try:
            while share < 1:
                if self._command_waits(link, min(_STEP_S, (1 - share) * duration_s)):
                    return Result.BRAKED
                share = min(1, (time.monotonic() - began) / duration_s) if duration_s else 1
                if faults.drop_link_at is not None and share >= faults.drop_link_at:
                    body.joints_rad = start_rad + faults.drop_link_at * travel_rad
                    faults.drop_link_at = None
                    raise ConnectionError
                body.joints_rad = start_rad + share * travel_rad
        finally:
            body.moving = False
        return Result.DONE

    def _reply(self, link: socket.socket, command_id: int, result: Result) -> None:
        body, faults = self._body, self._body.faults
        if faults.silent:
            return
        reply = (
            f'<Reply><Head Id="{command_id}" Result="{result:d}"></Head>'
            f"<Axes {axis_attributes(body.joints_rad)}></Axes><Flange {body.flange_attributes()}/></Reply>"
        ).encode()
        data = self._last_reply + reply if faults.merge_replies else reply
        self._last_reply = reply
        size = faults.split_bytes or len(data)
        for offset in range(0, len(data), size):
            if offset:
                time.sleep(0.0005)
            link.sendall(data[offset : offset + size])
