"""A real, briefly trained detector: its files, its tiles, its export, its grasps and its prompts."""

import json
import shutil
import subprocess
import sys
from contextlib import nullcontext
from dataclasses import replace
from itertools import chain, repeat
from pathlib import Path

import numpy as np
import onnx
import pytest
import torch
from cell_helpers import write_calibration, write_cell
from click.testing import CliRunner
from detection_helpers import cube_detect, cube_eval, cube_train
from helpers import iou

from woodencube.capture.devices import ArmError
from woodencube.capture.recording.snapshot import take_snapshot
from woodencube.capture.simulation.boards import Stock
from woodencube.capture.simulation.cell import simulated_cell
from woodencube.cli import annotate, detect_poses
from woodencube.dataset import Dataset, read_image
from woodencube.dataset.exchange.formats import dota
from woodencube.dataset.images import write_image
from woodencube.dataset.scenes.recorded import read_scenes
from woodencube.detection import Detector
from woodencube.detection.card import Card, Framing, rescaled
from woodencube.detection.checkpoints import save_checkpoint
from woodencube.detection.models.catalogue import build
from woodencube.detection.runtime.onnx_network import _alone
from woodencube.geometry.boxes import box_to_quad, quad_to_box
from woodencube.geometry.overlap import rotated_iou

SCALE, ROOT = 0.2, Path(__file__).parents[2]


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    """The folder of a recorded dataset, ``cubes``, with one class, and of a ``run`` on it."""
    folder = tmp_path_factory.mktemp("trained")
    with simulated_cell(SCALE) as world:
        world.cell = world.cell.with_sweep(arrangements=3, views=2)
        world.record(folder / "cubes")
    for path in (folder / "cubes/truth").iterdir():
        labels = [replace(label, name="cube") for label in dota.read_labels(path)]
        Dataset(folder / "cubes").import_labels(f"{path.stem}.png", labels)
    cube_train(folder / "cubes", "--out", folder / "run", "--epochs", 90, "--batch", 4, "--size", 256)
    return folder


