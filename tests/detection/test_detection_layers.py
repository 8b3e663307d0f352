"""Each special operation against an independent reference."""

import math

import numpy as np
import pytest
import torch
import torchvision
from helpers import iou

from woodencube import metrics
from woodencube.detection.layers import aerial_blocks, coders
from woodencube.detection.layers.assigning import BACKGROUND, IGNORED, ByOverlap, Truth
from woodencube.detection.layers.boxes import cell_centres, corners, upright, xyxy
from woodencube.detection.layers.overlaps import all_ious, prob_iou, rotated_iou
from woodencube.detection.layers.sampling import AlignConv, Cells, roi_align, sample_in_boxes
from woodencube.detection.models import cubenet
from woodencube.detection.models.refiner import Refiner
from woodencube.detection.models.s2anet import OrientedConv
from woodencube.detection.training.muon import orthogonalised
from woodencube.geometry import overlap
from woodencube.geometry.boxes import box_to_quad


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


def random_boxes(seed, count=300):
    """Squares and whole eighths of a turn among them."""
    boxes = np.random.default_rng(seed).uniform([40, 40, 8, 8, -7], [90, 90, 70, 70, 7], (count, 5))
    boxes[::3, 3] = boxes[::3, 2]
    boxes[::4, 4] = np.arange(len(boxes[::4])) * np.pi / 4
    return torch.from_numpy(boxes)


def same_shapes(a, b):
    return overlap.rotated_iou(a.numpy(), b.numpy()).min() > 0.9999


def test_iou_is_shapelys_and_its_gradient_is_right():
    a, b = random_boxes(0), random_boxes(1)
    assert rotated_iou(a, b).numpy() == pytest.approx(list(map(iou, box_to_quad(a), box_to_quad(b))), abs=1e-6)
    quarter_turned = a[:, [0, 1, 3, 2, 4]] + torch.tensor([0, 0, 0, 0, math.pi / 2])
    assert rotated_iou(a.float(), quarter_turned.float()).numpy() == pytest.approx(1, abs=1e-4)
    assert torch.autograd.gradcheck(rotated_iou, (a[1:4].requires_grad_(), b[5:8].requires_grad_()))
    assert torch.allclose(all_ious(a[:9], b, rotated=True), rotated_iou(a[:9, None].expand(-1, 300, -1), b), atol=1e-6)


def test_prob_iou_is_that_of_the_metrics():
    a, b = random_boxes(0), random_boxes(1)
    assert prob_iou(a, b).numpy() == pytest.approx(metrics.prob_iou(a.numpy(), b.numpy()), abs=1e-4)


