"""Overlaps of boxes taken as Gaussians. Boxes are (..., 5), and broadcast against each other."""

import numpy as np
from numpy.typing import ArrayLike

from woodencube.geometry.arrays import Floats

_LEAST_SIDE_PX = 1e-3  # so that a flat box still has a Gaussian


def prob_iou(a: ArrayLike, b: ArrayLike) -> Floats:
    """ProbIoU (Llerena et al.). A square's Gaussian is round, so its angle is ignored."""
    return _one_minus_hellinger(a, b, (1 / 12, 1 / 12), (1 / 12, 1 / 12))


def g2_prob_iou(a: ArrayLike, b: ArrayLike) -> Floats:
    """G/2-ProbIoU, the WoodenCube paper's Algorithm 1 as printed.

    It stretches each box along ``h``, so the result depends on which side is written first.
    """
    return _one_minus_hellinger(a, b, _ALONG_H, _ALONG_H)


def cube_iou(a: ArrayLike, b: ArrayLike) -> Floats:
    """G/2-ProbIoU made to depend on the shapes alone: sides are paired the better way, and stretched the harsher."""
    straight = np.minimum(*(_one_minus_hellinger(a, b, stretch, stretch) for stretch in (_ALONG_H, _ALONG_W)))
    crossed = np.minimum(_one_minus_hellinger(a, b, _ALONG_H, _ALONG_W), _one_minus_hellinger(a, b, _ALONG_W, _ALONG_H))
    best: Floats = np.maximum(straight, crossed)
    return best


_Variances = tuple[float, float]  # along w and h, as multiples of the side squared
_ALONG_H, _ALONG_W = (1 / 6, 2 / 3), (2 / 3, 1 / 6)


def _one_minus_hellinger(a: ArrayLike, b: ArrayLike, a_variances: _Variances, b_variances: _Variances) -> Floats:
    a, b = np.asarray(a, dtype=float), np.asarray(b, dtype=float)
    (a_w, a_h), (b_w, b_h) = (
        [np.maximum(box[..., 2 + axis], _LEAST_SIDE_PX) ** 2 * variances[axis] for axis in range(2)]
        for box, variances in ((a, a_variances), (b, b_variances))
    )
    # In a's own frame, where its covariance is diagonal.
    cos, sin = np.cos(b[..., 4] - a[..., 4]), np.sin(b[..., 4] - a[..., 4])
    xx, yy, xy = a_w + b_w * cos**2 + b_h * sin**2, a_h + b_w * sin**2 + b_h * cos**2, (b_w - b_h) * sin * cos
    shift = ((b[..., 0] - a[..., 0]) + 1j * (b[..., 1] - a[..., 1])) * np.exp(-1j * a[..., 4])
    determinant = xx * yy - xy**2
    distance = (yy * shift.real**2 + xx * shift.imag**2 - 2 * xy * shift.real * shift.imag) / (4 * determinant)
    distance = distance + np.log(determinant / (4 * np.sqrt(a_w * a_h * b_w * b_h))) / 2
    overlap: Floats = 1 - np.sqrt(-np.expm1(-np.maximum(distance, 0)))
    return overlap
