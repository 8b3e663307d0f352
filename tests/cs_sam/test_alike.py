"""Finding objects like the examples, with the real SAM and DINOv2."""

from pathlib import Path

import numpy as np
import pytest
from helpers import iou, prompts_of

from woodencube.capture.simulation import Scene, make_sample, mixed_scene
from woodencube.cs_sam import AlikeFinder
from woodencube.dataset import DOUBTED, Dataset
from woodencube.dataset.exchange.formats import dota
from woodencube.geometry.errors import WoodenCubeError

KINDS = ("ell", "yoke", "red-tile")


def sample_of(seed, kinds=KINDS, count=6):
    return make_sample(seed, mixed_scene(seed, count, kinds, half_extent_mm=(140, 110), touching=0), width=640)


def one_of_each(labels):
    return list({label.name: label for label in labels}.values())


def names_at(labels, truth):
    """The classes of the labels that lie on each true box."""
    return [[label.name for label in labels if iou(label.quad, true.quad) > 0.7] for true in truth]


@pytest.fixture(scope="module")
def samples():
    return [sample_of(31), sample_of(32), make_sample(33, Scene((), 31), width=640)]


@pytest.fixture
def folder(tmp_path, samples, monkeypatch):
    """Images a and b of the same kinds of part, with one prompt for each kind in a, and a bare table."""
    for stem, sample in zip(("a", "b", "bare"), samples, strict=True):
        sample.write(tmp_path, stem)
        (tmp_path / "prompts" / f"{stem}.txt").unlink()
    (tmp_path / "prompts/a.txt").write_text(dota.format_labels(one_of_each(samples[0].prompts)))
    monkeypatch.chdir(tmp_path)
    return tmp_path


def test_one_prompt_a_class_labels_every_image_and_a_bare_one_is_not_background(run, samples):
    output = run("--find-alike").output
    assert "1 image in which nothing was found, left unlabelled: bare.png" in output
    dataset = Dataset("out")
    for stem, sample in zip("ab", samples, strict=False):
        assert names_at(dataset.labels(stem), sample.truth) == [[true.name] for true in sample.truth]
        assert len(dataset.labels(stem)) == len(sample.truth)
    assert dataset.labels("bare") is None

    Path("out/labelTxt/b.txt").write_text("1 1 9 1 9 9 1 9 mine 0\n")
    Path("prompts/bare.txt").write_text("")
    output = run("--find-alike").output
    assert "1 image unchanged" in output
    assert "1 image kept as a person left them: b.png" in output
    assert [label.name for label in dataset.labels("b")] == ["mine"]
    assert dataset.labels("bare") == []


def test_a_damaged_example_image_fails_alone(run, folder, samples):
    Path("images/bare.png").write_bytes(Path("images/a.png").read_bytes()[:20_000])
    Path("images/b.png").unlink()
    Path("prompts/bare.txt").write_text(Path("prompts/a.txt").read_text())
    result = run("--find-alike")
    assert result.exit_code == 1
    assert "bare.png" in result.output
    assert len(Dataset("out").labels("a")) == len(samples[0].truth)


def test_a_part_of_another_colour_does_not_pass_for_the_example(annotator):
    sample = sample_of(34, ("red-tile", "green-tile"))
    example = next(each for each in prompts_of(sample) if each.name == "red-tile")
    labels = AlikeFinder([(sample.image, [example])], annotator).find(sample.image).labels
    sure = [label for label in labels if label.doubt < DOUBTED]
    assert names_at(sure, sample.truth) == [[true.name] * (true.name == "red-tile") for true in sample.truth]


def test_it_needs_an_example(annotator):
    with pytest.raises(WoodenCubeError, match="no example"):
        AlikeFinder([(np.zeros((64, 64), np.uint8), [])], annotator)


def test_a_wrong_model_is_named(run):
    result = run("--find-alike", "--alike-model", "images")
    assert result.exit_code == 1
    assert "images is not a model folder" in result.output
