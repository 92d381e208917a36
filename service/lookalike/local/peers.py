"""Fundamental peers in this process, with no server and nothing stored."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self, Unpack

import numpy as np

from lookalike import frames, peers
from lookalike.errors import LookalikeError, NotFoundError, TooLargeError
from lookalike.frames import Frame, series
from lookalike.frames import peers as peer_frames
from lookalike.local import joins as local_joins
from lookalike.local import saved
from lookalike.local.base import InProcess, read_table
from lookalike.local.joins import JoinedData
from lookalike.peers.answers import answer
from lookalike.peers.panel import MAX_RETURNS, CrossSections, PanelColumns
from lookalike.report import notebook, words
from lookalike.report.estimates import against_own
from lookalike.report.progress import shown
from lookalike.report.results import Results
from lookalike.runtime import cluster
from lookalike.specs.keywords import (
    PeerKeywords,
    PeersRequestKeywords,
    Progress,
    ReadKeywords,
    StudyKeywords,
    TimeLike,
)
from lookalike.specs.peers import (
    Estimator,
    PeerModelSpec,
    PeersRequest,
    PeersSummary,
    PeerStudyRequest,
    PeerStudyResult,
)
from lookalike.specs.signatures import spelled_out
from lookalike.specs.validation import parse

if TYPE_CHECKING:
    from plotly.graph_objects import Figure


@dataclass(frozen=True)
class _State:
    rows: saved.Rows
    spec: PeerModelSpec
    output: frames.Output

    @cached_property
    def panel(self) -> CrossSections:
        return CrossSections.of(self.rows.table, self.spec, self.rows.joined)


class Peers(InProcess[PeerModelSpec]):
    """A peer spec, given as keywords, and the one panel that it is applied to.

    >>> peers = Peers(features=["size", "value"], returns="return", returns_timing="trailing")
    >>> peers.fit(panel, time="time", entity="entity").estimates(as_of="2015-12")

    Nothing is learned ahead of time: each answer uses its own date's cross-section and earlier
    returns. A result is `output`, by default the kind of table that `fit` was given.
    """

    _KIND, _SPEC = "Peers", PeerModelSpec
    _current: _State | None = None

    @spelled_out
    def __init__(
        self,
        *,
        engine: str = "auto",
        device: str = "auto",
        output: frames.Output | None = None,
        **spec: Unpack[PeerKeywords],
    ) -> None:
        super().__init__(parse(PeerModelSpec, frames.plain(spec)), engine, device, output)

    @spelled_out
    def fit(
        self, data: Any, *, joins: JoinedData | None = None, **options: Unpack[ReadKeywords]
    ) -> Self:
        """Take a table or a file, and any `joins`, as `Model.fit` does."""
        table, old = read_table(data, options, True, [self.spec.returns]), self._current
        spec, joined = local_joins.add(self.spec, old.rows.joined if old else {}, joins)
        PanelColumns.of(table, spec, joined)
        output = self._output or frames.kind_of(data) or "polars"
        self.spec, self._current = spec, _State(saved.Rows(table, joined), spec, output)
        return self

    def estimates(
        self, *, as_of: TimeLike | None = None, entities: Sequence[str] | None = None
    ) -> Frame:
        """A row per entity of the latest period at or before `as_of`, or per named one."""
        found = self.answer(as_of=as_of, entities=entities)
        return peer_frames.estimates(found.frame, self._state.output)

    def neighbors(
        self, *, as_of: TimeLike | None = None, entities: Sequence[str] | None = None
    ) -> Frame:
        """A row per peer behind those estimates, nearest first."""
        found = self.answer(as_of=as_of, entities=entities)
        return peer_frames.neighbors(found.frame, self._state.output)

    def covariance(
        self,
        *,
        as_of: TimeLike | None = None,
        entities: Sequence[str] | None = None,
        estimator: Estimator = "peer",
    ) -> Frame:
        """Per period, labelled by entity, with no gaps: ready for an optimiser."""
        found = self.answer(as_of=as_of, entities=entities, covariance=True, estimator=estimator)
        named, output = entities is not None, self._state.output
        return peer_frames.covariance(found.frame, found.covariance, named, output)

    def summary(self, *, as_of: TimeLike | None = None) -> PeersSummary:
        """The period that `as_of` picks, its window, and what became of its entities."""
        return self.answer(as_of=as_of).summary

    def returns(self) -> Frame:
        """The returns as an optimiser takes them: a column per entity, dated when they ended."""
        state = self._state
        panel, ends = state.panel, state.panel.times[state.panel.delay :]
        if len(ends) * len(panel.names) > MAX_RETURNS:
            raise TooLargeError(
                f"{len(ends):,} periods of {len(panel.names):,} entities are more than "
                f"{MAX_RETURNS:,} returns at once; fit on a part of the panel."
            )
        periods = np.repeat(np.arange(len(ends)), np.diff(panel.starts[: len(ends) + 1]))
        matrix = np.full((len(panel.names), len(ends)), np.nan)
        matrix[panel.entities[: len(periods)], periods] = panel.returns[: len(periods)]
        times = frames.restore_times(
            series.times("time", ends).to_frame(), state.rows.table.time_info
        )
        return peer_frames.returns(times["time"], panel.names, matrix, state.output)

    def plot(self, *, as_of: TimeLike | None = None) -> "Figure":
        """Each entity's peer estimates against those from its own history."""
        found = self.answer(as_of=as_of)
        return notebook.figure(against_own(found.frame, found.summary))

    @spelled_out
    def answer(self, **fields: Unpack[PeersRequestKeywords]) -> peers.PeerAnswer:
        """All of the above from one search, as a server words it."""
        request = parse(PeersRequest, self._with(fields))
        return answer(self._state.panel, request, self._backend)

    @spelled_out
    def study(
        self,
        *,
        progress: Progress | bool | None = None,
        scheduler: str | None = None,
        **fields: Unpack[StudyKeywords],
    ) -> Results[PeerStudyResult]:
        """Score the estimates through time: `start`, `end`, `step`, `horizon`, a list as `k`."""
        state, request = self._state, parse(PeerStudyRequest, self._with(fields))
        with shown("Studying peers", progress) as advance:
            runner = cluster.runner(scheduler, advance)
            done = peers.study(state.rows.table, request, self._backend, runner, state.rows.joined)
        return Results(done.result, done.frame, state.output, state.rows.table.time_info)

    @property
    def _state(self) -> _State:
        if self._current is None:
            raise NotFoundError("There is no panel yet; call fit first.")
        return self._current

    def _with(self, fields: Mapping[str, Any]) -> dict[str, Any]:
        given = {name: getattr(self.spec, name) for name in self.spec.model_fields_set}
        return given | frames.plain(fields)

    def _snapshot(self) -> saved.Snapshot:
        if (state := self._current) is None:
            return saved.Snapshot(self._settings())
        return saved.Snapshot(self._settings(fitted_output=state.output), state.rows)

    def _restore(self, kept: saved.SavedSettings, current: saved.Rows, fitted: saved.Rows) -> None:
        self._current = _State(current, self.spec, kept.fitted_output or "polars")

    def _described(self) -> tuple[list[str], dict[str, str]]:
        try:
            summary = self.summary()
        except LookalikeError as error:
            return [str(error)], {}
        counts, rows = summary.coverage, self._state.rows.table.frame.height
        latest = (
            f"{rows:,} rows. At {words.moment(summary.time)}, the last "
            f"period, {counts.estimated:,} of {counts.entities:,} entities have an estimate."
        )
        return [latest], summary.settings
