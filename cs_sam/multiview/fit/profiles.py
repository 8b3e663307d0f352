"""What the images show across the edges of a prism: the one measurement that fitting, adjusting and scoring share."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from functools import cache

import cv2
import numpy as np

from woodencube.cs_sam.multiview.posed import PosedImage, inside_images, project_all, sample
from woodencube.cs_sam.multiview.prisms import HeightMap, Prism
from woodencube.geometry.arrays import Bools, Floats, Ints
from woodencube.geometry.edges import DARK_LEVEL, texture_covariance

_PIECES, _ALONG = 28, 5  # round an outline, and samples along each
_SIDE_SHARE = 0.9  # corners are left out: they are blurred, worn and close to the next side
_SHARP_ACROSS_PX = 130  # a part that is larger than this has edges that are rounder than a pixel
_APART_STEPS = 3.0  # a base that shows nearer its top than this cannot be told from it
_SIDE_REACH = 110  # steps, from the middle of a side face
_MARGIN = 3  # steps, for the filters
_GRADIENT = np.array([[-0.13, -0.3, 0, 0.3, 0.13]], np.float32)
_BEYOND_MM, _NEIGHBOURS_EDGE = 4.0, 0.55  # where a flush neighbour is looked for, and what its edge counts
_SOFT_STEPS = 9  # what is as wide as this is a shadow or shading, not an edge
_CLEAR = 2.0  # times the texture's own contrast
_MEAN, _ONES = np.full(_ALONG, 1 / _ALONG, np.float32), np.ones(3, np.float32)
_LEAST_NOISE = 0.0015  # of the logarithm in a step: a quarter of a grey level
_BORDER_PX = 4  # a piece nearer the image's border has no room for its profile
_AMPLE_ACROSS_PX = 60  # a view that shows a part this large has its full weight
_LEAST_RATE = 0.2  # of the best view's steps for each millimetre of height; a steeper view tells too little
_PRIOR_WEIGHT = 0.1  # of all views, for no edge, so that a height that few views tell gets little strength


@dataclass(frozen=True, eq=False)
class Profiles:
    """One row for each piece of an edge in each view that shows it, with its ``strengths`` at whole steps across.

    A strength is about 0.2 on texture, 1 on a faint edge and 3 on a clear one. The middle column is the prism's own
    edge. A step is ``step_px`` in the image, and ``gain`` is the steps for each millimetre that the side moves out.
    ``rise`` is the same for each millimetre that it moves up. ``error_steps`` is how many steps the edge may be from
    its place in a view that is well adjusted.
    """

    image: Ints
    side: Ints
    on_top: Bools
    points_mm: Floats
    points_px: Floats
    step_px: Floats
    gain: Floats
    rise: Floats
    weight: Floats
    strengths: Floats
    error_steps: Floats
    shown: Floats
    """For each image, the share of the top's edge that it shows."""

    @property
    def reach(self) -> int:
        return int(self.strengths.shape[1]) // 2

    def at(self, steps: Floats) -> Floats:
        """The strengths at steps of shape (rows, ...)."""
        flat = steps.reshape(len(steps), math.prod(steps.shape[1:]))
        rows = np.broadcast_to(np.arange(len(flat), dtype=np.float32)[:, None], flat.shape)
        return sample(self.strengths, flat + self.reach, rows).reshape(steps.shape)

    def steps_of(self, shifts_px: Floats) -> Floats:
        """How far across each row a shift of its image takes the edge."""
        steps: Floats = (shifts_px * self.step_px).sum(axis=1) / (self.step_px**2).sum(axis=1)
        return steps

    def softened(self, steps: int) -> "Profiles":
        """With each edge nearly as strong for some steps to either side."""
        widened = np.asarray(cv2.dilate(self.strengths, np.ones((1, 2 * steps + 1), np.uint8)), np.float32)
        return replace(self, strengths=(2 * widened + self.strengths) / 3)

    def only(self, rows: Bools) -> "Profiles":
        return replace(self, **{column.name: getattr(self, column.name)[rows] for column in fields(self)[:-1]})

    @classmethod
    def joined(cls, some: Sequence["Profiles"]) -> "Profiles":
        return cls(*(np.concatenate([getattr(each, column.name) for each in some]) for column in fields(cls)))


