"""A simulated walk round a table with a phone, for tests and benchmarks."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import av
import cv2
import numpy as np
import shapely

from woodencube.capture.simulation import Finish, Marking, Prism, Scene, SimulatedCamera, looking_at
from woodencube.dataset.labels import Label
from woodencube.geometry.arrays import Rgb
from woodencube.geometry.boxes import directions
from woodencube.geometry.calibration import Calibration, Intrinsics
from woodencube.geometry.camera import View
from woodencube.geometry.poses import Pose, Xyzabc

FRAMES_A_SECOND = 30
_WHITE, _BLACK = (235, 235, 230), (30, 30, 32)
_HAND_ABOVE_MM = 90
_BLUR_STEPS = 7


def phone_lens(width: int, height: int, zoom: float = 1) -> Intrinsics:
    """A main camera as it films, with what is left of its distortion."""
    focal_px = 0.85 * max(width, height) * zoom
    matrix = (focal_px, 0, 0.503 * width), (0, focal_px, 0.496 * height), (0, 0, 1)
    return Intrinsics(width=width, height=height, matrix=matrix, distortion=(0.05, -0.07, 0, 0, 0))


def with_markers(scene: Scene, ids: Sequence[int] = range(12), side_mm: float = 36) -> Scene:
    """With markers of DICT_4X4_50 strewn in a ring round the parts."""
    rng, dictionary = np.random.default_rng([scene.seed, 9]), cv2.aruco.getPredefinedDictionary(cv2.aruco.DICT_4X4_50)
    reach_mm = np.abs(shapely.total_bounds([part.footprint for part in scene.blocks])).reshape(2, 2).max(axis=0)
    markings, bit_mm = list(scene.table.markings), side_mm / 6
    for place, marker in enumerate(ids):
        way, yaw_rad = directions(2 * np.pi * place / len(ids)), rng.uniform(0, 2 * np.pi)
        centre_mm, axes = way / np.abs(way).max() * (reach_mm + side_mm), directions(yaw_rad + np.array([0, np.pi / 2]))
        squares = [(centre_mm, 8 * bit_mm, _WHITE), (centre_mm, side_mm, _BLACK)]
        for row, column in np.argwhere(dictionary.generateImageMarker(marker, 6)):
            squares.append((centre_mm + bit_mm * np.array([column - 2.5, 2.5 - row]) @ axes, bit_mm, _WHITE))
        markings += [Marking(x, y, yaw_rad, (size, size), colour) for (x, y), size, colour in squares]
    return replace(scene, table=replace(scene.table, markings=tuple(markings)))


def with_hand(scene: Scene, x_mm: float, y_mm: float) -> Scene:
    """With a hand over this place, on an arm that reaches in along the table's y."""
    fingers = [shapely.LineString([(0.6 * x, 0), (1.2 * x, 95 - abs(x))]).buffer(9, 2) for x in (-33, -11, 11, 33)]
    outline = shapely.union_all([shapely.Point(0, 0).buffer(45, 4), shapely.box(-30, -300, 30, 0), *fingers])
    hand = Prism("hand", x_mm, y_mm, 0, outline, 25, Finish("matte", (215, 160, 135)), _HAND_ABOVE_MM)
    return replace(scene, blocks=(*scene.blocks, hand))


def walk(seed: int, seconds: float, turn_deg: float = 300, distance_mm: float = 620) -> Callable[[float], Pose]:
    """``table_T_camera`` at each time: round the table, up and down, with the tremor of a hand."""
    rng = np.random.default_rng([seed, 10])
    start_deg, phases, rates_hz = rng.uniform(0, 360), rng.uniform(0, 2 * np.pi, (3, 4)), rng.uniform(1, 4, (3, 4))

    def pose(time_s: float) -> Pose:
        share, tremor = time_s / seconds, np.sin(2 * np.pi * rates_hz * time_s + phases).mean(axis=1)
        aim_mm = 25 * directions(9 * share) + 5 * tremor[:2]
        tilt_deg, away_mm = 27 + 13 * np.sin(11 * share), distance_mm * (1 + 0.1 * np.cos(7 * share))
        return looking_at(tuple(aim_mm), away_mm, tilt_deg, start_deg + turn_deg * share, 4 * np.sin(5 * share))

    return pose


def photograph(scene: Scene, view: View, seed: int = 0) -> tuple[Rgb, list[Label]]:
    """An image and its true labels. A hand has none."""
    calibration = Calibration(camera=view.camera, camera_in_base=Xyzabc.from_pose(view.base_T_camera))
    camera = SimulatedCamera(calibration, lambda: np.eye(4), seed)
    camera.show(scene)
    return camera.grab(timeout_s=1), [label for label in camera.true_labels() if label.name != "hand"]


def film(
    scene_at: Callable[[float], Scene],
    pose_at: Callable[[float], Pose],
    lens: Intrinsics,
    frames: int,
    exposure_s: float = 1 / 60,
) -> Iterator[tuple[Rgb, list[Label]]]:
    """Each frame with its true labels. It is blurred as the table's image moves while the shutter is open."""
    for number in range(frames):
        time_s = number / FRAMES_A_SECOND
        image, labels = photograph(scene_at(time_s), View(lens, pose_at(time_s)), number)
        times_s = time_s + exposure_s * ((np.arange(_BLUR_STEPS) + 0.5) / _BLUR_STEPS - 0.5)
        to_pixels = [np.array(lens.matrix) @ np.linalg.inv(pose_at(each))[:3, [0, 1, 3]] for each in times_s]
        total = np.zeros(image.shape, np.float32)
        for each in to_pixels:
            warp = each @ np.linalg.inv(to_pixels[_BLUR_STEPS // 2])
            total += cv2.warpPerspective(image, warp, (lens.width, lens.height), borderMode=cv2.BORDER_REPLICATE)
        yield np.asarray(cv2.convertScaleAbs(total, alpha=1 / _BLUR_STEPS), np.uint8), labels


def write_video(path: Path, images: Iterable[Rgb], quarter_turns: int = 0) -> None:
    """As H.264. It is stored turned clockwise by ``quarter_turns``, with the flag that makes players turn it back."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with av.open(path, "w") as container:
        repeatable = {"threads": "1", "x264-params": "cpu-independent=1:mbtree=0"}  # or the bytes differ each time
        options = {"crf": "20", "preset": "veryfast", "g": "30"} | repeatable
        stream = container.add_stream("libx264", FRAMES_A_SECOND, options)
        stream.set_display_rotation(90 * quarter_turns)
        for number, image in enumerate(images):
            frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(np.rot90(image, -quarter_turns)), "rgb24")
            if not number:
                stream.codec_context.width, stream.codec_context.height = frame.width, frame.height
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
