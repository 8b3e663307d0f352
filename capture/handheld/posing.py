"""From the images of one arrangement to their lens and their poses, or to the cause why there are none."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TypeVar

import numpy as np

from woodencube.capture.handheld.bundle import Adjusted, Bundle, adjust
from woodencube.capture.handheld.layout import LEAST_MARKERS, first_layout, without_misfits
from woodencube.capture.handheld.levelling import levelled
from woodencube.capture.handheld.markers import Markers, detect, likeliest_dictionary
from woodencube.capture.handheld.photos import Photo
from woodencube.dataset.images import read_image
from woodencube.geometry.camera import View
from woodencube.geometry.errors import IMAGE_FAULTS, WoodenCubeError, some

T = TypeVar("T")

_THREADS = 2
_LEAST_VIEWS = 3
_LEAST_WALK_DEG = 5.0  # between the two views that are furthest apart, as seen from the table
_LEAST_ZOOM, _ZOOM_ERRORS = 0.05, 3  # focusing changes the focal length by less; and standard deviations on top of that
_MOST_VIEW_ERROR = 4.0  # times the usual error of a point, for the median one of a view
_MOST_FOCAL_ERROR = 0.03  # heights are as uncertain as the focal length
_SAMPLED = 3  # images in which other dictionaries are tried

UNREADABLE = "the file is damaged, or is no image. Copy it again"
_ZOOMED = "the zoom or the camera changed. Keep one zoom throughout a scene, or put these in a folder of their own"
_FEW_MARKERS = f"fewer than {LEAST_MARKERS} of the markers can be read there. Keep several in sight, and move slowly"
_UNMATCHED = "too little there matches the other views. Move slowly, and let each view overlap the last"
_TOO_STILL = (
    "the camera moved too little to tell heights. Walk round the table, a quarter of the way at least: "
    "turning the camera where it stands is not enough"
)
_BARE = (
    "the views have too little in common to be placed. A bare or glossy table gives nothing to hold on to: lay the "
    "parts on a newspaper or a matt patterned cloth, or print markers with cube-capture sheet and give --markers. "
    "If the table has a pattern, take more views, with smaller steps between them"
)


class Unposed(WoodenCubeError):
    """The images give no scene. The message is the cause and the remedy."""


@dataclass
class Posed:
    """The views and the causes why others have none, each by the image's name, and remarks. The table is at z = 0."""

    views: dict[str, View] = field(default_factory=dict)
    unplaced: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)


def pose_images(images: Mapping[str, Path], markers: Markers | None) -> Posed:
    """``images`` go by name, in the order of taking. Without ``markers`` the lengths are in no known unit."""
    posed = Posed()
    with ThreadPoolExecutor(_THREADS) as pool:
        photos = _of_one_lens(_each(Photo.of, images, posed, pool), posed)
        stated = [photo.focal_px for photo in photos.values() if photo.focal_px]
        focal_px = float(np.median(stated)) if stated else None
        _check_count(photos, posed)
        if markers:
            names, bundle, zoomed = _by_markers(photos, markers, focal_px, posed, pool)
        else:
            names, bundle, zoomed = _by_texture(photos, focal_px, posed, pool)

    views = _without_misfits(bundle).views
    for index, name in enumerate(names):
        if index in views:
            posed.views[name] = photos[name].upright(views[index])
        else:
            posed.unplaced[name] = _ZOOMED if index in zoomed else _FEW_MARKERS if markers else _UNMATCHED
    _check_count(posed.views, posed)
    if _walk_deg(bundle) < _LEAST_WALK_DEG:
        raise Unposed(_TOO_STILL)
    return posed