def test_roi_align_is_torchvisions_on_upright_boxes_and_turns_with_the_box():
    levels = [torch.randn(2, 5, 256 // stride, 320 // stride) for stride in (4, 8)]
    boxes = torch.tensor([[60.3, 70.1, 40, 33, 0], [150, 130.7, 150, 120.5, 0], [200, 50, 9, 60, 0]])
    images, cells = torch.tensor([1, 0, 0]), Cells(levels, [4, 8])
    pooled = roi_align(cells, boxes, images).unflatten(1, (7, 7)).permute(0, 3, 1, 2)
    for row, level in enumerate([0, 1, 0]):
        region = torch.cat([images[row, None], xyxy(boxes[row])])[None]
        expected = torchvision.ops.roi_align(levels[level], region, 7, 1 / (4 << level), 2, aligned=True)
        assert torch.allclose(pooled[row], expected[0], atol=1e-4)
    turned = roi_align(cells, boxes[:, [0, 1, 3, 2, 4]] + torch.tensor([0, 0, 0, 0, math.pi / 2]), images)
    assert torch.allclose(turned.unflatten(1, (7, 7)).permute(0, 3, 1, 2), pooled.rot90(1, (2, 3)), atol=1e-4)


def test_align_conv_is_a_deformable_convolution():
    maps, align, boxes = torch.randn(2, 4, 10, 15), AlignConv(4, 8), random_boxes(2).float().view(2, 150, 5)
    row, column = (each.flatten() for each in torch.meshgrid(*[torch.tensor([-1.0, 0, 1])] * 2, indexing="ij"))
    cx, cy, w, h, angle = (boxes / torch.tensor([8, 8, 8, 8, 1]))[..., None, :].unbind(-1)
    x = cx + column * w / 3 * angle.cos() - row * h / 3 * angle.sin()
    y = cy + column * w / 3 * angle.sin() + row * h / 3 * angle.cos()
    centres = cell_centres(maps, 1)
    offsets = torch.stack([y - centres[:, 1:] - row, x - centres[:, :1] - column], dim=-1)
    weight = align.mix.weight.view(4, 3, 3, 4).permute(0, 3, 1, 2)
    expected = torchvision.ops.deform_conv2d(maps, offsets.view(2, 10, 15, 18).permute(0, 3, 1, 2), weight, padding=1)
    assert torch.allclose(align(maps, boxes), expected.relu(), atol=1e-4)


def test_feature_refinement_reads_at_the_boxs_centre():
    maps = torch.randn(1, 3, 4, 6)
    boxes = torch.cat([cell_centres(maps, 8) + torch.tensor([8, 0]), torch.ones(24, 3)], dim=1)[None]
    assert torch.allclose(sample_in_boxes(maps, 8, boxes, 1)[..., :-1], maps[..., 1:], atol=1e-6)


def test_oriented_filters_turn_with_the_image():
    maps, layer = torch.randn(1, 16, 9, 9), OrientedConv(16)
    straight, turned = (layer(each).unflatten(1, (2, 8)) for each in (maps, maps.rot90(-1, (2, 3))))
    assert torch.allclose(turned, straight.rot90(-1, (3, 4)).roll(2, dims=2), atol=1e-5)


def test_the_wavelet_transform_reconstructs_exactly():
    maps = torch.randint(-99, 99, (2, 3, 6, 8)).float()
    bands = aerial_blocks.haar(maps)
    assert torch.equal(aerial_blocks.inverse_haar(bands), maps)
    assert torch.equal(bands[:, ::4], 2 * torch.nn.functional.avg_pool2d(maps, 2))
    assert aerial_blocks.WaveletConv(3)(maps[..., :5, :7]).shape == (2, 3, 5, 7)


def test_a_dynamic_convolution_treats_each_image_alone():
    maps, layer = torch.randn(3, 8, 5, 5) + torch.randn(3, 8, 1, 1), aerial_blocks.ghost(8).eval()
    assert torch.allclose(layer(maps)[1], layer(maps[1:2])[0], atol=1e-5)


@pytest.mark.parametrize(
    "coder",
    [
        coders.Deltas((0.1, 0.1, 0.2, 0.2, 0.1)),
        coders.Deltas((0.1, 0.1, 0.2, 0.2, 1), unit_rad=2 * math.pi),
        coders.Deltas((1,) * 5, project=False, swap=False),
        coders.Deltas((1,) * 5, swap=False, unit_rad=math.pi, least_turn_rad=-math.pi / 4),
    ],
)
def test_deltas_round_trip(coder):
    boxes, references = random_boxes(3), random_boxes(4)
    codes = coder.encode(boxes, references)
    assert same_shapes(coder.decode(codes, references), boxes)
    assert (codes[:, 4] * coder.spreads[4] * coder.unit_rad).abs().max() <= math.pi * (0.251 if coder.swap else 0.751)


def test_the_other_coders_round_trip():
    boxes, references = random_boxes(3), upright(random_boxes(4))
    points, midpoints = references[:, :2], coders.Midpoints()
    assert same_shapes(coders.UPRIGHT.decode(coders.UPRIGHT.encode(boxes, references), references), upright(boxes))
    assert same_shapes(midpoints.decode(midpoints.encode(boxes, references), references), boxes)
    assert same_shapes(coders.decode_glides(coders.encode_glides(boxes), upright(boxes)), corners(boxes))
    assert same_shapes(coders.decode_distances(coders.encode_distances(boxes, points), boxes[:, 4], points), boxes)
    assert same_shapes(cubenet.decode(cubenet.encode(boxes, points), points), boxes)


def test_cubenets_code_ignores_the_spelling_and_sees_a_squares_angle():
    boxes, origin = random_boxes(5), torch.zeros(2)
    respelt = boxes[:, [0, 1, 3, 2, 4]] + torch.tensor([0, 0, 0, 0, math.pi / 2])
    assert torch.allclose(cubenet.encode(boxes, origin), cubenet.encode(respelt, origin), atol=1e-5)
    angle = torch.tensor([math.radians(20)], requires_grad=True)
    square = torch.tensor([0.0, 0, 50, 50])
    wrong, right = (cubenet.encode(torch.cat([square, each]), origin) for each in (angle, torch.zeros(1)))
    (wrong - right).abs().sum().backward()
    assert angle.grad > 1


def test_the_refiners_lines_meet_in_the_corners_that_its_votes_lie_between():
    refiner, square = Refiner(1), corners(torch.tensor([0.0, 0, 1, 1, 0]))
    quad, votes = square + 0.08 * torch.rand(4, 2) - 0.04, []
    for side, outwards in enumerate(refiner.outwards):
        ends = quad[[side, (side + 1) % 4]]
        line = np.polyfit(ends @ (square[(side + 1) % 4] - square[side]), ends @ outwards, 1)
        votes.append(line[0] * refiner.along[side] + line[1])
    found = refiner._corners(torch.stack(votes)[None], refiner.barred.softmax(dim=-1)[None])
    assert torch.allclose(found[0], quad, atol=1e-3)


def test_anchors_go_to_the_object_they_overlap_and_every_object_gets_one():
    objects = torch.tensor([[100.0 * n, 0, 20, 20, 0] for n in range(40)])
    truth = Truth(objects, torch.zeros(40).long(), torch.tensor([[0.0, 500, 50, 50, 0]]))
    places = [(3900, 0), (3903, 0), (3908, 0), (3914, 0), (114, 0), (0, 300), (0, 500)]
    anchors = torch.tensor([[x, y, 20.0, 20, 0] for x, y in places])
    owners = ByOverlap(0.5, 0.4, rotated=True, least_best=0)(anchors, truth)
    assert owners.tolist() == [39, 39, IGNORED, BACKGROUND, 1, BACKGROUND, IGNORED]


def test_muon_evens_out_the_singular_values():
    matrix = torch.randn(96, 24) * torch.logspace(0, -1, 24)
    values = torch.linalg.svdvals(orthogonalised(matrix))
    assert 0.5 < values.min() < values.max() < 1.3
