"""The top faces of cubes and oblong blocks in one image, with no calibration.

Seen from above, a block's bottom face is its top face shrunk towards the point under the camera.
SAM's mask therefore ends at the top face on the far sides, and at the bottom face on the near ones.
Each side of a candidate top face is scored by the image's edges and by the mask, where that model
puts them. The blocks of one image share the camera, and tend to share their size.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import cv2
import numpy as np
from scipy.ndimage import gaussian_filter1d, maximum_filter1d

from woodencube.cs_sam.fit.outline import starting_box
from woodencube.cs_sam.fit.parallax import Parallax, guess_parallax, refine_parallax
from woodencube.cs_sam.sam.masks import Region
from woodencube.geometry.arrays import Floats, Rgb
from woodencube.geometry.boxes import box_to_quad, directions, image_xyxy
from woodencube.geometry.edges import edge_evidence
from woodencube.geometry.overlap import polygon_iou
from woodencube.geometry.raster import Raster
from woodencube.geometry.sides import Choice, SideSearch

# Scores are in units of edge evidence.
_BOTTOM_EDGE_WEIGHT = 0.4  # the table often hides the bottom edge in shadow
_MASK_AREA_WEIGHT = 5.0  # for a strip of mask as wide as the block
_MASK_OMITS_SIDE_COST = 0.3  # SAM sometimes leaves a dark side face out
_SQUARE_BONUS = 1.2  # for a top with equal sides
_SAME_SIZE_BONUS = 1.6  # at most, for a top of the size of the others
_LEAST_STEP_PX = 0.3  # finer steps would only interpolate between the same pixels
_BOTTOM_EDGE_STEPS = 5  # the window in which a bottom edge is looked for, since the parallax is only a guess
_MASK_BLUR = 0.015  # of the short side: how exactly a mask is expected to end at an edge
_APART_STEPS = 4  # a bottom edge nearer its top than this cannot be told from it; at twice this it counts fully
_SQUARE_TOLERANCE = 0.75  # of a pass's size tolerance: a square's sides agree better than two blocks do
_HALF_BONUS_BLOCKS = 4  # other blocks of the same size, which earn half of that bonus
_OUTGROWING_COST = 10  # for each prompt's width by which a top exceeds the limit below
_MOST_PROMPT_FILL = 1.1  # of a prompt's width or height, since a prompt may be drawn a little tight


@dataclass(frozen=True, eq=False)
class Block:
    """A fitted top face. ``edges`` and ``visible`` give each side's evidence and its share inside the image."""

    box: Floats
    silhouette: Floats
    edges: Floats
    visible: Floats
    mask_iou: float
    """Of the mask's hull with the silhouette or with the top face, whichever is higher."""

    @property
    def mean_edge(self) -> float:
        return float(self.edges.sum() / max(self.visible.sum(), 0.5))


@dataclass(frozen=True)
class _Pass:
    """One round of the search. Lengths are shares of the block's short side."""

    reach: float
    step: float
    turn_deg: float
    turns: int
    mask_weight: float
    size_tolerance: float
    edge_ceiling: float
    """Low while the sides are being found, so that a groove's bold edge cannot outbid a faint true one."""


_COARSE = _Pass(reach=0.65, step=1 / 90, turn_deg=16, turns=33, mask_weight=1, size_tolerance=0.025, edge_ceiling=1.5)
_MIDDLE = _Pass(reach=0.65, step=1 / 150, turn_deg=3, turns=13, mask_weight=1, size_tolerance=0.025, edge_ceiling=1.5)
_FINE = _Pass(reach=0.08, step=1 / 500, turn_deg=0.8, turns=17, mask_weight=0.5, size_tolerance=0.015, edge_ceiling=4)


def fit_blocks(image: Rgb, regions: Sequence[Region], limits_xyxy: Sequence[Floats | None]) -> list[Block]:
    """Fit a block to each region. A top face is kept from outgrowing its entry in ``limits_xyxy``."""
    if not regions:
        return []
    boxes = np.array([starting_box(region, regions, image.shape) for region in regions])
    masks = [_half_filled(region) for region in regions]
    parallax = guess_parallax([region.hull for region in regions], boxes, image.shape)
    for stage in (_COARSE, _MIDDLE, _FINE):
        score_maps = [_ScoreMap(image, *each, stage) for each in zip(masks, boxes, limits_xyxy, strict=True)]
        choices = _choose(score_maps, parallax, None if stage is _COARSE else boxes)
        if stage is not _FINE:
            parallax = refine_parallax(parallax, partial(_support, score_maps, choices), image.shape)
            choices = _choose(score_maps, parallax, np.array([choice.box for choice in choices]))
        boxes = np.array([choice.box for choice in choices])
    blocks, frame = [], image_xyxy(image.shape)
    for region, score_map, choice in zip(regions, score_maps, choices, strict=True):
        silhouette = parallax.silhouette(choice.box)
        mask_iou = max(polygon_iou(region.hull, shape, frame) for shape in (silhouette, box_to_quad(choice.box)))
        blocks.append(
            Block(choice.box, silhouette, choice.pick(score_map.edges), choice.pick(score_map.visible), mask_iou)
        )
    return blocks


