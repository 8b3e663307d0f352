"""A picture of a plan, from above and from the side."""

from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from woodencube.capture.arm.kinematics import link_poses
from woodencube.capture.cell import Cell
from woodencube.capture.recording.route import Trip
from woodencube.dataset.files import replacing

_STEPS = 12


def draw_plan(cell: Cell, trips: Sequence[Trip], path: Path, summary: str) -> None:
    """Draw the true, curved path of the lens (of the target, for a fixed camera), with the limits round it."""
    limits, park = cell.safe_limits(), cell.rig.park_rad
    carried = (cell.calibrate.target_in_flange or cell.rig.camera).pose[:, 3]
    parked = link_poses(park[None])[0]
    figure = Figure(figsize=(13, 6.5), layout="constrained")
    figure.suptitle(summary, wrap=True, parse_math=False)
    for axes, up, title in zip(figure.subplots(1, 2), (1, 2), ("From above", "From the side"), strict=True):
        low, high = np.array(limits.workspace_min_mm)[[0, up]], np.array(limits.workspace_max_mm)[[0, up]]
        axes.add_patch(Rectangle(tuple(low), *(high - low), fill=False, linestyle="--", label="workspace"))
        arm = np.vstack([np.zeros(3), parked[:, :3, 3], (parked[5] @ carried)[:3]])
        axes.plot(arm[:, 0], arm[:, up], "o-", color="0.65", linewidth=5, label="the arm, parked")
        for number, focus in enumerate(cell.focus):
            paths = [trip.waypoints(park) for trip in trips if trip.focus == focus.name]
            moves = {(a.tobytes(), b.tobytes()): (a, b) for each in paths for a, b in pairwise(each)}
            if moves:
                joints = np.concatenate([np.linspace(a, b, _STEPS) for a, b in moves.values()])
                points = (link_poses(joints)[:, 5] @ carried).reshape(-1, _STEPS, 4)
                axes.plot(points[..., 0].T, points[..., up].T, color=f"C{number}", linewidth=0.7)
                label = f'stops at focus "{focus.name}"'
                axes.plot(points[:, -1, 0], points[:, -1, up], ".", color=f"C{number}", label=label)
        axes.set(title=title, xlabel="X (mm)", ylabel=f"{'XYZ'[up]} (mm)", aspect="equal")
    assert limits.board_z_mm is not None
    axes.axhline(limits.board_z_mm, color="saddlebrown", linewidth=3, label="table")
    axes.axhspan(limits.board_z_mm, limits.board_z_mm + limits.clearance_mm, color="red", alpha=0.2, label="clearance")
    figure.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=6)
    with replacing(path) as file:
        figure.savefig(file, format="png", dpi=100)
