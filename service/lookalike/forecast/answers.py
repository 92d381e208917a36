"""Forecasts and neighbours as frames with a row per query."""

import io
import json
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from lookalike.arrays import NEVER, Ints
from lookalike.errors import InvalidInputError, TooLargeError
from lookalike.forecast.estimators import Weighted, average, vote
from lookalike.forecast.fitting import Fitted
from lookalike.forecast.history import History
from lookalike.forecast.neighborhoods import Neighborhoods, QueryBatch, find, stored
from lookalike.forecast.novelty import novelty
from lookalike.forecast.overlap import effective_k
from lookalike.forecast.queries import AsOf, Queries, latest, sent
from lookalike.forecast.reasons import reasons
from lookalike.frames import series
from lookalike.specs.models import MAX_LISTED, MAX_NEIGHBORS

_NEIGHBORS_AT_ONCE = 2**22
_NONE_IGNORED = pl.Series("ignored_features", [[]], pl.List(pl.String))

Row = dict[str, Any]


@dataclass(frozen=True, eq=False)
class Answer:
    """A row per query, with the fields of `Forecast` or `Neighborhood` as columns."""

    frame: pl.DataFrame
    device: str

    def json(self) -> bytes:
        """The `results` list of a reply."""
        out = io.BytesIO()
        series.with_iso_times(self.frame).write_json(out)
        return out.getvalue()

    def json_each(self) -> list[bytes]:
        """For each query, the `results` list of a reply to it alone."""
        if self.frame.height == 1:  # Writing lines plans a query, which takes ten times as long.
            return [self.json()]
        out = io.BytesIO()
        series.with_iso_times(self.frame).write_ndjson(out)
        return [b"[%b]" % line for line in out.getvalue().split(b"\n")[:-1]]


def predict(
    fitted: Fitted, queries: Queries | None = None, as_of: AsOf | None = None, k: int | None = None
) -> Answer:
    """Forecast each query, or else the states stored at the latest time up to `as_of`."""
    batch, keys = _ask(fitted, queries, as_of)
    return _answer(fitted, batch, keys, _checked_k(fitted, batch, k), _forecasts)


def neighbors(
    fitted: Fitted, queries: Queries | None = None, as_of: AsOf | None = None, k: int | None = None
) -> Answer:
    """The rows behind the forecasts that `predict` gives for the same arguments."""
    batch, keys = _ask(fitted, queries, as_of)
    k = _checked_k(fitted, batch, k)
    if len(batch) * k > MAX_LISTED:
        raise TooLargeError(
            f"{len(batch):,} queries at k={k} would list more than {MAX_LISTED:,} neighbours; "
            "send fewer queries at a time."
        )
    return _answer(fitted, batch, keys, k, _neighborhoods)


def one(near: Weighted, k: int, keys: list[pl.Series]) -> tuple[Row, list[Row]]:
    """The forecast and the neighbours of a search for a single query."""
    columns = [*keys, *_forecasts(near, k), *_context(near, k), *_neighborhoods(near, k)]
    [forecast] = json.loads(Answer(pl.DataFrame(columns), near.found.device).json())
    return forecast, forecast.pop("neighbors")


def _ask(
    fitted: Fitted, queries: Queries | None, as_of: AsOf | None
) -> tuple[QueryBatch, list[pl.Series]]:
    """The batch, and the columns that say which stored states it holds."""
    if queries is not None:
        return sent(fitted, queries, as_of), []
    positions = latest(fitted, as_of)
    return stored(fitted, positions), row_keys(fitted, positions)


def _checked_k(fitted: Fitted, batch: QueryBatch, k: int | None) -> int:
    if k is None:
        return fitted.spec.k
    if isinstance(k, bool) or not isinstance(k, int | np.integer) or not 1 <= k <= MAX_NEIGHBORS:
        raise InvalidInputError(f"k must be a whole number from 1 to {MAX_NEIGHBORS:,}, not {k!r}.")
    if (batch.as_of == NEVER).any():
        fitted.check_k(k)
    return int(k)


