"""Choosing among outlines that overlap."""

from woodencube.geometry.arrays import Floats, Ints


def best_packing(weights: Floats, firsts: Ints, seconds: Ints) -> list[int]:
    """Indices, heaviest first, of a heavy set that holds none of the pairs.

    Taking the heaviest first is not enough. Where grooved cubes stand flush, an outline across two of them can
    outweigh either, but not both. So each one that was passed over is tried in place of its rivals.
    """
    rivals: list[set[int]] = [set() for _ in weights]
    for first, second in zip(firsts.tolist(), seconds.tolist(), strict=True):
        rivals[first].add(second)
        rivals[second].add(first)

    def heaviest_first(indices: set[int]) -> list[int]:
        return sorted(indices, key=lambda index: (-weights[index], index))

    def filled(kept: set[int], offered: set[int]) -> set[int]:
        for index in heaviest_first(offered):
            if kept.isdisjoint(rivals[index]):
                kept.add(index)
        return kept

    every = set(range(len(weights)))
    kept, improved = filled(set(), every), True
    while improved:
        improved = False
        for index in heaviest_first(every - kept):
            ousted = kept & rivals[index]
            trial = filled((kept - ousted) | {index}, set().union(*(rivals[each] for each in ousted)))
            if weights[list(trial - kept)].sum() > weights[list(ousted)].sum() + 1e-6:
                kept, improved = trial, True
    return heaviest_first(kept)
