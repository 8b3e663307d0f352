import itertools

import numpy as np
import pytest
import shapely

from woodencube.geometry.boxes import box_to_quad, canonical_box, quad_to_box
from woodencube.geometry.overlap import rotated_nms
from woodencube.metrics import cube_iou, g2_prob_iou, prob_iou, rotated_iou


def box(w, h, degrees=0, x=0, y=0):
    return np.array([x, y, w, h, np.radians(degrees)])


def random_boxes(seed, count=400):
    return np.random.default_rng(seed).uniform([0, 0, 1, 1, -7], [60, 60, 100, 100, 7], (2, count, 5))


def respelled(boxes):
    return boxes[:, [0, 1, 3, 2, 4]] + np.array([0, 0, 0, 0, np.pi / 2])


def shapely_iou(a, b):
    a, b = shapely.polygons(a), shapely.polygons(b)
    return shapely.area(shapely.intersection(a, b)) / shapely.area(shapely.union(a, b))


@pytest.mark.parametrize(
    ("a", "b", "paper", "ours"),
    [
        (box(100, 100), box(100, 100, 10), 0.9085, 0.9085),
        (box(100, 100), box(100, 100, 45), 0.6586, 0.6586),
        (box(100, 100), box(100, 100, 90), 0.5528, 1),
        (box(100, 99), box(100, 99, 90), 0.5582, 0.9929),
        (box(100, 50), box(100, 50, 30), 1, 0.5528),
        (box(100, 100), box(100, 100, x=20), 0.8281, 0.8281),
        (box(100, 100), box(100, 100, y=20), 0.9136, 0.8281),
    ],
)
def test_cube_overlaps(a, b, paper, ours):
    assert (g2_prob_iou(a, b), cube_iou(a, b)) == pytest.approx((paper, ours), abs=5e-5)


def test_prob_iou_agrees_with_the_integral():
    grid = np.stack(np.meshgrid(*[np.arange(-200, 260, 0.5)] * 2), axis=-1)

    def density(each):
        offsets = ((grid - each[:2]) @ [1, 1j]) * np.exp(-1j * each[4])
        values = np.exp(-6 * ((offsets.real / each[2]) ** 2 + (offsets.imag / each[3]) ** 2))
        return values / values.sum()

    for a, b in zip(*random_boxes(0, 3), strict=True):
        assert prob_iou(a, b) == pytest.approx(1 - np.sqrt(1 - np.sqrt(density(a) * density(b)).sum()), abs=1e-5)


@pytest.mark.parametrize("overlap", [rotated_iou, prob_iou, cube_iou])
def test_overlaps_depend_on_the_shapes_alone(overlap):
    a, b = random_boxes(1)
    expected, far = overlap(a, b), np.array([2e4, 3e4, 0, 0, np.pi])
    for first, second in [(b, a), (respelled(a), b), (a, respelled(b)), (a + far, b + far)]:
        assert overlap(first, second) == pytest.approx(expected, abs=1e-9)
    assert overlap(a, respelled(a)) == pytest.approx(1, abs=1e-6)
    assert np.diag(overlap(a[:9, None], b[None, :9])) == pytest.approx(expected[:9])
    assert overlap(a[:0, None], b[None]).shape == (0, len(b))
    assert overlap(box(0, 0), box(9, 9)) == pytest.approx(0, abs=1e-3)


def test_the_papers_overlap_is_symmetric():
    a, b = random_boxes(2)
    assert g2_prob_iou(a, b) == pytest.approx(g2_prob_iou(b, a))


def test_corner_order_does_not_matter():
    a, b = random_boxes(3, 50)
    for order in itertools.permutations(range(4)):
        quads = box_to_quad(a)[:, order]
        assert rotated_iou(quads, b) == pytest.approx(shapely_iou(box_to_quad(a), box_to_quad(b)), abs=1e-9)
        assert quad_to_box(quads) == pytest.approx(canonical_box(a))


@pytest.mark.parametrize("noise", [0, 1e-13, 0.3])
def test_any_simple_quads_agree_with_shapely(noise):
    rng = np.random.default_rng(4)
    a, b = rng.integers(0, 5, (2, 4000, 4, 2)).astype(float)  # many shared edges and corners, and concave shapes
    valid = shapely.is_valid(shapely.polygons(a)) & shapely.is_valid(shapely.polygons(b))
    moved = a + rng.normal(0, noise, a.shape)
    valid &= shapely.is_valid(shapely.polygons(moved))
    assert valid.sum() > 300
    expected = shapely_iou((moved if noise > 0.1 else a)[valid], b[valid])
    assert rotated_iou(moved[valid], b[valid]) == pytest.approx(expected, abs=1e-9)


def test_a_box_overlaps_itself_wholly():
    same = [0, 0, 180.6422271729, 136.3633728027, 0.9559648633]
    assert rotated_iou(same, same) == 1


def test_nms_keeps_crossing_boxes():
    quads = box_to_quad([box(100, 10, 45), box(100, 10, -45)])
    assert rotated_iou(*quads) == pytest.approx(0.053, abs=5e-4)
    assert rotated_nms(quads, np.array([0.8, 0.9]), 0.1).tolist() == [1, 0]


def test_nms_agrees_with_the_plain_loop():
    rng = np.random.default_rng(5)
    quads, scores, groups = box_to_quad(random_boxes(5, 150)[0]), rng.random(150), rng.integers(0, 3, 150)
    kept = []
    for i in np.argsort(-scores):
        if all(groups[i] != groups[k] or shapely_iou(quads[i], quads[k]) <= 0.3 for k in kept):
            kept.append(i)
    assert rotated_nms(quads, scores, 0.3, groups).tolist() == kept
