"""What a detector found in one image."""

from dataclasses import dataclass, replace

from woodencube.dataset.labels import Label
from woodencube.geometry.arrays import Bools, Floats, Ints
from woodencube.geometry.overlap import rotated_nms

SURE = 0.5
"""The least score of a detection that is drawn, grasped or used as a prompt."""
_SAME_OBJECT_IOU = 0.5  # as in scoring, where two such boxes would claim one object


@dataclass(frozen=True, eq=False)
class Detections:
    """Corners in the image's pixels, shape (N, 4, 2), best first. ``kinds`` index ``classes``.

    One object may come under several classes, with a score for each, as average precision wants it.
    """

    quads: Floats
    kinds: Ints
    scores: Floats
    classes: list[str]

    def __len__(self) -> int:
        return len(self.scores)

    def rows(self, which: Bools | Ints) -> "Detections":
        return replace(self, quads=self.quads[which], kinds=self.kinds[which], scores=self.scores[which])

    def sure(self, least_score: float = SURE) -> "Detections":
        """Those to act on: each object once, under its likeliest class."""
        high = self.rows(self.scores >= least_score)
        return high.rows(rotated_nms(high.quads, high.scores, _SAME_OBJECT_IOU))

    def labels(self) -> list[Label]:
        return [Label(quad, self.classes[kind]) for quad, kind in zip(self.quads, self.kinds, strict=True)]
