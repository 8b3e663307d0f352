"""How strongly an image shows a straight edge on each candidate side of a box."""

from typing import Any

import cv2
import numpy as np
from scipy.ndimage import gaussian_filter1d, uniform_filter

from woodencube.geometry.arrays import Floats, Rgb
from woodencube.geometry.raster import Raster, binned
from woodencube.geometry.sides import SideSearch

DARK_LEVEL = 16  # grey levels that are added before the logarithm, which would magnify the noise of black pixels
# On a logarithmic scale an edge is as strong in a shadow as in the light.
LOG_LEVELS = np.log(np.arange(256, dtype=np.float32) + DARK_LEVEL)
_SCALES = ((1, 0.75), (3, 0.25))  # (blur, weight): the fine scale places an edge, the wide one tells it from grain
_TEXTURE_REACH = 0.15  # of the box's short side: how far across a side the texture's contrast is averaged
_LEAST_BLUR_PX = 0.7  # steps finer than a pixel must still be smoothed over about one
_MOST_TEXTURE = 4  # in units of the usual gradient, so that an edge does not count as its own texture
_LOCAL_WEIGHT = 0.5  # of the contrast nearby, in what an edge is measured against
_TEXTURE_FLOOR = 0.75  # is added to that, so that noise on a plain surface makes no edge
_MOST_GRADIENT = 2  # times the median: longer gradients are edges, and are cut down to this in the covariance
_RIDGE = 0.02  # of the covariance's trace: keeps it invertible in a grey image


def edge_evidence(image: Rgb, search: SideSearch) -> Floats:
    """A table for ``search``: about 0 on plain texture, 0.5 on a faint edge, 2 on a clear one.

    Contrast is measured against the texture nearby and saturates within each piece of a side, so
    a faint edge along the whole side outweighs a strong one along part of it.
    """
    patch = binned(image, search.xyxy_px + np.array([-3, -3, 3, 3]) * search.image_step_px, search.image_step_px)
    colours = search.strips(Raster(cv2.LUT(patch.values, LOG_LEVELS), patch.xyxy_px))
    visible = search.visible(image.shape)
    evidence = np.zeros(visible.shape, np.float32)
    if visible.any():
        texture_steps = int(_TEXTURE_REACH * search.size_px / search.step_px) | 1
        for blur, weight in _SCALES:
            sigma = blur * max(1, _LEAST_BLUR_PX / search.image_step_px)
            contrast = _whitened_length(gaussian_filter1d(colours, sigma, axis=2, order=1, mode="nearest"))
            texture = uniform_filter(np.minimum(contrast, _MOST_TEXTURE), (1, 3, texture_steps))
            strength = np.log1p((contrast / (_LOCAL_WEIGHT * texture + _TEXTURE_FLOOR)) ** 2 / 2)
            evidence += weight * np.where(visible, strength - strength[visible].mean(), 0)
    return search.table(evidence)


def texture_covariance(gradients: Floats, lengths: Floats, median: float | np.floating[Any], floor: float) -> Floats:
    """Of colour gradients (N, 3) with these lengths, less the edges among them. ``floor`` is the least variance."""
    usual = gradients * np.minimum(1, _MOST_GRADIENT * median / (lengths + 1e-9))[:, None]
    covariance: Floats = usual.T @ usual / len(usual)
    covariance += np.eye(3) * (_RIDGE * np.trace(covariance) + floor)
    return covariance


def _whitened_length(gradients: Floats) -> Floats:
    """Length of colour gradients in units of the texture's own: a change of hue counts where grain has none."""
    flat = gradients.reshape(-1, 3)
    sample = flat[::7]
    lengths = np.linalg.norm(sample, axis=1)
    covariance = texture_covariance(sample, lengths, np.median(lengths), 1e-8)
    whitened = flat @ np.linalg.cholesky(np.linalg.inv(covariance)).astype(np.float32)
    result: Floats = np.sqrt(np.einsum("ij,ij->i", whitened, whitened)).reshape(gradients.shape[:-1])
    return result
