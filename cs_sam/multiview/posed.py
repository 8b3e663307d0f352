"""An image as the solver uses it: reduced, without distortion, and placed over the workplane.

Pixels here are OpenCV's, with (0, 0) at the first pixel's centre, since they are only used to sample.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache

import cv2
import numpy as np

from woodencube.cs_sam.fit.perspective import LEAST_DESCENT
from woodencube.geometry.arrays import Bools, Floats, Rgb
from woodencube.geometry.calibration import Intrinsics
from woodencube.geometry.camera import View, pixels_to_slopes
from woodencube.geometry.edges import LOG_LEVELS
from woodencube.geometry.poses import Pose

LEAST_EDGE_ERROR_PX = 0.5  # even with a perfect lens, since edges are worn and blurred
_MOST_PX = 1700  # a side. Edges are placed to a tenth of a pixel, so more pixels only cost time
_MOST_REMAP_ROWS = 32_000  # OpenCV's limit is 32,767
_SHADING_PX = 3.5  # what is wider than this blur is shading, and no texture
_FLAT_POWER = 0.1  # of the median, so that the noise of a flat region is not raised to unit contrast


@dataclass(eq=False)
class PosedImage:
    """``index`` is its place in the rig, which keeps ``pose`` (``workplane_T_camera``) up to date."""

    index: int
    pixels: Rgb
    camera: Intrinsics
    pose: Pose
    edge_error_px: float = LEAST_EDGE_ERROR_PX
    """How far an edge may be from where the best pose puts it: lenses and parts are not perfect."""
    on_grain: bool = False
    """Whether the table has a texture all over, as wood has."""

    def __post_init__(self) -> None:
        self.place(self.pose)

    @classmethod
    def of(cls, index: int, image: Rgb, camera: Intrinsics, pose: Pose) -> "PosedImage":
        if (step := reduction_of(camera)) > 1:
            whole = image[: image.shape[0] // step * step, : image.shape[1] // step * step]
            image = np.asarray(
                cv2.resize(whole, None, fx=1 / step, fy=1 / step, interpolation=cv2.INTER_AREA), np.uint8
            )
            camera = camera.scaled(1 / step).model_copy(update={"width": image.shape[1], "height": image.shape[0]})
        if any(camera.distortion):
            straight = cv2.remap(image, *_undistortion(camera), cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
            image = np.asarray(straight, np.uint8)
        return cls(index, image, camera.model_copy(update={"distortion": ()}), pose)

    @cached_property
    def matrix(self) -> Floats:
        return np.array(self.camera.matrix)

    @cached_property
    def inverse_matrix(self) -> Floats:
        return np.linalg.inv(self.matrix)

    @cached_property
    def grey(self) -> Floats:
        return log_grey(self.pixels)

    @cached_property
    def texture(self) -> Floats:
        """The fine detail, at unit contrast everywhere, so that views can be compared whatever their exposure."""
        grey = self.grey
        detail = np.asarray(
            cv2.GaussianBlur(grey, (0, 0), 1) - cv2.GaussianBlur(grey, (13, 13), _SHADING_PX), np.float32
        )
        power = cv2.blur(detail * detail, (13, 13))
        return np.asarray(detail / np.sqrt(power + _FLAT_POWER * np.median(power[::8, ::8]) + 1e-7), np.float32)

    @cached_property
    def usual_levels(self) -> Floats:
        """The logarithms of its median colour, which is mostly the table's."""
        return np.asarray(np.median(LOG_LEVELS[self.pixels[::32, ::32].reshape(-1, 3)], axis=0))

    @property
    def view(self) -> View:
        return View(self.camera, self.pose)

    @property
    def position_mm(self) -> Floats:
        return self.pose[:3, 3]

    @property
    def focal_px(self) -> float:
        return float(self.matrix[0, 0])

    def place(self, pose: Pose) -> None:
        self.pose = pose
        self.projection: Floats = self.matrix @ np.linalg.inv(pose)[:3]

    def project(self, points_mm: Floats) -> Floats:
        """Pixels (..., 2) of points (..., 3). What is behind the camera lands far outside the image."""
        return np.asarray(project_all([self], points_mm)[0])

    def from_original(self, points_px: Floats, camera: Intrinsics) -> Floats:
        """Where it has some pixels (N, 2) of the image that it was made of, which ``camera`` took."""
        own_px: Floats = pixels_to_slopes(points_px, camera) @ self.matrix[:2, :2].T + self.matrix[:2, 2]
        return own_px

    def slopes(self, points_px: Floats) -> Floats:
        """Rays (..., 3) in the camera's frame."""
        rays: Floats = points_px @ self.inverse_matrix[:, :2].T + self.inverse_matrix[:, 2]
        return rays

    def rays(self, points_px: Floats) -> Floats:
        """Unit rays (..., 3) in the workplane's frame."""
        rays = self.slopes(points_px) @ self.pose[:3, :3].T
        unit: Floats = rays / np.linalg.norm(rays, axis=-1, keepdims=True)
        return unit

    def lean(self, points_px: Floats) -> Floats:
        """How far (..., 2) the ray of a pixel runs sideways for each millimetre that it descends."""
        rays = self.rays(points_px)
        lean: Floats = rays[..., :2] / np.maximum(-rays[..., 2:], LEAST_DESCENT)
        return lean

    def back_project(self, points_px: Floats, z_mm: float) -> Floats:
        """The places (..., 2) at a height that pixels show."""
        places: Floats = self.position_mm[:2] + self.lean(points_px) * (self.position_mm[2] - z_mm)
        return places

    def contains(self, points_px: Floats, margin_px: float = 0) -> Bools:
        x, y = points_px[..., 0], points_px[..., 1]
        right, bottom = self.camera.width - 1 - margin_px, self.camera.height - 1 - margin_px
        inside: Bools = (x >= margin_px) & (y >= margin_px) & (x <= right) & (y <= bottom)
        return inside

    def pixel_mm(self, points_mm: Floats) -> Floats:
        """The width of a pixel at the distance of points (..., 3)."""
        widths: Floats = np.linalg.norm(points_mm - self.position_mm, axis=-1) / self.focal_px
        return widths

    def laid(self, values: np.ndarray, grid: "Grid", z_mm: float) -> np.ndarray:
        """A map of this image, on a grid at a height. It is 0 where the view does not see."""
        (x_mm, y_mm), cell_mm = grid.origin_mm, grid.cell_mm
        pixel_H_cell = self.projection @ np.array([[cell_mm, 0, x_mm], [0, cell_mm, y_mm], [0, 0, z_mm], [0, 0, 1]])
        return cv2.warpPerspective(values, pixel_H_cell, grid.size, flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP)


