"""The service through a real socket on loopback, with the simulated camera."""

import json
import re
import socket
import threading
import time
from contextlib import closing, contextmanager
from ipaddress import IPv4Address
from pathlib import Path
from types import SimpleNamespace
from xml.etree import ElementTree

import numpy as np
import pytest
from pick_helpers import CUBES, SCALE, TrueDetector, block, part, shape_of

from woodencube.capture.arm import ArmConfig, write_controller_files
from woodencube.capture.arm.kinematics import solve
from woodencube.capture.devices import CameraError
from woodencube.capture.pick_config import Picking
from woodencube.capture.simulation import Scene
from woodencube.capture.simulation.boards import MIXED_KINDS
from woodencube.capture.simulation.cell import simulated_cell
from woodencube.dataset import Dataset
from woodencube.detection.known_parts import Misfit
from woodencube.geometry.poses import Xyzabc
from woodencube.picking.assembly import planner_for
from woodencube.picking.log import Log, collect_unsure
from woodencube.picking.messages import NOWHERE, Code, EkiXml, Reply, Request
from woodencube.picking.refusals import Why
from woodencube.picking.rehearsal import rehearsal_in
from woodencube.picking.server import Server
from woodencube.picking.service import Service
from woodencube.picking.viewpoint import Viewpoint

LOOPBACK = IPv4Address("127.0.0.1")
FLANGE = {"X": 1, "Y": 2, "Z": 3, "A": 4, "B": 5, "C": 6}
JSON = json.dumps({"id": 7, "flange": FLANGE}).encode() + b"\n"
XML = b'<Request><Flange X="1" Y="2" Z="3" A="4" B="5" C="6"></Flange><Head Class=" " Id="7"></Head></Request>'


@contextmanager
def serving(answer, controller_ip=LOOPBACK, patience_s=30):
    with Server((LOOPBACK, 0), controller_ip, answer, patience_s=patience_s) as server:
        (thread := threading.Thread(target=server.serve)).start()
        try:
            yield lambda: socket.create_connection(server.address, 60)
        finally:
            server.stop()
            thread.join()


def echo(request):
    return Reply(id=request.id, code=Code.GRASP, pose=request.flange, name='a<"\u00e4')


def replies(link):
    """The id, the code and the pose of each reply, until the server has closed the link."""
    link.shutdown(socket.SHUT_WR)
    found = []
    for text in re.findall(rb"<Grasp>.*?</Grasp>|\{.*\n", link.makefile("rb").read()):
        if text.startswith(b"{"):
            reply = json.loads(text)
        else:
            fields = {child.tag: child.attrib for child in ElementTree.fromstring(text)}
            pose = Xyzabc.model_validate(fields["Pose"])
            reply = {key.lower(): int(value) for key, value in fields["Head"].items()}
            reply["pose"] = None if pose == NOWHERE else pose.model_dump()
        found.append((reply["id"], reply["code"], reply.get("pose")))
    return found


@pytest.mark.parametrize(
    "message", [JSON, XML, b"\xef\xbb\xbf" + JSON[:-1] + b"\r\n", b'<?xml version="1.0"?>' + XML + b"\0"]
)
def test_a_request_may_come_in_pieces_or_with_the_next(message):
    with serving(echo) as connect, connect() as link:
        link.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        for start in range(0, len(message), 13):
            link.sendall(message[start : start + 13])
            time.sleep(0.002)
        link.sendall(message.replace(b"7", b"8") + message.replace(b"7", b"9"))
        assert replies(link) == [(number, Code.GRASP, FLANGE) for number in (7, 8, 9)]


@pytest.mark.parametrize(
    ("message", "named"),
    [
        (JSON.replace(b'"X": 1', b'"X": NaN'), 7),
        (JSON.replace(b'"X": 1', b'"X": "1"'), 7),
        (JSON.replace(b'"X": 1, ', b""), 7),
        (JSON.replace(b"flange", b"tool"), 7),
        (JSON.replace(b"7", b"0"), 0),
        (b"\xff\xfe hello\n", 0),
        (b"[1]\n", 0),
        (XML.replace(b'X="1"', b'X="1,5"'), 7),
        (XML.replace(b"</Flange>", b""), 7),
        (XML.replace(b'Id="7"', b""), 0),
    ],
)
def test_a_malformed_request_gets_an_error_and_the_next_is_answered(message, named):
    with serving(echo) as connect, connect() as link:
        link.sendall(JSON + message + XML)
        assert replies(link) == [(7, Code.GRASP, FLANGE), (named, Code.BAD_REQUEST, None), (7, Code.GRASP, FLANGE)]


