"""A person's work is never lost, and never stands for labels that they did not see. The solver is a stand-in."""

import json
import shutil
from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from helpers import Killed, contents, cube, iou, stop_at
from scene_helpers import accept, move_base, save

from woodencube.dataset import DOUBTED, Dataset, Label
from woodencube.dataset.classes.catalogue import read_catalogue
from woodencube.dataset.corrections import correct_cube, delete_part, past_actions, undo
from woodencube.dataset.exchange.formats import dota
from woodencube.dataset.scenes.edited import read_solutions
from woodencube.dataset.scenes.recorded import read_scenes
from woodencube.dataset.splits import read_splits
from woodencube.geometry.boxes import xyxy_to_quad

STEMS = [f"s_0{view}" for view in range(4)]
SECOND = [f"{stem}-2" for stem in STEMS]
RUN = "cube-annotate run first --out out"
HEADER = b"\xef\xbb\xbfimagesource:GoogleEarth\r\ngsd:0.146\r\n"


@pytest.fixture(autouse=True)
def out(recordings):
    """The first recording, labelled, with its groups named."""
    cube(RUN)
    name_groups("out", "first")
    return Dataset("out")


def pairs(root, recording, stems=STEMS):
    """Each label with the true one that it covers."""
    found = []
    for stem in stems:
        truth = dota.read_labels(Path(recording, "truth", f"{stem.removesuffix('-2')}.txt"))
        found += [(max(truth, key=lambda e: iou(e.quad, label.quad)), label) for label in Dataset(root).labels(stem)]
    assert all(iou(true.quad, label.quad) > 0.9 for true, label in found)
    return found


def name_groups(root, recording, prefix=""):
    names = {label.name: prefix + true.name for true, label in pairs(root, recording)}
    cube(["cube-annotate", "name", root, *map("=".join, names.items())])


def assert_right(root, recording, stems=STEMS, prefix=""):
    found = pairs(root, recording, stems)
    assert len(found) == 24
    assert all(label.name == prefix + true.name and label.doubt < DOUBTED for true, label in found)


def texts(root="out"):
    return contents(Path(root, "labelTxt"))


def test_names_follow_the_parts_into_a_new_base_frame(out):
    move_base("first", 40)
    assert "4 images labelled" in cube(RUN).output
    assert_right("out", "first")


@pytest.mark.parametrize("retake", ["again", "other"])
@pytest.mark.parametrize("in_place", [False, True])
def test_names_follow_the_parts_of_a_retaken_scene(out, retake, in_place):
    accept(out, "s_00")
    if in_place:
        for folder in ("images", "scenes"):
            shutil.copytree(f"{retake}/{folder}", f"out/{folder}", dirs_exist_ok=True)
    cube("cube-annotate run out" if in_place else f"cube-annotate run {retake} --out out --replace s")
    assert_right("out", retake)
    assert len(out.images().files) == 4
    assert not out.review("s_00").reviewed


def test_a_parts_own_name_and_a_deletion_outlive_a_retake(out):
    first, second = out.labels("s_00")[:2]
    correct_cube(out, "s", first.part, name="mine")
    delete_part(out, "s", second.part)
    cube("cube-annotate run again --out out --replace 's_*'")
    assert Counter(label.name for _, label in pairs("out", "again"))["mine"] == 4
    assert len(pairs("out", "again")) == 20


@pytest.mark.parametrize("correction", ["name", "move", "delete"])
def test_a_correction_in_another_view_ends_a_review_and_its_undo_restores_it(out, correction):
    accept(out, "s_00")
    before, label = texts(), out.labels("s_01")[0]
    if correction == "delete":
        delete_part(out, "s", label.part)
    else:
        change = {"name": "mine"} if correction == "name" else {"seen_in": "s_01", "quad": label.quad + 3}
        correct_cube(out, "s", label.part, **change)
    review = out.review("s_00")
    assert not review.reviewed
    assert [each.part != label.part for each in review.labels] == list(review.accepted)
    assert "No image is reviewed" in cube("cube-dataset export out --format dota --out e --reviewed", status=1).output
    cube("cube-annotate undo out")
    assert Dataset("out").review("s_00").reviewed
    assert {k: sorted(v.splitlines()) for k, v in texts().items()} == {
        k: sorted(v.splitlines()) for k, v in before.items()
    }


def test_an_image_that_is_replaced_needs_review_again_before_any_command_runs(out):
    accept(out, "s_00")
    Path("out/images/s_00.jpg").touch()
    assert out.review("s_00").reviewed
    shutil.copy("other/images/s_00.jpg", "out/images")
    assert (out.review("s_00").reviewed, any(out.review("s_00").accepted)) == (False, False)
    assert "No image is reviewed" in cube("cube-dataset export out --format dota --out e --reviewed", status=1).output
    accept(out, "s_00")
    assert out.review("s_00").reviewed


def test_accepted_labels_stay_as_they_were_seen_when_the_scene_is_solved_again(out):
    accept(out, "s_00")
    before = texts()
    move_base("first", 1)
    cube(RUN)
    assert [text == before[name] for name, text in sorted(texts().items())] == [True, False, False, False]
    assert out.review("s_00").reviewed


