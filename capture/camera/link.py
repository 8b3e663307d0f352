"""What Harvester and Aravis each provide: a camera's features by name, and its raw frames."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from woodencube.capture.devices import CameraError

Value = bool | int | float | str

BUFFERS = 3
"""With one frame a trigger, more would only use up the 16 MB that Linux gives USB transfers by default."""


@dataclass(frozen=True)
class Frame:
    """A copy of a buffer. ``data`` is empty if the transfer failed, and ``number`` is 0 if the camera gives none."""

    data: bytes = b""
    number: int = 0
    width: int = 0
    height: int = 0
    pixel_format: int = 0
    row_padding: int = 0


class Link(Protocol):
    """Every fault is raised as a CameraError."""

    def has(self, feature: str) -> bool:
        """Whether the feature exists and is available now."""

    def read(self, feature: str) -> Value:
        """The value, in the feature's own type. That of an enumeration is the entry's name."""

    def write(self, feature: str, value: Value) -> None: ...

    def entries(self, feature: str) -> list[str]: ...

    def bounds(self, feature: str) -> tuple[float, float]: ...

    def execute(self, feature: str) -> None: ...

    def start(self) -> None: ...

    def stop(self) -> None:
        """End the stream, if there is one, and drop every frame that was not fetched."""

    def fetch(self, timeout_s: float) -> Frame | None:
        """The oldest frame. It looks at least once, even with no time to wait."""


def pick(serials: Sequence[str], wanted: str | None, searcher: str) -> int:
    """Which of the cameras found to open. It never guesses between several."""
    if not serials:
        raise CameraError(f"{searcher} finds no camera. Check the cable, and that this user may open USB devices.")
    found = ", ".join(f'"{serial}"' for serial in serials)
    if wanted is None:
        if len(serials) > 1:
            raise CameraError(f"{searcher} finds several cameras. Set serial to one of {found}.")
        return 0
    if wanted not in serials:
        raise CameraError(f'{searcher} finds no camera with serial "{wanted}", only {found}.')
    return serials.index(wanted)
