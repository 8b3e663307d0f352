"""Giving the cubes their classes: from prompts in any view, or from where the robot put them."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.optimize import linear_sum_assignment

from woodencube.cs_sam.multiview.discovery import Candidate, Survey
from woodencube.cs_sam.multiview.sizes import Sizes
from woodencube.cs_sam.prompts import Prompt
from woodencube.dataset.cubes import SceneCubes, SolvedView, seen_shares
from woodencube.dataset.placed import Placed
from woodencube.geometry.boxes import clip_to_image, envelope, xyxy_to_quad
from woodencube.geometry.camera import View
from woodencube.geometry.overlap import rotated_iou

_LEAST_PROMPT_IOU = 0.5
_LEAST_PROMPTED_SCORE = 0.27
_TWO_CLASSES = "two classes were given to one cube"


@dataclass(frozen=True)
class Hints:
    """What is known of a scene beforehand. Prompts and their views go by the image's name."""

    prompts: Mapping[str, Sequence[Prompt]]
    views: Mapping[str, View]
    placed: Sequence[Placed]

    def seeds(self, survey: Survey | None, found: list[Candidate], sizes: Sizes) -> list[Candidate]:
        """Cubes too faint to be found unaided. With no survey, as from one viewpoint, the robot's word is taken."""
        levels = [max(round((each.z_mm - sizes.board_z_mm) / sizes.edge_mm), 1) for each in self.placed]
        poses = [np.array([each.x_mm, each.y_mm, np.radians(each.yaw_deg)]) for each in self.placed]
        if survey is None:
            return [Candidate(pose, level, 0) for pose, level in zip(poses, levels, strict=True)]
        places = [(pose[:2], level) for pose, level in zip(poses, levels, strict=True)]
        for image, prompts in self.prompts.items():
            centres_px = np.reshape([prompt.box for prompt in prompts], (-1, 2, 2)).mean(axis=1)
            points_mm = self.views[image].back_project(centres_px, sizes.board_z_mm + 0.6 * sizes.edge_mm)
            places += [(point[:2], 1) for point in points_mm if np.isfinite(point).all()]
        added: list[Candidate] = []
        for best in sorted(filter(None, (survey.best_near(*place) for place in places)), key=lambda each: -each.score):
            if best.score > _LEAST_PROMPTED_SCORE and survey.is_free(best, found + added):
                added.append(best)
        return added

    def name(self, record: SceneCubes) -> dict[str, list[Prompt]]:
        """Name the cubes that were prompted or placed. Returns each image's prompts that are on no cube."""
        votes: list[Counter[str]] = [Counter() for _ in record.cubes]
        unmatched = {}
        for solved in record.views:
            prompts = self.prompts.get(solved.image, [])
            cubes = _cubes_under(prompts, record, solved)
            for number, index in cubes.items():
                votes[index][prompts[number].name] += 1
                record.cubes[index].named_by = "prompt"
            if left := [prompt for number, prompt in enumerate(prompts) if number not in cubes]:
                unmatched[solved.image] = left
        centres_mm = np.array([(cube.x_mm, cube.y_mm, cube.z_mm) for cube in record.cubes])
        for placed in self.placed:
            # The tool point may be anywhere from the top face to the cube's middle.
            distances_mm = np.linalg.norm((centres_mm - (placed.x_mm, placed.y_mm, placed.z_mm)) * (1, 1, 0.2), axis=1)
            if distances_mm.min() > record.cube_edge_mm / 2:
                record.findings.append(f"no cube is seen where {placed.place} puts {placed.name}; it is not labelled")
                continue
            votes[distances_mm.argmin()][placed.name] += 1
            record.cubes[distances_mm.argmin()].named_by = "robot"
        for cube, names in zip(record.cubes, votes, strict=True):
            cube.name = names.most_common(1)[0][0] if names else ""
            if len(names) > 1:
                cube.name_doubts = {_TWO_CLASSES: 0.8}
                record.findings.append(
                    f"{_TWO_CLASSES}: {' and '.join(names)}, at X {cube.x_mm:.0f}, Y {cube.y_mm:.0f}"
                )
        return unmatched


def _cubes_under(prompts: Sequence[Prompt], record: SceneCubes, solved: SolvedView) -> dict[int, int]:
    """The cube of each prompt that has one. A prompt may be drawn round the top face or the whole cube."""
    view, corners_mm = solved.view, record.corners_mm(solved)
    seen = np.flatnonzero(np.minimum(*seen_shares(view, corners_mm)) > 0.05)
    if not prompts or not len(seen):
        return {}
    shape, corners_px = (view.camera.height, view.camera.width), view.project(corners_mm[seen])
    boxes = xyxy_to_quad(clip_to_image(np.array([prompt.box for prompt in prompts]), shape))[:, None]
    # Points along the outline, so that what is left of a cut cube has the right envelope.
    rims = np.linspace(corners_px, np.roll(corners_px.reshape(-1, 2, 4, 2), 1, axis=2).reshape(-1, 8, 2), 9, axis=2)
    inside = np.asarray(((rims >= 0) & (rims <= shape[::-1])).all(axis=-1))
    ious = np.zeros((len(prompts), len(seen)))
    for count in (4, 8):
        parts = [
            rim[:count][mask[:count]] if mask[:count].any() else np.zeros((1, 2))
            for rim, mask in zip(rims, inside, strict=True)
        ]
        ious = np.maximum(ious, rotated_iou(boxes, xyxy_to_quad([envelope(part) for part in parts])[None]))
    best = dict(zip(*linear_sum_assignment(-ious), strict=True))
    # A second prompt on one cube is a second vote.
    chosen = {
        row: best[row] if row in best and ious[row, best[row]] > _LEAST_PROMPT_IOU else ious[row].argmax()
        for row in range(len(prompts))
    }
    return {row: int(seen[column]) for row, column in chosen.items() if ious[row, column] > _LEAST_PROMPT_IOU}
