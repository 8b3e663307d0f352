"""The rules that hold over either protocol: check every answer, stop at the first doubt, and stay stopped."""

import time
from collections.abc import Iterator
from contextlib import closing, contextmanager

import numpy as np

from woodencube.capture.arm.config import ArmConfig
from woodencube.capture.arm.kinematics import AXES, forward, joint_fault, pose_difference
from woodencube.capture.arm.kuka.eki import EkiLink
from woodencube.capture.arm.kuka.rsi import RsiLink
from woodencube.capture.arm.link import Link
from woodencube.capture.devices import Arm, ArmError, ArmState
from woodencube.geometry.arrays import Floats


@contextmanager
def open_arm(config: ArmConfig) -> Iterator[Arm]:
    """Connect without moving. However the block ends, the arm is told to stop."""
    link: Link = EkiLink(config) if config.protocol == "eki" else RsiLink(config)
    with closing(link):
        arm = CheckedArm(link, config)
        try:
            arm.state(timeout_s=config.connect_wait_s)
            yield arm
        finally:
            arm.stop()


class CheckedArm:
    """After a fault or a stop it refuses to move; only a new connection starts afresh."""

    def __init__(self, link: Link, config: ArmConfig) -> None:
        self._link = link
        self._config = config
        self._last_seen_rad: Floats | None = None
        self._stopped = False

    def state(self, *, timeout_s: float) -> ArmState:
        with self._stopping_on_fault():
            state = self._link.state(timeout_s=timeout_s)
            self._check_flange(
                state,
                state.joints_rad,
                "where a KR6 R900 sixx with these axes has it. "
                "Check the robot's model, and that $TOOL, $BASE and $ROBROOT are zero",
            )
            self._last_seen_rad = state.joints_rad
            return state

    def move_to(self, joints_rad: Floats, *, timeout_s: float) -> ArmState:
        if self._stopped:
            raise ArmError("The arm was stopped and takes no more moves. Check the cell, then start again.")
        with self._stopping_on_fault():
            if fault := joint_fault(joints_rad):
                raise ArmError(f"The move was refused: {fault}.")
            if self._last_seen_rad is not None:
                # A path was checked from where the arm was last seen, and says nothing about any other start.
                start = self._link.state(timeout_s=timeout_s)
                self._check_joints(start, self._last_seen_rad, "where it was last seen: something else moved the arm")
            state = self._link.move_to(joints_rad, timeout_s=timeout_s)
            if self._config.settle_s:
                time.sleep(self._config.settle_s)
                state = self._link.state(timeout_s=timeout_s)
            self._check_joints(state, joints_rad, "the commanded angle. Look for a message on the pendant")
            self._check_flange(state, joints_rad, "the commanded pose. Check $TOOL and $BASE")
            self._last_seen_rad = state.joints_rad
            return state

    def stop(self) -> None:
        self._stopped = True
        self._link.stop()

    @contextmanager
    def _stopping_on_fault(self) -> Iterator[None]:
        try:
            yield
        except BaseException:
            self._stopped = True
            self._link.close()
            raise

    def _check_joints(self, state: ArmState, expected_rad: Floats, expectation: str) -> None:
        error_deg = np.degrees(np.abs(state.joints_rad - expected_rad))
        if error_deg.max() > self._config.joint_tolerance_deg:
            raise ArmError(f"{AXES[error_deg.argmax()]} is {error_deg.max():.2f}° from {expectation}.")

    def _check_flange(self, state: ArmState, expected_rad: Floats, expectation: str) -> None:
        error_mm, error_rad = pose_difference(state.base_T_flange, forward(expected_rad))
        error_deg = np.degrees(error_rad)
        if error_mm > self._config.position_tolerance_mm or error_deg > self._config.rotation_tolerance_deg:
            raise ArmError(f"The flange is {error_mm:.1f} mm and {error_deg:.2f}° from {expectation}.")
