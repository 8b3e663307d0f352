"""A part's top face as each of a few views shows it, rectified onto one grid in the part's own frame."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from woodencube.dataset.scenes.solutions import Part
from woodencube.geometry.arrays import Bools, Floats, Rgb
from woodencube.geometry.camera import View

_MOST_VIEWS = 7  # more add time, and little to the depths
_MOST_LEAN = 1.5  # the tangent of 56°; a flatter view shows more gloss than face, and is the last resort
_MOST_SLOPE = 2.0  # far outside the image, a lens model folds points back into it
_LEAST_SEEN = 0.15  # of a face, for a view to be of use
_PROBES, _PROBED = 3, 0.8  # points along each side that tell whether a view shows a face, and the share that they span
_TEXELS = (32, 88)  # along the side of a square face: as many as the pixels, within these bounds
_MARGIN = 0.1  # of the face's side: room for the parallax of a groove's floor
_KNOTS = 4  # points along each side that go through the lens model; the texels between them are interpolated
_HIGHER_MM = 3.0  # heights are good to 2 mm, so a neighbour that is higher by less hides nothing
_HIDING_MARGIN_MM = 1.5  # round what a higher part hides, for the error of its outline
_SHIFT = 4  # fractional bits of the points that OpenCV draws


@dataclass(frozen=True, eq=False)
class TopFace:
    """Rows run along the part's y and columns along its x. ``box`` cuts out the part's least rectangle."""

    shots: list[int]
    images: list[Rgb]
    seen: list[Bools]
    """For each view, the texels that are in its image and not hidden by another part."""
    cameras_mm: Floats
    """Each view's place (V, 3), from the middle of the face and along the part's own axes."""
    inside: Bools
    box: tuple[slice, slice]
    texel_mm: Floats
    """Along x and y. They are nearly equal."""
    pixel_mm: float
    overshadowed: bool
    """A higher part stands near, whose shadow may fall on the face."""

    @property
    def leans(self) -> Floats:
        """How far a point moves over the face (V, 2), in each view, for each millimetre that it lies below it."""
        return self.cameras_mm[:, :2] / self.cameras_mm[:, 2:]


def top_faces(parts: Sequence[Part], shots: Sequence[tuple[Rgb, View]]) -> Iterator[TopFace | None]:
    """Each part's top face, or None if no view shows it. The views are in the workplane's frame."""
    if not parts:
        return
    polygons = [part.polygon_mm for part in parts]
    places = np.array([part.top_centre_mm for part in parts])
    radii = np.array([np.hypot(*part.size_mm[:2]) / 2 for part in parts])
    bases_mm = np.array([part.base_mm for part in parts])
    shares = probes_shown(parts, [view for _, view in shots]).mean(axis=2)
    positions = np.reshape([view.position_mm for _, view in shots], (-1, 3))
    for index, part in enumerate(parts):
        rises = places[:, 2] - part.top_mm
        reach = radii + radii[index] + 2 * _MOST_LEAN * rises
        above = (rises > _HIGHER_MM) | (bases_mm > (part.base_mm + part.top_mm) / 2)
        near = above & (np.linalg.norm(places[:, :2] - places[index, :2], axis=1) < reach)
        higher = [(parts[other], polygons[other]) for other in np.flatnonzero(near).tolist()]
        ranked = _ranked(positions - places[index], shares[:, index])
        yield _rectified(part, higher, {each: shots[each] for each in ranked}) if ranked else None


def probes_shown(parts: Sequence[Part], views: Sequence[View]) -> Bools:
    """Which of a few points, spread over each part's top, lie in each view's image. Shape (views, parts, probes)."""
    probes = np.array([_grid_mm(part, _PROBED * part.size_mm[:2], _PROBES).reshape(-1, 3) for part in parts])
    return np.array([_in_image(view, probes) for view in views], bool).reshape(len(views), *probes.shape[:2])


def _grid_mm(part: Part, size_mm: Floats, count: int) -> Floats:
    """Points (count, count, 3) over a rectangle of this size in the plane of the part's top."""
    steps = np.linspace(-0.5, 0.5, count)
    own = np.stack(np.meshgrid(steps * size_mm[0], steps * size_mm[1]), axis=-1)
    return np.dstack([part.to_workplane(own), np.full((count, count), part.top_mm)])


def _in_image(view: View, points_mm: Floats) -> Bools:
    local, pixels = view.to_camera(points_mm), view.project(points_mm)
    ahead = np.abs(local[..., :2]).max(axis=-1) < _MOST_SLOPE * local[..., 2]
    return np.asarray(ahead & ((pixels > 0) & (pixels < (view.camera.width, view.camera.height))).all(axis=-1))


