"""The solver's geometry, with no image: the adjustment, outlines and the choice among fits."""

from dataclasses import replace

import numpy as np
import pytest
import shapely

from woodencube.capture.simulation.catalogue import CATALOGUE, ROUND
from woodencube.capture.simulation.viewpoints import fixed_error, orbit_poses, sloping_table
from woodencube.cs_sam.multiview.adjust.bundle import Rig, adjust, adjust_sparingly
from woodencube.cs_sam.multiview.adjust.landmarks import Landmarks
from woodencube.cs_sam.multiview.adjust.workplane import likeliest_plane
from woodencube.cs_sam.multiview.find.pairs import lobes_of, twins_in
from woodencube.cs_sam.multiview.find.selection import select
from woodencube.cs_sam.multiview.fit.outlines import prisms_of, tidied
from woodencube.cs_sam.multiview.prisms import HeightMap, Prism
from woodencube.geometry.boxes import box_to_quad
from woodencube.geometry.camera import View, pinhole
from woodencube.geometry.poses import twist_pose


def oblong(x_mm, length_mm, top_mm=50, quality=0.9, width_mm=50):
    return Prism(box_to_quad([x_mm, 0, length_mm, width_mm, 0]), 0, top_mm, quality=quality, edge_score=quality)


@pytest.mark.parametrize("mount_mm", [0, 20])
@pytest.mark.parametrize("seed", range(3))
def test_the_adjustment_finds_the_table_and_moves_the_mount_only_if_it_is_out(seed, mount_mm):
    rng = np.random.default_rng(seed)
    base_T_table, error = sloping_table((0, 0, 15), 4, rng), fixed_error(mount_mm, mount_mm / 15, rng)
    poses = [pose @ twist_pose(np.array([0, 0, 0, 0, 0, rng.uniform(0, 6)])) for pose in orbit_poses(seed, 8, (0, 45))]
    points_mm = np.column_stack([rng.uniform(-150, 150, (40, 2)), np.zeros(40)])
    local = np.concatenate([(points_mm - pose[:3, 3]) @ pose[:3, :3] for pose in poses])
    rays = local / local[:, 2:] + rng.normal(0, 1e-4, local.shape) * (1, 1, 0)
    rays[rng.random(len(rays)) < 0.05, :2] += 0.02  # false matches
    table = Landmarks(np.tile(np.arange(40), 8), np.repeat(np.arange(8), 40), rays, np.full(len(rays), 2e-4))
    rig = Rig([View(pinhole(1200, 1000, 1700), base_T_table @ pose @ np.linalg.inv(error)) for pose in poses])
    adjust(rig, [table.block(rig, on_table=True)], rounds=10, lenience=100)
    adjust_sparingly(rig, [table.block(rig, on_table=True)], None)
    assert rig.base_T_workplane[:3, 2] == pytest.approx(base_T_table[:3, 2], abs=2e-3)
    assert rig.plane[0] == pytest.approx(15, abs=3)
    assert twist_pose(rig.mount)[:3, 3] == pytest.approx(error[:3, 3], abs=3 if mount_mm else 1e-3)


@pytest.mark.parametrize("seed", range(5))
def test_the_table_is_the_plane_with_nothing_under_it(seed):
    rng = np.random.default_rng(seed)
    plane, places_mm = np.append(rng.uniform(-0.12, 0.12, 2), rng.uniform(-50, 50)), rng.uniform(-200, 200, (100, 2))
    heights_mm = places_mm @ plane[:2] + plane[2] + 40 * (np.arange(100) < 50) + rng.normal(0, 0.3, 100)
    found = likeliest_plane(np.column_stack([places_mm, heights_mm]), np.full(100, 0.3), np.ones(100))
    assert found * (200, 200, 1) == pytest.approx(plane * (200, 200, 1), abs=0.5)