def _answer(
    fitted: Fitted,
    batch: QueryBatch,
    keys: list[pl.Series],
    k: int,
    describe: Callable[[Weighted, int], list[pl.Series]],
) -> Answer:
    frames, device = [], "cpu"
    step = max(1, _NEIGHBORS_AT_ONCE // min(k, fitted.history.count))
    for start in range(0, max(1, len(batch)), step):
        found = find(fitted, batch[start : start + step], k)
        near = Weighted.of(found, k, fitted.spec.weights)
        columns = [*describe(near, k), *_context(near, k)]
        frames.append(pl.DataFrame([*(key.slice(start, step) for key in keys), *columns]))
        device = device if found.device == "cpu" else found.device
    return Answer(frames[0] if len(frames) == 1 else pl.concat(frames), device)


def _context(near: Weighted, k: int) -> list[pl.Series]:
    found = near.found
    cutoffs = series.times("cutoff", found.ranges.cutoffs)
    return [cutoffs, _ignored(found), reasons(found, k, near.used)]


def _forecasts(near: Weighted, k: int) -> list[pl.Series]:
    classes = near.found.folds.fitted.history.classes
    return [
        *(_averages(near) if classes is None else _votes(near, classes)),
        pl.Series("k_used", near.used),
        series.numbers("effective_k", effective_k(near)),
        series.numbers("novelty", novelty(near.found, k)),
    ]


def _averages(near: Weighted) -> list[pl.Series]:
    averages = average(near)
    names = map(str, near.found.folds.fitted.spec.quantiles)
    levels = dict(zip(names, averages.quantiles.T, strict=True))
    quantiles = pl.DataFrame([pl.Series(*level) for level in levels.items()]).to_struct("quantiles")
    return [
        series.numbers("prediction", averages.prediction),
        series.numbers("std", averages.std),
        series.only(quantiles, near.used > 0),
    ]


def _votes(near: Weighted, classes: pl.Series) -> list[pl.Series]:
    votes, answered = vote(near), near.used > 0
    listed = votes.shares > 0
    names = series.pick(series.as_keys(classes), votes.classes[listed])
    shares = series.maps("probabilities", listed.sum(axis=1), names, votes.shares[listed])
    return [
        series.pick(classes, votes.winners).alias("prediction"),
        series.only(shares, answered),
        series.only(pl.Series("tie", votes.ties), answered),
    ]


def _neighborhoods(near: Weighted, k: int) -> list[pl.Series]:
    fitted, width = near.found.folds.fitted, near.positions.shape[1]
    listed = np.arange(width) < near.used[:, None]
    positions = near.positions[listed]
    fields = [
        pl.Series("row", fitted.history.rows[positions]),
        *row_keys(fitted, positions),
        pl.Series("distance", near.found.distances[:, :width][listed]),
        pl.Series("weight", near.weights[listed] / near.weights.sum(axis=1).repeat(near.used)),
        labels(fitted.history, positions).alias("target"),
    ]
    return [series.lists("neighbors", near.used, pl.DataFrame(fields).to_struct())]


def row_keys(fitted: Fitted, positions: Ints) -> list[pl.Series]:
    """The `time` and `entity` of stored rows."""
    history, names = fitted.history, fitted.history.entity_names
    times = history.times[positions] if fitted.timed else np.full(len(positions), NEVER)
    if names is None:
        return [series.times("time", times), series.nulls("entity", len(positions))]
    entities = series.pick(names, history.entities[positions])
    return [series.times("time", times), entities.alias("entity")]


def labels(history: History, positions: Ints) -> pl.Series:
    """The targets of stored rows; null for one that has none."""
    targets = history.targets[positions]
    if history.classes is None:
        return series.numbers("", targets)
    return series.pick(history.classes, np.nan_to_num(targets, nan=-1).astype(np.int64))


def _ignored(found: Neighborhoods) -> pl.Series:
    """Each query's ignored features; none if it has no fold."""
    if not found.folds.ignored.any():
        return _NONE_IGNORED.new_from_index(0, len(found.fold_ids))
    features = found.folds.fitted.summary.features
    ignored = np.zeros((len(found.folds.lo) + 1, len(features)), np.bool_)
    ignored[:-1] = found.folds.ignored
    ignored = ignored[found.fold_ids]
    names = series.pick(pl.Series(features, dtype=pl.String), ignored.nonzero()[1])
    return series.lists("ignored_features", ignored.sum(axis=1), names)
