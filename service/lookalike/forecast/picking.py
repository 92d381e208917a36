"""The one stored state that a request for analogues means."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from lookalike.arrays import NEVER, Ints, Mask
from lookalike.errors import InvalidInputError
from lookalike.forecast.fitting import Fitted
from lookalike.forecast.history import History
from lookalike.forecast.latest import LatestStates
from lookalike.forecast.neighborhoods import find, stored
from lookalike.specs.analogues import AnaloguesRequest, Edge
from lookalike.specs.times import from_micros
from lookalike.tables import Table

_PROBES = 16


@dataclass(frozen=True, eq=False)
class Picked:
    """`series` is its entity's positions, oldest first."""

    position: int
    series: Ints
    limit: int  # the latest time that `as_of` may see
    edge: Edge | None
    note: str | None
    flaw: str | None  # the bar that costs it a feature
    stale: str | None  # why a version that lacks newer rows gives no forecast

    @classmethod
    def of(
        cls, fitted: Fitted, request: AnaloguesRequest, k: int | None, current: Table | None
    ) -> Self:
        if not fitted.timed:
            raise InvalidInputError(
                "Analogues are of a date, but the model's dataset has no time column; send "
                "queries to `neighbors` instead."
            )
        history, limit = fitted.history, fitted.history.clock.limit(request.as_of)
        series = _series(history, _any_position(fitted, request, limit))
        later = _clamped(fitted, series, limit, k) if request.clamp else None
        as_of = request.as_of if later is None else from_micros(history.times[later])
        names = history.entity_names
        entity = None if names is None else [names[int(history.entities[series[0]])]]
        state = LatestStates.of(fitted, as_of, entity)
        is_past = history.times[series[-1]] < limit < NEVER
        edge: Edge | None = "first" if later is not None else "last" if is_past else None
        [position], [flaw] = state.positions.tolist(), state.spoiled(fitted)
        # An entity that is no longer live is shown as of its last row.
        stale, note = state.outdated(fitted, current), state.noted(fitted, current)
        return cls(position, series, max(limit, state.limit), edge, note, flaw, stale)


def _any_position(fitted: Fitted, request: AnaloguesRequest, limit: int) -> int:
    """Of the entity that was named, or else of the first at `as_of` that has every feature."""
    history, first = fitted.history, fitted.history.clock.times[0]
    if request.entity is not None:
        return int(LatestStates.of(fitted, None, [request.entity]).positions[0])
    as_of = from_micros(first) if request.clamp and limit < first else request.as_of
    positions = LatestStates.of(fitted, as_of).positions
    return int(positions[np.isnan(history.values[positions]).any(axis=1).argmin()])


def _series(history: History, position: int) -> Ints:
    own = np.flatnonzero(history.entities == history.entities[position])
    return own[np.argsort(history.bars[own])]


def _clamped(fitted: Fitted, series: Ints, limit: int, k: int | None) -> int | None:
    """The position of the first forecast, or else of the first row, if that is after `limit`."""
    times = fitted.history.times
    if _have_forecasts(fitted, series[times[series] <= limit][-1:], k).any():
        return None
    first = int(np.r_[_first_forecast(fitted, series, k), series[0]][0])
    return first if times[first] > limit else None


def _first_forecast(fitted: Fitted, series: Ints, k: int | None) -> Ints:
    """Its position, if there is one: evenly spaced probes narrow down where forecasts begin."""
    lo, hi = 0, len(series)
    while True:
        probes = evenly(lo, hi, _PROBES)
        answered = np.flatnonzero(_have_forecasts(fitted, series[probes], k))[:1]
        if len(answered) == 0 or answered[0] == 0 or len(probes) == hi - lo:
            return series[probes[answered]]
        lo, hi = probes[answered[0] - 1] + 1, probes[answered[0]] + 1


def _have_forecasts(fitted: Fitted, positions: Ints, k: int | None) -> Mask:
    return find(fitted, stored(fitted, positions), k).used(k) > 0


def evenly(lo: int, hi: int, most: int) -> Ints:
    """At most that many numbers of the range, both ends among them."""
    return np.linspace(lo, hi - 1, min(hi - lo, most)).round().astype(np.int64)
