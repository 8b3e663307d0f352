"""Choosing the views in which parts are searched for. The others only measure the parts that were found."""

from collections.abc import Sequence

import numpy as np
import shapely

from woodencube.cs_sam.multiview.adjust.bundle import Rig
from woodencube.cs_sam.multiview.posed import PosedImage
from woodencube.geometry.arrays import Bools, Floats

_PLACES_ACROSS = 14  # a view's field
_LEAST_DESCENT = 0.5  # of a ray: where no view is steeper than this, nothing is looked for
_FARTHEST = 2.5  # times the usual distance
_LEAST_BASELINE = 0.02  # of the distance, between two views that tell a height
_PATCH_RADIUS = 1.0  # of a field's width
_LEAST_KEYS, _MOST_KEYS = 8, 20
_VIEWS_A_PLACE, _LEAST_GAIN = 4, 0.02  # of a field
_AMPLE_WORTH, _LEAST_INTEREST = 4.0, 0.3  # as many views from straight above, and a share of that
_STEEP = 0.65  # of the best weight that any view gives any place
_BORDER = 0.1  # of an image: the top of a part that stands there is cut off
_GOOD_BASELINE = 0.15  # of the distance
_MOST_NEARNESS = 1.2  # what a view gains at most by being closer than usual
_HALF_CELL = 0.51  # a little over a half, so that neighbouring cells merge
_SIMPLIFY_CELLS = 0.7  # smooths the steps of the grid away
_SPARE_GAIN = 0.03  # what a view is worth for places that have enough views: it breaks ties
_LEAST_APART = 0.05  # of its gain, that a view keeps when it stands where a chosen one does


