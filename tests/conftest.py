import os

import pytest
from click.testing import CliRunner

from woodencube.capture.simulation import make_sample, random_scene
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


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    """In CI, a skipped test is a failed one."""
    report = yield
    if report.skipped and os.environ.get("CI"):
        report.outcome = "failed"
    return report
