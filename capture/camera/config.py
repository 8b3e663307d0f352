"""The [camera] table of cell.toml."""

from ipaddress import IPv4Address
from pathlib import Path
from typing import Literal, Self

from pydantic import BaseModel, Field, model_validator


class CameraConfig(BaseModel, frozen=True, extra="forbid"):
    driver: Literal["harvester", "aravis"] = Field(
        default="harvester",
        description='"harvester" uses the vendor\'s GenTL producer; "aravis" needs no vendor software.',
    )
    serial: str | None = Field(default=None, description="The serial number, in quotes. Needed with several cameras.")
    producer: Path | None = Field(
        default=None,
        description="For harvester: the vendor's .cti file. By default it is looked for where MVS installs it.",
    )
    address: IPv4Address | None = Field(
        default=None, description="For aravis: the address of a GigE camera. Without it, only USB is searched."
    )
    pixel_format: str | None = Field(
        default=None, description='What the camera sends, such as "BayerRG8". By default, 8-bit Bayer if it has that.'
    )

    @model_validator(mode="after")
    def _keys_suit_the_driver(self) -> Self:
        key, owner = ("address", "aravis") if self.driver == "harvester" else ("producer", "harvester")
        if getattr(self, key) is not None:
            raise ValueError(f'{key} is only for driver = "{owner}"')
        return self
