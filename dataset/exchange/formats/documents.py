"""JSON and XML documents, with errors that name the file and the line."""

import json
import re
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element, ParseError, SubElement, indent, tostring

from defusedxml import DefusedXmlException
from defusedxml.ElementTree import fromstring

from woodencube.dataset.files import read_text
from woodencube.geometry.errors import WoodenCubeError


def load_json(path: Path) -> Any:
    try:
        return json.loads(read_text(path))
    except json.JSONDecodeError as error:
        raise WoodenCubeError(f"{path}, line {error.lineno}: not valid JSON ({error.msg})") from error
    except (RecursionError, ValueError) as error:
        raise WoodenCubeError(f"{path}: not valid JSON ({error})") from error


def has_keys(text: str, *keys: str) -> bool:
    """Whether JSON text, whole or damaged, has all these keys somewhere."""
    return all(re.search(rf'"{key}"\s*:', text) for key in keys)


def json_text(data: Any) -> str:
    """In ASCII, as some tools open JSON in the system's encoding."""
    return json.dumps(data, indent=1) + "\n"


def load_xml(path: Path, root_tag: str) -> Element:
    try:
        root: Element = fromstring(path.read_bytes())
    except DefusedXmlException as error:
        raise WoodenCubeError(f"{path}: XML that declares entities is not read; remove its DOCTYPE") from error
    except ParseError as error:
        raise WoodenCubeError(f"{path}, line {error.position[0]}: not valid XML, or not UTF-8 ({error})") from error
    except (ValueError, LookupError) as error:
        raise WoodenCubeError(f"{path}: the text is not UTF-8; save it again with that encoding") from error
    if root.tag != root_tag:
        raise WoodenCubeError(f"{path}: the outer element is <{root.tag}>, where this format has <{root_tag}>")
    return root


def add_elements(parent: Element, **children: object) -> Element:
    for tag, value in children.items():
        SubElement(parent, tag).text = str(value)
    return parent


def xml_text(root: Element) -> str:
    indent(root)
    return tostring(root, encoding="unicode") + "\n"
