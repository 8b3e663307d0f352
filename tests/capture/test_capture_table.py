"""A cell whose table and parts are not described, and simulated runs under hard conditions."""

import re
from contextlib import nullcontext
from pathlib import Path

import numpy as np
import pytest
from cell_helpers import write_calibration, write_cell
from test_capture_commands import FAR, cube_capture

from woodencube.capture import camera as camera_package
from woodencube.capture.arm.safety import Limits, check_path
from woodencube.capture.calibration import CalibrationFile
from woodencube.capture.cell import load_calibration, load_cell
from woodencube.capture.devices import ArmError
from woodencube.capture.recording.recorder import plan_run
from woodencube.capture.recording.route import check_route, looking_down
from woodencube.capture.recording.sweep import Place
from woodencube.capture.simulation.cell import Conditions, simulated_cell
from woodencube.cli import capture_cell
from woodencube.cli.detect_poses import Grasping
from woodencube.dataset.exchange.formats import dota
from woodencube.dataset.scenes.recorded import read_scenes
from woodencube.geometry.camera import View
from woodencube.geometry.errors import WoodenCubeError
from woodencube.geometry.poses import Xyzabc


@pytest.fixture(autouse=True)
def _in_tmp_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def bare_cell(port=54600, **changes):
    path = write_cell(Path("cell.toml"), port, changes)
    path.write_text(re.sub(r"(?m)^(table_z_mm|tallest_part_mm) =.*$", "", path.read_text("utf-8")), "utf-8")
    return load_cell(path)


def measure(z_mm, slope_deg=0, name="calibration.json"):
    """The target lies at the sweep's centre, and rises towards +X."""
    write_calibration(Path(name), 0.1, None if slope_deg else z_mm)
    target = Xyzabc(X=520, Y=0, Z=z_mm, A=0, B=-slope_deg, C=180)
    CalibrationFile.load(Path(name)).model_copy(update={"target_in_base": target}).save(Path(name))


@pytest.mark.parametrize("line", ["run --out out --dry-run", "calibrate --cell cell.toml", "check"])
def test_with_no_height_and_no_calibration_nothing_moves(line, monkeypatch):
    with simulated_cell(0.1) as world:
        for module in (camera_package, capture_cell):
            monkeypatch.setattr(module, "open_camera", lambda config: nullcontext(world.camera))
        monkeypatch.setattr(capture_cell, "TerminalOperator", lambda: world)  # It allows every move.
        bare_cell(world.cell.arm.port)
        result = cube_capture(line)
        assert (result.exit_code, world.controller.moves) == (1, [])
    assert "Give [limits] table_z_mm" in result.output


def test_the_controllers_files_need_no_height():
    bare_cell()
    assert cube_capture("controller-files").exit_code == 0


def test_no_path_passes_without_a_height():
    with pytest.raises(ArmError, match="table_z_mm"):
        check_path([np.radians([0, -90, 90, 0, 90, 0])], Limits())


def test_a_level_table_is_where_the_calibration_found_it():
    cell = bare_cell(thickness_mm=6)
    measure(36)
    assert (cell.safe_limits().board_z_mm, cell.table_z_mm()) == pytest.approx((30, 30))
    assert load_calibration(cell, cell.focus[0]).board_z_mm == 30
    assert "80 views" in cube_capture("run --out out --dry-run").output


def test_a_sloping_table_counts_at_its_highest_and_is_photographed_from_its_middle():
    cell = bare_cell(heights_mm="[190]")
    measure(20)
    check_route(cell, plan_run(cell, {}, {}))
    measure(20, slope_deg=12)
    assert cell.safe_limits().board_z_mm == pytest.approx(20 + (1000 - 520) * np.tan(np.radians(12)))
    assert looking_down(cell, Place(600, 520, 0, 0))[2, 3] == pytest.approx(620)
    with pytest.raises(ArmError, match="clearance_mm"):
        check_route(cell, plan_run(cell, {}, {}))
    measure(20, slope_deg=35)
    with pytest.raises(WoodenCubeError, match="did not lie on the table"):
        cell.safe_limits()


def test_of_two_calibrations_the_higher_table_counts_and_the_lower_is_refused():
    cell = bare_cell(calibration='"near.json"' + FAR)
    measure(0, name="near.json")
    measure(30, name="far.json")
    assert cell.safe_limits().board_z_mm == pytest.approx(30)
    with pytest.raises(WoodenCubeError, match=r"30\.0 mm lower"):
        load_calibration(cell, cell.focus[0])


