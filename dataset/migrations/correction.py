"""Version 1 wrote a correction to ``meta/.correction.json`` before it changed any view. This carries one out."""

import hashlib
import json
from dataclasses import replace
from typing import Annotated, Any

from pydantic import Field

from woodencube.dataset.exchange.formats import dota
from woodencube.dataset.journal import Files
from woodencube.dataset.label_text import line_of, parse_labels, with_lines
from woodencube.dataset.labels import Label
from woodencube.dataset.migrations.steps import CORRECTION, Data, line_in_1
from woodencube.dataset.scenes.projection import Projection
from woodencube.dataset.scenes.solutions import SceneSolution, solution_name
from woodencube.dataset.versioned import Versioned


class Correction(Versioned, extra="ignore"):
    """Version 1 solutions, as they are to be."""

    scenes: dict[Annotated[str, Field(pattern=r"^[^/\\]+$")], dict[str, Any]]


def finish_correction(files: Files) -> None:
    """In a transaction. All stays in version 1."""
    if not (correction := files.load(Correction, CORRECTION)):
        return
    for scene, data in correction.scenes.items():
        solution = SceneSolution.parse(data, files.root / CORRECTION)
        projection = Projection(solution)
        for solved in solution.views:
            _replace_lines(files, solved.stem, projection.labels(solved))
        files.write(solution_name(scene), json.dumps(data).encode())
    files.write(CORRECTION, None)


def _replace_lines(files: Files, stem: str, projected: list[Label]) -> None:
    """Those that a person changed, added or removed stay so, and what was accepted stays accepted."""
    names = f"labelTxt/{stem}.txt", f"meta/{stem}.json"
    content, stored = map(files.read, names)
    if content is None or stored is None:
        return
    record: Data = json.loads(stored)
    path, known = files.root / names[0], {entry["line"]: entry.get("cube") for entry in record.get("labels", ())}
    fresh = {label.part: replace(label, quad=label.quad.round(2)) for label in projected}
    labels, accepted = [], record.get("accepted", [])
    for label in parse_labels(content, path):
        if new := label if (cube := known.get(line := line_in_1(label))) is None else fresh.get(cube):
            labels.append(new)
            accepted += [line_in_1(new)] * (line in accepted)
    labels += [label for cube, label in fresh.items() if cube not in known.values()]
    text = with_lines(content, path, list(map(line_of, labels)))

    was, now = (hashlib.sha256(each).hexdigest() for each in (content, text))
    untouched = was in (record.get("labels_digest"), record.pop("replaced_digest", None))
    record |= {"labels_digest": now} if untouched else {}
    record |= {"reviewed_digest": now} if was == record.get("reviewed_digest") else {}
    entries = [
        {"line": line, "doubt": each.doubt, "reasons": each.reasons, "shape": each.shape, "cube": each.part}
        for each, line in zip(projected, dota.format_labels(projected).splitlines(), strict=True)
    ]
    files.write(names[0], text)
    files.write(names[1], json.dumps(record | {"labels": record["labels"] + entries, "accepted": accepted}).encode())
