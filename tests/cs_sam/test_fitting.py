"""The geometry that follows SAM, on exact masks."""

from dataclasses import replace

import cv2
import numpy as np
import pytest
import shapely
from helpers import iou
from shapely import affinity

from woodencube.cs_sam import Prompt
from woodencube.cs_sam.fit.fitting import fit_ours, fit_paper
from woodencube.cs_sam.sam.masks import Mask
from woodencube.cs_sam.sam.windows import plan_windows
from woodencube.geometry.boxes import box_to_quad, envelope, grow, min_area_box
from woodencube.geometry.raster import Raster

IMAGE = np.zeros((200, 300, 3), np.uint8)


def mask_of(shape):
    inside = shapely.contains_xy(shape, *np.meshgrid(np.arange(300) + 0.5, np.arange(200) + 0.5))
    return Mask.trimmed(Raster(np.where(inside, 9, -9).astype(np.float32), np.array([0.0, 0, 300, 200])), 1)


def paper_box(shape):
    return fit_paper(IMAGE, [Prompt("a", (0, 0, 300, 200))], [mask_of(shape)])[0].box


def test_a_mask_is_measured_to_its_pixels_corners_and_specks_are_dropped():
    assert paper_box(shapely.box(20, 30, 30, 36)) == pytest.approx([25, 33, 10, 6, 0])
    assert paper_box(shapely.box(20, 30, 30, 36) | shapely.box(200, 100, 204, 104)) == pytest.approx([25, 33, 10, 6, 0])


def test_a_turned_square_keeps_its_angle():
    box = paper_box(shapely.Polygon(box_to_quad([150, 100, 80, 80, np.radians(30)])))
    assert np.degrees(box[4]) % 90 == pytest.approx(30, abs=1)


@pytest.mark.parametrize("fit", [fit_paper, fit_ours])
def test_an_empty_mask_gives_the_prompt(fit):
    (found,) = fit(IMAGE, [Prompt("a", (10, 20, 70, 50))], [mask_of(shapely.Point(0, 0))])
    assert found.region is None
    assert found.box == pytest.approx([40, 35, 60, 30, 0])


@pytest.mark.parametrize(("fat_px", "looseness"), [(1, 0), (0, 0.1)])
def test_enclosing_prompts_correct_fat_masks_and_loose_ones_are_ignored(fat_px, looseness):
    quads = [box_to_quad([50 + 65 * i, 100, 60, 20, 0.2 + 0.3 * i]) for i in range(4)]
    masks = [mask_of(shapely.Polygon(quad).buffer(fat_px, join_style="mitre")) for quad in quads]
    prompts = [Prompt("a", grow(envelope(quad), looseness)) for quad in quads]
    fits = fit_ours(IMAGE, prompts, masks, "any", enclosing=not looseness)
    assert np.mean([iou(box_to_quad(fit.box), quad) for fit, quad in zip(fits, quads, strict=True)]) > 0.92


@pytest.mark.parametrize("turn_rad", [0.03, 0.15, 0.6])
def test_prompts_that_are_drawn_tightly_round_rounded_objects_do_not_shrink_their_boxes(turn_rad):
    boxes = [[50 + 100 * i, 100, 80, 40, turn_rad] for i in range(3)]
    shapes = [shapely.Polygon(box_to_quad(box)).buffer(-10).buffer(10) for box in boxes]
    fits = fit_ours(IMAGE, [Prompt("car", shape.bounds) for shape in shapes], list(map(mask_of, shapes)), "any")
    assert np.array([fit.box[2:4] for fit in fits]) == pytest.approx(np.tile([80, 40], (3, 1)), abs=1.5)


def test_a_shadow_that_sam_is_barely_sure_of_is_left_out_of_the_box():
    logits = np.full((200, 300), -9, np.float32)
    logits[70:135, 100:200], logits[70:130, 100:200] = 0.8, 9
    mask = Mask.trimmed(Raster(logits, np.array([0.0, 0, 300, 200])), 1)
    (fit,) = fit_ours(IMAGE, [Prompt("a", (90, 60, 210, 145))], [mask], "any")
    assert fit.box == pytest.approx([150, 100, 100, 60, 0], abs=0.8)


@pytest.mark.parametrize("turn_deg", [0, 20, 55, 130])
@pytest.mark.parametrize("kind", ["aircraft", "bracket"])
def test_an_aircraft_is_boxed_along_its_mirror_line_and_a_bracket_along_its_sides(kind, turn_deg):
    bars = [(-60, -6, 60, 6), (-5, -58, 12, 58), (-60, -14, -52, 14)], [(-50, -50, 50, -32), (-50, -50, -32, 50)]
    upright = shapely.union_all([shapely.box(*each) for each in bars[kind == "bracket"]])
    shape, true = (
        affinity.translate(affinity.rotate(each, turn_deg, (0, 0)), 150, 100) for each in (upright, upright.envelope)
    )
    (fit,) = fit_ours(IMAGE, [Prompt(kind, shape.bounds)], [mask_of(shape)], "any")
    least = shape.minimum_rotated_rectangle
    assert (least.area < 0.95 * true.area) == (kind == "aircraft")
    assert iou(fit.quad, np.array(true.exterior.coords[:4])) > 0.93


def test_print_whose_mask_is_a_blot_is_boxed_along_its_strokes():
    true, strokes = box_to_quad([150, 100, 160, 50, 0.3]), np.full_like(IMAGE, 220)
    for x in range(-75, 80, 15):
        stroke = box_to_quad([150 + x * np.cos(0.3), 100 + x * np.sin(0.3), 7, 50, 0.3])
        cv2.fillConvexPoly(strokes, np.rint(stroke * 16).astype(np.int32), (20, 20, 20), cv2.LINE_AA, 4)
    xyxy = grow(envelope(true), 0.04)
    blot = replace(mask_of(shapely.Polygon(true).buffer(14) & shapely.box(*xyxy)), score=0.5)
    (fit,) = fit_ours(strokes, [Prompt("name", xyxy)], [blot], "any")
    assert iou(fit.quad, true) > 0.8 > 0.65 > iou(box_to_quad(min_area_box(fit.region.hull)), true)


@pytest.mark.parametrize("seed", range(20))
def test_every_object_is_in_one_window_that_zooms_on_it(seed):
    rng = np.random.default_rng(seed)
    size = rng.integers(300, 5000, 2)
    low = rng.uniform(0, 1, (rng.integers(1, 60), 2)) * (size - 2)
    boxes = np.hstack([low, np.minimum(low + np.exp(rng.uniform(0, 6, low.shape)), size)])
    served = []
    for window, members in plan_windows(boxes, (size[1], size[0])):
        served += members.tolist()
        assert (window[:2] <= boxes[members, :2]).all()
        assert (window[2:] >= boxes[members, 2:]).all()
        smallest = max((boxes[members, 2:] - boxes[members, :2]).max(axis=1).min(), 12)
        assert (window[2:] - window[:2]).max() <= 8 * smallest + 2
    assert sorted(served) == list(range(len(boxes)))
