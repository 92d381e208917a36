"""Queries that carry their own times. They are raw rows, read as the dataset's are.

They are laid over the stored rows, so that lags, lookbacks and ranks see both.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import polars as pl

from lookalike import tables
from lookalike.arrays import Floats, Ints
from lookalike.errors import InvalidInputError, listed, quoted
from lookalike.features.sections import RankedSections
from lookalike.forecast.columns import Columns, is_derived
from lookalike.forecast.fitting import Fitted
from lookalike.frames import series
from lookalike.specs.datasets import ReadOptions
from lookalike.specs.times import Span
from lookalike.tables import Table
from lookalike.tables.table import describe_key, find

_INDEX = "__index_level_0__"  # what an unnamed index becomes


def time_column(table: Table, names: Sequence[str], of_times: Sequence[str] = ()) -> str | None:
    """The dataset's time column among `names`, or else an index of times under any name."""
    if table.time is None:
        return None
    foreign = [name for name in of_times if name != "as_of" and not find(name, table.frame.columns)]
    index = _INDEX if _INDEX in foreign else foreign[0] if len(foreign) == 1 else None
    return find(table.time, names) or index


@dataclass(frozen=True, eq=False)
class RawRows:
    """`columns` has what each row's state needs from other rows; None if it needs nothing."""

    times: Ints
    frame: pl.DataFrame  # as sent, with the features and `within` that were derived or joined
    columns: Columns | None = None
    places: Ints | None = None  # of the rows in `columns`; -1 for one that is no bar
    anew: bool = False  # whether they change the stored cross-sections

    @classmethod
    def of(cls, fitted: Fitted, frame: pl.DataFrame, time: str) -> Self:
        times = _times(fitted.table, frame, time)
        micros, history = times.to_physical().to_numpy(), fitted.history
        computed = _computed(fitted, frame.columns)
        anew = _ranks_anew(fitted, frame, times)
        in_context = anew or history.bar_lengths or history.units is not None
        if not computed and not (in_context and _has_sources(fitted, frame)):
            return cls(micros, frame)
        merged = _merged(fitted, _rows(fitted, frame, times), anew)
        settled = {"returns_unit": history.returns_unit, "features": fitted.summary.features}
        spec = fitted.spec.model_copy(update=settled)
        columns = Columns.of(merged, spec, fitted.joined, int(micros.max()), fitted.table)
        places = columns.places(np.arange(merged.frame.height - frame.height, merged.frame.height))
        found = [series.pick(columns.column(name), places) for name in computed]
        spare = [name for one in computed if (name := find(one, frame.columns))]
        return cls(micros, frame.drop(spare).hstack(found), columns, places, anew)

    def units(self) -> Floats | None:
        if self.columns is None or self.places is None or (units := self.columns.units()) is None:
            return None
        return np.where(self.places >= 0, units[self.places], np.nan)

    def lengths(self) -> Ints | None:
        """Of each row's bar, as `Continuity.lengths`."""
        if self.columns is None or self.places is None or self.columns.timeline.bridged:
            return None
        timeline = self.columns.timeline
        return timeline.continuity.lengths[timeline.bars[self.places]]

    def sections(self, fitted: Fitted) -> RankedSections | None:
        """The cross-sections to rank among, with the rows in place of those that they replace."""
        if self.columns is None or not self.anew:
            return fitted.history.sections
        timeline = self.columns.timeline
        until = timeline.live_until(fitted.spec.max_age)
        rows = np.flatnonzero(until > self.times.min())
        values = np.ascontiguousarray(self.columns.features()[rows].to_numpy())
        return RankedSections.of(values, timeline.times[rows], until[rows])


def _times(table: Table, frame: pl.DataFrame, time: str) -> pl.Series:
    info = table.time_info
    assert info is not None
    if frame[time].has_nulls():
        raise InvalidInputError(
            f"Query {frame[time].is_null().arg_max()} has no {quoted(time)}; fill it, or give "
            "as_of='live' to ignore the queries' times."
        )
    if info.known_after is None and info.clock is None:
        return tables.read_times(frame[time].alias(info.name), info)
    # An append reads a column of times of day, and tells rows that hold `known_after` already.
    stored = [
        n for n in frame.columns if n != time and find(n, [*table.frame.columns, info.clock or ""])
    ]
    sent = (
        frame[stored].hstack([frame[time].alias(info.name)])
        if stored
        else frame[time].alias(info.name).to_frame()
    )
    if table.entity and not find(table.entity, stored):
        return tables.read_times(sent[info.name], info, delayed=True)
    times = tables.from_frame(sent, ReadOptions(), table).frame[info.name]
    if len(times) < frame.height:
        raise InvalidInputError("Some of the queries are the same row; send each row once.")
    return times


