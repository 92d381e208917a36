"""A table as cross-sections. A *period* is a place among the table's distinct times."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl

from lookalike.arrays import Codes, Floats, Ints
from lookalike.errors import InvalidInputError, TooLargeError, quoted
from lookalike.features.columns import (
    LARGEST,
    by_feature,
    distinct_features,
    encode,
    finite_or_nan,
    numeric,
)
from lookalike.features.distance import Distance
from lookalike.features.timeline import Timeline
from lookalike.runtime.jit import kernel
from lookalike.specs.peers import PeerSpec
from lookalike.specs.times import Span
from lookalike.tables import Table

MAX_RETURNS = 2**27  # in one window: entities times periods


@dataclass(frozen=True, eq=False)
class PanelColumns:
    """A spec's names and settings, checked against a table's columns. No row is read."""

    features: list[str]
    lags: dict[str, int | Span]
    returns: str
    within: str | None
    distance: Distance

    @classmethod
    def of(cls, table: Table, spec: PeerSpec, joined: Mapping[str, Table] | None = None) -> Self:
        if table.time is None or table.entity is None or table.frame.is_empty():
            raise InvalidInputError(
                "Peers need a panel, with a row per time and entity; name both its `time` and "
                "its `entity` column when the data is read."
            )
        features = distinct_features(
            [numeric(table, name, "A feature").name for name in spec.features]
        )
        returns = numeric(table, spec.returns, "`returns`").name
        lags = by_feature(spec.lags, features, "`lags`")
        within = None if spec.within is None else table.resolve(spec.within)
        unlagged = [name for name in features if not lags.get(name)]
        if spec.returns_timing == "forward" and returns in [*unlagged, within]:
            raise InvalidInputError(
                f"{quoted(returns)} is a forward return, so choosing peers by it would look "
                "ahead; remove it, or make it a feature with a lag of at least 1."
            )
        distance = Distance.of(spec, features, fills=True)
        return cls(features, lags, returns, within, distance)


@dataclass(frozen=True, eq=False)
class CrossSections:
    """Arrays are in order of time, then entity. Features stay in the table until asked for."""

    columns: PanelColumns
    times: Ints  # (periods,)
    starts: Ints  # (periods + 1,) where each period's rows start
    names: pl.Series  # of the entities, in code-point order
    entities: Codes
    groups: Codes | None  # the values of `within`; -1 if empty
    returns: Floats
    delay: int  # periods from a row to the end of its return
    sources: list[tuple[pl.DataFrame, Ints]]  # the features of one lag, and the rows to read

    @classmethod
    def of(cls, table: Table, spec: PeerSpec, joined: Mapping[str, Table] | None = None) -> Self:
        columns, timeline, frame = (
            PanelColumns.of(table, spec, joined),
            Timeline.of(table, bridged=True),
            table.frame,
        )
        assert timeline.names is not None
        order = timeline.by_time
        times = timeline.times[order]
        starts = np.flatnonzero(np.r_[True, times[1:] != times[:-1], True])
        by_lag = defaultdict(list)
        for name in columns.features:
            by_lag[columns.lags.get(name, 0)].append(frame[name].cast(pl.Float64))
        returns = frame[columns.returns].cast(pl.Float64).to_numpy()
        return cls(
            columns=columns,
            times=times[starts[:-1]],
            starts=starts,
            names=timeline.names,
            entities=timeline.entities[order].astype(np.int32),
            groups=None if columns.within is None else encode(frame[columns.within])[1][order],
            returns=finite_or_nan(returns, columns.returns)[order],
            delay=int(spec.returns_timing == "forward"),
            sources=[
                (pl.DataFrame(columns), timeline.earlier(lag)[order] if lag else order)
                for lag, columns in by_lag.items()
            ],
        )

    def span(self, period: int) -> slice:
        """The period's part of the arrays."""
        return slice(int(self.starts[period]), int(self.starts[period + 1]))

    def features(self, period: int) -> Floats:
        """(features, entities), lagged; NaN if missing."""
        parts = [_gather(frame, rows[self.span(period)]) for frame, rows in self.sources]
        if len(parts) == 1:
            return parts[0]
        places = {name: at for at, name in enumerate(n for f, _ in self.sources for n in f.columns)}
        return np.concatenate(parts)[[places[name] for name in self.columns.features]]

    def returns_of(self, period: int, first: int, last: int) -> Floats:
        """(periods, entities): the returns of `period`'s entities that ended from `first` to
        `last`, as far as the table goes. NaN if missing.
        """
        first, last = max(first, self.delay), min(last, len(self.times) - 1)
        entities = self.entities[self.span(period)]
        shape = (max(0, last + 1 - first), len(entities))
        if shape[0] * shape[1] > MAX_RETURNS:
            raise TooLargeError(
                f"{shape[0]:,} periods of {shape[1]:,} entities are more than {MAX_RETURNS:,} "
                "returns at once; shorten `window`, `horizon` or `step`."
            )
        columns = np.full(len(self.names), -1, np.int32)
        columns[entities] = np.arange(len(entities))
        out = np.empty(shape)
        _spread(self.starts[first - self.delay :], self.entities, self.returns, columns, out)
        return out


def _gather(frame: pl.DataFrame, rows: Ints) -> Floats:
    """(columns, rows); NaN for row -1."""
    if rows[0] >= 0 and (np.diff(rows) == 1).all():
        part = frame.slice(int(rows[0]), len(rows))
    else:
        part = frame[np.maximum(rows, 0)]
    values = np.ascontiguousarray(part.to_numpy(order="fortran", writable=True).T)
    values[:, rows < 0] = np.nan
    if _holds_extremes(values):
        return np.array([*map(finite_or_nan, values, frame.columns)])
    return values


@kernel
def _holds_extremes(values: Floats) -> bool:
    found = False
    for value in values.reshape(-1):
        found |= bool(abs(value) > LARGEST)
    return found


@kernel
def _spread(starts: Ints, entities: Codes, returns: Floats, columns: Codes, out: Floats) -> None:
    for period in range(len(out)):
        line = out[period]
        line[:] = np.nan
        for row in range(starts[period], starts[period + 1]):
            column = columns[np.uint64(entities[np.uint64(row)])]
            if column >= 0:
                line[np.uint64(column)] = returns[np.uint64(row)]
