"""Label a folder of images into a dataset, one image at a time, so that the command can stop and resume."""

import math
from collections import defaultdict, deque
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from enum import Enum
from functools import cached_property
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING

from woodencube.cs_sam.annotator import Annotator
from woodencube.cs_sam.prompts import Prompt
from woodencube.cs_sam.sam.weights import fingerprint
from woodencube.cs_sam.settings import Settings
from woodencube.dataset.exchange.formats.sheets import Sheet
from woodencube.dataset.exchange.pairing import ImageFinder, clash, marks_in, same_marks, stems_of
from woodencube.dataset.exchange.sources import read_source, walk
from woodencube.dataset.files import file_digest, text_digest
from woodencube.dataset.folders import stem_key
from woodencube.dataset.image_folders import images_in
from woodencube.dataset.images import check_image, focal_length_px, image_size, read_image
from woodencube.dataset.labels import DOUBTED
from woodencube.dataset.plots.preview import write_preview
from woodencube.dataset.records import Origin, UnfittedPlace
from woodencube.dataset.scenes.unfitted import waiting_places
from woodencube.dataset.store import Dataset, whole_state
from woodencube.geometry.arrays import Rgb
from woodencube.geometry.boxes import envelope
from woodencube.geometry.errors import IMAGE_FAULTS, ModelError, WoodenCubeError, refuse, some

if TYPE_CHECKING:
    from woodencube.cs_sam.pipeline.examples import Examples

_ALIKE = "alike"
_MOST_OVERLAPPED_PX = 64_000_000


@dataclass(frozen=True)
class Job:
    """``name`` is the image's in the dataset, where it ``replaces`` another only if that was asked for."""

    image: Path
    prompts: Sheet | None
    name: str = ""
    replaces: bool = False
    renamed: str = ""
    """Its stem with its folder's name in front, if another folder has an image of its name."""
    unsure: tuple[UnfittedPlace, ...] | None = None
    """Where the detector that gave the prompts saw something, and gave none. None if no detector has looked."""

    @property
    def given_stem(self) -> str:
        return self.renamed or self.image.stem

    @property
    def stem(self) -> str:
        return Path(self.name).stem

    def add_to(self, dataset: Dataset, digest: str) -> None:
        dataset.add_image(self.image, digest, self.stem, replace=self.replaces)


@dataclass(frozen=True)
class Plan:
    """The images to do, the files that had to be refused, and remarks."""

    jobs: list[Job]
    refusals: list[str]
    notes: list[str]


class Status(Enum):
    LABELLED = "labelled"
    UNCHANGED = "unchanged since last time"
    EDITED = "brought up to date, with a person's edits"
    KEPT = "kept as a person left them"
    NO_PROMPTS = "without a prompt file, left unlabelled"
    NOTHING_FOUND = "in which nothing was found, left unlabelled"
    EARLIER = "left with their earlier labels"
    UNSOLVED = "of unsolved scenes, left unlabelled"
    FAILED = "failed"


@dataclass(frozen=True)
class Outcome:
    """``image`` is where it is in the dataset, or would have been."""

    image: Path
    status: Status
    labels: int = 0
    doubted: int = 0
    message: str = ""
    unfitted: bool = False
    """Whether it waits for a person, since a part may be missing in it."""


