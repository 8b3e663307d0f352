"""Recording through the real arm driver, with faults. The camera writes the arm's true pose into each frame."""

import errno
import itertools
import os
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from test_camera import FakeCamera

from woodencube.capture.camera.triggered import TriggeredCamera
from woodencube.capture.devices import ArmError, CameraError
from woodencube.capture.recording import driving, storing
from woodencube.capture.recording.operator import Arrange, Declined, Refocus
from woodencube.capture.recording.recorder import record
from woodencube.capture.simulation.camera import true_calibration
from woodencube.capture.simulation.cell import simulated_cell
from woodencube.dataset import read_image
from woodencube.dataset.scenes.recorded import read_scenes
from woodencube.geometry.errors import WoodenCubeError

SCALE = 0.05
LENS = true_calibration(SCALE).camera
NAMES = [f"scene_000{scene}_00{view}.png" for scene in (1, 2) for view in (1, 2, 3, 4)]


class StampingCamera:
    def __init__(self, controller):
        self.controller, self.rng, self.frames, self.before_frame = controller, np.random.default_rng(0), 0, {}

    def configure(self, exposure):
        self.exposure = replace(exposure, exposure_us=exposure.exposure_us + 0.5)
        return self.exposure

    def grab(self, *, timeout_s):
        self.frames += 1
        self.before_frame.pop(self.frames, lambda: None)()
        assert not self.controller.moving
        image = self.rng.integers(3, 250, (LENS.height, LENS.width, 3), np.uint8)
        stamp = np.append(self.controller.base_T_flange, self.exposure.exposure_us)
        image.flat[: stamp.nbytes] = stamp.view(np.uint8)
        return image


class Person:
    """Notes each request, with how many moves the arm had been sent by then."""

    def __init__(self, world):
        self.world, self.log, self.unmoved, self.at_confirmation = world, [], True, {}

    def allow_motion(self, what):
        self.log.append(("allow", len(self.world.controller.moves)))
        self.at_confirmation.pop(sum(entry == "allow" for entry, _ in self.log), lambda: None)()

    def do(self, task, blur_px):
        assert not self.world.controller.moving
        assert self.world.controller.joints_rad == pytest.approx(self.world.cell.rig.park_rad, abs=1e-5)
        self.log.append((task, len(self.world.controller.moves)))

    def cubes_unmoved(self, scene):
        self.log.append((f"unmoved {scene}?", len(self.world.controller.moves)))
        return self.unmoved

    def tell(self, text):
        pass

    def watch(self, items, title):
        return iter(items)


class Bench:
    def __init__(self, world, out):
        self.world, self.out, self.controller = world, out, world.controller
        self.cell, self.calibrations = world.cell.with_sweep(views=4), world.calibrations
        self.camera, self.person = StampingCamera(world.controller), Person(world)

    def run(self):
        return record(self.cell, self.calibrations, self.camera, self.person, self.out)

    def assert_stopped_then_resumes(self):
        assert_stopped(self.controller)
        kept = {name: (self.out / "images" / name).read_bytes() for name in images_with_own_pose(self.out)}
        assert 0 < len(kept) < len(NAMES)
        self.run()
        assert images_with_own_pose(self.out) == NAMES == [frame.image for frame in frames_of(self.out)]
        assert all((self.out / "images" / name).read_bytes() == content for name, content in kept.items())


def frames_of(out):
    return [frame for scene in read_scenes(out / "scenes").values() for frame in scene.frames]


def images_with_own_pose(out):
    frames = {frame.image: frame for frame in frames_of(out)}
    names = sorted(path.name for path in (out / "images").iterdir())
    for name in names:
        stamp = read_image(out / "images" / name).ravel()[: 17 * 8].view(float)
        assert stamp == pytest.approx([*frames[name].flange_in_base.pose.ravel(), frames[name].exposure_us], abs=1e-3)
    return names


def wait_for(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)


def assert_stopped(controller):
    wait_for(lambda: not controller.moving)
    moves, joints = len(controller.moves), controller.joints_rad
    time.sleep(0.05)
    assert len(controller.moves) == moves
    assert np.array_equal(controller.joints_rad, joints)


def raising(error):
    def act(*_):
        raise error

    return act


@pytest.fixture
def bench(tmp_path):
    with simulated_cell(SCALE, speedup=1000) as world:
        yield Bench(world, tmp_path / "out")


