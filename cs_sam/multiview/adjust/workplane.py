"""Finding the table: from points on its texture, or from where the sides of parts end."""

from collections.abc import Sequence
from dataclasses import replace

import cv2
import numpy as np
import shapely

from woodencube.cs_sam.multiview.adjust.bundle import Rig, adjust
from woodencube.cs_sam.multiview.adjust.landmarks import Landmarks
from woodencube.cs_sam.multiview.find.silhouettes import Silhouette
from woodencube.cs_sam.multiview.fit.profiles import down_the_sides
from woodencube.cs_sam.multiview.fit.snapping import views_of
from woodencube.cs_sam.multiview.posed import PosedImage
from woodencube.cs_sam.multiview.prisms import Prism
from woodencube.geometry.arrays import Bools, Floats

FLAT_MM = 0.7  # how far a table strays from a plane
_LEAST_POINTS, _LEAST_FLAT = 12, 0.6  # of those outside all silhouettes
_LEAST_SPREAD = 0.03  # of the cameras' height: points that are closer together do not tell the slope
_MOST_SLOPE = np.tan(np.radians(25))
_SHARPEST = 0.25  # of the error that was expected of a match
_NEAR_MM, _MOST_UNDER = 4.0, 0.08  # to the expected table, and the share of as many points that may lie under it
_TRIALS = 400  # planes through three random points
_DEPTHS = np.linspace(0.02, 3, 300)  # under a top, in widths of its part
_LEAST_BASE = 0.25  # the strength by which a base's edge stands out
_USUAL_RESIDUAL = 0.4  # standard deviations: if the median is less, the matches are better than was expected
_BACKGROUND_DEPTHS = 41  # of those depths, over which the mean strength is taken away, so that only a peak is left
_STATED_SIDES = 0.08  # of the edge: a top that is this near the stated size is taken for a cube's
_STATED_WEIGHT = 0.5  # of the base that such a cube implies, beside 1 for a base that shows clearly
_LEVEL_TRIALS = 40  # planes without slope, each through one point, for when the points lie in a line
_UNDER_COST = 0.5  # of a point's weight, if it lies under the plane, where nothing can be
_UNDER_ERRORS = 3  # standard deviations, from which on it does
_SLOPE_COST = 8  # in points, for a slope of 1: of two planes that fit alike, the more level wins
_SLOPE_DAMPING = 400  # one over the square of 0.05: the slope stays as it is unless the points tell it
_SILHOUETTE_MARGIN_PX = 10  # a match this near a silhouette may be on the part's edge


def table_by_texture(rig: Rig, matches: Landmarks, silhouettes: Sequence[Silhouette]) -> Landmarks | None:
    """The matches that lie on the table, with the workplane moved there. None if too few do."""
    points_mm, errors_mm = matches.triangulated(rig)
    return _table_of(rig, matches, points_mm, errors_mm, _on_bare_table(points_mm, silhouettes))


def table_where_expected(rig: Rig, matches: Landmarks) -> Landmarks | None:
    """The same without silhouettes, if the table's height was stated or is settled, and the matches bear it out."""
    points_mm, errors_mm = matches.triangulated(rig)
    near = np.abs(points_mm[:, 2]) < _NEAR_MM + errors_mm
    if not rig.table_known or (points_mm[~near, 2] < 0).sum() > _MOST_UNDER * near.sum():
        return None
    return _table_of(rig, matches, points_mm, errors_mm, near)


def _table_of(rig: Rig, matches: Landmarks, points_mm: Floats, errors_mm: Floats, bare: Bools) -> Landmarks | None:
    if bare.sum() < _LEAST_POINTS:
        return None
    plane = likeliest_plane(points_mm[bare], errors_mm[bare], np.ones(bare.sum()))
    flat = np.abs(points_mm @ np.append(-plane[:2], 1) - plane[2]) < 2 * errors_mm + FLAT_MM
    if flat[bare].mean() < _LEAST_FLAT or (flat & bare).sum() < _LEAST_POINTS:
        return None
    spread_mm = np.linalg.eigvalsh(np.cov(points_mm[flat, :2].T))[0] ** 0.5
    if spread_mm < _LEAST_SPREAD * (rig.pose(matches.view[0])[2, 3] - np.median(points_mm[flat, 2])):
        return None
    move_workplane(rig, plane)
    table = matches.only((flat & (bare | (errors_mm < 2 * FLAT_MM)))[matches.point])
    residuals = adjust(rig, [table.block(rig, on_table=True), matches.block(rig)], rounds=3).residuals[0]
    return replace(
        table, error_rad=table.error_rad * np.clip(np.median(np.abs(residuals)) / _USUAL_RESIDUAL, _SHARPEST, 1)
    )


