"""Trying each part of a cell, without motion."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import partial
from itertools import product

import numpy as np

from woodencube.capture.cell import Cell
from woodencube.capture.devices import Camera, Exposure
from woodencube.capture.recording.calibration_drive import plan_calibration
from woodencube.capture.recording.driving import grab, present_joints
from woodencube.capture.recording.quality import blur_px, clipped_share
from woodencube.capture.recording.recorder import check_size, plan_run
from woodencube.capture.recording.route import check_route
from woodencube.capture.recording.sweep import Focus
from woodencube.geometry.arrays import Rgb
from woodencube.geometry.calibration import Calibration
from woodencube.geometry.errors import WoodenCubeError


@dataclass(frozen=True)
class Finding:
    part: str
    good: bool
    text: str


def check_cell(
    cell: Cell,
    open_camera: Callable[[], AbstractContextManager[Camera]],
    calibration_of: Callable[[Focus], Calibration],
) -> Iterator[Finding]:
    """One finding for each part. A fault in one part does not hide those of the others."""
    frames: list[Rgb] = []
    calibrations: dict[str, Calibration] = {}

    def try_camera() -> str:
        sweep = cell.sweep
        with open_camera() as opened:
            for exposure_us, gain_db in reversed(list(product(sweep.exposures_us, sweep.gains_db))):
                exposure = opened.configure(Exposure(exposure_us, gain_db, sweep.white_balance))
            frames.append(image := grab(opened, exposure))
        return (
            f"{image.shape[1]} x {image.shape[0]}, read back exposure_us {exposure.exposure_us} and gain_db "
            f"{exposure.gain_db}; {clipped_share(image):.1%} clipped, edges blurred by {blur_px(image):.1f} px"
        )

    def try_arm() -> str:
        joints = present_joints(cell)
        check_route(cell, [], joints)
        return f"at {', '.join(f'{angle:z.1f}' for angle in np.degrees(joints))}°, with a clear way to park"

    def try_calibration(focus: Focus) -> str:
        calibration = calibrations[focus.name] = calibration_of(focus)
        for image in frames:
            check_size(image, focus.name, calibration)
        return f"calibrated for {calibration.camera.width} x {calibration.camera.height}"

    def try_plans() -> str:
        trips = [plan_calibration(cell, focus) for focus in cell.focus]
        if cell.rig.camera_on == "flange":
            trips += plan_run(cell, calibrations, {})
        check_route(cell, trips)
        return f"{sum(len(trip.stops) for trip in trips)} views, all within reach and limits"

    yield _finding("camera", try_camera)
    yield _finding("arm", try_arm)
    for focus in cell.focus:
        yield _finding(f'focus "{focus.name}"', partial(try_calibration, focus))
    yield _finding("plans", try_plans)


def _finding(part: str, attempt: Callable[[], str]) -> Finding:
    try:
        return Finding(part, True, attempt())
    except (WoodenCubeError, OSError) as error:
        return Finding(part, False, str(error))
