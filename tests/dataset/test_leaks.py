"""Related images stay in one split, and every class reaches every split where it can."""

import itertools
import json
import shutil
from collections import defaultdict
from datetime import datetime, timedelta
from pathlib import Path

import cv2
import numpy as np
import pytest
from helpers import cube
from PIL import Image
from PIL.ExifTags import IFD, Base

from woodencube.dataset.dealing import UNPLACED, deal
from woodencube.dataset.files import write_atomic
from woodencube.dataset.related.bursts import shot_times_s
from woodencube.dataset.related.copies import original_stem
from woodencube.dataset.related.near_duplicates import nearest_pairs
from woodencube.dataset.splits import read_splits, write_splits

ROOT, NOON = Path("data"), datetime(2024, 5, 17, 12)


@pytest.fixture(autouse=True)
def _in_tmp(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def picture(seed):
    return cv2.resize(np.random.default_rng(seed).integers(0, 255, (12, 12, 3), np.uint8), (96, 96))


def add(name, pixels, classes=("part",), taken=None):
    exif, path = Image.Exif(), ROOT / "images" / name
    if taken:
        exif.get_ifd(IFD.Exif)[Base.DateTimeOriginal] = f"{taken:%Y:%m:%d %H:%M:%S}"
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels).save(path, exif=exif.tobytes())
    write_atomic(ROOT / f"labelTxt/{path.stem}.txt", "".join(f"1 1 9 1 9 9 1 9 {each} 0\n" for each in classes))
    return path.stem


def add_family(kind, number, size):
    """Images that only this kind of evidence ties together."""
    stems = []
    for shot in range(size):
        taken, own = NOON + timedelta(minutes=number, seconds=4 * shot), picture([number, shot])
        name, pixels, exif_time = {
            "name": (f"IMG_{taken:%Y%m%d_%H%M%S}.jpg", own, None),
            "unix": (f"cam_{taken.timestamp():.0f}123.png", own, None),
            "exif": (f"DSC{shot}{number:03}.jpg", own, taken),
            "png exif": (f"P{shot}{number:03}.png", own, taken),
            "roboflow": (f"photo{number}_jpg.rf.{0xABC + shot:032x}.jpg", own, None),
            "tiles": (f"wide{number}__1__{96 * shot}___0.png", own, None),
            "likeness": (f"{shot}-{number}.jpg", np.roll(picture([number, 0]), shot, axis=1), None),
        }[kind]
        stems.append(add(name, pixels, taken=exif_time))
    return stems


def sides(families, root=ROOT):
    splits = read_splits(root)
    return [{splits[stem] for stem in family} for family in families]


KINDS = ["name", "unix", "exif", "png exif", "roboflow", "tiles", "likeness"]


@pytest.mark.parametrize("kind", KINDS)
def test_each_kind_of_relative_stays_on_one_side_and_check_finds_it_parted(kind):
    families = [add_family(kind, number, 3) for number in range(10)]
    assert "in 10 groups" in cube("cube-dataset split data").output
    assert sorted(map(sorted, sides(families))) == [["test"], *[["train"]] * 8, ["val"]]
    assert "two splits" not in cube("cube-dataset check data").output

    parted = dict.fromkeys(itertools.chain(*families), "train") | {families[0][2]: "test"}
    write_splits(ROOT, parted)
    certain = kind in ("roboflow", "tiles")
    found = cube("cube-dataset check data", status=int(certain)).output
    assert found.startswith("Fault: " if certain else "Note: ")
    assert f"{families[0][2]} (test)" in found
    assert "--afresh" in cube("cube-dataset split data", status=int(certain)).stderr
    assert read_splits(ROOT) == parted


@pytest.mark.parametrize("seed", range(4))
def test_any_mixture_stays_whole_and_no_image_moves_as_it_grows(seed):
    rng, families, before = np.random.default_rng(seed), [], {}
    for _ in range(3):
        families += [add_family(rng.choice(KINDS), len(families) + n, rng.integers(1, 4)) for n in range(7)]
        grown = families[rng.integers(len(families))]
        (image,) = (ROOT / "images").glob(f"{grown[0]}.*")
        grown.append(Path(shutil.copy(image, image.with_stem(f"copy{len(families)}"))).stem)
        cube(f"cube-dataset split data --seed {seed}")
        assert {len(each) for each in sides(families)} == {1}
        assert before.items() < (before := read_splits(ROOT)).items()
        assert set(before.values()) == {"train", "val", "test"}


def test_a_new_shot_between_two_splits_joins_one_and_the_leak_is_named():
    first, middle, last = add_family("name", 0, 3)
    others = [add_family("name", number, 1)[0] for number in range(1, 5)]
    write_splits(ROOT, known := {first: "train", last: "test"} | dict.fromkeys(others, "val"))
    assert "Shots of one burst in two splits" in cube("cube-dataset split data").stderr
    assert read_splits(ROOT) == known | {middle: "train"}