def _by_markers(
    photos: Mapping[str, Photo], markers: Markers, focal_px: float | None, posed: Posed, pool: Executor
) -> tuple[list[str], Bundle, list[int]]:
    found = _each(lambda photo: detect(photo, markers.dictionary), photos, posed, pool)
    doubles = sorted({marker for each in found.values() for marker in each.doubles})
    twice = f"the markers {some(doubles)} lie on the table more than once, and are not used. Use each marker only once"
    posed.notes += [twice] * bool(doubles)
    shown = [{e: px for e, px in each.corners_px.items() if e not in doubles} for each in found.values()]
    start = first_layout(shown, next(iter(photos.values())).size, markers.side_mm, focal_px)
    if start and (free := without_misfits(start, focal_px, zooming=True)):
        zoomed = _zoomed(free)
        if final := without_misfits(_at_one_zoom(free.bundle, zoomed), focal_px, zooming=False):
            if final.focal_error > _MOST_FOCAL_ERROR:
                posed.notes.append(
                    "the views are too much alike to measure the lens, so the parts' heights may be "
                    f"{2 * final.focal_error:.0%} out. For true heights, also take views from the side, at about 30°"
                )
            return list(found), final.bundle, zoomed
    if doubles:
        raise Unposed(twice)
    sample = [photos[name] for name in list(found)[:: len(found) // _SAMPLED + 1]]
    other, count = likeliest_dictionary(sample)
    if count >= LEAST_MARKERS * len(sample) and other != markers.dictionary:
        raise Unposed(f"the markers in its images are not {markers.dictionary}. Give --markers {other}")
    raise Unposed(
        f"its images do not show {LEAST_MARKERS} markers of {markers.dictionary} each. Lay six or more flat round the "
        "parts, each with its white rim, or give --one-scene instead, which needs none"
    )


def _by_texture(
    photos: Mapping[str, Photo], focal_px: float | None, posed: Posed, pool: Executor
) -> tuple[list[str], Bundle, list[int]]:
    from woodencube.capture.handheld.structure import NoStructure, Structure  # COLMAP is slow to import

    names = list(_each(lambda photo: read_image(photo.path).size, photos, posed, pool))
    _check_count(names, posed)
    structure = Structure([photos[name] for name in names], focal_px, pool)
    try:
        free = adjust(structure.bundle(range(len(names))), zooming=True)
        if zoomed := _zoomed(free):  # they have bent the lens and the points
            free = adjust(structure.bundle([e for e in range(len(names)) if e not in zoomed]), zooming=True)
    except NoStructure as lack:
        raise Unposed(_TOO_STILL if lack.textured else _BARE) from lack
    zoomed += _zoomed(free)
    bundle = replace(_at_one_zoom(free.bundle, zoomed), lens=free.bundle.lens)
    return names, levelled(adjust(bundle).bundle), zoomed


def _each(work: Callable[..., T], items: Mapping[str, object], posed: Posed, pool: Executor) -> dict[str, T]:
    """An image that cannot be read is left out."""
    done, begun = {}, {name: pool.submit(work, item) for name, item in items.items()}
    try:
        for name, result in begun.items():
            try:
                done[name] = result.result()
            except IMAGE_FAULTS:
                posed.unplaced[name] = UNREADABLE
    finally:
        for each in begun.values():
            each.cancel()
    return done


def _of_one_lens(photos: Mapping[str, Photo], posed: Posed) -> dict[str, Photo]:
    """Those with the commonest size, and with the commonest focal length as far as their files state one."""
    size = next(iter(Counter(photo.size for photo in photos.values()).most_common(1)), [None])[0]
    kept = {name: photo for name, photo in photos.items() if photo.size == size}
    if stated := Counter(photo.focal_px for photo in kept.values() if photo.focal_px):
        usual = stated.most_common(1)[0][0]
        kept = {name: e for name, e in kept.items() if abs((e.focal_px or usual) / usual - 1) < _LEAST_ZOOM}
    posed.unplaced |= {name: _ZOOMED for name in photos if name not in kept}
    return kept


def _check_count(views: Sequence[str] | Mapping[str, object], posed: Posed) -> None:
    if len(views) < _LEAST_VIEWS and posed.unplaced:
        cause = Counter(posed.unplaced.values()).most_common(1)[0][0]
        names = [name for name, each in posed.unplaced.items() if each == cause]
        raise Unposed(f"fewer than {_LEAST_VIEWS} of its views can be used. {some(names)}: {cause}")
    if len(views) < _LEAST_VIEWS:
        raise Unposed(f"it has fewer than {_LEAST_VIEWS} views. Take eight or more, from all round the table")


def _zoomed(free: Adjusted) -> list[int]:
    """The views whose focal length clearly differs from the one that most views have."""
    views = np.unique(free.bundle.seen.view)
    zooms, errors = free.bundle.zooms[views], free.zoom_errors[views]
    widths = _LEAST_ZOOM / 2 + errors
    usual = zooms[(np.exp(-(((zooms[:, None] - zooms) / widths) ** 2)) / widths).sum(axis=1).argmax()]
    return list(views[np.abs(zooms - usual) > _LEAST_ZOOM + _ZOOM_ERRORS * errors].tolist())


def _at_one_zoom(bundle: Bundle, zoomed: Sequence[int]) -> Bundle:
    bundle = bundle.only(~np.isin(bundle.seen.view, zoomed))
    lens = bundle.lens + np.eye(5)[0] * np.median(bundle.zooms[bundle.seen.view])
    return replace(bundle, lens=lens, zooms=np.zeros_like(bundle.zooms))


def _without_misfits(bundle: Bundle) -> Bundle:
    """Without the views that fit far worse than the others, or that stand under the table."""
    errors, owners = bundle.errors, bundle.seen.view
    most = _MOST_VIEW_ERROR * max(float(np.median(errors)), 1)
    sound = [e for e, view in bundle.views.items() if np.median(errors[owners == e]) < most and view.position_mm[2] > 0]
    return bundle.only(np.isin(owners, sound))


def _walk_deg(bundle: Bundle) -> float:
    middle = np.median(bundle.points_on_table[bundle.seen.point], axis=0)
    spokes = np.array([view.position_mm for view in bundle.views.values()]) - middle
    spokes /= np.linalg.norm(spokes, axis=1, keepdims=True)
    return float(np.degrees(np.arccos((spokes @ spokes.T).min().clip(-1, 1))))
