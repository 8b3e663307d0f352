"""A grasp is given only where the evidence supports it, and the gripper is free."""

from dataclasses import replace

import numpy as np
import pytest
from cell_helpers import write_cell
from pick_helpers import CALIBRATION, CUBES, FINGERS, block, flange_at, look, made, part, plans, shape_of, whys

from woodencube.capture.cell import load_cell
from woodencube.capture.pick_config import ClassGrasp, Gripper
from woodencube.capture.simulation import CATALOGUE
from woodencube.capture.simulation.viewpoints import sloping_table
from woodencube.detection.known_parts import Shape
from woodencube.detection.runtime.detections import Detections
from woodencube.geometry.boxes import directions
from woodencube.geometry.poses import Xyzabc, twist_pose
from woodencube.picking.grips import grips_of, with_opening
from woodencube.picking.ground import Parallax
from woodencube.picking.judge import freeable, judge
from woodencube.picking.observation import observe
from woodencube.picking.planner import Planner
from woodencube.picking.reach import Reach
from woodencube.picking.refusals import Why
from woodencube.picking.survey import Survey

WIDE_BODY = Gripper(opening_mm=62, body_mm=130)


def places(plan):
    return np.array([[each.pose.X, each.pose.Y, each.pose.Z] for each in plan.grasps])


def test_a_cube_is_grasped_at_its_top_at_the_nearest_yaw():
    rng = np.random.default_rng(0)
    for heading, yaw in rng.uniform(-180, 180, (4, 2)):
        flange = flange_at(heading_deg=heading)
        x_mm, y_mm = CALIBRATION.base_T_camera(flange)[:2, 3] + rng.uniform(-80, 80, 2)
        (grasp,) = Planner(CUBES).plan(look([block(x_mm, y_mm, yaw)], flange)).grasps
        assert pytest.approx((x_mm, y_mm, 50, 0, 180), abs=0.3) == tuple(getattr(grasp.pose, e) for e in "XYZBC")
        assert abs((grasp.pose.A - yaw + 45) % 90 - 45) < 0.3
        assert abs((grasp.pose.A - heading + 180) % 360 - 180) <= 45.3
        assert (grasp.width_mm, grasp.depth_mm) == pytest.approx((50, 20), abs=0.1)


@pytest.mark.parametrize(("true_mm", "stated_mm"), [(55, 50), (60, 50), (50, 5), (50, 45), (45, 50)])
def test_a_cube_of_another_size_is_not_taken_for_a_higher_one(true_mm, stated_mm):
    for plan in plans([block(size_mm=(true_mm,) * 3)], {"cube": Shape.cube(stated_mm)}):
        assert not plan.grasps
        assert whys(plan) in ([Why.LARGER], [Why.SIZE])


@pytest.mark.parametrize("height_mm", [65, 35])
def test_a_block_of_another_height_gets_no_grasp(height_mm):
    one, two = plans([block(size_mm=(50, 50, height_mm))])
    assert (one.grasps, two.grasps, whys(two)) == ([], [], [Why.HEIGHT])
    assert f"its top is {height_mm} mm" in two.refusals[0].reason


def leaning(cube):
    """By 10°, about an edge of its base."""
    low, high = cube.face(0)[:2]
    lean = twist_pose(np.append(np.zeros(3), (high - low) / 50 * np.radians(10)))
    lean[:3, 3] = low - lean[:3, :3] @ low
    return lean


@pytest.mark.parametrize("yaw_deg", [0, 50, 90])
def test_a_cube_that_leans_is_refused(yaw_deg):
    cube = block(yaw_deg=yaw_deg)
    served = plans([cube], planner=Planner(CUBES, FINGERS, strict=True), lean=leaning(cube))[1]
    for plan in (*plans([cube], lean=leaning(cube)), served):
        assert (plan.grasps, whys(plan)) == ([], [Why.LEANS])


