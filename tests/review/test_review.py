"""The review server and what it leaves in the dataset, without a browser."""

import shutil
import signal
import socket
import uuid
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import pytest
from click.testing import CliRunner
from helpers import contents, cube, iou, prompts_of
from review_helpers import Served
from scene_helpers import StandInSolver

from woodencube.cli import annotate
from woodencube.cli import dataset as dataset_command
from woodencube.cs_sam import Prompt
from woodencube.cs_sam.fit.fitting import fit_ours
from woodencube.cs_sam.pipeline.another_cube import another_cube
from woodencube.dataset import Dataset, Label
from woodencube.dataset.corrections import StaleRevision
from woodencube.dataset.files import file_digest, write_atomic
from woodencube.dataset.records import Origin
from woodencube.dataset.scenes.projection import Projection
from woodencube.geometry.boxes import box_to_quad, envelope, image_xyxy
from woodencube.geometry.errors import WoodenCubeError
from woodencube.review import catalogue as catalogue_module
from woodencube.review import pictures
from woodencube.review.assistant import Assistant
from woodencube.review.catalogue import Catalogue
from woodencube.review.editing import Editor
from woodencube.review.messages import Accept, Ask, Box, Change, ChangeClass, ChangeLabels, Command, Patch, Travel
from woodencube.review.opinion import MISSED, Opinion
from woodencube.review.sheets import Sheets

ORIGIN = Origin(method="ours", model="none", shape="auto", inputs="")


@pytest.fixture
def data(folder, small_samples):
    """Images a and b with a machine's labels, of which b's last is doubted."""
    dataset = Dataset("out")
    for stem, sample in zip("ab", small_samples, strict=False):
        labels = [replace(label, name=name) for label, name in zip(sample.truth, "xxy", strict=True)]
        if stem == "b":
            labels[-1] = replace(labels[-1], doubt=0.8, reasons=("edges are faint",))
        dataset.add_image(image := Path(f"images/{stem}.png"), file_digest(image))
        dataset.write_machine_labels(stem, labels, ORIGIN)
    return dataset


class Tab:
    """Sends commands as a page does."""

    def __init__(self, catalogue):
        self.sheets, self.name, self.number = Sheets(catalogue), uuid.uuid4().hex, 0
        self.editor, self.opened_at = Editor(catalogue, self.sheets), catalogue.dataset.history().last_action
        self.sheet, self.tiles, self.classes = self.sheets.sheet, self.sheets.tiles, self.editor.classes

    def do(self, does, again=False):
        self.number += not again
        known = {"opened_at": self.opened_at, "named_at": self.opened_at}
        return self.editor.do(Command(tab=self.name, number=self.number, does=does, **known))

    def change(self, sheet, was, **patch):
        return self.do(ChangeLabels(changes=[Change(sheet=sheet, was=was, patch=Patch(**patch) if patch else None)]))

    def judge(self, tiles, **patch):
        changes = [Change(sheet=tile.stem, was=tile.label, patch=Patch(**patch)) for tile in tiles]
        return self.do(ChangeLabels(changes=changes, lenient=True))

    def undo(self, kind="undo"):
        return self.do(Travel(kind=kind)).done


def opened(root="out"):
    catalogue = Catalogue.open(Path(root))
    catalogue.scan()
    return catalogue, Tab(catalogue)


def accept(editor, sheet):
    return editor.do(Accept(sheet=sheet, seen=editor.sheet(sheet).labels))


def texts(root="out"):
    return contents(Path(root, "labelTxt"))


def test_the_queue_has_the_worst_first_and_follows_other_tools(data):
    catalogue, editor = opened()
    assert catalogue.queue() == ["b", "a"]
    assert catalogue.summaries["b"].reason == "edges are faint"
    assert catalogue.queue("doubted") == catalogue.queue(search="B") == ["b"]
    accept(editor, "b")
    assert opened()[0].queue() == ["a", "b"]
    assert opened()[0].queue("reviewed") == ["b"]
    with data.label_path("b").open("a") as file:
        file.write("1 1 9 1 9 9 1 9 z 0\n")
    data.label_path("a").write_text("1 2 3\n")
    catalogue, editor = opened()
    assert [box.accepted for box in editor.sheet("b").labels] == [True, True, True, False]
    assert catalogue.queue("reviewed") == []
    assert "a.txt, line 1" in catalogue.summaries["a"].reason


