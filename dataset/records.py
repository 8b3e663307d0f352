"""The versioned JSON that stands beside a DOTA folder and holds what DOTA cannot."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any, ClassVar, Self

from pydantic import BaseModel, ValidationError

from woodencube.dataset.files import read_text, write_atomic
from woodencube.dataset.migrations import Data, image_record_1_to_2
from woodencube.geometry.errors import WoodenCubeError


class Versioned(BaseModel, extra="forbid"):
    """A JSON file that a later release can migrate, and an earlier one refuses."""

    MIGRATIONS: ClassVar[tuple[Callable[[Data], Data], ...]] = ()
    """The steps from version 1 to the newest."""

    format_version: int = 1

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
            version, newest = data.get("format_version", 1), len(cls.MIGRATIONS) + 1
            if version > newest:
                raise WoodenCubeError(
                    f"{path}: format version {version} is from a newer woodencube; "
                    f"this one reads up to {newest}, so upgrade it"
                )
            for migrate in cls.MIGRATIONS[max(version, 1) - 1 :]:
                data = migrate(data)
            return cls.model_validate(data)
        except ValidationError as error:
            fault = error.errors()[0]
            place = ".".join(map(str, fault["loc"]))
            raise WoodenCubeError(": ".join(filter(None, (str(path), place, fault["msg"])))) from error
        except KeyError as error:
            raise WoodenCubeError(f"{path}: {error.args[0]}: Field required") from error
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


class UnfittedPlace(BaseModel, frozen=True, extra="forbid", allow_inf_nan=False):
    """A circle in an image, round something that may be a part and has no label."""

    x_px: float
    y_px: float
    radius_px: float


class ImageRecord(Versioned):
    """``meta/<stem>.json``. Digests are SHA-256."""

    MIGRATIONS = (image_record_1_to_2,)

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
    unfitted: list[UnfittedPlace] | None = None
    withdrawn: list[int] | None = None
    """The parts whose lines were taken out of an edited label file, and not by a person, so that they may return."""

    def save(self, path: Path) -> None:
        self.format_version = 2 if self.unfitted or self.withdrawn else 1
        super().save(path)