@pytest.mark.parametrize("trimmed", [False, True])
def test_a_run_on_some_of_a_scenes_images_keeps_its_other_views(out, trimmed):
    for stem in STEMS[2:]:
        Path(f"first/images/{stem}.jpg").unlink()
    scene = json.loads((path := Path("first/scenes/s.json")).read_text())
    scene["camera_in_flange"]["X"] += 0.01
    path.write_text(json.dumps(scene | {"frames": scene["frames"][: 2 if trimmed else 4]}))
    cube(RUN)
    assert [view.stem for view in read_solutions(out.root)["s"].views] == STEMS
    assert len(read_scenes(out.root / "scenes")["s"].frames) == 4
    correct_cube(out, "s", out.labels("s_00")[0].part, name="mine")
    assert all(b"mine" in text for text in texts().values())


@pytest.mark.parametrize("tool", ["editor", "text editor"])
def test_a_part_that_is_deleted_from_all_views_is_gone_for_good(out, tool):
    part = out.labels("s_00")[0].part
    for stem in STEMS:
        kept = [label for label in out.labels(stem) if label.part != part]
        if tool == "editor":
            save(out, stem, labels=kept, accepted=[False] * 5)
        else:
            out.label_path(stem).write_text(dota.format_labels(kept))
    for step in (lambda: None, lambda: move_base("first", 40), lambda: shutil.rmtree("out/scenes/cubes")):
        step()
        cube(RUN)
        assert len(pairs("out", "first")) == 20
        assert len(read_solutions(out.root)["s"].parts) == 5
        assert sum(each.parts for each in read_catalogue(out.root).values()) == 5


def test_another_photograph_of_the_same_name_is_kept_beside_the_first(folder, run, small_samples):
    run(out="card")
    before = contents("card")
    small_samples[2].write(folder, "a")
    for _ in range(2):
        output = run(out="card").output
        assert contents("card").items() >= before.items()
        assert sorted(Dataset("card").images().files) == ["a", "a-2", "b"]
    assert "2 images unchanged" in output
    truth = dota.read_labels(Path("truth/a.txt"))
    assert all(iou(a.quad, b.quad) > 0.85 for a, b in zip(Dataset("card").labels("a-2"), truth, strict=True))

    small_samples[3].write(folder, "b")
    assert "none of the images or scenes to label has that name" in run("--replace", "c.png", out="card").output
    run("--replace", "b.png", out="card")
    assert Path("card/images/b.png").read_bytes() == Path("images/b.png").read_bytes()


def test_a_second_recording_is_run_into_a_dataset_beside_the_first(out):
    before = texts()
    output = cube("cube-annotate run other --out out").output
    assert "another scene s, so this one is s-2" in output
    assert "s_00.jpg as s_00-2.jpg" in output
    assert texts().items() >= before.items()
    assert_right("out", "other", SECOND)
    for line in ("cube-annotate run other --out out", RUN):
        assert "4 images unchanged" in cube(line).output
    assert sorted(read_scenes(out.root / "scenes")) == ["s", "s-2"]
    cube("cube-dataset check out")


@pytest.mark.parametrize("command", ["join", "import"])
def test_a_join_keeps_poses_solutions_edits_classes_and_splits(out, command):
    cube("cube-annotate run other --out second")
    name_groups("second", "other", "my-")
    cube("cube-annotate name out ell=my-ell")
    cube("cube-annotate name out my-ell=ell")  # which must not reach the second dataset's class
    second = Dataset("second")
    accept(second, "s_01")
    for root, ratios in (("out", "1:0:0"), ("second", "0:1:0")):
        cube(f"cube-dataset split {root} --ratios {ratios}")
    before = contents("out"), contents("second")

    for _ in range(2):
        lines = ["join out second"] if command == "join" else ["import out", "import second"]
        output = "".join(cube(f"cube-dataset {line} --out both").output for line in lines)
        assert ("s is now s-2" in output and "s_00 is now s_00-2" in output) != Path("reported").exists()
        Path("reported").touch()
    assert (contents("out"), contents("second")) == before
    both = Dataset("both")
    assert read_splits(both.root) == dict.fromkeys(STEMS, "train") | dict.fromkeys(SECOND, "val")
    assert read_scenes(both.root / "scenes")["s-2"].frames[0].flange_in_base == (
        read_scenes(Path("other/scenes"))["s"].frames[0].flange_in_base
    )
    cube("cube-dataset check both")
    for _ in range(2):
        assert_right("both", "first")
        assert_right("both", "other", SECOND, "my-")
        assert both.review("s_01-2").reviewed
        assert sorted(read_solutions(both.root)) == ["s", "s-2"]
        shutil.rmtree("both/scenes/cubes")
        cube("cube-annotate run both")


