"""Datasets by name: created, appended to and deleted, each write whole or not at all."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime

import polars as pl

from lookalike import tables
from lookalike.errors import ConflictError, NotFoundError, StorageError
from lookalike.runtime.cache import Cache
from lookalike.specs.names import check_name
from lookalike.specs.replies import Appended, DatasetInfo
from lookalike.store import log
from lookalike.store.database import Database
from lookalike.store.locks import NamedLocks
from lookalike.tables import Table

_logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Revision:
    """A dataset's first upload and the first `logged` rows of its log. Also a key of the cache."""

    dataset: int
    logged: int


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

    def info(self, name: str) -> DatasetInfo:
        return self._newest(name)[1]

    @contextmanager
    def unchanging(self, name: str) -> Iterator[tuple[Revision, DatasetInfo]]:
        """The newest revision, which stays the newest until the block ends."""
        with self._locks[name]:
            yield self._newest(name)

    def newest(self, name: str) -> Table:
        with self.unchanging(name) as (revision, _):
            return self.table(revision)

    def table(self, revision: Revision) -> Table:
        return self._cache.get(revision, lambda: _Loaded(self._load(revision))).table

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
            if self._holds_already(old, info, table):
                return info
            info = self._insert(name, table, info.revision + 1)
        self._cache.discard(old)
        self.collect()
        return info

    def append(
        self, name: str, read: Callable[[Table], Table], overwrite: bool = False
    ) -> Appended:
        """`read` is given the stored table, to read the new rows by its conventions."""
        with self.unchanging(name) as (old, info):
            stored = self.table(old)
            merged = tables.merge(stored, read(stored), overwrite)
            if merged.delta.height:
                info = _describe(name, merged.table, info.revision + 1)
                new = self._extend(old, merged.delta, info)
                self._cache.discard(old)
                self._cache.get(new, lambda: _Loaded(merged.table))
                with housekeeping():
                    log.compact(self._database, new.dataset)
        return Appended(
            **dict(info), added=merged.added, changed=merged.changed, unchanged=merged.unchanged
        )

    def delete(self, name: str) -> None:
        with self.unchanging(name) as (old, _), self._database.transaction() as connection:
            connection.execute("UPDATE datasets SET name = NULL WHERE name = ?", (name,))
        self._cache.discard(old)
        self.collect()

    def collect(self) -> None:
        """Give back the space of rows that no dataset or version needs any more."""
        with housekeeping():
            log.collect(self._database)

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
        info = _describe(name, table, number)
        with (
            log.new_segment(self._database, table.frame) as piece,
            self._database.transaction() as connection,
        ):
            connection.execute("UPDATE datasets SET name = NULL WHERE name = ?", (name,))
            [(dataset,)] = connection.execute(
                "INSERT INTO datasets (name, logged, info) VALUES (?, 0, ?) RETURNING id",
                (name, info.model_dump_json()),
            )
            piece.record(connection, dataset, log.FIRST_UPLOAD, 0)
        self._cache.get(Revision(dataset, 0), lambda: _Loaded(table))
        return info

    def _extend(self, old: Revision, delta: pl.DataFrame, info: DatasetInfo) -> Revision:
        new = Revision(old.dataset, old.logged + delta.height)
        with (
            log.new_segment(self._database, delta, may_inline=True) as piece,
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
        frames = log.read(self._database, revision.dataset, log.FIRST_UPLOAD, revision.logged)
        if not frames or sum(frame.height for frame in frames[1:]) != revision.logged:
            raise NotFoundError("That version was deleted a moment ago; ask for another.")
        info = DatasetInfo.model_validate_json(described[0]["info"])
        columns = tuple(
            column.model_copy(update={"missing": values.null_count()})
            for column, values in zip(info.columns, frames[0], strict=True)
        )
        first = Table(frames[0], info.time, info.entity, columns, info.notes)
        return tables.apply(first, frames[1:])


def _describe(name: str, table: Table, revision: int) -> DatasetInfo:
    return DatasetInfo(
        name=name,
        revision=revision,
        rows=table.frame.height,
        time=table.time,
        entity=table.entity,
        columns=table.columns,
        notes=table.notes,
        updated_at=datetime.now(UTC),
    )


@contextmanager
def housekeeping() -> Iterator[None]:
    """For work after a commit, whose failure must not make a stored write look lost."""
    try:
        yield
    except StorageError as error:
        _logger.warning("Tidying the store will be tried again after a later write. %s", error)
