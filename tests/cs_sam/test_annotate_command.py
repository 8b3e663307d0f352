import shutil
import subprocess
import sys
import time

import numpy as np
import pytest
from helpers import command, iou, ious
from PIL import Image

from woodencube.dataset import Dataset, read_image
from woodencube.dataset.exchange.formats import dota

RUN = ["run", "images", "--prompts", "prompts", "--out", "out"]


def accuracy(folder, stem, truth_stem=None):
    truth = dota.read_labels(folder / "truth" / f"{truth_stem or stem}.txt")
    return np.mean(ious(Dataset(folder / "out").labels(stem), truth))


def test_demo(tmp_path):
    result = subprocess.run(
        [command("cube-annotate"), "demo"], cwd=tmp_path, capture_output=True, text=True, check=True
    )
    named = [tmp_path / e.split()[1] for e in result.stdout.splitlines() if e.startswith(("Labels:", "Picture:"))]
    cubes, picture, parts, _ = named
    assert all(each.exists() for each in named)
    assert (read_image(picture) == (40, 235, 90)).all(axis=2).sum() > 5000
    assert [len(list(each.glob("*.txt"))) for each in (cubes, parts)] == [3, 8]
    for path in cubes.iterdir():  # in the prompts' order
        truth = dota.read_labels(tmp_path / "woodencube-demo" / "truth" / path.name)
        assert np.mean(ious(dota.read_labels(path), truth)) > 0.96
    for path in parts.iterdir():  # in any order
        own, truth = dota.read_labels(path), dota.read_labels(parts.parent / "truth" / path.name)
        assert len(own) == len(truth)
        assert np.mean([max(iou(label.quad, true.quad) for label in own) for true in truth]) > 0.96


def test_help_imports_nothing_heavy():
    code = "import sys, woodencube.cli.annotate; assert not {'torch', 'cv2', 'numpy'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_a_rerun_does_only_what_changed(run, folder, small_samples):
    assert "2 images labelled" in run().output
    assert (folder / "out/images/a.png").read_bytes() == (folder / "images/a.png").read_bytes()
    assert "2 images unchanged" in run().output

    prompts = folder / "prompts" / "a.txt"
    prompts.write_text(prompts.read_text().splitlines()[0])
    assert "1 image labelled\n1 image unchanged" in run().output
    assert len(Dataset("out").labels("a")) == 1

    Image.fromarray(small_samples[1].image // 2).save("images/b.png")
    assert "1 image unchanged since last time\n1 image labelled" in run("--replace", "b").output
    assert "2 images labelled" in run("--shape", "any").output
    (folder / "out/labelTxt/a.txt").unlink()
    assert "1 image labelled" in run("--shape", "any").output


def test_a_persons_labels_survive_a_rerun(run, folder):
    run()
    (folder / "out/labelTxt/a.txt").write_text("1 1 9 1 9 9 1 9 mine 0\n")
    assert "1 image kept as a person left them: a.png" in run("--shape", "any", "--preview").output
    assert (folder / "out/labelTxt/a.txt").read_text() == "1 1 9 1 9 9 1 9 mine 0\n"


def test_bad_files_are_named_and_the_rest_is_done(run, folder):
    for stem in ("broken", "badline", "twin", "empty", "unprompted"):
        shutil.copy("images/a.png", f"images/{stem}.png")
        shutil.copy("prompts/a.txt", f"prompts/{stem}.txt")
    (folder / "images/broken.png").write_bytes((folder / "images/a.png").read_bytes()[:5000])
    (folder / "prompts/badline.txt").write_text("1 1 9 1 9 9 1 9 a\n900 1 990 1 990 9 900 9 a\n")
    shutil.copy("images/a.png", "images/twin.JPG")
    (folder / "prompts/empty.txt").write_text("")
    (folder / "prompts/unprompted.txt").rename("prompts/orphan.txt")

    result = run("--preview")
    assert result.exit_code == 1
    for message in (
        "broken.png: the image is damaged",
        "badline.txt, line 2: the box lies outside",
        "twin.JPG and images/twin.png have the same stem",
        "left unlabelled: unprompted.png",
        "No image for 1 prompt file: orphan.txt",
        "3 images could not be done",
    ):
        assert message in result.output
    assert sorted(path.stem for path in (folder / "out/labelTxt").iterdir()) == ["a", "b", "empty"]
    assert Dataset("out").labels("empty") == []
    assert accuracy(folder, "b") > 0.93


def test_odd_names_and_exif_rotation(run, folder, small_samples):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(np.rot90(small_samples[0].image)).save("images/Würfel 图.1.JPG", exif=exif, quality=97)
    shutil.copy("prompts/a.txt", "prompts/Wu\u0308rfel 图.1.TXT")
    assert run("--preview", images="images/Würfel 图.1.JPG").exit_code == 0
    assert accuracy(folder, "Würfel 图.1", "a") > 0.93
    height, width, _ = read_image("out/preview/Würfel 图.1.jpg").shape
    assert width > height


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"images": "truth"}, "holds no JPEG"),
        ({"prompts": "images"}, "No image has prompts"),
        ({"prompts": "labelTxt", "out": "."}, "would replace the prompts"),
    ],
)
def test_wrong_folders_are_refused(run, folder, arguments, cause):
    shutil.copytree("prompts", "labelTxt")
    result = run(**arguments)
    assert (result.exit_code, cause in result.output) == (1, True)
    assert not (folder / "out").exists()


def test_labelling_in_place(run, folder):
    assert "2 images labelled" in run(images=".", out=".").output
    assert len(Dataset(folder).labels("a")) == 3


def test_a_killed_run_resumes(run, folder, small_samples):
    for number in range(6):
        small_samples[number % 4].write(folder, f"more{number}")
    with subprocess.Popen([command("cube-annotate"), *RUN]) as process:
        while not (folder / "out/labelTxt/a.txt").exists() and process.poll() is None:
            time.sleep(0.02)
        process.kill()
    done = len(list(folder.glob("out/labelTxt/*.txt")))
    assert 0 < done < 8
    assert f"{8 - done} images labelled" in run().output
    assert min(accuracy(folder, path.stem) for path in (folder / "images").iterdir()) > 0.9


@pytest.mark.slow
def test_two_processes_share_the_images_and_a_fault_stops_neither(folder, small_samples):
    small_samples[2].write(folder, "c")
    (folder / "images/0.png").write_text("no image")
    launch = [command("torchrun"), "--nproc-per-node=2", "--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0"]
    arguments = [*launch, "--local-addr=127.0.0.1", "-m", "woodencube.cli.annotate", *RUN, "--device=cpu", "--preview"]
    result = subprocess.run(arguments, capture_output=True, text=True, timeout=300)
    assert result.returncode != 0
    assert result.stdout.count("3 images labelled\n") == 1
    assert result.stderr.count("0.png: not a JPEG") == 1
    assert min(accuracy(folder, stem) for stem in "abc") > 0.9
    assert (folder / "out/contact-sheet.png").exists()
