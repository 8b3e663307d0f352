"""The printed target: a chessboard, a grid of circles, or a ChArUco target, which may be partly out of view.

Its frame has its origin at its centre, x to the right of the picture, y down it,
and z INTO the print. So z points down when the target lies face up on a table.
"""

from typing import Literal, Self

import cv2
import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, Field, model_validator
from scipy.spatial import KDTree

from woodencube.capture.calibration.corners import Corners, find_charuco, find_chessboard, find_circles
from woodencube.geometry.arrays import Floats, Rgb

_CIRCLE_RADIUS = 0.3  # of the circles that are drawn here, as a share of the way to the nearest one


def marker_dictionary(name: str) -> cv2.aruco.Dictionary:
    if not name.startswith("DICT_") or not hasattr(cv2.aruco, name):
        raise ValueError(f"OpenCV has no dictionary {name}; names look like DICT_5X5_1000")
    return cv2.aruco.getPredefinedDictionary(getattr(cv2.aruco, name))


class Target(BaseModel, frozen=True, extra="forbid", allow_inf_nan=False):
    columns: int = Field(ge=3, le=200, description="Inner corners along a row: one fewer than the squares. Or circles.")
    rows: int = Field(ge=3, le=200, description="Inner corners down a column, or rows of circles.")
    square_mm: float = Field(
        gt=0, description="The side of a square, or the step from one row of circles to the next, as measured."
    )
    circles: Literal["symmetric", "asymmetric"] | None = Field(
        default=None, description='For a grid of circles: "symmetric", or "asymmetric" if every other row is shifted.'
    )
    marker_mm: float | None = Field(
        default=None, gt=0, description="The side of a ChArUco target's markers. A plain chessboard has none."
    )
    dictionary: str = Field(default="DICT_5X5_1000", description="OpenCV's name for a ChArUco target's markers.")

    @model_validator(mode="after")
    def _has_room_for_markers(self) -> Self:
        markers = marker_dictionary(self.dictionary)
        if self.marker_mm is not None:
            if self.circles:
                raise ValueError("a grid of circles has no markers")
            if self.marker_mm >= self.square_mm:
                raise ValueError("the markers must be smaller than the squares")
            if len(markers.bytesList) < (self.columns + 1) * (self.rows + 1) // 2:
                raise ValueError(f"{self.dictionary} has too few markers for a target of this size")
        return self

    @property
    def points_mm(self) -> Floats:
        """(N, 3): the inner corners or the circles, row by row."""
        x, y = np.meshgrid(np.arange(self.columns), np.arange(self.rows))
        x = 2 * x + y % 2 if self.circles == "asymmetric" else x
        grid = np.stack([x.ravel(), y.ravel(), np.zeros(x.size)], axis=1)
        return np.asarray((grid - grid.max(axis=0) / 2) * self.square_mm)

    @property
    def radius_mm(self) -> float:
        return float(_CIRCLE_RADIUS * self.square_mm * np.sqrt(2 if self.circles == "asymmetric" else 1))

    @property
    def flags(self) -> list[str]:
        """That describe it to ``cube-capture calibrate``."""
        words = ["--target", f"{self.columns}x{self.rows}", "--square-mm", f"{self.square_mm:.10g}"]
        if self.marker_mm:
            words += ["--marker-mm", f"{self.marker_mm:.10g}", "--dictionary", self.dictionary]
        return [*words, "--circles", self.circles] if self.circles else words

    @property
    def description(self) -> str:
        if self.circles:
            return (
                f"{self.columns} x {self.rows} circles in {'an' if self.circles[0] == 'a' else 'a'} {self.circles} grid"
            )
        markers = f" and markers from {self.dictionary}" if self.marker_mm else ""
        return f"{self.columns} x {self.rows} inner corners (one fewer than its squares){markers}"

    @property
    def quarter_turns(self) -> tuple[int, ...]:
        """The turns about z after which the grid of corners looks the same."""
        if self.marker_mm is not None:
            return (0,)
        if self.circles == "asymmetric":
            return (0,) if self.rows % 2 else (0, 2)
        return (0, 1, 2, 3) if self.columns == self.rows else (0, 2)

    def picture(self, px_per_mm: float) -> tuple[NDArray[np.uint8], tuple[float, float, float, float]]:
        """The target in grey with a white margin of one square, and the xyxy in mm of the picture's outer edges.

        A square takes a whole number of pixels, so the scale is only near the one asked for.
        """
        side = max(round(self.square_mm * px_per_mm), 24 if self.marker_mm or self.circles else 1)
        x, y, _ = self.points_mm.max(axis=0) + 2 * self.square_mm
        if self.circles:
            half = np.array([x, y]) / self.square_mm - 1
            pixels = np.stack(np.meshgrid(*(np.arange(round(2 * each * side)) + 0.5 for each in half)), axis=2)
            distance_px = KDTree((self.points_mm[:, :2] / self.square_mm + half) * side).query(pixels)[0]
            cover = distance_px - self.radius_mm / self.square_mm * side + 0.5
            pattern = np.rint(255 * cover.clip(0, 1)).astype(np.uint8)
        elif self.marker_mm is None:
            squares = np.indices((self.rows + 1, self.columns + 1)).sum(axis=0) % 2 * 255
            pattern = squares.astype(np.uint8).repeat(side, axis=0).repeat(side, axis=1)
        else:
            size = (side * (self.columns + 1), side * (self.rows + 1))
            pattern = np.asarray(self.charuco().generateImage(size), np.uint8)
        return np.pad(pattern, side, constant_values=255), (-x, -y, x, y)

    def detect(self, image: Rgb) -> Corners | None:
        """The corners, if the target is found. A chessboard's order is right only up to ``quarter_turns``."""
        grey = np.asarray(cv2.cvtColor(image, cv2.COLOR_RGB2GRAY), np.uint8)
        if self.circles:
            return find_circles(grey, self.columns, self.rows, asymmetric=self.circles == "asymmetric")
        if self.marker_mm is None:
            return find_chessboard(grey, self.columns, self.rows)
        return find_charuco(grey, self.charuco())

    def charuco(self) -> cv2.aruco.CharucoBoard:
        assert self.marker_mm is not None
        return cv2.aruco.CharucoBoard(
            (self.columns + 1, self.rows + 1), self.square_mm, self.marker_mm, marker_dictionary(self.dictionary)
        )
