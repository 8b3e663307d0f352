"""``cube-detect --out`` holds one run's results, and nothing else is ever touched."""

import shutil
from pathlib import Path

import pytest
from filelock import FileLock
from helpers import cube

from woodencube.dataset.files import write_atomic
from woodencube.detection.runtime import folder

STORED = Path(__file__).parents[1] / "stored/v1"


@pytest.fixture(autouse=True)
def _here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(STORED / "dataset", "data")
    Path("run").symlink_to(STORED / "run")


def image(number):
    return sorted(Path("data/images").iterdir())[number]


def contents(root):
    files = (path for path in Path(root).rglob("*") if path.is_file() and path.name != ".lock")
    return {path.relative_to(root).as_posix(): path.read_bytes() for path in files}


@pytest.mark.parametrize("out", ["data", "data/labelTxt", "data/images", "link", "data/meta/.."])
def test_a_dataset_is_refused(out):
    Path("link").symlink_to("data")
    write_atomic(Path("tiled/Task1_a.txt"), "P1__1__0___0 0.9 0 0 9 0 9 9 0 9\n")
    before = contents("data")
    for line in ("cube-detect run data", "cube-dataset merge tiled"):
        assert "is a dataset" in cube(f"{line} --out {out}", status=1).stderr
    assert contents("data") == before


def test_a_second_run_leaves_nothing_of_the_first_and_all_of_a_persons():
    cube("cube-detect run data --out found --zip --preview --features fine")
    assert {"Task1.zip", "grasps.json", f"features/{image(1).stem}.jpg"} < contents("found").keys()
    mine = {"notes.txt": b"mine", "preview/mine.jpg": b"mine too"}
    for name, content in mine.items():
        write_atomic(Path("found", name), content)
    for out in ("found", "fresh"):
        cube(f"cube-detect run {image(0)} --out {out} --preview")
    assert contents("found") == contents("fresh") | mine
    assert not Path("found/features").exists()


def test_what_an_interrupted_run_left_is_cleared_too(monkeypatch):
    def full(*_):
        raise OSError("full")

    with monkeypatch.context() as patch:
        patch.setattr(folder, "write_detections", full)
        cube(f"cube-detect run {image(1)} --out found --preview", status=1)
    assert Path(f"found/preview/{image(1).stem}.jpg").exists()
    for out in ("found", "fresh"):
        cube(f"cube-detect run {image(0)} --out {out}")
    assert contents("found") == contents("fresh")


@pytest.mark.parametrize("name", ["Task1.zip", "Task1_plain.txt", "preview/old.jpg", "grasps.json", "live.png"])
def test_results_that_are_not_on_record_are_refused_and_kept(name):
    write_atomic(Path("found", name), '{"mine": 1}')
    assert f"{name} is not on record" in cube(f"cube-detect run {image(0)} --out found", status=1).stderr
    assert contents("found") == {name: b'{"mine": 1}'}


def test_a_refused_run_clears_nothing():
    cube(f"cube-detect run {image(0)} --out found --preview")
    before = contents("found")
    assert "would be deleted" in cube("cube-detect run found/preview --out found", status=1).stderr
    assert "has no layer" in cube(f"cube-detect run {image(0)} --out found --features ?", status=1).stderr
    with FileLock("found/.lock"):
        assert "Another cube-detect" in cube(f"cube-detect run {image(0)} --out found", status=1).stderr
    assert contents("found") == before
