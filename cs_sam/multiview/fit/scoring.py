"""How well the images show a prism."""

from dataclasses import replace

import numpy as np

from woodencube.cs_sam.multiview.fit.photo_consistency import PhotoConsistency
from woodencube.cs_sam.multiview.fit.profiles import Profiles
from woodencube.cs_sam.multiview.prisms import Prism
from woodencube.geometry.arrays import Floats

LEAST_SHOWN = 0.5  # of the top's edge, for a view to count as showing a part
_EDGE = 0.9  # the strength at which a piece scores 0.5
_FAINT_STRETCH = 0.15  # of the outline's length
_BASE_SCORE, _DROP_SCORE = 0.9, 0.7  # what a base's edge and the end of the top's texture are worth at most
_BY_VIEWS = (0, 0.75, 0.88, 1), (0, 0.88, 0.96, 1)  # one view fits any height, unless the shape is known
_EVEN = 0.6  # of the best view's edge score, that the poorer views have of a true part
_BY_BASE = (0.1, 0.35), (0.75, 1)  # by the score of its base's edge: what floats is a chance meeting of edges
_OPEN, _OPEN_PIECES, _CLOSED = 0.4, 3, 0.6  # what an open stretch costs, its length, and the edge score that closes it
_MOST_UNSEEN = 0.36, 0.45  # by which texture alone can raise the quality: of any outline, and of a known shape
_ON_PLAIN_TABLE = 0.5  # of that: edges show well there, and what seems to be texture may be a reflection
_FEW_VIEWS, _SHARP_PX, _BY_EDGES_ALONE = 2.5, 0.7, 0.82  # in so few views this sharp, edges alone give this share
_OVERHANG = 0.3  # of its quality, that a known shape loses by reaching past its top
_FAINTEST = 0.5, 0.38  # its weight, for any outline and for a known shape
_STANDING = 0.15  # what it is worth that the texture shows something at that height, whatever its outline
_CONFIRMED = 0, 0.3, 0.45  # the share of its doubt that an outline loses if SAM draws it in one, two or more views
_MOST_SLENDER = 6  # times its width, that a part is high
_SEEN_SIDE = 0.2  # of what one view gives a side of that length on average; with less, the side is not judged
_BASE_PRIOR_WEIGHT = 0.1  # of the top's weight
_BASE_PRIOR = 0.6  # the edge score that is assumed of a base that does not show
_BEST_VIEW_WEIGHT = 0.25  # since any silhouette fits the view that it came from
_SHOWN_POWER = 0.25  # mild: an outline of which half shows keeps 0.84 of its quality
_LEAST_ERROR_STEPS = 0.5  # within which an edge is looked for, since it falls between two steps
_BASE_ERROR_STEPS = 0.5  # further for a base


def view_edge_scores(prism: Prism, profiles: Profiles) -> Floats:
    """For each view, from 0 to 1, how much of the edge that it should show lies at the prism's."""
    sums, weights = _evidence(prism, profiles, 0)
    return _mean(_either(sums, weights), weights[..., 1], axis=1)


