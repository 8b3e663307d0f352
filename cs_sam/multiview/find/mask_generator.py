"""Running SAM on the windows of the key views that show most of what has not been searched."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

import numpy as np
import shapely

from woodencube.cs_sam.multiview.find.key_views import Coverage
from woodencube.cs_sam.multiview.find.silhouettes import Silhouette, Window
from woodencube.cs_sam.multiview.posed import PosedImage
from woodencube.cs_sam.multiview.prisms import Prism
from woodencube.cs_sam.sam.windows import rounded_window
from woodencube.geometry.arrays import Bools, Floats
from woodencube.geometry.boxes import image_xyxy

if TYPE_CHECKING:
    from woodencube.cs_sam.sam.segmenter import Segmenter

_AGAIN = 0.2  # what a second window on a place is worth, as a share of the first
_RIM_INTEREST = 0.25  # of a place that too few views see for a part to be fitted there
_BORDER = 0.06  # of a window: a part that lies there is cut off
_WINDOW_STEP_PX = 128  # a window's sides are multiples of this, so one that is nearly the whole image becomes it
_HEADROOM = 0.1  # of the distance: how high above the searched table parts are looked for


class MaskGenerator:
    """The windows that SAM has been shown of one patch of the table."""

    def __init__(self, segmenter: Callable[[], "Segmenter"], coverage: Coverage, patch: Bools) -> None:
        self._segmenter, self.windows = segmenter, list[Window]()
        self.tiled: list[Window] = []
        """Those that were segmented again in tiles, and the tiles."""
        self.cover(coverage, patch)

    def cover(self, coverage: Coverage, patch: Bools) -> None:
        """Take the table to be as this has it."""
        self._coverage, self._patch = coverage, patch
        self.region = coverage.region(patch & coverage.searched)

    @property
    def silhouettes(self) -> list[Silhouette]:
        return [each for window in self.windows for each in window.silhouettes]

    def window_of(self, image: PosedImage) -> Window:
        """One that shows all of an image."""
        whole = image_xyxy(image.pixels.shape)
        known = (each for each in self.windows if each.image is image and (each.xyxy_px == whole).all())
        return next(known, None) or Window(self._segmenter(), image, whole)

    def best(self, images: Sequence[PosedImage]) -> tuple[PosedImage | None, float]:
        """Of the images that SAM has not been shown, the one that would add most, and how much, in fields."""
        coverage, counts = self._coverage, np.zeros(len(self._patch))
        for window in self.windows:
            counts += self._shown(window.image, window.xyxy_px) * coverage.worths[window.image.index].clip(0, 1) ** 0.5
        gains = coverage.gains(self._patch * np.maximum(coverage.interest, _RIM_INTEREST) * _AGAIN**counts)
        fresh = [each for each in images if all(each is not window.image for window in self.windows)]
        best = max(fresh, key=lambda each: gains[each.index], default=None)
        return best, float(gains[best.index]) if best else 0.0

    def segment(self, image: PosedImage, explained: Sequence[Prism], xyxy_px: Floats | None = None) -> list[Silhouette]:
        """Without a window, all that the image shows of the patch."""
        coverage = self._coverage
        places = self._patch & (coverage.searched | coverage.steep)
        places_mm = coverage.places_mm[places & (coverage.worths[image.index] > 0)]
        if not len(places_mm):
            return []
        corners = np.array([[-1, -1, 0], [1, -1, 0], [1, 1, 0], [-1, 1, 0]]) * coverage.cell_mm
        corners = np.vstack([corners, [0, 0, _HEADROOM * coverage.distance_mm]])
        within = shapely.MultiPoint(image.project(places_mm[:, None] + corners).reshape(-1, 2)).convex_hull
        if xyxy_px is None:
            xyxy_px = rounded_window(np.array(within.bounds), image.pixels.shape, _WINDOW_STEP_PX)
        self.windows.append(window := Window(self._segmenter(), image, xyxy_px))
        return window.search([each.silhouette_px(image) for each in explained], shapely.get_coordinates(within))

    def _shown(self, image: PosedImage, xyxy_px: Floats) -> Bools:
        size_px = xyxy_px[2:] - xyxy_px[:2]
        return self._coverage.shown_by(image, xyxy_px + _BORDER * np.append(size_px, -size_px))
