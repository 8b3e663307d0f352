import re
import shlex
import socket
from contextlib import nullcontext
from pathlib import Path

import cv2
import numpy as np
import pytest
from cell_helpers import write_calibration, write_cell
from click.testing import CliRunner

from woodencube.capture import camera as camera_package
from woodencube.capture.arm.kinematics import forward, pose_difference
from woodencube.capture.calibration import CalibrationFile, Target
from woodencube.capture.cell import Calibrating, Rig, load_calibration, load_cell
from woodencube.capture.devices import CameraError, Exposure
from woodencube.capture.recording.calibration_drive import focus_for, solve_views, take_views
from woodencube.capture.recording.quality import blur_px, clipped_share
from woodencube.capture.recording.sweep import Focus, Sweep, shots_of
from woodencube.capture.simulation import cell as simulation
from woodencube.capture.simulation.camera import SimulatedCamera, true_calibration
from woodencube.capture.simulation.cell import simulated_cell
from woodencube.capture.simulation.scene import random_scene
from woodencube.cli import capture
from woodencube.dataset import Dataset, read_image
from woodencube.dataset.exchange.formats import dota
from woodencube.dataset.files import file_digest
from woodencube.dataset.scenes.recorded import read_scenes
from woodencube.geometry.calibration import Calibration
from woodencube.geometry.errors import WoodenCubeError
from woodencube.geometry.poses import Xyzabc

FAR = '\n[[focus]]\nname = "far"\nheights_mm = [700]\ncalibration = "far.json"\n'


@pytest.fixture(autouse=True)
def _in_tmp_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def cube_capture(line, **options):
    return CliRunner().invoke(capture.main, shlex.split(line), catch_exceptions=False, **options)


def test_init_gives_no_address_and_never_overwrites():
    assert cube_capture("init").exit_code == 0
    text = Path("cell.toml").read_text("utf-8")
    assert not re.search(r"\d+\.\d+\.\d+\.\d+", text)
    result = cube_capture("check")
    assert result.exit_code == 1
    assert re.findall(r"(\w+): needs a value", result.output) == ["controller_ip", "port"]
    Path("cell.toml").write_text("mine")
    assert cube_capture("init").exit_code == 1
    assert Path("cell.toml").read_text() == "mine"


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"settle_s": "0\nsped_percent = 5"}, r"\[arm\] sped_percent: is not a known key"),
        ({"speed_percent": "true"}, r"\[arm\] speed_percent"),
        ({"controller_ip": "5"}, r"\[arm\] controller_ip"),
        ({"centre_mm": "[nan, 0]"}, r"\[sweep\] centre_mm no. 1"),
        ({"gains_db": "[]"}, "at least one value"),
        ({"heights_mm": "[600, 600]"}, r"\[focus\] no. 1 heights_mm: .*none twice$"),
        ({"clearance_mm": "40"}, "more than the 50 mm"),
        ({"tool_max_mm": "[80, 80, 70]"}, "outside the box"),
        ({"board_z_mm": "0,5"}, r"line \d+"),
        ({"calibration": '"far.json"' + FAR}, "calibration of its own"),
    ],
)
def test_a_wrong_key_is_named(changes, message):
    with pytest.raises(WoodenCubeError, match=f"cell.toml: .*{message}"):
        load_cell(write_cell(Path("cell.toml"), changes=changes))


def test_a_cell_file_from_notepad_in_another_folder_is_read_and_finds_its_calibrations():
    Path("lab").mkdir()
    path = write_cell(Path("lab/cell.toml"), changes={"thickness_mm": 6, "calibration": '"near.json"' + FAR})
    path.write_text(path.read_text("utf-8"), "utf-8-sig", newline="\r\n")
    cell = load_cell(path)
    write_calibration(Path("lab/near.json"), 1, board_z_mm=6.5)
    write_calibration(Path("lab/far.json"), 1, board_z_mm=30)
    assert load_calibration(cell, cell.focus[0]).board_z_mm == 0.5
    with pytest.raises(WoodenCubeError, match=r"z = 24\.0"):
        load_calibration(cell, cell.focus[1])
    assert focus_for(cell, Path("lab/far.json")).name == "far"
    with pytest.raises(WoodenCubeError, match="belongs to one focus"):
        focus_for(cell, Path("calibration.json"))


def test_controller_files_hold_the_cells_address():
    write_cell(Path("cell.toml"), 54607)
    assert cube_capture("controller-files").exit_code == 0
    assert "<PORT>54607</PORT>" in next(Path("controller").rglob("*.xml")).read_text()


