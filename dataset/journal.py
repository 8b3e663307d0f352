"""Changing several files of a dataset as one.

A transaction holds its files in memory. To commit, it writes each beside its target under a hidden name, then the
journal that lists them, and then renames them. Before the journal is there nothing has changed, and once it is there
whoever next opens the dataset does the renaming, which needs no room on the disk.

Other tools save label files without the lock. What they save during a transaction is never overwritten: before the
journal is there the transaction is refused, and after that their file is passed over.
"""

import io
import os
import shutil
import threading
import zlib
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Annotated, TypeVar

from filelock import FileLock
from pydantic import AfterValidator

from woodencube.dataset.files import MANY_FILES, flushes_together, naming_faults
from woodencube.dataset.versioned import Versioned
from woodencube.geometry.errors import WoodenCubeError

Content = bytes | Path | None
"""What a file is to hold, a file to copy, or None to remove it."""
T = TypeVar("T", bound=Versioned)

JOURNAL = "meta/.transaction.json"
_THREADS = 16  # that rename many files; they mostly wait for the disk


def _below_the_root(name: str) -> str:
    if name.startswith(("/", "\\")) or ".." in name.replace("\\", "/").split("/") or os.path.splitdrive(name)[0]:
        raise ValueError(f"{name} is not in the dataset")
    return name


_Name = Annotated[str, AfterValidator(_below_the_root)]


class Journal(Versioned):
    """``meta/.transaction.json``. ``before`` has checksums of the label files as the transaction first read them.

    A file that was not there has None.
    """

    request: str = ""
    written: list[_Name]
    removed: list[_Name]
    before: dict[_Name, int | None]


class _Shared(threading.local):
    """What one thread's users of one folder share."""

    staged: dict[str, Content] | None = None
    before: dict[str, int | None]
    finished = ""


@cache
def _shared(folder: Path) -> tuple[AbstractContextManager[object], FileLock, _Shared]:
    """Threads queue at the first lock. At the second they would sleep between their tries."""
    return threading.RLock(), FileLock(folder / "meta" / ".lock"), _Shared()


