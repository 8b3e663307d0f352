"""Upright close-ups of boxes, cut from the full-resolution image for the refiner.

In a box's *unit frame* its corners are at (±0.5, ±0.5), whatever its size and shape.
"""

import cv2
import numpy as np

from woodencube.detection.card import GREY
from woodencube.geometry.arrays import Floats, Rgb

PATCH_PX, BOX_PX = 64, 48
"""A patch's side, and its box's. The margin holds a side that the first stage placed badly."""
_WIDEST_STEP_PX = 1.8  # between samples. From 2 on, bilinear sampling would skip pixels
_MOST_SAMPLES = 4  # along each side of a patch's pixel, which bounds the time for a large box


def frames_of(quads: Floats) -> Floats:
    """For the corners (N, 4, 2) of parallelograms, the maps (N, 2, 3) from their unit frames to the image."""
    return np.stack([quads[:, 1] - quads[:, 0], quads[:, 3] - quads[:, 0], quads.mean(axis=1)], axis=-1)


def to_image(frames: Floats, points: Floats) -> Floats:
    placed: Floats = points @ frames[..., :2].swapaxes(1, 2) + frames[:, None, :, 2]
    return placed


def to_unit(frames: Floats, points_px: Floats) -> Floats:
    points: Floats = (points_px - frames[:, None, :, 2]) @ np.linalg.inv(frames[..., :2]).swapaxes(1, 2)
    return points


def cut_patch(image: Rgb, frame: Floats) -> Rgb:
    """A box and a margin round it. A large box is sampled finely and averaged, so that thin lines survive."""
    samples = min(int(np.hypot(*frame[:, :2]).max() / BOX_PX / _WIDEST_STEP_PX) + 1, _MOST_SAMPLES)
    side, step = PATCH_PX * samples, frame[:, :2] / (BOX_PX * samples)
    matrix = np.column_stack([step, frame[:, 2] - 0.5 - step.sum(axis=1) * (side - 1) / 2])
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    fine = cv2.warpAffine(image, matrix, (side, side), flags=flags, borderValue=(GREY,) * 3)
    return np.asarray(cv2.resize(fine, (PATCH_PX, PATCH_PX), interpolation=cv2.INTER_AREA))
