"""``scenes/<name>.json``: the views of one arrangement of objects, with their poses and settings."""

from pathlib import Path

from pydantic import BaseModel, FiniteFloat, PositiveFloat

from woodencube.dataset.folders import list_files
from woodencube.dataset.records import Versioned
from woodencube.geometry.calibration import Calibration
from woodencube.geometry.poses import Xyzabc


class Frame(BaseModel, extra="forbid"):
    """One image. ``calibration`` replaces the scene's, for a view taken at another focus."""

    image: str
    flange_in_base: Xyzabc
    exposure_us: PositiveFloat | None = None
    gain_db: FiniteFloat | None = None
    calibration: Calibration | None = None


class SceneRecord(Versioned, Calibration):
    cube_edge_mm: PositiveFloat | None = None
    frames: list[Frame]

    def calibration_of(self, frame: Frame) -> Calibration:
        return frame.calibration or self


def read_scenes(folder: Path) -> dict[str, SceneRecord]:
    """A folder's scenes by name. A missing folder has none."""
    return {path.stem: SceneRecord.load(path) for path in list_files(folder, {".json"}).files.values()}
