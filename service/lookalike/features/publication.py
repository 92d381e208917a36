"""When a joined table's rows become known to the rows of another table."""

from collections.abc import Callable
from enum import IntEnum

import numpy as np
import polars as pl

from lookalike.arrays import NEVER, Codes, Ints, Mask
from lookalike.features.dates import is_first, is_monday, leading, months_named
from lookalike.frames.zones import NAIVE, to_utc
from lookalike.specs.times import DAY, WEEK, Span
from lookalike.tables import Table
from lookalike.tables.spans import shift

_SAME_SESSION = DAY // 8  # markets this few hours apart close at about the same time


class Stamp(IntEnum):
    """What a row's time names."""

    INSTANT = 0
    DAY = 1
    WEEK = 2
    MONTH = 3


def times_of(table: Table) -> Ints:
    return table.frame[str(table.time)].to_physical().to_numpy()


def stamps(times: Ints, dataset: Table) -> Codes:
    """What each time names in that dataset, judged from the dataset's dates up to it."""
    if dataset.date_unit is None:
        return np.zeros(len(times), np.int8)
    dated = times % DAY == 0
    kinds: Codes = dated.astype(np.int8)
    for stamp, starts_one in (Stamp.WEEK, is_monday), (Stamp.MONTH, is_first):
        starts, end = _leading(dataset, starts_one)
        if len(starts) > 1:
            rows = np.flatnonzero((times >= starts[1]) & (times < end))
            kinds[rows[starts_one(times[rows])]] = stamp
    return kinds


def known_from(source: Table, delay: Span | None, stamp: Stamp, zone: str | None) -> Ints:
    """For each row of `source`, the earliest time of a row with such a stamp that may use it.

    A date is known once its day, week, month, quarter or year has ended. Only a row that names
    the same period has it sooner, since that row is no sooner known itself.
    """
    times, delay = times_of(source), delay or Span()
    known = shift(times, delay)
    if source.date_unit is None or source.time_info is None:
        return known
    dated, own_zone = times % DAY == 0, source.time_info.local_zone
    if stamp == Stamp.INSTANT:
        known = np.where(dated, known + DAY, known)
    elif zone and own_zone:  # New York's Monday ends long after Tokyo's
        known += DAY * (dated & (_utc(times, own_zone) - _utc(times, zone) > _SAME_SESSION))
    if source.period is None:
        mondays, end = _leading(source, is_monday)
        if len(mondays) > 1 and stamp != Stamp.WEEK:
            known = np.where(times < end, shift(times + WEEK, delay), known)
        lengths = _months_named(times, source)
        for length in np.unique(lengths[lengths > 0]).tolist():
            rows, last = lengths == length, Span(length - (stamp == Stamp.MONTH))
            known[rows] = shift(shift(times[rows], last), delay)
    return np.where(dated, _utc(known, own_zone), known) if stamp == Stamp.INSTANT else known


def _months_named(times: Ints, source: Table) -> Ints:
    """How many months each time names, by the least spacing up to it; 0 for a day."""
    months, end = _leading(source, is_first)
    if len(months) == 0 or (len(months) == 1 and end != NEVER):
        return np.zeros(len(times), np.int64)
    places = np.minimum(months.searchsorted(times), len(months) - 1)
    return np.where(times < end, months_named(months)[places], 0)


def _leading(table: Table, holds: Callable[[Ints], Mask]) -> tuple[Ints, int]:
    """The distinct times before the first for which that does not hold, and that one."""
    times = table.frame[str(table.time)].to_physical()
    if not holds(np.array([times.min()]))[0]:
        return np.empty(0, np.int64), NEVER
    distinct = times.unique().sort().to_numpy()
    count = leading(distinct, holds)
    return distinct[:count], int(distinct[count]) if count < len(distinct) else NEVER


def _utc(wall: Ints, zone: str | None) -> Ints:
    return to_utc(pl.Series(wall).cast(NAIVE), zone).to_physical().to_numpy()