def test_a_rerun_keeps_accepted_labels_and_export_can_take_them_alone(data, run):
    def export():
        arguments = ["export", "out", "--format", "dota", "--out", "export", "--reviewed"]
        return CliRunner().invoke(dataset_command.main, arguments).output

    assert "No image is reviewed yet" in export()
    text = data.label_path("a").read_bytes()
    accept(opened()[1], "a")
    assert "1 image kept as a person left them" in run().output
    assert data.label_path("a").read_bytes() == text
    assert "1 image with 3 labels" in export()
    assert sorted(path.name for path in Path("export").rglob("*.*")) == ["README.md", "a.png", "a.txt"]


def test_a_stale_edit_is_refused_but_a_repeated_one_is_not(data):
    editor = opened()[1]
    first, second, _ = editor.sheet("a").labels
    move = ChangeLabels(changes=[Change(sheet="a", was=first, patch=Patch(quad=np.add(first.quad, 5).tolist()))])
    assert editor.do(move) == editor.do(move, again=True)
    with pytest.raises(StaleRevision):
        editor.change("a", first, name="second")
    editor.change("a", second, name="first")
    assert [label.name for label in data.labels("a")] == ["x", "first", "y"]
    assert data.labels("a")[0].quad == pytest.approx(np.add(first.quad, 5))
    assert not editor.do(Accept(sheet="a", seen=[first, *editor.sheet("a").labels[1:]])).done
    assert not any(data.review("a").accepted)


def test_another_tools_file_keeps_its_header_decimals_and_corners(folder):
    lines = ["gsd:0.12", "30.1234 10.0000 31.0000 30.0000 10.0000 33.0000 -5.0000 10.0000 small car 2"]
    write_atomic(Path("labelTxt/a.txt"), "\ufeff" + "\r\n".join([*lines, "1,1,9,1,9,9,1,9,ship", ""]))
    editor = opened("images")[1]
    before = texts(".")
    accept(editor, "a")
    editor.change("a", editor.sheet("a").labels[-1])
    assert editor.sheet("a").reviewed
    assert Path("labelTxt/a.txt").read_bytes() == ("\ufeff" + "\r\n".join([*lines, ""])).encode()
    editor.change("a", editor.sheet("a").labels[0], name="van")
    editor.do(ChangeClass(kind="rename-class", name="van", new="red van"))
    while editor.undo():
        pass
    assert texts(".") == before


def test_the_grid_accepts_renames_and_leaves_what_changed(data):
    catalogue, editor = opened()
    tiles, total = editor.tiles("x", 300, waiting=True)
    assert (len(tiles), total) == (4, 4)
    editor.judge(editor.tiles("y", 1, waiting=True)[0], name="z")
    for box in editor.sheet("b").labels[:2]:
        editor.change("b", box, quad=np.add(box.quad, 1).tolist())
    assert editor.judge(tiles, accepted=True).said.endswith("elsewhere: 2.")
    assert [stem for stem in "ab" if any(data.review(stem).accepted)] == ["a"]
    assert catalogue.queue("reviewed") == []
    editor.judge(editor.tiles("y", 300, waiting=True)[0], accepted=True)
    assert catalogue.queue("reviewed") == ["a"]

    editor.do(ChangeClass(kind="add-class", name="unused"))
    editor.do(ChangeClass(kind="rename-class", name="y", new="x"))
    editor.do(ChangeClass(kind="rename-class", name="z", new="Würfel, groß"))
    assert list(opened()[1].classes().items()) == [("x", 5), ("Würfel, groß", 1), ("unused", 0)]
    assert data.review("a").reviewed
    assert data.labels("b")[-1].doubt == 0.8


def test_a_tab_undoes_its_own_steps_and_those_from_before_it_was_opened(data):
    before, (catalogue, one) = texts(), opened()
    one.change("a", one.sheet("a").labels[0])
    one.do(ChangeClass(kind="rename-class", name="y", new="x"))
    two = Tab(catalogue)
    one.change("b", one.sheet("b").labels[1], difficulty=1)
    two.do(ChangeClass(kind="delete-class", name="x"))
    assert (data.labels("a"), two.classes()) == ([], {})
    assert [two.undo() for _ in range(4)] == [True, True, True, False]
    assert [(label.name, label.difficulty) for label in data.labels("b")] == [("x", 0), ("x", 1), ("y", 0)]
    assert [two.undo("redo") for _ in range(2)] == [True, True]
    assert [label.name for label in data.labels("a")] == ["x", "x"]
    cube("cube-annotate undo out")
    later = opened()[1]
    assert [later.undo() for _ in range(3)] == [True, True, False]
    assert texts() == before


