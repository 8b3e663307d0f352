"""``cube-detect`` on a dataset and a checkpoint of release 0.2.0."""

import json
import shutil
from pathlib import Path

import pytest
from cell_helpers import write_calibration, write_cell
from helpers import cube

from woodencube.capture.simulation.cell import simulated_cell
from woodencube.dataset.scenes.recorded import SceneRecord
from woodencube.dataset.scenes.solutions import SceneSolution
from woodencube.detection.known_parts import KnownParts
from woodencube.geometry.poses import Xyzabc

STORED = Path(__file__).parents[1] / "stored/v1"
SCENE, SOLUTION = Path("data/scenes/scene_0001.json"), Path("data/scenes/cubes/scene_0001.json")


@pytest.fixture(autouse=True)
def _here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(STORED / "dataset", "data")
    Path("run").symlink_to(STORED / "run")


def results(flags=""):
    cube(f"cube-detect run data --out found {flags}")
    images = json.loads(Path("found/grasps.json").read_text()).values()
    assert all(each.keys() == {"grasps", "refused"} for each in images)
    return [[entry for each in images for entry in each[key]] for key in ("grasps", "refused")]


def test_grasps_keep_their_keys_and_a_wrong_edge_or_gripper_gives_none():
    grasps, refused = results("--fingers 20x8 --opening-mm 62")
    assert len(grasps) >= 3
    assert all(each.keys() - {"after"} == {"class", "score", *"XYZABC"} and each["Z"] == 50 for each in grasps)
    assert all(each.keys() == {"class", "score", "reason"} for each in refused)
    for flags in ("--cube-mm 5", "--cube-mm 45", "--opening-mm 50", "--fingers 900x8"):
        assert results(flags)[0] == []


@pytest.mark.parametrize(
    "change",
    [
        {"findings": ["the board has moved, or the calibration no longer fits: the board is at Z 8.0 mm, not 0"]},
        {"mount_correction": Xyzabc(X=5, Y=0, Z=0, A=0, B=0, C=0)},
    ],
)
def test_what_the_labeller_has_found_stops_the_grasps_and_is_carried_by_a_run(change):
    assert not KnownParts.of_dataset(Path("data"), []).misfits
    SceneSolution.load(SOLUTION).model_copy(update=change).save(SOLUTION)
    grasps, refused = results()
    assert not grasps
    assert {"calibration no longer fits" in each["reason"] for each in refused} == {True}
    (misfit,) = KnownParts.of_dataset(Path("data"), []).misfits
    scene = SceneRecord.load(SCENE)
    assert misfit.is_of(scene)
    assert not misfit.is_of(
        scene.model_copy(update={"camera_in_flange": change.get("mount_correction") or scene.frames[0].flange_in_base})
    )


def test_a_pose_that_the_labeller_had_to_correct_gives_no_grasps():
    scene = SceneRecord.load(SCENE)
    for frame in scene.frames:
        frame.flange_in_base = frame.flange_in_base.model_copy(update={"X": frame.flange_in_base.X + 9})
    scene.save(SCENE)
    grasps, refused = results()
    assert not grasps
    assert "from where the pose does" in refused[0]["reason"]


def test_a_pose_that_is_a_little_out_gives_grasps_where_the_labeller_has_the_parts():
    before, scene = results()[0], SceneRecord.load(SCENE)
    for frame in scene.frames:
        frame.flange_in_base = frame.flange_in_base.model_copy(update={"X": frame.flange_in_base.X + 4})
    scene.save(SCENE)
    assert results()[0] == before != []


def test_one_pose_is_not_used_for_a_folder_of_images():
    write_calibration(Path("lens.json"), 0.2)
    line = (
        "cube-detect run data --out found --pose 500,0,700,0,0,180 --calibration lens.json --cube-mm 50 --board-z-mm 0"
    )
    assert "one image" in cube(line, status=2).stderr


@pytest.mark.parametrize(
    "words",
    [
        "run nowhere --out found",
        "nowhere data --out=found",
        "run data --out found --fingers 20",
        "run data --no --out found",
        "data data --out found",
    ],
)
def test_a_command_that_fails_leaves_no_grasps(words):
    Path("found").mkdir()
    Path("found/grasps.json").write_text('{"a": {"grasps": [], "refused": []}}')
    assert cube(f"cube-detect {words}", status=None).exit_code
    assert not Path("found/grasps.json").exists()


def test_a_users_own_cell_is_rehearsed_on_loopback():
    write_cell(Path("cell.toml"), changes={"controller_ip": '"192.0.2.10"', "board_z_mm": 40, "cube_edge_mm": 40})
    write_calibration(Path("calibration.json"), 0.2, board_z_mm=40)
    with simulated_cell(cell_file=Path("cell.toml")) as world:
        assert world.cell.arm.controller_ip.is_loopback
        world.cell = world.cell.with_sweep(views=2)
        assert len(world.record(Path("own"))) == 2
        assert (world.base_T_table[2, 3], world.scene("scene_1").blocks[0].top_mm) == (40, 40)
    assert SceneRecord.load(Path("own/scenes/scene_0001.json")).camera.width == 490


def test_the_service_listens_nowhere_unless_the_cell_says_where():
    write_cell(Path("cell.toml"))
    assert "listen_ip needs a value" in cube("cube-pick run --cell cell.toml", status=1).stderr
    write_cell(Path("cell.toml"), changes={"listen_ip": '"0.0.0.0"'})
    assert "not the address of one machine" in cube("cube-pick run --cell cell.toml --collect more", status=1).stderr
