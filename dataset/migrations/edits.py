"""What a person did in a version 1 dataset becomes edits. Both steps are taken in a transaction."""

import json
from collections.abc import Callable

from woodencube.dataset.exchange.formats import dota
from woodencube.dataset.files import decoded
from woodencube.dataset.migrations.steps import Data, label_record_1_to_2
from woodencube.dataset.records import ImageRecord, LabelRecord
from woodencube.dataset.scenes.changes import Reach
from woodencube.dataset.scenes.image_labels import ImageLabels
from woodencube.dataset.scenes.labelling import Labelling
from woodencube.dataset.scenes.solutions import SceneSolution, solution_name
from woodencube.dataset.store import Dataset, label_name, record_name

_THIS_VIEW = Reach(names=False)  # in version 1, what was changed in a label file held for that image alone


def upgrade_scene(dataset: Dataset, name: str, solution: SceneSolution, new_action: Callable[[], int]) -> SceneSolution:
    cubes = _stored(dataset, solution_name(name))["cubes"]
    records, others = dict[str, ImageRecord](), dict[str, ImageRecord]()
    for solved in solution.views:
        if not (record := dataset.record(solved.stem)):
            continue
        solved.image_digest = record.image_digest or ""
        if record.format_version == 1:
            dataset.file_labels(solved.stem)  # one that cannot be read must not be taken for empty
            (records if record.origin and record.origin.method == "scene" else others)[solved.stem] = record
            if solved.stem in records and not record.edited:
                solved.strays = [label for label in record.labels if label.part is None]
    labelling, wanted = Labelling(dataset, records, name, solution), {s: r.model_copy() for s, r in records.items()}

    if decided := [part for part in solution.parts if _is_decided(cubes[part.id])]:
        scene, action = labelling.scene, new_action()
        for part in decided:
            if cubes[part.id]["named_by"] == "person" and (found := scene.anchor(part.id)):
                labelling.add(found[0], [labelling.edit(found[0], action, "name-group", found[1])])
            for stem in scene.views if cubes[part.id].get("placed_by_person") else ():
                own = (label for label in scene.anchors(stem) if label.part == part.id)
                labelling.add(stem, [labelling.edit(stem, action, "move", label) for label in own])

    projected, action = {stem: labelling.project(stem).labels for stem in records}, 0
    for stem, record in records.items():
        known = {entry.get("cube") for entry in _stored(dataset, record_name(stem)).get("labels", ())}
        record.solution, record.reviewed = solution.key, False
        record.labels = [label for label in projected[stem] if label.part in known]
        if record.edited or wanted[stem].reviewed or any(label.accepted for label in wanted[stem].labels):
            theirs = ImageLabels(wanted[stem].labels, wanted[stem].reviewed)
            labelling.change(stem, theirs, action := action or new_action(), _THIS_VIEW)
        # A view in which a person put a part elsewhere than the other views have it has an outlier with no doubt.
        outliers = labelling.scene.views[stem].outliers
        shifted = {solution.parts[index].id for index, outlier in outliers.items() if not outlier.doubts}
        for label in (each for each in record.labels if each.part in shifted):
            labelling.add(stem, [labelling.edit(stem, action := action or new_action(), "move", label, alone=True)])
        record.scene = name
        dataset.files.write(record_name(stem), record)
    labelling.stale |= records.keys()
    labelling.store()
    for stem, record in others.items():
        upgrade_image(dataset, stem, record, new_action)
    dataset.files.write(solution_name(name), solution)
    return solution


def upgrade_image(dataset: Dataset, stem: str, record: ImageRecord, new_action: Callable[[], int]) -> ImageRecord:
    """One that no solved scene labels."""
    dataset.file_labels(stem)  # one that cannot be read must not be taken for empty
    wanted, stored = ImageLabels(record.labels, record.reviewed), _stored(dataset, record_name(stem))
    if dataset.files.exists(label_name(stem)) and (record.edited or record.reviewed):
        if stored.get("labels_digest"):  # another tool has changed the file, and the record has the machine's lines
            record.labels = [_label_record(entry, dataset, stem) for entry in stored.get("labels", ())]
        else:  # the editor has, and keeps the prompt of a fitted label; imported labels have neither
            record.labels = [e.changed(accepted=False) for e in record.labels if e.prompt or not record.origin]
        record.reviewed, origin = False, record.origin
        labelling = Labelling(dataset, {stem: record})
        labelling.change(stem, wanted, new_action(), Reach())
        labelling.store()
        record.origin = origin if record.edited else None  # a person's all the same, as after an import
    dataset.files.write(record_name(stem), record)
    return record


def _is_decided(cube: Data) -> bool:
    return bool(cube["named_by"] == "person" or cube.get("placed_by_person"))


def _label_record(entry: Data, dataset: Dataset, stem: str) -> LabelRecord:
    (label,) = dota.parse_labels(entry["line"], dataset.record_path(stem)).values()
    return LabelRecord.model_validate(label_record_1_to_2(label, entry))


def _stored(dataset: Dataset, name: str) -> Data:
    data: Data = json.loads(decoded(dataset.files.read(name) or b"{}", dataset.root / name))
    return data
