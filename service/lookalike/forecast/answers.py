"""Forecasts and neighbours as frames with a row per query."""

import io
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from lookalike.arrays import NEVER, Floats, Ints, Mask
from lookalike.errors import InvalidInputError, TooLargeError
from lookalike.forecast import extra_columns
from lookalike.forecast.estimators import Votes
from lookalike.forecast.fitting import Fitted
from lookalike.forecast.history import History
from lookalike.forecast.neighborhoods import Neighborhoods, QueryBatch, find, stored
from lookalike.forecast.prediction import chosen, forecasts
from lookalike.forecast.queries import AsOf, Queries, latest_states, sent
from lookalike.forecast.reasons import cautions, reasons
from lookalike.frames import series
from lookalike.specs.models import MAX_LISTED, MAX_NEIGHBORS, check_levels, resolves
from lookalike.tables import Table

_NEIGHBORS_AT_ONCE = 2**22
_NONE_IGNORED = pl.Series("ignored_features", [[]], pl.List(pl.String))


@dataclass(frozen=True, eq=False)
class Answer:
    """A row per query and outcome, with the fields of `Forecast` or `Neighborhood` as columns."""

    frame: pl.DataFrame
    device: str
    outcomes: int = 1  # rows per query

    def json(self) -> bytes:
        """The `results` list of a reply."""
        out = io.BytesIO()
        series.with_iso_times(self.frame).write_json(out)
        return out.getvalue()

    def json_each(self) -> list[bytes]:
        """For each query, the `results` list of a reply to it alone."""
        if (
            self.frame.height == self.outcomes
        ):  # Writing lines plans a query, which takes ten times as long.
            return [self.json()]
        out = io.BytesIO()
        series.with_iso_times(self.frame).write_ndjson(out)
        lines, each = out.getvalue().split(b"\n")[:-1], self.outcomes
        return [b"[%b]" % b",".join(lines[i : i + each]) for i in range(0, len(lines), each)]


@dataclass(frozen=True, eq=False)
class Prepared:
    """Checked queries, to be answered at once or a slice at a time."""

    fitted: Fitted
    batch: QueryBatch
    keys: list[pl.Series]  # of stored states: `time` and `entity`,
    remarks: list[pl.Series]  # and a `reason` that comes before the search's own, and `note`
    k: int | None  # None if it is learned, up to `fitted.summary.k`
    describe: Callable[[Neighborhoods, int | None], list[pl.Series]]

    def __len__(self) -> int:
        return len(self.batch)

    def answer(self, part: slice | None = None) -> Answer:
        batch, keys, remarks = self.batch, self.keys, self.remarks
        if part is not None:
            batch, keys, remarks = batch[part], [k[part] for k in keys], [r[part] for r in remarks]
        answer = _answer(self.fitted, batch, keys, self.k, self.describe)
        if not remarks:
            return answer
        frame, each = answer.frame, answer.outcomes
        known, note = (
            one.gather(np.arange(len(one)).repeat(each)) if each > 1 else one for one in remarks
        )
        if known.null_count() < len(known):
            own = frame["reason"]
            reason = known.zip_with(known.is_not_null() & own.is_not_null(), own)
            frame.replace_column(frame.get_column_index("reason"), reason)
        return replace(answer, frame=frame.hstack([note]))


def prepare(
    fitted: Fitted,
    queries: Queries | None = None,
    as_of: AsOf | None = None,
    k: int | None = None,
    entities: Sequence[str] | None = None,
    columns: Sequence[str] | None = None,
    *,
    listed: bool = False,
    current: Table | None = None,
) -> Prepared:
    """`listed` asks for the neighbours in place of the forecasts.

    `current` is the dataset as it is now: a stored state that it has outdated gets no answer.
    """
    batch, keys, remarks = _ask(fitted, queries, as_of, entities, current)
    if listed:
        describe = partial(_neighborhoods, columns=extra_columns.resolved(fitted, columns or ()))
        return Prepared(fitted, batch, keys, remarks, _listable_k(fitted, batch, k), describe)
    if columns:
        raise InvalidInputError(
            "`columns` are listed with `neighbors`; ask for those, or remove it."
        )
    k, levels = _checked_k(fitted, batch, k), fitted.spec.quantiles
    if k and fitted.summary.method == "plain" and resolves(levels, fitted.summary.k):
        check_levels(levels, k)
    return Prepared(fitted, batch, keys, remarks, k, _forecasts)


