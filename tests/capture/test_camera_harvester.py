"""The Harvester route on viky.cti, a producer in the genicam wheel. Its cameras 0, 1 and 2 show a red, a green and
a blue ball on white. It uses no network."""

import ctypes
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import genicam
import numpy as np
import pytest
from genicam import gentl

from woodencube.capture.camera import CameraConfig, error_text, open_camera, producers
from woodencube.capture.camera.harvester import open_harvester
from woodencube.capture.devices import CameraError, Exposure

VIKY = Path(genicam.__file__).with_name("viky.cti").resolve()


def viky(serial="0", producer=VIKY, **keys):
    return open_camera(CameraConfig(producer=producer, serial=serial, **keys))


def ball_colour(image):
    return image[image.min(axis=2) < 255].mean(axis=0).round().tolist()


@pytest.mark.parametrize(("serial", "colour"), [("0", [255, 0, 0]), ("1", [0, 255, 0]), ("2", [0, 0, 255])])
def test_the_serial_picks_the_camera(serial, colour):
    with viky(serial) as camera:
        image = camera.grab(timeout_s=30)
    assert image.shape == (800, 800, 3)
    assert ball_colour(image) == colour


def test_a_grey_camera_gives_three_equal_channels():
    with viky(pixel_format="Mono8") as camera:
        image = camera.grab(timeout_s=30)
    assert np.ptp(image) > 0
    assert not np.ptp(image, axis=2).any()


def test_frames_keep_their_pixels_when_their_buffers_are_used_again():
    with open_harvester(CameraConfig(producer=VIKY, serial="0")) as link:
        link.start()
        first = link.fetch(30)
        pixels = bytearray(first.data)
        later = [link.fetch(30) for _ in range(6)]
    assert first.data == pixels
    assert all(frame.number > first.number and frame.data != pixels for frame in later)


def test_a_silent_camera_ends_the_wait():
    with open_harvester(CameraConfig(producer=VIKY, serial="0")) as link:
        assert link.fetch(0) is None
        assert link.fetch(0.05) is None


@pytest.mark.parametrize(
    ("serial", "message"),
    [(None, 'several cameras. Set serial to one of "0", "1", "2"'), ("7", 'no camera with serial "7", only "0"')],
)
def test_it_never_guesses_the_camera(serial, message):
    with pytest.raises(CameraError, match=message), viky(serial):
        pass


def test_a_setting_that_the_camera_lacks_is_unknown_and_cannot_be_set():
    with viky() as camera:
        assert camera.configure(Exposure()) == Exposure()
        for exposure in (Exposure(1000), Exposure(gain_db=0), Exposure(white_balance=(1, 1, 1))):
            with pytest.raises(CameraError, match="cannot be set, because the camera has no"):
                camera.configure(exposure)


def test_ctrl_c_still_interrupts_and_releases_the_camera():
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt), viky():
            signal.raise_signal(signal.SIGINT)
    finally:
        signal.signal(signal.SIGINT, before)
    with viky() as camera:
        assert ball_colour(camera.grab(timeout_s=30)) == [255, 0, 0]


def test_the_producer_is_found_and_hikrobots_usb_one_is_preferred(tmp_path, monkeypatch):
    mvs = tmp_path / "MVS"
    mvs.mkdir()
    monkeypatch.setattr(producers, "MVS_FOLDERS", [mvs])
    monkeypatch.delenv("GENICAM_GENTL64_PATH", raising=False)
    with pytest.raises(CameraError, match="No GenTL producer is installed"):
        producers.find_producer(None)
    monkeypatch.setenv("GENICAM_GENTL64_PATH", os.pathsep.join(["", str(VIKY.parent), str(VIKY.parent), "gone"]))
    assert producers.find_producer(None) == VIKY
    shutil.copy(VIKY, mvs / "MvProducerGEV.cti")
    with pytest.raises(CameraError, match=r"Set producer to one of .*viky.cti, .*MvProducerGEV.cti"):
        producers.find_producer(None)
    shutil.copy(VIKY, mvs / "MvProducerU3V.cti")
    assert producers.find_producer(None).name == "MvProducerU3V.cti"


def test_a_file_that_is_no_producer_is_named(tmp_path):
    (tmp_path / "text.cti").write_text("text")
    cases = {tmp_path / "gone.cti": "not a file", tmp_path / "text.cti": "does not load"}
    for path, message in (cases | {Path(gentl._gentl.__file__): "not a GenTL producer"}).items():
        with pytest.raises(CameraError, match=f"{path.name}.* {message}"), viky(producer=path):
            pass


@pytest.fixture
def stand_in(tmp_path):
    """viky.cti with its messages for a closed device and for a timeout in GBK, as a Chinese vendor's might be."""
    library = VIKY.read_bytes()
    for text in (b"Requested handle", b"wait operation timed out"):
        assert text in library
        library = library.replace(text, "错误".encode("gbk").ljust(len(text)))
    path = tmp_path / "MvProducerU3V.cti"
    path.write_bytes(library)
    return path


def test_the_stand_in_breaks_plain_harvester_as_reported(stand_in):
    """The report's own program. Its failure needs a Python whose PyErr_SetString minds bad text, unlike 3.10's."""
    with pytest.raises((UnicodeDecodeError, KeyError)) as python:
        ctypes.pythonapi.PyErr_SetString(ctypes.py_object(KeyError), b"\xff")
    program = f"from harvesters.core import *; h = Harvester(); h.add_file({str(stand_in)!r}); h.update(); h.create(0)"
    result = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, timeout=120)
    reported = ["Device(module=raw_device, parent=parent)", "port=module.local_port", "UnicodeDecodeError"]
    assert [line in result.stderr for line in reported] == [python.type is UnicodeDecodeError] * 3


def test_the_stand_in_opens_streams_and_times_out_here(stand_in):
    with viky("1", stand_in) as camera:
        assert ball_colour(camera.grab(timeout_s=30)) == [0, 255, 0]
    with open_harvester(CameraConfig(producer=stand_in, serial="1")) as link:
        assert link.fetch(0.01) is None


@pytest.mark.parametrize(
    ("ending", "kind"),
    [
        ("(ID: -1003)", gentl.NotImplementedException),
        ("(ID: -1004)", gentl.ResourceInUseException),
        ("(ID: -1009)", gentl.InvalidParameterException),
        ("(ID: -1010)", gentl.IoException),
        ("(ID: -1014)", gentl.NotAvailableException),
        ("(ID: -10001)", gentl.GenericException),
        ("", gentl.GenericException),
    ],
)
def test_an_undecodable_error_keeps_its_class(ending, kind):
    with pytest.raises(gentl.GenericException, match="no luck") as raised:
        error_text._tolerant(bytes.decode)(b"no luck \xb4\xed " + ending.encode())
    assert raised.type is kind
