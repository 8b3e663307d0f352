"""A finished fit as a record: the parts, the corrected views, and each disagreement with its cause."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from woodencube.cs_sam.multiview.adjust.bundle import Rig
from woodencube.cs_sam.multiview.adjust.localisation import GOOD_FIT, LEAST_FIT
from woodencube.cs_sam.multiview.find.selection import LEAST_QUALITY, kinds_of
from woodencube.cs_sam.multiview.prisms import Prism
from woodencube.cs_sam.multiview.scene_fit import LOOSE_PX, SceneFit
from woodencube.cs_sam.multiview.viewpoints import Viewpoint
from woodencube.dataset.reasons import Reason
from woodencube.dataset.scenes.recorded import PoseSource
from woodencube.dataset.scenes.solutions import BOARD_MOVED, Doubts, Outlier, Part, SceneSolution, SolvedView
from woodencube.geometry.arrays import Floats
from woodencube.geometry.boxes import directions
from woodencube.geometry.poses import Xyzabc, twist_pose

_RIM_SHARE, _RIM_QUALITY = 0.6, 0.68  # of the most views that show any part; a part with less of both is at the rim
_QUALITY_DOUBTS = (LEAST_QUALITY, 0.64, 0.8, 1), (0.7, 0.45, 0.1, 0)  # qualities, and the doubt at each
_KIND_CREDIT = 0.06  # of quality, for a part that has the very shape of others
_PLAIN_EDGES = 0.12  # edges that show this much better than the quality leave no doubt of the outline as a whole
_FIT_DOUBTS = (LEAST_FIT, 0.65, GOOD_FIT), (0.7, 0.4, 0)  # a view's fits, and the doubt at each
# By the error of an edge, as a share of the top's width in the image.
_THIN_DOUBTS = (0.035, 0.06, 0.12), (0, 0.45, 0.8)
_LEAST_MOUNT_MM, _LEAST_MOUNT_RAD = 1.5, np.radians(0.2)  # a smaller correction of the mount is not reported
_LEAST_SLIP_MM, _SLIP_FACTOR = 8.0, 5  # times the usual one, on the table
_LEAST_TABLE_MM = 3.0  # a table that is nearer its stated height is not reported
_CUBE = 0.08  # of the edge, by which a cube's sizes may differ
_ONE_VIEW_DOUBT = 0.55  # just enough to have the part reviewed
_RIM_DOUBT = 0.5  # likewise
_MOVED_PART_DOUBT = 0.55  # in every view of a part that some view shows elsewhere
_WRONG_POSE_DOUBT = 0.6  # for a view that was given another's pose
_UNCHECKED_DOUBT = 0.5  # with a loose lens, for a label that could not be fitted to its own image
_MOVED_DOUBT = 0.8  # in the view that shows a part elsewhere, where the label was shifted to it
_NOT_SEEN_DOUBT = 0.9  # in a view that does not show it at all, where the label is likely on nothing
_MOST_NAMED_IMAGES = 5  # in one finding


def solution_of(
    rig: Rig,
    viewpoints: Sequence[Viewpoint],
    found: SceneFit,
    edge_mm: float | None,
    table_z_mm: float | None,
    poses_from: PoseSource,
) -> SceneSolution:
    """Images that fit no pose get no view. The parts have no names or appearances yet."""
    workplane = Xyzabc.from_pose(rig.base_T_workplane)
    solution = SceneSolution(poses_from=poses_from, workplane_in_base=workplane, parts=[], views=[])
    _add_views(solution, rig, viewpoints, found)
    common = {each for kind in kinds_of(found.prisms) for each in kind if len(kind) > 1 or each.edge_mm}
    most = max(Counter(index for each in found.observations.values() for index in each.edge_scores).values(), default=0)
    for index, prism in enumerate(found.prisms):
        solution.parts.append(part := part_of(prism))
        doubt = np.interp(
            max(prism.quality, prism.edge_score - _PLAIN_EDGES) + _KIND_CREDIT * (prism in common), *_QUALITY_DOUBTS
        )
        part.pose_doubts[Reason.FAINT_OUTLINE] = round(float(doubt), 3)
        view_count = sum(index in each.edge_scores for each in found.observations.values())
        if view_count < min(2, len(viewpoints)):
            part.pose_doubts[Reason.ONE_VIEW] = _ONE_VIEW_DOUBT
        elif view_count < _RIM_SHARE * most and prism.quality < _RIM_QUALITY:
            part.pose_doubts[Reason.AT_RIM] = _RIM_DOUBT
        _report_motion(solution, index, viewpoints, found)
    if poses_from == "arm":  # otherwise there is no calibration to be off
        _report_sizes(solution, rig, found.prisms, edge_mm, table_z_mm)
    return solution


def part_of(prism: Prism) -> Part:
    x_mm, y_mm, _, _, yaw_rad = prism.box.tolist()
    outline_mm = (prism.grown(prism.chamfer_mm).corners - (x_mm, y_mm)) @ directions(
        yaw_rad + np.array([0, np.pi / 2])
    ).T
    return Part(
        x_mm=round(x_mm, 3),
        y_mm=round(y_mm, 3),
        yaw_deg=round(float(np.degrees(yaw_rad)) % 360, 3),
        outline_mm=outline_mm.round(3).tolist(),
        base_mm=round(prism.base_mm, 3),
        top_mm=round(prism.top_mm, 3),
    )


def _report_motion(solution: SceneSolution, index: int, viewpoints: Sequence[Viewpoint], found: SceneFit) -> None:
    shifts_mm = {
        view: each.outliers[index].shift_mm for view, each in found.observations.items() if index in each.outliers
    }
    if not shifts_mm:
        return
    part, far_mm = solution.parts[index], max(np.hypot(*each) if each else 0 for each in shifts_mm.values())
    place = solution.place_in_words(part.top_centre_mm, viewpoints[min(shifts_mm)].images[0])
    images = ", ".join(viewpoints[view].images[0] for view in sorted(shifts_mm)[:_MOST_NAMED_IMAGES])
    if far_mm:
        part.pose_doubts[Reason.MOVED] = _MOVED_PART_DOUBT
    away = f"{far_mm:.1f} mm away" if solution.scale_known else "elsewhere"
    cause, where = (Reason.MOVED, away) if far_mm else (f"{Reason.MOVED}, or is hidden", "not there")
    solution.findings.append(f"{cause}: the one at {place} is {where} in {images}")


def _report_sizes(
    solution: SceneSolution, rig: Rig, prisms: Sequence[Prism], edge_mm: float | None, table_z_mm: float | None
) -> None:
    if np.linalg.norm(rig.mount[:3]) > _LEAST_MOUNT_MM or np.linalg.norm(rig.mount[3:]) > _LEAST_MOUNT_RAD:
        solution.mount_correction = Xyzabc.from_pose(twist_pose(rig.mount))
    if edge_mm and not any(each.edge_mm for each in prisms):
        members = kinds_of(prisms)[0]
        sizes_mm = np.median([[*each.box[2:4], each.height_mm] for each in members], axis=0)
        if np.ptp(sizes_mm) < _CUBE * sizes_mm[0] and len(members) > len(prisms) / 2:
            measured = f"they measure {sizes_mm[:2].mean():.1f} mm, not {edge_mm:g}"
            solution.findings.append(f"the cubes' size is not as given: {measured}")
    if table_z_mm is not None:
        under_mm = solution.to_base(np.array([[*each.box[:2], 0] for each in prisms]))[:, 2]
        if not under_mm.min() - _LEAST_TABLE_MM < table_z_mm < under_mm.max() + _LEAST_TABLE_MM:
            measured = f"the table is at Z {np.median(under_mm):z.1f} mm, not {table_z_mm:g}"
            solution.findings.append(f"{BOARD_MOVED}, or the calibration no longer fits: {measured}")


def _add_views(solution: SceneSolution, rig: Rig, viewpoints: Sequence[Viewpoint], found: SceneFit) -> None:
    tops_mm = np.array([each.centre_mm for each in found.prisms])
    range_mm = {index: np.linalg.norm(rig.pose(index)[:3, 3] - tops_mm, axis=1) for index in found.observations}
    slips_mm = {
        i: np.hypot(*rig.own[i, :2] + rig.own[i, [4, 3]] * (1, -1) * each.min()) for i, each in range_mm.items()
    }
    most_slip_mm = max(_LEAST_SLIP_MM, _SLIP_FACTOR * float(np.median(list(slips_mm.values()))))
    for index, observation in sorted(found.observations.items()):
        pose, images = rig.pose(index), viewpoints[index].images
        view = SolvedView(
            image="", camera=rig.views[index].camera, camera_in_base=Xyzabc.from_pose(rig.base_T_workplane @ pose)
        )
        if doubt := float(np.interp(observation.fit, *_FIT_DOUBTS)):
            view.doubts[Reason.POOR_VIEW] = round(float(doubt), 3)
        if index in found.pose_sources:
            view.doubts[Reason.WRONG_POSE] = _WRONG_POSE_DOUBT
            source = viewpoints[found.pose_sources[index]].images[0]
            solution.findings.append(f"{Reason.WRONG_POSE}: {images[0]} fits that of {source}, which was used")
        elif slips_mm[index] > most_slip_mm and solution.poses_from == "arm":
            solution.findings.append(
                f"{Reason.WRONG_POSE}: {images[0]} is {slips_mm[index]:.1f} mm off, which was absorbed"
            )
        thinness = _thinness(found.prisms, pose[:3, 3]) * rig.edge_error_px * rig.pixel_rad(index)
        for part in observation.measurements:
            if (doubt := round(float(np.interp(thinness[part], *_THIN_DOUBTS)), 3)) or part in observation.nudges_mm:
                view.outliers[part] = Outlier(
                    doubts={Reason.THIN_TOP: doubt}, shift_mm=observation.nudges_mm.get(part, (0, 0))
                )
        for part in (
            observation.measurements.keys() - observation.edge_scores.keys() if rig.edge_error_px > LOOSE_PX else ()
        ):
            view.outliers[part] = Outlier(doubts={Reason.UNCHECKED: _UNCHECKED_DOUBT})
        for part, outlier in observation.outliers.items():
            doubts: Doubts = {Reason.MOVED: _MOVED_DOUBT} if outlier.shift_mm else {Reason.NOT_SEEN: _NOT_SEEN_DOUBT}
            view.outliers[part] = Outlier(doubts=doubts, shift_mm=outlier.shift_mm or (0, 0))
        solution.views += [view.model_copy(update={"image": image}, deep=True) for image in images]


def _thinness(prisms: Sequence[Prism], camera_mm: Floats) -> Floats:
    """One over the least angle that each top takes up."""
    boxes, spokes = np.array([each.box for each in prisms]), camera_mm - [each.centre_mm for each in prisms]
    ranges_mm = np.linalg.norm(spokes, axis=1)
    along = (
        np.abs([(directions(boxes[:, 4] + turn) * spokes[:, :2]).sum(axis=1) for turn in (0, np.pi / 2)]) / ranges_mm
    )
    longest_mm = (boxes[:, 2:4].T * np.sqrt(1 - along**2)).max(axis=0)
    thinness: Floats = ranges_mm**2 * longest_mm / (boxes[:, 2] * boxes[:, 3] * spokes[:, 2].clip(1))
    return thinness
