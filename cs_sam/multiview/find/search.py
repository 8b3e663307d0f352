"""From the key views of each patch of the table to its prisms."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np

from woodencube.cs_sam.multiview.adjust.landmarks import Landmarks
from woodencube.cs_sam.multiview.adjust.orienting import orient
from woodencube.cs_sam.multiview.find.confirmation import drop_holes, propose_confirmed
from woodencube.cs_sam.multiview.find.hints import placed_in, propose_placed, propose_prompted
from woodencube.cs_sam.multiview.find.key_views import Coverage
from woodencube.cs_sam.multiview.find.kinds import find_more, set_pieces_aside
from woodencube.cs_sam.multiview.find.leftovers import leftovers_of, segment_leftovers
from woodencube.cs_sam.multiview.find.mask_generator import MaskGenerator
from woodencube.cs_sam.multiview.find.reconstruction import Reconstruction
from woodencube.cs_sam.multiview.find.selection import select
from woodencube.cs_sam.multiview.find.silhouettes import Window
from woodencube.cs_sam.multiview.find.stated import find_stated
from woodencube.cs_sam.multiview.fit.sharing import share_shapes
from woodencube.cs_sam.multiview.posed import PosedImage
from woodencube.cs_sam.multiview.prisms import Prism
from woodencube.cs_sam.multiview.viewpoints import ImageCache
from woodencube.cs_sam.sam.windows import quarter_windows
from woodencube.dataset.scenes.placed import Placed
from woodencube.dataset.scenes.solutions import Unfitted
from woodencube.geometry.arrays import Bools

if TYPE_CHECKING:
    from woodencube.cs_sam.sam.segmenter import Segmenter

_LEAST_WINDOWS, _MOST_WINDOWS, _LEAST_GAIN = 2, 8, 0.2  # of a field
_AMPLE_GAIN, _MOST_TILES = 0.45, 20  # of a field, for a further window when the texture shows nothing left
_LEAST_PATCH = 0.05  # of a field
_SMALL_SHARE = 1 / 25  # of a window's side: SAM outlines smaller parts badly
_LARGE_FACTOR = 3  # times that width: a silhouette this large shows that the scale suits SAM


@dataclass(eq=False)
class SearchResult:
    """``patches`` has the key views of each patch, which the prisms were fitted in."""

    prisms: list[Prism] = field(default_factory=list)
    unfitted: list[Unfitted] = field(default_factory=list)
    patches: list[list[int]] = field(default_factory=list)
    tables: list[Landmarks] = field(default_factory=list)

    @property
    def keys(self) -> list[int]:
        return list(dict.fromkeys(index for keys in self.patches for index in keys))


def search(
    cache: ImageCache, segmenter: Callable[[], "Segmenter"], edge_mm: float | None, placed: Sequence[Placed]
) -> SearchResult:
    """The first patch that has parts settles the mount and the workplane for the others."""
    rig, result, done = cache.rig, SearchResult(), list[np.ndarray]()
    while True:
        coverage = Coverage(rig)
        waiting = coverage.outside(done)
        if done and coverage.gains(waiting * coverage.searched).max() < _LEAST_PATCH:
            return result
        before = rig.state
        reconstruction, generator = _reconstruct(cache, segmenter, coverage, waiting, done, result.prisms, edge_mm)
        propose_prompted(reconstruction, generator, cache)
        propose_placed(reconstruction, placed)
        reconstruction.settle()
        if reconstruction.prisms:
            result.prisms = select(result.prisms + reconstruction.prisms)
            result.patches.append([each.index for each in reconstruction.images])
            result.tables += [reconstruction.table] if reconstruction.table else []
            result.unfitted += leftovers_of(reconstruction, cache.viewpoints)
            rig.settled = True
        else:
            rig.restore(before)


def search_placed(
    cache: ImageCache, segmenter: Callable[[], "Segmenter"], edge_mm: float | None, placed: Sequence[Placed]
) -> SearchResult:
    """Only the parts that the robot put down. It knows their heights, so one view is enough."""
    rig, result = cache.rig, SearchResult()
    rig.settled = True
    for index in range(min(len(rig.views), _MOST_WINDOWS)):
        (image,) = cache.hold([index])
        result.prisms = select(result.prisms + placed_in(image, placed, rig.base_T_workplane, edge_mm, segmenter))
        result.patches.append([index])
    return result


def _reconstruct(
    cache: ImageCache,
    segmenter: Callable[[], "Segmenter"],
    coverage: Coverage,
    waiting: Bools,
    done: list[np.ndarray],
    known: Sequence[Prism],
    edge_mm: float | None,
) -> tuple[Reconstruction, MaskGenerator]:
    rig, patch = cache.rig, coverage.patch(waiting)
    images = cache.hold(coverage.keys(patch))
    generator = MaskGenerator(segmenter, coverage, patch)
    orientation = orient(cache, images, generator, edge_mm)
    if not rig.settled:  # only now is it known what each view covers
        coverage = Coverage(rig)
        generator.cover(coverage, patch := coverage.patch(coverage.outside(done)))
        images = list(dict.fromkeys([*images, *cache.hold(coverage.keys(patch))]))
    done.append(coverage.bounds_mm(patch))
    if orientation.table:
        rig.learn_pose_errors([each.index for each in orientation.images])

    reconstruction = Reconstruction(
        rig,
        orientation.images,
        generator.region,
        coverage.region(patch & coverage.steep & ~coverage.searched),
        edge_mm,
        orientation.table,
    )
    if edge_mm:
        find_stated(reconstruction, edge_mm)
        reconstruction.admit(images)
    generator.windows[:] = [each for each in generator.windows if each.image in reconstruction.images]
    for number, window in enumerate(generator.windows):
        reconstruction.propose(window.silhouettes, orientation.tops_mm)
        if not number and reconstruction.settle():
            reconstruction.admit(images)
    _segment_further(reconstruction, generator, known, images)
    reconstruction.propose_raised()
    reconstruction.propose_flat()
    reconstruction.settle()
    propose_confirmed(reconstruction)
    reconstruction.settle()
    reconstruction.split()
    find_more(reconstruction)
    segment_leftovers(reconstruction, generator)
    propose_confirmed(reconstruction)
    if reconstruction.settle():
        find_more(reconstruction)
    reconstruction.split()  # what was proposed since may have joined the pieces again
    reconstruction.admit(images)
    share_shapes(reconstruction)
    set_pieces_aside(reconstruction)
    drop_holes(reconstruction)
    return reconstruction, generator


def _segment_further(
    reconstruction: Reconstruction, generator: MaskGenerator, known: Sequence[Prism], images: Sequence[PosedImage]
) -> None:
    """Until SAM has been shown the whole patch. Where the table has a texture, that tells whether anything is left."""
    reconstruction.settle()
    while len(generator.windows) < _MOST_WINDOWS + min(len(generator.tiled), _MOST_TILES):
        image, gain = generator.best(reconstruction.images)
        if not reconstruction.rig.on_grain or not reconstruction.prisms or reconstruction.covered(known):
            enough = gain < _LEAST_GAIN and len(generator.windows) >= _LEAST_WINDOWS
        else:
            enough = all(each.edge_mm for each in reconstruction.prisms) or gain < _AMPLE_GAIN
        if (
            generator.windows
            and _too_small(reconstruction, window := generator.windows[-1])
            and window not in generator.tiled
        ):
            generator.tiled.append(window)
            for tile in quarter_windows(window.xyxy_px):
                reconstruction.propose(generator.segment(window.image, [*known, *reconstruction.final], tile))
                generator.tiled.append(generator.windows[-1])
        elif enough or not image:
            return
        else:
            reconstruction.propose(generator.segment(image, [*known, *reconstruction.final]))
        if reconstruction.settle() and len(generator.windows) == 1:
            reconstruction.admit(images)


def _too_small(reconstruction: Reconstruction, window: Window) -> bool:
    """Whether the parts are too small for SAM at this window's scale. If it shows nothing large, they may be."""
    sizes_px = [each.area_mm2**0.5 / window.image.pixel_mm(each.centre_mm) for each in reconstruction.sure]
    if not sizes_px and any(
        each.polygon.area > (_LARGE_FACTOR * _SMALL_SHARE) ** 2 * np.prod(window.xyxy_px[2:] - window.xyxy_px[:2])
        for each in window.silhouettes
    ):
        return False
    return bool(np.median(sizes_px or [0]) < _SMALL_SHARE * (window.xyxy_px[2:] - window.xyxy_px[:2]).max())
