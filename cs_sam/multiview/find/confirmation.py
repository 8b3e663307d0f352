"""What SAM outlines at one height in several views is a part, even if its edges are faint."""

from dataclasses import replace

import numpy as np
import shapely

from woodencube.cs_sam.multiview.find.reconstruction import CRISP, Reconstruction, outlined_by
from woodencube.cs_sam.multiview.find.selection import LEAST_QUALITY, same_height
from woodencube.cs_sam.multiview.find.silhouettes import Silhouette

_CONFIRMING, _CLEARLY_STANDING = 0.85, 2  # of a prism's silhouette, and times the least height
_TOUCHING = 3  # times an outline's error


def propose_confirmed(reconstruction: Reconstruction) -> None:
    """Fits with edges too faint to stand alone, as of grey on grey, that SAM has outlined in several views."""
    standing = standing_silhouettes(reconstruction)
    for prism in (each for each in reconstruction.reserve if not (each.rigid or each.quality > LEAST_QUALITY)):
        views = {
            each.image
            for each, top_mm in standing
            if not each.cut and same_height(top_mm, prism.top_mm) and outlined_by(each, [prism], _CONFIRMING)
        }
        if len(views) > 1:
            reconstruction.add_candidate(reconstruction.rescored(replace(prism, confirmed=True)))


def standing_silhouettes(reconstruction: Reconstruction) -> list[tuple[Silhouette, float]]:
    """The crisp ones that no prism explains and that clearly stand above the table, each with its height."""
    least_mm = _CLEARLY_STANDING * reconstruction.least_height_mm
    crisp = ((each, reconstruction.tops_mm[each]) for each in reconstruction.unexplained() if each.quality > CRISP)
    high = [(each, tops_mm[0]) for each, tops_mm in crisp if tops_mm and min(tops_mm) > least_mm]
    return [(each, top_mm) for each, top_mm in high if not _may_be_shadow(reconstruction, each)]


def _may_be_shadow(reconstruction: Reconstruction, silhouette: Silhouette) -> bool:
    """A shadow seems to stand, since one of its edges is that of the part that casts it."""
    brightness, *hue = silhouette.colour
    hulls = [shapely.Polygon(each.silhouette_px(silhouette.image)) for each in reconstruction.prisms]
    touches = shapely.dwithin(hulls, silhouette.polygon, _TOUCHING * silhouette.error_px).any()
    return bool(touches and np.hypot(*hue) < -brightness)
