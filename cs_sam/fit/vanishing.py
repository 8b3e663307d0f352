"""The likely perspectives of an image, from the outlines and the shading of its blocks.

Under the right one, each mask is the silhouette of an upright box, the faces of that box differ in shade, and boxes
tend to be square and of one size. No edge is looked for here, so hundreds of perspectives are tried at once.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np
import shapely

from woodencube.cs_sam.fit.outline import upright_trust
from woodencube.cs_sam.fit.perspective import LEAST_DESCENT, Perspective, rotations
from woodencube.cs_sam.sam.masks import Region
from woodencube.geometry.arrays import Floats, Rgb
from woodencube.geometry.boxes import directions
from woodencube.geometry.edges import LOG_LEVELS
from woodencube.geometry.raster import Raster, binned

_RIM_POINTS, _INNER_POINTS, _SHADE_CELLS = 28, 64, 24
_HEIGHTS = np.array([0.06, 0.28, 0.6, 1, 1.6], np.float32)  # times the top's short side
_DIRECTIONS = directions(np.arange(16) * np.pi / 8).astype(np.float32)  # in which outlines are compared
_MOST_TILT_RAD, _GRID_RAD = 1.5, 0.165
_STRIDES_RAD, _FOCAL_STRIDES = (0.08, 0.04), 3.5  # and the step of the focal length's logarithm, as a multiple
_SEEDS, _APART_RAD = 4, 0.3
_ROUNDING, _OUTLINE_ERROR = 0.018, 0.025  # of an object's size: SAM rounds corners off, and strays
_SHADE_NOISE, _BRIGHTER = 0.02, 0.15  # log levels
_SQUARE, _SAME_SIZE = 0.1, 0.12  # logarithms, wide since the grid is coarse

# Costs are in rough units of log-likelihood.
_OUTLINE_COST, _NO_BOX_COST = 0.375, 8  # for each direction, and at most
_SHADE_GAIN, _BRIGHTER_GAIN = 4, 1.6  # for faces that explain the shading, and for a top that is the brightest
_SQUARE_GAIN, _CUBE_GAIN, _PEER_GAIN, _OBLONG_COST = 1.8, 1, 2, 0.3
_HORIZON_COST = 20  # for an object that does not lie below it
_SOFTNESS = 0.5  # several heights that fit count for more than one
_TILT_COST, _USUAL_TILT_RAD = 2, 0.3
_SIDEWAYS_COST = 1  # most cameras are held upright, so that the vertical vanishes below the centre


@dataclass(frozen=True, eq=False)
class Outlines:
    """Of N objects, in pixels from the image's centre: points round each hull, and points on it with their shades."""

    usual: Perspective
    rims: Floats
    inner: Floats
    shades: Floats
    sizes_px: Floats

    @classmethod
    def of(cls, image: Rgb, regions: Sequence[Region], usual: Perspective) -> "Outlines":
        rims, inner, shades, sizes_px = zip(*(_samples(image, each) for each in regions), strict=True)
        centred = (np.array(each) - usual.centre_px for each in (rims, inner))
        return cls(usual, *(np.asarray(each, np.float32) for each in (*centred, shades, sizes_px)))

    def likely(self) -> list[tuple[float, Perspective]]:
        """A few that are well apart, with their costs, the likeliest first."""
        steps = np.arange(-(count := int(_MOST_TILT_RAD / _GRID_RAD)), count + 1) * _GRID_RAD
        tilts = np.stack(np.meshgrid(steps, steps), axis=-1).reshape(-1, 2)
        tilts = tilts[np.hypot(*tilts.T) < _MOST_TILT_RAD]
        cameras = np.column_stack([tilts, np.full(len(tilts), np.log(self.usual.focal_px))])
        costs, seeds = self._costs(cameras), np.empty((_SEEDS, 3))
        for seed in seeds:
            seed[:] = cameras[costs.argmin()]
            costs[np.hypot(*(tilts - seed[:2]).T) < _APART_RAD] = np.inf
        moves = np.stack(np.meshgrid(*[(0, -1, 1)] * 3), axis=-1).reshape(-1, 3) * (1, 1, _FOCAL_STRIDES)
        moves = moves[(moves != 0).sum(axis=1) < 3]
        for stride in _STRIDES_RAD:
            costs = self._costs((seeds[:, None] + stride * moves).reshape(-1, 3)).reshape(len(seeds), -1)
            seeds += stride * moves[costs.argmin(axis=1)]
        found = (replace(self.usual, focal_px=np.exp(focal), tilt_rad=(x, y)) for x, y, focal in seeds.tolist())
        return sorted(zip(costs.min(axis=1).tolist(), found, strict=True), key=lambda each: each[0])

    def cost(self, perspective: Perspective) -> float:
        return float(self._costs(np.array([[*perspective.tilt_rad, np.log(perspective.focal_px)]]))[0])

    def _costs(self, cameras: Floats) -> Floats:
        """For rows of a tilt and a focal length's logarithm. The axes below are camera, object and height."""
        to_rays = rotations(cameras[:, :2]).astype(np.float32)
        to_rays[:, 2] *= np.exp(cameras[:, 2:])
        (rims, descents), (inner, _) = _laid(self.rims, to_rays), _laid(self.inner, to_rays)
        axes = self._headings(rims)
        rims, inner = rims * axes.conj(), inner * axes.conj()
        outer = np.array([rims.real.max(-1), rims.imag.max(-1), -rims.real.min(-1), -rims.imag.min(-1)])[..., None]
        levers = -np.minimum(outer, 0)
        drops = _HEIGHTS * ((outer[:2] + outer[2:]) / (1 + _HEIGHTS * (levers[:2] + levers[2:]))).min(axis=0)
        tops = outer - levers * drops
        sizes = np.log(np.maximum(tops[:2] + tops[2:], 1e-6))

        costs = self._outline_costs(tops, drops, axes, to_rays) - self._shading_gains(tops, inner)
        oblong = np.abs(sizes[0] - sizes[1])
        costs += _OBLONG_COST * oblong - np.exp(-((oblong / _SQUARE) ** 2) / 2) * (
            _SQUARE_GAIN + _CUBE_GAIN * (_HEIGHTS == 1)
        )
        costs += _HORIZON_COST * (descents.min(axis=-1, keepdims=True) < 2 * LEAST_DESCENT)
        least = costs.min(axis=-1)
        least -= _SOFTNESS * np.log(np.exp((least[..., None] - costs) / _SOFTNESS).sum(axis=-1))
        sizes = np.sort(np.take_along_axis(sizes, costs.argmin(axis=-1)[None, ..., None], -1), axis=0)
        peers = np.exp(-((sizes - sizes.swapaxes(2, 3)) ** 2).sum(axis=0) / _SAME_SIZE**2).sum(axis=-1)
        return np.asarray((least - _PEER_GAIN * (peers - 1) / peers).sum(axis=1) + self._prior_costs(cameras))

    def _prior_costs(self, cameras: Floats) -> Floats:
        tilts_rad = np.hypot(*cameras[:, :2].T) + 1e-6
        sideways = np.minimum(2 * tilts_rad, 1) * np.minimum(1 - cameras[:, 1] / tilts_rad, 1)
        lens = (cameras[:, 2] - np.log(self.usual.focal_px)) / self.usual.focal_spread
        return np.asarray(_TILT_COST * np.log1p(tilts_rad / _USUAL_TILT_RAD) + _SIDEWAYS_COST * sideways + lens**2 / 2)

    def _headings(self, rims: np.ndarray) -> np.ndarray:
        """The direction that most of each outline runs along or across, as a complex number (camera, object, 1)."""
        edges = np.roll(rims, -1, axis=-1) - rims
        units = edges / (np.abs(edges) + 1e-9)
        weights, fourths = upright_trust(rims + edges / 2, units), (units * units) ** 2
        mean = (weights * fourths).sum(axis=-1, keepdims=True)
        agreement = (fourths * mean.conj()).real / (np.abs(mean) + 1e-9)
        mean = (weights * np.exp(3 * agreement) * fourths).sum(axis=-1, keepdims=True)
        return np.asarray(np.exp(0.25j * np.angle(mean)), np.complex64)

    def _outline_costs(self, tops: Floats, drops: Floats, axes: np.ndarray, to_rays: Floats) -> Floats:
        corners = np.array([(x * tops[1 - x] + 1j * y * tops[2 - y]) * axes for x in (1, -1) for y in (1, -1)])
        corners = np.concatenate([corners, corners / (1 + drops)])
        x, y, depth = (corners.real * a + corners.imag * b + c for a, b, c in np.linalg.inv(to_rays).T[..., None, None])
        points_px = np.stack([x, y]) / np.maximum(depth, 1e-9)
        reaches_px = np.tensordot(_DIRECTIONS, points_px.astype(np.float32), 1).max(axis=1)
        gaps = reaches_px - (self.rims @ _DIRECTIONS.T).max(axis=1).T[:, None, :, None]
        gaps = np.maximum(np.abs(gaps / self.sizes_px[:, None] - _ROUNDING) - _ROUNDING, 0) / _OUTLINE_ERROR
        return np.asarray(_NO_BOX_COST * np.tanh(_OUTLINE_COST * np.log1p(gaps * gaps).sum(axis=0) / _NO_BOX_COST))

    def _shading_gains(self, tops: Floats, inner: np.ndarray) -> Floats:
        """By the share of an object's variance in shade that lies between its faces."""
        levers = -np.minimum(np.minimum(tops[:2], tops[2:]), 0)[..., None]
        beyond = levers / (np.abs([inner.real, inner.imag])[..., None, :] + 1e-9)
        faces = (beyond > np.maximum(beyond[::-1], 1)).astype(np.float32)
        both = np.stack([self.shades, np.ones_like(self.shades)], axis=-1)
        sums, counts = np.moveaxis(faces @ both, -1, 0)
        sides, on_top = sums.sum(axis=0), _INNER_POINTS - counts.sum(axis=0)
        between = (sums**2 / (counts + 2)).sum(axis=0) + sides**2 / (on_top + 2)
        explained = between / ((self.shades**2).sum(axis=1, keepdims=True) + _INNER_POINTS * _SHADE_NOISE**2)
        brighter = -sides / (on_top + 2) - sides / (_INNER_POINTS - on_top + 2)
        return np.asarray(_BRIGHTER_GAIN * np.tanh(brighter / _BRIGHTER) - _SHADE_GAIN * np.log1p(-0.9 * explained))


