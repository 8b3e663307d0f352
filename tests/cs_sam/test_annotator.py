"""The Python API, with real SAM weights, on rendered scenes."""

import cv2
import numpy as np
import pytest
from helpers import iou, ious, prompts_of

from woodencube.capture.simulation import CATALOGUE, Scene, WoodenBlock, make_sample
from woodencube.cs_sam import Annotator, Prompt
from woodencube.dataset import DOUBTED
from woodencube.geometry.boxes import box_to_quad, envelope, grow
from woodencube.geometry.errors import WoodenCubeError


def scene_sample(seed, *blocks):
    return make_sample(seed, Scene(tuple(WoodenBlock(*block) for block in blocks), seed))


def test_top_faces_beat_the_papers_method(annotator, sample):
    ours = annotator.label(sample.image, prompts_of(sample))
    paper = Annotator(method="paper").label(sample.image, prompts_of(sample))
    assert np.mean(ious(ours, sample.truth)) > 0.97
    assert 0.7 < np.mean(ious(paper, sample.truth)) < 0.92
    assert [(label.name, label.shape) for label in ours] == [(true.name, "cube") for true in sample.truth]
    assert np.median([label.doubt for label in ours]) < 0.2


def test_a_very_loose_box_gives_the_object_and_not_the_ground_round_it(annotator):
    tile = make_sample(0, Scene((CATALOGUE["red-tile"],), 0))
    boxes = [grow(envelope(tile.truth[0].quad), each).tolist() for each in (0.3, 0.45, 0.6)]
    assert min(iou(annotator.label(tile.image, [Prompt("tile", e)])[0].quad, tile.truth[0].quad) for e in boxes) > 0.85


def test_touching_cubes(annotator):
    row = scene_sample(
        1, *[(kind, 20 + 46.6 * i, -70 + 19.7 * i, 0.4) for i, kind in enumerate(["hole", "bend", "plain"])]
    )
    assert min(ious(annotator.label(row.image, prompts_of(row)), row.truth)) > 0.95


def test_oblong_blocks(annotator):
    blocks = scene_sample(2, ("hole", -130, 80, 0.5, (100, 50, 50)), ("bend", 120, -90, 2, (80, 45, 40)))
    assert min(ious(annotator.label(blocks.image, prompts_of(blocks)), blocks.truth)) > 0.95


def test_cubes_cut_by_the_border_are_completed_and_difficult(annotator):
    cut = scene_sample(3, ("hole", 215, 0, 0.5), ("plain", -60, 178, 0.1), ("bend", 0, 0, 1), ("cross", -90, -80, 2))
    labels = annotator.label(cut.image, prompts_of(cut))
    assert [label.difficulty for label in labels] == [true.difficulty for true in cut.truth] == [1, 1, 0, 0]
    assert min(ious(labels, cut.truth)) > 0.92


@pytest.mark.parametrize(("shape", "fitted"), [("any", "any"), ("cube", "cube")])
def test_shape_overrides_the_evidence(annotator, shape, fitted):
    image = np.full((300, 300, 3), 200, np.uint8)
    cv2.circle(image, (150, 150), 60, (150, 90, 40), -1)
    lone = scene_sample(4, ("hole", 120, 90, 0.5))
    picture, prompts = (lone.image, prompts_of(lone)) if shape == "any" else (image, [Prompt("a", (85, 85, 215, 215))])
    assert annotator.label(picture, prompts)[0].shape != fitted
    assert Annotator(shape=shape).label(picture, prompts)[0].shape == fitted


def test_small_objects_in_a_large_image(annotator):
    rng = np.random.default_rng(0)
    image = cv2.GaussianBlur(rng.integers(60, 120, (3000, 4000, 3), dtype=np.uint8), (0, 0), 1.5)
    quads = box_to_quad([[x, y, 44, 18, rng.uniform(-1.5, 1.5)] for x, y in [(300, 200), (380, 240), (3900, 2950)]])
    for quad in quads:
        cv2.fillConvexPoly(image, np.rint((quad - 0.5) * 16).astype(np.int32), (230, 220, 60), shift=4)
    labels = annotator.label(image, [Prompt("car", grow(envelope(quad), 0.02)) for quad in quads])
    assert min(iou(label.quad, quad) for label, quad in zip(labels, quads, strict=True)) > 0.85


