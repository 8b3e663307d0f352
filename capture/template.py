"""The commented cell.toml that ``cube-capture init`` writes. Its comments are the config's own descriptions."""

import json
import textwrap
from pathlib import Path

from pydantic import AliasChoices, BaseModel

from woodencube.capture.arm import ArmConfig
from woodencube.capture.arm.safety import Limits
from woodencube.capture.calibration import Target
from woodencube.capture.camera import CameraConfig
from woodencube.capture.cell import Calibrating, Rig
from woodencube.capture.pick_config import Gripper, Picking
from woodencube.capture.recording.sweep import Focus, Sweep
from woodencube.dataset.files import write_atomic
from woodencube.geometry.errors import WoodenCubeError

_HEAD = """\
# One workcell, for cube-capture and cube-pick. Lengths are in millimetres, and in the base frame by default.
# Fill in the keys marked REQUIRED, and measure [limits] and [rig] on your own cell: the values here are examples.
# The checks that use them do not replace the cell's own guarding.
"""

# Each table, with the values that stand in the file in place of a default.
_TABLES: tuple[tuple[str, type[BaseModel], dict[str, object]], ...] = (
    ("[camera]", CameraConfig, {}),
    ("[arm]", ArmConfig, {}),
    ("[limits]", Limits, {}),
    ("[rig]", Rig, {"camera": {"X": 60, "Y": 0, "Z": 85, "A": 90, "B": 0, "C": 0}}),
    ("[target]", Target, {"columns": 11, "rows": 8, "square_mm": 15}),
    ("[calibrate]", Calibrating, {}),
    (
        "[sweep]",
        Sweep,
        {"centre_mm": (520, 0), "exposures_us": (4000, 8000), "gains_db": (0, 3), "tallest_part_mm": 50},
    ),
    (
        "# Repeat this table for each setting of the focus ring.\n[[focus]]",
        Focus,
        {"name": "middle", "heights_mm": (580, 620), "calibration": "calibration.json"},
    ),
    ("[gripper]", Gripper, {}),
    ("[pick]", Picking, {}),
)


def cell_template() -> str:
    lines = [_HEAD]
    for title, model, examples in _TABLES:
        lines.append(title)
        for name, field in model.model_fields.items():
            key = str(field.validation_alias.choices[0]) if isinstance(field.validation_alias, AliasChoices) else name
            lines += textwrap.wrap(field.description or "", 118, initial_indent="# ", subsequent_indent="# ")
            if key in examples or not (field.is_required() or field.default is None):
                lines.append(f"{key} = {_toml(examples.get(key, field.default))}")
            else:
                lines.append(f"# {key} ={'    # REQUIRED' if field.is_required() else ''}")
        lines.append("")
    return "\n".join(lines)


def write_template(path: Path) -> None:
    if path.exists():
        raise WoodenCubeError(f"{path} exists, and was left as it is. Name another file, or move it away.")
    write_atomic(path, cell_template())


def _toml(value: object) -> str:
    if isinstance(value, dict):
        return "{ " + ", ".join(f"{key} = {each}" for key, each in value.items()) + " }"
    return json.dumps(value, default=str)
