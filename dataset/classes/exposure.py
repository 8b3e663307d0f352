"""Bringing the colours of a new scene into the light that a dataset's groups were seen in."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from woodencube.dataset.classes.appearance import Appearance
from woodencube.dataset.classes.colours import LOG_OFFSET, colour_distance, may_be_one_table
from woodencube.dataset.classes.likeness import ALIKE, Descriptor, size_distance

_STEP = 0.05  # in log levels; a smaller change of exposure is of no account


def exposure_change(parts: Sequence[Sequence[Descriptor]], groups: Sequence[Descriptor]) -> float:
    """By how many log levels a scene's parts, each at all its turns, are to be brightened.

    A table that looks darker than before is the same table in less light, or another table. The colours of all the
    parts together say which.
    """
    pairs = []
    for turns in parts:
        sized = (each for each in groups if any(size_distance(turned, each) < ALIKE for turned in turns))
        if (own := turns[0].appearance) and (others := [each.appearance for each in sized if each.appearance]):
            pairs.append((own, others))
    changes = {
        _STEP * round((other.table.lightness - own.table.lightness) / _STEP)
        for own, others in pairs
        for other in others
        if may_be_one_table(own.table, other.table)
    }

    def misfit(change: float) -> float:
        total = 0.0
        for own, others in pairs:
            lit = brightened(own, change)
            distances = (
                colour_distance((lit.colour, e.colour), (lit.table, e.table), lit.gloss + e.gloss) for e in others
            )
            total += min(ALIKE, *distances) ** 2
        return total

    return min(sorted(changes | {0}, key=abs), key=misfit)


def brightened(appearance: Appearance, change: float) -> Appearance:
    colours_rgb = (np.array([appearance.colour_rgb, appearance.table_rgb]) + LOG_OFFSET) * np.exp(change) - LOG_OFFSET
    return replace(appearance, colour_rgb=colours_rgb[0].clip(0), table_rgb=colours_rgb[1].clip(0))
