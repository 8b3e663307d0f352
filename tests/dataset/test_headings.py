"""The first corners of a scene's labels say which way each part faces."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from helpers import contents, cube
from scene_helpers import StandInSolver, accept, record

from woodencube.capture.simulation import mixed_scene
from woodencube.dataset import Dataset
from woodencube.dataset.classes.aligning import align_headings
from woodencube.dataset.classes.headings import Headings, StatedHeadings, heading_rad
from woodencube.dataset.classes.prototypes import part_turns, turn
from woodencube.dataset.classes.symmetry import is_same_heading
from woodencube.dataset.corrections import correct_cube, undo
from woodencube.dataset.renaming import rename_classes
from woodencube.dataset.scenes.action import Action, acting
from woodencube.dataset.scenes.edited import read_solutions
from woodencube.dataset.scenes.solutions import solution_name
from woodencube.dataset.table import BoxTable
from woodencube.geometry.boxes import box_to_quad, clockwise, quad_to_box
from woodencube.geometry.overlap import signed_area

SCENES = {name: mixed_scene(seed, 4, ("ell", "brick"), half_extent_mm=(110, 90)) for seed, name in enumerate("ab")}
SYMMETRIES = {"ell": 1, "brick": 2}


@pytest.fixture(scope="module")
def labelled(tmp_path_factory):
    root = tmp_path_factory.mktemp("headings")
    answers = {name: record(root / "in", name, scene, views=3) for name, scene in SCENES.items()}
    for name, answer in answers.items():
        for part, block in zip(answer.parts, SCENES[name].blocks, strict=True):
            part.name = block.kind
    with pytest.MonkeyPatch.context() as patch:
        StandInSolver(patch, answers)
        cube(f"cube-annotate run {root}/in/images --scenes {root}/in/scenes --out {root}/out")
    return root / "out"


@pytest.fixture
def out(labelled, tmp_path):
    return Dataset(shutil.copytree(labelled, tmp_path / "out"))


def agrees(dataset, kind):
    """Whether all labels of a kind, laid on the table, are turned alike from their parts' true yaws."""
    turns_rad = []
    for name, solution in read_solutions(dataset.root).items():
        for solved in solution.views:
            for label in (each for each in dataset.labels(solved.stem) if each.name == kind):
                block = SCENES[name].blocks[label.part]
                first, second = solution.view_of(solved).back_project(label.quad[:2], block.top_mm)
                turns_rad.append(np.arctan2(*(second - first)[1::-1]) - block.yaw_rad)
                assert signed_area(label.quad) > 0
    assert len(turns_rad) >= 9
    return is_same_heading(np.subtract(turns_rad, turns_rad[0]), SYMMETRIES[kind]).all()


def test_all_labels_of_a_class_face_one_way_in_every_view_and_scene(out):
    assert Headings.of(out.root).symmetries == SYMMETRIES
    assert agrees(out, "ell")
    assert agrees(out, "brick")
    assert align_headings(out) == set()


def turn_round(dataset, scene):
    with acting(dataset) as action:
        labelling = action.scene(scene)
        for part in labelling.solution.parts:
            turn(part, part_turns(part)[2])
        dataset.files.write(solution_name(scene), labelling.solution)
        labelling.note_new_classes()


def test_a_class_whose_parts_face_two_ways_has_no_heading_until_it_is_aligned(out):
    turn_round(out, "b")
    assert not agrees(out, "ell")
    assert Headings.of(out.root).symmetries == {"brick": 2}
    before = {stem: quad_to_box([each.quad for each in out.labels(stem)]) for stem in out.labelled_stems()}
    assert len(align_headings(out)) == 3
    assert agrees(out, "ell")
    assert Headings.of(out.root).symmetries == SYMMETRIES
    for stem, boxes in before.items():
        assert quad_to_box([each.quad for each in out.labels(stem)]) == pytest.approx(boxes, abs=0.02)


@pytest.mark.parametrize("names", ["other=ell", "ell=other"])
def test_two_groups_that_get_one_name_face_one_way_until_that_is_undone(out, names):
    turn_round(out, "b")
    for part in read_solutions(out.root)["b"].parts:
        if part.name == "ell":
            correct_cube(out, "b", part.id, name="other")
    before = contents(out.labels_dir), contents(out.root / "scenes")
    cube(f"cube-annotate name {out.root} {names}")
    rename_classes(out, {names.split("=")[1]: "ell"})
    assert agrees(out, "ell")
    assert Headings.of(out.root).symmetries == SYMMETRIES
    undo(out)
    undo(out)
    assert (contents(out.labels_dir), contents(out.root / "scenes")) == before


def test_an_image_outside_the_scenes_has_headings_only_if_that_is_stated(out):
    columns = np.array([0, 1, 1]), np.array([0, 0, 1]), np.zeros((3, 4, 2)), np.zeros(3, bool)
    table = BoxTable(["a_00", "other"], ["ell", "disc"], *columns)
    assert Headings.of(out.root).in_table(table).tolist() == [True, False, False]
    Path(out.root, "headings.json").write_text(json.dumps({"symmetries": {"ell": 1, "disc": 0}}))
    assert Headings.of(out.root).in_table(table).tolist() == [True, True, False]


def test_the_first_corner_gives_the_heading_whichever_way_the_others_run():
    angles_rad = np.random.default_rng(0).uniform(-3, 3, 20)
    quads = box_to_quad([[5, 7, 10, 30, each] for each in angles_rad])
    assert clockwise(quads[:, [0, 3, 2, 1]]) == pytest.approx(quads)
    assert heading_rad(quads[:, [0, 3, 2, 1]]) == pytest.approx(angles_rad)


def test_parts_whose_accepted_labels_cannot_turn_are_not_taken_for_aligned(out):
    turn_round(out, "b")
    accept(out, "b_00")
    before = contents(out.labels_dir)
    align_headings(out)
    assert contents(out.labels_dir) == before
    assert Headings.of(out.root).symmetries == {"brick": 2}


def test_a_part_without_a_heading_is_no_reason_to_open_the_scenes(out, monkeypatch):
    solution = read_solutions(out.root)["a"]
    solution.parts[0].appearance = []
    solution.save(out.root / solution_name("a"))
    monkeypatch.setattr(Action, "scene", lambda *_: pytest.fail("a scene was opened"))
    assert align_headings(out) == set()


def test_a_stated_heading_goes_with_its_class_to_a_new_name(out):
    Path(out.root, "headings.json").write_text(json.dumps({"symmetries": {"ell": 4}}))
    rename_classes(out, {"ell": "bracket"})
    assert Headings.of(out.root).symmetries["bracket"] == 4
    undo(out)
    assert Headings.of(out.root).symmetries["ell"] == 4
    rename_classes(out, {"ell": "brick"})
    assert "brick" not in StatedHeadings.load(out.root / "headings.json").symmetries