def _computed(fitted: Fitted, sent: list[str]) -> list[str]:
    """The features, and `within`, that the rows do not hold as the model reads them."""
    spec, table, history = fitted.spec, fitted.table, fitted.history
    lagged = {find(name, fitted.summary.features) for name, lag in spec.lags.items() if lag}
    priced = spec.states is not None and find(spec.states.column, sent) is not None
    within = [] if history.group_names is None else [history.group_names.name]

    def is_computed(name: str) -> bool:
        absent = find(name, sent) is None
        if name in fitted.summary.features and is_derived(table, spec, name):
            return priced or absent or name in lagged
        return name in lagged or (absent and name in history.published)

    return list(filter(is_computed, dict.fromkeys([*fitted.summary.features, *within])))


def _ranks_anew(fitted: Fitted, frame: pl.DataFrame, times: pl.Series) -> bool:
    """A row that differs from the stored one, if only by rounding, must not be ranked beside it."""
    history, table = fitted.history, fitted.table
    if history.sections is None or fitted.spec.max_age == Span():
        return False
    if not np.isin(times.to_physical().to_numpy(), history.clock.times).all():
        return True
    if not _has_sources(fitted, frame):
        return False
    rows = _rows(fitted, frame, times)
    stored = table.frame[rows.columns].filter(pl.col(times.name).is_in(times.unique().implode()))
    is_new = not rows.join(stored, on=rows.columns, how="anti", nulls_equal=True).is_empty()
    return is_new and not rows[table.key].is_duplicated().any()


def _sources(fitted: Fitted) -> list[str]:
    """The dataset's columns that a state is made from, but for its time."""
    spec, table = fitted.spec, fitted.table
    stored = (name for name in fitted.summary.features if not is_derived(table, spec, name))
    named = [*stored, table.entity, spec.within]
    if states := spec.states:
        named += [states.column, states.volume, states.high, states.low]
    found = (find(name, table.frame.columns) for name in named if name)
    return list(dict.fromkeys(name for name in found if name))


def _has_sources(fitted: Fitted, frame: pl.DataFrame) -> bool:
    return all(find(name, frame.columns) for name in _sources(fitted))


def _rows(fitted: Fitted, frame: pl.DataFrame, times: pl.Series) -> pl.DataFrame:
    """The queries under the dataset's own names and types."""
    table, needed, columns = fitted.table, _sources(fitted), [times]
    for name in needed:
        if (sent := find(name, frame.columns)) is None:
            raise InvalidInputError(
                f"Queries with times are raw rows, read from {listed(needed)}, but these have no "
                f"{quoted(name)}; add it, or give as_of='live' to send finished states."
            )
        column, dtype = frame[sent].alias(name), table.frame[name].dtype
        if name == table.entity and column.has_nulls():
            raise InvalidInputError(f"Query {column.is_null().arg_max()} has no {quoted(name)}.")
        try:
            columns.append(series.as_keys(column) if dtype == pl.String else column.cast(dtype))
        except pl.exceptions.PolarsError:
            raise InvalidInputError(
                f"The queries' {quoted(name)} must be of the stored type, {dtype}."
            ) from None
    return pl.DataFrame(columns).fill_nan(None)


def _check_distinct(table: Table, rows: pl.DataFrame) -> None:
    repeats = rows[table.key].is_duplicated()
    if repeats.any():
        raise InvalidInputError(
            f"Several queries have the {describe_key(rows.filter(repeats), table.key)}, but rows "
            "with times are read as one history; send them apart, or without times and with "
            "`as_of`."
        )


def _merged(fitted: Fitted, rows: pl.DataFrame, every_entity: bool) -> Table:
    """The stored rows that these may need and do not replace, and then these."""
    table, spec = fitted.table, fitted.spec
    _check_distinct(table, rows)
    outcomes = (
        find(name, table.frame.columns) for name in (*spec.targets, spec.label_time) if name
    )
    names = list(dict.fromkeys([*rows.columns, *filter(None, outcomes)]))
    stored = table.frame[names]
    if table.entity and not every_entity:
        stored = stored.filter(stored[table.entity].is_in(rows[table.entity].unique().implode()))
    stored = stored.join(rows[table.key], on=table.key, how="anti", maintain_order="left")
    frame = pl.concat([stored, rows], how="diagonal", rechunk=True)
    return replace(table, frame=frame, columns=tuple(map(table.column, names)))
