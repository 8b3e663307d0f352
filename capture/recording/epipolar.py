"""How well poses explain what pairs of images have in common."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import combinations
from typing import Self

import cv2
import numpy as np

from woodencube.capture.handheld.features import Features
from woodencube.geometry.arrays import Floats, Ints
from woodencube.geometry.calibration import Intrinsics
from woodencube.geometry.camera import pixels_to_slopes
from woodencube.geometry.poses import Pose

_INLIER_RAD = 0.002  # about two pixels of the copy that is searched
_FEWEST_INLIERS = 15  # in a pair: three times the five that any essential matrix fits
_MOST_PER_PAIR = 50  # so that one well-textured pair does not outvote the others


@dataclass(frozen=True, eq=False)
class Matches:
    """M points that two views show: ``views`` is (M, 2), and ``rays`` (M, 2, 3) are unit vectors of their cameras."""

    views: Ints
    rays: Floats

    @classmethod
    def between(cls, features: Mapping[int, Features], camera: Intrinsics) -> Self:
        """From each view's features, by its number. The poses play no part in it."""
        views = [np.empty((0, 2), int)]
        slopes: list[Floats] = [np.empty((0, 2, 2))]
        seen = {
            view: pixels_to_slopes(e.px + 0.5, camera) for view, e in features.items() if len(e.px) >= _FEWEST_INLIERS
        }
        for one, other in combinations(seen, 2):
            if len(pairs := features[one].alike(features[other])) < _FEWEST_INLIERS:
                continue
            points = seen[one][pairs[:, 0]], seen[other][pairs[:, 1]]
            _, inliers = cv2.findEssentialMat(*points, np.eye(3), cv2.USAC_DEFAULT, 0.999, _INLIER_RAD)
            if inliers is not None and len(kept := np.flatnonzero(inliers)) >= _FEWEST_INLIERS:
                kept = kept[:: -(-len(kept) // _MOST_PER_PAIR)]
                views.append(np.tile([one, other], (len(kept), 1)))
                slopes.append(np.stack(points, axis=1)[kept])
        rays = np.pad(np.concatenate(slopes), ((0, 0), (0, 0), (0, 1)), constant_values=1)
        return cls(np.concatenate(views), rays / np.linalg.norm(rays, axis=2, keepdims=True))

    def errors_rad(self, base_T_cameras: Pose) -> Floats:
        """(M,): how far each pair of rays must turn, to meet in front of both cameras."""
        poses = base_T_cameras[self.views]
        rays = (poses[..., :3, :3] @ self.rays[..., None])[..., 0]
        baseline = poses[:, 1, :3, 3] - poses[:, 0, :3, 3]
        baseline /= np.maximum(np.linalg.norm(baseline, axis=1, keepdims=True), 1e-9)
        along = (rays * baseline[:, None]).sum(axis=2)
        across = rays - along[..., None] * baseline[:, None]
        polar = np.arctan2(np.linalg.norm(across, axis=2), along)
        twist = np.arctan2(
            np.linalg.norm(np.cross(across[:, 0], across[:, 1]), axis=1), (across[:, 0] * across[:, 1]).sum(axis=1)
        )
        return np.asarray(np.hypot(twist * np.sin(polar).min(axis=1), np.maximum(polar[:, 0] - polar[:, 1], 0)))