@pytest.mark.parametrize(
    "line",
    [b"1 2 3", b"\xff\xfe1", b"nan 1 9 1 9 9 1 9 a 0", b"1e300 1 9 1 9 9 1 9 a 0", b"1 1 9 1 9 9 1 9 a 7", b"\0"],
)
def test_a_malformed_label_file_spoils_that_image_alone(data, line):
    data.label_path("a").write_bytes(line + b"\n")
    catalogue, editor = opened()
    assert catalogue.summaries["a"].state == "broken"
    with pytest.raises(WoodenCubeError, match=r"a\.txt"):
        editor.sheet("a")
    assert accept(editor, "b").done
    assert editor.tiles("x", 300, waiting=False)[1] == 2


def test_a_glance_at_the_records_gives_the_order_of_the_label_files(data, monkeypatch):
    monkeypatch.setattr(catalogue_module, "READ_AT_ONCE", 0)
    for first in ("b", "a"):
        catalogue, orders = Catalogue.open(Path("out")), []
        catalogue.scan(lambda own=catalogue, seen=orders: seen.append((own.ordered, own.queue()[0])))
        assert orders == [(True, first)] * 2
        accept(Tab(catalogue), "b")
        Path("out/meta/.summaries.json").unlink()


def test_a_trained_runs_disagreements_come_first_and_are_not_stored(data):
    catalogue, editor = opened()
    same, other, _ = data.labels("a")
    found = [same, replace(other, name="y"), Label(box_to_quad([20, 20, 20, 10, 0]), "x")]
    catalogue.opinion = Opinion(lambda image: found, ["x", "y"])
    Assistant(catalogue).check("a")
    assert (catalogue.queue(), catalogue.summaries["a"].reason) == (["a", "b"], MISSED)
    sheet = editor.sheet("a")
    reasons = [("the trained run takes it for y",), ("the trained run finds nothing here",)]
    assert ([box.reasons for box in sheet.labels], sheet.offered) == ([(), *reasons], [Box.of(found[2])])
    editor.change("a", sheet.labels[1], name="y")
    assert [label.doubt for label in data.labels("a")] == [0, 0, 0]


@pytest.fixture
def missed(takes, tmp_path, monkeypatch):
    """A scene in which the solver has missed a part, the stand-in for the solver, and the true solution."""
    shutil.copytree(takes[0] / "first", tmp_path / "out")
    monkeypatch.chdir(tmp_path)
    whole = takes[1]["first"][0]
    solver = StandInSolver(monkeypatch, {"s": whole.with_parts(range(5))})
    cube("cube-annotate run out")
    return Dataset("out"), solver, whole


@pytest.mark.parametrize("found_later", [False, True])
def test_a_part_that_is_drawn_in_one_view_is_in_all_and_stays_so(missed, found_later):
    data, solver, whole = missed
    true = {view.stem: Projection(whole).labels(view)[5].quad for view in whole.views}
    before, editor = texts(), opened()[1]

    def mine():
        return {stem: [label.quad for label in data.labels(stem) if label.name == "mine"] for stem in true}

    accept(editor, "scene/s")
    editor.change("scene/s", editor.sheet("scene/s").labels[0])
    editor.change("s_01", None, quad=true["s_01"].tolist(), name="mine")
    assert all(iou(quad, true[stem]) > 0.9 for stem, (quad,) in mine().items())
    assert not any(data.review(stem).reviewed for stem in true)
    drawn, box = mine(), editor.sheet("s_02").labels[-1]
    editor.change("s_02", box, quad=np.add(box.quad, (3, 0)).tolist())
    assert all(2 < np.linalg.norm((quad - drawn[stem][0]).mean(axis=0)) < 4 for stem, (quad,) in mine().items())
    editor.undo()

    solver.answers["s"] = whole if found_later else whole.with_parts(range(5))
    cube("cube-annotate run out")
    assert solver.asked == ["s", "s"]
    assert all(iou(quad, true[stem]) > 0.9 for stem, (quad,) in mine().items())
    assert [len(data.labels(stem)) for stem in true] == [5] * 4
    editor.change("scene/s", editor.sheet("scene/s").labels[-1])
    assert not any(mine().values())
    while editor.undo():
        pass
    assert found_later or texts() == before


