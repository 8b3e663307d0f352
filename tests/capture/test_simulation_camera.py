"""The simulated camera's pictures, measured against what it says is in them."""

import itertools

import cv2
import numpy as np
import pytest
from scipy.ndimage import map_coordinates

from woodencube.capture.calibration.target import Target
from woodencube.capture.devices import CameraError, Exposure
from woodencube.capture.simulation import KINDS, Scene, SimulatedCamera, WoodenBlock, random_scene, true_calibration
from woodencube.capture.simulation.wood import Wood
from woodencube.geometry.calibration import Calibration
from woodencube.geometry.poses import Xyzabc

CHESSBOARD = Target(columns=9, rows=6, square_mm=25)
CHARUCO = Target(columns=7, rows=5, square_mm=35, marker_mm=22)


def pose(x=0, y=0, z=600, a=0, b=0, c=180):
    return Xyzabc(X=x, Y=y, Z=z, A=a, B=b, C=c).pose


def camera_at(base_T_camera, scene=None, scale=0.25, seed=0, board_z_mm=0):
    calibration = true_calibration(scale).model_copy(update={"board_z_mm": board_z_mm})
    base_T_flange = base_T_camera @ np.linalg.inv(calibration.camera_in_flange.pose)
    camera = SimulatedCamera(calibration, lambda: base_T_flange, seed)
    camera.show(scene or Scene(()))
    return camera


def light(camera):
    return (camera.grab(timeout_s=1)[..., 1] / 255) ** 2.2


def opencv_pixels(points_mm, camera_T_points, intrinsics):
    turn, shift = cv2.Rodrigues(camera_T_points[:3, :3])[0], camera_T_points[:3, 3].copy()
    lens = np.array(intrinsics.matrix), np.array(intrinsics.distortion)
    return cv2.projectPoints(np.array(points_mm, float), turn, shift, *lens)[0].reshape(-1, 2)


@pytest.fixture
def even_wood(monkeypatch):
    """Without grain, only shape and light are left in the picture."""
    monkeypatch.setattr(Wood, "albedo_at", lambda self, cells: np.full((*cells.shape[:2], 3), 0.6, np.float32))


@pytest.mark.parametrize("target", [CHESSBOARD, CHARUCO], ids=["chessboard", "charuco"])
@pytest.mark.parametrize("on_flange", [False, True])
@pytest.mark.parametrize("focus_mm", [None, 400])
def test_the_targets_corners_lie_where_opencv_projects_them(target, on_flange, focus_mm):
    calibration, base_T_flange = true_calibration(0.5), pose(300, 40, 700, 20, 5, 170)
    if on_flange:
        calibration = Calibration(camera=calibration.camera, camera_in_base=Xyzabc.from_pose(pose(500, 0, 1200)))
    camera, camera_T_target = SimulatedCamera(calibration, lambda: base_T_flange), pose(20, -15, 620, 25, 20, -18)
    base_T_target = calibration.base_T_camera(base_T_flange) @ camera_T_target
    places = (None, np.linalg.inv(base_T_flange) @ base_T_target) if on_flange else (base_T_target,)
    camera.show_target(target, *places)
    camera.focus_mm = focus_mm
    found = target.detect(camera.grab(timeout_s=1))
    true = opencv_pixels(target.points_mm, camera_T_target, calibration.camera)
    orders = (true, true[::-1]) if target is CHESSBOARD else (true,)
    errors = min((found.pixels - order[found.ids] for order in orders), key=np.linalg.norm)
    assert len(errors) >= 0.8 * len(true)
    assert np.sqrt((errors**2).sum(axis=1).mean()) < 0.05
    assert np.abs(errors.mean(axis=0)).max() < 0.015
    assert camera.true_labels() == []


def test_the_back_of_the_target_is_blank():
    camera = camera_at(pose())
    camera.show_target(CHESSBOARD, pose(z=3, c=0))
    assert CHESSBOARD.detect(camera.grab(timeout_s=1)) is None
    camera.show_target(CHESSBOARD, pose(z=3))
    assert CHESSBOARD.detect(camera.grab(timeout_s=1)) is not None


