"""Neighbours to show: one from each episode, so that ten of them are not ten days of one week."""

import numpy as np

from lookalike.arrays import NEVER, Ints
from lookalike.forecast.fitting import Fitted
from lookalike.forecast.history import History
from lookalike.specs.times import DAY

_LEAST_BARS = 21
_YEAR = 365 * DAY


def nearest_episodes(fitted: Fitted, times: Ints, limit: int) -> Ints:
    """The places of up to `limit` of one query's neighbours, no two of them in one episode.

    `times` are the neighbours', in microseconds, nearest first. Entities make no difference.
    """
    if not fitted.timed or len(times) == 0:
        return np.arange(min(len(times), limit))
    length = _episode_length(fitted.history, int(times.max()))
    kept: list[int] = []
    waiting = np.arange(len(times))
    while len(waiting) and len(kept) < limit:
        kept.append(waiting[0])
        waiting = waiting[np.abs(times[waiting] - times[waiting[0]]) >= length]
    return np.array(kept, np.int64)


def _episode_length(history: History, time: int) -> int:
    """A label's period, or 21 bars up to a year if that is longer, by the rows usable at `time`."""
    usable_at = history.usable_at
    last = first = max(0, int(usable_at.searchsorted(time, "right")) - 1)
    if usable_at[last] == NEVER:
        return 1
    bars = 0
    while bars < _LEAST_BARS and (before := int(usable_at.searchsorted(usable_at[first]))):
        first, bars = before - 1, bars + 1
    periods = history.known_at[first : last + 1] - history.times[first : last + 1]
    stretch = int(usable_at[last] - usable_at[first]) * _LEAST_BARS // max(bars, 1)
    return max(1, int(np.median(periods)), min(stretch, _YEAR))
