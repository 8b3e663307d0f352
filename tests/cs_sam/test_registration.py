import numpy as np
import pytest

from woodencube.cs_sam.multiview.adjust.bundle import Rig
from woodencube.cs_sam.multiview.adjust.landmarks import Landmarks
from woodencube.cs_sam.multiview.adjust.registration import register_by_texture
from woodencube.geometry.camera import View, pinhole
from woodencube.geometry.poses import twist_pose

VIEWS, POINTS = 6, 200


def rig_and_matches(seed):
    """With a mount that is out, and every point in every view."""
    rng = np.random.default_rng(seed)
    points_mm = rng.uniform((-150, -150, 20), (150, 150, 50), (POINTS, 3))
    poses = [
        twist_pose(np.array([*rng.uniform(-120, 120, 2), 450, 0, 0, rng.uniform(-3, 3)])) @ np.diag([1.0, -1, -1, 1])
        for _ in range(VIEWS)
    ]
    seen = np.concatenate([(points_mm - pose[:3, 3]) @ pose[:3, :3] for pose in poses])
    point, view = np.tile(np.arange(POINTS), VIEWS), np.repeat(np.arange(VIEWS), POINTS)
    mount = twist_pose(np.array([8, -5, 0, 0.01, 0.01, 0]))
    rig = Rig([View(pinhole(640, 512, 640), pose @ mount) for pose in poses])
    return rig, Landmarks(point, view, seen / seen[:, 2:], np.full(len(seen), 5e-4))


@pytest.mark.parametrize("seed", range(3))
def test_free_points_place_the_views_and_leave_the_workplane_where_it_is(seed):
    rig, matches = rig_and_matches(seed)
    rig.plane = np.array([5, 0.02, 0])
    assert register_by_texture(rig, matches, VIEWS).count == POINTS
    assert rig.plane == pytest.approx([5, 0.02, 0], abs=1e-4)
    assert not rig.table_known


def test_pairs_of_views_with_no_point_in_common_are_not_registered():
    rig, matches = rig_and_matches(0)
    assert register_by_texture(rig, matches.only(matches.point % 3 == matches.view // 2), VIEWS) is None
    assert not rig.mount.any()


def test_only_the_views_that_are_joined_to_most_others_are_kept():
    rig, matches = rig_and_matches(0)
    kept = register_by_texture(rig, matches.only(matches.point % 2 == (matches.view > 3)), VIEWS)
    assert set(kept.view) == {0, 1, 2, 3}
