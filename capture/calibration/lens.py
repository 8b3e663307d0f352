"""The lens, and each view's own pose, from the corners alone."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import cv2
import numpy as np
from scipy.spatial.transform import Rotation

from woodencube.capture.calibration.result import CalibrationError
from woodencube.geometry.arrays import Floats
from woodencube.geometry.calibration import Intrinsics
from woodencube.geometry.poses import Pose

_STRAY_MEDIANS = 6  # a corner whose error is this many times the median is a false one
_LEAST_STRAY_PX = 1.0  # but none that is nearer than this, however exact the others are
_FEWEST_FOR_LENS = 5  # views
_LEAST_GOOD_SHARE = 0.7  # of a view's corners; with fewer, the rest are not trusted either


@dataclass(frozen=True, eq=False)
class TargetView:
    """An image's corners. ``holder_T_mount`` leads from the frame that has the camera to that with the target."""

    name: str
    points_mm: Floats
    pixels: Floats
    holder_T_mount: Pose


def as_poses(vectors: Floats) -> Pose:
    """(..., 4, 4) from (..., 6): a rotation vector, then a translation."""
    poses = np.tile(np.eye(4), (*vectors.shape[:-1], 1, 1))
    poses[..., :3, :3], poses[..., :3, 3] = Rotation.from_rotvec(vectors[..., :3]).as_matrix(), vectors[..., 3:]
    return poses


def as_vectors(poses: Pose) -> Floats:
    turns = Rotation.from_matrix(poses[..., :3, :3], assume_valid=True)
    return np.concatenate([turns.as_rotvec(), poses[..., :3, 3]], axis=-1)


def rms(errors: Floats) -> float:
    """Of the lengths of the rows."""
    return float(np.sqrt(np.mean(np.sum(errors**2, axis=-1))))


@dataclass(frozen=True, eq=False)
class Lens:
    values: Floats
    """fx, fy, cx, cy, k1, k2, p1, p2, k3."""

    @classmethod
    def fit(cls, views: Sequence[TargetView], size: tuple[int, int]) -> Self:
        points = [view.points_mm.astype(np.float32) for view in views]
        pixels = [view.pixels.astype(np.float32) for view in views]
        try:
            _, matrix, distortion, _, _ = cv2.calibrateCamera(points, pixels, size, np.eye(3), np.zeros(5))
        except cv2.error as error:
            raise CalibrationError("These views do not determine the lens; tilt the target in them.") from error
        return cls(np.concatenate([matrix[[0, 1, 0, 1], [0, 1, 2, 2]], distortion.ravel()]))

    @property
    def matrix(self) -> Floats:
        fx, fy, cx, cy = self.values[:4]
        return np.array([[fx, 0, cx], [0, fy, cy], [0, 0, 1]])

    def intrinsics(self, width: int, height: int) -> Intrinsics:
        return Intrinsics(width=width, height=height, matrix=self.matrix.tolist(), distortion=self.values[4:].tolist())

    def locate(self, view: TargetView) -> Floats:
        """``camera_T_target`` as a vector, from this view alone."""
        _, turn, shift = cv2.solvePnP(view.points_mm, view.pixels, self.matrix, self.values[4:])
        return np.asarray([turn, shift], float).ravel()

    def own_poses(self, views: Sequence[TargetView]) -> Pose:
        """``camera_T_target`` of each view."""
        return as_poses(np.array([self.locate(view) for view in views]))

    def residuals(self, view: TargetView, camera_T_target: Floats) -> tuple[Floats, Floats]:
        """The errors (N, 2) in pixels, and their derivatives (2 N, 15) by the pose's vector and the lens."""
        pixels, jacobian = cv2.projectPoints(
            view.points_mm, camera_T_target[:3], camera_T_target[3:], self.matrix, self.values[4:]
        )
        return pixels.reshape(-1, 2) - view.pixels, np.asarray(jacobian, float)


def without_false_corners(views: Sequence[TargetView], size: tuple[int, int]) -> tuple[list[TargetView], list[str]]:
    """The views less their stray corners, and the names of those with too many to be a picture of the target.

    A misread view bends the lens, and so hides among the others. The lens that judges all is of the better half.
    """
    better = sorted(views, key=_bend)[: max(len(views) // 2, _FEWEST_FOR_LENS)]
    for _ in range(2):  # The second lens also has the good views that lie where the first one only guessed.
        lens = Lens.fit(better, size)
        distances = [np.linalg.norm(lens.residuals(view, lens.locate(view))[0], axis=1) for view in views]
        limit_px = max(_STRAY_MEDIANS * float(np.median(np.concatenate(distances))), _LEAST_STRAY_PX)
        good = [distance < limit_px for distance in distances]
        kept = [
            replace(view, points_mm=view.points_mm[its], pixels=view.pixels[its])
            for view, its in zip(views, good, strict=True)
            if its.mean() >= _LEAST_GOOD_SHARE
        ]
        better = kept or better
    return kept, [view.name for view, its in zip(views, good, strict=True) if its.mean() < _LEAST_GOOD_SHARE]


def _bend(view: TargetView) -> float:
    """How far the corners are from a cubic in their places on the target, which any lens at any tilt nearly gives."""
    x, y = (view.points_mm[:, :2] / np.abs(view.points_mm).max()).T
    design = np.column_stack([x**i * y**j for i in range(4) for j in range(4 - i)])
    misses = design @ np.linalg.lstsq(design, view.pixels)[0] - view.pixels
    return rms(misses) / rms(view.pixels - view.pixels.mean(axis=0))
