"""The Aravis route on Aravis's own fake cameras, whose picture is a ramp that starts at the frame's number.

The GigE one listens for broadcasts, so each scenario runs in a process that has no network but loopback.
"""

import subprocess
import sys
import time
from ctypes import c_double, c_void_p

import numpy as np
import pytest

from woodencube.capture.camera import CameraConfig, libaravis, open_camera
from woodencube.capture.devices import CameraError, Exposure

SENSOR_HEIGHT, SENSOR_WIDTH = 0x118, 0x11C


def gige_camera():
    arv = libaravis.load()
    arv.arv_gv_fake_camera_new.restype = arv.arv_gv_fake_camera_get_fake_camera.restype = c_void_p
    server = c_void_p(arv.arv_gv_fake_camera_new(b"127.0.0.1", b"GV01"))
    inner = c_void_p(arv.arv_gv_fake_camera_get_fake_camera(server))
    arv.arv_fake_camera_write_register(inner, SENSOR_WIDTH, 128)
    arv.arv_fake_camera_write_register(inner, SENSOR_HEIGHT, 96)
    return server


def aravis(**keys):
    return open_camera(CameraConfig(driver="aravis", **keys))


def frame_number(image):
    """It also holds every pixel to the ramp."""
    rows, columns = np.indices(image.shape[:2])
    number = int(image[0, 0, 0])
    assert (image == ((rows + columns + number) % 255)[..., None]).all()
    return number


def each_call_exposes_a_new_frame_with_the_exposure_set():
    gige_camera()
    with aravis(address="127.0.0.1", serial="GV01", pixel_format="Mono8") as camera:
        assert camera.configure(Exposure(10000)) == Exposure(10000)
        first = camera.grab(timeout_s=30)
        time.sleep(1)  # running freely, it would take 25 frames
        second = camera.grab(timeout_s=30)
        assert first.shape == (96, 128, 3)
        assert 0 < frame_number(second) - frame_number(first) < 10
        assert camera.configure(Exposure(2000)) == Exposure(2000)
        assert camera.grab(timeout_s=30).max() <= 255 * (1 + np.log10(0.2))
        with pytest.raises(CameraError, match="exposure_us is 1, but the camera takes 10 to"):
            camera.configure(Exposure(1))
        with pytest.raises(CameraError, match="has no Gain"):
            camera.configure(Exposure(gain_db=3))


def lost_packets_give_an_error_and_never_a_torn_frame():
    server = gige_camera()

    def lose(share):
        libaravis.load().g_object_set(server, b"gvsp-lost-ratio", c_double(share), None)

    with aravis(address="127.0.0.1", pixel_format="Mono8") as camera:
        before = frame_number(camera.grab(timeout_s=30))
        lose(0.95)
        with pytest.raises(CameraError, match=r"no fresh and whole frame .*(missing|incomplete)"):
            camera.grab(timeout_s=1.5)
        lose(0.1)
        assert before < frame_number(camera.grab(timeout_s=60)) != frame_number(camera.grab(timeout_s=60))


def a_wrong_address_or_serial_is_named():
    with pytest.raises(CameraError, match=r"could not be opened at 127\.0\.0\.1"), aravis(address="127.0.0.1"):
        pass
    gige_camera()
    with pytest.raises(CameraError, match='serial "X", only "GV01"'), aravis(address="127.0.0.1", serial="X"):
        pass


def the_search_finds_a_local_camera_and_leaves_the_network_alone():
    gige_camera()
    libaravis.load().arv_disable_interface(b"USB3Vision")
    with pytest.raises(CameraError, match=r"Aravis finds no camera\."), aravis():
        pass
    libaravis.load().arv_enable_interface(b"Fake")
    with aravis(serial="1") as camera:
        image = camera.grab(timeout_s=30)
    assert image.shape == (2048, 2048, 3)
    assert np.ptp(image, axis=2).max() > 200


@pytest.mark.system
@pytest.mark.parametrize(
    "scenario",
    [
        each_call_exposes_a_new_frame_with_the_exposure_set,
        lost_packets_give_an_error_and_never_a_torn_frame,
        a_wrong_address_or_serial_is_named,
        the_search_finds_a_local_camera_and_leaves_the_network_alone,
    ],
)
def test_on_the_fake_camera(scenario):
    alone = ["unshare", "--map-root-user", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]
    command = [*alone, sys.executable, __file__, scenario.__name__]
    result = subprocess.run(command, capture_output=True, text=True, timeout=240)
    assert result.returncode == 0, result.stderr
    assert "CRITICAL" not in result.stderr  # how GLib reports a misused function


@pytest.mark.parametrize(("library", "message"), [("no-such-aravis", "not installed"), ("m", "cannot be used")])
def test_without_aravis_the_error_says_how_to_get_it(monkeypatch, library, message):
    monkeypatch.setattr(libaravis, "LIBRARY", library)
    libaravis.load.cache_clear()
    with pytest.raises(CameraError, match=f"{message}.*apt install libaravis-0.8-0"), aravis():
        pass


if __name__ == "__main__":
    globals()[sys.argv[1]]()
