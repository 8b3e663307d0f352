"""Naming a solution's parts from prompts, moving them, and carrying them over to the next solution."""

import numpy as np
import pytest
import shapely
from scene_helpers import block, part_of, solution_of

from woodencube.capture.simulation import CATALOGUE, looking_at, mixed_scene, orbit_poses, true_calibration
from woodencube.capture.simulation.samples import loose_prompts
from woodencube.capture.simulation.truth import true_labels
from woodencube.cs_sam import Prompt
from woodencube.cs_sam.multiview.group.naming import name_from_hints
from woodencube.cs_sam.pipeline.carry_over import carry_over
from woodencube.dataset.corrections import moved_to
from woodencube.dataset.scenes.solutions import Outlier
from woodencube.geometry.boxes import envelope
from woodencube.geometry.camera import View
from woodencube.geometry.poses import Xyzabc

CAMERA = true_calibration(0.4).camera


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("drawn", ["loosely round the whole", "round the top"])
def test_prompts_name_their_parts_among_touching_and_stacked_ones(seed, drawn):
    scene = mixed_scene(seed, 16, 8, touching=0.4, stacked=0.2)
    for pose in orbit_poses(seed, 3, (0, 50)):
        view, solution = View(CAMERA, pose), solution_of(list(map(part_of, scene.blocks)), CAMERA, [pose])
        truth = true_labels(scene, view)
        boxes = truth if drawn == "round the top" else loose_prompts(scene, view, np.random.default_rng(seed))
        shown = [box for box, true in zip(boxes, truth, strict=True) if not true.difficulty]
        prompts = [Prompt(box.name, tuple(envelope(box.quad))) for box in shown]
        assert name_from_hints(solution, {"v0.png": prompts}, []) == {}
        named = [(part, solid) for part, solid in zip(solution.parts, scene.blocks, strict=True) if part.name]
        assert len(named) == len(prompts)
        assert all(part.name == solid.kind and not part.name_doubts for part, solid in named)


def test_a_prompt_on_no_part_is_given_back():
    stray = Prompt("stray", (10, 10, 90, 90))
    for parts in ([], [block(0, 0)]):
        solution = solution_of(parts, CAMERA, [looking_at((0, 0), 700)])
        assert name_from_hints(solution, {"v0.png": [stray]}, []) == {"v0.png": [stray]}


def test_a_prompt_that_fits_two_crossed_bars_is_doubted():
    parts = [block(0, 0, (120, 10, 2), 45), block(0, 0, (120, 10, 2), -45, base_mm=2)]
    solution = solution_of(parts, CAMERA, [pose := looking_at((0, 0), 700)])
    box = envelope(View(CAMERA, pose).project(np.insert(parts[0].rectangle_mm, 2, 2, axis=1)))
    name_from_hints(solution, {"v0.png": [Prompt("bar", tuple(box))]}, [])
    assert [bool(part.name_doubts) for part in solution.parts if part.name] == [True]


@pytest.mark.parametrize("turn_deg", [0, 20, -70])
def test_a_moved_part_keeps_its_outline_and_takes_the_least_turn(turn_deg):
    part, view = part_of(CATALOGUE["ell"]), View(CAMERA, looking_at((0, 0), 700, 45))
    there = part.model_copy(update={"x_mm": 30, "y_mm": -20, "yaw_deg": part.yaw_deg + turn_deg})
    quad = view.project(np.insert(there.rectangle_mm, 2, there.top_mm, axis=1))
    assert moved_to(part, view, np.roll(quad, 1, axis=0)).polygon_mm == pytest.approx(there.polygon_mm, abs=0.01)


def carried(old, new):
    carry_over(solution_of(old), solution := solution_of(new))
    return solution.parts


def test_parts_keep_their_index_and_a_persons_name_beats_a_prompt():
    old = [block(0, 0, name="mine", named_by="person"), block(60, 0, name="lost"), block(120, 0, name="unnamed-1")]
    new = [block(300, 0), block(121, 0, name="new", named_by="prompt"), block(2, 0, name="other", named_by="prompt")]
    found = [(part.name, part.x_mm, part.gone) for part in carried(old, new)]
    assert found == [("mine", 2, False), ("lost", 60, True), ("new", 121, False), ("", 300, False)]