def test_one_image_refuses_a_cube_that_leans_in_any_direction():
    """Unless it is nearly under the camera, where an upright cube shows no wall either."""
    rng, eye_mm = np.random.default_rng(1), CALIBRATION.base_T_camera(flange_at())[:2, 3]
    for yaw_deg in range(0, 360, 30):
        cube = block(*eye_mm + rng.uniform(90, 130) * directions(rng.uniform(0, 2 * np.pi)), yaw_deg)
        assert not Planner(CUBES).plan(look([cube], flange_at(), lean=leaning(cube))).grasps


@pytest.mark.parametrize("kind", ["ell", "yoke"])
def test_a_part_on_a_thin_plate_is_grasped_at_its_true_height(kind):
    shapes = {each: shape_of(each) for each in ("plate", kind)}
    for base_mm in (0, 4):
        parts = [part(kind, 540, -50, 70, base_mm), part("plate", 540, -50 if base_mm else 40, 30)]
        two = plans(parts, shapes, ys_mm=(40, -140) if base_mm else (0, 90), missed=parts[1:])[1]
        assert made(two, parts) == parts[:1]
        assert pytest.approx(parts[0].top_mm) == two.grasps[0].pose.Z


@pytest.mark.parametrize("yaw_deg", [20, 50, 110])
@pytest.mark.parametrize("kind", ["yoke", "plate", "red-tile"])
def test_a_part_on_a_plate_is_never_taken_to_lie_on_the_table(kind, yaw_deg):
    shapes = {name: shape_of(name) for name in (kind, "plate")}
    parts = [part(kind, 506, 2, yaw_deg + 8, base_mm=4), part("plate", yaw_deg=yaw_deg)]
    for y_mm in (90, 200):
        plan = plans(parts, shapes, Planner(shapes, Gripper(), strict=True), (0, y_mm), missed=parts[1:])[1]
        assert [each.pose.Z for each in plan.grasps] == pytest.approx([parts[0].top_mm] * len(plan.grasps), abs=1.5)


def test_what_sticks_out_from_under_a_raised_part_does_not_stop_the_fingers():
    shapes = {name: shape_of(name) for name in ("ell", "red-tile")} | CUBES
    parts = [block(yaw_deg=0, base_mm=10), part("red-tile", 506, 6, 45)]
    plan = plans(parts, shapes, Planner(shapes, FINGERS, strict=True), (0, 200), missed=parts[1:])[1]
    assert made(plan, parts) == parts[:1]


def test_a_stacked_cube_needs_a_second_view():
    stack = [block(), block(503, 2, 35, base_mm=50)]
    one, two = plans(stack, missed=stack[:1])
    assert (one.grasps, whys(one)) == ([], [Why.LARGER])
    assert places(two) == pytest.approx(np.array([[503, 2, 100]]), abs=0.3)


def test_a_part_that_carries_another_is_left():
    shapes = CUBES | {"small-red-tile": shape_of("small-red-tile")}
    parts = [block(kind="plain"), part("small-red-tile", base_mm=50)]
    one, near = plans(parts, shapes)
    assert (one.grasps, near.grasps) == ([], [])
    assert Why.NEAR_VIEWS in whys(near)
    assert made(plans(parts, shapes, ys_mm=(-90, 90))[1], parts) == parts[1:]


@pytest.mark.parametrize("kind", ["shim", "washer"])
def test_a_part_under_something_thin_is_left_if_its_class_has_one_colour(kind):
    shapes, cube = {"cube": CUBES["cube"].model_copy(update={"motley_share": 0.05})}, block(kind="cross-hole")
    for plan in plans([cube, part(kind, base_mm=50)], shapes):
        assert not plan.grasps
    assert [made(plan, [cube]) for plan in plans([cube], shapes)] == [[cube]] * 2


@pytest.mark.parametrize("yaw_deg", [0, 40, 100])
def test_a_plate_is_left_if_a_bar_of_its_own_steel_lies_across_it_and_shows_no_height(yaw_deg, monkeypatch):
    monkeypatch.setattr(Parallax, "carries", lambda *_: False)
    shapes, parts = {"plate": shape_of("plate")}, [part("plate", yaw_deg=yaw_deg), part("bar", 500, 0, yaw_deg + 8, 4)]
    plan = plans(parts, shapes, Planner(shapes, FINGERS, strict=True), (-100, 100))[1]
    assert (plan.grasps, whys(plan)) == ([], [Why.COVERED])


