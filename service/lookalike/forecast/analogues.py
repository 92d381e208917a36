"""One stored state's forecast, with its neighbours' features and price paths."""

import json
from dataclasses import dataclass, replace
from datetime import datetime
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from lookalike.arrays import NEVER, Floats, Ints, Mask
from lookalike.errors import InvalidInputError, quoted
from lookalike.features.ranks import percentiles
from lookalike.forecast import answers
from lookalike.forecast.baselines import base_rates, mean_targets
from lookalike.forecast.episodes import nearest_episodes
from lookalike.forecast.estimators import WeightedNeighbors, quantiles
from lookalike.forecast.fitting import Fitted
from lookalike.forecast.neighborhoods import Neighborhoods, find, stored
from lookalike.forecast.prediction import chosen
from lookalike.forecast.queries import latest
from lookalike.frames.series import as_keys
from lookalike.report.units import Cadence
from lookalike.specs.analogues import MAX_ANALOGUES, Analogues, AnaloguesRequest, BarWords, Fan
from lookalike.specs.times import from_micros, to_micros

_HISTORY_POINTS = 2500
_STEPS_AHEAD = 60  # the most points of a path after its row; it reaches twice as far back
_BARS_AHEAD = 21  # of a path, when the horizon is not a number of bars
_SAMPLE = 10_000  # the most rows behind a percentile or a fan
_PROBES = 16


def analogues(fitted: Fitted, request: AnaloguesRequest, version: int) -> Analogues:
    """The forecast and neighbours are those of `predict` and `neighbors` for that state."""
    fitted = fitted.by_outcome()[0]
    k, history, bars = request.k or fitted.k, fitted.history, _Bars(fitted)
    query = _position(bars, request, k)
    found = find(fitted, stored(fitted, query), k)
    near, [count] = chosen(found, k)
    places = _listed(fitted, near.positions[0, :count], request.episodes)
    forecast = _forecast(found, k, query, places)
    listed, now = forecast.pop("neighbors"), int(history.times[query[0]])
    own, *theirs = _states(bars, found, np.r_[query, near.positions[0, places]], now)
    series = bars.of_entity(query[0])
    before, after = series[history.times[series] < now], series[history.times[series] > now]
    known = (history.times if fitted.spec.states else history.known_at)[series] <= now
    asked = NEVER if request.as_of is None else to_micros(request.as_of)
    is_past_the_end = now < asked < NEVER and len(after) == 0
    return Analogues.model_validate(
        {
            "version": version,
            "forecast": forecast,
            "benchmark": _plain(mean_targets(found))[0] if history.classes is None else None,
            "base_rates": _base_rates(found),
            "features": fitted.summary.features,
            "offsets": bars.offsets.tolist(),
            "query": own,
            "neighbors": [one | state for one, state in zip(listed, theirs, strict=True)],
            "fan": _fan(bars, near, count, now),
            "bars": bars.words(np.r_[before, query]),
            "history": bars.thinned(series[known]),
            "previous_time": next(iter(bars.times(before[-1:])), None),
            "entities": bars.entities_by(max(asked, now)),
            "hindsight": {
                "target": answers.labels(history, query)[0],
                "path": _plain(bars.paths(query, NEVER)[0]),
                "history": bars.thinned(series[~known]),
                "next_time": next(iter(bars.times(after[:1])), None),
                "edge": "first" if asked < now else "last" if is_past_the_end else None,
            },
        }
    )