def test_a_row_that_loses_its_first_part_and_gains_a_last_is_not_shifted():
    old = [block(12 * place, 0, (12, 12, 12), name=f"c{place}") for place in range(5)]
    new = [block(12 * place - 2.5, 0, (12, 12, 12)) for place in range(1, 6)]
    assert [(part.name, part.gone) for part in carried(old, new)] == [
        (name, name == "c0") for name in ("c0", "c1", "c2", "c3", "c4", "")
    ]


def test_a_washer_does_not_take_the_name_of_the_plate_under_it():
    old = [block(0, 0, (80, 60, 4), name="plate", named_by="person")]
    new = [block(0, 0, (16, 16, 2), base_mm=4), block(3, 0, (80, 60, 4))]
    assert [(part.name, part.top_mm) for part in carried(old, new)] == [("plate", 4), ("", 6)]


def test_a_named_part_that_is_not_found_stays_unless_another_has_its_space():
    old = [block(x, 0, name="cube", named_by="person") for x in (-25, 25, 200)]
    parts = carried(old, [block(0, 0, (100, 50, 50))])
    assert sorted(part.size_mm[0] for part in parts if not part.gone) == [50, 100]
    assert not parts[2].gone
    assert all(part.name_doubts or part.pose_doubts for part in parts if not part.gone)


def test_a_part_that_comes_out_at_another_size_is_grouped_afresh_and_not_dismissed():
    old = [block(0, 0, name="unnamed-1"), block(200, 0, name="can", dismissed=True)]
    parts = carried(old, [block(0, 0, (100, 50, 50)), block(200, 0, (100, 50, 50))])
    assert [(part.name, part.dismissed) for part in parts] == [("", False)] * 2


def test_a_placed_part_stays_where_the_person_put_it_whichever_way_the_new_frame_lies():
    old = part_of(CATALOGUE["ell"]).model_copy(update={"placed_by_person": True, "name": "ell", "dismissed": True})
    turned = {"yaw_deg": old.yaw_deg + 93, "x_mm": 4, "outline_mm": [(y, -x) for x, y in old.outline_mm]}
    (part,) = carried([old], [part_of(CATALOGUE["ell"]).model_copy(update=turned)])
    assert shapely.Polygon(part.polygon_mm).symmetric_difference(shapely.Polygon(old.polygon_mm)).area < 1e-6
    assert (part.placed_by_person, part.dismissed, part.name) == (True, True, "ell")


def test_a_calibration_that_moves_the_whole_scene_in_the_base_frame_loses_no_name():
    poses = orbit_poses(0, 5)
    old = solution_of([block(55 * n, 0, name=f"c{n}", named_by="person") for n in range(3)], CAMERA, poses)
    old.views[0].camera_in_base = Xyzabc.from_pose(looking_at((300, 0), 500))  # one wrong pose does not matter
    new = solution_of([block(55 * n, 0) for n in range(3)], CAMERA, poses, Xyzabc(X=50, Y=0, Z=30, A=0, B=2, C=0))
    carry_over(old, new)
    assert [(part.name, part.x_mm) for part in new.parts] == [("c0", 0), ("c1", 55), ("c2", 110)]


def test_outliers_follow_their_parts_and_a_persons_stay():
    parts, poses = [block(0, 0), block(100, 0)], [looking_at((0, 0), 700)]
    old, new = solution_of(parts, CAMERA, poses), solution_of([block(100, 0), block(0, 0)], CAMERA, poses)
    old.views[0].outliers = {0: Outlier(doubts={}, shift_mm=(3, 0)), 1: Outlier(doubts={"old": 0.7})}
    new.views[0].outliers = {0: Outlier(doubts={"new": 0.7})}
    carry_over(old, new)
    assert {index: each.doubts for index, each in new.views[0].outliers.items()} == {0: {}, 1: {"new": 0.7}}
    assert new.views[0].outliers[0].shift_mm == pytest.approx((3, 0))
