"""A spec and a table to a fitted model."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from datetime import datetime
from itertools import compress

import numpy as np

from lookalike.arrays import NEVER, Floats, Ints
from lookalike.errors import InvalidInputError
from lookalike.features.distance import Distance
from lookalike.features.flaws import NOT_POSITIVE
from lookalike.features.groups import GroupOrder, Pool
from lookalike.features.moments import Blocks, Moments
from lookalike.forecast.columns import Columns
from lookalike.forecast.history import History, arrange
from lookalike.forecast.periods import Periods
from lookalike.forecast.schedule import Schedule
from lookalike.report import settings
from lookalike.report.units import Cadence
from lookalike.runtime import memory
from lookalike.runtime.cache import Cache
from lookalike.search import Backend, Index
from lookalike.specs.distance import DistanceFields
from lookalike.specs.models import PLAIN_K, FitSummary, ModelSpec, check_levels
from lookalike.specs.times import to_micros
from lookalike.tables import Table
from lookalike.tables.table import normalize

_UNSCALED = dict(DistanceFields(scaler="none"))


@dataclass(frozen=True, eq=False)
class Fitted:
    """Immutable, and a pure function of the table, the spec and the cutoff.

    Folds are built when a query needs them and kept in `cache`, under keys that hold `token`.
    """

    table: Table  # kept so that a backtest can fit other settings to the same rows
    joined: Mapping[str, Table]
    spec: ModelSpec
    cutoff: datetime | None
    summary: FitSummary
    timed: bool
    history: History
    schedule: Schedule
    periods: Periods
    distance: Distance
    blocks: Blocks
    live: Moments
    layout: GroupOrder
    shared: Pool | None  # one index for every fold, if folds differ only in each feature's scale
    backend: Backend
    cache: Cache
    token: object = field(default_factory=object)
    whole: "Fitted | None" = None  # if this is one of several outcomes: their model,
    number: int = 0  # and its place among them

    def by_outcome(self) -> list["Fitted"]:
        """Each outcome as a model of its own, on the same rows."""
        return [self._outcome(number) for number in range(len(self.history.outcomes))] or [self]

    def _outcome(self, number: int) -> "Fitted":
        one = self.history.outcomes[number]
        own = {name: getattr(one, name) for name in ("targets", "known_at", "classes", "scaled")}
        return replace(
            self,
            spec=one.spec,
            summary=self.summary.model_copy(update={"target": one.name.target}),
            history=replace(self.history, outcomes=[], **own),
            token=(self.token, number),
            whole=self,
            number=number,
        )

    @property
    def k(self) -> int | None:
        """None if it is learned."""
        return self.spec.k if self.summary.method == "calibrated" else self.summary.k

    @property
    def nbytes(self) -> int:
        packed = 0 if self.shared is None else self.shared.nbytes
        table = int(self.table.frame.estimated_size())
        return table + self.history.nbytes + self.blocks.summaries.nbytes + packed

    @property
    def width(self) -> int:
        """About how many values a search reads of each row: its features, and its paths' points."""
        paths = self.history.paths
        return len(self.summary.features) + (0 if paths is None else paths.width)

    @property
    def relearns(self) -> bool:
        """Whether a fold needs a pass over its rows, or only their moments."""
        return self.shared is None or self.distance.scaler.reads_rows

    def with_spec(self, spec: ModelSpec) -> tuple["Fitted", Ints]:
        """Another fit of the same rows, and its position for each of this one's."""
        other = fit(self.table, spec, self.backend, self.cache, self.cutoff, self.joined)
        by_row = np.empty(self.table.frame.height, np.int64)
        by_row[other.history.rows] = np.arange(len(other.history.rows))
        return other, by_row[self.history.rows]

    def read(self, names: list[str]) -> Floats:
        """(positions, names): stored or derived columns, unscaled, with NaN if missing."""
        chosen = {"features": names, "lags": {}, "missing": "median", "method": "plain", "k": 1}
        other, positions = self.with_spec(self.spec.model_copy(update=chosen | _UNSCALED))
        return other.history.values[positions]

    def check_k(self, k: int) -> None:
        """Refuse a k that the live fold cannot supply."""
        summary = self.summary
        if k <= summary.live_rows:
            return
        owner = f"dataset {self.spec.dataset!r}" if self.spec.dataset else "the dataset"
        causes = [
            f"{count} {cause}"
            for count, cause in (
                (summary.rows_unlabelled, "have no label"),
                (summary.rows_dropped, "lack a feature"),
                (summary.rows_used - summary.live_rows, "are outside the window"),
            )
            if count
        ]
        others = f" (of its other rows, {', '.join(causes)})" if causes else ""
        raise InvalidInputError(
            f"k={k} needs {k} labelled rows, but {owner} has {summary.live_rows}{others}; "
            "lower k or add rows." + "".join(f" {note}" for note in self.history.flaws.notes())
        )