class _ScoreMap:
    """The evidence round one block, gathered once and scored under many guesses of the parallax."""

    def __init__(self, image: Rgb, mask: Raster, box: Floats, limit_xyxy: Floats | None, stage: _Pass) -> None:
        size_px = box[2:4].min()
        turns_rad = np.radians(np.linspace(-stage.turn_deg, stage.turn_deg, stage.turns))
        self.search = search = SideSearch(
            box, stage.reach * size_px, max(stage.step * size_px, _LEAST_STEP_PX), turns_rad
        )
        self._stage, self._limit_xyxy = stage, limit_xyxy
        self.edges = edge_evidence(image, search)
        self._edges = stage.edge_ceiling * np.tanh(self.edges / stage.edge_ceiling)
        self._edges_nearby = maximum_filter1d(self._edges, _BOTTOM_EDGE_STEPS, axis=-1)

        visible, inside = search.visible(image.shape), search.strips(mask)
        self.visible = search.table(visible.astype(np.float32))
        blur = max(_MASK_BLUR * size_px, 1) / search.step_px
        # Two widths of peak, each 1 high where the mask ends, plus the mask's area that the side takes in.
        ends = sum(
            -gaussian_filter1d(inside, sigma, axis=2, order=1, mode="nearest") * sigma * np.sqrt(np.pi / 2)
            for sigma in (blur, 3 * blur)
        )
        area = np.cumsum((2 * inside - 1) * visible, axis=2) * search.step_px / size_px
        area -= area[:, :, [area.shape[2] // 2]]
        self._mask = stage.mask_weight * search.table(np.maximum(ends, 0) * visible + _MASK_AREA_WEIGHT * area)

    def scores(self, parallax: Parallax, turns: slice = slice(None)) -> Floats:
        """How well each candidate line does as a side of the top face."""
        search, mask = self.search, self._mask[:, turns]
        to_nadir_px = directions(search.normals_rad[:, None] + search.turns_rad[turns]) @ (
            parallax.nadir_px - search.box[:2]
        )
        face_px = (1 - parallax.shrink) * np.maximum(to_nadir_px[..., None] - search.distances_px[:, None], 0)
        face_steps, count = face_px / search.step_px, len(search.offsets_px)
        bottom = np.rint(np.arange(count) + face_steps).astype(int)
        apart = np.clip(face_steps / _APART_STEPS - 1, 0, 1) * (bottom < count)
        bottom = np.minimum(bottom, count - 1)
        bottom_edge = apart * np.take_along_axis(self._edges_nearby[:, turns], bottom, axis=-1)
        outline = np.maximum(
            np.take_along_axis(mask, bottom, axis=-1), mask - _MASK_OMITS_SIDE_COST * self._stage.mask_weight
        )
        scores: Floats = self._edges[:, turns] + _BOTTOM_EDGE_WEIGHT * bottom_edge + outline
        return scores

    def choose(self, parallax: Parallax, other_sizes_px: Floats) -> Choice:
        def near(a: Floats, b: Floats, tolerance: float) -> Floats:
            return np.exp(-0.5 * (np.log(a / b) / tolerance) ** 2)

        def size_prior(width: Floats, height: Floats) -> Floats:
            tolerance, others = self._stage.size_tolerance, np.concatenate([other_sizes_px, other_sizes_px[:, ::-1]])
            alike = near(width, others[:, 0], tolerance) @ near(height, others[:, 1:], tolerance)
            prior = _SQUARE_BONUS * near(width, height, _SQUARE_TOLERANCE * tolerance) + _SAME_SIZE_BONUS * alike / (
                alike + _HALF_BONUS_BLOCKS
            )
            if self._limit_xyxy is not None:
                cos, sin = np.abs(directions(self.search.box[4]))
                room_x, room_y = self._limit_xyxy[2:] - self._limit_xyxy[:2]
                fill = np.maximum((width * cos + height * sin) / room_x, (width * sin + height * cos) / room_y)
                prior -= _OUTGROWING_COST * np.maximum(fill - _MOST_PROMPT_FILL, 0)
            return prior

        return self.search.best(self.scores(parallax), size_prior)


def _choose(score_maps: list[_ScoreMap], parallax: Parallax, boxes: Floats | None) -> list[Choice]:
    """Each block's best top face, given the others' sizes where they are known."""
    return [
        score_map.choose(parallax, np.empty((0, 2)) if boxes is None else np.delete(boxes, index, axis=0)[:, 2:4])
        for index, score_map in enumerate(score_maps)
    ]


def _support(score_maps: list[_ScoreMap], choices: list[Choice], parallax: Parallax) -> float:
    """The score of all blocks under a parallax, at their chosen angles and with every side free to move."""
    return sum(
        float(score_map.scores(parallax, slice(choice.turn, choice.turn + 1)).max(axis=-1).sum())
        for score_map, choice in zip(score_maps, choices, strict=True)
    )


def _half_filled(region: Region) -> Raster:
    """The mask with its dents half filled, since grooves notch it, and an empty rim."""
    cells = region.cells
    hull = cv2.fillConvexPoly(np.zeros_like(cells.values), cells.drawing_points(region.hull), (1,), shift=4)
    values = np.pad((cells.values + hull).astype(np.float32) / 2, 1)
    return Raster(values, cells.xyxy_px + np.concatenate([-cells.cell_px, cells.cell_px]))