@pytest.fixture
def here(trained, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("cubes", "run"):
        Path(name).symlink_to(trained / name)


def first_image():
    return min(Path("cubes/images").iterdir())


def true_quads():
    return np.array([label.quad for label in Dataset("cubes").labels(first_image().stem) if not label.difficulty])


def best_ious(truth, found):
    return rotated_iou(truth[:, None], found.sure().quads[None]).max(axis=1)


def test_it_has_learnt_and_its_files_score_as_it_does(here):
    direct = cube_eval("cubes", "run", "--json")
    scores = json.loads(direct.stdout)
    assert scores["map50"] > 0.9
    assert scores["median_angle_deg"] < 1.5
    assert "trained on 6 of these 6 images" in direct.stderr
    cube_detect("run", "cubes", "--out", "found", "--preview", "--features", "fine")
    assert json.loads(cube_eval("cubes", "found", "--json").stdout)["map50_95"] == pytest.approx(
        scores["map50_95"], abs=0.01
    )
    assert len(list(Path("found/preview").iterdir())) == len(list(Path("found/features").iterdir())) == 6
    cube_detect("run", "cubes", "--out", "found", "--features", "?", fails="coarse")


def test_a_wider_image_is_tiled_and_a_finer_one_is_not(here):
    detector, image, truth = Detector.load("run"), read_image(first_image()), true_quads()
    height, width = image.shape[:2]
    wide = detector.detect(np.tile(image, (3, 3, 1)))
    everywhere = np.concatenate([truth + np.array([x * width, y * height]) for x in range(3) for y in range(3)])
    assert np.mean(best_ious(everywhere, wide) > 0.7) > 0.95
    assert (rotated_iou(everywhere[:, None], wide.sure().quads[None]) > 0.3).sum(axis=1).max() == 1
    assert np.mean(best_ious(4 * truth, detector.detect(rescaled(image, 4))) > 0.7) > 0.9
    assert len(detector.detect(np.zeros((3, 900), np.uint8)).sure()) == 0


def test_many_middling_detections_in_tiles_do_not_outvote_a_few_sure_ones():
    class Network:
        scores = chain([0.92], repeat(0.8))  # the whole image comes first

        def candidates(self, image):
            return box_to_quad([[32, 32, 20, 20, 0]]), np.array([[next(self.scores)]])

    framing = Framing(input_px=(64, 64), fit_px=64, scales=(1,), overlap_px=16)
    card = Card(model="any", classes=["a"], framing=framing, nms_iou=0.1, refines=False)
    assert Detector(card, Network()).detect(np.zeros((256, 256, 3), np.uint8)).scores.tolist() == [0.92]


def same_detections(a, b):
    assert len(a) == len(b) > 0
    gaps = np.abs(a.quads[:, None] - b.quads).max(axis=(2, 3)) + 100 * np.abs(a.scores[:, None] - b.scores)
    assert (gaps + (a.kinds[:, None] != b.kinds)).min(axis=1).max() < 0.05


def split_as_in_the_first_release(path):
    """Two files, each with one network, and no first corners."""
    whole = onnx.load(path)
    card = json.loads(next(each.value for each in whole.metadata_props if each.key == "woodencube.card"))
    old = {key: card[key] for key in ("model", "classes", "framing", "nms_iou", "refines")} | {"format_version": 1}
    finder = _alone(whole, "Finder", "image", [1, *card["framing"]["input_px"][::-1], 3])
    refiner = _alone(whole, "Refiner", "patches", ["N", 64, 64, 3])
    refiner.graph.output.pop()
    for model, target in ((finder, path), (refiner, path.with_suffix(".refiner.onnx"))):
        onnx.helper.set_model_props(model, {"woodencube.weights": "digest", "woodencube.card": json.dumps(old)})
        onnx.save(model, target)


def test_the_export_gives_the_same_results_without_torch(here):
    cube_detect("run", "--export", "out/cubes.onnx")
    image = read_image(first_image())
    same_detections(Detector.load("out/cubes.onnx").detect(image), Detector.load("run").detect(image))
    assert json.loads(cube_eval("cubes", "out/cubes.onnx", "--json").stdout)["trained_on"] == 6
    assert b"cubenet.py" not in Path("out/cubes.onnx").read_bytes()
    code = "from woodencube.cli.detect import main; main(standalone_mode=False)\n"
    code += "import sys; assert 'torch' not in sys.modules"
    subprocess.run([sys.executable, "-c", code, "out/cubes.onnx", "cubes", "--out", "found"], check=True)

    split_as_in_the_first_release(Path("out/cubes.onnx"))
    same_detections(Detector.load("out/cubes.onnx").detect(image), Detector.load("run").detect(image))
    Path("out/cubes.refiner.onnx").unlink()
    cube_detect("out/cubes.onnx", "cubes", "--out", "found", fails="cubes.refiner.onnx")


@pytest.mark.parametrize("name", ["mobilenetv4_conv_small-oriented-rcnn", "aerial"])
@pytest.mark.slow
def test_the_papers_models_export_too(name, tmp_path, sample):
    torch.manual_seed(0)
    model, image = build(name, 2), rescaled(sample.image[:800, :1200], 0.08)
    for key, parameter in model.named_parameters():
        parameter.data += 0.5 * key.endswith("filtered_scale")
    with torch.no_grad():
        for _ in range(30):  # so that its normalisation passes something on
            model(torch.from_numpy(image[None]))
    framing = Framing(input_px=(96, 64), fit_px=96, scales=(1,), overlap_px=0)
    card = Card(model=name, classes=["a", "b"], framing=framing, nms_iou=0.1, refines=False)
    save_checkpoint(tmp_path / "model.pt", card, model.state_dict())
    cube_detect(tmp_path / "model.pt", "--export", tmp_path / "model.onnx")
    exported, own = (Detector.load(tmp_path / each).network.candidates(image) for each in ("model.onnx", "model.pt"))
    gaps = np.abs(own[0][:, None] - exported[0]).max(axis=(2, 3)) + 100 * np.abs(own[1][:, None] - exported[1]).max(
        axis=2
    )
    assert np.mean(gaps.min(axis=1) < 0.05) > 0.98  # an untrained model's ranks are nearly tied


class Trap:
    def __reduce__(self):
        return Path.touch, (Path("ran"),)


def test_a_checkpoint_runs_no_code_and_a_newer_one_is_refused(here):
    content = torch.load("run/best.pt", weights_only=True)
    assert (content["card"]["classes"], content["card"]["format_version"]) == (["cube"], 2)
    torch.save(content | {"trap": Trap()}, "trap.pt")
    torch.save(content | {"card": content["card"] | {"format_version": 3}}, "newer.pt")
    Path("cut.pt").write_bytes(Path("run/best.pt").read_bytes()[:99_999])
    Path("cut.onnx").write_text("no")
    faults = {"trap.pt": "damaged", "newer.pt": "newer woodencube", "cut.pt": "damaged", "cut.onnx": "damaged"}
    for name, message in (faults | {"cubes": "is no run"}).items():
        cube_detect(name, "cubes", "--out", "found", fails=message)
    assert not Path("ran").exists()


def test_a_bad_image_fails_alone_and_another_detectors_results_are_not_mixed_in(here):
    write_image(Path("photos/a b.png"), read_image(first_image()))
    Path("photos/bad.jpg").write_text("no")
    cube_detect("run", "photos", "--out", "found", fails="bad.jpg")
    assert Path("found/Task1_cube.txt").read_text().startswith('"a b" ')
    Path("found/Task1_car.txt").touch()
    cube_detect("run", "photos", "--out", "found", fails="Task1_car.txt")


def grasp_errors(grasps, scene):
    tops = np.array([block.top for block in scene.blocks])
    for grasp in grasps:
        gaps_mm = np.linalg.norm(tops.mean(axis=1) - [grasp[axis] for axis in "XYZ"], axis=1)
        turn_deg = grasp["A"] - np.degrees(quad_to_box(tops[gaps_mm.argmin(), :, :2])[4])
        yield gaps_mm.min(), abs((turn_deg + 45) % 90 - 45)


def test_grasps_from_scenes_and_from_a_given_pose_agree_with_the_truth(here):
    cube_detect("run", "cubes", "--out", "recorded")
    name, scene = next(iter(read_scenes(Path("cubes/scenes")).items()))
    recorded = json.loads(Path("recorded/grasps.json").read_text())[first_image().stem]["grasps"]
    with simulated_cell() as world:
        errors = list(grasp_errors(recorded, world.scene(name)))
    assert len(errors) >= 0.6 * len(true_quads())
    assert (np.median(errors, axis=0) < 1.5).all()

    write_calibration(Path("lens.json"), SCALE, board_z_mm=6)
    pose = ",".join(str(value) for _, value in scene.frames[0].flange_in_base)
    flags = ["run", first_image(), "--out", "given", "--calibration", "lens.json", "--cube-mm", 50]
    cube_detect(*flags, "--pose", pose, fails="--table-z-mm")
    cube_detect(*flags, "--board-z-mm", 0, "--pose", "1,2,3", fails="six numbers")
    cube_detect(*flags, "--board-z-mm", 0, "--pose", pose)
    given = json.loads(Path("given/grasps.json").read_text())[first_image().stem]["grasps"]
    cube_detect("run", first_image(), "--out", "alone", "--scenes", "cubes/scenes")  # with no second view either
    assert json.loads(Path("alone/grasps.json").read_text())[first_image().stem]["grasps"] == given
    assert len({(each["X"], each["Y"]) for each in given} & {(each["X"], each["Y"]) for each in recorded}) >= 3
    write_calibration(Path("lens.json"), 1)
    cube_detect(*flags, "--board-z-mm", 0, "--pose", pose, fails="the calibration is of 2448 x 2048")
    assert not Path("given/grasps.json").exists()


def test_live_grasps_never_move_the_arm(here, monkeypatch):
    scale = 0.5  # In a coarser image, the edges of wood on wood are too faint to prove most cubes' size.
    with simulated_cell(scale, over_cubes=True) as world:
        monkeypatch.setattr(detect_poses, "simulated_cell", lambda **_: nullcontext(world))
        cube_detect("run", "--sim", "--out", "live")
        new = Stock().board(0, 0, world.cell.sweep.centre_mm, hard=False)
        errors = list(grasp_errors(json.loads(Path("live/grasps.json").read_text())["live"]["grasps"], new))
        assert len(errors) >= 3
        assert (np.median(errors, axis=0) < 1.5).all()

        write_cell(Path("cell.toml"), world.cell.arm.port, {"cube_edge_mm": 50, "thickness_mm": 6})
        write_calibration(Path("calibration.json"), scale, board_z_mm=6)
        monkeypatch.setattr(detect_poses, "open_camera", lambda _: nullcontext(world.camera))
        assert "180.00" in cube_detect("run", "--cell", "cell.toml", "--out", "live").output
        grasps = json.loads(Path("live/grasps.json").read_text())["live"]["grasps"]
        assert (np.median(list(grasp_errors(grasps, new)), axis=0) < 1.5).all()
        assert world.controller.moves == []

        def grab_while_jogged(timeout_s):
            world.controller.joints_rad = world.controller.joints_rad + 0.01

        monkeypatch.setattr(world.camera, "grab", grab_while_jogged)
        with pytest.raises(ArmError, match="moved by"):
            take_snapshot(world.cell, world.camera)


def test_the_service_picks_with_a_real_detector_and_without_torch(here):
    code = "from woodencube.cli.pick import main; main(standalone_mode=False)\n"
    code += "import sys; assert 'torch' not in sys.modules"
    words = ["run", "--sim", "--boards", "1", "--scale", str(SCALE), "--json"]
    figures = json.loads(subprocess.check_output([sys.executable, "-c", code, *words]))
    assert figures["collisions"] == 0
    assert figures["picked"] >= figures["parts"] / 2 > 0


def test_a_detectors_boxes_are_the_next_rounds_prompts(here):
    Path("photos").mkdir()
    shutil.copy(first_image(), "photos")
    write_image(Path("photos/blank.png"), np.full((410, 490, 3), 150, np.uint8))
    result = CliRunner().invoke(annotate.main, ["run", "photos", "--prompts", "run", "--out", "next"])
    assert result.exit_code == 0, result.output
    labels = Dataset("next").labels(first_image().stem)
    assert np.mean([max(iou(quad, label.quad) for label in labels) > 0.85 for quad in true_quads()]) > 0.8
    assert Dataset("next").labels("blank") is None