@dataclass(frozen=True)
class Grid:
    """Square cells over the workplane's x (columns) and y (rows). ``origin_mm`` is the first cell's centre."""

    origin_mm: tuple[float, float]
    cell_mm: float
    size: tuple[int, int]

    @classmethod
    def over(cls, points_mm: Floats, cell_mm: float, margin_mm: float = 0) -> "Grid":
        low, high = points_mm.min(axis=0) - margin_mm, points_mm.max(axis=0) + margin_mm
        columns, rows = ((high - low) / cell_mm).astype(int) + 2
        return cls((low[0], low[1]), cell_mm, (int(columns), int(rows)))

    def drawn(self, outlines_mm: Sequence[Floats]) -> Bools:
        drawn = np.zeros(self.size[::-1], np.uint8)
        for outline in outlines_mm:
            cv2.fillPoly(drawn, [np.rint(self.to_cells(outline)).astype(np.int32)], 1)
        return drawn > 0

    def to_mm(self, cells: Floats) -> Floats:
        return cells * self.cell_mm + self.origin_mm

    def to_cells(self, points_mm: Floats) -> Floats:
        return (points_mm - self.origin_mm) / self.cell_mm


def log_grey(pixels: Rgb) -> Floats:
    return np.asarray(cv2.LUT(cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY), LOG_LEVELS), np.float32)


def reduction_of(camera: Intrinsics) -> int:
    return -(-max(camera.width, camera.height) // _MOST_PX)


def project_all(images: Sequence[PosedImage], points_mm: Floats) -> Floats:
    """Pixels (V, ..., 2) of points (..., 3) in each image."""
    projections = np.array([each.projection.T for each in images])
    local = points_mm.reshape(-1, 3) @ projections[:, :3] + projections[:, 3:]
    points_px = np.where(local[..., 2:] > 1, local[..., :2] / np.maximum(local[..., 2:], 1), -1e5)
    return points_px.reshape(len(images), *points_mm.shape[:-1], 2)


def inside_images(images: Sequence[PosedImage], points_px: Floats, margin_px: float = 0) -> Bools:
    """Which of the pixels (V, N, 2) lie in their images."""
    ends_px = np.array([each.pixels.shape[1::-1] for each in images])[:, None] - 1 - margin_px
    inside = (points_px >= margin_px) & (points_px <= ends_px)
    held: Bools = inside[..., 0] & inside[..., 1]
    return held


def sample(values: np.ndarray, x: np.ndarray, y: np.ndarray, interpolation: int = cv2.INTER_LINEAR) -> np.ndarray:
    """A map's values at places of any one shape with two or more axes. It is 0 outside."""
    rows_x, rows_y = (np.ascontiguousarray(each, np.float32).reshape(-1, x.shape[-1]) for each in (x, y))
    if not rows_x.size:
        return np.zeros((*x.shape, *values.shape[2:]), values.dtype)
    chunks = [slice(start, start + _MOST_REMAP_ROWS) for start in range(0, len(rows_x), _MOST_REMAP_ROWS)]
    found = [cv2.remap(values, rows_x[chunk], rows_y[chunk], interpolation) for chunk in chunks]
    return (np.concatenate(found) if found[1:] else found[0]).reshape(*x.shape, *values.shape[2:])


@lru_cache(4)
def _undistortion(camera: Intrinsics) -> tuple[np.ndarray, np.ndarray]:
    matrix, size = np.array(camera.matrix), (camera.width, camera.height)
    return cv2.initUndistortRectifyMap(matrix, np.array(camera.distortion), np.eye(3), matrix, size, cv2.CV_32FC1)
