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
from woodencube.dataset.reasons import Reason
from woodencube.dataset.records import History
from woodencube.dataset.scenes.edited import EditedScene, project
from woodencube.dataset.scenes.edits import Edit
from woodencube.dataset.scenes.moving import moved_to
from woodencube.dataset.scenes.solutions import Outlier
from woodencube.geometry.boxes import envelope
from woodencube.geometry.camera import View, pinhole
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


def test_without_an_arm_a_part_with_two_classes_is_told_by_its_pixel():
    solution = solution_of([part := block(0, 0)], CAMERA, [pose := looking_at((0, 0), 700)])
    solution.poses_from, view = "texture", View(CAMERA, pose)
    box = tuple(envelope(view.project(np.insert(part.rectangle_mm, 2, part.top_mm, axis=1))))
    name_from_hints(solution, {"v0.png": [Prompt("a", box), Prompt("b", box)]}, [])
    x_px, y_px = view.project(part.top_centre_mm)
    (finding,) = solution.findings
    assert finding.startswith(Reason.TWO_CLASSES)
    assert finding.endswith(f"at pixel {x_px:.0f}, {y_px:.0f} of v0.png")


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


POSES = orbit_poses(0, 5, (0, 20))


def carried(old, new):
    carry_over(
        EditedScene(solution_of(old, CAMERA, POSES), {}, History()), {}, found := solution_of(new, CAMERA, POSES)
    )
    return found.parts


def named(solution, part, name, kind="name"):
    """The edits with which a person names a part."""
    stem, label = EditedScene(solution, {}, History()).anchor(part)
    return {stem: [Edit(action=1, kind=kind, label=label.changed(name=name), solution=solution.key)]}


def test_parts_keep_their_ids_and_a_prompt_beats_an_earlier_class():
    old = [block(0, 0, name="first"), block(60, 0, name="lost"), block(120, 0, name="unnamed-1")]
    new = [block(-100, 0), block(121, 0, name="new"), block(2, 0)]
    found = [(part.id, part.name, part.x_mm) for part in carried(old, new)]
    assert found == [(0, "first", 2), (2, "new", 121), (3, "", -100)]


def test_a_persons_name_beats_a_prompt_in_any_later_solution():
    edits = named(solution_of([block(0, 0, name="unnamed-1")], CAMERA, POSES), 0, "mine")
    new = solution_of([block(100, 0, name="other"), block(2, 0, name="other")], CAMERA, POSES)
    assert [part.name for part in EditedScene(new, edits, History()).solution.parts] == ["other", "mine"]


def test_a_row_that_loses_its_first_part_and_gains_a_last_is_not_shifted():
    old = [block(12 * place, 0, (12, 12, 12), name=f"c{place}") for place in range(5)]
    new = [block(12 * place - 2.5, 0, (12, 12, 12)) for place in range(1, 6)]
    assert [part.name for part in carried(old, new)] == ["c1", "c2", "c3", "c4", ""]


def test_a_washer_does_not_take_the_name_of_the_plate_under_it():
    old = [block(0, 0, (80, 60, 4), name="plate")]
    new = [block(0, 0, (16, 16, 2), base_mm=4), block(3, 0, (80, 60, 4))]
    assert [(part.name, part.top_mm) for part in carried(old, new)] == [("plate", 4), ("", 6)]


def test_a_named_part_that_is_not_found_leaves_no_ghost_and_marks_its_place():
    edits = named(solution_of([block(0, 0), block(90, 0)], CAMERA, POSES), 1, "cube")
    (stem, (edit,)), views = (
        *edits.items(),
        project(solution_of([block(1, 0, name="a")], CAMERA, POSES), edits, History()),
    )
    assert [[label.name for label in view.labels] for view in views.values()] == [["a"]] * 5
    (place,) = views[stem].unfitted
    assert (place.x_px, place.y_px) == pytest.approx(edit.label.quad.mean(axis=0), abs=0.1)


def test_a_part_that_comes_out_at_another_size_is_grouped_afresh_or_doubted():
    old = [block(-110, 0, name="unnamed-1"), block(0, 0, name="can", dismissed=True), block(110, 0, name="cube")]
    parts = carried(old, [block(x, 0, (100, 50, 50)) for x in (-110, 0, 110)])
    assert [(part.name, part.dismissed) for part in parts] == [("", False), ("", False), ("cube", False)]
    assert list(parts[2].name_doubts) == [Reason.RESIZED]


def test_a_placed_part_stays_where_the_person_put_it_whichever_way_the_new_frame_lies():
    camera, placed = pinhole(980, 820, 1400), part_of(CATALOGUE["ell"], "unnamed-1")
    old = solution_of([placed.model_copy(update={"x_mm": placed.x_mm - 3})], camera, POSES)
    ((stem, (dismissal,)),) = named(old, 0, "ell", "dismiss").items()
    solved = next(each for each in old.views if each.stem == stem)
    quad = old.view_of(solved).project(np.insert(placed.rectangle_mm, 2, placed.top_mm, axis=1))
    label = dismissal.label.changed(corners=tuple(quad.ravel().tolist()), place=dismissal.label.corners)
    edits = {stem: [Edit(action=1, kind="move", label=label, solution=old.key), dismissal]}

    turned = {"yaw_deg": placed.yaw_deg + 93, "x_mm": 4, "outline_mm": [(y, -x) for x, y in placed.outline_mm]}
    new = solution_of([placed.model_copy(update=turned)], camera, POSES)
    (part,) = EditedScene(new, edits, History()).solution.parts
    assert shapely.Polygon(part.polygon_mm).symmetric_difference(shapely.Polygon(placed.polygon_mm)).area < 1e-6
    assert (part.dismissed, part.name) == (True, "ell")


def test_a_calibration_that_moves_the_whole_scene_in_the_base_frame_loses_no_name():
    old = solution_of([block(55 * n, 0, name=f"c{n}") for n in range(3)], CAMERA, POSES)
    old.views[0].camera_in_base = Xyzabc.from_pose(looking_at((300, 0), 500))  # one wrong pose does not matter
    new = solution_of([block(55 * n, 0) for n in range(3)], CAMERA, POSES, Xyzabc(X=50, Y=0, Z=30, A=0, B=2, C=0))
    carry_over(EditedScene(old, {}, History()), {}, new)
    assert [(part.name, part.x_mm) for part in new.parts] == [("c0", 0), ("c1", 55), ("c2", 110)]


def test_outliers_follow_their_parts():
    old, new = (solution_of([block(x, 0) for x in places], CAMERA, POSES) for places in ((0, 100), (100, 0)))
    new.views[0].outliers = {0: Outlier(doubts={"new": 0.7})}
    carry_over(EditedScene(old, {}, History()), {}, new)
    assert (new.parts[1].x_mm, list(new.views[0].outliers)) == (100, [1])
