"""The link through Harvester and a vendor's GenTL producer."""

import signal
import threading
import time
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from genicam import genapi, gentl

from woodencube.capture.camera.config import CameraConfig
from woodencube.capture.camera.error_text import tolerate_undecodable_errors
from woodencube.capture.camera.link import BUFFERS, Frame, Link, Value, pick
from woodencube.capture.camera.producers import find_producer
from woodencube.capture.devices import CameraError

with warnings.catch_warnings():  # importing it changes the filters of the whole program
    from harvesters.core import Harvester

_POLL_MS = 1
_FAULTS = (genapi.GenericException, gentl.GenericException, ValueError)


@contextmanager
def open_harvester(config: CameraConfig) -> Iterator[Link]:
    producer = find_producer(config.producer)
    tolerate_undecodable_errors()
    harvester = Harvester()
    try:
        with _doing("be opened", ' Close any other program that uses it, such as MVS, or set driver = "aravis".'):
            harvester.add_file(str(producer))
            harvester.update()
            serials = [info.property_dict["serial_number"] or "" for info in harvester.device_info_list]
            with _keeping_ctrl_c():
                acquirer = harvester.create(pick(serials, config.serial, producer.name))
        yield HarvesterLink(acquirer)
    finally:
        with suppress(*_FAULTS):  # an unplugged camera must not hide the error that it caused
            harvester.reset()


class NodeMapFeatures:
    """The half of a link that a GenApi node map provides."""

    def __init__(self, node_map: Any) -> None:
        self._nodes = node_map

    def has(self, feature: str) -> bool:
        with _doing(f"look up {feature}"):
            return bool(self._nodes.has_node(feature) and genapi.is_available(self._nodes.get_node(feature)))

    def read(self, feature: str) -> Value:
        with _doing(f"read {feature}"):
            value: Value = self._nodes.get_node(feature).value
            return value

    def write(self, feature: str, value: Value) -> None:
        with _doing(f"set {feature} to {value}"):
            self._nodes.get_node(feature).value = value

    def entries(self, feature: str) -> list[str]:
        with _doing(f"list {feature}"):
            return list(self._nodes.get_node(feature).symbolics)

    def bounds(self, feature: str) -> tuple[float, float]:
        with _doing(f"give the range of {feature}"):
            node = self._nodes.get_node(feature)
            return node.min, node.max

    def execute(self, feature: str) -> None:
        with _doing(f"run {feature}"):
            self._nodes.get_node(feature).execute()


class HarvesterLink(NodeMapFeatures):
    def __init__(self, acquirer: Any) -> None:
        super().__init__(acquirer.remote_device.node_map)
        self._acquirer = acquirer
        acquirer.num_buffers = max(BUFFERS, acquirer.min_num_buffers)
        # try_fetch hides incomplete frames, and given little time it may return without looking. So ask its queue.
        self._queue = next(iter(acquirer._new_buffer_event_monitor_dict.values()))

    def start(self) -> None:
        with _doing("start its stream", " On Linux, raise usbfs_memory_mb to 1000."):
            self._acquirer.start()

    def stop(self) -> None:
        with _doing("stop its stream"):
            self._acquirer.stop()

    def fetch(self, timeout_s: float) -> Frame | None:
        deadline = time.monotonic() + timeout_s
        with _doing("deliver a frame"):
            while True:
                try:
                    self._queue.update_event_data(_POLL_MS)
                    break
                except gentl.TimeoutException:
                    if time.monotonic() >= deadline:
                        return None
                    time.sleep(_POLL_MS / 1000)  # the binding holds the GIL while it waits
            buffer = self._queue.buffer
            try:
                return self._copy(buffer) if buffer.is_complete() else Frame()
            finally:
                buffer.parent.queue_buffer(buffer)

    def _copy(self, buffer: Any) -> Frame:
        """Most of what a producer can say about a buffer is optional."""
        memory = memoryview(buffer.raw_buffer)
        return Frame(
            data=bytes(memory[_told(buffer, "image_offset") : _told(buffer, "size_filled") or len(memory)]),
            number=_told(buffer, "frame_id"),
            width=_told(buffer, "width") or self._nodes.Width.value,
            height=_told(buffer, "height") or self._nodes.Height.value,
            pixel_format=_told(buffer, "pixel_format") or self._nodes.PixelFormat.get_int_value(),
            row_padding=_told(buffer, "padding_x"),
        )


def _told(buffer: Any, name: str) -> int:
    try:
        return int(getattr(buffer, name))
    except gentl.GenericException:
        return 0


@contextmanager
def _doing(what: str, remedy: str = "") -> Iterator[None]:
    try:
        yield
    except _FAULTS as error:
        raise CameraError(f"The camera could not {what}: {str(error).rstrip('.')}.{remedy}") from error


@contextmanager
def _keeping_ctrl_c() -> Iterator[None]:
    """Harvester installs a handler that swallows Ctrl-C, which would then never stop the arm."""
    handler = signal.getsignal(signal.SIGINT)
    try:
        yield
    finally:
        if threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGINT, handler)