def test_a_join_keeps_unnamed_groups_apart_and_both_versions_of_one_image(out):
    for root, recording in (("a", "first"), ("b", "other")):
        cube(f"cube-annotate run {recording} --out {root}")
    assert "unnamed-1 is now unnamed-4" in cube("cube-dataset join a b --out both").output
    assert "12 parts in 6 groups" in cube("cube-annotate name both").output
    assert "4 images there with other labels, so both are kept" in cube("cube-dataset join out --out a").output
    assert_right("a", "first", SECOND)
    assert "4 images kept with the different labels" in cube("cube-dataset import out --out both").output


@pytest.mark.parametrize("way", ["name", "correction", "run"])
def test_lines_that_do_not_change_stay_byte_for_byte(out, way):
    path = out.label_path("s_00")
    lines = [line.replace(b" ", b",") + b"\r\n" for line in path.read_bytes().splitlines()]
    path.write_bytes(before := HEADER + b"".join([*lines[:3], b"# mine\r\n", *lines[3:]]).rstrip())
    if way == "name":
        cube("cube-annotate name out ell=bracket")
    elif way == "correction":
        correct_cube(out, "s", next(each.part for each in out.labels("s_00") if each.name == "ell"), name="bracket")
    else:
        cube(RUN)
    old, new = (text.splitlines(keepends=True) for text in (before, path.read_bytes()))
    assert all(a == b or (b"ell" in a and b"bracket" in b) for a, b in zip(old, new, strict=True))
    assert sum(b"bracket" in line for line in new) == {"name": 2, "correction": 1, "run": 0}[way]


def test_a_renaming_with_a_bad_label_file_does_nothing_and_names_the_file(out):
    with out.label_path("s_02").open("a") as file:
        file.write("1 2 3 ell\n")
    before = contents("out")
    assert "s_02.txt, line 7" in cube("cube-annotate name out ell=bracket", status=1).output
    assert contents("out") == before


@pytest.mark.parametrize("line", ["cube-annotate name out ell=bracket", "cube-dataset join out --out both"])
def test_a_label_file_with_a_capital_suffix_is_not_passed_over(out, line):
    out.label_path("s_02").rename("out/labelTxt/s_02.TXT")
    assert "s_02.TXT" in cube(line, status=1).output


def test_a_renaming_reaches_drawn_and_imported_labels_and_a_merge_can_be_undone(out):
    labels = [*out.labels("s_00"), Label(xyxy_to_quad([1, 1, 9, 9]), "ell")]
    save(out, "s_00", labels=labels, accepted=[True] * 7, reviewed=True)
    Path("out/labelTxt/foreign.txt").write_bytes(HEADER + b"1.00 1.00 9.00 1.00 9.00 9.00 1.00 9.00 ell 0\r\n")
    before = texts()
    cube("cube-annotate name out ell=red-tile")
    assert not any(b" ell " in text for text in texts().values())
    assert out.review("s_00").reviewed
    assert "rename ell=red-tile" in cube("cube-annotate undo out --list").output
    cube("cube-annotate undo out")
    assert texts() == before
    assert out.review("s_00").reviewed


@pytest.mark.parametrize("line", ["cube-eval out expected --json", "cube-eval expected out/labelTxt --json"])
def test_cube_eval_scores_a_whole_state_while_a_correction_is_unfinished(out, monkeypatch, line):
    shutil.copytree("out", "expected")
    cube("cube-annotate name expected ell=red-tile red-tile=ell")
    before = texts()
    with monkeypatch.context() as patch:
        stop_at(3, Killed(), patch)
        with pytest.raises(Killed):
            cube("cube-annotate name out ell=red-tile red-tile=ell")
    assert texts() not in (before, texts("expected"))
    assert json.loads(cube(line).stdout)["map50"] == pytest.approx(1)


def test_a_file_that_is_edited_after_a_kill_keeps_that_edit(out, monkeypatch):
    with monkeypatch.context() as patch:
        stop_at(1, Killed(), patch)
        with pytest.raises(Killed):
            cube("cube-annotate name out ell=bracket")
    with out.label_path("s_03").open("a") as file:
        file.write("1 1 9 1 9 9 1 9 mine 0\n")
    cube(RUN)
    assert out.labels("s_03")[-1].name == "mine"


def test_a_class_that_another_tool_changes_in_one_view_names_the_part_in_all(out):
    path = out.label_path("s_02")
    path.write_text(path.read_text().replace(" ell ", " bracket ", 1))
    cube(RUN)
    assert [text.count(b"bracket") for text in texts().values()] == [1] * 4


def test_the_editors_undo_removes_the_edit(out):
    held, before, past = out.review("s_01"), texts(), past_actions(out)
    first, *others = held.labels
    for labels in ([replace(first, quad=first.quad + np.array([4, 0])), *others], others):
        save(out, "s_01", labels=labels, accepted=[False] * len(labels))
        assert texts() != before
        undo(out)
        assert (texts(), past_actions(out)) == (before, past)


def test_a_deleted_label_file_is_made_again_and_keeps_the_names(out):
    save(out, "s_00", labels=[], accepted=[], reviewed=True)
    out.label_path("s_00").unlink()
    cube(RUN)
    assert_right("out", "first")
    assert not out.review("s_00").reviewed