def test_each_frame_has_its_pose_its_settings_as_read_back_and_its_own_focus_calibration(bench):
    far = bench.calibrations["far"]
    bench.calibrations["far"] = far.model_copy(update={"camera": LENS.model_copy(update={"distortion": (0.1,) * 5})})
    bench.run()
    assert images_with_own_pose(bench.out) == NAMES
    assert not (bench.out / "labelTxt").exists()
    for scene in read_scenes(bench.out / "scenes").values():
        assert scene.recording.finished
        for frame in scene.frames:
            calibration = scene.calibration_of(frame)
            assert calibration.camera == bench.calibrations[frame.focus].camera
            pose = calibration.base_T_camera(frame.flange_in_base.pose)
            assert round(pose[2, 3], 2) in {"near": (580, 620), "far": (680, 720)}[frame.focus]
            assert pose[:3, 2] == pytest.approx([0, 0, -1], abs=1e-4)
            assert (frame.aperture, frame.exposure_us % 1) == (4, 0.5)
    assert bench.run() == []


def test_the_arm_parks_for_every_pause_and_moves_again_only_after_a_confirmation(bench):
    bench.run()
    near, far = Refocus("near", 550, True), Refocus("far", 650, True)
    assert bench.person.log == [
        *[("allow", 0)],
        *[(near, 1), (Arrange("scene_0001"), 1), ("allow", 1)],
        *[(far, 4), ("allow", 4)],
        *[(Arrange("scene_0002"), 7), ("allow", 7)],
        *[(near, 10), ("allow", 10)],
    ]
    assert bench.controller.joints_rad == pytest.approx(bench.cell.rig.park_rad, abs=1e-5)


def test_a_fault_late_in_the_plan_or_on_the_way_to_park_is_found_before_anything_moves(bench):
    good = bench.cell
    low = good.focus[1].model_copy(update={"heights_mm": (100,)})
    bench.cell = good.model_copy(update={"focus": (good.focus[0], low)})
    with pytest.raises(ArmError, match=r'focus "far".*clearance_mm'):
        bench.run()
    bench.cell, bench.controller.joints_rad = good, np.radians([0, -20, 90, 0, 20, 0])
    with pytest.raises(ArmError, match="from where it stands"):
        bench.run()
    assert (bench.controller.moves, bench.person.log) == ([], [])


def test_a_calibration_of_another_image_size_is_found_before_anything_moves(bench):
    bench.calibrations["far"] = true_calibration()
    with pytest.raises(CameraError, match="2448 x 2048"):
        bench.run()
    assert bench.controller.moves == []


def test_a_declined_confirmation_sends_no_further_move(bench):
    bench.person.at_confirmation[3] = raising(Declined())
    with pytest.raises(Declined):
        bench.run()
    assert len(bench.controller.moves) == bench.person.log[-1][1]
    bench.assert_stopped_then_resumes()


def test_an_arm_that_was_jogged_in_a_pause_is_not_driven_from_there(bench):
    bench.person.at_confirmation[3] = lambda: setattr(bench.controller, "joints_rad", bench.controller.joints_rad + 0.1)
    with pytest.raises(ArmError, match="was moved"):
        bench.run()
    assert len(bench.controller.moves) == bench.person.log[-1][1]
    bench.assert_stopped_then_resumes()


def test_a_frame_during_which_the_arm_moved_is_dropped(bench):
    bench.camera.before_frame[3] = lambda: setattr(bench.controller, "joints_rad", bench.controller.joints_rad + 0.01)
    with pytest.raises(ArmError, match="moved while"):
        bench.run()
    assert images_with_own_pose(bench.out) == NAMES[:1]
    bench.assert_stopped_then_resumes()


@pytest.mark.parametrize(("fault", "value", "message"), [("drop_link_at", 0.5, "lost"), ("miss_deg", 1, "commanded")])
def test_a_move_that_goes_wrong_ends_the_run_and_is_not_sent_again(bench, fault, value, message):
    bench.camera.before_frame[2] = lambda: setattr(bench.controller.faults, fault, value)
    with pytest.raises(ArmError, match=message):
        bench.run()
    assert len(bench.controller.moves) == 3
    bench.controller.faults.miss_deg = 0
    bench.assert_stopped_then_resumes()


def test_a_camera_that_repeats_a_frame_is_caught(bench):
    def frozen_after_one_view(timeout_s, grab=bench.camera.grab):
        if len(bench.controller.moves) < 3:
            frames.append(grab(timeout_s=timeout_s))
        return frames[-1]

    frames, bench.camera.grab = [], frozen_after_one_view
    with pytest.raises(CameraError, match="same frame twice"):
        bench.run()
    del bench.camera.grab
    bench.assert_stopped_then_resumes()


