"""Where a top face is cut away, by a plane sweep: grain moves from view to view by how far it lies below the top."""

from dataclasses import dataclass

import cv2
import numpy as np

from woodencube.cs_sam.multiview.group.top_faces import TopFace
from woodencube.geometry.arrays import Floats

_STEP = 0.03  # of the face's side: the unit of the depths below
_LEAST_STEP_MM = 0.8
_DEPTHS = np.array([-3, -2, -1, 0, 1, 2, 3, 4, 5.3, 7, 9, 12, 15])
_MOST_TOP = 2  # the fitted height is no further than this from the top
_TOP_BAND, _LEAST_CUT, _LEAST_HOLE = 1.1, 3.3, 8.5  # depths below the top
_GRAIN_TEXELS = (0.6, 2.0)  # the band of detail that is matched: above sensor noise, and below shading
_NOISE = 0.003  # in log levels; flatter detail is not raised to unit contrast
_WINDOW_TEXELS = (2.2, 4.0)  # the less the parallax, the more grain it takes to tell two depths apart
_AMPLE_PARALLAX_PX = 0.6  # for one step of depth, from which on the least window will do
_MOST_SHIFT_PX = 3.0  # a photograph's corrected pose can be 2 px out
_SHIFT_COST = 0.02  # of correlation for a squared pixel, since straight grain matches anywhere along itself
_LEAST_RESIDUAL = 0.01  # of 1 - correlation: what resampling leaves of a perfect match
_CHANCE = (0.3, 0.7)  # the best correlation of all depths by chance is the first, plus the second over the views
_TRUE_LEAD = 0.25  # of correlation, by which a true match exceeds chance
_WELL_MATCHED = 0.75  # the usual correlation of a face whose grain can be followed
_DECISIVE = 0.6  # the log ratio of two residuals that settles which depth is right
_LEAST_PARALLAX_PX = 0.1  # for one step of depth; a groove is six steps deep
_LEAST_POWER = 0.01  # keeps the correlation near 0 where no two views have texture
_SURE_TRUST = 0.5  # of a texel whose depth counts towards the top's
_LEAST_SURE_SHARE = 0.1  # of the face; with fewer such texels, the fitted height stands
_TOP_PERCENTILE = 25  # of their depths: shallower than the median, since grooves may take up much of a face


@dataclass(frozen=True, eq=False)
class Relief:
    """Maps over the face's least rectangle. ``cut`` and ``deep`` are evidence from -1 to 1."""

    cut: Floats
    deep: Floats
    unmatched: Floats
    """From 0 to 1, where no depth makes the views agree although the rest of the face does."""
    covered: Floats
    """1 where two views with enough parallax show the face."""


def textures_of(face: TopFace, greys: list[Floats]) -> list[Floats]:
    """Each view's fine detail at unit contrast, and 0 where the view does not see."""
    textures = []
    for grey, seen in zip(greys, face.seen, strict=True):
        fine, coarse = (_smooth(grey, sigma) for sigma in _GRAIN_TEXELS)
        detail = fine - coarse
        textures.append(detail / np.sqrt(cv2.blur(detail * detail, (7, 7)) + _NOISE**2) * seen)
    return textures


def residual_shifts(face: TopFace, textures: list[Floats]) -> Floats:
    """How far each view (V, 2) shows the face from where the first view has it, in texels."""
    texel_px = float(face.texel_mm.mean()) / face.pixel_mm
    reach = min(int(np.ceil(_MOST_SHIFT_PX / texel_px)) + 1, face.box[0].start)
    around = tuple(slice(each.start - reach, each.stop + reach) for each in face.box)
    cost = _SHIFT_COST * texel_px**2 * ((np.indices((2 * reach + 1,) * 2) - reach) ** 2).sum(axis=0)
    template, shifts = (textures[0] * face.inside)[face.box], np.zeros((len(textures), 2))
    for index, texture in enumerate(textures[1:], 1):
        scores = cv2.matchTemplate(texture[around], template, cv2.TM_CCORR_NORMED)
        scores = scores - cost * max(scores.max(), 0) - 1e-6 * cost
        row, column = np.unravel_index(scores.argmax(), scores.shape)
        if 0 < row < 2 * reach and 0 < column < 2 * reach:
            peak = _vertex(scores[row, column - 1 : column + 2]), _vertex(scores[row - 1 : row + 2, column])
            shifts[index] = np.array([column, row]) - reach + peak
    return shifts


