"""The top faces of cubes and oblong blocks in one image, given its perspective.

SAM's mask ends at the top face on the far sides, and at the base on the near ones. Each side of a candidate top face
is scored by the image's edges and by the mask, where the perspective puts them. The blocks of one image tend to share
their size and their height.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.ndimage import gaussian_filter1d, maximum_filter1d

from woodencube.cs_sam.fit.blocks import Block, Lines, Start, Subject
from woodencube.cs_sam.fit.outline import reaches
from woodencube.cs_sam.fit.perspective import Perspective
from woodencube.geometry.arrays import Floats, Rgb
from woodencube.geometry.boxes import directions
from woodencube.geometry.edges import edge_evidence
from woodencube.geometry.sides import SideSearch

# Scores are in units of edge evidence.
_BOTTOM_EDGE_WEIGHT = 0.4  # the table often hides the bottom edge in shadow
_MASK_AREA_WEIGHT = 5.0  # for a strip of mask as wide as the block
_MASK_OMITS_SIDE_COST = 0.3  # SAM sometimes leaves a dark side face out
_SIDE_FACE_COST = 0.25  # so that a strip of the top does not pass for a side face
_SQUARE_BONUS = 1.2  # for a top with equal sides
_SAME_SIZE_BONUS = 1.6  # at most, for a top of the size of the others
_SAME_HEIGHT_BONUS, _SAME_HEIGHT = 0.6, 0.25  # at most, and the spread of the height's logarithm
_CUBE_BONUS = 0.2  # for a block as high as it is wide
_LEAST_STEP_PX = 0.3  # finer steps would only interpolate between the same pixels
_BOTTOM_EDGE_STEPS = 3  # the window in which a bottom edge is looked for
_MASK_BLUR = 0.015  # of the short side: how exactly a mask is expected to end at an edge
_APART = 0.04  # of the short side. A base nearer its top cannot be told from it; at twice this it counts fully
_SQUARE_TOLERANCE = 0.75  # of a pass's size tolerance: a square's sides agree better than two blocks do
_HALF_BONUS_BLOCKS = 4  # other blocks of the same size, which earn half of that bonus
_OUTGROWING_COST = 10  # for each prompt's width by which a top exceeds the limit below
_MOST_PROMPT_FILL = 1.1  # of a prompt's width or height, since a prompt may be drawn a little tight
_OWN_STRIP = 0.15  # of the short side: a base that is further from its top gets a strip of its own
_LIKELIEST = 12  # pairs of a turn and a height, for which all sizes are tried
_MOST_DROP_STEPS, _HEIGHTS = 24, (0.02, 4)  # the heights that are tried, and their range in short sides
_FREE_TURN_RAD, _FREE_SHIFT, _FREE_COST = 0.1, 0.06, 0.25  # what a single line pays for that turn, or that shift
_END_SHARE = 0.3  # of a side, from its middle to each of the two points that stand for it


@dataclass(frozen=True)
class Pass:
    """One round of the search. Lengths are shares of the block's short side."""

    reach: float
    step: float
    turn_deg: float
    turns: int
    pieces: int
    mask_weight: float
    size_tolerance: float
    edge_ceiling: float
    """Low while the sides are being found, so that a groove's bold edge cannot outbid a faint true one."""


COARSE = Pass(0.6, 1 / 70, turn_deg=15, turns=21, pieces=8, mask_weight=1, size_tolerance=0.03, edge_ceiling=1.5)
MIDDLE = Pass(0.2, 1 / 140, turn_deg=4, turns=13, pieces=12, mask_weight=1, size_tolerance=0.025, edge_ceiling=1.5)
FINE = Pass(0.04, 1 / 400, turn_deg=0.8, turns=13, pieces=16, mask_weight=0.5, size_tolerance=0.015, edge_ceiling=4)


