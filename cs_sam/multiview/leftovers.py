"""What is probably a part, but could not be fitted."""

from collections.abc import Sequence

import numpy as np
import shapely

from woodencube.cs_sam.multiview.posed import PosedImage
from woodencube.cs_sam.multiview.prisms import Prism
from woodencube.cs_sam.multiview.silhouettes import Silhouette
from woodencube.cs_sam.multiview.snapping import views_of
from woodencube.cs_sam.multiview.stations import Station
from woodencube.cs_sam.multiview.survey import LEAST_HEIGHT_MM, Survey
from woodencube.dataset.solutions import Unfitted

_CRISP = 0.7  # a silhouette's quality
_SAME_COLOUR, _UNLIKE_THE_TABLE = 0.25, 0.2
_SIZES = (0.2, 2.5)  # times the area of a part's silhouette
_MOST_SLENDER = 3
_STEEPEST_LEAN = 1.2


def leftovers_of(survey: Survey, stations: Sequence[Station]) -> list[Unfitted]:
    """What stands up from the table, what has the colour and size of a part, and what has most of a part's edges."""
    places: list[tuple[shapely.Geometry, float, PosedImage]] = [
        (each.outline, each.top_mm, each.seen_in)
        for each in survey.raised()
        if LEAST_HEIGHT_MM < each.top_mm < _MOST_SLENDER * each.outline.area**0.5
    ]
    places += [(each.polygon, each.top_mm, views_of(each, survey.images)[0]) for each in survey.glimpses]
    known = survey.outlined()
    for each in survey.unexplained():
        flat = survey.tops_mm[each] and survey.tops_mm[each][0] < LEAST_HEIGHT_MM
        if each.quality > _CRISP and not flat and (like := _lookalike(each, known)):
            outline = shapely.MultiPoint(each.image.lay(each.points_px, like.top_mm)).convex_hull
            if outline.intersects(survey.rim) or outline.intersects(survey.region):
                places.append((outline, like.top_mm, each.image))
    found: list[Unfitted] = []
    for outline, z_mm, image in sorted(places, key=lambda each: -each[0].area):
        (x_mm, y_mm), radius_mm = outline.centroid.coords[0], float(shapely.minimum_bounding_radius(outline))
        if all(np.hypot(x_mm - each.x_mm, y_mm - each.y_mm) > each.radius_mm for each in found):
            x_mm, y_mm, z_mm, radius_mm = np.round([x_mm, y_mm, z_mm, radius_mm], 1).tolist()
            found.append(
                Unfitted(x_mm=x_mm, y_mm=y_mm, z_mm=z_mm, radius_mm=radius_mm, seen_in=stations[image.index].images[0])
            )
    return found


def still_open(unfitted: Sequence[Unfitted], prisms: Sequence[Prism]) -> list[Unfitted]:
    """Without those that are at a prism after all."""
    tree = shapely.STRtree([each.polygon for each in prisms])
    return [e for e in unfitted if not len(tree.query(shapely.Point(e.x_mm, e.y_mm), "dwithin", e.radius_mm / 3))]


def _lookalike(silhouette: Silhouette, known: Sequence[tuple[Silhouette, Prism]]) -> Prism | None:
    image, colour = silhouette.image, silhouette.colour
    if np.hypot(*image.lean(silhouette.centre_px)) > _STEEPEST_LEAN or np.linalg.norm(colour) < _UNLIKE_THE_TABLE:
        return None
    for other, prism in known:
        there = prism.moved(image.lay(silhouette.centre_px, prism.top_mm) - prism.box[:2])
        share = silhouette.polygon.area / shapely.Polygon(there.silhouette_px(image)).area
        least = _SIZES[0] if silhouette.cut else 2 * _SIZES[0]
        if (
            least < share < _SIZES[1]
            and np.linalg.norm(other.colour - colour) < _SAME_COLOUR * np.linalg.norm(colour) + 0.05
        ):
            return prism
    return None
