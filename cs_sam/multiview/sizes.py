"""Finding the cubes' edge and the board's height, where they are not given or are wrong."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain

import numpy as np

from woodencube.cs_sam.multiview.adjustment import Adjustment
from woodencube.cs_sam.multiview.discovery import Candidate, Survey
from woodencube.cs_sam.multiview.heights import aligned, sweep_heights
from woodencube.cs_sam.multiview.planes import Eye
from woodencube.cs_sam.multiview.sightings import Sighting, measured_edge_mm

_SURE_SCORE = 0.75
_LEAST_BASELINE = 0.02  # of the distance to the board


@dataclass(frozen=True)
class Sizes:
    edge_mm: float
    board_z_mm: float


def survey_of(eyes: list[Eye], sizes: Sizes) -> Survey:
    return Survey(aligned(eyes, sizes.board_z_mm, sizes.edge_mm), sizes.board_z_mm, sizes.edge_mm)


def discover(
    eyes: list[Eye], edge_mm: float | None, board_z_mm: float | None
) -> tuple[Sizes | None, Survey | None, list[Candidate]]:
    """Try the given sizes, and unless they plainly fit, those that a sweep suggests."""
    given = Sizes(edge_mm, board_z_mm) if edge_mm and board_z_mm is not None else None
    positions = np.array([eye.base_T_camera[:3, 3] for eye in eyes])
    if np.ptp(positions, axis=0).max() < _LEAST_BASELINE * (positions[:, 2].min() - (board_z_mm or 0)):
        return given, None, []

    def attempt(sizes: Sizes) -> tuple[Sizes, Survey, list[Candidate]]:
        survey = survey_of(eyes, sizes)
        return sizes, survey, survey.candidates()

    def explained(each: tuple[Sizes | None, Survey | None, list[Candidate]]) -> float:
        sizes, _, found = each
        return sum(candidate.score**3 for candidate in found) * sizes.edge_mm**2 if sizes else 0

    def guesses() -> Iterator[list[Sizes]]:
        yield [given] if given else []
        heights = sweep_heights(eyes)
        if edge_mm:
            yield [Sizes(edge_mm, z) for z in heights]
        if len(heights) == 2:  # grooves make the top faces seem a little low
            yield [Sizes((heights[1] - heights[0]) * factor, heights[0]) for factor in (1, 1.08, 1.16)]
        for z in heights:
            yield [Sizes(share * (positions[:, 2].mean() - z), z) for share in np.geomspace(0.03, 0.16, 16)]

    best: tuple[Sizes | None, Survey | None, list[Candidate]] = None, None, []
    for batch in guesses():
        tries = (attempt(each) for each in batch if each.board_z_mm + 2 * each.edge_mm < positions[:, 2].min())
        best = max(chain([best], tries), key=explained)
        if best[2] and np.percentile([each.score for each in best[2]], 75) > (
            _SURE_SCORE if best[0] == given else 0.85
        ):
            break
    if (sizes := best[0]) and sizes.edge_mm != edge_mm:
        # Grooves mark out smaller squares in the plane of the top faces, so larger ones there get a try.
        top_z_mm = sizes.board_z_mm + sizes.edge_mm
        larger = (Sizes(edge, top_z_mm - edge) for edge in sizes.edge_mm * np.geomspace(1.15, 1.8, 6))
        best = max(chain([best], map(attempt, larger)), key=explained)
    return best


def better_sizes(
    sizes: Sizes, fit: Adjustment, sightings: list[Sighting], edge_mm: float | None, board_z_mm: float | None
) -> Sizes:
    """The given sizes, unless the measured ones contradict them."""
    top_z_mm = sizes.board_z_mm + sizes.edge_mm + fit.height_mm
    edge = measured_edge_mm([each for each in sightings if each.whole] or sightings)
    if edge_mm and abs(edge - edge_mm) < 0.025 * edge_mm:
        edge = edge_mm
    agrees = board_z_mm is not None and abs(top_z_mm - edge - board_z_mm) < max(2, 2.5 * fit.height_error_mm)
    return Sizes(edge, board_z_mm if agrees and board_z_mm is not None else top_z_mm - edge)
