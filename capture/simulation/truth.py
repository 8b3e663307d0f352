"""Where the blocks of a scene truly are in a picture."""

import numpy as np
import shapely

from woodencube.capture.simulation.scene import Scene, WoodenBlock
from woodencube.dataset.labels import Label
from woodencube.geometry.arrays import Floats
from woodencube.geometry.boxes import canonical_quad, convex_hull, xyxy_to_quad
from woodencube.geometry.camera import View, pixels_to_slopes


def true_labels(scene: Scene, view: View) -> list[Label]:
    """The top face of each block in sight. Those that the border cuts are difficult."""
    labels, size_px = [], (view.camera.width, view.camera.height)
    for block in _in_sight(scene, view):
        quad = canonical_quad(view.project(block.top))
        labels.append(Label(quad, block.kind, int(((quad < 0) | (quad > size_px)).any())))
    return labels


def silhouettes(scene: Scene, view: View) -> list[Floats]:
    """The outline of each block of :func:`true_labels`, side faces included."""
    return [convex_hull(view.project(block.corners)) for block in _in_sight(scene, view)]


def _in_sight(scene: Scene, view: View) -> list[WoodenBlock]:
    # Judged before distortion, whose polynomial can fold points from far outside back into the image.
    corners_px = xyxy_to_quad([0, 0, view.camera.width, view.camera.height])
    border_px = np.linspace(corners_px, np.roll(corners_px, -1, axis=0), 32, endpoint=False, axis=1).reshape(-1, 2)
    field = shapely.Polygon(pixels_to_slopes(border_px, view.camera))
    return [
        block
        for block in scene.blocks
        if view.position_mm[2] > block.size_mm[2]
        and ((top := view.to_camera(block.top))[:, 2] > 0).all()
        and field.intersects(shapely.Polygon(top[:, :2] / top[:, 2:]))
    ]
