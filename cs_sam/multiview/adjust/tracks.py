"""Silhouettes of one thing in several views. They place the views and the table where texture cannot."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from woodencube.cs_sam.multiview.adjust.bundle import Constraints, ResidualBlock
from woodencube.cs_sam.multiview.adjust.landmarks import Landmarks
from woodencube.cs_sam.multiview.find.silhouettes import Silhouette
from woodencube.geometry.arrays import Floats
from woodencube.geometry.boxes import directions

_SIZE_SPREAD, _COLOUR_SPREAD = 0.25, 0.3  # of logarithms, between views of one thing
_LEAST_AFFINITY = 0.15  # from 0 to 1: about two standard deviations in place, size or colour
_NORMALS = directions(np.arange(12) * np.pi / 6)
_LEAST_DESCENT = 0.25  # of a ray; a flatter view says little of the outline
_FREE_MM = 100.0  # a prior so wide that it only keeps the system solvable
_CENTRE_ERROR = 0.01  # of a silhouette's width, since its middle is not quite that of its part
_NEAREST_MM = 50  # rays that meet nearer to a camera do so by chance
_PARALLEL = 1e-4  # one less the cosine of 0.8 degrees: rays that are closer tell no depth
_PAIR_SLACK = 1.5  # times the tolerance, for a pair that only proposes a point; the affinity judges it


@dataclass(eq=False)
class Track:
    """One thing's silhouettes, and the heights between which its hull is drawn up."""

    silhouettes: list[Silhouette]
    centre_mm: Floats
    size_mm: float
    base_mm: float = 0
    top_mm: float = 0

    def tangents(self, first_term: int) -> Constraints:
        """In every direction, the lesser of a silhouette's reaches at the top and at the base is the outline's."""
        rows, count = [], len(_NORMALS)
        for each in self.silhouettes:
            image = each.image
            outward = _NORMALS @ image.lean(each.points_px).T
            touching, leans = outward.argmax(axis=1), outward.max(axis=1)
            # A tangent that leans away from the camera touches the top, and one that leans towards it the base.
            z_mm = np.where(leans > 0, self.top_mm, self.base_mm)
            reaches_mm = _NORMALS @ image.position_mm[:2] + leans * (image.position_mm[2] - z_mm)
            rows.append((np.full(count, image.index), image.slopes(each.points_px[touching]), z_mm, leans, reaches_mm))
        view, ray, z_mm, leans, reaches_mm = (np.concatenate(column) for column in zip(*rows, strict=True))
        hull_mm = np.median(reaches_mm.reshape(-1, count), axis=0)
        direction = np.tile(np.arange(count), len(rows))
        return Constraints(
            view,
            ray,
            _NORMALS[direction],
            hull_mm[direction],
            z_mm,
            np.repeat([each.error_px / each.image.focal_px for each in self.silhouettes], count),
            first_term + np.column_stack([direction, count + (leans > 0)]),
            np.tile([1.0, 0], (len(view), 1)),
            np.tile([0, 1.0], (len(view), 1)),
        )


TERMS = len(_NORMALS) + 2
"""A track's unknowns: its reaches, then its base and its top."""


def tangents_block(tracks: Sequence[Track]) -> ResidualBlock:
    constraints = Constraints.joined([each.tangents(TERMS * number) for number, each in enumerate(tracks)])
    return ResidualBlock(constraints, np.zeros(TERMS * len(tracks)), np.full(TERMS * len(tracks), _FREE_MM))


def move_tracks(tracks: Sequence[Track], changes: Floats) -> None:
    for track, (*_, base_mm, top_mm) in zip(tracks, changes.reshape(-1, TERMS), strict=True):
        track.base_mm, track.top_mm = track.base_mm + base_mm, track.top_mm + top_mm


def centres_of(tracks: Sequence[Track]) -> Landmarks:
    """The middle of a silhouette is nearly the image of the middle of its part."""
    seen = [(number, each) for number, track in enumerate(tracks) for each in track.silhouettes]
    return Landmarks(
        np.array([number for number, _ in seen]),
        np.array([each.image.index for _, each in seen]),
        np.array([each.image.slopes(each.centre_px) for _, each in seen]),
        np.array([(each.error_px + _CENTRE_ERROR * each.polygon.area**0.5) / each.image.focal_px for _, each in seen]),
    )


def link(silhouettes: Sequence[Silhouette], tolerance_rad: float) -> list[Track]:
    """Sets of silhouettes whose rays meet, and whose sizes and colours agree there. The largest sets come first."""
    whole = [each for each in silhouettes if not each.cut and each.image.rays(each.centre_px)[2] < -_LEAST_DESCENT]
    views, view = np.unique([each.image.index for each in whole], return_inverse=True)
    if len(views) < 2:
        return []
    origins = np.array([each.image.position_mm for each in whole])
    rays = np.array([each.image.rays(each.centre_px) for each in whole])
    widths_rad = np.array([each.polygon.area**0.5 / each.image.focal_px for each in whole])
    colours = np.array([each.colour for each in whole])
    alike = np.exp(-((colours[:, None] - colours) ** 2).sum(axis=2) / (2 * _COLOUR_SPREAD**2))

    a, b = np.nonzero((view[:, None] < view) & (alike > _LEAST_AFFINITY))
    cos, between = (rays[a] * rays[b]).sum(axis=1), origins[b] - origins[a]
    along_a, along_b = (between * rays[a]).sum(axis=1), (between * rays[b]).sum(axis=1)
    depth_a, depth_b = np.array([along_a - cos * along_b, cos * along_a - along_b]) / np.maximum(1 - cos**2, 1e-9)
    ends = origins[a] + rays[a] * depth_a[:, None], origins[b] + rays[b] * depth_b[:, None]
    meet = (np.minimum(depth_a, depth_b) > _NEAREST_MM) & (cos < 1 - _PARALLEL)
    meet &= np.linalg.norm(ends[0] - ends[1], axis=1) < _PAIR_SLACK * tolerance_rad * (depth_a + depth_b)
    a, b, points = a[meet], b[meet], (ends[0][meet] + ends[1][meet]) / 2
    sizes_mm = np.sqrt(widths_rad[a] * depth_a[meet] * widths_rad[b] * depth_b[meet])

    depths = np.maximum(points @ rays.T - (origins * rays).sum(axis=1), 1)
    squares = (points**2).sum(axis=1)[:, None] - 2 * points @ origins.T + (origins**2).sum(axis=1)
    strain = np.abs(squares / depths**2 - 1) / tolerance_rad**2
    strain += (np.log(widths_rad * depths / sizes_mm[:, None]) / _SIZE_SPREAD) ** 2
    affinity = np.exp(-strain / 2) * np.sqrt(alike[a] * alike[b]) * [each.quality for each in whole]
    affinity[affinity < _LEAST_AFFINITY] = 0
    tracks, columns, least = [], [np.flatnonzero(view == each) for each in range(len(views))], min(3, len(views))
    while len(affinity):
        by_view = np.array([affinity[:, each].max(axis=1) for each in columns])
        if not (possible := (by_view > 0).sum(axis=0) >= least).any():
            break
        best = int((by_view.sum(axis=0) * possible).argmax())
        members = [int(each[affinity[best, each].argmax()]) for each in columns if affinity[best, each].any()]
        tracks.append(Track([whole[each] for each in members], points[best], float(sizes_mm[best])))
        affinity[:, members] = 0
        affinity, points, sizes_mm = affinity[possible], points[possible], sizes_mm[possible]
    return tracks