def test_a_grasp_is_never_placed_at_the_safe_height():
    def height_mm():
        grasping = Grasping(Path(), None, "500,0,700,0,0,180", None, Path("cell.toml"), None, False, 50, None)
        table = grasping.given[1].base_T_table
        return table[2, 3] - table[:2, 2] @ ((520, 0) - table[:2, 3]) / table[2, 2]

    bare_cell()
    measure(20)
    assert height_mm() == 20
    measure(20, slope_deg=8)
    assert height_mm() == pytest.approx(20)
    write_cell(Path("cell.toml"), changes={"board_z_mm": 70})
    assert height_mm() == pytest.approx(20)
    measure(120, slope_deg=35)  # a target that was propped up says nothing of the table
    assert height_mm() == 70


def test_a_stated_height_below_a_sloping_table_is_refused():
    cell = load_cell(write_cell(Path("cell.toml"), changes={"board_z_mm": 40}))
    measure(20, slope_deg=3)
    assert load_calibration(cell, cell.focus[0]).board_z_mm is None
    measure(60, slope_deg=3)
    with pytest.raises(WoodenCubeError, match=r"z = 60\.0 mm, and \[limits\] table_z_mm is 40"):
        load_calibration(cell, cell.focus[0])


def test_the_operator_is_told_the_clearance_and_stated_sizes_must_fit_in_it():
    cell = bare_cell(clearance_mm=45)
    measure(0)
    assert "lower than 45 mm" in str(plan_run(cell, {}, {})[0].tasks[-1])
    for key in ("tallest_part_mm", "cube_edge_mm"):
        with pytest.raises(WoodenCubeError, match="more than the 70 mm"):
            load_cell(write_cell(Path("cell.toml"), changes={key: 70}))


def test_a_tilted_view_keeps_its_aim_and_distance_and_an_upright_one_its_digest():
    pose = looking_down(load_cell(write_cell(Path("cell.toml"))), Place(600, 500, 10, 20, 30))
    assert pose[:3, 3] + 600 * pose[:3, 2] == pytest.approx([500, 10, 0])
    assert pose[1, 3] == pytest.approx(310)
    assert repr(Place(600.0, 0.0, 1.0, 0.0, 0.0)) == "Place(height_mm=600.0, x_mm=0.0, y_mm=1.0, yaw_deg=0.0)"


@pytest.mark.parametrize(
    ("flags", "least_px", "most_px"), [("", 0, 0.02), ("--pose-noise-mm 2", 0.3, 10), ("--mount-error-mm 20", 2, 30)]
)
def test_a_simulated_run_of_mixed_parts_is_as_wrong_as_it_is_asked_to_be(flags, least_px, most_px):
    line = "run --sim --out out --scale 0.1 --arrangements 1 --views 4 --parts 6 --plain-table --tilt-deg 35"
    assert cube_capture(f"{line} --slope-deg 8 {flags}").exit_code == 0
    (scene,) = read_scenes(Path("out/scenes")).values()
    assert (scene.board_z_mm, scene.cube_edge_mm) == (None, None)
    with simulated_cell(conditions=Conditions(parts=6, slope_deg=8)) as world:
        base_T_table, parts = world.camera.base_T_table, world.scene("scene_0001").blocks
    assert base_T_table @ (500, 0, 0, 1) == pytest.approx([500, 0, 0, 1])
    tops = {part.kind: part.top @ base_T_table[:3, :3].T + base_T_table[:3, 3] for part in parts}
    errors_px, tilts_deg = [], []
    for frame in scene.frames:
        view = View(scene.camera, scene.base_T_camera(frame.flange_in_base.pose))
        tilts_deg.append(np.degrees(np.arccos(-view.base_T_camera[2, 2].round(9))))
        labels = dota.read_labels(Path("out/truth", frame.image).with_suffix(".txt"))
        errors_px += [np.linalg.norm((view.project(tops[each.name]) - each.quad).mean(axis=0)) for each in labels]
    assert least_px <= np.median(errors_px) < most_px
    assert max(tilts_deg) > 17


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--slope-deg 3", "--slope-deg goes only with --sim"),
        ("--sim --cubes 3 --parts 3", "not both"),
        ("--sim --tilt-deg nan", "'--tilt-deg': nan is not a number"),
    ],
)
def test_options_that_do_not_go_together_are_refused(flags, message):
    result = cube_capture(f"run --out out {flags}")
    assert (result.exit_code, message in result.output) == (2, True)
