"""Reading text, and writing files so that a crash leaves the old one or the new one."""

import hashlib
import io
import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from woodencube.geometry.errors import WoodenCubeError


def read_text(path: Path) -> str:
    """The text of a UTF-8 file, with or without a byte-order mark."""
    return decoded(path.read_bytes(), path)


def decoded(content: bytes, path: Path | str) -> str:
    """The same from a file's bytes. Every line ending becomes a line feed."""
    try:
        return io.TextIOWrapper(io.BytesIO(content), "utf-8-sig").read()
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
    partial = path.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        with naming_faults(path):
            with partial.open("wb") as file:
                yield file
                file.flush()
                os.fsync(file.fileno())
            partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def write_atomic(path: Path, content: str | bytes) -> None:
    with replacing(path) as file:
        file.write(content.encode() if isinstance(content, str) else content)


def write_new(path: Path, content: str | bytes) -> None:
    """Write a file, unless an interrupted run has. One with other content is never replaced."""
    if not path.exists():
        write_atomic(path, content)
    elif not holds(path, content):
        raise WoodenCubeError(f"{path} is there with other content; delete it, or choose another --out.")


def holds(path: Path, content: str | bytes) -> bool:
    return path.read_bytes() == (content.encode() if isinstance(content, str) else content)


def copy_atomic(source: Path, target: Path) -> None:
    with source.open("rb") as original, replacing(target) as file:
        shutil.copyfileobj(original, file)


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def file_stamp(path: Path) -> str:
    """Changes whenever a file is written, and does not read it."""
    status = path.stat()
    return f"{status.st_mtime_ns:x}-{status.st_size:x}"


def text_digest(text: str) -> str:
    return hashlib.sha256(os.fsencode(text)).hexdigest()
