"""Reading text, and writing files so that a crash leaves the old one or the new one."""

import hashlib
import io
import os
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import BinaryIO

from woodencube.geometry.errors import WoodenCubeError

Content = str | bytes | Path | Iterator[str]
"""What a file is to hold, a file to copy, or a text in pieces, which are made only as they are written."""

MANY_FILES = 64
_FILES_AT_ONCE = 2000
_BLOCK_BYTES = 1 << 16


def read_text(path: Path) -> str:
    """The text of a UTF-8 file, with or without a byte-order mark."""
    return decoded(path.read_bytes(), path)


def decoded(content: bytes, path: Path | str) -> str:
    """The same from a file's bytes. Every line ending becomes a line feed."""
    try:
        return content.decode().removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
    except UnicodeDecodeError as error:
        raise WoodenCubeError(f"{path}: the text is not UTF-8; save it again with that encoding") from error


@contextmanager
def naming_faults(path: Path | str) -> Iterator[None]:
    """A full disk names no file, and other faults name the hidden one that is being written for ``path``."""
    try:
        yield
    except OSError as error:
        if error.errno:
            error.filename, error.filename2 = str(path), None
        raise


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """A file to write, which takes the place of ``path`` once it is whole and on the disk."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(_partial_name())
    try:
        with naming_faults(path):
            with partial.open("wb") as file:
                yield file
                file.flush()
                os.fsync(file.fileno())
            partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def write_atomic(path: Path, content: Content) -> None:
    with replacing(path) as file:
        file.writelines(_blocks(content))


class ManyFiles(AbstractContextManager["ManyFiles"]):
    """As :func:`write_atomic`, but the files take their places in batches, with one wait for the disk."""

    def __init__(self) -> None:
        self._targets, self._folders = dict[str, str](), set[str]()

    def write(self, path: Path | str, content: Content) -> None:
        if (folder := os.path.dirname(path)) not in self._folders:  # noqa: PTH120, a Path takes longer than the file
            Path(folder).mkdir(parents=True, exist_ok=True)
            self._folders.add(folder)
        partial = os.path.join(folder, _partial_name())  # noqa: PTH118
        self._targets[partial] = str(path)
        with naming_faults(path), open(partial, "wb", io.DEFAULT_BUFFER_SIZE) as file:  # noqa: PTH123
            file.writelines(_blocks(content))
        if len(self._targets) >= _FILES_AT_ONCE:
            self._settle()

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        try:
            if not kind:
                self._settle()
        finally:
            for partial in self._targets:
                Path(partial).unlink(missing_ok=True)

    def _settle(self) -> None:
        if together := flushes_together(len(self._targets)):
            os.sync()
        for partial, path in self._targets.items():
            with naming_faults(path):
                if not together:
                    with Path(partial).open("r+b") as file:
                        os.fsync(file.fileno())
                os.replace(partial, path)  # noqa: PTH105
        self._targets.clear()


def flushes_together(files: int) -> bool:
    """Whether flushing the whole disk is quicker than flushing each of so many files."""
    return files >= MANY_FILES and hasattr(os, "sync")


def write_new(path: Path, content: Content, write: Callable[[Path, Content], None] = write_atomic) -> None:
    """Write a file, unless an interrupted run has. One with other content is never replaced."""
    if not path.exists():
        write(path, content)
    elif not holds(path, content):
        raise WoodenCubeError(f"{path} is there with other content; delete it, or choose another --out.")


def holds(path: Path, content: Content) -> bool:
    with path.open("rb") as file:
        return all(file.read(len(block)) == block for block in _blocks(content)) and not file.read(1)


def _blocks(content: Content) -> Iterator[bytes]:
    if isinstance(content, Path):
        with content.open("rb", buffering=0) as file:
            while block := file.read(_BLOCK_BYTES):
                yield block
    elif isinstance(content, bytes):
        yield content
    else:
        yield from map(str.encode, [content] if isinstance(content, str) else content)


def _partial_name() -> str:
    return f".{os.urandom(16).hex()}.partial"


def file_digest(path: Path) -> str:
    digest = hashlib.sha256()
    for block in _blocks(path):  # hashlib.file_digest would clear a large buffer for every file
        digest.update(block)
    return digest.hexdigest()


def file_stamp(path: Path) -> str:
    """Changes whenever a file is written, and does not read it."""
    status = path.stat()
    return f"{status.st_mtime_ns:x}-{status.st_size:x}"


def text_digest(text: str) -> str:
    return hashlib.sha256(os.fsencode(text)).hexdigest()
