"""Decoded images, kept so that no epoch after the first waits for a decoder."""

import shutil
import tempfile
import threading
from collections.abc import Callable, Hashable
from pathlib import Path

import numpy as np

from woodencube.geometry.arrays import Rgb

_SHARE_OF_FREE_DISK = 0.3  # which leaves room for checkpoints, and for a second training


class PixelCache:
    """A file with no name, which goes when the process does. The system keeps what fits in memory, and a crop
    of a large image reads only its own pages.
    """

    def __init__(self, folder: Path, sharers: int = 1) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self._file, self._lock = tempfile.TemporaryFile(dir=folder), threading.Lock()  # noqa: SIM115
        self._room = shutil.disk_usage(folder).free * _SHARE_OF_FREE_DISK / sharers
        self._places: dict[Hashable, list[tuple[int, tuple[int, ...]]]] = {}

    def get(self, key: Hashable, make: Callable[[], list[Rgb]]) -> list[Rgb]:
        with self._lock:
            if key in self._places:
                return [np.memmap(self._file, np.uint8, "r", start, shape) for start, shape in self._places[key]]
        images, places = make(), []
        with self._lock:
            if key not in self._places and self._file.seek(0, 2) + sum(each.nbytes for each in images) <= self._room:
                for image in images:
                    places.append((self._file.tell(), image.shape))
                    self._file.write(image.tobytes())
                self._file.flush()
                self._places[key] = places
        return images

    def close(self) -> None:
        self._file.close()
