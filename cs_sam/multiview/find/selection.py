"""Choosing, among prisms that overlap, those that explain the images best."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import shapely

from woodencube.cs_sam.multiview.find.packing import best_packing
from woodencube.cs_sam.multiview.fit.hypotheses import selection_score
from woodencube.cs_sam.multiview.prisms import LEAST_STEP_MM, Prism
from woodencube.geometry.arrays import Bools, Floats, Ints

LEAST_QUALITY = 0.55  # of a prism that is taken for a part
_SURE, _SURE_STATED = 0.75, 0.65  # qualities: a stated cube needs less, since its size is known
_KNOWN_CREDIT = 0.04  # of quality: a shape that is known fits by chance far less often
_WORTHS = (0.3, 0.72, 1), (0, 1, 1.25)  # by score: any outline gets the first on a busy table, and the second is a part
_AREA_POWER = 0.9  # below 1, so that a seam that shows as well as the other edges makes two parts of one
_MOST_OVERLAP, _MOST_COVERED = 0.08, 0.8  # of the smaller of two side by side, and of the lower of two in a stack
_THIN_MM, _RIM_MM = 4.0, 1.5  # the height of a thin part, and how near its outline another runs along it
_PRIOR_BONUS = 0.4  # the share of its weight that a prism gains by a known shape
_GOOD, _FULL_KIND, _MOST_PRIOR = 0.7, 4, 0.75  # a quality, a number of places, and their worth beside a stated size
_SAME_THING, _SAME_KNOWN = 0.8, 0.6  # of the larger outline; the second if it holds a known shape whole
_PRIOR_SCORE, _AREA_SCORE = 0.25, 0.2  # for a known shape, and for the logarithm of the area
_TOUCH = (0.5, 0.015)  # millimetres and a share of its width, by which a fit may reach into its neighbour
_STATED_STEP = 0.8  # of its edge, by which a stated cube must top what it stands on
_SAME_SIZE, _SAME_HEIGHT, _SAME_FILL = (0.8, 0.03), (2.0, 0.06), 0.06  # millimetres, and a share
_SAME_ROUGH_HEIGHT = 1.0, 0.15  # millimetres, and a share
_KNOWN_SHAPE = 0.5  # the shape prior from which on a shape counts as known
_INSIDE = 0.95  # of the smaller outline, that lies in the larger if that holds it whole
_MOST_OF = 0.55  # of an outline: more than one half of a block
_BETTER, _FAR_BETTER = 0.05, 0.18  # leads in the selection score; the first does for a shape that is found elsewhere
_SAME_LEVEL = 0.75  # of the higher top; a lower one is a part under it, and no other fit of it
_BESIDE_FACTOR = 3  # times the greatest overlap, if only the rims meet, as those of thin parts do
_MOST_SHARED_RIM = 0.4  # of an outline, that may run along that of such a part under it
_TWO_CUBES = 1.5  # of the edge: between the heights of one cube and of two
_HEIGHT_DISCOUNT = 3  # heights are less exact than sides, so they count this many times less


def select(candidates: Sequence[Prism], least: float = LEAST_QUALITY) -> list[Prism]:
    """Each stands on the table, or on the highest of the others that is under it."""
    if not (prisms := [each for each in candidates if each.quality >= least - _KNOWN_CREDIT * each.rigid]):
        return []
    polygons, tops_mm = np.array([each.polygon for each in prisms]), np.array([each.top_mm for each in prisms])
    areas, scores = shapely.area(polygons), np.array([selection_score(each) for each in prisms])
    edges_mm, (upper, lower, shared) = np.array([each.edge_mm for each in prisms]), _overlaps(polygons, tops_mm)
    shape_prior = np.where(edges_mm > 0, 1, _shape_prior(prisms, upper, lower))

    # Of several fits of one thing, the one that shows best stays. Its being larger hardly counts.
    smaller = np.where(areas[upper] < areas[lower], upper, lower)
    inside = (shape_prior[smaller] > _KNOWN_SHAPE) & (shared > _INSIDE * areas[smaller])
    same = shared > np.where(inside, _SAME_KNOWN, _SAME_THING) * np.maximum(areas[upper], areas[lower])
    same &= tops_mm[lower] > _SAME_LEVEL * tops_mm[upper]
    worths = scores + _PRIOR_SCORE * shape_prior + _AREA_SCORE * np.log(areas)
    beaten = np.isin(np.arange(len(prisms)), np.where(worths[upper] > worths[lower], lower, upper)[same])

    # A fit can take in a part with the table beside it, if its shape was only tried there or its far side is hidden.
    larger = upper + lower - smaller
    tried = np.array([each.rigid and not each.edge_mm for each in prisms])[larger]
    lead = np.where(
        (shape_prior[smaller] > 0) & (shape_prior[larger] == 0), _BETTER, np.where(tried, _FAR_BETTER, np.inf)
    )
    holds = (shared > _INSIDE * areas[smaller]) & (shared > _MOST_OF * areas[larger])
    holds &= tops_mm[lower] > _SAME_LEVEL * tops_mm[upper]
    beaten[larger[holds & (scores[smaller] > scores[larger] + lead)]] = True

    cores = shapely.buffer(polygons, -_TOUCH[0] - _TOUCH[1] * np.sqrt(areas), quad_segs=1)
    beside = ~shapely.intersects(cores[upper], cores[lower])
    beside &= shared < _BESIDE_FACTOR * _MOST_OVERLAP * np.minimum(areas[upper], areas[lower])
    least_mm = np.maximum(LEAST_STEP_MM + _SAME_HEIGHT[1] * tops_mm[lower], _STATED_STEP * edges_mm[upper])
    stacked = (tops_mm[upper] - tops_mm[lower] > least_mm) & (shared < _MOST_COVERED * areas[lower])
    # An outline easily takes in the base of a neighbour, and then seems to carry it. So one that is thin, or has many
    # sides and no peer, must not follow the rim of what it carries.
    irregular = np.array([len(each.corners) > 4 for each in prisms]) & (shape_prior == 0)
    suspect = stacked & ((tops_mm[lower] < _THIN_MM) | irregular[lower])
    rims = shapely.buffer(shapely.boundary(polygons[lower[suspect]]), _RIM_MM, quad_segs=1)
    stacked[suspect] = shapely.length(
        shapely.intersection(shapely.boundary(polygons[upper[suspect]]), rims)
    ) < _MOST_SHARED_RIM * shapely.length(polygons[upper[suspect]])
    rivals = ~beside & ~stacked & ~beaten[upper] & ~beaten[lower]
    weights = areas**_AREA_POWER * np.interp(scores, *_WORTHS) * (1 + _PRIOR_BONUS * shape_prior)
    return rested([prisms[index] for index in best_packing(weights, upper[rivals], lower[rivals]) if not beaten[index]])


def _shape_prior(prisms: Sequence[Prism], firsts: Ints, seconds: Ints) -> Floats:
    """From 0 to 1, by how many other places have a good fit of the same shape. The pairs are those that overlap."""
    peers, here = alike(prisms), np.eye(len(prisms), dtype=bool)
    here[firsts, seconds] = here[seconds, firsts] = True
    votes = np.array([each.quality > _GOOD for each in prisms]) / (peers & here).sum(axis=1)
    shape_prior: Floats = _MOST_PRIOR * np.minimum((peers & ~here) @ votes / _FULL_KIND, 1)
    return shape_prior


def is_sure(prism: Prism) -> bool:
    """Whether there is surely such a part."""
    return prism.quality > (_SURE_STATED if prism.edge_mm else _SURE)


def is_final(prism: Prism) -> bool:
    """Whether another silhouette could not better it. Many sides can go astray, unless their edges are plain."""
    return is_sure(prism) and (prism.rigid or len(prism.corners) <= 4 or prism.edge_score > _SURE)


def rested(prisms: Sequence[Prism]) -> list[Prism]:
    """With each base on the highest top that is under it."""
    polygons, tops_mm = np.array([each.polygon for each in prisms]), np.array([each.top_mm for each in prisms])
    bases_mm = np.zeros(len(prisms))
    if len(prisms):
        upper, lower, shared = _overlaps(polygons, tops_mm)
        carries = shared > _MOST_OVERLAP * np.minimum(*shapely.area([polygons[upper], polygons[lower]]))
        carries &= tops_mm[upper] - tops_mm[lower] > LEAST_STEP_MM / 2
        np.maximum.at(bases_mm, upper[carries], tops_mm[lower[carries]])
    edges_mm = np.array([each.edge_mm or np.inf for each in prisms])
    # A stated cube that is too high for what shows under it hides others of its kind.
    bases_mm = np.where(tops_mm - bases_mm > _TWO_CUBES * edges_mm, tops_mm - edges_mm, bases_mm)
    return [replace(each, base_mm=float(base_mm)) for each, base_mm in zip(prisms, bases_mm, strict=True)]


def alike(prisms: Sequence[Prism]) -> Bools:
    """Which pairs (N, N) have one size and shape."""
    sides_mm = np.sort([each.box[2:4] for each in prisms], axis=1)
    heights_mm = np.array([each.height_mm for each in prisms])
    fills = np.array([each.polygon.area for each in prisms]) / sides_mm.prod(axis=1)
    same = _near(sides_mm[:, 0], *_SAME_SIZE) & _near(sides_mm[:, 1], *_SAME_SIZE)
    same &= _near(heights_mm, *_SAME_HEIGHT) & _near(fills, _SAME_FILL, 0)
    stated = np.array([each.edge_mm > 0 for each in prisms])
    return np.where(stated[:, None] | stated, stated[:, None] & stated, same)


def same_height(a_mm: float, b_mm: float) -> bool:
    """As far as the silhouettes of two views can tell."""
    return abs(a_mm - b_mm) < _SAME_ROUGH_HEIGHT[0] + _SAME_ROUGH_HEIGHT[1] * max(a_mm, b_mm)


def kinds_of(prisms: Sequence[Prism]) -> list[list[Prism]]:
    """Sets of one size and shape, the largest first, each with its most typical member first."""
    kinds, left = [], np.ones(len(prisms), bool)
    votes = alike(prisms) * [each.quality for each in prisms] if prisms else np.empty((0, 0))
    while left.any():
        members = np.flatnonzero(left & (votes[(votes @ left * left).argmax()] > 0))
        kind = [prisms[index] for index in members.tolist()]
        sizes = np.array([[*np.sort(each.box[2:4]), each.height_mm / _HEIGHT_DISCOUNT] for each in kind])
        oddness = np.abs(sizes - np.median(sizes, axis=0)).sum(axis=1) + [
            len(e.corners) - selection_score(e) for e in kind
        ]
        kinds.append([kind[index] for index in oddness.argsort().tolist()])
        left[members] = False
    return kinds


def _near(values: Floats, least: float, share: float) -> Bools:
    near: Bools = np.abs(values[:, None] - values) < least + share * np.maximum(values[:, None], values)
    return near


def _overlaps(polygons: np.ndarray, tops_mm: Floats) -> tuple[Ints, Ints, Floats]:
    """The pairs that overlap, with the higher first, and the area that they share."""
    first, second = shapely.STRtree(polygons).query(polygons, "intersects")
    kept = (tops_mm[first] > tops_mm[second]) | (tops_mm[first] == tops_mm[second]) & (first < second)
    first, second = first[kept], second[kept]
    return first, second, shapely.area(shapely.intersection(polygons[first], polygons[second]))
