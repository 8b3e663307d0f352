"""One fresh and whole frame a call, from any link."""

import time
from collections import Counter
from contextlib import suppress
from typing import Self

from woodencube.capture.camera import features
from woodencube.capture.camera.link import Link
from woodencube.capture.camera.pixels import to_rgb
from woodencube.capture.devices import CameraError, Exposure
from woodencube.geometry.arrays import Rgb

TRANSFER_S = 0.5
"""How long after its exposure a frame counts as missing, so that the trigger is sent again."""

# Frames in the camera's own memory can outlast a restart. They come unasked, and are dropped until there is quiet.
_MOST_HELD = 8
_QUIET_S = 0.02


class TriggeredCamera:
    """A stale frame would be stored with the wrong pose, so none may pass.

    Starting a stream is slow, so it stays open while each trigger is answered by exactly one frame. After anything
    else it is restarted, which drops whatever is on its way. A camera with no trigger restarts for every frame.
    """

    def __init__(self, link: Link, pixel_format: str | None = None) -> None:
        self._link = link
        features.prepare(link, pixel_format)
        self._has_trigger = features.use_software_trigger(link)
        self._exposure = features.read_exposure(link)
        self._in_step = False
        self._drop_next = True
        self._last_number = 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        """Leave the camera running freely, or the vendor's viewer would show nothing. It may be unplugged by now."""
        with suppress(CameraError):
            self._link.stop()
            if self._has_trigger:
                self._link.write("TriggerMode", "Off")

    def configure(self, exposure: Exposure) -> Exposure:
        try:
            features.write_exposure(self._link, exposure)
        finally:  # a refused gain may follow an accepted exposure
            before, self._exposure = self._exposure, features.read_exposure(self._link)
            self._drop_next |= self._exposure != before  # cameras may apply a setting one frame late
        return self._exposure

    def grab(self, *, timeout_s: float) -> Rgb:
        deadline = time.monotonic() + timeout_s
        exposure_s = (self._exposure.exposure_us or 0) / 1e6
        in_step, self._in_step = self._in_step, False
        if not in_step or self._link.fetch(0) is not None:
            self._restart()
        faults: Counter[str] = Counter()
        triggers = 0
        while (left_s := deadline - time.monotonic()) > 0:
            if self._has_trigger:
                self._link.execute("TriggerSoftware")
            triggers += 1
            frame = self._link.fetch(min(left_s, exposure_s + TRANSFER_S))
            if frame is None:  # should it still come, it was exposed during this call, and will do
                faults["missing"] += 1
            elif frame.number and self._last_number and not 0 < frame.number - self._last_number <= triggers:
                faults["stale"] += 1
                self._restart()
            elif self._drop_next and frame.data:
                self._drop_next, self._last_number = False, frame.number
            elif (image := to_rgb(frame)) is None:
                faults["incomplete"] += 1
            else:
                self._last_number = frame.number
                self._in_step = self._has_trigger and not faults["missing"]
                return image
        raise CameraError(_explain(faults, timeout_s, exposure_s))

    def _restart(self) -> None:
        self._link.stop()
        self._link.start()
        for _ in range(_MOST_HELD if self._has_trigger else 0):
            if self._link.fetch(_QUIET_S) is None:
                break
        self._last_number = 0
        self._drop_next = True  # in case one more was on its way


def _explain(faults: Counter[str], timeout_s: float, exposure_s: float) -> str:
    counts = ", ".join(f"{count} {fault}" for fault, count in faults.items())
    if timeout_s < 2 * exposure_s + TRANSFER_S:
        remedy = f"Allow {2 * exposure_s + TRANSFER_S:g} s: a frame can take two exposures of {exposure_s:g} s."
    else:
        remedy = "Check the cable and that the port is USB 3. On Linux, raise usbfs_memory_mb to 1000."
    return f"The camera gave no fresh and whole frame in {timeout_s:g} s{f' ({counts})' if counts else ''}. {remedy}"
