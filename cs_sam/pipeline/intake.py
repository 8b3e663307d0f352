"""Taking a scene's images and prompts into a dataset. The images are digested and copied while it is solved."""

from concurrent.futures import Executor
from pathlib import Path

from woodencube.cs_sam.pipeline.batch import prompts_in
from woodencube.cs_sam.pipeline.scene_jobs import SceneJob, Shot
from woodencube.cs_sam.prompts import Prompt
from woodencube.dataset.files import file_digest
from woodencube.dataset.images import image_size, read_image
from woodencube.dataset.scenes.recorded import SceneRecord
from woodencube.dataset.scenes.solutions import is_unnamed
from woodencube.dataset.store import Dataset
from woodencube.geometry.arrays import Rgb
from woodencube.geometry.boxes import envelope
from woodencube.geometry.errors import WoodenCubeError

_IMAGE_FAULTS = (WoodenCubeError, PermissionError, FileNotFoundError)


class Intake:
    """``prompts``, ``digests`` and ``faults`` go by the image's name. The last two are whole only after ``wait``."""

    def __init__(self, dataset: Dataset, job: SceneJob, background: Executor) -> None:
        self._dataset, self._job = dataset, job
        self.prompts: dict[str, list[Prompt]] = {}
        self.digests: dict[str, str] = {}
        self.faults: dict[str, WoodenCubeError] = {}
        self._copy = dataset.root / "scenes" / f"{job.name}.json"
        self._held = SceneRecord.load(self._copy) if self._copy.exists() else None
        self._shared = {each.image for each in job.scene.frames} & {e.image for e in (self._held or job.scene).frames}
        if not self._shared:
            raise WoodenCubeError(f"{self._copy} is another scene of the same name; rename the new one.")
        for shot in job.shots:
            try:
                self._check(shot)
            except _IMAGE_FAULTS as error:
                self.faults[shot.job.image.name] = WoodenCubeError(str(error))
        self._adding = {shot.job.image.name: background.submit(self._add, shot.job.image) for shot in self.sound_shots}

    @property
    def sound_shots(self) -> list[Shot]:
        return [shot for shot in self._job.shots if shot.job.image.name not in self.faults]

    def wait(self) -> None:
        """Until every image is in the dataset or refused. The dataset's lock must be free."""
        for name, adding in self._adding.items():
            try:
                self.digests[name] = adding.result()
            except _IMAGE_FAULTS as error:
                self.faults[name] = WoodenCubeError(str(error))

    def read(self, image: Path) -> Rgb:
        try:
            return read_image(image)
        except WoodenCubeError as error:
            self.faults[image.name] = error
            raise

    def store_poses(self) -> None:
        """Copy the scene's file into the dataset."""
        # If the dataset refused the images as those of another recording, it keeps that recording's poses too.
        # In place there is nothing to copy, and a recording that is still running may have added to the file.
        in_place = self._job.folder.resolve() == self._copy.parent.resolve()
        if not in_place and self._held != self._job.scene and self._shared & self.digests.keys():
            self._job.scene.save(self._copy)

    def _check(self, shot: Shot) -> None:
        image, camera = shot.job.image, shot.view.camera
        if (size := image_size(image)) != (camera.width, camera.height):
            raise WoodenCubeError(
                f"{image} is {size[0]} x {size[1]}, but its calibration is for {camera.width} x {camera.height}"
            )
        if shot.job.prompts:
            self.prompts[image.name] = prompts_in(shot.job.prompts, image)
        elif drawn := drawn_prompts(self._dataset, image.stem):
            self.prompts[image.name] = drawn

    def _add(self, image: Path) -> str:
        self._dataset.add_image(image, digest := file_digest(image))
        return digest


def drawn_prompts(dataset: Dataset, stem: str) -> list[Prompt]:
    """The labels that a person has made in a view serve as its prompts."""
    labels = dataset.labels(stem) if dataset.edited(stem) else None
    own = (label for label in labels or () if label.cube is None and not is_unnamed(label.name))
    return [Prompt(label.name, tuple(envelope(label.quad).tolist())) for label in own]


def gives_classes(dataset: Dataset, job: SceneJob) -> bool:
    """Whether anything names parts of the scene."""
    try:
        return bool(job.placed) or any(e.job.prompts or drawn_prompts(dataset, e.job.image.stem) for e in job.shots)
    except _IMAGE_FAULTS:  # it is reported when the scene is done
        return False
