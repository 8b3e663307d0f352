"""Whether each framework can learn: it is trained on a few images, with no augmentation, and scored on them.

If the images differ much, give --batch their number, or batch normalisation learns statistics that no batch has.
"""

import shutil
from pathlib import Path

import click

from detection import FOLDER, PASSING, flags_argument, out_option, run
from woodencube.dataset import Dataset


@click.command(help=__doc__, context_settings=PASSING)
@click.argument("dataset", type=FOLDER)
@click.option("--models", required=True, metavar="A,B")
@click.option("--images", default=4, show_default=True, help="How many, spread evenly over those with objects.")
@out_option
@flags_argument
def main(dataset: Path, models: str, images: int, out: Path, flags: tuple[str, ...]) -> None:
    source, few = Dataset(dataset), Dataset(out / "data")
    paths = [path for path in source.images().files.values() if source.labels(path.stem)]
    for path in paths[:: max(len(paths) // images, 1)][:images]:
        for file, folder in ((path, few.images_dir), (source.label_path(path.stem), few.labels_dir)):
            folder.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(file, folder / file.name)
    run("cube-train", few.root, "--val", few.root, "--out", out, "--compare", models, "--augment", "none", *flags)


if __name__ == "__main__":
    main()
