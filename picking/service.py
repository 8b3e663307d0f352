"""Answering a request: one new image, and the next grasp or a code. Nothing here can move the arm."""

import time
import traceback
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack, suppress
from dataclasses import replace

import numpy as np
import shapely

from woodencube.capture.cell import Cell
from woodencube.capture.devices import Camera, CameraError, Exposure
from woodencube.capture.recording.driving import grab
from woodencube.capture.recording.recorder import check_size
from woodencube.detection import Detector
from woodencube.detection.runtime.detections import SURE
from woodencube.geometry.arrays import Floats, Rgb
from woodencube.geometry.boxes import directions
from woodencube.geometry.errors import WoodenCubeError, some
from woodencube.geometry.poses import Xyzabc
from woodencube.picking.baselines import BASELINE, WIDE_BASELINE, second_view_for
from woodencube.picking.log import Log
from woodencube.picking.messages import Code, Reply, Request
from woodencube.picking.observation import LIKELY, Candidate, Observation, observe
from woodencube.picking.planner import Plan, Planner
from woodencube.picking.refusals import FOR_WANT_OF_A_VIEW, HELPED_BY_A_VIEW, Why
from woodencube.picking.viewpoint import Viewpoint

MOST_SECOND_VIEWS = 6
"""In a row, before the answer is that nothing can be picked."""
_KEPT_VIEWS = MOST_SECOND_VIEWS + 1
_QUICK_TRIES, _LEAST_GAP_MM, _ROOMY_MM = 2, 1.0, 25.0  # a gap from a part to the next, or to an image's border
_DIRECTIONS = 8  # in which a second view is looked for
_UNSURE = {Why.OUTLINE, Why.SIZE, Why.HEIGHT, Why.LEANS, Why.UNKNOWN}


