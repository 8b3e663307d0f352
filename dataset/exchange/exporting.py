"""Writing a dataset in another tool's format."""

import os
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain
from pathlib import Path

from woodencube.dataset.carried_headings import stated_headings
from woodencube.dataset.exchange import data_sheet
from woodencube.dataset.exchange.formats import dota
from woodencube.dataset.exchange.formats.bundles import Bundle, Page
from woodencube.dataset.exchange.formats.registry import FORMATS, Format, format_named
from woodencube.dataset.files import Content, ManyFiles, holds
from woodencube.dataset.folders import list_files, stem_key
from woodencube.dataset.image_folders import unlisted_in
from woodencube.dataset.images import image_size
from woodencube.dataset.labels import is_unnamed
from woodencube.dataset.parallel import in_batches
from woodencube.dataset.records import HEADINGS, ImageRecord
from woodencube.dataset.scenes.recorded import SceneRecord
from woodencube.dataset.scenes.unfitted import waiting_places
from woodencube.dataset.splits import SplitsRecord, read_splits
from woodencube.dataset.store import Dataset, Review, record_name
from woodencube.geometry.errors import WoodenCubeError

_Place = tuple[Path | None, Path | None, str | None]
"""An image, its label file and its split."""
NO_SIZE = "no image at hand, and no size on record"


@dataclass(frozen=True)
class Exported:
    """What was written, and why each image that is not in it was left out."""

    bundle: Bundle
    faults: list[str]


def export_dataset(
    dataset: Dataset,
    format_name: str,
    out: Path,
    *,
    classes: Sequence[str] = (),
    reviewed_only: bool = False,
    progress: Callable[[Sequence[str]], Iterable[str]] = iter,
) -> Exported:
    """Write labels and copy images into ``out``, which may hold nothing but parts of this same export.

    ``classes`` fixes the order of class ids, which is otherwise that of the names.
    ``reviewed_only`` leaves out the images that no person has accepted as a whole. Those in which a part may be
    missing are left out of the formats that detectors train on.
    """
    form = writable(format_name)
    root, target = dataset.root.resolve(), out.resolve()
    if target == root or any(
        target.is_relative_to((root / name).resolve()) for name in ("images", "labelTxt", "meta", "edits")
    ):
        raise WoodenCubeError(f"{out} is part of the dataset itself; choose another --out.")
    with dataset.reading():
        pages, faults = _pages(dataset, form.needs_size)
        pages = [page for page in pages if page.reviewed or not reviewed_only]
        waiting = [page.stem for page in pages if page.waiting]
        pages = [page for page in pages if not (page.waiting and form.is_for_training)]
        poses = pose_files(dataset.root, {stem_key(page.stem) for page in pages}, faults)
    review = f"cube-annotate review {dataset.root}"
    if reviewed_only and not pages:
        raise WoodenCubeError(f"No image is reviewed yet. Accept some in: {review}")
    if not any(page.labels is not None for page in pages):
        cause = f"{dataset.root} has no labels in labelTxt that can be exported."
        if waiting:
            cause = f"A part may be missing in every labelled image. Look at them in: {review}"
        raise WoodenCubeError("\n".join([*faults, cause]))
    notes = unlisted_in(dataset.images_dir)
    if waiting:
        notes.append(
            f"Images {'left out, since' if form.is_for_training else 'in which'} a part may be missing: "
            f"{len(waiting)}, such as {waiting[0]}. Accept them in: {review}"
        )
    return Exported(write_pages(Bundle(pages, list(classes), notes=notes), poses, form, out, progress), faults)


def writable(format_name: str) -> Format:
    if not (form := format_named(format_name)).write:
        raise WoodenCubeError(
            f"{form.name} is only imported. Export writes {', '.join(each.name for each in FORMATS if each.write)}."
        )
    return form


def write_pages(
    bundle: Bundle,
    poses: dict[str, Content],
    form: Format,
    out: Path,
    progress: Callable[[Sequence[str]], Iterable[str]],
) -> Bundle:
    """The bundle has its pages, and its classes if their order is given."""
    assert form.write
    pages, classes = bundle.pages, bundle.classes
    names = {name for page in pages if page.labels for name in page.labels.names}
    if len(set(classes)) < len(classes):
        raise WoodenCubeError("--classes names a class twice.")
    if classes and (unlisted := names - set(classes)):
        raise WoodenCubeError(f"--classes leaves out {', '.join(sorted(unlisted))}, which the dataset has.")
    bundle.classes = classes or sorted(names)
    form.write(bundle)
    if unnamed := sorted(filter(is_unnamed, names)):
        bundle.notes.append(
            f"Placeholder classes, written as they are: {', '.join(unnamed)}; cube-annotate name names them"
        )
    if form.name != "dota" and (
        unsized := sum(bool(labels.names) and not page.size for page, labels in bundle.labelled())
    ):
        bundle.notes.append(f"Images written without a width and height ({NO_SIZE}): {unsized}")
    if not form.holds_splits and (splits := {page.stem: page.split for page in pages if page.split}):
        bundle.files["splits.json"] = SplitsRecord.model_validate({"splits": splits}).dumps()
    bundle.files |= poses
    bundle.files[data_sheet.FILE] = data_sheet.data_sheet(
        bundle, form.name, sum(e.startswith("scenes/") for e in poses)
    )

    done = _already_there(out, bundle)
    left = {name: content for name, content in bundle.files.items() if name not in done}
    copies = [(name, content) for name, content in left.items() if isinstance(content, Path)]
    texts = [(name, content) for name, content in left.items() if not isinstance(content, Path)]
    written = chain(in_batches(partial(_copy, out), copies), _write(out, texts))
    for _ in zip(progress(list(left)), written, strict=True):
        pass
    for name in bundle.empty_folders:
        (out / name).mkdir(parents=True, exist_ok=True)
    return bundle


