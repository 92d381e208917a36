"""What "a year's worth" comes to, and the dates of a study."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from lookalike.arrays import NEVER, Ints
from lookalike.errors import InvalidInputError
from lookalike.report.units import per_year
from lookalike.specs.peers import PeerSpec, PeerStudyRequest
from lookalike.specs.times import day, to_micros

_WINDOW_YEARS = 5


def latest(times: Ints, limit: int, field: str) -> int:
    """The last period at or before `limit`."""
    period = int(np.searchsorted(times, limit, side="right")) - 1
    if period < 0:
        raise InvalidInputError(
            f"`{field}` is before the first period, {day(times[0])}; give a later time."
        )
    return period


@dataclass(frozen=True)
class Lookback:
    """The returns that make an own estimate."""

    window: int
    min_periods: int
    periods_per_year: int

    @classmethod
    def of(cls, spec: PeerSpec, times: Ints) -> Self:
        """`times` end at the period in question, so that later rows change no default."""
        year = per_year(times)
        window = spec.window or _WINDOW_YEARS * year
        least = max(2, spec.min_periods or -(-window // 2))  # a deviation needs two returns
        if least > window:
            raise InvalidInputError(
                f"`min_periods` is {least}, but the window holds {window} periods; lower it or "
                "raise `window`."
            )
        return cls(window, least, year)


@dataclass(frozen=True, eq=False)
class Walk:
    """The periods at which a study makes estimates. Each has a whole horizon after it."""

    lookback: Lookback
    step: int
    horizon: int
    periods: range

    @classmethod
    def of(cls, request: PeerStudyRequest, times: Ints) -> Self:
        end = latest(times, to_micros(request.end) if request.end else NEVER, "end")
        lookback = Lookback.of(request, times[: end + 1])
        step = request.step or lookback.periods_per_year
        horizon = request.horizon or lookback.periods_per_year
        first = lookback.window
        if request.start is not None:
            first = int(np.searchsorted(times, to_micros(request.start)))
        periods = range(first, min(end + 1, len(times) - horizon), step)
        if not periods or periods[-1] + 1 < lookback.min_periods:
            raise InvalidInputError(
                f"No date from `start` to `end` has a window of {lookback.window} periods before "
                f"it and a horizon of {horizon} after it. The data has {len(times)} periods, "
                f"{day(times[0])} to {day(times[-1])}; widen the dates, or shorten `window` or "
                "`horizon`."
            )
        if request.window is None:
            _check_one_frequency(times, periods, lookback)
        return cls(lookback, step, horizon, periods)


def _check_one_frequency(times: Ints, periods: range, lookback: Lookback) -> None:
    """Otherwise the default window at an early date would depend on later periods."""
    for period in periods:
        year = per_year(times[: period + 1])
        if year != lookback.periods_per_year and 2 * period >= _WINDOW_YEARS * max(year, 2):
            raise InvalidInputError(
                f"The data has {year} periods a year up to {day(times[period])} and "
                f"{lookback.periods_per_year} in all, so five years is no one number of periods; "
                "give `window`, `step` and `horizon`."
            )
