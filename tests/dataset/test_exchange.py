"""What goes along with labels from one format to another: headings and poses. And the quick ways give the same."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from format_helpers import cube_dataset, picture, save, snapshot
from helpers import contents, cube
from scene_helpers import accept

from woodencube.cli.options import TWO_WAY
from woodencube.dataset import Dataset, Label, carried_headings, parallel
from woodencube.dataset.classes.headings import Headings, StatedHeadings
from woodencube.dataset.exchange.formats import dota, yolo
from woodencube.dataset.records import ImageRecord, UnfittedPlace
from woodencube.dataset.scenes.recorded import read_scenes
from woodencube.dataset.splits import write_splits
from woodencube.geometry.boxes import box_to_quad

STORED = Path(__file__).parents[1] / "stored/v1/dataset"
two_way = pytest.mark.parametrize("name", TWO_WAY.split(", "))


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def make(quads, stems="a"):
    for stem in stems:
        picture(f"ours/images/{stem}.png")
        save(f"ours/labelTxt/{stem}.txt", dota.format_labels(Label(quad, "cube") for quad in quads))
    return np.array([label.quad for label in Dataset("ours").labels(stems[0])])


def headed_quads():
    """Squares and oblongs that face every way, with the long or the short side first."""
    boxes = np.random.default_rng(0).uniform([100, 100, 20, 20, -4], [540, 260, 90, 90, 4], (48, 5))
    boxes[:16, 4], boxes[::2, 3] = np.arange(16) * np.pi / 8, boxes[::2, 2]
    return box_to_quad(boxes)


def there_and_back(name):
    cube_dataset("export", "ours", "--format", name, "--out", "theirs")
    cube_dataset("import", "theirs", "--out", "back")
    return np.array([label.quad for label in Dataset("back").labels("a")])


@two_way
def test_the_first_corner_survives(name):
    quads = make(headed_quads())
    assert there_and_back(name) == pytest.approx(quads, abs=0.01)


@two_way
def test_the_first_corner_survives_fitting_cropping_and_the_other_sense(name):
    trapezium = np.array([[100, 100], [160, 104], [156, 140], [103, 143.0]])
    at_the_border = box_to_quad([615, 200, 60, 50, 0.2])
    quads = np.array([np.roll(each, turns, axis=0) for each in (trapezium, at_the_border) for turns in range(4)])
    make([*quads, *quads[:, [0, 3, 2, 1]]])
    for quad, back in zip([*quads, *quads], there_and_back(name), strict=True):
        assert np.linalg.norm(quad[:, None] - back, axis=-1).argmin(axis=1).tolist() == [0, 1, 2, 3]


def test_stated_headings_go_to_a_new_dataset_alone():
    make(headed_quads())
    stated = save("ours/headings.json", {"symmetries": {"cube": 2}}).read_bytes()
    save("other/labelTxt/b.txt", "0 0 9 0 9 9 0 9 cube 0\n")
    cube("cube-dataset export ours --format labelme --out theirs")
    for out in ("new", "other"):
        for command in ("import theirs", "join ours", "tile ours"):
            if out == "other":
                shutil.copytree("other", "out")
            assert "not read" not in cube(f"cube-dataset {command} --out out").output
            assert snapshot("out").get("headings.json") == (stated if out == "new" else None)
            shutil.rmtree("out")


def test_a_join_gives_no_heading_to_labels_that_may_face_any_way():
    make(headed_quads())
    stated = save("ours/headings.json", {"symmetries": {"cube": 2}}).read_bytes()
    save("other/labelTxt/b.txt", "0 0 9 0 9 9 0 9 cube 0\n")
    save("discs/labelTxt/c.txt", "0 0 9 0 9 9 0 9 disc 0\n")
    assert "a heading for cube" in cube("cube-dataset join ours discs other --out out", status=1).output
    assert Dataset("out").labelled_stems() == ["a", "c"]
    save("other/headings.json", stated)
    cube("cube-dataset join other --out out")
    assert Dataset("out").labelled_stems() == ["a", "b", "c"]


def test_a_join_of_some_views_of_a_scene_loses_no_pose_of_the_others():
    shutil.copytree(STORED, "whole", ignore=shutil.ignore_patterns("labelTxt", "meta", "cubes"))
    shutil.copytree(STORED, "part", ignore=shutil.ignore_patterns("*003*", "meta", "cubes"))
    ((name, scene),) = read_scenes(Path("whole/scenes")).items()
    scene.model_copy(update={"frames": scene.frames[:2]}).save(Path(f"part/scenes/{name}.json"))
    cube("cube-dataset join part --out whole")
    assert read_scenes(Path("whole/scenes"))[name] == scene
    assert len(Dataset("whole").labelled_stems()) == 2


@pytest.mark.parametrize("name", ["A.txt", "a.TXT"])
def test_tiles_have_the_labels_of_a_file_whose_name_differs_in_case(name):
    make(headed_quads())
    Path("ours/labelTxt/a.txt").rename(f"ours/labelTxt/{name}")
    cube("cube-dataset tile ours --out tiles")
    assert len(Dataset("tiles").labels("a__1__0___0") or ()) == 48


@pytest.mark.parametrize("name", ["dota", "yolo-obb", "coco"])
def test_an_image_in_which_a_part_may_be_missing_is_exported_only_once_it_is_accepted(name):
    make(headed_quads(), "ab")
    places = [UnfittedPlace(x_px=50, y_px=50, radius_px=20)]
    for stem in "ab":
        ImageRecord(image=f"{stem}.png", unfitted=places).save(Path(f"ours/meta/{stem}.json"))
    assert "may be missing in every" in cube_dataset("export", "ours", "--format", name, "--out", "none", status=1)
    accept(Dataset("ours"), "a")
    assert "1, such as b" in cube_dataset("export", "ours", "--format", name, "--out", "theirs")
    cube_dataset("import", "theirs", "--out", "back")
    assert (list(Dataset("back").images().files), Dataset("back").labelled_stems()) == (["a"], ["a"])


def test_an_image_with_only_a_region_to_ignore_is_no_background():
    picture("theirs/a.png")
    save("theirs/a.json", {"shapes": [{"label": "__ignore__", "points": [[0, 0], [9, 0], [9, 9]]}]})
    assert "shape 1: left out" in cube_dataset("import", "theirs", "--out", "back")
    assert Dataset("back").labels("a") is None


@pytest.mark.parametrize("version", [1.0, "1"])
def test_a_version_may_be_spelt_as_any_other_whole_number(version):
    save("headings.json", {"format_version": version, "symmetries": {"cube": 2}})
    assert StatedHeadings.of(Path()).symmetries == {"cube": 2}


def test_an_entry_without_a_name_is_called_that():
    save("theirs/tasks.json", [{"data": {}, "annotations": [{"result": []}]}])
    assert "names no image" in cube_dataset("import", "theirs", "--out", "back", status=1)


def test_tiles_have_the_headings_of_solved_scenes_unless_other_images_lack_them(monkeypatch):
    make(headed_quads(), "ab")
    save("ours/labelTxt/a.txt", "0 0 9 0 9 9 0 9 cube 0\n0 20 9 20 9 29 0 29 ell 0\n")
    solved = Headings({"cube": 4, "ell": 1}, frozenset({"cube", "ell"}), frozenset("a"))
    monkeypatch.setattr(Headings, "of", lambda _: solved)
    monkeypatch.setattr(carried_headings, "solved_scenes", lambda _: ["s"])
    cube("cube-dataset tile ours --out tiles")
    assert StatedHeadings.load(Path("tiles/headings.json")).symmetries == {"ell": 1}


def test_labels_that_face_another_way_are_other_labels():
    quads = make(headed_quads()[:1])
    save("in/a.txt", dota.format_labels([Label(np.roll(quads[0], 1, axis=0), "cube")]))
    assert "1 image kept with the different labels" in cube_dataset("import", "in", "--out", "ours")


def test_tiles_and_merged_detections_keep_the_first_corner():
    quads = make(headed_quads())
    cube("cube-dataset tile ours --out tiles --size 300 --overlap 150 --scales 0.5,1")
    tiles = Dataset("tiles")
    lines = [
        f"{stem} 0.9 {' '.join(map(str, label.quad.ravel()))}\n"
        for stem in tiles.labelled_stems()
        for label in tiles.labels(stem)
    ]
    save("found/Task1_cube.txt", "".join(lines))
    cube("cube-dataset merge found --out merged --iou 0.98")
    merged = np.loadtxt("merged/Task1_cube.txt", usecols=range(2, 10)).reshape(-1, 4, 2)
    gaps_px = np.abs(merged[:, None] - quads).max(axis=(2, 3))
    assert max(gaps_px.min(axis=0).max(), gaps_px.min(axis=1).max()) < 0.1


@two_way
def test_poses_and_calibrations_go_along_and_come_back(name):
    shutil.copytree(STORED, "ours")
    save("ours/calibrations/corrected.json", "{}")
    cube_dataset("export", "ours", "--format", name, "--out", "theirs")
    assert "Scenes with poses: 1" in Path("theirs/README.md").read_text()
    said = cube_dataset("import", "theirs", "--out", "back")
    assert (f"Format: {name}" in said, "3 images with poses" in said, "not read" in said) == (True, True, False)
    cube_dataset("import", "theirs", "--out", "back")
    assert read_scenes(Path("back/scenes")) == read_scenes(Path("theirs/scenes")) == read_scenes(STORED / "scenes")
    assert snapshot("back/calibrations") == {"corrected.json": b"{}"}
    cube("cube-dataset check back")


def test_only_the_poses_of_exported_images_go_along():
    shutil.copytree(STORED, "ours")
    for path in Path("ours").glob("*/scene_0001_002.*"):
        path.unlink()
    cube_dataset("export", "ours", "--format", "coco", "--out", "theirs")
    assert [each.key[-1] for each in read_scenes(Path("theirs/scenes"))["scene_0001"].frames] == ["1", "3"]


@two_way
def test_converting_gives_what_importing_and_exporting_do(name):
    make(headed_quads(), "abc")
    picture("ours/images/todo.png")
    write_splits(Path("ours"), {"a": "train", "b": "val"})
    cube_dataset("export", "ours", "--format", "coco", "--out", "coco")
    shutil.make_archive("coco", "zip", "coco")
    cube_dataset("import", "coco", "--out", "between")
    cube_dataset("export", "between", "--format", name, "--out", "slow")
    assert "3 images with 144 labels" in cube_dataset("convert", "coco.zip", "--to", name, "--out", "quick")
    assert snapshot("quick") | {"README.md": b""} == snapshot("slow") | {"README.md": b""}


def test_converting_leaves_out_an_image_with_a_fault_and_destroys_nothing():
    make(headed_quads(), "ab")
    save("ours/labelTxt/b.txt", "1 2 3 cube")
    assert "b.txt, line 1" in cube_dataset("convert", "ours", "--to", "dota", "--out", "out", status=1)
    assert list(snapshot("out")) == ["README.md", "images/a.png", "labelTxt/a.txt"]
    before = snapshot("ours")
    cube_dataset("convert", "ours", "--to", "dota", "--out", "ours", status=1)
    assert snapshot("ours") == before


@pytest.mark.parametrize(
    ("first", "cause"), [("[]", "no column holds regions"), ('"[{""x"": 1}]"', "annotation 2: the column label")]
)
def test_a_cell_of_regions_that_was_typed_over_makes_no_background(first, cause):
    picture("in/b.png")
    save("in/tasks.csv", f"annotation_id,annotator,id,image,label\n1,1,1,a.png,{first}\n2,1,2,b.png,checked\n")
    assert cause in cube_dataset("import", "in", "--out", "out", status=1)
    assert Dataset("out").labels("b") is None


def test_a_new_image_is_stored_as_one_that_was_there_before_its_labels(monkeypatch):
    make(headed_quads())
    cube_dataset("import", "ours", "--out", "quick")
    monkeypatch.setattr(Dataset, "import_new", lambda *_: False)
    cube_dataset("import", "ours", "--out", "slow")
    assert contents("quick") == contents("slow")


def test_plain_files_are_read_as_any_others_are():
    rng, names = np.random.default_rng(0), ["cube", "木块", "a-1", "e5", "_"]
    for _ in range(100):
        rows = [(rng.uniform(0, 1.2, 8).round(rng.integers(1, 9)), rng.integers(5)) for _ in range(rng.integers(1, 5))]
        in_dota = "".join(f"{' '.join(map(str, xy * 99 - 9))} {names[kind]} {kind % 3}\n" for xy, kind in rows)
        in_yolo = "".join(f"{kind} {' '.join(map(str, xy))}\n" for xy, kind in rows)
        for read, text in ((dota.read, in_dota), (yolo.read, in_yolo)):
            sheets = [read(save("a.txt", each), lambda _: names)[0] for each in (text, text.replace(" ", "\t"))]
            plain, other = (
                [(e.place, e.name, e.difficulty, e.points.tolist(), sheet.in_fractions) for e in sheet.marks]
                for sheet in sheets
            )
            assert plain == other
            assert len(plain) == len(rows)


@pytest.mark.parametrize(
    "command",
    [
        "tile ours --size 300 --out {}",
        "export ours --format coco --out {}",
        "convert coco --to yolo-obb --out {}",
        "check ours",
    ],
)
def test_other_processes_do_the_same(command, monkeypatch):
    monkeypatch.setattr("woodencube.cli.console._LOG_EVERY_S", np.inf)
    make(headed_quads(), "abcde")
    save("ours/images/broken.png", "")
    save("ours/labelTxt/d.txt", "0 0 9 0 9 9 0 9 Cube 0\n" * 2 + "0 0 9 0 9 0 0 0 cube 0\n")
    cube("cube-dataset export ours --format coco --out coco", status=1)
    alone = cube(f"cube-dataset {command.format('alone')}", status=None).output
    started, shared = [], parallel.Workers._shared
    monkeypatch.setattr(parallel, "_TRIAL_S", 0)
    monkeypatch.setattr(parallel, "_WORTH_S", 0)
    monkeypatch.setattr("loky.cpu_count", lambda: 2)
    monkeypatch.setattr(parallel.Workers, "_shared", lambda *given: started.append(True) or shared(*given))
    assert cube(f"cube-dataset {command.format('shared')}", status=None).output == alone.replace("alone", "shared")
    assert started
    assert contents("shared") == contents("alone")
