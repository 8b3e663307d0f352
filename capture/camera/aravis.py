"""The link through Aravis, which speaks USB3 Vision and GigE Vision with no vendor software."""

import socket
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from ctypes import byref, c_double, c_int, c_int64, c_size_t, c_uint, string_at
from ipaddress import IPv4Address
from typing import Any

from woodencube.capture.camera.config import CameraConfig
from woodencube.capture.camera.libaravis import attempt, load
from woodencube.capture.camera.link import BUFFERS, Frame, Link, Value, pick
from woodencube.capture.devices import CameraError

_GIGE_CONTROL_PORT = 3956
_BUFFER_STATUS_SUCCESS = 0


@contextmanager
def open_aravis(config: CameraConfig) -> Iterator[Link]:
    device = _open_usb(config.serial) if config.address is None else _open_gige(config.address)
    link = AravisLink(device)
    try:
        if config.address is not None and config.serial is not None:
            feature = "DeviceSerialNumber" if link.has("DeviceSerialNumber") else "DeviceID"
            pick([str(link.read(feature))], config.serial, f"At {config.address}, Aravis")
        yield link
    finally:
        with suppress(CameraError):
            link.stop()
        load().g_object_unref(device)


def _open_usb(serial: str | None) -> Any:
    arv = load()
    arv.arv_disable_interface(b"GigEVision")  # it would broadcast on every network, the robot's included
    arv.arv_update_device_list()
    found = (arv.arv_get_device_serial_nbr(index) or b"" for index in range(arv.arv_get_n_devices()))
    index = pick([each.decode(errors="replace") for each in found], serial, "Aravis")
    remedy = " Close any other program that uses it, such as MVS."
    return attempt("be opened", "arv_open_device", arv.arv_get_device_id(index), remedy=remedy)


def _open_gige(address: IPv4Address) -> Any:
    arv = load()
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as route:
        try:
            route.connect((str(address), _GIGE_CONTROL_PORT))  # sends nothing, but settles this end's address
        except OSError as error:
            raise CameraError(f"The camera at {address} cannot be reached: {error.strerror}.") from error
        ends = [arv.g_inet_address_new_from_string(end.encode()) for end in (route.getsockname()[0], str(address))]
    try:
        return attempt(f"be opened at {address}", "arv_gv_device_new", *ends, remedy=" Check address and the cable.")
    finally:
        for end in ends:
            arv.g_object_unref(end)


class AravisLink:
    def __init__(self, device: Any) -> None:
        self._arv = load()
        self._device = device
        self._stream: int | None = None

    def has(self, feature: str) -> bool:
        return bool(self._call("look up", "is_feature_available", feature))

    def read(self, feature: str) -> Value:
        kind = self._kind(feature)
        value = self._call("read", f"get_{kind}_feature_value", feature)
        if kind == "string":
            return bytes(value or b"").decode(errors="replace")
        return bool(value) if kind == "boolean" else int(value) if kind == "integer" else float(value)

    def write(self, feature: str, value: Value) -> None:
        self._call("set", f"set_{self._kind(feature)}_feature_value", feature, value)

    def entries(self, feature: str) -> list[str]:
        count = c_uint()
        names = self._call("list", "dup_available_enumeration_feature_values_as_strings", feature, byref(count))
        entries = [names[index].decode() for index in range(count.value)]
        self._arv.g_free(names)
        return entries

    def bounds(self, feature: str) -> tuple[float, float]:
        kind = self._kind(feature)
        low, high = (c_int64(), c_int64()) if kind == "integer" else (c_double(), c_double())
        self._call("give the range of", f"get_{kind}_feature_bounds", feature, byref(low), byref(high))
        return low.value, high.value

    def execute(self, feature: str) -> None:
        self._call("run", "execute_command", feature)

    def start(self) -> None:
        self._stream = attempt("start its stream", "arv_device_create_stream", self._device, None, None)
        if self._stream is None:
            raise CameraError("The camera offers no stream. Close any other program that uses it.")
        size = self.read("PayloadSize")
        for _ in range(BUFFERS):
            self._arv.arv_stream_push_buffer(self._stream, self._arv.arv_buffer_new_allocate(size))
        self.execute("AcquisitionStart")

    def stop(self) -> None:
        stream, self._stream = self._stream, None
        if stream is not None:
            try:
                self.execute("AcquisitionStop")
            finally:
                self._arv.g_object_unref(stream)  # and with it the buffers

    def fetch(self, timeout_s: float) -> Frame | None:
        arv = self._arv
        buffer = arv.arv_stream_timeout_pop_buffer(self._stream, round(timeout_s * 1e6))
        if buffer is None:
            return None
        try:
            if arv.arv_buffer_get_status(buffer) != _BUFFER_STATUS_SUCCESS:
                return Frame()
            size, row_padding = c_size_t(), c_int()
            data = arv.arv_buffer_get_data(buffer, byref(size))
            arv.arv_buffer_get_image_padding(buffer, byref(row_padding), byref(c_int()))
            return Frame(
                data=string_at(data, size.value),
                number=arv.arv_buffer_get_frame_id(buffer),
                width=arv.arv_buffer_get_image_width(buffer),
                height=arv.arv_buffer_get_image_height(buffer),
                pixel_format=arv.arv_buffer_get_image_pixel_format(buffer),
                row_padding=row_padding.value,
            )
        finally:
            arv.arv_stream_push_buffer(self._stream, buffer)

    def _call(self, verb: str, function: str, feature: str, *arguments: Any) -> Any:
        return attempt(f"{verb} {feature}", f"arv_device_{function}", self._device, feature, *arguments)

    def _kind(self, feature: str) -> str:
        """An enumeration is both a string and an integer, and is taken as the first."""
        node = self._arv.arv_device_get_feature(self._device, feature.encode())
        for kind in ("string", "boolean", "integer", "float"):
            if node and self._arv.g_type_check_instance_is_a(node, getattr(self._arv, f"arv_gc_{kind}_get_type")()):
                return kind
        raise CameraError(f"The camera has no value called {feature}.")
