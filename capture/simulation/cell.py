"""A whole simulated cell: the real arm driver on loopback, a rendering camera, and an operator who never waits."""

import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal, TypeVar

import numpy as np

from woodencube.capture.arm.kinematics import forward, solve
from woodencube.capture.arm.safety import Limits
from woodencube.capture.calibration import CalibrationFile, Target
from woodencube.capture.cell import Cell, Rig, load_calibration, load_cell
from woodencube.capture.recording.calibration_drive import target_guess
from woodencube.capture.recording.operator import Arrange, Refocus, Task
from woodencube.capture.recording.recorder import Truth, record, scene_number
from woodencube.capture.recording.route import looking_down
from woodencube.capture.recording.sweep import Focus, Place, Sweep
from woodencube.capture.simulation.boards import CUBE_MM, MIXED_KINDS
from woodencube.capture.simulation.camera import SimulatedCamera, true_calibration
from woodencube.capture.simulation.catalogue import CATALOGUE, mixed_scene
from woodencube.capture.simulation.controller import SimulatedController
from woodencube.capture.simulation.parts import Table
from woodencube.capture.simulation.scene import Scene, random_scene
from woodencube.capture.simulation.viewpoints import fixed_error, random_error, sloping_table
from woodencube.dataset.scenes.recorded import Frame
from woodencube.geometry.calibration import Calibration
from woodencube.geometry.errors import WoodenCubeError
from woodencube.geometry.poses import Pose, Xyzabc, twist_pose

T = TypeVar("T")
Progress = Callable[[Sequence[Any], str], Iterator[Any]]

_HOME_DEG, _OVER_TABLE_DEG = (0, -90, 90, 0, 0, 0), (0, -76, 84, 0, 82, 0)
_TARGET_SLIP = Xyzabc(X=4, Y=-6, Z=0, A=3, B=0, C=0)
_CENTRE_MM = (500, 0)
_CYCLE_MS: Literal[4, 12] = 4
_PLAIN_TABLE = (150, 155, 150)
_NOISE_DEG_PER_MM, _MOUNT_DEG_PER_MM = 0.15, 0.1  # as on real arms: 1 mm goes with 0.15°, and 10 mm with 1°


@dataclass(frozen=True)
class Conditions:
    """How a simulated cell differs from cubes on a level wooden table, seen from above by an exact arm."""

    parts: int | None = None
    """This many parts of six kinds, in place of cubes."""
    plain_table: bool = False
    tilt_deg: float = 0
    """The views lean by up to this, to either side."""
    slope_deg: float = 0
    pose_noise_mm: float = 0
    """The standard deviation, on each axis, between where the flange is and where the arm says it is."""
    mount_error_mm: float = 0
    """How far the camera is from where the calibration puts it."""


