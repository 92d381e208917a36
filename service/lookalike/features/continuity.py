"""Each entity's bar length, and where its bars break off: at a hole or a change of length.

A row is judged from its entity's earlier times alone, so no later row changes the verdict.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from lookalike.arrays import Ints
from lookalike.runtime.jit import inlined, kernel
from lookalike.specs.times import DAY, WEEK

HOLE, CHANGE = 1, 2
LONGEST_CLOSURE = 15 * DAY  # Wall Street shut for 12 days in 1933; Shanghai does for 11 most years

_HOUR = DAY // 24
_MONTH = 730 * _HOUR
_SHORTEST_DAY, _SHORTEST_NIGHT = 20 * _HOUR, 8 * _HOUR
# (length, shortest gap, longest gap): weekends and holidays move a bar's stamp by a few days.
_CALENDAR = (
    (DAY, _SHORTEST_DAY, 108 * _HOUR),
    (WEEK, 132 * _HOUR, 204 * _HOUR),
    (_MONTH, 25 * DAY, 36 * DAY),
    (3 * _MONTH, 85 * DAY, 97 * DAY),
    (6 * _MONTH, 175 * DAY, 190 * DAY),
    (12 * _MONTH, 358 * DAY, 373 * DAY),
)
_QUICK_RUN, _SURE_RUN = 4, 12  # equal gaps in a row that set a length
_STEADY = 8
_OVERDUE = 1.6  # bars
_ALWAYS_OPEN = 28 * DAY
_PAUSE, _CLOSED = 2 * _HOUR, 30 * _HOUR
_LONGEST_WEEKEND = 6 * DAY  # of a market that trades through the night, with Christmas in it


@dataclass(frozen=True, eq=False)
class Continuity:
    """Arrays by entity, then time."""

    breaks: NDArray[np.int8]  # `HOLE` or `CHANGE` between the row and the one before, or 0
    ages: Ints  # bars since the entity's first row or its last break
    lengths: Ints  # of a bar, in microseconds; 0 until one has been seen
    lifetimes: Ints  # how long until the next row is overdue; 0 for an entity's first

    @classmethod
    def of(cls, times: Ints, ages: Ints) -> Self:
        """`ages` count each entity's rows from 0."""
        breaks = np.zeros(len(times), np.int8)
        unbroken, lengths, lifetimes = (np.zeros(len(times), np.int64) for _ in range(3))
        _scan(times, ages, breaks, unbroken, lengths, lifetimes)
        return cls(breaks, unbroken, lengths, lifetimes)


@dataclass(frozen=True, eq=False)
class BarLengths:
    """The lengths of a dataset that has several. A code is a place in `lengths`."""

    lengths: Ints
    since: Ints  # the times at which some entity's length was set
    commonest: Ints  # from each of those times, the code that most entities have

    @classmethod
    def of(cls, lengths: Ints, times: Ints, cutoff: int) -> Self | None:
        """From `Continuity.lengths` and their times."""
        before = np.r_[0, lengths[:-1]]
        places = np.flatnonzero((lengths != before) & (lengths > 0) & (times <= cutoff))
        places = places[np.argsort(times[places], kind="stable")]
        distinct = np.unique(lengths[places])
        if len(distinct) < 2:
            return None
        joining, leaving = (some[places, None] == distinct for some in (lengths, before))
        counts = joining.cumsum(axis=0) - leaving.cumsum(axis=0)
        return cls(distinct, times[places], counts.argmax(axis=1))

    @property
    def nbytes(self) -> int:
        return 2 * self.since.nbytes

    def codes(self, times: Ints, lengths: Ints | None = None) -> Ints:
        """Where no length is known, the commonest at that time. -1 for one that is not listed."""
        usual = self.commonest[np.maximum(self.since.searchsorted(times, side="right") - 1, 0)]
        if lengths is None:
            return usual
        own = np.where(np.isin(lengths, self.lengths), self.lengths.searchsorted(lengths), -1)
        return np.where(lengths > 0, own, usual)


@inlined
def _length_of(gap: int) -> int:
    """Of the bars that are this far apart; 0 if no calendar has such."""
    if gap < _SHORTEST_DAY:
        return gap
    for length, shortest, longest in _CALENDAR:
        if shortest <= gap <= longest:
            return length
    return 0


@kernel
def _scan(
    times: Ints, ages: Ints, breaks: NDArray[np.int8], runs: Ints, lengths: Ints, lifetimes: Ints
) -> None:
    """`score` rises with each gap that fits `length` and falls with each other one. At 0 the rows
    are irregular, as filings are, and only a gap far beyond the recent `longest` is a hole.
    """
    length = candidate = previous = run = needed = score = longest = closed_at = paused_at = 0
    nightly = False
    for i in range(len(times)):
        if ages[i] == 0:
            length = candidate = previous = score = longest = 0
            closed_at, paused_at, nightly = times[i], times[i], False
            continue
        gap = times[i] - times[i - 1]
        seen = _length_of(gap)
        night = previous == candidate != seen and 0 < candidate < DAY and gap >= _SHORTEST_NIGHT
        if seen == candidate:
            run += 1
        elif not night:
            steady = ages[i] == 1 or score >= _QUICK_RUN
            quick = steady and max(seen, length) >= DAY
            candidate, run, needed = seen, 1, _QUICK_RUN if quick else _SURE_RUN

        limit = max(LONGEST_CLOSURE, 4 * longest) if longest else gap
        if score:
            limit = max(LONGEST_CLOSURE, int(_OVERDUE * length))
            nightly = length < DAY and (nightly or times[i - 1] - paused_at >= DAY)
            if length <= DAY and times[i - 1] - closed_at >= _ALWAYS_OPEN:
                limit = max(_CLOSED, 7 * length)
            elif nightly:
                limit = _LONGEST_WEEKEND
        if gap > limit:
            breaks[i] = HOLE
        elif score and length >= WEEK and 4 * gap < length:
            breaks[i] = CHANGE
        longest = max(longest - longest // 8, min(gap, limit))

        if candidate and candidate != length and run >= needed:
            if length or longest > max(LONGEST_CLOSURE, _OVERDUE * candidate):
                breaks[i] = CHANGE
            length, longest, score = candidate, gap, _STEADY
        elif length and not night:
            score = min(score + 1, _STEADY) if seen == length else max(score - 1, 0)
        closed_at = times[i] if gap > _CLOSED else closed_at
        paused_at = times[i] if gap > max(_PAUSE, min(length, _SHORTEST_NIGHT)) else paused_at
        previous, lengths[i] = seen, length
        runs[i] = 0 if breaks[i] else runs[i - 1] + 1
        lifetimes[i] = max(LONGEST_CLOSURE, int(_OVERDUE * (length if score else longest)))