def measure(prism: Prism, images: Sequence[PosedImage], heights: HeightMap, reach: int, coarse: float = 1) -> Profiles:
    """``reach`` is in steps to either side, which are ``coarse`` times the usual size."""
    side, points_mm, along_mm = _pieces(prism)
    on_top, normals = points_mm[:, 2] == prism.top_mm, prism.normals[side]
    cameras_mm = np.array([each.position_mm for each in images])
    level = np.column_stack([normals, np.zeros(len(side))])
    other_mm = np.column_stack([points_mm[:, :2], np.where(on_top, prism.base_mm, prism.top_mm)])
    probes = np.array([points_mm, points_mm + along_mm, points_mm + level, points_mm + np.eye(3)[2], other_mm])
    middle, ahead, outside, above, other = project_all(images, probes).swapaxes(0, 1)
    along = ahead - middle
    lengths_px = np.hypot(along[..., 0], along[..., 1]) + 1e-9
    across = along[..., ::-1] * (1, -1) / lengths_px[..., None]
    gain = ((outside - middle) * across).sum(axis=2)
    size_mm, ranges_mm = abs(prism.area_mm2) ** 0.5, np.linalg.norm(cameras_mm - prism.centre_mm, axis=1)
    sizes_px = size_mm / ranges_mm * [each.focal_px for each in images]
    step = coarse * np.maximum(sizes_px / _SHARP_ACROSS_PX, 1)[:, None]
    across, gain = across * (np.sign(gain) * step)[..., None], np.abs(gain) / step

    facing = ((cameras_mm[:, None, :2] - points_mm[:, :2]) * normals).sum(axis=2) > 0
    apart = np.abs(((other - middle) * across).sum(axis=2)) / step**2 > _APART_STEPS
    seen = inside_images(images, middle, _BORDER_PX) & (on_top | facing & apart)
    seen &= (cameras_mm[:, 2:] > prism.top_mm) & (lengths_px > 1)
    seen &= ~heights.hides(points_mm + level * np.where(on_top, 0, 1.0)[:, None], cameras_mm)

    image, piece = np.nonzero(seen)
    flush = on_top & heights.level_with(points_mm + _BEYOND_MM * level)
    pieces_mm = np.linalg.norm(along_mm, axis=1)
    # A view counts by how finely it shows the edge, up to the finest that is of use.
    weight = pieces_mm[piece] * np.minimum(gain[seen] * coarse * size_mm / _AMPLE_ACROSS_PX, 1)
    shown = (seen * on_top) @ pieces_mm / pieces_mm[on_top].sum()
    return Profiles(
        image,
        side[piece],
        on_top[piece],
        points_mm[piece],
        middle[seen],
        across[seen],
        gain[seen],
        ((above - middle) * across).sum(axis=2)[seen] / step[image, 0] ** 2,
        weight,
        _strengths_across(images, image, middle[seen], along[seen], across[seen], reach, flush[piece]),
        np.array([each.edge_error_px for each in images])[image] / np.sqrt(step[image, 0] / coarse),
        shown,
    )


def down_the_sides(prism: Prism, images: Sequence[PosedImage], heights_mm: Floats) -> tuple[Floats, float]:
    """The mean strength of an edge at each of some heights under the top, and how finely the views tell them apart."""
    side, points_mm, along_mm = _pieces(prism)
    side, points_mm, along_mm = np.split(side, 2)[0], np.split(points_mm, 2)[0], np.split(along_mm, 2)[0]
    probes = np.repeat(points_mm[:, None], len(heights_mm) + 2, axis=1)
    probes[:, 1], probes[:, 2:, 2] = points_mm + along_mm, heights_mm
    cameras_mm = np.array([each.position_mm for each in images]).reshape(-1, 1, 3)
    image, piece = np.nonzero(((cameras_mm - points_mm)[..., :2] * prism.normals[side]).sum(axis=2) > 0)
    if not len(image):
        return np.zeros(len(heights_mm), np.float32), 0
    top, ahead, *below = (project_all(images, probes) @ (1, 1j))[image, piece].T
    along, downs = (ahead - top) / np.abs(ahead - top + 1e-9), np.array(below).T - top[:, None]
    across_px = np.abs((downs / (along[:, None] + 1e-9)).imag)
    step = np.maximum(across_px[:, -1] / (2 * _SIDE_REACH), 1)
    step_px = downs[:, -1] / (across_px[:, -1] + 1e-3) * step
    rows = [np.column_stack([each.real, each.imag]) for each in (top + _SIDE_REACH * step_px, ahead - top, step_px)]
    strengths = _strengths_across(images, image, rows[0], rows[1], rows[2], _SIDE_REACH)
    steps = across_px / step[:, None]
    found = sample(strengths, steps, np.broadcast_to(np.arange(len(steps))[:, None], steps.shape))
    rates = steps[:, -1] / (prism.top_mm - heights_mm[-1])
    weights = (steps > _APART_STEPS) * rates[:, None] * (rates[:, None] > _LEAST_RATE * rates.max())
    means = (found * weights).sum(axis=0) / (weights.sum(axis=0) + _PRIOR_WEIGHT * rates.sum())
    return means.astype(np.float32), float(1 / np.average(rates, weights=rates + 1e-9).clip(1e-3))


