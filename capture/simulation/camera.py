"""The simulated cell's camera."""

from collections.abc import Callable
from dataclasses import asdict, replace

import numpy as np

from woodencube.capture.calibration.target import Target
from woodencube.capture.devices import CameraError, Exposure
from woodencube.capture.simulation.render import paint_target, render_scene
from woodencube.capture.simulation.scene import Scene
from woodencube.capture.simulation.sensor import NOMINAL_EXPOSURE_US, encode, read_out
from woodencube.capture.simulation.truth import true_labels
from woodencube.dataset.labels import Label
from woodencube.geometry.arrays import Floats, Rgb
from woodencube.geometry.calibration import Calibration, Intrinsics
from woodencube.geometry.camera import View
from woodencube.geometry.poses import Pose, Xyzabc


def true_calibration(scale: float = 1.0) -> Calibration:
    """A 2448 x 2048 sensor behind a 12 mm lens, on the flange. ``scale`` resizes the image and keeps the view."""
    matrix = ((12 / 0.00345, 0, 1217.1), (0, 12 / 0.00345, 1032.4), (0, 0, 1))
    lens = Intrinsics(width=2448, height=2048, matrix=matrix, distortion=(-0.09, 0.12, 0.0003, -0.0002, 0))
    return Calibration(
        camera=lens.scaled(scale),
        camera_in_flange=Xyzabc(X=60, Y=3.5, Z=85, A=90.7, B=-0.5, C=0.9),
        board_z_mm=0,
    )


class SimulatedCamera:
    """A :class:`~woodencube.capture.devices.Camera` that renders what it would see from where the arm is.

    ``flange`` gives ``base_T_flange``, and is asked once a frame. ``focus_mm`` is the distance that is
    sharp, or None for all of them. It and ``calibration`` may be set between frames. So may ``base_T_table``, which
    places a table that slopes. By default the table is level, at the calibration's ``board_z_mm``.
    """

    def __init__(self, calibration: Calibration, flange: Callable[[], Pose], seed: int = 0) -> None:
        self.calibration = calibration
        self.focus_mm: float | None = None
        self.base_T_table: Pose | None = None
        self._flange = flange
        self._rng = np.random.default_rng([seed, 4])
        self._exposure = Exposure(NOMINAL_EXPOSURE_US, 0.0, (1.0, 1.0, 1.0))
        self._scene = Scene((), seed)
        self._target: tuple[Target, Callable[[Pose], Pose]] | None = None
        self._lit: tuple[object, Floats] | None = None
        self._seen: tuple[Scene, View] | None = None

    def show(self, scene: Scene) -> None:
        """Put these parts on the table, and take any target away."""
        self._scene, self._target, self._lit = scene, None, None

    def show_target(self, target: Target, base_T_target: Pose | None, flange_T_target: Pose | None = None) -> None:
        """Clear the table, and fix a calibration target either in the cell or to the flange."""
        if base_T_target is not None and flange_T_target is None:
            self._target = target, lambda _: base_T_target
        elif flange_T_target is not None and base_T_target is None:
            self._target = target, lambda base_T_flange: base_T_flange @ flange_T_target
        else:
            raise ValueError("give either base_T_target or flange_T_target")
        self._scene, self._lit = replace(self._scene, blocks=()), None

    def configure(self, exposure: Exposure) -> Exposure:
        """Apply the settings, within the ranges of the MV-CS050-10UC."""
        for name, values, low, high in (
            ("exposure_us", exposure.exposure_us, 15, 10_000_000),
            ("gain_db", exposure.gain_db, 0, 24),
            ("white_balance", exposure.white_balance, 0, 16),
        ):
            if values is not None and not (low <= np.min(values) and np.max(values) <= high):
                raise CameraError(f"{name} is {values}, but the simulated camera takes {low} to {high}")
        changes = {name: value for name, value in asdict(exposure).items() if value is not None}
        self._exposure = replace(self._exposure, **changes)
        return self._exposure

    def grab(self, *, timeout_s: float) -> Rgb:
        """Render one frame. Nothing is waited for, so the deadline never passes."""
        if self.focus_mm is not None and not self.focus_mm > 0:
            raise CameraError(f"focus_mm is {self.focus_mm}; give a distance above 0, or None")
        base_T_flange = np.array(self._flange(), float)
        view = View(self.calibration.camera, self.calibration.base_T_camera(base_T_flange))
        on_table = View(view.camera, view.base_T_camera.copy())
        if self.base_T_table is None:
            on_table.base_T_camera[2, 3] -= self.calibration.board_z_mm or 0
        else:
            on_table.base_T_camera[:] = np.linalg.inv(self.base_T_table) @ view.base_T_camera
        # Frames that differ only in exposure share their light.
        key = (base_T_flange.tobytes(), on_table.base_T_camera.tobytes(), view.camera, self.focus_mm)
        if self._lit is None or self._lit[0] != key:
            self._lit = None
            light = render_scene(self._scene, on_table, self.focus_mm)
            if self._target:
                target, place = self._target
                paint_target(light, target, place(base_T_flange), view, self.focus_mm)
            self._lit = key, encode(light)
        self._seen = self._scene, on_table
        return read_out(self._lit[1], **asdict(self._exposure), rng=self._rng)

    def true_labels(self) -> list[Label]:
        """The top faces in the last frame grabbed."""
        if self._seen is None:
            raise CameraError("no frame has been grabbed yet, so there are no labels")
        return true_labels(*self._seen)
