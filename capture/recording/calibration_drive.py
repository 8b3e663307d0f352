"""Driving round the calibration target. The views are saved first, so that they can be solved again."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path

from woodencube.capture.arm.kinematics import solve
from woodencube.capture.arm.safety import check_path
from woodencube.capture.calibration import CalibrationFile, calibrate, calibration_poses
from woodencube.capture.calibration.result import protect_real
from woodencube.capture.cell import Cell
from woodencube.capture.devices import ArmError, Camera
from woodencube.capture.recording.driving import CapturedFrame, drive
from woodencube.capture.recording.operator import Operator, PlaceTarget, Refocus
from woodencube.capture.recording.route import Stop, Trip, looking_down
from woodencube.capture.recording.sweep import Focus, Place
from woodencube.dataset.files import write_atomic
from woodencube.dataset.images import read_image, write_image
from woodencube.geometry.arrays import Floats
from woodencube.geometry.errors import WoodenCubeError
from woodencube.geometry.poses import Pose, Xyzabc

SIMULATED_MARK = "# These views are simulated."
"""A line of their poses, so that solving them again gives a simulated calibration too."""
_TILT_SHARES = (1, 0.8, 0.6, 0.4, 0.2)  # of the planned tilt, tried in turn for a view that the arm cannot take


def focus_for(cell: Cell, out: Path) -> Focus:
    """The focus setting that names this file as its calibration, or the only one."""
    for focus in cell.focus:
        if len(cell.focus) == 1 or focus.calibration.resolve() == out.resolve():
            return focus
    choices = ", ".join(f'{focus.calibration} for "{focus.name}"' for focus in cell.focus)
    raise WoodenCubeError(f"A calibration belongs to one focus setting. Choose it with --out: {choices}.")


def target_guess(cell: Cell) -> Pose:
    """Where the target should be: in the middle of the table, or on the flange for a fixed camera."""
    if cell.calibrate.target_in_flange:
        return cell.calibrate.target_in_flange.pose
    return looking_down(cell, Place(cell.calibrate.thickness_mm, *cell.sweep.centre_mm, 0))


def plan_calibration(cell: Cell, focus: Focus) -> Trip:
    """A view that the arm cannot take, as on the table's far side, leans less until it can."""
    settings, sweep, distance_mm = cell.calibrate, cell.sweep, cell.focus_distance_mm(focus)
    guesses = target_guess(cell), cell.rig.camera.pose, distance_mm, cell.rig.camera_on
    rounds = [calibration_poses(*guesses, views=settings.views, tilt_deg=settings.tilt_deg * s) for s in _TILT_SHARES]
    stops = [
        Stop(f"view_{number:03}.png", _first_allowed(cell, poses), sweep.first_exposure)
        for number, poses in enumerate(zip(*rounds, strict=True), start=1)
    ]
    where = "fix the target to the flange"
    if cell.rig.camera_on == "flange":
        where = "lay the target flat round X {:g}, Y {:g}, with its rows along the image's".format(*sweep.centre_mm)
    tasks = (Refocus(focus.name, distance_mm, calibrated=False), PlaceTarget(where))
    return Trip("calibration", focus.name, tasks, tuple(stops))


def _first_allowed(cell: Cell, poses: Sequence[Pose]) -> Floats:
    """The last resort is left to the check of the whole route."""
    limits = cell.safe_limits()
    for pose in poses[:-1]:
        with suppress(ArmError):
            joints = solve(pose, cell.rig.park_rad)
            check_path([joints], limits)
            return joints
    try:
        return solve(poses[-1], cell.rig.park_rad)
    except ArmError as error:
        raise ArmError(f"A calibration view is refused. {error} Nothing moved.") from error


@dataclass
class Views:
    """A folder that ``cube-capture calibrate --images --poses`` reads."""

    folder: Path
    simulated: bool
    images: list[Path] = field(default_factory=list)
    poses: list[Pose] = field(default_factory=list)

    @classmethod
    def beside(cls, out: Path, *, simulated: bool) -> "Views":
        """A new folder for each drive, so that no earlier views are replaced."""
        folders = (out.with_name(f"{out.stem}-views-{number}") for number in count(1))
        return cls(next(folder for folder in folders if not folder.exists()), simulated)

    @property
    def poses_path(self) -> Path:
        return self.folder / "poses.txt"

    def keep(self, trip: Trip, stop: Stop, captured: CapturedFrame) -> None:
        self.images.append(self.folder / stop.image)
        self.poses.append(captured.state.base_T_flange)
        rows = (" ".join(f"{value:.6f}" for _, value in Xyzabc.from_pose(pose)) for pose in self.poses)
        write_atomic(self.poses_path, "\n".join([*[SIMULATED_MARK] * self.simulated, "X Y Z A B C", *rows, ""]))
        write_image(self.images[-1], captured.image)

    def end_trip(self, trip: Trip) -> None:
        pass


def take_views(cell: Cell, focus: Focus, camera: Camera, operator: Operator, out: Path) -> Views:
    if cell.arm.simulated:
        protect_real(out)
    views = Views.beside(out, simulated=cell.arm.simulated)
    drive(cell, [plan_calibration(cell, focus)], camera, operator, views)
    return views


def solve_views(cell: Cell, views: Views) -> CalibrationFile:
    names = [path.name for path in views.images]
    result = calibrate(
        map(read_image, views.images), views.poses, cell.target, cell.rig.camera_on, unit="mm", names=names
    )
    return result.model_copy(update={"simulated": views.simulated or None})