def test_a_label_that_is_drawn_where_a_part_has_been_moved_from_is_another_part(missed):
    data, before, editor = missed[0], texts(), opened()[1]
    box = editor.sheet("s_00").labels[2]
    editor.change("s_00", box, quad=np.add(box.quad, (0, 90)).tolist())
    editor.change("s_00", None, quad=box.quad, name="mine")
    assert [label.name for label in data.labels("s_00")][2::3] == [box.name, "mine"]
    assert [editor.undo(), editor.undo(), texts()] == [True, True, before]


def test_a_heading_that_is_turned_in_one_view_is_the_same_corner_in_all(missed):
    data, _, whole = missed
    editor = opened()[1]
    for sheet in ("s_00", "scene/s", "s_02"):
        box = editor.sheet(sheet).labels[2]
        editor.change(sheet, box, quad=np.roll(box.quad, -1, axis=0).tolist())
        assert editor.sheet(sheet).labels[2].quad[0] == pytest.approx(box.quad[1], abs=0.1)
        firsts = [
            whole.view_of(e).back_project(data.labels(e.stem)[2].quad[0], whole.parts[2].top_mm) for e in whole.views
        ]
        assert np.ptp(firsts, axis=0).max() < 0.2


def test_the_scene_from_above_shows_each_top_under_its_label(missed):
    _, _, whole = missed
    editor = opened()[1]
    picture, solved = editor.sheets.plan("s").picture, whole.views[0]
    image = editor.sheets.read(solved)
    for box, label in zip(editor.sheet("scene/s").labels, editor.sheet(solved.stem).labels, strict=True):
        (x, y), (u, v) = (np.mean(each.quad, axis=0).astype(int) for each in (box, label))
        assert np.abs(picture[y, x].astype(int) - image[v, u]).max() < 40
    stem, point = editor.sheets.plan("s").in_view(editor.sheets.frame("s").to_px(place := np.array([[150.0, 0, 0]])))
    assert point == pytest.approx(
        whole.view_of(next(e for e in whole.views if e.stem == stem)).project(place), abs=0.01
    )


def test_only_the_launched_page_is_served(data):
    with Served("out") as server:
        assert server.send("/")[0] == server.send("/static/main.js", token="")[0] == 200
        assert server.send("/api/queue", headers={"Host": "localhost:9000"})[0] == 200  # as through ssh -L
        for path in ("/", "/api/queue", "/api/picture"):
            assert server.send(path, sheet="a", token="é")[0] == 403
        assert server.send("/api/queue", headers={"Host": "other.invalid"})[0] == 403

        def adding(sheet, name="x"):
            change = {"sheet": sheet, "patch": {"quad": [[0, 0], [9, 0], [9, 9], [0, 9]], "name": name}}
            return {"tab": "t", "number": 1, "does": {"kind": "change", "changes": [change]}}

        assert server.send("/api/do", adding("a"), {"Origin": "http://other.invalid"})[0] == 403
        for sheet in ("../a", "../../images/a", "scene/../a", "scene/"):
            assert server.send("/api/do", adding(sheet))[0] == server.send("/api/picture", sheet=sheet)[0] == 400
        assert server.send("/static/../server.py")[0] == 404
        assert server.send("/api/do", adding("a", "two\nlines"))[0] == 400
        assert not data.edited("a")
        server.process.send_signal(signal.SIGINT)
        assert "0 of 2 images reviewed\nNext: cube-train out --out" in server.process.stdout.read()
        assert server.process.wait() == 0


def test_a_taken_port_and_an_empty_folder_are_explained(data):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        result = CliRunner().invoke(annotate.main, ["review", "out", "--port", str(taken.getsockname()[1])])
    assert "choose another --port" in result.output
    assert "holds no JPEG" in CliRunner().invoke(annotate.main, ["review", "prompts"]).output


