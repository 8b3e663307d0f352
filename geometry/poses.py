"""Rigid poses: 4 x 4 matrices in millimetres inside, KUKA's XYZABC in files."""

from typing import Self

import numpy as np
from pydantic import BaseModel, FiniteFloat

from woodencube.geometry.arrays import Floats

Pose = Floats
"""``a_T_b`` maps points from frame b into frame a."""


class Xyzabc(BaseModel, frozen=True, extra="forbid"):
    """Millimetres and degrees, with the rotation Rz(A) Ry(B) Rx(C)."""

    X: FiniteFloat
    Y: FiniteFloat
    Z: FiniteFloat
    A: FiniteFloat
    B: FiniteFloat
    C: FiniteFloat

    @classmethod
    def from_pose(cls, pose: Pose) -> Self:
        from scipy.spatial.transform import Rotation  # a quarter of a second, which few commands need

        a, b, c = Rotation.from_matrix(pose[:3, :3]).as_euler("ZYX", degrees=True, suppress_warnings=True)
        return cls(X=pose[0, 3], Y=pose[1, 3], Z=pose[2, 3], A=a, B=b, C=c)

    @property
    def pose(self) -> Pose:
        from scipy.spatial.transform import Rotation

        pose = np.eye(4)
        pose[:3, :3] = Rotation.from_euler("ZYX", [self.A, self.B, self.C], degrees=True).as_matrix()
        pose[:3, 3] = self.X, self.Y, self.Z
        return pose


def twist_pose(twist: Floats) -> Pose:
    """The pose of six numbers: a shift in millimetres, then a rotation vector in radians."""
    from scipy.spatial.transform import Rotation

    pose = np.eye(4)
    pose[:3, :3], pose[:3, 3] = Rotation.from_rotvec(twist[3:]).as_matrix(), twist[:3]
    return pose
