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
from woodencube.cs_sam.multiview.find.keys import Ground
from woodencube.cs_sam.multiview.find.looks import Looks
from woodencube.cs_sam.multiview.find.selection import select
from woodencube.cs_sam.multiview.find.silhouettes import Silhouette
from woodencube.cs_sam.multiview.fit.fitting import CLOSE_WINDOW, fitted, judged
from woodencube.cs_sam.multiview.fit.hypotheses import prisms_from
from woodencube.cs_sam.multiview.posed import PosedImage
from woodencube.cs_sam.multiview.prisms import HeightMap, Prism
from woodencube.cs_sam.multiview.stations import Album

_PLAIN_TABLE_LOOKS, _MORE_LOOKS = 3, 5
_LEAST_CLUES, _FAR_MM = 8, 15.0
_PILOTS, _ENOUGH_PILOTS = 8, 3
_SLACK = 2  # steps, by which each view may be out while the pilots are fitted
_WINDOWS = (4, 2.5, CLOSE_WINDOW)
_TABLE_PERCENTILE = 35  # of the matches' heights: below the median, since some lie on parts
_LEAST_PILOT_QUALITY = 0.45  # lower than for a part, since the views are not adjusted yet
_THIN_MM = 1e-3  # a prism this thin is a top alone


@dataclass(eq=False)
class Bearings:
    """``images`` are those that are placed, and ``table`` holds them, if it has a texture."""

    images: Sequence[PosedImage]
    table: Landmarks | None = None
    tops_mm: dict[Silhouette, float] = field(default_factory=dict)


def orient(album: Album, images: Sequence[PosedImage], looks: Looks, edge_mm: float | None) -> Bearings:
    """Patches of texture are quickest. Features find a table that is far from its guess, and parts a plain one."""
    rig = album.rig
    list(album.pool.map(lambda each: each.texture, images))
    matches = register_by_texture(rig, few := _by_patches(rig, images), len(images))
    if not (table := matches and table_where_expected(rig, matches)):
        looks.look(next(each for each in images if not matches or each.index in matches.view), [])
        table = matches and table_by_texture(rig, matches, looks.silhouettes)
    if not table and not rig.settled and (few := few.below_cameras(rig)).count >= _LEAST_CLUES:
        table = _near(rig, few, images, looks)
    if not table and not rig.table_known:
        aims_mm = np.array([each.lay(np.array(each.pixels.shape[1::-1]) / 2, 0) for each in images])
        found = match_features(list(album.pool.map(Features.of, images)), aims_mm).below_cameras(rig)
        if sifted := register_by_texture(rig, found, len(images)):
            matches, table = sifted, table_by_texture(rig, sifted, looks.silhouettes)
        if not table and found.count >= _LEAST_CLUES:
            table = _near(rig, sifted or found, images, looks)
    if table:
        return Bearings([each for each in images if each.index in table.view], table)
    pilots: list[Prism] = []
    before = rig.state
    for count in (_PLAIN_TABLE_LOOKS, _MORE_LOOKS):
        rig.restore(before)
        for image in images[:count]:
            if all(each.image is not image for each in looks.windows):
                looks.look(image, [])
        tracks = register_by_silhouettes(rig, looks.silhouettes, registered=bool(matches))
        if len(pilots := _pilots(rig, tracks, images, edge_mm)) >= _ENOUGH_PILOTS:
            break
    earlier = rig.base_T_workplane
    if not rig.settled:
        table_by_bases(rig, pilots, images, edge_mm)
    now_T_earlier = np.linalg.solve(rig.base_T_workplane, earlier)
    tops_mm = [(now_T_earlier @ np.append(each.centre_mm, 1))[:3] for each in pilots]
    shown = ((each, top_mm) for each in looks.silhouettes for top_mm in tops_mm)
    return Bearings(
        images, None, {e: top[2] for e, top in shown if shapely.contains_xy(e.polygon, *e.image.project(top))}
    )


def _near(rig: Rig, clues: Landmarks, images: Sequence[PosedImage], looks: Looks) -> Landmarks | None:
    """The table by patches again, with the workplane at the lower ones of some matches."""
    z_mm, before = float(np.percentile(clues.triangulated(rig)[0][:, 2], _TABLE_PERCENTILE)), rig.state
    if abs(z_mm) > _FAR_MM:
        move_workplane(rig, np.array([0, 0, z_mm]))
        matches = register_by_texture(rig, _by_patches(rig, images), len(images))
        if table := matches and table_by_texture(rig, matches, looks.silhouettes):
            return table
        rig.restore(before)
    return None


def _by_patches(rig: Rig, images: Sequence[PosedImage]) -> Landmarks:
    ground = Ground(rig)
    return match_patches(images, ground.places_mm[ground.searched])


def _pilots(rig: Rig, tracks: Sequence[Track], images: Sequence[PosedImage], edge_mm: float | None) -> list[Prism]:
    """A few prisms, with the views adjusted to their tops alone, since the table is only a guess."""
    pilots, heights = [], HeightMap([])
    for track in tracks[:_PILOTS]:
        steepest = min(track.silhouettes, key=lambda each: each.quality * each.image.rays(each.centre_px)[2] ** 3)
        pilots += prisms_from(steepest, [track.top_mm, *([edge_mm] if edge_mm else [])], images, heights, _SLACK)
    if not (pilots := select(pilots, least=_LEAST_PILOT_QUALITY)):
        return []
    heights, tops = HeightMap(pilots), [replace(each, base_mm=each.top_mm - _THIN_MM) for each in pilots]
    align(rig, tops, heights, images, "all")
    tops = fitted(rig, tops, images, heights, _WINDOWS, "all")
    return select(
        [judged(replace(each, base_mm=each.top_mm - _THIN_MM), images, heights) for each in tops],
        least=_LEAST_PILOT_QUALITY,
    )
