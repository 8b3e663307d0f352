"""Recording a dataset: planning the views that it still lacks, and storing each with its pose."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache, partial
from itertools import groupby
from pathlib import Path

import numpy as np

from woodencube.capture.arm.kinematics import solve
from woodencube.capture.cell import Cell
from woodencube.capture.devices import ArmError, Camera, CameraError, Exposure
from woodencube.capture.recording.driving import CapturedFrame, drive, grab
from woodencube.capture.recording.operator import Arrange, Operator, Refocus, Task
from woodencube.capture.recording.route import Stop, Trip, looking_down
from woodencube.capture.recording.storing import FrameStore, open_store
from woodencube.capture.recording.sweep import Place, Shot, shots_of
from woodencube.dataset.exchange.formats import dota
from woodencube.dataset.files import text_digest, write_atomic
from woodencube.dataset.folders import image_key, list_files
from woodencube.dataset.image_folders import IMAGE_SUFFIXES
from woodencube.dataset.labels import Label
from woodencube.dataset.scenes.recorded import Frame, Recording, SceneRecord
from woodencube.geometry.arrays import Floats, Rgb
from woodencube.geometry.calibration import Calibration
from woodencube.geometry.errors import WoodenCubeError
from woodencube.geometry.poses import Xyzabc

Calibrations = Mapping[str, Calibration]
"""By the name of the focus setting."""


@dataclass(frozen=True)
class Truth:
    """What only a simulation knows. ``world`` tells one simulated world from another."""

    world: str
    labels: Callable[[], list[Label]]


def record(
    cell: Cell, calibrations: Calibrations, camera: Camera, operator: Operator, out: Path, truth: Truth | None = None
) -> list[Frame]:
    """Bring a dataset up to the sweep's number of arrangements, and return the frames that were added."""
    with open_store(out, cell.sweep) as store:
        sink = _DatasetSink(cell, calibrations, store, truth)
        sink.settle_unfinished(operator)
        if trips := plan_run(cell, calibrations, store.scenes):
            _refuse_taken_names(out, trips)
            image = grab(camera, camera.configure(trips[0].stops[0].exposure))
            for name, calibration in calibrations.items():
                check_size(image, name, calibration)
            sink.last_trips = {trip.scene: trip for trip in trips}
            drive(cell, trips, camera, operator, sink)
    return store.added


def plan_run(cell: Cell, calibrations: Calibrations, scenes: Mapping[str, SceneRecord]) -> list[Trip]:
    """One trip for each scene and focus setting that has views left to take.

    For a setting with no calibration, the rough mount is used: enough to draw and check, not to record.
    """
    if cell.rig.camera_on != "flange":
        raise WoodenCubeError('A sweep moves the camera, so it needs [rig] camera_on = "flange".')

    @cache
    def joints(focus: str, place: Place) -> Floats:
        flange_T_camera = (
            calibrations[focus].base_T_camera(np.eye(4)) if focus in calibrations else cell.rig.camera.pose
        )
        try:
            return solve(looking_down(cell, place) @ np.linalg.inv(flange_T_camera), cell.rig.park_rad)
        except ArmError as error:
            raise ArmError(f"The view from {place} is refused. {error} Nothing moved.") from error

    distances_mm = {focus.name: cell.focus_distance_mm(focus) for focus in cell.focus}
    trips: list[Trip] = []
    for name in _scene_names(cell, scenes):
        for focus, group in groupby(_shots_left(cell, name, scenes.get(name)), key=lambda pair: pair[1].focus):
            tasks: list[Task] = []
            if not trips or trips[-1].focus != focus:
                tasks.append(Refocus(focus, distances_mm[focus], calibrated=True))
            if name not in scenes and not (trips and trips[-1].scene == name):
                tasks.append(Arrange(name, cell.limits.clearance_mm))
            stops = tuple(
                Stop(
                    image, joints(focus, shot.place), Exposure(shot.exposure_us, shot.gain_db, cell.sweep.white_balance)
                )
                for image, shot in group
            )
            trips.append(Trip(name, focus, tuple(tasks), stops))
    return trips


def check_size(image: Rgb, focus: str, calibration: Calibration) -> None:
    lens = calibration.camera
    if image.shape != (lens.height, lens.width, 3):
        raise CameraError(
            f"The camera gave a frame of {image.shape[1]} x {image.shape[0]}, but the calibration for "
            f'"{focus}" is of {lens.width} x {lens.height}. Restore the image size, or calibrate again.'
        )


