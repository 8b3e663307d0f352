"""Label a folder of images into a dataset, one image at a time, so that a run can stop and resume."""

from dataclasses import dataclass
from enum import Enum
from importlib.metadata import version
from pathlib import Path

from woodencube.cs_sam.annotator import Annotator
from woodencube.cs_sam.prompts import Prompt
from woodencube.cs_sam.weights import fingerprint
from woodencube.dataset.files import file_digest, text_digest
from woodencube.dataset.folders import list_files
from woodencube.dataset.formats import dota
from woodencube.dataset.images import IMAGE_SUFFIXES, check_image, read_image
from woodencube.dataset.labels import DOUBTED, Label
from woodencube.dataset.preview import write_preview
from woodencube.dataset.records import Origin
from woodencube.dataset.store import Dataset
from woodencube.geometry.boxes import envelope
from woodencube.geometry.errors import ModelError, WoodenCubeError


@dataclass(frozen=True)
class Job:
    image: Path
    prompts: Path | None


@dataclass(frozen=True)
class Plan:
    """The images to do, the files that had to be refused, and the prompt files that have no image."""

    jobs: list[Job]
    refusals: list[str]
    unused_prompts: list[Path]


class Status(Enum):
    LABELLED = "labelled"
    UNCHANGED = "unchanged since the last run"
    KEPT = "kept as a person left them"
    NO_PROMPTS = "without a prompt file, left unlabelled"
    FAILED = "failed"


@dataclass(frozen=True)
class Outcome:
    image: Path
    status: Status
    labels: int = 0
    doubted: int = 0
    message: str = ""


def plan_run(images: Path, prompts_dir: Path, dataset: Dataset) -> Plan:
    """Pair images with prompt files by stem. ``images`` is a folder, a dataset or one image."""
    if prompts_dir.resolve() == dataset.labels_dir.resolve():
        raise WoodenCubeError(f"The labels would replace the prompts in {prompts_dir}; choose another --out.")
    found = list_files(images, IMAGE_SUFFIXES)
    if (images / "images").is_dir() and ((images / "labelTxt").is_dir() or not found.files):
        found = list_files(images / "images", IMAGE_SUFFIXES)
    if not found.files and not found.clashes:
        raise WoodenCubeError(f"{images} holds no JPEG, PNG, BMP or TIFF image. Subfolders are not searched.")
    prompts = list_files(prompts_dir, {".txt"})
    jobs = [Job(path, prompts.files.get(key)) for key, path in found.files.items() if key not in prompts.clashes]
    refusals = found.clash_messages() + prompts.clash_messages()
    if not refusals and not any(job.prompts for job in jobs):
        raise WoodenCubeError(
            f"No image has prompts: {prompts_dir} should hold files such as {jobs[0].image.stem}.txt."
        )
    unused = [path for key, path in prompts.files.items() if key not in found.files and key not in found.clashes]
    return Plan(jobs, refusals, [] if images.is_file() else unused)


class Labeller:
    """Does the jobs of one run."""

    def __init__(self, annotator: Annotator, dataset: Dataset) -> None:
        self._annotator, self._dataset = annotator, dataset
        settings = annotator.settings
        self._recipe = (version("woodencube"), settings.method, settings.shape, fingerprint(annotator.weights))

    def do(self, job: Job, *, preview: bool = False) -> Outcome:
        """Bring one image's labels up to date. A fault in its files fails that image alone."""
        try:
            status = self._do(job)
            labels = self._dataset.labels(job.image.stem) or []
            if preview:
                write_preview(self._dataset, job.image)
            return Outcome(job.image, status, len(labels), sum(label.doubt >= DOUBTED for label in labels))
        except ModelError:
            raise
        except (WoodenCubeError, PermissionError, FileNotFoundError) as error:
            return Outcome(job.image, Status.FAILED, message=str(error))

    def _do(self, job: Job) -> Status:
        dataset, stem = self._dataset, job.image.stem
        check_image(job.image)
        digest = file_digest(job.image)
        prompts = read_prompts(job.prompts) if job.prompts else None
        origin = self._origin(digest, prompts)
        current = dataset.current_origin(stem)
        status = None
        if dataset.edited(stem):
            status = Status.KEPT
        elif prompts is None:
            status = Status.NO_PROMPTS
        elif current and current.inputs == origin.inputs:
            status = Status.UNCHANGED
        if status:
            dataset.add_image(job.image, digest)
            return status

        image = read_image(job.image)
        prompts = read_prompts(job.prompts, image.shape) if job.prompts else []
        dataset.add_image(job.image, digest)
        written = dataset.write_machine_labels(
            stem, self._annotator.label(image, prompts), self._origin(digest, prompts)
        )
        return Status.LABELLED if written else Status.KEPT

    def _origin(self, image_digest: str, prompts: list[Prompt] | None) -> Origin:
        settings = self._annotator.settings
        model = Path(settings.model).name if Path(settings.model).expanduser().exists() else str(settings.model)
        inputs = text_digest(repr((self._recipe, image_digest, prompts)))
        return Origin(method=settings.method, model=model, shape=settings.shape, inputs=inputs)


def read_prompts(path: Path, image_shape: tuple[int, ...] | None = None) -> list[Prompt]:
    """The horizontal boxes round a DOTA file's objects, checked against the image if its shape is given."""

    def prompt(label: Label) -> Prompt:
        return Prompt(label.name, tuple(envelope(label.quad).tolist()), difficulty=label.difficulty)

    labels = dota.read_labels(path, (lambda label: prompt(label).check(image_shape)) if image_shape else None)
    return [prompt(label) for label in labels]