def predict(fitted: Fitted, *args: Any, **options: Any) -> Answer:
    """Forecast each query, or else each entity's latest state. The arguments are `prepare`'s."""
    return prepare(fitted, *args, **options).answer()


def neighbors(fitted: Fitted, *args: Any, **options: Any) -> Answer:
    """The rows behind the forecasts that `predict` gives for the same arguments."""
    return prepare(fitted, *args, **options, listed=True).answer()


def predict_with_neighbors(fitted: Fitted, *args: Any, **options: Any) -> Answer:
    """The columns of `predict`, then `neighbors`, from one search."""
    return replace(prepare(fitted, *args, **options, listed=True), describe=explained).answer()


def explained(found: Neighborhoods, k: int | None) -> list[pl.Series]:
    """A search's forecasts with their neighbours."""
    return [*_forecasts(found, k), _listed(found, k)]


def _listable_k(fitted: Fitted, batch: QueryBatch, k: int | None) -> int | None:
    k = _checked_k(fitted, batch, k)
    outcomes = len(fitted.history.outcomes) or 1
    if len(batch) * outcomes * (most := k or fitted.summary.k) > MAX_LISTED:
        raise TooLargeError(
            f"{len(batch):,} queries at k={most} would list more than {MAX_LISTED:,} neighbours; "
            "send fewer queries at a time."
        )
    return k


def _ask(
    fitted: Fitted,
    queries: Queries | None,
    as_of: AsOf | None,
    entities: Sequence[str] | None,
    current: Table | None,
) -> tuple[QueryBatch, list[pl.Series], list[pl.Series]]:
    """The batch and, if it holds stored states, their keys and remarks."""
    if queries is not None:
        if entities is not None:
            raise InvalidInputError("`entities` picks stored states; leave it or `queries` out.")
        return sent(fitted, queries, as_of), [], []
    states = latest_states(fitted, as_of, entities)
    batch, withheld = stored(fitted, states.positions), states.withheld(fitted, current)
    # Nothing is usable before the first row.
    batch.as_of[[why is not None for why in withheld]] = fitted.history.clock.times[0] - 1
    known = [why or flaw for why, flaw in zip(withheld, states.spoiled(fitted), strict=True)]
    remarks = {"reason": known, "note": [states.noted(fitted, current)] * len(known)}
    keys = row_keys(fitted, states.positions)
    return batch, keys, [pl.Series(name, texts, pl.String) for name, texts in remarks.items()]


def _checked_k(fitted: Fitted, batch: QueryBatch, k: int | None) -> int | None:
    if k is None:
        return fitted.k
    if isinstance(k, bool) or not isinstance(k, int | np.integer) or not 1 <= k <= MAX_NEIGHBORS:
        raise InvalidInputError(f"k must be a whole number from 1 to {MAX_NEIGHBORS:,}, not {k!r}.")
    if (batch.as_of == NEVER).any():
        fitted.check_k(k)
    return int(k)