@pytest.mark.parametrize("fault", ["repeated", "late", "short", "failed", "lost"])
def test_stale_incomplete_and_missing_frames_are_never_stored(bench, monkeypatch, fault):
    """Through the camera's real driver. Red counts the arm's moves. The fault comes at each pose, then stays."""
    monkeypatch.setattr(driving, "_FRAME_S", 1)
    controller, poses = bench.controller, {}

    class Failing(FakeCamera):
        def execute(self, feature):
            if self.scene != len(controller.moves) or (len(controller.moves) > 7 and fault != "late"):
                self.faults.append(fault)
            self.scene = len(controller.moves)
            poses[self.scene] = controller.base_T_flange
            if self.scene > 7 and fault == "late":
                self.faults.append("lost")
            super().execute(feature)

    tiny = true_calibration().model_copy(update={"camera": LENS.model_copy(update={"width": 8, "height": 6})})
    bench.calibrations = {"near": tiny, "far": tiny}
    with TriggeredCamera(Failing()) as bench.camera, pytest.raises(CameraError, match="no fresh and whole frame"):
        bench.run()
    assert_stopped(controller)
    assert len(controller.moves) == 8
    frames = frames_of(bench.out)
    assert [frame.image for frame in frames] == NAMES[:4] == sorted(path.name for path in bench.out.glob("images/*"))
    for frame in frames:
        red, _, blue = read_image(bench.out / "images" / frame.image)[2, 2]
        assert poses[red] == pytest.approx(frame.flange_in_base.pose, abs=1e-3)
        assert blue == frame.exposure_us / 1000


@pytest.mark.parametrize("writes", [5, 6, 8, 9])
def test_a_full_disk_ends_the_run_and_loses_nothing(bench, monkeypatch, writes):
    calls, fsync = itertools.count(), os.fsync
    full = raising(OSError(errno.ENOSPC, os.strerror(errno.ENOSPC)))
    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", lambda file: (fsync if next(calls) < writes else full)(file))
        with pytest.raises((WoodenCubeError, OSError), match="No space left"):
            bench.run()
    assert Arrange("scene_0002") not in dict(bench.person.log) or writes == 9
    bench.assert_stopped_then_resumes()


def test_an_image_that_was_entered_but_not_yet_moved_is_kept(bench):
    bench.run()
    content = (bench.out / "images" / NAMES[2]).read_bytes()
    (bench.out / "images" / NAMES[2]).rename(bench.out / ".incoming" / NAMES[2])
    (bench.out / ".incoming" / "scene_0003_001.png").write_bytes(content)
    assert bench.run() == []
    assert images_with_own_pose(bench.out) == NAMES
    assert not list(bench.out.glob(".incoming/*"))


def test_the_arm_moves_on_while_a_frame_is_saved(bench, monkeypatch):
    def slow_write(path, image, write=storing.write_image):
        if path.name == NAMES[0]:
            wait_for(lambda: len(bench.controller.moves) > 2)
        write(path, image)

    monkeypatch.setattr(storing, "write_image", slow_write)
    bench.run()
    assert images_with_own_pose(bench.out) == NAMES


def test_an_unfinished_scene_goes_on_only_with_its_own_sweep_and_unmoved_cubes(bench):
    bench.camera.before_frame[3] = raising(KeyboardInterrupt())
    with pytest.raises(KeyboardInterrupt):
        bench.run()
    bench.cell = bench.cell.with_sweep(views=3)
    with pytest.raises(WoodenCubeError, match="other settings"):
        bench.run()
    bench.person.unmoved = False
    bench.run()
    assert images_with_own_pose(bench.out) == [NAMES[0], *NAMES[4:7]]


@pytest.mark.parametrize("name", ["images/Scene_0002_003.jpg", "labelTxt/scene_0001_001.txt"])
def test_files_that_have_a_planned_name_are_left_alone(bench, name):
    (bench.out / name).parent.mkdir(parents=True)
    (bench.out / name).write_text("mine")
    with pytest.raises(WoodenCubeError, match=Path(name).name):
        bench.run()
    assert bench.controller.moves == []


def test_two_runs_cannot_share_a_dataset_nor_can_simulated_and_real_frames(bench):
    with storing.open_store(bench.out, bench.cell.sweep), pytest.raises(WoodenCubeError, match="Another command"):
        bench.run()
    bench.run()
    with pytest.raises(WoodenCubeError, match="Simulated and real"):
        bench.world.record(bench.out)
