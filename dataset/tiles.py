"""Cutting large images into tiles, and putting the tiles' detections back together."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from itertools import compress
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from woodencube.dataset.carried_headings import all_headings, give_headings
from woodencube.dataset.detections import read_detections
from woodencube.dataset.exchange.formats import dota
from woodencube.dataset.files import ManyFiles, decoded, file_digest, write_new
from woodencube.dataset.folders import stem_key
from woodencube.dataset.image_folders import unlisted_in
from woodencube.dataset.images import processes_for, read_image
from woodencube.dataset.labels import LabelColumns
from woodencube.dataset.parallel import in_batches
from woodencube.dataset.records import UnfittedPlace
from woodencube.dataset.related.fingerprints import fingerprints
from woodencube.dataset.related.policy import find_related
from woodencube.dataset.scenes.unfitted import waiting_places
from woodencube.dataset.splits import SplitsRecord, read_splits
from woodencube.dataset.store import Dataset
from woodencube.dataset.table import BoxTable
from woodencube.dataset.tile_grid import Size, padded, tile_corners
from woodencube.dataset.tile_names import MOST_SCALE, TilePlace
from woodencube.geometry.arrays import Floats, Rgb
from woodencube.geometry.boxes import box_to_quad, clip_to_image, untangled, xyxy_to_quad
from woodencube.geometry.errors import WoodenCubeError
from woodencube.geometry.overlap import intersection_area, rotated_nms
from woodencube.geometry.raster import Raster

_PADDING_RGB = (124, 116, 104)  # ImageNet's mean, as MMRotate pads
_LEAST_SHARE = 0.7  # of an object, for a tile to keep its label, as in DOTA_devkit
_CUT = 2  # DOTA_devkit's difficulty for an object that the tile cuts
_MOST_OVERLAP = 0.8  # of a tile. Each pixel is then in 25 tiles
_MOST_SIZE_PX = 16_384  # such a tile takes 0.8 GB
_LEAST_SCALE = 0.01  # the largest image is then 320 pixels long
_LEAST_AREA_PX2 = 1e-6  # below this, an object's area is rounding error


@dataclass(frozen=True)
class Tiling:
    size: int = 1024
    overlap: int = 200
    scales: tuple[float, ...] = (1,)

    def __post_init__(self) -> None:
        if not (0 <= self.overlap <= _MOST_OVERLAP * self.size and 0 < self.size <= _MOST_SIZE_PX):
            raise WoodenCubeError(
                f"The overlap must be at most {_MOST_OVERLAP:.0%} of the size, and that at most {_MOST_SIZE_PX}. "
                f"They are {self.overlap} and {self.size}."
            )
        if not all(_LEAST_SCALE <= scale <= MOST_SCALE and float(f"{scale:g}") == scale for scale in self.scales):
            raise WoodenCubeError(f"Scales lie between {_LEAST_SCALE} and {MOST_SCALE}, with at most six digits.")

    def places(self, stem: str, width: int, height: int) -> Iterator[TilePlace]:
        """The tiles of an image, at each scale."""
        step = self.size - self.overlap
        for scale in dict.fromkeys(self.scales):
            scaled = math.ceil(width * scale), math.ceil(height * scale)
            for left, top in tile_corners(scaled, (self.size, self.size), (step, step)):
                yield TilePlace(stem, scale, left, top)

    def cut(self, image: Rgb, place: TilePlace) -> Rgb:
        """A tile's pixels, padded where the image ends."""
        if place.scale == 1:
            pixels = image[place.top : place.top + self.size, place.left : place.left + self.size]
            return padded(pixels, (self.size, self.size), _PADDING_RGB)
        corner = np.array([place.left, place.top])
        end = np.minimum(corner + self.size, np.ceil(np.array(image.shape[1::-1]) * place.scale))
        xyxy = np.concatenate([corner, end]) / place.scale
        x0, y0, x1, y1 = clip_to_image(xyxy + np.array([-2, -2, 3, 3]), image.shape).astype(int)
        pixels = image[y0:y1, x0:x1]
        if place.scale < 1:  # against aliasing
            pixels = np.asarray(cv2.GaussianBlur(pixels, (0, 0), (1 / place.scale - 1) / 2), np.uint8)
        values = Raster(pixels, np.array([x0, y0, x1, y1], float)).resampled(xyxy, 1 / place.scale).values
        return padded(values.astype(np.uint8), (self.size, self.size), _PADDING_RGB)

    def shares_inside(self, quads: Floats, places: Sequence[TilePlace], size: Size) -> Iterator[Floats]:
        """For each tile, how much it holds of what the whole image holds of each object.

        A flat object goes by its centre.
        """
        low, high = quads.min(axis=1), quads.max(axis=1)
        for place in places:
            corner = np.array([place.left, place.top])
            start, end = np.minimum(corner / place.scale, size), np.minimum((corner + self.size) / place.scale, size)
            within = ((low >= start) & (high <= end)).all(axis=1)
            shares = within.astype(float)
            if len(cut := np.flatnonzero(((low <= end) & (high >= start)).all(axis=1) & ~within)):
                frames = xyxy_to_quad([[*start, *end], [0, 0, *size]])
                inside, whole = intersection_area(quads[cut], frames[:, None])
                centred = (((centres := quads[cut].mean(axis=1)) >= start) & (centres <= end)).all(axis=1)
                shares[cut] = np.where(whole > _LEAST_AREA_PX2, inside / np.maximum(whole, _LEAST_AREA_PX2), centred)
            yield shares.round(9)


