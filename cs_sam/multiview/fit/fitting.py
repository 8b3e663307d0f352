"""Measuring prisms in their best views and adjusting them, round by round."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from woodencube.cs_sam.multiview.adjust.bundle import Free, Rig, adjust
from woodencube.cs_sam.multiview.adjust.landmarks import Landmarks
from woodencube.cs_sam.multiview.adjust.refinement import EdgeMeasurements, changed, prisms_block
from woodencube.cs_sam.multiview.fit.photo_consistency import PhotoConsistency
from woodencube.cs_sam.multiview.fit.profiles import measure
from woodencube.cs_sam.multiview.fit.scoring import with_scores
from woodencube.cs_sam.multiview.fit.snapping import views_of
from woodencube.cs_sam.multiview.posed import LEAST_EDGE_ERROR_PX, PosedImage
from woodencube.cs_sam.multiview.prisms import HeightMap, Prism

REACH = 6  # steps
_ERROR_PX_A_RESIDUAL, _MOST_EDGE_ERROR_PX = 1.4, 1.6  # pixels for each standard deviation of the usual residual
CLOSE_WINDOW = 1.5  # steps, within which an edge is looked for once the fit has closed in


def fitted(
    rig: Rig,
    prisms: Sequence[Prism],
    images: Sequence[PosedImage],
    heights: HeightMap,
    windows: Sequence[float],
    free: Free,
    table: Landmarks | None = None,
) -> list[Prism]:
    """After one round for each window. ``table`` has points that hold the views and the workplane too."""
    for window in windows:
        shown = [(each, views) for each in prisms if (views := views_of(each, images))]
        prisms, spare = [each for each, _ in shown], rig.edge_error_px - LEAST_EDGE_ERROR_PX
        measurements = [
            EdgeMeasurements.of(each, measure(each, views, heights, REACH), views, window + spare)
            for each, views in shown
        ]
        if any(len(each.view) for each in measurements):
            blocks = [prisms_block(prisms, measurements), *([table.block(rig, on_table=True)] if table else [])]
            fit = adjust(rig, blocks, rounds=3, lenience=window, free=free)
            prisms = changed(prisms, fit.changes[0])
            if free == "all":
                rig.edge_error_px = float(
                    np.clip(
                        _ERROR_PX_A_RESIDUAL * np.median(np.abs(fit.residuals[0])),
                        LEAST_EDGE_ERROR_PX,
                        _MOST_EDGE_ERROR_PX,
                    )
                )
                rig.place_images()
    return list(prisms)


def scored(prism: Prism, images: Sequence[PosedImage], heights: HeightMap) -> Prism:
    """With its quality as the views now stand."""
    if not (views := views_of(prism, images)):
        return replace(prism, quality=0)
    return with_scores(prism, measure(prism, views, heights, REACH), PhotoConsistency.round(prism, views))
