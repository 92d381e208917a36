"""Writes that survive a power cut, and what happens when the disk is full."""

import errno
import functools
import os
import random
import shutil
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from lookalike.errors import StorageError

_RESERVE_BYTES = 2**20


@contextmanager
def disk_errors() -> Iterator[None]:
    """Report a full or damaged disk as such."""
    try:
        yield
    except (sqlite3.IntegrityError, sqlite3.ProgrammingError):
        raise  # these are faults of the code, not of the disk
    except (OSError, sqlite3.DatabaseError) as error:
        cause = getattr(error, "strerror", None) or error
        if _is_full(error):
            raise StorageError(
                f"The disk has no room for this ({cause}); delete datasets, versions or jobs, or "
                "add space."
            ) from error
        raise StorageError(
            f"The data directory cannot be used ({cause}); check its free space and permissions, "
            "or restore a backup into a new directory with `lookalike restore`."
        ) from error


def _is_full(error: Exception) -> bool:
    full = getattr(error, "errno", None) in (errno.ENOSPC, errno.EDQUOT)
    return full or getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_FULL


@contextmanager
def synced(path: Path) -> Iterator[BinaryIO]:
    """A new file that only its owner may read. It is on the disk when the block ends, or gone."""
    try:
        with open(path, "wb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
    except BaseException:
        path.unlink(missing_ok=True)
        raise


def write_durably(path: Path, content: bytes) -> None:
    """Leave the whole file, or none of it."""
    draft = path.with_name(path.name + ".draft")
    with synced(draft) as file:
        file.write(content)
    draft.replace(path)
    sync_directory(path.parent)


def sync_directory(directory: Path) -> None:
    if os.name == "posix":
        descriptor = os.open(directory, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


class Reserve:
    """A file that holds the room which a deletion needs for its journal."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._whole = False

    def fill(self) -> None:
        """Raises `OSError` on a full disk, and keeps what it could get."""
        if not self._whole:
            with self._path.open("ab") as file:
                file.write(_filler()[file.tell() :])
            self._whole = True

    def release(self) -> None:
        self._whole = False
        self._path.unlink(missing_ok=True)

    def disk_is_full(self) -> bool:
        return shutil.disk_usage(self._path.parent).free < _RESERVE_BYTES


@functools.cache
def _filler() -> bytes:
    """Zeros would take no room on a file system that compresses."""
    return random.Random(0).randbytes(_RESERVE_BYTES)
