"""Random views of a labelled image. Boxes are moved whole and never clipped, so a cut one keeps its angle."""

import cv2
import numpy as np
from numpy.random import Generator

from woodencube.detection.card import GREY
from woodencube.detection.runtime.patches import cut_patches, frames_of, to_unit
from woodencube.geometry.arrays import Floats, Rgb
from woodencube.geometry.boxes import box_to_quad, directions, quad_to_box

_FLIPS = np.array([[1, 1], [-1, 1], [1, -1], [-1, -1]])  # none, and the papers' three
_ON_AN_OBJECT = 0.8  # the share of crops that are placed by an object; the rest show the background too
_OFF_CENTRE = 0.3  # of a crop's side: how far that object may be from its centre, and the centre from the border
_MOST_MARGIN = 0.35  # of the image's side, so that the crops of a small image still differ
_LOG_GAMMA = 0.35  # gammas from 0.7 to 1.4
_LOG_EXPOSURES = (-0.4, 0.2)  # from 0.67 to 1.2: less upwards, where highlights would clip
_LOG_TINT = 0.06  # of each channel: little, since colour may be what tells two classes apart
_BOX_ERRORS = (0.008, 0.08)  # of a box's sides: the spreads of a good first stage's errors and of a poor one's
_MOST_SPREADS = 2.2  # so that each side mostly stays within the band in which the refiner's cells vote
_VEILED, _MOST_VEIL = 0.6, 0.4  # the share of close-ups that get another patch laid over them, and its most weight
_TURN_GAIN = 1.8  # a square's turn then moves the ends of its sides about as far as its shift does


def turning(rng: Generator, *, chance: float, mirror: bool) -> Floats:
    """A matrix (2, 2) that turns by any angle with this chance, and may flip."""
    angle = rng.uniform(-np.pi, np.pi) * (rng.random() < chance)
    rotation = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
    matrix: Floats = rotation * _FLIPS[rng.integers(4) if mirror else 0]
    return matrix


def somewhere(rng: Generator, image: Rgb, quads: Floats, crop_px: int, row: int | None = None) -> Floats:
    """The centre of a crop: near the object of this row, or else mostly near any, since empty crops teach less."""
    size = np.array(image.shape[1::-1])
    centre = rng.uniform(0, size)
    if row is not None or (len(quads) and rng.random() < _ON_AN_OBJECT):
        quad = quads[rng.integers(len(quads)) if row is None else row]
        centre = quad.mean(axis=0) + rng.uniform(-_OFF_CENTRE, _OFF_CENTRE, 2) * crop_px
    margin = np.minimum(_OFF_CENTRE * crop_px, _MOST_MARGIN * size)
    return np.asarray(centre.clip(margin, size - margin))


def viewed(image: Rgb, quads: Floats, linear: Floats, centre: Floats, size_px: tuple[int, int]) -> tuple[Rgb, Floats]:
    """The image and its objects under a linear map, with ``centre`` in the middle of the result."""
    shift = np.array(size_px) / 2 - linear @ centre
    matrix = np.column_stack([linear, shift + linear.sum(axis=1) / 2 - 0.5])
    return np.asarray(cv2.warpAffine(image, matrix, size_px, borderValue=(GREY,) * 3)), quads @ linear.T + shift


def relit(rng: Generator, image: Rgb) -> Rgb:
    """Under another exposure, contrast and white balance."""
    gamma = np.exp(rng.uniform(-_LOG_GAMMA, _LOG_GAMMA))
    gains = np.exp(rng.uniform(*_LOG_EXPOSURES) + rng.uniform(-_LOG_TINT, _LOG_TINT, 3))
    levels = 128 * (np.arange(256)[:, None] / 128) ** gamma * gains
    return np.asarray(cv2.LUT(image, levels.round().clip(0, 255).astype(np.uint8)[None]))


def close_ups(rng: Generator, images: list[Rgb], quads: Floats, *, mirror: bool) -> tuple[Rgb, Floats]:
    """Patches round boxes that are off as a detector's are, and the true corners in each one's unit frame."""
    boxes, count = quad_to_box(quads), len(quads)
    noise = rng.normal(size=(count, 5)).clip(-_MOST_SPREADS, _MOST_SPREADS) * np.exp(
        rng.uniform(np.log(_BOX_ERRORS[0]), np.log(_BOX_ERRORS[1]), (count, 1))
    )
    along, across = directions(boxes[:, 4]), directions(boxes[:, 4] + np.pi / 2)
    boxes[:, :2] += noise[:, :1] * boxes[:, 2:3] * along + noise[:, 1:2] * boxes[:, 3:4] * across
    boxes[:, 4] += _TURN_GAIN * noise[:, 4] * boxes[:, 3] / boxes[:, 2]
    boxes[:, 2:4] *= np.exp(noise[:, 2:4])
    order = (rng.integers(4, size=(count, 1)) + np.arange(4) * rng.choice([1, -1 if mirror else 1], (count, 1))) % 4
    frames = frames_of(np.take_along_axis(box_to_quad(boxes), order[..., None], axis=1))
    patches = zip(cut_patches(images, frames), _veils(rng, images, frames), strict=True)
    shares = rng.uniform(0, _MOST_VEIL, count) * (rng.random(count) < _VEILED)
    veiled = (
        cv2.addWeighted(own, 1 - share, veil, share, 0) for (own, veil), share in zip(patches, shares, strict=True)
    )
    return np.stack([relit(rng, patch) for patch in veiled]), to_unit(frames, quads)


def _veils(rng: Generator, images: list[Rgb], frames: Floats) -> Rgb:
    """Patches from anywhere. Laid over an object, one weakens its edges and adds others, as a new material would."""
    order = rng.permutation(len(images))
    sources, frames = [images[index] for index in order], frames[order]
    turns = directions(rng.uniform(0, 2 * np.pi, (len(order), 1)) + np.array([0, np.pi / 2]))
    centres = rng.uniform(0.1, 0.9, (len(order), 2)) * [each.shape[1::-1] for each in sources]
    return cut_patches(sources, np.dstack([turns @ frames[..., :2], centres]))
