"""Each entity's latest stored state as of a time, and why some get no forecast."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl

from lookalike.arrays import NEVER, Codes, Ints, Mask
from lookalike.errors import InvalidInputError, listed, quoted
from lookalike.features.columns import by_feature, codes_of
from lookalike.features.continuity import LONGEST_CLOSURE
from lookalike.features.dates import AskedTimes
from lookalike.forecast.columns import is_derived
from lookalike.forecast.fitting import Fitted
from lookalike.runtime.jit import kernel
from lookalike.specs.times import DAY, Span, day
from lookalike.tables import Table
from lookalike.tables.table import find

_WARM_UP = 42  # bars, more than any smoothed state needs


@dataclass(frozen=True, eq=False)
class LatestStates:
    """In the order that entities were named, or else the live ones first."""

    positions: Ints
    live: Mask
    limit: int  # the latest time that may be seen
    note: str | None

    @classmethod
    def of(cls, fitted: Fitted, as_of: object, entities: Sequence[str] | None = None) -> Self:
        if not fitted.timed:
            raise InvalidInputError(
                "The dataset has no time column, so no latest state; send `queries`."
            )
        history, clock = fitted.history, fitted.history.clock
        limit = clock.limit(as_of)
        seen = clock.times[: clock.times.searchsorted(limit, side="right")]
        if len(seen) == 0:
            raise InvalidInputError(
                f"No state is stored at or before `as_of`; the first is at {day(clock.times[0])}."
            )
        count = 1 if history.entity_names is None else len(history.entity_names)
        by_entity = _latest(history.times, history.entities, count, limit)
        positions = by_entity[by_entity >= 0]
        if entities is not None:
            positions = _named(by_entity, history.entity_names, entities)
        live = np.ones(len(positions), np.bool_)
        if history.live_until is not None:
            live = history.live_until[positions] > seen[-1]
        if entities is None:
            shown = live.sum() if fitted.spec.max_age == Span() else len(live)
            order = np.argsort(~live, kind="stable")[:shown]
            positions, live = positions[order], live[order]
        return cls(positions, live, limit, None if as_of is None else _note(as_of, limit, seen))

    def spoiled(self, fitted: Fitted) -> list[str | None]:
        """For each state that lacks a feature because of a flawed bar, which bar."""
        history, features = fitted.history, fitted.summary.features
        reasons: list[str | None] = [None] * len(self.positions)
        if len(history.flaws.bars) == 0:
            return reasons
        lags = by_feature(fitted.spec.lags, features, "`lags`")
        absent = np.isnan(history.values[self.positions])
        for place in np.flatnonzero(absent.any(axis=1)):
            name, position = features[absent[place].argmax()], self.positions[place]
            reach = _reach(fitted, name, lags.get(name, 0))
            if cause := history.flaws.latest(
                history.entities[position], history.bars[position], reach
            ):
                reasons[place] = (
                    f"The state has no {quoted(name)}, which would look back to {cause}."
                )
        return reasons

    def withheld(self, fitted: Fitted, current: Table | None) -> list[str | None]:
        """Why each state gets no forecast, if it gets none. `current` is the dataset as it is."""
        times = fitted.history.times[self.positions]
        if why := self.outdated(fitted, current):
            return [why] * len(times)
        return [
            None
            if live
            else f"It is no longer live: its last row is of {day(time)}. Ask as of that time, or "
            "raise `max_age`."
            for time, live in zip(times.tolist(), self.live.tolist(), strict=True)
        ]

    def outdated(self, fitted: Fitted, current: Table | None) -> str | None:
        """Why a version that lacks rows up to `as_of` gives no forecast."""
        return None if self.limit == NEVER else self._staleness(fitted, current)

    def noted(self, fitted: Fitted, current: Table | None) -> str | None:
        """Without `as_of`, a version answers from its own last bar, and says if it is behind."""
        return self._staleness(fitted, current) if self.limit == NEVER else self.note

    def _staleness(self, fitted: Fitted, current: Table | None) -> str | None:
        """Whether the dataset has bars, from these states to `limit`, that the version lacks."""
        if current is None or current.time is None:
            return None
        if current is fitted.table and fitted.cutoff is None:
            return None
        own, times = fitted.history.times, current.frame[current.time].to_physical()
        latest = own[self.positions]
        since = int(latest[self.live].min(initial=latest.max()))
        is_bar = times.is_between(since, self.limit)
        states = fitted.spec.states
        if states and (price := find(states.column, current.frame.columns)):
            is_bar &= current.frame[price].is_not_null()
        lacking = int(is_bar.sum()) - int(np.count_nonzero((own >= since) & (own <= self.limit)))
        if lacking <= 0:
            return None
        return (
            f"The dataset has {lacking:,} rows up to {day(times.filter(is_bar).to_numpy().max())} "
            "that this version was not fitted on; refit the model, or ask as of an earlier time."
        )


def _reach(fitted: Fitted, name: str, lag: int | Span) -> int:
    """About how many bars a feature looks back; -1 for a stored cell of the row's own."""
    rows = lag if isinstance(lag, int) else 0
    if not is_derived(fitted.table, fitted.spec, name):
        return rows - 1
    measure, _, lookback = name.partition("_")
    bars = int(lookback) * (12 if measure == "liquidity" else 1) if lookback.isdigit() else 0
    return rows + max(bars, _WARM_UP)


def _named(by_entity: Ints, names: pl.Series | None, entities: Sequence[str]) -> Ints:
    if names is None:
        raise InvalidInputError("`entities` needs a dataset with an entity column; remove it.")
    given = pl.Series(entities, dtype=pl.String)
    positions = np.append(by_entity, -1)[codes_of(given, names)]
    if len(absent := given.filter(positions < 0)):
        raise InvalidInputError(
            f"No state of {listed(absent.to_list())} is stored by then; check the spelling, or "
            "give a later `as_of`."
        )
    return positions


def _note(as_of: object, limit: int, seen: Ints) -> str | None:
    asked = AskedTimes.of([as_of])
    last, age = int(seen[-1]), limit - int(seen[-1])
    if age > max(LONGEST_CLOSURE, 2 * (last - int(seen[-2:][0]))):
        return f"The latest row by `as_of` is of {day(last)}, {age // DAY:,} days before it."
    if limit < min(asked.instants[0], asked.walls[0]):
        return (
            "A date's bar is known only when its day, week or month is over, and `as_of` is "
            f"inside one, so nothing after {day(limit)} is used. Give a bar's own date to use "
            "that bar."
        )
    return None


@kernel
def _latest(times: Ints, entities: Codes, count: int, limit: int) -> Ints:
    """Each entity's position of the latest time up to `limit`, or -1."""
    positions, latest = np.full(count, -1), np.full(count, -NEVER)
    for i, time in enumerate(times):
        if latest[entities[i]] < time <= limit:
            positions[entities[i]], latest[entities[i]] = i, time
    return positions
