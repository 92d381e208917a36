"""A dataset's rows on disk: the first upload, then a log of changed rows, in pieces."""

import sqlite3
from collections.abc import Iterator
from contextlib import ExitStack

import polars as pl

from lookalike.store import segments
from lookalike.store.database import Database

FIRST_UPLOAD = -1  # where its piece starts; the log proper starts at 0

_MAX_INLINE = 64  # pieces in the catalogue, per dataset
_MAX_MERGED_ROWS = 65_536  # compaction never rewrites more than this from files


def read(database: Database, dataset: int, start: int, stop: int) -> list[pl.DataFrame]:
    """The log's rows from `start`, where a piece starts, up to `stop`; a frame per piece."""
    with ExitStack() as stack:
        with database.reading() as connection:
            span = "WHERE dataset = ? AND start >= ? AND start < ? ORDER BY start"
            pieces = database.query(f"{segments.ALL} {span}", dataset, start, stop)
            opened = (segments.source(connection, database.files, piece) for piece in pieces)
            sources = [source and stack.enter_context(source) for source in opened]
        frames = [segments.decode(database, *pair) for pair in zip(pieces, sources, strict=True)]
    if pieces and pieces[-1]["stop"] > stop:
        frames[-1] = frames[-1].head(stop - pieces[-1]["start"])
    return frames


def about_append(name: str, start: int) -> str:
    return f"rows appended to dataset {name!r}, from number {start} of its log"


def compact(database: Database, dataset: int, name: str) -> None:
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
        _merge(database, dataset, name, run)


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


def _merge(database: Database, dataset: int, name: str, run: list[sqlite3.Row]) -> None:
    start, stop = run[-1]["start"], run[0]["stop"]
    rows = pl.concat(read(database, dataset, start, stop), rechunk=True)
    about = about_append(name, start)
    with segments.new(database, rows, about) as piece, database.transaction() as connection:
        connection.execute(
            "DELETE FROM pieces WHERE dataset = ? AND start >= ? AND start < ?",
            (dataset, start, stop),
        )
        piece.record(connection, dataset, start, stop)


def collect(connection: sqlite3.Connection) -> None:
    """Drop what nothing holds of the datasets that were replaced or deleted."""
    connection.execute(
        """DELETE FROM pieces
        WHERE dataset IN (SELECT id FROM datasets WHERE name IS NULL) AND NOT EXISTS (
            SELECT 1 FROM held_revisions AS held
            WHERE held.dataset = pieces.dataset AND held.logged > pieces.start
        )"""
    )
    connection.execute("DELETE FROM datasets WHERE id NOT IN (SELECT dataset FROM pieces)")
