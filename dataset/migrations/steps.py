"""How files of earlier format versions become the newest. Each step takes and returns plain JSON data."""

from collections.abc import Sequence
from typing import Any

from woodencube.dataset.exchange.formats import dota
from woodencube.dataset.labels import Label, exact_corners, without_unnamed_doubt
from woodencube.dataset.reasons import code_of

Data = dict[str, Any]

CORRECTION = "meta/.correction.json"
"""Where version 1 kept a correction that it had begun."""
_UNNAMED_IN_1 = "nobody has named this cube"


def solution_1_to_2(old: Data) -> Data:
    """Equal cubes on a level board become parts on a workplane. A cube's index becomes its id.

    ``looks`` cannot be compared with an appearance, and is dropped. So is ``inputs``, so that a run solves again.
    """
    edge_mm, board_z_mm = old["cube_edge_mm"], old["board_z_mm"]
    outline_mm = [(x * edge_mm / 2, y * edge_mm / 2) for x, y in ((-1, -1), (1, -1), (1, 1), (-1, 1))]
    parts = [
        _without(cube, "z_mm", "looks", "gone", "named_by", "placed_by_person")
        | {"id": index, "outline_mm": outline_mm}
        | {"top_mm": (top_mm := cube["z_mm"] - board_z_mm), "base_mm": top_mm - edge_mm}
        for index, cube in enumerate(old["cubes"])
        if not cube.get("gone")
    ]
    places = {str(part["id"]): place for place, part in enumerate(parts)}
    views = [
        _without(view, "dissents")
        | {"outliers": {places[cube]: each for cube, each in view.get("dissents", {}).items() if cube in places}}
        for view in old["views"]
    ]
    return _without(old, "inputs", "cube_edge_mm", "board_z_mm", "cubes") | {
        "workplane_in_base": dict.fromkeys("XYZABC", 0) | {"Z": board_z_mm},
        "parts": parts,
        "views": views,
    }


def image_record_1_to_2(old: Data, labels: Sequence[Label] = (), digest: str | None = None) -> Data:
    """Version 1 kept every line that it had known. Version 2 describes the label file, which is given here."""
    known, accepted = {entry["line"]: entry for entry in old.get("labels", ())}, set(old.get("accepted", ()))
    entries = [
        label_record_1_to_2(label, known.get(line := line_in_1(label), {})) | {"accepted": line in accepted}
        for label in labels
    ]
    return {key: old[key] for key in ("image", "size", "image_digest", "origin") if key in old} | {
        "labels": entries,
        "edited": digest is not None and digest not in (old.get("labels_digest"), old.get("replaced_digest")),
        "reviewed": digest is not None and digest == old.get("reviewed_digest"),
    }


def label_record_1_to_2(label: Label, old: Data) -> Data:
    """The doubt of a placeholder is not stored in version 2, since the class tells it."""
    doubt, reasons = old.get("doubt", 0), old.get("reasons", ())
    if _UNNAMED_IN_1 in reasons:
        doubt = without_unnamed_doubt(doubt)
    return {
        "corners": exact_corners(label.quad),
        "name": label.name,
        "difficulty": label.difficulty,
        "doubt": doubt,
        "reasons": [code_of(reason) for reason in reasons if reason != _UNNAMED_IN_1],
        "shape": old.get("shape"),
        "prompt": old.get("prompt"),
        "part": old.get("cube"),
    }


def splits_1_to_2(old: Data) -> Data:
    """Version 2 only adds ``origins``. A record without them is still written as version 1."""
    return old


def line_in_1(label: Label) -> str:
    """The line by which version 1 knew a label."""
    return dota.format_labels([label]).rstrip("\n")


def _without(data: Data, *keys: str) -> Data:
    return {key: value for key, value in data.items() if key not in keys}
