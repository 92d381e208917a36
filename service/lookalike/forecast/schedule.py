"""Which rows are usable as of a time, and which fold serves it."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from lookalike.arrays import NEVER, Ints
from lookalike.runtime.jit import kernel
from lookalike.specs.models import ModelSpec
from lookalike.specs.times import MONDAY, WEEK, Span, to_micros
from lookalike.tables.spans import shift


@dataclass(frozen=True, eq=False)
class Ranges:
    """(m,) arrays of positions: the rows that each query may use, and those of its fold.

    A query with no fold has both ranges empty. `cutoffs` is `NEVER` then, and for the live fold.
    """

    lo: Ints
    hi: Ints
    fold_lo: Ints
    fold_hi: Ints
    cutoffs: Ints


@dataclass(frozen=True, eq=False)
class Schedule:
    """The timing rules of a spec, on rows sorted by `usable_at`."""

    usable_at: Ints
    window: Span | None
    cutoffs: Ints | Span  # a span stands for every period's start, however far ahead
    own_rows_only: bool
    live: tuple[int, int]

    @classmethod
    def of(cls, usable_at: Ints, spec: ModelSpec) -> Self:
        finite = usable_at[: usable_at.searchsorted(NEVER)]
        live_lo = int(_first_in_window(finite, spec.window, finite[-1:]).sum())
        cutoffs: Ints | Span
        if isinstance(spec.refit_every, list):
            cutoffs = np.unique([to_micros(moment) for moment in spec.refit_every])
        elif isinstance(spec.refit_every, Span):
            cutoffs = spec.refit_every
        else:
            cutoffs = _growth_cutoffs(finite, _first_in_window(finite, spec.window, finite))
        return cls(usable_at, spec.window, cutoffs, spec.pool == "fold", (live_lo, len(usable_at)))

    def usable(self, times: Ints) -> tuple[Ints, Ints]:
        """The range of rows with `t - window < usable_at <= t`, for each time."""
        hi = self.usable_at.searchsorted(times, side="right")
        return _first_in_window(self.usable_at, self.window, times), hi

    def locate(self, as_of: Ints) -> Ranges:
        """The ranges of queries as of these times; `NEVER` asks for the live fold."""
        out = np.empty((5, len(as_of)), np.int64)
        out.T[:] = (*self.live, *self.live, NEVER)
        timed = as_of != NEVER
        if timed.any():
            out[:, timed] = self._locate(as_of[timed])
        return Ranges(*out)

    def count_cutoffs(self) -> int:
        """How many cutoffs there are; for a calendar, while stored rows become usable."""
        if not isinstance(self.cutoffs, Span):
            return len(self.cutoffs)
        finite = self.usable_at[: self.usable_at.searchsorted(NEVER)]
        if len(finite) == 0:
            return 0
        before, last = _periods(np.array([finite[0] - 1, finite[-1]]), self.cutoffs)
        return int(last - before)

    def _locate(self, as_of: Ints) -> Ints:
        if isinstance(self.cutoffs, Span):
            cutoffs = _period_starts(_periods(as_of, self.cutoffs), self.cutoffs)
        elif len(self.cutoffs):
            cutoffs = self.cutoffs[np.maximum(self.cutoffs.searchsorted(as_of, "right") - 1, 0)]
        else:
            cutoffs = as_of + 1
        fold = self.usable(cutoffs)
        out = np.array([*(fold if self.own_rows_only else self.usable(as_of)), *fold, cutoffs])
        out.T[(cutoffs > as_of) | (fold[0] == fold[1])] = (0, 0, 0, 0, NEVER)
        return out


def _first_in_window(usable_at: Ints, window: Span | None, times: Ints) -> Ints:
    if window is None:
        return np.zeros(len(times), np.int64)
    return usable_at.searchsorted(shift(times, window, -1), side="right")


def _periods(times: Ints, span: Span) -> Ints:
    """The number of the calendar period that each time is in."""
    if span.months:
        months = times.astype("datetime64[us]").astype("datetime64[M]")
        return months.astype(np.int64) // span.months
    return (times - _origin(span)) // span.microseconds


def _period_starts(periods: Ints, span: Span) -> Ints:
    if span.months:
        months = (periods * span.months).astype("datetime64[M]")
        return months.astype("datetime64[us]").astype(np.int64)
    return periods * span.microseconds + _origin(span)


def _origin(span: Span) -> int:
    return MONDAY if span.microseconds % WEEK == 0 else 0


@kernel
def _growth_cutoffs(usable_at: Ints, lo: Ints) -> Ints:
    """The first time, then each by which a tenth as many rows as the last fold's have come."""
    cutoffs = np.empty(len(usable_at), np.int64)
    count = fold_lo = fold_hi = 0
    for i in range(len(usable_at)):
        last_of_its_time = i + 1 == len(usable_at) or usable_at[i + 1] != usable_at[i]
        if last_of_its_time and 10 * (i + 1 - fold_hi) >= fold_hi - fold_lo:
            cutoffs[count] = usable_at[i]
            count, fold_lo, fold_hi = count + 1, lo[i], i + 1
    return cutoffs[:count].copy()
