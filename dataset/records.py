"""What stands beside a DOTA folder and holds what DOTA cannot."""

from collections.abc import Mapping
from pathlib import Path
from typing import Self

import numpy as np
from pydantic import BaseModel, Field, NonNegativeInt

from woodencube.dataset.labels import (
    FINE_DECIMALS,
    UNNAMED_DOUBT,
    Corners,
    Label,
    exact_corners,
    is_unnamed,
    without_unnamed_doubt,
)
from woodencube.dataset.migrations.steps import image_record_1_to_2
from woodencube.dataset.reasons import Reason, code_of, reason_of
from woodencube.dataset.versioned import Compact, Versioned
from woodencube.geometry.arrays import Floats

CLASS_ORDER = "meta/.classes.json"
HEADINGS = "headings.json"
DRAWN = "drawn"
"""How the key of a label that a person drew begins."""

Line = tuple[Corners, str, int]
"""What a label file says of a label."""


class LabelRecord(BaseModel, frozen=True, extra="forbid", allow_inf_nan=False):
    """A label, and what it is known by when it is edited. ``reasons`` are codes."""

    corners: Corners
    name: str
    difficulty: int = Field(default=0, ge=0, le=2)
    doubt: float = 0
    reasons: tuple[str, ...] = ()
    shape: str | None = None
    prompt: tuple[float, ...] | None = None
    part: int | None = None
    place: Corners | None = None
    """Where the machine had it, if that is elsewhere."""
    key: str | None = None
    """Tells a label that a person drew, or one of an image that is in no scene, from the others."""
    alone: bool = False
    """Whether a person has shaped it in this image, so that it no longer moves with its part."""
    own_class: bool = False
    """Whether a person has left it with another class than its part has."""
    accepted: bool = False

    @classmethod
    def of(cls, label: Label, accepted: bool = False, decimals: int = FINE_DECIMALS) -> Self:
        doubt, reasons = label.doubt, tuple(code_of(each) for each in label.reasons if each != Reason.UNNAMED)
        if len(reasons) < len(label.reasons):
            doubt = without_unnamed_doubt(doubt)
        beside = {name: getattr(label, name) for name in ("name", "difficulty", "shape", "prompt", "part")}
        corners = exact_corners(label.quad, decimals)
        return cls(corners=corners, doubt=doubt, reasons=reasons, accepted=accepted, **beside)

    def label(self) -> Label:
        reasons = tuple(map(reason_of, self.reasons))
        if is_unnamed(self.name):
            reasons = (*reasons, Reason.UNNAMED) if self.doubt > UNNAMED_DOUBT else (Reason.UNNAMED, *reasons)
        return Label(
            self.quad, self.name, self.difficulty, self.whole_doubt, reasons, self.shape, self.prompt, self.part
        )

    def changed(self, **fields: object) -> Self:
        return self.model_copy(update=fields)

    @property
    def whole_doubt(self) -> float:
        """One that has a placeholder for its class is also doubted for that."""
        return round(1 - (1 - self.doubt) * (1 - UNNAMED_DOUBT), 6) if is_unnamed(self.name) else self.doubt

    @property
    def quad(self) -> Floats:
        return np.reshape(self.corners, (4, 2))

    @property
    def line(self) -> Line:
        return self.corners, self.name, self.difficulty

    @property
    def is_drawn(self) -> bool:
        return bool(self.key and self.key.startswith(DRAWN))

    @property
    def is_stray(self) -> bool:
        """Whether it is of a prompt on which the other views of its scene show no part."""
        return self.part is None and Reason.NO_PART.code in self.reasons

    @property
    def anchor(self) -> Corners:
        return self.place or self.corners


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


class ImageRecord(Compact):
    """``meta/<stem>.json``: the image, and its labels as they were last written. Digests are SHA-256."""

    MIGRATIONS = (image_record_1_to_2,)

    image: str
    size: tuple[int, int] | None = None
    """Width and height as a label file gave them, for labels that came without their image."""
    image_digest: str | None = None
    image_stamp: str | None = None
    """The file's size and time when it last had that digest. Only images with accepted labels have it."""
    scene: str | None = None
    solution: str | None = None
    """The key of the scene's solution that the labels were projected from."""
    origin: Origin | None = None
    labels: list[LabelRecord] = []
    number: int = 0
    """Of the dataset's last action when this was written. Later renamings are applied on reading."""
    given: list[LabelRecord] | None = None
    """Without a solution: the labels that the edits after the action ``given_at`` apply to, if there are such edits."""
    given_at: int = 0
    edited: bool = False
    """Whether the labels hold a person's work."""
    reviewed: bool = False
    unfitted: list[UnfittedPlace] = []


class ClassOrder(Versioned):
    """``meta/.classes.json``: the classes in the order of their number keys, including those not used yet."""

    names: tuple[str, ...] = ()


class StatedHeadings(Versioned):
    """``headings.json``: the symmetry of each class of which every label has a heading."""

    symmetries: dict[str, NonNegativeInt] = {}

    @classmethod
    def of(cls, root: Path) -> Self:
        return cls.load(root / HEADINGS) if (root / HEADINGS).is_file() else cls()


class History(Versioned):
    """``edits/history.json``: the numbers that are used up, and the renamings of whole classes by their action."""

    last_action: int = 0
    last_group: int = 0
    new_classes: list[str] = []
    """Those that a run has found named, and has yet to give to the unnamed parts of other scenes."""
    renamings: dict[int, dict[str, str]] = {}

    def renamed(self, label: LabelRecord, after: int) -> LabelRecord:
        """The label with the name that its class has got since an action."""
        name = self.name_now(label.name, after)
        return label if name == label.name else label.changed(name=name)

    def name_now(self, name: str, after: int) -> str:
        for number, names in self.renamings.items():
            name = names.get(name, name) if number > after else name
        return name

    def with_renaming(self, number: int, names: Mapping[str, str]) -> Self:
        return self.model_copy(update={"renamings": self.renamings | {number: dict(names)}})
