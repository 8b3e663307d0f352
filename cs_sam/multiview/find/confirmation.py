"""What SAM outlines above the table in several views is a part, even if its edges are faint."""

from dataclasses import replace

import numpy as np
import shapely

from woodencube.cs_sam.multiview.find.reconstruction import CRISP, Reconstruction, outlined_by
from woodencube.cs_sam.multiview.find.selection import LEAST_QUALITY, is_sure, same_height
from woodencube.cs_sam.multiview.find.silhouettes import Silhouette

_CONFIRMING = 0.85, 0.4  # of a prism's silhouette, that SAM's must cover: of any outline, and of a known shape
_CLEARLY_STANDING = 2  # times the least height
_MOST_HOLE = 0.2  # of its part's silhouette
_SHADOW_HUE = 0.5  # of its darkness, by which a shadow's hue may differ from the table's
_TOUCHING = 3  # times an outline's error


def propose_confirmed(reconstruction: Reconstruction) -> None:
    """Fits with edges too faint to stand alone, as of grey on grey, that SAM has outlined in several views."""
    standing = sorted(standing_silhouettes(reconstruction), key=lambda each: -each[0].quality)
    fits = [each for each in reconstruction.reserve if each.quality <= LEAST_QUALITY]
    for each, top_mm in standing:
        if not each.cut and not outlined_by(each, fits, _CONFIRMING[False]):
            fits += reconstruction.fits_of(each, [top_mm])[:1]
    for prism in fits:
        usable = (each for each, _ in standing if prism.rigid or not each.cut)
        if len(views := {each.image for each in usable if outlined_by(each, [prism], _CONFIRMING[prism.rigid])}) > 1:
            reconstruction.add_candidate(reconstruction.rescored(replace(prism, confirmations=len(views) - 1)))


def drop_holes(reconstruction: Reconstruction) -> None:
    """A hole has the height of its part, and its edge may show where the part's does not."""
    for each, top_mm in standing_silhouettes(reconstruction):
        reconstruction.prisms = [
            prism
            for prism in reconstruction.prisms
            if is_sure(prism)
            or not same_height(prism.top_mm, top_mm)
            or not (top := shapely.Polygon(each.image.project(prism.at(prism.top_mm)))).within(each.polygon)
            or top.area > _MOST_HOLE * each.polygon.area
        ]


def standing_silhouettes(reconstruction: Reconstruction, least: float = CRISP) -> list[tuple[Silhouette, float]]:
    """The crisp ones that no prism explains and that clearly stand above the table, each with its height."""
    least_mm = _CLEARLY_STANDING * reconstruction.least_height_mm
    crisp = ((each, reconstruction.tops_mm[each]) for each in reconstruction.unexplained() if each.quality > least)
    high = [(each, tops_mm[0]) for each, tops_mm in crisp if tops_mm and min(tops_mm) > least_mm]
    return [(each, top_mm) for each, top_mm in high if not _may_be_shadow(reconstruction, each)]


def _may_be_shadow(reconstruction: Reconstruction, silhouette: Silhouette) -> bool:
    """A shadow seems to stand, since one of its edges is that of the part that casts it."""
    brightness, *hue = silhouette.colour
    hulls = [shapely.Polygon(each.silhouette_px(silhouette.image)) for each in reconstruction.prisms]
    touching = shapely.dwithin(hulls, silhouette.polygon, _TOUCHING * silhouette.error_px)
    beside = touching & ~shapely.within(hulls, silhouette.polygon)  # one that is inside may be a hole or a mark
    return bool(beside.any() and np.hypot(*hue) < -_SHADOW_HUE * brightness)
