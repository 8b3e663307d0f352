"""Choosing sharp frames of a video that are well spread. It is read twice, and only one frame is held at a time."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path

import av
import cv2
import numpy as np
from av.video.reformatter import VideoReformatter

from woodencube.geometry.arrays import Floats, Rgb
from woodencube.geometry.errors import WoodenCubeError

USUAL_FRAMES = 200
_SHARPNESS_PX, _MOTION_REDUCTION = 640, 4  # the width at which frames are judged, and how much less serves for motion
_GRID = np.dstack(np.meshgrid(np.linspace(0.15, 0.85, 6), np.linspace(0.2, 0.8, 4))).reshape(-1, 2)
_IDLE = 0.05  # of the mean motion: what a frame counts for while the camera rests
_WHOLE = 0.95  # of the frames that a file says it has; editing hides a few
_COPY_AGAIN = "Copy it from the camera again, or film again"


@dataclass
class Survey:
    """Of each frame in order: its sharpness, which is NaN if it is damaged, and how far its picture has moved."""

    sharpness: list[float] = field(default_factory=list)
    motion_px: list[float] = field(default_factory=list)
    damage: str = ""

    def chosen(self, count: int | None, kept: Collection[int] = ()) -> list[int]:
        """The sharpest frame of each of ``count`` equal stretches of the camera's way, and those to be ``kept``."""
        sharpness, motion_px = np.array(self.sharpness), np.array(self.motion_px)
        sound = np.flatnonzero(np.isfinite(sharpness))
        count = min(count or min(USUAL_FRAMES, -(-len(sound) // 2)), len(sound))
        # A quick swing is blurred, so it earns no more frames than the usual pace does.
        mean_px = motion_px[sound].mean() + 1e-9
        way = np.cumsum(np.minimum(motion_px[sound], mean_px) + _IDLE * mean_px)
        ranks = np.arange(count)
        starts = np.searchsorted(way, way[-1] * ranks / count)
        starts = np.minimum(np.maximum.accumulate(starts - ranks), len(sound) - count) + ranks  # none is empty
        stretches = [sound[start:end] for start, end in pairwise([*starts, len(sound)])]
        new = [int(each[sharpness[each].argmax()]) for each in stretches if not np.isin(each, list(kept)).any()]
        places = np.linspace(0, len(new), max(count - len(kept), 0), endpoint=False).astype(int)
        return sorted({*kept, *(new[place] for place in places)})


def survey(path: Path) -> Survey:
    found, reformatter, last = Survey(), VideoReformatter(), None
    damaged_s = list[float]()
    with _opened(path) as stream:
        rate = float(stream.average_rate or 30)
        promised = _seconds(stream) * rate
        for number, frame in enumerate(_decoded(stream)):
            sharpness, motion_px = np.nan, 0.0
            if frame:
                scale = min(_SHARPNESS_PX / max(frame.width, frame.height), 1)
                grey = reformatter.reformat(
                    frame, round(frame.width * scale), round(frame.height * scale), "gray", interpolation="AREA"
                ).to_ndarray()
                small = cv2.resize(grey, None, None, 1 / _MOTION_REDUCTION, 1 / _MOTION_REDUCTION, cv2.INTER_AREA)
                sharpness, motion_px, last = _sharpness(grey), _motion_px(last, small), small
            else:
                damaged_s.append(number / rate)
            found.sharpness.append(sharpness)
            found.motion_px.append(motion_px)
    if not (sound := len(found.sharpness) - len(damaged_s)):
        raise WoodenCubeError(f"{path} is damaged: none of its frames can be read. {_COPY_AGAIN}")
    if damaged_s or sound < _WHOLE * promised:
        first_s, lost = min(damaged_s, default=sound / rate), max(len(damaged_s), round(promised) - sound)
        found.damage = (
            f"{path.name} is damaged or cut short: {lost} of its {sound + lost} frames cannot be read, the first at "
            f"{first_s:.1f} s. The others are used. {_COPY_AGAIN}, if you need the rest"
        )
    return found


def frames_of(path: Path, numbers: Collection[int]) -> Iterator[tuple[int, Rgb]]:
    """As a player shows them: upright, and with square pixels."""
    if not (wanted := set(numbers)):
        return
    with _opened(path) as stream:
        reformatter, aspect = VideoReformatter(), stream.sample_aspect_ratio or 1
        for number, frame in zip(range(max(wanted) + 1), _decoded(stream), strict=False):
            if frame and number in wanted:
                pixels = reformatter.reformat(frame, round(frame.width * aspect), frame.height, "rgb24").to_ndarray()
                yield number, np.ascontiguousarray(np.rot90(pixels, round(frame.rotation / 90)), np.uint8)


@contextmanager
def _opened(path: Path) -> Iterator[av.VideoStream]:
    with path.open("rb") as file:
        try:
            container = av.open(file, "r")
        except (av.FFmpegError, OSError) as error:
            cause = "is damaged, or is no video. A recording or a copy that was cut off looks like this"
            raise WoodenCubeError(f"{path} {cause}. {_COPY_AGAIN}") from error
        with container:
            if not (container.streams.video and container.streams.video[0].codec_context):
                raise WoodenCubeError(f"{path} holds no pictures that can be read. Save it as H.264 or HEVC")
            # A decoder otherwise paints over what is damaged with pieces of earlier frames.
            container.streams.video[0].codec_context.options = {"err_detect": "explode"}
            yield container.streams.video[0]


def _seconds(stream: av.VideoStream) -> float:
    """As the file states it, or 0."""
    assert isinstance(stream.container, av.container.InputContainer)
    if stream.duration and stream.time_base:
        return float(stream.duration * stream.time_base)
    return (stream.container.duration or 0) / av.time_base


def _decoded(stream: av.VideoStream) -> Iterator[av.VideoFrame | None]:
    """None stands for a damaged frame, and for those that are built on it, up to the next key frame."""
    assert isinstance(stream.container, av.container.InputContainer)
    broken, failed = False, set[int | None]()  # a frame whose packet failed may still come out, with no flag
    try:
        for packet in stream.container.demux(stream):
            try:
                frames = stream.decode(packet)
            except av.FFmpegError:
                broken = True
                failed.add(packet.pts)
                yield None
                continue
            for frame in frames:
                spoilt = frame.is_corrupt or (frame.pts is not None and frame.pts in failed)
                broken = spoilt or (broken and not frame.key_frame)
                yield None if broken else frame
    except av.FFmpegError:
        yield None


def _sharpness(grey: np.ndarray) -> float:
    """The power of the gradients in their weakest direction, which motion blur takes away, for the image's contrast."""
    gradients = np.array([each.ravel() for each in cv2.spatialGradient(grey)], np.float32)
    return float(np.linalg.eigvalsh(gradients @ gradients.T)[0] / grey.size / (cv2.meanStdDev(grey)[1].item() ** 2 + 1))


def _motion_px(last: np.ndarray | None, grey: np.ndarray) -> float:
    if last is None or last.shape != grey.shape:
        return 0.0
    before: Floats = (_GRID * grey.shape[::-1]).astype(np.float32)
    after, followed, _ = cv2.calcOpticalFlowPyrLK(last, grey, before, before.copy())
    return float(np.median(np.linalg.norm(after - before, axis=1)[followed.ravel() > 0])) if followed.any() else 0.0
