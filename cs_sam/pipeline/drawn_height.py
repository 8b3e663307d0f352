"""How high a top face is that a person has drawn in one view, by the solver's own fit in a few other views."""

from collections.abc import Callable

import numpy as np
import shapely

from woodencube.cs_sam.multiview.fit.hypotheses import best_of, selection_score
from woodencube.cs_sam.multiview.fit.outlines import prisms_of
from woodencube.cs_sam.multiview.fit.sweep import likely_heights
from woodencube.cs_sam.multiview.posed import PosedImage
from woodencube.cs_sam.multiview.prisms import HeightMap
from woodencube.dataset.scenes.field_of_view import field_of, slopes_of
from woodencube.dataset.scenes.solutions import SceneSolution, SolvedView
from woodencube.geometry.arrays import Floats, Rgb
from woodencube.geometry.boxes import quad_to_box

_MOST_VIEWS = 5
_LEAST_DESCENT = 0.3  # of a ray; a flatter view sees hardly any top
_ALIKE = 0.15  # of each side; a solved part of this size says at which height to look
_LIKE_HEIGHT = 0.2
_GUESSES = (0.25, 0.6, 1.0)  # heights, as shares of the short side, for a top with no texture and no like
_LEAST_TOP = 0.02  # of the short side
_ERROR_PX = 1.0  # of a drawn side
_GOOD = 0.6  # a score that ends the search


def top_height_mm(
    solution: SceneSolution, drawn_in: SolvedView, quad_px: Floats, read: Callable[[SolvedView], Rgb]
) -> float | None:
    """Above the table. None if the label is not over the table, or no other view shows its place."""
    view = solution.view_of(drawn_in)
    if not np.isfinite(foot_mm := view.back_project(quad_px, 0)).all():
        return None
    if not (others := _others(solution, drawn_in, foot_mm.mean(axis=0))):
        return None
    own, *_ = images = [
        PosedImage.of(index, read(solved), solved.camera, solution.view_of(solved).base_T_camera)
        for index, solved in enumerate([drawn_in, *others])
    ]
    points_px = own.from_original(quad_px, drawn_in.camera)
    if not (polygon := shapely.Polygon(points_px)).is_valid:
        return None

    def sides_mm(top_mm: float) -> Floats:
        return quad_to_box(view.back_project(quad_px, top_mm)[:, :2])[2:4]

    short_mm = float(sides_mm(0)[1])
    likes = {
        round(part.top_mm): part.top_mm
        for part in solution.parts
        if np.abs(sides_mm(part.top_mm) / np.sort(part.size_mm[:2])[::-1] - 1).max() < _ALIKE
    }
    swept = likely_heights(own, polygon, images)
    best, score = next(iter(swept or likes.values()), None), 0.0
    for top_mm in [*swept, *list(likes.values())[:2], *(share * short_mm for share in _GUESSES)]:
        top_mm = max(top_mm, _LEAST_TOP * short_mm)
        if score > _GOOD or top_mm > view.position_mm[2] / 2:
            continue
        outline = shapely.Polygon(own.back_project(points_px, top_mm))
        error_mm = _ERROR_PX * float(own.pixel_mm(np.append(outline.centroid.coords[0], top_mm)))
        for prism in best_of(prisms_of(outline, error_mm, top_mm)[:1], images, HeightMap([]), 0)[:1]:
            if selection_score(prism) > score:
                best, score = prism.top_mm, selection_score(prism)
    if best is None:
        return None
    # Grooves and holes make a top seem lower than it is, and its like was fitted in all the views.
    near = (each for each in likes.values() if abs(best - each) < _LIKE_HEIGHT * each)
    return min(near, key=lambda each: abs(best - each), default=max(float(best), _LEAST_TOP * short_mm))


def _others(solution: SceneSolution, drawn_in: SolvedView, place_mm: Floats) -> list[SolvedView]:
    """Views that see the place from above, spread from the nearest camera to the farthest."""
    start_mm, found = solution.view_of(drawn_in).position_mm, []
    for solved in solution.views:
        spoke_mm = (view := solution.view_of(solved)).position_mm - place_mm
        apart_mm = float(np.linalg.norm(view.position_mm - start_mm))
        steep = spoke_mm[2] > _LEAST_DESCENT * np.linalg.norm(spoke_mm)
        if apart_mm > 1 and steep and field_of(solved.camera).holds(slopes_of(view, place_mm[None])).any():
            found.append((apart_mm, solved))
    found.sort(key=lambda each: each[0])
    return [found[i][1] for i in np.unique(np.linspace(0, len(found) - 1, _MOST_VIEWS).astype(int))] if found else []
