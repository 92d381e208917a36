"""One stored state's forecast, with its neighbours' features and price paths."""

import json
from dataclasses import dataclass, replace
from datetime import datetime
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from lookalike.arrays import NEVER, Floats, Ints
from lookalike.errors import InvalidInputError
from lookalike.features.continuity import CHANGE, HOLE
from lookalike.features.ranks import percentiles
from lookalike.forecast import answers
from lookalike.forecast.baselines import base_rates, mean_targets
from lookalike.forecast.episodes import nearest_episodes
from lookalike.forecast.estimators import WeightedNeighbors, quantiles
from lookalike.forecast.fitting import Fitted
from lookalike.forecast.neighborhoods import Neighborhoods, find, stored
from lookalike.forecast.picking import Picked, evenly
from lookalike.forecast.prediction import chosen
from lookalike.frames.series import as_keys
from lookalike.report.units import Cadence
from lookalike.specs.analogues import MAX_ANALOGUES, Analogues, AnaloguesRequest, BarWords, Fan
from lookalike.specs.times import from_micros
from lookalike.tables import Table

_HISTORY_POINTS = 2500
_STEPS_AHEAD = 60  # the most points of a path after its row; it has twice as many before
_BARS_AHEAD = 21  # of a path, when the horizon is not a number of bars
_MIN_BACK = 10  # bars of a path before its row
_SAMPLE = 10_000  # the most rows behind a percentile or a fan


def analogues(
    fitted: Fitted, request: AnaloguesRequest, version: int, current: Table | None = None
) -> Analogues:
    """The forecast and neighbours are those of `predict` and `neighbors` for that state.

    `current` is the dataset as it is now, unless a version was named.
    """
    fitted = _outcome(fitted, request.outcome)
    k, history = request.k or fitted.k, fitted.history
    picked = Picked.of(fitted, request, k, current)
    query, series, bars = np.array([picked.position]), picked.series, _Bars(fitted, picked.position)
    batch = stored(fitted, query)
    if picked.stale:
        batch.as_of[:] = history.clock.times[0] - 1  # when nothing was usable
    found = find(fitted, batch, k)
    near, [count] = chosen(found, k)
    places = _listed(fitted, near.positions[0, :count], request.episodes)
    forecast = _forecast(found, k, picked, places)
    listed, now = forecast.pop("neighbors"), int(history.times[picked.position])
    own, *theirs = _states(bars, found, np.r_[query, near.positions[0, places]], now)
    before, after = series[history.times[series] < now], series[history.times[series] > now]
    known = (history.times if fitted.spec.states else history.known_at)[series] <= now
    return Analogues.model_validate(
        {
            "version": version,
            "forecast": forecast,
            "benchmark": _plain(mean_targets(found))[0] if history.classes is None else None,
            "base_rates": _base_rates(found),
            "features": fitted.summary.features,
            "offsets": bars.offsets.tolist(),
            "query": own | {"published": _published(fitted, picked.position)},
            "neighbors": [one | state for one, state in zip(listed, theirs, strict=True)],
            "fan": _fan(bars, near, count, now),
            "bars": bars.words(np.r_[before, query]),
            "history": bars.thinned(series[known]),
            "previous_time": next(iter(bars.times(before[-1:])), None),
            "entities": bars.entities_by(picked.limit),
            "hindsight": {
                "target": answers.labels(history, query)[0],
                "path": _plain(bars.paths(query, NEVER)[0]),
                "history": bars.thinned(series[~known]),
                "next_time": next(iter(bars.times(after[:1])), None),
                "edge": picked.edge,
            },
        }
    )


