"""One stored state's forecast, with its neighbours' features and price paths."""

import json
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from lookalike.arrays import NEVER, Floats, Ints
from lookalike.errors import InvalidInputError, TooLargeError, quoted
from lookalike.features.ranks import percentiles
from lookalike.forecast import answers
from lookalike.forecast.baselines import mean_targets
from lookalike.forecast.fitting import Fitted
from lookalike.forecast.neighborhoods import Neighborhoods, find, stored
from lookalike.forecast.queries import latest
from lookalike.specs.analogues import MAX_ANALOGUES, Analogues, AnaloguesRequest
from lookalike.specs.times import from_micros, to_micros

_HISTORY_POINTS = 2500
_STEPS_AHEAD = 60  # the most points of a path after its row; it reaches twice as far back
_BARS_AHEAD = 21  # of a path, when the horizon is not a number of bars
_SAMPLE = 10_000  # the most rows behind a percentile


def analogues(fitted: Fitted, request: AnaloguesRequest, version: int) -> Analogues:
    """The forecast and neighbours are those of `predict` and `neighbors` for that state."""
    k, history = request.k or fitted.k, fitted.history
    if k and k > MAX_ANALOGUES:
        raise TooLargeError(f"At most {MAX_ANALOGUES:,} analogues are listed; give a lower k.")
    query = _position(fitted, request)
    found = find(fitted, stored(fitted, query), k)
    columns = [*answers.row_keys(fitted, query), *answers.explained(found, k)]
    [forecast] = json.loads(answers.Answer(pl.DataFrame(columns), found.device).json())
    listed = forecast.pop("neighbors")
    bars, now = _Bars(fitted), int(history.times[query[0]])
    own, *theirs = _states(bars, found, np.r_[query, found.positions[0, : len(listed)]], now)
    series = bars.of_entity(query[0])
    before, after = series[history.times[series] < now], series[history.times[series] > now]
    known = (history.times if fitted.spec.states else history.known_at)[series] <= now
    names, present = history.entity_names, np.sort(history.entities[history.times == now])
    return Analogues.model_validate(
        {
            "version": version,
            "forecast": forecast,
            "benchmark": _plain(mean_targets(found))[0] if history.classes is None else None,
            "features": fitted.summary.features,
            "offsets": bars.offsets.tolist(),
            "query": own,
            "neighbors": [one | state for one, state in zip(listed, theirs, strict=True)],
            "history": bars.thinned(series[known]),
            "previous_time": next(iter(bars.times(before[-1:])), None),
            "entities": [] if names is None else names.gather(present).to_list(),
            "hindsight": {
                "target": answers.labels(history, query)[0],
                "path": _plain(bars.paths(query, NEVER)[0]),
                "history": bars.thinned(series[~known]),
                "next_time": next(iter(bars.times(after[:1])), None),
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


def _position(fitted: Fitted, request: AnaloguesRequest) -> Ints:
    """One position: the entity's latest state up to `as_of`."""
    if not fitted.timed:
        raise InvalidInputError(
            "Analogues are of a date, but the model's dataset has no time column; send queries "
            "to `neighbors` instead."
        )
    history, newest = fitted.history, latest(fitted, request.as_of)
    if request.entity is None:
        return newest[:1]
    names, limit = history.entity_names, to_micros(request.as_of) if request.as_of else NEVER
    code = None if names is None else names.index_of(request.entity)
    own = np.flatnonzero((history.entities == code) & (history.times <= limit))
    if len(own) == 0:
        raise InvalidInputError(
            f"No state of the entity {quoted(request.entity)} is stored by then; check the "
            "spelling, or give a later `as_of`."
        )
    return own[[history.times[own].argmax()]]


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
