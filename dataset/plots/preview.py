"""Pictures of a dataset's labels."""

import heapq
import textwrap
from collections.abc import Iterable
from pathlib import Path

import cv2
import numpy as np

from woodencube.dataset.images import read_image, write_image
from woodencube.dataset.labels import DOUBTED, Label
from woodencube.dataset.records import UnfittedPlace
from woodencube.dataset.scenes.unfitted import waiting_places
from woodencube.dataset.store import Dataset
from woodencube.geometry.arrays import Floats, Rgb
from woodencube.geometry.boxes import directions, envelope, xyxy_to_quad
from woodencube.geometry.raster import Raster, crop

_SURE, _DOUBTED, _PROMPT = (40, 235, 90), (255, 70, 60), (90, 170, 255)
INK, _FAINT_INK, PAPER = (240, 240, 240), (175, 178, 185), (28, 29, 33)
_FONT = cv2.FontFace("sans")
_CIRCLE = directions(np.linspace(0, 2 * np.pi, 48, endpoint=False))
_PREVIEW_PX = (1200, 4096)  # least and greatest long side
_TILE_PX, _CAPTION_PX, _GAP_PX, _COLUMNS, _MOST_TILES = 260, 92, 10, 6, 48


def write_preview(dataset: Dataset, image_path: Path) -> None:
    """Draw an image's labels into ``preview/``, if it has been labelled."""
    labels = dataset.labels(image_path.stem)
    if labels is not None:
        picture = draw_labels(read_image(image_path), labels, waiting_places(dataset, image_path.stem))
        write_image(dataset.root / "preview" / f"{image_path.stem}.jpg", picture)


def draw_labels(image: Rgb, labels: Iterable[Label], unfitted: Iterable[UnfittedPlace] = ()) -> Rgb:
    """A copy of the image at a size fit to look at: sure labels in green, doubted ones and unfitted places in red."""
    height, width = image.shape[:2]
    canvas = _scaled(crop(image, np.array([0, 0, width, height])), int(np.clip(max(width, height), *_PREVIEW_PX)))
    for label in labels:
        size = float(label.box[3] / canvas.cell_px[0])
        _outline(canvas, label.quad, _colour(label), 1 if size < 60 else 2)
        if size >= 60:
            text_px = int(np.clip(size / 9, 12, 30))
            x, y = label.quad.mean(axis=0) / canvas.cell_px
            _tag(canvas.values, label.name[:30], int(x), int(y), text_px, _colour(label))
    for place in unfitted:
        centre_px = np.array([place.x_px, place.y_px])
        _outline(canvas, centre_px + place.radius_px * _CIRCLE, _DOUBTED, 3)
        x, y = centre_px / canvas.cell_px
        _tag(canvas.values, "not fitted", int(x), int(y), 16, _DOUBTED)
    return canvas.values


def write_contact_sheet(dataset: Dataset, image_paths: Iterable[Path]) -> Path | None:
    """Write the most doubted labels of these images to one picture, worst first. None if there are no labels."""
    every = ((path, label) for path in image_paths for label in dataset.labels(path.stem) or ())
    worst = heapq.nlargest(_MOST_TILES, every, key=lambda entry: entry[1].doubt)
    if not worst:
        return None
    step_x, step_y, top = _TILE_PX + _GAP_PX, _TILE_PX + _CAPTION_PX, 50
    sheet = np.full((top + -(-len(worst) // _COLUMNS) * step_y, _GAP_PX + _COLUMNS * step_x, 3), PAPER, np.uint8)
    title = f"The {len(worst)} most doubted labels, worst first.   Red: check it.   Green: sure.   Blue: the prompt."
    draw_text(sheet, title, _GAP_PX, 32, 20, INK)
    for path in {path for path, _ in worst}:
        image = read_image(path)
        for place, (source, label) in enumerate(worst):
            if source == path:
                x, y = _GAP_PX + place % _COLUMNS * step_x, top + place // _COLUMNS * step_y
                _draw_tile(sheet[y : y + step_y, x : x + _TILE_PX], image, label, path.stem)
    target = dataset.root / "contact-sheet.png"
    write_image(target, sheet)
    return target


def _draw_tile(tile: Rgb, image: Rgb, label: Label, stem: str) -> None:
    prompt = None if label.prompt is None else xyxy_to_quad(label.prompt)
    xyxy = envelope(label.quad if prompt is None else np.concatenate([label.quad, prompt]))
    centre, half = (xyxy[:2] + xyxy[2:]) / 2, 0.6 * (xyxy[2:] - xyxy[:2]).max()
    canvas = _scaled(crop(image, np.concatenate([centre - half, centre + half])), _TILE_PX)
    if prompt is not None:
        _outline(canvas, prompt, _PROMPT, 1)
    _outline(canvas, label.quad, _colour(label), 2)
    height, width = canvas.values.shape[:2]
    tile[:height, :width] = canvas.values
    caption = np.ascontiguousarray(tile[_TILE_PX:])
    draw_text(caption, f"{label.doubt:.2f}  {label.name}", 0, 18, 15, _colour(label))
    draw_text(caption, stem, 0, 35, 13, INK)
    for row, line in enumerate(textwrap.wrap("; ".join(label.reasons), 42, max_lines=3, placeholder=" ...")):
        draw_text(caption, line, 0, 52 + 15 * row, 12, _FAINT_INK)
    tile[_TILE_PX:] = caption


def _colour(label: Label) -> tuple[int, int, int]:
    return _DOUBTED if label.doubt >= DOUBTED else _SURE


def _scaled(raster: Raster, long_side: int) -> Raster:
    scale = long_side / max(raster.values.shape[:2])
    width, height = (max(round(count * scale), 1) for count in raster.values.shape[1::-1])
    interpolation = cv2.INTER_AREA if scale < 1 else cv2.INTER_CUBIC
    return Raster(cv2.resize(raster.values, (width, height), interpolation=interpolation), raster.xyxy_px)


def _outline(canvas: Raster, quad: Floats, colour: tuple[int, int, int], thickness: int) -> None:
    cv2.polylines(canvas.values, [canvas.drawing_points(quad)], True, colour, thickness, cv2.LINE_AA, shift=4)


def draw_text(canvas: Rgb, text: str, x: int, y: int, size_px: int, colour: tuple[int, int, int]) -> None:
    cv2.putText(canvas, text, (x, y), colour, _FONT, size_px)


def _tag(canvas: Rgb, text: str, x: int, y: int, size_px: int, colour: tuple[int, int, int]) -> None:
    """Text on a dark plate, centred on a point."""
    half = cv2.getTextSize((0, 0), text, (0, 0), _FONT, size_px)[2] // 2
    cv2.rectangle(canvas, (x - half - 4, y - size_px + 2), (x + half + 4, y + size_px // 2), PAPER, cv2.FILLED)
    draw_text(canvas, text, x - half, y + 2, size_px, colour)
