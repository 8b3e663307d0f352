"""A calibration is never lost, a simulated one never drives a real cell, and a sloping table is still checked."""

import re
from contextlib import nullcontext
from pathlib import Path

import pytest
from cell_helpers import write_calibration, write_cell
from test_capture_commands import cube_capture
from test_capture_table import measure

from woodencube.capture import camera as camera_package
from woodencube.capture.calibration import CalibrationFile
from woodencube.capture.simulation import cell as simulation
from woodencube.cli import capture_cell, capture_operator

pytestmark = pytest.mark.usefixtures("in_tmp_path")


@pytest.fixture
def in_tmp_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_every_replaced_calibration_is_kept():
    path, contents = Path("calibration.json"), []
    for board_z_mm in (1, 2, 2, 3):
        write_calibration(path, 0.1, board_z_mm)
        contents.append(path.read_bytes())
    assert [each.read_bytes() for each in sorted(Path().glob("*-previous-*.json"))] == contents[:2]


def test_a_simulated_calibration_neither_replaces_a_real_one_nor_drives_a_real_cell(monkeypatch):
    real_one = simulation.simulated_cell
    monkeypatch.setattr(capture_cell, "simulated_cell", lambda **options: real_one(0.3, **options))
    write_calibration(path := Path("calibration.json"), 0.3)
    real = path.read_bytes()
    refused = cube_capture("calibrate --sim --out calibration.json")
    assert (refused.exit_code, path.read_bytes(), list(Path().glob("*-views-*"))) == (1, real, [])

    again = re.search(
        r"cube-capture (calibrate --images .*) --out", cube_capture("calibrate --sim --out s.json").output
    )[1]
    assert CalibrationFile.load(Path("s.json")).simulated
    assert "does not replace it" in cube_capture(f"{again} --out calibration.json").output
    assert path.read_bytes() == real

    Path("s.json").replace(path)
    with real_one(0.3) as world:
        monkeypatch.setattr(camera_package, "open_camera", lambda config: nullcontext(world.camera))
        monkeypatch.setattr(capture_operator, "TerminalOperator", lambda: world)  # It allows every move.
        write_cell(Path("cell.toml"), world.cell.arm.port, {"tool_max_mm": "[80, 80, 160]"})
        for line in ("run --out out", "run --out out --dry-run", "check"):
            result = cube_capture(line)
            assert (result.exit_code, "of the simulated camera" in result.output) == (1, True)
        assert world.controller.moves == []
    assert cube_capture("calibrate --cell cell.toml --dry-run").exit_code == 0  # The remedy stays open.


@pytest.mark.parametrize("slope_deg", [0.6, 3, 15])
def test_a_plan_below_a_table_that_is_off_level_is_refused(slope_deg):
    write_cell(
        Path("cell.toml"), changes={"board_z_mm": -100, "heights_mm": "[150]", "workspace_min_mm": "[-400, -700, -200]"}
    )
    assert cube_capture("run --out out --dry-run").exit_code == 0
    measure(0, slope_deg)
    result = cube_capture("run --out out --dry-run")
    assert (result.exit_code, "table_z_mm is -100" in result.output) == (1, True)


def test_the_high_side_of_a_sloping_table_counts_though_its_middle_is_at_the_stated_height():
    write_cell(Path("cell.toml"), changes={"heights_mm": "[150]", "offsets_mm": "[[200, 0]]"})
    measure(0, 1)
    assert cube_capture("run --out out --dry-run").exit_code == 0
    measure(0, 8)
    assert "above the table as it was calibrated" in cube_capture("run --out out --dry-run").output