def test_one_unbroken_session_is_cut_at_its_longest_pauses():
    def shot(number):
        taken = NOON + timedelta(seconds=number + 8 * (number // 4))
        return add(f"{taken:%Y-%m-%d %H.%M.%S}.png", picture(number))

    stems = [shot(number) for number in range(40)]
    assert "cut at its longest pauses" in cube("cube-dataset split data").stderr
    assert sorted(map(sorted, sides(np.reshape(stems, (10, 4))))) == [["test"], *[["train"]] * 8, ["val"]]


def test_images_that_all_look_the_same_are_still_split_and_a_broken_one_does_no_harm():
    for number in range(19):
        pixels = picture(0)
        pixels[number, 0] += 1
        add(f"{number}.png", pixels)
    write_atomic(ROOT / "images/broken.jpg", "no")
    assert "could not all stay together" in cube("cube-dataset split data").stderr
    assert list(read_splits(ROOT).values()).count("train") == 16


def test_the_views_of_a_scene_are_never_decoded(monkeypatch):
    pose, camera = dict.fromkeys("XYZABC", 0), {"width": 96, "height": 96, "matrix": np.eye(3).tolist()}
    frames = [{"image": f"{add(f'{view}.png', picture(view))}.png", "flange_in_base": pose} for view in range(3)]
    write_atomic(ROOT / "scenes/s.json", json.dumps({"camera": camera, "camera_in_flange": pose, "frames": frames}))
    add("loose.png", picture(9))
    decoded, decode = [], cv2.imdecode
    monkeypatch.setattr(cv2, "imdecode", lambda *given: decoded.append(1) or decode(*given))
    cube("cube-dataset split data")
    assert len(decoded) == 1


@pytest.mark.parametrize(
    ("stem", "seconds"),
    [
        ("PXL_20240517_120001123", 1),
        ("IMG20240517120002", 2),
        ("WhatsApp Image 2024-05-17 at 12.00.03", 3),
        ("2024-05-17T12-00-04_jpg.rf.0123456789abcdef0123456789abcdef__1__0___0", 4),
        ("frame_1715947205", 5),
        *((stem, None) for stem in ("IMG_0001", "1000012345", "20241399_120000", "IMG-20240517-WA0001")),
        ("a_jpg.rf.20240517120000ab1715947205abcdef", None),
    ],
)
def test_times_in_names(stem, seconds):
    assert shot_times_s({stem: None}) == ({} if seconds is None else {stem: 1715947200 + seconds})


def test_a_copy_of_a_copy_leads_to_its_original():
    stems = ["a.b", "a.b_JPG.rf.abcdef012345", "a.b_png.rf.abcdef_jpg.rf.012345", "a.b__1__0___0_png.rf.abcdef"]
    assert {*map(original_stem, stems)} == {"a.b"}
    assert original_stem("surf-rf-board") == "surf-rf-board"


def test_near_duplicates_are_found_across_blocks(monkeypatch):
    monkeypatch.setattr("woodencube.dataset.related.near_duplicates._IMAGES_AT_ONCE", 4)
    paths = [ROOT / f"images/{add(f'{n}.png', np.roll(picture(n % 7), n // 7, axis=0))}.png" for n in range(14)]
    pairs, correlations = nearest_pairs(paths)
    assert pairs[correlations > 0.8].tolist() == [[n, n + 7] for n in range(7)]


def test_a_class_of_three_images_reaches_every_split_and_one_of_two_is_reported():
    for number in range(40):
        add(f"{number}.png", picture(number), ["part", *["rare"] * (number < 3), *["rarer"] * (number in (5, 6))])
    said = cube("cube-dataset split data").stderr
    assert set.union(*sides(["012"])) == {"train", "val", "test"}
    assert "train" in set.union(*sides(["56"]))
    assert said.count("image has rarer,") == len(said.splitlines()) == 1


@pytest.mark.parametrize("seed", range(40))
def test_no_other_deal_covers_more_classes(seed):
    rng = np.random.default_rng(seed)
    counts = np.column_stack([rng.integers(1, 20, 7), rng.integers(1, 9, (7, 4)) * (rng.random((7, 4)) < 0.45)])
    known = np.where(rng.random(7) < 0.2, rng.integers(3, size=7), UNPLACED)

    def rank(places):
        has = np.array([(counts[places == place] > 0).any(axis=0) for place in range(3)])
        return *has[:, 0], has[0, 1:].sum(), has[1:, 1:].sum()

    places = deal(counts, known, np.array([0.8, 0.1, 0.1]), seed)
    every = itertools.product(*(range(3) if place == UNPLACED else [place] for place in known))
    assert rank(places) == max(rank(np.array(each)) for each in every)
    assert (places == known)[known != UNPLACED].all()


def by_source(root):
    found = defaultdict(set)
    for stem, split in read_splits(root).items():
        found[original_stem(stem)].add(split)
    return found


def test_tiles_inherit_bursts_and_tiling_again_moves_none():
    families, tiles = [add_family("exif", number, 2) for number in range(5)], Path("tiles")
    cube("cube-dataset tile data --out tiles --size 64 --overlap 0")
    cube("cube-dataset split tiles")
    before = by_source(tiles)
    assert [len(set.union(*map(before.get, family))) for family in families] == [1] * 5

    cube("cube-dataset split data --ratios 0:0:1")
    said = cube("cube-dataset tile data --out tiles --size 64 --overlap 0 --scales 0.5,1").stderr
    assert "The tiles of 8 images keep the split" in said
    assert (by_source(tiles), len(read_splits(tiles))) == (before, 50)
    assert [json.loads((root / "splits.json").read_text())["format_version"] for root in (ROOT, tiles)] == [1, 2]
