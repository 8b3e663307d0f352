import json
import os

import numpy as np
import pytest

from woodencube.dataset import Dataset, Label
from woodencube.dataset.files import file_digest
from woodencube.dataset.images import write_image
from woodencube.dataset.records import Origin
from woodencube.geometry.boxes import xyxy_to_quad
from woodencube.geometry.errors import WoodenCubeError


def origin(inputs):
    return Origin(method="ours", model="m", shape="auto", inputs=inputs)


def labels(*names):
    return [Label(xyxy_to_quad([i, 0, 9, 9]), name, doubt=0.7, reasons=("why",)) for i, name in enumerate(names)]


def add(dataset, path, level=0, **flags):
    write_image(path, np.full((9, 9, 3), level, np.uint8))
    dataset.add_image(path, file_digest(path), **flags)


@pytest.fixture
def dataset(tmp_path):
    dataset = Dataset(tmp_path / "out")
    add(dataset, tmp_path / "in" / "a.png")
    dataset.write_machine_labels("a", labels("one", "two"), origin("1"))
    return Dataset(dataset.root)


def test_empty_is_not_missing(dataset, tmp_path):
    add(dataset, tmp_path / "in" / "b.png")
    assert dataset.labels("b") is None
    dataset.write_machine_labels("b", [], origin("1"))
    assert dataset.labels("b") == []


def test_an_edit_is_read_and_kept(dataset):
    dataset.label_path("a").write_text(dataset.label_path("a").read_text().replace("two", "mine"))
    assert not dataset.write_machine_labels("a", labels("new"), origin("2"))
    assert [(each.name, each.doubt, each.reasons) for each in dataset.labels("a")] == [
        ("one", 0.7, ("why",)),
        ("mine", 0, ()),
    ]


@pytest.mark.parametrize("step", range(3))
def test_a_failed_write_leaves_whole_labels_that_a_rerun_replaces(dataset, monkeypatch, step):
    calls = iter(range(9))

    def fsync(_):
        if next(calls) == step:
            raise OSError("No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", fsync)
        with pytest.raises(OSError, match="No space"):
            dataset.write_machine_labels("a", labels("new"), origin("2"))
    names = [label.name for label in dataset.labels("a")]
    assert (names, dataset.current_origin("a")) == (["one", "two"], origin("1"))
    assert [path.name for path in dataset.root.rglob(".*")] in ([], [".lock"])
    assert dataset.write_machine_labels("a", labels("newer"), origin("3"))


def test_a_changed_image_drops_machine_labels_only(dataset, tmp_path):
    add(dataset, tmp_path / "in" / "a.png", level=1, replace=True)
    assert dataset.labels("a") is None
    dataset.label_path("a").write_text("")
    before = file_digest(dataset.images_dir / "a.png")
    with pytest.raises(WoodenCubeError, match="is not the image on which"):
        add(dataset, tmp_path / "in" / "a.png", level=2, replace=True)
    assert (file_digest(dataset.images_dir / "a.png"), dataset.labels("a")) == (before, [])


@pytest.mark.parametrize("name", ["in/a.png", "other/a.png", "in/a.jpg", "in/A.png"])
def test_another_image_never_takes_a_stem(dataset, tmp_path, name):
    before = file_digest(dataset.images_dir / "a.png")
    with pytest.raises(WoodenCubeError, match="rename it"):
        add(dataset, tmp_path / name, level=1)
    assert (file_digest(dataset.images_dir / "a.png"), len(dataset.labels("a"))) == (before, 2)


def test_a_newer_or_damaged_record_is_named(dataset):
    path = dataset.root / "meta" / "a.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"format_version": 99}))
    with pytest.raises(WoodenCubeError, match=r"a\.json: format version 99"):
        dataset.labels("a")
    path.write_text("{")
    with pytest.raises(WoodenCubeError, match=r"a\.json: damaged"):
        dataset.labels("a")