class Coverage:
    """Places of the table that some view looks down on, and how well each view sees each: ``worths`` (V, N)."""

    def __init__(self, rig: Rig) -> None:
        poses = np.array([rig.pose(index) for index in range(len(rig.views))])
        matrices = np.array([view.camera.matrix for view in rig.views])
        sizes_px = np.array([(view.camera.width, view.camera.height) for view in rig.views])
        self.cameras_mm = poses[:, :3, 3]
        shares = (np.indices((2 * _PLACES_ACROSS,) * 2).reshape(2, -1).T + 0.5) / 2
        points_px = np.insert(shares / _PLACES_ACROSS * sizes_px[:, None], 2, 1, axis=2)
        rays = points_px @ (poses[:, :3, :3] @ np.linalg.inv(matrices)).swapaxes(1, 2)
        rays /= np.linalg.norm(rays, axis=2, keepdims=True)
        ranges_mm = self.cameras_mm[:, 2:] / np.maximum(-rays[..., 2], 1e-6)
        steep = (-rays[..., 2] > _LEAST_DESCENT) & (ranges_mm > 0)
        self.distance_mm = float(np.median(ranges_mm[steep])) if steep.any() else 1.0
        self.field_mm = self.distance_mm * float(np.median(np.sqrt(sizes_px.prod(axis=1)) / matrices[:, 0, 0]))
        self.cell_mm = self.field_mm / _PLACES_ACROSS
        hits = (self.cameras_mm[:, None] + rays * ranges_mm[..., None])[
            steep & (ranges_mm < _FARTHEST * self.distance_mm)
        ]
        cells = np.unique(np.rint(hits[:, :2] / self.cell_mm) @ (1, 1j))
        places_mm = np.column_stack([cells.real, cells.imag, np.zeros(len(cells))]) * self.cell_mm

        spokes = places_mm - self.cameras_mm[:, None]
        local = spokes @ poses[:, :3, :3] @ matrices.swapaxes(1, 2)
        inside = ((local[..., :2] > 0) & (local[..., :2] < sizes_px[:, None] * local[..., 2:])).all(axis=2)
        shares = local[..., :2] / (sizes_px[:, None] * np.maximum(local[..., 2:], 1))
        self._inner = (np.abs(shares - 0.5) < 0.5 - _BORDER).all(axis=2) & inside
        ranges_mm = np.linalg.norm(spokes, axis=2)
        worths = (
            inside
            * (-spokes[..., 2] / ranges_mm).clip(0) ** 2
            * np.minimum(self.distance_mm / ranges_mm, _MOST_NEARNESS)
        )
        centred = self.cameras_mm - self.cameras_mm.mean(axis=0)
        counts = inside.sum(axis=0).clip(1)
        variances = (centred**2).sum(axis=1) @ inside / counts - ((centred.T @ inside / counts) ** 2).sum(axis=0)
        stereo = variances > (_LEAST_BASELINE * self.distance_mm / 2) ** 2
        sums = worths.sum(axis=0) * stereo
        self.places_mm: Floats = places_mm
        self.worths: Floats = worths
        self.interest: Floats = np.minimum(sums / min(_AMPLE_WORTH, sums.max(initial=1e-9)), 1)
        """People aim at the parts, so a place counts by how many views see it, and how well."""
        self.searched: Bools = self.interest > _LEAST_INTEREST
        self.steep: Bools = worths.max(axis=0, initial=0) > _STEEP * worths.max(initial=0)
        """Where at least one view looks down nearly as well as any does."""

    def outside(self, bounds_mm: Sequence[Floats]) -> Bools:
        """The places that lie in none of some boxes, each given by its least and its greatest corner."""
        boxes = np.reshape(bounds_mm, (-1, 2, 1, 2))
        inside = ((self.places_mm[:, :2] >= boxes[:, 0]) & (self.places_mm[:, :2] <= boxes[:, 1])).all(axis=2)
        return np.asarray(~inside.any(axis=0))

    def bounds_mm(self, places: Bools) -> Floats:
        chosen = self.places_mm[places, :2]
        return np.asarray(
            np.array([chosen.min(axis=0, initial=np.inf), chosen.max(axis=0, initial=-np.inf)])
            + np.array([[-0.5], [0.5]]) * self.cell_mm
        )

    def region(self, places: Bools) -> shapely.Geometry:
        """The cells round some places."""
        corners = self.places_mm[places, :2] + np.array([-_HALF_CELL, _HALF_CELL])[:, None, None] * self.cell_mm
        return shapely.union_all(shapely.box(*corners[0].T, *corners[1].T)).simplify(_SIMPLIFY_CELLS * self.cell_mm)

    def shown_by(self, image: PosedImage, xyxy_px: Floats) -> Bools:
        points_px = image.project(self.places_mm)
        return np.asarray(((points_px > xyxy_px[:2]) & (points_px < xyxy_px[2:])).all(axis=1))

    def patch(self, waiting: Bools) -> Bools:
        """Of some places, as many as one set of key views can search. Those that most views see come first."""
        lead = (self.worths @ (waiting * self.searched * np.sqrt((self.worths > 0).sum(axis=0)))).argmax()
        aim_mm = np.average(self.places_mm, axis=0, weights=self.worths[lead] * waiting * self.searched + 1e-12)
        near: Bools = np.abs(self.places_mm - aim_mm).max(axis=1) < _PATCH_RADIUS * self.field_mm
        return waiting & near

    def gains(self, wanted: Floats | Bools) -> Floats:
        """For each view, how much it sees of what is wanted, in fields."""
        return self.worths @ wanted / _PLACES_ACROSS**2

    def keys(self, patch: Bools) -> list[int]:
        """Enough views, well apart, to see each place several times and away from their borders. The best is first."""
        keys: list[int] = []
        apart, counts = np.ones(len(self.worths)), np.zeros(len(patch))
        while len(keys) < _MOST_KEYS:
            wanted = patch * np.maximum(self.interest * self.searched, self.steep / 2) * (counts < _VIEWS_A_PLACE)
            needed = (
                self.gains(wanted) if not keys else (self.worths * self._inner) @ wanted / _PLACES_ACROSS**2 * apart
            )
            gains = needed + _SPARE_GAIN * self.gains(patch * self.interest) * apart
            if gains.max() <= 0 or (len(keys) >= _LEAST_KEYS and needed.max() < _LEAST_GAIN):
                break
            keys.append(int(gains.argmax()))
            counts += self._inner[keys[-1]]
            baselines = np.linalg.norm(self.cameras_mm - self.cameras_mm[keys[-1]], axis=1) / self.distance_mm
            apart = np.minimum(apart, _LEAST_APART + baselines / _GOOD_BASELINE)
            apart[keys[-1]] = 0
        return keys
