"""Rendered views with rough true boxes for detections, so that picking is tested apart from any one network."""

from dataclasses import replace

import cv2
import numpy as np

from woodencube.capture.pick_config import Gripper
from woodencube.capture.simulation import CATALOGUE, Scene, SimulatedCamera, WoodenBlock, true_calibration
from woodencube.capture.simulation.parts import rings
from woodencube.dataset.classes.symmetry import outline_symmetry
from woodencube.detection import Detections, Detector
from woodencube.detection.card import Card, Framing
from woodencube.detection.known_parts import KnownParts, Shape
from woodencube.geometry.boxes import convex_hull
from woodencube.geometry.camera import View
from woodencube.geometry.poses import Xyzabc
from woodencube.picking.judge import judge
from woodencube.picking.observation import observe
from woodencube.picking.planner import Planner
from woodencube.picking.viewpoint import Viewpoint

SCALE, CUBES = 0.35, {"cube": Shape.cube(50)}
FINGERS = Gripper(opening_mm=62)
CALIBRATION = true_calibration(SCALE)


def block(x_mm=500, y_mm=0, yaw_deg=20, size_mm=(50, 50, 50), base_mm=0, kind="hole"):
    return WoodenBlock(kind, x_mm, y_mm, np.radians(yaw_deg), size_mm, base_mm)


def part(kind, x_mm=500, y_mm=0, yaw_deg=20, base_mm=0):
    return replace(CATALOGUE[kind], x_mm=x_mm, y_mm=y_mm, yaw_rad=np.radians(yaw_deg), base_mm=base_mm)


def shape_of(kind):
    outline_mm = rings(CATALOGUE[kind].outline)[0][::-1]
    order = outline_symmetry(outline_mm)
    return Shape(
        outline_mm=outline_mm.tolist(), height_mm=CATALOGUE[kind].height_mm, symmetry=order, outline_symmetry=order
    )


def flange_at(y_mm=0, heading_deg=0):
    return Xyzabc(X=440, Y=y_mm, Z=720, A=heading_deg, B=0, C=180).pose


def rough_detections(tops_px, names, classes):
    """Each corner is out by about half a pixel."""
    quads = np.reshape(tops_px, (-1, 4, 2)) + np.random.default_rng(0).normal(0, 0.5, (len(names), 4, 2))
    return Detections(quads, np.array([classes.index(name) for name in names], int), np.full(len(names), 0.9), classes)


def name_of(solid):
    return "cube" if isinstance(solid, WoodenBlock) else solid.kind


def look(parts, base_T_flange, shapes=CUBES, *, missed=(), taken_for=None, lean=None, base_T_table=None):
    """``missed`` parts get no detection, and ``taken_for`` gives kinds the names of other classes.

    ``lean`` moves the first part, which the simulator cannot do by itself.
    """
    base_T_table = np.eye(4) if base_T_table is None else base_T_table
    view = View(CALIBRATION.camera, np.linalg.inv(base_T_table) @ CALIBRATION.base_T_camera(base_T_flange))

    def render(solids, pose):
        camera = SimulatedCamera(CALIBRATION, lambda: pose)
        camera.base_T_table = base_T_table
        camera.show(Scene(tuple(solids), seed=3))
        return camera.grab(timeout_s=1)

    image, views = render(parts[lean is not None :], base_T_flange), [view] * len(parts)
    if lean is not None:
        views[0] = View(view.camera, np.linalg.inv(lean) @ view.base_T_camera)
        hull = convex_hull(views[0].project(parts[0].corners)) - 0.5
        mask = cv2.fillPoly(np.zeros_like(image), [np.rint(hull * 16).astype(np.int32)], (1, 1, 1), shift=4)
        image = np.where(mask, render(parts[:1], np.linalg.inv(lean) @ base_T_flange), image)
    names = [(taken_for or {}).get(each.kind, name_of(each)) for each in parts]
    seen = [n for n, each in enumerate(parts) if names[n] in shapes and each not in missed]
    found = rough_detections([views[n].project(parts[n].top) for n in seen], [names[n] for n in seen], list(shapes))
    return observe(image, found, Viewpoint(CALIBRATION, base_T_flange, base_T_table), shapes)


def plans(parts, shapes=CUBES, planner=None, ys_mm=(0, 90), **options):
    """From one view, and from two."""
    first, second = (look(parts, flange_at(y_mm), shapes, **options) for y_mm in ys_mm)
    planner = planner or Planner(shapes, FINGERS)
    return planner.plan(first), planner.plan(first, second)


def whys(plan):
    return [each.why for each in plan.refusals]


def made(plan, parts, gripper=FINGERS):
    """The parts that a plan's grasps lift, in their order. None may collide."""
    left, lifted = list(parts), []
    for grasp in plan.grasps:
        verdict = judge(left, gripper, grasp.pose.pose, grasp.depth_mm)
        assert not verdict.collides
        left.remove(verdict.part)
        lifted.append(verdict.part)
    return lifted


class TrueDetector(Detector):
    """Finds the parts of these classes in a simulated camera's last frame."""

    def __init__(self, camera, shapes=CUBES):
        framing = Framing(input_px=(64, 64), fit_px=64, scales=(1,), overlap_px=0)
        card = Card(model="truth", classes=list(shapes), framing=framing, nms_iou=0.1, refines=False)
        super().__init__(card, None, None, KnownParts(shapes=shapes))
        self.camera = camera

    def detect(self, image, scale=None):
        labels = sorted(self.camera.true_labels(), key=lambda e: e.difficulty)  # of two in one place, the one in sight
        named = [(e.quad, e.name if e.name in CATALOGUE else "cube") for e in labels]
        known = [each for each in named if each[1] in self.card.classes]
        return rough_detections([quad for quad, _ in known], [name for _, name in known], self.card.classes)
