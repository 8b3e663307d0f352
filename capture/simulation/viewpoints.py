"""Poses of a camera over the table, as ``table_T_camera``, and the ways in which poses are wrong."""

import math

import numpy as np
from scipy.spatial.transform import Rotation

from woodencube.geometry.arrays import Floats
from woodencube.geometry.boxes import directions
from woodencube.geometry.poses import Pose, twist_pose

_GOLDEN_RAD = math.pi * (3 - math.sqrt(5))  # successive turns by this leave no side out, however few they are


def looking_at(
    aim_mm: tuple[float, float], distance_mm: float, tilt_deg: float = 0, azimuth_deg: float = 270, roll_deg: float = 0
) -> Pose:
    """A camera that looks at a point of the table, and leans ``tilt_deg`` from the vertical towards ``azimuth_deg``.

    With no roll, the horizon is level and at the top.
    """
    pose = np.eye(4)
    pose[:3, :3] = Rotation.from_euler("ZXZ", [azimuth_deg + 90, 180 + tilt_deg, roll_deg], degrees=True).as_matrix()
    pose[:3, 3] = np.append(aim_mm, 0) - distance_mm * pose[:3, 2]
    return pose


def orbit_poses(
    seed: int,
    count: int,
    tilt_deg: tuple[float, float] = (0, 15),
    distance_mm: tuple[float, float] = (620, 760),
    spread_mm: float = 40,
) -> list[Pose]:
    """Views from all sides, each aimed within ``spread_mm`` of the origin. The tilt rises evenly, steepest first."""
    rng = np.random.default_rng([seed, 6])
    azimuths_deg = np.degrees(rng.uniform(0, 2 * np.pi) + _GOLDEN_RAD * np.arange(count))
    return [
        looking_at(tuple(rng.uniform(-1, 1, 2) * spread_mm), rng.uniform(*distance_mm), tilt, azimuth, rng.normal(0, 8))
        for tilt, azimuth in zip(np.linspace(*tilt_deg, count), azimuths_deg, strict=True)
    ]


def raster_poses(
    seed: int,
    count: int,
    half_extent_mm: tuple[float, float],
    tilt_deg: tuple[float, float] = (0, 10),
    distance_mm: tuple[float, float] = (620, 760),
) -> list[Pose]:
    """Views that go to and fro in rows over a wide table. Their aims cover the extent evenly, up to its rim."""
    rng = np.random.default_rng([seed, 7])
    rows = min(max(round(math.sqrt(count * half_extent_mm[1] / half_extent_mm[0])), 1), count)

    def spaced(half_mm: float, number: int) -> Floats:
        return np.linspace(-half_mm, half_mm, number) if number > 1 else np.zeros(number)

    poses = []
    for row, y_mm in enumerate(spaced(half_extent_mm[1], rows)):
        for x_mm in spaced(half_extent_mm[0], count // rows + (row < count % rows))[:: -1 if row % 2 else 1]:
            azimuth_deg = rng.uniform(0, 360)
            roll_deg = azimuth_deg + 90 + rng.normal(0, 8)  # The image's rows stay near the table's x.
            place = rng.uniform(*distance_mm), rng.uniform(*tilt_deg), azimuth_deg, roll_deg
            poses.append(looking_at((x_mm, y_mm), *place))
    return poses


def sloping_table(origin_mm: tuple[float, float, float], slope_deg: float, rng: np.random.Generator) -> Pose:
    """``base_T_table`` for a table through a point, which slopes in a random direction."""
    axis = np.append(directions(rng.uniform(0, 2 * np.pi)), 0)
    return twist_pose(np.append(origin_mm, axis * math.radians(slope_deg)))


def random_error(sigma_mm: float, sigma_deg: float, rng: np.random.Generator) -> Pose:
    """A small motion with these standard deviations along, and about, each axis."""
    return twist_pose(np.append(rng.normal(0, sigma_mm, 3), rng.normal(0, math.radians(sigma_deg), 3)))


def fixed_error(size_mm: float, size_deg: float, rng: np.random.Generator) -> Pose:
    """A motion of exactly this length and angle, in random directions."""
    shift, axis = (each / np.linalg.norm(each) for each in rng.normal(size=(2, 3)))
    return twist_pose(np.append(shift * size_mm, axis * math.radians(size_deg)))
