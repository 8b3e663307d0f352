"""The printed pages, drawn as a printer would and measured with OpenCV."""

import re
from pathlib import Path

import cv2
import numpy as np
import pytest
from cell_helpers import write_cell
from matplotlib.backends.backend_agg import FigureCanvasAgg
from test_capture_commands import cube_capture

from woodencube.capture.calibration import Target
from woodencube.capture.calibration.printing import marker_pages, target_page

PX_PER_MM = 5


@pytest.fixture(autouse=True)
def _in_tmp_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def printed(page):
    page.set_dpi(PX_PER_MM * 25.4)
    return np.ascontiguousarray(
        np.frombuffer((drawn := FigureCanvasAgg(page).print_to_buffer())[0], np.uint8).reshape(*drawn[1][::-1], 4)[
            ..., :3
        ]
    )


def test_markers_come_once_each_at_true_size():
    detector, found = cv2.aruco.ArucoDetector(cv2.aruco.getPredefinedDictionary(cv2.aruco.DICT_4X4_50)), []
    for page in marker_pages("DICT_4X4_50", 36, 15, "letter"):
        corners, ids, _ = detector.detectMarkers(printed(page))
        quads = np.reshape(corners, (-1, 4, 2))
        assert np.linalg.norm(quads - np.roll(quads, 1, axis=1), axis=2) / PX_PER_MM == pytest.approx(36, abs=0.41)
        found += ids.ravel().tolist()
    assert sorted(found) == list(range(15))


@pytest.mark.parametrize(
    "target",
    [
        Target(columns=9, rows=6, square_mm=25),
        Target(columns=6, rows=7, square_mm=24, marker_mm=17),
        Target(columns=7, rows=6, square_mm=25, circles="symmetric"),
        Target(columns=4, rows=11, square_mm=18, circles="asymmetric"),
    ],
)
def test_a_target_is_found_at_true_size(target):
    found = target.detect(printed(target_page(target, "a4")))
    assert len(found.ids) == len(target.points_mm)
    (*linear, _), (misses, *_) = np.linalg.lstsq(target.points_mm[found.ids] + np.array([0, 0, 1]), found.pixels)[:2]
    assert np.linalg.svd(linear)[1] == pytest.approx(PX_PER_MM, rel=3e-4)
    assert np.linalg.det(linear) > 0
    assert misses / len(found.ids) < 0.01


@pytest.mark.parametrize(
    ("flags", "name", "size_mm"),
    [("", "markers", (210, 297)), ("--cell cell.toml --paper Letter", "target", (215.9, 279.4))],
)
def test_the_pdf_has_the_papers_size_and_is_not_replaced(flags, name, size_mm):
    write_cell(Path("cell.toml"))
    assert [cube_capture(f"sheet {flags}").exit_code for _ in range(2)] == [0, 0]
    box = re.search(rb"MediaBox \[ 0 0 (\S+) (\S+) \]", Path(f"{name}.pdf").read_bytes()).groups()
    assert np.array(box, float) * 25.4 / 72 == pytest.approx(size_mm)
    assert "other content" in cube_capture(f"sheet --marker-mm 30 --out {name}.pdf").output


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--board 24x17 --square-mm 15", "--square-mm 10.3 or less"),
        ("--marker-mm 200", "8 to 129 mm"),
        ("--markers 4X4", "no dictionary"),
        ("--count 51", "only 50"),
        ("--board 9x6", "needs --target and --square-mm"),
    ],
)
def test_what_cannot_be_printed_is_refused(flags, message):
    assert message in cube_capture(f"sheet {flags}").output
    assert not list(Path().iterdir())
