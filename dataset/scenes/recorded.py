"""``scenes/<name>.json``: the views of one arrangement of objects, with their poses and settings."""

from pathlib import Path
from typing import Literal

from pydantic import BaseModel, FiniteFloat, PositiveFloat

from woodencube.dataset.folders import image_key, list_files
from woodencube.dataset.versioned import Versioned
from woodencube.geometry.calibration import Calibration
from woodencube.geometry.poses import Xyzabc


class Frame(BaseModel, extra="forbid"):
    """One image. ``calibration`` replaces the scene's, for a view taken at another focus."""

    image: str
    flange_in_base: Xyzabc
    exposure_us: PositiveFloat | None = None
    gain_db: FiniteFloat | None = None
    white_balance: tuple[FiniteFloat, FiniteFloat, FiniteFloat] | None = None
    aperture: PositiveFloat | None = None
    focus: str | None = None
    blur_px: FiniteFloat | None = None
    clipped_share: FiniteFloat | None = None
    flags: tuple[Literal["blurred", "clipped"], ...] | None = None
    calibration: Calibration | None = None

    @property
    def key(self) -> str:
        return image_key(self.image)


class Recording(BaseModel, extra="forbid"):
    """How far ``cube-capture run`` has come with a scene. ``sweep`` is a digest of the views that it planned."""

    sweep: str
    finished: bool = False
    simulated: bool = False


class SceneRecord(Versioned, Calibration):
    cube_edge_mm: PositiveFloat | None = None
    recording: Recording | None = None
    frames: list[Frame]

    def calibration_of(self, frame: Frame) -> Calibration:
        return frame.calibration or self


def read_scenes(folder: Path) -> dict[str, SceneRecord]:
    """A folder's scenes by name. A missing folder has none."""
    return {path.stem: SceneRecord.load(path) for path in list_files(folder, {".json"}).files.values()}
