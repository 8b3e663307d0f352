"""The solver on rendered parts of mixed outlines, with the errors of a real cell."""

from dataclasses import replace
from functools import partial

import numpy as np
import pytest
import shapely
from helpers import iou

from woodencube.capture.simulation import Scene, WoodenBlock, orbit_poses, write_recording
from woodencube.capture.simulation.catalogue import CATALOGUE, mixed_scene, rectangle
from woodencube.capture.simulation.cell import Conditions, simulated_cell
from woodencube.capture.simulation.viewpoints import looking_at
from woodencube.cs_sam.multiview.solver import UnsolvedScene, Viewpoint, solve
from woodencube.dataset import DOUBTED
from woodencube.dataset.images import read_image
from woodencube.dataset.scenes.placed import Placed
from woodencube.dataset.scenes.projection import Projection
from woodencube.geometry.camera import View
from woodencube.geometry.poses import Xyzabc

NOISE = {"pose_noise_mm": 0.5, "pose_noise_deg": 0.08}
CUBES = tuple(
    WoodenBlock(kind, x, y, x / 50) for kind, x, y in [("plain", -90, 70), ("hole", 60, 80), ("bend", -80, -60)]
)


def viewpoints_of(folder, record):
    return [
        Viewpoint(
            View(record.camera, record.base_T_camera(frame.flange_in_base.pose)),
            partial(read_image, folder / "images" / frame.image),
            [frame.image],
        )
        for frame in record.frames
    ]


@pytest.fixture
def solved(tmp_path, annotator):
    def solved(scene, poses, placed=(), **errors):
        recorded = write_recording(tmp_path, scene, poses, scale=0.4, **errors)
        given = {"cube_edge_mm": recorded.record.cube_edge_mm, "board_z_mm": recorded.record.board_z_mm}
        return recorded, solve(
            viewpoints_of(tmp_path, recorded.record), lambda: annotator.segmenter, placed=placed, **given
        )

    return solved


def matched(recorded, solution):
    """For each true label that is not difficult, its IoU with the best label, and that label."""
    projection = Projection(solution)
    return [
        max(((iou(true.quad, label.quad), label) for label in projection.labels(view)), key=lambda each: each[0])
        for view in solution.views
        for true in recorded.truth[view.stem]
        if not true.difficulty
    ]


def assert_all_right(scene, recorded, solution):
    assert len(solution.parts) == len(scene.blocks)
    assert len(solution.views) == len(recorded.views)
    assert (solution.findings, solution.unfitted) == ([], [])
    ious = [each[0] for each in matched(recorded, solution)]
    assert min(ious) > 0.9
    assert np.mean(ious) > 0.97
    assert sorted(part.top_mm for part in solution.parts) == pytest.approx(
        sorted(e.top_mm for e in scene.blocks), abs=1.5
    )


def test_mixed_parts_on_a_sloping_table_of_unknown_height(solved):
    scene = mixed_scene(1, 6, ["slab", "post", "ell", "plate", "red-tile", "trapezoid"], markings=2)
    recorded, solution = solved(scene, orbit_poses(1, 6, (0, 45)), slope_deg=8, table_origin_mm=(500, 50, -90), **NOISE)
    assert_all_right(scene, recorded, solution)
    assert solution.mount_correction is None
    found_T_true = np.linalg.solve(solution.workplane_in_base.pose, recorded.base_T_table)
    assert found_T_true[2, 3] == pytest.approx(0, abs=2)
    assert np.degrees(np.arccos(found_T_true[2, 2])) < 0.3
    assert all(max(part.pose_doubts.values()) < DOUBTED for part in solution.parts)


def test_a_mount_that_is_centimetres_out_is_measured_on_a_plain_table(solved):
    scene = mixed_scene(2, 6, ["brick", "tee", "green-tile"], table_colour=(215, 215, 210), touching=0)
    errors = {"mount_error_mm": 20, "mount_error_deg": 1.2, "state_board_z": True}
    recorded, solution = solved(scene, orbit_poses(2, 7, (0, 45)), **errors, **NOISE)
    assert_all_right(scene, recorded, solution)
    corrected = recorded.record.camera_in_flange.pose @ solution.mount_correction.pose
    assert np.linalg.norm(corrected[:3, 3] - recorded.calibration.camera_in_flange.pose[:3, 3]) < 6


def test_plain_stated_cubes_get_no_ghosts_on_top_of_them(solved):
    cube = replace(CATALOGUE["green-tile"], outline=rectangle(40, 40), height_mm=40)
    scene = mixed_scene(9, 8, [cube], table_colour=(215, 215, 210), touching=0)
    recorded, solution = solved(scene, orbit_poses(9, 8, (0, 10)), cube_edge_mm=40, state_board_z=True)
    assert_all_right(scene, recorded, solution)


def test_a_block_as_large_as_two_stated_cubes_is_one_part(solved):
    block = replace(CATALOGUE["slab"], x_mm=50, y_mm=-40, yaw_rad=0.5, outline=rectangle(100, 50), height_mm=50)
    scene = Scene((*CUBES, block), 3)
    recorded, solution = solved(scene, orbit_poses(3, 5), cube_edge_mm=50, state_board_z=True)
    assert_all_right(scene, recorded, solution)
    assert sorted(max(solution.parts, key=lambda part: part.size_mm.prod()).size_mm) == pytest.approx(
        [50, 50, 100], abs=1.5
    )


