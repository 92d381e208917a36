"""Forecasts in this process, with no server and nothing stored."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from typing import TYPE_CHECKING, Any, Self, Unpack

import polars as pl

from lookalike import backtest, forecast, frames, tables
from lookalike.errors import NotFoundError
from lookalike.forecast.analogues import analogues
from lookalike.frames import Frame
from lookalike.frames.questions import Question, present
from lookalike.local import joins as local_joins
from lookalike.local import saved
from lookalike.local.base import InProcess, read_rows, read_table
from lookalike.local.joins import JoinedData
from lookalike.report import settings
from lookalike.report.analogues import AnalogueResults
from lookalike.report.progress import shown
from lookalike.report.results import Results
from lookalike.runtime import cluster
from lookalike.runtime.cache import Cache
from lookalike.specs.analogues import AnaloguesRequest
from lookalike.specs.backtests import BacktestRequest, BacktestResult
from lookalike.specs.datasets import CellSelection, Corrected, ReadOptions, RowSelection
from lookalike.specs.keywords import (
    AppendKeywords,
    AsOf,
    BacktestKeywords,
    ModelKeywords,
    Progress,
    ReadKeywords,
    RefitKeywords,
    SelectionKeywords,
    TimeLike,
)
from lookalike.specs.models import FitSummary, ModelSpec, RefitRequest
from lookalike.specs.replies import Merged
from lookalike.specs.requests import AppendOptions, Page
from lookalike.specs.signatures import spelled_out
from lookalike.specs.validation import parse, unknown

if TYPE_CHECKING:
    from plotly.graph_objects import Figure

_EPISODES_DRAWN = 30


@dataclass(frozen=True)
class _State:
    """Replaced whole, so that a prediction in another thread sees one version."""

    rows: saved.Rows  # with those appended since the fit
    output: frames.Output
    fitted: forecast.Fitted
    version: int


class Model(InProcess[ModelSpec]):
    """A model spec, given as keywords, and the one dataset that it is fitted on.

    >>> model = Model(states={"price": "Close"}, horizon=21, k=50).fit(bars, time="Date")
    >>> model.predict(as_of="2008-10-01")

    Its methods are the `Client`'s, less the names. A result is the kind of table that the queries
    were; without queries it is `output`, by default the kind that `fit` was given.
    """

    _KIND, _SPEC = "Model", ModelSpec
    _current: _State | None = None

    @spelled_out
    def __init__(
        self,
        *,
        engine: str = "auto",
        device: str = "auto",
        output: frames.Output | None = None,
        **spec: Unpack[ModelKeywords],
    ) -> None:
        super().__init__(parse(ModelSpec, frames.plain(spec)), engine, device, output)

    @spelled_out
    def fit(
        self,
        data: Any,
        *,
        joins: JoinedData | None = None,
        cutoff: TimeLike | None = None,
        **options: Unpack[ReadKeywords],
    ) -> Self:
        """Fit on a table or a file. Unless `time` is given, a spec that needs times finds them.

        `joins` lists tables or files whose columns serve as features as they were known. An item
        may be a dict, as in {"data": "macro.csv", "time": "released", "delay": "1d"}. With
        `cutoff`, only what was known by then is used.
        """
        old, spec = self._current, self.spec
        timed = bool(spec.states or spec.horizon or spec.label_time)
        table = read_table(
            data, options, timed, [spec.states.column] if spec.states else spec.features or ()
        )
        spec, joined = local_joins.add(spec, old.rows.joined if old else {}, joins)
        rows, output = saved.Rows(table, joined), self._output or frames.kind_of(data) or "polars"
        until = forecast.known_until(
            table, parse(RefitRequest, frames.plain({"cutoff": cutoff})).cutoff
        )
        state = _State(rows, output, self._fit(rows, spec, until), old.version + 1 if old else 1)
        self.spec, self._current = spec, state
        return self

    @spelled_out
    def append(
        self, data: Any, *, join: str | None = None, **options: Unpack[AppendKeywords]
    ) -> Merged:
        """Add rows, all or nothing, or add them to that `join`. Then `refit` to use them."""
        table, chosen = self._table(join), parse(AppendOptions, options)
        rows = read_rows(data, chosen, table)
        merged = tables.merge(table, rows, chosen.overwrite, chosen.add_columns)
        if merged.added or merged.changed or merged.table.frame.width > table.frame.width:
            self._replace(join, merged.table)
        return Merged(added=merged.added, changed=merged.changed, unchanged=merged.unchanged)

    @spelled_out
    def delete_rows(
        self, *, join: str | None = None, **rows: Unpack[SelectionKeywords]
    ) -> Corrected:
        """Delete the rows that meet every condition. Then `refit`."""
        selection = parse(RowSelection, frames.plain(rows))
        return self._correct(join, tables.delete_rows(self._table(join), selection))

    @spelled_out
    def clear_cells(
        self,
        columns: str | Sequence[str],
        *,
        join: str | None = None,
        **rows: Unpack[SelectionKeywords],
    ) -> Corrected:
        """Empty those columns in the rows that meet every condition. Then `refit`."""
        selection = parse(CellSelection, frames.plain({**rows, "columns": columns}))
        return self._correct(join, tables.clear_cells(self._table(join), selection))

    @spelled_out
    def refit(self, **changes: Unpack[RefitKeywords]) -> Self:
        """Fit again on all the rows, with any changes to the spec, or up to a `cutoff`."""
        state, request = self._state, parse(RefitRequest, frames.plain(changes))
        spec = request.apply(self.spec)
        local_joins.check(spec, state.rows.joined)
        fitted = self._fit(state.rows, spec, forecast.known_until(state.rows.table, request.cutoff))
        self.spec, self._current = spec, replace(state, fitted=fitted, version=state.version + 1)
        return self

    def predict(
        self,
        queries: Any = None,
        *,
        as_of: AsOf = None,
        k: int | None = None,
        entities: Sequence[str] | None = None,
    ) -> Frame:
        """A row per query or, without queries, per entity at its latest bar up to `as_of`."""
        return self._answer(
            forecast.predict, queries, Question.of(queries, as_of, k, None, entities)
        )

    def neighbors(
        self,
        queries: Any = None,
        *,
        as_of: AsOf = None,
        k: int | None = None,
        entities: Sequence[str] | None = None,
        columns: Sequence[str] | None = None,
    ) -> Frame:
        """A row per neighbour behind those forecasts, nearest first, with any further `columns`."""
        return self._answer(
            forecast.neighbors, queries, Question.of(queries, as_of, k, None, entities, columns)
        )

    def analogues(
        self,
        *,
        as_of: TimeLike | None = None,
        entity: str | None = None,
        k: int | None = None,
        episodes: int | None = None,
        clamp: bool = False,
        outcome: int = 0,
    ) -> AnalogueResults:
        """One stored state's forecast, with its own and its neighbours' features and paths.

        `episodes` lists only the nearest of each episode, up to that many. `clamp` moves an `as_of`
        before the first forecast to it. `outcome` is a place in `summary.outcomes`.
        """
        state, fields = self._state, {"as_of": as_of, "entity": entity, "k": k}
        fields |= {"episodes": episodes, "clamp": clamp, "outcome": outcome}
        request = parse(AnaloguesRequest, fields)
        return AnalogueResults.of(analogues(state.fitted, request, state.version, state.rows.table))

    def plot(self, *, as_of: TimeLike | None = None, entity: str | None = None) -> "Figure":
        """That state's nearest episodes on the history, and what followed them."""
        return self.analogues(as_of=as_of, entity=entity, episodes=_EPISODES_DRAWN).plot()

    def answer(
        self, *, as_of: TimeLike | None = None, entities: Sequence[str] | None = None
    ) -> forecast.Answer:
        """The stored states' forecasts as a server words them, each with its `neighbors`."""
        arguments = Question.of(None, as_of, None, None, entities).arguments()
        state = self._state
        return forecast.predict_with_neighbors(state.fitted, *arguments, current=state.rows.table)

    @spelled_out
    def backtest(
        self,
        *,
        progress: Progress | bool | None = None,
        scheduler: str | None = None,
        **fields: Unpack[BacktestKeywords],
    ) -> Results[BacktestResult]:
        """Forecast each stored row as of its own time, and score it.

        `progress` is called with the share done; True or False turns a bar on or off.
        `scheduler` is a Dask scheduler's address.
        """
        state, request = self._state, parse(BacktestRequest, frames.plain(fields))
        with shown("Backtesting", progress) as advance:
            done = backtest.run(state.fitted, request, cluster.runner(scheduler, advance))
        return Results(done.result, done.frame, state.output, state.fitted.table.time_info)

    def rows(self, *, offset: int = 0, limit: int | None = None) -> Frame:
        """The dataset as it was read; a neighbour's `row` is a position in it."""
        state, page = self._state, parse(Page, {"offset": offset, "limit": limit})
        return frames.convert(state.rows.table.frame[page.rows], state.output)

    @property
    def summary(self) -> FitSummary:
        """What the last fit made of the dataset."""
        return self._state.fitted.summary

    @property
    def fitted(self) -> forecast.Fitted:
        """The fit itself, for the command line. Its fields are not a stable interface."""
        return self._state.fitted

    @property
    def _state(self) -> _State:
        if self._current is None:
            raise NotFoundError("The model has no data yet; call fit first.")
        return self._current

    def _table(self, join: str | None) -> tables.Table:
        rows = self._state.rows
        if join is not None and join not in rows.joined:
            raise NotFoundError(unknown("join", join, list(rows.joined)))
        return rows.table if join is None else rows.joined[join]

    def _replace(self, join: str | None, table: tables.Table) -> None:
        state, old = self._state, self._state.rows
        rows = (
            saved.Rows(table, old.joined)
            if join is None
            else saved.Rows(old.table, {**old.joined, join: table})
        )
        self._current = replace(state, rows=rows)

    def _correct(self, join: str | None, correction: tables.Correction) -> Corrected:
        self._replace(join, correction.table)
        return Corrected(deleted=correction.deleted, cleared=correction.cleared)

    def _fit(
        self, rows: saved.Rows, spec: ModelSpec, cutoff: datetime | None = None
    ) -> forecast.Fitted:
        cache = Cache(self._compute.cache_bytes)
        return forecast.fit(rows.table, spec, self._backend, cache, cutoff, rows.joined)

    def _snapshot(self) -> saved.Snapshot:
        if (state := self._current) is None:
            return saved.Snapshot(self._settings())
        fitted = state.fitted
        kept = self._settings(
            fitted_output=state.output,
            version=state.version,
            cutoff=fitted.cutoff,
            defaults=fitted.summary.model_dump(include={"features", "method"}),
        )
        return saved.Snapshot(kept, state.rows, saved.Rows(fitted.table, fitted.joined))

    def _restore(self, kept: saved.SavedSettings, current: saved.Rows, fitted: saved.Rows) -> None:
        fit = self._fit(fitted, self.spec, kept.cutoff)
        if changed := {k: v for k, v in kept.defaults.items() if getattr(fit.summary, k) != v}:
            self.spec = self.spec.model_copy(update=changed)
            fit = self._fit(fitted, self.spec, kept.cutoff)
        self._current = _State(current, kept.fitted_output or "polars", fit, kept.version)

    def _described(self) -> tuple[list[str], dict[str, str]]:
        if (state := self._current) is None:
            return ["Not fitted yet."], {}
        summary, table = state.fitted.summary, state.fitted.table
        features = ", ".join(summary.features)
        facts = [
            f"Version {state.version} forecasts {summary.target} from {features}.",
            settings.rows_left_out(summary),
            *table.notes,
            *summary.notes,
            *["Its rows have changed since; call refit."]
            * (state.rows != saved.Rows(table, state.fitted.joined)),
        ]
        return facts, summary.settings

    def _answer(
        self, ask: Callable[..., forecast.Answer], queries: Any, question: Question
    ) -> Frame:
        state = self._state
        if question.frame is not None and not _are_states(question.frame, state.fitted):
            read = tables.from_frame(question.frame, ReadOptions())
            question = question.with_rows(read.frame, read.columns)
        answer = ask(state.fitted, *question.arguments(), current=state.rows.table)
        return present(
            answer.frame,
            state.version,
            answer.device,
            queries,
            state.output,
            state.fitted.table.time_info,
        )


def _are_states(frame: pl.DataFrame, fitted: forecast.Fitted) -> bool:
    """Just the features, as floats: nothing to read, which costs more than one query's search."""
    return frame.columns == fitted.summary.features and set(frame.dtypes) == {pl.Float64}
