"""What users stored with a release opens whole in this one."""

import json
import shutil
from pathlib import Path

import pytest
from detection_helpers import cube_eval
from helpers import cube
from scene_helpers import StandInSolver

from woodencube.capture.calibration import CalibrationFile
from woodencube.capture.simulation import true_calibration
from woodencube.dataset import Dataset
from woodencube.dataset.exchange.formats import dota
from woodencube.dataset.migrations.correction import Correction
from woodencube.dataset.migrations.steps import CORRECTION
from woodencube.dataset.records import ImageRecord
from woodencube.dataset.scenes.edited import read_solutions
from woodencube.dataset.scenes.projection import Projection
from woodencube.dataset.scenes.recorded import SceneRecord, read_scenes
from woodencube.dataset.scenes.solutions import SceneSolution, solution_path
from woodencube.dataset.splits import SplitsRecord, read_splits
from woodencube.geometry.errors import WoodenCubeError

STEMS = [f"scene_0001_00{view}" for view in (1, 2, 3)]


@pytest.fixture
def v1(tmp_path):
    return shutil.copytree(Path(__file__).parent / "stored/v1", tmp_path / "v1")


def test_a_dataset_opens_with_its_scene_its_cubes_and_its_review(v1):
    dataset = Dataset(v1 / "dataset")
    (scene,), (solved,) = read_scenes(dataset.root / "scenes").values(), read_solutions(dataset.root).values()
    assert [Path(frame.image).stem for frame in scene.frames] == list(read_splits(dataset.root)) == STEMS
    assert [dataset.review(stem).reviewed for stem in STEMS] == [False, False, True]
    for stem, view in zip(STEMS, solved.views, strict=True):
        for stored, projected in zip(dataset.labels(stem), Projection(solved).labels(view), strict=True):
            assert (stored.name, stored.cube) == (projected.name, projected.cube)
            assert stored.quad == pytest.approx(projected.quad, abs=0.01)


def test_reading_changes_no_file_and_a_naming_writes_the_new_version(v1):
    dataset = Dataset(v1 / "dataset")
    path, before = solution_path(dataset.root, "scene_0001"), [dataset.labels(stem) for stem in STEMS]
    stored = path.read_bytes()
    for words in (["cube-dataset", "check"], ["cube-annotate", "name"]):
        cube([*words, str(dataset.root)])
    assert path.read_bytes() == stored
    cube(["cube-annotate", "name", str(dataset.root), "plain=flat"])
    assert json.loads(path.read_text())["format_version"] == 2
    for stem, labels in zip(STEMS, before, strict=True):
        for old, new in zip(labels, dataset.labels(stem), strict=True):
            assert (new.name, new.cube, new.doubt) == (old.name.replace("plain", "flat"), old.cube, old.doubt)
            assert new.quad == pytest.approx(old.quad, abs=0.011)
    assert dataset.review(STEMS[2]).reviewed


def test_a_run_solves_a_scene_once_more_and_keeps_its_names_and_its_review(v1, monkeypatch):
    dataset = Dataset(v1 / "dataset")
    before, answer = [dataset.labels(stem) for stem in STEMS], read_solutions(dataset.root)["scene_0001"]
    answer.parts = [part.model_copy(update={"name": ""}) for part in reversed(answer.parts)]
    solver = StandInSolver(monkeypatch, {"scene_0001": answer})
    for said in ("2 images labelled", "2 images unchanged"):
        assert said in cube(["cube-annotate", "run", str(dataset.root)]).output
    assert solver.asked == ["scene_0001"]
    for stem, labels in zip(STEMS, before, strict=True):
        assert [(each.name, each.cube) for each in dataset.labels(stem)] == [(each.name, each.cube) for each in labels]
    assert dataset.review(STEMS[2]).reviewed


