"""How the side faces of blocks show in one image taken from above."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from woodencube.geometry.arrays import Floats
from woodencube.geometry.boxes import box_to_quad, convex_hull, directions, enclosing_boxes

_MOST_NADIR_SHIFT = 0.15  # of the image's diagonal: how far from the centre the nadir is first looked for
_MOST_LOG_HEIGHT = 1.2  # blocks from 0.3 to 3.3 times as high as a cube are tried
_LOG_HEIGHT_SPREAD = 0.5  # the prior on that logarithm, which favours cubes
_NADIR_SPREAD = 0.06  # of the diagonal: the prior on the nadir, since the camera looks nearly straight down
_CORNER_WEIGHT = 3  # of each corner against the priors
_CORNER_ERROR = 0.06  # of a block's short side: beyond it, a corner's error counts less and less
_OFF_CENTRE_COST = 10  # in edge evidence, for a squared diagonal between the nadir and the centre
_DRIFT_COST = 3  # for the squared logarithm of a change of height, so that faint evidence moves it little
_STRIDES = (0.02, 0.007)  # of the diagonal: a coarse round of the search, and a fine one
_LOG_HEIGHT_STRIDES = 6  # the step of the height's logarithm, as a multiple of the stride


@dataclass(frozen=True)
class Parallax:
    """The point under the camera, and the size of a bottom face over that of its top face."""

    nadir_px: tuple[float, float]
    shrink: float

    def silhouette(self, top: Floats) -> Floats:
        """The outline of a block whose top face is the box ``top``."""
        quad = box_to_quad(top)
        return convex_hull(np.concatenate([quad, self.nadir_px + self.shrink * (quad - self.nadir_px)]))


def guess_parallax(hulls: Sequence[Floats], boxes: Floats, image_shape: tuple[int, ...]) -> Parallax:
    """A first guess from outlines alone: side faces cut two corners off the box round a silhouette."""
    diagonal_px, centre_px = math.hypot(*image_shape[:2]), np.array(image_shape[1::-1]) / 2
    # A cube is as high as it is wide, and a usual lens has a focal length near the image's diagonal.
    usual = np.median(boxes[:, 2:4].min(axis=1)) / diagonal_px
    shifts = np.linspace(-_MOST_NADIR_SHIFT, _MOST_NADIR_SHIFT, 11)
    factors, *nadirs = (
        axis.ravel() for axis in np.meshgrid(np.linspace(-_MOST_LOG_HEIGHT, _MOST_LOG_HEIGHT, 17), shifts, shifts)
    )
    shrinks, nadirs_px = 1 / (1 + usual * np.exp(factors)), centre_px + np.column_stack(nadirs) * diagonal_px
    costs = (factors / _LOG_HEIGHT_SPREAD) ** 2 + (np.hypot(*nadirs) / _NADIR_SPREAD) ** 2
    for hull, angle_rad in zip(hulls, boxes[:, 4], strict=True):
        box = enclosing_boxes(hull, np.array([angle_rad]))[0]
        normals = directions(angle_rad + np.arange(4) * np.pi / 2)
        outer, nadir = box[[2, 3, 2, 3]] / 2, (nadirs_px - box[:2]) @ normals.T
        top = np.minimum(outer, nadir - (nadir - outer) / shrinks[:, None])
        bottom = nadir - shrinks[:, None] * (nadir - top)
        reach = np.maximum(top + np.roll(top, 1, axis=1), bottom + np.roll(bottom, 1, axis=1))
        residuals = (reach - ((hull - box[:2]) @ (normals + np.roll(normals, 1, axis=0)).T).max(axis=0)) / box[
            2:4
        ].min()
        residuals -= np.median(residuals, axis=1, keepdims=True)  # SAM rounds all corners
        costs += _CORNER_WEIGHT * np.log1p((residuals / _CORNER_ERROR) ** 2).sum(axis=1)
    best = costs.argmin()
    return Parallax((nadirs_px[best, 0], nadirs_px[best, 1]), shrinks[best])


def refine_parallax(parallax: Parallax, support: Callable[[Parallax], float], image_shape: tuple[int, ...]) -> Parallax:
    """The nearby parallax with most support, the nadir being drawn gently to the image's centre."""
    diagonal_px, centre_px = math.hypot(*image_shape[:2]), np.array(image_shape[1::-1]) / 2
    height = 1 / parallax.shrink - 1  # of a block, over its distance from the camera

    def score(guess: Parallax) -> float:
        drift = np.log((1 / guess.shrink - 1) / height)
        return float(
            support(guess)
            - _OFF_CENTRE_COST * np.sum(((guess.nadir_px - centre_px) / diagonal_px) ** 2)
            - _DRIFT_COST * drift**2
        )

    steps = np.array([0, -1, 1, -2, 2, -3, 3])
    for stride in _STRIDES:
        shrinks = 1 / (1 + (1 / parallax.shrink - 1) * np.exp(steps * stride * _LOG_HEIGHT_STRIDES))
        parallax = max((replace(parallax, shrink=shrink) for shrink in shrinks), key=score)
        for axis in np.eye(2):
            nadirs = parallax.nadir_px + steps[:, None] * axis * stride * diagonal_px
            parallax = max((replace(parallax, nadir_px=(x, y)) for x, y in nadirs), key=score)
    return parallax
