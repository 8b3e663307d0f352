"""The real command in a process of its own, on a terminal, against a controller that outlives it."""

import os
import pty
import re
import signal
import subprocess
import sys
import threading
from contextlib import contextmanager, suppress
from multiprocessing import Pipe

import numpy as np
import pytest
from cell_helpers import write_calibration, write_cell
from test_capture_run import SCALE, StampingCamera, assert_stopped, frames_of, images_with_own_pose, wait_for

from woodencube.capture.simulation import controller_eki
from woodencube.capture.simulation.controller import SimulatedController

# The only stand-in is the camera, whose calls go down a pipe to the test.
COMMAND = """
import contextlib, signal, sys
from multiprocessing.connection import Connection
from woodencube.capture import camera
from woodencube.cli.capture import main

class Remote(Connection):
    def configure(self, exposure): self.send(exposure); return self.recv()
    def grab(self, timeout_s): self.send(None); return self.recv()

signal.signal(signal.SIGINT, signal.default_int_handler)
camera.open_camera = lambda config: contextlib.nullcontext(Remote(int(sys.argv[1])))
main(["run", "--out", "out", "--views", "3"])
"""


class Terminal:
    def __init__(self, process, keyboard):
        self.process, self.keyboard, self.screen, self.seen = process, keyboard, "", 0

    def read(self):
        with suppress(OSError):
            while chunk := os.read(self.keyboard, 4096):
                self.screen += chunk.decode(errors="replace")

    def expect(self, pattern):
        wait_for(lambda: re.compile(pattern).search(self.screen, self.seen))
        match = re.compile(pattern).search(self.screen, self.seen)
        self.seen = match.end()
        return match

    def type(self, line):
        os.write(self.keyboard, f"{line}\n".encode())

    def confirm(self):
        self.type(self.expect(r'Type "(move \d+)"')[1])

    def focus(self):
        self.expect(r"blurred by +\d")
        self.type("")

    def arrange(self):
        self.expect(r"(?s)new arrangement.*Press Enter")
        self.type("")


@contextmanager
def running(controller, typed_ahead="", on_camera_call=lambda: None):
    camera, (near, far), (keyboard, tty) = StampingCamera(controller), Pipe(), pty.openpty()
    os.write(keyboard, typed_ahead.encode())

    def serve():
        with suppress(EOFError, OSError):
            while True:
                exposure = near.recv()
                on_camera_call()
                near.send(camera.configure(exposure) if exposure else camera.grab(timeout_s=1))

    arguments = [sys.executable, "-c", COMMAND, str(far.fileno())]
    with subprocess.Popen(arguments, stdin=tty, stdout=tty, stderr=tty, pass_fds=[far.fileno()]) as process:
        os.close(tty)
        far.close()
        terminal = Terminal(process, keyboard)
        threads = [threading.Thread(target=target) for target in (serve, terminal.read)]
        for thread in threads:
            thread.start()
        try:
            yield terminal
        finally:
            process.kill()
            for thread in threads:
                thread.join()
            os.close(keyboard)


@pytest.fixture
def cell(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_calibration(tmp_path / "calibration.json", SCALE)
    return tmp_path / "cell.toml"


def test_keys_typed_before_the_question_do_not_answer_it_and_no_declines(cell):
    with SimulatedController(np.radians([0, -90, 90, 0, 0, 0])) as controller:
        write_cell(cell, controller.arm_config.port)
        with running(controller, typed_ahead="yes\nmove\n\n") as terminal:
            terminal.expect('Type "move')
            terminal.type("")
            terminal.expect('Type "move')
            terminal.type("no")
            terminal.expect("not confirmed")
            assert terminal.process.wait(60) == 1
        assert controller.moves == []


@pytest.mark.parametrize("blow", [signal.SIGKILL, signal.SIGINT])
def test_a_run_ended_in_mid_move_stops_the_arm_and_resumes_after_a_new_confirmation(cell, blow, monkeypatch):
    def make_the_second_move_endless():
        if controller.moves:
            patch.setattr(controller_eki, "_RAMP_S", 1e6)

    out, park = cell.parent / "out", np.radians([0, -90, 90, 0, 90, 0])
    with SimulatedController(park, speedup=1000) as controller, monkeypatch.context() as patch:
        write_cell(cell, controller.arm_config.port)
        with running(controller, on_camera_call=make_the_second_move_endless) as terminal:
            terminal.focus()
            terminal.arrange()
            terminal.confirm()
            wait_for(lambda: list(out.glob("images/*")) and len(controller.moves) == 2 and controller.moving)
            terminal.process.send_signal(blow)
            assert terminal.process.wait(60) == {signal.SIGKILL: -9, signal.SIGINT: 130}[blow]
        assert_stopped(controller)
        assert np.abs(controller.joints_rad - controller.moves[-1]).max() > 0.01
        assert images_with_own_pose(out) == ["scene_0001_001.png"]
        first, stopped_rad = (out / "images" / "scene_0001_001.png").read_bytes(), controller.joints_rad

    with SimulatedController(stopped_rad, speedup=1000) as controller:
        write_cell(cell, controller.arm_config.port)
        with running(controller) as terminal:
            terminal.expect('Type "same"')
            terminal.type("same")
            terminal.expect("to its park pose")
            assert controller.moves == []
            terminal.confirm()
            terminal.focus()
            terminal.confirm()
            terminal.expect("Recorded 2 images")
    names = [f"scene_0001_00{view}.png" for view in (1, 2, 3)]
    assert images_with_own_pose(out) == names == [frame.image for frame in frames_of(out)]
    assert (out / "images" / names[0]).read_bytes() == first
