"""A recording made elsewhere: a folder of images, and a text file with a pose for each."""

import re
from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation

from woodencube.dataset.exchange.formats.dota import parse_numbers
from woodencube.dataset.files import read_text
from woodencube.dataset.folders import list_files
from woodencube.dataset.images import IMAGE_SUFFIXES
from woodencube.geometry.errors import WoodenCubeError
from woodencube.geometry.poses import Pose, Xyzabc

_AXES = tuple(Xyzabc.model_fields)
_NAMED = re.compile(r"\b([XYZABC])[\s=:]+([-+.\d][^\s,;}]*)(,\d)?", re.IGNORECASE)
_FIELD = re.compile(r'[^\s,;"\[\]]+')
_FORMS = "a pose is X Y Z A B C, or a 4 x 4 matrix on one line or on four, with no other column; decimals take a point"
_ROTATION_TOLERANCE = 0.005  # from orthonormal: a matrix that is rounded to three decimals passes


def read_recording(images: Path, poses: Path) -> tuple[list[Path], list[Pose]]:
    """The images in name order, with im_2 before im_10, and their poses in the file's own unit."""
    listing = list_files(images, IMAGE_SUFFIXES)
    for twins in listing.clashes.values():
        raise WoodenCubeError(f"{' and '.join(map(str, twins))} have one name, so their order is unclear; keep one")
    paths = [listing.files[stem] for stem in sorted(listing.files, key=_name_order)]
    base_T_flanges = read_poses(poses)
    if len(paths) != len(base_T_flanges):
        raise WoodenCubeError(
            f"{images} has {len(paths)} images but {poses} has {len(base_T_flanges)} poses; "
            "each image needs one pose, in name order"
        )
    return paths, base_T_flanges


def _name_order(stem: str) -> str:
    """Whole numbers compare by value. Decimals, as in a time stamp, compare as text."""
    return re.sub(r"(?<!\d)(?<!\d\.)\d+", lambda digits: digits[0].zfill(40), stem)


def read_poses(path: Path) -> list[Pose]:
    """Rows of numbers, or KUKA's ``{X 1.0, Y 2.0, ...}``. Comments, and headings above the poses, are skipped."""
    poses: list[Pose] = []
    pending: list[float] = []
    axes, width, number = _AXES, 0, 0
    for index, line in enumerate(read_text(path).split("\n"), start=1):
        line = re.sub(r"#(\s.*|$)", "", line)
        if not (fields := _FIELD.findall(line)):
            continue
        number = index
        try:
            if re.search(r"\bA1\b.*\bA6\b", line):
                raise WoodenCubeError(f"these are joint angles; {_FORMS}")
            named = _NAMED.findall(line)
            if len(named) == len({axis.upper() for axis, _, _ in named}) == 6:
                if any(comma for _, _, comma in named):
                    raise WoodenCubeError("decimals take a point, not a comma")
                values = parse_numbers([value for _, value, _ in named])
                poses.append(_from_axes(tuple(axis.upper() for axis, _, _ in named), values))
            elif not (width or poses) and sum(bool(re.match(r"[-+.]*\d", each)) for each in fields) * 2 < len(fields):
                heading = tuple(axis.upper() for axis in re.findall(r"(?<![a-z])[xyzabc](?![a-z])", line.lower()))
                axes = heading if sorted(heading) == sorted(_AXES) else axes
            else:
                if len(fields) not in (4, 6, 16):
                    raise WoodenCubeError(f"found {len(fields)} values; {_FORMS}")
                values = parse_numbers(fields)
                if len(values) != (width := width or len(values)):
                    raise WoodenCubeError(f"found {len(values)} numbers, but the lines above have {width}")
                pending += values
                if len(pending) in (6, 16):
                    poses.append(_from_axes(axes, pending) if width == 6 else _from_matrix(pending))
                    pending = []
        except WoodenCubeError as error:
            raise WoodenCubeError(f"{path}, line {number}: {error}") from error
    if pending:
        raise WoodenCubeError(f"{path}, line {number}: the last matrix has only {len(pending) // 4} of its 4 rows")
    if not poses:
        raise WoodenCubeError(f"{path}: no poses found; {_FORMS}")
    return poses


def _from_axes(axes: tuple[str, ...], values: list[float]) -> Pose:
    return Xyzabc(**dict(zip(axes, values, strict=True))).pose


def _from_matrix(values: list[float]) -> Pose:
    pose = np.array(values).reshape(4, 4)
    if not np.allclose(pose[3], [0, 0, 0, 1], atol=1e-6):
        raise WoodenCubeError("the matrix does not end in 0 0 0 1; write it row by row")
    turn = pose[:3, :3]
    if np.abs(turn @ turn.T - np.eye(3)).max() > _ROTATION_TOLERANCE or np.linalg.det(turn) < 0:
        raise WoodenCubeError("the matrix's upper left 3 x 3 is not a rotation, or has too few decimals")
    pose[:3, :3] = Rotation.from_matrix(turn).as_matrix()
    return pose
