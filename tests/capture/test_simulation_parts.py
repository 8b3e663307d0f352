"""Parts of any outline, measured against rays that are cast one by one."""

import itertools
from collections import Counter
from dataclasses import replace

import cv2
import numpy as np
import pytest
import shapely

from woodencube.capture.simulation import (
    CATALOGUE,
    ROUND,
    Finish,
    Marking,
    Prism,
    Scene,
    Table,
    WoodenBlock,
    looking_at,
    mixed_scene,
    orbit_poses,
    raster_poses,
    true_calibration,
    write_recording,
)
from woodencube.capture.simulation.catalogue import disc, polygon, rectangle
from woodencube.capture.simulation.render import render_scene
from woodencube.capture.simulation.truth import hidden_share, true_labels
from woodencube.dataset.scenes.recorded import read_scenes
from woodencube.geometry.boxes import enclosing_boxes
from woodencube.geometry.camera import View

RED, GREEN, BLUE = (Finish("matte", colour) for colour in ((220, 0, 0), (0, 220, 0), (0, 0, 220)))
BLACK, WHITE = Table((0, 0, 0)), Table((220, 220, 220))
YOKE = polygon((0, 0), (120, 0), (120, 100), (100, 100), (100, 20), (20, 20), (20, 100), (0, 100))
TANGLE = (
    Prism("yoke", 0, 0, 0.2, YOKE, 40, RED),
    Prism("inside", 0, 10, 0.5, rectangle(45, 45), 55, GREEN),
    Prism("across", 20, -38, 0.2, rectangle(90, 50) - disc(24), 6, BLUE, base_mm=40),
)


def view_from(*place, scale=0.25):
    return View(true_calibration(scale).camera, looking_at((0, 0), *place))


def first_met(parts, starts, ways):
    """The index of the part that each falling ray meets first, or -1, by small steps down."""
    met = np.full(len(ways), -1)
    for z_mm in np.arange(max(part.top_mm for part in parts) - 0.01, 0, -0.2):
        x, y, _ = (starts + ways * (z_mm - starts[..., 2:]) / ways[:, 2:]).T
        for index, part in enumerate(parts):
            if part.base_mm <= z_mm <= part.top_mm:
                met[(met < 0) & shapely.contains_xy(part.footprint, x, y)] = index
    return met


@pytest.mark.parametrize(("tilt_deg", "azimuth_deg"), [(0, 0), (35, 20), (50, 190), (60, 280), (78, 100)])
def test_each_pixel_shows_the_part_that_its_ray_meets_first(tilt_deg, azimuth_deg):
    view = view_from(500, tilt_deg, azimuth_deg)
    light = render_scene(Scene(TANGLE, table=BLACK), view, None)
    shown = np.where(light.max(axis=2) > 0.003, light.argmax(axis=2), -1).astype(np.float32)
    even = cv2.erode(shown, np.ones((5, 5))) == cv2.dilate(shown, np.ones((5, 5)))
    rows, columns = np.random.default_rng(0).integers((130, 150), (380, 460), (3000, 2)).T
    met = first_met(TANGLE, view.position_mm, view.rays(np.column_stack([columns, rows]) + 0.5))
    assert set(met) == {-1, 0, 1, 2}
    assert even[rows, columns].mean() > 0.8
    assert (met == shown[rows, columns])[even[rows, columns]].all()


@pytest.mark.parametrize("kind", ["ell", "wedge", "plate", "disc"])
def test_a_thin_part_covers_the_pixels_of_its_outline(kind):
    part, view = replace(CATALOGUE[kind], x_mm=90, yaw_rad=0.4, height_mm=0.01, finish=RED), view_from(600, 30, 70)
    red = render_scene(Scene((part,), table=BLACK), view, None)[..., 0]
    dense = shapely.segmentize(part.footprint, 2)
    true = shapely.transform(dense, lambda points: view.project(np.pad(points, ((0, 0), (0, 1)))))
    moments = cv2.moments(red / red.max())
    assert moments["m00"] == pytest.approx(true.area, rel=0.003)
    centre = np.array([moments["m10"], moments["m01"]]) / moments["m00"] + 0.5
    assert centre == pytest.approx(true.centroid.coords[0], abs=0.05)


def test_shadows_fall_on_the_table_and_on_parts_and_light_passes_through_holes():
    white = Finish("matte", WHITE.colour)
    roof = Prism("roof", 60, 0, 0, rectangle(50, 160) - shapely.box(-12, -70, 12, -30), 2, white, base_mm=60)
    low = Prism("low", 0, 50, 0, rectangle(140, 50), 4, white)
    view = view_from(600)
    light = render_scene(Scene((roof, low), 0, 0, np.pi / 4, WHITE), view, None)[..., 1]
    places = [(-120, 0, 0), (0, 0, 0), (0, -50, 0), (-50, 50, 4), (4, 50, 4)]
    open_table, shaded, through_hole, open_part, shaded_part = light[
        *view.project(np.array(places)).astype(int).T[::-1]
    ]
    assert shaded < 0.6 * open_table
    assert shaded_part == pytest.approx(shaded, rel=0.02)
    assert [through_hole, open_part] == pytest.approx([open_table] * 2, rel=0.02)


def test_metal_changes_with_the_view_and_paint_does_not():
    def spread(material):
        scene = Scene((Prism("", 0, 0, 0, rectangle(60, 60), 2, Finish(material)),), table=BLACK)
        return np.ptp([render_scene(scene, view_from(600, 25, way, scale=0.05), None)[51, 61, 1] for way in (57, 237)])

    assert spread("matte") < 0.001
    assert spread("metal") > 0.1