def plan_run(
    images: Path, prompts: Path | None, dataset: Dataset, format_name: str | None = None, classes: Sequence[str] = ()
) -> Plan:
    """Pair images with their prompts.

    ``images`` is a folder, a dataset or one image. ``prompts`` is a folder of label files, or one, in any format.
    """
    if prompts and prompts.resolve().is_relative_to(dataset.labels_dir.resolve()):
        raise WoodenCubeError(f"The labels would replace the prompts in {prompts}; choose another --out.")
    found = images_in(images, rename=True)
    if prompts is None:
        jobs = [Job(path, None, renamed=found.renamed.get(path, "")) for path in found.files.values()]
        return Plan(jobs, found.clash_messages(), found.notes)
    keys = {*found.files, *found.clashes, *(stem_key(path.stem) for path in found.renamed)}
    mirrored = {path.parent.name for path in found.files.values() if path.parent not in (images, images / "images")}
    files = list(walk(prompts, [dataset.labels_dir])) if prompts.is_dir() else [prompts]
    # Subfolders count only if the images have the like, or the folder has no prompts. So an old copy does no harm.
    for searched in ([e for e in files if prompts in (e, e.parent) or e.parent.name in mirrored], files):
        with whole_state(prompts):
            source = read_source(prompts, searched, keys, format_name, classes, mixed=True)
        finder, sheets = ImageFinder(found.files.values(), source.sheets, found.renamed), defaultdict(list)
        for sheet in source.sheets:
            sheets[finder.find(sheet)].append(sheet)
        strays = sheets.pop(None, [])
        if sheets:
            break

    jobs = [
        Job(path, _one_of(sheets.get(path, [])), renamed=found.renamed.get(path, "")) for path in found.files.values()
    ]
    broken = [fault for sheet in strays if not sheet.labelled for fault in sheet.faults]
    if not any(job.prompts for job in jobs) and (broken or not found.clashes):
        raise WoodenCubeError(
            "\n".join(broken)
            or f"No image has prompts: {prompts} should hold labels for images such as {jobs[0].image.name}."
        )
    unused = [
        f"{sheet.names[0]} in {sheet.source.name}" if sheet.one_of_many else sheet.source.name
        for sheet in strays
        if sheet.labelled and stem_key(stems_of(sheet)[0]) not in keys
    ]
    notes = [note for job in jobs if job.prompts for note in job.prompts.left_out + job.prompts.notes]
    notes += [
        f"{path}: not read, as it is not like the other prompt files"
        for path in source.unread
        if stem_key(path.stem) in keys
    ]
    if unused and not images.is_file():
        notes.append(f"No image for {len(unused)} prompt file{'s' * (len(unused) > 1)}: {some(unused)}")
    return Plan(jobs, found.clash_messages() + broken, list(dict.fromkeys(found.notes + notes)))


def _one_of(sheets: list[Sheet]) -> Sheet | None:
    """An image's prompts. Files that disagree fail it."""
    sheets = [each for each in sheets if each.faults or each.marks or (each.labelled and not each.left_out)]
    if not all(same_marks(sheets[0], other) for other in sheets[1:]):
        return Sheet(sheets[0].source, faults=[clash(sheets)])
    return sheets[0] if sheets else None


def attempt(dataset: Dataset, image: Path, work: Callable[[], Status], *, preview: bool = False) -> Outcome:
    """Do the work on one image, and say what the dataset then holds for it."""
    try:
        status = work()
        doubts = _doubts(dataset, image.stem)
        if preview:
            write_preview(dataset, image)
        doubted = sum(doubt >= DOUBTED for doubt in doubts)
        return Outcome(image, status, len(doubts), doubted, unfitted=bool(waiting_places(dataset, image.stem)))
    except ModelError:
        raise
    except IMAGE_FAULTS as error:
        return Outcome(image, Status.FAILED, message=str(error))


def _doubts(dataset: Dataset, stem: str) -> list[float]:
    """Of each label. The record of an untouched file has them all, and is far quicker to read."""
    record = dataset.record(stem)
    if record and dataset.is_as_written(stem, record):
        return [label.whole_doubt for label in record.labels]
    return [label.doubt for label in dataset.labels(stem) or ()]


