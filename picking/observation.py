"""What one image shows: each detection laid on the table, with its class's outline fitted to it."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cache, cached_property

import numpy as np
import shapely

from woodencube.detection.card import rescaled
from woodencube.detection.known_parts import Shape
from woodencube.detection.runtime.detections import Detections
from woodencube.geometry.arrays import Bools, Floats, Rgb
from woodencube.geometry.boxes import xyxy_to_quad
from woodencube.geometry.camera import View
from woodencube.geometry.errors import WoodenCubeError
from woodencube.geometry.overlap import rotated_iou
from woodencube.picking.outline_fit import OutlineFit, fit_outline
from woodencube.picking.viewpoint import Viewpoint

# A detection with a lower score is mostly grain or a shadow. It counts only if the image has edges round it.
_FAINT, _FAINT_SUPPORT, _FAINT_STRENGTH = 0.04, 0.6, 1.0
# A briefly trained detector scatters more than so many such detections over an image. Up to this many times their
# median score, one needs half an outline that holds it in place.
_SCATTERED, _OVER_SCATTER, _SCATTER_OUTLINE = 15, 2.5, 0.5
_BESIDE_MM, _LEAST_FREE = 2.0, 0.35  # an edge this near a part may be the part's, and this much must be elsewhere
LIKELY = 0.2
"""The score from which a detection may be located."""
_SAME_OBJECT_IOU, _SAME_SHAPE = 0.5, 0.05  # classes whose sizes are this near may be one shape
_FLATTEST_RAY = 0.17  # the sine of 10°: a ray that descends less meets the table too far away to be of use
_EDGES_MM, _TABLE_MM = 0.6, 0.8  # the most that a pixel is enlarged to, for fitting edges and for looking at the table


@dataclass(frozen=True, eq=False)
class Candidate:
    """A detection. ``quad_mm`` is in ground coordinates, or not finite if the camera does not look down on it."""

    name: str
    score: float
    shape: Shape | None
    quad_mm: Floats
    cut: bool
    picture: tuple[Rgb, View]
    proven_score: float
    """The score once two views have proven its shape, which rules out the classes of other shapes."""
    symmetry: int | None = None
    """Given if the box's first side is the part's heading: how many times in a full turn it looks the same."""
    rivals: tuple["Candidate", ...] = ()
    """The same detection under the detector's next guesses, one for each other shape."""
    table_score: float = 0
    """The most that the detector gives to bare table in this image."""

    @cached_property
    def placed(self) -> bool:
        return bool(np.isfinite(self.quad_mm).all())

    @cached_property
    def box(self) -> shapely.Geometry:
        return shapely.multipoints(self.quad_mm).convex_hull

    @cached_property
    def fit(self) -> OutlineFit | None:
        if self.shape and not self.cut and self.placed and self.box.area > 1:
            return fit_outline(*self.picture, self.quad_mm, self.shape, again=self.proven_score >= LIKELY)
        return None

    @property
    def is_grain(self) -> bool:
        if self.score < self.table_score:
            return not self.fit or min(self.fit.support, self.fit.hold) < _SCATTER_OUTLINE
        if self.score >= _FAINT:
            return False
        return not self.fit or (self.fit.support < _FAINT_SUPPORT and self.fit.strength < _FAINT_STRENGTH)

    def is_gap(self, silhouettes: shapely.Geometry) -> bool:
        """Whether it scores as bare table does, and has half an outline only by the edges of other parts."""
        if self.score >= self.table_score or not self.fit:
            return False
        free = ~shapely.contains_xy(silhouettes.buffer(_BESIDE_MM), self.fit.pieces_mm)
        return bool(free.mean() >= _LEAST_FREE and self.fit.seen[free].mean() < _SCATTER_OUTLINE)


@dataclass(frozen=True, eq=False)
class Observation:
    """``picture`` is the image, no finer than its edges need, with its view. ``field`` is the table that it shows."""

    viewpoint: Viewpoint
    picture: tuple[Rgb, View]
    field: shapely.Polygon
    candidates: list[Candidate]

    @cached_property
    def reduced(self) -> tuple[Rgb, View]:
        """The picture at about a pixel a millimetre."""
        image, view = self.picture
        return _scaled(image, view, max(view.position_mm[2], 1) / view.focal_px / _TABLE_MM)

    @property
    def view(self) -> View:
        return self.viewpoint.view

    @cached_property
    def eye_mm(self) -> Floats:
        return self.view.position_mm

    @property
    def pixel_mm(self) -> float:
        """On the table under the camera."""
        return float(self.eye_mm[2] / self.view.focal_px)

    def rough_silhouette(self, candidate: Candidate) -> shapely.Geometry:
        """A detection's box with the walls under it."""
        base_mm = self.lifted(candidate.quad_mm, candidate.shape.height_mm if candidate.shape else 0)
        return shapely.multipoints(np.concatenate([candidate.quad_mm, base_mm])).convex_hull

    def fit_at(self, quad_mm: Floats, shape: Shape) -> OutlineFit | None:
        """An outline that is expected in this box of the ground."""
        if self.field.contains(shapely.multipoints(quad_mm)):
            return fit_outline(*self.picture, quad_mm, shape, again=False)
        return None

    def enlargement(self, z_mm: float) -> float:
        """How much larger something at this height is on the ground."""
        return float(self.eye_mm[2] / max(self.eye_mm[2] - z_mm, 1))

    def height_at(self, enlargement: float) -> float:
        """The reverse of ``enlargement``."""
        return float(self.eye_mm[2] * (1 - 1 / enlargement))

    def lifted(self, ground_mm: Floats, z_mm: float) -> Floats:
        """Where points (..., 2) of the ground truly are, if they are at this height."""
        points: Floats = self.eye_mm[:2] + (ground_mm - self.eye_mm[:2]) / self.enlargement(z_mm)
        return points

    def on_ground(self, points_mm: Floats, z_mm: float) -> Floats:
        """The reverse of ``lifted``."""
        points: Floats = self.eye_mm[:2] + (points_mm - self.eye_mm[:2]) * self.enlargement(z_mm)
        return points