@pytest.mark.parametrize("message", [JSON[:-9], XML[:-3], JSON[:-2] + b" " * 9000 + b"}\n", XML[:-10] + b" " * 9000])
def test_an_unfinished_or_oversized_request_ends_the_link_with_an_error(message):
    with serving(echo, patience_s=0.2) as connect:
        with connect() as link:
            link.sendall(message)
            link.recv(1, socket.MSG_PEEK)
            assert replies(link) == [(7, Code.BAD_REQUEST, None)]
        with connect() as link:
            link.sendall(JSON)
            assert replies(link) == [(7, Code.GRASP, FLANGE)]


def test_after_a_lost_link_nothing_of_the_old_one_is_left():
    with serving(echo) as connect, connect() as silent:
        silent.sendall(JSON + JSON[:20])
        silent.recv(1)
        with connect() as link:
            link.sendall(JSON.replace(b"7", b"8"))
            assert replies(link) == [(8, Code.GRASP, FLANGE)]


def test_only_the_cells_controller_is_answered():
    asked = []
    with serving(asked.append, IPv4Address("127.0.0.2")) as connect, connect() as link:
        assert link.recv(1) == b""
    assert not asked


@pytest.fixture
def cell(tmp_path):
    """A service whose camera can be unplugged, and a robot that goes to a pose and asks."""
    with simulated_cell(SCALE) as world, closing(Log(tmp_path / "log", 1)) as log:
        state = SimpleNamespace(world=world, log=log, plugged=True, opened=0, detector=TrueDetector(world.camera))

        def grab(timeout_s):
            if not state.plugged:
                raise CameraError("no frame came")
            return world.camera.grab(timeout_s=timeout_s)

        @contextmanager
        def open_camera():
            state.opened += 1
            yield SimpleNamespace(configure=world.camera.configure, grab=grab)

        def start():
            planner = planner_for(state.detector, None, world.cell, world.cell.gripper, 0.5)
            viewpoint = Viewpoint(world.calibration, np.eye(4), world.base_T_table)
            state.service = Service(world.cell, viewpoint, state.detector, planner, open_camera, log)

        def ask(pose=None, name=""):
            pose = pose or Xyzabc.from_pose(world.looking_pose(world.cell.focus[0]))
            world.controller.joints_rad = solve(pose.pose, world.cell.rig.park_rad)
            return state.service.answer(Request.model_validate({"id": 5, "flange": pose, "class": name}))

        state.start, state.ask = start, ask
        start()
        world.camera.show(Scene((block(), block(560, 70))))
        yield state
        assert world.controller.moves == []


def test_a_second_view_is_asked_for_once_and_a_lost_camera_gives_no_old_grasp(cell):
    assert (first := cell.ask()).code == Code.SECOND_VIEW
    assert cell.ask(first.pose).code == Code.GRASP
    cell.plugged = False
    assert [(each.code, each.pose) for each in (cell.ask(), cell.ask())] == [(Code.CAMERA, None)] * 2
    cell.plugged = True
    cell.world.camera.show(Scene((block(560, 70),)))
    reply = cell.ask(name="cube")
    assert (reply.code, reply.centre_mm) == (Code.GRASP, pytest.approx((560, 70, 50), abs=0.3))
    cell.world.camera.show(Scene(()))
    assert (cell.ask().code, cell.ask(name="nut").code, cell.opened) == (Code.EMPTY, Code.UNKNOWN_CLASS, 3)


def test_second_views_end_and_the_unsure_images_go_into_a_dataset(cell, tmp_path):
    (tmp_path / "log/notes.txt").write_text("mine")
    cell.world.camera.show(Scene((block(size_mm=(50, 50, 65)),)))
    codes, reply = [], None
    while not reply or reply.code == Code.SECOND_VIEW:
        codes.append((reply := cell.ask(reply and reply.pose)).code)
    assert codes == [Code.SECOND_VIEW] * 6 + [Code.NO_GRASP]
    assert int(re.search(r"its top is (\d+) mm", reply.message)[1]) == pytest.approx(65, abs=2)
    for _ in range(4):
        cell.ask()
    cell.log.close()
    sizes = [path.stat().st_size for path in (tmp_path / "log").glob("pick-*")]
    assert 0.6e6 < sum(sizes) <= 1e6
    assert (tmp_path / "log/notes.txt").exists()
    added = collect_unsure(tmp_path / "log", tmp_path / "more")
    assert added == len(Dataset(tmp_path / "more").images().files) > 0
    assert collect_unsure(tmp_path / "log", tmp_path / "more") == 0


def test_a_calibration_that_the_labeller_faulted_gives_no_grasp(cell):
    cell.detector.parts.misfits = [Misfit(mount=cell.world.calibration.camera_in_flange, finding="it is off")]
    cell.start()
    assert ((reply := cell.ask()).code, reply.pose) == (Code.CALIBRATION, None)
    assert "it is off" in reply.message