def test_markings_are_seen_and_are_no_parts():
    marks = Marking(-60, 0, 0, (60, 20), (200, 0, 0)), Marking(60, 0, 0, (80, 30), (0, 0, 0), "Lot 27")
    scene, view = Scene((), table=replace(WHITE, markings=marks)), view_from(600)
    dark = render_scene(scene, view, None)[..., 1] < 0.3
    assert dark[:, :306].sum() == pytest.approx(60 * 20 * (view.focal_px / 600) ** 2, rel=0.08)
    assert 0.05 < dark[:, 306:].sum() / dark[:, :306].sum() < 1
    assert true_labels(scene, view) == []


def test_a_face_that_is_more_than_half_hidden_is_difficult():
    def difficulties(x_mm):
        scene = Scene((WoodenBlock("plain", 0, 0, 0), Prism("lid", x_mm, 0, 0, rectangle(50, 60), 2, base_mm=50)))
        return [label.difficulty for label in true_labels(scene, view_from(600))]

    assert (difficulties(22), difficulties(28)) == ([1, 0], [0, 0])
    eye = view_from(500, 60, 280).position_mm
    points = np.random.default_rng(0).uniform((-80, -80, 40), (80, 80, 40), (9000, 3))
    points = points[shapely.contains_xy(TANGLE[0].footprint, *points.T[:2])]
    share = (first_met(TANGLE, eye, points - eye) != 0).mean()
    assert hidden_share(Scene(TANGLE), TANGLE[0], eye) == pytest.approx(share, abs=0.03)


@pytest.mark.parametrize("kind", [kind for kind in CATALOGUE if kind not in ROUND])
def test_a_kind_has_one_least_rectangle(kind):
    part, angles_rad = CATALOGUE[kind], np.radians(np.arange(10, 81))
    others = enclosing_boxes(part.corners[:, :2], angles_rad)
    assert shapely.Polygon(part.top[:, :2]).area < 0.97 * (others[:, 2] * others[:, 3]).min()


def test_a_mixed_scene_has_equal_numbers_that_touch_and_stack_but_never_overlap():
    scene = mixed_scene(3, 30, 6, touching=0.3, stacked=0.3, markings=3)
    assert scene == mixed_scene(3, 30, 6, touching=0.3, stacked=0.3, markings=3)
    assert list(Counter(part.kind for part in scene.blocks).values()) == [5] * 6
    pairs = itertools.combinations(scene.blocks, 2)
    gaps_mm = [a.footprint.distance(b.footprint) for a, b in pairs if a.base_mm < b.top_mm and b.base_mm < a.top_mm]
    assert 0.4 < min(gaps_mm) < 0.6
    assert any(part.base_mm for part in scene.blocks)


def test_what_cannot_be_built_is_refused():
    with pytest.raises(ValueError, match="no room"):
        mixed_scene(0, 9, ["slab"], half_extent_mm=(30, 30))
    with pytest.raises(ValueError, match="no kind 'gear'"):
        mixed_scene(0, 9, ["gear"])
    with pytest.raises(ValueError, match="do not cross"):
        Prism("bow", 0, 0, 0, polygon((0, 0), (9, 9), (9, 0), (0, 9)), 5)


def test_poses_have_the_tilts_and_the_reach_that_are_asked_for():
    tilts_deg = [np.degrees(np.arccos(-pose[2, 2])) for pose in orbit_poses(0, 5, (0, 80))]
    assert tilts_deg == pytest.approx([0, 20, 40, 60, 80], abs=1e-4)
    aims = np.array([pose[:2, 3] for pose in raster_poses(0, 23, (600, 300), (0, 0))])
    assert (len(aims), *aims.min(axis=0), *aims.max(axis=0)) == pytest.approx((23, -600, -300, 600, 300))


def test_a_recording_states_its_errors_and_keeps_its_truth(tmp_path):
    scene, poses = mixed_scene(1, 8, 2), orbit_poses(1, 3, (0, 60))
    options = {"scale": 0.1, "slope_deg": 8, "table_origin_mm": (500, 0, 30), "suffix": "png"}
    exact = write_recording(tmp_path, scene, poses, name="a", state_board_z=True, cube_edge_mm=50, **options)
    wrong = write_recording(tmp_path, lambda _: scene, poses, name="b", pose_noise_mm=1, mount_error_mm=10, **options)
    a, b = read_scenes(tmp_path / "scenes").values()
    assert (a.board_z_mm, a.cube_edge_mm, b.board_z_mm, b.cube_edge_mm) == (30, 50, None, None)
    assert np.degrees(np.arccos(exact.base_T_table[2, 2])) == pytest.approx(8)
    assert np.linalg.norm((a.camera_in_flange.pose - b.camera_in_flange.pose)[:3, 3]) == pytest.approx(10)
    tops = np.array([part.top for part in scene.blocks]) @ exact.base_T_table[:3, :3].T + (500, 0, 30)
    for number, (one, other) in enumerate(zip(a.frames, b.frames, strict=True)):
        assert 0.1 < np.linalg.norm(one.flange_in_base.pose - other.flange_in_base.pose) < 5
        for folder, suffix in (("images", "png"), ("truth", "txt")):
            first, second = ((tmp_path / folder / f"{name}_0{number}.{suffix}").read_bytes() for name in "ab")
            assert first == second
        centres = View(a.camera, a.base_T_camera(one.flange_in_base.pose)).project(tops).mean(axis=1)
        labels = wrong.truth[f"b_0{number}"]
        assert all(np.abs(centres - label.quad.mean(axis=0)).max(axis=1).min() < 1e-6 for label in labels)
        prompts = (tmp_path / "prompts" / f"a_0{number}.txt").read_text().splitlines()
        assert len(prompts) == sum(not label.difficulty for label in labels) > 0
