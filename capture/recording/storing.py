"""Storing frames in the background, so that a crash at any moment leaves every image with its own pose.

A frame is written to ``.incoming/``, then entered in its scene file, then moved to ``images/``.
The entry is what counts: after a crash, a waiting image that has one is moved, and any other is dropped.
"""

import os
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from woodencube.capture.recording.quality import blur_px, clipped_share
from woodencube.capture.recording.sweep import Sweep
from woodencube.dataset.images import write_image
from woodencube.dataset.scenes.recorded import Frame, SceneRecord, read_scenes
from woodencube.geometry.arrays import Rgb
from woodencube.geometry.errors import WoodenCubeError

_THREADS, _MOST_WAITING = 3, 12


class FrameStore:
    """The writer of one dataset's ``images/`` and ``scenes/``. Open it with :func:`open_store`."""

    def __init__(self, root: Path, sweep: Sweep, pool: ThreadPoolExecutor) -> None:
        self.root, self._sweep, self._pool = root, sweep, pool
        self.scenes = read_scenes(root / "scenes")
        self.added: list[Frame] = []
        self._incoming = root / ".incoming"
        self._waiting: deque[Future[None]] = deque()
        self._entering = threading.Lock()

    def recover(self) -> None:
        """Finish or drop what a killed command left half done."""
        (self.root / "images").mkdir(exist_ok=True)
        entered = {frame.image for scene in self.scenes.values() for frame in scene.frames}
        for path in self._incoming.glob("*"):
            if path.name in entered:
                path.replace(self.root / "images" / path.name)
            else:
                path.unlink()

    def add(
        self, name: str, blank: SceneRecord, frame: Frame, image: Rgb, also: Callable[[], None] | None = None
    ) -> None:
        """Queue a frame of a scene, which starts as ``blank``. Raises the fault of any earlier frame."""
        self.wait(_MOST_WAITING)
        self._waiting.append(self._pool.submit(self._store, name, blank, frame, image, also))

    def wait(self, most: int = 0) -> None:
        """Return once no more than ``most`` frames are still to be stored."""
        while self._waiting and (len(self._waiting) > most or self._waiting[0].done()):
            try:
                self._waiting.popleft().result()
            except OSError as error:
                raise WoodenCubeError(
                    f"Cannot store a frame in {self.root}: {error.strerror}. Mend that, and run again to resume."
                ) from error

    def finish(self, name: str) -> None:
        """Mark a scene as one that gets no more frames."""
        self.wait()
        scene = self.scenes[name]
        assert scene.recording
        self._save(name, scene.model_copy(update={"recording": scene.recording.model_copy(update={"finished": True})}))

    def _store(self, name: str, blank: SceneRecord, frame: Frame, image: Rgb, also: Callable[[], None] | None) -> None:
        frame.blur_px, frame.clipped_share = round(blur_px(image), 2), round(clipped_share(image), 4)
        frame.flags = ()
        if frame.blur_px > self._sweep.max_blur_px:
            frame.flags += ("blurred",)
        if frame.clipped_share > self._sweep.max_clipped_share:
            frame.flags += ("clipped",)
        write_image(self._incoming / frame.image, image)
        if also:
            also()
        with self._entering:
            scene = self.scenes.get(name, blank)
            frames = sorted([*scene.frames, frame], key=lambda each: each.image)
            self._save(name, scene.model_copy(update={"frames": frames}))
            (self._incoming / frame.image).replace(self.root / "images" / frame.image)
            self.added.append(frame)

    def _save(self, name: str, scene: SceneRecord) -> None:
        scene.save(self.root / "scenes" / f"{name}.json")
        self.scenes[name] = scene


@contextmanager
def open_store(root: Path, sweep: Sweep) -> Iterator[FrameStore]:
    """One command at a time records into a dataset. Frames that were taken are stored, however it ends."""
    lock = FileLock(root / ".recording.lock")
    try:
        lock.acquire(blocking=False)
    except Timeout:
        raise WoodenCubeError(f"Another command is recording into {root}; let it end first.") from None
    try:
        with ThreadPoolExecutor(_THREADS, initializer=_give_way) as pool:
            store = FrameStore(root, sweep, pool)
            store.recover()
            yield store
            store.wait()
    finally:
        lock.release()


def _give_way() -> None:
    """Compressing must not hold up the next frame. Only on Linux is niceness a thread's own."""
    if sys.platform == "linux":
        os.nice(5)