def _pieces(prism: Prism) -> tuple[Ints, Floats, Floats]:
    """For the top's pieces and then the base's: the side, the middle, and the vector from end to end."""
    counts = np.maximum(np.rint(prism.lengths_mm / prism.lengths_mm.sum() * _PIECES).astype(int), 2)
    side = np.repeat(np.arange(len(counts)), counts)
    place = (np.arange(len(side)) - (np.cumsum(counts) - counts)[side] + 0.5) / counts[side] - 0.5
    middles = prism.corners[side] + prism.sides[side] * (0.5 + _SIDE_SHARE * place)[:, None]
    points_mm = np.column_stack(
        [
            np.vstack([middles, middles + prism.normals[side] * prism.chamfer_mm]),
            np.repeat([prism.top_mm, prism.base_mm], len(side)),
        ]
    )
    along_mm = np.column_stack([prism.sides[side] * _SIDE_SHARE / counts[side, None], np.zeros(len(side))])
    return np.tile(side, 2), points_mm, np.tile(along_mm, (2, 1))


def _strengths_across(
    images: Sequence[PosedImage],
    image: Ints,
    middles_px: Floats,
    along_px: Floats,
    steps_px: Floats,
    reach: int,
    flush: Bools | None = None,
) -> Floats:
    """Contrast is in units of the texture's own, so that hue counts on grain."""
    if not len(image):
        return np.empty((0, 2 * reach + 1), np.float32)
    count, bounds = 2 * (reach + _MARGIN) + 1, np.searchsorted(image, np.arange(len(images) + 1)).tolist()
    x, y = np.array([middles_px, along_px, steps_px], np.float32).T @ _strip(count)
    strips = [
        # Past the border the last pixels are repeated, so that it makes no edge.
        cv2.remap(each.pixels, x[start:end], y[start:end], cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
        for each, start, end in zip(images, bounds, bounds[1:], strict=False)
        if end > start
    ]
    colours = _MEAN @ np.concatenate(strips, dtype=np.float32).reshape(len(image), _ALONG, -1)
    levels = np.log(colours + DARK_LEVEL).reshape(len(image), count, 3)
    gradients = cv2.filter2D(levels, -1, _GRADIENT, borderType=cv2.BORDER_REPLICATE).reshape(-1, 3)
    some = np.asarray(gradients[::7], np.float32)
    lengths = np.sqrt((some * some) @ _ONES)
    median = np.partition(lengths, len(lengths) // 2)[len(lengths) // 2]
    covariance = texture_covariance(some, lengths, median, _LEAST_NOISE**2)
    precision = np.linalg.inv(np.asarray(covariance, np.float32))
    contrast = np.sqrt(np.abs((gradients @ precision * gradients) @ _ONES)).reshape(len(image), count)
    if flush is not None and flush.any():
        # A seam is a dark gap with an edge on each side. Where it grows light again, the neighbour begins.
        lighter = (gradients @ _ONES).reshape(contrast.shape) > 0
        own = cv2.dilate(contrast * ~lighter, np.ones((1, 7), np.uint8))
        contrast = np.where(
            flush[:, None] & lighter & (2 * own > contrast), np.minimum(contrast, own) * _NEIGHBOURS_EDGE, contrast
        )
    sharp = cv2.morphologyEx(contrast, cv2.MORPH_TOPHAT, np.ones((1, _SOFT_STEPS), np.uint8))
    return np.log1p((np.asarray(sharp, np.float32)[:, _MARGIN:-_MARGIN] / _CLEAR) ** 2)


@cache
def _strip(count: int) -> Floats:
    """For each sample of a strip, the multiples of its middle, of its length and of a step across."""
    along, across = np.mgrid[:_ALONG, :count].reshape(2, -1)
    return np.array([np.ones(len(along)), (along + 0.5) / _ALONG - 0.5, across - count // 2], np.float32)
