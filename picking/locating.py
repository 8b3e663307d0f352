"""Where a detected part is, or why that is not known.

One image cannot tell a larger part from a higher one. So from one image a part is placed only at its class's own
height, and only if it has its class's size there. A second view measures the height and the lean.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
import shapely

from woodencube.detection.known_parts import Shape
from woodencube.detection.runtime.detections import SURE
from woodencube.geometry.arrays import Floats
from woodencube.geometry.boxes import directions
from woodencube.picking.ground import FacePlane, Parallax
from woodencube.picking.observation import Candidate, Observation
from woodencube.picking.outline_fit import SAME_BOX_IOU, WHOLE, OutlineFit, may_be_on_foot, rectangle_of
from woodencube.picking.refusals import Refusal, Why

_LEAST_SUPPORT = 0.5  # of an outline. Grooves, flush neighbours and wood on wood leave gaps in the edge
_PLAIN_SUPPORT = 0.9  # for edges alone to measure a height. A face with no texture has clear ones
_AIDED_SUPPORT = 0.7  # the same where the detector is sure of the box, since a flush neighbour hides an edge
_RAISED_SUPPORT = 0.8  # the same for a part on another, which may have its colour
_FAINT_ERRORS = 8  # by which an edge's error grows as its support falls to nothing
_LEAST_HOLD = 0.8  # grain alone gives about 0.5
_AIDED_HOLD, _CLOSE_IOU = 0.5, 0.93  # which is enough where the detection fixes the place as closely as this
_ONE_VIEW_MM = 8.0  # from one image, a part may look as it would if it were this much higher or lower
_SIZE = -0.05, 0.03  # how much smaller and larger it may be once its height is measured. A chamfer makes a top smaller
_RAISED_SIZE = 0.012  # a part that may have any height needs its size more nearly
_EDGE_MM, _EDGE_PX = 0.2, 0.7  # how exactly two opposite edges tell a length; the greater holds
_DISTORTION = 4  # times that, for the corners of a part whose lean two views have measured
_PARALLAX_MM = 0.5  # how far a part's place in one view may be from where its height puts it
_EDGE_PARALLAX_MM = 0.8  # the same by edges alone, which a narrow wall beside them draws aside
_LEAST_HEIGHT_MM = 2.5  # the tolerance on a height, however far apart the views are
_SURE_HEIGHT_MM = 3.0  # the most that the height of a part on another may be in doubt
_AGREEING_MM = 1.5  # for the edges, the texture and the known parts to vouch for one height
_MOST_LEAN_DEG, _LEAN_ERRORS = 6.0, 1.4  # or what this many times an edge's error would look like, if that is more
_OFF_LINE_MM, _SAME_SIZE = 2.0, 0.06  # for two detections to be of one part
_TABLE_MM = 3.0  # two views that put the table further from its known height do not vouch for a part's size
_TALLEST_STACK = 6  # parts of one class
_RAISED = 1.0  # squared errors, by which a height must speak for standing on parts and not on the table
_DEEPEST_GROOVE = 0.5  # of a part's height
_ON_PARTS = 0.25  # of the tolerance. Known parts add up to a base only roughly, so they move a measurement no further
_MOST_RIVALS, _LIKELY_RIVAL, _ALL_ROUND = 3, 0.1, 0.95  # a number, a score and a support


@dataclass(frozen=True, eq=False)
class Located:
    """A part in the table's frame. It is ``confirmed`` if two views agree on it, and ``level`` if on its lean too."""

    name: str
    score: float
    shape: Shape
    centre_mm: Floats
    yaw_rad: float
    base_mm: float
    confirmed: bool
    heading_rad: float | None = None
    level: bool = False
    support: float = 1
    """The share of its outline that the image's edges show."""

    @property
    def top_mm(self) -> float:
        return self.base_mm + self.shape.height_mm

    def to_table(self, own_mm: Floats) -> Floats:
        points: Floats = own_mm @ directions(self.yaw_rad + np.array([0, np.pi / 2])) + self.centre_mm
        return points

    def is_where(self, other: "Located") -> bool:
        """Whether this is the other part again, found from a second detection."""
        return bool(
            np.hypot(np.linalg.norm(self.centre_mm - other.centre_mm), self.top_mm - other.top_mm) < _OFF_LINE_MM
        )

    @cached_property
    def footprint(self) -> shapely.Geometry:
        return shapely.Polygon(self.to_table(np.array(self.shape.outline_mm))).buffer(0)


@dataclass(frozen=True, eq=False)
class _Measured:
    """What two views say of a top face, and how far each figure may be out."""

    tops_mm: Floats
    tolerance_mm: float
    leans_deg: Floats
    most_lean_deg: float

    def allows(self, top_mm: float) -> bool:
        return bool(np.abs(top_mm - self.tops_mm).min() <= self.tolerance_mm)