class Labeller:
    """Labels images one by one.

    Where a detector or the examples were to find the objects, each place that got no label though it may hold one is
    marked. If they find nothing, the image stays unlabelled, and is marked too.
    """

    def __init__(self, annotator: Annotator, dataset: Dataset, examples: "Examples | None" = None) -> None:
        self._annotator, self._dataset, self._examples = annotator, dataset, examples

    @cached_property
    def _recipe(self) -> tuple[str, ...]:
        settings = self._annotator.settings
        return (
            version("woodencube"),
            settings.method,
            settings.shape,
            str(settings.enclosing_prompts),
            fingerprint(self._annotator.weights),
        )

    def do(self, job: Job, *, preview: bool = False) -> Outcome:
        """Bring one image's labels up to date. A fault in its files fails that image alone."""
        return attempt(self._dataset, self._dataset.images_dir / job.name, lambda: self.update(job), preview=preview)

    def do_all(self, jobs: Sequence[Job], *, preview: bool = False) -> Generator[Outcome]:
        """In order. The next image is begun early, so that its decoding and SAM overlap this one's fit."""
        with ThreadPoolExecutor(2) as pool:
            begun = deque[Future[Outcome]]()
            for job in jobs:
                begun.append(pool.submit(self.do, job, preview=preview))
                may_stay = 1 if _fits_twice(job.image) else 0
                while len(begun) > may_stay:
                    yield begun.popleft().result()
            yield from (each.result() for each in begun)

    def update(self, job: Job) -> Status:
        """As ``do``, but faults are raised."""
        dataset, stem = self._dataset, job.stem
        check_image(job.image)
        digest = file_digest(job.image)
        prompts = prompts_in(job.prompts, job.image) if job.prompts else None
        examples = None if prompts == [] else self._examples  # an empty prompt file says that there is no object
        if dataset.edited(stem):
            job.add_to(dataset, digest)
            return Status.KEPT
        current = dataset.current_origin(stem)
        if not job.prompts and current and not (examples and current.method == _ALIKE):  # their source knew better
            job.add_to(dataset, digest)
            if dataset.current_origin(stem):
                return Status.UNCHANGED
        if not (job.prompts or examples) and job.unsure is None:
            job.add_to(dataset, digest)
            return Status.NO_PROMPTS
        origin = self._origin(job, digest, prompts, examples)
        if current and current.inputs == origin.inputs:
            job.add_to(dataset, digest)
            return Status.UNCHANGED

        image = read_image(job.image)
        job.add_to(dataset, digest)
        prompts, focal_px, unsure = prompts or [], focal_length_px(job.image), list(job.unsure or ())
        if examples:
            found = examples.find(job, image, prompts, focal_px)
            labels, unsure = found.labels, unsure + found.unsure
        else:
            labels = self._annotator.label(image, prompts, focal_px=focal_px)
        if labels or job.prompts:
            return Status.LABELLED if dataset.write_machine_labels(stem, labels, origin, unsure) else Status.KEPT
        # The marks stay, for whoever labels the image. An empty label file would be background to any other tool.
        with dataset.transaction():
            dataset.write_machine_labels(stem, [], origin, unsure or [_whole(image)])
            dataset.drop_machine_labels(stem)
        return Status.NOTHING_FOUND

    def _origin(self, job: Job, digest: str, prompts: list[Prompt] | None, examples: "Examples | None") -> Origin:
        settings = self._annotator.settings
        inputs = text_digest(repr((self._recipe, digest, prompts, examples and examples.digest, job.unsure or None)))
        method = _ALIKE if examples and prompts is None else settings.method
        return Origin(method=method, model=model_name(settings), shape=settings.shape, inputs=inputs)


def _whole(image: Rgb) -> UnfittedPlace:
    height, width = image.shape[:2]
    return UnfittedPlace(x_px=width / 2, y_px=height / 2, radius_px=max(width, height) / 2)


def _fits_twice(image: Path) -> bool:
    """Whether there is memory for another image beside it."""
    with suppress(WoodenCubeError, OSError):  # it is reported when the image is done
        return math.prod(image_size(image)) < _MOST_OVERLAPPED_PX
    return True


def model_name(settings: Settings) -> str:
    """The model as a dataset records it, without the folders of the machine that it was on."""
    return Path(settings.model).name if Path(settings.model).expanduser().exists() else str(settings.model)


def prompts_in(sheet: Sheet, image: Path | None = None) -> list[Prompt]:
    """The horizontal boxes round a sheet's objects, checked against the image if it is given."""
    prompts, faults = [], []
    shape = image_size(image)[::-1] if image else None
    for mark in marks_in(sheet, image):
        prompts.append(Prompt(mark.name, tuple(envelope(mark.points).tolist()), difficulty=mark.difficulty))
        try:
            if shape:
                prompts[-1].check(shape)
        except WoodenCubeError as error:
            faults.append(f"{sheet.title}, {mark.place}: {error}")
    refuse(faults)
    return prompts
