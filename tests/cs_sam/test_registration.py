import numpy as np
import pytest

from woodencube.cs_sam.multiview.adjust.bundle import Rig
from woodencube.cs_sam.multiview.adjust.landmarks import Landmarks
from woodencube.cs_sam.multiview.adjust.registration import register_by_texture
from woodencube.geometry.camera import View, pinhole
from woodencube.geometry.poses import twist_pose


@pytest.mark.parametrize("seed", range(3))
def test_free_points_place_the_views_and_leave_the_workplane_where_it_is(seed):
    rng, views, count = np.random.default_rng(seed), 6, 200
    points_mm = rng.uniform((-150, -150, 20), (150, 150, 50), (count, 3))
    poses = [
        twist_pose(np.array([*rng.uniform(-120, 120, 2), 450, 0, 0, rng.uniform(-3, 3)])) @ np.diag([1.0, -1, -1, 1])
        for _ in range(views)
    ]
    seen = np.concatenate([(points_mm - pose[:3, 3]) @ pose[:3, :3] for pose in poses])
    point, view = np.tile(np.arange(count), views), np.repeat(np.arange(views), count)
    mount = twist_pose(np.array([8, -5, 0, 0.01, 0.01, 0]))
    rig = Rig([View(pinhole(640, 512, 640), pose @ mount) for pose in poses])
    rig.plane = np.array([5, 0.02, 0])

    fitting = register_by_texture(rig, Landmarks(point, view, seen / seen[:, 2:], np.full(len(seen), 5e-4)), views)

    assert fitting.count == count
    assert rig.plane == pytest.approx([5, 0.02, 0], abs=1e-4)
    assert not rig.table_known
