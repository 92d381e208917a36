"""A table's rows in order of time, and of each entity's bars."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self, TypeVar

import numpy as np
import polars as pl
from numpy.typing import NDArray

from lookalike.arrays import NEVER, Codes, Floats, Ints
from lookalike.features.columns import encode
from lookalike.features.continuity import LONGEST_CLOSURE, Continuity
from lookalike.specs.times import DAY, Span
from lookalike.tables import Table
from lookalike.tables.spans import shift

A = TypeVar("A", bound=NDArray[Any])

_AGES = 4_000_000 * DAY  # longer than any dataset


@dataclass(frozen=True, eq=False)
class Timeline:
    """Arrays are by `row` unless they say otherwise. An untimed table's times are all 0."""

    times: Ints
    entities: Codes
    names: pl.Series | None  # of the entities, in code-point order
    bridged: bool = False  # whether every row counts as a bar, across holes too

    @classmethod
    def of(cls, table: Table, bridged: bool = False) -> Self:
        bridged = bridged or table.time is None
        frame, count = table.frame, table.frame.height
        times = frame[table.time].to_physical().to_numpy() if table.time else np.zeros(count, int)
        if table.entity is None:
            return cls(times, np.zeros(count, np.int16), None, bridged)
        names, entities = encode(frame[table.entity])
        return cls(times, entities, names, bridged)

    @cached_property
    def by_time(self) -> Ints:
        """The rows by time, then entity, then arrival."""
        if self._arrived_in_order:
            return np.arange(len(self.times))
        order = np.argsort(self.entities, kind="stable")
        return order[_stable_order(self.times[order])]

    @cached_property
    def _arrived_in_order(self) -> bool:
        before, after = self.times[:-1], self.times[1:]
        in_turn = self.entities[:-1] <= self.entities[1:]
        return bool(((before < after) | ((before == after) & in_turn)).all())

    @property
    def _is_one_series(self) -> bool:
        """And in order, so that its rows are its bars."""
        return self.names is None and self._arrived_in_order

    @cached_property
    def by_entity(self) -> Ints:
        """The rows by entity, then time."""
        if self.names is None:
            return self.by_time
        return self.by_time[np.argsort(self.entities[self.by_time], kind="stable")]

    @cached_property
    def bars(self) -> Ints:
        """Each row's place in `by_entity`."""
        return self.by_time if self._is_one_series else self.by_row(np.arange(len(self.times)))

    @cached_property
    def ages(self) -> Ints:
        """In the order of `by_entity`: how many earlier rows each row's entity has."""
        if self._is_one_series:
            return self.by_time
        sizes = np.bincount(self.entities)
        return np.arange(len(self.times)) - np.repeat(np.cumsum(sizes) - sizes, sizes)

    @cached_property
    def ordered_times(self) -> Ints:
        """In the order of `by_entity`."""
        return self.times[self.by_entity]

    @cached_property
    def continuity(self) -> Continuity:
        return Continuity.of(self.ordered_times, self.ages)

    @property
    def unbroken(self) -> Ints:
        """As `ages`, but from 0 again after a hole or a change of bar length."""
        return self.ages if self.bridged else self.continuity.ages

    @cached_property
    def lifetimes(self) -> Ints:
        """How long after each row its entity's next is overdue."""
        return self.by_row(self._lifetimes)

    def live_until(self, max_age: Span | None) -> Ints:
        """When each row stops standing for its entity: at the next row, or once it is too old.

        By default that is when the next is overdue, or when most live entities have had a row
        about a bar later. So a delisted stock is out of the next monthly cross-section.
        """
        times, following = self.ordered_times, self._following
        expiry = times + self._lifetimes if max_age is None else shift(times, max_age)
        until = np.minimum(following, expiry + 1)
        if max_age is None and self.names is not None:
            full = np.append(self.clock[2 * np.diff(self.starts) > self.live_counts], NEVER)
            late = np.flatnonzero(following > times + LONGEST_CLOSURE)
            due = times[late] + np.maximum(self.continuity.lengths[late] * 4 // 5, LONGEST_CLOSURE)
            until[late] = np.minimum(until[late], full[full.searchsorted(due, side="right")])
        return self.by_row(until)

    @cached_property
    def live_counts(self) -> Ints:
        """At each time of `clock`, the entities that have had a row and are not overdue."""
        expiry = self.ordered_times + self._lifetimes
        lapses = expiry < self._following - 1
        ends, starts = np.sort(expiry[lapses]), np.sort(self.ordered_times[np.roll(lapses, 1)])
        return starts.searchsorted(self.clock, side="right") - ends.searchsorted(self.clock)

    @cached_property
    def _following(self) -> Ints:
        following = np.roll(self.ordered_times, -1)
        following[np.flatnonzero(self.ages == 0) - 1] = NEVER
        return following

    @cached_property
    def _lifetimes(self) -> Ints:
        """An entity's first row takes the lifetime of the dataset's latest row that has its own."""
        lifetimes, firsts = self.continuity.lifetimes.copy(), np.flatnonzero(self.ages == 0)
        is_later = np.ones(len(lifetimes), np.bool_)
        is_later[self.by_entity[firsts]] = False
        known = np.flatnonzero(is_later[self.by_time])  # places in `by_time`
        if len(known) == 0:
            return np.full(len(lifetimes), _AGES)
        times = self.ordered_times[firsts]
        latest = known.searchsorted(self.starts[self.clock.searchsorted(times, side="right")]) - 1
        lifetimes[firsts] = np.maximum(
            lifetimes[self.bars[self.by_time[known[np.maximum(latest, 0)]]]],
            self.times[self.by_time[known[0]]] - 1 - times,  # Until then nothing is overdue.
        )
        return lifetimes

    def by_row(self, values: A) -> A:
        """Undo the order of `by_entity`."""
        if self._is_one_series:
            return values
        out: A = np.empty_like(values)
        out[self.by_entity] = values
        return out

    def step(self, count: int) -> Ints:
        """The same entity's row `count` bars later (earlier if negative), or -1 past a break."""
        return self._step(count, self.unbroken)

    def _step(self, count: int, ages: Ints) -> Ints:
        if count == 0:
            return np.arange(len(self.times))
        size = abs(count)
        early, late = slice(None, -size), slice(size, None)
        here, there = (early, late) if count > 0 else (late, early)
        rows = np.full(len(self.times), -1)
        rows[here] = self.by_entity[there]
        rows[here][ages[late] < size] = -1
        return self.by_row(rows)

    def earlier(self, lag: int | Span) -> Ints:
        """The same entity's row that many rows earlier, or its latest that long before; or -1."""
        if isinstance(lag, int):
            return self.step(-lag)
        wanted = shift(self.times, lag, -1)
        rows = self._latest(wanted)
        if self.bridged:
            return rows
        return np.where(wanted - self.times[rows] <= self.lifetimes[rows], rows, -1)

    def after(self, span: Span) -> Ints:
        """The same entity's row exactly `span` later, or -1."""
        wanted = shift(self.times, span)
        rows = self._latest(wanted)
        return np.where(self.times[rows] == wanted, rows, -1)

    def _latest(self, wanted: Ints) -> Ints:
        """The same entity's latest row at or before each row's wanted time, or -1."""
        clock = self.clock
        base = self.entities.astype(np.int64) * len(clock)
        keys = (base + np.searchsorted(clock, self.times))[self.by_entity]
        places = np.searchsorted(keys, base + np.searchsorted(clock, wanted, side="right")) - 1
        return np.where((places >= 0) & (keys[places] >= base), self.by_entity[places], -1)

    def time_after(self, count: int) -> Ints:
        """The time of the same entity's `count`-th later row.

        Past the last row of an entity whose last two rows are consecutive dataset times, the
        count goes on along the dataset's times. Otherwise the time is `NEVER`.
        """
        later = self._step(count, self.ages)
        ends = self.times[later]
        past = np.flatnonzero(later < 0)
        ends[past] = NEVER
        if self.names is None:
            return ends
        clock = self.clock
        last = (np.cumsum(np.bincount(self.entities)) - 1)[self.entities[past]]
        tick = np.searchsorted(clock, self.times[self.by_entity[last]])
        kept = (self.ages[last] > 0) & (clock[tick - 1] == self.times[self.by_entity[last - 1]])
        tick += self.bars[past] + count - last
        kept &= tick < len(clock)
        ends[past[kept]] = clock[tick[kept]]
        return ends

    @cached_property
    def starts(self) -> Ints:
        """Where each distinct time starts in `by_time`, and then its length."""
        times = self.times if self._arrived_in_order else self.times[self.by_time]
        return np.flatnonzero(np.r_[True, times[1:] != times[:-1], True])

    @cached_property
    def clock(self) -> Ints:
        """The dataset's distinct times."""
        if self._is_one_series and (self.times[:-1] < self.times[1:]).all():
            return self.ordered_times
        return self.times.take(self.by_time[self.starts[:-1]])


def _stable_order(times: Ints) -> Ints:
    """Sorting keys of a time and its place is several times quicker than finding an order."""
    keys, bits = times - times.min(), len(times).bit_length()
    used = int(np.bitwise_or.reduce(keys))
    zeros = max(0, (used & -used).bit_length() - 1)  # 13 for dates, 6 for seconds
    if used.bit_length() - zeros + bits > 63:
        order = pl.DataFrame({"time": times}).select(pl.arg_sort_by("time", maintain_order=True))
        return order.to_series().to_numpy().astype(np.int64)
    keys >>= zeros
    keys <<= bits
    keys |= np.arange(len(keys))
    keys.sort()
    keys &= (1 << bits) - 1
    return np.asarray(keys)


def take(values: Floats, rows: Ints) -> Floats:
    """`values[rows]`, with NaN for row -1."""
    return np.where(rows >= 0, values[rows], np.nan)