class Service:
    """``viewpoint`` has the cell's calibration and table. The camera stays open, and is opened again after a fault.

    Earlier views are kept as second views. They can only agree with the new image or not, so an old one does no harm.
    """

    def __init__(
        self,
        cell: Cell,
        viewpoint: Viewpoint,
        detector: Detector,
        planner: Planner,
        open_camera: Callable[[], AbstractContextManager[Camera]],
        log: Log | None = None,
    ) -> None:
        self._cell, self._detector, self._open_camera, self._log = cell, detector, open_camera, log
        self._viewpoint, self._moves = viewpoint.judged_by(detector.parts), cell.rig.camera_on == "flange"
        self._planner = replace(planner, strict=self._moves and cell.pick.least_views == 2)
        lens, framing = viewpoint.calibration.camera, detector.card.framing
        self._scale = framing.fit_px / max(lens.width, lens.height) if framing.fit_px else None
        self._devices = ExitStack()
        self._camera: tuple[Camera, Exposure] | None = None
        self._views: list[Observation] = []
        self._tried_mm: list[Floats] = []
        self._partner_mm: Floats = np.zeros(2)
        """Where the camera was for the view that the one asked for is to be compared with."""
        self.camera_s = 0.0
        """The time that the last request spent waiting for its image."""

    def open(self) -> tuple[Camera, Exposure]:
        if not self._camera:
            camera, sweep = self._devices.enter_context(self._open_camera()), self._cell.sweep
            self._camera = (
                camera,
                camera.configure(sweep.first_exposure),
            )
        return self._camera

    def close(self) -> None:
        self._camera = None
        with suppress(WoodenCubeError):
            self._devices.close()

    def answer(self, request: Request) -> Reply:
        """Never raises: a fault is a reply with a code below zero."""
        image, plan, unsure, trace = None, None, False, None
        try:
            if request.name and request.name not in self._detector.card.classes:
                known = some(self._detector.card.classes, 20)
                reply = Reply(id=request.id, code=Code.UNKNOWN_CLASS, message=f"the classes are {known}")
            else:
                image = self._grab()
                observation = self._observe(image, request)
                plan = self._plan(observation, self._second_view(observation), request.name)
                reply = self._decide(request, observation, plan)
                unsure = any(each.why in _UNSURE for each in plan.refusals) or bool(self._doubtful(observation, ""))
        except CameraError as error:
            self.close()
            reply = Reply(id=request.id, code=Code.CAMERA, message=str(error))
        except Exception as error:  # the robot is waiting, and must hear of any fault
            reply, trace = Reply(id=request.id, code=Code.FAULT, message=str(error)), traceback.format_exc()
        if reply.code != Code.SECOND_VIEW:
            self._tried_mm.clear()
        if self._log:
            self._log.keep(request, reply, image, plan, unsure=unsure, trace=trace)
        return reply

    def _grab(self) -> Rgb:
        start_s = time.perf_counter()
        image = grab(*self.open())
        self.camera_s = time.perf_counter() - start_s
        check_size(image, "this focus", self._viewpoint.calibration)
        return image

    def _observe(self, image: Rgb, request: Request) -> Observation:
        found = self._detector.detect(image, self._scale)
        return observe(image, found, self._viewpoint.at(request.flange.pose), self._planner.shapes)

    def _plan(self, first: Observation, second: Observation | None, name: str) -> Plan:
        """The robot needs one grasp, so a part that lies apart from the others is tried alone first.

        If a kept view does not show that part, the table has changed since, and a new second view is needed anyway.
        """
        for candidate in _apart(first, second, name)[:_QUICK_TRIES] if second or not self._planner.strict else ():
            plan = self._planner.plan(first, second, candidate)
            stale = not self._tried_mm and any(each.why == Why.UNCONFIRMED for each in plan.refusals)
            if stale or any(name in ("", each.name) for each in plan.grasps):
                return plan
        return self._planner.plan(first, second)

    def _second_view(self, new: Observation) -> Observation | None:
        """The latest view from another place. The new one replaces those from its own place."""
        usable = second_view_for(new.eye_mm, (each.eye_mm for each in self._views))
        second = self._views[max(usable)] if usable else None
        if self._tried_mm:
            second = next(
                (self._views[n] for n in usable if (self._views[n].eye_mm[:2] == self._partner_mm).all()), second
            )
        apart_mm = BASELINE[0] * new.eye_mm[2]
        others = [each for each in self._views if np.linalg.norm((each.eye_mm - new.eye_mm)[:2]) >= apart_mm]
        self._views = [*others, new][-_KEPT_VIEWS:]
        return second

    def _decide(self, request: Request, observation: Observation, plan: Plan) -> Reply:
        for grasp in plan.grasps:
            if not grasp.after and request.name in ("", grasp.name):
                given = {key: value for key, value in vars(grasp).items() if key != "after"}
                return Reply(id=request.id, code=Code.GRASP, **given)
        if fault := observation.viewpoint.fault:
            return Reply(id=request.id, code=Code.CALIBRATION, message=fault)
        refusals = [each for each in plan.refusals if request.name in ("", each.name)]
        reasons = list(dict.fromkeys(each.reason for each in refusals))
        reasons += ["parts of other classes are in the way"] * any(e.name == request.name for e in plan.grasps)
        message, astray = "; ".join(reasons[:3]), any(each.why == Why.CALIBRATION for each in refusals)
        places_mm = [each.place_mm for each in refusals if each.why in FOR_WANT_OF_A_VIEW and each.score >= SURE]
        places_mm = places_mm or [each.place_mm for each in refusals if each.why in HELPED_BY_A_VIEW]
        places_mm += self._doubtful(observation, request.name)
        if astray and not self._tried_mm:  # The kept view may be from before the table or the arm was set up anew.
            self._views, places_mm = self._views[-1:], [each.place_mm for each in refusals]
        if places_mm and self._moves and len(self._tried_mm) < MOST_SECOND_VIEWS:
            self._tried_mm.append(observation.eye_mm[:2])
            raised_mm = [each.place_mm for each in refusals if each.why == Why.NEAR_VIEWS]
            wide = self._next_view(observation, raised_mm, wide=True) if raised_mm else None
            if pose := wide or self._next_view(observation, places_mm, wide=False):
                return Reply(id=request.id, code=Code.SECOND_VIEW, message=message, pose=pose)
        if astray or any(each.why == Why.NOT_DOWN for each in refusals):
            return Reply(id=request.id, code=Code.CALIBRATION, message=message)
        if reasons or self._tried_mm or places_mm:
            return Reply(id=request.id, code=Code.NO_GRASP, message=message or "the detector is not sure of any part")
        return Reply(id=request.id, code=Code.EMPTY, message="no part is in sight")

    def _doubtful(self, observation: Observation, name: str) -> list[Floats]:
        return [
            each.quad_mm.mean(axis=0)
            for each in observation.candidates
            if LIKELY <= each.score < self._planner.threshold and name in ("", each.name) and not each.cut
        ]

    def _next_view(self, observation: Observation, places_mm: list[Floats], *, wide: bool) -> Xyzabc | None:
        """The flange, moved along the table to a new place from which these parts are seen well."""
        viewpoint, eye_mm, lens = observation.viewpoint, observation.eye_mm, observation.view.camera
        # The first look takes in all the parts, and each further one turns to one of them.
        tries = len(self._tried_mm)
        wanted_mm = np.mean(places_mm, axis=0) if tries == 1 else places_mm[tries % len(places_mm)]
        aim_mm = observation.view.back_project(np.array([lens.width, lens.height]) / 2, 0)[:2]
        best_mm, baseline = eye_mm[:2] + wanted_mm - aim_mm, WIDE_BASELINE if wide else BASELINE[1]
        ring_mm = baseline * eye_mm[2] * directions(2 * np.pi * (np.arange(_DIRECTIONS) + 0.5) / _DIRECTIONS)
        # Any view so far may be its partner. Both must show the parts, so the one that is further off counts most.
        pairs_mm = np.array([(each, each + spoke_mm) for each in self._tried_mm for spoke_mm in ring_mm])
        for partner_mm, place_mm in pairs_mm[((pairs_mm - best_mm) ** 2).sum(axis=(1, 2)).argsort()]:
            if np.linalg.norm(place_mm - self._tried_mm, axis=1).min() < BASELINE[0] * eye_mm[2]:
                continue
            base_T_flange, step_mm = viewpoint.base_T_flange.copy(), place_mm - eye_mm[:2]
            base_T_flange[:3, 3] += viewpoint.base_T_table[:3, :2] @ step_mm
            table_z_mm = (viewpoint.base_T_table @ (*place_mm, 0, 1))[2]
            reach = self._planner.reach
            if not (reach and reach.fault([viewpoint.base_T_flange, base_T_flange], table_z_mm)):
                self._partner_mm = partner_mm
                return Xyzabc(**{axis: round(value, 3) for axis, value in Xyzabc.from_pose(base_T_flange)})
        return None


def _apart(first: Observation, second: Observation | None, name: str) -> list[Candidate]:
    """The sure detections of a class that touch no other, those with most room first, and then the surest."""
    placed, rooms_mm = [each for each in first.candidates if each.placed and each.score >= LIKELY], {}
    seen = first.field & second.field if second else first.field
    for each in placed:
        if each.score >= SURE and name in ("", each.name) and seen.contains(each.box):
            others = [seen.boundary, *(other.box for other in placed if other is not each)]
            rooms_mm[each] = min(float(shapely.distance(each.box, others).min()), _ROOMY_MM)
    return sorted((e for e in rooms_mm if rooms_mm[e] >= _LEAST_GAP_MM), key=lambda e: (-rooms_mm[e], -e.score))