def _answer(
    fitted: Fitted,
    batch: QueryBatch,
    keys: list[pl.Series],
    k: int | None,
    describe: Callable[[Neighborhoods, int | None], list[pl.Series]],
) -> Answer:
    frames, device = [], "cpu"
    step = max(1, _NEIGHBORS_AT_ONCE // min(k or fitted.summary.k, fitted.history.count))
    for start in range(0, max(1, len(batch)), step):
        found = find(fitted, batch[start : start + step], k)
        own = [key.slice(start, step) for key in keys]
        each = [pl.DataFrame([*own, *describe(one, k)]) for one in found.by_outcome()]
        frames.append(each[0] if len(each) == 1 else by_query(fitted, each, "target", len(keys)))
        device = device if found.device == "cpu" else found.device
    return Answer(frames[0] if len(frames) == 1 else pl.concat(frames), device, len(each))


def by_query(fitted: Fitted, frames: list[pl.DataFrame], name: str, place: int) -> pl.DataFrame:
    """Each outcome's rows, named from column `place` on, with a query's rows together."""
    outcomes, size = fitted.summary.outcomes, frames[0].height
    horizons = [one.horizon for one in outcomes]
    in_bars = all(isinstance(one, int | None) for one in horizons)
    names = {
        name: [one.target for one in outcomes],
        "horizon": pl.Series(horizons, dtype=pl.Int64) if in_bars else list(map(str, horizons)),
    }
    queries, numbers = np.divmod(np.arange(size * len(frames)), len(frames))
    whole = pl.concat(frames, how="diagonal")[numbers * size + queries].get_columns()
    return pl.DataFrame([*whole[:place], *pl.DataFrame(names)[numbers], *whole[place:]])


def _context(found: Neighborhoods, k: int | None) -> list[pl.Series]:
    cutoffs = series.times("cutoff", found.ranges.cutoffs)
    return [cutoffs, _ignored(found), reasons(found, k or 1, found.used(k))]


def _forecasts(found: Neighborhoods, k: int | None) -> list[pl.Series]:
    made, classes = forecasts(found, k), found.fitted.history.classes
    details, answered = dict(made.details), made.k_used > 0
    if isinstance(made.prediction, Votes):
        assert classes is not None
        columns = _votes(made.prediction, classes, answered)
        columns += [_shares(name, one, classes, answered) for name, one in made.votes.items()]
    else:
        columns = [
            series.numbers("prediction", made.prediction),
            series.numbers("std", details.pop("std")),
            series.only(_by_level("quantiles", "quantile_", details), answered),
        ]
        if any(name.startswith("shortfall_") for name in details):
            shortfalls = _by_level("expected_shortfall", "shortfall_", details)
            columns.append(series.only(shortfalls, answered))
    if made.outcomes is not None:
        columns.append(cautions(made.outcomes))
    others = (series.numbers(name, values) for name, values in details.items())
    return [*columns, pl.Series("k_used", made.k_used), *others, *_context(found, k)]


def _by_level(name: str, prefix: str, details: dict[str, Floats]) -> pl.Series:
    """One column of objects, from the details with that prefix, which are taken out."""
    keys = [key for key in details if key.startswith(prefix)]
    levels = [pl.Series(key.removeprefix(prefix), details.pop(key)) for key in keys]
    return pl.DataFrame(levels).to_struct(name)


def _votes(votes: Votes, classes: pl.Series, answered: Mask) -> list[pl.Series]:
    return [
        series.pick(classes, votes.winners).alias("prediction"),
        _shares("probabilities", votes, classes, answered),
        series.only(pl.Series("tie", votes.ties), answered),
    ]


def _shares(name: str, votes: Votes, classes: pl.Series, answered: Mask) -> pl.Series:
    listed = votes.shares > 0
    keys = series.pick(series.as_keys(classes), votes.classes[listed])
    return series.only(series.maps(name, listed.sum(axis=1), keys, votes.shares[listed]), answered)


def _neighborhoods(found: Neighborhoods, k: int | None, columns: Sequence[str]) -> list[pl.Series]:
    return [_listed(found, k, columns), *_context(found, k)]


def _listed(found: Neighborhoods, k: int | None, columns: Sequence[str] = ()) -> pl.Series:
    fitted, (near, used) = found.fitted, chosen(found, k)
    listed = np.arange(near.positions.shape[1]) < used[:, None]
    positions = near.positions[listed]
    fields = [
        pl.Series("row", fitted.history.rows[positions]),
        *row_keys(fitted, positions),
        pl.Series("distance", found.distances[:, : listed.shape[1]][listed]),
        pl.Series("weight", near.weights[listed] / _totals(near.weights, k).repeat(used)),
        labels(fitted.history, positions).alias("target"),
    ]
    if columns:
        fields.append(extra_columns.of_rows(fitted, columns, positions))
    if published := fitted.history.published:
        times = [series.times(name, known[positions]) for name, known in published.items()]
        fields.append(pl.DataFrame(times).to_struct("published"))
    return series.lists("neighbors", used, pl.DataFrame(fields).to_struct())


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
    features = found.fitted.summary.features
    ignored = np.zeros((len(found.folds.lo) + 1, len(features)), np.bool_)
    ignored[:-1] = found.folds.ignored
    ignored = ignored[found.fold_ids]
    names = series.pick(pl.Series(features, dtype=pl.String), ignored.nonzero()[1])
    return series.lists("ignored_features", ignored.sum(axis=1), names)


def _totals(weights: Floats, k: int | None) -> Floats:
    """Where k is learned the padding varies with the batch, and must not change the rounding."""
    return np.asarray(weights.sum(axis=1) if k else weights.cumsum(axis=1)[:, -1])