class Files:
    """A dataset's files by their names below its root, as the open transaction has them."""

    def __init__(self, root: Path) -> None:
        self.root, self._prefix = root, f"{root}{os.sep}"
        self._turn, self._lock, self._state = _shared(root.resolve())

    @property
    def changing(self) -> bool:
        """Whether this thread has a transaction open."""
        return self._state.staged is not None

    @property
    def finished_request(self) -> str:
        """What the interrupted transaction had been asked for, if the open one began by finishing one."""
        return self._state.finished

    def read(self, name: str) -> bytes | None:
        if (staged := self._state.staged) and name in staged:
            return content.read_bytes() if isinstance(content := staged[name], Path) else content
        content = self._stored(name)
        if staged is not None and name.startswith("labelTxt/"):
            self._state.before.setdefault(name, None if content is None else zlib.crc32(content))
        return content

    def _stored(self, name: str) -> bytes | None:
        try:
            with open(self._prefix + name, "rb", buffering=0) as file:  # noqa: PTH123, a Path takes longer than the file
                return file.read()
        except (FileNotFoundError, NotADirectoryError):
            return None

    def _saved_since(self, name: str, journal: Journal) -> bool:
        """Whether a label file holds something other than what the transaction read."""
        content = self._stored(name) if name in journal.before else None
        return content is not None and zlib.crc32(content) != journal.before[name]

    def load(self, kind: type[T], name: str) -> T | None:
        content = self.read(name)
        return None if content is None else kind.loads(content, self._prefix + name)

    def write(self, name: str, content: Content | Versioned) -> None:
        assert self._state.staged is not None, "files are written in a transaction"
        self._state.staged[name] = content.dumps() if isinstance(content, Versioned) else content

    def is_staged(self, name: str) -> bool:
        return name in (self._state.staged or ())

    def exists(self, name: str) -> bool:
        if self.is_staged(name):
            return (self._state.staged or {})[name] is not None
        return os.path.exists(self._prefix + name)  # noqa: PTH110

    @contextmanager
    def transaction(self, request: str = "") -> Iterator[None]:
        """One that is opened inside another is part of that."""
        if self.changing:
            yield
            return
        with self._turn, self._lock:
            self._state.finished = self._finish()
            with self.draft() as staged:
                yield
                self._commit(staged, request)

    @contextmanager
    def draft(self) -> Iterator[dict[str, Content]]:
        """What is written in here is forgotten at the end."""
        self._state.staged, self._state.before = {}, {}
        try:
            yield self._state.staged
        finally:
            self._state.staged, self._state.before = None, {}

    def _commit(self, staged: dict[str, Content], request: str) -> None:
        written = [name for name, content in staged.items() if content is not None]
        before = {name: checksum for name, checksum in self._state.before.items() if name in staged}
        flush_all = flushes_together(len(written))
        journal = Journal(request=request, written=written, removed=sorted(staged.keys() - written), before=before)
        try:
            for folder in {name.rpartition("/")[0] for name in written}:
                (self.root / folder).mkdir(parents=True, exist_ok=True)
            for name in written:
                self._stage(name, staged[name], flush=not flush_all)
            if flush_all:
                os.sync()
            if saved := next((name for name in before if self._saved_since(name, journal)), None):
                raise WoodenCubeError(
                    f"Another program saved {self._prefix}{saved} during this change, which was therefore not made. "
                    "Try again."
                )
            if len(staged) > 1:
                journal.save(self.root / JOURNAL)
        except (OSError, KeyboardInterrupt, WoodenCubeError):
            if not (self.root / JOURNAL).exists():
                for name in written:
                    with suppress(OSError):
                        Path(self._hidden(name)).unlink()
            raise
        self._carry_out(journal)

    def _stage(self, name: str, content: Content, *, flush: bool) -> None:
        assert content is not None
        with naming_faults(self._prefix + name), open(self._hidden(name), "wb", io.DEFAULT_BUFFER_SIZE) as file:  # noqa: PTH123
            if isinstance(content, Path):
                with content.open("rb") as source:
                    shutil.copyfileobj(source, file)
            else:
                file.write(content)
            if flush:
                file.flush()
                os.fsync(file.fileno())

    def _finish(self) -> str:
        """Carry out an interrupted transaction. Returns its request."""
        if not (journal := self.load(Journal, JOURNAL)):
            return ""
        journal.written = [name for name in journal.written if Path(self._hidden(name)).exists()]
        self._carry_out(journal)
        return journal.request

    def _carry_out(self, journal: Journal) -> None:
        def rename(name: str) -> None:
            if self._saved_since(name, journal):
                Path(self._hidden(name)).unlink()
            else:
                os.replace(self._hidden(name), self._prefix + name)  # noqa: PTH105

        for name in journal.removed:
            if not self._saved_since(name, journal):
                (self.root / name).unlink(missing_ok=True)
        _each(rename, journal.written)
        (self.root / JOURNAL).unlink(missing_ok=True)

    def _hidden(self, name: str) -> str:
        folder, slash, file = name.rpartition("/")
        return f"{self._prefix}{folder}{slash}.{file}.new"

    @contextmanager
    def reading(self) -> Iterator[None]:
        """No transaction is half done, or begins, while this is held."""
        if self.changing:
            yield
        elif os.access(self.root / "meta", os.W_OK):
            with self._turn, self._lock:
                self._finish()
                yield
        elif self.exists(JOURNAL):
            raise WoodenCubeError(f"A change to {self.root} was interrupted. Make it writable, so that it can end.")
        else:
            yield


def _each(work: Callable[[str], None], names: Sequence[str]) -> None:
    def share(start: int, step: int) -> None:
        for name in names[start::step]:
            work(name)

    if len(names) < MANY_FILES:
        return share(0, 1)
    with ThreadPoolExecutor(_THREADS) as pool:
        for done in [pool.submit(share, start, _THREADS) for start in range(_THREADS)]:
            done.result()
    return None
