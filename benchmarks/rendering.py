"""How long the simulated camera takes for a frame, and how exactly it draws the calibration target.

Fails if a frame takes a second, or if the target's corners are off by 0.05 px (RMS).
"""

import argparse
import sys
import time

import cv2
import numpy as np

from woodencube.capture.calibration.target import Target
from woodencube.capture.devices import Exposure
from woodencube.capture.simulation import SimulatedCamera, random_scene, true_calibration
from woodencube.geometry.arrays import Rgb
from woodencube.geometry.poses import Pose, Xyzabc

MOST_SECONDS, MOST_ERROR_PX = 1.0, 0.05


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scale", type=float, default=1.0, help="of the full 2448 x 2048")
    parser.add_argument("--frames", type=int, default=5, help="for each case")
    options = parser.parse_args()

    rng, calibration, base_T_flange = np.random.default_rng(0), true_calibration(options.scale), np.eye(4)
    camera = SimulatedCamera(calibration, lambda: base_T_flange)
    camera_T_flange = np.linalg.inv(calibration.base_T_camera(np.eye(4)))
    times: dict[str, list[tuple[float, float]]] = {}

    def look_at_origin(distance_mm: float, tilt_deg: float) -> Pose:
        b, c = rng.uniform(-tilt_deg, tilt_deg, 2)
        base_T_camera = Xyzabc(X=0, Y=0, Z=0, A=rng.uniform(-180, 180), B=b, C=180 + c).pose
        base_T_camera[:3, 3] = -distance_mm * base_T_camera[:3, 2]
        base_T_flange[:] = base_T_camera @ camera_T_flange
        return base_T_camera

    def grab(case: str) -> Rgb:
        wall, cpu = time.perf_counter(), time.process_time()
        image = camera.grab(timeout_s=10)
        times.setdefault(case, []).append((time.perf_counter() - wall, time.process_time() - cpu))
        return image

    for seed in range(options.frames):
        camera.show(random_scene(seed, 10))
        for case, distance_mm, camera.focus_mm in (
            ("first of a scene, with its wood", 650, 620),
            ("ten cubes from 650 mm", 650, 620),
            ("from 350 mm, out of focus", 350, 620),
        ):
            look_at_origin(distance_mm, 5)
            grab(case)
        camera.configure(Exposure(rng.uniform(6000, 9000)))
        grab("another exposure of one view")

    target, base_T_target = Target(columns=14, rows=9, square_mm=20), Xyzabc(X=0, Y=0, Z=0, A=0, B=0, C=180).pose
    camera.show_target(target, base_T_target)
    lens, errors = (np.array(calibration.camera.matrix), np.array(calibration.camera.distortion)), []
    for _ in range(options.frames):
        camera_T_target = np.linalg.inv(look_at_origin(rng.uniform(650, 800), 25)) @ base_T_target
        found = target.detect(grab("chessboard"))
        if found is None:
            sys.exit("The chessboard was not found.")
        points = target.points_mm @ camera_T_target[:3, :3].T + camera_T_target[:3, 3]
        true = cv2.projectPoints(points, np.zeros(3), np.zeros(3), *lens)[0].reshape(-1, 2)
        errors.append(min(((found.pixels - order[found.ids]) ** 2).sum(axis=1).mean() for order in (true, true[::-1])))

    print(f"{calibration.camera.width} x {calibration.camera.height}, seconds a frame")
    print(f"{'':32} {'median':>7} {'worst':>7} {'CPU':>7}")
    for case, rows in times.items():
        wall, cpu = np.transpose(rows)
        print(f"{case:32} {np.median(wall):7.2f} {wall.max():7.2f} {np.median(cpu):7.2f}")
    error_px = np.sqrt(np.mean(errors))
    print(f"chessboard corners as detected, noise included: {error_px:.3f} px RMS")
    if max(wall for rows in times.values() for wall, _ in rows) >= MOST_SECONDS or error_px >= MOST_ERROR_PX:
        sys.exit(f"Missed: under {MOST_SECONDS} s a frame and {MOST_ERROR_PX} px.")


if __name__ == "__main__":
    main()
