"""Cubes of the stated size. Their edges and their grain find them, so SAM is needed only for what else there is."""

import shapely

from woodencube.cs_sam.multiview.find.reconstruction import Reconstruction
from woodencube.cs_sam.multiview.prisms import Prism

_MOST_LEVELS = 3  # of a stack


def find_stated(reconstruction: Reconstruction, edge_mm: float) -> None:
    """On the table, and then on those that were found."""
    cube, region = Prism.cube(edge_mm), reconstruction.region
    for level in range(1, _MOST_LEVELS + 1):
        reconstruction.match(cube, level * edge_mm, region)
        reconstruction.settle()
        if not (carriers := [each.polygon for each in reconstruction.prisms if each.top_mm > (level - 0.5) * edge_mm]):
            return
        region = shapely.union_all(carriers).buffer(edge_mm / 3)
