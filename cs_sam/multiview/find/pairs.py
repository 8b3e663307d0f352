"""A concave fit may be of two parts that touch, with no seam across its box."""

from collections.abc import Sequence

import shapely

from woodencube.cs_sam.multiview.find.selection import alike, kinds_of, same_height, select
from woodencube.cs_sam.multiview.fit.outlines import pieces_as_prisms
from woodencube.cs_sam.multiview.prisms import Prism

_NECK, _WHOLE = 0.07, 0.96  # of the root of the top's area, and of that area: a thin bar between two lobes has more
_LEAST_TWIN, _TWINS_COVER = 0.2, 0.93  # of a prism: the least that each of its equal pieces has, and all together
_LEAST_LOBE = 0.12  # of the top's area
_INSIDE = 0.85  # of a piece, that must lie in the whole


def lobes_of(prism: Prism) -> list[Prism]:
    """What falls apart at a neck too narrow for any part, as two do that meet at a corner."""
    half_mm = _NECK * prism.area_mm2**0.5 / 2
    cores = shapely.get_parts(prism.polygon.buffer(-half_mm, join_style="mitre"))
    lobes = [each.buffer(half_mm, join_style="mitre") for each in cores if each.area > _LEAST_LOBE * prism.area_mm2]
    if len(lobes) < 2 or sum(each.area for each in lobes) < _WHOLE * prism.area_mm2:
        return []
    found = pieces_as_prisms(prism, lobes, half_mm / 4)
    return found if len(found) == len(lobes) else []


def twins_in(whole: Prism, reserve: Sequence[Prism], prisms: Sequence[Prism]) -> list[Prism]:
    """Equal fits that were passed over, and together make up a concave prism that is like no other."""
    if len(whole.corners) <= 4 or alike([whole, *prisms])[0].sum() > 2:
        return []
    inside = [
        each
        for each in reserve
        if same_height(each.top_mm, whole.top_mm)
        and _LEAST_TWIN * whole.area_mm2 < each.area_mm2 < (1 - _LEAST_TWIN) * whole.area_mm2
        and (each.polygon & whole.polygon).area > _INSIDE * each.area_mm2
    ]
    twins = next(iter(kinds_of(select(inside))), [])
    covered = (shapely.union_all([each.polygon for each in twins]) & whole.polygon).area if len(twins) > 1 else 0
    return twins if covered > _TWINS_COVER * whole.area_mm2 else []
