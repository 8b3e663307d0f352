"""From exact outlines to exact grasps. No image is measured here, so no error is allowed for that."""

import numpy as np
import pytest

from woodencube.capture.simulation import true_calibration
from woodencube.detection import Detections
from woodencube.detection.known_parts import Shape
from woodencube.geometry.boxes import box_to_quad, directions, quad_to_box
from woodencube.geometry.calibration import Calibration
from woodencube.geometry.camera import View, pinhole
from woodencube.geometry.poses import Xyzabc
from woodencube.picking import observation, vetting
from woodencube.picking.outline_fit import OutlineFit
from woodencube.picking.planner import Planner
from woodencube.picking.refusals import Why
from woodencube.picking.viewpoint import Viewpoint, level_table

CUBES = {"cube": Shape.cube(50)}


@pytest.fixture(autouse=True)
def edges_where_the_detection_is(monkeypatch):
    def fit(image, view, quad_mm, shape, again):
        x_mm, y_mm, *sides_mm, yaw_rad = quad_to_box(quad_mm)
        stretch = sides_mm / shape.sides_mm
        axes = stretch[:, None] * directions(yaw_rad + np.array([0, np.pi / 2]))
        return OutlineFit(
            np.array([x_mm, y_mm]), yaw_rad, stretch.mean(), axes, 2, 2, np.zeros((1, 2)), np.ones(1, bool)
        )

    monkeypatch.setattr(observation, "fit_outline", fit)
    monkeypatch.setattr(vetting, "leans", lambda *_: False)


def look(quad, calibration, flange, **more):
    found, lens = Detections(quad[None], np.zeros(1, int), np.ones(1), ["cube"], **more), calibration.camera
    viewpoint = Viewpoint(calibration, flange.pose, level_table(calibration.board_z_mm))
    return observation.observe(np.zeros((lens.height, lens.width, 3), np.uint8), found, viewpoint, CUBES)


def test_a_turn_in_the_image_is_the_opposite_turn_for_the_robot():
    calibration = Calibration(
        camera=pinhole(1000, 800, 1000), camera_in_flange=Xyzabc.from_pose(np.eye(4)), board_z_mm=0
    )

    def plan(box, roll_deg=180):
        flange = Xyzabc(X=500, Y=0, Z=550, A=0, B=0, C=roll_deg)
        return Planner(CUBES).plan(look(box_to_quad(box), calibration, flange))

    (grasp,) = plan([600, 500, 100, 100, np.radians(30)]).grasps
    assert grasp.pose == Xyzabc(X=550, Y=-50, Z=50, A=-30, B=0, C=180)
    for refused, why in (
        (plan([40, 500, 100, 100, 0]), Why.CUT),
        (plan([600, 500, 80, 80, 0]), Why.SIZE),
        (plan([600, 500, 105, 105, 0]), Why.LARGER),
        (plan([600, 500, 115, 85, 0]), Why.LEANS),
        (plan([600, 500, 99, 99, 0], roll_deg=0), Why.NOT_DOWN),
    ):
        assert (refused.grasps, [each.why for each in refused.refusals]) == ([], [why])


@pytest.mark.parametrize(("symmetry", "expected_deg"), [(1, -120), (2, 60), (4, -30), (None, None)])
def test_a_grasp_has_the_heading_of_the_first_side_in_the_base_frame(symmetry, expected_deg):
    lens, flange = pinhole(1000, 800, 1000), Xyzabc(X=500, Y=0, Z=550, A=0, B=0, C=180)
    calibration = Calibration(camera=lens, camera_in_flange=Xyzabc.from_pose(np.eye(4)), board_z_mm=0)
    headings = {"cube": symmetry} if symmetry else {}
    seen = look(box_to_quad([600, 500, 100, 100, np.radians(120)]), calibration, flange, headings=headings)
    (grasp,) = Planner(CUBES).plan(seen).grasps
    assert (grasp.heading_deg, grasp.pose.A) == (expected_deg, -30)


def test_any_cube_on_any_level_is_grasped_at_the_nearest_yaw():
    rng, calibration = np.random.default_rng(0), true_calibration(0.25).model_copy(update={"board_z_mm": -20})
    for _ in range(60):
        heading, yaw, z = rng.uniform(-180, 180), rng.uniform(-180, 180), 30 + 50 * rng.integers(3)
        flange = Xyzabc(X=500, Y=0, Z=800, A=heading, B=rng.uniform(-3, 3), C=rng.uniform(177, 183))
        x, y = rng.uniform([470, -30], [530, 30])
        top, looks = np.column_stack([box_to_quad([x, y, 50, 50, np.radians(yaw)]), [z] * 4]), []
        towards_mm = (x, y) - calibration.base_T_camera(flange.pose)[:2, 3]
        wide = calibration.base_T_camera(flange.pose)[:2, 0]  # the way that the image is longer
        for side_mm in (-105, 105):  # a level needs two views that are well apart
            x_mm, y_mm = (500, 0) + towards_mm + side_mm * wide
            each = flange.model_copy(update={"X": x_mm, "Y": y_mm})
            view = View(calibration.camera, calibration.base_T_camera(each.pose))
            looks.append(look(view.project(top), calibration, each))
        (grasp,) = Planner(CUBES).plan(*looks).grasps
        pose = grasp.pose
        assert pytest.approx((x, y, z), abs=0.01) == (pose.X, pose.Y, pose.Z)
        assert abs((pose.A - yaw + 45) % 90 - 45) < 0.01
        assert abs((pose.A - heading + 180) % 360 - 180) <= 45.001
