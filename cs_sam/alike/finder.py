"""Examples in, labels out, on arrays."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from woodencube.cs_sam.alike.gallery import Gallery
from woodencube.cs_sam.alike.heat import HeatModel, mean_over, patch_grid
from woodencube.cs_sam.alike.looks import Look, likeness, look_of
from woodencube.cs_sam.alike.proposals import Proposal, Search
from woodencube.cs_sam.annotator import Annotator
from woodencube.cs_sam.prompts import Prompt
from woodencube.cs_sam.sam.masks import Region
from woodencube.dataset.images import as_rgb
from woodencube.dataset.labels import Label, more_doubted
from woodencube.dataset.records import UnfittedPlace
from woodencube.geometry.arrays import Floats, Rgb
from woodencube.geometry.boxes import grow
from woodencube.geometry.errors import WoodenCubeError
from woodencube.geometry.raster import Raster

EXAMPLES_A_CLASS = 12  # more add little, and each costs time

_CELLS_ACROSS = 2.2  # the smallest class, in the map of heat
_LOOSENESS = 0.03  # of the box that stands for a found object


@dataclass(frozen=True)
class Found:
    """An image's labels, and the places where it may have further objects."""

    labels: list[Label]
    unsure: list[UnfittedPlace]


class AlikeFinder:
    """Finds objects of the classes that ``examples`` show: pairs of an image and some or all of its prompts.

    Several threads may search and label at once.
    """

    def __init__(
        self, examples: Iterable[tuple[np.ndarray, Sequence[Prompt]]], annotator: Annotator | None = None
    ) -> None:
        self._annotator = annotator or Annotator()
        self._encoder = encoder = self._annotator.patch_encoder
        images, regions, chosen, counts = [], [], [], Counter[str]()
        for pixels, prompts in examples:
            images.append(as_rgb(pixels))
            regions.append(own := self._annotator.regions(images[-1], prompts))
            for prompt, region in sorted(zip(prompts, own, strict=True), key=lambda each: each[0].difficulty):
                if region and counts[prompt.name] < EXAMPLES_A_CLASS:
                    counts[prompt.name] += 1
                    chosen.append((len(images) - 1, prompt.name, region))
        if not chosen:
            raise WoodenCubeError("There is no example to go by: give a prompt round an object of each class.")
        self._names = [name for _, name, _ in chosen]
        self._looks = [look_of(encoder, images[index], region, any_turn=True) for index, _, region in chosen]
        sizes_px = np.exp([each.log_size for each in self._looks])
        self._sizes_px = float(sizes_px.min()), float(sizes_px.max())
        self._cell_px = min(np.median(sizes_px[np.array(self._names) == name]) for name in counts) / _CELLS_ACROSS
        grids = [patch_grid(encoder, each, self._cell_px) for each in images]
        means = np.array([mean_over(grids[index], region) for index, _, region in chosen])
        self._heat = HeatModel.of(grids, [list(filter(None, own)) for own in regions], means)
        self._gallery: Gallery | None = None

    def find(self, image: np.ndarray, prompts: Sequence[Prompt] = (), *, focal_px: float | None = None) -> Found:
        """A label for each prompt, and then for each other object that is found."""
        return self.label(image, prompts, self.search(image, prompts), focal_px=focal_px)

    def search(self, image: np.ndarray, prompts: Sequence[Prompt] = ()) -> list[Proposal]:
        """What may be an object, apart from those of the prompts."""
        rgb = as_rgb(image)
        grid = patch_grid(self._encoder, rgb, self._cell_px)
        heat = Raster(np.array([self._heat.heat(row) for row in grid.values]), grid.xyxy_px)
        taken = list(filter(None, self._annotator.regions(rgb, prompts)))
        return Search(rgb, heat, partial(self._judge, rgb), taken, self._sizes_px).run(self._annotator.segmenter)

    def learn(self, proposals: Sequence[Proposal]) -> None:
        """Let what was found in many images help to tell the classes. Until then, each image has only its own."""
        self._gallery = Gallery(self._looks, self._names, proposals)

    def label(
        self,
        image: np.ndarray,
        prompts: Sequence[Prompt],
        proposals: Sequence[Proposal],
        *,
        focal_px: float | None = None,
    ) -> Found:
        """The second half of :meth:`find`."""
        verdicts = (self._gallery or Gallery(self._looks, self._names, proposals)).judge(proposals)
        named = [each for each in verdicts if each.name]
        asked = [Prompt(each.name or "", grow(each.proposal.region.xyxy_px, _LOOSENESS).tolist()) for each in named]
        labels = self._annotator.label(image, [*prompts, *asked], focal_px=focal_px)
        for index, verdict in enumerate(named, start=len(prompts)):
            label = more_doubted(labels[index], verdict.doubts)
            labels[index] = replace(label, difficulty=label.difficulty or int(verdict.proposal.cut))
        return Found(labels, [place_round(each.proposal.region.xyxy_px) for each in verdicts if not each.name])

    def _judge(self, image: Rgb, region: Region) -> tuple[Look, float]:
        look = look_of(self._encoder, image, region)
        return look, float(likeness([look], self._looks).max())


def place_round(xyxy: Floats) -> UnfittedPlace:
    """The mark for a box that may hold an object."""
    (x, y), radius = ((xyxy[:2] + xyxy[2:]) / 2).round(1), np.linalg.norm(xyxy[2:] - xyxy[:2]).round() / 2
    return UnfittedPlace(x_px=x, y_px=y, radius_px=radius)
