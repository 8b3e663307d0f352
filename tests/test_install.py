"""Partial installs, other computers, and what --help may load."""

import json
import shlex
import shutil
import subprocess
import sys
import tomllib
from importlib import metadata
from pathlib import Path
from types import SimpleNamespace

import pytest
from helpers import COMMANDS, cube
from packaging.requirements import Requirement

from woodencube.cli.missing import how_to_add

ROOT = Path(__file__).parent.parent
INTEL_MAC = {"sys_platform": "darwin", "platform_machine": "x86_64"}


def listed(name):
    lines = (ROOT / name).read_text("utf-8").splitlines()
    return [Requirement(line) for line in lines if line and not line.startswith("#")]


WORKCELL, LABELLING = listed("requirements/workcell.txt"), listed("requirements/labelling.txt")
DECLARED = [*map(str, WORKCELL + LABELLING), "pytest>=8; extra == 'dev'", "elsewhere>=1; sys_platform == 'other'"]


def test_a_plain_install_has_both_lists_and_each_package_has_a_lowest_version():
    files = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["tool"]["setuptools"]["dynamic"]["dependencies"]
    assert [each for name in files["file"] for each in listed(name)] == WORKCELL + LABELLING
    assert [each for each in WORKCELL + LABELLING if ">=" not in str(each.specifier)] == []


def left_out(**computer):
    environment = {"python_version": "3.12", **computer}
    return {each.name for each in WORKCELL + LABELLING if each.marker and not each.marker.evaluate(environment)}


def test_a_package_is_left_out_only_where_it_has_no_wheel_or_no_use():
    for system, machine in ("linux", "x86_64"), ("win32", "AMD64"):
        assert not left_out(sys_platform=system, platform_machine=machine)
    assert left_out(sys_platform="darwin", platform_machine="arm64") == {"openvino"}
    assert left_out(sys_platform="linux", platform_machine="aarch64") == {"openvino", "pycolmap"}
    assert left_out(**INTEL_MAC) > {"genicam", "harvesters", "py-opw-kinematics", "pycolmap", "timm", "torch"}


@pytest.mark.parametrize("line", ["cube-pick run --sim", "cube-detect run --export run.onnx", "cube-train . --out new"])
def test_a_missing_part_is_named_with_the_command_that_adds_it(line, tmp_path):
    shutil.copytree(ROOT / "tests/stored/v1/run", tmp_path / "run")
    first, *words = line.split()
    script = f"""
from importlib import metadata
from importlib.machinery import PathFinder
main = metadata.distribution("woodencube").entry_points[{first!r}].load()
absent, find = {[each.name.replace("-", "_") for each in LABELLING]}, PathFinder.find_spec
present = [each for each in metadata.distributions() if each.name.replace("-", "_") not in absent]
metadata.distributions, metadata.requires = lambda: present, lambda _: {DECLARED}
PathFinder.find_spec = lambda name, *rest: None if name in absent else find(name, *rest)
main()
"""
    done = subprocess.run([sys.executable, "-c", script, *words], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 1
    assert done.stderr.startswith("Error: This needs"), done.stderr
    cause, command, _ = done.stderr.splitlines()
    assert "which is not installed" in cause
    words = shlex.split(command)
    assert words[:4] == [sys.executable, "-m", "pip", "install"]
    wanted = [(each.name, each.specifier) for each in LABELLING if not each.marker or each.marker.evaluate()]
    assert [(each.name, each.specifier) for each in map(Requirement, words[4:])] == wanted


def test_no_command_is_offered_where_it_would_not_help(monkeypatch):
    monkeypatch.setattr(metadata, "distributions", lambda: [SimpleNamespace(name=each.name) for each in WORKCELL])
    monkeypatch.setattr(metadata, "requires", lambda _: DECLARED)
    assert "huggingface-hub, which is not installed" in how_to_add("huggingface_hub")
    assert "not built for this kind of computer" in how_to_add("elsewhere")
    assert how_to_add("numpy") is None
    assert how_to_add("a_misspelt_import") is None


def test_help_loads_no_package_but_click():
    script = """
import json, sys
from importlib.metadata import distribution
before = set(sys.modules)
for entry in distribution("woodencube").entry_points:
    main = entry.load()
    for words in [[], *([name] for name in getattr(main, "commands", ()))]:
        main([*words, "--help"], standalone_mode=False)
print(json.dumps(sorted({name.partition(".")[0] for name in sys.modules.keys() - before} - sys.stdlib_module_names)))
"""
    output = subprocess.check_output([sys.executable, "-P", "-c", script], text=True)
    assert output.count("Usage:") > 2 * len(COMMANDS)
    assert set(json.loads(output.splitlines()[-1])) - {"woodencube"} == {"click"}


@pytest.mark.parametrize(
    ("line", "name", "new", "old", "value"),
    [
        ("cube-annotate run .", "model", "--sam", "--model", "weights"),
        ("cube-annotate review .", "model", "--sam", "--model", "weights"),
        ("cube-annotate demo", "model", "--sam", "--model", "weights"),
        ("cube-detect .", "scale", "--resize", "--scale", 0.5),
    ],
)
def test_an_earlier_spelling_still_works_and_is_not_in_the_help(line, name, new, old, value):
    first, *words = line.split()
    command = COMMANDS[first]
    if hasattr(command, "commands"):
        command = command.commands[words.pop(0)]
    for flag in new, old:
        assert command.make_context(line, [*words, flag, str(value)]).params[name] == value
    shown = cube(f"{line} --help").stdout
    assert new in shown
    assert old not in shown
