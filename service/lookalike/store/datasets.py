"""Datasets by name: created, appended to and deleted, each write whole or not at all."""

import sqlite3
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import astuple, dataclass
from datetime import UTC, datetime
from typing import Any, Self

import polars as pl

from lookalike import tables
from lookalike.errors import ConflictError, NotFoundError, StorageError
from lookalike.runtime import memory
from lookalike.runtime.cache import Cache
from lookalike.specs.joins import Join
from lookalike.specs.names import check_name
from lookalike.specs.replies import Appended, CorrectedDataset, DatasetInfo
from lookalike.store import log, segments
from lookalike.store.database import Database, housekeeping
from lookalike.store.locks import NamedLocks
from lookalike.tables import Table

HELD = "the dataset"  # in the memory budget

_BYTES_PER_CELL = 12  # while a table is loaded


@dataclass(frozen=True)
class Revision:
    """A dataset's first upload and the first `logged` rows of its log. Also a key of the cache."""

    dataset: int
    logged: int


@dataclass(frozen=True)
class Inputs:
    """What a version or a job works on: a revision of its dataset, and of each that it joins."""

    revision: Revision
    joined: Mapping[str, Revision]

    @classmethod
    def of_version(cls, database: Database, row: sqlite3.Row) -> Self:
        joins = database.query("SELECT * FROM joins WHERE version = ?", row["id"])
        return cls(_revision(row), {join["name"]: _revision(join) for join in joins})

    def record_joins(
        self, connection: sqlite3.Connection, version: int | None = None, job: str | None = None
    ) -> None:
        rows = [(version, job, name, *astuple(held)) for name, held in self.joined.items()]
        connection.executemany("INSERT INTO joins VALUES (?, ?, ?, ?, ?)", rows)


def _revision(row: sqlite3.Row) -> Revision:
    return Revision(row["dataset"], row["logged"])


@dataclass(frozen=True)
class _Loaded:
    table: Table

    @property
    def nbytes(self) -> int:
        return int(self.table.frame.estimated_size())