def observe(image: Rgb, found: Detections, viewpoint: Viewpoint, shapes: Mapping[str, Shape]) -> Observation:
    view, lens = viewpoint.view, viewpoint.calibration.camera
    if image.shape[1::-1] != (lens.width, lens.height):
        raise WoodenCubeError(
            f"The image is {image.shape[1]} x {image.shape[0]}, but the calibration is of {lens.width} x {lens.height}."
        )
    halvings = np.floor(np.log2(_EDGES_MM * view.focal_px / max(view.position_mm[2], 1)))
    picture, objects, candidates = _scaled(image, view, 0.5**halvings), found.sure(0), []
    own = tuple(map(shapes.get, found.classes))
    same = rotated_iou(objects.quads[:, None], found.quads[None]) > _SAME_OBJECT_IOU
    for quad, quad_mm, rows in zip(objects.quads, _on_table(view, objects.quads), same, strict=True):
        scores = np.zeros(len(found.classes))
        np.maximum.at(scores, found.kinds[rows], found.scores[rows])
        cut = bool(((quad < 0) | (quad > (lens.width, lens.height))).any())
        guesses = [
            Candidate(found.classes[kind], round(score, 4), own[kind], quad_mm, cut, picture, round(proven, 4))
            for kind, score, proven in _guesses(scores, _alike(own))
        ]
        for best in guesses[:1]:
            symmetry = found.headings.get(best.name) if best.score >= LIKELY else None
            candidates.append(replace(best, symmetry=symmetry, rivals=tuple(guesses[1:])))
    frame = xyxy_to_quad([0, 0, lens.width, lens.height])
    rim_mm = _on_table(view, np.linspace(frame, np.roll(frame, -1, axis=0), 12, endpoint=False, axis=1).reshape(-1, 2))
    rim_mm = rim_mm[np.isfinite(rim_mm).all(axis=1)]
    field = shapely.Polygon(rim_mm if len(rim_mm) > 2 else None).buffer(0)
    if len(unlikely := [each.score for each in candidates if each.proven_score < LIKELY]) > _SCATTERED:
        table_score = min(_OVER_SCATTER * float(np.median(unlikely)), LIKELY)
        candidates = [replace(each, table_score=table_score) for each in candidates]
    return Observation(viewpoint, picture, field, candidates)


def _guesses(scores: Floats, alike: Bools) -> Iterator[tuple[int, float, float]]:
    """The likeliest class of each shape, with its score, and its score among the classes of that shape alone."""
    left, presence = scores.copy(), min(scores.sum(), 1)
    while (score := float(left[kind := int(left.argmax())])) > 0:
        yield kind, score, max(score, float(presence * score / left[alike[kind]].sum()))
        left[alike[kind]] = 0


@cache
def _alike(shapes: tuple[Shape | None, ...]) -> Bools:
    """Which classes may have one shape."""
    sides_mm = np.array([each.sides_mm if each else (np.nan, np.nan) for each in shapes])
    return np.asarray(~(np.abs(sides_mm[:, None] / sides_mm - 1) > _SAME_SHAPE).any(axis=2))


def _scaled(image: Rgb, view: View, scale: float) -> tuple[Rgb, View]:
    small = rescaled(image, float(np.clip(scale, 0.05, 1)))
    return small, View(view.camera.scaled(small.shape[1] / image.shape[1]), view.base_T_camera)


def _on_table(view: View, points_px: Floats) -> Floats:
    rays = view.rays(points_px)
    descends = (-rays[..., 2:] > _FLATTEST_RAY * np.linalg.norm(rays, axis=-1, keepdims=True)) & (
        view.position_mm[2] > 0
    )
    points: Floats = view.position_mm[:2] - rays[..., :2] * view.position_mm[2] / np.where(
        descends, rays[..., 2:], np.nan
    )
    return points
