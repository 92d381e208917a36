"""Models by name. A version is a spec, revisions and a cutoff; fitting them again restores it."""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import astuple, dataclass
from datetime import UTC, datetime

from lookalike import forecast
from lookalike.errors import InvalidInputError, NotFoundError
from lookalike.runtime import memory
from lookalike.runtime.cache import Cache
from lookalike.search import Backend
from lookalike.specs.models import ModelSpec, RefitRequest
from lookalike.specs.names import check_name
from lookalike.specs.replies import ModelInfo
from lookalike.store.cache_scope import CacheScope
from lookalike.store.database import Database
from lookalike.store.datasets import HELD, Datasets, Inputs
from lookalike.store.locks import NamedLocks
from lookalike.tables import Table

_MAX_INTEGER = 2**63 - 1  # SQLite's
_DELETED_AT_ONCE = 50  # versions, so that a deletion's journal fits on a full disk


@dataclass(frozen=True)
class Version:
    id: int
    inputs: Inputs
    info: ModelInfo


class Models:
    def __init__(
        self, database: Database, datasets: Datasets, backend: Backend, cache: Cache
    ) -> None:
        self._database = database
        self._datasets = datasets
        self._backend = backend
        self._cache = cache
        self._locks = NamedLocks()
        self._scopes: dict[int, CacheScope] = {}  # by version id, for the versions in use
        # Predictions read this without a lock; one assignment switches them to a new version.
        rows = database.query("SELECT *, max(number) FROM versions GROUP BY model")
        self._newest = {row["model"]: self._version(row) for row in rows}

    def all(self) -> list[ModelInfo]:
        return [version.info for _, version in sorted(self._newest.copy().items())]

    def versions(self, name: str) -> list[ModelInfo]:
        self.version(name)
        rows = self._database.query("SELECT * FROM versions WHERE model = ? ORDER BY number", name)
        return [self._version(row).info for row in rows]

    def version(self, name: str, number: int | None = None) -> Version:
        """That version, or the newest."""
        newest = self._newest.get(name)
        if newest is None:
            raise NotFoundError(f"There is no model {name[:200]!r}; fit it first.")
        if number is None or number == newest.info.version:
            return newest
        if 0 < number < newest.info.version:
            statement = "SELECT * FROM versions WHERE model = ? AND number = ?"
            if rows := self._database.query(statement, name, number):
                return self._version(rows[0])
        raise NotFoundError(
            f"Model {name!r} has no version {number}; its newest is {newest.info.version}."
        )

    def fitted(self, version: Version) -> forecast.Fitted:
        if (scope := self._scopes.get(version.id)) is None:
            with self._database.reading():  # no deletion comes in between
                scope = CacheScope(self._cache)
                if self._database.query("SELECT 1 FROM versions WHERE id = ?", version.id):
                    scope = self._scopes.setdefault(version.id, scope)
                else:
                    scope.release()
        return self._load(version, scope)

    def current(self, version: Version, fitted: forecast.Fitted) -> Table | None:
        """The version's dataset as it is now, if there still is one. It waits for no write."""
        revision = self._datasets.head(version.info.dataset)
        if revision == version.inputs.revision:
            return fitted.table
        try:
            return self._datasets.table(revision, "the newest rows") if revision else None
        except NotFoundError:
            if revision == self._datasets.head(version.info.dataset):
                raise
            return self.current(version, fitted)  # it was replaced or deleted just now

    @contextmanager
    def kept(self, name: str, number: int | None = None) -> Iterator[Version]:
        """That version or the newest, which cannot be deleted until the block ends."""
        with self._locks[name]:
            yield self.version(name, number)

    @contextmanager
    def borrowed(self, version: Version) -> Iterator[forecast.Fitted]:
        """As `fitted`, but leaving nothing cached of a version that is out of use, or deleted."""
        own = CacheScope(self._cache)
        try:
            fitted = self._load(version, self._scopes.get(version.id, own))
            memory.pin(HELD, fitted)
            yield fitted
        finally:
            own.release()

    def fit(self, name: str, spec: ModelSpec) -> ModelInfo:
        with self._locks[check_name(name)]:
            return self._add(name, spec, None)

    def refit(self, name: str, request: RefitRequest) -> ModelInfo:
        with self._locks[name]:
            return self._add(name, request.apply(self.version(name).info.spec), request.cutoff)

    def delete(self, name: str, number: int | None = None) -> None:
        """Delete the model, or one version of it. The newest that is left then serves."""
        with self._locks[name]:
            self.version(name, number)
            self._delete(name, number or 1, number or _MAX_INTEGER)

    def prune(self, name: str, keep: int) -> None:
        """Delete all but the newest `keep` versions."""
        with self._locks[name]:
            self.version(name)
            for (last,) in self._database.query(
                "SELECT number FROM versions WHERE model = ? ORDER BY number DESC LIMIT 1 OFFSET ?",
                name,
                min(keep, _MAX_INTEGER),
            ):
                self._delete(name, 1, last)

    def _load(self, version: Version, scope: CacheScope) -> forecast.Fitted:
        info = version.info
        # The scope is also the key of the fit itself.
        return scope.get(scope, lambda: self._fit(version.inputs, info.spec, info.cutoff, scope))

    def _fit(
        self, inputs: Inputs, spec: ModelSpec, cutoff: datetime | None, scope: Cache
    ) -> forecast.Fitted:
        table, joined = self._datasets.load(inputs)
        return forecast.fit(table, spec, self._backend, scope, cutoff, joined)

    def _unload(self, version_id: int) -> None:
        if scope := self._scopes.pop(version_id, None):
            scope.release()

    def _add(self, name: str, spec: ModelSpec, until: datetime | str | None) -> ModelInfo:
        if spec.dataset is None:
            raise InvalidInputError("'dataset' is required; name the dataset to fit on.")
        scope = CacheScope(self._cache)
        with self._datasets.inputs(spec.dataset, spec.joins) as (inputs, about):
            cutoff = forecast.known_until(self._datasets.table(inputs.revision), until)
            fitted = self._fit(inputs, spec, cutoff, scope)
            with self._database.transaction() as connection:
                info = ModelInfo(
                    **dict(fitted.summary),
                    name=name,
                    version=_issue_number(connection, name),
                    **about,
                    cutoff=cutoff,
                    spec=spec,
                    created_at=datetime.now(UTC),
                )
                version = _record(connection, inputs, info)
        scope.get(scope, lambda: fitted)
        self._scopes[version.id] = scope
        previous, self._newest[name] = self._newest.get(name), version
        if previous:
            self._unload(previous.id)
        return info

    def _delete(self, name: str, first: int, last: int) -> None:
        """Oldest first, so that a crash in a long deletion leaves the newest version serving."""
        statement = "SELECT id FROM versions WHERE model = ? AND number BETWEEN ? AND ? ORDER BY id"
        doomed = self._database.query(statement, name, first, last)
        for start in range(0, len(doomed), _DELETED_AT_ONCE):
            some = doomed[start : start + _DELETED_AT_ONCE]
            with self._datasets.releasing() as connection:
                connection.executemany("DELETE FROM versions WHERE id = ?", map(tuple, some))
                left = connection.execute(
                    "SELECT * FROM versions WHERE model = ? ORDER BY number DESC LIMIT 1", (name,)
                ).fetchone()
                if left is None:
                    connection.execute("DELETE FROM models WHERE name = ?", (name,))
            if left is None:
                del self._newest[name]
            else:
                self._newest[name] = self._version(left)
            for row in some:
                self._unload(row["id"])

    def _version(self, row: sqlite3.Row) -> Version:
        info = ModelInfo.model_validate_json(row["info"])
        return Version(row["id"], Inputs.of_version(self._database, row), info)


def _issue_number(connection: sqlite3.Connection, name: str) -> int:
    connection.execute("INSERT OR IGNORE INTO models VALUES (?, 0)", (name,))
    connection.execute("UPDATE models SET issued = issued + 1 WHERE name = ?", (name,))
    [(number,)] = connection.execute("SELECT issued FROM models WHERE name = ?", (name,))
    return int(number)


def _record(connection: sqlite3.Connection, inputs: Inputs, info: ModelInfo) -> Version:
    version_id = connection.execute(
        "INSERT INTO versions (model, number, dataset, logged, info) VALUES (?, ?, ?, ?, ?)",
        (info.name, info.version, *astuple(inputs.revision), info.model_dump_json()),
    ).lastrowid
    assert version_id
    inputs.record_joins(connection, version=version_id)
    return Version(version_id, inputs, info)
