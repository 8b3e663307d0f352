"""Every model's size, and that each can learn."""

import json

import numpy as np
import pytest
import torch
from accelerate import Accelerator
from detection_helpers import cube_train

from woodencube.detection.card import rescaled
from woodencube.detection.models import catalogue
from woodencube.detection.models.catalogue import FRAMEWORKS, LISTED, build, field_of, size_of
from woodencube.detection.training.augment import close_ups
from woodencube.detection.training.batches import Batch
from woodencube.detection.training.comparison import TABLES
from woodencube.detection.training.learner import Learner, Objective
from woodencube.detection.training.recipes import RECIPES, Recipe, recipe_named
from woodencube.geometry.boxes import quad_to_box
from woodencube.geometry.errors import ModelError

LIGHT = ["cubenet", "aerial", *(f"mobilenetv4_conv_small-{each}" for each in FRAMEWORKS)]
FROZEN_M = 0.225  # of ResNet, which published counts leave out


@pytest.mark.parametrize(
    ("name", "millions", "billions"),
    [
        ("cs-sknet-oriented-rcnn", 51.33, 292.9),
        ("cs-sknet-b-oriented-rcnn", 51.59, 294.7),
        ("cs-sknet-r3det", 48.61, 419.5),
        ("cs-sknet-s2anet", 45.31, 281.4 + 25.7),  # with AlignConv and ORConv
        ("cs-sknet-roi-transformer", 65.33, 306.8),
        ("cs-sknet-b-rotated-fcos", 42.41, 293.2),
        ("lsknet-s-oriented-rcnn", 30.98, 173.7),
        ("resnet50-rotated-faster-rcnn", 41.138 + FROZEN_M, 211.3),
        ("resnet101-gliding-vertex", 60.13 + FROZEN_M, 289.2),
        ("aerial-baseline", 11.43, 75.3 / 2),
        ("aerial", 9.99 + 0.03, 93.1 / 2),  # with the paper's two-layer routers
    ],
)
def test_sizes_are_the_published_ones(name, millions, billions):
    size = size_of(name)
    assert size.parameters / 1e6 == pytest.approx(millions, abs=0.02)
    assert size.macs / 1e9 == pytest.approx(billions, rel=0.005)


def test_the_papers_tables_and_recipes_name_real_models():
    assert [field_of(name) for name in TABLES["table4"]] == [47, 47, 47]
    assert [field_of(name) for name in TABLES["table5"]] == [29, 39, 47, 53, 63, 71]
    assert (len(TABLES["table2"]), len(TABLES["table6"]), len(TABLES["aerial-table5"])) == (18, 8, 7)
    assert {*TABLES["table2"], *(recipe.model for recipe in RECIPES.values())} <= set(LISTED)
    assert field_of(recipe_named("paper", model="cs-sknet-r3det").model) == 63
    assert field_of(recipe_named("paper", model="cs-sknet-a-r3det").model) == 47


@pytest.mark.parametrize(
    "name", ["yolo", "aerial-", "resnet19-r3det", "cs-sknet-k4d1-r3det", "hf-hub:timm/resnet18-r3det"]
)
def test_an_unknown_name_is_refused(name):
    with pytest.raises(ModelError, match="is called"):
        build(name, 2)


@pytest.mark.parametrize(
    "backbone", ["cs-sknet-k47d1", "resnet18", "swin_tiny_patch4_window7_224", "vit_tiny_patch16_224"]
)
def test_backbones_of_every_kind_fit(backbone):
    with torch.no_grad():
        quads, scores = build(f"{backbone}-cubenet", 3).eval()(torch.zeros(1, 96, 160, 3, dtype=torch.uint8))
    assert (quads.shape, scores.shape) == ((1, 20, 4, 2), (1, 20, 3))


@pytest.fixture(scope="module")
def batch(small_samples):
    """An image with three cubes, and one with none."""
    sample = small_samples[0]
    quads = np.array([label.quad for label in sample.truth])
    corner = (quads.mean(axis=(0, 1)) / 2 - 64).clip(0, 70).astype(int)
    image = rescaled(sample.image, 0.5)[corner[1] : corner[1] + 128, corner[0] : corner[0] + 128]
    boxes, kinds, none = quad_to_box(quads / 2 - corner), np.array([0, 1, 1]), np.empty((0, 5))
    patches, corners = close_ups(np.random.default_rng(0), [sample.image] * 3, quads, mirror=False)
    images = np.stack([image, np.flip(np.tile(image[:32, :32], (4, 4, 1)), 0)])
    return Batch(images, [(boxes, kinds, none), (none, kinds[:0], none)], (patches, corners, kinds))


def tensors(*arrays):
    return [torch.from_numpy(each.astype(np.float32) if each.dtype == float else each) for each in arrays]


@pytest.mark.parametrize("name", [*LIGHT, "cs-sknet-oriented-rcnn"])
def test_every_parameter_gets_a_gradient_even_with_no_objects(name, batch):
    torch.manual_seed(0)
    objective = Objective(build(name, 2, dropout=0.1))
    for truths in (batch.truths, batch.truths[1:] * 2)[: 2 if name in LIGHT else 1]:
        objective.zero_grad()
        losses = objective(*tensors(batch.images), [tensors(*each) for each in truths], tensors(*batch.close_ups))
        sum(losses.values()).backward()
        assert [key for key, each in objective.named_parameters() if each.grad is None or each.grad.isnan().any()] == []


@pytest.mark.parametrize("name", LIGHT)
def test_the_loss_falls(name, batch):
    torch.manual_seed(0)
    learner = Learner(build(name, 2), Recipe(), Accelerator(cpu=True))
    totals = [sum(learner.learn(batch, step, 0.1).values()) for step in range(12)]
    assert np.mean(totals[-3:]) < 0.8 * np.mean(totals[:3])


@pytest.mark.parametrize("name", LIGHT)
def test_mixed_precision_gives_about_the_same_losses(name, batch):
    torch.manual_seed(0)
    objective, totals = Objective(build(name, 2)), []
    for mixed in (False, True):
        with torch.autocast("cpu", torch.bfloat16, enabled=mixed), torch.no_grad():
            torch.manual_seed(0)
            losses = objective(*tensors(batch.images), [tensors(*e) for e in batch.truths], tensors(*batch.close_ups))
        assert {each.dtype for each in losses.values()} == {torch.float32}
        totals.append(float(sum(losses.values())))
    assert totals[1] == pytest.approx(totals[0], rel=0.2)


def test_the_list_of_models_is_json_on_request(monkeypatch):
    monkeypatch.setattr(catalogue, "LISTED", LISTED[-2:])
    rows = json.loads(cube_train("--list-models", "--json").stdout)
    assert [list(row) for row in rows] == [["name", "parameters", "macs"]] * 2
    assert (rows[1]["name"], round(rows[1]["parameters"], -6)) == ("aerial", 10_000_000)
