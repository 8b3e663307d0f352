"""Driving a route. This is the only code that moves the arm, so its rules hold for every command.

The whole route is checked first, from where the arm stands. The arm is connected only to read that
position, and between a confirmation and the end of one trip. So whenever a person is waited for,
nothing can send a move.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from woodencube.capture.arm import open_arm
from woodencube.capture.cell import Cell
from woodencube.capture.devices import Arm, ArmError, ArmState, Camera, CameraError, Exposure
from woodencube.capture.recording.operator import Operator
from woodencube.capture.recording.quality import blur_px
from woodencube.capture.recording.route import Stop, Trip, check_route
from woodencube.geometry.arrays import Floats, Rgb

_ANSWER_S, _FRAME_S = 10.0, 5.0  # deadlines: for the controller's answer, and for a frame beyond its exposure
_SLOWEST_OVERRIDE = 0.1  # the pendant's program override at which a move still meets its deadline


@dataclass(frozen=True, eq=False)
class CapturedFrame:
    """A frame, with the arm's state as measured straight after it and the settings that the camera read back."""

    image: Rgb
    state: ArmState
    exposure: Exposure


class FrameSink(Protocol):
    def keep(self, trip: Trip, stop: Stop, captured: CapturedFrame) -> None: ...

    def end_trip(self, trip: Trip) -> None:
        """The arm is parked. Return once the trip's frames are on the disk: a person may move the parts next."""


def grab(camera: Camera, exposure: Exposure) -> Rgb:
    return camera.grab(timeout_s=_FRAME_S + 2 * (exposure.exposure_us or 0) / 1e6)


def present_joints(cell: Cell, operator: Operator | None = None) -> Floats:
    with _connected(cell, operator) as arm:
        return arm.state(timeout_s=_ANSWER_S).joints_rad


def drive(cell: Cell, trips: Sequence[Trip], camera: Camera, operator: Operator, sink: FrameSink) -> None:
    """Take every stop's image, and leave the arm parked. After a fault it is stopped where it is."""
    for exposure in dict.fromkeys(stop.exposure for trip in trips for stop in trip.stops):
        camera.configure(exposure)  # A setting that the camera refuses is found before anything moves.
    park, start = cell.rig.park_rad, present_joints(cell, operator)
    check_route(cell, trips, start)
    if not _same(cell, start, park):
        with _allowed(cell, operator, start, "to its park pose") as arm:
            _move(cell, arm, start, park)
    for trip in trips:
        _pause(trip, camera, operator)
        with _allowed(cell, operator, park, f"through {len(trip.stops)} views for {trip}, then back to park") as arm:
            _move(cell, arm, _take(cell, trip, arm, camera, operator, sink), park)
        sink.end_trip(trip)


def _pause(trip: Trip, camera: Camera, operator: Operator) -> None:
    exposure = camera.configure(trip.stops[0].exposure)
    for task in trip.tasks:
        operator.do(task, lambda: blur_px(grab(camera, exposure)))


def _take(cell: Cell, trip: Trip, arm: Arm, camera: Camera, operator: Operator, sink: FrameSink) -> Floats:
    """Returns where the arm ends."""
    here, before = cell.rig.park_rad, None
    for stop in operator.watch(trip.stops, trip.scene):
        if not np.array_equal(stop.joints_rad, here):
            _move(cell, arm, here, stop.joints_rad)
            here = stop.joints_rad
        exposure = camera.configure(stop.exposure)
        image = grab(camera, exposure)
        state = arm.state(timeout_s=_ANSWER_S)
        if not _same(cell, state.joints_rad, here):
            raise ArmError(f"The arm moved while {stop.image} was taken, so that frame was dropped.")
        sample = image[::7, ::7].copy()
        # Noise makes any two real frames differ, unless both are clipped to one colour.
        if before is not None and np.array_equal(sample, before) and (sample != sample[0, 0]).any():
            raise CameraError(f"The camera gave the same frame twice, so {stop.image} was not stored.")
        before = sample
        sink.keep(trip, stop, CapturedFrame(image, state, exposure))
    return here


@contextmanager
def _allowed(cell: Cell, operator: Operator, expected_rad: Floats, what: str) -> Iterator[Arm]:
    operator.allow_motion(what)
    with _connected(cell, operator) as arm:
        if not _same(cell, arm.state(timeout_s=_ANSWER_S).joints_rad, expected_rad):
            raise ArmError("The arm was moved after the plan was checked. Run again, to check it from there.")
        yield arm


@contextmanager
def _connected(cell: Cell, operator: Operator | None) -> Iterator[Arm]:
    if operator and cell.arm.protocol == "rsi":
        operator.tell(f"Listening for the controller: start cube_rsi there within {cell.arm.connect_wait_s:g} s.")
    with open_arm(cell.arm) as arm:
        yield arm


def _move(cell: Cell, arm: Arm, start_rad: Floats, end_rad: Floats) -> None:
    arm.move_to(end_rad, timeout_s=_ANSWER_S + cell.arm.move_time_s(start_rad, end_rad) / _SLOWEST_OVERRIDE)


def _same(cell: Cell, a_rad: Floats, b_rad: Floats) -> bool:
    return bool(np.degrees(np.abs(a_rad - b_rad)).max() <= cell.arm.joint_tolerance_deg)
