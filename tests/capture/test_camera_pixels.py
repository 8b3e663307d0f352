import re

import numpy as np
import pytest
from harvesters.util import pfnc

from woodencube.capture.camera.link import Frame
from woodencube.capture.camera.pixels import FORMATS, choose_format, to_rgb
from woodencube.capture.devices import CameraError

ROWS, COLUMNS = np.mgrid[:12, :16]
RAMPS = np.dstack([150 + 4 * COLUMNS, 60 + 6 * ROWS, 10 + 2 * (ROWS + COLUMNS)])
"""Interpolation gives a ramp back exactly, so a swapped colour or a shift of half a pixel shows."""


def encode(name):
    """RAMPS as GenICam lays it out, with noise in the bits below the top eight, and what should come back."""
    if name.startswith(("RGB", "BGR")):
        pixels = RAMPS if name.startswith("RGB") else RAMPS[..., ::-1]
        return np.dstack([pixels, ROWS] if "a8" in name else [pixels]).astype(np.uint8), RAMPS
    pattern, depth, packed = re.fullmatch(r"(?:Bayer(..)|Mono)(\d+)(Packed)?", name).groups()
    top, expected = RAMPS[..., 0], RAMPS[..., [0, 0, 0]]
    if pattern:
        tile = {"RG": [[0, 1], [1, 2]], "GR": [[1, 0], [2, 1]], "GB": [[1, 2], [0, 1]], "BG": [[2, 1], [1, 0]]}[pattern]
        top, expected = RAMPS[ROWS, COLUMNS, np.array(tile)[ROWS % 2, COLUMNS % 2]], RAMPS
    extra = int(depth) - 8
    low = np.random.default_rng(0).integers(0, 1 << extra, top.shape)
    if packed:
        return np.dstack([top[:, ::2], low[:, ::2] | low[:, 1::2] << 4, top[:, 1::2]]).astype(np.uint8), expected
    return (top << extra | low).astype("<u2" if extra else np.uint8), expected


@pytest.mark.parametrize("name", FORMATS)
@pytest.mark.parametrize("padding", [0, 3])
def test_every_format_gives_the_picture_back(name, padding):
    pixels, expected = encode(name)
    data = b"".join(row.tobytes() + b"\xff" * padding for row in pixels)
    code = pfnc.dict_by_names[name.replace("8Packed", "8")]
    image = to_rgb(Frame(data + b"chunk", 1, 16, 12, code, padding))
    assert (image.dtype, image.shape, image.flags.writeable) == (np.uint8, (12, 16, 3), True)
    assert np.array_equal(image[1:-1, 1:-1], expected[1:-1, 1:-1])
    assert to_rgb(Frame(data[:-1], 1, 16, 12, code, padding)) is None


def test_an_unknown_format_is_an_error_and_not_a_wrong_picture():
    with pytest.raises(CameraError, match="0x02100032"):
        to_rgb(Frame(bytes(32), 1, 4, 4, pfnc.dict_by_names["YUV422_8"]))
    with pytest.raises(CameraError, match="It offers YUV422_8"):
        choose_format(["YUV422_8"], None)
