"""The look that all charts share."""

import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

import matplotlib
from matplotlib.figure import Figure


@contextmanager
def chart(width: float, height: float) -> Iterator[Figure]:
    """A figure, to be drawn and saved inside the block. Names stay text: a ``$`` starts no formula."""
    with matplotlib.rc_context(), warnings.catch_warnings():
        matplotlib.rcParams["text.parse_math"] = False
        matplotlib.rcParams["svg.fonttype"] = "none"  # the browser draws the text, in any script
        matplotlib.rcParams["svg.hashsalt"] = "woodencube"  # or the ids differ from run to run
        matplotlib.rcParams["axes.spines.top"] = matplotlib.rcParams["axes.spines.right"] = False
        warnings.filterwarnings("ignore", "Glyph .* missing from font")
        yield Figure(figsize=(width, height), layout="constrained")


def svg_of(figure: Figure) -> bytes:
    buffer = io.BytesIO()
    figure.savefig(buffer, format="svg", metadata={"Date": None, "Creator": None})
    return buffer.getvalue()


def shortened(name: str) -> str:
    """A name fit for an axis or a legend."""
    text = "".join(each if each.isprintable() else "?" for each in name)
    return text if len(text) <= 28 else f"{text[:27]}…"
