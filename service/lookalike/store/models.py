"""Models by name. A version is a spec, a revision and a cutoff; fitting them again restores it."""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime

from lookalike import forecast
from lookalike.errors import InvalidInputError, NotFoundError
from lookalike.runtime.cache import Cache
from lookalike.search import Backend
from lookalike.specs.models import ModelSpec, RefitRequest
from lookalike.specs.names import check_name
from lookalike.specs.replies import ModelInfo
from lookalike.store.cache_scope import CacheScope
from lookalike.store.database import Database
from lookalike.store.datasets import Datasets, Revision
from lookalike.store.locks import NamedLocks

_MAX_INTEGER = 2**63 - 1  # SQLite's


@dataclass(frozen=True)
class Version:
    id: int
    revision: Revision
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
        self._newest = {row["model"]: _version(row) for row in rows}

    def all(self) -> list[ModelInfo]:
        return [version.info for _, version in sorted(self._newest.copy().items())]

    def versions(self, name: str) -> list[ModelInfo]:
        self.version(name)
        rows = self._database.query("SELECT * FROM versions WHERE model = ? ORDER BY number", name)
        return [_version(row).info for row in rows]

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
                return _version(rows[0])
        raise NotFoundError(
            f"Model {name!r} has no version {number}; its newest is {newest.info.version}."
        )

    def fitted(self, version: Version) -> forecast.Fitted:
        scope = self._scopes.get(version.id) or self._scopes.setdefault(
            version.id, CacheScope(self._cache)
        )
        return self._load(version, scope)

    @contextmanager
    def kept(self, name: str, number: int | None = None) -> Iterator[Version]:
        """That version or the newest, which cannot be deleted until the block ends."""
        with self._locks[name]:
            yield self.version(name, number)

    def borrowed(self, version: Version) -> forecast.Fitted:
        """As `fitted`, but caching nothing for a version that is out of use, or even deleted."""
        if scope := self._scopes.get(version.id):
            return self._load(version, scope)
        info = version.info
        return self._fit(version.revision, info.spec, info.cutoff, Cache(self._cache.limit))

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
        return scope.get(scope, lambda: self._fit(version.revision, info.spec, info.cutoff, scope))

    def _fit(
        self, revision: Revision, spec: ModelSpec, cutoff: datetime | None, scope: Cache
    ) -> forecast.Fitted:
        return forecast.fit(self._datasets.table(revision), spec, self._backend, scope, cutoff)

    def _unload(self, version_id: int) -> None:
        if scope := self._scopes.pop(version_id, None):
            scope.release()

    def _add(self, name: str, spec: ModelSpec, cutoff: datetime | None) -> ModelInfo:
        if spec.dataset is None:
            raise InvalidInputError("'dataset' is required; name the dataset to fit on.")
        scope = CacheScope(self._cache)
        with self._datasets.unchanging(spec.dataset) as (revision, dataset):
            fitted = self._fit(revision, spec, cutoff, scope)
            with self._database.transaction() as connection:
                info = ModelInfo(
                    **dict(fitted.summary),
                    name=name,
                    version=_issue_number(connection, name),
                    dataset=dataset.name,
                    revision=dataset.revision,
                    cutoff=cutoff,
                    spec=spec,
                    created_at=datetime.now(UTC),
                )
                version = _record(connection, revision, info)
        scope.get(scope, lambda: fitted)
        self._scopes[version.id] = scope
        previous, self._newest[name] = self._newest.get(name), version
        if previous:
            self._unload(previous.id)
        return info

    def _delete(self, name: str, first: int, last: int) -> None:
        with self._database.transaction() as connection:
            deleted = connection.execute(
                "DELETE FROM versions WHERE model = ? AND number BETWEEN ? AND ? RETURNING id",
                (name, first, last),
            ).fetchall()
            left = connection.execute(
                "SELECT * FROM versions WHERE model = ? ORDER BY number DESC LIMIT 1", (name,)
            ).fetchone()
            if left is None:
                connection.execute("DELETE FROM models WHERE name = ?", (name,))
        if left is None:
            del self._newest[name]
        else:
            self._newest[name] = _version(left)
        for row in deleted:
            self._unload(row["id"])
        self._datasets.collect()


def _version(row: sqlite3.Row) -> Version:
    info = ModelInfo.model_validate_json(row["info"])
    return Version(row["id"], Revision(row["dataset"], row["logged"]), info)


def _issue_number(connection: sqlite3.Connection, name: str) -> int:
    [(number,)] = connection.execute(
        "INSERT INTO models VALUES (?, 1) ON CONFLICT (name) DO UPDATE SET issued = issued + 1 "
        "RETURNING issued",
        (name,),
    )
    return int(number)


def _record(connection: sqlite3.Connection, revision: Revision, info: ModelInfo) -> Version:
    [(version_id,)] = connection.execute(
        "INSERT INTO versions (model, number, dataset, logged, info) VALUES (?, ?, ?, ?, ?) "
        "RETURNING id",
        (info.name, info.version, revision.dataset, revision.logged, info.model_dump_json()),
    )
    return Version(version_id, revision, info)