@pytest.mark.parametrize("kind", ["small-red-tile", "post"])
def test_a_part_on_another_rests_on_it(solved, kind):
    slab = replace(CATALOGUE["slab"], yaw_rad=0.4)
    scene = Scene((slab, replace(CATALOGUE[kind], x_mm=15, y_mm=6, yaw_rad=0.6, height_mm=12, base_mm=20), CUBES[0]), 4)
    recorded, solution = solved(scene, orbit_poses(4, 6, (0, 30)), state_board_z=True)
    assert_all_right(scene, recorded, solution)
    assert sorted(part.base_mm for part in solution.parts) == pytest.approx([0, 0, 20], abs=1)


def test_a_part_that_no_view_shows_whole_is_not_missed_in_silence(solved):
    tile = CATALOGUE["red-tile"]
    bar = replace(tile, outline=rectangle(140, 20), x_mm=290)
    scene = Scene((replace(tile, x_mm=-60), replace(tile, y_mm=70, yaw_rad=1), replace(tile, x_mm=50), bar), 5)
    poses = [
        looking_at((x, y), 700, 6, azimuth, azimuth + 90)
        for x, y, azimuth in [(20, 0, 0), (-20, 20, 120), (0, -20, 240), (-60, 0, 180)]
    ]
    recorded, solution = solved(scene, poses, state_board_z=True)
    assert not any(
        label.name == "red-tile" and not label.difficulty for e in recorded.truth.values() for label in e[3:]
    )
    (unfitted,) = solution.unfitted
    assert bar.footprint.distance(shapely.Point(unfitted.x_mm, unfitted.y_mm)) < 5


def test_a_part_whose_walls_pass_for_its_top_is_not_dropped_as_a_mark_on_the_table(tmp_path, annotator):
    with simulated_cell(conditions=Conditions(parts=10)) as world:
        scene = world.scene("scene_0018")
    places = (500, 35, 680, 70), (500, 35, 720, 90), (500, -35, 580, 45), (535, -35, 580, 70), (465, 35, 620, 110)
    poses = [Xyzabc(X=x, Y=y, Z=z, A=a, B=0, C=180).pose for x, y, z, a in places]
    viewpoints = viewpoints_of(tmp_path, write_recording(tmp_path, scene, poses, scale=0.5).record)
    solution = solve(viewpoints, lambda: annotator.segmenter, placed=(), cube_edge_mm=None, board_z_mm=0)
    noticed = shapely.MultiPoint([(each.x_mm, each.y_mm) for each in (*solution.parts, *solution.unfitted)])
    assert all(each.footprint.convex_hull.distance(noticed) < 5 for each in scene.blocks)


def test_one_view_is_enough_for_parts_that_the_robot_placed(solved):
    scene = mixed_scene(6, 3, ["ell", "red-tile", "trapezoid"], touching=0)
    inner = [each.footprint.buffer(-8).representative_point() for each in scene.blocks]
    placed = [Placed(e.kind, at.x, at.y, e.top_mm, 0, "") for e, at in zip(scene.blocks, inner, strict=True)]
    recorded, solution = solved(scene, orbit_poses(6, 1), placed, state_board_z=True)
    assert len(solution.parts) == 3
    assert min(each[0] for each in matched(recorded, solution)) > 0.9


def test_an_empty_table_is_not_solved(solved):
    with pytest.raises(UnsolvedScene, match="the table is empty"):
        solved(Scene((), 7), orbit_poses(7, 3), state_board_z=True)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda pose, first: first, "from one place"),
        (lambda pose, first: pose * [1, 1, 1, 1e-3], "poses are in millimetres"),
        (lambda pose, first: pose * [1, -1, -1, 1], "no camera looks down"),
    ],
)
def test_poses_that_tell_no_heights_are_refused_before_an_image_is_read(tmp_path, change, cause):
    poses, camera = (
        orbit_poses(8, 4),
        write_recording(tmp_path, Scene((), 0), orbit_poses(0, 1), scale=0.1).record.camera,
    )
    changed = [np.vstack([change(pose, poses[0])[:3], [0, 0, 0, 1]]) for pose in poses]
    viewpoints = [Viewpoint(View(camera, pose), pytest.fail, ["a"]) for pose in changed]
    with pytest.raises(UnsolvedScene, match=cause):
        solve(viewpoints, pytest.fail, cube_edge_mm=None, board_z_mm=None, placed=())


@pytest.mark.slow
@pytest.mark.parametrize(("seed", "table_colour"), [(105, (215, 215, 210)), (200, None)])
def test_thin_metal_of_the_tables_own_colour_is_found_or_reported_and_its_holes_are_no_parts(
    solved, seed, table_colour
):
    scene = mixed_scene(seed, 12, 6, table_colour=table_colour, markings=2)
    _, solution = solved(scene, orbit_poses(seed, 8, (0, 35)), **NOISE)
    places_mm = [each.top_centre_mm for each in solution.parts] + [(e.x_mm, e.y_mm, e.z_mm) for e in solution.unfitted]
    gaps_mm = np.linalg.norm(
        solution.to_base(np.array(places_mm))[:, None, :2] - [e.top[:, :2].mean(axis=0) for e in scene.blocks], axis=2
    )
    assert len(solution.unfitted) <= 1
    assert sorted(gaps_mm.argmin(axis=1)) == list(range(len(scene.blocks)))
    assert gaps_mm.min(axis=1).max() < 10
