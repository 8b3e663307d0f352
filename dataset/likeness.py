"""Comparing cubes by their ``looks``: a square map of where the top face is cut, then whether it has a hole."""

from collections.abc import Mapping, Sequence

import numpy as np

LOOK_CELLS = 12
_ALIKE = 0.2  # strict: two groups are soon given one name, but a mixed group is a trap


def likest(looks: Sequence[int], examples: Mapping[str, Sequence[Sequence[int]]]) -> str | None:
    """The name whose examples include the one most like this at any turn, if that is alike. Mirror images differ."""
    known = [(name, each) for name, some in examples.items() for each in some if each]
    if not looks or not known:
        return None
    first, rest = np.array(looks) / 100, np.array([each for _, each in known]) / 100
    cut, cuts = first[:-1].reshape(LOOK_CELLS, LOOK_CELLS), rest[:, :-1].reshape(-1, LOOK_CELLS, LOOK_CELLS)
    squares = [((np.rot90(cut, turns) - cuts) ** 2).mean(axis=(1, 2)) for turns in range(4)]
    differences = np.sqrt(np.min(squares, axis=0)) + np.abs(rest[:, -1] - first[-1])
    return known[differences.argmin()][0] if differences.min() < _ALIKE else None