@pytest.mark.parametrize("missed", [True, False])
def test_a_plate_is_left_if_a_brick_on_its_neighbour_juts_out_over_it(missed):
    shapes, length_mm = {name: shape_of(name) for name in ("plate", "brick")}, shape_of("plate").sides_mm.max()
    reach_mm = (length_mm + shapes["brick"].sides_mm.max()) / 2 - (6 if missed else 1)
    plate, under = part("plate", 460, 0, 0), part("plate", 460.5 + length_mm, 0, 0)
    parts = [plate, under, part("brick", 460 + reach_mm, 0, 0, base_mm=4)]
    plan = plans(parts, shapes, Planner(shapes, FINGERS, strict=True), missed=parts[1 : 2 + missed])[1]
    assert plate not in made(plan, parts)
    assert Why.COVERED in whys(plan)


@pytest.mark.parametrize("ys_mm", [(0, 90), (-100, 100)])
def test_no_finger_lands_on_a_plain_tile_that_is_a_little_higher_than_its_tip(ys_mm):
    shapes = {"ell": shape_of("ell")}
    for turn_rad in np.arange(6):
        parts = [part("ell"), part("small-red-tile", *(500, 0) + 48 * directions(turn_rad))]
        if not parts[0].footprint.intersects(parts[1].footprint):
            plan = plans(parts, shapes, Planner(shapes, FINGERS, strict=True), ys_mm)[1]
            assert len(made(plan, parts)) + len(plan.refusals) == 1


def test_a_plate_is_lifted_off_another():
    shapes, parts = {"plate": shape_of("plate")}, [part("plate", 502, 3, 55, base_mm=4), part("plate")]
    plan = plans(parts, shapes, Planner(shapes, FINGERS, strict=True), (-100, 100), missed=parts[1:])[1]
    assert made(plan, parts) == parts[:1]


def test_a_neighbour_turns_the_fingers_and_each_pick_frees_the_next():
    corner, *arms = parts = [block(yaw_deg=0), block(551, 0, 0), block(500, 51, 0)]
    for plan in plans(parts):
        lifted = made(plan, parts)
        assert (set(lifted[:2]), lifted[2]) == (set(arms), corner)
        assert [bool(each.after) for each in plan.grasps] == [False, False, True]


def test_cubes_that_hold_each_other_fast_get_the_reason():
    parts = [block(x_mm, y_mm, 0) for x_mm in (475, 526) for y_mm in (-25, 26)]
    assert freeable(parts, FINGERS, bool) == []
    one, two = plans(parts)
    assert (one.grasps, two.grasps, whys(two)) == ([], [], [Why.NEIGHBOUR] * 4)


def test_what_no_detector_found_is_kept_clear_of():
    coloured = [block(yaw_deg=0), part("trapezoid", 500, 47, 0), replace(part("disc", 552, -10), height_mm=45)]
    for plan in plans(coloured):
        assert (plan.grasps, whys(plan)) == ([], [Why.UNKNOWN])
    wooden = [block(yaw_deg=0), block(553, 0, 0, kind="plain"), part("post", 500, -46, 0)]
    assert whys(plans(wooden, missed=wooden[1:])[1]) == [Why.UNKNOWN]
    cubes = [block(yaw_deg=0), block(551, 0, 0, kind="cross"), block(500, -51, 0, kind="straight")]
    assert [whys(plan) for plan in plans(cubes, missed=cubes[1:])] == [[Why.UNKNOWN]] * 2


def test_the_fingers_do_not_close_on_a_stranger_in_a_parts_hollow():
    shapes, parts = {"ell": shape_of("ell")}, [part("ell", yaw_deg=0), part("small-red-tile", 505, 13, 0)]
    parts[1] = replace(parts[1], height_mm=18)
    for plan in plans(parts, shapes):
        assert (plan.grasps, whys(plan)) == ([], [Why.UNKNOWN])