@pytest.mark.parametrize("kind", sorted(CATALOGUE.keys() - set(ROUND)))
def test_an_outline_with_rounded_corners_gives_its_polygon_back(kind):
    true = shapely.Polygon(replace(CATALOGUE[kind], yaw_rad=len(kind)).footprint.exterior)
    found = prisms_of(true.buffer(-1.5).buffer(3).buffer(-1.5), 0.5, 10)
    best = min(found, key=lambda each: (each.polygon ^ true).area)
    best = tidied(best) or best
    assert len(best.corners) == len(true.exterior.coords) - 1
    assert shapely.hausdorff_distance(best.polygon, true) < 1


def test_a_ray_is_hidden_by_what_it_passes_under():
    heights, camera_mm = HeightMap([oblong(0, 50)]), np.array([[-500.0, 0, 500]])
    points_mm = np.array([[60.0, 0, 0], [100, 0, 0], [60, 0, 30], [-40, 0, 0]])
    assert heights.hides(points_mm, camera_mm).tolist() == [[True, False, False, False]]


@pytest.mark.parametrize(("seam", "lengths_mm"), [(0.9, [50, 50]), (0.56, [100])])
def test_two_halves_replace_a_block_only_if_the_seam_shows(seam, lengths_mm):
    chosen = select([oblong(0, 100), oblong(-25, 50, quality=seam), oblong(25, 50, quality=seam)])
    assert [each.box[2] for each in chosen] == pytest.approx(lengths_mm)


def test_a_hole_gives_way_to_its_part_and_a_part_on_it_stays():
    chosen = select([oblong(0, 100), oblong(-30, 12, quality=1, width_mm=12), oblong(25, 30, 60, width_mm=30)])
    assert [(each.base_mm, each.top_mm) for each in chosen] == [(0, 50), (50, 60)]


def plate(x_mm, y_mm, long_mm, short_mm, quality=0.9, **fields):
    return Prism(box_to_quad([x_mm, y_mm, long_mm, short_mm, 0]), 0, 12, quality=quality, edge_score=quality, **fields)


def joined(*shapes):
    outline = shapely.geometry.polygon.orient(shapely.union_all(shapes))
    return Prism(np.array(outline.exterior.coords[:-1]), 0, 12, quality=0.9, edge_score=0.9)


@pytest.mark.parametrize(("neck_mm", "lobes"), [(1, 2), (12, 0)])
def test_two_parts_that_meet_at_a_corner_are_parted_and_a_waisted_part_is_not(neck_mm, lobes):
    whole = joined(shapely.box(0, 0, 40, 40), shapely.box(40, 40 - neck_mm, 80, 80 - neck_mm))
    assert [each.area_mm2 for each in lobes_of(whole)] == pytest.approx([1600] * lobes, rel=0.03)


def test_a_tee_gives_way_to_two_equal_parts_unless_there_are_other_tees():
    twins = [plate(0, 0, 80, 44, 0.7), plate(62, 0, 44, 80, 0.7)]
    tee = joined(*(each.polygon for each in twins))
    assert len(twins_in(tee, twins, [tee])) == 2
    assert twins_in(tee, twins[:1], [tee]) == twins_in(tee, twins, [tee, tee.moved(np.array([200, 0]))]) == []


def test_a_shape_that_was_only_tried_does_not_take_in_a_plain_part_and_the_table_beside_it():
    (kept,) = select([plate(0, 0, 65, 50, 0.95), plate(17.5, 0, 100, 50, 0.7, rigid=True)])
    assert kept.box[2] == pytest.approx(65)


def test_an_outline_that_takes_in_the_base_of_a_neighbour_does_not_carry_it():
    tile, tall = plate(0, 0, 40, 40), replace(plate(35, 20, 30, 60), top_mm=25)
    chosen = select([joined(tile.polygon, tall.polygon), tile, tall])
    assert sorted((round(each.area_mm2), each.base_mm) for each in chosen) == [(1600, 0), (1800, 0)]
