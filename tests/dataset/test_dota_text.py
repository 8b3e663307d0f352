import numpy as np
import pytest

from woodencube.dataset import Label
from woodencube.dataset.exchange.formats import dota
from woodencube.geometry.errors import WoodenCubeError

Q = "10 10 30 10 30 30 10 30"


def read(tmp_path, text, encoding="utf-8"):
    (tmp_path / "a.txt").write_bytes(text.encode(encoding))
    return dota.read_labels(tmp_path / "a.txt")


@pytest.mark.parametrize(
    "text",
    [
        f"{Q} cube 0",
        f"{Q} cube\n",
        f"imagesource:GoogleEarth\ngsd:null\n{Q} cube 0\n",
        f"\ufeff{Q} cube 0\r\n\r\n",
        f"\n  {Q}\tcube\t0  \r",
        f"{Q} cube 0".replace(" ", ", "),
        "x1,y1,x2,y2,x3,y3,x4,y4,class,difficulty\n" + f'{Q} "cube" 0\n,,,'.replace(" ", ","),
        "1.0e+01 10.0 3E1 +10 30 30 10 30 cube 0.0",
    ],
)
def test_files_as_people_save_them(tmp_path, text):
    (label,) = read(tmp_path, text)
    assert (label.quad.ravel().tolist(), label.name, label.difficulty) == ([10, 10, 30, 10, 30, 30, 10, 30], "cube", 0)


@pytest.mark.parametrize(
    ("rest", "name", "difficulty"),
    [("wooden cube 0", "wooden cube", 0), ("木块 1", "木块", 1), ("3", "3", 0), ("3 2", "3", 2), ("a 5 0", "a 5", 0)],
)
def test_classes(tmp_path, rest, name, difficulty):
    (label,) = read(tmp_path, f"{Q} {rest}")
    assert (label.name, label.difficulty) == (name, difficulty)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("10 10 30 30 cube", "only 5 values"),
        (f"{Q} cube 0".replace("10", "#VALUE!", 1), "not a number"),
        (f"image: {Q} cube 0", "not a number"),
        (f"{Q}  0".replace(" ", ","), "a value is missing"),
        (Q, "only 8 values"),
        (f"{Q} cube 0".replace("30", "nan", 1), "'nan' is not a number"),
        (f"{Q} cube 0".replace("30", "1e999", 1), "not a number"),
        (f"{Q} cube 0.93", "difficulty is 0.93"),
        (f"{Q} cube 0".replace("10", "10,5"), "decimals take a point"),
        (f"{Q} cube 0".replace("10", "10,1", 1), "decimals take a point"),
        (f"{Q} cube 0 {Q} cube 0", "two objects"),
    ],
)
def test_bad_lines_are_named(tmp_path, line, cause):
    with pytest.raises(WoodenCubeError, match=rf"a\.txt, line 2: .*{cause}"):
        read(tmp_path, f"{Q} cube 0\n{line}\n")


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "cp1252"])
def test_other_encodings_are_named(tmp_path, encoding):
    with pytest.raises(WoodenCubeError, match="not UTF-8"):
        read(tmp_path, f"{Q} Würfel 0\n", encoding)


def test_what_is_written_reads_back(tmp_path):
    rng = np.random.default_rng(0)
    words = ["cube", "2", "a,b", "a,,b", "木", "x:y", "1e3", "=1+1", '3"', "#"]
    labels = [
        Label(rng.uniform(-50, 3e4, (4, 2)), " ".join(rng.choice(words, rng.integers(1, 4))), int(rng.integers(3)))
        for _ in range(300)
    ]
    for label, found in zip(labels, read(tmp_path, dota.format_labels(labels)), strict=True):
        assert (found.name, found.difficulty) == (label.name, label.difficulty)
        assert found.quad == pytest.approx(label.quad, abs=0.0051)
