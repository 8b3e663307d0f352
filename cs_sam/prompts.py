"""What a person or a detector says about an object before it is segmented."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from woodencube.geometry.arrays import Floats
from woodencube.geometry.boxes import clip_to_image
from woodencube.geometry.errors import WoodenCubeError

Point = tuple[float, float]


@dataclass(frozen=True)
class Prompt:
    """One object: a horizontal box ``(x0, y0, x1, y1)``, points on it, or both, in pixels.

    ``outside`` holds points that are not part of the object.
    """

    name: str
    box: Sequence[float] | None = None
    inside: Sequence[Point] = ()
    outside: Sequence[Point] = ()
    difficulty: int = 0

    @property
    def points(self) -> Floats:
        """The inside points, then the outside ones, shape (N, 2)."""
        return np.array([*self.inside, *self.outside], dtype=float).reshape(-1, 2)

    def visible_box(self, image_shape: tuple[int, ...]) -> Floats | None:
        """The part of the box inside the image."""
        return None if self.box is None else clip_to_image(np.array(self.box, dtype=float), image_shape)

    def check(self, image_shape: tuple[int, ...]) -> None:
        """Raise if the prompt marks nothing in an image of this shape."""
        size = f"{image_shape[1]} x {image_shape[0]} image"
        if self.box is None and not len(self.inside):
            raise WoodenCubeError("a prompt needs a box or a point inside the object")
        if not ((self.points >= 0) & (self.points <= image_shape[1::-1])).all():
            raise WoodenCubeError(f"a point lies outside the {size}")
        if self.box is None:
            return
        box = np.array(self.box, dtype=float)
        if box.shape != (4,) or not np.isfinite(box).all():
            raise WoodenCubeError("a box is four finite numbers: x0, y0, x1, y1")
        if (box[2:] - box[:2] < 1).any():
            raise WoodenCubeError("the box is less than a pixel wide or high; coordinates are pixels, not fractions")
        box = clip_to_image(box, image_shape)
        if (box[2:] - box[:2] < 1).any():
            raise WoodenCubeError(f"the box lies outside the {size}")
