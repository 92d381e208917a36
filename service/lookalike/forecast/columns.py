"""What a spec reads from a table: features, labels, and when each label was known.

Arrays are by `row`; missing numbers are NaN.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from lookalike.arrays import NEVER, Floats, Ints
from lookalike.errors import InvalidInputError, quoted
from lookalike.features import states, volatility
from lookalike.features.columns import by_feature, distinct_features, encode, finite_or_nan, numeric
from lookalike.features.timeline import Timeline, take
from lookalike.forecast.units import Scaled
from lookalike.runtime import threads
from lookalike.specs.models import Method, ModelSpec
from lookalike.specs.times import Span
from lookalike.tables import Table
from lookalike.tables.spans import shift
from lookalike.tables.table import TIME, describe_key, find

_FIRST_TIMES = 8  # tell the bars' length, long before any forecast
_NEED_TIME = ("states", "label_time", "horizon", "target_timing", "lags", "embargo", "window")


@dataclass(frozen=True, eq=False)
class Labels:
    """`values` are targets, or places in `classes`."""

    values: Floats
    known_at: Ints
    classes: pl.Series | None


@dataclass(frozen=True, eq=False)
class Columns:
    """A table seen through a spec."""

    table: Table
    spec: ModelSpec
    timeline: Timeline

    def __post_init__(self) -> None:
        if self.table.time is None:
            self._check_untimed()
        else:
            self._check_timing()
            self._check_no_outcome_is_read()

    @property
    def method(self) -> Method:
        learns = self.table.time is not None and self.spec.k is None and not self.spec.episodes
        return self.spec.method or ("calibrated" if learns else "plain")

    @cached_property
    def feature_names(self) -> list[str]:
        if self.spec.features is None and self.method == "calibrated":
            return volatility.default_features(self.timeline.clock[:_FIRST_TIMES])
        if self.spec.features is None:
            return states.default_features(bool(self.spec.states and self.spec.states.volume))
        return distinct_features([self._resolve(name) for name in self.spec.features])

    @cached_property
    def target_name(self) -> str:
        return self._resolve(self.spec.target or "forward_return")

    @cached_property
    def within_name(self) -> str | None:
        return self.spec.within and self.table.resolve(self.spec.within)

    def feature(self, name: str) -> Floats:
        """One of `feature_names`, lagged."""
        values = finite_or_nan(self._numbers(name, "feature"), name)
        lag = self._lags.get(name)
        return take(values, self.timeline.earlier(lag)) if lag else values

    def features(self) -> pl.DataFrame:
        """Every `feature`, with null where missing. Stored columns are not copied if they can
        serve as they are."""

        def one(name: str) -> pl.Series:
            if not (self._derived(name) or name in self._lags):
                column = self.table.frame[name]
                if column.dtype == pl.Float64:
                    finite_or_nan(np.array([column.min(), column.max()], np.float64), name)
                    return column
            return pl.Series(name, self.feature(name), nan_to_null=True)

        return pl.DataFrame(threads.run(one, self.feature_names))

    def labels(self) -> Labels:
        values, classes = self._target()
        horizon = self.spec.horizon
        if self.spec.target_timing == "trailing" and horizon is not None:
            values = take(values, self._rows_later(horizon))
        return Labels(values, self._known_at(), classes)

    def units(self) -> Floats | None:
        """Each row's volatility, if the model keeps its outcomes in that unit."""
        name = self.target_name
        scalable = self._derived(name) and name in ("forward_return", "forward_volatility")
        if not scalable or self.method == "plain" or self.spec.task == "classification":
            return None
        return np.exp(self._state(volatility.UNIT))

    def scaled(self, units: Floats, targets: Floats, rows: Ints) -> Scaled:
        """Of these rows."""
        assert isinstance(self.spec.horizon, int)
        if self.target_name == "forward_volatility":
            return Scaled.of(units[rows], targets[rows], None, self.spec.horizon)
        volatilities = self._numbers("forward_volatility", "target")[rows]
        return Scaled.of(units[rows], volatilities, targets[rows], self.spec.horizon)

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
        horizon = self.spec.horizon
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

    def _rows_later(self, horizon: int | Span) -> Ints:
        if isinstance(horizon, int):
            return self.timeline.step(horizon)
        rows, times = self.timeline.after(horizon), self.timeline.times
        due = shift(times, horizon) <= times.max()
        if 2 * (rows[due] < 0).sum() > due.sum():
            raise InvalidInputError(
                f"A trailing target is read from the row exactly {horizon} later, but most rows "
                "have none; give `horizon` as a number of rows."
            )
        return rows

    def _derived(self, name: str) -> bool:
        return _is_derived(self.table, self.spec, name)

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
        price, volume = self.spec.states.column, self.spec.states.volume
        order = self.timeline.by_entity
        return states.Bars(
            self._stored_numbers(price, "price")[order],
            self._stored_numbers(volume, "volume")[order] if volume else None,
            self.timeline.ages,
        )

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
            self.spec.horizon if isinstance(self.spec.horizon, int) else 1,
        )

    @cached_property
    def _lags(self) -> dict[str, int | Span]:
        return by_feature(self.spec.lags, self.feature_names, "`lags`")

    def _check_untimed(self) -> None:
        spec = self.spec
        given = [name for name in (*_NEED_TIME, "spacing", "episodes") if getattr(spec, name)]
        given += ["refit_every"] * (spec.refit_every != "auto")
        given += ["method"] * (self.method != "plain")
        if given:
            raise InvalidInputError(
                f"`{given[0]}` needs a dataset with a time column; remove it, or create the "
                "dataset with `time`."
            )

    def _check_timing(self) -> None:
        spec, forward = self.spec, self._is_forward(self.target_name)
        if spec.horizon is None and spec.label_time is None:
            raise InvalidInputError(
                "A model on a timed dataset must say when each label was known; give `horizon` "
                "(a number of rows such as 21, or a span such as '30d') or `label_time`."
            )
        if spec.target_timing == "trailing" and (forward or spec.horizon is None):
            raise InvalidInputError(
                "`target_timing` 'trailing' needs `horizon` and a target that describes its own "
                "row's period; remove it."
            )
        if spec.horizon is not None and spec.target_timing is None and not forward:
            raise InvalidInputError(
                f"With `horizon`, give `target_timing`: 'forward' if {quoted(self.target_name)} "
                "already holds the later outcome, 'trailing' if it describes its own row's period."
            )

    def _check_no_outcome_is_read(self) -> None:
        horizon, trailing = self.spec.horizon, self.spec.target_timing == "trailing"
        for name in self.feature_names:
            later = self._is_forward(name) or (name == self.target_name and not trailing)
            lag = self._lags.get(name, 0)
            if later and not (isinstance(horizon, int) and isinstance(lag, int) and lag >= horizon):
                raise InvalidInputError(
                    f"The feature {quoted(name)} is a later outcome, so it would look ahead; "
                    "remove it, or give `horizon` in rows and lag it by at least as many."
                )
        outcomes = [None if trailing else self.target_name, self.spec.label_time]
        if self.within_name in [self._resolve(name) for name in outcomes if name]:
            raise InvalidInputError(
                f"`within` {quoted(self.within_name)} is known only with the label, so it would "
                "look ahead; name a column known at the row's time."
            )

    def _is_forward(self, name: str) -> bool:
        return self._derived(name) and name in states.TARGETS


def _as_classes(values: Floats) -> pl.Series:
    """Integers if all are whole, so that a prediction is spelt as its probability's key is."""
    column = pl.Series(values + 0.0, nan_to_null=True)  # -0.0 and 0.0 are one class
    whole = column.cast(pl.Int64, strict=False)
    return whole if whole.cast(pl.Float64).equals(column) else column


def column_name(table: Table, spec: ModelSpec, name: str) -> str:
    """A derived column's name, or else the stored spelling."""
    return name if _is_derived(table, spec, name) else table.resolve(name)


def _is_derived(table: Table, spec: ModelSpec, name: str) -> bool:
    """A user who names one of the scale-free states may well have a column of that name."""
    if spec.states is None:
        return False
    if volatility.is_feature(name):
        by_default = spec.features is None and name != spec.target
        return by_default or find(name, table.frame.columns) is None
    return states.is_feature(name) or name in states.TARGETS
