"""``cube-eval``."""

import json
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from woodencube.cli.console import Command, count, say, say_next, say_table, warn, with_progress
from woodencube.cli.heading_options import heading_options
from woodencube.cli.options import (
    FILE_OR_FOLDER,
    FOLDER,
    NEW_FILE,
    SPLIT,
    Positive,
    classes_option,
    device_option,
)
from woodencube.geometry.errors import some

if TYPE_CHECKING:
    from woodencube.dataset.classes.headings import Headings
    from woodencube.dataset.results import Overlap
    from woodencube.dataset.table import BoxTable
    from woodencube.detection.card import Card
    from woodencube.metrics.grasp_errors import GraspErrors
    from woodencube.metrics.outcomes import Outcomes

_MOST_CONFUSIONS = 5


@dataclass
class _Predictions:
    found: "BoxTable"
    trained_on: "Overlap | None"
    card: "Card | None"
    heights_mm: dict[str, float] = field(default_factory=dict)


@click.command(cls=Command)
@click.version_option(package_name="woodencube")
@click.argument("truth", type=FILE_OR_FOLDER)
@click.argument("predictions", type=FILE_OR_FOLDER, nargs=-1, required=True)
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object, with scores from 0 to 1.")
@click.option("--report", type=NEW_FILE, help="Write a self-contained HTML page.")
@click.option("--split", type=SPLIT, help="Score only this split of the dataset.")
@click.option("--ap", type=click.Choice(["11-point", "area"]), default="11-point", show_default=True, help="AP rule.")
@click.option("--angle-deg", type=Positive(), default=2.0, show_default=True, help="A grasp's angle tolerance.")
@click.option(
    "--centre-percent",
    type=Positive(),
    default=5.0,
    show_default=True,
    help="A grasp's centre tolerance, in % of the object's short side.",
)
@click.option("--centre-mm", type=Positive(), help="The same in millimetres, for a dataset with a calibration.")
@click.option(
    "--images", type=FOLDER, help="Images for a detector, YOLO's fractions and the report.  [default: TRUTH/images]"
)
@click.option(
    "--min-score", type=click.FloatRange(0, 1), help="The threshold.  [default: the run's, or else that of the best F1]"
)
@heading_options
@click.option("--format", "format_name", metavar="NAME", help="The predictions' format.  [default: recognised]")
@click.option("--truth-format", metavar="NAME", help="The truth's format.  [default: recognised]")
@classes_option
@device_option
def main(
    truth: Path, predictions: tuple[Path, ...], as_json: bool, report: Path | None, images: Path | None, **options: Any
) -> None:
    """Score PREDICTIONS against TRUTH, a dataset or label files of any format.

    PREDICTIONS is a folder of Task1_<class>.txt files, label files of any format, or a detector:
    a run of cube-train, a checkpoint or an ONNX export. Several are compared.
    """
    from woodencube.dataset.exchange.formats.classes import parse_classes
    from woodencube.detection.known_parts import KnownParts
    from woodencube.detection.runs import is_detector, splits_used
    from woodencube.metrics import Evaluation, Outcomes, Rules, read_truth
    from woodencube.metrics.conditions import Conditions
    from woodencube.metrics.evaluation import HEADINGS
    from woodencube.metrics.grasp_errors import GraspErrors
    from woodencube.metrics.inputs import read_headings

    if report and report.suffix.lower() not in (".html", ".htm"):
        raise click.BadParameter("the report's name must end in .html", param_hint="--report")
    rules = Rules(options["ap"], options["angle_deg"], options["centre_percent"] / 100, options["centre_mm"])
    simulators = truth.name == "truth" and (truth.parent / "scenes").is_dir() and not (truth / "labelTxt").is_dir()
    root = truth.parent if simulators or truth.name == "labelTxt" else truth
    images = images or root / "images"
    reading: dict[str, Any] = {"images": images, "classes": parse_classes(options["classes"])}
    splits = splits_used(root, predictions[0])
    labels = read_truth(truth, options["split"], splits, warn, format_name=options["truth_format"], **reading)
    # A simulator's truth is not the dataset's labels, and has corners of its own.
    headings = read_headings(truth if simulators else root, labels.names, bool(options["heading"]), options["symmetry"])
    conditions, runs = Conditions.read(root, labels.stems), {}
    shapes = KnownParts.of_dataset(root, labels.names).shapes if conditions.poses else {}
    for path in predictions:
        if is_detector(path):
            given = _detect(path, labels.stems, images, options["device"], conditions.scales())
        else:
            given = _read(path, format_name=options["format_name"], **reading)
        evaluation = Evaluation(labels, given.found, rules, conditions.mm_per_px, given.trained_on)
        threshold = given.card.threshold if given.card and options["min_score"] is None else options["min_score"]
        outcomes = Outcomes(evaluation, threshold, _scored_headings(headings, given.card, evaluation.notes))
        heights_mm = given.heights_mm | {name: shape.height_mm for name, shape in shapes.items()}
        runs[str(path)] = outcomes, GraspErrors.of(outcomes, conditions, heights_mm)
    evaluations = {name: outcomes.evaluation for name, (outcomes, _) in runs.items()}
    for name, evaluation in evaluations.items():
        for note in evaluation.notes:
            warn(f"{name}: {note}")

    if as_json:
        results = {name: _as_json(*each) for name, each in runs.items()}
        click.echo(json.dumps(results if len(predictions) > 1 else results[str(predictions[0])], indent=1))
    elif len(predictions) > 1:
        say_table(["predictions", *HEADINGS], [[name, *e.scores()[0].cells()] for name, e in evaluations.items()])
        _say_compared({name: outcomes for name, (outcomes, _) in runs.items()})
    else:
        overall, per_class = evaluations[str(predictions[0])].scores()
        say_table(
            ["class", *HEADINGS], [[name, *each.cells()] for name, each in [*per_class.items(), ("all", overall)]]
        )
        _say_outcomes(*runs[str(predictions[0])])
    for name, evaluation in evaluations.items():
        if not as_json and evaluation.trained_on is not None:
            say(f"{name}: trained on {evaluation.trained_on} of the {count(len(labels.stems), 'scored image')}")
    if report:
        from woodencube.metrics.report import write_report

        write_report(report, runs, conditions, images)
        (warn if as_json else say)(f"Report: {report}")
    if as_json:
        return
    if is_detector(predictions[0]):
        say_next("cube-detect", predictions[0], "IMAGES", "--out", "DIR", "--preview")
    else:
        say("Next: open the report." if report else "Next: the same with --report FILE.html, to see the worst cases.")