def relief_of(face: TopFace, textures: list[Floats], shifts: Floats) -> Relief:
    inside = face.inside[face.box]
    step_mm = max(_STEP * float(np.sqrt(inside.size * face.texel_mm.prod())), _LEAST_STEP_MM)
    covered = _covered(face, step_mm)
    if not (counted := (covered > 0) & np.any([each[face.box] for each in textures], axis=0)).any():
        return Relief(*np.zeros((4, *inside.shape), np.float32))
    parallax_px = float(_parallax_px(face, step_mm).max())
    window = float(np.clip(_WINDOW_TEXELS[0] * _AMPLE_PARALLAX_PX / parallax_px, *_WINDOW_TEXELS))
    scores = np.array([_agreement(face, textures, shifts, depth * step_mm, window) for depth in _DEPTHS])
    decisive = _DECISIVE * _WINDOW_TEXELS[0] / window
    best = scores.max(axis=0)
    chance = _CHANCE[0] + _CHANCE[1] / np.sum([each[face.box] for each in face.seen], axis=0).clip(1)
    trust = covered * ((best - chance) / _TRUE_LEAD).clip(0, 1)
    below = _DEPTHS - _top_depth(scores[:, counted], trust[counted])
    residuals = np.log(1 + _LEAST_RESIDUAL - scores)

    def evidence(for_it: Floats, against: Floats) -> Floats:
        if not len(for_it):
            return np.zeros(trust.shape, np.float32)
        return np.asarray(trust * ((against.min(axis=0) - for_it.min(axis=0)) / decisive).clip(-1, 1), np.float32)

    cut = evidence(residuals[below >= _LEAST_CUT], residuals[below <= _TOP_BAND])
    deep = evidence(residuals[below >= _LEAST_HOLE], residuals[below < _LEAST_HOLE - 1])
    usual = float(np.median(best[counted]))
    # Far below the top, chance has many depths to choose from, so only a face that matches well is believed.
    deep *= usual > _WELL_MATCHED
    unmatched = covered * (usual > _WELL_MATCHED) * ((_WELL_MATCHED * usual - best) / _TRUE_LEAD).clip(0, 1)
    return Relief(cut, deep, unmatched, covered)


def _smooth(values: Floats, sigma: float) -> Floats:
    size = 2 * int(2.5 * sigma + 0.5) + 1
    return np.asarray(cv2.GaussianBlur(values, (size, size), sigma), np.float32)


def _vertex(three: Floats) -> float:
    """Where the parabola through three scores peaks, from the middle one."""
    return float((three[2] - three[0]) / max(2 * (2 * three[1] - three[0] - three[2]), 1e-9))


def _parallax_px(face: TopFace, depth_mm: float) -> Floats:
    """How far a point at this depth moves between each two views, shape (V, V)."""
    return np.asarray(np.linalg.norm(face.leans[:, None] - face.leans, axis=2) * depth_mm / face.pixel_mm)


def _covered(face: TopFace, step_mm: float) -> Floats:
    seen, apart = [each[face.box] for each in face.seen], _parallax_px(face, step_mm) > _LEAST_PARALLAX_PX
    covered = np.zeros_like(seen[0])
    for first, second in np.argwhere(np.triu(apart)):
        covered |= seen[first] & seen[second]
    return covered.astype(np.float32)


def _agreement(face: TopFace, textures: list[Floats], shifts: Floats, depth_mm: float, window: float) -> Floats:
    """The mean correlation of all pairs of views round each texel, if the surface lay at this depth."""
    rows, columns = face.inside[face.box].shape
    total, power, count = np.zeros((3, rows, columns), np.float32)
    # A view sees the plane at that depth shrunk towards the point under its camera.
    scales = face.cameras_mm[:, 2:] / (face.cameras_mm[:, 2:] + depth_mm)
    feet = face.cameras_mm[:, :2] / face.texel_mm + (np.array(face.inside.shape[::-1]) - 1) / 2
    offsets = feet * (1 - scales) + scales * face.box[0].start + shifts
    for texture, (scale,), (x, y) in zip(textures, scales.tolist(), offsets.tolist(), strict=True):
        warp = np.array([[scale, 0, x], [0, scale, y]])
        laid = cv2.warpAffine(texture, warp, (columns, rows), flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP)
        total += laid
        power += laid * laid
        count += laid != 0
    products, pairs = (_smooth(each, window) for each in (total * total - power, power * (count - 1)))
    return products / (pairs + _LEAST_POWER)


def _top_depth(scores: Floats, trust: Floats) -> float:
    """The depth of the highest level that a good share of the face has. ``scores`` is (depths, texels)."""
    depths = _DEPTHS[scores.argmax(axis=0)]
    sure = depths[(trust > _SURE_TRUST) & (depths <= _MOST_TOP)]
    if len(sure) < _LEAST_SURE_SHARE * len(depths):
        return 0
    return float(sure[sure <= np.percentile(sure, _TOP_PERCENTILE) + 1].mean())
