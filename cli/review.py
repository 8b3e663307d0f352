"""``cube-annotate review``."""

import shlex
from pathlib import Path

import click

from woodencube.cli.console import Command, count, device_option, say, warn


@click.command(cls=Command)
@click.argument("dataset", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option(
    "--out",
    type=click.Path(file_okay=False, path_type=Path),
    help="For a plain folder of images: the dataset to write.  [default: FOLDER-dataset, beside it]",
)
@click.option("--port", type=click.IntRange(0, 65535), help="[default: 8765, or a free one if that is taken]")
@click.option("--no-browser", is_flag=True, help="Only print the page's address.")
@click.option("--model", metavar="NAME|DIR|FILE", help="SAM weights, as for run.  [default: SAM 2.1 tiny]")
@device_option
def review(
    dataset: Path, out: Path | None, port: int | None, no_browser: bool, model: str | None, device: str | None
) -> None:
    """Check, correct and draw labels in the browser.

    DATASET is a dataset or a plain folder of images. Every edit is saved as it is made.
    """
    from woodencube.review.assistant import Assistant
    from woodencube.review.catalogue import Catalogue
    from woodencube.review.server import Server

    catalogue = Catalogue.open(dataset, out)
    for message in catalogue.refusals:
        warn(message)
    server = Server(catalogue, Assistant(catalogue, model, device), port)
    say(f"{count(len(catalogue.images), 'image')}; labels go to {catalogue.dataset.labels_dir}")
    say(f"Open {server.url}\nStop with Ctrl+C.")
    server.run(open_browser=not no_browser)
    root = shlex.quote(str(catalogue.dataset.root))
    if catalogue.read == len(catalogue.images):
        say(f"{catalogue.progress()['reviewed']} of {count(len(catalogue.images), 'image')} reviewed")
    say(f"Next: cube-train {root} --reviewed --out RUN")
    say(f"  or: cube-dataset export {root} --reviewed --format yolo-obb --out export")
