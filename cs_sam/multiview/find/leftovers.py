"""What is probably a part, but has not been fitted: a last try with SAM, and a report if that fails."""

from collections.abc import Iterator, Sequence
from itertools import combinations
from typing import NamedTuple

import cv2
import numpy as np
import shapely

from woodencube.cs_sam.multiview.find.confirmation import standing_silhouettes
from woodencube.cs_sam.multiview.find.mask_generator import MaskGenerator
from woodencube.cs_sam.multiview.find.reconstruction import CRISP, LEAST_HEIGHT_MM, Reconstruction
from woodencube.cs_sam.multiview.find.silhouettes import Silhouette, colours_in
from woodencube.cs_sam.multiview.fit.snapping import views_of
from woodencube.cs_sam.multiview.posed import PosedImage
from woodencube.cs_sam.multiview.prisms import Prism
from woodencube.cs_sam.multiview.viewpoints import Viewpoint
from woodencube.dataset.scenes.solutions import Unfitted
from woodencube.geometry.arrays import Floats

_SAME_COLOUR, _UNLIKE_THE_TABLE = 0.25, 0.2  # a share of a colour's distance from the table's, and that distance
_SIZES = (0.2, 2.5)  # times the area of a part's silhouette
_STEEPEST_LEAN = 1.2  # the tangent of 50 degrees; a flatter ray places a silhouette badly
_MOST_SLENDER = 3  # times its width, that a leftover may be high
_MOST_WINDOWS = 2  # each may cost a run of SAM's encoder
_CELL_PX = 6  # between the pixels whose colour is tested
_AT_PRISM_DIVISOR = 3  # a leftover within a third of its radius of a prism is that prism
_MOST_EXPLAINED = 0.3  # of a weak candidate's area; if prisms cover more, it is one of them
_SAME_PLACE = 0.5  # of the larger of two outlines; the border may cut the other
_FAIR = 0.5  # the quality from which an outline can bear out a crisp one
_HIDING = 0.2  # of the larger of an outline and a hidden place, that they share
_LEAST_BLOB_CELLS = 12  # smaller blobs are specks
_COLOUR_NOISE = 0.05  # in log levels: colours this close are the same, however near the table's they are


class Place(NamedTuple):
    outline: shapely.Geometry
    z_mm: float
    seen_in: PosedImage


def segment_leftovers(reconstruction: Reconstruction, generator: MaskGenerator) -> None:
    """Show SAM the places that are left over, in the views that have most of them whole."""
    shown: set[PosedImage] = set()
    for _ in range(_MOST_WINDOWS):
        places = _apart([*_places(reconstruction), *_colour_blobs(reconstruction)])
        boxes = {
            each: [box for place in places if (box := _box_px(place, each)) is not None]
            for each in reconstruction.images
        }
        fresh = (each for each in reconstruction.images if each not in shown and boxes[each])
        if not (image := max(fresh, key=lambda each: len(boxes[each]) - each.pose[2, 2] / 2, default=None)):
            return
        shown.add(image)
        window = generator.window_of(image)
        centres_px = np.reshape(boxes[image], (-1, 2, 2)).mean(axis=1)
        found = window.outline_boxes(boxes[image]) + [each for px in centres_px for each in window.outline_point(px)]
        reconstruction.region = reconstruction.region | shapely.union_all([each.outline for each in places])
        reconstruction.propose(found)
        reconstruction.settle()


def leftovers_of(reconstruction: Reconstruction, viewpoints: Sequence[Viewpoint]) -> list[Unfitted]:
    found = []
    for outline, z_mm, image in _apart(list(_places(reconstruction))):
        x_mm, y_mm, z_mm, radius_mm = np.round([*outline.centroid.coords[0], z_mm, _radius(outline)], 1).tolist()
        seen_in = viewpoints[image.index].images[0]
        found.append(Unfitted(x_mm=x_mm, y_mm=y_mm, z_mm=z_mm, radius_mm=radius_mm, seen_in=seen_in))
    return found


def still_open(unfitted: Sequence[Unfitted], prisms: Sequence[Prism]) -> list[Unfitted]:
    """Without those that are at a prism after all."""
    tree = shapely.STRtree([each.polygon for each in prisms])
    return [
        e
        for e in unfitted
        if not len(tree.query(shapely.Point(e.x_mm, e.y_mm), "dwithin", e.radius_mm / _AT_PRISM_DIVISOR))
    ]


def _places(reconstruction: Reconstruction) -> Iterator[Place]:
    """What stands up from the table, what has most of a part's edges, and what has the colour and size of a part."""
    for raised in reconstruction.raised():
        if LEAST_HEIGHT_MM < raised.top_mm < _MOST_SLENDER * raised.outline.area**0.5:
            yield Place(raised.outline, raised.top_mm, raised.seen_in)
    found = shapely.union_all([each.polygon for each in reconstruction.prisms])
    for prism in reconstruction.weak_candidates:
        if (prism.polygon & found).area < _MOST_EXPLAINED * prism.area_mm2 and (
            views := views_of(prism, reconstruction.images)
        ):
            yield Place(prism.polygon, prism.top_mm, views[0])
    yield from _outlined_twice(reconstruction)
    yield from _hiding_the_table(reconstruction)
    known = reconstruction.outlined()
    for each in reconstruction.unexplained():
        flat = reconstruction.tops_mm[each] and reconstruction.tops_mm[each][0] < LEAST_HEIGHT_MM
        if each.quality > CRISP and not flat:
            yield from _lookalikes(reconstruction, each, known)


