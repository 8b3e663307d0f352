"""From videos and photographs to a folder of images and scene files, as a robot would have recorded them.

The dataset that they are meant for is only read. A take that it already holds keeps its poses and its names.
"""

import shutil
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from importlib.metadata import version
from itertools import chain
from pathlib import Path

import numpy as np

from woodencube.capture.handheld.markers import Markers
from woodencube.capture.handheld.posing import UNREADABLE, Posed, Unposed, pose_images
from woodencube.capture.handheld.takes import Take, takes_in
from woodencube.capture.handheld.video import frames_of, survey
from woodencube.dataset.files import file_digest, text_digest
from woodencube.dataset.folders import image_key, numbered, stem_key
from woodencube.dataset.images import write_image
from woodencube.dataset.scenes.recorded import Frame, Handheld, SceneRecord, read_scenes
from woodencube.dataset.store import Dataset
from woodencube.geometry.calibration import Calibration
from woodencube.geometry.errors import WoodenCubeError, some
from woodencube.geometry.poses import Xyzabc

_NO_MOUNT = Xyzabc.from_pose(np.eye(4))
_MOST_NAMED = 20


@dataclass
class Prepared:
    """The scenes by name, and the names of the takes that gave none."""

    scenes: dict[str, SceneRecord] = field(default_factory=dict)
    failed: list[str] = field(default_factory=list)

    @property
    def unplaced(self) -> list[tuple[str, str]]:
        """Each image that is in no scene, with the cause."""
        return [each for scene in self.scenes.values() if scene.handheld for each in scene.handheld.unplaced.items()]

    @property
    def unreadable(self) -> list[str]:
        return [image for image, cause in self.unplaced if cause == UNREADABLE]


def prepare_scenes(
    source: str | Path,
    folder: str | Path,
    dataset: str | Path,
    *,
    markers: Markers | None = None,
    frames: int | None = None,
    report: Callable[[str], None] = lambda finding: None,
    progress: Callable[[Sequence[Take]], Iterable[Take]] = iter,
) -> Prepared:
    """Fill the empty ``folder`` with ``images/`` and ``scenes/``, for ``label_images`` to label into ``dataset``.

    ``frames`` is how many to take of each video. A take that gives no scene is reported, and the others go on.
    """
    takes, prepared = takes_in(Path(source), Path(dataset)), Prepared()
    stage = _Stage(Path(folder), Dataset(dataset), markers)
    for take in progress(takes):
        try:
            name, scene = stage.of_video(take.name, take.video, frames) if take.video else stage.of_photos(take)
        except (WoodenCubeError, PermissionError) as cause:
            report(f"Scene {take.name}: not solved: {str(cause).rstrip('.')}.")
            prepared.failed.append(take.name)
            continue
        prepared.scenes[name] = scene
        for finding in _findings(scene):
            report(f"Scene {name}: {finding}.")
    return prepared


