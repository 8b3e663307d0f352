"""labelme JSON, one file an image, and X-AnyLabeling's, which adds turned boxes to it."""

import base64
import math
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from woodencube.dataset.exchange.formats.bundles import Bundle, Page
from woodencube.dataset.exchange.formats.documents import Json, has_keys, json_pieces, load_json
from woodencube.dataset.exchange.formats.outlines import as_rectangle, corners_of, turned_box
from woodencube.dataset.exchange.formats.sheets import Classes, Mark, Sheet, difficulty_of, pairs, size_of
from woodencube.dataset.labels import LabelColumns
from woodencube.geometry.arrays import Floats
from woodencube.geometry.errors import WoodenCubeError


def recognise(text: str) -> bool:
    return has_keys(text, "shapes")


def recognise_anylabeling(text: str) -> bool:
    return has_keys(text, "shapes", "(direction|kie_linking)")


def read(path: Path, _: Classes) -> list[Sheet]:
    data = load_json(path)
    if not isinstance(data, dict) or not isinstance(data.get("shapes"), list):
        raise WoodenCubeError(f"{path}: no list of 'shapes', so not a labelme file")
    sheet = Sheet(path, [str(data.get("imagePath") or "")])
    with sheet.reading("size"):
        sheet.size = size_of(data.get("imageWidth"), data.get("imageHeight"))
    if data.get("imageData"):
        sheet.embedded = lambda: _embedded(path)
    groups: dict[tuple[str, str], int] = {}
    for index, shape in enumerate(data["shapes"], start=1):
        with sheet.reading(place := f"shape {index}"):
            if shape["label"] == "__ignore__":
                sheet.left_out.append(f"{sheet.title}, {place}: left out, as no label holds a region to ignore")
            if shape["label"] in ("__ignore__", "_background_"):
                continue
            kind = (shape.get("shape_type") or "polygon").strip().lower()
            if (points := _outline(kind, pairs(shape["points"]))) is None:
                sheet.leave_out(place, kind)
                continue
            difficult = difficulty_of(shape.get("difficult") or (shape.get("flags") or {}).get("difficult"))
            difficulty = difficult and difficulty_of(shape.get("difficulty") or difficult)
            sheet.add(place, shape["label"], points, difficulty, shape.get("score"))
            if shape.get("group_id") is not None:
                _join(
                    sheet.marks, groups.setdefault((sheet.marks[-1].name, str(shape["group_id"])), len(sheet.marks) - 1)
                )
    return [sheet]


def write(bundle: Bundle, *, anylabeling: bool = False) -> None:
    bundle.add_images("")
    for page, labels in bundle.labelled():
        bundle.files[f"{page.stem}.json"] = _pieces(bundle, page, labels, anylabeling)


def _pieces(bundle: Bundle, page: Page, labels: LabelColumns, anylabeling: bool) -> Iterator[str]:
    width, height = page.size or (None, None)
    yield from json_pieces(
        {
            "version": "2.4.0" if anylabeling else "5.5.0",
            "flags": {},
            "shapes": (_shape(bundle, *row, anylabeling) for row in labels.clockwise().rows()),
            "imagePath": page.name,
            "imageData": None,
            "imageHeight": height,
            "imageWidth": width,
        }
    )


def write_anylabeling(bundle: Bundle) -> None:
    write(bundle, anylabeling=True)
    sized = ((labels.quads, page.size) for page, labels in bundle.labelled() if page.size)
    if beyond := sum(((quads < 0) | (quads > size)).any(axis=(1, 2)).sum() for quads, size in sized):
        bundle.notes.append(
            f"Labels that reach beyond their image: {beyond}. X-AnyLabeling shows them, but its own exports may skip "
            "them; cube-dataset convert keeps them"
        )


def _join(marks: list[Mark], first: int) -> None:
    """The last mark is a further piece of an earlier one, unless it is the first of its group."""
    if first < len(marks) - 1:
        piece, whole = marks.pop(), marks[first]
        points = np.concatenate([whole.points, piece.points])
        marks[first] = replace(whole, points=points, difficulty=max(whole.difficulty, piece.difficulty))


def _embedded(path: Path) -> bytes:
    try:
        return base64.b64decode(load_json(path)["imageData"])
    except (ValueError, TypeError) as error:
        raise WoodenCubeError(f"{path}: imageData is damaged; put the image beside the file") from error


def _outline(kind: str, points: Floats) -> Floats | None:
    if kind == "circle":
        (x, y), radius = points[0], math.dist(points[0], points[1])
        return turned_box(x - radius, y - radius, x + radius, y + radius)
    if kind == "rectangle" and len(points) == 2:
        return turned_box(*points.ravel())
    return points if kind in ("polygon", "rectangle", "rotation", "oriented_rectangle", "quadrilateral") else None


def _shape(bundle: Bundle, corners: list[float], name: str, difficulty: int, anylabeling: bool) -> Json:
    points = list(zip(corners[::2], corners[1::2], strict=True))
    shape: Json = {"label": name, "points": points, "group_id": None, "description": "", "shape_type": "polygon"}
    if not anylabeling:
        shape |= {"flags": {"difficult": True} if difficulty else {}}
    else:  # its own oriented exports skip polygons
        if (box := as_rectangle(corners)) is None:
            shape["points"] = corners_of(box := bundle.rectangle(corners)).tolist()
        shape |= {"flags": {}, "attributes": {}, "kie_linking": [], "difficult": bool(difficulty)}
        shape |= {"shape_type": "rotation", "direction": box[4] % math.tau}
    # Both tools have only a tick box, and both keep keys that they do not know.
    return shape | ({"difficulty": difficulty} if difficulty > 1 else {})
