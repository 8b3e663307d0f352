"""Where the blocks of a scene truly are in a picture."""

import numpy as np

from woodencube.capture.simulation.scene import Scene, WoodenBlock
from woodencube.dataset.cubes import seen_shares
from woodencube.dataset.labels import Label
from woodencube.geometry.arrays import Floats
from woodencube.geometry.boxes import canonical_quad, convex_hull
from woodencube.geometry.camera import View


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
    inside, _ = seen_shares(view, np.reshape([block.corners for block in scene.blocks], (-1, 8, 3)))
    return [b for b, share in zip(scene.blocks, inside, strict=True) if share and view.position_mm[2] > b.size_mm[2]]
