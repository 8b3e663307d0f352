"""One self-contained HTML page for one or several evaluations."""

import base64
from collections import defaultdict
from collections.abc import Mapping
from importlib.resources import files
from pathlib import Path
from typing import Any

import jinja2

from woodencube.dataset.files import write_atomic
from woodencube.metrics.conditions import Conditions
from woodencube.metrics.evaluation import HEADINGS, Evaluation
from woodencube.metrics.report.cases import worst_cases
from woodencube.metrics.report.confusion import Confusion
from woodencube.metrics.report.plots import error_plots, precision_plots


def write_report(path: Path, evaluations: Mapping[str, Evaluation], conditions: Conditions, images_dir: Path) -> None:
    """The worst cases are drawn on their images where ``images_dir`` has them."""
    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True)
    environment.filters["base64"] = lambda data: base64.b64encode(data).decode()
    page = environment.from_string(files(__name__).joinpath("page.html").read_text("utf-8"))
    runs = [_run(name, evaluation, conditions, images_dir) for name, evaluation in evaluations.items()]
    write_atomic(path, page.render(runs=runs, headings=HEADINGS, rules=next(iter(evaluations.values())).rules))


def _run(name: str, evaluation: Evaluation, conditions: Conditions, images_dir: Path) -> dict[str, Any]:
    overall, per_class = evaluation.scores()
    by_condition = defaultdict(list)
    for title, level, images in conditions.groups():
        if (scores := evaluation.scores(images)[0]).objects:
            by_condition[title].append((level, scores))
    confusion = Confusion.of(evaluation)
    return {
        "name": name,
        "notes": evaluation.notes,
        "overall": overall,
        "per_class": list(per_class.items()),
        "by_condition": by_condition,
        "plots": [precision_plots(evaluation), error_plots(evaluation)],
        "confusion": confusion,
        "cases": worst_cases(evaluation, confusion, images_dir),
    }
