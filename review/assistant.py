"""The models behind the page's tools. Images are encoded ahead, and nothing is loaded until it is first wanted."""

import threading
from collections import OrderedDict
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from importlib import import_module
from typing import TYPE_CHECKING, Any

import cv2
import numpy as np
from numpy.typing import ArrayLike

from woodencube.cs_sam.sam.windows import centred_window
from woodencube.dataset.images import focal_length_px, read_image
from woodencube.geometry.arrays import Floats, Rgb
from woodencube.geometry.boxes import clip_to_image, envelope, grow, image_xyxy
from woodencube.geometry.errors import WoodenCubeError
from woodencube.review.catalogue import Catalogue
from woodencube.review.messages import Answer, Ask, Box, Likeness
from woodencube.review.pictures import pixels_of

if TYPE_CHECKING:
    from woodencube.cs_sam import AlikeFinder, Annotator, Prompt
    from woodencube.cs_sam.fit.fitting import Fit
    from woodencube.cs_sam.sam.masks import Mask
    from woodencube.cs_sam.sam.segmenter import Embedding

_MOST_IMAGES, _MOST_WINDOWS = 6, 6
_MOST_OBJECTS_ACROSS, _OBJECTS_ACROSS, _LEAST_OBJECT_PX = 12, 8, 12
_LOOSENESS = 0.08  # of the box round a label, as a prompt
_PEERS = 2  # earlier objects of the image, fitted with the new one: they share its camera and often its size


@dataclass
class _Encoded:
    whole: "Embedding"
    windows: list["Embedding"] = field(default_factory=list)
    peers: list[tuple["Prompt", "Mask", Floats]] = field(default_factory=list)
    fits: list["Fit"] = field(default_factory=list)
    """The last objects that were fitted together."""


