"""What a training is shown: its split, its scale and its augmented views."""

import shutil
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import pytest
from detection_helpers import make_dataset
from scene_helpers import save

from woodencube.cli import train
from woodencube.dataset import Dataset, Label
from woodencube.dataset.exchange.aerial import link_aerial
from woodencube.dataset.exchange.formats import dota
from woodencube.dataset.files import file_digest, write_atomic
from woodencube.dataset.images import write_image
from woodencube.dataset.related.policy import find_related
from woodencube.dataset.scenes.recorded import Frame, SceneRecord
from woodencube.dataset.splits import read_splits, write_splits
from woodencube.detection.training import augment
from woodencube.detection.training.batches import Batches
from woodencube.detection.training.examples import Example, gather
from woodencube.detection.training.pixel_cache import PixelCache
from woodencube.detection.training.recipes import RECIPES, Recipe, recipe_named
from woodencube.detection.training.sizing import size_up
from woodencube.geometry.boxes import box_to_quad, canonical_quad, quad_to_box
from woodencube.geometry.calibration import Calibration
from woodencube.geometry.camera import pinhole
from woodencube.geometry.errors import WoodenCubeError
from woodencube.geometry.poses import Xyzabc

BAR = box_to_quad([150, 100, 80, 20, np.radians(20)])
LINE = dota.format_labels([Label(BAR, "bar")])


def blotches(seed):
    return cv2.resize(np.random.default_rng(seed).integers(0, 255, (9, 12, 3), np.uint8), (300, 200))


