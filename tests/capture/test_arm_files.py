import re
from xml.etree import ElementTree

import krl_subset
import numpy as np
import pytest
from cell_helpers import write_cell
from pydantic import ValidationError
from test_capture_commands import cube_capture

from woodencube.capture.arm import ArmConfig, write_controller_files
from woodencube.capture.arm.kinematics import AXES, LOWER_RAD, UPPER_RAD
from woodencube.capture.arm.kuka import eki, responder
from woodencube.capture.devices import ArmError
from woodencube.capture.pick_config import Picking
from woodencube.geometry.errors import WoodenCubeError

EKI = ArmConfig(controller_ip="192.0.2.10", port=54603, speed_percent=7)
RSI = ArmConfig(protocol="rsi", controller_ip="192.0.2.10", pc_ip="192.0.2.20", port=49152, cycle_ms=12)


@pytest.fixture
def files(tmp_path):
    return {path.name: path.read_text() for config in (EKI, RSI) for path in write_controller_files(config, tmp_path)}


def reply_from(tags):
    root = ElementTree.Element("Reply")
    for tag in tags:
        name, child, attribute = re.fullmatch(r"(\w+)/(\w+)/@(\w+)", tag).groups()
        root.tag = name
        (root.find(child) if root.find(child) is not None else ElementTree.SubElement(root, child)).set(attribute, "1")
    return ElementTree.tostring(root)


def test_eki_configuration_program_and_driver_use_the_same_tags(files):
    xml, source = ElementTree.fromstring(files["CubeEki.xml"]), files["cube_eki.src"]
    received = {e.get("Tag"): e.get("Type") for e in xml.findall("RECEIVE/XML/ELEMENT[@Type]")}
    telegram = ElementTree.fromstring(eki.command_telegram(3, eki.Action.MOVE, np.full(6, 1e-9), EKI))
    sent = {f"{telegram.tag}/{child.tag}/@{name}": text for child in telegram for name, text in child.items()}
    assert sent.keys() == received.keys()
    for tag, kind in received.items():
        assert re.fullmatch({"INT": r"\d+", "REAL": r"-?\d+\.\d+"}[kind], sent[tag])
    reads = re.findall(r'EKI_Get(\w+)\("CubeEki","(.+?)"', source)
    assert sorted((tag, kind.upper()) for kind, tag in reads) == sorted(received.items())
    assert re.findall(r'EKI_CheckBuffer\("CubeEki","(.+?)"', source) == list(sent)[-1:]
    assert re.findall(r'@A(\d)",cmd_angle\[\1\]', source) == re.findall(r"goal\.A(\d)=cmd_angle\[\1\]", source)
    assert re.findall(r"goal\.(A\d)", source) == list(AXES)

    replied = [e.get("Tag") for e in xml.findall("SEND/XML/ELEMENT")]
    assert re.findall(r'EKI_Set\w+\("CubeEki","(.+?)"', source) == replied
    assert len(re.findall(r'@(\w+)",now_\w+\.\1\)', source)) == 12
    assert eki.parse_reply(reply_from(replied)).command_id == 1
    for missing in replied:
        with pytest.raises(ArmError, match="cannot be read"):
            eki.parse_reply(reply_from(tag for tag in replied if tag != missing))

    constants = {name: int(value) for name, value in re.findall(r"CONST INT (\w+)=(\d+)", files["cube_eki.dat"])}
    results = {f"result_{result.name.lower()}": result for result in eki.Result}
    assert constants == {"action_move": eki.Action.MOVE, "top_speed": 7, **results}
    assert set(re.findall(r'EKI_\w+\("(\w+)"', source)) == {"CubeEki"}


def test_the_eki_program_brakes_on_the_flags_that_the_channel_sets(files):
    xml, code = ElementTree.fromstring(files["CubeEki.xml"]), "\n".join(krl_subset.code_lines(files["cube_eki.src"]))
    alive, telegram = xml.find(".//ALIVE"), xml.find(".//ELEMENT[@Tag='Command']")
    assert alive.get("Ping")
    for flag, level in (alive, "FALSE"), (telegram, "TRUE"):
        condition = rf"\$FLAG\[{flag.get('Set_Flag')}\]=={level}"
        number, handler = re.search(rf"INTERRUPT DECL (\d+) WHEN {condition} DO (\w+)", code).groups()
        assert re.search(rf"DEF {handler}\(\)\n(INTERRUPT OFF \d+\n)*BRAKE\nRESUME\nEND", code)
        assert re.search(rf"INTERRUPT ON {number}\n((INTERRUPT ON|IF) .*\n)*PTP GOAL\nWAIT SEC 0\n", code)


