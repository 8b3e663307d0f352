"""The formats by name."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from woodencube.dataset.exchange.formats import (
    coco,
    cvat,
    dota,
    hrsc,
    label_studio,
    labelimg_obb,
    labelme,
    ucas_aod,
    voc,
    yolo,
)
from woodencube.dataset.exchange.formats.bundles import Bundle
from woodencube.dataset.exchange.formats.sheets import Classes, Sheet
from woodencube.geometry.errors import WoodenCubeError


@dataclass(frozen=True)
class Format:
    """Formats with one ``read`` are dialects, and may share a folder."""

    name: str
    suffixes: tuple[str, ...]
    recognise: Callable[[str], bool]
    read: Callable[[Path, Classes], list[Sheet]]
    write: Callable[[Bundle], None] | None = None
    needs_size: bool = False
    holds_splits: bool = False
    many_images: bool = False

    @property
    def is_for_training(self) -> bool:
        """The others that are written are those of editors."""
        return self.name in ("dota", "yolo-obb", "coco")


FORMATS = (
    Format("labelimg-obb", (".txt",), labelimg_obb.recognise, labelimg_obb.read),
    Format("dota", (".txt",), dota.recognise, dota.read, dota.write, holds_splits=True),
    Format("yolo-obb", (".txt",), yolo.recognise_obb, yolo.read, yolo.write, needs_size=True, holds_splits=True),
    Format("yolo", (".txt",), yolo.recognise, yolo.read),
    Format("ucas-aod", (".txt",), ucas_aod.recognise, ucas_aod.read),
    Format("coco", (".json",), coco.recognise, coco.read, coco.write, holds_splits=True, many_images=True),
    Format("coco-detectron2", (".json",), coco.recognise, coco.read_detectron2, many_images=True),
    Format("coco-mvtec", (".json",), coco.recognise, coco.read_mvtec, many_images=True),
    Format("x-anylabeling", (".json",), labelme.recognise_anylabeling, labelme.read, labelme.write_anylabeling),
    Format("labelme", (".json",), labelme.recognise, labelme.read, labelme.write),
    Format(
        "label-studio",
        (".json", ".csv"),
        label_studio.recognise,
        label_studio.read,
        label_studio.write,
        needs_size=True,
        many_images=True,
    ),
    Format("cvat", (".xml",), cvat.recognise, cvat.read, cvat.write, holds_splits=True, many_images=True),
    Format("hrsc", (".xml",), hrsc.recognise, hrsc.read),
    Format("dior-r", (".xml",), voc.recognise_dior, voc.read),
    Format("rolabelimg", (".xml",), voc.recognise_rolabelimg, voc.read, voc.write_rolabelimg),
    Format("voc", (".xml",), voc.recognise, voc.read),
)
"""A file is of the first format that recognises it, so a dialect stands before the format that it extends."""

SUFFIXES = frozenset(suffix for each in FORMATS for suffix in each.suffixes)


def format_named(name: str) -> Format:
    for each in FORMATS:
        if each.name == name.lower().replace("_", "-"):
            return each
    raise WoodenCubeError(f"No format is called {name!r}. There are: {', '.join(each.name for each in FORMATS)}.")


def format_of(path: Path) -> Format | None:
    """The format that a file looks like. A damaged file often still does, and its reader then names the fault."""
    text = path.read_bytes().decode("utf-8-sig", "ignore").replace("\0", "")
    return next((each for each in FORMATS if path.suffix.lower() in each.suffixes and each.recognise(text)), None)
