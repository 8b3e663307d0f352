"""What holds across the commands: their spellings, their exit status, and what a failure leaves behind."""

import re
import shutil
import sys
from pathlib import Path

import click
import pytest
from cell_helpers import write_calibration, write_cell
from handheld_helpers import VIEWS, write_photos
from helpers import COMMANDS, cube

from woodencube.capture.calibration import CalibrationFile
from woodencube.capture.cell import load_cell
from woodencube.capture.template import cell_template
from woodencube.cli.annotate_reports import say_mount
from woodencube.dataset.scenes.recorded import read_scenes
from woodencube.geometry.errors import WoodenCubeError
from woodencube.geometry.poses import Xyzabc

STORED = Path(__file__).parent / "stored/v1"


@pytest.fixture(autouse=True)
def _in_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write_simulated(path, scale):
    write_calibration(Path("real.json"), scale)
    CalibrationFile.load(Path("real.json")).model_copy(update={"simulated": True}).save(path)


def test_no_help_and_no_cell_file_speaks_of_a_board():
    commands = [each for main in COMMANDS.values() for each in [main, *getattr(main, "commands", {}).values()]]
    texts = [cell_template(), *(each.get_help(click.Context(each)) for each in commands)]
    assert re.findall(r"\S*\bboard\S*", "\n".join(texts)) == ["--boards"]


def test_the_earlier_spellings_mean_the_same():
    for flag in ("target", "board"):
        assert "--target 9x6" in cube(f"cube-capture sheet --{flag} 9x6 --square-mm 20 --out {flag}.pdf").output
    assert Path("target.pdf").read_bytes() == Path("board.pdf").read_bytes()
    for word in ("table", "board"):
        context = COMMANDS["cube-detect"].make_context("cube-detect", [".", f"--{word}-z-mm", "7"])
        assert context.params["table_z_mm"] == 7
        path = write_cell(Path("cell.toml"), changes={f"{word}_z_mm": 7})
        assert f"\n{word}_z_mm = 7" in path.read_text("utf-8")
        assert load_cell(path).safe_limits().board_z_mm == 7
    path.write_text(path.read_text("utf-8").replace("[limits]\n", "[limits]\ntable_z_mm = 0\n"), "utf-8")
    with pytest.raises(WoodenCubeError, match="board_z_mm"):  # Neither of two heights is chosen.
        load_cell(path)


@pytest.mark.parametrize("flags", ["--table-z-mm nan", "--min-score nan", "--cube-mm nan", ""])
def test_a_value_that_is_no_number_or_a_missing_package_leaves_no_grasps(flags, monkeypatch):
    monkeypatch.setitem(sys.modules, "woodencube.cli.detect_poses", None)
    Path("grasps.json").write_text('{"a": {"grasps": [], "refused": []}}')
    if flags:
        assert "is not a number" in cube(f"cube-detect . . --out . {flags}", status=2).output
    else:
        with pytest.raises(ModuleNotFoundError):
            cube("cube-detect . . --out .")
    assert not Path("grasps.json").exists()


def test_a_simulated_calibration_gives_grasps_for_simulated_images_alone():
    shutil.copytree(STORED / "dataset", "data")
    scene = read_scenes(Path("data/scenes"))["scene_0001"]
    write_simulated(Path("simulated.json"), scene.camera.width / 2448)
    image, pose = Path("data/images", scene.frames[0].image), [value for _, value in scene.frames[0].flange_in_base]
    flags = ["--out", "found", "--pose", ",".join(map(str, pose)), "--cube-mm", "50", "--table-z-mm", "0"]

    def detect(image, calibration, status):
        output = cube(
            ["cube-detect", str(STORED / "run"), str(image), "--calibration", calibration, *flags], status
        ).output
        assert Path("found/grasps.json").exists() == (not status)
        return output

    detect(image, "simulated.json", 0)
    assert "of the simulated camera" in detect(shutil.copy(image, "."), "simulated.json", 1)
    scene.recording.simulated = False
    scene.save(Path("data/scenes/scene_0001.json"))
    assert "of the simulated camera" in detect(image, "simulated.json", 1)
    detect(image, "real.json", 0)


@pytest.mark.parametrize("simulated", [True, False])
def test_a_calibration_that_is_corrected_from_simulated_scenes_is_simulated(simulated):
    scenes = read_scenes(STORED / "dataset/scenes")
    scenes["scene_0001"].recording.simulated = simulated
    say_mount(Path(), scenes, {"scene_0001": Xyzabc(X=9, Y=0, Z=0, A=0, B=0, C=0)})
    assert {bool(CalibrationFile.load(path).simulated) for path in Path("calibrations").iterdir()} == {simulated}


def test_a_cell_is_still_rehearsed_once_its_calibration_has_been():
    write_cell(Path("cell.toml"))
    write_simulated(Path("calibration.json"), 1)
    line = re.search(r"Next: (.*)", cube("cube-capture check --sim --cell cell.toml").output)[1]
    assert "--sim --cell cell.toml" in line
    assert "within reach" in cube(f"{line} --calibration calibration.json").output
    assert "tilts_deg" in cube(f"{line} --tilt-deg 10", status=2).output


def test_hand_held_views_that_are_left_out_are_counted_and_an_unreadable_one_is_a_fault():
    photos = write_photos(Path("in"), views=VIEWS[:4])
    Path("in/cut.png").write_bytes(photos["v0.png"].read_bytes()[:5000])
    result = cube("cube-annotate run in --markers DICT_4X4_50 --marker-mm 36 --out out", status=1)
    assert "4 images labelled\n1 image not placed, and left out: cut.png" in result.stdout
    assert "1 image could not be done" in result.stderr