def _outlined_twice(reconstruction: Reconstruction) -> Iterator[Place]:
    """What SAM has outlined at one place above the table in two views, and crisply in one of them."""
    places = {
        Place(each.hull_at(top_mm), top_mm, each.image): each.quality > CRISP
        for each, top_mm in standing_silhouettes(reconstruction, _FAIR)
        if np.hypot(*each.image.lean(each.centre_px)) < _STEEPEST_LEAN
    }
    for larger, smaller in combinations(sorted(places, key=lambda each: -each.outline.area), 2):
        if (
            larger.seen_in is not smaller.seen_in
            and (places[larger] or places[smaller])
            and (larger.outline & smaller.outline).area > _SAME_PLACE * larger.outline.area
            and shapely.intersects(larger.outline, [reconstruction.rim, reconstruction.region]).any()
        ):
            yield larger


def _hiding_the_table(reconstruction: Reconstruction) -> Iterator[Place]:
    """What SAM has outlined above the table in one view, where the views do not show the table's texture either."""
    standing = standing_silhouettes(reconstruction)
    standing += [(each, reconstruction.tops_mm[each][0]) for each in reconstruction.underrated()]
    hidden = reconstruction.hidden_places() if standing else []
    for each, top_mm in standing:
        outline = each.hull_at(top_mm)
        if not each.cut and any((outline & place).area > _HIDING * max(outline.area, place.area) for place in hidden):
            yield Place(outline, top_mm, each.image)


def _colour_blobs(reconstruction: Reconstruction) -> Iterator[Place]:
    """What has the colour and size of a part in any key view, also where SAM has not looked."""
    known = [each for each in reconstruction.outlined() if np.linalg.norm(each[0].colour) > _UNLIKE_THE_TABLE]
    palette = np.unique(np.round([each.colour for each, _ in known], 1), axis=0)
    for image in reconstruction.images if known else ():
        colours = colours_in(image, image.pixels[::_CELL_PX, ::_CELL_PX])
        like = np.any([_same_colour(colours, each) for each in palette], axis=0).astype(np.uint8)
        for prism in reconstruction.prisms + reconstruction.flat:
            hull = np.rint(prism.silhouette_px(image) / _CELL_PX).astype(np.int32)
            cv2.polylines(cv2.fillPoly(like, [hull], 0), [hull], True, 0, 3)
        for contour in cv2.findContours(like, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]:
            if cv2.contourArea(contour) > _LEAST_BLOB_CELLS:
                outline = shapely.Polygon(contour[:, 0] * _CELL_PX)
                yield from _lookalikes(reconstruction, Silhouette(image, outline, 0, True, _CELL_PX), known)


def _lookalikes(
    reconstruction: Reconstruction, silhouette: Silhouette, known: Sequence[tuple[Silhouette, Prism]]
) -> list[Place]:
    """Its place, at the height of the first part that it is like."""
    image, colour = silhouette.image, silhouette.colour
    if np.hypot(*image.lean(silhouette.centre_px)) > _STEEPEST_LEAN or np.linalg.norm(colour) < _UNLIKE_THE_TABLE:
        return []
    for prism in (prism for other, prism in known if _same_colour(other.colour, colour)):
        there = prism.moved(image.back_project(silhouette.centre_px, prism.top_mm) - prism.box[:2])
        share = silhouette.polygon.area / shapely.Polygon(there.silhouette_px(image)).area
        outline = silhouette.hull_at(prism.top_mm)
        if (
            _SIZES[0] * (2 - silhouette.cut) < share < _SIZES[1]
            and shapely.intersects(outline, [reconstruction.rim, reconstruction.region]).any()
        ):
            return [Place(outline, prism.top_mm, image)]
    return []


def _same_colour(colours: Floats, colour: Floats) -> np.ndarray:
    return np.asarray(np.linalg.norm(colours - colour, axis=-1) < _SAME_COLOUR * np.linalg.norm(colour) + _COLOUR_NOISE)


def _apart(places: Sequence[Place]) -> list[Place]:
    """The largest of each set that are at one place."""
    kept: list[Place] = []
    for place in sorted(places, key=lambda each: -each.outline.area):
        if all(place.outline.centroid.distance(each.outline.centroid) > _radius(each.outline) for each in kept):
            kept.append(place)
    return kept


def _radius(outline: shapely.Geometry) -> float:
    return float(shapely.minimum_bounding_radius(outline))


def _box_px(place: Place, image: PosedImage) -> Floats | None:
    """None unless the image has the whole of it."""
    corners_mm = shapely.get_coordinates(place.outline)
    points_px = image.project(np.vstack([np.insert(corners_mm, 2, z_mm, axis=1) for z_mm in (0, place.z_mm)]))
    return (
        np.append(points_px.min(axis=0), points_px.max(axis=0))
        if image.contains(points_px, 2 * _CELL_PX).all()
        else None
    )
