"""Where the parts of a scene truly are in a picture."""

import numpy as np
import shapely
from shapely import affinity

from woodencube.capture.simulation.parts import edges
from woodencube.capture.simulation.scene import Scene, Solid
from woodencube.dataset.labels import Label
from woodencube.geometry.arrays import Floats
from woodencube.geometry.boxes import canonical_quad, convex_hull, xyxy_to_quad
from woodencube.geometry.camera import View, pixels_to_slopes

_GRID_MM = 1e-6  # walls share their edges, and without a grid rounding can make their union fail
_MOST_HIDDEN = 0.5
_NEAREST_MM = 1


def true_labels(scene: Scene, view: View) -> list[Label]:
    """The least rectangle round the top face of each part in the field of view.

    Those that the border cuts are difficult, and so are those whose face is more than half hidden.
    """
    labels, size_px = [], (view.camera.width, view.camera.height)
    for part in in_sight(scene, view):
        quad = canonical_quad(view.project(part.top))
        cut = ((quad < 0) | (quad > size_px)).any()
        labels.append(Label(quad, part.kind, int(cut or hidden_share(scene, part, view.position_mm) > _MOST_HIDDEN)))
    return labels


def silhouettes(scene: Scene, view: View) -> list[Floats]:
    """The convex outline of each part of :func:`true_labels`, side faces included."""
    return [convex_hull(view.project(part.corners)) for part in in_sight(scene, view)]


def in_sight(scene: Scene, view: View) -> list[Solid]:
    """The parts of :func:`true_labels`, in the same order."""
    frame = xyxy_to_quad([0, 0, view.camera.width, view.camera.height])
    border = np.linspace(frame, np.roll(frame, -1, axis=0), 8, endpoint=False, axis=1).reshape(-1, 2)
    # Judged before distortion, whose polynomial can fold points from far outside back into the image.
    field = shapely.Polygon(pixels_to_slopes(border, view.camera))

    def seen(part: Solid) -> bool:
        local = view.to_camera(np.concatenate([part.top, part.corners]))
        if view.position_mm[2] <= part.top_mm or local[:, 2].min() <= _NEAREST_MM:
            return False
        return bool(field.intersects(shapely.Polygon(local[:4, :2] / local[:4, 2:])))

    return list(filter(seen, scene.blocks))


def hidden_share(scene: Scene, part: Solid, eye_mm: Floats) -> float:
    """The share of a part's top face that other parts hide from an eye above it."""
    face, eye = part.footprint, eye_mm[:2]
    higher = [other for other in scene.blocks if other.top_mm > part.top_mm and other.base_mm < eye_mm[2]]
    if not higher:
        return 0.0
    sightlines = shapely.MultiPoint([*face.exterior.coords, eye]).convex_hull
    left = face
    for other, near in zip(higher, shapely.intersects(sightlines, [each.footprint for each in higher]), strict=True):
        if near:
            # What stands above the face, as the eye casts it on the face's plane: its lower and upper rims, and walls.
            drops_mm = np.maximum(eye_mm[2] - np.array([max(other.base_mm, part.top_mm), other.top_mm]), 0.01)
            low, high = (eye_mm[2] - part.top_mm) / drops_mm
            sides = edges(other.footprint) - eye
            walls = shapely.convex_hull(shapely.multipoints(eye + np.concatenate([sides * low, sides * high], axis=1)))
            rim = affinity.scale(other.footprint, low, low, origin=tuple(eye))
            cast = shapely.union_all([rim, *walls[shapely.area(walls) > 1e-6]], grid_size=_GRID_MM)
            left = left.difference(cast)
    return float(1 - left.area / face.area)
