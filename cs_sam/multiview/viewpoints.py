"""The poses of a scene with their images, of which only the latest are kept in memory."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass

import numpy as np

from woodencube.cs_sam.multiview.adjust.bundle import STATED_Z_ERROR_MM, Rig
from woodencube.cs_sam.multiview.posed import PosedImage
from woodencube.cs_sam.prompts import Prompt
from woodencube.geometry.arrays import Rgb
from woodencube.geometry.camera import View

_MOST_HELD = 32  # images: more than the key views of one patch
_LEAST_HEADROOM_MM, _USUAL_HEADROOM_MM = 100.0, 500.0  # from the table up to the lowest camera
_MOST_HEADROOM_FACTOR = 3  # times the usual one: a base's plane that is further below is not the table
_LEAST_DESCENT = 0.3  # of a camera's axis, so that a flat view does not put its aim at the horizon


@dataclass(frozen=True, eq=False)
class Viewpoint:
    """One pose of the camera in the base frame, the names of the images taken there, and a way to read the best."""

    view: View
    read: Callable[[], Rgb]
    images: Sequence[str]
    prompts: Sequence[Prompt] = ()


def rig_of(viewpoints: Sequence[Viewpoint], table_z_mm: float | None) -> Rig:
    """With the table where it is stated, or else at a first guess: the base's plane, if the cameras are above that."""
    poses = np.array([viewpoint.view.base_T_camera for viewpoint in viewpoints])
    lowest_mm = poses[:, 2, 3].min()
    z_mm = next(
        each
        for each in (
            table_z_mm,
            0.0 if lowest_mm < _MOST_HEADROOM_FACTOR * _USUAL_HEADROOM_MM else None,
            lowest_mm - _USUAL_HEADROOM_MM,
        )
        if each is not None and each < lowest_mm - _LEAST_HEADROOM_MM
    )
    aims_mm = poses[:, :2, 3] + poses[:, :2, 2] * (poses[:, 2:3, 3] - z_mm) / np.maximum(
        -poses[:, 2:3, 2], _LEAST_DESCENT
    )
    plane = np.array([z_mm, 0, 0])
    rig = Rig([viewpoint.view for viewpoint in viewpoints], np.median(aims_mm, axis=0), plane, plane.copy())
    if z_mm == table_z_mm:
        rig.plane_errors[0] = STATED_Z_ERROR_MM
    return rig


class ImageCache:
    """Reads a rig's images, several at once."""

    def __init__(self, viewpoints: Sequence[Viewpoint], rig: Rig, pool: Executor) -> None:
        self.viewpoints, self.rig, self.pool = viewpoints, rig, pool

    def read(self, index: int) -> PosedImage:
        """One that the rig does not hold, and so does not keep in place."""
        viewpoint = self.viewpoints[index]
        return self.rig.images.get(index) or PosedImage.of(
            index, viewpoint.read(), viewpoint.view.camera, self.rig.pose(index)
        )

    def batches(self, indices: Sequence[int], size: int) -> Iterator[list[PosedImage]]:
        """The next batch is read while this one is used."""
        coming = self.pool.map(self.read, indices[:size])
        for start in range(0, len(indices), size):
            images, coming = list(coming), self.pool.map(self.read, indices[start + size : start + 2 * size])
            for image in images:
                self.rig.place(image)
            yield images

    def hold(self, indices: Sequence[int]) -> list[PosedImage]:
        images, held = list(self.pool.map(self.read, indices)), self.rig.images
        for image in images:
            held.pop(image.index, None)
            held[image.index] = image
            self.rig.place(image)
        for index in list(held)[:-_MOST_HELD]:
            del held[index]
        return images