@dataclass(frozen=True, eq=False)
class _Bars:
    """Each entity's rows in order of time, by their positions in the model's history."""

    fitted: Fitted
    query: int

    @cached_property
    def levels(self) -> Floats:
        table, history, states = self.fitted.table, self.fitted.history, self.fitted.spec.states
        if states is None or history.levels is None:
            return history.targets if history.classes is None else history.targets * np.nan
        if not (states.price and states.jumps == "ignore"):
            return history.levels
        # The model adjusts later prices to earlier ones; a chart should end at the quoted price.
        quoted = table.frame[table.resolve(states.price)][int(history.rows[self.query])]
        scale = np.nan_to_num(quoted / history.levels[self.query], nan=1.0)
        return np.where(history.entities == history.entities[self.query], scale, 1) * history.levels

    @cached_property
    def offsets(self) -> Ints:
        spec, paths = self.fitted.spec, self.fitted.history.paths
        if spec.states is None:
            return np.empty(0, np.int64)
        ahead = spec.horizon if isinstance(spec.horizon, int) else _BARS_AHEAD
        steps = min(ahead, _STEPS_AHEAD)
        back = max(2 * ahead, _MIN_BACK, 0 if paths is None else int(paths.lengths.max()) - 1)
        points = min(back, 2 * _STEPS_AHEAD)
        before = np.arange(-points, 0) * back // points
        return np.concatenate([before, np.arange(steps + 1) * ahead // steps])

    def paths(self, positions: Ints, until: int) -> Floats:
        """(positions, offsets): each price over its row's, less 1, if it was known by `until`
        and no hole lies between."""
        history, centres = self.fitted.history, positions[:, None]
        along = self._by_bar.take(history.bars[centres] + self.offsets + 1, mode="clip")
        real = (along >= 0) & (history.entities[along] == history.entities[centres])
        breaks = history.flaws.bars[np.isin(history.flaws.kinds, (HOLE, CHANGE))]
        runs = [breaks.searchsorted(history.bars[some], "right") for some in (along, centres)]
        real &= runs[0] == runs[1]
        with np.errstate(over="ignore"):
            changes = self.levels[along] / self.levels[centres] - 1
        return np.where(real & (history.times[along] <= until), changes, np.nan)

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
        kept = positions[evenly(0, len(positions), _HISTORY_POINTS)]
        return {"times": self.times(kept), "levels": _plain(self.levels[kept])}

    @cached_property
    def _by_bar(self) -> Ints:
        """The position of each bar, shifted by one so that both ends hold -1."""
        bars = self.fitted.history.bars
        positions = np.full(bars.max() + 3, -1)
        positions[bars + 1] = np.arange(len(bars))
        return positions


def _outcome(fitted: Fitted, number: int) -> Fitted:
    outcomes = fitted.by_outcome()
    if number >= len(outcomes):
        raise InvalidInputError(f"`outcome` counts from 0, and the model has {len(outcomes)}.")
    return outcomes[number]


def _listed(fitted: Fitted, used: Ints, episodes: int | None) -> Ints:
    """The places of the neighbours to list."""
    if episodes:
        return nearest_episodes(fitted, fitted.history.times[used], episodes)
    return np.arange(min(len(used), MAX_ANALOGUES))


def _forecast(found: Neighborhoods, k: int | None, picked: Picked, places: Ints) -> Any:
    """As `predict` replies, with the neighbours at `places` as `neighbors` does."""
    keys = answers.row_keys(found.fitted, np.array([picked.position]))
    frame = pl.DataFrame([*keys, *answers.explained(found, k)])
    frame = frame.with_columns(pl.Series("neighbors", [frame["neighbors"][0].gather(places)]))
    [forecast] = json.loads(answers.Answer(frame, found.device).json())
    reason = forecast["reason"] and (picked.stale or picked.flaw or forecast["reason"])
    return forecast | {"reason": reason, "note": picked.note}


def _published(fitted: Fitted, position: int) -> dict[str, datetime | None] | None:
    times = {name: int(some[position]) for name, some in fitted.history.published.items()}
    return {name: None if at == NEVER else from_micros(at) for name, at in times.items()} or None


def _base_rates(found: Neighborhoods) -> dict[str, float] | None:
    if (classes := found.fitted.history.classes) is None:
        return None
    rates = zip(as_keys(classes), base_rates(found, len(classes))[0].tolist(), strict=True)
    return {name: rate for name, rate in rates if rate}


def _fan(bars: _Bars, near: WeightedNeighbors, count: int, now: int) -> Fan:
    """Each offset is taken as a query, whose targets are the neighbours' changes by then."""
    some = evenly(0, count, _SAMPLE)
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
    usable = stored_values[evenly(found.ranges.lo[0], found.ranges.hi[0], _SAMPLE)]
    fields = {
        "features": values,
        "percentiles": percentiles(usable, values),
        "level": levels,
        "path": bars.paths(positions, now),
    }
    rows = zip(*map(_plain, fields.values()), strict=True)
    return [dict(zip(fields, row, strict=True)) for row in rows]


def _plain(values: Floats) -> list[Any]:
    """As JSON has them: None for what is not finite."""
    cells = values.astype(object)
    cells[~np.isfinite(values)] = None
    return list(cells.tolist())