def locate(
    candidate: Candidate,
    first: Observation,
    parallax: Parallax | None,
    shapes: Iterable[Shape],
    bare: Callable[[Located], bool],
) -> Located | Refusal:
    """Two views may prove that a detection is of another class. ``bare`` says that only table lies round a part."""
    found = _locate(candidate, first, parallax, shapes, bare)
    if parallax and not (isinstance(found, Located) and candidate.fit and candidate.fit.support >= WHOLE):
        for rival in candidate.rivals[:_MOST_RIVALS]:
            other = _locate(rival, first, parallax, shapes, bare)
            # An unlikely class at a height of its own choosing can be found within many a larger thing.
            likely = rival.score >= _LIKELY_RIVAL or (rival.fit and rival.fit.support >= _ALL_ROUND)
            if isinstance(other, Located) and other.confirmed and (likely or not other.base_mm):
                return other
    return found


def refusal_of(candidate: Candidate, first: Observation, why: Why, detail: str = "") -> Refusal:
    """For this reason, unless there is one that needs no measuring."""
    height_mm = candidate.shape.height_mm if candidate.shape else 0
    if not candidate.placed or first.eye_mm[2] <= height_mm:
        why = Why.NOT_DOWN
    elif not candidate.shape or candidate.cut:
        why = Why.CUT if candidate.shape else Why.NO_SHAPE
    return Refusal(
        candidate.name, candidate.score, first.lifted(candidate.quad_mm.mean(axis=0), height_mm), why, detail
    )


def _locate(
    candidate: Candidate,
    first: Observation,
    parallax: Parallax | None,
    shapes: Iterable[Shape],
    bare: Callable[[Located], bool],
) -> Located | Refusal:
    shape, fit, refuse = candidate.shape, candidate.fit, partial(refusal_of, candidate, first)
    if not shape or not fit:
        return refuse(Why.OUTLINE)
    # Half an outline is found on many a thing, so it counts only where the detector is sure of the same box.
    iou = fit.iou_with(candidate.quad_mm, shape) * (candidate.score >= SURE)
    aided, least_hold = iou >= SAME_BOX_IOU, _AIDED_HOLD if iou >= _CLOSE_IOU else _LEAST_HOLD
    if fit.support < (_LEAST_SUPPORT if aided else WHOLE) or fit.hold < least_hold:
        return refuse(Why.OUTLINE)
    if first.eye_mm[2] <= (height_mm := shape.height_mm):
        return refuse(Why.NOT_DOWN)

    def standing_on(base_mm: float, confirmed: bool) -> Located:
        centre_mm = first.lifted(fit.centre_mm, base_mm + height_mm)
        score = candidate.proven_score if confirmed else candidate.score
        return Located(
            candidate.name, score, shape, centre_mm, fit.yaw_rad, base_mm, confirmed, _heading(candidate, shape, fit)
        )

    # A length that this image measures may be out by this much.
    error_mm = max(_EDGE_MM, _EDGE_PX * first.pixel_mm)
    slack, distortion_mm = error_mm / shape.sides_mm.mean(), error_mm * (1 + _FAINT_ERRORS * (1 - fit.support))
    most = max(_ONE_VIEW_MM / (first.eye_mm[2] - height_mm), slack)
    least, base_mm, top_mm = -most * (2 - fit.support), 0.0, height_mm
    bases_mm = np.array([0, *(each.height_mm for each in shapes), *height_mm * np.arange(2, _TALLEST_STACK)])
    if parallax and (measured := _measure(fit, shape, first, parallax, error_mm, aided)):
        base_mm = _base_of(measured, fit, height_mm, bases_mm, lambda: bare(standing_on(0, confirmed=True)))
        agrees = measured.allows(base_mm + height_mm)
        top_mm = base_mm + height_mm if agrees else float(measured.tops_mm.mean())
        distortion_mm = _DISTORTION * error_mm
        # Two views measure heights from the table as they see it. Only a part's size shows whether that has moved.
        if not agrees or abs(parallax.table_mm) <= max(_TABLE_MM, _PARALLAX_MM * parallax.rise):
            raised = bool(base_mm and agrees)
            # A neighbour that hides an edge from the second view can make a part on the table seem raised.
            looks_low = len(measured.tops_mm) == 1 and first.height_at(fit.scale) < height_mm + base_mm / 2
            least = least if raised and looks_low else _SIZE[0] - slack
            most = (_RAISED_SIZE if raised else _SIZE[1]) + slack
    else:
        measured = None
    if not least <= (excess := fit.scale / first.enlargement(top_mm) - 1) <= most:
        sizes = "it measures {:.1f} x {:.1f} mm, not {:.1f} x {:.1f}".format(
            *shape.sides_mm * (1 + excess), *shape.sides_mm
        )
        return refuse(Why.LARGER if excess > 0 and not measured else Why.SIZE, sizes)
    if measured and (fault := _fault_of(measured, fit, height_mm, base_mm, top_mm, bases_mm)):
        return refuse(*fault)
    if measured and not base_mm and _may_be_raised(measured, height_mm, shapes) and not bare(standing_on(0, True)):
        return refuse(Why.NEAR_VIEWS)
    if fit.distortion_mm(shape) > distortion_mm:
        return refuse(Why.LEANS)
    if may_be_on_foot(*first.picture, fit, shape):
        return refuse(Why.OUTLINE, "its top cannot be told from its foot")
    level = bool(measured and measured.leans_deg.max() <= measured.most_lean_deg)
    return replace(standing_on(base_mm, bool(measured)), level=level, support=fit.support)