def test_a_plain_folder_is_searched_with_its_subfolders_and_what_is_not_read_is_counted(tmp_path):
    for level, name in enumerate(("top.png", "monday/1.png", "tuesday/1.png")):
        (path := tmp_path / "photos" / name).parent.mkdir(exist_ok=True)
        cv2.imwrite(str(path), np.full((40, 60), level, np.uint8))
    (tmp_path / "photos/raw.cr2").touch()
    catalogue, editor = opened(tmp_path / "photos")
    assert list(catalogue.images) == ["monday_1", "top", "tuesday_1"]
    assert "raw.cr2" in catalogue.refusals[-1]
    patch = Patch(quad=[[0, 0], [9, 0], [9, 9], [0, 9]], name="nut")
    editor.do(ChangeLabels(changes=[Change(sheet="tuesday_1", patch=patch)]))
    catalogue = opened(tmp_path / "photos")[0]
    assert catalogue.queue(name="nut") == ["tuesday_1"]
    assert catalogue.image("tuesday_1").read_bytes() == (tmp_path / "photos/tuesday/1.png").read_bytes()
    assert catalogue.image("tuesday_1") == tmp_path / "photos-dataset/images/tuesday_1.png"


def test_twelve_bits_show_as_a_whole_gradient(tmp_path):
    cv2.imwrite(str(tmp_path / "ramp.png"), np.tile(np.arange(4096, dtype=np.uint16), (8, 1)))
    shown = cv2.imdecode(np.frombuffer(pictures.picture(tmp_path / "ramp.png"), np.uint8), cv2.IMREAD_GRAYSCALE)
    assert np.abs(shown[0] - np.linspace(0, 255, 4096)).max() < 3


def test_snap_finds_the_edges(tmp_path):
    rng = np.random.default_rng(0)
    for number in range(5):
        box = np.array([150, 150, rng.uniform(90, 160), 80, rng.uniform(-1.5, 1.5)])
        image = rng.normal(70, 4, (300, 300, 3)).astype(np.uint8)
        cv2.fillConvexPoly(image, np.rint((box_to_quad(box) - 0.5) * 16).astype(np.int32), (170, 150, 90), shift=4)
        cv2.imwrite(str(path := tmp_path / f"{number}.png"), image)
        rough = box_to_quad(box + np.array([4, -4, 6, -5, 0.06]))
        assert iou(rough, box_to_quad(box)) < 0.9 < 0.96 < iou(pictures.snap(path, rough), box_to_quad(box))


def test_a_further_cube_is_fitted_in_the_known_perspective_and_another_shape_is_not(annotator, sample):
    prompts = [each for each, true in zip(prompts_of(sample), sample.truth, strict=True) if not true.difficulty]
    truth = [each.quad for each in sample.truth if not each.difficulty]
    segmenter = annotator.segmenter
    masks = segmenter.segment(segmenter.embed(sample.image, image_xyxy(sample.image.shape)), prompts)
    peers = fit_ours(sample.image, prompts[:2], masks[:2])
    fits = [another_cube(sample.image, *each, peers) for each in zip(prompts, masks, strict=True)]
    ious = [iou(fit.quad, true) for fit, true in zip(fits, truth, strict=True) if fit]
    assert len(ious) > len(prompts) / 2
    assert min(ious) > 0.9
    x0, y0, x1, y1 = prompts[2].box
    assert not another_cube(sample.image, Prompt("half", (x0, y0, (x0 + x1) / 2, y1)), masks[2], peers)
    assert not another_cube(sample.image, prompts[2], masks[2], peers[:1])


def test_boxes_and_lone_clicks_give_whole_cubes(tmp_path, sample):
    sample.write(tmp_path, "a")
    assistant = Assistant(Catalogue.open(tmp_path))
    whole = [p for p in zip(sample.truth, sample.prompts, strict=True) if not p[0].difficulty]
    for least_share, asks in (
        (1, [Ask(box=envelope(prompt.quad).tolist()) for _, prompt in whole]),
        (0.7, [Ask(inside=[true.quad.mean(axis=0).tolist()]) for true, _ in whole]),
    ):
        found = [
            iou(assistant.answer("a", ask).label.quad, true.quad) for ask, (true, _) in zip(asks, whole, strict=True)
        ]
        assert np.mean(np.array(found) > 0.85) >= least_share, found


def test_a_scene_from_above_shows_the_class_that_was_accepted_when_its_naming_is_undone(missed):
    catalogue, namer = opened()
    namer.change("scene/s", box := namer.sheet("scene/s").labels[0], name="mine")
    accept(Tab(catalogue), "scene/s")
    assert namer.undo()
    stored = {e.name for stem in missed[0].labelled_stems() for e in missed[0].labels(stem) if e.part == box.part}
    assert stored == {namer.sheet("scene/s").labels[0].name} == {"mine"}