def test_check_names_every_fault_and_never_moves(monkeypatch):
    def no_camera(config):
        raise CameraError("no camera")

    monkeypatch.setattr(camera_package, "open_camera", no_camera)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        write_cell(Path("cell.toml"), closed.getsockname()[1], {"heights_mm": "[1500]"})
        result = cube_capture("check")
    assert (result.exit_code, re.findall(r"FIX  (\w+)", result.output)) == (1, ["camera", "arm", "focus", "plans"])

    with simulated_cell(0.1) as world:
        monkeypatch.setattr(camera_package, "open_camera", lambda config: nullcontext(world.camera))
        write_cell(Path("cell.toml"), world.cell.arm.port)
        write_calibration(Path("calibration.json"), 0.1)
        result = cube_capture("check")
        assert (result.exit_code, world.controller.moves) == (0, []), result.output


@pytest.mark.parametrize("line", ["run --out out", "calibrate --cell cell.toml"])
def test_piped_input_cannot_start_a_real_arm(line):
    with simulated_cell(0.1) as world:
        write_cell(Path("cell.toml"), world.cell.arm.port)
        write_calibration(Path("calibration.json"), 0.1)
        result = cube_capture(line, input="yes\n" * 9)
        assert (result.exit_code, world.controller.moves) == (1, [])
    assert "typed at a terminal" in result.output


def test_a_dry_run_needs_no_device_and_draws_a_refused_plan_too():
    write_cell(Path("cell.toml"))
    assert "80 views" in cube_capture("run --out out --dry-run").output
    assert [path.name for path in Path("out").iterdir()] == ["preview"]
    write_cell(Path("cell.toml"), changes={"heights_mm": "[90]"})
    result = cube_capture("run --out low --dry-run")
    assert (result.exit_code, "clearance_mm" in result.output) == (1, True)
    assert not np.array_equal(read_image("out/preview/plan.png"), read_image("low/preview/plan.png"))


def test_the_simulated_run_stores_truth_that_agrees_with_its_poses_and_can_be_labelled_in_place():
    assert cube_capture("run --sim --out out --scale 0.1 --arrangements 1 --views 4", input="").exit_code == 0
    assert "Recorded 4 images" in cube_capture("run --sim --out out --scale 0.1 --arrangements 2 --views 4").output
    dataset, layouts = Dataset("out"), []
    for scene in read_scenes(Path("out/scenes")).values():
        seen = []
        for frame in scene.frames:
            stem, pose = Path(frame.image).stem, scene.base_T_camera(frame.flange_in_base.pose)
            quads = np.array([label.quad for label in dota.read_labels(Path(f"out/truth/{stem}.txt"))])
            lens = np.array(scene.camera.matrix), np.array(scene.camera.distortion)
            slopes = cv2.undistortPoints(quads.reshape(-1, 1, 2) - 0.5, *lens).reshape(-1, 4, 2)
            rays = np.dstack([slopes, np.ones(slopes.shape[:2])]) @ pose[:3, :3].T
            seen.append((pose[:3, 3] + rays * (50 - pose[2, 3]) / rays[..., 2:]).mean(axis=1))
            assert (frame.flags, dataset.labels(stem)) == ((), None)
            dataset.add_image(dataset.images_dir / frame.image, file_digest(dataset.images_dir / frame.image))
            assert not dataset.edited(stem)
        for centres in seen[1:]:
            assert np.median(np.linalg.norm(centres[:, None] - seen[0], axis=2).min(axis=1)) < 0.3
        layouts.append(seen[0][0])
    assert np.linalg.norm(layouts[0] - layouts[1]) > 1


def test_a_resumed_simulation_shows_the_same_cubes(monkeypatch):
    line = "run --sim --scale 0.05 --arrangements 1 --views 4 --out"
    cube_capture(f"{line} whole")

    def interrupt_at_the_second_focus(self, task, blur_px, do=simulation.SimulatedCell.do):
        if getattr(task, "name", None) == "far":
            raise KeyboardInterrupt
        do(self, task, blur_px)

    with monkeypatch.context() as patch:
        patch.setattr(simulation.SimulatedCell, "do", interrupt_at_the_second_focus)
        assert cube_capture(f"{line} parts").exit_code == 130
    assert "other settings" in cube_capture(f"{line} parts --seed 1").output
    assert "Recorded 2 images" in cube_capture(f"{line} parts").output
    whole, parts = ({path.name: path.read_text() for path in Path(out).glob("truth/*")} for out in ("whole", "parts"))
    assert whole == parts