def _base_of(
    measured: _Measured, fit: OutlineFit, height_mm: float, bases_mm: Floats, bare: Callable[[], bool]
) -> float:
    """The likeliest of ``bases_mm``, which are the table, each known part, and stacks of the part's own kind."""
    tolerance_mm = measured.tolerance_mm
    top_mm = measured.tops_mm[0] if fit.support >= _PLAIN_SUPPORT else measured.tops_mm.mean()
    errors = 2 * (bases_mm + height_mm - top_mm) / tolerance_mm
    base_mm = float(bases_mm[np.argmin(errors**2 + _RAISED * (bases_mm > 0))])
    # A thin part is within the measurement's error. If one lay under this part, some of it would show.
    both_higher = len(measured.tops_mm) > 1 and measured.tops_mm.min() > height_mm + _LEAST_HEIGHT_MM
    if not base_mm or (measured.allows(height_mm) and not both_higher and bare()):
        return 0
    if not measured.allows(base_mm + height_mm):
        return base_mm
    shown_mm = measured.tops_mm - height_mm
    nearest_mm = shown_mm.mean() if np.ptp(shown_mm) < _SURE_HEIGHT_MM else shown_mm[abs(shown_mm - base_mm).argmin()]
    return float(np.clip(base_mm, *nearest_mm + _ON_PARTS * tolerance_mm * np.array([-1, 1])))


def _may_be_raised(measured: _Measured, height_mm: float, shapes: Iterable[Shape]) -> bool:
    """Whether the measurement would also fit a part on a thin one, whose height is too great to be ignored."""
    thin_mm = (each.height_mm for each in shapes if each.height_mm > _SURE_HEIGHT_MM)
    return measured.tolerance_mm > _SURE_HEIGHT_MM and any(measured.allows(height_mm + each) for each in thin_mm)


def _fault_of(
    measured: _Measured, fit: OutlineFit, height_mm: float, base_mm: float, top_mm: float, bases_mm: Floats
) -> tuple[Why, str] | None:
    tops_mm, tolerance_mm = measured.tops_mm, measured.tolerance_mm
    if measured.leans_deg.min() > measured.most_lean_deg:
        return Why.LEANS, f"by about {measured.leans_deg.min():.0f}°"
    # The edges come first. The texture may be that of a groove's floor, but not higher, nor far lower.
    if min(over_mm := tops_mm[-1] - tops_mm[0], tops_mm[-1] - top_mm) > tolerance_mm:
        return Why.COVERED, ""
    if -over_mm > _DEEPEST_GROOVE * height_mm * (fit.support >= _AIDED_SUPPORT) + tolerance_mm:
        return Why.HEIGHT, "its edges and its texture give different heights"
    if base_mm and len(tops_mm) == 1 and fit.support < _RAISED_SUPPORT:
        return Why.UNCONFIRMED, "its height is not sure"
    if not measured.allows(base_mm + height_mm):
        return Why.HEIGHT, f"its top is {top_mm:.0f} mm above the table, not {height_mm:.0f}"
    # A raised part may stand on anything, so its height is no surer than the measurement.
    agreed = len(tops_mm) > 1 and max(abs(over_mm), np.abs(bases_mm - base_mm).min()) < _AGREEING_MM
    if base_mm and tolerance_mm > _SURE_HEIGHT_MM and not agreed:
        return Why.NEAR_VIEWS, ""
    return None


def _heading(candidate: Candidate, shape: Shape, fit: OutlineFit) -> float | None:
    """The detection says which way, and the outline gives the angle. Of equal headings, it is the least."""
    if not candidate.symmetry:
        return None
    first, second, third, fourth = candidate.quad_mm
    angle_rad = float(np.arctan2(*(second - first + third - fourth)[::-1]))
    if shape.outline_symmetry:
        step_rad = 2 * np.pi / np.lcm(4, shape.outline_symmetry)
        angle_rad = fit.yaw_rad + round((angle_rad - fit.yaw_rad) / step_rad) * step_rad
    period_rad = 2 * np.pi / candidate.symmetry
    return float((angle_rad + period_rad / 2) % period_rad - period_rad / 2)