def _laid(points_px: Floats, to_rays: Floats) -> tuple[np.ndarray, Floats]:
    """Points (objects, N, 2) on each camera's plane, as complex numbers, and how steeply their rays fall."""
    x, y, z = (to_rays[:, :2].swapaxes(1, 2) @ points_px.reshape(-1, 2).T + to_rays[:, 2, :, None]).swapaxes(0, 1)
    lengths, shape = np.sqrt(x * x + y * y + z * z), (len(to_rays), *points_px.shape[:2])
    return ((x + 1j * y) / np.maximum(z, LEAST_DESCENT * lengths)).reshape(shape), (z / lengths).reshape(shape)


def _samples(image: Rgb, region: Region) -> tuple[Floats, Floats, Floats, float]:
    hull, cells = shapely.Polygon(region.hull), region.cells
    rim = shapely.line_interpolate_point(hull.exterior, np.arange(_RIM_POINTS) / _RIM_POINTS, normalized=True)
    core = cv2.erode(cells.values, np.ones((9, 9), np.uint8), borderValue=(0,))
    places = np.asarray(cv2.findNonZero(core if core.any() else cells.values)).reshape(-1, 2)
    spread = (np.arange(_INNER_POINTS) + np.random.default_rng(0).random(_INNER_POINTS)) / _INNER_POINTS
    inner = (places[np.asarray(spread * len(places), int)] + 0.5) * cells.cell_px + cells.xyxy_px[:2]
    patch = binned(image, region.xyxy_px, hull.area**0.5 / _SHADE_CELLS)
    shades = Raster(cv2.LUT(cv2.medianBlur(patch.values, 3), LOG_LEVELS).mean(axis=2), patch.xyxy_px).sample(
        inner[None]
    )[0]
    shades = shades.clip(*np.percentile(shades, (6, 94)))  # a hole or a highlight is no face
    return shapely.get_coordinates(rim), inner, shades - shades.mean(), hull.area**0.5