def scene_number(name: str) -> int:
    return int(name.rpartition("_")[2])


class _DatasetSink:
    def __init__(self, cell: Cell, calibrations: Calibrations, store: FrameStore, truth: Truth | None) -> None:
        self._cell, self._calibrations, self._store, self._truth = cell, calibrations, store, truth
        self.last_trips: dict[str, Trip] = {}

    def settle_unfinished(self, operator: Operator) -> None:
        """Close each scene that cannot be carried on. One may go on only with its own sweep and its parts unmoved."""
        for name, scene in list(self._store.scenes.items()):
            if scene.recording and scene.recording.simulated != bool(self._truth):
                raise WoodenCubeError(
                    f"Simulated and real frames cannot share {self._store.root}; choose another --out."
                )
            if not _unfinished(scene):
                continue
            same_sweep = scene.recording == self._recording(name)
            if (same_sweep and not _shots_left(self._cell, name, scene)) or not operator.cubes_unmoved(name):
                self._store.finish(name)
            elif not same_sweep:
                raise WoodenCubeError(
                    f"{name} is unfinished, and was begun with other settings. Run again with those, "
                    + ("or choose another --out." if self._truth else 'or answer "moved" to close it.')
                )

    def keep(self, trip: Trip, stop: Stop, captured: CapturedFrame) -> None:
        calibration, first = self._calibrations[trip.focus], self._calibrations[self._cell.focus[0].name]
        check_size(captured.image, trip.focus, calibration)
        scene = self._store.scenes.get(trip.scene) or SceneRecord(
            **dict(first), cube_edge_mm=self._cell.sweep.cube_edge_mm, recording=self._recording(trip.scene), frames=[]
        )
        shared = all(getattr(scene, key) == value for key, value in calibration)
        frame = Frame(
            image=stop.image,
            flange_in_base=Xyzabc.from_pose(captured.state.base_T_flange),
            **vars(captured.exposure),
            aperture=self._cell.sweep.aperture,
            focus=trip.focus,
            calibration=None if shared else calibration,
        )
        write_truth = None
        if self._truth:
            path = self._store.root / "truth" / Path(stop.image).with_suffix(".txt")
            write_truth = partial(write_atomic, path, dota.format_labels(self._truth.labels()))
        self._store.add(trip.scene, scene, frame, captured.image, write_truth)

    def end_trip(self, trip: Trip) -> None:
        self._store.wait()
        if self.last_trips[trip.scene] is trip:
            self._store.finish(trip.scene)

    def _recording(self, name: str) -> Recording:
        shots = shots_of(self._cell.sweep, self._cell.focus, scene_number(name))
        return Recording(
            sweep=text_digest(repr((shots, self._truth and self._truth.world))), simulated=bool(self._truth)
        )


def _unfinished(scene: SceneRecord) -> bool:
    return scene.recording is not None and not scene.recording.finished


def _scene_names(cell: Cell, scenes: Mapping[str, SceneRecord]) -> list[str]:
    wanted = [f"scene_{number:04}" for number in range(1, cell.sweep.arrangements + 1)]
    return [name for name, scene in scenes.items() if _unfinished(scene)] + [n for n in wanted if n not in scenes]


def _shots_left(cell: Cell, name: str, scene: SceneRecord | None) -> list[tuple[str, Shot]]:
    done = {frame.image for frame in scene.frames} if scene else set()
    shots = enumerate(shots_of(cell.sweep, cell.focus, scene_number(name)), start=1)
    return [(image, shot) for number, shot in shots if (image := f"{name}_{number:03}.png") not in done]


def _refuse_taken_names(out: Path, trips: list[Trip]) -> None:
    """A new frame must neither replace an image nor inherit its labels."""
    planned = {image_key(stop.image) for trip in trips for stop in trip.stops}
    for folder, suffixes in (("images", IMAGE_SUFFIXES), ("labelTxt", {".txt"})):
        listing = list_files(out / folder, suffixes)
        if key := min(planned & {*listing.files, *listing.clashes}, default=None):
            path = listing.files.get(key) or listing.clashes[key][0]
            raise WoodenCubeError(f"{path} is in no scene file, and has the name of a planned view. Move it away.")