class _Stage:
    """Gives each scene and each image a name that is free in the dataset and among the takes, or else is its own."""

    def __init__(self, folder: Path, dataset: Dataset, markers: Markers | None) -> None:
        self._folder, self._markers = folder, markers
        self._held, self._images = read_scenes(dataset.root / "scenes"), dataset.images().files
        self._owners = {frame.key: name for name, scene in self._held.items() for frame in scene.frames}
        self._names, self._keys, self._videos = set[str](), set[str](), dict[str, Path]()
        (folder / "images").mkdir(parents=True)

    def of_photos(self, take: Take) -> tuple[str, SceneRecord]:
        images, digests = dict[str, Path](), []
        for photo in take.photos:
            digests.append(digest := file_digest(photo))
            for stem in chain([photo.stem], numbered(f"{take.name}_{photo.stem}")):
                twin = self._images.get(key := stem_key(stem))
                if file_digest(twin) == digest and key not in self._keys if twin else self._is_free(key, take.name):
                    images[twin.name if twin else stem + photo.suffix] = photo
                    self._keys.add(key)
                    break
        owners = sorted({self._owners[key] for key in map(image_key, images) if key in self._owners})
        if owners[1:] or (owners and stem_key(owners[0]) in self._names):
            raise Unposed(f"the dataset has these images in other scenes ({some(owners)}). Choose another --out")
        name, inputs = self._name(take.name, owners), self._inputs(list(images), digests)
        scene = self._earlier(name, inputs) or self._record(pose_images(images, self._markers), inputs)
        return self._staged(name, scene, images)

    def of_video(self, title: str, video: Path, count: int | None) -> tuple[str, SceneRecord]:
        """Frames that the dataset has of it stay in the scene, since a person may have worked on them."""
        if (first := self._videos.setdefault(digest := file_digest(video), video)) != video:
            raise Unposed(f"{video} is a copy of {first}. Take one of them away")
        owners = [name for name, each in self._held.items() if each.handheld and each.handheld.video == digest]
        name, inputs = self._name(title, owners), self._inputs(digest, count)
        frames = self._held[name].frames if owners else []
        held = {e.number: self._images[e.key] for e in frames if e.number is not None and e.key in self._images}
        if len(held) == len(frames) and (scene := self._earlier(name, inputs)):
            return self._staged(name, scene, {path.name: path for path in held.values()})

        found = survey(video)
        paths = dict(held)
        for number, image in frames_of(video, set(found.chosen(count, held)) - held.keys()):
            stem = next(e for e in numbered(f"{name}_{number:05}") if self._is_free(stem_key(e), name))
            self._keys.add(stem_key(stem))
            paths[number] = self._folder / "frames" / f"{stem}.jpg"
            write_image(paths[number], image)
        images = {path.name: path for _, path in sorted(paths.items())}
        try:
            scene = self._record(pose_images(images, self._markers), inputs)
        except Unposed as cause:
            raise Unposed(". ".join(filter(None, [str(cause), found.damage]))) from cause
        assert scene.handheld
        scene.handheld.video, numbers = digest, {path.name: number for number, path in paths.items()}
        scene.handheld.notes += [found.damage] * bool(found.damage)
        for frame in scene.frames:
            frame.number = numbers[frame.image]
        return self._staged(name, scene, images)

    def _is_free(self, key: str, scene: str) -> bool:
        """Whether no other image of the takes has a name, and no other scene of the dataset."""
        return key not in self._keys and self._owners.get(key, scene) == scene

    def _name(self, title: str, owners: Sequence[str]) -> str:
        taken = self._names | set(map(stem_key, self._held))
        name = owners[0] if owners else next(each for each in numbered(title) if stem_key(each) not in taken)
        self._names.add(stem_key(name))
        return name

    def _inputs(self, *given: object) -> str:
        return text_digest(repr((version("woodencube"), self._markers, given)))

    def _earlier(self, name: str, inputs: str) -> SceneRecord | None:
        scene = self._held.get(name)
        return scene if scene and scene.handheld and scene.handheld.inputs == inputs else None

    def _record(self, posed: Posed, inputs: str) -> SceneRecord:
        usual = next(iter(posed.views.values())).camera
        frames = [
            Frame(
                image=image,
                flange_in_base=Xyzabc.from_pose(view.base_T_camera),
                calibration=None
                if view.camera == usual
                else Calibration(camera=view.camera, camera_in_flange=_NO_MOUNT),
            )
            for image, view in posed.views.items()
        ]
        marker_mm = self._markers.side_mm if self._markers else None
        return SceneRecord(
            camera=usual,
            camera_in_flange=_NO_MOUNT,
            board_z_mm=0 if self._markers else None,
            handheld=Handheld(inputs=inputs, marker_mm=marker_mm, unplaced=posed.unplaced, notes=posed.notes),
            frames=frames,
        )

    def _staged(self, name: str, scene: SceneRecord, images: Mapping[str, Path]) -> tuple[str, SceneRecord]:
        for frame in scene.frames:
            source, link = images[frame.image].resolve(), self._folder / "images" / frame.image
            try:
                link.symlink_to(source)
            except OSError:  # Windows allows links only to some users
                shutil.copyfile(source, link)
        scene.save(self._folder / "scenes" / f"{name}.json")
        return name, scene


def _findings(scene: SceneRecord) -> list[str]:
    assert scene.handheld
    images, total = defaultdict[str, list[str]](list), len(scene.frames) + len(scene.handheld.unplaced)
    for image, cause in sorted(scene.handheld.unplaced.items()):
        images[cause].append(image)
    return scene.handheld.notes + [
        f"{len(names)} of its {total} views cannot be placed, and get no labels: {some(names, _MOST_NAMED)}: {cause}"
        for cause, names in images.items()
    ]
