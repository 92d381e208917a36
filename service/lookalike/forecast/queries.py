"""Queries as users send them, checked and turned into arrays."""

from collections.abc import Mapping, Sequence
from datetime import date, datetime
from itertools import chain
from operator import itemgetter, methodcaller
from typing import Any, TypeAlias

import numpy as np
import polars as pl
from numpy.typing import NDArray

from lookalike.arrays import Floats, Ints
from lookalike.errors import InvalidInputError, listed, quoted
from lookalike.features.columns import LARGEST, by_feature, codes_of, finite_or_nan
from lookalike.features.dates import AskedTimes
from lookalike.forecast.dated import RawRows, time_column
from lookalike.forecast.fitting import Fitted
from lookalike.forecast.history import grouped
from lookalike.forecast.latest import LatestStates
from lookalike.forecast.neighborhoods import QueryBatch
from lookalike.forecast.path_queries import take_paths
from lookalike.frames import series
from lookalike.frames.zones import to_wall
from lookalike.tables import read_times
from lookalike.tables.table import TIME, find

Queries: TypeAlias = Sequence[Mapping[str, Any] | Sequence[Any]] | NDArray[Any] | pl.DataFrame
AsOf: TypeAlias = str | date | Sequence[str | date] | NDArray[Any] | pl.Series

LIVE = "live"  # as an `as_of`: every row, and no regard to the queries' own times

_Extras: TypeAlias = dict[str, Any]  # the cells of `as_of` and of the `within` column, if sent
_FEW = 16  # below this many times, a column costs more than reading them one by one


def sent(fitted: Fitted, queries: Queries, as_of: AsOf | None) -> QueryBatch:
    """The batch that a user's queries stand for."""
    live = isinstance(as_of, str) and as_of == LIVE
    raw = None if live else _raw_rows(fitted, queries)
    queries, paths = take_paths(fitted, queries, raw)
    values, extras = _cells(fitted, queries)
    if "as_of" in extras and as_of is not None:
        raise InvalidInputError("`as_of` is given both with the queries and beside them; give one.")
    as_of, history = None if live else extras.get("as_of", as_of), fitted.history
    if raw and as_of is None:
        times = history.clock.known_until(AskedTimes(raw.times, raw.times))
    else:
        times = _times(fitted, as_of, len(values))
    values = _checked(fitted, np.require(values, np.float64, ["C", "W"]), may_lack=bool(raw))
    if sections := raw.sections(fitted) if raw else history.sections:
        values = sections.rank(
            values, raw.times if raw and sections is not history.sections else times
        )
    groups = _groups(fitted, extras, len(values))
    if history.bar_lengths is not None:
        groups = grouped(groups, history.bar_lengths, times, raw.lengths() if raw else None)
    return QueryBatch(values, times, groups, raw.units() if raw else None, paths)


def latest_states(
    fitted: Fitted, as_of: AsOf | None, entities: Sequence[str] | None
) -> LatestStates:
    if _is_many(as_of):
        raise InvalidInputError("A list of `as_of` times needs a query for each; give one time.")
    return LatestStates.of(fitted, None if as_of == LIVE else as_of, entities)


def _raw_rows(fitted: Fitted, queries: Queries) -> RawRows | None:
    """If the queries carry times."""
    if isinstance(queries, list | tuple) and queries and isinstance(queries[0], Mapping):
        keys = chain.from_iterable(one for one in queries if isinstance(one, Mapping))
        if not time_column(fitted.table, list(map(str, dict.fromkeys(keys)))):
            return None
        try:
            queries = pl.DataFrame(queries, infer_schema_length=None, strict=False)
        except (pl.exceptions.PolarsError, TypeError, ValueError, OverflowError):
            raise InvalidInputError(
                "Queries with times must all be objects, with one type of value under each name."
            ) from None
    if not isinstance(queries, pl.DataFrame) or queries.is_empty():
        return None
    of_times = [name for name, dtype in queries.schema.items() if dtype in (pl.Date, pl.Datetime)]
    time = time_column(fitted.table, queries.columns, of_times)
    return RawRows.of(fitted, queries, time) if time else None


def _cells(fitted: Fitted, queries: Queries) -> tuple[Floats, _Extras]:
    features, groups = fitted.summary.features, fitted.history.group_names
    optional = ["as_of"] if groups is None else ["as_of", groups.name]
    ignored = [fitted.table.time] if fitted.table.time else []  # under `LIVE`
    if isinstance(queries, pl.DataFrame):
        return _from_frame(queries, features, optional)
    if isinstance(queries, np.ndarray) and queries.ndim == 2:
        return _from_rows(queries, features), {}
    if isinstance(queries, list | tuple):
        kinds = set(map(type, queries))
        if all(issubclass(kind, list | tuple | np.ndarray) for kind in kinds):
            return _from_rows(queries, features), {}
        if all(issubclass(kind, Mapping) for kind in kinds):
            return _from_objects(queries, features, optional + ignored)
    raise InvalidInputError(
        "`queries` must be a table, a list of objects by feature name, or a list of arrays in "
        f"the order {listed(features)}; put a single query in a list, and do not mix the two."
    )


