"""The angle conventions of other tools, for boxes ``(cx, cy, w, h, angle)`` that turn from +x towards +y."""

from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from woodencube.geometry.arrays import Floats
from woodencube.geometry.boxes import canonical_box
from woodencube.geometry.errors import WoodenCubeError


def in_convention(boxes: ArrayLike, convention: Literal["le90", "le135", "oc"]) -> Floats:
    """The same rectangles, from any spelling, as MMRotate 0.x spells them.

    ``le90`` is ours: long side first, in [-90°, 90°). ``le135`` is long side first, in [-45°, 135°).
    ``oc`` takes whichever side lies in (0°, 90°].
    """
    cx, cy, w, h, angle = np.moveaxis(canonical_box(boxes), -1, 0)
    if convention == "le135":
        angle = np.where(angle < -np.pi / 4, angle + np.pi, angle)
    elif convention == "oc":
        turns = 1 - np.ceil(np.round(angle / (np.pi / 2), 12))
        w, h, angle = np.where(turns % 2, h, w), np.where(turns % 2, w, h), angle + turns * np.pi / 2
    elif convention != "le90":
        raise WoodenCubeError(f"No angle convention is called {convention!r}; there are le90, le135 and oc.")
    return np.stack([cx, cy, w, h, angle], axis=-1)
