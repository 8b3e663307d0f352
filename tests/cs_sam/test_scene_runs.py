"""``cube-annotate run`` and ``name`` on scenes with poses, with a stand-in for the solver."""

import json
import re
import shutil
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from helpers import cube, iou
from scene_helpers import StandInSolver, accept, record

from woodencube.capture.calibration import CalibrationFile
from woodencube.capture.simulation import mixed_scene, true_calibration
from woodencube.cs_sam.multiview.solver import UnsolvedScene
from woodencube.dataset import DOUBTED, Dataset, read_image
from woodencube.dataset.corrections import correct_cube
from woodencube.dataset.exchange.formats import dota
from woodencube.dataset.plots.groups import unnamed_groups
from woodencube.dataset.scenes.edited import read_solutions
from woodencube.dataset.scenes.recorded import SceneRecord
from woodencube.dataset.scenes.solutions import Unfitted
from woodencube.detection.training.examples import gather
from woodencube.geometry.poses import Xyzabc

KINDS = ("ell", "red-tile", "green-tile")
STEMS = [f"{scene}_0{view}" for scene in "ab" for view in range(4)]
RUN = "cube-annotate run in/images --scenes in/scenes --out out"
PROMPTED = f"{RUN} --prompts prompts"


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    root = tmp_path_factory.mktemp("recorded")
    scenes = {name: mixed_scene(seed, 6, KINDS, half_extent_mm=(110, 90)) for seed, name in enumerate("ab")}
    return root, {
        name: record(root, name, scene, mount_error_mm=8, mount_error_deg=1) for name, scene in scenes.items()
    }


