"""Class counts, sizes and angles of a dataset, and its catalogue as a table."""

import io
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import shapely
from matplotlib.ticker import LogFormatter

from woodencube.dataset.classes.catalogue import PartClass
from woodencube.dataset.classes.symmetry import ROUND
from woodencube.dataset.files import write_atomic
from woodencube.dataset.plots.charts import chart, shortened
from woodencube.dataset.table import BoxTable
from woodencube.geometry.boxes import quad_to_box

HEADINGS = (
    "class",
    "objects",
    "images",
    "difficult",
    "long px",
    "short px",
    "least px",
    "most px",
    "aspect",
    "upright %",
)
CATALOGUE_HEADINGS = ("class", "parts", "outline", "long mm", "short mm", "height mm", "symmetry", "alike %")
_UPRIGHT_DEG = 1
_RECTANGULAR = 0.97  # the share of its least rectangle that a rectangle fills, with its corners a little rounded
_SQUARE_SYMMETRY = 4
_MOST_BARS = 60


def class_rows(table: BoxTable) -> list[list[str]]:
    """A row under ``HEADINGS`` for each class, and one for all. Sides and aspect are medians."""
    boxes = quad_to_box(table.quads)
    upright = np.abs((np.degrees(boxes[:, 4]) + 45) % 90 - 45) <= _UPRIGHT_DEG
    rows = []
    for kind, name in enumerate([*table.names, "all"]):
        chosen = (table.kind == kind) | (kind == len(table.names))
        long, short = boxes[chosen, 2:4].T
        counts = (chosen.sum(), len(np.unique(table.image[chosen])), table.difficult[chosen].sum())
        sides = (np.median(long), np.median(short), long.min(), long.max())
        aspect, share = np.median(long / np.maximum(short, 1e-3)), 100 * upright[chosen].mean()
        rows.append([name, *map(str, counts), *(f"{side:.1f}" for side in sides), f"{aspect:.2f}", f"{share:.0f}"])
    return rows


def catalogue_rows(classes: Iterable[PartClass]) -> list[list[str]]:
    """A row under ``CATALOGUE_HEADINGS`` for each class."""
    rows = []
    for each in classes:
        symmetry = {ROUND: "any turn", 1: "none"}.get(each.symmetry) or f"{360 / each.symmetry:.0f}°"
        sizes = (f"{side_mm:.1f}" for side_mm in each.size_mm)
        rows.append(
            [each.name, str(each.parts), _outline_name(each), *sizes, symmetry, f"{100 * each.alike_share:.0f}"]
        )
    return rows


def _outline_name(part_class: PartClass) -> str:
    if part_class.outline_symmetry == ROUND:
        return "round"
    if shapely.Polygon(part_class.outline_mm).area < _RECTANGULAR * part_class.size_mm[:2].prod():
        return f"{len(part_class.outline_mm)} sides"
    return "square" if part_class.outline_symmetry == _SQUARE_SYMMETRY else "rectangle"


def write_plots(table: BoxTable, path: Path) -> None:
    """Objects and images for each class (the WoodenCube paper's Figure 4), sizes and angles."""
    boxes, objects = quad_to_box(table.quads), np.bincount(table.kind)
    images = np.bincount(np.unique(table.image * len(objects) + table.kind) % len(objects))
    kinds = np.argsort(-objects, kind="stable")[:_MOST_BARS][::-1]
    with chart(13, max(6, 0.3 * len(kinds))) as figure:
        axes = figure.subplot_mosaic("cs;ca")
        places = np.arange(len(kinds))
        for shift, counts, label in ((0.2, objects, "objects"), (-0.2, images, "images")):
            axes["c"].bar_label(axes["c"].barh(places + shift, counts[kinds], 0.4, label=label), padding=2, fontsize=8)
        axes["c"].set_yticks(places, [shortened(table.names[kind]) for kind in kinds])
        axes["c"].set_title("Classes" if len(kinds) == len(objects) else f"The {len(kinds)} commonest classes")
        axes["c"].legend(loc="upper center", bbox_to_anchor=(0.5, -0.04), ncols=2, frameon=False)

        sides = np.maximum(boxes[:, 2:4], 1)
        bins = np.geomspace(sides.min() / 1.1, sides.max() * 1.1, 60).tolist()
        for column, label in enumerate(("long side", "short side")):
            axes["s"].hist(sides[:, column], bins, label=label, alpha=0.6)
        axes["s"].set(title="Sizes", xlabel="Pixels", ylabel="Objects", xscale="log")
        axes["s"].xaxis.set_major_formatter(LogFormatter())
        axes["s"].xaxis.set_minor_formatter(LogFormatter(minor_thresholds=(2, 0.5)))
        axes["s"].legend(frameon=False)
        axes["a"].hist(np.degrees(boxes[:, 4]), 36, range=(-90, 90))
        axes["a"].set(title="Angles", xlabel="Long side, in degrees from +x towards +y", ylabel="Objects")
        axes["a"].set_xticks(range(-90, 91, 30))
        buffer = io.BytesIO()
        figure.savefig(buffer, format=path.suffix[1:].lower(), dpi=100)
    write_atomic(path, buffer.getvalue())
