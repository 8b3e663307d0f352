"""Posed images of a simulated scene with their truth, for tests and benchmarks. No arm and no socket is needed."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np

from woodencube.capture.simulation.camera import SimulatedCamera, true_calibration
from woodencube.capture.simulation.samples import loose_prompts
from woodencube.capture.simulation.scene import Scene
from woodencube.capture.simulation.viewpoints import fixed_error, random_error, sloping_table
from woodencube.dataset.exchange.formats import dota
from woodencube.dataset.files import write_atomic
from woodencube.dataset.images import write_image
from woodencube.dataset.labels import Label
from woodencube.dataset.scenes.recorded import Frame, SceneRecord
from woodencube.geometry.calibration import Calibration
from woodencube.geometry.camera import View
from woodencube.geometry.poses import Pose, Xyzabc


@dataclass(frozen=True, eq=False)
class Recorded:
    """What was written, and what is true. The dictionaries go by each image's stem."""

    record: SceneRecord
    calibration: Calibration
    """With the true mount."""
    base_T_table: Pose
    views: dict[str, View]
    """Where the camera truly stood, in the base frame."""
    truth: dict[str, list[Label]]


def write_recording(
    folder: Path,
    scene: Scene | Callable[[int], Scene],
    table_T_cameras: Sequence[Pose],
    *,
    name: str = "scene",
    seed: int = 0,
    scale: float = 0.5,
    suffix: Literal["jpg", "png"] = "jpg",
    table_origin_mm: tuple[float, float, float] = (0, 0, 0),
    slope_deg: float = 0,
    pose_noise_mm: float = 0,
    pose_noise_deg: float = 0,
    mount_error_mm: float = 0,
    mount_error_deg: float = 0,
    state_board_z: bool = False,
    cube_edge_mm: float | None = None,
) -> Recorded:
    """Write ``images/<name>_NN``, ``truth/``, ``prompts/`` and ``scenes/<name>.json``. Scenes can share a folder.

    ``scene`` may be a function of the view's number, for parts that move. ``scale`` resizes the 2448 x 2048 image.
    The table's origin lies at ``table_origin_mm`` in the base frame, and the table slopes there by ``slope_deg``.
    The errors are only in the scene file: each flange pose is off by noise with these standard deviations on each
    axis, and the mount by exactly this length and angle. ``seed`` chooses their directions, and the sensor's noise.
    ``state_board_z`` gives the origin's height as ``board_z_mm``, and ``cube_edge_mm`` is stated as it is given.
    """
    slope_rng, mount_rng, pose_rng, prompt_rng = np.random.default_rng([seed, 8]).spawn(4)
    true = true_calibration(scale).model_copy(update={"board_z_mm": table_origin_mm[2]})
    flange_T_camera, base_T_flange = true.base_T_camera(np.eye(4)), np.eye(4)
    camera = SimulatedCamera(true, lambda: base_T_flange, seed)
    camera.base_T_table = base_T_table = sloping_table(table_origin_mm, slope_deg, slope_rng)
    frames, views, truth = [], {}, {}
    digits = max(2, len(str(len(table_T_cameras) - 1)))
    for number, table_T_camera in enumerate(table_T_cameras):
        stem, shown = f"{name}_{number:0{digits}}", scene if isinstance(scene, Scene) else scene(number)
        views[stem] = View(true.camera, base_T_table @ table_T_camera)
        base_T_flange[:] = views[stem].base_T_camera @ np.linalg.inv(flange_T_camera)
        camera.show(shown)
        write_image(folder / "images" / f"{stem}.{suffix}", camera.grab(timeout_s=1))
        truth[stem] = camera.true_labels()
        boxes = loose_prompts(shown, View(true.camera, table_T_camera), prompt_rng)
        prompts = [box for box, label in zip(boxes, truth[stem], strict=True) if not label.difficulty]
        write_atomic(folder / "truth" / f"{stem}.txt", dota.format_labels(truth[stem]))
        write_atomic(folder / "prompts" / f"{stem}.txt", dota.format_labels(prompts))
        stated = base_T_flange @ random_error(pose_noise_mm, pose_noise_deg, pose_rng)
        frames.append(Frame(image=f"{stem}.{suffix}", flange_in_base=Xyzabc.from_pose(stated)))
    record = SceneRecord(
        camera=true.camera,
        camera_in_flange=Xyzabc.from_pose(flange_T_camera @ fixed_error(mount_error_mm, mount_error_deg, mount_rng)),
        board_z_mm=true.board_z_mm if state_board_z else None,
        cube_edge_mm=cube_edge_mm,
        frames=frames,
    )
    record.save(folder / "scenes" / f"{name}.json")
    return Recorded(record, true, base_T_table, views, truth)