def _write(out: Path, files: Iterable[tuple[str, Content]]) -> Iterator[None]:
    """A step for each file."""
    with ManyFiles() as batch:
        for name, content in files:
            batch.write(f"{out}{os.sep}{name}", content)
            yield


def _copy(out: Path, files: Sequence[tuple[str, Path]]) -> list[None]:
    return list(_write(out, files))


def _pages(dataset: Dataset, needs_size: bool) -> tuple[list[Page], list[str]]:
    images, label_files = dataset.images(), dataset.label_files()
    splits = {stem_key(stem): split for stem, split in read_splits(dataset.root).items()}
    keys = sorted({*images.files, *label_files.files} - {*images.clashes, *label_files.clashes})
    places = [(images.files.get(key), label_files.files.get(key), splits.get(key)) for key in keys]
    read = list(in_batches(partial(_read_pages, dataset.root, needs_size), places))
    faults = images.clash_messages() + label_files.clash_messages() + [each for each in read if isinstance(each, str)]
    return [each for each in read if isinstance(each, Page)], faults


def _read_pages(root: Path, needs_size: bool, places: Sequence[_Place]) -> list[Page | str]:
    """A page for each image, or else its fault."""
    dataset, pages = Dataset(root), list[Page | str]()
    for place in places:
        try:
            pages.append(_page(dataset, needs_size, *place))
        except WoodenCubeError as error:
            pages.append(str(error))
    return pages


def _page(dataset: Dataset, needs_size: bool, image: Path | None, label_file: Path | None, split: str | None) -> Page:
    stem = (image or label_file or Path()).stem
    labels = dota.read_columns(label_file) if label_file else None
    record = None if image else dataset.record(stem)
    size = image_size(image) if image else record.size if record else None
    if labels and labels.names and needs_size and not size:
        raise WoodenCubeError(f"{label_file}: {NO_SIZE}, which this format needs; import it with --images")
    suffix = image.suffix if image else Path(record.image).suffix if record else ".png"
    return Page(
        stem, stem + suffix, image, size, labels, split, *(_standing(dataset, stem) if labels else ("", False, False))
    )


def _standing(dataset: Dataset, stem: str) -> tuple[str, bool, bool]:
    """What made an image's labels, whether they are reviewed, and whether a part may be missing."""
    try:
        record = dataset.files.load(ImageRecord, record_name(stem))
        plain = not record or not (record.reviewed or record.unfitted or record.format_version == 1)
        review = Review(None) if plain else dataset.review(stem)
    except WoodenCubeError:  # the labels themselves are sound
        return "Unknown, as the record is damaged", False, bool(waiting_places(dataset, stem))
    origin = sys.intern(data_sheet.origin_in_words(record.origin if record else None))
    return origin, review.reviewed, bool(review.unfitted) and not review.reviewed


def pose_files(root: Path, keys: set[str], faults: list[str]) -> dict[str, Content]:
    """The scene files with the frames of these images, the corrected calibrations, and the stated headings."""
    files = dict[str, Content]()
    for path in list_files(root / "scenes", {".json"}).files.values():
        try:
            scene = SceneRecord.loads(content := path.read_bytes(), path)
        except WoodenCubeError as error:
            faults.append(str(error))
            continue
        if frames := [frame for frame in scene.frames if frame.key in keys]:
            whole = len(frames) == len(scene.frames)
            files[f"scenes/{path.name}"] = content if whole else scene.model_copy(update={"frames": frames}).dumps()
    corrected = list_files(root / "calibrations", {".json"}).files.values() if files else ()
    files |= {f"calibrations/{path.name}": path for path in corrected}
    return files | ({HEADINGS: headings} if (headings := stated_headings(root)) else {})


def _already_there(out: Path, bundle: Bundle) -> set[str]:
    """The files that an interrupted export left. Any other would be replaced, or be taken for part of this one."""
    done = set()
    for path in out.rglob("*"):
        name = path.relative_to(out).as_posix()
        content = bundle.files.get(name)
        if not path.is_symlink() and content is None and (path.is_dir() or path.name.startswith(".")):
            continue
        if content is None or not path.is_file() or not holds(path, content):
            raise WoodenCubeError(f"{out} already holds other files, such as {name}; choose a new or empty folder.")
        done.add(name)
    return done
