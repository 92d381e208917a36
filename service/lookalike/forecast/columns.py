"""What a spec reads from a table: features, labels, and when each label was known.

Arrays are by `row`; missing numbers are NaN.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import polars as pl

from lookalike.arrays import NEVER, Floats, Ints
from lookalike.errors import InvalidInputError, quoted
from lookalike.features import paths, states, volatility
from lookalike.features.columns import (
    by_feature,
    check_no_period,
    distinct_features,
    encode,
    finite_or_nan,
    numeric,
)
from lookalike.features.flaws import Flaws
from lookalike.features.joins import join, joined_names
from lookalike.features.prices import AdjustedPrices
from lookalike.features.returns import check_losses, unit_of
from lookalike.features.timeline import Timeline, take
from lookalike.forecast import checks, trailing
from lookalike.forecast.units import Scaled
from lookalike.runtime import cancellation, threads
from lookalike.specs.models import Horizon, Method, ModelSpec, ReturnsUnit
from lookalike.specs.times import Span
from lookalike.tables import Table
from lookalike.tables.spans import shift
from lookalike.tables.table import TIME, describe_key, find

_FIRST_TIMES = 8  # tell the bars' length, long before any forecast


@dataclass(frozen=True, eq=False)
class Labels:
    """`values` are targets, or places in `classes`."""

    values: Floats
    known_at: Ints
    classes: pl.Series | None


@dataclass(frozen=True, eq=False)
class Columns:
    """A table's bars, with their joined columns, seen through a spec."""

    table: Table
    spec: ModelSpec
    timeline: Timeline
    cutoff: int  # later rows cause no error or note
    numbers: Ints | None  # each bar's `row` in the dataset, if some rows are no bars
    published: dict[str, Ints]  # of the joined columns, which are lagged already
    several: tuple[ModelSpec, ...] = ()  # the outcomes' specs; `spec` is then one from their middle

    @classmethod
    def of(
        cls,
        table: Table,
        spec: ModelSpec,
        joined: Mapping[str, Table],
        cutoff: int,
        dataset: Table | None = None,
    ) -> Self:
        """`dataset` is the fitted table, if these are some of its rows with queries among them."""
        check_no_period(table)
        bars, numbers = _priced(table, spec)
        published: dict[str, Ints] = {}
        if spec.joins:
            used = [name for name in spec.features or () if not is_derived(table, spec, name)]
            used += [spec.within] if spec.within else []
            found = join(bars, spec.joins, joined, used, spec.lags, dataset)
            bars, published = found.table, found.published
        timeline = Timeline.of(bars, spec.holes == "bridge")
        each = spec.by_outcome()
        if len(each) == 1:
            return cls(bars, spec, timeline, cutoff, numbers, published)
        # States are measured for the median horizon, whatever the order of the list.
        ordered = sorted(each, key=lambda one: one.horizon if isinstance(one.horizon, int) else 0)
        middle = ordered[len(each) // 2]
        return cls(bars, middle, timeline, cutoff, numbers, published, tuple(each))

    def outcomes(self) -> list["Columns"]:
        """The same through each outcome's spec."""
        each = [replace(self, spec=spec, several=()) for spec in self.several]
        for one in each if self.spec.states else ():
            vars(one).update(levels=self.levels, _bars=self._bars)  # they would only be made again
        return each or [self]

    @property
    def horizon(self) -> Horizon | None:
        assert not isinstance(self.spec.horizon, list)
        return self.spec.horizon

    def __post_init__(self) -> None:
        spec = self.spec
        if self.table.time is None:
            checks.untimed(spec, self.method)
            return
        target = self.target_name
        checks.label_timing(spec, target, self._is_forward(target), target in self.published)
        later = set(filter(self._is_forward, self.feature_names))
        later |= {target} if spec.target_timing != "trailing" else set()
        lags = {name: self._lags.get(name, 0) for name in self.feature_names if name in later}
        later |= {self._resolve(spec.label_time)} if spec.label_time else set()
        checks.no_outcome_is_read(
            spec, lags, self.within_name if self.within_name in later else None
        )

    @property
    def method(self) -> Method:
        learns = self.table.time is not None and self.spec.k is None
        return self.spec.method or ("calibrated" if learns else "plain")

    @cached_property
    def feature_names(self) -> list[str]:
        if self.spec.features is None and self.method == "calibrated":
            return volatility.default_features(self.timeline.clock[:_FIRST_TIMES], self._bars_ahead)
        if self.spec.features is None:
            return states.default_features(bool(self.spec.states and self.spec.states.volume))
        return distinct_features([self._resolve(name) for name in self.spec.features])

    @cached_property
    def target_name(self) -> str:
        assert not isinstance(self.spec.target, list)
        return self._resolve(self.spec.target or "forward_return")

    @cached_property
    def within_name(self) -> str | None:
        return self.spec.within and self.table.resolve(self.spec.within)

    def feature(self, name: str) -> Floats:
        """One of `feature_names`, lagged."""
        values = finite_or_nan(self._numbers(name, "feature"), name)
        lag = self._lags.get(name)
        lagged = lag and name not in self.published
        return take(values, self.timeline.earlier(lag or 0)) if lagged else values

    def column(self, name: str) -> pl.Series:
        """A feature, or `within`."""
        if name in self.feature_names:
            return pl.Series(name, self.feature(name), nan_to_null=True)
        return self.table.frame[name]

    def places(self, rows: Ints) -> Ints:
        """Of these rows of the table that was given; -1 for one that is no bar."""
        if self.numbers is None:
            return rows
        places = np.minimum(self.numbers.searchsorted(rows), len(self.numbers) - 1)
        return np.where(self.numbers[places] == rows, places, -1)

    @cached_property
    def returns_unit(self) -> ReturnsUnit | None:
        """Of `states.returns`, or else of a target that is compounded."""
        chosen = self.spec.states
        return self._unit_of(chosen.returns) if chosen and chosen.returns else self._target_unit

    @cached_property
    def _target_unit(self) -> ReturnsUnit | None:
        return self._unit_of(self.target_name) if self.spec.accumulate == "compound" else None

    def _unit_of(self, name: str) -> ReturnsUnit:
        values = finite_or_nan(self._stored_numbers(name, "return"), name)
        unit = self.spec.returns_unit or unit_of(values, name, self.timeline)
        check_losses(values, name, unit, self.timeline, self.cutoff)
        return unit

    @cached_property
    def levels(self) -> AdjustedPrices | None:
        if (chosen := self.spec.states) is None:
            return None
        given = self._stored_numbers(chosen.column, "price")
        unit = self.returns_unit if chosen.returns else None
        return AdjustedPrices.of(given, chosen, unit, self.timeline, self.cutoff)

    @property
    def counts_bars(self) -> bool:
        """Whether labels are made of bars, so that their length and any holes matter."""
        return not self.timeline.bridged and bool(
            self.spec.states or self.spec.target_timing == "trailing"
        )

    def flaws(self) -> Flaws:
        found = self.levels.flaws if self.levels else {}
        return Flaws.of(self.timeline, found, self.cutoff, self.counts_bars or bool(self._lags))

    def features(self) -> pl.DataFrame:
        """Every `feature`, with null where missing. Stored columns are not copied if they can
        serve as they are."""

        def one(name: str) -> pl.Series:
            cancellation.check()
            if not (self._derived(name) or name in self._lags):
                column = self.table.frame[name]
                if column.dtype == pl.Float64:
                    finite_or_nan(np.array([column.min(), column.max()], np.float64), name)
                    return column
            return pl.Series(name, self.feature(name), nan_to_null=True)

        return pl.DataFrame(threads.run(one, self.feature_names))

    def shapes(self) -> paths.Paths | None:
        """The features that are chart shapes, lagged, by each row's place in `Timeline.bars`."""
        chosen = {
            column: name
            for column, name in enumerate(self.feature_names)
            if paths.is_path(name) and self._derived(name)
        }
        if not chosen:
            return None
        paths.check(list(chosen.values()), self.spec, self.spec.missing == "median")
        return paths.Paths({column: self._lagged_path(name) for column, name in chosen.items()})

    def _lagged_path(self, name: str) -> paths.Windows:
        windows, timeline = self._bars.path(name), self.timeline
        if not (lag := self._lags.get(name)):
            return windows
        rows = timeline.earlier(lag)[timeline.by_entity]
        return windows.pick(np.where(rows < 0, -1, timeline.bars[rows]))

    def labels(self) -> Labels:
        values, classes = self._target()
        horizon = self.horizon
        if self.spec.target_timing == "trailing" and horizon is not None:
            ends, how = trailing.last_rows(self.timeline, horizon), self.spec.accumulate
            if how is None:
                trailing.check_one_row(self.timeline, ends, horizon, self.target_name)
            elif classes is not None and how != "last":
                raise InvalidInputError("Classes cannot be added up; set `accumulate` to 'last'.")
            values = trailing.accumulated(values, self.timeline, ends, how, self._target_unit)
        return Labels(values, self._known_at(), classes)

    def units(self) -> Floats | None:
        """Each row's volatility, if the model keeps any outcome in that unit."""
        if not any(one._is_scaled for one in self.outcomes()):
            return None
        return np.exp(self._state(volatility.UNIT))

    def scaled(self, units: Floats | None, targets: Floats, rows: Ints) -> Scaled | None:
        """Of these rows, whose units and targets are given."""
        if units is None or not self._is_scaled:
            return None
        if self.target_name == "forward_volatility":
            return Scaled.of(units, targets, None, self._bars_ahead)
        volatilities = self._numbers("forward_volatility", "target")[rows]
        return Scaled.of(units, volatilities, targets, self._bars_ahead)

    @property
    def _is_scaled(self) -> bool:
        name = self.target_name
        scalable = self._derived(name) and name in ("forward_return", "forward_volatility")
        return scalable and self.method == "calibrated" and self.spec.task != "classification"

    def _target(self) -> tuple[Floats, pl.Series | None]:
        name, task = self.target_name, self.spec.task
        if name == "forward_direction" and self._derived(name) and task != "regression":
            return self._numbers(name, "target"), pl.Series(states.DIRECTIONS)
        column = None if self._derived(name) else self.table.frame[name]
        if column is None or column.dtype not in (pl.String, pl.Boolean) or task == "regression":
            values = finite_or_nan(self._numbers(name, "regression target"), name)
            if task != "classification":
                return values, None
            column = _as_classes(values)
        classes, codes = encode(column)
        return np.where(codes < 0, np.nan, codes), classes

    def _known_at(self) -> Ints:
        horizon = self.horizon
        if isinstance(horizon, int):
            return self.timeline.time_after(horizon)
        if horizon is not None:
            return shift(self.timeline.times, horizon)
        if self.spec.label_time is None:
            return np.full(self.table.frame.height, NEVER)
        return self._label_times(self.table.resolve(self.spec.label_time))

    def _label_times(self, name: str) -> Ints:
        column = self.table.frame[name]
        if column.dtype != TIME and column.null_count() < len(column):
            raise InvalidInputError(
                f"`label_time` needs a column of times, but {quoted(name)} was read as "
                f"{self.table.column(name).type}; name another column or give `horizon`."
            )
        known_at = column.to_physical().cast(pl.Int64).fill_null(NEVER).to_numpy()
        early = np.flatnonzero(known_at < self.timeline.times)
        if len(early):
            where = describe_key(self.table.frame.slice(int(early[0]), 1), self.table.key)
            raise InvalidInputError(
                f"`label_time` {quoted(name)} is before the row's own time in {len(early)} rows, "
                f"first at {where}; a label cannot be known before its row, so correct them."
            )
        return known_at

    def _derived(self, name: str) -> bool:
        return is_derived(self.table, self.spec, name)

    def _resolve(self, name: str) -> str:
        return column_name(self.table, self.spec, name)

    def _numbers(self, name: str, role: str) -> Floats:
        if not self._derived(name):
            return self._stored_numbers(name, role)
        if volatility.is_feature(name):
            return self._state(name)
        if name not in states.TARGETS:
            return self.timeline.by_row(self._bars.feature(name))
        if not isinstance(self.spec.horizon, int):
            raise InvalidInputError(f"{name} needs `horizon` as a number of bars, such as 21.")
        return self.timeline.by_row(self._bars.target(name, self.spec.horizon))

    def _state(self, name: str) -> Floats:
        with np.errstate(all="ignore"):
            return self.timeline.by_row(self._moves.feature(name))

    def _stored_numbers(self, name: str, role: str) -> Floats:
        return numeric(self.table, name, f"A {role}").to_numpy()

    @cached_property
    def _bars(self) -> states.Bars:
        assert self.spec.states is not None
        assert self.levels is not None
        volume, order = self.spec.states.volume, self.timeline.by_entity
        return states.Bars(
            self.levels.values,
            self._stored_numbers(volume, "volume")[order] if volume else None,
            self.timeline.unbroken,
        )

    @property
    def _bars_ahead(self) -> int:
        return self.spec.horizon if isinstance(self.spec.horizon, int) else 1

    @cached_property
    def _moves(self) -> volatility.Moves:
        chosen, order, ranges = self.spec.states, self.timeline.by_entity, None
        assert chosen is not None
        if chosen.high and chosen.low:
            high, low = (self._stored_numbers(name, "price") for name in (chosen.high, chosen.low))
            ranges = np.log(high / np.where(low > 0, low, np.nan))[order]
        return volatility.Moves(
            np.log1p(self._bars.feature("return_1")),
            ranges,
            self._bars.age,
            self.timeline.ordered_times,
            self._bars_ahead,
        )

    @cached_property
    def _lags(self) -> dict[str, int | Span]:
        return by_feature(self.spec.lags, self.feature_names, "`lags`")

    def _is_forward(self, name: str) -> bool:
        return self._derived(name) and name in states.TARGETS


def _priced(table: Table, spec: ModelSpec) -> tuple[Table, Ints | None]:
    """The table without rows that have no price, and the others' `row` numbers if any went.

    Vendors list holidays as empty rows. They are not bars, so no lookback or horizon counts them.
    """
    prices = table.frame[table.resolve(spec.states.column)] if spec.states else None
    if prices is None or not prices.has_nulls():
        return table, None
    if prices.count() == 0:
        raise InvalidInputError(f"{quoted(prices.name)} is empty; fill it, or name another column.")
    numbers = prices.is_not_null().arg_true()
    return replace(table, frame=table.frame[numbers]), numbers.to_numpy().astype(np.int64)


def _as_classes(values: Floats) -> pl.Series:
    """Integers if all are whole, so that a prediction is spelt as its probability's key is."""
    column = pl.Series(values + 0.0, nan_to_null=True)  # -0.0 and 0.0 are one class
    whole = column.cast(pl.Int64, strict=False)
    return whole if whole.cast(pl.Float64).equals(column) else column


def column_name(
    table: Table, spec: ModelSpec, name: str, joined: Mapping[str, Table] | None = None
) -> str:
    """A derived column's name, or else the spelling in the table or in one that is joined."""
    if is_derived(table, spec, name):
        return name
    joins = (one for one in spec.joins if one.dataset in (joined or {}))
    offered = [n for one in joins for n in joined_names(one, (joined or {})[one.dataset])]
    return find(name, offered) or table.resolve(name)


def is_derived(table: Table, spec: ModelSpec, name: str) -> bool:
    """A user who names a path or a scale-free state may well have a column of that name."""
    if spec.states is None:
        return False
    if volatility.is_feature(name) or paths.is_path(name):
        by_default = spec.features is None and name not in spec.targets
        return by_default or find(name, table.frame.columns) is None
    return states.is_feature(name) or name in states.TARGETS
