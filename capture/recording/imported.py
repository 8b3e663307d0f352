"""A recording that another maker's software made: images, a file of poses and a calibration, as one scene."""

from collections.abc import Callable
from pathlib import Path

import numpy as np

from woodencube.capture.handheld.features import Features
from woodencube.capture.handheld.photos import Photo
from woodencube.capture.recording.epipolar import Matches
from woodencube.dataset.images import image_size
from woodencube.dataset.poses import PosedFolder, Reading, choose, pair_with_images
from woodencube.dataset.poses.readings import listed, looks_down
from woodencube.dataset.poses.titles import UNIT_NAMES
from woodencube.dataset.scenes.recorded import Frame, SceneRecord
from woodencube.dataset.versioned import Versioned
from woodencube.geometry.calibration import Calibration
from woodencube.geometry.errors import WoodenCubeError
from woodencube.geometry.poses import Xyzabc

_MOST_VIEWS = 12  # that are matched, each with every other
_FEWEST_MATCHES = 40  # fewer may all be chance likenesses between equal parts
_ERROR_RANGE_RAD = np.radians([0.05, 10])  # less is the arm's own noise, and more is as wrong as can be
_FITTING_RAD = np.radians(3)  # what a mount that is 10 mm and 1° out can cause
_LEAST_FITTING_SHARE = 1 / 3  # of the matches, since some are false
_RIVAL_RATIO = 1.5  # a reading whose error is less than this times the least one is not ruled out
_HARMLESS_RAD = np.radians(0.5)  # between readings; the solver corrects each view by as much


class _AnyCalibration(Versioned, Calibration, extra="ignore"):
    """What ``cube-capture calibrate`` wrote, or just its ``camera`` and ``camera_in_flange``."""


def scene_from_poses(images: Path, poses: Path, calibration: Path, report: Callable[[str], None]) -> SceneRecord:
    """The images of a folder that have a pose. ``report`` is told how the poses were read, and what is left out.

    The table's height is left to the solver: a calibration's is that of its target, wherever that lay.
    """
    known = _AnyCalibration.load(calibration)
    if not known.camera_in_flange:
        raise WoodenCubeError(f"{calibration} is of a fixed camera. A scene needs a camera that rides on the flange.")
    folder = pair_with_images(images, poses)
    for note in folder.notes:
        report(note)
    reading, evidence = _reading_that_fits(folder, known, poses)
    report(f"The poses are in {UNIT_NAMES[folder.table.unit]}, with rotations as {reading.convention}. {evidence}")
    frames = [
        Frame(image=path.name, flange_in_base=Xyzabc.from_pose(pose))
        for path, pose in zip(folder.paths, folder.table.poses(reading), strict=True)
    ]
    return SceneRecord(camera=known.camera, camera_in_flange=known.camera_in_flange, frames=frames)


def _reading_that_fits(folder: PosedFolder, calibration: Calibration, source: Path) -> tuple[Reading, str]:
    """The reading, and a sentence on what speaks for it."""
    table, matches = folder.table, _matches(folder.paths, calibration)
    if len(matches.views) < _FEWEST_MATCHES:
        downward = [each for each in table.readings if looks_down(table.poses(each), calibration)]
        subject = f"The images have too little in common to check the poses, and {source}"
        return choose(downward or table.readings, subject), "The images have too little in common to check that."
    flange_T_camera = calibration.base_T_camera(np.eye(4))
    errors = {each: matches.errors_rad(table.poses(each) @ flange_T_camera) for each in table.readings}
    typical = {each: np.exp(np.log(errors[each].clip(*_ERROR_RANGE_RAD)).mean()) for each in errors}
    fitting = [each for each in errors if (errors[each] < _FITTING_RAD).mean() >= _LEAST_FITTING_SHARE]
    if not fitting:
        raise WoodenCubeError(
            f"The images do not match {source}, however its rotations are read. Check that each image has its own "
            "pose, that the poses are of the same flange or tool as in the calibration, and that the folder holds one "
            f"arrangement. These were tried{', among others' * (len(errors) > 2)}:{listed(table.readings)}"
        )
    least = min(typical[each] for each in fitting)
    rivals = sorted((each for each in fitting if typical[each] < _RIVAL_RATIO * least), key=typical.__getitem__)
    reading = choose(rivals, f"Even with the images, {source}", tolerance=_HARMLESS_RAD)
    return reading, f"The images agree with that to {np.degrees(np.median(errors[reading])):.2f} degrees."


def _matches(paths: list[Path], calibration: Calibration) -> Matches:
    """Among a few images from all through the recording. One that cannot be used is reported when it is labelled."""
    camera, features, faults = calibration.camera, {}, []
    for view in np.unique(np.linspace(0, len(paths) - 1, _MOST_VIEWS).round().astype(int)).tolist():
        try:
            if (size := image_size(paths[view])) != (camera.width, camera.height):
                raise WoodenCubeError(
                    f"{paths[view]} is {size[0]} x {size[1]}, and the calibration {camera.width} x {camera.height}"
                )
            features[view] = Features.of(Photo(paths[view], size, turns=0, focal_px=None))
        except WoodenCubeError as error:
            faults.append(error)
    if not features:
        raise faults[0]
    return Matches.between(features, camera)
