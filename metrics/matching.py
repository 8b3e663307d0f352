"""Which true object each detection stands for, and how far off it is."""

from dataclasses import dataclass

import numpy as np

from woodencube.dataset.table import BoxTable
from woodencube.geometry.arrays import Bools, Floats, Ints
from woodencube.geometry.boxes import quad_to_box
from woodencube.geometry.overlap import nearby_pairs, rotated_iou
from woodencube.metrics.gaussian import cube_iou, g2_prob_iou

NEAR_SQUARE = 1.2
"""A true box whose long side is less than this times its short one has no long axis to get wrong."""


@dataclass(frozen=True, eq=False)
class Nearest:
    """For each detection, the true object that it overlaps most (-1 if none), and that overlap."""

    target: Ints
    overlap: Floats

    @classmethod
    def none(cls, count: int) -> "Nearest":
        return cls(np.full(count, -1), np.zeros(count))

    def take_best(self, detections: Ints, targets: Ints, overlaps: Floats) -> None:
        """Of equal overlaps the first object wins, as in DOTA_devkit."""
        order = np.lexsort((targets, -overlaps, detections))
        best = order[np.diff(detections[order], prepend=-1) != 0]
        best = best[overlaps[best] > 0]
        self.target[detections[best]], self.overlap[detections[best]] = targets[best], overlaps[best]

    def judge(self, close: Bools, difficult: Bools) -> tuple[Bools, Bools]:
        """Hits and ignored detections, for detections in descending order of score.

        The first close detection claims its object. A later one is false, with no second choice.
        """
        rows = np.flatnonzero(close)
        ignored, hits = np.zeros(len(close), bool), np.zeros(len(close), bool)
        ignored[rows] = difficult[self.target[rows]]
        hits[rows[np.unique(self.target[rows], return_index=True)[1]]] = True
        return hits & ~ignored, ignored


@dataclass(frozen=True, eq=False)
class Matching:
    """Errors are against the object of highest IoU, and infinite where there is none."""

    iou: Nearest
    cube: Nearest
    cube_paper: Nearest
    angle_deg: Floats
    centre_px: Floats
    centre_share: Floats
    """Of the object's short side."""


def match(truth: BoxTable, found: BoxTable) -> Matching:
    """Match within each image and class. The tables share their stems and names."""
    iou, cube, cube_paper = (Nearest.none(len(found)) for _ in range(3))
    matching = Matching(iou, cube, cube_paper, *np.full((3, len(found)), np.inf))
    true_boxes = quad_to_box(truth.quads)
    found_groups, true_groups = (table.image * len(truth.names) + table.kind for table in (found, truth))
    for rows, targets in nearby_pairs(found.quads, found_groups, truth.quads, true_groups):
        batch, place = np.unique(rows, return_inverse=True)
        boxes = quad_to_box(found.quads[batch])
        matching.iou.take_best(rows, targets, rotated_iou(found.quads[rows], truth.quads[targets]))
        matching.cube.take_best(rows, targets, cube_iou(boxes[place], true_boxes[targets]))
        matching.cube_paper.take_best(rows, targets, g2_prob_iou(boxes[place], true_boxes[targets]))

        matched = matching.iou.target[batch] >= 0
        batch, boxes = batch[matched], boxes[matched]
        nearest = true_boxes[matching.iou.target[batch]]
        matching.angle_deg[batch] = angle_error_deg(nearest, boxes)
        matching.centre_px[batch] = np.linalg.norm(nearest[:, :2] - boxes[:, :2], axis=1)
        matching.centre_share[batch] = matching.centre_px[batch] / np.maximum(nearest[:, 3], 1e-9)
    return matching


def angle_error_deg(true_boxes: Floats, boxes: Floats) -> Floats:
    """Between canonical boxes: modulo 90 degrees where the true one is near square, and 180 otherwise."""
    period = np.where(true_boxes[..., 2] < NEAR_SQUARE * true_boxes[..., 3], 90, 180)
    error: Floats = np.abs((np.degrees(boxes[..., 4] - true_boxes[..., 4]) + period / 2) % period - period / 2)
    return error
