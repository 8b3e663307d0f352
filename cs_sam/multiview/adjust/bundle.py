"""Bundle adjustment: the workplane, the mount, a correction for each view and what the views show, solved together.

Everything that is measured has one form. A pixel's ray, laid on a height, must reach a certain distance in a
horizontal direction. An edge gives one such constraint, a silhouette one for each tangent, and a point two.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, fields
from typing import Literal

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import SuperLU, splu

from woodencube.cs_sam.multiview.posed import LEAST_EDGE_ERROR_PX, PosedImage, reduction_of
from woodencube.geometry.arrays import Floats, Ints
from woodencube.geometry.camera import View
from woodencube.geometry.poses import Pose, twist_pose

# Standard deviations of x, y, z in millimetres and of three turns in radians. All priors have heavy tails.
POSE_ERRORS = np.array([0.6] * 3 + [np.radians(0.09)] * 3)
MOUNT_ERRORS = np.array([3.0] * 3 + [np.radians(0.3)] * 3)
HELD = 1e-5  # the standard deviation of an unknown that may not change
_PLANE_ERRORS = np.array([1e3, np.radians(5), np.radians(5)])
STATED_Z_ERROR_MM = 0.7  # the standard deviation of a table's height that was stated
_POSE_ERROR_FACTORS = (0.25, 4)  # from a good industrial arm to a poor one
_CLEARLY_WORSE = 30.0  # in chi-squared: six more unknowns gain that much by chance once in 25,000 times
_SHARED_ERROR = 0.02  # of chi-squared: edges err alike, so some of it goes with any more unknowns
_MOST_PRIOR_LENIENCE = 5.0  # times their width, to which the priors open in the first steps
_TAIL = 2.5  # standard deviations, beyond which a measurement counts less and less
_MOST_SQUARE_MEDIANS = 4  # what one view's squared error counts at most, so that a wrong pose does not decide
LEAST_RAY_DESCENT = 1e-2  # a ray that is level or rises is taken to fall this much, so that it meets the table

Free = Literal["all", "cameras", "views", "nothing"]
"""The cameras are the views and the mount. Points of unknown height say nothing of the workplane, so it would drift."""


@dataclass(eq=False)
class Rig:
    """The recorded views, and what has been learned of their errors."""

    views: list[View]
    pivot_mm: Floats = field(default_factory=lambda: np.zeros(2))
    """The x and y in the base frame at which the workplane's height is taken."""
    plane: Floats = field(default_factory=lambda: np.zeros(3))
    """The workplane's height, and its turns about the base's x and y."""
    plane_prior: Floats = field(default_factory=lambda: np.zeros(3))
    plane_errors: Floats = field(default_factory=_PLANE_ERRORS.copy)
    mount: Floats = field(default_factory=lambda: np.zeros(6))
    mount_errors: Floats = field(default_factory=MOUNT_ERRORS.copy)
    pose_errors: Floats = field(default_factory=POSE_ERRORS.copy)
    edge_error_px: float = LEAST_EDGE_ERROR_PX
    on_grain: bool = False
    settled: bool = False
    """Whether the mount and the workplane stay as they are, since prisms have been placed by them."""
    images: dict[int, PosedImage] = field(default_factory=dict)
    """Those that are held in memory."""

    def __post_init__(self) -> None:
        self.own: Floats = np.zeros((len(self.views), 6))

    @property
    def base_T_workplane(self) -> Pose:
        pose = twist_pose(np.array([0, 0, *self.plane, 0]))
        pose[:3, 3] += np.append(self.pivot_mm, 0) - pose[:3, :2] @ self.pivot_mm
        return pose

    def pose(self, index: int) -> Pose:
        """``workplane_T_camera``, with all corrections."""
        corrected = self.views[index].base_T_camera @ twist_pose(self.mount) @ twist_pose(self.own[index])
        return np.linalg.solve(self.base_T_workplane, corrected)

    @property
    def table_known(self) -> bool:
        """Whether its height was stated, or has been settled."""
        return self.settled or bool(self.plane_errors[0] <= STATED_Z_ERROR_MM)

    @property
    def state(self) -> tuple[Floats, Floats, Floats]:
        return self.own.copy(), self.mount, self.plane

    def restore(self, state: tuple[Floats, Floats, Floats]) -> None:
        self.own, self.mount, self.plane = state[0].copy(), *state[1:]
        self.place_images()

    def learn_pose_errors(self, views: Sequence[int] | Ints) -> None:
        """Expect of the arm what these views, which have been adjusted, show of it."""
        # About half of a view's six errors show in its image, and two views' worth go into the shared unknowns.
        squares = ((self.own[np.asarray(views)] / POSE_ERRORS) ** 2).sum(axis=1)
        spread = np.sqrt(
            np.minimum(squares, _MOST_SQUARE_MEDIANS * np.median(squares)).sum() / max(3 * (len(views) - 2), 1)
        )
        self.pose_errors = POSE_ERRORS * np.clip(spread, *_POSE_ERROR_FACTORS)

    def pixel_rad(self, index: int) -> float:
        """The angle of a pixel of a view's reduced image."""
        return reduction_of(self.views[index].camera) / self.views[index].focal_px

    def place(self, image: PosedImage) -> None:
        image.place(self.pose(image.index))
        image.edge_error_px, image.on_grain = self.edge_error_px, self.on_grain

    def place_images(self) -> None:
        for image in self.images.values():
            self.place(image)