def test_points(annotator):
    pair = scene_sample(5, ("plain", -90, 60, 0.3), ("hole", 100, -70, 1))
    first, second = (true.quad for true in pair.truth)
    several = [*(second.mean(axis=0) + 0.7 * (second - second.mean(axis=0)))]
    prompts = [Prompt("a", inside=[first.mean(axis=0)]), Prompt("b", inside=several, outside=[first.mean(axis=0)])]
    assert min(ious(annotator.label(pair.image, prompts), pair.truth)) > 0.93


def test_a_click_into_a_hole_means_the_part_round_it(annotator):
    pair = scene_sample(8, ("hole", -90, 60, 0.3), ("hole", 100, -70, 1))
    prompts = [Prompt("a", inside=[true.quad.mean(axis=0)]) for true in pair.truth]
    assert min(ious(annotator.label(pair.image, prompts), pair.truth)) > 0.95


def test_an_outside_point_chooses_between_two_objects_in_one_box(annotator):
    image = np.full((300, 400, 3), 220, np.uint8)
    image[100:200, 80:200], image[100:200, 200:320] = (200, 40, 40), (40, 40, 200)
    left, right = (140, 150), (260, 150)
    prompts = [Prompt("a", (70, 90, 330, 210), [a], [b]) for a, b in ((left, right), (right, left))]
    assert [label.box[0] for label in annotator.label(image, prompts)] == pytest.approx([140, 260], abs=5)


@pytest.mark.parametrize("alone", [False, True])
def test_misplaced_prompts_give_good_or_doubted_labels(annotator, alone):
    scene = scene_sample(6, ("hole", -120, 80, 0.3), ("bend", 0, 80, 1), ("cross", 120, 80, 2), ("plain", 120, -60, 0))
    prompts = prompts_of(scene)
    shifted = Prompt("shifted", np.array(prompts[0].box) + np.tile([scene.truth[0].box[2] / 2, 0], 2))
    bad = [shifted, Prompt("bare", (200, 700, 390, 890))]
    if alone:
        found, bare = (annotator.label(scene.image, [prompt])[0] for prompt in bad)
    else:
        found, bare, *rest = annotator.label(scene.image, bad + prompts[1:])
        assert max(label.doubt for label in rest) < DOUBTED
    assert iou(found.quad, scene.truth[0].quad) > 0.9 or found.doubt >= DOUBTED
    assert bare.doubt >= DOUBTED
    assert bare.reasons


def test_grey_alpha_and_deep_copies_give_one_label(annotator, small_samples):
    grey, prompts = small_samples[0].image[..., 1], prompts_of(small_samples[0])
    copies = [grey, np.dstack([grey] * 3), np.dstack([grey] * 4), grey.astype(np.uint16) * 257]
    quads = np.array([[label.quad for label in annotator.label(copy, prompts)] for copy in copies])
    assert (quads == quads[0]).all()


@pytest.mark.parametrize("shape", ["auto", "cube"])
def test_odd_images_and_prompts_give_finite_labels(shape):
    annotator, rng = Annotator(shape=shape), np.random.default_rng(0)
    for height, width, top in [(1, 1, 1), (3, 900, 256), (200, 200, 1), (200, 200, 256)]:
        boxes = [(0, 0, 1, 1), (-1e9, -1e9, 1e9, 1e9), (0, 0, width, 1), (0, 0, width, 1)]
        prompts = [Prompt("a", box) for box in boxes] + [Prompt("a", inside=[(width, height)])]
        for label in annotator.label(rng.integers(0, top, (height, width), dtype=np.uint8), prompts):
            assert np.isfinite(label.quad).all()
            assert label.box[3] > 0
            assert 0 <= label.doubt <= 1


@pytest.mark.parametrize(
    ("prompt", "cause"),
    [
        (Prompt("a"), "needs a box or a point"),
        (Prompt("a", (0.1, 0.1, 0.4, 0.5)), "not fractions"),
        (Prompt("a", (60, 0, 90, 30)), "outside the 50 x 40 image"),
        (Prompt("a", (0, 0, np.nan, 9)), "finite"),
        (Prompt("a", inside=[(9, 41)]), "point lies outside"),
    ],
)
def test_bad_prompts_are_named(annotator, prompt, cause):
    with pytest.raises(WoodenCubeError, match=f"prompt 1 .*{cause}"):
        annotator.label(np.zeros((40, 50, 3), np.uint8), [prompt])