@pytest.fixture(autouse=True)
def solver(recorded, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(recorded[0], "in")
    Path("prompts").mkdir()
    return StandInSolver(monkeypatch, recorded[1])


@pytest.fixture
def out():
    return Dataset("out")


def pairs(stems=STEMS):
    """Each true label with the label that covers it."""
    found = []
    for stem in stems:
        labels = Dataset("out").labels(stem)
        for true in dota.read_labels(Path(f"in/truth/{stem}.txt")):
            found += [(true, label) for label in labels if iou(label.quad, true.quad) > 0.99]
    return found


def groups():
    return {true.name: label.name for true, label in pairs()}


def names(stems=STEMS):
    return Counter(label.name for stem in stems for label in Dataset("out").labels(stem))


def prompt_one_of_each(stem):
    lines = {line.split()[8]: line for line in Path(f"in/prompts/{stem}.txt").read_text().splitlines(keepends=True)}
    Path(f"prompts/{stem}.txt").write_text("".join(lines.values()))


def solve_again():
    for path in Path("in/scenes").iterdir():
        scene = json.loads(path.read_text())
        scene["camera_in_flange"]["X"] += 0.01
        path.write_text(json.dumps(scene))
    return cube(RUN).output


def stored():
    return {path: path.read_bytes() for path in Path("out").rglob("*.*") if path.is_file()}


def test_groups_wait_for_names_and_a_rerun_solves_nothing(solver):
    output = cube(f"{RUN} --preview").output
    assert "8 images labelled" in output
    assert "12 parts in 3 groups" in output
    assert len(pairs()) == names().total() == 48
    assert all(label.doubt >= DOUBTED for _, label in pairs())
    assert read_image(Path("out/preview/groups/unnamed.png")).std() > 10
    assert unnamed_groups(Path("out"))[groups()["ell"]].sizes_mm[0] == pytest.approx((70, 48, 18), abs=0.01)

    assert "No part is called unnamed-9" in cube("cube-annotate name out unnamed-9=x", status=1).output
    naming = " ".join(f"{group}={name}" for name, group in groups().items())
    assert "No part is unnamed" in cube(f"cube-annotate name out {naming}").output
    assert all(true.name == label.name and label.doubt < DOUBTED for true, label in pairs())
    assert "8 images unchanged" in cube(RUN).output
    assert solver.asked == ["a", "b"]
    cube("cube-dataset check out")


def test_one_prompt_names_its_group_in_every_scene_and_its_scene_goes_first(solver):
    prompt_one_of_each("b_02")
    assert "No class yet" not in cube(PROMPTED).output
    assert solver.asked == ["b", "a"]
    assert all(true.name == label.name and label.doubt < DOUBTED for true, label in pairs())


def test_later_prompts_name_the_groups_of_an_earlier_run_also_in_accepted_images(solver, out):
    cube(RUN)
    for stem in ("a_01", "b_01"):
        accept(out, stem)
    prompt_one_of_each("b_02")
    assert "No class yet" not in cube(PROMPTED).output
    assert solver.asked == ["a", "b", "b"]
    assert all(true.name == label.name for true, label in pairs())
    assert not any(out.review(stem).reviewed for stem in ("a_01", "b_01"))  # nobody has seen these classes


def test_the_parts_of_a_later_recording_take_the_classes_and_the_dismissals_of_the_first():
    Path("in/scenes/b.json").rename("b.json")
    Path("later").mkdir()
    later = [path.rename(f"later/{path.name}") for path in Path("in/images").glob("b_*")]
    cube(RUN)
    group = {true.name: label.name for true, label in pairs(STEMS[:4])}
    output = cube(f"cube-annotate name out {group['ell']}=bracket --dismiss {group['red-tile']}").output
    assert "2 parts named" in output
    assert "2 parts dismissed" in output

    Path("b.json").rename("in/scenes/b.json")
    for path in later:
        path.rename(f"in/images/{path.name}")
    assert "4 parts in 1 group" in cube(RUN).output
    assert groups() == {"ell": "bracket", "green-tile": group["green-tile"]}
    assert names().total() == 32


def test_a_dismissed_group_stays_away_until_it_is_named(out):
    cube(RUN)
    accept(out, "a_00")
    group = groups()["ell"]
    assert f"Dismissed: {group} (4 parts)" in cube(f"cube-annotate name out --dismiss {group}").output
    assert "8 parts in 2 groups" in solve_again()
    assert names().total() == 32
    assert out.review("a_00").reviewed
    assert "No part is called can" in cube("cube-annotate name out --dismiss can", status=1).output
    cube(f"cube-annotate name out {group}=ell")
    assert names()["ell"] == 16
    assert out.review("a_00").reviewed  # its labels are again those that were accepted


def test_what_a_person_did_outlives_a_solution_in_another_order_and_frame(solver, out):
    cube(RUN)
    first, second = out.labels("a_00")[:2]
    correct_cube(out, "a", first.cube, name="mine")
    correct_cube(out, "a", second.cube, seen_in="a_00", quad=second.quad + np.array([5, 0]))
    with out.label_path("a_03").open("a") as file:
        file.write("1 1 9 1 9 9 1 9 unnamed-7 0\n")
    before = {stem: out.labels(stem) for stem in STEMS[:4]}

    answer, turn = solver.answers["a"], Xyzabc(X=30, Y=0, Z=0, A=90, B=0, C=0).pose
    answer.workplane_in_base = Xyzabc.from_pose(answer.workplane_in_base.pose @ turn)
    for part in answer.parts:
        part.x_mm, part.y_mm, part.yaw_deg = part.y_mm, 30 - part.x_mm, part.yaw_deg - 90
    answer.parts.reverse()
    assert "2 images brought up to date, with a person's edits: a_00.jpg, a_03.jpg" in solve_again()
    for stem, labels in before.items():
        for old, new in zip(labels, out.labels(stem), strict=True):
            assert (new.name, new.cube) == (old.name, old.cube)
            assert new.quad == pytest.approx(old.quad, abs=0.05)


def test_the_robot_names_parts_on_a_sloping_table(solver):
    answer = solver.answers["a"]
    x, y, z = answer.to_base(answer.parts[0].top_centre_mm)
    Path("placed.csv").write_text(f"scene,class,X,Y,Z,A\na,mine,{x + 1},{y - 1},{z},0\na,lost,0,0,0,0\n")
    assert "no part is seen where placed.csv, line 3 puts lost" in cube(f"{RUN} --placed placed.csv").output
    assert groups()["ell"] == "mine"


def test_two_classes_for_one_part_are_reported_and_doubted():
    shutil.copy("in/prompts/a_00.txt", "prompts")
    Path("prompts/a_01.txt").write_text(Path("in/prompts/a_01.txt").read_text().replace("ell", "tee", 1))
    assert cube(PROMPTED).output.count("two classes were given to one part: ell and tee") == 1
    assert [true.name for true, label in pairs() if label.doubt >= DOUBTED] == ["ell"] * 4


def test_an_unfitted_part_keeps_its_images_from_training_until_they_are_accepted(solver, out):
    shutil.copy("in/prompts/b_00.txt", "prompts")
    answer = solver.answers["a"]
    lost = answer.parts.pop()
    answer.unfitted = [Unfitted(x_mm=lost.x_mm, y_mm=lost.y_mm, z_mm=lost.top_mm, radius_mm=30, seen_in="a_01.jpg")]
    for _ in range(2):
        output = cube(f"{PROMPTED} --preview").output
        assert re.search(r"Scene a: something at X \d+, Y -?\d+ may be a part, .* a_01.jpg shows it", output)
        assert "4 images marked for review" in output
    (place,) = out.review("a_02").unfitted
    centres = [true.quad.mean(axis=0) for true in dota.read_labels(Path("in/truth/a_02.txt"))]
    assert centres[-1] == pytest.approx((place.x_px, place.y_px), abs=1)
    assert "a_02.jpg" in cube("cube-dataset check out").output
    assert "left out, since a part may be missing: 4" in cube("cube-dataset export out --format dota --out e").output
    assert sorted(path.stem for path in Path("e/images").iterdir()) == STEMS[4:]
    assert "in which a part may be missing: 4" in cube("cube-dataset export out --format cvat --out editing").output
    assert sorted(path.stem for path in Path("editing").rglob("*.jpg")) == STEMS
    cube("cube-dataset tile out --out tiles --size 1024")
    assert {path.name[0] for path in Path("tiles/labelTxt").iterdir()} == {"b"}

    accept(out, "a_00")
    examples = gather(out.root)
    assert sorted(examples.splits) == ["a_00", *STEMS[4:]]
    assert "a part may be missing" in examples.notes[0]

    answer.parts.append(lost)
    answer.unfitted = []
    assert "marked for review" not in solve_again()


def test_a_wrong_mount_is_reported_and_the_corrected_calibration_is_offered(solver):
    assert "calibration" not in cube(RUN).output
    stated, true = SceneRecord.load(Path("in/scenes/a.json")).camera_in_flange, true_calibration(0.3).camera_in_flange
    for answer in solver.answers.values():
        answer.mount_correction = Xyzabc.from_pose(np.linalg.inv(stated.pose) @ true.pose)
    shutil.rmtree("out")
    output = cube(RUN).output
    assert "the camera is 8.0 mm and 1.00 degrees from where it says, in 2 of 2 scenes" in output
    (path,) = Path("out/calibrations").iterdir()
    assert f"Corrected calibration: {path}" in output
    assert CalibrationFile.load(path).camera_in_flange.pose == pytest.approx(true.pose, abs=1e-3)
    assert str(path) in cube(RUN).output


def test_an_unsolved_scene_says_why_and_the_others_are_done(solver, out):
    answer, solver.answers["a"] = solver.answers["a"], UnsolvedScene("the camera hardly moves")
    output = cube(RUN, status=1).output
    assert "Scene a: not solved: the camera hardly moves" in output
    assert "4 images of unsolved scenes, left unlabelled" in output
    assert [out.labels(stem) is None for stem in STEMS] == [True] * 4 + [False] * 4
    assert len(out.images().files) == 8
    assert Path("out/scenes/a.json").exists()
    solver.answers["a"] = answer
    assert "4 images labelled" in cube(RUN).output


def test_a_scene_that_is_no_longer_solved_loses_nothing(solver, out):
    cube(RUN)
    cube(f"cube-annotate name out {groups()['ell']}=ell")
    accept(out, "a_00")
    before, solver.answers["a"] = stored(), UnsolvedScene("the views do not agree")
    scene = json.loads(Path("in/scenes/a.json").read_text())
    scene["camera_in_flange"]["X"] += 500
    Path("in/scenes/a.json").write_text(json.dumps(scene))
    assert "3 images left with their earlier labels" in cube(RUN, status=1).output
    assert stored() == before


def test_a_damaged_image_and_one_that_fits_no_pose_fail_alone(solver, out):
    Path("in/images/a_03.jpg").write_bytes(b"not an image")
    del solver.answers["b"].views[1]
    output = cube(RUN, status=1).output
    assert "6 images labelled" in output
    assert "b_01.jpg: the image has the wrong pose" in output
    assert [stem for stem in STEMS if out.labels(stem) is None] == ["a_03", "b_01"]
    assert len(read_solutions(out.root)["a"].views) == 3
