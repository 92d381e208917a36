"""A panel's periods, and the row that stands for each live entity in each of them."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from lookalike.arrays import Ints, Mask
from lookalike.features.timeline import Timeline
from lookalike.specs.times import DAY, MONDAY, WEEK, Span

_FIRST_ROWS = 200  # tell whether entities share their times, long before any estimate
_SUNDAY = MONDAY - DAY
_MONTH = 30.44 * DAY


@dataclass(frozen=True, eq=False)
class Alignment:
    """`rows` and `fresh` are by period, then entity."""

    times: Ints
    starts: Ints  # where each period's rows start, and then the end
    rows: Ints
    fresh: Mask | None  # False for a row that is carried on from an earlier period
    calendar: bool  # whether the periods are the calendar's, since entities share no times

    @classmethod
    def of(cls, timeline: Timeline, max_age: Span | None) -> Self:
        clock, order = timeline.clock, timeline.by_time
        if max_age == Span():
            return cls(clock, timeline.starts, order, None, False)
        present, live = np.diff(timeline.starts), timeline.live_counts
        shared = 2 * present >= live
        length = _own_length(timeline, shared)
        times = clock[shared] if length is None else _calendar(clock, length)
        until = timeline.live_until(max_age)[order]
        first = np.repeat(times.searchsorted(clock), present)
        counts = np.zeros(len(order), np.int64)
        counts += until > times.take(first, mode="clip")
        counts[first == len(times)] = 0
        carried = np.flatnonzero(
            (until > times.take(first + 1, mode="clip")) & (first + 1 < len(times))
        )
        if len(carried) == 0 and length is None and shared.all():
            return cls(clock, timeline.starts, order, None, False)
        counts[carried] = times.searchsorted(until[carried]) - first[carried]
        rows = np.repeat(order, counts)
        ages = np.arange(len(rows)) - np.repeat(np.cumsum(counts) - counts, counts)
        periods = np.repeat(first, counts) + ages
        placed = np.argsort(periods << 32 | timeline.entities[rows], kind="stable")
        sizes = np.bincount(periods, minlength=len(times))
        starts = np.r_[0, np.cumsum(sizes[sizes > 0])]
        return cls(times[sizes > 0], starts, rows[placed], ages[placed] == 0, length is not None)


def _own_length(timeline: Timeline, shared: Mask) -> float | None:
    """The usual gap between an entity's rows, if most of the first are at times of their own."""
    later = np.flatnonzero(timeline.ages[timeline.bars[timeline.by_time]] > 0)[:_FIRST_ROWS]
    if 2 * shared[timeline.starts.searchsorted(later, side="right") - 1].sum() >= len(later):
        return None
    bars, times = timeline.bars[timeline.by_time[later]], timeline.ordered_times
    return float(np.median(times[bars] - times[bars - 1]))


def _calendar(clock: Ints, length: float) -> Ints:
    """The ends of the days, weeks, months, quarters or years that hold these times."""
    if length < 20 * DAY:
        step = DAY if length < 4 * DAY else WEEK
        days = np.unique(-((_SUNDAY - clock // DAY * DAY) // step)) * step + _SUNDAY
    else:
        months = min((1, 3, 6, 12), key=lambda count: abs(np.log(count * _MONTH / length)))
        numbers = clock.astype("datetime64[us]").astype("datetime64[M]").astype(np.int64) // months
        following = ((np.unique(numbers) + 1) * months).astype("datetime64[M]")
        days = following.astype("datetime64[us]").astype(np.int64) - DAY
    return days if clock[0] % DAY == 0 else days + DAY - 1
