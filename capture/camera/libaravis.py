"""Aravis's C functions, through ctypes. Its own Python binding needs PyGObject, which pip has to compile."""

import ctypes
from ctypes import POINTER, byref, c_char_p, c_double, c_int, c_int64, c_size_t, c_uint, c_uint64, c_void_p
from ctypes.util import find_library
from functools import cache
from typing import Any

from woodencube.capture.devices import CameraError

LIBRARY = "aravis-0.8"


class _GError(ctypes.Structure):
    _fields_ = (("domain", c_uint), ("code", c_int), ("message", c_char_p))


_ERROR = POINTER(POINTER(_GError))
_FEATURE = (c_void_p, c_char_p)

# The result, then the arguments. GLib's functions are found through Aravis, which links to them.
_SIGNATURES: dict[str, tuple[Any, ...]] = {
    "arv_disable_interface": (None, c_char_p),
    "arv_update_device_list": (None,),
    "arv_get_n_devices": (c_uint,),
    "arv_get_device_id": (c_char_p, c_uint),
    "arv_get_device_serial_nbr": (c_char_p, c_uint),
    "arv_open_device": (c_void_p, c_char_p, _ERROR),
    "arv_gv_device_new": (c_void_p, c_void_p, c_void_p, _ERROR),
    "arv_device_get_feature": (c_void_p, *_FEATURE),
    "arv_device_is_feature_available": (c_int, *_FEATURE, _ERROR),
    "arv_device_execute_command": (None, *_FEATURE, _ERROR),
    "arv_device_get_boolean_feature_value": (c_int, *_FEATURE, _ERROR),
    "arv_device_get_integer_feature_value": (c_int64, *_FEATURE, _ERROR),
    "arv_device_get_float_feature_value": (c_double, *_FEATURE, _ERROR),
    "arv_device_get_string_feature_value": (c_char_p, *_FEATURE, _ERROR),
    "arv_device_set_boolean_feature_value": (None, *_FEATURE, c_int, _ERROR),
    "arv_device_set_integer_feature_value": (None, *_FEATURE, c_int64, _ERROR),
    "arv_device_set_float_feature_value": (None, *_FEATURE, c_double, _ERROR),
    "arv_device_set_string_feature_value": (None, *_FEATURE, c_char_p, _ERROR),
    "arv_device_get_integer_feature_bounds": (None, *_FEATURE, POINTER(c_int64), POINTER(c_int64), _ERROR),
    "arv_device_get_float_feature_bounds": (None, *_FEATURE, POINTER(c_double), POINTER(c_double), _ERROR),
    "arv_device_dup_available_enumeration_feature_values_as_strings": (
        POINTER(c_char_p),
        *_FEATURE,
        POINTER(c_uint),
        _ERROR,
    ),
    "arv_device_create_stream": (c_void_p, c_void_p, c_void_p, c_void_p, _ERROR),
    "arv_stream_push_buffer": (None, c_void_p, c_void_p),
    "arv_stream_timeout_pop_buffer": (c_void_p, c_void_p, c_uint64),
    "arv_buffer_new_allocate": (c_void_p, c_size_t),
    "arv_buffer_get_status": (c_int, c_void_p),
    "arv_buffer_get_data": (c_void_p, c_void_p, POINTER(c_size_t)),
    "arv_buffer_get_frame_id": (c_uint64, c_void_p),
    "arv_buffer_get_image_width": (c_int, c_void_p),
    "arv_buffer_get_image_height": (c_int, c_void_p),
    "arv_buffer_get_image_pixel_format": (c_uint, c_void_p),
    "arv_buffer_get_image_padding": (None, c_void_p, POINTER(c_int), POINTER(c_int)),
    "arv_gc_boolean_get_type": (c_size_t,),
    "arv_gc_integer_get_type": (c_size_t,),
    "arv_gc_float_get_type": (c_size_t,),
    "arv_gc_string_get_type": (c_size_t,),
    "g_type_check_instance_is_a": (c_int, c_void_p, c_size_t),
    "g_inet_address_new_from_string": (c_void_p, c_char_p),
    "g_object_unref": (None, c_void_p),
    "g_error_free": (None, POINTER(_GError)),
    "g_free": (None, c_void_p),
}


@cache
def load() -> ctypes.CDLL:
    remedy = (
        'Install Aravis 0.8.26 or a later 0.8 (Debian: "apt install libaravis-0.8-0"), or set driver = "harvester".'
    )
    path = find_library(LIBRARY)
    if path is None:
        raise CameraError(f"Aravis is not installed. {remedy}")
    try:
        library = ctypes.CDLL(path)
        for name, (result, *arguments) in _SIGNATURES.items():
            function = getattr(library, name)
            function.restype, function.argtypes = result, arguments
    except (OSError, AttributeError) as error:
        raise CameraError(f"This Aravis cannot be used ({error}). {remedy}") from error
    return library


def attempt(what: str, name: str, *arguments: Any, remedy: str = "") -> Any:
    """Call a function whose last argument is a GError, and raise that. Text goes in as UTF-8."""
    error = POINTER(_GError)()
    encoded = (each.encode() if isinstance(each, str) else each for each in arguments)
    result = getattr(load(), name)(*encoded, byref(error))
    if error:
        message = error.contents.message.decode(errors="replace")
        load().g_error_free(error)
        raise CameraError(f"The camera could not {what}: {message}.{remedy}")
    return result