def _measure(
    fit: OutlineFit, shape: Shape, first: Observation, parallax: Parallax, error_mm: float, aided: bool
) -> _Measured | None:
    """By the face's edges and by its texture. Faint edges mislead the one, and grooves the other."""
    by_edges = _triangulate(fit, shape, first, parallax)
    face = shapely.Polygon(fit.outline_mm(shape))
    by_texture = parallax.plane_of(face, by_edges.top_mm if by_edges else shape.height_mm)
    if not (planes := [each for each in (by_edges, by_texture) if each]):
        return None
    if not by_texture and fit.support < (_AIDED_SUPPORT if aided else _PLAIN_SUPPORT):
        return None
    slope_error = _LEAN_ERRORS * error_mm * parallax.rise / shape.sides_mm.min()
    return _Measured(
        np.array([each.top_mm for each in planes]),
        max(max(_PARALLAX_MM if by_texture else _EDGE_PARALLAX_MM, error_mm) * parallax.rise, _LEAST_HEIGHT_MM),
        np.degrees(np.arctan([np.linalg.norm(each.slopes) for each in planes])),
        max(_MOST_LEAN_DEG, float(np.degrees(np.arctan(slope_error)))),
    )


def _triangulate(fit: OutlineFit, shape: Shape, first: Observation, parallax: Parallax) -> FacePlane | None:
    """With the same outline in the second view, on this one's ray."""
    second = parallax.second
    if not (found := next(_matches(fit, shape, first, parallax), None)):
        return None
    z_mm, match = found
    # A turn that the outline does not show is taken out, so that corners meet the same corners.
    order, turn_rad, corners = shape.outline_symmetry, fit.yaw_rad - match.yaw_rad, rectangle_of(shape)
    turn_rad = round(turn_rad * order / 2 / np.pi) * 2 * np.pi / order if order else turn_rad
    scale = fit.scale / match.scale * second.enlargement(z_mm) / first.enlargement(z_mm)
    theirs_mm = corners @ directions(turn_rad + np.array([0, np.pi / 2])) @ match.free_axes * scale + match.centre_mm
    heights_mm, _ = _meeting(first, corners @ fit.free_axes + fit.centre_mm, second, theirs_mm - parallax.shift_mm)
    return FacePlane(z_mm, np.linalg.lstsq(corners @ fit.axes / fit.scale, heights_mm - heights_mm.mean())[0])


def _matches(
    fit: OutlineFit, shape: Shape, first: Observation, parallax: Parallax
) -> Iterator[tuple[float, OutlineFit]]:
    """Heights and fits. First at the second view's detections, and then where the part's size says that it is."""
    second, quad_mm = parallax.second, rectangle_of(shape) @ fit.axes + fit.centre_mm

    def meeting(centre_mm: Floats) -> tuple[float, float]:
        (z_mm,), (gap_mm,) = _meeting(first, fit.centre_mm[None], second, centre_mm[None] - parallax.shift_mm)
        return z_mm, gap_mm if -shape.height_mm < z_mm < first.eye_mm[2] / 2 else np.inf

    by_size_mm = first.height_at(fit.scale)
    seen = [(*meeting(each.quad_mm.mean(axis=0)), each.quad_mm) for each in second.candidates]
    seen.sort(key=lambda each: abs(each[0] - by_size_mm))
    starts = [(each, _LEAST_SUPPORT) for _, gap_mm, each in seen if gap_mm < _OFF_LINE_MM]
    starts.append((parallax.in_second(quad_mm, max(by_size_mm, shape.height_mm)), min(fit.support, WHOLE)))
    for start_mm, least_support in starts:
        match = second.fit_at(start_mm, shape)
        if match and match.support >= least_support:
            z_mm, gap_mm = meeting(match.centre_mm)
            size = match.scale / second.enlargement(z_mm) * first.enlargement(z_mm) / fit.scale
            if gap_mm < _OFF_LINE_MM and abs(size - 1) < _SAME_SIZE:
                yield z_mm, match


def _meeting(first: Observation, own_mm: Floats, second: Observation, theirs_mm: Floats) -> tuple[Floats, Floats]:
    """The heights at which the rays to points (N, 2) of the ground come nearest each other, and their gaps there."""
    closing = (first.eye_mm[:2] - own_mm) / first.eye_mm[2] - (second.eye_mm[:2] - theirs_mm) / second.eye_mm[2]
    z_mm = ((theirs_mm - own_mm) * closing).sum(axis=1) / np.maximum((closing**2).sum(axis=1), 1e-9)
    return z_mm, np.linalg.norm(theirs_mm - own_mm - z_mm[:, None] * closing, axis=1)