def test_two_views_show_that_a_flat_thing_is_not_in_the_way():
    parts = [block(yaw_deg=0), part("green-tile", 500, 48, 0), part("green-tile", 548, -8, 0)]
    one, two = plans(parts)
    assert (whys(one), made(two, parts)) == ([Why.UNKNOWN], parts[:1])


def test_no_finger_goes_beyond_the_image():
    field = look([], flange_at()).field
    corner = np.array(min(field.exterior.coords, key=sum))
    eye = CALIBRATION.base_T_camera(flange_at())[:3, 3]
    x_mm, y_mm = eye[:2] + (corner - eye[:2]) * (1 - 50 / eye[2]) + 33
    assert whys(plans([block(x_mm, y_mm, 0)])[0]) == [Why.UNSEEN]
    assert whys(plans([block(x_mm - 20, y_mm, 0)])[0]) == [Why.CUT]


def test_any_class_is_grasped_on_a_sloping_table():
    shapes = {kind: shape_of(kind) for kind in ("ell", "wedge", "yoke", "plate")}
    parts = [part(kind, 430 + 130 * (n % 2), 130 * (n // 2) - 50, 200 + 37 * n) for n, kind in enumerate(shapes)]
    table = sloping_table((0, 0, 0), 4, np.random.default_rng(1))
    left = list(parts)
    plan = plans(parts, shapes, base_T_table=table)[1]
    assert [(each.name, each.reason) for each in plan.refusals] == []
    for grasp in plan.grasps:
        table_T_tool = np.linalg.inv(table) @ grasp.pose.pose
        verdict = judge(left, FINGERS, table_T_tool, grasp.depth_mm)
        assert (verdict.collides, verdict.part.kind) == (False, grasp.name)
        assert table_T_tool[2, 2:] == pytest.approx((-1, verdict.part.top_mm), abs=0.01)
        left.remove(verdict.part)
    assert not left


def test_a_class_has_its_own_grasp_and_a_cup_needs_a_flat_place():
    shapes, ell = {"ell": shape_of("ell")}, part("ell", yaw_deg=180)
    planner = Planner(shapes, FINGERS, {"ell": ClassGrasp(x_mm=20, y_mm=-13, axis_deg=90)})
    (grasp,) = plans([ell], shapes, planner)[0].grasps
    assert pytest.approx((480, 13, 90), abs=0.4) == (grasp.pose.X, grasp.pose.Y, abs(grasp.pose.A))
    cup = Gripper(kind="suction", cup_mm=20)
    assert made(plans([ell], shapes, Planner(shapes, cup))[0], [ell], cup) == [ell]
    assert whys(plans([ell], shapes, Planner(shapes, Gripper(kind="suction", cup_mm=40)))[0]) == [Why.NO_GRIP]


@pytest.mark.parametrize("kind", CATALOGUE)
def test_every_grip_holds_its_part(kind):
    shape, solid = shape_of(kind), part(kind, 0, 0, 0)
    gripper = with_opening(Gripper(), [shape])
    grips = grips_of(shape, gripper)
    assert grips
    for grip in grips:
        pose = Xyzabc(X=grip.point_mm[0], Y=grip.point_mm[1], Z=solid.top_mm, A=np.degrees(grip.axis_rad), B=0, C=180)
        assert judge([solid], gripper, pose.pose, 1).part is solid


def test_the_judge_sees_collisions_and_misses():
    def verdict(parts, x_mm=500, z_mm=50, yaw_deg=0):
        found = judge(parts, FINGERS, Xyzabc(X=x_mm, Y=0, Z=z_mm, A=yaw_deg, B=0, C=180).pose, 20)
        return "collision" if found.collides else "picked" if found.part else "miss"

    cube, beside = block(yaw_deg=0), block(560, 0, 0)
    assert [verdict([cube]), verdict([cube], 504), verdict([cube], 508)] == ["picked", "miss", "collision"]
    assert [verdict([cube], z_mm=100), verdict([cube], z_mm=15)] == ["miss", "collision"]
    assert [verdict([cube, beside]), verdict([cube, beside], yaw_deg=90)] == ["collision", "picked"]
    assert verdict([cube, part("plate", 570, 0, 0)]) == "picked"


@pytest.mark.parametrize("check_reach", ["true", "false"])
def test_a_grasp_beyond_the_cells_limits_is_refused(tmp_path, check_reach):
    view = look([block()], flange_at())
    for limit_mm, expected in ((1000, []), (540, [Why.REACH])):
        changes = {"workspace_max_mm": [limit_mm, 700, 1300], "check_reach": check_reach}
        plan = Planner(CUBES, reach=Reach(load_cell(write_cell(tmp_path / "cell.toml", changes=changes)))).plan(view)
        assert (whys(plan), len(plan.grasps)) == (expected, 1 - len(expected))


def test_scores_that_a_weak_detector_scatters_over_the_table_block_nothing_but_a_true_neighbour_does():
    free, *_ = parts = [block(420, -90), block(yaw_deg=0), block(551, 0, 0), block(500, 51, 0)]
    seen = look(parts, flange_at())
    image, view = seen.picture
    bare = [block(x_mm, y_mm) for x_mm in range(360, 640, 55) for y_mm in (-150, -90, 110, 160)]
    quads = np.array([view.project(each.top) for each in [*parts, *bare]])
    scores = np.array([0.9, 0.9, 0.1, 0.1] + [0.08] * len(bare))
    found = Detections(quads, np.zeros(len(quads), int), scores, ["cube"])
    assert made(Planner(CUBES, FINGERS).plan(observe(image, found, seen.viewpoint, CUBES)), parts) == [free]


def test_a_cube_that_no_detection_and_no_stranger_accounts_for_still_stops_the_fingers(monkeypatch):
    monkeypatch.setattr(Survey, "strangers", lambda _, explained, *hiding: ([], explained, []))
    _, *beside = parts = [block(yaw_deg=0), block(551, 0, 0), block(500, 51, 0)]
    two = plans(parts, planner=Planner(CUBES, FINGERS, strict=True), missed=beside)[1]
    assert (two.grasps, whys(two)) == ([], [Why.UNKNOWN])


def test_the_grippers_body_keeps_clear_of_a_stack_that_is_too_high_to_measure():
    low, *stack = parts = [block(yaw_deg=0), *(block(500, 66, 0, base_mm=z_mm) for z_mm in (0, 50, 100))]
    first, second = (look(parts, flange_at(y_mm), missed=stack[:2]) for y_mm in (0, 90))
    planner = Planner(CUBES, FINGERS, strict=True)
    only = min(first.candidates, key=lambda each: each.box.area)
    assert whys(planner.plan(first, second, only)) == [Why.NEIGHBOUR]
    first, second = (look([low], flange_at(y_mm)) for y_mm in (0, 90))
    assert made(planner.plan(first, second, first.candidates[0]), [low]) == [low]


def test_the_grippers_body_keeps_clear_of_a_stack_whose_top_one_view_does_not_show():
    parts = [block(500, 72, 0), *(block(500, 130, 0, base_mm=z_mm) for z_mm in (0, 50, 100))]
    plan = plans(parts, planner=Planner(CUBES, FINGERS, strict=True), ys_mm=(0, -90), missed=parts[1:])[1]
    assert (plan.grasps, whys(plan)) == ([], [Why.UNKNOWN])


@pytest.mark.parametrize("kind", ["post", "disc"])
@pytest.mark.parametrize(("height_mm", "free"), [(70, True), (125, False), (190, False)])
def test_the_grippers_body_keeps_clear_of_a_tall_thing_that_no_detector_found(kind, height_mm, free):
    parts = [block(yaw_deg=0), replace(part(kind, 550, 50), height_mm=height_mm)]
    grasp = Xyzabc(X=500, Y=0, Z=50, A=0, B=0, C=180).pose
    assert judge(parts, WIDE_BODY, grasp, 20).collides != free
    two = plans(parts, planner=Planner(CUBES, WIDE_BODY), ys_mm=(0, -90))[1]
    assert made(two, parts, WIDE_BODY) == parts[:free]


def test_a_cube_is_left_if_a_tile_on_its_neighbour_juts_out_over_it():
    shapes = {"cube": CUBES["cube"].model_copy(update={"motley_share": 0.05}), "red-tile": shape_of("red-tile")}
    cubes = [block(yaw_deg=0), block(500, 50.5, 0)]
    for y_mm, expected in ((40, []), (50, cubes[:1])):
        parts = [*cubes, part("red-tile", 500, y_mm, 0, 50)]
        first, second = (look(parts, flange_at(each), shapes, missed=cubes[1:]) for each in (0, 90))
        plan = Planner(shapes, FINGERS, strict=True).plan(first, second, first.candidates[0])
        assert (made(plan, parts), Why.COVERED in whys(plan)) == (expected, not expected)


def test_a_cube_is_left_if_two_views_show_a_post_of_its_own_wood_on_it():
    parts = [block(kind="plain"), replace(part("post", 502, 3, 20, base_mm=50), height_mm=40)]
    two = plans(parts, missed=parts[1:])[1]
    assert (two.grasps, [each.reason for each in two.refusals]) == (
        [],
        [f"{Why.COVERED}: two views show something higher"],
    )


@pytest.mark.parametrize("kind", ["frame", "washer", "plate", "hexagon"])
def test_a_cup_is_not_put_over_a_hole(kind):
    cup, shapes, parts = Gripper(kind="suction", cup_mm=8), {kind: shape_of(kind)}, [part(kind)]
    for plan in plans(parts, shapes, Planner(shapes, cup)):
        assert made(plan, parts, cup) == parts


def test_two_views_keep_a_cup_out_of_a_hole_in_wood():
    cup = Gripper(kind="suction", cup_mm=10)
    offsets_mm = [
        places(plans([block(kind=e)], CUBES, Planner(CUBES, cup))[1]) - (500, 0, 50) for e in ("plain", "hole")
    ]
    assert np.linalg.norm(offsets_mm[0]) < 0.5
    assert np.linalg.norm(offsets_mm[1]) > 14


@pytest.mark.parametrize("yaw_deg", [5, 30, 60])
def test_a_tile_is_left_if_a_smaller_one_of_its_colour_lies_on_it(yaw_deg):
    parts = [part("red-tile"), part("small-red-tile", 503, -3, yaw_deg, base_mm=10)]
    assert whys(plans(parts, {"red-tile": shape_of("red-tile")})[1]) == [Why.COVERED]


@pytest.mark.parametrize(("height_mm", "why"), [(8, Why.UNKNOWN), (4, Why.BLIND)])
def test_no_finger_lands_on_a_low_plank_whose_grain_runs_with_the_camera(height_mm, why):
    plank = replace(part("plank", 534, 0, 90), height_mm=height_mm)
    shapes, parts = {"plate": shape_of("plate")}, [part("plate", yaw_deg=90), plank]
    planner = Planner(shapes, FINGERS, strict=True)
    assert whys(plans(parts, shapes, planner)[1]) == [why]
    assert made(plans(parts[:1], shapes, planner)[1], parts[:1]) == parts[:1]


def test_a_box_that_has_slipped_to_a_walls_foot_gives_no_wrong_grasp():
    shapes, rng = {"brick": shape_of("brick")}, np.random.default_rng(0)
    for y_mm in rng.uniform(70, 130, 6):
        brick = part("brick", rng.uniform(450, 550), y_mm, rng.uniform(-15, 15))
        views = [look([brick], flange_at(each), shapes) for each in (0, 90)]
        for view in views:
            (found,) = view.candidates
            view.candidates[0] = replace(found, quad_mm=view.lifted(found.quad_mm, brick.top_mm))
        made(Planner(shapes, FINGERS).plan(*views), [brick])


@pytest.mark.parametrize(("spare_mm", "turned"), [(-0.8, True), (0.8, False)])
def test_the_fingers_keep_their_margin_from_a_neighbour(spare_mm, turned):
    reach_mm = FINGERS.opening_mm / 2 + FINGERS.finger_thickness_mm + FINGERS.margin_mm
    plan = plans([block(yaw_deg=0), block(525 + reach_mm + spare_mm, 0, 0)])[0]
    assert [abs(each.pose.A) for each in plan.grasps] == pytest.approx([90 * turned] * 2, abs=1)
