"""Rows with their checksum, in a Parquet file or in the catalogue, and whose a bad one is."""

import io
import logging
import sqlite3
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import IO, BinaryIO, cast

import polars as pl

from lookalike import tables
from lookalike.errors import StorageError
from lookalike.runtime import cancellation
from lookalike.store import files
from lookalike.store.database import Database
from lookalike.store.disk import disk_errors, sync_directory, synced

# Every stored segment, with the columns that this module reads. Filter it with WHERE.
ALL = """SELECT * FROM (
    SELECT file, checksum, dataset, start, stop, NULL AS job FROM pieces
    UNION ALL SELECT file, checksum, NULL, NULL, NULL, id FROM jobs WHERE file NOT NULL
)"""

_SMALL_BYTES = 256 * 1024  # a segment up to this size may be kept in the catalogue
_BLOCK_BYTES = 2**20
_MAX_NAMED = 5

_logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Segment:
    """Rows that are ready to be committed."""

    checksum: int
    file: str | None
    content: bytes | None

    def record(self, connection: sqlite3.Connection, dataset: int, start: int, stop: int) -> None:
        connection.execute(
            "INSERT INTO pieces VALUES (?, ?, ?, ?, ?, ?)",
            (dataset, start, stop, self.checksum, self.file, self.content),
        )


@contextmanager
def new(
    database: Database, rows: pl.DataFrame, about: str, may_inline: bool = False
) -> Iterator[Segment]:
    """Record the segment inside this block. `about` tells whoever finds its file what it holds."""
    if may_inline and rows.estimated_size() <= _SMALL_BYTES:
        content = tables.write(rows, tables.ARROW)
        yield Segment(zlib.crc32(content), None, content)
        return
    with database.new_file() as (name, draft):
        with disk_errors():
            with synced(draft) as file:
                checksum = _write(rows, about, file)
            sync_directory(draft.parent)
        yield Segment(checksum, name, None)


class _Sink(io.RawIOBase):
    """Sums what passes through it, and keeps a disk's error, which polars would turn into text."""

    def __init__(self, file: BinaryIO) -> None:
        self._file, self.checksum = file, 0
        self.error: OSError | None = None

    def write(self, content: bytes) -> int:  # type: ignore[override]
        self.checksum = zlib.crc32(content, self.checksum)
        try:
            return self._file.write(content)
        except OSError as error:
            self.error = error
            raise


def _write(rows: pl.DataFrame, about: str, file: BinaryIO) -> int:
    sink = _Sink(file)
    try:
        # Measured values barely compress, and LZ4 reads several times faster than Zstandard.
        rows.write_parquet(
            cast(IO[bytes], sink),
            compression="lz4",
            statistics=False,
            metadata={files.ABOUT: about},
        )
    finally:
        if sink.error:
            raise sink.error
    return sink.checksum


def source(connection: sqlite3.Connection, folder: Path, segment: sqlite3.Row) -> BinaryIO | None:
    """Its bytes, which outlive its deletion; None if its file is missing."""
    if segment["file"]:
        with suppress(FileNotFoundError):
            return files.open_file(folder / segment["file"])
        return None
    statement = "SELECT content FROM pieces WHERE dataset = ? AND start = ?"
    [(content,)] = connection.execute(statement, (segment["dataset"], segment["start"]))
    return io.BytesIO(content)


def is_sound(segment: sqlite3.Row, content: BinaryIO, copy: BinaryIO | None = None) -> bool:
    """Whether it has its checksum. What is read is also written to `copy`."""
    checksum = 0
    for block in iter(partial(content.read, _BLOCK_BYTES), b""):
        cancellation.check()
        checksum = zlib.crc32(block, checksum)
        if copy:
            copy.write(block)
    return bool(checksum == segment["checksum"])


def verify(database: Database, segment: sqlite3.Row, content: BinaryIO | None) -> BinaryIO:
    """Raise if it is missing or damaged, and remember that for the server's health."""
    with disk_errors():
        sound = content is not None and is_sound(segment, content)
    key = segment["file"], segment["checksum"]
    if content and sound:
        database.damaged.discard(key)
        content.seek(0)
        return content
    with database.reading() as connection:
        database.damaged.add(key)
        raise StorageError(damage(connection, segment, "damaged" if content else "missing"))


def decode(database: Database, segment: sqlite3.Row, content: BinaryIO | None) -> pl.DataFrame:
    content = verify(database, segment, content)
    return pl.read_parquet(content) if segment["file"] else pl.read_ipc_stream(content)


def scrub(database: Database) -> None:
    """Check every segment, so that damage shows before somebody needs the rows."""
    with _logged():
        for segment in database.query(ALL):
            with _logged():
                _check(database, segment)


@contextmanager
def _logged() -> Iterator[None]:
    try:
        yield
    except StorageError as error:
        _logger.error("%s", error)


def _check(database: Database, segment: sqlite3.Row) -> None:
    with database.reading() as connection:
        key = "file IS ? AND dataset IS ? AND start IS ?"
        if not database.query(f"{ALL} WHERE {key}", *(segment[at] for at in (0, 2, 3))):
            return  # deleted since it was listed
        content = source(connection, database.files, segment)
    with content or io.BytesIO():
        verify(database, segment, content)


def damage(connection: sqlite3.Connection, segment: sqlite3.Row, how: str) -> str:
    """A sentence that names the dataset, versions or job whose rows these are."""
    if segment["job"]:
        owners, remedy = [f"job {segment['job']}"], "delete the job and start it again"
    else:
        statement = "SELECT name FROM datasets WHERE id = ? AND name NOT NULL"
        named = [f"dataset {row[0]!r}" for row in connection.execute(statement, [segment[2]])]
        versions = _versions(connection, segment["dataset"], segment["start"])
        owners = [*named, *versions] or ["a job that has not ended"]
        remedies = ["upload the dataset again with replace=true"] * len(named)
        remedies += ["delete each version that holds them"] * bool(versions)
        remedy = " and ".join(remedies) or "cancel it"
    more = f" and {len(owners) - _MAX_NAMED} more" if len(owners) > _MAX_NAMED else ""
    return (
        f"The stored rows in {segment['file'] or 'the catalogue'} are {how}. They belong to "
        f"{', '.join(owners[:_MAX_NAMED])}{more}; restore a backup, or {remedy}."
    )


def _versions(connection: sqlite3.Connection, dataset: int, start: int) -> list[str]:
    holds = "dataset = ?1 AND logged > ?2"
    if connection.execute("PRAGMA user_version").fetchone()[0] > 1:  # a backup may be of format 1
        holds += f" OR id IN (SELECT version FROM joins WHERE {holds})"
    rows = connection.execute(f"SELECT number, model FROM versions WHERE {holds}", (dataset, start))
    return [f"version {number} of model {model!r}" for number, model in rows]
