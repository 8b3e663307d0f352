import json
import os
import signal
import socket
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import numpy as np
import pytest

from woodencube.capture.arm import ArmConfig, open_arm
from woodencube.capture.arm.kinematics import TOP_SPEED_RAD_S, forward
from woodencube.capture.arm.kuka.eki import Action, command_telegram
from woodencube.capture.arm.kuka.responder import BrokenLinkError, Packet, Ramp, Steering
from woodencube.capture.arm.kuka.rsi import responder_settings
from woodencube.capture.devices import ArmError
from woodencube.capture.simulation.controller import SimulatedController

HOME = np.radians([0, -90, 90, 0, 90, 0])
NEAR = HOME + np.radians([4, 2, -3, 1, -2, 9])
FAR = HOME + np.radians([160, 0, 0, 0, 0, 0])
"""Nine seconds away."""

both = pytest.mark.parametrize("protocol", ["eki", "rsi"])


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def under_way(controller):
    wait_until(lambda: controller.joints_rad[0] > np.radians(1))


def assert_stopped_short(controller):
    wait_until(lambda: not controller.moving)
    time.sleep(0.1)
    place = controller.joints_rad
    time.sleep(0.1)
    assert controller.joints_rad == pytest.approx(place, abs=1e-6)
    assert place[0] < FAR[0] * 0.75


def assert_refuses_moves(arm, controller):
    assert_stopped_short(controller)
    with pytest.raises(ArmError, match="no more moves"):
        arm.move_to(HOME, timeout_s=5)
    assert len(controller.moves) <= 1


@contextmanager
def connected(protocol, **options):
    with SimulatedController(HOME, protocol, **options) as controller, open_arm(controller.arm_config) as arm:
        yield controller, arm


def fail_mid_move(controller, arm, fault, message, error=ArmError):
    with ThreadPoolExecutor() as pool:
        injected = pool.submit(lambda: (under_way(controller), fault()))
        with pytest.raises(error, match=message):
            arm.move_to(FAR, timeout_s=60)
        injected.result()
    assert_refuses_moves(arm, controller)


@both
def test_opening_moves_nothing_and_a_move_returns_once_the_arm_stands(protocol):
    with connected(protocol, speedup=10) as (controller, arm):
        assert arm.state(timeout_s=30).joints_rad == pytest.approx(HOME, abs=1e-5)
        assert controller.joints_rad == pytest.approx(HOME, abs=1e-7)
        for target in NEAR, NEAR, HOME:
            state = arm.move_to(target, timeout_s=30)
            assert controller.joints_rad == pytest.approx(target, abs=1e-5)
            assert state.base_T_flange == pytest.approx(forward(target), abs=0.01)


@pytest.mark.parametrize(("split_bytes", "merge"), [(7, False), (None, True), (100, True)])
def test_split_and_merged_replies(split_bytes, merge):
    with connected("eki", speedup=100) as (controller, arm):
        controller.faults.split_bytes, controller.faults.merge_replies = split_bytes, merge
        for target in NEAR, HOME, NEAR:
            assert arm.move_to(target, timeout_s=30).joints_rad == pytest.approx(target, abs=1e-5)
    assert len(controller.moves) == 3
    assert not controller.moving


def test_a_stop_merged_with_its_move_keeps_the_arm_still():
    with SimulatedController(HOME) as controller:
        config = controller.arm_config
        with socket.create_connection(("127.0.0.1", config.port), 30) as link:
            link.sendall(command_telegram(1, Action.MOVE, FAR, config) + command_telegram(2, Action.STOP, FAR, config))
            assert b'Id="1" Result="1"' in link.recv(4096)
        assert (controller.joints_rad == HOME).all()


def test_a_link_dropped_mid_move():
    with connected("eki") as (controller, arm):
        controller.faults.drop_link_at = 0.02
        with pytest.raises(ArmError, match="lost"):
            arm.move_to(FAR, timeout_s=60)
        assert_refuses_moves(arm, controller)


@both
def test_a_timeout_stops_the_arm(protocol):
    with connected(protocol) as (controller, arm):
        with pytest.raises(ArmError, match=r"within 0\.5 s"):
            arm.move_to(FAR, timeout_s=0.5)
        assert_refuses_moves(arm, controller)


@both
def test_ctrl_c_stops_the_arm(protocol):
    def press():
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)

    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with connected(protocol) as (controller, arm):
            fail_mid_move(controller, arm, press, None, KeyboardInterrupt)
    finally:
        signal.signal(signal.SIGINT, handler)


@both
def test_stop_from_another_thread(protocol):
    with connected(protocol) as (controller, arm):
        fail_mid_move(controller, arm, arm.stop, "stopped before it arrived")


