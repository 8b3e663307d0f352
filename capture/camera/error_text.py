"""Surviving a producer whose error messages are not UTF-8, which Hikrobot's seems to be.

Harvester provokes errors on purpose and catches them by class: it asks a device for its description before opening
it, and every wait for a frame ends in a timeout. The genicam binding puts the producer's own words into the
exception. If they are not UTF-8, Python 3.10 raises the exception without them, but later versions raise
UnicodeDecodeError in its place. That matches genicam/harvesters 503 to 505. It is unverified on Hikrobot's producer.
"""

import re
from collections.abc import Callable
from functools import cache
from types import BuiltinFunctionType
from typing import Any

from genicam import gentl


@cache
def tolerate_undecodable_errors() -> None:
    """From now on, the binding raises the exception that it meant to."""
    for name, function in list(vars(gentl._gentl).items()):
        if isinstance(function, BuiltinFunctionType):
            setattr(gentl._gentl, name, _tolerant(function))


def _tolerant(function: Callable[..., Any]) -> Callable[..., Any]:
    def call(*arguments: Any, **keywords: Any) -> Any:
        try:
            return function(*arguments, **keywords)
        except UnicodeDecodeError as error:
            raise _intended(error.object.decode(errors="replace")) from error

    return call


def _intended(message: str) -> Exception:
    """The message ends in GenTL's error code. GC_ERR_INVALID_HANDLE is raised as InvalidHandleException, and so on."""
    code = re.search(r"\(ID: (-\d+)\)\s*$", message)
    name = next((each.name for each in gentl.GC_ERROR_LIST if code and each == int(code[1])), "")
    class_name = name.removeprefix("GC_ERR_").title().replace("_", "") + "Exception"
    kind: type[Exception] = getattr(gentl, class_name, gentl.GenericException)
    return kind(message)
