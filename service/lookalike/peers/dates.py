"""A study's work at one date: estimate, then look at what followed."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl

from lookalike import threads
from lookalike.cache import Cache
from lookalike.forecast import series
from lookalike.forecast.arrays import Floats
from lookalike.peers.estimates import Section
from lookalike.peers.losses import Outcome, grand_mean
from lookalike.peers.panel import Panel
from lookalike.peers.periods import Walk
from lookalike.peers.portfolios import Holdings, hold
from lookalike.peers.samples import Sample
from lookalike.search import Backend
from lookalike.specs.peers import PeerStudyRequest, StudyCoverage
from lookalike.tables import Table


@dataclass(frozen=True, eq=False)
class Setting:
    """What all the dates share."""

    panel: Panel
    request: PeerStudyRequest
    walk: Walk
    backend: Backend

    @classmethod
    def of(
        cls, table: Table, request: PeerStudyRequest, backend: Backend, _: Cache | None = None
    ) -> Self:
        panel = Panel.of(table, request)
        return cls(panel, request, Walk.of(request, panel.times), backend)


@dataclass(frozen=True, eq=False)
class Visit:
    """What is kept of one date. `rows`, `coverage` and `holdings` are of the first k."""

    losses: Floats  # (ks, moments, 5)
    rows: pl.DataFrame
    coverage: StudyCoverage
    holdings: Holdings | None
    device: str


def visit_all(setting: Setting, periods: range) -> list[Visit]:
    return threads.run(lambda period: _visit(setting, period), periods)


def _visit(setting: Setting, period: int) -> Visit:
    panel, request, walk = setting.panel, setting.request, setting.walk
    ks, holdings = request.ks, None
    section = Section.of(panel, period, walk.lookback, max(ks), setting.backend)
    real = Sample.of(panel.returns_of(period, period + 1, period + walk.horizon), least=1)
    outcome = Outcome(section, real, request.own_weight)
    if request.portfolios:
        later = panel.returns_of(period, period + 1, period + walk.step)
        entities = panel.entities[panel.span(period)]
        holdings = hold(section, period, entities, later, ks[0], request.own_weight)
    return Visit(
        losses=np.array([outcome.losses(k, request.covariance) for k in ks]),
        rows=_rows(panel, period, outcome, ks[0]),
        coverage=_coverage(outcome, ks[0], walk.horizon),
        holdings=holdings,
        device=section.found.device,
    )


def _rows(panel: Panel, period: int, outcome: Outcome, k: int) -> pl.DataFrame:
    """A row per entity that has a peer estimate."""
    section, real = outcome.section, outcome.real
    own, kept = section.own, np.flatnonzero(section.estimated(k))
    numbers = {
        "mean": section.estimate(own.mean, k, outcome.own_weight),
        "volatility": section.estimate(own.volatility, k, outcome.own_weight),
        "own_mean": own.mean,
        "own_volatility": own.volatility,
        "grand_mean": np.full(len(own.mean), grand_mean(own.mean)),
        "grand_volatility": np.full(len(own.mean), grand_mean(own.volatility)),
        "realized_mean": real.mean,
        "realized_volatility": real.volatility,
    }
    return pl.DataFrame(
        [
            series.times("time", np.full(len(kept), panel.times[period])),
            series.pick(panel.names, panel.entities[panel.span(period)][kept]).alias("entity"),
            *(series.numbers(name, values[kept]) for name, values in numbers.items()),
            pl.Series("realized_periods", real.counts[kept]),
        ]
    )


def _coverage(outcome: Outcome, k: int, horizon: int) -> StudyCoverage:
    section, scored = outcome.section, outcome.scored(k)
    return StudyCoverage(
        **vars(section.coverage(k)),
        scored=int(scored.sum()),
        no_outcome=int((section.estimated(k) & section.seasoned & ~scored).sum()),
        partial_outcome=int((scored & (outcome.real.counts < horizon)).sum()),
    )
