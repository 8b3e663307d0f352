"""One pose for each cube, and a small correction for each view, by robust least squares on the top faces' plane.

A cube at p appears to a view at ``p + shift + turn * J r + scale * r``, where r runs from under the
camera to the cube. Each view's shift, turn and scale have a prior as tight as an arm's errors. What all
views have in common can be explained instead: a wrong height of the plane scales them all, and a wrong
mount shifts each along its own axes.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu
from scipy.spatial.transform import Rotation

from woodencube.cs_sam.multiview.sightings import Sighting
from woodencube.geometry.arrays import Floats
from woodencube.geometry.camera import View

_READING_MM = 0.12
_VIEW_ERRORS = np.array([0.25, 0.25, np.radians(0.03), 3e-4])
_MOUNT_ERRORS, _HELD = np.array([20, 20, 0.02]), 1e-6  # x, y and turn


@dataclass(frozen=True, eq=False)
class Adjustment:
    """``poses`` is (cubes, 4): x, y, z, yaw. ``corrections`` is (views, 4), of which ``own`` is not explained.

    ``height_mm`` is how far above their anchors the edges lie. It is kept out of ``poses``, since a worn
    or bevelled edge shows a little below the top face.
    """

    poses: Floats
    corrections: Floats
    own: Floats
    height_mm: float
    height_error_mm: float
    mount_mm: float
    expected: list[list[Floats]]
    """For each sighting, the shift at which it should show its cube."""

    def corrected(self, index: int, view: View) -> View:
        x_mm, y_mm, turn_rad, scale = self.corrections[index]
        pose = view.base_T_camera.copy()
        pose[:3, :3] = Rotation.from_euler("z", -turn_rad).as_matrix() @ pose[:3, :3]
        pose[:3, 3] -= x_mm, y_mm, scale * (pose[2, 3] - self.poses[:, 2].min())
        return View(view.camera, pose)


def adjust(
    anchors: Floats,
    views: Sequence[View],
    sightings: Sequence[Sequence[Sighting]],
    shifts_mm: Sequence[Floats],
    *,
    height_error_mm: float,
    free_mount: bool,
) -> Adjustment:
    """``shifts_mm`` says roughly where each view has the cubes. Edges are read twice, in narrowing windows."""
    flat = [(index, sighting) for index, each in enumerate(sightings) for sighting in each]
    view_of, cube_of = np.array([index for index, _ in flat]), np.array([sighting.cube for _, sighting in flat])
    cameras = np.array([view.base_T_camera for view in views])
    design, first_view = _design(anchors, cameras, view_of, cube_of), 2 * len(anchors)
    axes = sparse.block_diag([sighting.axes for _, sighting in flat], format="csr")
    shared = np.append(height_error_mm, _MOUNT_ERRORS * free_mount) + _HELD
    errors = np.concatenate([np.full(first_view, 20.0), np.tile(_VIEW_ERRORS, len(views)), shared])

    expected, rows, edge_mm = np.array(shifts_mm)[view_of], axes @ design, flat[0][1].edge_mm
    for window_mm in (0.04 * edge_mm, 0.012 * edge_mm):
        readings = [sighting.read(around, window_mm) for (_, sighting), around in zip(flat, expected, strict=True)]
        strengths = np.array([reading.strengths for reading in readings])
        observed, trust = axes @ np.ravel([reading.shift_mm for reading in readings]), np.minimum(strengths.ravel(), 2)
        solution, misses = np.zeros(len(errors)), np.zeros(len(observed))
        for _ in range(8):
            weights = trust / (_READING_MM**2 + misses**2 / 3)
            priors = sparse.diags_array(1 / (errors**2 + solution**2 / 5))
            system = splu((rows.T @ sparse.diags_array(weights) @ rows + priors).tocsc())
            solution = system.solve(rows.T @ (weights * observed))
            misses = observed - rows @ solution
        expected = (design @ solution).reshape(-1, 2)

    own, (height_mm, *mount_mm, mount_turn_rad) = solution[first_view:-4].reshape(-1, 4), solution[-4:]
    corrections = own + np.column_stack([cameras[:, :2, :2] @ mount_mm, np.tile([mount_turn_rad, 0], (len(views), 1))])
    turns_rad = np.array([reading.turn_rad for reading in readings]) - corrections[view_of, 2]
    support = weights.reshape(-1, 2).min(axis=1) + 0.1 * weights.reshape(-1, 2).sum(axis=1) + 1e-9
    yaws_rad = [_robust_mean(turns_rad[cube_of == cube], support[cube_of == cube]) for cube in range(len(anchors))]
    poses = anchors + np.column_stack([solution[:first_view].reshape(-1, 2), np.zeros(len(anchors)), yaws_rad])
    height_error_mm = np.sqrt(system.solve(np.eye(1, len(errors), len(errors) - 4)[0])[-4])
    by_view = [list(expected[view_of == index]) for index in range(len(views))]
    return Adjustment(poses, corrections, own, height_mm, height_error_mm, float(np.hypot(*mount_mm)), by_view)


def _design(anchors: Floats, cameras: Floats, view_of: np.ndarray, cube_of: np.ndarray) -> sparse.csr_array:
    """How each sighting's x and y depend on the cubes' shifts, the views' corrections and the four shared terms."""
    spokes = anchors[cube_of, :3] - cameras[view_of, :3, 3]
    outwards, sideways = spokes[:, :2, None], spokes[:, [1, 0], None] * np.array([[-1], [1]])
    identity, mounts = np.tile(np.eye(2), (len(spokes), 1, 1)), cameras[view_of, :2, :2]
    values = np.dstack([identity, identity, sideways, outwards, outwards / -spokes[:, 2, None, None], mounts, sideways])
    first_view, first_shared = 2 * len(anchors), 2 * len(anchors) + 4 * len(cameras)
    columns = np.hstack(
        [
            2 * cube_of[:, None] + np.arange(2),
            first_view + 4 * view_of[:, None] + np.arange(4),
            np.tile(first_shared + np.arange(4), (len(spokes), 1)),
        ]
    )
    starts = np.arange(2 * len(spokes) + 1) * columns.shape[1]
    return sparse.csr_array((values.ravel(), np.repeat(columns, 2, axis=0).ravel(), starts))


def _robust_mean(angles_rad: Floats, weights: Floats) -> float:
    if not len(angles_rad):
        return 0.0
    mean = float(np.quantile(angles_rad, 0.5, weights=weights, method="inverted_cdf"))
    for _ in range(3):
        mean = float(np.average(angles_rad, weights=weights / (1 + (np.degrees(angles_rad - mean) / 0.3) ** 2)))
    return mean
