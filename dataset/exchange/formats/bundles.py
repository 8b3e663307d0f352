"""What every writer fills: the files of an export, before any is on the disk."""

from dataclasses import dataclass, field
from pathlib import Path

from woodencube.dataset.exchange.formats.cropping import within_image
from woodencube.dataset.exchange.formats.outlines import Box, as_rectangle, fitted_rectangle
from woodencube.dataset.exchange.formats.sheets import Size
from woodencube.dataset.files import Content
from woodencube.dataset.labels import LabelColumns


@dataclass(frozen=True, slots=True)
class Page:
    """One image of a dataset. ``name`` is its file name, also where ``image`` is not at hand."""

    stem: str
    name: str
    image: Path | None
    size: Size | None
    labels: LabelColumns | None
    split: str | None
    origin: str = ""
    """What made its first labels, in words."""
    reviewed: bool = False
    waiting: bool = False
    """Whether a part may be missing in it, which another tool would learn as background."""


@dataclass
class Bundle:
    """``files`` are by their relative paths. Most are made only as they are written, and the counts grow with them."""

    pages: list[Page]
    classes: list[str]
    files: dict[str, Content] = field(default_factory=dict)
    empty_folders: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    fitted: int = 0
    cut: int = 0
    """Labels that were cut down to fit their image."""
    outside: int = 0
    """Labels that were left out, since nothing of them fits."""
    next_step: str = "open that folder in the other tool"

    def labelled(self) -> list[tuple[Page, LabelColumns]]:
        return [(page, page.labels) for page in self.pages if page.labels is not None]

    def within_image(self, labels: LabelColumns, size: Size) -> LabelColumns:
        """For a format that allows no corner outside the image."""
        if ((labels.quads >= 0) & (labels.quads <= size)).all():
            return labels
        quads, kept = labels.quads.copy(), []
        for index, whole in enumerate(labels.quads):
            if (quad := within_image(whole, size)) is None:
                self.outside += 1
            else:
                self.cut += quad is not whole
                quads[index] = quad
                kept.append(index)
        return LabelColumns(quads[kept], [labels.names[i] for i in kept], [labels.difficulties[i] for i in kept])

    def rectangle(self, corners: list[float]) -> Box:
        """For a format that holds no other shape. The corners run clockwise, and the first stays the first."""
        if box := as_rectangle(corners):
            return box
        self.fitted += 1
        return fitted_rectangle(corners)

    def add_image(self, page: Page, folder: str) -> None:
        if page.image:
            self.files[folder + page.name] = page.image

    def add_images(self, folder: str) -> None:
        for page in self.pages:
            self.add_image(page, folder)