MULTI_SCALE = Tiling(overlap=500, scales=(0.5, 1, 1.5))
"""The WoodenCube paper's setting for DOTA."""


@dataclass(frozen=True, slots=True)
class _Tiled:
    """An image's tiles, and how many of its objects none of them holds."""

    stems: list[str]
    lost: int
    digest: str


class _Original(NamedTuple):
    """An image to cut, with its label file's content, and the places where a part may be missing."""

    path: Path
    label_text: bytes | None
    unfitted: Sequence[UnfittedPlace]


def _cut_images(source: Path, target: Path, tiling: Tiling, originals: Sequence[_Original]) -> list[_Tiled | str]:
    """The tiles of each image, or else its fault."""
    results, datasets = list[_Tiled | str](), (Dataset(source), Dataset(target))
    with ManyFiles() as files:
        for original in originals:
            try:
                results.append(_cut_image(*datasets, tiling, original, files))
            except WoodenCubeError as error:
                results.append(str(error))
    return results


def _cut_image(source: Dataset, target: Dataset, tiling: Tiling, original: _Original, files: ManyFiles) -> _Tiled:
    path, content, unfitted = original
    image, label_path = read_image(path), source.label_path(path.stem)
    _, labels = dota.parse_columns(decoded(content or b"", label_path), label_path)
    size, held = (image.shape[1], image.shape[0]), np.zeros(len(labels.names), bool)
    places, in_doubt = list(tiling.places(path.stem, *size)), set[TilePlace]()
    if unfitted:  # Such a tile stays unlabelled, so that the part does not become background.
        squares = box_to_quad([(e.x_px, e.y_px, 2 * e.radius_px, 2 * e.radius_px, 0) for e in unfitted])
        in_doubt.update(compress(places, map(np.any, tiling.shares_inside(squares, places, size))))
    for place, shares in zip(places, tiling.shares_inside(untangled(labels.quads), places, size), strict=True):
        held |= shares >= _LEAST_SHARE
        pixels = cv2.cvtColor(tiling.cut(image, place), cv2.COLOR_RGB2BGR)
        write_new(target.images_dir / f"{place.stem}.png", cv2.imencode(".png", pixels)[1].tobytes(), files.write)
        if content is not None and place not in in_doubt:
            write_new(target.label_path(place.stem), _tile_labels(labels, shares, place), files.write)
    return _Tiled([place.stem for place in places], int((~held).sum()), file_digest(path))


