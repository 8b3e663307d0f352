"""Why a part gets no grasp."""

from dataclasses import dataclass
from enum import StrEnum

from woodencube.geometry.arrays import Floats


class Why(StrEnum):
    CALIBRATION = "the calibration cannot be trusted"
    NOT_DOWN = "the camera does not look down on it; check the pose and the table's height"
    NO_SHAPE = "the run does not know this class's size; for cubes, give their edge"
    CUT = "the image's border cuts it"
    OUTLINE = "the image does not show its class's whole outline"
    SIZE = "it does not have its class's size"
    LARGER = "it looks larger than its class, and only a second view can tell whether it is larger or higher"
    HEIGHT = "it does not have its class's height"
    LEANS = "it leans, or does not have its class's shape"
    UNCONFIRMED = "no second view confirms it"
    NEAR_VIEWS = "it may stand on something, and the two views are too near each other to tell how high"
    COVERED = "something lies on it"
    NO_GRIP = "the gripper cannot hold this class"
    UNEVEN = "the cup would meet a hole or a groove"
    NEIGHBOUR = "the gripper would meet a neighbour"
    UNKNOWN = "the gripper would meet something that is not the table"
    UNSEEN = "the gripper would go where the camera does not see"
    BLIND = "a grain under a finger runs the way that the camera moved, and hides its height"
    REACH = "the arm cannot get there"


HELPED_BY_A_VIEW = frozenset(Why) - {Why.CALIBRATION, Why.NOT_DOWN, Why.NO_SHAPE, Why.NO_GRIP, Why.REACH}
"""From another place, the answer may be different."""
FOR_WANT_OF_A_VIEW = frozenset({Why.CUT, Why.LARGER, Why.UNCONFIRMED, Why.NEAR_VIEWS, Why.UNSEEN, Why.BLIND})
"""From a better place, it will be."""


@dataclass(frozen=True, eq=False)
class Refusal:
    """``place_mm`` is roughly where the part is on the table."""

    name: str
    score: float
    place_mm: Floats
    why: Why
    detail: str = ""

    @property
    def reason(self) -> str:
        return f"{self.why}: {self.detail}" if self.detail else str(self.why)
