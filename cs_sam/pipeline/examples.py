"""Finding, in a folder of images, the other objects of the classes that the prompts show."""

import threading
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cached_property
from pathlib import Path

import numpy as np

from woodencube.cs_sam.alike.finder import EXAMPLES_A_CLASS, AlikeFinder, Found
from woodencube.cs_sam.alike.gallery import MOST_FOUND
from woodencube.cs_sam.alike.proposals import Proposal
from woodencube.cs_sam.annotator import Annotator
from woodencube.cs_sam.pipeline.batch import Job, prompts_in
from woodencube.cs_sam.prompts import Prompt
from woodencube.dataset.files import file_digest, text_digest
from woodencube.dataset.images import check_image, read_image
from woodencube.geometry.arrays import Rgb
from woodencube.geometry.errors import IMAGE_FAULTS, ModelError

_MOST_SURVEYED = 150  # images
_IMAGES_A_CLASS = 4  # that its examples are taken from

Progress = Callable[[Sequence[Job]], Iterable[object]]


class Examples:
    """The prompts as examples. Nothing is loaded until an image needs it.

    A spread of the images is searched before the first is labelled, since what they show helps to tell classes.
    """

    def __init__(self, annotator: Annotator, jobs: Sequence[Job]) -> None:
        self._annotator, self._jobs = annotator, jobs
        self._finder: AlikeFinder | None = None
        self._surveyed: dict[Path, list[Proposal]] = {}
        self._preparing = threading.Lock()
        self._examples: dict[Path, list[Prompt]] = {}
        objects, images = Counter[str](), Counter[str]()
        for job in (each for each in jobs if each.prompts):
            with suppress(*IMAGE_FAULTS):  # it is reported when the image is done
                check_image(job.image)
                prompts = _prompts(job)
                names = [each.name for each in prompts]
                if any(objects[name] < EXAMPLES_A_CLASS and images[name] < _IMAGES_A_CLASS for name in names):
                    self._examples[job.image] = prompts
                    objects.update(names)
                    images.update(set(names))

    @cached_property
    def digest(self) -> str:
        examples = [(file_digest(image), prompts) for image, prompts in self._examples.items()]
        return text_digest(repr((str(self._annotator.settings.alike_model), examples)))

    def find(self, job: Job, image: Rgb, prompts: Sequence[Prompt], focal_px: float | None) -> Found:
        finder, proposals = self.prepare(), self._surveyed.pop(job.image, None)
        if proposals is None:
            proposals = finder.search(image, prompts)
        return finder.label(image, prompts, proposals, focal_px=focal_px)

    def prepare(self, progress: Progress = iter) -> AlikeFinder:
        with self._preparing:
            self._finder = self._finder or self._survey(progress)
        return self._finder

    def _readable(self) -> Iterator[tuple[Rgb, list[Prompt]]]:
        for path, prompts in self._examples.items():
            with suppress(*IMAGE_FAULTS):  # it is reported when the image is done
                yield read_image(path), prompts

    def _survey(self, progress: Progress) -> AlikeFinder:
        finder = AlikeFinder(self._readable(), self._annotator)
        found = list[Proposal]()

        def search(job: Job) -> list[Proposal] | None:
            try:
                return finder.search(read_image(job.image), _prompts(job))
            except ModelError:
                raise
            except IMAGE_FAULTS:  # it is reported when the image is done
                return None

        jobs = [self._jobs[index] for index in np.random.default_rng(0).permutation(len(self._jobs))[:_MOST_SURVEYED]]
        pool = ThreadPoolExecutor(2)
        try:
            for _, job, proposals in zip(progress(jobs), jobs, pool.map(search, jobs), strict=True):
                if proposals is not None:
                    self._surveyed[job.image] = proposals
                    found += proposals
                if len(found) > MOST_FOUND:
                    break
        finally:
            pool.shutdown(cancel_futures=True)
        finder.learn(found)
        return finder


def _prompts(job: Job) -> list[Prompt]:
    return prompts_in(job.prompts, job.image) if job.prompts else []