@dataclass(frozen=True, eq=False)
class Constraints:
    """Each ray (N, 3), in its camera's frame and laid on ``z_mm``, should reach ``reach_mm`` along ``normal`` (N, 2).

    ``terms`` (N, K) are the unknowns that change a constraint, by ``reach_slopes`` and ``z_slopes`` (N, K).
    """

    view: Ints
    ray: Floats
    normal: Floats
    reach_mm: Floats
    z_mm: Floats
    error_rad: Floats
    terms: Ints
    reach_slopes: Floats
    z_slopes: Floats

    @classmethod
    def joined(cls, some: Sequence["Constraints"]) -> "Constraints":
        return cls(*(np.concatenate([getattr(each, column.name) for each in some]) for column in fields(cls)))


@dataclass(frozen=True, eq=False)
class ResidualBlock:
    """Constraints, and the priors of their unknowns. Each unknown is a change from the present value."""

    constraints: Constraints
    means: Floats
    errors: Floats


@dataclass(frozen=True, eq=False)
class Adjustment:
    """By block: the ``changes`` of its unknowns, and each constraint's ``residuals`` in standard deviations."""

    changes: list[Floats]
    residuals: list[Floats]
    cost: float
    """Chi-squared, with heavy tails, of all but the priors of the workplane and the mount."""
    _system: SuperLU

    def errors_of(self, unknowns: Ints) -> Floats:
        """The standard deviations of some unknowns of the first block."""
        units = np.zeros((self._system.shape[0], len(unknowns)))
        units[unknowns, np.arange(len(unknowns))] = 1
        errors: Floats = np.sqrt(np.abs(self._system.solve(units)[unknowns, np.arange(len(unknowns))]))
        return errors