@both
def test_arriving_elsewhere_is_a_fault(protocol):
    with connected(protocol, speedup=10) as (controller, arm):
        controller.faults.miss_deg = 0.3
        with pytest.raises(ArmError, match=r"A1 is 0\.30° from the commanded"):
            arm.move_to(NEAR, timeout_s=60)
        assert_refuses_moves(arm, controller)


@both
def test_a_tool_left_selected_is_found_before_any_move(protocol):
    with SimulatedController(HOME, protocol) as controller:
        controller.faults.tool_mm = 10
        with pytest.raises(ArmError, match=r"10\.0 mm .* \$TOOL"), open_arm(controller.arm_config):
            pass


def test_an_arm_that_was_jogged_is_not_moved_along_an_unchecked_path():
    with connected("eki") as (controller, arm):
        controller.joints_rad = NEAR
        with pytest.raises(ArmError, match="something else moved"):
            arm.move_to(HOME, timeout_s=30)
        assert not controller.moves


@pytest.mark.parametrize("target", [np.full(6, np.nan), np.degrees(HOME), HOME[:5]])
def test_impossible_axes_are_never_sent(target):
    with connected("eki") as (controller, arm):
        with pytest.raises(ArmError, match="refused"):
            arm.move_to(target, timeout_s=30)
        assert not controller.moves


@both
def test_a_silent_controller_is_reported(protocol):
    with SimulatedController(HOME, protocol) as controller:
        controller.faults.silent = True
        config = controller.arm_config.model_copy(update={"connect_timeout_s": 0.2})
        with pytest.raises(ArmError, match=f"cube_{protocol}"), open_arm(config):
            pass


def test_ports_that_are_closed_or_taken():
    with socket.socket() as closed, socket.socket(type=socket.SOCK_DGRAM) as taken:
        for protocol, holder, message in ("eki", closed, "Cannot connect"), ("rsi", taken, "Cannot use"):
            holder.bind(("127.0.0.1", 0))
            port = holder.getsockname()[1]
            config = ArmConfig(
                protocol=protocol,
                controller_ip="127.0.0.1",
                pc_ip="127.0.0.1",
                port=port,
                connect_timeout_s={"eki": 0.3, "rsi": 30}[protocol],
            )
            with pytest.raises(ArmError, match=message), open_arm(config):
                pass


CLIENT = """
import json, sys, numpy
from woodencube.capture.arm import ArmConfig, open_arm
with open_arm(ArmConfig.model_validate_json(sys.argv[1])) as arm:
    arm.move_to(numpy.array(json.loads(sys.argv[2])), timeout_s=60)
"""


@both
def test_kill_9_of_the_client_stops_the_arm_and_frees_the_controller(protocol, tmp_path):
    with SimulatedController(HOME, protocol) as controller:
        command = [sys.executable, "-c", CLIENT, controller.arm_config.model_dump_json(), str(FAR.tolist())]
        with subprocess.Popen(command, cwd=tmp_path, stderr=subprocess.PIPE) as client:
            try:
                under_way(controller)
            finally:
                client.kill()
            client.communicate(timeout=60)  # The responder shares this pipe, so it has ended too.
        assert_stopped_short(controller)
        assert controller.cycles.break_offs == 0
        place = controller.joints_rad
        with open_arm(controller.arm_config) as arm:
            assert arm.state(timeout_s=30).joints_rad == pytest.approx(place, abs=1e-5)


def test_kill_9_of_the_responder():
    with connected("rsi") as (controller, arm):
        fail_mid_move(controller, arm, arm._link._process.kill, "has ended")
        wait_until(lambda: controller.cycles.break_offs == 1)


@pytest.mark.parametrize(
    ("fault", "value", "message"),
    [("discard_replies", 90, "late for"), ("silent", True, "link is lost"), ("blocked", True, "behind its command")],
)
def test_rsi_faults_mid_move(fault, value, message):
    with connected("rsi") as (controller, arm):
        fail_mid_move(controller, arm, lambda: setattr(controller.faults, fault, value), message)


def test_a_stalled_responder_does_not_carry_on_when_it_wakes():
    def stall():
        os.kill(arm._link._process.pid, signal.SIGSTOP)
        try:
            wait_until(lambda: controller.cycles.break_offs)
            time.sleep(0.05)
            held.append(controller.joints_rad)
        finally:
            os.kill(arm._link._process.pid, signal.SIGCONT)

    held = []
    with connected("rsi") as (controller, arm):
        fail_mid_move(controller, arm, stall, "broken off|late for|link is lost")
        assert controller.joints_rad == pytest.approx(held[0], abs=1e-6)