@dataclass
class SimulatedCell:
    """Also the cell's :class:`~woodencube.capture.recording.operator.Operator`."""

    cell: Cell
    controller: SimulatedController
    camera: SimulatedCamera
    scale: float
    seed: int
    progress: Progress
    cubes: int | None = None
    """How many stand on the table, with the kinds in equal numbers. By default nine, of any kinds."""
    measured: Calibration | None = None
    """What the software believes of the camera, at its full size. By default it knows the truth."""
    conditions: Conditions = Conditions()

    @property
    def calibrations(self) -> dict[str, Calibration]:
        return dict.fromkeys((focus.name for focus in self.cell.focus), self.calibration)

    @property
    def calibration(self) -> Calibration:
        believed = self.camera.calibration
        if self.measured:
            believed = self.measured.model_copy(update={"camera": self.measured.camera.scaled(self.scale)})
        if self.measured and not believed.camera_in_flange:
            raise WoodenCubeError("That calibration is of a fixed camera. Make one with cube-capture calibrate --sim.")
        if believed.camera_in_flange and (error_mm := self.conditions.mount_error_mm):
            error = fixed_error(error_mm, error_mm * _MOUNT_DEG_PER_MM, np.random.default_rng([self.seed, 9]))
            mount = Xyzabc.from_pose(believed.camera_in_flange.pose @ error)
            believed = believed.model_copy(update={"camera_in_flange": mount})
        return believed.model_copy(update={"board_z_mm": None}) if self.conditions.slope_deg else believed

    @property
    def base_T_table(self) -> Pose:
        """Where the table truly is."""
        level = twist_pose(np.array([0, 0, self.camera.calibration.board_z_mm or 0, 0, 0, 0]))
        return level if self.camera.base_T_table is None else self.camera.base_T_table

    def record(self, out: Path) -> list[Frame]:
        """Record, and write the true labels to ``truth/``."""
        stock = f", {self.cubes} cubes" if self.cubes else ""
        stock += f", {self.conditions}" if self.conditions != Conditions() else ""
        truth = Truth(repr((self.seed, self.camera.calibration)) + stock, self.camera.true_labels)
        return record(self.cell, self.calibrations, self.camera, self, out, truth)

    def looking_pose(self, focus: Focus) -> Pose:
        """The flange when the camera is over the middle of the table, as high as a focus setting allows."""
        if not (mount := self.calibration.camera_in_flange):
            return forward(self.cell.rig.park_rad)
        place = Place(max(focus.heights_mm), *self.cell.sweep.centre_mm, 0)
        return looking_down(self.cell, place) @ np.linalg.inv(mount.pose)

    def allow_motion(self, what: str) -> None:
        pass

    def do(self, task: Task, blur_px: Callable[[], float]) -> None:
        if isinstance(task, Arrange):
            self.arrange(task.scene)
        elif isinstance(task, Refocus):
            self.camera.focus_mm = task.distance_mm
        elif self.cell.rig.camera_on == "flange":
            self.camera.show_target(self.cell.target, target_guess(self.cell) @ _TARGET_SLIP.pose)
        else:
            self.camera.show_target(self.cell.target, None, target_guess(self.cell) @ _TARGET_SLIP.pose)

    def cubes_unmoved(self, scene: str) -> bool:
        self.arrange(scene)
        return True

    def tell(self, text: str) -> None:
        pass

    def watch(self, items: Sequence[T], title: str) -> Iterator[T]:
        return self.progress(items, title)

    def arrange(self, scene: str) -> None:
        self.camera.show(self.scene(scene))

    def scene(self, scene: str) -> Scene:
        """The arrangement of a recorded scene, by its name."""
        seed = int(np.random.SeedSequence([self.seed, scene_number(scene)]).generate_state(1)[0])
        centre_mm = self.cell.sweep.centre_mm
        if self.conditions.parts:
            laid = mixed_scene(seed, self.conditions.parts, MIXED_KINDS, centre_mm=centre_mm)
        else:
            count = self.cubes or 9
            half_mm, sizes_mm = max(150, 36 * count**0.5), ((self.cell.sweep.cube_edge_mm or CUBE_MM,) * 3,)
            laid = random_scene(seed, count, (half_mm, half_mm), sizes_mm, centre_mm=centre_mm, even=bool(self.cubes))
        return replace(laid, table=Table(_PLAIN_TABLE)) if self.conditions.plain_table else laid


