"""The rows that a backtest forecasts."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from lookalike.arrays import NEVER, Ints
from lookalike.errors import InvalidInputError
from lookalike.forecast import Fitted
from lookalike.forecast.history import History
from lookalike.specs.backtests import BacktestRequest
from lookalike.specs.times import from_micros, to_micros

_WARM_UP_SHARE = 10  # a tenth of the labelled rows
_WARM_UP_KS = 5
_WARM_UP_ROWS = 250  # where k is learned


@dataclass(frozen=True, eq=False)
class Period:
    """The stored rows from `start` to `end`."""

    positions: Ints  # of those that could be neighbours too, by time and then entity
    warm_up: Ints  # likewise, the rows that a default start leaves out
    labelled: int
    unlabelled: int

    @classmethod
    def of(cls, fitted: Fitted, request: BacktestRequest) -> Self:
        if not fitted.timed:
            raise InvalidInputError(
                "A backtest walks through time, but the dataset has no time column; create it "
                "with `time`."
            )
        history = fitted.history
        start = _default_start(fitted) if request.start is None else to_micros(request.start)
        end = NEVER if request.end is None else to_micros(request.end)
        inside = (history.times >= start) & (history.times <= end)
        positions = np.flatnonzero(inside[: history.count])
        if len(positions) == 0:
            raise InvalidInputError(_nothing_to_score(fitted, request, start))
        labelled = int(np.count_nonzero(inside & ~np.isnan(history.targets)))
        skipped = (history.times[: history.count] < start) & (request.start is None)
        warm_up = _in_order(history, np.flatnonzero(skipped))
        return cls(_in_order(history, positions), warm_up, labelled, int(inside.sum()) - labelled)


def _in_order(history: History, positions: Ints) -> Ints:
    return positions[np.lexsort((history.entities[positions], history.times[positions]))]


def _default_start(fitted: Fitted) -> int:
    """Forecasts from the first few rows say little about the model that one would run today."""
    usable_at, k = fitted.history.usable_at, fitted.k or 1
    count = int(usable_at.searchsorted(NEVER))
    enough = _WARM_UP_KS * k if fitted.k else _WARM_UP_ROWS
    needed = max(count // _WARM_UP_SHARE, min(enough, count // 2), k)
    return int(usable_at[needed - 1])


def _nothing_to_score(fitted: Fitted, request: BacktestRequest, start: int) -> str:
    times = fitted.history.times[: fitted.history.count]
    first, last = (from_micros(time).isoformat() for time in (times.min(), times.max()))
    if request.start is None and start > times.max():
        return (
            f"No labelled row comes after k={fitted.summary.k} others became usable; lower k, "
            "shorten the horizon or add rows."
        )
    default = "" if request.start else f" (by default {from_micros(start).isoformat()})"
    return (
        f"No labelled row with every feature lies from `start`{default} to `end`; such rows run "
        f"from {first} to {last}, so choose times between those."
    )
