"""Photographs that were taken one after another, by the times in their EXIF data or in their names."""

import re
import warnings
from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
from PIL.ExifTags import Base

from woodencube.dataset.images import exif_of
from woodencube.dataset.related.copies import original_stem
from woodencube.geometry.arrays import Floats

BURST_GAP_S = 15
"""Time enough to step aside or swap a part, but hardly to set up another place."""
_MOST_SHARE = 0.8  # of a dataset in one burst. A longer one would leave too little for the default val and test
_STRETCHES = 10  # that a longer burst is cut into, so that val and test can each take one

_DATE_AND_TIME = re.compile(
    r"(?<!\d)((?:19|20)\d\d)[-_.:]?(\d\d)[-_.:]?(\d\d)(?:[-_ T]{0,2}|[-_ ]at[-_ ])(\d\d)[-_.:h]?(\d\d)[-_.:m]?(\d\d)"
)
# Seconds to nanoseconds since 1970, from 2011 to 2036. Android's serial numbers start at 1000000000 and are no times.
_UNIX_TIME = re.compile(r"(?<!\d)((?:1[3-9]|20)\d{8})(?:\d{3}){0,3}(?!\d)")


def shot_times_s(images: Mapping[str, Path | None]) -> dict[str, float]:
    """By stem, for the images that say when they were taken. A file's own date is that of a copy, and is not used."""
    with warnings.catch_warnings(action="ignore"):  # of damaged EXIF data
        times = {
            stem: (_time_in_s(str(exif_of(path).get(Base.DateTimeOriginal, ""))) if path else None)
            or _time_in_s(original_stem(stem))
            for stem, path in images.items()
        }
    return {stem: time_s for stem, time_s in times.items() if time_s}


def find_bursts(times_s: Mapping[str, float], images: int) -> tuple[list[list[str]], bool]:
    """The stems of each burst in a dataset of so many images, and whether one was so long that it had to be cut."""
    stems = sorted(times_s, key=lambda stem: (times_s[stem], stem))
    pauses_s = np.diff([times_s[stem] for stem in stems])
    bursts = np.split(np.arange(len(stems)), np.flatnonzero(pauses_s > BURST_GAP_S) + 1)
    longest = max(bursts, key=len)
    if cut := len(longest) > max(_MOST_SHARE * images, 1):
        bursts = [each for each in bursts if each is not longest] + np.split(longest, _cuts(pauses_s[longest[:-1]]))
    return [[stems[index] for index in burst] for burst in bursts if len(burst) > 1], cut


def _cuts(pauses_s: Floats) -> list[int]:
    """Near the end of each equal stretch, the shot that follows the longest pause."""
    shots = np.arange(1, len(pauses_s) + 1)
    length, cuts = (len(pauses_s) + 1) / _STRETCHES, set()
    for number in range(1, _STRETCHES):
        distances = np.abs(shots - number * length)
        if len(near := np.flatnonzero(distances <= length / 2)):
            cuts.add(int(shots[near[np.lexsort((distances[near], -pauses_s[near]))[0]]]))
    return sorted(cuts)


def _time_in_s(text: str) -> float | None:
    for found in _DATE_AND_TIME.finditer(text):
        with suppress(ValueError):
            return datetime.strptime("".join(found.groups()), "%Y%m%d%H%M%S").replace(tzinfo=UTC).timestamp()
    return float(unix[1]) if (unix := _UNIX_TIME.search(text)) else None