@dataclass(frozen=True, eq=False)
class _Bars:
    """Each entity's rows in order of time, by their positions in the model's history."""

    fitted: Fitted

    @cached_property
    def levels(self) -> Floats:
        table, history, states = self.fitted.table, self.fitted.history, self.fitted.spec.states
        if states is None:
            return history.targets if history.classes is None else history.targets * np.nan
        prices = table.frame[table.resolve(states.column)].to_numpy()[history.rows]
        return np.where(prices > 0, prices, np.nan)

    @cached_property
    def offsets(self) -> Ints:
        spec = self.fitted.spec
        if spec.states is None:
            return np.empty(0, np.int64)
        ahead = spec.horizon if isinstance(spec.horizon, int) else _BARS_AHEAD
        steps = min(ahead, _STEPS_AHEAD)
        return np.arange(-2 * steps, steps + 1) * ahead // steps

    def paths(self, positions: Ints, until: int) -> Floats:
        """(positions, offsets): each price over its row's, less 1, if it was known by `until`."""
        history, centres = self.fitted.history, positions[:, None]
        along = self._by_bar.take(history.bars[centres] + self.offsets + 1, mode="clip")
        real = (along >= 0) & (history.entities[along] == history.entities[centres])
        with np.errstate(over="ignore"):
            changes = self.levels[along] / self.levels[centres] - 1
        return np.where(real & (history.times[along] <= until), changes, np.nan)

    def of_entity(self, position: int) -> Ints:
        history = self.fitted.history
        own = np.flatnonzero(history.entities == history.entities[position])
        return own[np.argsort(history.bars[own])]

    def entities_by(self, time: int) -> list[str]:
        history, names = self.fitted.history, self.fitted.history.entity_names
        codes = np.flatnonzero(np.bincount(history.entities[history.times <= time]))
        return [] if names is None else names.gather(codes).to_list()

    def words(self, positions: Ints) -> BarWords:
        cadence = Cadence.of(answers.row_keys(self.fitted, positions)[0])
        horizon = next(iter(self.fitted.spec.horizons), None)
        ahead = None if horizon is None else cadence.next(horizon)
        return BarWords(
            ahead=ahead, name=cadence.name, unit=cadence.unit, per_year=cadence.per_year
        )

    def times(self, positions: Ints) -> list[datetime]:
        return list(map(from_micros, self.fitted.history.times[positions].tolist()))

    def thinned(self, positions: Ints) -> dict[str, Any]:
        kept = positions[_evenly(0, len(positions), _HISTORY_POINTS)]
        return {"times": self.times(kept), "levels": _plain(self.levels[kept])}

    @cached_property
    def _by_bar(self) -> Ints:
        """The position of each bar, shifted by one so that both ends hold -1."""
        bars = self.fitted.history.bars
        positions = np.full(bars.max() + 3, -1)
        positions[bars + 1] = np.arange(len(bars))
        return positions


def _position(bars: _Bars, request: AnaloguesRequest, k: int | None) -> Ints:
    """The entity's latest state up to `as_of`, or under `clamp` its first with a forecast."""
    fitted, times = bars.fitted, bars.fitted.history.times
    if not fitted.timed:
        raise InvalidInputError(
            "Analogues are of a date, but the model's dataset has no time column; send queries "
            "to `neighbors` instead."
        )
    series = bars.of_entity(_any_position(fitted, request))
    limit = NEVER if request.as_of is None else to_micros(request.as_of)
    query = series[times[series] <= limit][-1:]
    if request.clamp and not _have_forecasts(fitted, query, k).any():
        first = _first_forecast(fitted, series, k)
        if len(query) == 0 or (times[first] > limit).any():
            return first if len(first) else series[:1]
    if len(query) == 0:
        raise _no_state(request.entity)
    return query


def _any_position(fitted: Fitted, request: AnaloguesRequest) -> int:
    """Of the entity that was asked for, or else of the first that is live at `as_of`."""
    history, names = fitted.history, fitted.history.entity_names
    if request.entity is None:
        start = from_micros(history.times.min())
        as_of = max(request.as_of, start) if request.clamp and request.as_of else request.as_of
        return int(latest(fitted, as_of)[0])
    own = history.entities == (None if names is None else names.index_of(request.entity))
    if not own.any():
        raise _no_state(request.entity)
    return int(own.argmax())