class Tiler:
    """Writes the tiles of one dataset into another. A file that is there and differs is never replaced."""

    def __init__(self, source: Dataset, target: Dataset, tiling: Tiling) -> None:
        if source.root.resolve() == target.root.resolve():
            raise WoodenCubeError("The tiles need a folder of their own; choose another --out.")
        self._source, self._target, self._tiling = source, target, tiling
        self._tiled: dict[str, _Tiled] = {}
        self.faults: list[str] = []
        self.unmoved: list[str] = []
        """The images whose tiles keep an earlier split, which is not the image's own."""

    @property
    def tiles(self) -> int:
        return sum(len(each.stems) for each in self._tiled.values())

    @property
    def lost(self) -> dict[str, int]:
        """For each image that has some, the objects that no tile holds."""
        return {stem: each.lost for stem, each in self._tiled.items() if each.lost}

    def run(self, progress: Callable[[Sequence[Path]], Iterable[Path]] = iter) -> None:
        """A fault fails its image alone."""
        source, originals = self._source, list[_Original]()
        with source.reading():  # tiling takes long, and the labels may be corrected meanwhile
            images, labels = source.images(), source.label_files()
            self.faults += images.clash_messages() + labels.clash_messages()
            for key, path in images.files.items():
                try:
                    text = labels.files[key].read_bytes() if key in labels.files else None
                    originals.append(_Original(path, text, waiting_places(source, path.stem)))
                except WoodenCubeError as error:
                    self.faults.append(str(error))
        if not originals and not self.faults:
            raise WoodenCubeError("\n".join([f"{source.images_dir} holds no images.", *unlisted_in(source.images_dir)]))
        work, paths = partial(_cut_images, source.root, self._target.root, self._tiling), [e.path for e in originals]
        texts = {each.path.stem: each.label_text for each in originals}
        with ThreadPoolExecutor(1) as meanwhile:
            headings = meanwhile.submit(all_headings, source, texts)
            for path, result in zip(progress(paths), in_batches(work, originals, processes_for(paths)), strict=True):
                if isinstance(result, str):
                    self.faults.append(result)
                else:
                    self._tiled[path.stem] = result
        self._hand_on([path for path in paths if path.stem in self._tiled])
        try:
            give_headings(self._target, headings.result(), [e for each in self._tiled.values() for e in each.stems])
        except WoodenCubeError as error:
            self.faults += [str(error)] * (str(error) not in self.faults)

    def _hand_on(self, paths: list[Path]) -> None:
        """Each image's split, family and digest go to its tiles.

        Tiles that have a split keep it, since a detector may have trained on them, and new tiles join them.
        """
        recorded = read_splits(self._source.root)
        splits = {stem_key(stem): split for stem, split in recorded.items()}
        digests = {path: self._tiled[path.stem].digest for path in paths}
        families = find_related(self._source.root, paths, digests=digests).families(recorded, join_certain=True)
        prints = fingerprints(paths, list(digests.values()))
        originals = {path.stem: each.original for path, each in zip(paths, prints, strict=True)}
        with self._target.transaction():
            record = SplitsRecord.of(self._target.root)
            places = {stem: TilePlace.parse(stem) for stem in record.splits}
            earlier = {stem_key(place.source): record.splits[stem] for stem, place in places.items() if place}
            origins = record.origins or {}
            for family in families:
                of_family = next((earlier[key] for key in map(stem_key, family) if key in earlier), None)
                for stem in family:
                    tiles, own = self._tiled[stem].stems, splits.get(stem_key(stem))
                    record.groups |= dict.fromkeys(tiles, family[0])
                    origins |= dict.fromkeys(tiles, originals[stem])
                    if split := earlier.get(stem_key(stem)) or of_family or own:
                        record.splits |= {tile: record.splits.get(tile, split) for tile in tiles}
                    if own and own != split:
                        self.unmoved.append(stem)
            record.origins = origins or None
            record.save_in(self._target.root)


def merge_detections(paths: Sequence[Path], most_iou: float) -> list[tuple[int, BoxTable]]:
    """Move the detections in Task 1 files from tiles into their images, and keep the best of those that overlap.

    Returns, for each file, how many it holds and those that are kept.
    """
    return list(in_batches(partial(_merge_files, most_iou), paths))


def _merge_files(most_iou: float, paths: Sequence[Path]) -> list[tuple[int, BoxTable]]:
    return [(len(tiled), _merged(tiled, most_iou)) for tiled in (read_detections([path]) for path in paths)]


def _merged(tiled: BoxTable, most_iou: float) -> BoxTable:
    assert tiled.scores is not None
    places = [TilePlace.parse(stem.removesuffix(".png")) for stem in tiled.stems]
    if None in places:
        raise WoodenCubeError(f"{tiled.stems[places.index(None)]!r} is not a tile's name, such as P0001__1__824___0.")
    known = [place for place in places if place]
    stems, sources = np.unique([place.source for place in known], return_inverse=True)
    moves = np.array([(place.left, place.top, place.scale) for place in known]).reshape(-1, 1, 3)[tiled.image]
    whole = replace(
        tiled, stems=stems.tolist(), image=sources[tiled.image], quads=(tiled.quads + moves[..., :2]) / moves[..., 2:]
    )
    return whole.rows(rotated_nms(whole.quads, tiled.scores, most_iou, whole.image))


def _tile_labels(labels: LabelColumns, shares: Floats, place: TilePlace) -> str:
    """Corners are never clipped, since that would turn the box."""
    kept = np.flatnonzero(shares >= _LEAST_SHARE)
    corners = place.from_source(labels.quads[kept]).reshape(-1, 8).tolist()
    return "".join(
        dota.format_line(xy, labels.names[index], labels.difficulties[index] if share == 1 else _CUT, 2) + "\n"
        for xy, index, share in zip(corners, kept.tolist(), shares[kept].tolist(), strict=True)
    )
