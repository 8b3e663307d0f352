"""Points that several views show: features of the texture, or the middles of silhouettes."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import cv2
import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from woodencube.cs_sam.multiview.adjust.bundle import LEAST_RAY_DESCENT, Constraints, ResidualBlock, Rig
from woodencube.cs_sam.multiview.posed import PosedImage
from woodencube.geometry.arrays import Bools, Floats, Ints

MOST_POSE_ERROR_RAD = 0.06  # between two views' rays: a mount that is 2 cm and 1.5 degrees out
_FEATURE_SIDE_PX, _MOST_FEATURES = 640, 900  # an image's reduced long side, and its features: both bound the time
_LEAST_CONTRAST = 0.01  # SIFT's usual 0.04 finds nothing on pale wood
_MOST_RATIO = 0.75  # Lowe's, of the best match's distance to the next
_NEIGHBOURS, _LEAST_PAIRS = 4, 14  # views that each is matched with, and the matches that tie two together
_POINTS_A_VIEW = 250  # that go into the adjustment
_FEATURE_ERROR_PX = 0.35  # in the reduced image
_PLACE_ERROR_MM = 300.0  # the prior on a point, so wide that it only keeps the system solvable
_NEAREST_MM = 20  # a point that is nearer to a camera comes from a false match
_FARTHEST_MM = 1e4  # and so does one that is further off
_LEAST_DESCENT = 0.1  # of a unit ray: about 6 degrees below the horizon
_LEAST_RUNNER_UP = 0.7  # a descriptors' product, taken for the second best where the poses leave no rival
_RANSAC_CONFIDENCE = 0.99  # OpenCV's default
_RANSAC_TRIALS = 300  # at most, for each pair of images


@dataclass(frozen=True, eq=False)
class Landmarks:
    """Observations: each has the number of its ``point``, a ``view``, a ``ray`` in that camera's frame and an error."""

    point: Ints
    view: Ints
    ray: Floats
    error_rad: Floats

    @property
    def count(self) -> int:
        return int(self.point.max(initial=-1)) + 1

    def only(self, kept: Bools) -> "Landmarks":
        """These observations, less the points that are left with one."""
        kept = kept & (np.bincount(self.point[kept], minlength=self.count)[self.point] > 1)
        point = np.unique(self.point[kept], return_inverse=True)[1]
        return Landmarks(point, self.view[kept], self.ray[kept], self.error_rad[kept])

    def triangulated(self, rig: Rig) -> tuple[Floats, Floats]:
        """The points (N, 3) nearest their rays, and the standard deviation of each one's height."""
        origins, rays = self._rays(rig)
        across = np.eye(3) - rays[:, :, None] * rays[:, None]
        matrices, sums = np.tile(np.eye(3) * 1e-9, (self.count, 1, 1)), np.zeros((self.count, 3))
        np.add.at(matrices, self.point, across)
        np.add.at(sums, self.point, np.einsum("nij,nj->ni", across, origins))
        inverses = np.linalg.inv(matrices)
        points = np.einsum("nij,nj->ni", inverses, sums)
        errors_mm = self._mean(np.linalg.norm(points[self.point] - origins, axis=1) * self.error_rad)
        return points, errors_mm * np.sqrt(np.abs(inverses[:, 2, 2]))

    def below_cameras(self, rig: Rig) -> "Landmarks":
        """Those that lie in front of their views and lower than them, as all on a table does."""
        origins, rays = self._rays(rig)
        depths_mm = ((self.triangulated(rig)[0][self.point] - origins) * rays).sum(axis=1)
        return self.only((depths_mm > _NEAREST_MM) & (depths_mm < _FARTHEST_MM) & (rays[:, 2] < -_LEAST_DESCENT))

    def block(self, rig: Rig, *, on_table: bool = False) -> ResidualBlock:
        if on_table:
            origins, rays = self._rays(rig)
            hits = origins - rays * origins[:, 2:] / np.minimum(rays[:, 2:], -LEAST_RAY_DESCENT)
            points = np.column_stack([self._mean(hits[:, 0]), self._mean(hits[:, 1]), np.zeros(self.count)])
        else:
            points = self.triangulated(rig)[0]
        twice, axis = np.repeat(np.arange(len(self.point)), 2), np.tile([0, 1], len(self.point))
        point, size = self.point[twice], 2 if on_table else 3
        constraints = Constraints(
            self.view[twice],
            self.ray[twice],
            np.eye(2)[axis],
            points[point, axis],
            points[point, 2],
            self.error_rad[twice],
            np.column_stack([size * point + axis, size * point + size - 1]),
            np.tile([1.0, 0], (len(twice), 1)),
            np.tile([0, float(not on_table)], (len(twice), 1)),
        )
        return ResidualBlock(constraints, np.zeros(size * self.count), np.full(size * self.count, _PLACE_ERROR_MM))

    def _rays(self, rig: Rig) -> tuple[Floats, Floats]:
        views, slot = np.unique(self.view, return_inverse=True)
        poses = np.reshape([rig.pose(index) for index in views], (-1, 4, 4))[slot]
        rays = np.einsum("nij,nj->ni", poses[:, :3, :3], self.ray)
        return poses[:, :3, 3], rays / np.linalg.norm(rays, axis=1, keepdims=True)

    def _mean(self, values: Floats) -> Floats:
        return np.asarray(
            np.bincount(self.point, values, self.count) / np.bincount(self.point, minlength=self.count).clip(1)
        )