def test_blurred_and_clipped_frames_are_flagged():
    with simulated_cell(0.3) as world:
        near = world.cell.focus[0].model_copy(update={"heights_mm": (600,)})
        world.cell = world.cell.model_copy(update={"focus": (near,)}).with_sweep(
            arrangements=1, views=2, offsets_mm=((0, 0),), yaws_deg=(0,), exposures_us=(6000, 90000), gains_db=(0,)
        )
        assert ["clipped" in frame.flags for frame in sorted(world.record(Path("a")), key=lambda f: f.image)] == [
            False,
            True,
        ]
        world.cell = world.cell.with_sweep(exposures_us=(6000,), views=1)
        do = world.do
        world.do = lambda task, blur_px: (do(task, blur_px), setattr(world.camera, "focus_mm", 150))
        assert [frame.flags for frame in world.record(Path("b"))] == [("blurred",)]


def test_blur_is_measured_whatever_the_exposure_and_noise():
    camera = SimulatedCamera(true_calibration(0.4), lambda: forward(np.radians([0, -90, 90, 0, 90, 0])))
    camera.show(random_scene(5, centre_mm=(390, 0)))
    for exposure in (Exposure(8000, 0), Exposure(1500, 0), Exposure(1000, 15)):
        camera.configure(exposure)
        image = camera.grab(timeout_s=1)
        assert blur_px(image) < 1.5
        assert clipped_share(image) < 0.01
    for sigma_px in (2, 4):
        assert blur_px(cv2.GaussianBlur(image, (0, 0), sigma_px)) == pytest.approx(sigma_px, rel=0.3)
    assert (blur_px(image * 0), clipped_share(image * 0)) == (20, 1)


def test_any_number_of_views_is_distinct_grouped_and_even_over_the_heights():
    focuses = [Focus(name=name, heights_mm=heights, calibration=name) for name, heights in (("a", (5, 6)), ("b", (7,)))]
    whole = Sweep(centre_mm=(0, 0), exposures_us=(1, 2), gains_db=(0, 3))
    for views in (None, *range(1, 121, 7)):
        shots = shots_of(whole.model_copy(update={"views": views}), focuses, views or 1)
        heights = [shot.place.height_mm for shot in shots]
        assert len(set(shots)) == len(shots) == (views or 120)
        assert np.count_nonzero(np.diff(heights)) == len(set(heights)) - 1
        assert np.ptp([heights.count(height) for height in (5, 6, 7)]) <= 1
    with pytest.raises(WoodenCubeError, match="only 120"):
        shots_of(whole.model_copy(update={"views": 121}), focuses, 1)


def test_the_driven_calibration_finds_the_true_camera_and_its_views_can_be_solved_again(monkeypatch):
    monkeypatch.setattr(simulation, "true_calibration", lambda scale: true_calibration(0.4))
    output = cube_capture("calibrate --sim", input="").output
    first = CalibrationFile.load(Path("calibration.json")).camera_in_flange.pose
    error_mm, error_rad = pose_difference(first, true_calibration().camera_in_flange.pose)
    assert error_mm < 0.3
    assert np.degrees(error_rad) < 0.05
    assert (
        cube_capture(re.search(r"cube-capture (calibrate --images.*) --out", output)[1] + " --out 2.json").exit_code
        == 0
    )
    assert CalibrationFile.load(Path("2.json")).camera_in_flange.pose == pytest.approx(first, abs=1e-3)


def test_a_fixed_camera_is_calibrated_with_the_target_on_the_arm():
    true = Xyzabc(X=1102, Y=3, Z=648, A=91, B=0.5, C=-90.5)
    with simulated_cell() as world:
        world.camera.calibration = Calibration(camera=true_calibration(0.3).camera, camera_in_base=true)
        world.cell = world.cell.model_copy(
            update={
                "rig": Rig(camera_on="base", camera=Xyzabc(X=1100, Y=0, Z=650, A=90, B=0, C=-90)),
                "target": Target(columns=8, rows=5, square_mm=20),
                "calibrate": Calibrating(target_in_flange=Xyzabc(X=0, Y=0, Z=30, A=90, B=0, C=180), views=10),
            }
        )
        views = take_views(world.cell, world.cell.focus[0], world.camera, world, Path("fixed.json"))
        with pytest.raises(WoodenCubeError, match="moves the camera"):
            world.record(Path("out"))
    error_mm, error_rad = pose_difference(solve_views(world.cell, views).camera_in_base.pose, true.pose)
    assert error_mm < 1
    assert np.degrees(error_rad) < 0.2
