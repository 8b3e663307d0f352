"""What one image shows round the place where one cube is expected."""

from dataclasses import dataclass

import cv2
import numpy as np

from woodencube.dataset.cubes import seen_shares
from woodencube.geometry.arrays import Floats, Rgb
from woodencube.geometry.boxes import box_to_quad, directions
from woodencube.geometry.camera import View
from woodencube.geometry.edges import LOG_LEVELS, edge_evidence
from woodencube.geometry.sides import SideSearch

FACE_CELLS, PATCH_CELLS = 160, 224
REACH = 0.16  # of an edge
_TURNS_RAD = np.radians(np.linspace(-3.6, 3.6, 13))
_SEARCH = SideSearch(np.array([*(PATCH_CELLS / 2,) * 2, FACE_CELLS, FACE_CELLS, 0]), REACH * FACE_CELLS, 1, _TURNS_RAD)
_OFFSETS = _SEARCH.offsets_px
_LEAST_SEEN = 0.3


@dataclass(frozen=True, eq=False)
class Reading:
    """The best square in a window: its shift in the base frame, its turn, and the evidence across each of its axes."""

    shift_mm: Floats
    turn_rad: float
    strengths: Floats


@dataclass(frozen=True, eq=False)
class Sighting:
    """``edges`` is the side table of a square at ``anchor`` (x, y, z, yaw); ``patch`` is the upright picture of it."""

    cube: int
    anchor: Floats
    edge_mm: float
    edges: Floats
    patch: Floats
    whole: bool
    lean: Floats
    """How far a point seems to move in x and y for each millimetre that it lies below the top face."""

    @property
    def axes(self) -> Floats:
        return directions(self.anchor[3] + np.array([0, np.pi / 2]))

    @property
    def cell_mm(self) -> float:
        return self.edge_mm / FACE_CELLS

    def pairs(self, growth: int = 0) -> Floats:
        """Evidence for two facing sides at each shift, with each moved out by some cells: (2, turns, offsets)."""
        moved = np.roll(self.edges, -growth, axis=2) if growth else self.edges
        pairs: Floats = moved[:2] + moved[2:, :, ::-1]
        return pairs

    def scores_at(self, shifts_mm: Floats) -> Floats:
        """The evidence for the square at shifts (N, 2), at any turn."""
        cells, profiles = shifts_mm @ self.axes.T / self.cell_mm, self.pairs().max(axis=1)
        scores: Floats = np.add(*(np.interp(cells[:, axis], _OFFSETS, profiles[axis], 0, 0) for axis in range(2)))
        return scores

    def read(self, around_mm: Floats, window_mm: float) -> Reading:
        centres = (self.axes @ around_mm / self.cell_mm).clip(_OFFSETS[0], _OFFSETS[-1])
        pairs = self.pairs()
        allowed = np.abs(_OFFSETS - centres[:, None, None]) <= max(window_mm / self.cell_mm, 1)
        windowed = np.where(allowed, pairs, -np.inf)
        by_turn = windowed.max(axis=2).sum(axis=0)
        turn = int(by_turn.argmax())
        cells = [peak(pairs[axis, turn], int(windowed[axis, turn].argmax())) + _OFFSETS[0] for axis in range(2)]
        turn_rad = float(np.interp(peak(by_turn, turn), np.arange(len(_TURNS_RAD)), _TURNS_RAD))
        return Reading(np.array(cells) * self.cell_mm @ self.axes, turn_rad, windowed[:, turn].max(axis=1).clip(0))


def sight(image: Rgb, view: View, anchors: Floats, edge_mm: float) -> list[Sighting]:
    """The evidence for each cube at ``anchors`` (N, 4) of which the image shows enough."""
    boxes = np.column_stack([anchors[:, :2], np.full((len(anchors), 2), edge_mm), anchors[:, 3]])
    corners_mm = np.dstack([np.tile(box_to_quad(boxes), (1, 2, 1)), anchors[:, 2:3] - np.repeat([0, edge_mm], 4)])
    inside, uncovered = seen_shares(view, corners_mm)
    face = box_to_quad([*((PATCH_CELLS - 1) / 2,) * 2, FACE_CELLS, FACE_CELLS, 0]).astype(np.float32)
    sightings = []
    for cube in np.flatnonzero(np.minimum(inside, uncovered) >= _LEAST_SEEN).tolist():
        quad = view.project(corners_mm[cube, :4])
        pixel_H_cell = cv2.getPerspectiveTransform(face, (quad - 0.5).astype(np.float32))
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        patch = cv2.warpPerspective(
            image, pixel_H_cell, (PATCH_CELLS,) * 2, flags=flags, borderMode=cv2.BORDER_REPLICATE
        )
        middles = (quad + np.roll(quad, -1, axis=0))[[1, 2, 3, 0]] / 2
        in_image = np.asarray(((middles > 0) & (middles < image.shape[1::-1])).all(axis=1))
        edges = edge_evidence(np.asarray(patch, np.uint8), _SEARCH) * in_image[:, None, None]
        green = LOG_LEVELS[np.asarray(patch[..., 1], np.uint8)]
        grey = np.asarray(cv2.resize(green, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA), np.float16)
        whole = min(inside[cube], uncovered[cube]) > 0.95
        to_camera = view.position_mm - anchors[cube, :3]
        sightings.append(Sighting(cube, anchors[cube], edge_mm, edges, grey, bool(whole), to_camera[:2] / to_camera[2]))
    return sightings


def common_shift(sightings: list[Sighting]) -> tuple[Floats, float]:
    """The one shift that suits all of a view's cubes best, and their mean evidence there."""
    if not sightings:
        return np.zeros(2), 0.0
    steps = np.linspace(-1, 1, 41) * REACH * sightings[0].edge_mm
    shifts_mm = np.stack(np.meshgrid(steps, steps), axis=-1).reshape(-1, 2)
    scores = np.mean([sighting.scores_at(shifts_mm) for sighting in sightings], axis=0)
    best = (scores * (1 - 0.15 * np.tanh(np.linalg.norm(shifts_mm, axis=1) / 2))).argmax()
    return shifts_mm[best], float(scores[best])


def measured_edge_mm(sightings: list[Sighting]) -> float:
    """The size of square that suits all sightings best, wherever each lies."""
    growths = range(-16, 17)
    scores = np.array([sum(each.pairs(growth).max(axis=(1, 2)).sum() for each in sightings) for growth in growths])
    return sightings[0].edge_mm + 2 * sightings[0].cell_mm * (peak(scores, int(scores.argmax())) + growths[0])


def peak(values: Floats, index: int) -> float:
    """The top of the parabola through a value and its neighbours."""
    if not 0 < index < len(values) - 1:
        return index
    below, at, above = values[index - 1 : index + 2]
    return index + float(np.clip((above - below) / (2 * max(2 * at - above - below, 1e-9)), -0.5, 0.5))