def fit(
    table: Table,
    spec: ModelSpec,
    backend: Backend,
    cache: Cache,
    cutoff: datetime | None = None,
    joined: Mapping[str, Table] | None = None,
) -> Fitted:
    """Fit `spec`, using only what was known by `cutoff`. `joined` holds its joins' tables."""
    _check_table(table, spec, cutoff)
    columns = Columns.of(table, spec, joined or {}, to_micros(cutoff) if cutoff else NEVER)
    features, fills = columns.feature_names, spec.missing == "median"
    rows, outcomes = table.frame.height, max(1, len(spec.targets)) * max(1, len(spec.horizons))
    what = f"a fit of {len(features):,} features on {rows:,} rows"
    memory.reserve(what, rows * (160 + 20 * len(features) + 40 * outcomes))  # measured at its peak
    distance = Distance.of(spec, features, fills)
    history = arrange(columns)
    _check_history(history, spec)
    schedule = Schedule.of(history.usable_at, spec)
    blocks = Blocks.of(history.values[: history.count])
    live = blocks.moments(np.array(schedule.live[:1]), np.array(schedule.live[1:]))
    layout = GroupOrder.of(history.groups, 0, history.count)
    shared = None
    if distance.diagonal and not (fills and history.missing):
        shared = Pool(layout, Index(layout.arrange(history.values), distance.metric.norm, backend))
    periods, k = Periods(history), spec.k or PLAIN_K
    if columns.method == "calibrated" and spec.k is None:
        lo, hi = np.array(schedule.live)[:, None]
        k = int(periods.widest(lo, hi, spec)[0])
    elif spec.method is None and spec.k is None:
        check_levels(spec.quantiles, k)
    summary = FitSummary(
        method=columns.method,
        k=k,
        features=features,
        target=history.outcomes[0].name.target if history.outcomes else columns.target_name,
        outcomes=[one.name for one in history.outcomes],
        task="regression" if history.classes is None else "classification",
        rows=len(history.rows),
        rows_used=history.count,
        rows_unlabelled=len(history.rows) - history.count - history.dropped,
        rows_dropped=history.dropped,
        missing=history.missing,
        live_rows=schedule.live[1] - schedule.live[0],
        cutoffs=schedule.count_cutoffs(),
        ignored_features=list(compress(features, distance.ignored(live)[0])),
        joined_features=[name for name in features if name in history.published],
        notes=_notes(table, columns, history),
    )
    cadence = Cadence.of(*columns.table.frame[table.key]) if table.time else Cadence()
    summary.settings = settings.of_model(spec, summary, cadence)
    fitted = Fitted(
        table=table,
        joined=joined or {},
        spec=spec,
        cutoff=cutoff,
        summary=summary,
        timed=table.time is not None,
        history=history,
        schedule=schedule,
        periods=periods,
        distance=distance,
        blocks=blocks,
        live=live,
        layout=layout,
        shared=shared,
        backend=backend,
        cache=cache,
    )
    fitted.check_k(k)
    memory.release(what)
    return fitted


def _notes(table: Table, columns: Columns, history: History) -> list[str]:
    notes, states = history.flaws.notes(), columns.spec.states
    if columns.numbers is not None:
        rows = (table.frame[str(table.time)].to_physical() <= columns.cutoff).sum()
        if empty := int(rows) - len(history.rows):
            notes.insert(0, f"Rows without a price, left out: {empty:,}.")
    if states and normalize(states.column) == "prc" and history.flaws.listed(NOT_POSITIVE):
        notes.append("In CRSP's PRC a minus marks a quote's midpoint; remove it to use that price.")
    if history.bar_lengths is not None:
        notes.append("The bars are of several lengths; a state's neighbours have its own.")
    if history.returns_unit and columns.spec.returns_unit is None:
        unit = "fractions" if history.returns_unit == "fraction" else "percentages"
        notes.append(f"The returns were read as {unit}; `returns_unit` says otherwise.")
    return notes


def _check_table(table: Table, spec: ModelSpec, cutoff: datetime | None) -> None:
    if table.frame.is_empty():
        raise InvalidInputError("The dataset has no rows; add rows before fitting.")
    if cutoff is not None and table.time is None:
        raise InvalidInputError("`cutoff` needs a dataset with a time column; remove it.")
    if spec.scaler == "rank" and not (table.time and table.entity):
        raise InvalidInputError(
            "The 'rank' scaler compares entities at each time, so it needs a dataset with time "
            "and entity columns; use 'quantile' instead."
        )


def _check_history(history: History, spec: ModelSpec) -> None:
    if history.count == 0:
        needs = f"k={spec.k} needs {spec.k}" if spec.k else "A model needs"
        raise InvalidInputError(
            f"{needs} labelled rows, but of {len(history.rows)} rows "
            f"{len(history.rows) - history.dropped} have no known label and {history.dropped} "
            "lack a feature; add rows, or check the target, horizon and cutoff."
            + " A state needs 22 bars in which the price has moved." * (history.units is not None)
            + "".join(f" {note}" for note in history.flaws.notes())
        )
    if history.classes is not None and (spec.shrinkage or spec.aggregation != "mean"):
        raise InvalidInputError(
            "`shrinkage` and `aggregation` apply to regression, not to class votes; remove them."
        )