@pytest.mark.usefixtures("even_wood")
def test_labels_lie_on_the_rendered_edges():
    """Near the image's corner, where the lens moves the block by several pixels."""
    block, base_T_camera = WoodenBlock("plain", 125, 100, 0.1), pose(a=12, b=2, c=181)
    camera = camera_at(base_T_camera, Scene((block,), 0, 0.8, 0.9), scale=0.5)
    image, (label,) = np.mean([light(camera) for _ in range(4)], axis=0), camera.true_labels()
    true = opencv_pixels(block.top, np.linalg.inv(base_T_camera), camera.calibration.camera) + 0.5
    assert np.sort(label.quad, axis=0) == pytest.approx(np.sort(true, axis=0), abs=1e-6)
    assert (label.name, label.difficulty) == ("plain", 0)

    across = np.linspace(-4, 4, 81)
    for start, end in zip(label.quad, np.roll(label.quad, -1, axis=0), strict=True):
        inwards = np.array([start[1] - end[1], end[0] - start[0]]) / np.linalg.norm(end - start)
        points = np.linspace(start, end, 100)[15:85, None] + across[:, None] * inwards - 0.5
        profile = map_coordinates(image, points.T[::-1], order=1).mean(axis=1)
        outside, inside = profile[[15, -16]]
        assert abs(inside - outside) > 0.02
        rise = (profile[25:56] - outside) / (inside - outside)
        assert np.interp(0.5, rise, across[25:56]) == pytest.approx(0, abs=0.1)


@pytest.mark.usefixtures("even_wood")
def test_the_ten_kinds_differ_however_they_are_turned():
    tops = {}
    for kind in KINDS:
        scene = Scene((WoodenBlock(kind, 0, 0, 0),), light_elevation_rad=np.pi / 2)
        tops[kind] = light(camera_at(pose(), scene))[218:298, 264:344]
    assert len(tops) == 10
    for one, other in itertools.combinations(tops.values(), 2):
        assert min((np.abs(one - np.rot90(other, turns)) > 0.12).mean() for turns in range(4)) > 0.03


@pytest.mark.usefixtures("even_wood")
def test_a_groove_notches_the_far_edge_and_a_block_casts_a_shadow():
    def seen(kind, points_mm):
        camera = camera_at(pose(), Scene((WoodenBlock(kind, 150, 0, 0),), 0, np.pi / 2, 0.9), scale=0.5)
        pixels = opencv_pixels(points_mm, np.linalg.inv(pose()), camera.calibration.camera)
        return map_coordinates(cv2.blur(light(camera), (3, 3)), pixels.T[::-1], order=1)

    places = [(174, 0, 50), (176, 0, 50), (150, -40, 0), (150, 60, 0)]
    top, beyond, shadow, open_table = seen("plain", places)
    assert abs(top - beyond) > 0.02
    assert seen("straight", places)[0] == pytest.approx(beyond, abs=0.012)
    assert shadow < 0.7 * open_table


def test_a_long_block_hides_a_neighbour_whose_centre_is_nearer():
    long, beside = WoodenBlock("plain", 150, 30, 0, (300, 40, 50)), WoodenBlock("cross", 60, 76, 0)
    both, alone = (light(camera_at(pose(), Scene(blocks))) for blocks in ((long, beside), (long,)))
    x, y = opencv_pixels([(60, 48.5, 50)], np.linalg.inv(pose()), true_calibration(0.25).camera)[0].round().astype(int)
    assert both[y, x - 20 : x + 20] == pytest.approx(alone[y, x - 20 : x + 20], abs=0.015)


def test_only_blocks_in_sight_are_labelled_and_cut_ones_are_difficult():
    places = {"hole": 0, "bend": 190, "cross": 400, "plain": 5000}
    camera = camera_at(pose(), Scene(tuple(WoodenBlock(kind, x, 0, 0.3) for kind, x in places.items())))
    with pytest.raises(CameraError, match="no frame"):
        camera.true_labels()
    camera.grab(timeout_s=1)
    camera.show(Scene(()))
    assert [(label.name, label.difficulty) for label in camera.true_labels()] == [("hole", 0), ("bend", 1)]


