"""What was known of a joined table after each of its releases, revisions included."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import polars as pl

from lookalike.arrays import Codes, Ints
from lookalike.features.continuity import Continuity
from lookalike.features.publication import times_of
from lookalike.runtime.jit import kernel
from lookalike.specs.times import DAY, Span
from lookalike.tables import Table
from lookalike.tables.spans import shift

_FIRST_LIFETIME = 400 * DAY  # before any spacing has been seen; a year's figure outlasts its year
_RECENT = 101  # releases whose spacing stands in for that of a new entity


@dataclass(frozen=True, eq=False)
class Vintages:
    """The releases by entity, then by when they were known, then by period."""

    rows: Ints  # in the table
    entities: Codes
    known: Ints
    periods: Ints
    max_age: Span | None

    @classmethod
    def of(cls, table: Table, entities: Codes, known: Ints, max_age: Span | None) -> Self:
        """`entities` and `known` are by row. Without `period`, each time is a period."""
        times = times_of(table)
        periods = table.frame[table.period].to_physical().to_numpy() if table.period else times
        keys = pl.DataFrame({"entity": entities, "known": known, "period": periods, "time": times})
        rows = keys.select(pl.arg_sort_by(keys.columns)).to_series().to_numpy().astype(np.int64)
        return cls(rows, entities[rows], known[rows], periods[rows], max_age)

    def current(self, times: Ints, entities: Codes) -> Ints:
        """The entity's last release by each time, or -1 if none is, or if it is too old."""
        asked = pl.DataFrame({"entity": entities, "time": times})
        order = None if _rises_by_entity(times, entities) else asked["time"].arg_sort()
        releases = pl.DataFrame({"entity": self.entities, "time": self.known}).with_row_index()
        matched = (asked if order is None else asked[order]).join_asof(
            releases, on="time", by="entity", check_sortedness=False
        )
        found = matched["index"].cast(pl.Int64).fill_null(-1).to_numpy(writable=True)
        if order is not None:
            found[order.to_numpy()] = found.copy()
        found[times > self._expiries[found]] = -1
        return found

    def lagged(self, lag: int) -> Ints:
        """After each release: the latest release of the period `lag` before the latest, or -1."""
        return _latest_releases(self._ages, self.periods, lag)

    @cached_property
    def _ages(self) -> Ints:
        return _ages(self.entities)

    @cached_property
    def _expiries(self) -> Ints:
        """After each release, the last time at which the latest period's value holds."""
        latest = self.lagged(0)
        if self.max_age is not None:
            return shift(self.known[latest], self.max_age)
        newest = self.periods[latest]
        is_new = (self._ages == 0) | (newest != np.roll(newest, 1))
        lifetimes = self._lifetimes(np.flatnonzero(is_new))
        return np.asarray(self.known[latest] + lifetimes[is_new.cumsum() - 1])

    def _lifetimes(self, firsts: Ints) -> Ints:
        """Until the next is overdue, for each release that began its entity's latest period."""
        entities, known = self.entities[firsts], self.known[firsts]
        lifetimes = Continuity.of(self.periods[firsts], _ages(entities)).lifetimes
        # Periods that are published together last until the next batch.
        is_last = np.r_[(entities[1:] != entities[:-1]) | (known[1:] != known[:-1]), True]
        batches = Continuity.of(known[is_last], _ages(entities[is_last])).lifetimes
        lifetimes[is_last] = np.maximum(lifetimes[is_last], batches)
        seen = np.flatnonzero(lifetimes)
        seen = seen[np.argsort(known[seen], kind="stable")]
        usual = pl.Series(lifetimes[seen]).rolling_median(_RECENT, min_samples=1).to_numpy()
        others = np.r_[_FIRST_LIFETIME, usual][known[seen].searchsorted(known, side="right")]
        return np.where(lifetimes > 0, lifetimes, others.astype(np.int64))


def _ages(entities: Codes) -> Ints:
    """Each row's count from its entity's first, where the entities are sorted."""
    return np.arange(len(entities)) - entities.searchsorted(entities)


def _rises_by_entity(times: Ints, entities: Codes) -> bool:
    """Whether the times rise, or else each entity's rows are together and theirs do."""
    if not (falls := times[1:] < times[:-1]).any():
        return True
    changes = entities[1:] != entities[:-1]
    runs = np.r_[entities[0], entities[1:][changes]]
    runs = runs[runs >= 0]  # the others match nothing
    return not (falls & ~changes).any() and len(np.unique(runs)) == len(runs)


@kernel
def _latest_releases(ages: Ints, periods: Ints, lag: int) -> Ints:
    out = np.empty(len(ages), np.int64)
    known, releases = np.empty(len(ages), np.int64), np.empty(len(ages), np.int64)
    count = 0  # the entity's periods so far, in order, each with its latest release
    for i in range(len(ages)):
        if ages[i] == 0:
            count = 0
        place = np.searchsorted(known[:count], periods[i])
        if place == count or known[place] != periods[i]:
            # A period that is older than the lag reaches can never be asked for.
            if count - place <= lag:
                for j in range(count, place, -1):
                    known[j], releases[j] = known[j - 1], releases[j - 1]
                known[place], releases[place] = periods[i], i
                count += 1
        else:
            releases[place] = i
        out[i] = releases[count - 1 - lag] if count > lag else -1
    return out
