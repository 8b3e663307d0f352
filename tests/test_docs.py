import re
from pathlib import Path

from click.testing import CliRunner

from woodencube.cli import annotate, capture

ROOT = Path(__file__).parent.parent


def test_the_python_examples_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert CliRunner().invoke(annotate.main, ["demo"]).exit_code == 0
    recording = ["run", "--sim", "--out", "cubes", "--arrangements", "1", "--scale", "0.3"]
    assert CliRunner().invoke(capture.main, recording).exit_code == 0
    assert CliRunner().invoke(annotate.main, ["run", "cubes"]).exit_code == 0
    for page in ("python.md", "evaluate.md", "scenes.md"):
        examples = re.findall(r"```python\n(.*?)```", (ROOT / "docs" / page).read_text("utf-8"), re.DOTALL)
        assert examples
        exec("\n".join(examples), {})


def test_ci_runs_the_readmes_test_command():
    (command,) = (line for line in (ROOT / "README.md").read_text("utf-8").splitlines() if line.endswith("pytest"))
    assert command in (ROOT / ".ci" / "run").read_text("utf-8")
