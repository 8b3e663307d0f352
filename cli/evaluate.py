"""``cube-eval``."""

import json
from pathlib import Path
from typing import Any

import click

from woodencube.cli.console import Command, say, say_table, warn

_FOLDER = click.Path(exists=True, file_okay=False, path_type=Path)
_POSITIVE = click.FloatRange(min=0, min_open=True)


@click.command(cls=Command)
@click.version_option(package_name="woodencube")
@click.argument("truth", type=_FOLDER)
@click.argument("predictions", type=_FOLDER, nargs=-1, required=True)
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object, with scores from 0 to 1.")
@click.option("--report", type=click.Path(dir_okay=False, path_type=Path), help="Write a self-contained HTML page.")
@click.option("--split", type=click.Choice(["train", "val", "test"]), help="Score only this split of the dataset.")
@click.option("--ap", type=click.Choice(["11-point", "area"]), default="11-point", show_default=True, help="AP rule.")
@click.option("--angle-deg", type=_POSITIVE, default=2.0, show_default=True, help="A grasp's angle tolerance.")
@click.option(
    "--centre-percent",
    type=_POSITIVE,
    default=5.0,
    show_default=True,
    help="A grasp's centre tolerance, in % of the object's short side.",
)
@click.option("--centre-mm", type=_POSITIVE, help="The same in millimetres, for a dataset with a calibration.")
@click.option("--images", type=_FOLDER, help="Images for the report's pictures.  [default: TRUTH/images]")
def main(
    truth: Path, predictions: tuple[Path, ...], as_json: bool, report: Path | None, images: Path | None, **options: Any
) -> None:
    """Score PREDICTIONS against TRUTH, a dataset or a folder of DOTA label files.

    PREDICTIONS is a folder of Task1_<class>.txt files or of DOTA label files. Several folders are compared.
    """
    from woodencube.metrics import Evaluation, Rules, read_predictions, read_truth
    from woodencube.metrics.conditions import Conditions
    from woodencube.metrics.evaluation import HEADINGS

    if report and report.suffix.lower() not in (".html", ".htm"):
        raise click.BadParameter("the report's name must end in .html", param_hint="--report")
    rules = Rules(options["ap"], options["angle_deg"], options["centre_percent"] / 100, options["centre_mm"])
    root = truth.parent if truth.name == "labelTxt" else truth
    labels = read_truth(root, options["split"])
    conditions = Conditions.read(root, labels.stems)
    runs = {
        str(folder): Evaluation(labels, read_predictions(folder), rules, conditions.mm_per_px) for folder in predictions
    }
    for name, evaluation in runs.items():
        for note in evaluation.notes:
            warn(f"{name}: {note}")

    first = next(iter(runs.values()))
    if as_json:
        result = {name: each.as_json() for name, each in runs.items()} if len(predictions) > 1 else first.as_json()
        click.echo(json.dumps(result, indent=1))
    elif len(predictions) > 1:
        say_table(["predictions", *HEADINGS], [[name, *each.scores()[0].cells()] for name, each in runs.items()])
    else:
        overall, per_class = first.scores()
        say_table(
            ["class", *HEADINGS], [[name, *each.cells()] for name, each in [*per_class.items(), ("all", overall)]]
        )
    if report:
        from woodencube.metrics.report import write_report

        write_report(report, runs, conditions, images or root / "images")
        (warn if as_json else say)(f"Report: {report}")
