"""A run knows what it trained on by content, so that no later step scores it on those images unnoticed."""

import json
import shutil
from pathlib import Path

import cv2
import numpy as np
import pytest
import torch
from helpers import cube

from woodencube.dataset.files import write_atomic
from woodencube.dataset.images import write_image
from woodencube.dataset.splits import read_splits, write_splits
from woodencube.detection.training import trainer
from woodencube.detection.training.recipes import Recipe

FLAGS = "--size 64 --batch 8 --epochs 1 --from-scratch"
STEMS = [f"i{number}" for number in range(20)]


def add(root, stem, seed):
    pixels = cv2.resize(np.random.default_rng(seed).integers(0, 255, (12, 12, 3), np.uint8), (64, 64))
    write_image(Path(root, f"images/{stem}.png"), pixels)
    write_atomic(Path(root, f"labelTxt/{stem}.txt"), "10 10 50 10 50 50 10 50 part 0\n")


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    """``data`` with no split, a run on it that ``stopped`` half way, and the same ``run`` finished."""
    folder = tmp_path_factory.mktemp("made")
    for seed, stem in enumerate(STEMS):
        add(folder / "data", stem, seed)
    recipe = Recipe(size=64, batch=8, epochs=1, from_scratch=True)
    with trainer.training(folder / "data", folder / "run", recipe) as run:
        list(run.advance(0.5))
        shutil.copytree(folder / "run", folder / "stopped")
        list(run.advance())
    return folder


@pytest.fixture(autouse=True)
def _here(made, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(made, tmp_path / "here"))


def trained_on(arguments):
    scores = json.loads(cube(f"cube-eval {arguments} --json").stdout)
    return scores["trained_on"], scores["images"]


def of_split(split, root="run"):
    return [stem for stem, each in read_splits(Path(root)).items() if each == split]


def test_splitting_after_a_training_deals_as_the_training_did():
    cube("cube-dataset split data")
    assert read_splits(Path("data")) == read_splits(Path("run"))
    result = cube("cube-eval data run --split test")
    assert "run: trained on 0 of the 2 scored images" in result.stdout
    assert "trained on" not in result.stderr
    assert "finished already" in cube(f"cube-train data --out run {FLAGS}").output


def test_another_split_is_noticed_also_through_a_folder_of_detections():
    assert "cube-eval counts them" in cube("cube-dataset split data --afresh --ratios 1:0:1").output
    leaked = len(set(of_split("train")) & set(of_split("test", "data")))
    assert leaked >= 6
    cube("cube-detect run data --out found")
    for predictions in ("run", "found"):
        assert trained_on(f"data {predictions} --split test") == (leaked, 10)
    assert f"trained on {leaked} of these 10" in cube("cube-eval data found --split test --report r.html").stderr
    assert f"trained on {leaked} of these 10" in Path("r.html").read_text()
    assert trained_on("data data") == (None, 20)


def test_images_are_known_by_content_and_not_by_name():
    for seed, stem in enumerate(STEMS):
        add("renamed", f"other-{stem}", seed)
        add("others", stem, 100 + seed)
    shutil.copy("run/best.pt", "alone.pt")
    assert (trained_on("renamed alone.pt"), trained_on("others run")) == ((16, 20), (0, 20))


def test_resuming_after_a_split_keeps_the_runs_own_and_says_so():
    own = read_splits(Path("stopped"))
    write_splits(Path("data"), dict.fromkeys(STEMS, "train") | dict.fromkeys(of_split("train")[:3], "test"))
    assert "trains on 3 of the images that data now has in val" in cube(f"cube-train data --out stopped {FLAGS}").stderr
    assert read_splits(Path("stopped")) == own
    assert trained_on("data stopped --split test") == (3, 3)


@pytest.mark.parametrize("run", ["stopped", "run"])
def test_other_pixels_and_another_dataset_under_the_same_names_are_refused(run):
    before = Path(run, "last.pt").read_bytes()
    for seed, stem in enumerate(STEMS):
        add("others", stem, 100 + seed)
    assert "18 of 18 differ" in cube(f"cube-train others --out {run} {FLAGS}", status=1).stderr
    add("data", stem := of_split("train")[0], 99)
    assert f"{stem}.png is not the image" in cube(f"cube-train data --out {run} {FLAGS}", status=1).stderr
    assert Path(run, "last.pt").read_bytes() == before


def test_an_image_that_was_away_for_the_end_of_the_training_still_counts():
    label = Path(f"data/labelTxt/{of_split('train')[0]}.txt")
    label.rename("away.txt")
    shutil.move("data", "moved")
    assert "have changed" in cube(f"cube-train moved --out stopped {FLAGS}").stderr
    shutil.move("moved", "data")
    Path("away.txt").rename(label)
    assert trained_on("data stopped") == (16, 20)


def test_tiles_of_trained_images_count_however_they_are_cut():
    cube("cube-dataset tile data --out tiles --size 64 --overlap 0 --scales 0.9")
    assert "validation images too" in cube(f"cube-train tiles --val data --out on-tiles {FLAGS} --batch 20").stderr
    cube("cube-dataset tile data --out again --size 56 --overlap 0")
    cube("cube-dataset split again")
    assert trained_on("again on-tiles --split test") == (8, 8)
    assert trained_on("tiles run") == (16, 20)
    cube("cube-detect run tiles --out found")
    cube("cube-dataset merge found --out merged")
    assert trained_on("data merged") == (16, 20)


def test_a_run_that_recorded_only_names_is_judged_by_them_and_carries_on():
    for path in Path("stopped").glob("*.pt"):
        content = torch.load(path, weights_only=True)
        del content["trained_on"]
        content.get("training", {}).pop("images", None)
        torch.save(content, path)
    assert "images with the names of 16 of these 20" in cube("cube-eval data stopped").stderr
    assert "carried on from step 1" in cube(f"cube-train data --out stopped {FLAGS}").output
    assert "trained on 16 of these 20" in cube("cube-eval data stopped/last.pt").stderr
