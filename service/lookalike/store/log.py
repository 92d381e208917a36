"""A dataset's rows on disk: the first upload, then a log of changed rows, in pieces."""

import io
import sqlite3
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import BinaryIO

import polars as pl

from lookalike import tables
from lookalike.errors import StorageError
from lookalike.store.database import Database, disk_errors

FIRST_UPLOAD = -1  # where its piece starts; the log proper starts at 0

_SMALL_BYTES = 256 * 1024  # a piece up to this size waits in the catalogue
_MAX_INLINE = 64  # pieces in the catalogue, per dataset
_MAX_MERGED_ROWS = 65_536  # rows; compaction never rewrites more than this from files
_REMEDY = "upload the dataset again with replace=true and refit"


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
def new_segment(
    database: Database, rows: pl.DataFrame, may_inline: bool = False
) -> Iterator[Segment]:
    """Record the piece inside this block. With `may_inline`, a few rows make no file."""
    if may_inline and rows.estimated_size() <= _SMALL_BYTES:
        content = tables.write(rows, tables.ARROW)
        yield Segment(zlib.crc32(content), None, content)
    else:
        # Measured values barely compress, and LZ4 reads several times faster than Zstandard.
        rows.write_parquet(out := io.BytesIO(), compression="lz4", statistics=False)
        content = out.getvalue()
        with database.new_file(content, ".parquet") as name:
            yield Segment(zlib.crc32(content), name, None)


def read(database: Database, dataset: int, start: int, stop: int) -> list[pl.DataFrame]:
    """The log's rows from `start`, where a piece starts, up to `stop`; a frame per piece."""
    with ExitStack() as stack:
        with database.reading():
            pieces = database.query(
                "SELECT * FROM pieces WHERE dataset = ? AND start >= ? AND start < ? "
                "ORDER BY start",
                dataset,
                start,
                stop,
            )
            # Open files outlive a compaction that removes them.
            sources = [stack.enter_context(_open(database, piece)) for piece in pieces]
        frames = [_decode(*pair) for pair in zip(pieces, sources, strict=True)]
    if pieces and pieces[-1]["stop"] > stop:
        frames[-1] = frames[-1].head(stop - pieces[-1]["start"])
    return frames


def read_file(database: Database, piece: sqlite3.Row, remedy: str) -> pl.DataFrame:
    """A piece that is no part of a log. `remedy` says how to make its rows anew."""
    with disk_errors(), _open(database, piece, remedy) as source:
        return _decode(piece, source, remedy)


def compact(database: Database, dataset: int) -> None:
    """Once enough pieces wait in the catalogue, move them to one file.

    Files before them that are no larger join in, so that n small appends leave about log n files.
    """
    waiting, start = database.query(
        "SELECT count(*), min(start) FROM pieces WHERE dataset = ? AND file IS NULL", dataset
    )[0]
    if waiting < _MAX_INLINE:
        return
    pieces = database.query(
        "SELECT start, stop, file FROM pieces WHERE dataset = ? AND start >= 0 ORDER BY start DESC",
        dataset,
    )
    for run in _runs(pieces, start):
        _join(database, dataset, run)


def _runs(pieces: list[sqlite3.Row], oldest_waiting: int) -> Iterator[list[sqlite3.Row]]:
    """Group pieces, newest first, into the runs that are to become one file each."""
    run: list[sqlite3.Row] = []
    for piece in pieces:
        joined = run[0]["stop"] - run[-1]["start"] if run else 0
        size = piece["stop"] - piece["start"]
        if piece["file"] is None or size <= min(joined, _MAX_MERGED_ROWS - joined):
            run.append(piece)
            continue
        if run:
            yield run
        if piece["start"] < oldest_waiting:
            return
        run = []
    if run:
        yield run


def _join(database: Database, dataset: int, run: list[sqlite3.Row]) -> None:
    start, stop = run[-1]["start"], run[0]["stop"]
    rows = pl.concat(read(database, dataset, start, stop), rechunk=True)
    with new_segment(database, rows) as piece, database.transaction() as connection:
        connection.execute(
            "DELETE FROM pieces WHERE dataset = ? AND start >= ? AND start < ?",
            (dataset, start, stop),
        )
        piece.record(connection, dataset, start, stop)
    database.remove_files([old["file"] for old in run if old["file"]])


def collect(database: Database) -> None:
    """Free what nothing holds of the datasets that were replaced or deleted."""
    with database.transaction() as connection:
        freed = connection.execute(
            """DELETE FROM pieces
            WHERE dataset IN (SELECT id FROM datasets WHERE name IS NULL) AND NOT EXISTS (
                SELECT 1 FROM held_revisions AS held
                WHERE held.dataset = pieces.dataset AND held.logged > pieces.start
            ) RETURNING file"""
        ).fetchall()
        connection.execute("DELETE FROM datasets WHERE id NOT IN (SELECT dataset FROM pieces)")
    database.remove_files([piece["file"] for piece in freed if piece["file"]])
    database.shrink()


def _open(database: Database, piece: sqlite3.Row, remedy: str = _REMEDY) -> BinaryIO:
    if piece["file"] is None:
        return io.BytesIO(piece["content"])
    try:
        return (database.files / str(piece["file"])).open("rb")
    except FileNotFoundError:
        raise _damaged(piece, "missing", remedy) from None


def _decode(piece: sqlite3.Row, source: BinaryIO, remedy: str = _REMEDY) -> pl.DataFrame:
    content = source.read()
    if zlib.crc32(content) != piece["checksum"]:
        raise _damaged(piece, "damaged", remedy)
    return pl.read_parquet(content) if piece["file"] else pl.read_ipc_stream(content)


def _damaged(piece: sqlite3.Row, how: str, remedy: str) -> StorageError:
    return StorageError(
        f"The stored rows in {piece['file'] or 'the catalogue'} are {how}; restore the data "
        f"directory from a backup, or {remedy}."
    )
