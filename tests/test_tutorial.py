"""The tutorial's own commands, on less data and with a shorter training."""

import json
import re
import shlex
from pathlib import Path

from click.testing import CliRunner

from woodencube.cli import annotate, capture, dataset, detect, evaluate, train
from woodencube.dataset.groups import unnamed_groups

COMMANDS = {
    "annotate": annotate,
    "capture": capture,
    "dataset": dataset,
    "detect": detect,
    "eval": evaluate,
    "train": train,
}
SMALLER = {"10 --views 5 --scale 0.5": "3 --views 3 --scale 0.3", "--minutes 3": "--epochs 90 --batch 4 --size 256"}


def test_the_tutorial_leads_from_an_empty_folder_to_grasps(tmp_path, monkeypatch):
    text = (Path(__file__).parent.parent / "docs/tutorial.md").read_text("utf-8")
    for full, small in SMALLER.items():
        assert full in text
        text = text.replace(full, small)
    monkeypatch.chdir(tmp_path)
    for line in "".join(re.findall(r"```sh\n(.*?)```", text, re.DOTALL)).splitlines():
        name, *words = shlex.split(line)
        if words[0] == "name":
            words[2:] = [f"{group}=cube" for group in unnamed_groups(Path("cubes"))]
        result = CliRunner().invoke(COMMANDS[name.removeprefix("cube-")].main, words, catch_exceptions=False)
        assert result.exit_code == 0, f"{line}\n{result.output}"
    assert len(json.loads(Path("found/grasps.json").read_text())["live"]["grasps"]) >= 3
    assert all(Path(name).stat().st_size for name in ("report.html", "cubes.onnx", "run/curves.png"))