def _scored_headings(headings: "Headings", card: "Card | None", notes: list[str]) -> "Headings":
    """Those that the detector gives too. Where the truth has no symmetry, the detector's own holds."""
    if not card:
        return headings
    if unlearnt := sorted(headings.symmetries.keys() - card.headings.keys()):
        notes.append(f"It has learnt no heading for {some(unlearnt)}, so none is scored there.")
    own = {name: symmetry for name, symmetry in headings.symmetries.items() if name in card.headings}
    if lenient := [name for name, symmetry in own.items() if symmetry is None and card.headings[name] > 1]:
        notes.append(
            f"Headings of {some(lenient)} are scored up to the turns that it says it cannot tell apart. See --symmetry."
        )
    return replace(headings, symmetries={name: card.headings[name] if own[name] is None else own[name] for name in own})


def _as_json(outcomes: "Outcomes", grasps: "GraspErrors | None") -> dict[str, Any]:
    return outcomes.evaluation.as_json() | {
        "at_threshold": outcomes.as_json(),
        "grasp_errors": grasps and grasps.as_json(),
    }


def _say_compared(runs: dict[str, "Outcomes"]) -> None:
    from woodencube.metrics.outcomes import COUNT_HEADINGS

    rows = [
        [name, "-" if e.threshold is None else f"{e.threshold:g}", *e.counts()[0].cells()] for name, e in runs.items()
    ]
    say_table(["predictions", "from score", *COUNT_HEADINGS], rows)


def _say_outcomes(outcomes: "Outcomes", grasps: "GraspErrors | None") -> None:
    from woodencube.metrics.grasp_errors import ERROR_HEADINGS
    from woodencube.metrics.outcomes import COUNT_HEADINGS

    overall, per_class = outcomes.counts()
    chosen = ", which has the best F1 on these images" * outcomes.fitted
    say("" if outcomes.threshold is None else f"\nFrom a score of {outcomes.threshold:g}{chosen}:")
    say_table(["class", *COUNT_HEADINGS], [[name, *e.cells()] for name, e in [*per_class.items(), ("all", overall)]])
    for true, taken_for, number in outcomes.confusions()[:_MOST_CONFUSIONS]:
        say(f"{true} was taken for {taken_for} {count(number, 'time')}")
    if grasps:
        say(f"\nGrasps by the detection alone, for {count(len(grasps.errors), 'right one')} with a pose:")
        say_table(["error", *ERROR_HEADINGS], grasps.rows())


def _read(path: Path, **reading: Any) -> _Predictions:
    from woodencube.dataset.results import ResultsRecord
    from woodencube.detection.card import Card
    from woodencube.detection.runs import CARD
    from woodencube.metrics import read_predictions

    card = Card.load(path / CARD) if (path / CARD).is_file() else None
    return _Predictions(read_predictions(path, **reading), ResultsRecord.of(path).trained_on, card)


def _detect(run: Path, stems: list[str], images: Path, device: str | None, scales: list[float | None]) -> _Predictions:
    from woodencube.dataset.folders import stem_key
    from woodencube.dataset.image_folders import images_in
    from woodencube.detection import Detector
    from woodencube.detection.runtime.folder import detect_files

    files = images_in(images).files
    if missing := [stem for stem in stems if stem_key(stem) not in files]:
        raise click.ClickException(f"{images} has no image, or more than one, for {some(missing)}. See --images.")
    detector, paths = Detector.load(run, device), [files[stem_key(stem)] for stem in stems]
    found = detect_files(detector, with_progress(paths, "Detecting"), scales)
    heights_mm = {name: shape.height_mm for name, shape in detector.parts.shapes.items()}
    return _Predictions(
        found, detector.trained_on.among(paths) if detector.trained_on else None, detector.card, heights_mm
    )
