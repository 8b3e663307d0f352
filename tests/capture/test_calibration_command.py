"""Calibrating from files: rendered images, and poses as people save them."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner
from scipy.spatial.transform import Rotation

from woodencube.capture.calibration import CalibrationFile, Target, calibration_poses
from woodencube.capture.calibration.recordings import read_poses, read_recording
from woodencube.capture.simulation.camera import SimulatedCamera, true_calibration
from woodencube.cli.calibrate import calibrate
from woodencube.cli.console import Commands
from woodencube.dataset.images import write_image
from woodencube.geometry.calibration import Calibration
from woodencube.geometry.errors import WoodenCubeError
from woodencube.geometry.poses import Xyzabc

TRUTH = true_calibration(1 / 3)
POSE = Xyzabc(X=500.5, Y=-20, Z=300, A=90, B=-10, C=175).pose
ROWS = [" ".join(f"{value:.9f}" for value in row) for row in POSE]


@pytest.fixture(scope="module")
def recording(tmp_path_factory):
    """im_1 to im_14, of which im_3 is blank, with poses in metres."""
    folder, target_pose = tmp_path_factory.mktemp("recording"), Xyzabc(X=520, Y=0, Z=0, A=90, B=0, C=180).pose
    flanges = np.array(calibration_poses(target_pose, TRUTH.camera_in_flange.pose, 450, views=14))
    camera = SimulatedCamera(TRUTH, iter(flanges).__next__)
    camera.show_target(Target(columns=11, rows=9, square_mm=14), target_pose)
    for number in range(1, 15):
        write_image(folder / f"im_{number}.png", camera.grab(timeout_s=1) * (number != 3))
    flanges[:, :3, 3] /= 1000
    np.savetxt(folder / "poses.txt", flanges.reshape(-1, 16))
    return folder


@pytest.fixture
def run(recording, tmp_path, monkeypatch):
    shutil.copytree(recording, tmp_path / "in")
    monkeypatch.chdir(tmp_path)

    def run(flags=""):
        line = f"calibrate --images in --poses in/poses.txt --board 11x9 --square-mm 14 --out calibration.json {flags}"
        return CliRunner().invoke(Commands(commands=[calibrate]), line, catch_exceptions=False)

    return run


def test_the_true_camera_is_found_from_files(run):
    result = run()
    assert result.exit_code == 0, result.output
    assert "in metres, inferred" in result.output
    assert "Left out im_3.png" in result.output
    assert {"camera", "camera_in_flange", "scatter_mm"} <= set(json.loads(Path("calibration.json").read_bytes()))
    found = CalibrationFile.load(Path("calibration.json"))
    miss = np.linalg.solve(TRUTH.camera_in_flange.pose, found.camera_in_flange.pose)
    assert np.linalg.norm(miss[:3, 3]) < 0.3
    assert np.degrees(Rotation.from_matrix(miss[:3, :3]).magnitude()) < 0.05
    assert found.board_z_mm == pytest.approx(0, abs=0.2)


def test_a_fixed_camera_and_a_charuco_board_on_the_arm(run):
    fixed, held = Xyzabc(X=520, Y=10, Z=1100, A=80, B=2, C=178), Xyzabc(X=0, Y=90, Z=20, A=0, B=0, C=180).pose
    flanges = calibration_poses(held, fixed.pose, 450, "base", views=10)
    camera = SimulatedCamera(Calibration(camera=TRUTH.camera, camera_in_base=fixed), iter(flanges).__next__)
    camera.show_target(Target(columns=11, rows=9, square_mm=25, marker_mm=17), None, held)
    for number in range(10):
        write_image(Path(f"fixed/{number}.png"), camera.grab(timeout_s=1))
    np.savetxt("fixed.csv", [[value for _, value in Xyzabc.from_pose(pose)] for pose in flanges], delimiter=",")
    result = run("--images fixed --poses fixed.csv --square-mm 25 --marker-mm 17 --mount base")
    assert "in millimetres, inferred" in result.output
    found = CalibrationFile.load(Path("calibration.json")).camera_in_base.pose
    assert np.linalg.norm(found[:3, 3] - fixed.pose[:3, 3]) < 0.3
    assert found[:3, :3] == pytest.approx(fixed.pose[:3, :3], abs=np.radians(0.05))


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--unit mm", "seem to be in m."),
        ("--board 11", "COLUMNSxROWS"),
        ("--square-mm nan", "square_mm"),
        ("--out in/poses.txt", "replace one of the inputs"),
        ("--sim", "cannot go with"),
    ],
)
def test_a_refusal_keeps_the_old_calibration(run, flags, message):
    Path("calibration.json").write_text("old")
    result = run(flags)
    assert result.exit_code
    assert message in result.output
    assert Path("calibration.json").read_text() == "old"


def test_a_different_count_is_refused(run):
    Path("in/im_3.png").unlink()
    assert "in has 13 images but in/poses.txt has 14 poses" in run().output


def test_an_image_of_another_size_is_named(run):
    write_image(Path("in/im_2.png"), np.zeros((40, 60, 3), np.uint8))
    assert "im_2.png is 60 x 40" in run().output


@pytest.mark.parametrize("names", [["im_2", "IM_10", "im_011"], ["9.5", "10.25", "10.3"], ["a.2", "a.10", "b.1"]])
def test_name_order_counts_numbers(tmp_path, names):
    for name in names:
        (tmp_path / f"{name}.png").touch()
    (tmp_path / "poses.txt").write_text("1 2 3 4 5 6\n" * 3)
    assert [path.stem for path in read_recording(tmp_path, tmp_path / "poses.txt")[0]] == names


@pytest.mark.parametrize(
    "text",
    [
        "\t".join(ROWS),
        "# flange\r\n" + "\r\n".join(ROWS) + "\r\n\r\n",
        str(POSE),
        "\ufeffX,Y,Z,A,B,C\n500.5,-20,300,90,-10,175\n,,,,,",
        "Poses of 3 May\nX [mm];Y [mm];Z [mm];C [deg];B [deg];A [deg]\n500.5;-20;300;175;-10;90",
        "DECL E6POS XP1={X 500.5,Y -20.0,Z 3.0E+02,A 90,B -10,C 175,S 2,T 35,E1 0.0}",
        "x=500.5 y=-20 z=300 a=90 b=-10 c=175",
    ],
)
def test_poses_as_people_save_them(tmp_path, text):
    (tmp_path / "poses.txt").write_bytes(text.encode())
    assert read_poses(tmp_path / "poses.txt") == [pytest.approx(POSE, abs=1e-6)]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no poses"),
        ("1 2 3 4 5 6\n1 2 3 4 5", "line 2: found 5 values"),
        ("#VALUE!,2,3,4,5,6\n1,2,3,4,5,6", "line 1: '#VALUE!' is not a number"),
        ("1 2 3 4 5 6\n1 2 nan 4 5 6", "line 2: 'nan' is not a number"),
        ("500,5;-20;300;90;-10;175", "line 1.*decimals take a point"),
        ("X 500,5 Y 2 Z 3 A 4 B 5 C 6", "line 1.*decimals take a point"),
        ("A1 A2 A3 A4 A5 A6\n0 -90 90 0 90 0", "line 1.*joint angles"),
        ("\n".join(ROWS + ROWS[:3]), "line 7.*3 of its 4 rows"),
        (" ".join(map(str, POSE.T.ravel())), "row by row"),
        (" ".join(map(str, np.diag([1, 1, -1, 1]).ravel())), "not a rotation"),
    ],
)
def test_bad_poses_are_named_by_line(tmp_path, text, message):
    (tmp_path / "poses.txt").write_text(text)
    with pytest.raises(WoodenCubeError, match=f"poses.txt.*{message}"):
        read_poses(tmp_path / "poses.txt")