@contextmanager
def simulated_cell(
    scale: float = 1,
    seed: int = 0,
    *,
    protocol: Literal["eki", "rsi"] = "eki",
    speedup: float = 100,
    over_cubes: bool = False,
    cubes: int | None = None,
    calibration: Path | None = None,
    cell_file: Path | None = None,
    conditions: Conditions | None = None,
    progress: Progress = lambda items, title: iter(items),
) -> Iterator[SimulatedCell]:
    """``scale`` resizes the images and keeps the view. ``seed`` chooses the arrangements and the wood.

    With ``over_cubes``, the arm starts looking down at the first arrangement. ``calibration`` is a file to use
    in place of the true one. ``cell_file`` is a real cell to rehearse: all of it holds but its addresses, and the
    camera is as its last calibration says, or else as its [rig] does.
    """
    measured = CalibrationFile.load(calibration).calibration if calibration else None
    conditions = conditions or Conditions()
    tallest_mm = max(CATALOGUE[kind].height_mm for kind in MIXED_KINDS) if conditions.parts else None
    start_rad = np.radians(_OVER_TABLE_DEG if over_cubes else _HOME_DEG)
    own, cycle_ms = load_cell(cell_file) if cell_file else None, _CYCLE_MS
    if own:
        protocol, cycle_ms, start_rad = own.arm.protocol, own.arm.cycle_ms, own.rig.park_rad
    with SimulatedController(start_rad, protocol=protocol, speedup=speedup, cycle_ms=cycle_ms) as controller:
        cell = Cell(
            arm=controller.arm_config,
            limits=Limits(board_z_mm=0),
            rig=Rig(camera=Xyzabc(X=55, Y=0, Z=80, A=90, B=0, C=0)),
            target=Target(columns=13, rows=11, square_mm=30, marker_mm=20, dictionary="DICT_4X4_100"),
            sweep=Sweep(
                centre_mm=_CENTRE_MM,
                offsets_mm=tuple((x, y) for x in (-35, 0, 35) for y in (-35, 0, 35)),
                yaws_deg=(-45, -20, 0, 20, 45),
                tilts_deg=tuple(sorted({conditions.tilt_deg * share for share in (0, -1, -0.5, 0.5, 1)})),
                exposures_us=(6000, 4000, 8000),
                gains_db=(0, 2),
                aperture=4,
                cube_edge_mm=None if conditions.parts else 50,
                tallest_part_mm=tallest_mm,
                arrangements=2,
                views=6,
            ),
            focus=(
                Focus(name="near", heights_mm=(580, 620), calibration=Path("near.json")),
                Focus(name="far", heights_mm=(680, 720), calibration=Path("far.json")),
            ),
        )
        true, noise_mm = true_calibration(scale), conditions.pose_noise_mm
        if own:
            addresses = {"controller_ip", "pc_ip", "port", "connect_timeout_s", "settle_s", "late_limit_ms"}
            arm = own.arm.model_copy(update={key: getattr(controller.arm_config, key) for key in addresses})
            cell, true = own.model_copy(update={"arm": arm}), _camera_of(own, scale)
        camera = SimulatedCamera(true, lambda: _truly(controller.base_T_flange, noise_mm, seed), seed)
        if conditions.slope_deg:
            centre_mm, rng = cell.sweep.centre_mm, np.random.default_rng([seed, 10])
            base_T_table = sloping_table((*centre_mm, true.board_z_mm or 0), conditions.slope_deg, rng)
            base_T_table[:3, 3] -= base_T_table[:3, :2] @ centre_mm  # The sweep's centre stays where it is.
            camera.base_T_table = base_T_table
        world = SimulatedCell(cell, controller, camera, scale, seed, progress, cubes, measured, conditions)
        if over_cubes:
            world.arrange("scene_1")
            if own:
                controller.joints_rad = solve(world.looking_pose(own.focus[-1]), own.rig.park_rad)
        yield world


def _camera_of(cell: Cell, scale: float) -> Calibration:
    """A real cell's camera and table, as well as they are known. An earlier rehearsal's calibration tells nothing."""
    calibrated = [e for e in cell.focus if e.calibration.exists() and not CalibrationFile.load(e.calibration).simulated]
    mount = {f"camera_in_{cell.rig.camera_on}": cell.rig.camera}
    rough = Calibration.model_validate({"camera": true_calibration().camera, **mount})
    known = load_calibration(cell, calibrated[-1]) if calibrated else rough
    return known.model_copy(update={"camera": known.camera.scaled(scale), "board_z_mm": cell.table_z_mm()})


def _truly(base_T_flange: Pose, noise_mm: float, seed: int) -> Pose:
    """Where the flange is when the arm reports a pose. Like a real arm, it errs alike each time that it is there."""
    if not noise_mm:
        return base_T_flange
    rng = np.random.default_rng([seed, zlib.crc32(np.rint(base_T_flange * 10).astype(np.int64).tobytes())])
    return base_T_flange @ random_error(noise_mm, noise_mm * _NOISE_DEG_PER_MM, rng)