def with_scores(prism: Prism, profiles: Profiles, consistency: PhotoConsistency, steps: Floats | float = 0) -> Prism:
    """With its edge score and its quality. The quality is how much of the outline shows.

    The faintest side weighs as much as all together: a side with no edge is what tells half of a block, or a shadow
    beside it, from a part. The best view hardly counts, since any silhouette fits the view that it came from.
    """
    if profiles.shown.max() < LEAST_SHOWN or prism.height_mm > _MOST_SLENDER * prism.box[2:4].min():
        return replace(prism, quality=0)
    sums, weights = _evidence(prism, profiles, steps)
    edge_scores, (bases, tops) = _either(sums, weights), np.moveaxis(weights, 2, 0)
    seen = tops.sum(axis=0) > _SEEN_SIDE * tops.sum() * prism.lengths_mm / prism.lengths_mm.sum() / len(tops)
    if (shown := prism.lengths_mm @ seen / prism.lengths_mm.sum()) < LEAST_SHOWN:
        return replace(prism, quality=0)
    by_view = _mean(edge_scores, tops, axis=1)
    ranked = np.sort(by_view[profiles.shown >= LEAST_SHOWN])
    # A part of a known shape may have moved, so that nearly half of the views do not have it there. But what
    # only some views have on top of another part is that part itself, seen along their rays.
    poorer = (len(ranked) - 1) // 2 if prism.rigid and not prism.base_mm else (len(ranked) + 1) // 4
    evenness = min(ranked[poorer] / (_EVEN * ranked[-1] + 1e-9), 1)
    # Where little of the base shows, it is taken to be there.
    base = (sums[..., 0].sum() + _BASE_PRIOR_WEIGHT * tops.sum() * _BASE_PRIOR) / (
        bases.sum() + _BASE_PRIOR_WEIGHT * tops.sum()
    )
    tops[(by_view * profiles.shown).argmax()] *= _BEST_VIEW_WEIGHT
    sides = 1 - (1 - _mean(edge_scores, tops, axis=0)) * (1 - _DROP_SCORE * consistency.ends(prism))
    lengths_mm, order = prism.lengths_mm * seen, np.argsort(sides)
    shares = np.diff(np.minimum(np.cumsum(lengths_mm[order]) / (_FAINT_STRETCH * lengths_mm.sum()), 1), prepend=0)
    faintest = sides[order] @ shares
    views = np.interp(profiles.shown.sum(), range(4), _BY_VIEWS[prism.rigid])
    outline = (
        np.interp(_FAINTEST[prism.rigid], (0, 1), (sides @ lengths_mm / lengths_mm.sum(), faintest))
        * shown**_SHOWN_POWER
    )
    if prism.rigid:  # it may stand flush against its like, with hardly a seam, but must not reach past its top
        outline *= 1 - _OVERHANG * consistency.overhang(prism) * (len(prism.corners) == 4)
    else:
        outline *= 1 - _OPEN * _openness(prism, profiles, consistency, steps)
    outline *= evenness * np.interp(max(base, consistency.trust), *_BY_BASE)
    quality = views * (outline + _STANDING * consistency.trust * (1 - outline))
    quality += np.interp(prism.confirmations, range(3), _CONFIRMED) * (1 - quality)
    edge_score = float(ranked[len(ranked) // 2])
    if prism.edge_mm and profiles.shown.sum() < _FEW_VIEWS and profiles.error_steps.max() < _SHARP_PX:
        # No texture can vouch for a side that does not show.
        quality = max(quality, _BY_EDGES_ALONE * views * edge_score)
    unseen = _MOST_UNSEEN[prism.rigid] * (1 if consistency.on_grain or prism.confirmations else _ON_PLAIN_TABLE)
    return replace(prism, quality=min(float(quality), edge_score + unseen), edge_score=edge_score)


def _openness(prism: Prism, profiles: Profiles, consistency: PhotoConsistency, steps: Floats | float) -> float:
    """From 0 to 1, that along some stretch there is no edge and the top goes on: this is only a piece of a part."""
    if not consistency.trust:
        return 0.0
    top = profiles.on_top
    _, firsts, piece = np.unique(profiles.points_mm[top, :2] @ (1, 1j), return_index=True, return_inverse=True)
    edges = np.bincount(piece, (profiles.weight * _row_scores(profiles, steps))[top]) / (
        np.bincount(piece, profiles.weight[top]) + 1e-9
    )
    places_mm, normals = profiles.points_mm[top][firsts, :2], prism.normals[profiles.side[top][firsts]]
    open_ = consistency.goes_on(places_mm, normals) * (1 - edges / _CLOSED).clip(0)
    return float(np.sort(open_)[-_OPEN_PIECES:].mean())


def _row_scores(profiles: Profiles, steps: Floats | float) -> Floats:
    """For each row. A base has its shadow or its reflection beside it."""
    near = np.outer(
        np.maximum(profiles.error_steps, _LEAST_ERROR_STEPS) + _BASE_ERROR_STEPS * ~profiles.on_top,
        [-1, -0.5, 0, 0.5, 1],
    )
    squares: Floats = profiles.at(near + np.reshape(steps, (-1, 1))).max(axis=1) ** 2
    return squares / (squares + _EDGE**2)


def _evidence(prism: Prism, profiles: Profiles, steps: Floats | float) -> tuple[Floats, Floats]:
    """By view, side, and base or top: the sum of the weighted edge scores, and of the weights."""
    shape = len(profiles.shown), len(prism.corners), 2
    cells = (profiles.image * shape[1] + profiles.side) * 2 + profiles.on_top
    sums, weights = (
        np.bincount(cells, each, shape[0] * shape[1] * 2).reshape(shape)
        for each in (profiles.weight * _row_scores(profiles, steps), profiles.weight)
    )
    return np.asarray(sums, float), np.asarray(weights, float)


def _either(sums: Floats, weights: Floats) -> Floats:
    """By view and side, the score of the top's edge or of the base's. A near edge between two faces may not show."""
    edge_scores = sums / np.maximum(weights, weights[..., 1:] + 1e-9)
    return np.asarray(np.maximum(edge_scores[..., 0] * _BASE_SCORE, edge_scores[..., 1]))


def _mean(values: Floats, weights: Floats, axis: int) -> Floats:
    means: Floats = (values * weights).sum(axis=axis) / (weights.sum(axis=axis) + 1e-9)
    return means