def test_rsi_configuration_and_driver_use_the_same_tags(files):
    xml = ElementTree.fromstring(files["cube_rsi_ethernet.xml"])
    reply = ElementTree.fromstring(responder.reply_telegram(77, [1e-9] * 6, stop=True))
    assert (reply.tag, reply.get("Type"), reply.findtext("IPOC")) == ("Sen", xml.findtext("CONFIG/SENTYPE"), "77")
    tags = [f"{child.tag}.{name}".strip(".") for child in reply[:-1] for name in child.keys() or [""]]
    received = xml.findall("RECEIVE/ELEMENTS/ELEMENT")
    assert [(e.get("TAG"), e.get("INDX"), e.get("HOLDON")) for e in received] == [
        (tag, str(index), "0" if tag == "Stop" else "1") for index, tag in enumerate(tags, 1)
    ]

    names = {"RIst": "XYZABC", "AIPos": AXES, "ASPos": AXES, "Delay": "D"}
    packet = ElementTree.Element("Rob")
    for element in xml.findall("SEND/ELEMENTS/ELEMENT"):
        tag = element.get("TAG").removeprefix("DEF_")
        ElementTree.SubElement(packet, tag, dict.fromkeys(names[tag], "2"))
    ElementTree.SubElement(packet, "IPOC").text = "9"
    assert responder.parse_packet(ElementTree.tostring(packet)) == responder.Packet(9, 2, [2] * 6, [2] * 6, [2] * 6)


@pytest.mark.parametrize(("name", "first_index"), [("cube_rsi.rsi.xml", 1), ("cube_rsi.rsix", 0)])
def test_rsi_contexts_wire_the_channels_and_do_not_clamp(files, name, first_index):
    objects = {e.get("ObjType").upper(): e for e in ElementTree.fromstring(files[name]).iter() if e.get("ObjType")}
    wires = {
        kind: [
            (int(i.get("InIdx")) - first_index, int(i.get("OutIdx")) - first_index) for i in e.findall(".//{*}Input")
        ]
        for kind, e in objects.items()
    }
    assert wires == {"ETHERNET": [], "AXISCORR": [(i, i) for i in range(6)], "AXISCORRMON": [], "STOP": [(0, 6)]}
    values = {p.get("Name"): p.get("ParamValue") for e in objects.values() for p in e.findall(".//{*}Parameter")}
    for axis, span in zip(AXES, np.degrees(UPPER_RAD - LOWER_RAD).round(), strict=True):
        assert [float(values[f"{limit}{axis}"]) for limit in ("LowerLim", "UpperLim", "Max")] == [-span, span, span]
    assert values["ConfigFile"] in files
    assert int(values["Timeout"]) == responder.BREAK_OFF_CYCLES
    assert f"WHEN $FLAG[{values['Flag']}]==TRUE DO brake_arm" in files["cube_rsi.src"]
    assert f'Set_Flag="{values["Flag"]}"' not in files["CubeEki.xml"]

    model = ElementTree.fromstring(files["cube_rsi.rsi"]).findall(".//{*}rSIParameter")
    assert {p.get("name"): p.get("value") for p in model} == values | {"Mode": "ExitMoveCorr"}


def test_the_programs_set_the_tools_load_before_they_move_and_still_report_the_flange(tmp_path):
    for config in (EKI, RSI):
        program = write_controller_files(config.model_copy(update={"tool_number": 3}), tmp_path)[0]
        lines = krl_subset.code_lines(program.read_text())
        order = [lines.index(e) for e in ("BAS(#INITMOV,0)", "BAS(#TOOL,3)", "$TOOL=$NULLFRAME", "PTP $AXIS_ACT")]
        assert order == sorted(order)


def test_the_programs_keep_to_the_krl_subset(files):
    krl_subset.check("cube_eki", files["cube_eki.src"], files["cube_eki.dat"])
    krl_subset.check("cube_rsi", files["cube_rsi.src"])


