"""What users stored with a release opens whole in this one."""

import json
import shutil
from pathlib import Path

import pytest
from detection_helpers import cube_eval

from woodencube.capture.calibration import CalibrationFile
from woodencube.capture.simulation import true_calibration
from woodencube.dataset import Dataset
from woodencube.dataset.cubes import SceneCubes, read_cubes
from woodencube.dataset.records import ImageRecord
from woodencube.dataset.scenes import SceneRecord, read_scenes
from woodencube.dataset.splits import SplitsRecord, read_splits
from woodencube.geometry.errors import WoodenCubeError

STEMS = [f"scene_0001_00{view}" for view in (1, 2, 3)]


@pytest.fixture
def v1(tmp_path):
    return shutil.copytree(Path(__file__).parent / "stored/v1", tmp_path / "v1")


def test_a_dataset_opens_with_its_scene_its_cubes_and_its_review(v1):
    dataset = Dataset(v1 / "dataset")
    (scene,), (solved,) = read_scenes(dataset.root / "scenes").values(), read_cubes(dataset.root).values()
    assert [Path(frame.image).stem for frame in scene.frames] == list(read_splits(dataset.root)) == STEMS
    assert [dataset.review(stem).reviewed for stem in STEMS] == [False, False, True]
    for stem, view in zip(STEMS, solved.views, strict=True):
        for stored, projected in zip(dataset.labels(stem), solved.labels(view), strict=True):
            assert (stored.name, stored.cube) == (projected.name, projected.cube)
            assert stored.quad == pytest.approx(projected.quad, abs=0.01)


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
        (SceneCubes, "dataset/scenes/cubes/scene_0001.json"),
        (SplitsRecord, "dataset/splits.json"),
    ],
)
def test_a_newer_file_is_refused_by_name(v1, kind, name):
    (v1 / name).write_text(json.dumps(json.loads((v1 / name).read_text()) | {"format_version": 99}))
    with pytest.raises(WoodenCubeError, match=f"{Path(name).name}: format version 99"):
        kind.load(v1 / name)
