"""The views of one arrangement: a grid over height, position, tilt, yaw, exposure and gain."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Annotated

import numpy as np
from pydantic import AfterValidator, BaseModel, Field, FiniteFloat, PositiveInt

from woodencube.capture.devices import Exposure
from woodencube.geometry.errors import WoodenCubeError

Positive = Annotated[float, Field(gt=0, allow_inf_nan=False)]


def _distinct(values: tuple[object, ...]) -> tuple[object, ...]:
    if not values or len(set(values)) < len(values):
        raise ValueError("give at least one value, and none twice")
    return values


_Distinct = AfterValidator(_distinct)


class Focus(BaseModel, frozen=True, extra="forbid"):
    name: str = Field(min_length=1, description="What you write beside this setting's mark on the focus ring.")
    heights_mm: Annotated[tuple[Positive, ...], _Distinct] = Field(
        description="The heights of the lens above the table that are photographed at this setting."
    )
    calibration: Path = Field(description="This setting's calibration, relative to this file. calibrate writes it.")


class Sweep(BaseModel, frozen=True, extra="forbid"):
    centre_mm: tuple[FiniteFloat, FiniteFloat] = Field(description="X and Y of the middle of the table.")
    offsets_mm: Annotated[tuple[tuple[FiniteFloat, FiniteFloat], ...], _Distinct] = Field(
        default=((0, 0), (40, 0), (0, 40), (-40, 0), (0, -40)), description="Where the camera stands, from the middle."
    )
    yaws_deg: Annotated[tuple[FiniteFloat, ...], _Distinct] = Field(
        default=(0, 30), description="Turns of the camera about the vertical, from the way it faces when parked."
    )
    tilts_deg: Annotated[tuple[Annotated[float, Field(ge=-80, le=80)], ...], _Distinct] = Field(
        default=(0,),
        description="Leans from the vertical, towards the base's +Y. The camera keeps its aim and its distance.",
    )
    exposures_us: Annotated[tuple[Positive, ...], _Distinct] = Field(default=(8000,), description="Exposure times.")
    gains_db: Annotated[tuple[FiniteFloat, ...], _Distinct] = Field(default=(0,), description="Gains.")
    white_balance: tuple[Positive, Positive, Positive] | None = Field(
        default=None, description="Red, green and blue gains. By default the camera keeps its own."
    )
    aperture: Positive | None = Field(
        default=None, description="The f-number on the lens's ring. It is noted, not set."
    )
    cube_edge_mm: Positive | None = Field(
        default=None, description="Only if all parts are equal cubes: their edge, noted for labelling from many views."
    )
    tallest_part_mm: Positive | None = Field(
        default=None, description="The height of the tallest part or stack. [limits] clearance_mm must be more."
    )
    arrangements: PositiveInt = Field(default=1, description="How many arrangements of parts the dataset should hold.")
    views: PositiveInt | None = Field(
        default=None, description="Images an arrangement, spread over the grid. By default, every combination."
    )
    max_blur_px: Positive = Field(default=2.0, description="A frame whose edges are softer than this is flagged.")
    max_clipped_share: Positive = Field(
        default=0.01, description="So is one with more black or saturated pixels than this."
    )

    @property
    def first_exposure(self) -> Exposure:
        """For images that are no part of a sweep."""
        return Exposure(self.exposures_us[0], self.gains_db[0], self.white_balance)


@dataclass(frozen=True)
class Place:
    """Where the camera stands, looking straight down. A tilt then swings it about the point that it looks at."""

    height_mm: float
    x_mm: float
    y_mm: float
    yaw_deg: float
    tilt_deg: float = 0

    def __str__(self) -> str:
        tilt = f" and a tilt of {self.tilt_deg:g}°" if self.tilt_deg else ""
        return f"{self.height_mm:g} mm above X {self.x_mm:g}, Y {self.y_mm:g} at a yaw of {self.yaw_deg:g}°{tilt}"

    def __repr__(self) -> str:
        """An unfinished scene holds a digest of this text. With no tilt it is 0.2.0's, so that those scenes go on."""
        shown = (f"{name}={value!r}" for name, value in vars(self).items() if value or name != "tilt_deg")
        return f"Place({', '.join(shown)})"


@dataclass(frozen=True)
class Shot:
    focus: str
    place: Place
    exposure_us: float
    gain_db: float


def shots_of(sweep: Sweep, focuses: Sequence[Focus], arrangement: int) -> list[Shot]:
    """An arrangement's shots, grouped by focus setting, then by height, then by place.

    Every other arrangement takes the focus settings backwards, which saves one turn of the ring.
    With ``views``, each arrangement gets its own share of the grid, the same every time.
    """
    levels = [(focus.name, height) for focus in focuses for height in focus.heights_mm]
    places = list(product(sweep.tilts_deg, sweep.yaws_deg, np.add(sweep.centre_mm, sweep.offsets_mm).tolist()))
    settings = list(product(sweep.exposures_us, sweep.gains_db))
    whole = len(levels) * len(places) * len(settings)
    views = sweep.views or whole
    if views > whole:
        raise WoodenCubeError(f"The sweep has only {whole} different views, not {views}; ask for fewer, or widen it.")
    rng, shots = np.random.default_rng(arrangement), []
    shares = np.bincount(np.resize(rng.permutation(len(levels)), views), minlength=len(levels))
    for (name, height), share in zip(levels, shares, strict=True):
        # No place is taken twice until every place has been taken once.
        order, first_setting = rng.permutation(len(places)), rng.integers(len(settings), size=len(places))
        rounds = (divmod(number, len(places)) for number in range(share))
        for place, setting in sorted((order[at], (first_setting[at] + turn) % len(settings)) for turn, at in rounds):
            tilt, yaw, (x, y) = places[place]
            shots.append(Shot(name, Place(*map(float, (height, x, y, yaw, tilt))), *map(float, settings[setting])))
    names = [focus.name for focus in focuses][:: 1 if arrangement % 2 else -1]
    return sorted(shots, key=lambda shot: names.index(shot.focus))
