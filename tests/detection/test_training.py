"""``cube-train``: stopping and carrying on, sharing the work, and refusing what would do harm."""

import csv
import errno
import json
import os
import socket
import subprocess
import sys
import time
import zipfile
from pathlib import Path

import pytest
import torch
from detection_helpers import cube_detect, cube_eval, cube_train, make_dataset
from filelock import FileLock
from helpers import command
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from woodencube.detection.training import trainer
from woodencube.detection.training.recipes import Recipe

QUICK = ["--size", "128", "--batch", "2", "--from-scratch"]


@pytest.fixture
def data(tmp_path, small_samples, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return make_dataset("data", small_samples)


def weights(path):
    return torch.load(path, weights_only=True)["weights"]


def test_help_imports_nothing_heavy():
    code = "import sys, woodencube.cli.train, woodencube.cli.detect; assert not {'torch', 'numpy'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_a_killed_training_ends_exactly_as_an_unbroken_one(data):
    flags = ["data", "--epochs", "12", *QUICK]
    process = subprocess.Popen([command("cube-train"), *flags, "--out", "broken"])
    while not Path("broken/last.pt").exists() and process.poll() is None:
        time.sleep(0.02)
    process.kill()
    process.wait()
    assert "carried on from step" in cube_train(*flags, "--out", "broken").output
    cube_train(*flags, "--out", "whole")
    for name in ("last.pt", "best.pt"):
        broken, whole = weights(f"broken/{name}"), weights(f"whole/{name}")
        assert all(torch.equal(broken[key], whole[key]) for key in whole)
    rows = csv.DictReader(Path("broken/history.csv").read_text().splitlines())
    assert [row["step"] for row in rows] == [*map(str, range(3, 25, 3))]
    assert len(EventAccumulator("whole/tensorboard").Reload().Scalars("validation/map50")) == 8

    before = Path("whole/last.pt").read_bytes()
    assert "finished already" in cube_train(*flags, "--out", "whole").output
    cube_train(*flags, "--out", "whole", "--mirror", fails="mirror False, not True")
    data.label_path("i0").write_text("")
    cube_train(*flags, "--out", "whole", fails="other images or labels")
    assert Path("whole/last.pt").read_bytes() == before


@pytest.mark.parametrize("unwritten", ["best.pt", "last.pt"])
def test_a_training_stopped_at_its_first_checkpoints_ends_with_both(data, monkeypatch, unwritten):
    def save(path, *arguments, real=trainer.save_checkpoint, **more):
        if path.name == unwritten:
            raise OSError(errno.ENOSPC, "No space left on device")
        real(path, *arguments, **more)

    flags = ["data", "--out", "run", "--epochs", 1, *QUICK, "--batch", 4]
    with monkeypatch.context() as patch:
        patch.setattr(trainer, "save_checkpoint", save)
        cube_train(*flags, fails="No space left")
    cube_train(*flags)
    assert sorted(path.name for path in Path("run").glob("*.pt")) == ["best.pt", "last.pt"]


@pytest.mark.slow
def test_two_processes_share_the_work(data):
    launch = [command("torchrun"), "--nproc-per-node=2", "--master-addr=127.0.0.1", f"--master-port={free_port()}"]
    data.label_path("i1").write_text("")  # so that one process sometimes has no object at all
    flags = ["--no-python", command("cube-train"), "data", "--out", "run", "--epochs", "2", "--minutes", "20", *QUICK]
    environment = os.environ | {"GLOO_SOCKET_IFNAME": "lo"}
    done = subprocess.run([*launch, *flags, "--batch", "1"], capture_output=True, text=True, env=environment)
    assert done.returncode == 0, done.stderr
    assert done.stdout.count("4 steps in") == 1


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def test_the_schedule_fits_itself_to_the_time_budget(data, monkeypatch):
    class Clock:
        now = 0.0

        @classmethod
        def monotonic(cls):
            cls.now += 1
            return cls.now

    monkeypatch.setattr(trainer, "time", Clock)
    with trainer.training(data.root, Path("run"), Recipe(minutes=2, size=128, batch=2, from_scratch=True)) as run:
        list(run.advance())
    assert run.state.step > 8
    assert run.state.seconds == pytest.approx(120, abs=8)


def test_a_loss_that_is_not_finite_stops_the_training(data):
    cube_train("data", "--out", "run", "--epochs", 50, "--learning-rate", 1e9, *QUICK, fails="loss is not finite")
    assert not Path("run/best.pt").exists()


def test_no_folder_with_something_to_lose_is_trained_into(data):
    cube_train("data", "--out", "data", fails="choose another --out")
    with FileLock("busy/.lock"):
        cube_train("data", "--out", "busy", fails="Another training")
    Path("busy/best.pt").write_text("kept")
    cube_train("data", "--out", "busy", fails="a trained model")
    cube_train("data", "--out", "run", "--minutes", "nan", fails="not a number")
    cube_train("data/images", "--out", "run", fails="not a labelled dataset")


def test_a_comparison_carries_on_and_its_runs_go_through_to_the_servers_zip(data):
    for part in ("train", "val"):
        Path(f"DOTA/{part}").parent.mkdir(exist_ok=True)
        Path(f"DOTA/{part}").symlink_to(data.root.resolve())
    flags = ["DOTA", "--recipe", "dota-multiscale", "--out", "all", "--size", 256, "--batch", 12, "--minutes", 0.001]
    second = "mobilenetv4_conv_small-rotated-fcos"
    cube_train(*flags, "--compare", "cubenet,yolo", fails="No model is called 'yolo'")
    assert "scaled by 0.5, 1, 1.5" in cube_train(*flags, "--compare", "cubenet").output
    first_row = Path("all/comparison.md").read_text().splitlines()[2]
    assert cube_train(*flags, "--compare", f"cubenet, {second}").output.count("finished already") == 1
    rows = Path("all/comparison.md").read_text().splitlines()
    assert (rows[2], rows[3].split()[1]) == (first_row, second)
    cube_detect("all/cubenet", "data/images", "--out", "found", "--zip")
    assert zipfile.ZipFile("found/Task1.zip").namelist() == ["Task1_cube.txt"]
    assert json.loads(cube_eval("data", "all/cubenet", "--json").stdout)["objects"] == 12


def test_the_papers_recipe_runs(data):
    flags = ["--recipe", "paper", "--size", 64, "--epochs", 1, "--model", "lsknet-s-oriented-rcnn"]
    assert "1 step in" in cube_train("data", "--out", "run", *flags).output
    groups = torch.load("run/last.pt", weights_only=True)["training"]["learner"]["optimiser"]["param_groups"]
    assert (groups[0]["params"], groups[1]["weight_decay"], groups[1]["lr"]) == ([], 0.05, pytest.approx(2e-4 / 500))
