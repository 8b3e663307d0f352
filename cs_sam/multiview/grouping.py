"""Placeholder classes for the cubes that nobody has named, one for those that look alike."""

from pathlib import Path

from woodencube.dataset.cubes import Cube, SceneCubes, cubes_path, is_unnamed, solved_scenes
from woodencube.dataset.likeness import likest

_MOST_GROUPS = 300  # that a cube may join; later ones are nearly all single cubes that were badly seen


class Grouper:
    """Use it under the dataset's lock, since other processes number their groups too."""

    def __init__(self, root: Path) -> None:
        self._root, self._last_number = root, 0
        self._first_looks: dict[str, list[list[int]]] = {}
        self._read: set[str] = set()

    def group(self, record: SceneCubes) -> None:
        """Give each cube that has no class the placeholder of those that look like it, in any scene."""
        if all(cube.name for cube in record.cubes):
            return
        for scene in solved_scenes(self._root):
            if scene not in self._read:
                self._read.add(scene)
                self._note(SceneCubes.load(cubes_path(self._root, scene)).cubes)
        self._note(record.cubes)
        for cube in record.cubes:
            if not cube.name:
                cube.name = likest(cube.looks, self._first_looks) or f"unnamed-{self._last_number + 1}"
                self._note([cube])

    def _note(self, cubes: list[Cube]) -> None:
        for cube in cubes:
            if is_unnamed(cube.name):
                self._last_number = max(self._last_number, int(cube.name.rpartition("-")[2]))
                if cube.looks and len(self._first_looks) < _MOST_GROUPS:
                    self._first_looks.setdefault(cube.name, [cube.looks])
