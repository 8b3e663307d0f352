"""The person at the cell, as a recording sees them, and what they are asked to do."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Protocol, TypeVar

from woodencube.geometry.errors import WoodenCubeError

T = TypeVar("T")


class Declined(WoodenCubeError):
    """The operator did not allow motion."""


@dataclass(frozen=True)
class Arrange:
    scene: str
    clearance_mm: float | None = field(default=None, compare=False)

    def __str__(self) -> str:
        task = f"Lay out a new arrangement of parts for {self.scene}."
        if self.clearance_mm is None:
            return task
        return f"{task} Every part and stack must be lower than {self.clearance_mm:g} mm, the arm's clearance."


@dataclass(frozen=True)
class Refocus:
    """The arm stays parked, so a page is put as far from the lens as the parts will be."""

    name: str
    distance_mm: float
    calibrated: bool

    def __str__(self) -> str:
        page = f"a printed page {self.distance_mm:.0f} mm in front of the lens"
        if self.calibrated:
            return (
                f'The focus ring must stand at its mark "{self.name}": the calibration holds only there. '
                f"To check, hold {page}. Touch no part, and leave nothing in the cell."
            )
        return f'Focus on {page}, lock the ring, and mark this setting "{self.name}". Leave nothing in the cell.'


@dataclass(frozen=True)
class PlaceTarget:
    where: str

    def __str__(self) -> str:
        return f"Clear the table of parts, and {self.where}."


Task = Arrange | Refocus | PlaceTarget


class Operator(Protocol):
    def allow_motion(self, what: str) -> None:
        """Return only if the operator allows it now. Otherwise raise :class:`Declined`."""

    def do(self, task: Task, blur_px: Callable[[], float]) -> None:
        """Return when the task is done. The arm is parked. ``blur_px`` measures a new frame."""

    def cubes_unmoved(self, scene: str) -> bool:
        """Whether the parts still stand as in a scene that was left unfinished."""

    def tell(self, text: str) -> None: ...

    def watch(self, items: Sequence[T], title: str) -> Iterator[T]:
        """Yield the items, showing progress."""
