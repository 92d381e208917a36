"""A table as cross-sections. A *period* is a place among their times."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import polars as pl

from lookalike.arrays import NEVER, Codes, Floats, Ints
from lookalike.errors import InvalidInputError, TooLargeError, quoted
from lookalike.features.columns import (
    LARGEST,
    by_feature,
    check_no_period,
    distinct_features,
    encode,
    finite_or_nan,
    numeric,
)
from lookalike.features.dates import Clock
from lookalike.features.distance import Distance
from lookalike.features.joins import join
from lookalike.features.returns import WHOLE, check_losses, unit_of
from lookalike.features.timeline import Timeline, take
from lookalike.frames import series
from lookalike.peers.alignment import Alignment
from lookalike.runtime.jit import kernel
from lookalike.specs.models import ReturnsUnit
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
        check_no_period(table)
        returns = numeric(table, spec.returns, "`returns`").name
        if spec.joins:
            first = replace(table, frame=table.frame.head(1))
            table = join(first, spec.joins, joined or {}, _used(spec), spec.lags, table).table
        features = distinct_features(
            [numeric(table, name, "A feature").name for name in spec.features]
        )
        lags = by_feature(spec.lags, features, "`lags`")
        within = None if spec.within is None else table.resolve(spec.within)
        unlagged = [name for name in features if not _skips_a_row(lags.get(name, 0))]
        if spec.returns_timing == "forward" and returns in [*unlagged, within]:
            raise InvalidInputError(
                f"{quoted(returns)} is a forward return, so choosing peers by it would look "
                "ahead; remove it, or make it a feature with a lag of at least 1 row."
            )
        distance = Distance.of(spec, features, fills=True)
        return cls(features, lags, returns, within, distance)


def _used(spec: PeerSpec) -> list[str]:
    return [*spec.features, *([spec.within] if spec.within else [])]


def _skips_a_row(lag: int | Span) -> bool:
    return isinstance(lag, int) and lag > 0


@dataclass(frozen=True, eq=False)
class CrossSections:
    """Arrays are in order of period, then entity. Features stay in the table until asked for."""

    columns: PanelColumns
    clock: Clock  # of the periods
    starts: Ints  # (periods + 1,) where each period's rows start
    names: pl.Series  # of the entities, in code-point order
    entities: Codes
    groups: Codes | None  # the values of `within`; -1 if empty
    returns: Floats  # fractions
    unit: ReturnsUnit  # that they came in
    delay: int  # periods from a row to the end of its return
    sources: list[tuple[pl.DataFrame, Ints]]  # the features of one lag, and the rows to read

    @classmethod
    def of(cls, table: Table, spec: PeerSpec, joined: Mapping[str, Table] | None = None) -> Self:
        columns, timeline = PanelColumns.of(table, spec, joined), Timeline.of(table, bridged=True)
        assert timeline.names is not None
        aligned = Alignment.of(timeline, spec.max_age)
        frame, rows, taken = table.frame, aligned.rows, _joined(table, spec, joined, aligned)
        by_lag, places = defaultdict(list), np.arange(len(rows) if taken.width else 0)
        for name in (name for name in columns.features if name not in taken):
            by_lag[columns.lags.get(name, 0)].append(frame[name].cast(pl.Float64))
        sources = [
            (pl.DataFrame(some), timeline.earlier(lag)[rows] if lag else rows)
            for lag, some in by_lag.items()
        ]
        if others := [name for name in columns.features if name in taken]:
            sources.append((taken[others].cast(pl.Float64), places))
        within, groups = columns.within, None
        if within is not None:
            groups = encode(taken[within])[1] if within in taken else encode(frame[within])[1][rows]
        returns, unit = _fractions(frame[columns.returns], spec.returns_unit, timeline)
        forward = spec.returns_timing == "forward"
        if forward and aligned.calendar:  # It ends at the entity's next row, whenever that is.
            returns, forward = take(returns, timeline.step(-1)), False
        fresh = aligned.fresh
        return cls(
            columns=columns,
            clock=Clock(aligned.times, table.time_info),
            starts=aligned.starts,
            names=timeline.names,
            entities=timeline.entities[rows].astype(np.int32),
            groups=groups,
            returns=returns[rows] if fresh is None else np.where(fresh, returns[rows], np.nan),
            unit=unit,
            delay=int(forward),
            sources=sources,
        )

    @property
    def times(self) -> Ints:
        return self.clock.times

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


def _joined(
    table: Table, spec: PeerSpec, tables: Mapping[str, Table] | None, aligned: Alignment
) -> pl.DataFrame:
    """The joined columns that are used, as of each period and not of the row that stands in it."""
    if not spec.joins:
        return pl.DataFrame()
    times = series.times(str(table.time), np.repeat(aligned.times, np.diff(aligned.starts)))
    keys = pl.DataFrame([times, table.frame[str(table.entity)][aligned.rows]])
    empty = (
        pl.repeat(None, keys.height, eager=True).alias(name)
        for name in table.frame.columns
        if name not in keys
    )
    left = replace(table, frame=keys.hstack(list(empty))[table.frame.columns])
    found = join(left, spec.joins, tables or {}, _used(spec), spec.lags)
    return found.table.frame[list(found.published)]


def _fractions(
    column: pl.Series, unit: ReturnsUnit | None, timeline: Timeline
) -> tuple[Floats, ReturnsUnit]:
    values = finite_or_nan(column.cast(pl.Float64).to_numpy(), column.name)
    if unit is None:
        unit = unit_of(values, column.name, timeline)
        check_losses(values, column.name, unit, timeline, NEVER)
    return values if unit == "fraction" else values / WHOLE[unit], unit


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