class ScoreMap:
    """The evidence round one block, gathered once and scored for many heights."""

    def __init__(
        self, image: Rgb, subject: Subject, perspective: Perspective, top: Floats, drop: float, stage: Pass
    ) -> None:
        self._stage, self._subject, self._perspective = stage, subject, perspective
        size, levers = top[2:4].min(), np.maximum(-reaches(top), 0)
        apart = np.flatnonzero(levers * drop > min(_OWN_STRIP, stage.reach / 3) * size)
        lines = [(side, perspective.homography()) for side in range(4)]
        lines += [(side, perspective.homography(drop)) for side in apart.tolist()]
        self._base_lines, self._base_drops = np.arange(4), np.zeros(4)
        self._base_lines[apart], self._base_drops[apart] = 4 + np.arange(len(apart)), drop
        step = max(stage.step * size, _LEAST_STEP_PX / perspective.pixels_a_unit(top[:2]))
        turns_rad = np.radians(np.linspace(-stage.turn_deg, stage.turn_deg, stage.turns))
        self.search = search = SideSearch(top, stage.reach * size, step, turns_rad, lines, stage.pieces)
        self.edges = edge_evidence(image, search)
        self._edges = stage.edge_ceiling * np.tanh(self.edges / stage.edge_ceiling)
        self._edges_nearby = maximum_filter1d(self._edges, _BOTTOM_EDGE_STEPS, axis=-1)

        self._visible, inside = search.visible(image.shape), search.strips(subject.half_filled)
        blur = max(_MASK_BLUR * size / search.step_px, 1 / search.image_step_px)
        # Two widths of peak, each 1 high where the mask ends, plus the mask's area that the side takes in.
        ends = sum(
            -gaussian_filter1d(inside, sigma, axis=2, order=1, mode="nearest") * sigma * np.sqrt(np.pi / 2)
            for sigma in (blur, 3 * blur)
        )
        area = np.cumsum((2 * inside - 1) * self._visible, axis=2) * search.step_px / size
        area -= area[:, :, [middle := area.shape[2] // 2]]
        for side in apart:  # its area counts from where the base is expected
            face_steps = levers[side] * drop / (1 + drop) / search.step_px
            steps = int(np.clip(face_steps, 1, middle))
            area[side] -= area[side, :, middle + steps].mean() * face_steps / steps
        self._mask = stage.mask_weight * search.table(np.maximum(ends, 0) * self._visible + _MASK_AREA_WEIGHT * area)

        rate = max(levers.max(), 1e-6) / (1 + drop)  # of the widest side face with the drop
        stride = max(2 * search.step_px / rate, 2 * stage.reach * size / rate / _MOST_DROP_STEPS)
        drops = drop + stride * np.arange(-_MOST_DROP_STEPS // 2, _MOST_DROP_STEPS // 2 + 1)
        natural = size / perspective.focal_px
        self.drops = drops[(drops == drop) | (drops > _HEIGHTS[0] * natural) & (drops < _HEIGHTS[1] * natural)]
        self._scores = self._side_scores()

    def _side_scores(self) -> Floats:
        """How well each candidate line does as a side of the top face: (4, turns, drops, offsets)."""
        search, count = self.search, len(self.search.offsets_px)
        levers = np.maximum(-reaches(search.box)[:, None, None] - search.offsets_px, 0)
        shares = 1 - (1 + self._base_drops[:, None]) / (1 + self.drops)
        bottom = np.rint(np.arange(count) + levers * shares[..., None] / search.step_px).astype(int)
        faces = levers * (self.drops / (1 + self.drops))[:, None]
        apart = np.clip(faces / (_APART * search.size_px) - 1, 0, 1) * (bottom < count) * (bottom >= 0)
        apart = apart.astype(np.float32)
        scores = np.empty((4, len(search.turns_rad), len(self.drops), count), np.float32)
        for side, line in enumerate(self._base_lines):
            if levers[side].any():
                columns = bottom[side].clip(0, count - 1)
                omitted = self._mask[side, :, None] - _MASK_OMITS_SIDE_COST * self._stage.mask_weight
                scores[side] = np.maximum(self._mask[line][:, columns], omitted) + self._edges[side, :, None]
                base = _BOTTOM_EDGE_WEIGHT * self._edges_nearby[line][:, columns] - _SIDE_FACE_COST
                scores[side] += base * apart[side]
            else:
                scores[side] = (self._mask[side] + self._edges[side])[:, None]
        return scores

    def choose(self, others: Floats) -> Block:
        """The best top face, given a row of width, height and drop for each other block."""
        search, focal_px = self.search, self._perspective.focal_px
        alike = _near(self.drops[:, None], others[:, 2], _SAME_HEIGHT).sum(axis=1)
        bonus = _SAME_HEIGHT_BONUS * alike / (alike + 2)
        bonus += _CUBE_BONUS * _near(self.drops, search.size_px / focal_px, _SAME_HEIGHT)
        totals = self._scores.max(axis=3).sum(axis=0) + bonus
        likeliest = np.argsort(-totals.ravel())[:_LIKELIEST]
        at_best_turn = totals.max(axis=1).argmax() * len(self.drops) + np.arange(len(self.drops))
        turns, drops = np.unravel_index(np.union1d(likeliest, at_best_turn), totals.shape)
        scores = self._scores[:, turns, drops] + bonus[drops, None] / 4
        choice = search.best(scores, self._size_prior(others[:, :2]), turns)
        visible = self._visible[np.arange(4), :, choice.offsets].mean(axis=1)
        drop = float(self.drops[drops[choice.column]])
        return Block(self._perspective, choice.box, drop, choice.pick(self.edges), visible)

    def lines(self, block: Block) -> Lines:
        """Each line near a block's sides by itself, so that together they can tell a wrong perspective."""
        search, top = self.search, block.top
        turns = (search.turns_rad - top[4] + search.box[4])[:, None] / _FREE_TURN_RAD
        own = reaches(top) - directions(top[4] + np.arange(4) * np.pi / 2) @ search.box[:2]
        faces = np.maximum(-reaches(top), 0) * (1 - (1 + self._base_drops) / (1 + block.drop))
        strips = np.append(np.arange(4), self._base_lines)
        astray = (search.distances_px[strips] - np.append(own, own + faces)[:, None]) / (_FREE_SHIFT * search.size_px)
        outer = self._mask[self._base_lines] + _BOTTOM_EDGE_WEIGHT * self._edges[self._base_lines]
        scores = np.concatenate([self._edges[:4], outer]) - _FREE_COST * (turns**2 + astray[:, None] ** 2)
        turn, offset = np.unravel_index(scores.reshape(8, -1).argmax(axis=1), scores.shape[1:])
        normals = directions(search.normals_rad[strips] + search.turns_rad[turn])
        middles = search.box[:2] + normals * search.distances_px[strips, offset, None]
        halves = normals[:, ::-1] * (-1, 1) * top[[3, 2] * 4, None] * _END_SHARE
        ends = np.stack([middles - halves, middles + halves], axis=1)
        ends[4:] /= 1 + self._base_drops[:, None, None]
        weights = np.append(
            self._edges[strips, turn, offset][:4].clip(0), self._visible[strips, :, offset].mean(axis=1)[4:]
        )
        return Lines(self._perspective.to_image(ends), weights)

    def _size_prior(self, other_sizes: Floats) -> Floats:
        (width, height), tolerance = self.search.sizes_px, self._stage.size_tolerance
        others = np.concatenate([other_sizes, other_sizes[:, ::-1]]).astype(np.float32)
        alike = _near(width, others[:, 0], tolerance) @ _near(height, others[:, 1:], tolerance)
        prior = _SQUARE_BONUS * _near(width, height, _SQUARE_TOLERANCE * tolerance)
        prior += _SAME_SIZE_BONUS * alike / (alike + _HALF_BONUS_BLOCKS)
        if (limit := self._subject.limit_xyxy) is not None:
            centre, to_image = self.search.box[:2], self._perspective.to_image
            axes_px = to_image(centre + directions(self.search.normals_rad[:2])) - to_image(centre)
            (a, b), (c, d) = (np.abs(axes_px) / (limit[2:] - limit[:2])).tolist()
            fill = np.maximum(width * a + height * c, width * b + height * d)
            prior -= _OUTGROWING_COST * np.maximum(fill - _MOST_PROMPT_FILL, 0)
        return prior


def search_blocks(
    image: Rgb, subjects: Sequence[Subject], perspective: Perspective, starts: Sequence[Start], stage: Pass
) -> tuple[list[Block], list[ScoreMap]]:
    """One pass for all blocks. Only the coarse one does not trust the sizes that it starts from."""
    maps = [ScoreMap(image, each, perspective, *start, stage) for each, start in zip(subjects, starts, strict=True)]
    sizes = np.array([[*top[2:4], drop] for top, drop in starts])
    if stage is COARSE and len(maps) > 1:
        sizes = np.array([[*block.top[2:4], block.drop] for block in (each.choose(sizes[:0]) for each in maps)])
    return [each.choose(np.delete(sizes, index, axis=0)) for index, each in enumerate(maps)], maps


def _near(a: Floats, b: Floats | float, tolerance: float) -> Floats:
    return np.asarray(np.exp(-0.5 * ((np.log(a) - np.log(b)) / tolerance) ** 2))
