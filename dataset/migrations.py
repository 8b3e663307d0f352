"""How files of earlier format versions become the newest. Each step takes and returns plain JSON data."""

from typing import Any

Data = dict[str, Any]


def solution_1_to_2(old: Data) -> Data:
    """Equal cubes on a level board become parts on a workplane.

    ``looks`` cannot be compared with an appearance, and is dropped. So is ``inputs``, so that a run solves again.
    """
    edge_mm, board_z_mm = old["cube_edge_mm"], old["board_z_mm"]
    outline_mm = [(x * edge_mm / 2, y * edge_mm / 2) for x, y in ((-1, -1), (1, -1), (1, 1), (-1, 1))]
    parts = [
        _without(cube, "z_mm", "looks")
        | {"outline_mm": outline_mm, "top_mm": (top_mm := cube["z_mm"] - board_z_mm), "base_mm": top_mm - edge_mm}
        for cube in old["cubes"]
    ]
    return _without(old, "inputs", "cube_edge_mm", "board_z_mm", "cubes") | {
        "format_version": 2,
        "workplane_in_base": dict.fromkeys("XYZABC", 0) | {"Z": board_z_mm},
        "parts": parts,
        "views": [_without(view, "dissents") | {"outliers": view.get("dissents", {})} for view in old["views"]],
    }


def correction_1_to_2(old: Data) -> Data:
    """An unfinished correction holds whole solutions."""
    scenes = {name: solution_1_to_2(scene) for name, scene in old["scenes"].items()}
    return _without(old, "cubes") | {"format_version": 2, "scenes": scenes, "renamed": old.get("cubes", 1)}


def image_record_1_to_2(old: Data) -> Data:
    """Version 2 only adds fields. A record that uses none of them is still written as version 1."""
    return old


def _without(data: Data, *keys: str) -> Data:
    return {key: value for key, value in data.items() if key not in keys}
