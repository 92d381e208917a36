"""A table's rows in order of time, and of each entity's bars."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self, TypeVar

import numpy as np
import polars as pl
from numpy.typing import NDArray

from lookalike.arrays import NEVER, Codes, Floats, Ints
from lookalike.features.columns import encode
from lookalike.specs.times import Span
from lookalike.tables import Table
from lookalike.tables.spans import shift

A = TypeVar("A", bound=NDArray[Any])


@dataclass(frozen=True, eq=False)
class Timeline:
    """Arrays are by `row` unless they say otherwise. An untimed table's times are all 0."""

    times: Ints
    entities: Codes
    names: pl.Series | None  # of the entities, in code-point order

    @classmethod
    def of(cls, table: Table) -> Self:
        frame, count = table.frame, table.frame.height
        times = frame[table.time].to_physical().to_numpy() if table.time else np.zeros(count, int)
        if table.entity is None:
            return cls(times, np.zeros(count, np.int16), None)
        names, entities = encode(frame[table.entity])
        return cls(times, entities, names)

    @cached_property
    def by_time(self) -> Ints:
        """The rows by time, then entity, then arrival."""
        before, after = self.times[:-1], self.times[1:]
        in_turn = self.entities[:-1] <= self.entities[1:]
        if ((before < after) | ((before == after) & in_turn)).all():
            return np.arange(len(self.times))
        keys = pl.DataFrame({"time": self.times, "entity": self.entities})
        order = keys.select(pl.arg_sort_by("time", "entity", maintain_order=True))
        return order.to_series().to_numpy().astype(np.int64)

    @cached_property
    def by_entity(self) -> Ints:
        """The rows by entity, then time."""
        if self.names is None:
            return self.by_time
        return self.by_time[np.argsort(self.entities[self.by_time], kind="stable")]

    @cached_property
    def bars(self) -> Ints:
        """Each row's place in `by_entity`."""
        return self.by_row(np.arange(len(self.times)))

    @cached_property
    def ages(self) -> Ints:
        """In the order of `by_entity`: how many earlier rows each row's entity has."""
        sizes = np.bincount(self.entities)
        return np.arange(len(self.times)) - np.repeat(np.cumsum(sizes) - sizes, sizes)

    def by_row(self, values: A) -> A:
        """Undo the order of `by_entity`."""
        out: A = np.empty_like(values)
        out[self.by_entity] = values
        return out

    def step(self, count: int) -> Ints:
        """The same entity's row `count` rows later (earlier if negative), or -1."""
        if count == 0:
            return np.arange(len(self.times))
        size = abs(count)
        early, late = slice(None, -size), slice(size, None)
        here, there = (early, late) if count > 0 else (late, early)
        rows = np.full(len(self.times), -1)
        rows[here] = self.by_entity[there]
        if self.names is not None:
            rows[here][self.ages[late] < size] = -1
        return self.by_row(rows)

    def earlier(self, lag: int | Span) -> Ints:
        """The same entity's row that many rows earlier, or its latest that long before; or -1."""
        if isinstance(lag, int):
            return self.step(-lag)
        return self._latest(shift(self.times, lag, -1))

    def after(self, span: Span) -> Ints:
        """The same entity's row exactly `span` later, or -1."""
        wanted = shift(self.times, span)
        rows = self._latest(wanted)
        return np.where(self.times[rows] == wanted, rows, -1)

    def _latest(self, wanted: Ints) -> Ints:
        """The same entity's latest row at or before each row's wanted time, or -1."""
        clock = self._clock
        base = self.entities.astype(np.int64) * len(clock)
        keys = (base + np.searchsorted(clock, self.times))[self.by_entity]
        places = np.searchsorted(keys, base + np.searchsorted(clock, wanted, side="right")) - 1
        return np.where((places >= 0) & (keys[places] >= base), self.by_entity[places], -1)

    def time_after(self, count: int) -> Ints:
        """The time of the same entity's `count`-th later row.

        Past the last row of an entity whose last two rows are consecutive dataset times, the
        count goes on along the dataset's times. Otherwise the time is `NEVER`.
        """
        later = self.step(count)
        ends = self.times[later]
        past = np.flatnonzero(later < 0)
        ends[past] = NEVER
        if self.names is None:
            return ends
        clock = self._clock
        last = (np.cumsum(np.bincount(self.entities)) - 1)[self.entities[past]]
        tick = np.searchsorted(clock, self.times[self.by_entity[last]])
        kept = (self.ages[last] > 0) & (clock[tick - 1] == self.times[self.by_entity[last - 1]])
        tick += self.bars[past] + count - last
        kept &= tick < len(clock)
        ends[past[kept]] = clock[tick[kept]]
        return ends

    @cached_property
    def _clock(self) -> Ints:
        """The dataset's distinct times."""
        times = self.times[self.by_time]
        return times[np.r_[True, times[1:] != times[:-1]]]


def take(values: Floats, rows: Ints) -> Floats:
    """`values[rows]`, with NaN for row -1."""
    return np.where(rows >= 0, values[rows], np.nan)
