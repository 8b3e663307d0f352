"""HRSC2016 XML: one file an image, each ship a centre, a size and an angle in radians."""

from pathlib import Path

from woodencube.dataset.exchange.formats.documents import load_xml
from woodencube.dataset.exchange.formats.sheets import Classes, Sheet, difficulty_of, number, numbers, size_of
from woodencube.geometry.boxes import box_to_quad
from woodencube.geometry.errors import WoodenCubeError

_FIRST_ID = 100_000_001


def recognise(text: str) -> bool:
    return "<HRSC_Image" in text


def read(path: Path, classes: Classes) -> list[Sheet]:
    root, names = load_xml(path, "HRSC_Image"), classes(path)
    sheet = Sheet(path, [f"{root.findtext('Img_FileName', '')}.{root.findtext('Img_FileFmt', 'bmp')}"])
    sheet.labelled = root.findtext("Annotated", "").strip() != "0" or root.find(".//HRSC_Object") is not None
    with sheet.reading("size"):
        sheet.size = size_of(root.findtext("Img_SizeWidth"), root.findtext("Img_SizeHeight"))
    for index, ship in enumerate(root.iter("HRSC_Object"), start=1):
        with sheet.reading(place := f"object {index}"):
            name = "ship"
            if names:
                kind = int(number(ship.findtext("Class_ID"), "Class_ID"))
                if not 0 <= kind - _FIRST_ID < len(names):
                    raise WoodenCubeError(f"class {kind} has no name: the {len(names)} names start at {_FIRST_ID}")
                name = names[kind - _FIRST_ID]
            box = numbers(ship.findtext, "mbox_cx", "mbox_cy", "mbox_w", "mbox_h", "mbox_ang")
            sheet.add(place, name, box_to_quad(box), difficulty_of(ship.findtext("difficult")))
    if not names:
        sheet.notes.append(f"Every kind of ship gets the class 'ship'; --classes names the ids from {_FIRST_ID} on")
    return [sheet]
