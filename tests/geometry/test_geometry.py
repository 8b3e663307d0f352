import itertools

import numpy as np
import pytest
import shapely
from helpers import iou

from woodencube.geometry.boxes import box_to_quad, canonical_box, canonical_quad, min_area_box
from woodencube.geometry.calibration import Intrinsics
from woodencube.geometry.camera import slopes_to_pixels
from woodencube.geometry.edges import edge_evidence
from woodencube.geometry.overlap import largest_mutual_iou
from woodencube.geometry.raster import crop
from woodencube.geometry.sides import SideSearch, move_sides


def random_boxes(seed, count=50):
    return np.random.default_rng(seed).uniform([-50, -50, 1, 1, -7], [500, 500, 200, 200, 7], (count, 5))


def test_angle_runs_from_x_towards_y():
    quad = box_to_quad([0, 0, 40, 20, np.radians(30)])
    assert quad[1] - quad[0] == pytest.approx([40 * np.sqrt(3) / 2, 20])


def test_a_box_survives_its_corners():
    for box in random_boxes(0):
        found = min_area_box(box_to_quad(box))
        assert found == pytest.approx(canonical_box(box))
        assert found[2] >= found[3]
        assert -np.pi / 2 <= found[4] < np.pi / 2


def test_least_rectangle_agrees_with_shapely():
    rng = np.random.default_rng(1)
    for _ in range(50):
        points = rng.normal(20_000, rng.uniform(1, 80, 2), (12, 2))
        expected = shapely.oriented_envelope(shapely.multipoints(points - 20_000)).area
        assert min_area_box(points)[2:4].prod() == pytest.approx(expected)


def test_every_corner_order_gives_one_quad():
    for quad in [*box_to_quad(random_boxes(2, 10)), box_to_quad([20, 20, 20, 20, np.pi / 4])]:
        orders = canonical_quad(np.array(list(itertools.permutations(quad))))
        assert (orders == orders[0]).all()
        assert iou(orders[0], quad) == pytest.approx(1)


def test_largest_mutual_iou():
    quads = box_to_quad([[0, 0, 10, 10, 0], [5, 0, 10, 10, 0], [90, 0, 10, 10, 1]])
    assert largest_mutual_iou(quads) == pytest.approx([1 / 3, 1 / 3, 0])


def test_rasters_keep_the_pixel_convention():
    ramp = np.tile(np.arange(100, dtype=np.float32) + 0.5, (80, 1))
    points = np.array([[[31.25, 40], [52, 33]]])
    for cell_px in (1, 4):
        raster = crop(ramp, np.array([20, 20, 80, 60]), cell_px)
        assert raster.sample(points)[0] == pytest.approx([31.25, 52], abs=0.07)
        assert raster.resampled(np.array([30, 30, 40, 40]), 0.5).values[0, 0] == pytest.approx(30.25, abs=0.07)


def test_side_search_finds_the_best_rectangle_exactly():
    search = SideSearch(np.array([50.0, 50, 30, 20, 0.3]), 3, 1, np.array([-0.1, 0, 0.1]))
    for seed in range(5):
        scores = np.random.default_rng(seed).normal(0, 100, (4, 3, 7))
        allowed = (
            o for o in itertools.product(range(7), repeat=4) if max(abs(o[0] + o[2] - 6), abs(o[1] + o[3] - 6)) <= 3
        )
        best = max(scores[range(4), turn, o].sum() for o in allowed for turn in range(3))
        assert search.best(scores).pick(scores).sum() == pytest.approx(best)


@pytest.mark.parametrize("seed", range(5))
def test_edges_are_found_to_a_fraction_of_a_pixel(seed):
    rng = np.random.default_rng(seed)
    true = np.array([*rng.uniform(140, 160, 2), 130, 90, rng.uniform(-1.5, 1.5)])
    x, y = np.meshgrid(*[(np.arange(1200) + 0.5) / 4] * 2)
    inside = shapely.contains_xy(shapely.Polygon(box_to_quad(true)), x, y).reshape(300, 4, 300, 4).mean(axis=(1, 3))
    image = (120 + 25 * inside[..., None] + rng.normal(0, 6, (300, 300, 3))).astype(np.uint8)
    start = move_sides(true, rng.uniform(-5, 5, 4)) + np.array([0, 0, 0, 0, 0.03])
    search = SideSearch(start, 15, 0.25, np.radians(np.linspace(-3, 3, 61)))
    found = search.best(edge_evidence(image, search)).box
    assert np.abs(box_to_quad(found) - box_to_quad(true)).max() < 0.5


def test_scaled_intrinsics_keep_each_point_at_its_place_in_the_image():
    matrix = ((900, 0, 610.5), (0, 880, 371.25), (0, 0, 1))
    camera = Intrinsics(width=1280, height=720, matrix=matrix, distortion=(-0.1, 0.05, 0, 0, 0))
    slopes = np.array([[0, 0], [0.4, -0.2], [-0.5, 0.3]])
    assert slopes_to_pixels(slopes, camera.scaled(0.25)) == pytest.approx(slopes_to_pixels(slopes, camera) / 4)
