import os
import shutil

import pytest
from click.testing import CliRunner
from scene_helpers import RecognisingSolver, record, with_appearances

from woodencube.capture.simulation import make_sample, mixed_scene, random_scene
from woodencube.cli import annotate
from woodencube.cs_sam import Annotator


@pytest.fixture(scope="session")
def annotator():
    return Annotator()


@pytest.fixture(scope="session")
def sample():
    return make_sample(100)


@pytest.fixture(scope="session")
def small_samples():
    return [make_sample(seed, random_scene(seed, 3, (110, 90)), width=480) for seed in (201, 202, 203, 204)]


@pytest.fixture
def folder(tmp_path, small_samples, monkeypatch):
    """The current folder, with images a and b and their prompts and truth."""
    for stem, each in zip("ab", small_samples, strict=False):
        each.write(tmp_path, stem)
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture
def run(folder):
    def run(*flags, images="images", prompts="prompts", out="out"):
        arguments = ["run", images, "--prompts", prompts, "--out", out, *flags]
        return CliRunner().invoke(annotate.main, arguments, catch_exceptions=False)

    return run


@pytest.fixture(scope="session")
def takes(tmp_path_factory):
    """Three recordings that all call their scene s: ``first``, the same arrangement ``again``, and an ``other``."""
    root, kinds, solutions = tmp_path_factory.mktemp("takes"), ("ell", "red-tile", "green-tile"), {}
    for name, seed, take in (("first", 0, 0), ("again", 0, 1), ("other", 1, 0)):
        scene = mixed_scene(seed, 6, kinds, half_extent_mm=(110, 90))
        solutions[name] = with_appearances(root / name, record(root / name, "s", scene, take=take))
    return root, solutions


@pytest.fixture
def recordings(takes, tmp_path, monkeypatch):
    """The current folder, with those recordings, and a stand-in for the solver that knows them."""
    shutil.copytree(takes[0], tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    RecognisingSolver(monkeypatch, list(takes[1].values()))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    """In CI, a skipped test is a failed one."""
    report = yield
    if report.skipped and os.environ.get("CI"):
        report.outcome = "failed"
    return report