def _from_frame(
    frame: pl.DataFrame, features: list[str], optional: list[str]
) -> tuple[Floats, _Extras]:
    names, values = frame.columns, np.empty((len(features), frame.height))
    for line, feature in zip(values, features, strict=True):
        if (name := find(feature, names)) is None:
            raise InvalidInputError(
                f"The queries have no column {quoted(feature)}; they need {listed(features)}."
            )
        column = frame[name]
        if not (column.dtype.is_numeric() or column.dtype in (pl.Boolean, pl.Null)):
            raise InvalidInputError(
                f"The feature {quoted(name)} must be a number, but the queries hold "
                f"{column.dtype}; send numbers."
            )
        line[:] = (column if column.dtype == pl.Float64 else column.cast(pl.Float64)).to_numpy()
    return values.T, {key: frame[name] for key in optional if (name := find(key, names))}


def _from_objects(
    queries: Sequence[Any], features: list[str], optional: list[str]
) -> tuple[Floats, _Extras]:
    keys = {key: key for key in dict.fromkeys(chain.from_iterable(queries))}
    spelt = by_feature(keys, list(dict.fromkeys(features + optional)), "A query")

    def cells(name: str) -> list[Any]:
        return list(map(methodcaller("get", spelt.get(name, name)), queries))

    try:
        rows = list(map(itemgetter(*(spelt[name] for name in features)), queries))
        rows = rows if len(features) > 1 else list(zip(rows))
    except KeyError:  # An absent key is a missing value.
        rows = list(zip(*map(cells, features), strict=True))
    extras = {name: cells(name) for name in optional if name in spelt}
    return _from_rows(rows, features), extras


def _from_rows(rows: Sequence[Any] | NDArray[Any], features: list[str]) -> Floats:
    if len(rows) == 0:
        return np.empty((0, len(features)))
    try:
        values = np.asarray(rows, np.float64)
        if values.shape == (len(rows), len(features)):
            return values
    except (ValueError, TypeError, OverflowError):
        pass
    raise InvalidInputError(_first_fault(rows, features))


def _first_fault(rows: Sequence[Any] | NDArray[Any], features: list[str]) -> str:
    for number, row in enumerate(rows):
        if len(row) != len(features):
            return (
                f"Query {number} has {len(row)} values, but the model has {len(features)} "
                f"features; send {listed(features)} in that order."
            )
        for name, cell in zip(features, row, strict=True):
            try:
                float(0 if cell is None else cell)
            except (ValueError, TypeError, OverflowError):
                return f"Query {number} has {quoted(cell)} for {quoted(name)}; send a number."
    return f"Each query must hold one number for each of {listed(features)}."


def _checked(fitted: Fitted, values: Floats, may_lack: bool) -> Floats:
    if np.abs(values).max(initial=0) <= LARGEST:
        return values
    features = fitted.summary.features
    values = np.column_stack(list(map(finite_or_nan, values.T, features)))
    if not (may_lack or fitted.distance.fills) and np.isnan(values).any():
        number, feature = np.argwhere(np.isnan(values))[0]
        raise InvalidInputError(
            f"Query {number} has a missing or infinite {quoted(features[feature])}; send a "
            "number, or fit with `missing` 'median'."
        )
    return values


def _is_many(as_of: object) -> bool:
    return isinstance(as_of, list | tuple) or len(getattr(as_of, "shape", ())) > 0


def _times(fitted: Fitted, as_of: Any, size: int) -> Ints:
    if as_of is not None and not fitted.timed:
        raise InvalidInputError("`as_of` needs a dataset with a time column; remove it.")
    clock = fitted.history.clock
    if not _is_many(as_of):
        return np.full(size, clock.limit(as_of))
    if len(as_of) != size:
        raise InvalidInputError(
            f"`as_of` has {len(as_of)} times for {size} queries; give one time, or one for each."
        )
    if isinstance(as_of, np.ndarray):
        as_of = as_of.astype("datetime64[us]") if as_of.dtype.kind == "M" else as_of.tolist()
    if isinstance(as_of, list | tuple):
        if size < _FEW or not all(type(t) is datetime and not t.utcoffset() for t in as_of):
            texts = list(map(str, as_of))
            places = {text: place for place, text in enumerate(dict.fromkeys(texts))}
            limits = clock.known_until(AskedTimes.of(list(places)))
            return limits[np.fromiter(map(places.__getitem__, texts), np.int64, size)]
        as_of = pl.Series(as_of, dtype=TIME)
    given = pl.Series("as_of", as_of)
    column = read_times(given)
    if column.null_count():
        raise InvalidInputError(
            f"Query {column.is_null().arg_max()} has an empty `as_of`; fill it, or send such "
            "queries without `as_of` to use the live fold."
        )
    walls = to_wall(column, getattr(given.dtype, "time_zone", None))
    return clock.known_until(AskedTimes(*(one.to_physical().to_numpy() for one in (column, walls))))


def _groups(fitted: Fitted, extras: _Extras, size: int) -> Ints:
    names = fitted.history.group_names
    if names is None or size == 0:
        return np.zeros(size, np.int64)
    within = names.name
    if within not in extras:
        raise InvalidInputError(
            f"The model draws neighbours within {quoted(within)}, so each query needs that "
            "value; send objects or a table that holds it."
        )
    try:
        column = pl.Series(within, extras[within], strict=False)
        column = series.as_keys(column) if names.dtype == pl.String else column
        column = read_times(column) if names.dtype == TIME else column.cast(names.dtype)
    except (pl.exceptions.PolarsError, TypeError, ValueError, OverflowError):
        raise InvalidInputError(
            f"The queries' {quoted(within)} must be of the stored type, {names.dtype}."
        ) from None
    return codes_of(column, names).astype(np.int64)
