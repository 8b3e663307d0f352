"""Adjusting an image's perspective and its blocks together, to the lines that were found."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from woodencube.cs_sam.fit.blocks import Block, Lines, Start
from woodencube.cs_sam.fit.outline import reaches
from woodencube.cs_sam.fit.perspective import Perspective
from woodencube.geometry.arrays import Floats
from woodencube.geometry.boxes import directions

_LENIENCES = (3.5, 2, 1)  # times the usual error, round by round
_EDGE_ERROR, _MASK_ERROR, _LEAST_ERROR_PX = 0.008, 0.02, 0.5  # of a block's size
_SQUARE, _SAME_SIZE, _SAME_HEIGHT, _CUBE = 0.012, 0.015, 0.06, 0.08  # errors of logarithms
_TAIL = 2.5  # errors, beyond which a measurement soon counts for nothing
_TILT_ERROR_RAD = 0.15  # of the perspective that it starts from
_DAMPING = np.array([0.2] * 5 + [1.0]) ** -2  # of a block's centre, its sides' logarithms, its heading and its log drop
_SHARED = 5  # unknowns: the tilt, and the logarithms of the focal length, of the usual size and of the usual drop
_SUPPORT_WEIGHTS = np.repeat([0.5, 0.25, 0.5], [8, 8, 4])  # of a top's lines, a silhouette's, and the regularities
_NUDGE = 1e-4  # for numerical derivatives


@dataclass(frozen=True, eq=False)
class Levelled:
    """``blocks`` are as they were found. ``support`` is how much of the evidence the adjusted ones agree with."""

    blocks: Sequence[Block]
    perspective: Perspective
    starts: list[Start]
    support: float


def level(blocks: Sequence[Block], lines: Sequence[Lines], usual: Perspective) -> Levelled:
    """Gauss-Newton steps. Each block's centre is held in pixels, so that it hardly moves with the perspective."""
    first = blocks[0].perspective
    ends_px, weights = np.array([each.ends_px for each in lines]), np.array([each.weights for each in lines])
    tops = np.array([each.top for each in blocks])
    centres_px = first.to_image(tops[:, :2])
    scales = np.array([first.pixels_a_unit(each[:2]) for each in tops])
    sizes_px = np.sqrt(tops[:, 2] * tops[:, 3]) * scales
    errors_px = np.hypot(np.outer(sizes_px, np.repeat([_EDGE_ERROR, _MASK_ERROR], 4)), _LEAST_ERROR_PX)
    own = np.column_stack(
        [np.zeros((len(tops), 2)), np.log(tops[:, 2:4]), tops[:, 4], np.log([e.drop for e in blocks])]
    )
    shared = np.array([*first.tilt_rad, np.log(first.focal_px), np.median(own[:, 2:4]), np.median(own[:, 5])])

    @cache
    def perspective_of(x_rad: float, y_rad: float, log_focal: float) -> Perspective:
        return replace(first, tilt_rad=(x_rad, y_rad), focal_px=np.exp(log_focal))

    def model(shared: Floats, own: Floats) -> tuple[Perspective, Floats, Floats]:
        perspective = perspective_of(*shared[:3])
        centres = perspective.to_plane(centres_px + own[:, :2] * sizes_px[:, None])
        return perspective, np.column_stack([centres, np.exp(own[:, 2:4]), own[:, 4]]), np.exp(own[:, 5])

    def residuals(shared: Floats, own: Floats) -> Floats:
        perspective, tops, drops = model(shared, own)
        normals = directions(tops[:, 4:] + np.arange(4) * np.pi / 2)
        distances = np.hstack([top := reaches(tops), np.maximum(top, top / (1 + drops[:, None]))])
        lines_px = np.dstack([np.tile(normals, (1, 2, 1)), -distances]) @ np.linalg.inv(perspective.homography())
        lines_px /= (np.linalg.norm(lines_px[..., :2], axis=2) * errors_px)[..., None]
        gaps = (ends_px @ lines_px[..., :2, None] + lines_px[..., 2:, None]).reshape(len(tops), -1)
        size = own[:, 2:4].mean(axis=1)
        rules = (
            (own[:, 2] - own[:, 3]) / _SQUARE,
            (size - shared[3]) / _SAME_SIZE,
            (own[:, 5] - shared[4]) / _SAME_HEIGHT,
        )
        return np.column_stack([gaps, *rules, (own[:, 5] + shared[2] - size) / _CUBE])

    weights = np.hstack([np.repeat(weights, 2, axis=1), np.ones((len(tops), 4))])
    means = np.array([*first.tilt_rad, np.log(usual.focal_px), *shared[3:]])
    priors = np.array([_TILT_ERROR_RAD, _TILT_ERROR_RAD, usual.focal_spread, 1, 1]) ** -2
    for lenience in _LENIENCES:
        now = residuals(shared, own)
        by_shared = np.stack([residuals(shared + each, own) - now for each in _NUDGE * np.eye(_SHARED)], -1) / _NUDGE
        by_own = np.stack([residuals(shared, own + each) - now for each in _NUDGE * np.eye(6)], -1) / _NUDGE
        trust = (weights / (1 + (now / lenience / _TAIL) ** 2) ** 2 / lenience**2)[..., None]
        # Each block's own unknowns are eliminated first.
        rest, weighted = np.dstack([by_shared, now]), (by_own * trust).swapaxes(1, 2)
        absorbed = np.linalg.solve(weighted @ by_own + np.diag(_DAMPING), weighted @ rest)
        reduced = ((by_shared * trust).swapaxes(1, 2) @ (rest - by_own @ absorbed)).sum(axis=0)
        step = np.linalg.solve(reduced[:, :-1] + np.diag(priors), -reduced[:, -1] - priors * (shared - means))
        shared, own = shared + step, own - absorbed @ np.append(step, 1)
    perspective, tops, drops = model(shared, own)
    agreement = weights / (1 + (residuals(shared, own) / _TAIL) ** 2)
    support = float(agreement.sum(axis=0) @ _SUPPORT_WEIGHTS)
    return Levelled(blocks, perspective, list(zip(tops, drops.tolist(), strict=True)), support)
