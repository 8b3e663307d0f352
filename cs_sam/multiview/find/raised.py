"""What stands on a table that has a texture, found without SAM: there the views, laid on the table, disagree."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np
import shapely

from woodencube.cs_sam.multiview.find.silhouettes import largest_polygon
from woodencube.cs_sam.multiview.fit.photo_consistency import TEXTURED_TRUST, PhotoConsistency, agreement_at
from woodencube.cs_sam.multiview.fit.snapping import views_of
from woodencube.cs_sam.multiview.fit.sweep import likely_heights
from woodencube.cs_sam.multiview.posed import Grid, PosedImage
from woodencube.cs_sam.multiview.prisms import LEAST_STEP_MM, Prism
from woodencube.geometry.arrays import Floats
from woodencube.geometry.boxes import convex_hull

_CELL_PX, _MOST_CELLS = 2.5, 700**2
_BLUR_CELLS, _LEAST_CELLS_WIDE = 9, 11  # over which views are correlated; a place must be wider than that
_TEXTURED, _DISAGREEING = 0.25, 0.32  # the usual correlation on the table, and a share of that
_MOST_PLACES = 40  # the largest ones, which bounds the time
_TABLE_PERCENTILE = 75  # of the agreement: above the median, since parts cover some of the table
_LEAST_CAMERA_HEIGHT = 1.5  # times a top's: from lower down, what it hides reaches too far


@dataclass(frozen=True, eq=False)
class Raised:
    """A top whose outline is only rough."""

    outline: shapely.Polygon
    top_mm: float
    base_mm: float
    seen_in: PosedImage


class TableMap:
    """Where the views of a region do not show the table, or the top of a part at ``z_mm``."""

    def __init__(self, images: Sequence[PosedImage], region: shapely.Geometry, z_mm: float = 0) -> None:
        bounds, self._images, self._z_mm = np.reshape(region.bounds, (2, 2)), images, z_mm
        pixel_mm = float(np.median([each.position_mm[2] / each.focal_px for each in images]))
        self._grid = grid = Grid.over(
            bounds, max(_CELL_PX * pixel_mm, np.sqrt((bounds[1] - bounds[0]).prod() / _MOST_CELLS))
        )
        products, counts = agreement_at(images, grid, z_mm)
        inside = self._grid.drawn([shapely.get_coordinates(each.exterior) for each in shapely.get_parts(region)]) & (
            counts > 1
        )
        inside = cv2.erode(inside.astype(np.uint8), np.ones((_BLUR_CELLS,) * 2, np.uint8)) > 0
        agreement = cv2.blur(products / np.maximum(counts * (counts - 1), 1), (_BLUR_CELLS,) * 2)
        usual = np.percentile(agreement[inside][::7], _TABLE_PERCENTILE) if inside.any() else 0
        self.textured = bool(usual > _TEXTURED)
        self._covered = inside & (agreement < _DISAGREEING * usual) & self.textured

    def unexplained(self, prisms: Sequence[Prism]) -> list[Raised]:
        """Those of the covered places whose texture agrees at some height."""
        return [each for each in map(self._raised, self.covered(prisms)) if each]

    def covered(self, prisms: Sequence[Prism]) -> list[Floats]:
        """What is left when the table that these prisms hide from any view is taken away."""
        cameras_mm, hidden = np.array([each.position_mm for each in self._images]), []
        for prism in prisms:
            views = cameras_mm[cameras_mm[:, 2] > _LEAST_CAMERA_HEIGHT * prism.top_mm, None]
            shadows = views[..., :2] + (prism.corners - views[..., :2]) * views[..., 2:] / (
                views[..., 2:] - prism.top_mm
            )
            hidden.append(convex_hull(np.vstack([prism.corners, *shadows])))
        disc = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (_LEAST_CELLS_WIDE,) * 2)
        left = cv2.morphologyEx((self._covered & ~self._grid.drawn(hidden)).astype(np.uint8), cv2.MORPH_OPEN, disc)
        contours = sorted(cv2.findContours(left, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0], key=cv2.contourArea)
        return [self._grid.to_mm(each[:, 0].astype(float)) for each in contours[-_MOST_PLACES:] if len(each) > 3]

    def _raised(self, place_mm: Floats) -> Raised | None:
        hull = shapely.orient_polygons(shapely.MultiPoint(place_mm).convex_hull.simplify(self._grid.cell_mm))
        if not hull.area or len(views := views_of(Prism(np.array(hull.exterior.coords[:-1]), 0, 0), self._images)) < 2:
            return None
        points_px = views[0].project(np.insert(hull.exterior.coords[:-1], 2, self._z_mm, axis=1))
        for top_mm in likely_heights(views[0], shapely.Polygon(points_px), views):
            rough = Prism(views[0].back_project(points_px, top_mm), 0, top_mm, self._z_mm)
            if (
                top_mm > self._z_mm + LEAST_STEP_MM * bool(self._z_mm)
                and (consistency := PhotoConsistency.round(rough, views)).trust > TEXTURED_TRUST
            ):
                outline = largest_polygon(consistency.extent(rough))
                return Raised(outline if outline.area else rough.polygon, top_mm, self._z_mm, views[0])
        return None
