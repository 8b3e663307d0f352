"""A cell's files, as a user would have them."""

import re

from woodencube.capture.calibration import CalibrationFile, Target
from woodencube.capture.calibration.result import Errors
from woodencube.capture.simulation.camera import true_calibration
from woodencube.capture.template import cell_template


def write_cell(path, port=54600, changes=()):
    text = cell_template()
    for key, value in {
        "controller_ip": '"127.0.0.1"',
        "port": port,
        "table_z_mm": 0,
        "settle_s": 0,
        **dict(changes),
    }.items():
        written = key.replace("board_z_mm", "table_z_mm")  # 0.2.0's spelling takes the place of the template's
        text, found = re.subn(rf"(?m)^(# )?{written} =.*$", f"{key} = {value}", text)
        assert found == 1
    path.write_text(text, "utf-8")
    return path


def write_calibration(path, scale, board_z_mm=0):
    CalibrationFile(
        **{**dict(true_calibration(scale)), "board_z_mm": board_z_mm},
        scatter_mm=0,
        errors=Errors(**dict.fromkeys(Errors.model_fields, 0)),
        target=Target(columns=9, rows=6, square_mm=20),
        measured_square_mm=20,
        views=20,
        left_out={},
    ).save(path)
