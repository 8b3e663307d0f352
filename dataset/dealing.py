"""Sharing families of images among the splits, on arrays. ``counts`` has a row for each family: its images, and then
its objects of each class. A place is the index of a split, and the first is for training.
"""

import numpy as np
from scipy import sparse

from woodencube.geometry.arrays import Bools, Floats, Ints

UNPLACED = -1
_LEAST_PRIORITY = 0.5  # a family's turn is drawn between this share of its size and all of it, so that seeds differ
_CANDIDATES = 4  # of each class in each split, the smallest families that may be moved: two would do, if alone
_MOST_NODES = 1000  # of the search. Unlike a limit on its time, this gives the same answer on every run


def deal(counts: Ints, places: Ints, shares: Floats, seed: int) -> Ints:
    """Fill in the places that are ``UNPLACED``: every class into every split if it can be, and near the ``shares``."""
    free, allowed = places == UNPLACED, np.flatnonzero(shares)
    return _covered(counts, _balanced(counts, places, shares, seed), free, allowed)


def _balanced(counts: Ints, places: Ints, shares: Floats, seed: int) -> Ints:
    """Families that hold much of some class go first, each to the split that is least full of what it holds."""
    fractions = counts / np.maximum(counts.sum(axis=0), 1)
    weighted = fractions * np.append(max(counts.shape[1] - 1, 1), np.ones(counts.shape[1] - 1))  # images count most
    places, allowed = places.copy(), np.flatnonzero(shares)
    held = np.array([fractions[places == place].sum(axis=0) for place in allowed])
    free = np.flatnonzero(places == UNPLACED)
    priorities = fractions[free].max(axis=1) * np.random.default_rng(seed).uniform(_LEAST_PRIORITY, 1, len(free))
    for family in free[np.argsort(-priorities)]:
        best = ((held + fractions[family] / 2) @ weighted[family] / shares[allowed]).argmin()
        held[best] += fractions[family]
        places[family] = allowed[best]
    return places


def _covered(counts: Ints, places: Ints, free: Bools, allowed: Ints) -> Ints:
    """Move the fewest images of the ``free`` families so that the splits lack the fewest classes."""
    holds = counts > 0
    if not free.any() or _present(holds, places, allowed).all():
        return places
    from scipy.optimize import Bounds, LinearConstraint, milp  # which is slow to import, and seldom needed

    by_size = np.flatnonzero(free)[np.argsort(counts[free, 0], kind="stable")]
    within = [by_size[places[by_size] == place] for place in allowed]
    movable = np.unique(np.concatenate([rows[column[rows]][:_CANDIDATES] for rows in within for column in holds.T]))
    staying = np.delete(np.arange(len(places)), movable)
    settled = _present(holds[staying], places[staying], allowed).ravel()

    # The unknowns: whether each movable family is in each split, and then whether each split has each column.
    moves = (allowed[:, None] != places[movable]) * counts[movable, 0] / (counts[movable, 0].sum() + 1)
    costs = np.append(moves, -_worth(allowed, counts.shape[1]))
    in_one_split = sparse.hstack(
        [sparse.eye_array(len(movable))] * len(allowed) + [sparse.csr_array((len(movable), len(settled)))]
    )
    has_if_held = sparse.hstack(
        [-sparse.block_diag([holds[movable].T.astype(float)] * len(allowed)), sparse.eye_array(len(settled))]
    )
    solved = milp(
        costs,
        constraints=[LinearConstraint(in_one_split, 1, 1), LinearConstraint(has_if_held, ub=settled)],
        integrality=np.ones(len(costs)),
        bounds=Bounds(0, 1),
        options={"node_limit": _MOST_NODES, "mip_rel_gap": 0},
    )
    if solved.x is not None:
        places = places.copy()
        places[movable] = allowed[solved.x[: moves.size].reshape(moves.shape).argmax(axis=0)]
    return places


def _present(holds: Bools, places: Ints, allowed: Ints) -> Bools:
    return np.array([holds[places == place].any(axis=0) for place in allowed])


def _worth(allowed: Ints, columns: int) -> Floats:
    """Of each column in each split. Each rank outweighs all below it: training has images, val has, test has,
    training has a class, and another split has a class.
    """
    worth = np.ones((len(allowed), columns))
    worth[allowed == 0] = worth.size
    worth[:, 0] = worth.size * columns * np.arange(len(allowed), 0, -1)
    return worth
