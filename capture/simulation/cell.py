"""A whole simulated cell: the real arm driver on loopback, a rendering camera, and an operator who never waits."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, TypeVar

import numpy as np

from woodencube.capture.arm.safety import Limits
from woodencube.capture.calibration import CalibrationFile, Target
from woodencube.capture.calibration_drive import target_guess
from woodencube.capture.cell import Cell, Rig
from woodencube.capture.operator import Arrange, Refocus, Task
from woodencube.capture.recorder import Truth, record, scene_number
from woodencube.capture.simulation.camera import SimulatedCamera, true_calibration
from woodencube.capture.simulation.controller import SimulatedController
from woodencube.capture.simulation.scene import Scene, random_scene
from woodencube.capture.sweep import Focus, Sweep
from woodencube.dataset.scenes import Frame
from woodencube.geometry.calibration import Calibration
from woodencube.geometry.errors import WoodenCubeError
from woodencube.geometry.poses import Xyzabc

T = TypeVar("T")
Progress = Callable[[Sequence[Any], str], Iterator[Any]]

_HOME_DEG, _OVER_BOARD_DEG = (0, -90, 90, 0, 0, 0), (0, -76, 84, 0, 82, 0)
_TARGET_SLIP = Xyzabc(X=4, Y=-6, Z=0, A=3, B=0, C=0)


@dataclass
class SimulatedCell:
    """Also the cell's :class:`~woodencube.capture.operator.Operator`."""

    cell: Cell
    controller: SimulatedController
    camera: SimulatedCamera
    scale: float
    seed: int
    progress: Progress
    cubes: int | None = None
    """How many stand on the board, with the kinds in equal numbers. By default nine, of any kinds."""
    measured: Calibration | None = None
    """What the software believes of the camera, at its full size. By default it knows the truth."""

    @property
    def calibrations(self) -> dict[str, Calibration]:
        return dict.fromkeys((focus.name for focus in self.cell.focus), self.calibration)

    @property
    def calibration(self) -> Calibration:
        if not self.measured:
            return self.camera.calibration
        if not self.measured.camera_in_flange:
            raise WoodenCubeError("That calibration is of a fixed camera. Make one with cube-capture calibrate --sim.")
        lens = self.measured.camera.scaled(self.scale)
        return self.measured.model_copy(update={"camera": lens})

    def record(self, out: Path) -> list[Frame]:
        """Record, and write the true labels to ``truth/``."""
        stock = f", {self.cubes} cubes" if self.cubes else ""
        truth = Truth(repr((self.seed, self.camera.calibration)) + stock, self.camera.true_labels)
        return record(self.cell, self.calibrations, self.camera, self, out, truth)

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
        count = self.cubes or 9
        half_mm = max(150, 36 * count**0.5)
        return random_scene(seed, count, (half_mm, half_mm), centre_mm=self.cell.sweep.centre_mm, even=bool(self.cubes))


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
    progress: Progress = lambda items, title: iter(items),
) -> Iterator[SimulatedCell]:
    """``scale`` resizes the images and keeps the view. ``seed`` chooses the arrangements and the wood.

    With ``over_cubes``, the arm starts looking down at the first arrangement. ``calibration`` is a file to use
    in place of the true one.
    """
    measured = CalibrationFile.load(calibration).calibration if calibration else None
    start_rad = np.radians(_OVER_BOARD_DEG if over_cubes else _HOME_DEG)
    with SimulatedController(start_rad, protocol=protocol, speedup=speedup) as controller:
        cell = Cell(
            arm=controller.arm_config,
            limits=Limits(board_z_mm=0),
            rig=Rig(camera=Xyzabc(X=55, Y=0, Z=80, A=90, B=0, C=0)),
            target=Target(columns=13, rows=11, square_mm=30, marker_mm=20, dictionary="DICT_4X4_100"),
            sweep=Sweep(
                centre_mm=(500, 0),
                offsets_mm=tuple((x, y) for x in (-35, 0, 35) for y in (-35, 0, 35)),
                yaws_deg=(-45, -20, 0, 20, 45),
                exposures_us=(6000, 4000, 8000),
                gains_db=(0, 2),
                aperture=4,
                cube_edge_mm=50,
                arrangements=2,
                views=6,
            ),
            focus=(
                Focus(name="near", heights_mm=(580, 620), calibration=Path("near.json")),
                Focus(name="far", heights_mm=(680, 720), calibration=Path("far.json")),
            ),
        )
        camera = SimulatedCamera(true_calibration(scale), lambda: controller.base_T_flange, seed)
        world = SimulatedCell(cell, controller, camera, scale, seed, progress, cubes, measured)
        if over_cubes:
            world.arrange("scene_1")
        yield world
