"""split, tile, merge, check and stats."""

import json
import shlex
import shutil
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

from woodencube.cli import dataset as command
from woodencube.dataset import Dataset, Label, read_image
from woodencube.dataset.detections import detection_files, read_detections
from woodencube.dataset.exchange.formats import dota
from woodencube.dataset.files import write_atomic
from woodencube.dataset.images import write_image
from woodencube.dataset.splits import read_splits, write_splits
from woodencube.dataset.tiles import Tiling
from woodencube.geometry.boxes import box_to_quad

ROOT = Path("data")


@pytest.fixture(autouse=True)
def _in_tmp(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run(*arguments, status=0):
    result = CliRunner().invoke(command.main, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result.output


def label(name="cube", x=20, y=20, w=10, h=10, degrees=0):
    return Label(box_to_quad([x, y, w, h, np.radians(degrees)]), name)


def add(stem, labels, size=(40, 40)):
    pixels = np.random.default_rng(list(stem.encode())).integers(0, 256, (size[1], size[0], 3), dtype=np.uint8)
    write_image(ROOT / "images" / f"{stem}.png", pixels)
    if labels is not None:
        write_atomic(ROOT / "labelTxt" / f"{stem}.txt", dota.format_labels(labels))


def add_scene(name, views, labels, size=(40, 40)):
    pose = dict.fromkeys("XYZABC", 0)
    frames = [{"image": f"{name}_{view}.png", "flange_in_base": pose} for view in range(views)]
    camera = {"width": 40, "height": 40, "matrix": np.eye(3).tolist()}
    write_atomic(
        ROOT / "scenes" / f"{name}.json", json.dumps({"camera": camera, "camera_in_flange": pose, "frames": frames})
    )
    for view in range(views):
        add(f"{name}_{view}", labels, size)


def splits_by_scene(root=ROOT):
    pairs = {(stem.split("_")[0], split) for stem, split in read_splits(root).items()}
    assert len(pairs) == len(dict(pairs)), "a scene is on two sides"
    return dict(pairs)


@pytest.mark.parametrize("seed", range(3))
def test_split_is_balanced_by_class_and_keeps_scenes_whole(seed):
    for scene in range(50):
        add_scene(f"s{scene}", 2, [label(), *[label("rare")] * (scene % 5 == 0)])
    run("split", ROOT, "--seed", seed)
    scenes = splits_by_scene()
    assert Counter(scenes.values()) == {"train": 40, "val": 5, "test": 5}
    assert Counter(scenes[f"s{scene}"] for scene in range(0, 50, 5)) == {"train": 8, "val": 1, "test": 1}
    run("split", ROOT, "--seed", seed, "--afresh")
    assert splits_by_scene() == scenes
    run("split", ROOT, "--seed", 9, "--afresh")
    assert splits_by_scene() != scenes


def test_adding_images_moves_none():
    for scene in range(4):
        add_scene(f"s{scene}", 2, [label()])
    run("split", ROOT)
    before = read_splits(ROOT)
    assert set(before.values()) == {"train", "val", "test"}
    for scene in range(20):
        add_scene(f"s{scene}", 3, [label()])
    shutil.copy(ROOT / "images/s1_0.png", ROOT / "images/copy.png")
    run("split", ROOT, "--seed", 5)
    assert before.items() <= read_splits(ROOT).items()
    assert splits_by_scene()["copy"] == before["s1_0"]
    assert Counter(splits_by_scene().values())["val"] == 2


def test_split_refuses_a_leak_and_bad_ratios():
    add_scene("s", 2, [])
    write_splits(ROOT, {"s_0": "train", "s_1": "val"})
    assert "different splits" in run("split", ROOT, status=1)
    assert "three numbers" in run("split", ROOT, "--ratios", "8:2", status=1)
    run("split", ROOT, "--ratios", "0:1:0", "--afresh")
    assert splits_by_scene() == {"s": "val"}


@pytest.mark.parametrize("size", [(2448, 2048), (1024, 1025), (300, 5000), (1848, 1)])
def test_tiles_cover_every_pixel_and_stay_inside(size):
    covered = np.zeros(size[::-1], bool)
    places = list(Tiling().places("a", *size))
    for place in places:
        covered[place.top : place.top + 1024, place.left : place.left + 1024] = True
        assert place.left <= max(size[0] - 1024, 0)
        assert place.top <= max(size[1] - 1024, 0)
    assert covered.all()
    assert len(set(places)) == len(places)


def test_the_next_command_can_be_pasted_whatever_the_folder_is_called():
    write_atomic(Path("it's $HOME/labelTxt/a.txt"), "0 0 9 0 9 9 0 9 ship 0\n")
    assert shlex.split(run("split", "it's $HOME").splitlines()[-1]) == ["Next:", "cube-dataset", "check", "it's $HOME"]


def test_a_split_says_which_classes_it_leaves_untaught():
    for name in ("car", "ship", "van"):
        write_atomic(Path(f"three/labelTxt/{name}.txt"), f"0 0 9 0 9 9 0 9 {name} 0\n")
    output = run("split", "three")
    untaught = [stem for stem, split in read_splits(Path("three")).items() if split != "train"]
    assert f"No training image has {', '.join(untaught)}," in output


def test_tiles_keep_pixels_angles_and_the_difference_between_empty_and_unlabelled():
    cut, outside, huge = (
        label("cut", 1000, 100, 80, 20, 20),
        label("edge", 1, 50, 40, 40),
        label("huge", 900, 99, 1800, 9),
    )
    add("a", [cut, outside, huge], (2448, 200))
    add("unlabelled", None)
    assert "a: no tile holds 70 % of 1 object" in run("tile", ROOT, "--out", "tiles")
    tiles = Dataset("tiles")
    first, second, third = (tiles.labels(f"a__1__{left}___0") for left in (0, 824, 1424))
    assert [(each.name, each.difficulty) for each in first + second] == [("cut", 2), ("edge", 0), ("cut", 0)]
    assert first[0].box == pytest.approx(cut.box, abs=0.01)
    assert second[0].quad == pytest.approx(cut.quad - (824, 0), abs=0.01)
    assert (third, tiles.labels("unlabelled__1__0___0")) == ([], None)
    pixels = read_image("tiles/images/a__1__824___0.png")
    assert np.array_equal(pixels[:200], read_image("data/images/a.png")[:, 824:1848])
    assert (pixels[200:] == (124, 116, 104)).all()

    run("tile", ROOT, "--out", "tiles")
    tiles.label_path("a__1__0___0").write_text("mine")
    assert "other content" in run("tile", ROOT, "--out", "tiles", status=1)
    assert tiles.label_path("a__1__0___0").read_text() == "mine"


def test_multi_scale_tiles_show_their_labels_and_merge_back():
    add("a b", [label("x/y", 900, 300, 120, 60)], (1301, 701))
    image = np.zeros((701, 1301, 3), np.uint8)
    image[270:330, 840:960] = 255
    write_image(ROOT / "images/a b.png", image)
    run("tile", ROOT, "--out", "tiles", "--multi-scale")
    lines = []
    for path in Dataset("tiles").images().files.values():
        for each in Dataset("tiles").labels(path.stem):
            lines.append(f"{path.stem} {1 - each.difficulty / 4} {' '.join(map(str, each.quad.ravel()))}\n")
            if not each.difficulty:
                rows, columns = np.nonzero(read_image(path)[..., 2] > 127)
                assert (columns.mean() + 0.5, rows.mean() + 0.5) == pytest.approx(each.box[:2], abs=0.1)
    assert {line.split("__")[1] for line in lines} == {"0.5", "1", "1.5"}
    write_atomic(Path("found/Task1_x%2Fy.txt"), "".join(lines))
    run("merge", "found", "--out", "merged")
    merged = read_detections(detection_files(Path("merged")))
    assert (merged.stems, merged.names, len(merged)) == (["a b"], ["x/y"], 1)
    assert merged.quads[0] == pytest.approx(label("", 900, 300, 120, 60).quad, abs=0.01)


@pytest.mark.parametrize("middle", ["1", "1.0", "1024"])
def test_merging_adds_the_tiles_offset(middle):
    for name in ("one", "two"):
        write_atomic(Path(f"found/Task1_{name}.txt"), f"a__b__{middle}__824___0 0.5 10 10 30 10 30 30 10 30\n")
    run("merge", "found", "--out", "merged")
    assert Path("merged/Task1_two.txt").read_text().startswith("a__b 0.5 834.00 10.00 854.00")
    assert "other content" in run("merge", "found", "--out", "found", status=1)
    assert "not a tile's name" in run("merge", "merged", "--out", "again", status=1)


def test_tiles_inherit_scenes_and_splits():
    for scene in range(5):
        add_scene(f"s{scene}", 2, [label()])
    run("tile", ROOT, "--out", "first", "--size", 32, "--overlap", 8)
    run("split", "first")
    assert len(splits_by_scene(Path("first"))) == 5
    run("split", ROOT, "--seed", 3)
    run("tile", ROOT, "--out", "second", "--size", 32, "--overlap", 8)
    assert splits_by_scene(Path("second")) == splits_by_scene()


def test_check_finds_each_fault():
    add_scene("s", 3, [label(), label(x=38, degrees=30)])
    add("unlabelled", None)
    assert "4 images, 6 objects, 0 faults" in run("check", ROOT)

    add("boxes", [label(), label("Cube", x=20.1), label(h=0, y=5), label(x=90)])
    for stem in ("short", "gone", "text"):
        add(stem, [])
    (ROOT / "images/short.png").write_bytes((ROOT / "images/short.png").read_bytes()[:900])
    (ROOT / "images/gone.png").unlink()
    (ROOT / "images/s_2.png").rename(ROOT / "images/other.png")
    (ROOT / "labelTxt/text.txt").write_text("\n1 2 3")
    shutil.copy(ROOT / "images/boxes.png", ROOT / "images/copy.png")
    write_splits(ROOT, {"boxes": "train", "copy": "test", "s_0": "train", "s_1": "val"})
    output = run("check", ROOT, status=1)
    for message in (
        "short.png: the image is damaged",
        "text.txt, line 2",
        "gone.txt has no image",
        "s_2.png, of scene s",
        "object 3 (cube) is less than a pixel wide",
        "object 4 (cube) lies outside the image",
        "object 1 (cube) and object 2 (Cube) overlap",
        "'Cube' and 'cube'",
        "boxes (train) and copy (test)",
        "scene s: s_0 (train) and s_1 (val)",
        "11 faults",
    ):
        assert message in output


def test_decoding_finds_damage_in_the_middle():
    add("a", [])
    data = (ROOT / "images/a.png").read_bytes()
    (ROOT / "images/a.png").write_bytes(data[:500] + data[900:])
    assert "damaged" in run("check", ROOT, "--decode", status=1)


def test_stats():
    add("a", [label("$木^", w=30), label("$木^", w=10, h=50, degrees=20), label()])
    add("b", [])
    rows = [line.split() for line in run("stats", ROOT).splitlines()]
    assert ["$木^", "2", "1", "0", "40.0", "10.0", "30.0", "50.0", "4.00", "50"] in rows
    assert read_image(ROOT / "stats.png").std() > 10
