"""Markers and calibration targets as pages to print at true size. A page is in millimetres, with y running down."""

import io
from collections.abc import Iterable
from itertools import product

import cv2
import numpy as np
from matplotlib.axes import Axes
from matplotlib.backends.backend_pdf import PdfPages
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.patches import PathPatch, Rectangle
from matplotlib.path import Path as Outline
from matplotlib.transforms import Affine2D

from woodencube.capture.calibration.target import Target, marker_dictionary
from woodencube.geometry.arrays import Floats
from woodencube.geometry.errors import WoodenCubeError

PAPERS_MM = {"a4": (210.0, 297.0), "letter": (215.9, 279.4)}
_MM_PER_INCH = 25.4
_MARGIN_MM = 8  # which few printers reach into
_FOOT_MM = 30  # for the ruler and the caption, with white between them and the pattern
_RULER_MM = 150
_QUIET_SHARE = 0.25  # of a marker's side: the white round it, which stays on when it is cut out
_LEAST_MARKER_MM = 8  # a smaller one's number and cutting lines would touch it


def marker_pages(dictionary: str, marker_mm: float, count: int | None, paper: str) -> list[Figure]:
    """The first markers of a dictionary, to be cut apart. By default as many as fill one page."""
    markers, room_mm, cell_mm = _known_markers(dictionary), _room_mm(paper), marker_mm * (1 + 2 * _QUIET_SHARE)
    columns, rows = (int(side // cell_mm) for side in room_mm)
    if not columns or marker_mm < _LEAST_MARKER_MM:
        most_mm = int(room_mm[0] / (1 + 2 * _QUIET_SHARE))
        raise WoodenCubeError(f"Markers on this paper can be {_LEAST_MARKER_MM} to {most_mm} mm, not {marker_mm:g}.")
    if (count := count or min(columns * rows, len(markers.bytesList))) > len(markers.bytesList):
        raise WoodenCubeError(f"{dictionary} has only {len(markers.bytesList)} markers.")
    pages = []
    for first in range(0, count, columns * rows):
        caption = f"--markers {dictionary} --marker-mm {marker_mm:g}    Cut along the grey lines. Use each number once."
        figure, axes = _page(paper, caption)
        left_mm, top_mm = _MARGIN_MM + (room_mm - np.array([columns, rows]) * cell_mm) / 2
        for number, (row, column) in zip(range(first, count), product(range(rows), range(columns)), strict=False):
            x, y, quiet_mm = left_mm + column * cell_mm, top_mm + row * cell_mm, _QUIET_SHARE * marker_mm
            _fill(axes, _marker(markers, number, x + quiet_mm, y + quiet_mm, marker_mm), Affine2D())
            axes.add_patch(Rectangle((x, y), cell_mm, cell_mm, fill=False, edgecolor="0.75", linewidth=0.3))
            axes.text(x + quiet_mm / 8, y + quiet_mm / 8, str(number), size=min(quiet_mm, 7), color="0.55", va="top")
        pages.append(figure)
    return pages


def target_page(target: Target, paper: str) -> Figure:
    """The target in the middle of the page, turned by a quarter if it is wider than it is high."""
    half_mm = target.points_mm.max(axis=0)[:2] + (2 * target.radius_mm if target.circles else target.square_mm)
    room_mm = _room_mm(paper)
    if (share := float((room_mm / np.sort(2 * half_mm)).min())) < 1:
        raise WoodenCubeError(
            f"This target is {2 * half_mm[0]:.0f} x {2 * half_mm[1]:.0f} mm, and the page has room for "
            f"{room_mm[0]:.0f} x {room_mm[1]:.0f}. Give --square-mm {np.floor(10 * share * target.square_mm) / 10:g} "
            "or less, or fewer rows and columns."
        )
    figure, axes = _page(paper, " ".join(target.flags))
    page_T_target = Affine2D().rotate_deg(90 * (half_mm[0] > half_mm[1])).translate(*(_MARGIN_MM + room_mm / 2))
    if target.circles:
        outlines = [Outline.circle((x, y), target.radius_mm) for x, y, _ in target.points_mm]
    else:
        page_T_target = Affine2D(page_T_target.get_matrix() @ Affine2D().translate(*-half_mm).get_matrix())
        cells = product(range(target.columns + 1), range(target.rows + 1))
        side_mm = target.square_mm
        outlines = [_square(x * side_mm, y * side_mm, side_mm) for x, y in cells if (x + y) % 2 == 0]
        if target.marker_mm:
            board = target.charuco()
            for number, corners in zip(board.getIds(), board.getObjPoints(), strict=True):
                x, y, _ = np.reshape(corners, (4, 3))[0]
                outlines += _marker(board.getDictionary(), int(number), x, y, target.marker_mm)
    _fill(axes, outlines, page_T_target)
    return figure


def as_pdf(pages: Iterable[Figure]) -> bytes:
    """The same pages always give the same bytes."""
    content = io.BytesIO()
    with PdfPages(content, metadata={"CreationDate": None}) as pdf:
        for page in pages:
            pdf.savefig(page, bbox_inches=page.bbox_inches)  # A user's matplotlibrc may ask for a cropped page.
    return content.getvalue()


def _known_markers(name: str) -> cv2.aruco.Dictionary:
    try:
        return marker_dictionary(name)
    except ValueError as error:
        raise WoodenCubeError(str(error)) from error


def _room_mm(paper: str) -> Floats:
    width_mm, height_mm = PAPERS_MM[paper]
    return np.array([width_mm - 2 * _MARGIN_MM, height_mm - _MARGIN_MM - _FOOT_MM])


def _page(paper: str, caption: str) -> tuple[Figure, Axes]:
    width_mm, height_mm = PAPERS_MM[paper]
    figure = Figure(figsize=(width_mm / _MM_PER_INCH, height_mm / _MM_PER_INCH), facecolor="white")
    axes = figure.add_axes((0, 0, 1, 1), xlim=(0, width_mm), ylim=(height_mm, 0))
    axes.set_axis_off()
    left, y = (width_mm - _RULER_MM) / 2, height_mm - _MARGIN_MM - 11
    ticks = [[(left + mm, y), (left + mm, y - 1.2 - (mm % 5 == 0) - (mm % 10 == 0))] for mm in range(_RULER_MM + 1)]
    axes.add_collection(LineCollection([*ticks, [(left, y), (left + _RULER_MM, y)]], colors="black", linewidths=0.35))
    for mm in range(0, _RULER_MM + 1, 10):
        axes.text(left + mm, y + 3, str(mm), size=6, ha="center", color="black")
    advice = f'Print at 100 % ("actual size"), not "fit to page". The ruler must then measure {_RULER_MM} mm.'
    for line, text in enumerate((advice, caption)):
        axes.text(width_mm / 2, y + 7 + 3.5 * line, text, size=7, ha="center", color="black")
    return figure, axes


def _square(x: float, y: float, side: float) -> Outline:
    return Outline.unit_rectangle().transformed(Affine2D().scale(side).translate(x, y))


def _marker(markers: cv2.aruco.Dictionary, number: int, x: float, y: float, side_mm: float) -> list[Outline]:
    bits = markers.generateImageMarker(number, markers.markerSize + 2)
    step = side_mm / len(bits)
    return [_square(x + column * step, y + row * step, step) for row, column in np.argwhere(bits == 0)]


def _fill(axes: Axes, outlines: list[Outline], placing: Affine2D) -> None:
    """As one path with no stroke, so that nothing grows and no seams show between its squares."""
    path = Outline.make_compound_path(*outlines).transformed(placing)
    axes.add_artist(PathPatch(path, facecolor="black", edgecolor="none", snap=False))