@dataclass(frozen=True, eq=False)
class Features:
    """An image's SIFT features. ``descriptors`` have unit length."""

    image: PosedImage
    points_px: Floats
    descriptors: Floats
    error_rad: float

    @classmethod
    def of(cls, image: PosedImage) -> "Features":
        scale = min(_FEATURE_SIDE_PX / max(image.pixels.shape), 1)
        grey = cv2.cvtColor(image.pixels, cv2.COLOR_RGB2GRAY)
        grey = cv2.resize(grey, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
        # Evening out the contrast spreads the features over a faint table as well as the parts.
        grey = cv2.createCLAHE(4, (6, 6)).apply(grey)
        sift = cv2.SIFT.create(_MOST_FEATURES, 3, _LEAST_CONTRAST, 20, 1.2, enable_precise_upscale=True)
        found, descriptors = sift.detectAndCompute(grey, None)
        points_px = (np.reshape([each.pt for each in found], (-1, 2)) + 0.5) / scale - 0.5
        descriptors = np.asarray(descriptors if found else np.empty((0, 128)), np.float32)
        roots = np.sqrt(descriptors / descriptors.sum(axis=1, keepdims=True).clip(1))
        return cls(image, points_px, roots, _FEATURE_ERROR_PX / scale / image.focal_px)


def match_features(features: Sequence[Features], aims_mm: Floats) -> Landmarks:
    """Match each image with those that stand and look most like it. ``aims_mm`` is where each one looks."""
    starts = np.cumsum([0, *(len(each.points_px) for each in features)])
    places = np.hstack([aims_mm, [each.image.position_mm for each in features]])
    nearest = np.linalg.norm(places[:, None] - places, axis=2).argsort(axis=1)[:, 1 : _NEIGHBOURS + 1]
    pairs = sorted({(min(a, b), max(a, b)) for a, others in enumerate(nearest.tolist()) for b in others})
    links = np.vstack([np.empty((0, 2), int), *(_matches(features[a], features[b]) + starts[[a, b]] for a, b in pairs)])
    graph = sparse.coo_array((np.ones(len(links)), tuple(links.T)), shape=(starts[-1],) * 2)
    point, slot = connected_components(graph, directed=False)[1], np.repeat(np.arange(len(features)), np.diff(starts))
    lengths = np.bincount(point)[point]
    # A track that holds two features of one image is a false one. Of the others, any of three views will do.
    sound = lengths == np.bincount(np.unique(point * len(features) + slot) // len(features))[point]
    ranks = np.where(sound, np.minimum(lengths, 3) + np.random.default_rng(0).random(len(point))[point], 0)
    chosen = [point[start + np.argsort(-ranks[start:end])[:_POINTS_A_VIEW]] for start, end in pairwise(starts)]
    every = Landmarks(
        point,
        np.array([each.image.index for each in features])[slot],
        np.concatenate([each.image.slopes(each.points_px) for each in features]),
        np.array([each.error_rad for each in features])[slot],
    )
    return every.only(sound & np.isin(point, np.concatenate(chosen)))


def _matches(first: Features, second: Features) -> Ints:
    """Pairs (N, 2) that are each other's clear best, of those whose rays nearly meet."""
    if min(len(first.points_px), len(second.points_px)) < 2:
        return np.empty((0, 2), int)
    planes = np.cross(second.image.position_mm - first.image.position_mm, first.image.rays(first.points_px))
    planes /= np.linalg.norm(planes, axis=1, keepdims=True) + 1e-9
    residuals_rad = planes.astype(np.float32) @ second.image.rays(second.points_px).T.astype(np.float32)
    likeness = first.descriptors @ second.descriptors.T
    likeness *= np.abs(residuals_rad) < MOST_POSE_ERROR_RAD
    rows, best = np.arange(len(likeness)), likeness.argmax(axis=1)
    mutual, highest = likeness.argmax(axis=0)[best] == rows, likeness[rows, best]
    likeness[rows, best] = 0
    clear = 1 - highest < _MOST_RATIO**2 * (1 - np.maximum(likeness.max(axis=1), _LEAST_RUNNER_UP))
    pairs: Ints = np.column_stack([rows, best])[mutual & clear]
    if len(pairs) < _LEAST_PAIRS:
        return pairs[:0]
    tolerance_px = 2 * first.error_rad * first.image.focal_px
    _, agree = cv2.findFundamentalMat(
        first.points_px[pairs[:, 0]],
        second.points_px[pairs[:, 1]],
        cv2.USAC_FAST,
        tolerance_px,
        _RANSAC_CONFIDENCE,
        _RANSAC_TRIALS,
    )
    return pairs[:0] if agree is None or agree.sum() < _LEAST_PAIRS else pairs[agree.ravel() > 0]
