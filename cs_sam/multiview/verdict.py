"""A solution as a record: the cubes, the corrected views, and each disagreement with its cause."""

from collections.abc import Sequence

import numpy as np

from woodencube.cs_sam.multiview.dissent import MOVED, find_dissent
from woodencube.cs_sam.multiview.looks import looks_of
from woodencube.cs_sam.multiview.solver import Solution
from woodencube.dataset.cubes import Cube, SceneCubes, SolvedView
from woodencube.geometry.poses import Xyzabc

_CALIBRATION, _WRONG_POSE = "the calibration no longer fits", "the image has the wrong pose"
_POSE_SLIP_MM = 2.0


def record_of(
    solution: Solution, images: Sequence[Sequence[str]], edge_mm: float | None, board_z_mm: float | None
) -> SceneCubes:
    """``images`` names those of each station. Images that fit no pose get no view. The cubes are not named yet."""
    sizes, fit = solution.sizes, solution.adjustment
    record = SceneCubes(cube_edge_mm=round(sizes.edge_mm, 3), board_z_mm=round(sizes.board_z_mm, 3), cubes=[], views=[])
    _judge_sizes(record, solution, edge_mm, board_z_mm)
    views = [_judge_view(record, solution, place, images) for place in range(len(solution.used))]
    for index, (candidate, (x, y, z, yaw)) in enumerate(zip(solution.candidates, fit.poses.tolist(), strict=True)):
        cube = Cube(
            name="",
            named_by="looks",
            x_mm=round(x, 3),
            y_mm=round(y, 3),
            z_mm=round(z, 3),
            yaw_deg=round(np.degrees(yaw) % 90, 3),
        )
        seen = [
            (view, sighting, shift_mm)
            for view, station, shifts_mm in zip(views, solution.used, fit.expected, strict=True)
            for sighting, shift_mm in zip(solution.sightings[station], shifts_mm, strict=True)
            if sighting.cube == index
        ]
        sightings, expected_mm = [each[1] for each in seen], [each[2] for each in seen]
        dissents = find_dissent(sightings, expected_mm)
        for place, dissent in dissents.items():
            seen[place][0].dissents[index] = dissent
        if dissents:
            cube.pose_doubts[MOVED] = 0.55
            far_mm = max(np.hypot(*dissent.shift_mm) for dissent in dissents.values())
            record.findings.append(
                f"{MOVED}: the one at X {x:.0f}, Y {y:.0f} is {f'{far_mm:.1f} mm away' if far_mm else 'not there'} "
                f"in {', '.join(seen[place][0].image for place in list(dissents)[:5])}"
            )
        evidence = [each.read(shift, 0.6).strengths.sum() for each, shift in zip(sightings, expected_mm, strict=True)]
        cube.pose_doubts["edges are faint"] = round(1 / (1 + (float(max(evidence, default=0)) / 1.6) ** 4), 4)
        if candidate.score:
            cube.pose_doubts["the views barely agree that a cube stands here"] = round(
                1 / (1 + (candidate.score / 0.52) ** 8), 4
            )
        agreed = [place for place in range(len(seen)) if place not in dissents]
        cube.looks = looks_of([sightings[place] for place in agreed], [expected_mm[place] for place in agreed])
        record.cubes.append(cube)
    for view, station in zip(views, solution.used, strict=True):
        record.views += [view.model_copy(update={"image": image}, deep=True) for image in images[station]]
    return record


def _judge_sizes(record: SceneCubes, solution: Solution, edge_mm: float | None, board_z_mm: float | None) -> None:
    sizes, causes = solution.sizes, {}
    if solution.mount_error_mm:
        causes[_CALIBRATION] = (
            f"the camera is {solution.mount_error_mm:.1f} mm from its place on the flange; calibrate again"
        )
    if edge_mm and sizes.edge_mm != edge_mm:
        causes["the cubes' size is not as given"] = f"they measure {sizes.edge_mm:.1f} mm, not {edge_mm:g}"
    if board_z_mm is not None and sizes.board_z_mm != board_z_mm:
        causes[f"the board has moved, or {_CALIBRATION}"] = (
            f"the board is at Z {sizes.board_z_mm:.1f} mm, not {board_z_mm:g}"
        )
    record.doubts = dict.fromkeys(causes, 0.55)
    record.findings += [f"{cause}: {detail}" for cause, detail in causes.items()]


def _judge_view(record: SceneCubes, solution: Solution, place: int, images: Sequence[Sequence[str]]) -> SolvedView:
    station, fit = solution.used[place], solution.adjustment
    view, image = fit.corrected(place, solution.views[station]), images[station][0]
    solved = SolvedView(image=image, camera=view.camera, camera_in_base=Xyzabc.from_pose(view.base_T_camera))
    slips_mm = np.linalg.norm(fit.own[:, :2], axis=1)
    if station in solution.borrowed:
        solved.doubts[_WRONG_POSE] = 0.6
        record.findings.append(
            f"{_WRONG_POSE}: {image} fits that of {images[solution.borrowed[station]][0]}, which was used"
        )
    elif slips_mm[place] > _POSE_SLIP_MM:
        cause = _CALIBRATION if np.median(slips_mm) > _POSE_SLIP_MM / 2 else _WRONG_POSE
        solved.doubts[cause] = 0.55
        record.findings.append(f"{cause}: {image} is {slips_mm[place]:.1f} mm off, which was absorbed")
    return solved
