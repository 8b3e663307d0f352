"""Landmarks from patches of texture, compared with the views laid on the workplane.

That is quick, and holds at any tilt and on faint grain, but needs a workplane that is within centimetres of the table.
"""

from collections.abc import Sequence

import cv2
import numpy as np

from woodencube.cs_sam.multiview.adjust.landmarks import Landmarks
from woodencube.cs_sam.multiview.posed import Grid, PosedImage, inside_images, project_all
from woodencube.geometry.arrays import Floats

_CELL_PX = 1.5
_HALF, _SEARCH = 18, 27  # cells: of a patch's side, and how far it is looked for
_PATCHES_A_VIEW, _REFERENCES = 60, 2  # and how many views are tried as a patch's template
_LEAST_LIKENESS, _MOST_RIVAL = 0.28, 0.8  # a correlation, and the share of it that another peak may have
_PEAK_CELLS = 4  # the radius of a peak; a rival lies outside it
_ERROR_CELLS = 0.3  # the standard deviation of a match


def match_patches(images: Sequence[PosedImage], places_mm: Floats) -> Landmarks:
    """At some of these places (N, 3) of the workplane. Each is compared with the view that shows it most finely."""
    spokes = np.array([each.position_mm for each in images])[:, None] - places_mm
    pixels_mm = (spokes**2).sum(axis=2) / spokes[..., 2].clip(1) / np.array([[each.focal_px] for each in images])
    held, wanted = (
        inside_images(images, project_all(images, places_mm), _HALF * _CELL_PX),
        np.full(len(images), _PATCHES_A_VIEW),
    )
    rows: list[tuple[int, int, Floats, float]] = []
    for place in np.random.default_rng(0).permutation(len(places_mm)):
        viewers = sorted(np.flatnonzero(held[:, place]).tolist(), key=pixels_mm[:, place].__getitem__)
        if len(viewers) < 2 or wanted[viewers].max() <= 0:
            continue
        wanted[viewers] -= 1
        cell_mm, centre_mm = _CELL_PX * pixels_mm[viewers[1], place], places_mm[place]
        arounds = {slot: _laid(images[slot], centre_mm, cell_mm, _HALF + _SEARCH) for slot in viewers}
        for reference in viewers[: min(_REFERENCES, len(viewers) - 1)]:  # the first may have the wrong pose
            template = np.ascontiguousarray(arounds[reference][_SEARCH:-_SEARCH, _SEARCH:-_SEARCH])
            evened = _evened(template)
            shifts = {slot: 0j if slot == reference else _shift(arounds[slot], template, evened) for slot in viewers}
            if len(found := {slot: shift for slot, shift in shifts.items() if shift is not None}) > 1:
                break
        for slot, shift in found.items():
            ray = images[slot].slopes(images[slot].project(centre_mm + np.array([shift.real, shift.imag, 0]) * cell_mm))
            rows.append((place, images[slot].index, ray, _ERROR_CELLS * _CELL_PX / images[slot].focal_px))
    point, view, rays, errors = (np.array([row[column] for row in rows]) for column in range(4))
    return Landmarks(point.astype(int), view.astype(int), rays.reshape(-1, 3), errors).only(np.ones(len(rows), bool))


def _laid(image: PosedImage, centre_mm: Floats, cell_mm: float, half: int) -> Floats:
    x_mm, y_mm = centre_mm[:2] - half * cell_mm
    return image.laid(image.texture, Grid((x_mm, y_mm), cell_mm, (2 * half + 1,) * 2), 0)


def _evened(template: Floats) -> Floats:
    """With as much detail along the grain as across it, so that it cannot slide along."""
    spectrum = np.fft.rfft2(template)
    power = cv2.GaussianBlur(np.fft.fftshift(np.abs(spectrum) ** 2, 0), (5, 5), 0)
    return np.fft.irfft2(spectrum / np.fft.ifftshift(power + power.mean() + 1e-9, 0), template.shape).astype(np.float32)


def _shift(around: Floats, template: Floats, evened: Floats) -> complex | None:
    """In cells. Textures have unit contrast, so their plain product will do for a correlation."""
    likeness = cv2.matchTemplate(around, evened, cv2.TM_CCORR)
    _, peak, _, (x, y) = cv2.minMaxLoc(likeness)
    there = around[y : y + len(template), x : x + len(template)]
    if (there * template).sum() <= _LEAST_LIKENESS * cv2.norm(template) * cv2.norm(there) or not (
        0 < x < 2 * _SEARCH and 0 < y < 2 * _SEARCH
    ):
        return None
    left, right, up, down = likeness[[y, y, y - 1, y + 1], [x - 1, x + 1, x, x]].tolist()
    if cv2.circle(likeness, (x, y), _PEAK_CELLS, 0, -1).max() > _MOST_RIVAL * peak:
        return None
    nudge = complex((right - left) / (2 * peak - left - right + 1e-9), (down - up) / (2 * peak - up - down + 1e-9)) / 2
    return complex(x - _SEARCH, y - _SEARCH) + nudge