@pytest.mark.parametrize(
    ("good", "bad"),
    [
        ("DEF cube_eki()", "DEF other()"),
        ("ENDLOOP", "ENDWHILE"),
        ("  ELSE", "  ELSEIF TRUE THEN"),
        ("  BAS(#INITMOV,0)", "  INI"),
        ("$POS_ACT_MES", "$POS_ACT_MEAS"),
        ("((cmd_speed>=1) AND (cmd_speed<=top_speed))", "(cmd_speed>=1 AND cmd_speed<=top_speed)"),
        ("  DECL AXIS goal", "  cmd_id=0\n  DECL AXIS goal"),
        ("  DECL INT i", "  DECL INT i=0"),
        ("brake_arm", "halt"),
        ("brake_arm", "brake_the_arm_at_this_very_moment"),
        ("ret=EKI_Open", "EKI_Open"),
        ("PTP goal", "PTP goal C_PTP"),
        ("IF (NOT command_waits())", "IF (NOT command_waits()"),
    ],
)
def test_the_subset_check_finds_mistakes(files, good, bad):
    with pytest.raises(AssertionError):
        krl_subset.check("cube_eki", files["cube_eki.src"].replace(good, bad), files["cube_eki.dat"])


def test_the_files_hold_the_cells_addresses(files, tmp_path):
    internal = ElementTree.fromstring(files["CubeEki.xml"]).find("CONFIGURATION/INTERNAL")
    assert (internal.findtext("IP"), internal.findtext("PORT")) == ("192.0.2.10", "54603")
    config = ElementTree.fromstring(files["cube_rsi_ethernet.xml"]).find("CONFIG")
    assert (config.findtext("IP_NUMBER"), config.findtext("PORT")) == ("192.0.2.20", "49152")
    assert "RSI_ON(#ABSOLUTE,#IPO)" in files["cube_rsi.src"]
    assert not any("{{" in text for text in files.values())
    assert (tmp_path / "KRC/R1/Program/cube_eki.src").read_bytes().endswith(b"END\r\n")


@pytest.mark.parametrize(
    ("address", "status"), [("192.168.0.5", 1), ("172.16.3.1", 1), ("172.17.9.9", 1), ("172.18.0.2", 0)]
)
def test_no_eki_files_are_written_for_a_subnet_that_the_controller_keeps(tmp_path, address, status):
    cell = write_cell(tmp_path / "cell.toml", changes={"controller_ip": f'"{address}"'})
    result = cube_capture(f"controller-files --cell {cell} --out {tmp_path / 'out'}")
    assert (result.exit_code, "another subnet" in result.output, (tmp_path / "out").exists()) == (
        status,
        status,
        not status,
    )


def test_an_edited_file_is_kept(files, tmp_path):
    write_controller_files(EKI, tmp_path)
    program = tmp_path / "KRC/R1/Program/cube_eki.src"
    program.write_text("mine")
    with pytest.raises(WoodenCubeError, match=r"cube_eki\.src"):
        write_controller_files(EKI, tmp_path)
    assert program.read_text() == "mine"


@pytest.mark.parametrize(
    ("config", "change", "message"), [(EKI, {"port": 6000}, "54600"), (RSI, {"pc_ip": "192.168.0.2"}, "subnet")]
)
def test_addresses_that_the_controller_cannot_use_are_refused(tmp_path, config, change, message):
    with pytest.raises(WoodenCubeError, match=message):
        write_controller_files(ArmConfig(**config.model_dump() | change), tmp_path)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    "keys",
    [
        {"port": 54600},
        {"controller_ip": "192.0.2.10"},
        {"controller_ip": "192.0.2.10", "port": 49152, "protocol": "rsi"},
        {"controller_ip": "192.0.2.10", "port": 49152, "protocol": "rsi", "pc_ip": "0.0.0.0"},
        {"controller_ip": "192.0.2.10", "port": 54600, "speed_percent": 100},
        {"controller_ip": "192.0.2.10", "port": 54600, "joint_tolerance_deg": float("inf")},
    ],
)
def test_no_address_has_a_default_and_no_limit_can_be_switched_off(keys):
    with pytest.raises(ValidationError):
        ArmConfig(**keys)


def test_the_programs_share_no_flag_and_select_the_cells_tool(tmp_path):
    flags, pick = {}, Picking(listen_ip="192.0.2.20")
    for config in (EKI, RSI):
        for path in write_controller_files(
            config.model_copy(update={"tool_number": 3}), tmp_path / config.protocol, pick
        ):
            program, text = re.search("eki|rsi|pick", path.name.lower())[0], path.read_text()
            assert set(re.findall(r"#TOOL,(\d+)", text)) <= {"3"}
            for flag in re.findall(r'(?:\$FLAG\[|Set_Flag=")(\d+)', text):
                assert flags.setdefault(flag, program) == program
    assert sorted(flags) == ["201", "202", "203", "204", "205"]