class Datasets:
    def __init__(self, database: Database, cache: Cache) -> None:
        self._database = database
        self._cache = cache
        self._locks = NamedLocks()

    def all(self) -> list[DatasetInfo]:
        rows = self._database.query("SELECT info FROM datasets WHERE name NOT NULL ORDER BY name")
        return [DatasetInfo.model_validate_json(row["info"]) for row in rows]

    def head(self, name: str) -> Revision | None:
        """The newest revision, which may have a successor by the time that it is read."""
        rows = self._database.query("SELECT id, logged FROM datasets WHERE name = ?", name)
        return Revision(*rows[0]) if rows else None

    def info(self, name: str) -> DatasetInfo:
        return self._newest(name)[1]

    @contextmanager
    def unchanging(self, name: str) -> Iterator[tuple[Revision, DatasetInfo]]:
        """The newest revision, which stays the newest until the block ends."""
        with self._locks[name]:
            yield self._newest(name)

    @contextmanager
    def inputs(self, name: str, joins: Sequence[Join]) -> Iterator[tuple[Inputs, dict[str, Any]]]:
        """As `unchanging`, with the joined datasets. Also gives the fields that describe them."""
        joined = [join.dataset for join in joins]
        with ExitStack() as stack:
            # In one order everywhere, or two fits that join each other's datasets could deadlock.
            held = {
                one: stack.enter_context(self.unchanging(one)) for one in sorted({name, *joined})
            }
            numbers = {one: held[one][1].revision for one in joined}
            about = {"dataset": name, "revision": held[name][1].revision, "joined": numbers}
            yield Inputs(held[name][0], {one: held[one][0] for one in joined}), about

    def load(self, inputs: Inputs) -> tuple[Table, dict[str, Table]]:
        joined = inputs.joined.items()
        return self.table(inputs.revision), {
            name: self.table(revision, f"dataset {name!r}") for name, revision in joined
        }

    def newest(self, name: str) -> Table:
        with self.unchanging(name) as (revision, _):
            return self.table(revision)

    def table(self, revision: Revision, held_as: str = HELD) -> Table:
        loaded = self._cache.get(revision, lambda: _Loaded(self._load(revision)))
        memory.pin(held_as, loaded)
        return loaded.table

    def create(self, name: str, table: Table, replace: bool = False) -> DatasetInfo:
        with self._locks[check_name(name)]:
            found = self._find(name)
            if found is None:
                return self._insert(name, table, 1)
            old, info = found
            if not replace:
                raise ConflictError(
                    f"Dataset {name!r} exists; append to it, or send replace=true to replace it."
                )
            tables.check_replacement(info.time, info.columns, table)
            if self._holds_already(old, info, table):
                return info
            return self._insert(name, table, info.revision + 1)

    def append(
        self,
        name: str,
        read: Callable[[Table], Table],
        overwrite: bool = False,
        add_columns: bool = False,
    ) -> Appended:
        """`read` is given the stored table, to read the new rows by its conventions."""
        with self.unchanging(name) as (old, info):
            stored = self.table(old)
            merged = tables.merge(stored, read(stored), overwrite, add_columns)
            if merged.table.frame.width > stored.frame.width:  # a log's rows all have one width
                info = self._insert(name, merged.table, info.revision + 1)
            elif merged.delta.height:
                info = _describe(name, merged.table, info.revision + 1)
                new = self._extend(old, merged.delta, info)
                self._cache.discard(old)
                self._cache.get(new, lambda: _Loaded(merged.table))
                with housekeeping():
                    log.compact(self._database, new.dataset, name)
        return Appended(
            **dict(info), added=merged.added, changed=merged.changed, unchanged=merged.unchanged
        )

    def correct(self, name: str, change: Callable[[Table], tables.Correction]) -> CorrectedDataset:
        """The new revision is stored whole, so versions on earlier ones keep their own rows."""
        with self.unchanging(name) as (old, info):
            stored = self.table(old)
            memory.reserve("the corrected rows", int(stored.frame.estimated_size()))
            made = change(stored)
            if made.deleted or made.cleared:
                info = self._insert(name, made.table, info.revision + 1)
        return CorrectedDataset(**dict(info), deleted=made.deleted, cleared=made.cleared)

    def delete(self, name: str) -> None:
        with self.unchanging(name), self.releasing() as connection:
            connection.execute("UPDATE datasets SET name = NULL WHERE name = ?", (name,))

    @contextmanager
    def releasing(self, frees: bool = True) -> Iterator[sqlite3.Connection]:
        """A transaction that lets go of revisions. Rows that nothing needs then go with it."""
        with self._database.transaction(frees) as connection:
            yield connection
            log.collect(connection)
        self._unload_unused()

    def _unload_unused(self) -> None:
        used = """SELECT 1 FROM datasets WHERE id = ?1 AND logged = ?2 AND name NOT NULL
            UNION ALL SELECT 1 FROM held_revisions WHERE dataset = ?1 AND logged = ?2 LIMIT 1"""
        for key in self._cache:
            if isinstance(key, Revision) and not self._database.query(used, *astuple(key)):
                self._cache.discard(key)

    def _find(self, name: str) -> tuple[Revision, DatasetInfo] | None:
        for row in self._database.query("SELECT * FROM datasets WHERE name = ?", name):
            return Revision(row["id"], row["logged"]), DatasetInfo.model_validate_json(row["info"])
        return None

    def _newest(self, name: str) -> tuple[Revision, DatasetInfo]:
        if found := self._find(name):
            return found
        raise NotFoundError(f"There is no dataset {name[:200]!r}; upload it first.")

    def _holds_already(self, revision: Revision, info: DatasetInfo, table: Table) -> bool:
        stored = (info.rows, info.time, info.entity, info.columns)
        if stored != (table.frame.height, table.time, table.entity, table.columns):
            return False
        try:
            # From the disk, not the cache: replacing is also how damaged rows are mended.
            return self._load(revision).frame.equals(table.frame)
        except StorageError:
            return False

    def _insert(self, name: str, table: Table, number: int) -> DatasetInfo:
        info, about = _describe(name, table, number), f"revision {number} of dataset {name!r}"
        with (
            segments.new(self._database, table.frame, about) as piece,
            self._database.transaction() as connection,
        ):
            connection.execute("UPDATE datasets SET name = NULL WHERE name = ?", (name,))
            dataset = connection.execute(
                "INSERT INTO datasets (name, logged, info) VALUES (?, 0, ?)",
                (name, info.model_dump_json()),
            ).lastrowid
            assert dataset
            piece.record(connection, dataset, log.FIRST_UPLOAD, 0)
            log.collect(connection)
        self._unload_unused()
        self._cache.get(Revision(dataset, 0), lambda: _Loaded(table))
        return info

    def _extend(self, old: Revision, delta: pl.DataFrame, info: DatasetInfo) -> Revision:
        new = Revision(old.dataset, old.logged + delta.height)
        about = log.about_append(info.name, old.logged)
        with (
            segments.new(self._database, delta, about, may_inline=True) as piece,
            self._database.transaction() as connection,
        ):
            piece.record(connection, old.dataset, old.logged, new.logged)
            connection.execute(
                "UPDATE datasets SET logged = ?, info = ? WHERE id = ?",
                (new.logged, info.model_dump_json(), new.dataset),
            )
        return new

    def _load(self, revision: Revision) -> Table:
        described = self._database.query("SELECT info FROM datasets WHERE id = ?", revision.dataset)
        if not described:
            raise _just_deleted()
        info = DatasetInfo.model_validate_json(described[0]["info"])
        with memory.reserved(
            "loading the dataset", info.rows * len(info.columns) * _BYTES_PER_CELL
        ):
            frames = log.read(self._database, revision.dataset, log.FIRST_UPLOAD, revision.logged)
            if not frames or sum(frame.height for frame in frames[1:]) != revision.logged:
                raise _just_deleted()
            columns = tuple(
                column.model_copy(update={"missing": values.null_count()})
                for column, values in zip(info.columns, frames[0], strict=True)
            )
            first = Table(frames[0], info.time, info.entity, columns, info.notes)
            return tables.apply(first, frames[1:])


def _just_deleted() -> NotFoundError:
    return NotFoundError("That version was deleted a moment ago; ask for another.")


def _describe(name: str, table: Table, revision: int) -> DatasetInfo:
    return DatasetInfo(
        name=name,
        revision=revision,
        rows=table.frame.height,
        time=table.time,
        entity=table.entity,
        period=table.period,
        columns=table.columns,
        notes=table.notes,
        updated_at=datetime.now(UTC),
    )