def test_a_table_that_has_been_raised_gives_no_grasp(cell):
    cell.world.camera.base_T_table = Xyzabc(X=0, Y=0, Z=25, A=0, B=0, C=0).pose
    reply = cell.ask()
    while reply.code == Code.SECOND_VIEW:
        reply = cell.ask(reply.pose)
    assert reply.code == Code.CALIBRATION


def test_the_simulated_controller_clears_boards_of_cubes_and_of_mixed_parts():
    with simulated_cell(SCALE) as world:
        detector = TrueDetector(world.camera, CUBES | {kind: shape_of(kind) for kind in MIXED_KINDS})
        rehearsal = rehearsal_in(world, detector, None, 0.5)
        with rehearsal.connected() as link:
            for number in range(2):
                rehearsal.clear(link, rehearsal.board(0, number))
    figures = rehearsal.tally.figures()
    assert (figures["on_boards"], figures["collisions"], figures["misses"]) == (20, 0, 0)
    assert figures["picked"] >= 0.85 * figures["parts"] > 10
    assert max(figures["median_error_mm"], figures["median_error_deg"]) <= 0.3


def test_the_python_client_of_the_docs_gets_a_grasp(cell):
    text = (Path(__file__).parents[2] / "docs/pick.md").read_text("utf-8")
    names = {}
    exec(re.search(r"```python\n(.*?)```", text, re.DOTALL)[1], names)
    with serving(lambda request: cell.ask(request.flange).model_copy(update={"id": request.id})) as connect:
        with connect() as link:
            address = link.getpeername()
        look = Xyzabc.from_pose(cell.world.looking_pose(cell.world.cell.focus[0])).model_dump()
        assert names["next_grasp"](address, look, lambda pose: pose)["pose"]["Z"] == pytest.approx(50)


def test_the_krl_module_its_channel_and_the_service_use_the_same_tags_and_codes(tmp_path):
    arm, pick = ArmConfig(controller_ip="192.0.2.10", port=54600), Picking(listen_ip="192.0.2.20", listen_port=54611)
    assert "cube_pick.src" not in [path.name for path in write_controller_files(arm, tmp_path, Picking())]
    files = {path.name: path.read_text() for path in write_controller_files(arm, tmp_path, pick)}
    xml, source = ElementTree.fromstring(files["CubePick.xml"]), files["cube_pick.src"]
    assert [each.text for each in xml.find(".//EXTERNAL")] == ["192.0.2.20", "54611", "Server"]
    assert f"$FLAG[{xml.find('.//ALIVE').get('Set_Flag')}]" in source

    received = {each.get("Tag"): each.get("Type") for each in xml.findall("RECEIVE/XML/ELEMENT[@Type]")}
    for reply in (Reply(id=0, code=Code.CAMERA), echo(EkiXml.parse(XML))):
        telegram = ElementTree.fromstring(EkiXml.format(reply).decode("ascii"))
        assert [f"Grasp/{child.tag}/@{name}" for child in telegram for name in child.attrib] == list(received)
    assert {tag: kind.upper() for kind, tag in re.findall(r'EKI_Get(\w+)\("CubePick","(.+?)"', source)} == received
    assert re.findall(r'EKI_CheckBuffer\("CubePick","(.+?)"', source) == list(received)[-1:]
    sent = [f"Request/{child.tag}/@{name}" for child in ElementTree.fromstring(XML) for name in child.attrib]
    assert (
        re.findall(r'EKI_Set\w+\("CubePick","(.+?)"', source)
        == sent
        == [e.get("Tag") for e in xml.findall("SEND/XML/")]
    )

    codes = {
        name.upper(): int(value) for name, value in re.findall(r"CONST INT pick_(\w+)=(\d+)", files["cube_pick.dat"])
    }
    assert codes == {code.name: code for code in Code if code > 0}
    assert not re.search(r"(?m)^\s*(PTP|LIN|CIRC)\b", source)
    for name in ("cube_pick.src", "cube_pick_loop.src"):
        words = re.findall(r"(?m)^\s*(?:GLOBAL )?([A-Z]+)\b", files[name])
        for opener, closer in (
            ("IF", "ENDIF"),
            ("WHILE", "ENDWHILE"),
            ("FOR", "ENDFOR"),
            ("DEF", "END"),
            ("DEFFCT", "ENDFCT"),
        ):
            assert words.count(opener) == words.count(closer)


def test_a_wider_view_is_asked_for_where_the_height_of_a_part_on_another_is_not_sure(cell):
    cell.detector = TrueDetector(cell.world.camera, CUBES | {"small-red-tile": shape_of("small-red-tile")})
    cell.start()
    cell.world.camera.show(Scene((block(kind="plain"), part("small-red-tile", base_mm=50))))
    reply = cell.ask(cell.ask().pose, "small-red-tile")
    assert (reply.code, reply.message) == (Code.SECOND_VIEW, Why.NEAR_VIEWS)
    assert cell.ask(reply.pose).centre_mm == pytest.approx((500, 0, 60), abs=1)
