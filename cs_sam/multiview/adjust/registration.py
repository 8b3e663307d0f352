"""Bringing the views into agreement before any part is known."""

from collections.abc import Sequence

import numpy as np
from scipy.sparse.csgraph import connected_components

from woodencube.cs_sam.multiview.adjust.bundle import Rig, adjust
from woodencube.cs_sam.multiview.adjust.landmarks import MOST_POSE_ERROR_RAD, Landmarks
from woodencube.cs_sam.multiview.adjust.tracks import TERMS, Track, centres_of, link, move_tracks, tangents_block
from woodencube.cs_sam.multiview.adjust.workplane import likeliest_plane, move_workplane
from woodencube.cs_sam.multiview.find.silhouettes import Silhouette

_MOST_RESIDUAL = 3.0  # standard deviations
_LEAST_TRUE_MATCHES = 0.7  # with fewer, the features are the repeated corners of plain parts
_LEAST_MATCHES, _LEAST_SHARED = 10, 3  # in a view, and between two
_LEAST_TRACKED_QUALITY = 0.55  # of a silhouette; a vaguer one has no exact middle
_CLOSE_RAD = 0.007  # between the rays of one thing, with good poses
_CLEARLY_MORE = 1.25  # times the tracks' support, for a change of the rig to be kept
_MATCH_LENIENCE = 40  # times the usual residual: before any adjustment, true matches are many pixels out
_LOOSE_LENIENCE = 8  # the same for silhouettes that were linked loosely, whose own errors are larger
_SILHOUETTE_ERROR_FACTOR = 2  # times the standard error of a base's height, which takes the tangents as independent
_LEAST_BASE_ERROR_MM = 2  # is added, however many views there are


def register_by_texture(rig: Rig, matches: Landmarks, views: int) -> Landmarks | None:
    """The matches that fit. None, with the rig as it was, unless they tie most of so many views together."""
    matches = matches.below_cameras(rig)
    if _tied(rig, matches).sum() <= views / 2:
        return None
    before = rig.state
    residuals = adjust(rig, [matches.block(rig)], rounds=7, lenience=_MATCH_LENIENCE, free="cameras").residuals[0]
    fitting = np.abs(residuals).reshape(-1, 2).max(axis=1) < _MOST_RESIDUAL
    tied = _tied(rig, matches := matches.only(fitting))
    if fitting.mean() < _LEAST_TRUE_MATCHES or tied.sum() <= views / 2:
        rig.restore(before)
        return None
    rig.own[~tied] = before[0][~tied]
    rig.place_images()
    return matches.only(tied[matches.view])


def register_by_silhouettes(rig: Rig, silhouettes: Sequence[Silhouette], *, registered: bool) -> list[Track]:
    """The things that stand or lie on the table, with a first guess of it. The mount moves only if that finds more."""
    crisp = [each for each in silhouettes if each.quality > _LEAST_TRACKED_QUALITY]
    tracks, before = link(crisp, _CLOSE_RAD), rig.state
    if not registered and (loose := link(crisp, MOST_POSE_ERROR_RAD / 3)):
        adjust(rig, [centres_of(loose).block(rig)], rounds=6, lenience=_LOOSE_LENIENCE, free="cameras")
        if _support(closer := link(crisp, _CLOSE_RAD)) > _CLEARLY_MORE * _support(tracks):
            tracks = closer
        else:
            rig.restore(before)
    if not tracks:
        return []
    if not registered:
        adjust(rig, [centres_of(tracks).block(rig)], lenience=3, free="cameras")
    centres_mm = centres_of(tracks).triangulated(rig)[0]
    for track, (_, _, z_mm) in zip(tracks, centres_mm, strict=True):
        track.base_mm, track.top_mm = z_mm - track.size_mm / 4, z_mm + track.size_mm / 4
    fit = adjust(rig, [tangents_block(tracks)], lenience=5, free="nothing" if registered else "cameras")
    move_tracks(tracks, fit.changes[0])
    residuals = np.split(
        np.abs(fit.residuals[0]), np.cumsum([(TERMS - 2) * len(each.silhouettes) for each in tracks])[:-1]
    )
    weights = np.array(
        [len(track.silhouettes) / (1 + each.mean() ** 2) for track, each in zip(tracks, residuals, strict=True)]
    )
    bases = np.column_stack([centres_mm[:, :2], [each.base_mm for each in tracks]])
    # SAM's error is much the same all round a silhouette, so it does not average out.
    errors_mm = (
        _SILHOUETTE_ERROR_FACTOR * fit.errors_of(np.arange(len(tracks)) * TERMS + TERMS - 2) + _LEAST_BASE_ERROR_MM
    )
    plane = likeliest_plane(bases, errors_mm, weights)
    tables_mm = bases[:, :2] @ plane[:2] + plane[2]
    if not rig.settled and np.median(np.abs(tables_mm)) > np.median([each.size_mm for each in tracks]) / 2:
        move_workplane(rig, plane)
        for track, table_mm in zip(tracks, tables_mm, strict=True):
            track.top_mm -= table_mm
    return [tracks[index] for index in np.argsort(-weights)]


def _tied(rig: Rig, matches: Landmarks) -> np.ndarray:
    """The largest set of views that their matches join. Sets with nothing in common each fit any error of the mount."""
    shows = np.zeros((len(rig.views), matches.point.max(initial=0) + 1))
    shows[matches.view, matches.point] = 1
    shows *= (ample := shows.sum(axis=1) >= _LEAST_MATCHES)[:, None]
    _, sets = connected_components(shows @ shows.T >= _LEAST_SHARED)
    return np.asarray(ample & (sets == np.bincount(sets, ample).argmax()))


def _support(tracks: Sequence[Track]) -> float:
    return sum(each.quality for track in tracks for each in track.silhouettes)