@pytest.fixture
def bursts(tmp_path):
    """Twenty bursts of three shots, which the names do not give away."""
    for number in range(60):
        write_image(tmp_path / f"images/{number}.png", np.roll(blotches(number % 20), number // 20 * 2, axis=1))
        write_atomic(tmp_path / f"labelTxt/{number}.txt", LINE)
    return tmp_path


def numbers(examples):
    return {int(each.path.stem) for each in examples}


def test_near_duplicates_stay_together_and_the_dataset_is_not_written_to(bursts):
    examples = gather(bursts)
    assert (len(examples.val), len({number % 20 for number in numbers(examples.val)})) == (6, 2)
    assert "near-duplicate" in examples.notes[0]
    assert sorted(path.name for path in bursts.iterdir()) == ["images", "labelTxt"]


def test_a_fixed_cameras_images_are_not_all_one_burst(tmp_path):
    for number in range(12):
        image = blotches(0)
        image[number * 14 :][:35, number * 22 :][:, :35] = 255
        write_image(tmp_path / f"{number}.png", image)
    assert max(map(len, find_related(tmp_path, sorted(tmp_path.iterdir())).families())) <= 6


def test_scenes_stay_whole(bursts):
    pose = Xyzabc.from_pose(np.eye(4))
    calibration = Calibration(camera=pinhole(300, 200, 400), camera_in_flange=pose)
    for scene in range(10):
        frames = [Frame(image=f"{6 * scene + view}.png", flange_in_base=pose) for view in range(6)]
        SceneRecord(**dict(calibration), frames=frames).save(bursts / f"scenes/{scene}.json")
    val = numbers(gather(bursts).val)
    assert (len(val), len({number // 6 for number in val})) == (6, 1)


def test_the_datasets_own_split_holds_and_its_test_images_are_never_trained_on(bursts):
    write_splits(bursts, {str(n): ("val", "test", "train")[min(n % 20, 2)] for n in range(59)})
    for examples in (gather(bursts), gather(bursts, bursts)):
        assert not numbers(examples.train) & {0, 20, 40, 1, 21, 41}
    assert numbers(gather(bursts).val) >= {0, 20, 40}


def test_empty_labels_are_background_and_missing_ones_are_left_out(tmp_path, small_samples):
    dataset = make_dataset(tmp_path, small_samples)
    dataset.label_path("i1").write_text("")
    dataset.label_path("i2").unlink()
    dataset.label_path("i3").write_text(LINE + "5 5 9 9 5 5 9 9 bar 0\n")
    examples = gather(tmp_path)
    assert [(each.path.stem, len(each.kinds)) for each in examples.train] == [("i0", 3), ("i1", 0), ("i3", 1)]
    assert all(text in " ".join(examples.notes) for text in ("not labelled yet: 1", "no area: 1", "too high"))


def test_training_can_be_limited_to_what_was_reviewed(tmp_path, small_samples):
    dataset = make_dataset(tmp_path, small_samples)
    with pytest.raises(WoodenCubeError, match="no reviewed image"):
        gather(tmp_path, reviewed=True)
    dataset.add_image(image := dataset.images_dir / "i2.png", file_digest(image))
    save(dataset, "i2", reviewed=True)
    assert [each.path for each in gather(tmp_path, reviewed=True).train] == [image]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (LINE.replace("bar", "unnamed-2"), "cube-annotate name"),
        ("1 2 3 bar", r"i0\.txt, line 1"),
        ("", "no labelled object"),
    ],
)
def test_labels_that_cannot_be_trained_on_are_refused(tmp_path, small_samples, text, message):
    make_dataset(tmp_path, small_samples[:1]).label_path("i0").write_text(text)
    with pytest.raises(WoodenCubeError, match=message):
        gather(tmp_path)


def example(size, side, path=Path()):
    return Example(path, size, box_to_quad([[99, 99, side, side, 0]]), np.zeros(1, int), np.zeros(1, bool))


def test_large_objects_are_seen_whole_and_small_ones_in_tiles():
    cubes, cars = (
        size_up([each], Recipe()).framing for each in (example((2448, 2048), 300), example((4000, 3000), 20))
    )
    assert (cubes.fit_px, cubes.input_px) == (416, (416, 352))
    assert (cars.fit_px, cars.scales, cars.input_px) == (None, (1,), (1024, 1024))
    assert size_up([example((2448, 2048), 300)], recipe_named("paper")).framing.input_px == (1024, 1024)


def test_mirroring_is_off_but_for_the_papers_recipes():
    assert [name for name, recipe in RECIPES.items() if not recipe.mirror] == ["default"]
    assert tuple(RECIPES) == train._RECIPES
    rng = np.random.default_rng(0)
    for mirror, signs in ((False, {1}), (True, {1, -1})):
        assert {round(np.linalg.det(augment.turning(rng, chance=1, mirror=mirror))) for _ in range(30)} == signs


def test_a_box_that_the_border_cuts_keeps_its_angle():
    _, moved = augment.viewed(blotches(0), BAR[None], np.eye(2), np.array([110, 100]), (100, 100))
    assert moved[..., 0].max() > 120
    assert quad_to_box(moved)[0, 2:] == pytest.approx([80, 20, np.radians(20)])


@pytest.mark.parametrize("style", ["full", "paper", "none"])
def test_augmented_boxes_and_close_ups_lie_on_their_objects(tmp_path, monkeypatch, style):
    monkeypatch.setattr(augment, "_VEILED", 0)  # a veil may show the bar again elsewhere
    image = np.zeros((1600, 2400, 3), np.uint8)
    cv2.fillConvexPoly(image, np.rint((8 * BAR - 0.5) * 16).astype(np.int32), (255, 0, 0), shift=4)
    write_image(tmp_path / "bar.png", cv2.resize(image, (600, 400), interpolation=cv2.INTER_AREA))
    examples = [replace(example((600, 400), 1, tmp_path / "bar.png"), quads=canonical_quad(2 * BAR)[None])]
    recipe = Recipe(augment=style, mirror=True, size=320)
    batches = Batches(examples, size_up(examples, recipe), recipe, 12, cache := PixelCache(tmp_path), close_ups=True)
    batch, checked = batches.make(3), 0
    assert np.array_equal(batch.images, batches.make(3).images)
    cache.close()
    views = [
        (image, box_to_quad(boxes)[0])
        for image, (boxes, _, _) in zip(batch.images, batch.truths, strict=True)
        if len(boxes)
    ]
    views += [(patch, corners * 48 + 32) for patch, corners in zip(*batch.close_ups[:2], strict=True)]
    for image, quad in views:
        if quad.min() > 1 and (quad < np.array(image.shape[1::-1]) - 1).all():
            red = (image[..., 0].astype(int) - image[..., 1] - 20).clip(0)
            moments = cv2.moments(red / red.max())
            assert np.array([moments["m10"], moments["m01"]]) / moments["m00"] + 0.5 == pytest.approx(
                quad.mean(0), abs=0.2
            )
            assert moments["m00"] == pytest.approx(cv2.contourArea(quad.astype(np.float32)), rel=0.07)
            checked += 1
    assert checked > 20


def test_an_image_is_decoded_once_while_the_disk_has_room(tmp_path, monkeypatch):
    room = shutil.disk_usage(tmp_path)._replace(free=8 * blotches(0).nbytes)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: room)
    cache, made = PixelCache(tmp_path), []
    for key in [0, 1, 2] * 2:
        (image,) = cache.get(key, lambda key=key: made.append(key) or [blotches(key)])
        assert np.array_equal(image, blotches(key))
    assert (made, list(tmp_path.iterdir())) == ([0, 1, 2, 2], [])
    cache.close()


def test_the_aerial_data_sets_are_read_from_their_own_folders(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_image(picture := Path("picture.png"), blotches(0))

    def put(image, labels, text):
        write_atomic(Path(image), picture.read_bytes())
        write_atomic(Path(labels), text)

    for part, folder in (("train", "labelTxt"), ("val", "labelTxt-v1.0/labelTxt")):
        put(f"dota/{part}/images/{part}.png", f"dota/{part}/{folder}/{part}.txt", f"imagesource:GF\ngsd:0.5\n{LINE}")
    names = ("left_top", "right_top", "right_bottom", "left_bottom")
    fields = "".join(f"<x_{n}>{x}</x_{n}><y_{n}>{y}</y_{n}>" for n, (x, y) in zip(names, BAR, strict=True))
    xml = f"<annotation><object><name>Bar</name><robndbox>{fields}</robndbox></object></annotation>"
    for part, folder in (("train", "trainval"), ("val", "trainval"), ("test", "test")):
        put(f"dior-r/JPEGImages-{folder}/{part}.jpg", f"dior-r/Annotations/Oriented Bounding Boxes/{part}.xml", xml)
        write_atomic(Path(f"dior-r/ImageSets/Main/{part}.txt"), f"{part}\r\n")
    row = "\t".join(f"{value:e}" for value in [*BAR.ravel(), 20, 1, 1, 9, 9]) + "\n"
    for name in (f"ucas-aod/{part}/P{number:04}" for part in ("CAR", "PLANE") for number in range(10)):
        put(f"{name}.png", f"{name}.txt", row)

    for layout, classes, counts in (
        ("dota", ["bar"], [2, 0, 0]),
        ("dior-r", ["bar"], [2, 0, 1]),
        ("ucas-aod", ["car", "plane"], [10, 4, 6]),
    ):
        for _ in range(2):
            examples = gather(root := link_aerial(Path(layout), layout, Path(f"{layout}-linked")))
        assert examples.classes == classes
        assert [list(read_splits(root).values()).count(split) for split in ("train", "val", "test")] == counts
        assert Dataset(root).labels(examples.train[0].path.stem)[0].quad == pytest.approx(BAR, abs=0.01)
    shutil.rmtree("dota/val")
    with pytest.raises(WoodenCubeError, match="should hold the data set's folder"):
        link_aerial(Path("dota"), "dota", Path("again"))


def test_a_veil_changes_most_close_ups_a_little_and_moves_no_corner(monkeypatch):
    image = np.random.default_rng(0).integers(0, 256, (300, 400, 3), np.uint8)
    quads = np.tile(box_to_quad([200, 150, 48, 48, 0.3]), (60, 1, 1))
    veiled, corners = augment.close_ups(np.random.default_rng(1), [image] * 60, quads, mirror=False)
    monkeypatch.setattr(augment, "_VEILED", 0)
    plain, same_corners = augment.close_ups(np.random.default_rng(1), [image] * 60, quads, mirror=False)
    assert np.array_equal(corners, same_corners)
    assert 25 < (veiled != plain).any(axis=(1, 2, 3)).sum() < 50
    assert min(np.corrcoef(a.ravel(), b.ravel())[0, 1] for a, b in zip(veiled, plain, strict=True)) > 0.75