def test_a_raised_table_raises_the_blocks():
    low, high = camera_at(pose(), random_scene(0)), camera_at(pose(z=720), random_scene(0), board_z_mm=120)
    assert light(low) == pytest.approx(light(high), abs=0.01)
    assert low.true_labels()[0].quad == pytest.approx(high.true_labels()[0].quad)


def test_exposure_gain_and_white_balance():
    camera = camera_at(pose(), random_scene(0))

    def measure(exposure_us, gain_db):
        camera.configure(Exposure(exposure_us, gain_db))
        one, other = light(camera), light(camera)
        return np.array([one.mean(), (one - other).std()])

    nominal = measure(8000, 0)
    assert measure(2000, 0) / nominal == pytest.approx([0.25, 0.5], rel=0.1)
    assert measure(2000, 12) / nominal == pytest.approx([1, 2], rel=0.1)
    assert measure(400_000, 0)[0] > 0.99
    assert camera.configure(Exposure(8000)) == Exposure(8000, 0, (1, 1, 1))
    neutral = camera.grab(timeout_s=1).mean(axis=(0, 1))
    camera.configure(Exposure(white_balance=(0.5, 1, 2)))
    assert (camera.grab(timeout_s=1).mean(axis=(0, 1)) / neutral) ** 2.2 == pytest.approx([0.5, 1, 2], rel=0.02)


@pytest.mark.parametrize("exposure", [Exposure(0), Exposure(np.nan), Exposure(4000, 30), Exposure(1e3, 0, (1, -1, 1))])
def test_settings_out_of_range_are_refused_whole(exposure):
    camera = camera_at(pose())
    with pytest.raises(CameraError, match="takes"):
        camera.configure(exposure)
    assert camera.configure(Exposure()) == Exposure(8000, 0, (1, 1, 1))


def test_the_picture_is_sharpest_at_the_focused_distance():
    camera, sharpness = camera_at(pose(z=400), scale=0.5), []
    for camera.focus_mm in (200, 300, 400, 600, 2000):
        sharpness.append(cv2.Laplacian(cv2.GaussianBlur(light(camera), (0, 0), 1.5), -1).var())
    assert np.sign(np.diff(sharpness)).tolist() == [1, 1, -1, -1]
    assert sharpness[2] > 2 * sharpness[0]


def test_frames_follow_the_arm_and_the_scene_and_repeat_with_the_seed():
    def frames(seed):
        base_T_flange = pose(z=700)
        camera = SimulatedCamera(true_calibration(0.2), lambda: base_T_flange, seed)
        camera.show(Scene(()))
        taken = [light(camera), light(camera)]
        base_T_flange[0, 3] += 30
        taken.append(light(camera))
        camera.show(random_scene(0))
        return np.array([*taken, light(camera)])

    still, moved, rearranged = np.abs(np.diff(frames(1), axis=0)).mean(axis=(1, 2))
    assert 0 < 2 * still < min(moved, rearranged)
    assert (frames(1) == frames(1)).all()
    assert (frames(1) != frames(2)).any()


def test_any_pose_gives_a_frame_and_finite_labels():
    rng = np.random.default_rng(0)
    odd = [pose(z=0), pose(z=50), pose(z=-100), pose(c=0), pose(y=-300, z=25, c=-90), pose(z=51)]
    for base_T_camera in odd + [pose(*rng.uniform(-60, 200, 3), *rng.uniform(-180, 180, 3)) for _ in range(25)]:
        camera = camera_at(base_T_camera, random_scene(0, 4, (80, 80)), scale=0.05)
        camera.focus_mm = 500
        assert 20 < camera.grab(timeout_s=1).mean() < 235
        assert all(np.isfinite(label.quad).all() for label in camera.true_labels())
        camera.show_target(CHESSBOARD, pose(z=0))
        assert 20 < camera.grab(timeout_s=1).mean() < 235


def test_a_scene_keeps_its_layout_wherever_it_is_centred():
    here, there = random_scene(5), random_scene(5, centre_mm=(550, -20))
    assert len(here.blocks) == 9
    for one, other in zip(here.blocks, there.blocks, strict=True):
        assert one.kind == other.kind
        assert other.top - one.top == pytest.approx(np.tile([550, -20, 0], (4, 1)))