class Assistant:
    """``settings`` are those of the :class:`Annotator`."""

    def __init__(self, catalogue: Catalogue, **settings: Any) -> None:
        self._catalogue, self._settings = catalogue, settings
        self._finder: tuple[tuple[str, list[Prompt]], AlikeFinder] | None = None
        self._encoded: OrderedDict[str, _Encoded] = OrderedDict()
        self._encoding, self._answering = threading.RLock(), threading.Lock()
        self._background = ThreadPoolExecutor(1)
        self._wanted: list[str] = []

    def prepare(self, stems: list[str]) -> None:
        """Encode the first image now, and the others in the background in place of any that still wait."""
        self._wanted = stems[1 : _MOST_IMAGES // 2]
        self._encode(stems[0])
        import_module("woodencube.cs_sam.pipeline.another_cube")  # or the first prompt would wait for that
        for stem in self._wanted:
            self._background.submit(self._encode_if_wanted, stem)

    def check(self, stem: str) -> None:
        """Have the trained run look at an image, if there is one and it has not yet."""
        opinion, path = self._catalogue.opinion, self._catalogue.image(stem)
        if opinion.asked and stem not in opinion:
            try:
                image = read_image(path)
            except (WoodenCubeError, OSError):  # it is reported when the image is opened
                image = None
            opinion.look_at(stem, image)
            self._catalogue.note(stem)

    def check_all(self, pause: Callable[[], object]) -> None:
        self._catalogue.usable.wait()
        for stem in self._catalogue.queue() if self._catalogue.opinion.asked else ():
            pause()
            self.check(stem)

    def close(self) -> None:
        self._background.shutdown(cancel_futures=True)

    def answer(self, stem: str, ask: Ask) -> Answer:
        from woodencube.cs_sam.annotator import extent_of, labels_of
        from woodencube.cs_sam.fit.fitting import fit_ours
        from woodencube.cs_sam.pipeline.another_cube import another_cube
        from woodencube.cs_sam.prompts import Prompt
        from woodencube.cs_sam.sam.clicks import as_boxes

        image, prompt = pixels_of(self._catalogue.image(stem)), Prompt("object", ask.box, ask.inside, ask.outside)
        prompt.check(image.shape)
        encoded = self._encode(stem)
        with self._answering:
            segmenter = self._annotator.segmenter
            (asked,) = as_boxes(segmenter, encoded.whole, [prompt])
            mask = None if asked.box else segmenter.segment(encoded.whole, [asked])[0]
            extent = extent_of(asked, mask, image)
            embedding = self._closest_look(encoded, image, extent)
            if mask is None or embedding is not encoded.whole:
                (mask,) = segmenter.segment(embedding, [asked])
            centre = (extent[:2] + extent[2:]) / 2
            others = [peer for peer in encoded.peers if not _holds(peer[2], centre)]
            encoded.peers = together = [*others[-_PEERS:], (prompt, mask, extent)]
            if quick := another_cube(image, prompt, mask, encoded.fits):
                fits = [*(each for each in encoded.fits if not _holds(envelope(each.quad), centre)), quick]
            else:
                fits = encoded.fits = fit_ours(image, [each[0] for each in together], [each[1] for each in together])

        outlines, region = [], fits[-1].region
        if region:
            cells = region.cells
            contours = cv2.findContours(cells.values, cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)[0]
            outlines = [((each[:, 0] + 0.5) * cells.cell_px + cells.xyxy_px[:2]).tolist() for each in contours]
        label = Box.of(labels_of(fits, image.shape)[-1])
        return Answer(sheet=stem, label=label, mask=outlines, hull=region.hull.tolist() if region else [])

    def find_alike(self, stem: str, likeness: Likeness) -> list[Box]:
        """Labels for the image's other objects that are like the examples."""
        from woodencube.cs_sam import AlikeFinder

        path, source = self._catalogue.image(stem), pixels_of(self._catalogue.image(likeness.source))
        image, examples = pixels_of(path), _prompts(likeness.examples, source)
        known = _prompts(likeness.known, image)
        with self._answering:
            if not self._finder or self._finder[0] != (likeness.source, examples):
                self._finder = (likeness.source, examples), AlikeFinder([(source, examples)], self._annotator)
            found = self._finder[1].find(image, known, focal_px=focal_length_px(path))
        return [Box.of(label) for label in found.labels[len(known) :]]

    def _closest_look(self, encoded: _Encoded, image: Rgb, xyxy: Floats) -> "Embedding":
        """An encoded window in which an object is large enough. A new one is made wide, to serve its neighbours."""
        size_px, needed = (
            max((xyxy[2:] - xyxy[:2]).max(), _LEAST_OBJECT_PX),
            clip_to_image(grow(xyxy, 0.2), image.shape),
        )
        for embedding in [encoded.whole, *encoded.windows]:
            low, high = np.split(embedding.xyxy_px, 2)
            holds = (low <= needed[:2]).all() and (needed[2:] <= high).all()
            if holds and (high - low).max() <= _MOST_OBJECTS_ACROSS * size_px:
                return embedding
        embedding = self._annotator.segmenter.embed(image, centred_window(xyxy, _OBJECTS_ACROSS * size_px, image.shape))
        encoded.windows = [embedding, *encoded.windows][:_MOST_WINDOWS]
        return embedding

    def _encode_if_wanted(self, stem: str) -> None:
        with self._answering:  # a waiting prompt goes first
            pass
        with suppress(WoodenCubeError, OSError):  # it is reported when the image is opened
            if stem in self._wanted:
                self._encode(stem)

    def _encode(self, stem: str) -> _Encoded:
        if found := self._encoded.get(stem):
            return found
        with self._encoding:
            if stem not in self._encoded:
                image = pixels_of(self._catalogue.image(stem))
                self._encoded[stem] = _Encoded(self._annotator.segmenter.embed(image, image_xyxy(image.shape)))
                if len(self._encoded) > _MOST_IMAGES:
                    self._encoded.popitem(last=False)
            return self._encoded[stem]

    @cached_property
    def _annotator(self) -> "Annotator":
        from woodencube.cs_sam import Annotator

        return Annotator(**{name: value for name, value in self._settings.items() if value})


def _prompts(boxes: list[Box], image: Rgb) -> list["Prompt"]:
    """Round the labels that are in the image. A label is a top face, so the box that it was made from is better."""
    from woodencube.cs_sam import Prompt

    prompts = []
    for box in boxes:
        xyxy = grow(envelope(np.array(box.quad)), _LOOSENESS)
        if box.prompt and _holds(box.prompt, (xyxy[:2] + xyxy[2:]) / 2):
            xyxy = np.array(box.prompt)
        with suppress(WoodenCubeError):
            prompt = Prompt(box.name, tuple(xyxy.tolist()), difficulty=box.difficulty)
            prompt.check(image.shape)
            prompts.append(prompt)
    return prompts


def _holds(xyxy: ArrayLike, point: Floats) -> bool:
    low, high = np.reshape(xyxy, (2, 2))
    return bool(((low <= point) & (point <= high)).all())