def _no_state(entity: str | None) -> InvalidInputError:
    return InvalidInputError(
        f"No state of the entity {quoted(entity)} is stored by then; check the spelling, or give a "
        "later `as_of`."
    )


def _first_forecast(fitted: Fitted, series: Ints, k: int | None) -> Ints:
    """The position of the first, if any: evenly spaced probes narrow down where they begin."""
    lo, hi = 0, len(series)
    while True:
        probes = _evenly(lo, hi, _PROBES)
        answered = np.flatnonzero(_have_forecasts(fitted, series[probes], k))[:1]
        if len(answered) == 0 or answered[0] == 0 or len(probes) == hi - lo:
            return series[probes[answered]]
        lo, hi = probes[answered[0] - 1] + 1, probes[answered[0]] + 1


def _have_forecasts(fitted: Fitted, positions: Ints, k: int | None) -> Mask:
    return find(fitted, stored(fitted, positions), k).used(k) > 0


def _listed(fitted: Fitted, used: Ints, episodes: int | None) -> Ints:
    """The places of the neighbours to list."""
    if episodes:
        return nearest_episodes(fitted, fitted.history.times[used], episodes)
    return np.arange(min(len(used), MAX_ANALOGUES))


def _forecast(found: Neighborhoods, k: int | None, query: Ints, places: Ints) -> Any:
    """As `predict` replies, with the neighbours at `places` as `neighbors` does."""
    frame = pl.DataFrame([*answers.row_keys(found.fitted, query), *answers.explained(found, k)])
    frame = frame.with_columns(pl.Series("neighbors", [frame["neighbors"][0].gather(places)]))
    return json.loads(answers.Answer(frame, found.device).json())[0]


def _base_rates(found: Neighborhoods) -> dict[str, float] | None:
    if (classes := found.fitted.history.classes) is None:
        return None
    rates = zip(as_keys(classes), base_rates(found, len(classes))[0].tolist(), strict=True)
    return {name: rate for name, rate in rates if rate}


def _fan(bars: _Bars, near: WeightedNeighbors, count: int, now: int) -> Fan:
    """Each offset is taken as a query, whose targets are the neighbours' changes by then."""
    some = _evenly(0, count, _SAMPLE)
    paths = np.ascontiguousarray(bars.paths(near.positions[0, some], now).T)
    if paths.size == 0:
        return Fan(low=[], mean=[], high=[])
    along = replace(
        near,
        positions=np.arange(paths.size).reshape(paths.shape),
        weights=np.where(np.isfinite(paths), near.weights[0, some], 0.0),
        targets=paths.ravel(),
    )
    low, high = quantiles(along, [0.1, 0.9]).T
    return Fan(low=_plain(low), mean=_plain(along.means), high=_plain(high))


def _states(bars: _Bars, found: Neighborhoods, positions: Ints, now: int) -> list[dict[str, Any]]:
    """The query's comes first. Its own target is hindsight, so it is no level."""
    stored_values = bars.fitted.history.values
    values, levels = stored_values[positions], bars.levels[positions]
    if bars.fitted.spec.states is None:
        levels[0] = np.nan
    usable = stored_values[_evenly(found.ranges.lo[0], found.ranges.hi[0], _SAMPLE)]
    fields = {
        "features": values,
        "percentiles": percentiles(usable, values),
        "level": levels,
        "path": bars.paths(positions, now),
    }
    rows = zip(*map(_plain, fields.values()), strict=True)
    return [dict(zip(fields, row, strict=True)) for row in rows]


def _evenly(lo: int, hi: int, most: int) -> Ints:
    """At most that many numbers of the range, both ends among them."""
    return np.linspace(lo, hi - 1, min(hi - lo, most)).round().astype(np.int64)


def _plain(values: Floats) -> list[Any]:
    """As JSON has them: None for what is not finite."""
    cells = values.astype(object)
    cells[~np.isfinite(values)] = None
    return list(cells.tolist())
