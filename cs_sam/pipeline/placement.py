"""Under which name each image goes into a dataset. Another of that name is kept, unless it is to be replaced."""

import filecmp
from collections.abc import Mapping, Sequence
from dataclasses import replace
from fnmatch import fnmatchcase
from pathlib import Path

from woodencube.cs_sam.pipeline.batch import Job
from woodencube.dataset.folders import numbered, stem_key
from woodencube.dataset.scenes.recorded import SceneRecord
from woodencube.dataset.store import Dataset
from woodencube.geometry.errors import WoodenCubeError, some

_MOST_NAMED = 3


def place_images(
    jobs: Sequence[Job], dataset: Dataset, scenes: Mapping[str, SceneRecord], replacing: Sequence[str]
) -> tuple[list[Job], list[str]]:
    """The jobs with their names in the dataset, and remarks. ``replacing`` has patterns for images or scenes."""
    held, incoming = dataset.images().files, {stem_key(job.given_stem) for job in jobs}
    scene_of = {frame.key: name for name, scene in scenes.items() for frame in scene.frames}
    earlier = {key: path for key, path in held.items() if key not in incoming}
    placed, renamed, unused = [], [], dict.fromkeys(replacing)
    for job in jobs:
        names = job.image.name, job.given_stem, scene_of.get(stem_key(job.given_stem))
        asked = [each for each in replacing if any(e and (e == each or fnmatchcase(e, each)) for e in names)]
        unused = {each: None for each in unused if each not in asked}
        # It may have been stored before another folder had an image of its name.
        if job.renamed and (twin := earlier.get(key := stem_key(job.image.stem))) and _same(twin, job.image):
            placed.append(replace(job, name=earlier.pop(key).name))
            continue
        for stem in numbered(job.given_stem):
            twin = held.get(key := stem_key(stem))
            if twin and _same(twin, job.image):
                placed.append(replace(job, name=twin.name))
            elif twin and asked:
                placed.append(replace(job, name=twin.stem + job.image.suffix, replaces=True))
            elif not twin and (stem == job.given_stem or key not in incoming):
                placed.append(replace(job, name=stem + job.image.suffix))
                renamed += [f"{job.image.name} as {stem}{job.image.suffix}"] * (stem != job.given_stem)
                incoming.add(key)
            else:
                continue
            break
    if unused:
        raise WoodenCubeError(f"--replace {next(iter(unused))}: none of the images or scenes to label has that name.")
    listed = some(renamed, _MOST_NAMED)
    note = (
        f"The dataset holds other images under the names of {len(renamed)} of these, so both are kept: {listed}. "
        "To replace an image or a scene instead, give --replace NAME."
    )
    return placed, [note] * bool(renamed)


def _same(held: Path, image: Path) -> bool:
    try:
        return held.samefile(image) or filecmp.cmp(held, image, shallow=False)
    except OSError:  # it is reported when the image is done
        return True
