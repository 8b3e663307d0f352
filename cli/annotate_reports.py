"""What ``cube-annotate`` says about a dataset's scenes as a whole: their calibration, and their groups."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

import numpy as np

from woodencube.cli.console import command_line, count, say, warn
from woodencube.dataset import Dataset
from woodencube.dataset.files import text_digest
from woodencube.dataset.plots.groups import open_groups, write_group_sheet
from woodencube.dataset.scenes.recorded import SceneRecord
from woodencube.geometry.arrays import Floats
from woodencube.geometry.calibration import Calibration
from woodencube.geometry.poses import Xyzabc, twist_pose


def say_groups(root: Path, *, draw: bool, with_dismissed: bool = False, say: Callable[[str], None] = say) -> bool:
    """Returns whether any group waits for a name."""
    groups, dismissed = open_groups(root)
    dismissed = dismissed if with_dismissed else {}
    if dismissed:
        listed = ", ".join(f"{name} ({count(len(group.faces), 'part')})" for name, group in dismissed.items())
        say(f"Dismissed: {listed}. Naming a group brings it back.")
    if groups:
        parts = sum(len(group.faces) for group in groups.values())
        say(f"No class yet: {count(parts, 'part')} in {count(len(groups), 'group')}")
    if draw and (groups or dismissed):
        say(f"Groups:  {write_group_sheet(Dataset(root), [*groups.items(), *dismissed.items()])}")
    if groups:
        if draw:
            say("For a group that you do not want labelled, give --dismiss GROUP.")
        words = [f"{next(iter(groups))}=CLASS", "..."] if draw else []
        say(f"Next: {command_line('cube-annotate', 'name', root, *words)}")
    return bool(groups)


def say_mount(root: Path, scenes: Mapping[str, SceneRecord], corrections: Mapping[str, Xyzabc | None]) -> None:
    """For each calibration that scenes found to be off, say by how much, and write the corrected one."""
    if not any(corrections.values()):
        return
    sharing = defaultdict[str, list[str]](list)
    for name, scene in scenes.items():
        # The height in a scene is the table's, and in a calibration file the target's, so it is not passed on.
        fields = {"camera", "camera_in_flange", "camera_in_base"}
        for text in dict.fromkeys(
            scene.calibration_of(frame).model_dump_json(include=fields) for frame in scene.frames
        ):
            sharing[text].append(name)
    for text, names in sharing.items():
        if found := [correction for name in names if (correction := corrections.get(name))]:
            twists = np.array([_twist(each) for each in found])
            shift_mm, turn_rad = np.linalg.norm(np.median(twists, axis=0).reshape(2, 3), axis=1)
            views = sum(len(scenes[name].frames) for name in names if corrections.get(name))
            simulated = any((recording := scenes[name].recording) and recording.simulated for name in names)
            path = _write_corrected(root, Calibration.model_validate_json(text), twists, views, simulated=simulated)
            warn(
                f"The calibration no longer fits: the camera is {shift_mm:.1f} mm and {np.degrees(turn_rad):.2f} "
                f"degrees from where it says, in {len(found)} of {count(len(names), 'scene')}. "
                f"The labels allow for that.\nCorrected calibration: {path}"
            )


def _twist(correction: Xyzabc) -> Sequence[float]:
    """The shift in millimetres, and then the turn as a rotation vector."""
    from scipy.spatial.transform import Rotation

    return [correction.X, correction.Y, correction.Z, *Rotation.from_matrix(correction.pose[:3, :3]).as_rotvec()]


def _write_corrected(root: Path, calibration: Calibration, twists: Floats, views: int, *, simulated: bool) -> Path:
    """The file is named after its content, so it never replaces one that a cell may be using."""
    from woodencube.capture.calibration.result import CalibrationFile, Errors
    from woodencube.capture.calibration.target import Target

    calibrated_T_true = twist_pose(middle := np.median(twists, axis=0))
    mount = "camera_in_flange" if calibration.camera_in_flange else "camera_in_base"
    corrected = Xyzabc.from_pose(getattr(calibration, mount).pose @ calibrated_T_true)
    spread_mm, spread_rad = np.sqrt(((twists - middle).reshape(-1, 2, 3) ** 2).sum(axis=2).mean(axis=0))
    # No target was seen, so the figures that only a target gives are 0, and the target itself is a stand-in.
    unmeasured = dict.fromkeys(Errors.model_fields, 0.0)
    error_mm, error_deg = np.array([spread_mm, np.degrees(spread_rad)]) / np.sqrt(len(twists))
    file = CalibrationFile(
        **dict(calibration.model_copy(update={mount: corrected})),
        scatter_mm=spread_mm,
        errors=Errors(**unmeasured | {"camera_mm": error_mm, "camera_deg": error_deg}),
        target=Target(columns=4, rows=3, square_mm=1),
        views=views,
        left_out={},
        simulated=simulated or None,
    )
    path = root / "calibrations" / f"corrected-{text_digest(file.model_dump_json())[:8]}.json"
    if not path.exists():
        file.save(path)
    return path