def table_by_bases(rig: Rig, prisms: Sequence[Prism], images: Sequence[PosedImage], edge_mm: float | None) -> None:
    """Move the workplane to where the prisms' sides end. Their tops must be right, and it may be far out."""
    rows = []
    for prism in prisms:
        heights_mm = prism.top_mm - _DEPTHS * prism.area_mm2**0.5
        strengths, errors_mm = down_the_sides(prism, views_of(prism, images), heights_mm)
        strengths -= cv2.blur(strengths[None], (_BACKGROUND_DEPTHS, 1))[0]
        if strengths[best := strengths.argmax()] > _LEAST_BASE:
            rows.append([*prism.box[:2], heights_mm[best], errors_mm, min(strengths[best], 1)])
        if edge_mm and np.abs(prism.box[2:4] / edge_mm - 1).max() < _STATED_SIDES:
            rows.append([*prism.box[:2], prism.top_mm - edge_mm, 1, _STATED_WEIGHT])
    if rows:
        found = np.array(rows)
        move_workplane(rig, likeliest_plane(found[:, :3], found[:, 3], found[:, 4]))


def likeliest_plane(points_mm: Floats, errors_mm: Floats, weights: Floats) -> Floats:
    """(a, b, c) of z = ax + by + c, with most points on it and few under it. Of equals, the nearest to z = c."""
    rng, errors_mm, middle_mm = np.random.default_rng(0), errors_mm + FLAT_MM, points_mm[:, :2].mean(axis=0)
    design = np.column_stack([points_mm[:, :2] - middle_mm, np.ones(len(points_mm))])
    triples = rng.choice(len(points_mm), (_TRIALS, 3), p=weights / weights.sum())
    planes = (np.linalg.pinv(design[triples]) @ points_mm[triples, 2:])[..., 0]
    planes = np.vstack([planes, points_mm[triples[:_LEVEL_TRIALS, 0], 2:] * [0, 0, 1]])
    slopes = np.linalg.norm(planes[:, :2], axis=1)
    above = (points_mm[:, 2] - planes @ design.T) / errors_mm
    support = (np.exp(-(above**2) / 4) - _UNDER_COST * (above < -_UNDER_ERRORS)) @ weights
    best = np.where(slopes < _MOST_SLOPE, support - _SLOPE_COST * slopes * np.median(weights), -np.inf).argmax()
    plane: Floats = planes[best]
    for _ in range(3):
        trust = weights * np.exp(-(((points_mm[:, 2] - design @ plane) / errors_mm) ** 2) / 8) / errors_mm**2
        plane = plane + np.linalg.solve(
            design.T * trust @ design + np.diag([_SLOPE_DAMPING, _SLOPE_DAMPING, 1e-9]),
            design.T * trust @ (points_mm[:, 2] - design @ plane),
        )
    return np.append(plane[:2], plane[2] - plane[:2] @ middle_mm)


def move_workplane(rig: Rig, plane: Floats) -> None:
    """To the plane z = ax + by + c of its present frame."""
    if rig.settled:
        return
    pose = rig.base_T_workplane
    normal, point = pose[:3, :3] @ np.append(-plane[:2], 1), pose[:3, :3] @ (0, 0, plane[2]) + pose[:3, 3]
    sine = np.linalg.norm(normal[:2])
    turns_rad = np.array([-normal[1], normal[0]]) * np.arctan2(sine, normal[2]) / max(float(sine), 1e-12)
    rig.plane = np.append(point[2] - normal[:2] @ (rig.pivot_mm - point[:2]) / normal[2], turns_rad)
    rig.place_images()


def _on_bare_table(points_mm: Floats, silhouettes: Sequence[Silhouette]) -> Bools:
    """Which points are in a view that SAM was shown, and in none of its silhouettes."""
    seen, covered = np.zeros((2, len(points_mm)), bool)
    for image in dict.fromkeys(each.image for each in silhouettes):
        points_px = image.project(points_mm)
        seen |= image.contains(points_px)
        shapes = shapely.STRtree([each.polygon for each in silhouettes if each.image is image])
        covered[shapes.query(shapely.points(points_px), "dwithin", _SILHOUETTE_MARGIN_PX)[0]] = True
    return seen & ~covered
