"""GenICam's pixel formats, and how each becomes 8-bit RGB."""

from dataclasses import dataclass

import cv2
import numpy as np

from woodencube.capture.camera.link import Frame
from woodencube.capture.devices import CameraError
from woodencube.geometry.arrays import Rgb


@dataclass(frozen=True)
class PixelFormat:
    code: int
    """GenICam's number for the format. Its third byte is the bits that a pixel takes up."""
    depth: int
    conversion: int | None

    @property
    def stored_bits(self) -> int:
        return self.code >> 16 & 0xFF


# OpenCV's two-letter Bayer names describe the second row, so its BayerRG is GenICam's BayerBG. The four-letter
# names mean what they say. GenICam numbers the patterns in this order.
_PATTERNS = {
    "GR": cv2.COLOR_BayerGRBG2RGB,
    "RG": cv2.COLOR_BayerRGGB2RGB,
    "GB": cv2.COLOR_BayerGBRG2RGB,
    "BG": cv2.COLOR_BayerBGGR2RGB,
}
_DEPTHS = [  # the name's ending, the depth, the number of BayerGR, the number of Mono
    ("8", 8, 0x01080008, 0x01080001),
    ("10", 10, 0x0110000C, 0x01100003),
    ("10Packed", 10, 0x010C0026, 0x010C0004),
    ("12", 12, 0x01100010, 0x01100005),
    ("12Packed", 12, 0x010C002A, 0x010C0006),
    ("16", 16, 0x0110002E, 0x01100007),
]

FORMATS = {
    **{
        f"Bayer{pattern}{ending}": PixelFormat(first + offset, depth, conversion)
        for ending, depth, first, _ in _DEPTHS
        for offset, (pattern, conversion) in enumerate(_PATTERNS.items())
    },
    **dict.fromkeys(["RGB8", "RGB8Packed"], PixelFormat(0x02180014, 8, None)),
    **dict.fromkeys(["BGR8", "BGR8Packed"], PixelFormat(0x02180015, 8, cv2.COLOR_BGR2RGB)),
    "RGBa8": PixelFormat(0x02200016, 8, cv2.COLOR_RGBA2RGB),
    "BGRa8": PixelFormat(0x02200017, 8, cv2.COLOR_BGRA2RGB),
    **{f"Mono{ending}": PixelFormat(code, depth, cv2.COLOR_GRAY2RGB) for ending, depth, _, code in _DEPTHS},
}
"""By name, the most preferred first. YUV 4:2:2 is left out: it is twice the size of Bayer, and smears colour."""

_BY_CODE = {each.code: each for each in FORMATS.values()}


def choose_format(offered: list[str], wanted: str | None) -> str:
    usable = [name for name in FORMATS if name in offered]
    if not usable:
        raise CameraError(f"None of the camera's pixel formats can be read. It offers {', '.join(offered)}.")
    if wanted is not None and wanted not in usable:
        raise CameraError(f'pixel_format "{wanted}" cannot be used with this camera. Choose from {", ".join(usable)}.')
    return wanted or usable[0]


def to_rgb(frame: Frame) -> Rgb | None:
    """The frame's picture, or None if some of it is missing. Deeper formats keep their top eight bits."""
    if not (frame.data and frame.width and frame.height):
        return None
    layout = _BY_CODE.get(frame.pixel_format)
    if layout is None:
        raise CameraError(f"The camera sent pixel format {frame.pixel_format:#010x}, which cannot be read.")
    row_bytes = frame.width * layout.stored_bits // 8
    stride = row_bytes + frame.row_padding
    if len(frame.data) < stride * frame.height:
        return None
    rows = np.frombuffer(frame.data, np.uint8, stride * frame.height).reshape(-1, stride)[:, :row_bytes]
    if layout.stored_bits == 12:  # two pixels in three bytes, of which the middle one holds their low bits
        rows = rows.reshape(frame.height, -1, 3)[..., ::2]
    elif layout.stored_bits == 16:
        rows = (rows.view("<u2") >> (layout.depth - 8)).astype(np.uint8)
    pixels = rows.reshape(frame.height, frame.width, -1)
    return pixels.copy() if layout.conversion is None else np.asarray(cv2.cvtColor(pixels, layout.conversion), np.uint8)
