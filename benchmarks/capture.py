"""The time that software adds to each view, beyond the arm's and the camera's own. Target: under 50 ms.

The real EKI driver moves a simulated arm at the default speed, in real time. The camera takes its exposure and
one frame period, and hands over rendered Bayer frames. All else counts as software: planning, checks, the link,
demosaicing, judging and storing. Usage: python benchmarks/capture.py [--scale 1] [--places 10]
"""

import argparse
import itertools
import tempfile
import time
from pathlib import Path

import numpy as np

from woodencube.capture.camera.link import Frame
from woodencube.capture.camera.pixels import to_rgb
from woodencube.capture.devices import Exposure
from woodencube.capture.recording.operator import Arrange
from woodencube.capture.recording.recorder import plan_run, record
from woodencube.capture.recording.route import travel_time_s
from woodencube.capture.simulation.cell import SimulatedCell, simulated_cell
from woodencube.geometry.arrays import Rgb

TARGET_MS = 50
FRAME_PERIOD_S = 1 / 60
BAYER_RG8 = 0x01080009


class ReplayingCamera:
    def __init__(self, world: SimulatedCell) -> None:
        world.do(Arrange("scene_0001"), lambda: 0)
        self._frames = itertools.cycle([mosaic(world.camera.grab(timeout_s=60)) for _ in range(2)])
        self.own_s = self._exposure_s = 0.0

    def configure(self, exposure: Exposure) -> Exposure:
        self._exposure_s = (exposure.exposure_us or 0) / 1e6
        return exposure

    def grab(self, *, timeout_s: float) -> Rgb:
        time.sleep(self._exposure_s + FRAME_PERIOD_S)
        self.own_s += self._exposure_s + FRAME_PERIOD_S
        image = to_rgb(next(self._frames))
        assert image is not None
        return image


def mosaic(image: Rgb) -> Frame:
    raw = image[..., 1].copy()
    raw[::2, ::2], raw[1::2, 1::2] = image[::2, ::2, 0], image[1::2, 1::2, 2]
    return Frame(raw.tobytes(), 0, raw.shape[1], raw.shape[0], BAYER_RG8)


def measure(scale: float, places: int, exposures_us: tuple[float, ...], gains_db: tuple[float, ...]) -> str:
    with simulated_cell(scale, speedup=1) as world, tempfile.TemporaryDirectory(dir=".") as out:
        turns = np.linspace(0, 2 * np.pi, places, endpoint=False)
        sweep = world.cell.sweep.model_copy(
            update={
                "offsets_mm": tuple(zip(40 * np.cos(turns), 40 * np.sin(turns), strict=True)),
                "yaws_deg": (0,),
                "exposures_us": exposures_us,
                "gains_db": gains_db,
                "arrangements": 1,
                "views": None,
            }
        )
        arm = world.cell.arm.model_copy(update={"settle_s": type(world.cell.arm).model_fields["settle_s"].default})
        cell = world.cell.model_copy(update={"arm": arm, "sweep": sweep, "focus": world.cell.focus[:1]})
        world.controller.joints_rad = cell.rig.park_rad
        camera, arm_s = ReplayingCamera(world), travel_time_s(cell, plan_run(cell, world.calibrations, {}))
        world.do = lambda task, blur_px: None  # Laying out cubes is a person's time.
        start = time.perf_counter()
        views = len(record(cell, world.calibrations, camera, world, Path(out)))
        total_s = time.perf_counter() - start
    arm_ms, camera_ms, added_ms = 1000 * np.array([arm_s, camera.own_s, total_s - arm_s - camera.own_s]) / views
    return (
        f"{views:3} views, {len(exposures_us) * len(gains_db)} a pose: "
        f"arm {arm_ms:4.0f} ms, camera {camera_ms:3.0f} ms, "
        f"software {added_ms:5.1f} ms a view ({'met' if added_ms < TARGET_MS else 'MISSED'}: under {TARGET_MS})"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scale", type=float, default=1, help="share of 2448 x 2048 pixels a side")
    parser.add_argument("--places", type=int, default=10, help="positions at each of two heights")
    options = parser.parse_args()
    print(measure(options.scale, options.places, (8000,), (0,)))
    print(measure(options.scale, options.places, (4000, 8000), (0, 3)))
