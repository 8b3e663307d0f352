"""The printed target: a chessboard, or a ChArUco board, which may be partly out of view.

Its frame has its origin at its centre, x to the right of the picture, y down it,
and z INTO the print. So z points down when the target lies face up on a table.
"""

from typing import Self

import cv2
import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, Field, model_validator

from woodencube.capture.calibration.corners import Corners, find_charuco, find_chessboard
from woodencube.geometry.arrays import Floats, Rgb


class Target(BaseModel, frozen=True, extra="forbid", allow_inf_nan=False):
    columns: int = Field(ge=3, le=200, description="Inner corners along a row: one fewer than the squares.")
    rows: int = Field(ge=3, le=200, description="Inner corners down a column.")
    square_mm: float = Field(gt=0, description="The side of a square, as measured on the print.")
    marker_mm: float | None = Field(
        default=None, gt=0, description="The side of a ChArUco board's markers. A plain chessboard has none."
    )
    dictionary: str = Field(default="DICT_5X5_1000", description="OpenCV's name for a ChArUco board's markers.")

    @model_validator(mode="after")
    def _has_room_for_markers(self) -> Self:
        if not self.dictionary.startswith("DICT_") or not hasattr(cv2.aruco, self.dictionary):
            raise ValueError(f"OpenCV has no dictionary {self.dictionary}; names look like DICT_5X5_1000")
        if self.marker_mm is not None:
            if self.marker_mm >= self.square_mm:
                raise ValueError("the markers must be smaller than the squares")
            if len(self._markers().bytesList) < (self.columns + 1) * (self.rows + 1) // 2:
                raise ValueError(f"{self.dictionary} has too few markers for a board of this size")
        return self

    @property
    def points_mm(self) -> Floats:
        """(N, 3): the inner corners, row by row."""
        x, y = np.meshgrid(np.arange(self.columns), np.arange(self.rows))
        grid = np.stack([x.ravel(), y.ravel(), np.zeros(x.size)], axis=1)
        return np.asarray((grid - grid.mean(axis=0)) * self.square_mm)

    @property
    def quarter_turns(self) -> tuple[int, ...]:
        """The turns about z after which the grid of corners looks the same."""
        if self.marker_mm is not None:
            return (0,)
        return (0, 1, 2, 3) if self.columns == self.rows else (0, 2)

    def picture(self, px_per_mm: float) -> tuple[NDArray[np.uint8], tuple[float, float, float, float]]:
        """The target in grey with a white margin of one square, and the xyxy in mm of the picture's outer edges.

        A square takes a whole number of pixels, so the scale is only near the one asked for.
        """
        side = max(round(self.square_mm * px_per_mm), 1 if self.marker_mm is None else 24)
        if self.marker_mm is None:
            squares = np.indices((self.rows + 1, self.columns + 1)).sum(axis=0) % 2 * 255
            pattern = squares.astype(np.uint8).repeat(side, axis=0).repeat(side, axis=1)
        else:
            size = (side * (self.columns + 1), side * (self.rows + 1))
            pattern = np.asarray(self._charuco().generateImage(size), np.uint8)
        x, y = (self.columns + 3) * self.square_mm / 2, (self.rows + 3) * self.square_mm / 2
        return np.pad(pattern, side, constant_values=255), (-x, -y, x, y)

    def detect(self, image: Rgb) -> Corners | None:
        """The corners, if the target is found. A chessboard's order is right only up to ``quarter_turns``."""
        grey = np.asarray(cv2.cvtColor(image, cv2.COLOR_RGB2GRAY), np.uint8)
        if self.marker_mm is None:
            return find_chessboard(grey, self.columns, self.rows)
        return find_charuco(grey, self._charuco())

    def _markers(self) -> cv2.aruco.Dictionary:
        return cv2.aruco.getPredefinedDictionary(getattr(cv2.aruco, self.dictionary))

    def _charuco(self) -> cv2.aruco.CharucoBoard:
        assert self.marker_mm is not None
        return cv2.aruco.CharucoBoard(
            (self.columns + 1, self.rows + 1), self.square_mm, self.marker_mm, self._markers()
        )