def test_what_a_person_did_becomes_edits_which_outlive_the_solution(v1, monkeypatch):
    """Part 0 was named, 1 moved and 2 deleted. The first view lost part 3, and there part 4 was resized."""
    answer = read_solutions(v1 / "dataset")["scene_0001"]
    for part in answer.parts:
        part.name, part.x_mm = "", part.x_mm + 1
    StandInSolver(monkeypatch, {"scene_0001": answer})
    dataset = Dataset(shutil.copytree(v1 / "corrected", v1 / "dataset", dirs_exist_ok=True))
    before = [dataset.labels(stem) for stem in STEMS]
    for _ in range(2):
        cube(["cube-annotate", "run", str(dataset.root)])
        for stem, labels in zip(STEMS, before, strict=True):
            for old, new in zip(labels, dataset.labels(stem), strict=True):
                theirs = old.part in (1, None) or stem == STEMS[2]
                assert (new.name, bool(abs(new.quad - old.quad).max() < 0.011)) == (old.name, theirs)
        assert [dataset.review(stem).reviewed for stem in STEMS] == [False, False, True]
        assert dataset.label_path(STEMS[1]).read_text().startswith("gsd:0.1\n")
        assert len(read_solutions(dataset.root)["scene_0001"].parts) == 8
        shutil.rmtree(dataset.root / "scenes/cubes")


def test_an_interrupted_correction_ends_as_its_release_would_have_ended_it(v1):
    """Its scene has a raised board, and cubes that are stacked, gone, placed by a person, and moved in one view."""
    dataset = Dataset(v1 / "dataset")
    shutil.copy(v1 / "interrupted/correction.json", dataset.root / CORRECTION)
    assert "No part is unnamed" in cube(["cube-annotate", "name", str(dataset.root)]).output
    assert not (dataset.root / CORRECTION).exists()
    for stem in STEMS:
        ended = dota.read_labels(v1 / f"interrupted/labelTxt/{stem}.txt")
        for old, new in zip(ended, dataset.labels(stem), strict=True):
            assert (new.name, new.difficulty) == (old.name, old.difficulty)
            assert new.quad == pytest.approx(old.quad, abs=0.011)
    parts = read_solutions(dataset.root)["scene_0001"].parts
    assert [(part.base_mm, part.top_mm) for part in parts[:2]] == [(0, 50), (50, 100)]
    assert [part.id for part in parts[:3]] == [0, 1, 3]


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda old, new: old.pop("cube_edge_mm") and old, "cube_edge_mm: Field required"),
        (lambda old, new: old | {"cubes": [3]}, "damaged"),
        (lambda old, new: old | {"cube_edge_mm": 0}, "parts.0.outline_mm: .* no length"),
        (lambda old, new: new | {"parts": [new["parts"][0] | {"outline_mm": []}]}, "parts.0.outline_mm"),
        (lambda old, new: new | {"parts": [new["parts"][0] | {"x_mm": float("nan")}]}, "parts.0.x_mm"),
        (lambda old, new: new | {"views": [new["views"][0] | {"outliers": {99: {"doubts": {}}}}]}, "part 99"),
    ],
)
def test_a_damaged_solution_is_refused_by_name(v1, damage, message):
    path = solution_path(v1 / "dataset", "scene_0001")
    path.write_text(json.dumps(damage(json.loads(path.read_text()), json.loads(SceneSolution.load(path).dumps()))))
    with pytest.raises(WoodenCubeError, match=f"scene_0001.json: .*{message}"):
        SceneSolution.load(path)
    assert "scene_0001.json" in cube(["cube-dataset", "check", str(v1 / "dataset")], status=1).output


def test_a_calibration_opens(v1):
    found, true = CalibrationFile.load(v1 / "calibration.json"), true_calibration()
    assert found.camera_in_flange.pose == pytest.approx(true.camera_in_flange.pose, abs=0.05)


def test_a_checkpoint_still_finds_its_cubes(v1):
    scores = json.loads(cube_eval(v1 / "dataset", v1 / "run", "--json").stdout)
    assert scores["map75"] > 0.9
    assert scores["median_centre_px"] < 0.7


@pytest.mark.parametrize(
    ("kind", "name"),
    [
        (CalibrationFile, "calibration.json"),
        (ImageRecord, f"dataset/meta/{STEMS[0]}.json"),
        (SceneRecord, "dataset/scenes/scene_0001.json"),
        (SceneSolution, "dataset/scenes/cubes/scene_0001.json"),
        (Correction, "interrupted/correction.json"),
        (SplitsRecord, "dataset/splits.json"),
    ],
)
def test_a_newer_file_is_refused_by_name(v1, kind, name):
    (v1 / name).write_text(json.dumps(json.loads((v1 / name).read_text()) | {"format_version": 99}))
    with pytest.raises(WoodenCubeError, match=f"{Path(name).name}: format version 99"):
        kind.load(v1 / name)
