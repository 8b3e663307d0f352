"""The groups of cubes that wait for a name, and a picture to name them from."""

from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path

import cv2
import numpy as np

from woodencube.dataset.cubes import SceneCubes, cubes_path, is_unnamed, solved_scenes
from woodencube.dataset.images import read_image, write_image
from woodencube.dataset.likeness import likest
from woodencube.dataset.preview import INK, PAPER, draw_text
from woodencube.dataset.store import Dataset
from woodencube.geometry.arrays import Floats
from woodencube.geometry.boxes import xyxy_to_quad

_TILE_PX, _STEP_PX, _TITLE_PX, _MOST_TILES, _MOST_GROUPS = 130, 136, 150, 5, 90
_MOST_EXAMPLES = 30


@dataclass
class Group:
    """``faces`` has, for each cube, an image that shows it well and the top face in it."""

    faces: list[tuple[str, Floats]] = field(default_factory=list)
    like: str | None = None
    """The class that its cubes look like, if others have been named."""


def unnamed_groups(root: Path) -> dict[str, Group]:
    """By placeholder, in the order of their numbers."""
    groups, looks = defaultdict[str, Group](Group), defaultdict[str, list[list[int]]](list)
    for scene in solved_scenes(root):
        record = SceneCubes.load(cubes_path(root, scene))
        for cube in record.cubes:
            if cube.looks and not cube.name_doubts and len(looks[cube.name]) < _MOST_EXAMPLES:
                looks[cube.name].append(cube.looks)
        for index, face in _best_faces(record).items():
            groups[record.cubes[index].name].faces.append(face)
    classes = {name: examples for name, examples in looks.items() if not is_unnamed(name)}
    for name, group in groups.items():
        votes = {likest(each, classes) for each in looks[name]} - {None}
        group.like = votes.pop() if len(votes) == 1 else None
    return dict(sorted(groups.items(), key=lambda item: int(item[0].rpartition("-")[2])))


def _best_faces(record: SceneCubes) -> dict[int, tuple[str, Floats]]:
    """Of a scene's unnamed cubes, by index: those that some view shows whole, and then the others."""
    waiting = {index for index, cube in enumerate(record.cubes) if is_unnamed(cube.name) and not cube.gone}
    shown: dict[int, tuple[int, str, Floats]] = {}
    for solved in record.views:
        if all(index in shown and not shown[index][0] for index in waiting):
            break
        for label in record.labels(solved):
            if label.cube in waiting and label.difficulty < shown.get(label.cube, (2,))[0]:
                shown[label.cube] = label.difficulty, solved.image, label.quad
    return {index: (image, quad) for index, (_, image, quad) in sorted(shown.items(), key=lambda item: item[1][0])}


def write_group_sheet(dataset: Dataset, groups: dict[str, Group]) -> Path:
    """A few upright top faces of each group, in two columns."""
    listed, width = list(groups.items())[:_MOST_GROUPS], _TITLE_PX + _MOST_TILES * _STEP_PX
    rows = -(-len(listed) // 2)
    sheet, tiles = np.full((rows * _STEP_PX + 6, 2 * width, 3), PAPER, np.uint8), defaultdict(list)
    for place, (name, group) in enumerate(listed):
        left, top = place // rows * width, place % rows * _STEP_PX + 6
        draw_text(sheet, name, left + 12, top + 60, 20, INK)
        draw_text(sheet, f"cubes: {len(group.faces)}", left + 12, top + 84, 15, INK)
        if group.like:
            draw_text(sheet, f"{group.like[:16]}?", left + 12, top + 106, 15, INK)
        for column, (image, quad) in enumerate(group.faces[:_MOST_TILES]):
            tiles[image].append((left + _TITLE_PX + column * _STEP_PX, top, quad))
    upright = xyxy_to_quad([4, 4, _TILE_PX - 5, _TILE_PX - 5]).astype(np.float32)
    for image, places in tiles.items():
        pixels = read_image(dataset.images_dir / image)
        for x, y, quad in places:
            warp = cv2.getPerspectiveTransform(quad.astype(np.float32), upright)
            face = cv2.warpPerspective(pixels, warp, (_TILE_PX, _TILE_PX))
            sheet[y : y + _TILE_PX, x : x + _TILE_PX] = cv2.convertScaleAbs(face, alpha=140 / max(face.mean(), 20))
    write_image(dataset.root / "preview" / "groups" / "unnamed.png", sheet)
    return dataset.root / "preview" / "groups" / "unnamed.png"
