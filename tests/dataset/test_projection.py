"""From parts to labels, against the simulator's exact truth."""

import numpy as np
import pytest
from scene_helpers import block, part_of, solution_of

from woodencube.capture.simulation import looking_at, mixed_scene, orbit_poses, true_calibration
from woodencube.capture.simulation.truth import hidden_share
from woodencube.dataset.scenes.occlusion import Occluders
from woodencube.dataset.scenes.projection import Projection
from woodencube.dataset.scenes.solutions import Outlier, Unfitted
from woodencube.geometry.boxes import canonical_quad
from woodencube.geometry.camera import View, pinhole
from woodencube.geometry.poses import Xyzabc

CAMERA = true_calibration(0.4).camera
SLOPING = Xyzabc(X=500, Y=-40, Z=70, A=25, B=8, C=-3)
ABOVE = looking_at((0, 0), 700)
SOLID = ("slab", "post", "ell", "yoke", "wedge", "shim", "small-red-tile")


def labels_of(parts, pose=ABOVE, camera=CAMERA):
    solution = solution_of(parts, camera, [pose])
    return Projection(solution).labels(solution.views[0])


@pytest.mark.parametrize("seed", range(3))
def test_the_hidden_share_of_any_outline_is_right_at_any_tilt(seed):
    scene = mixed_scene(seed, 21, SOLID, touching=0.5, stacked=0.3)
    occluders, errors, shares = Occluders(list(map(part_of, scene.blocks))), [], []
    for pose in orbit_poses(seed, 6, (0, 70)):
        true = [hidden_share(scene, solid, pose[:3, 3]) for solid in scene.blocks]
        errors += list(occluders.hidden(pose[:3, 3], np.arange(21), np.zeros((21, 2))).mean(axis=1) - true)
        shares += true
    assert sum(0.1 < share < 0.9 for share in shares) > 10
    assert np.abs(errors).max() < 0.04


def test_a_label_is_the_least_rectangle_round_the_top_on_a_sloping_table():
    scene, poses = mixed_scene(1, 12, SOLID[:4], stacked=0.2), orbit_poses(1, 5, (0, 60))
    solution = solution_of([part_of(solid, solid.kind) for solid in scene.blocks], CAMERA, poses, SLOPING)
    projection = Projection(solution)
    for solved, pose in zip(solution.views, poses, strict=True):
        labels = projection.labels(solved)
        assert len(labels) >= 9
        for label in labels:
            solid = scene.blocks[label.cube]
            assert label.name == solid.kind
            assert label.quad == pytest.approx(canonical_quad(View(CAMERA, pose).project(solid.top)), abs=0.01)


def test_a_largely_hidden_part_is_difficult_and_a_covered_one_has_no_label():
    parts = [
        block(-15, 0, name="under"),
        block(0, 0, base_mm=50, name="top"),
        block(40, 0, name="beside"),
        block(0, 100, (20, 20, 5), name="covered"),
        block(0, 100, (60, 60, 5), base_mm=5, name="lid"),
    ]
    found = [(label.name, label.difficulty, label.shape) for label in labels_of(parts)]
    assert found == [("under", 1, "cube"), ("top", 0, "cube"), ("beside", 0, "cube"), ("lid", 0, "any")]


def test_a_dismissed_part_still_hides():
    (label,) = labels_of([block(0, 0, base_mm=50, dismissed=True), block(-15, 0)])
    assert (label.part, label.difficulty) == (1, 1)


def test_a_part_that_the_border_cuts_is_difficult_and_those_out_of_sight_have_no_label():
    camera = pinhole(600, 400, 650)
    parts = [block(x, 0) for x in (0, 300, 400)] + [block(0, 0, base_mm=800)]
    assert [(label.cube, label.difficulty) for label in labels_of(parts, camera=camera)] == [(0, 0), (1, 1)]
    assert labels_of([]) == []
    assert [e.cube for e in labels_of([block(0, 0), block(0, -2000)], looking_at((0, 0), 700, 75))] == [0]


def test_a_lens_that_folds_does_not_bring_far_parts_into_the_image():
    camera = pinhole(600, 400, 650).model_copy(update={"distortion": (-0.3, 0, 0, 0, 0)})
    far = block(1180, 0)
    assert 0 < View(camera, ABOVE).project(far.top_centre_mm)[0] < 600
    assert labels_of([far], camera=camera) == []


def test_a_part_that_moved_is_labelled_and_doubted_where_each_view_has_it():
    solution = solution_of([block(0, 0, name="a")], pinhole(600, 400, 650), [ABOVE, ABOVE])
    solution.views[1].outliers[0] = Outlier(doubts={"it moved": 0.7}, shift_mm=(6, 0))
    (usual,), (moved,) = map(Projection(solution).labels, solution.views)
    assert moved.quad - usual.quad == pytest.approx(np.tile((6, 0), (4, 1)))
    assert (usual.reasons, moved.reasons) == ((), ("it moved",))


def test_an_unfitted_place_marks_the_views_that_show_it_until_a_part_stands_there():
    solution = solution_of([], pinhole(600, 400, 650), [ABOVE, looking_at((900, 0), 700)])
    solution.unfitted = [Unfitted(x_mm=100, y_mm=0, z_mm=50, radius_mm=30, seen_in="v0.png")]
    (place,), others = map(Projection(solution).unfitted, solution.views)
    assert (place.x_px, place.y_px, place.radius_px, others) == (400, 200, 30, [])
    solution.parts.append(block(105, 0))
    assert Projection(solution).unfitted(solution.views[0]) == []
