"""The versioned JSON that stands beside a DOTA folder and holds what DOTA cannot."""

import json
from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel, ValidationError

from woodencube.dataset.files import read_text, write_atomic
from woodencube.geometry.errors import WoodenCubeError

FORMAT_VERSION = 1


class Versioned(BaseModel, extra="forbid"):
    """A JSON file that a later release can migrate, and an earlier one refuses."""

    format_version: int = FORMAT_VERSION

    @classmethod
    def load(cls, path: Path) -> Self:
        try:
            return cls.parse(json.loads(read_text(path)), path)
        except ValueError as error:
            raise WoodenCubeError(f"{path}: damaged, or not a woodencube file ({error})") from error

    @classmethod
    def parse(cls, data: Any, path: Path) -> Self:
        """From plain data that was read from ``path``."""
        try:
            if data.get("format_version", 1) > FORMAT_VERSION:
                raise WoodenCubeError(
                    f"{path}: format version {data['format_version']} is from a newer woodencube; "
                    f"this one reads up to {FORMAT_VERSION}, so upgrade it"
                )
            return cls.model_validate(data)
        except ValidationError as error:
            fault = error.errors()[0]
            raise WoodenCubeError(f"{path}: {'.'.join(map(str, fault['loc']))}: {fault['msg']}") from error
        except (AttributeError, TypeError) as error:
            raise WoodenCubeError(f"{path}: damaged, or not a woodencube file ({error})") from error

    def save(self, path: Path) -> None:
        write_atomic(path, self.model_dump_json(indent=1, exclude_none=True) + "\n")


class LabelRecord(BaseModel, extra="forbid"):
    """What is known of the label that stands in ``labelTxt`` as ``line``."""

    line: str
    doubt: float
    reasons: tuple[str, ...]
    shape: str | None = None
    prompt: tuple[float, ...] | None = None
    cube: int | None = None


class Origin(BaseModel, extra="forbid"):
    """What made an image's labels. ``inputs`` is a digest of all that they depend on."""

    method: str
    model: str
    shape: str
    inputs: str


class ImageRecord(Versioned):
    """``meta/<stem>.json``. Digests are SHA-256."""

    image: str
    size: tuple[int, int] | None = None
    """Width and height as a label file gave them, for labels that came without their image."""
    image_digest: str | None = None
    source_digest: str | None = None
    """Of the folder that the image came from, to tell a changed image from another of the same name."""
    origin: Origin | None = None
    labels: list[LabelRecord] = []
    labels_digest: str | None = None
    """Of the label file as the machine wrote it. Any other text is a person's."""
    replaced_digest: str | None = None
    """Of the machine's earlier label file, while that is being replaced."""
    accepted: list[str] | None = None
    """The lines that a person has accepted."""
    reviewed_digest: str | None = None
    """Of the label file when a person accepted the image as a whole."""
