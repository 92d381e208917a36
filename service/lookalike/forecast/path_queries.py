"""The paths of sent queries: N prices, as a list in the path's cell or in a row where it stands."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import polars as pl

from lookalike.arrays import Floats
from lookalike.errors import InvalidInputError, listed
from lookalike.features.paths import Paths, Windows
from lookalike.forecast.dated import RawRows
from lookalike.forecast.fitting import Fitted
from lookalike.tables.table import find


def take_paths(fitted: Fitted, queries: Any, raw: RawRows | None) -> tuple[Any, Floats | None]:
    """The queries with each path's last point for its prices, and the paths' points."""
    paths, features = fitted.history.paths, fitted.summary.features
    rest = raw.frame if raw else queries
    if paths is None or not isinstance(rest, pl.DataFrame | np.ndarray | list | tuple):
        return rest, None
    if raw and raw.columns and raw.places is not None and (derived := raw.columns.shapes()):
        return rest, derived.points(raw.columns.timeline.bars[raw.places])
    if not isinstance(rest, pl.DataFrame):
        rest = [_as_object(query, number, paths, features) for number, query in enumerate(rest)]
    windows = {}
    for column, stored in paths.windows.items():
        name = features[column]
        windows[column] = given = _windows(_cells(rest, name), name, stored.length)
        rest = _replaced(rest, name, given.last_points)
    return rest, Paths(windows).points(np.arange(len(rest)))


def _as_object(query: Any, number: int, paths: Paths, features: list[str]) -> dict[str, Any]:
    if isinstance(query, Mapping):
        return {find(str(key), features) or key: cell for key, cell in query.items()}
    cells = list(query) if isinstance(query, list | tuple) or np.ndim(query) else []
    if len(cells) == len(features) - len(paths.windows) + paths.width:
        for column, one in paths.windows.items():
            cells[column : column + one.length] = [cells[column : column + one.length]]
    if len(cells) != len(features):
        raise InvalidInputError(
            f"Query {number} has {len(cells)} values; send {listed(features)} in that order, "
            "with N prices for path_N."
        )
    return dict(zip(features, cells, strict=True))


def _cells(queries: pl.DataFrame | list[dict[str, Any]], name: str) -> Sequence[Any]:
    if not isinstance(queries, pl.DataFrame):
        return [query.get(name) for query in queries]
    spelt = find(name, queries.columns)
    return [None] * len(queries) if spelt is None else queries[spelt].to_list()


def _replaced(queries: pl.DataFrame | list[dict[str, Any]], name: str, values: Floats) -> Any:
    if isinstance(queries, pl.DataFrame):
        return queries.with_columns(pl.Series(find(name, queries.columns) or name, values))
    return [query | {name: value} for query, value in zip(queries, values.tolist(), strict=True)]


def _windows(cells: Sequence[Any], name: str, length: int) -> Windows:
    prices = np.full((len(cells), length), np.nan)
    for row, cell in zip(prices, cells, strict=True):
        with suppress(ValueError, TypeError, OverflowError):
            if np.shape(cell) == row.shape:
                row[:] = cell
    if len(bad := np.flatnonzero(~((prices > 0) & (prices < np.inf)).all(axis=1))):
        raise InvalidInputError(
            f"Query {bad[0]} needs a list of {length} positive prices for {name}, oldest first."
        )
    windows = Windows.given(prices)
    if len(flat := np.flatnonzero(np.isnan(windows.last_points))):
        raise InvalidInputError(
            f"The prices of query {flat[0]} never move, so its {name} has no shape; send others."
        )
    return windows
