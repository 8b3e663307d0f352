"""Looking again where a prompt or the robot says that a part is."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
import shapely

from woodencube.cs_sam.multiview.find.mask_generator import MaskGenerator
from woodencube.cs_sam.multiview.find.reconstruction import Reconstruction
from woodencube.cs_sam.multiview.find.silhouettes import Window
from woodencube.cs_sam.multiview.fit.fitting import scored
from woodencube.cs_sam.multiview.fit.hypotheses import prisms_from, snapped
from woodencube.cs_sam.multiview.posed import PosedImage
from woodencube.cs_sam.multiview.prisms import HeightMap, Prism, level_of
from woodencube.cs_sam.multiview.viewpoints import ImageCache
from woodencube.dataset.scenes.placed import Placed
from woodencube.geometry.arrays import Floats
from woodencube.geometry.boxes import image_xyxy, xyxy_to_quad

if TYPE_CHECKING:
    from woodencube.cs_sam.sam.segmenter import Segmenter

_PLACED = 0.3  # of quality
_MOST_WINDOWS = 2  # each may cost a run of SAM's encoder
_ANSWERED = 0.45  # the IoU of a prompt with the box round a prism


def propose_prompted(reconstruction: Reconstruction, generator: MaskGenerator, cache: ImageCache) -> None:
    """SAM outlines the prompts that are on no prism, in the key views that have most of them."""
    waiting = []
    for image in reconstruction.images:
        viewpoint = cache.viewpoints[image.index]
        found = shapely.envelope([shapely.Polygon(each.silhouette_px(image)) for each in reconstruction.prisms])
        found = shapely.intersection(found, shapely.box(0, 0, *image.pixels.shape[1::-1]))
        boxes = []
        for prompt in (each for each in viewpoint.prompts if each.box is not None):
            corners_px = image.from_original(xyxy_to_quad(np.array(prompt.box, float)), viewpoint.view.camera)
            box = shapely.MultiPoint(corners_px).envelope
            shared = shapely.area(shapely.intersection(found, box))
            if not (shared > _ANSWERED * (shapely.area(found) + box.area - shared)).any():
                boxes.append(np.array(box.bounds))
        waiting += [(image, boxes)] if boxes else []
    for image, boxes in sorted(waiting, key=lambda each: -len(each[1]))[:_MOST_WINDOWS]:
        reconstruction.propose(generator.window_of(image).outline_boxes(boxes))


def propose_placed(reconstruction: Reconstruction, placed: Sequence[Placed]) -> None:
    """A stated cube, wherever the robot put a part and none was found."""
    if not reconstruction.edge_mm:
        return
    for each in placed:
        point_mm, yaw_rad = place_of(each, reconstruction.rig.base_T_workplane)
        if not any(one.edge_mm and shapely.contains_xy(one.polygon, *point_mm[:2]) for one in reconstruction.prisms):
            reconstruction.attempt(_cube_at(point_mm, yaw_rad, reconstruction.edge_mm))


def placed_in(
    image: PosedImage,
    placed: Sequence[Placed],
    base_T_workplane: Floats,
    edge_mm: float | None,
    segmenter: Callable[[], "Segmenter"],
) -> list[Prism]:
    """The placed parts that one image shows: as stated cubes, or else as SAM outlines them."""
    found, heights, window = [], HeightMap([]), None
    for point_mm, yaw_rad in (place_of(each, base_T_workplane) for each in placed):
        if not image.contains(
            point_px := image.project(point_mm), -image.focal_px * (edge_mm or 0) / 2 / image.position_mm[2]
        ):
            continue
        if edge_mm:
            prisms = [snapped(_cube_at(point_mm, yaw_rad, edge_mm), [image], heights, 0)]
        else:
            window = window or Window(segmenter(), image, image_xyxy(image.pixels.shape))
            offered = (prisms_from(each, [point_mm[2]], [image], heights, 0) for each in window.outline_point(point_px))
            prisms = [one for each in offered for one in each]
        # That the robot put it there is as good as a second view.
        found += [
            replace(each := scored(one, [image], heights), quality=min(each.quality + _PLACED, 1)) for one in prisms
        ]
    return found


def _cube_at(point_mm: Floats, yaw_rad: float, edge_mm: float) -> Prism:
    top_mm = level_of(point_mm[2], edge_mm) * edge_mm
    return replace(Prism.cube(edge_mm, point_mm[0], point_mm[1], yaw_rad), top_mm=top_mm, base_mm=top_mm - edge_mm)


def place_of(placed: Placed, base_T_workplane: Floats) -> tuple[Floats, float]:
    """The point and the yaw in the workplane's frame."""
    point_mm = np.linalg.solve(base_T_workplane, [placed.x_mm, placed.y_mm, placed.z_mm, 1])[:3]
    return point_mm, float(np.radians(placed.yaw_deg))