def adjust(
    rig: Rig, blocks: Sequence[ResidualBlock], *, rounds: int = 5, lenience: float = 1, free: Free = "all"
) -> Adjustment:
    """Robust Gauss-Newton steps, which update as much of the rig as is ``free``.

    The first step takes residuals of ``lenience`` times the usual as fair, and the last ones only the usual.
    """
    view, ray, normal, reach_mm, z_mm, error_rad = (
        np.concatenate([getattr(block.constraints, column.name) for block in blocks])
        for column in fields(Constraints)[:6]
    )
    reach_slopes, z_slopes = (
        sparse.block_diag(
            [_rows(getattr(b.constraints, name), b.constraints.terms, len(b.means)) for b in blocks], "csr"
        )
        for name in ("reach_slopes", "z_slopes")
    )
    moved, slot = np.unique(view, return_inverse=True)
    count = reach_slopes.shape[1]
    columns = np.hstack([6 * slot[:, None] + np.arange(6), np.tile(6 * len(moved) + np.arange(9), (len(view), 1))])
    means = np.concatenate([*(block.means for block in blocks), np.zeros(6 * len(moved) + 6), rig.plane_prior])
    common = np.append(rig.mount_errors, rig.plane_errors)
    errors = np.concatenate([*(block.errors for block in blocks), np.tile(rig.pose_errors, len(moved)), common])
    state = np.concatenate([np.zeros(count), rig.own[moved].ravel(), rig.mount, rig.plane])
    free = "views" if free != "nothing" and rig.settled else free
    held = slice({"all": len(state), "cameras": -3, "views": -9, "nothing": count}[free], None)
    means[held], errors[held] = state[held], HELD
    for tolerance in np.append(np.geomspace(lenience, 1, rounds - 1), 1):
        poses = np.array([rig.pose(index) for index in moved])[slot]
        rays = np.einsum("nij,nj->ni", poses[:, :3, :3], ray)
        descent = np.minimum(rays[:, 2], -LEAST_RAY_DESCENT)
        spokes = rays * ((z_mm + z_slopes @ state[:count] - poses[:, 2, 3]) / descent)[:, None]
        hits = poses[:, :3, 3] + spokes
        planes = np.column_stack([normal, -(normal * rays[:, :2]).sum(axis=1) / descent])
        scale = 1 / (np.linalg.norm(planes, axis=1) * np.linalg.norm(spokes, axis=1).clip(1) * error_rad)
        residuals = ((normal * hits[:, :2]).sum(axis=1) - reach_mm - reach_slopes @ state[:count]) * scale

        # How a residual changes as the camera shifts and turns. It is an angle, so its scale changes too: left out,
        # that would draw the cameras towards the table, where each residual is fewer millimetres.
        gaps_mm = residuals / scale
        shifts = planes + np.outer(gaps_mm / np.minimum(spokes[:, 2], -1), [0, 0, 1])
        upright = np.column_stack([-normal * planes[:, 2:], np.ones(len(view))]) / (planes**2).sum(axis=1)[:, None]
        turns = np.cross(spokes, planes) - np.cross(rays, upright - [0, 0, 2]) * (gaps_mm / descent)[:, None]
        own = np.einsum("nki,nij->nkj", np.stack([shifts, turns], axis=1), poses[:, :3, :3]).reshape(-1, 6)
        tilt = turns + np.cross(poses[:, :3, 3] - np.append(rig.pivot_mm, 0), shifts)
        cameras = np.hstack([own, own, -shifts[:, 2:], -tilt[:, :2]])
        structure = -reach_slopes - sparse.diags_array(shifts[:, 2]) @ z_slopes
        roots = 1 / np.sqrt(tolerance**2 + (residuals / _TAIL) ** 2)
        jacobian = sparse.hstack([structure, _rows(cameras, columns, len(state) - count)], "csr")
        jacobian = sparse.diags_array(scale * roots) @ jacobian
        widths = errors.copy()
        widths[count:-3] *= np.where(errors[count:-3] > HELD, min(tolerance, _MOST_PRIOR_LENIENCE), 1)
        priors = 1 / (widths**2 + np.where(errors > HELD, ((state - means) / _TAIL) ** 2, 0))
        # With the cameras last, eliminating in order is the Schur complement.
        normal_matrix = (jacobian.T @ jacobian + sparse.diags_array(priors)).tocsc()
        system = splu(normal_matrix, "NATURAL", diag_pivot_thresh=0)
        state = state - system.solve(jacobian.T @ (residuals * roots) + priors * (state - means))
        if free != "nothing":
            rig.own[moved] = state[count:-9].reshape(-1, 6)
        if free in ("all", "cameras"):
            rig.mount = state[-9:-3]
        if free == "all":
            rig.plane = state[-3:]
    if free != "nothing":
        rig.place_images()
    changes = np.split(state[:count], np.cumsum([len(block.means) for block in blocks])[:-1])
    cost = _TAIL**2 * np.log1p((np.append(residuals, ((state - means) / errors)[:-9]) / _TAIL) ** 2).sum()
    return Adjustment(
        changes, np.split(residuals, np.cumsum([len(b.constraints.view) for b in blocks])[:-1]), cost, system
    )


def adjust_sparingly(rig: Rig, blocks: Sequence[ResidualBlock], stated_z_mm: float | None) -> Adjustment:
    """Keep the calibrated mount and the stated table, as far as the views allow, and learn the arm's own errors."""
    rig.mount_errors, rig.pose_errors, rig.plane_errors = MOUNT_ERRORS.copy(), POSE_ERRORS.copy(), _PLANE_ERRORS.copy()
    rig.settled = False
    adjust(rig, blocks)
    rig.learn_pose_errors(np.unique(np.concatenate([block.constraints.view for block in blocks])))
    free, found = adjust(rig, blocks, rounds=3), rig.state
    rig.plane_prior = np.array([rig.plane[0] if stated_z_mm is None else stated_z_mm, 0, 0])
    for mount_held, plane_held in ((True, True), (True, False), (False, True)):
        if plane_held and stated_z_mm is None:
            continue
        rig.mount_errors = np.full(6, HELD) if mount_held else MOUNT_ERRORS.copy()
        rig.plane_errors = np.full(3, HELD) if plane_held else _PLANE_ERRORS.copy()
        held = adjust(rig, blocks, rounds=6, lenience=2)
        if held.cost < free.cost * (1 + _SHARED_ERROR) + _CLEARLY_WORSE:
            return held
        rig.restore(found)
    rig.mount_errors, rig.plane_errors = MOUNT_ERRORS.copy(), _PLANE_ERRORS.copy()
    return free


def _rows(values: Floats, columns: Ints, width: int) -> sparse.csr_array:
    starts = np.arange(len(values) + 1) * values.shape[1]
    return sparse.csr_array((values.ravel(), columns.ravel(), starts), shape=(len(values), width))
