"""What a detector gets wrong about a part's neighbours does not lead to a collision."""

from dataclasses import replace

import numpy as np
import pytest
import shapely
from pick_helpers import CUBES, FINGERS, block, flange_at, look, made, part, plans, shape_of, whys

from woodencube.geometry.boxes import directions
from woodencube.picking.laying_out import lay_out
from woodencube.picking.planner import Planner
from woodencube.picking.refusals import Why
from woodencube.picking.survey import Survey

PLAIN_CUBES = {"cube": CUBES["cube"].model_copy(update={"motley_share": 0.1})}


@pytest.mark.parametrize(("over_mm", "free"), [(0.5, False), (-6, True)])
def test_a_cube_is_left_if_the_corner_of_an_unknown_part_just_reaches_over_it(over_mm, free):
    shapes = CUBES | {"brick": shape_of("brick")}
    cubes = [block(yaw_deg=0), block(500, 50.5, 0)]
    parts = [*cubes, part("green-tile", 500, 25 + 42 / np.sqrt(2) - over_mm, 45, 50)]
    options = {"missed": cubes[1:], "taken_for": {"green-tile": "brick"}}
    plan = plans(parts, shapes, Planner(shapes, FINGERS, strict=True), **options)[1]
    assert made(plan, parts) == cubes[:free]


@pytest.mark.parametrize(("over_mm", "free"), [(4, False), (-4, True)])
def test_a_cube_is_left_if_an_undetected_washer_crosses_its_edge(over_mm, free):
    parts = [block(yaw_deg=0), block(500, 50.5, 0), part("washer", 500, 45 - over_mm, base_mm=50)]
    plan = plans(parts, PLAIN_CUBES, Planner(PLAIN_CUBES, FINGERS, strict=True), missed=parts[1:])[1]
    assert (made(plan, parts), Why.COVERED in whys(plan)) == (parts[:free], not free)


@pytest.mark.parametrize("yaw_deg", [0, 30, 70])
def test_no_finger_lands_on_a_wooden_plank_beside_a_plate(yaw_deg):
    shapes, (x_mm, y_mm) = {"plate": shape_of("plate")}, (500, 0) + 33.5 * directions(np.radians(yaw_deg + 90))
    parts = [part("plate", yaw_deg=yaw_deg), part("plank", x_mm, y_mm, yaw_deg)]
    plan = plans(parts, shapes, Planner(shapes, FINGERS, strict=True))[1]
    assert (plan.grasps, whys(plan)) == ([], [Why.UNKNOWN])


@pytest.mark.parametrize(("y_mm", "free"), [(59, False), (90, True)])
def test_the_grippers_body_keeps_clear_of_a_tall_thing_that_was_taken_for_a_low_one(y_mm, free):
    shapes = CUBES | {"red-tile": shape_of("red-tile")}
    parts = [block(500, 70, 0), block(500, 77 + y_mm, 0), part("post", 500, 70 + y_mm, 0, 50)]
    first, second = (
        look(parts, flange_at(e), shapes, missed=parts[1:2], taken_for={"post": "red-tile"}) for e in (0, 90)
    )
    plan = Planner(shapes, FINGERS, strict=True).plan(first, second, first.candidates[0])
    assert made(plan, parts) == parts[:free]


@pytest.mark.parametrize("yaw_deg", [30, 120])
def test_a_piece_that_a_neighbours_box_has_missed_is_as_high_as_the_rest(yaw_deg, monkeypatch):
    """Alone, the piece measures 5 mm, as it can where only its wall's foot shows a height."""
    centre = shapely.Point(500, 0)
    monkeypatch.setattr(Survey, "highest_mm", lambda _, region, among: 5 if region.dwithin(centre, 30) else 22)
    monkeypatch.setattr(Survey, "is_occupied", lambda *_: False)
    shapes, way = {name: shape_of(name) for name in ("brick", "plate")}, directions(np.radians(yaw_deg + 90))
    parts = [part("brick", yaw_deg=yaw_deg), replace(part("bar", *(500, 0) + 82 * way, yaw_deg + 90), height_mm=22)]
    views = [look(parts, flange_at(y_mm), shapes, taken_for={"bar": "plate"}) for y_mm in (0, 90)]
    for view in views:
        bar = view.candidates[1]
        short_mm = bar.quad_mm + np.outer((bar.quad_mm - (500, 0)) @ way < 80, 35 * way)
        view.candidates[1] = replace(bar, quad_mm=short_mm)
    plan = Planner(shapes, FINGERS, strict=True).plan(*views)
    assert not plan.grasps
    assert Why.UNKNOWN in whys(plan)


@pytest.mark.parametrize(("under_mm", "sure"), [(50, True), (46.5, False)])
def test_a_stacked_cube_whose_height_is_not_quite_that_of_a_stack_needs_wider_views(under_mm, sure):
    parts = [block(size_mm=(50, 50, under_mm)), block(base_mm=under_mm, kind="plain")]
    near, wide = (plans(parts, ys_mm=each, missed=parts[:1])[1] for each in ((0, 90), (-90, 90)))
    assert (made(near, parts), whys(near)) == ((parts[1:], []) if sure else ([], [Why.NEAR_VIEWS]))
    assert made(wide, parts) == parts[1:] or whys(wide) == [Why.HEIGHT]


@pytest.mark.parametrize("yaw_deg", [0, 20, 45])
@pytest.mark.parametrize(("neighbours", "there"), [(2, False), (2, True), (3, True), (4, True)])
def test_a_low_score_between_cubes_is_an_obstacle_only_if_a_cube_is_there(neighbours, there, yaw_deg):
    ways, middle = directions(np.radians(yaw_deg + 90 * np.arange(neighbours))), block(yaw_deg=yaw_deg)
    view = look([block(*(500, 0) + 50.5 * way, yaw_deg) for way in ways] + [middle] * there, flange_at())
    sure, quad_mm = view.candidates[:neighbours], view.on_ground(middle.top[:, :2], 50)
    faint = replace(sure[0], quad_mm=quad_mm, score=0.08, proven_score=0.08, table_score=0.17)
    assert not faint.is_grain
    layout = lay_out(replace(view, candidates=[*sure, faint]), None, CUBES.values())
    assert any(each.polygon.contains(shapely.Point(500, 0)) for each in layout.obstacles) == there
