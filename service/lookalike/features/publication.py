"""When a joined table's rows become known to the rows of another table."""

from enum import IntEnum

import numpy as np
import polars as pl

from lookalike.arrays import NEVER, Codes, Ints, Mask
from lookalike.features.dates import first_of_month, months_named
from lookalike.frames.zones import NAIVE, to_utc
from lookalike.specs.times import DAY, Span
from lookalike.tables import Table
from lookalike.tables.spans import shift

_SAME_SESSION = DAY // 8  # markets this few hours apart close at about the same time


class Stamp(IntEnum):
    """What a row's time names."""

    INSTANT = 0
    DAY = 1
    MONTH = 2


def times_of(table: Table) -> Ints:
    return table.frame[str(table.time)].to_physical().to_numpy()


def stamps(times: Ints, dataset: Table) -> Codes:
    """What each time names in that dataset, judged from the dataset's dates up to it."""
    if dataset.date_unit is None:
        return np.zeros(len(times), np.int8)
    dated = times % DAY == 0
    months, end = _leading_months(dataset)
    kinds: Codes = dated.astype(np.int8)
    if len(months) > 1:
        rows = np.flatnonzero((times >= months[1]) & (times < end))
        kinds[rows[_is_first(times[rows])]] = Stamp.MONTH
    return kinds


def known_from(source: Table, delay: Span | None, stamp: Stamp, zone: str | None) -> Ints:
    """For each row of `source`, the earliest time of a row with such a stamp that may use it.

    A date is known once its day, or its month, quarter or year, has ended. Only a row that names
    the same day or month has it sooner, since that row is no sooner known itself.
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
        lengths = _months_named(times, source)
        for length in np.unique(lengths[lengths > 0]).tolist():
            rows, last = lengths == length, Span(length - (stamp == Stamp.MONTH))
            known[rows] = shift(shift(times[rows], last), delay)
    return np.where(dated, _utc(known, own_zone), known) if stamp == Stamp.INSTANT else known


def _months_named(times: Ints, source: Table) -> Ints:
    """How many months each time names, by the least spacing up to it; 0 for a day."""
    months, end = _leading_months(source)
    if len(months) == 0 or (len(months) == 1 and end != NEVER):
        return np.zeros(len(times), np.int64)
    places = np.minimum(months.searchsorted(times), len(months) - 1)
    return np.where(times < end, months_named(months)[places], 0)


def _leading_months(table: Table) -> tuple[Ints, int]:
    """The distinct times before the first that is not a month's 1st, and that one."""
    times = table.frame[str(table.time)].to_physical()
    if not _is_first(np.array([times.min()]))[0]:
        return np.empty(0, np.int64), NEVER
    distinct = times.unique().sort().to_numpy()
    others = np.flatnonzero(~_is_first(distinct))
    return (distinct[: others[0]], int(distinct[others[0]])) if others.size else (distinct, NEVER)


def _is_first(times: Ints) -> Mask:
    return np.asarray(first_of_month(times) == times)


def _utc(wall: Ints, zone: str | None) -> Ints:
    return to_utc(pl.Series(wall).cast(NAIVE), zone).to_physical().to_numpy()
