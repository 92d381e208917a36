"""A date names a period, and its row is known only when that period is over."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import cached_property
from typing import Self

import numpy as np

from lookalike.arrays import NEVER, Ints, Mask
from lookalike.frames import series
from lookalike.frames.zones import to_wall
from lookalike.specs.datasets import ColumnInfo
from lookalike.specs.times import (
    DAY,
    MONDAY,
    WEEK,
    from_micros,
    to_as_of,
    to_micros,
    to_moment,
    with_offset,
)
from lookalike.tables import Table


@dataclass(frozen=True, eq=False)
class AskedTimes:
    """Times as a user gave them."""

    instants: Ints
    walls: Ints  # what the user's own clock showed; a whole day is then a date
    months: Mask | bool = False  # whether they are the last days of months that were named whole

    @classmethod
    def of(cls, values: Sequence[object]) -> Self:
        given = [to_as_of(value) for value in values]
        moments = [one if isinstance(one, datetime) else with_offset(one) for one in given]
        instants = np.array([to_micros(moment) for moment in moments], np.int64)
        offsets = [(m.utcoffset() or timedelta()) // timedelta(microseconds=1) for m in moments]
        months = np.array([isinstance(one, str) for one in given], np.bool_)
        return cls(instants, instants + np.array(offsets, np.int64), months)


@dataclass(frozen=True, eq=False)
class Clock:
    """A dataset's distinct times. Whether they are days, weeks or months is judged at each time
    asked, from the times up to it."""

    times: Ints
    info: ColumnInfo | None

    @property
    def nbytes(self) -> int:
        return self.times.nbytes

    def known_until(self, asked: AskedTimes) -> Ints:
        """The latest stored time that each may see: inside a period, the one before."""
        info = self.info
        exact = info is None or info.known_after is not None or (info.local_zone and not info.dates)
        if exact or len(self.times) == 0:
            return asked.instants
        walls = self._walls(asked)
        latest = np.maximum(self.times.searchsorted(np.minimum(walls, asked.instants), "right"), 1)
        last, before = self.times[latest - 1], self.times[np.maximum(latest - 2, 0)]
        dated = (last % DAY == 0) & (before % DAY == 0)
        if not dated.any():
            return asked.instants
        days = np.where(walls % DAY == 0, walls, walls // DAY * DAY - DAY)
        if self._mondays > 1:
            weeks = np.where(is_monday(walls), walls, walls - (walls - MONDAY) % WEEK - WEEK)
            days = np.where((latest > 1) & (latest <= self._mondays), weeks, days)
        if self._firsts > 1:
            lengths = self._months[np.minimum(latest, self._firsts) - 1]
            months = _last_period(walls, last, lengths, np.asarray(asked.months))
            days = np.where((latest > 1) & (latest <= self._firsts), months, days)
        return np.where(dated, days, asked.instants)

    def limit(self, as_of: object) -> int:
        """As `known_until`, of one time; `NEVER` for None."""
        return NEVER if as_of is None else int(self.known_until(AskedTimes.of([as_of]))[0])

    def _walls(self, asked: AskedTimes) -> Ints:
        """A date as it was written. Any other time on the market's clock or, if that is unknown,
        on the earlier of the user's and UTC."""
        dates = asked.walls % DAY == 0
        if dates.all():
            return asked.walls
        if self.info is None or self.info.local_zone is None:
            return np.where(dates, asked.walls, np.minimum(asked.walls, asked.instants + 1))
        local = to_wall(series.times("", asked.instants), self.info.local_zone)
        return np.where(dates, asked.walls, local.to_physical().to_numpy())

    @cached_property
    def _months(self) -> Ints:
        return months_named(self.times[: self._firsts])

    @cached_property
    def _firsts(self) -> int:
        return leading(self.times, is_first)

    @cached_property
    def _mondays(self) -> int:
        return leading(self.times, is_monday)


def known_until(table: Table, cutoff: datetime | str | None) -> datetime | None:
    """A cutoff inside a day or a month of the table's, moved back to the one before."""
    if cutoff is None or table.time is None:
        return None if cutoff is None else to_moment(cutoff)
    times = table.frame[table.time].unique().sort().to_physical().to_numpy()
    return from_micros(Clock(times, table.time_info).limit(cutoff))


def months_named(firsts: Ints) -> Ints:
    """How many months each of these ascending 1sts names: their least spacing so far, to a year."""
    gaps = np.diff(_month(firsts))
    if gaps.size == 0:
        return np.ones(len(firsts), np.int64)
    return np.minimum(np.minimum.accumulate(np.r_[gaps[0], gaps]), 12)


def _last_period(walls: Ints, known: Ints, lengths: Ints, whole_months: Mask) -> Ints:
    """Each time itself if it names a whole period, and otherwise the start of the period before.

    Periods are `lengths` months long, and one starts at `known`.
    """
    months = _month(walls)
    into = (months - _month(known)) % lengths
    named = np.where(whole_months, into == lengths - 1, walls == _start(months - into))
    return np.where(named, walls, _start(months - into - lengths))


def leading(times: Ints, holds: Callable[[Ints], Mask]) -> int:
    """For how many times that holds before it does not."""
    passed = holds(times[:2])
    passed = holds(times) if passed.all() else passed
    return len(passed) if passed.all() else int(passed.argmin())


def is_first(times: Ints) -> Mask:
    return np.asarray(_start(_month(times)) == times)


def is_monday(times: Ints) -> Mask:
    return np.asarray((times - MONDAY) % WEEK == 0)


def _month(times: Ints) -> Ints:
    return times.astype("datetime64[us]").astype("datetime64[M]").astype(np.int64)


def _start(months: Ints) -> Ints:
    return months.astype("datetime64[M]").astype("datetime64[us]").astype(np.int64)