def _ranked(cameras_mm: Floats, shares: Floats) -> list[int]:
    """The views that show the face: the steepest first, then each time the one that adds the most parallax."""
    usable = np.flatnonzero((shares > _LEAST_SEEN) & (cameras_mm[:, 2] > 0))
    if not len(usable):
        return []
    leans = cameras_mm[usable, :2] / cameras_mm[usable, 2:]
    tilts = np.linalg.norm(leans, axis=1)
    worth = shares[usable] ** 2 / (1 + tilts**2) ** 2
    order, gaps = [int(worth.argmax())], np.full(len(usable), np.inf)
    for _ in range(min(int((tilts < _MOST_LEAN).sum()), 2 * _MOST_VIEWS) - 1):
        gaps = np.minimum(gaps, np.linalg.norm(leans - leans[order[-1]], axis=1))
        gains = np.where(tilts < _MOST_LEAN, gaps * worth, -1)
        gains[order] = -1
        order.append(int(gains.argmax()))
    return [int(usable[each]) for each in order]


def _rectified(part: Part, higher: list[tuple[Part, Floats]], shots: dict[int, tuple[Rgb, View]]) -> TopFace | None:
    size_mm, axes = np.maximum(part.size_mm[:2], 1), part.axes
    middle_mm, side_mm = part.top_centre_mm, np.sqrt(size_mm.prod())
    _, steepest = next(iter(shots.values()))
    pixel_mm = float(np.linalg.norm(steepest.position_mm - middle_mm)) / steepest.focal_px
    side = np.clip(side_mm / pixel_mm, *_TEXELS)
    counts, margin = np.maximum(np.round(size_mm / side_mm * side), 4).astype(int), round(_MARGIN * side)
    texel_mm, (columns, rows) = size_mm / counts, (counts + 2 * margin).tolist()

    def filled(polygons_mm: Sequence[Floats]) -> Bools:
        mask = np.zeros((rows, columns), np.uint8)
        for polygon in polygons_mm:
            texels = polygon / texel_mm + ((columns - 1) / 2, (rows - 1) / 2)
            cv2.fillPoly(mask, [np.round(texels * 2**_SHIFT).astype(np.int32)], 1, shift=_SHIFT)
        return mask > 0

    inside = np.zeros((rows, columns), bool)
    box = slice(margin, rows - margin), slice(margin, columns - margin)
    inside[box] = filled([np.array(part.outline_mm)])[box]
    knots_mm = _grid_mm(part, texel_mm * (columns - 1, rows - 1), _KNOTS)
    down, across = _interpolation(rows), _interpolation(columns)
    used, images, seen, cameras_mm = [], [], [], []
    for index, (image, view) in shots.items():
        knots_px = view.project(knots_mm) - 0.5
        if not np.isfinite(knots_px).all():
            continue
        x, y = (np.asarray(down @ knots_px[..., axis] @ across.T, np.float32) for axis in (0, 1))
        shown = (x >= 0) & (y >= 0) & (x <= image.shape[1] - 1) & (y <= image.shape[0] - 1)
        if higher:
            hidden = filled([part.to_own(_hidden_mm(*each, view, part.top_mm)) for each in higher])
            shown &= cv2.distanceTransform((~hidden).astype(np.uint8), cv2.DIST_L2, 3) > _HIDING_MARGIN_MM / texel_mm[0]
        if (shown & inside).sum() > _LEAST_SEEN * inside.sum():
            images.append(_sampled(image, x, y, float(texel_mm.mean() / pixel_mm)))
            used.append(index)
            seen.append(shown)
            cameras_mm.append([*axes @ (view.position_mm - middle_mm)[:2], view.position_mm[2] - part.top_mm])
        if len(images) == _MOST_VIEWS:
            break
    if not images:
        return None
    return TopFace(used, images, seen, np.array(cameras_mm), inside, box, texel_mm, pixel_mm, overshadowed=bool(higher))


def _interpolation(count: int) -> Floats:
    """The weights (count, knots) of the polynomial through evenly spaced knots."""
    at_texels, at_knots = (np.vander(np.linspace(-1, 1, each), _KNOTS) for each in (count, _KNOTS))
    return at_texels @ np.linalg.inv(at_knots)


def _hidden_mm(other: Part, polygon_mm: Floats, view: View, z_mm: float) -> Floats:
    """The region of the plane at a height that another part hides from a view."""
    foot_mm, height_mm = view.position_mm[:2], view.position_mm[2]
    levels = max(other.base_mm, z_mm), other.top_mm
    laid = [foot_mm + (polygon_mm - foot_mm) * (height_mm - z_mm) / max(height_mm - level, 1) for level in levels]
    return np.asarray(cv2.convexHull(np.concatenate(laid).astype(np.float32))[:, 0], float)


def _sampled(image: Rgb, x: Floats, y: Floats, texel_px: float) -> Rgb:
    """The image at these pixels, smoothed first if they are so far apart that fine grain would alias."""
    reach = round(2 * texel_px) + 2
    left, top = max(int(x.min()) - reach, 0), max(int(y.min()) - reach, 0)
    crop = image[top : int(y.max()) + reach, left : int(x.max()) + reach]
    if texel_px > 1:
        crop = np.asarray(cv2.GaussianBlur(crop, (0, 0), 0.5 * np.sqrt(texel_px**2 - 1) + 0.1), np.uint8)
    return np.asarray(cv2.remap(crop, x - left, y - top, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE), np.uint8)
