"""A study's work at one date: estimate, then look at what followed."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl

from lookalike.arrays import Floats
from lookalike.frames import series
from lookalike.peers.estimates import PeerSet
from lookalike.peers.losses import HoldingPeriod, grand_mean
from lookalike.peers.panel import CrossSections
from lookalike.peers.periods import Walk
from lookalike.peers.portfolios import Holdings, hold
from lookalike.peers.samples import Sample
from lookalike.runtime import threads
from lookalike.search import Backend
from lookalike.search.backend import worker_backend
from lookalike.specs.peers import PeerStudyRequest, StudyCoverage
from lookalike.tables import Table


@dataclass(frozen=True, eq=False)
class StudyPlan:
    """What all the dates share."""

    panel: CrossSections
    request: PeerStudyRequest
    walk: Walk
    backend: Backend

    @classmethod
    def of(
        cls,
        table: Table,
        request: PeerStudyRequest,
        joined: Mapping[str, Table] | None = None,
        backend: Backend | None = None,
    ) -> Self:
        """Without a backend, on a cluster's worker."""
        panel = CrossSections.of(table, request, joined)
        return cls(panel, request, Walk.of(request, panel.times), backend or worker_backend())


@dataclass(frozen=True, eq=False)
class DateResult:
    """What is kept of one date. `rows`, `coverage` and `holdings` are of the first k."""

    losses: Floats  # (ks, moments, 5)
    rows: pl.DataFrame
    coverage: StudyCoverage
    holdings: Holdings | None
    device: str


def run_dates(plan: StudyPlan, periods: range) -> list[DateResult]:
    return threads.run(lambda period: _run_date(plan, period), periods)


def _run_date(plan: StudyPlan, period: int) -> DateResult:
    panel, request, walk = plan.panel, plan.request, plan.walk
    ks, holdings = request.ks, None
    peer_set = PeerSet.of(panel, period, walk.lookback, max(ks), plan.backend)
    real = Sample.of(panel.returns_of(period, period + 1, period + walk.horizon), least=1)
    outcome = HoldingPeriod(peer_set, real, request.own_weight)
    if request.portfolios:
        later = panel.returns_of(period, period + 1, period + walk.step)
        entities = panel.entities[panel.span(period)]
        holdings = hold(peer_set, period, entities, later, ks[0], request.own_weight)
    return DateResult(
        losses=np.array([outcome.losses(k, request.covariance) for k in ks]),
        rows=_rows(panel, period, outcome, ks[0]),
        coverage=_coverage(outcome, ks[0], walk.horizon),
        holdings=holdings,
        device=peer_set.found.device,
    )


def _rows(panel: CrossSections, period: int, outcome: HoldingPeriod, k: int) -> pl.DataFrame:
    """A row per entity that has a peer estimate."""
    peer_set, real = outcome.peer_set, outcome.real
    own, kept = peer_set.own, np.flatnonzero(peer_set.estimated(k))
    numbers = {
        "mean": peer_set.estimate(own.mean, k, outcome.own_weight),
        "volatility": peer_set.estimate(own.volatility, k, outcome.own_weight),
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


def _coverage(outcome: HoldingPeriod, k: int, horizon: int) -> StudyCoverage:
    peer_set, scored = outcome.peer_set, outcome.scored(k)
    return StudyCoverage(
        **vars(peer_set.coverage(k)),
        scored=int(scored.sum()),
        no_outcome=int((peer_set.estimated(k) & peer_set.seasoned & ~scored).sum()),
        partial_outcome=int((scored & (outcome.real.counts < horizon)).sum()),
    )
