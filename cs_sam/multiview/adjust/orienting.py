"""Placing a patch's key views and finding the table under them, by whatever the images offer."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import shapely

from woodencube.cs_sam.multiview.adjust.alignment import align
from woodencube.cs_sam.multiview.adjust.bundle import Rig
from woodencube.cs_sam.multiview.adjust.landmarks import Features, Landmarks, match_features
from woodencube.cs_sam.multiview.adjust.patches import match_patches
from woodencube.cs_sam.multiview.adjust.registration import register_by_silhouettes, register_by_texture
from woodencube.cs_sam.multiview.adjust.tracks import Track
from woodencube.cs_sam.multiview.adjust.workplane import (
    move_workplane,
    table_by_bases,
    table_by_texture,
    table_where_expected,
)
from woodencube.cs_sam.multiview.find.key_views import Coverage
from woodencube.cs_sam.multiview.find.mask_generator import MaskGenerator
from woodencube.cs_sam.multiview.find.selection import select
from woodencube.cs_sam.multiview.find.silhouettes import Silhouette
from woodencube.cs_sam.multiview.fit.fitting import CLOSE_WINDOW, fitted, scored
from woodencube.cs_sam.multiview.fit.hypotheses import prisms_from
from woodencube.cs_sam.multiview.posed import PosedImage
from woodencube.cs_sam.multiview.prisms import HeightMap, Prism
from woodencube.cs_sam.multiview.viewpoints import ImageCache

_PLAIN_TABLE_WINDOWS, _MORE_WINDOWS = 3, 5  # views shown to SAM: at first, and if those give few seeds
_LEAST_MATCHES, _FAR_MM = 8, 15.0  # to guess the table's height from, and how far off it is worth a new try
_SEEDS, _ENOUGH_SEEDS = 8, 3  # tracks that are fitted as prisms, and how many must succeed
_SLACK = 2  # steps, by which each view may be out while the seed prisms are fitted
_WINDOWS = (4, 2.5, CLOSE_WINDOW)  # steps, narrowing round by round
_TABLE_PERCENTILE = 35  # of the matches' heights: below the median, since some lie on parts
_LEAST_SEED_QUALITY = 0.45  # lower than for a part, since the views are not adjusted yet
_THIN_MM = 1e-3  # a prism this thin is a top alone


@dataclass(eq=False)
class Orientation:
    """``images`` are those that are placed, and ``table`` holds them, if it has a texture."""

    images: Sequence[PosedImage]
    table: Landmarks | None = None
    tops_mm: dict[Silhouette, float] = field(default_factory=dict)


def orient(
    cache: ImageCache, images: Sequence[PosedImage], generator: MaskGenerator, edge_mm: float | None
) -> Orientation:
    """Patches of texture are quickest. Features find a table that is far from its guess, and parts a plain one."""
    rig = cache.rig
    list(cache.pool.map(lambda each: each.texture, images))
    matches = register_by_texture(rig, few := _by_patches(rig, images), len(images))
    if not (table := matches and table_where_expected(rig, matches)):
        generator.segment(next(each for each in images if not matches or each.index in matches.view), [])
        table = matches and table_by_texture(rig, matches, generator.silhouettes)
    if not table and not rig.settled and (few := few.below_cameras(rig)).count >= _LEAST_MATCHES:
        table = _near(rig, few, images, generator)
    if not table and not rig.table_known:
        aims_mm = np.array([each.back_project(np.array(each.pixels.shape[1::-1]) / 2, 0) for each in images])
        found = match_features(list(cache.pool.map(Features.of, images)), aims_mm).below_cameras(rig)
        if sifted := register_by_texture(rig, found, len(images)):
            matches, table = sifted, table_by_texture(rig, sifted, generator.silhouettes)
        if not table and found.count >= _LEAST_MATCHES:
            table = _near(rig, sifted or found, images, generator)
    if table:
        return Orientation([each for each in images if each.index in table.view], table)
    seeds: list[Prism] = []
    before = rig.state
    for count in (_PLAIN_TABLE_WINDOWS, _MORE_WINDOWS):
        rig.restore(before)
        for image in images[:count]:
            if all(each.image is not image for each in generator.windows):
                generator.segment(image, [])
        tracks = register_by_silhouettes(rig, generator.silhouettes, registered=bool(matches))
        if len(seeds := _seed_prisms(rig, tracks, images, edge_mm)) >= _ENOUGH_SEEDS:
            break
    earlier = rig.base_T_workplane
    if not rig.settled:
        table_by_bases(rig, seeds, images, edge_mm)
    now_T_earlier = np.linalg.solve(rig.base_T_workplane, earlier)
    tops_mm = [(now_T_earlier @ np.append(each.centre_mm, 1))[:3] for each in seeds]
    shown = ((each, top_mm) for each in generator.silhouettes for top_mm in tops_mm)
    return Orientation(
        images, None, {e: top[2] for e, top in shown if shapely.contains_xy(e.polygon, *e.image.project(top))}
    )


def _near(rig: Rig, landmarks: Landmarks, images: Sequence[PosedImage], generator: MaskGenerator) -> Landmarks | None:
    """The table by patches again, with the workplane at the lower ones of some matches."""
    z_mm, before = float(np.percentile(landmarks.triangulated(rig)[0][:, 2], _TABLE_PERCENTILE)), rig.state
    if abs(z_mm) > _FAR_MM:
        move_workplane(rig, np.array([0, 0, z_mm]))
        matches = register_by_texture(rig, _by_patches(rig, images), len(images))
        if table := matches and table_by_texture(rig, matches, generator.silhouettes):
            return table
        rig.restore(before)
    return None


def _by_patches(rig: Rig, images: Sequence[PosedImage]) -> Landmarks:
    coverage = Coverage(rig)
    return match_patches(images, coverage.places_mm[coverage.searched])


def _seed_prisms(rig: Rig, tracks: Sequence[Track], images: Sequence[PosedImage], edge_mm: float | None) -> list[Prism]:
    """A few prisms, with the views adjusted to their tops alone, since the table is only a guess."""
    seeds, heights = [], HeightMap([])
    for track in tracks[:_SEEDS]:
        steepest = min(track.silhouettes, key=lambda each: each.quality * each.image.rays(each.centre_px)[2] ** 3)
        seeds += prisms_from(steepest, [track.top_mm, *([edge_mm] if edge_mm else [])], images, heights, _SLACK)
    if not (seeds := select(seeds, least=_LEAST_SEED_QUALITY)):
        return []
    heights, tops = HeightMap(seeds), [replace(each, base_mm=each.top_mm - _THIN_MM) for each in seeds]
    align(rig, tops, heights, images, "all")
    tops = fitted(rig, tops, images, heights, _WINDOWS, "all")
    return select(
        [scored(replace(each, base_mm=each.top_mm - _THIN_MM), images, heights) for each in tops],
        least=_LEAST_SEED_QUALITY,
    )
