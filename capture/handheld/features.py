"""SIFT features, and their matches between two images."""

from dataclasses import dataclass, replace

import cv2
import numpy as np

from woodencube.capture.handheld.photos import Photo, full_size
from woodencube.geometry.arrays import Bools, Floats, Ints, Rgb
from woodencube.geometry.edges import LOG_LEVELS

WORKING_PX = 1024  # wider images are reduced to this; SIFT itself doubles it
_MOST_FEATURES, _LEAST_CONTRAST = 3000, 0.008  # a fifth of OpenCV's contrast, since a table's grain is faint
_RATIO = 0.82  # Lowe's, of the best match's distance to the second's
_MOST_WAYS, _LEAST_ON_PLANE = 4, 12  # homographies that are tried, and the matches that each needs
_ON_PLANE, _PARALLAX = 0.005, 0.06  # of the image's width: how far from a homography the table lies, and a part's top
_SALIENCE_PX, _SURROUNDINGS_PX, _STRONG = 96, 31, 0.5  # the map's width, and a contrast of the logarithm
_GIST = 500  # features that are enough to tell how much two images have in common


@dataclass(frozen=True, eq=False)
class Features:
    """OpenCV's pixels (N, 2) in the sensor's image, and RootSIFT descriptors (N, 128). The largest is first."""

    px: Floats
    descriptors: np.ndarray
    salience: np.ndarray
    """A small map of what stands out from its surroundings, as the parts and their shadows do. Its norm is 1."""
    width: int

    @classmethod
    def of(cls, photo: Photo, most_px: int = WORKING_PX) -> "Features":
        image, scale = photo.reduced(most_px)
        whole = _salience(image), photo.size[0]
        sift = cv2.SIFT.create(_MOST_FEATURES, contrastThreshold=_LEAST_CONTRAST, enable_precise_upscale=True)
        points, described = sift.detectAndCompute(cv2.cvtColor(image, cv2.COLOR_RGB2GRAY), None)
        if not points:
            return cls(np.zeros((0, 2)), np.zeros((0, 128), np.float32), *whole)
        places = np.array([(*each.pt, each.angle, -each.size) for each in points])
        order, sums = np.lexsort(places.T), np.asarray(described).sum(axis=1, keepdims=True).clip(1)
        return cls(full_size(places[order, :2], scale), np.sqrt(described / sums)[order], *whole)

    def only(self, kept: Ints | slice) -> "Features":
        return replace(self, px=self.px[kept], descriptors=self.descriptors[kept])

    def matches(self, other: "Features") -> Ints:
        """Pairs (M, 2) of an own feature and the other's, that fit one way of laying the table on itself.

        The pattern of a cloth or a laminate repeats, so there can be several ways.
        The right one is that in which what stands on the table meets too.
        """
        pairs = self.alike(other)
        own, theirs, ways = self.px[pairs[:, 0]], other.px[pairs[:, 1]], list[tuple[float, Bools]]()
        left = np.ones(len(pairs), bool)
        while len(ways) < _MOST_WAYS and left.sum() >= _LEAST_ON_PLANE:
            warp, _ = cv2.findHomography(own[left], theirs[left], cv2.USAC_FAST, _ON_PLANE * self.width, maxIters=1000)
            if warp is None:
                break
            gaps = np.linalg.norm(cv2.perspectiveTransform(own[None], warp)[0] - theirs, axis=1) / self.width
            if (left & (gaps < _ON_PLANE)).sum() < _LEAST_ON_PLANE:
                break
            ways.append((self._agreement(other, warp), gaps < _PARALLAX))
            left &= gaps >= _PARALLAX
        return np.asarray(pairs[max(ways, key=lambda way: way[0])[1]] if ways else pairs[:0])

    def _agreement(self, other: "Features", warp: np.ndarray) -> float:
        shrink = np.diag([_SALIENCE_PX / self.width] * 2 + [1])
        laid = cv2.warpPerspective(self.salience, shrink @ warp @ np.linalg.inv(shrink), self.salience.shape[1::-1])
        return float(np.vdot(laid, other.salience))

    def alike(self, other: "Features") -> Ints:
        """By their descriptors alone. No feature is in two pairs."""
        if not len(self.px) or len(other.px) < 2:
            return np.zeros((0, 2), int)
        likeness, own = self.descriptors @ other.descriptors.T, np.arange(len(self.px))
        nearest = likeness.argmax(axis=1)
        best = 1 - likeness[own, nearest]
        likeness[own, nearest] = -1
        clear = own[best < _RATIO**2 * (1 - likeness.max(axis=1))]
        clear = clear[np.argsort(best[clear])]
        clear = clear[np.unique(nearest[clear], return_index=True)[1]]
        return np.column_stack([clear, nearest[clear]])

    def in_common(self, other: "Features") -> int:
        return len(self.only(slice(_GIST)).alike(other.only(slice(_GIST))))


def _salience(image: Rgb) -> np.ndarray:
    scale = _SALIENCE_PX / image.shape[1]
    small = np.asarray(cv2.resize(image, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA), np.uint8)
    around = np.asarray(cv2.medianBlur(small, _SURROUNDINGS_PX), np.uint8)
    contrast = cv2.GaussianBlur(LOG_LEVELS[small] - LOG_LEVELS[around], (0, 0), 1)
    contrast *= np.linalg.norm(contrast, axis=2, keepdims=True).clip(None, _STRONG)  # so that the grain hardly counts
    return np.asarray(contrast / (np.linalg.norm(contrast) + 1e-9), np.float32)
