"""Each command that writes is stopped at each of its writes, by a kill or a full disk, and is then run again."""

import errno
import os
import shutil
import threading
from itertools import count
from pathlib import Path

import pytest
from helpers import Killed, contents, cube, stop_at

from woodencube.cs_sam.pipeline import labeller
from woodencube.cs_sam.pipeline.labeller import SceneLabeller
from woodencube.dataset import Dataset
from woodencube.dataset.corrections import correct_cube
from woodencube.dataset.files import write_atomic
from woodencube.dataset.scenes.edited import read_solutions
from woodencube.dataset.scenes.recorded import SceneRecord
from woodencube.dataset.splits import read_splits, write_splits

STORED = Path(__file__).parent / "stored/v1"
STEMS = [f"scene_0001_00{view}" for view in (1, 2, 3)]


@pytest.fixture(autouse=True)
def start(tmp_path, monkeypatch):
    shutil.copytree(STORED, tmp_path / "start")
    for name in "ab":
        write_atomic(tmp_path / f"start/tiled/Task1_{name}.txt", "P1__1__0___0 0.9 0 0 9 0 9 9 0 9\n")
    monkeypatch.chdir(tmp_path / "start")


def two_classes():
    return sorted({each.name for each in read_solutions(Path("dataset"))["scene_0001"].parts})[:2]


@pytest.mark.parametrize(
    "line",
    [
        "cube-capture init",
        "cube-annotate name dataset {0}={1} {1}={0}",
        "cube-annotate name dataset {0}=kept --dismiss {1}",
        "cube-dataset import dataset --out copy",
        "cube-dataset join dataset --out joined",
        "cube-dataset export dataset --format yolo-obb --out export",
        "cube-dataset split dataset --afresh --ratios 0:1:0",
        "cube-dataset tile dataset --out tiles --size 1024",
        "cube-dataset merge tiled --out merged",
        "cube-detect run dataset/images/scene_0001_001.png --out found",
    ],
)
def test_a_rerun_ends_as_an_unbroken_run_does(line, tmp_path, monkeypatch):
    (image,) = Path("dataset/images").glob(f"{STEMS[0]}.*")
    line, before = line.format(*two_classes()).replace(".png", image.suffix), contents(Path())

    def afresh():
        os.chdir(tmp_path)
        shutil.rmtree("work", ignore_errors=True)
        os.chdir(shutil.copytree("start", "work"))

    afresh()
    cube(line)
    whole = contents(Path())
    assert whole != before
    for number in count():
        afresh()
        with monkeypatch.context() as patch:
            stop_at(number, Killed() if number % 2 else OSError(errno.ENOSPC, "No space left on device"), patch)
            try:
                result = cube(line, status=None)
                if result.exit_code == 0:
                    break
                assert "No space left on device. Nothing that was saved is lost" in result.output
            except Killed:
                pass
        assert before.keys() <= contents(Path()).keys()
        cube(line)
        assert contents(Path()) == whole, f"stopped at write {number}"
    assert number


@pytest.mark.parametrize(
    "finisher",
    ["cube-annotate name dataset", "cube-annotate run dataset", "cube-dataset export dataset --format dota --out out"],
)
def test_an_interrupted_correction_is_found_and_finished(finisher, monkeypatch):
    dataset = Dataset("dataset")
    index = dataset.labels(STEMS[2])[0].cube
    with monkeypatch.context() as patch:
        stop_at(3, Killed(), patch)
        with pytest.raises(Killed):
            correct_cube(dataset, "scene_0001", index, name="mended")
    assert Path("dataset/meta/.transaction.json").exists()
    cube(finisher)
    assert [dataset.label_path(stem).read_text().count("mended") for stem in STEMS] == [1] * 3
    cube("cube-dataset check dataset")
    assert [each.name for stem in STEMS for each in dataset.labels(stem) if each.cube == index] == ["mended"] * 3


def test_a_correction_made_while_a_scene_is_being_labelled_stands(monkeypatch):
    dataset, solve = Dataset("dataset"), labeller.solve

    def meanwhile(*arguments, **given):
        correct_cube(dataset, "scene_0001", 0, name="mended")
        return solve(*arguments, **given)

    monkeypatch.setattr(labeller, "solve", meanwhile)
    cube("cube-annotate run dataset")
    assert {each.name for stem in STEMS for each in dataset.labels(stem) if each.cube == 0} == {"mended"}


def test_labelling_never_undoes_what_a_recording_adds_meanwhile(monkeypatch):
    path, do = Path("dataset/scenes/scene_0001.json"), SceneLabeller.do
    whole = SceneRecord.load(path)
    whole.model_copy(update={"frames": whole.frames[:2]}).save(path)
    monkeypatch.setattr(SceneLabeller, "do", lambda *job, **flags: whole.save(path) or do(*job, **flags))
    cube("cube-annotate run dataset")
    assert SceneRecord.load(path) == whole


def test_a_split_waits_for_another_writer_and_keeps_what_that_wrote():
    with Dataset("dataset").transaction():
        splitting = threading.Thread(target=cube, args=["cube-dataset split dataset"])
        splitting.start()
        splitting.join(0.5)
        assert splitting.is_alive()
        write_splits(Path("dataset"), {"elsewhere": "test"})
    splitting.join()
    assert read_splits(Path("dataset")).keys() == {"elsewhere", *STEMS}