@pytest.mark.parametrize("cycle_ms", [4, 12])
def test_a_few_late_replies_cause_no_leap(cycle_ms):
    target = HOME + np.radians([15, 3, 0, 0, 0, 0])
    with connected("rsi", cycle_ms=cycle_ms) as (controller, arm), ThreadPoolExecutor() as pool:
        move = pool.submit(arm.move_to, target, timeout_s=60)
        wait_until(lambda: controller.joints_rad[0] > np.radians(5))
        controller.faults.discard_replies = 6
        assert move.result().joints_rad == pytest.approx(target, abs=1e-5)
    commands = np.array(controller.cycles.commands_rad) - HOME
    assert np.diff(commands[:, 0]).max() <= 2.001 * TOP_SPEED_RAD_S[0] * 0.05 * cycle_ms / 1000
    assert commands[:, 1] == pytest.approx(commands[:, 0] / 5, abs=1e-6)


def rsi_settings(**keys):
    return responder_settings(ArmConfig(protocol="rsi", controller_ip="127.0.0.1", pc_ip="127.0.0.1", port=1, **keys))


def test_ramps_keep_to_their_speed_and_acceleration_even_when_braked():
    rng = np.random.default_rng(0)
    for trial in range(60):
        settings = rsi_settings(
            cycle_ms=(4, 12)[trial % 2], speed_percent=rng.integers(3, 50), ramp_s=rng.uniform(0.1, 1)
        )
        start = rng.uniform(-50, 50, 6)
        end = start + rng.normal(size=6) * 10 ** rng.uniform(-3, 1.3)
        ramp, path = Ramp(start.tolist(), end.tolist(), settings), [start, start]
        brake_at = rng.integers(2, 150) if trial % 3 == 0 else np.inf
        while True:
            if len(path) >= brake_at:
                ramp.brake()
            if ramp.finished:
                break
            path.append(ramp.step())
        cycle_s = settings.cycle_ms / 1000
        speed = np.diff([*path, path[-1]], axis=0) / cycle_s / settings.speed_deg_s
        assert np.abs(speed).max() <= 1 + 1e-6
        assert np.abs(np.diff(speed, axis=0)).max() <= cycle_s / settings.ramp_s + 1e-6
        assert len(path) <= brake_at + settings.ramp_s / cycle_s
        assert brake_at < np.inf or path[-1] == pytest.approx(end, abs=1e-9)


@pytest.mark.parametrize("gap_ms", [404, -4])
def test_a_restarted_program_gets_no_old_correction(gap_ms):
    steering = Steering(Packet(1000, 0, [0] * 6, [0] * 6, [0] * 6), rsi_settings())
    with pytest.raises(BrokenLinkError):
        steering.advance(Packet(1000 + gap_ms, 0, [0] * 6, [0] * 6, [0] * 6))


def test_a_link_that_loses_every_other_reply_ends_the_move():
    steering = Steering(Packet(0, 0, [0] * 6, [0] * 6, [0] * 6), rsi_settings())
    steering.start([90] * 6)
    for cycle in range(1, 40):
        steering.advance(Packet(4 * cycle, cycle // 2, steering.correction, [0] * 6, [0] * 6))
    assert not steering.moving
    assert "late" in steering.fault


PEER = """
import json, pathlib, numpy
from RSIPI.rsi_echo_server import EchoServer
from woodencube.capture.arm import ArmConfig, write_controller_files
from woodencube.capture.arm.kuka.rsi import RsiLink

config = ArmConfig(protocol="rsi", controller_ip="127.0.0.1", pc_ip="127.0.0.1", port=49152, late_limit_ms=400)
files = {path.name: str(path) for path in write_controller_files(config, pathlib.Path())}
server = EchoServer(files["cube_rsi_ethernet.xml"], mode="absolute", rsi_file=files["cube_rsi.rsi.xml"])
link = RsiLink(config)  # The echo server has no kinematics, so open_arm would refuse its pose.
server.start()
try:
    link.state(timeout_s=30)
    link.move_to(numpy.radians([-2, 1, 0, 0, 0, 3]), timeout_s=30)
    state = link.move_to(numpy.radians([6, -5, 4, -3, 2, -1]), timeout_s=30)
    result = [list(server.state["AIPos"].values()), numpy.degrees(state.joints_rad).tolist(), server.running]
finally:
    link.close()
    server.stop()
pathlib.Path("result.json").write_text(json.dumps(result))
"""


@pytest.mark.system
def test_rsi_against_the_rsipi_echo_server(tmp_path):
    """That server binds every interface, so it runs in a network of its own."""
    command = ["unshare", "-rn", "sh", "-c", 'ip link set lo up && exec "$0" -c "$1"', sys.executable, PEER]
    subprocess.run(command, cwd=tmp_path, check=True, timeout=120)
    applied, reported, running = json.loads((tmp_path / "result.json").read_text())
    assert applied == pytest.approx([6, -5, 4, -3, 2, -1], abs=1e-5)
    assert reported == pytest.approx(applied, abs=0.01)
    assert running
    assert "mismatch" not in (tmp_path / "logs/echo_server.log").read_text()
