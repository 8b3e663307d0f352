"""What a dataset's scenes say about each image: height, exposure, gain and scale."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from woodencube.dataset.folders import stem_key
from woodencube.dataset.scenes.recorded import read_scenes
from woodencube.geometry.arrays import Bools, Floats

_MOST_LEVELS, _BINS = 8, 4  # more values than fit a short table are put into ranges


@dataclass(frozen=True, eq=False)
class Conditions:
    """One value for each image, NaN where it is not recorded."""

    height_mm: Floats
    exposure_us: Floats
    gain_db: Floats
    mm_per_px: Floats
    """At the height of the cubes' top faces, for a camera that looks straight down."""

    @classmethod
    def read(cls, root: Path, stems: list[str]) -> "Conditions":
        places, values = {stem_key(stem): index for index, stem in enumerate(stems)}, np.full((4, len(stems)), np.nan)
        for scene in read_scenes(root / "scenes").values():
            for frame in scene.frames:
                if (place := places.get(frame.key)) is None:
                    continue
                calibration, height_mm = scene.calibration_of(frame), np.nan
                if calibration.board_z_mm is not None:
                    height_mm = calibration.base_T_camera(frame.flange_in_base.pose)[2, 3] - calibration.board_z_mm
                scale = (height_mm - (scene.cube_edge_mm or 0)) / calibration.camera.matrix[0][0]
                values[:, place] = np.array([height_mm, frame.exposure_us, frame.gain_db, scale], dtype=float)
        return cls(*values)

    def groups(self) -> Iterator[tuple[str, str, Bools]]:
        """Each recorded condition's title, and each of its levels or ranges with the images in it."""
        rounded = {
            "Height (mm)": self.height_mm.round(-1),
            "Exposure (ms)": (self.exposure_us / 1000).round(2),
            "Gain (dB)": self.gain_db.round(1),
        }
        for title, values in rounded.items():
            levels = np.unique(values[np.isfinite(values)])
            for part in np.array_split(levels, _BINS) if len(levels) > _MOST_LEVELS else levels[:, None]:
                yield title, f"{part[0]:g}" + (f" to {part[-1]:g}" if len(part) > 1 else ""), np.isin(values, part)
