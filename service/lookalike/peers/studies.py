"""The rolling study: walk through the dates, then add up what each one found."""

import functools
from collections import Counter
from collections.abc import Mapping
from itertools import chain

import numpy as np
import polars as pl

from lookalike.arrays import Floats
from lookalike.errors import InvalidInputError
from lookalike.peers import scores
from lookalike.peers.answers import check_size
from lookalike.peers.losses import COUNT, MOMENTS
from lookalike.peers.panel import CrossSections
from lookalike.peers.periods import Walk
from lookalike.peers.portfolios import KINDS, Ledger
from lookalike.peers.step import StudyPlan, run_dates
from lookalike.peers.verdict import verdict
from lookalike.report.results import Results
from lookalike.runtime import threads
from lookalike.runtime.runner import Runner, Shared
from lookalike.search import Backend
from lookalike.specs.peers import (
    KScores,
    PeerStudyRequest,
    PeerStudyResult,
    StudyCoverage,
    YearScores,
)
from lookalike.specs.times import day, from_micros
from lookalike.tables import Table

_RETURNS_PER_THREAD = 10_000_000  # in the windows of one chunk: about a second's work
_FEWEST_CHUNKS = 8
_SCRATCH_BYTES = 30 * 2**20


def check(
    table: Table, request: PeerStudyRequest, joined: Mapping[str, Table] | None = None
) -> None:
    """Raise now what is wrong with a request, so that a job need not start in order to fail."""
    panel = CrossSections.of(table, request, joined)
    _check_k(panel, Walk.of(request, panel.times), max(request.ks))


def _check_k(panel: CrossSections, walk: Walk, k: int) -> None:
    largest = int(np.diff(panel.starts)[walk.periods].max())
    if k >= largest:
        raise InvalidInputError(
            f"k={k} needs {k + 1} entities in a period, but no date of the study has more than "
            f"{largest}; lower k."
        )
    check_size(largest, k)


def study(
    table: Table,
    request: PeerStudyRequest,
    backend: Backend,
    runner: Runner,
    joined: Mapping[str, Table] | None = None,
) -> Results[PeerStudyResult]:
    """Estimate at each date from what was known then, and score against what followed."""
    rebuild = functools.partial(StudyPlan.of, table, request, joined)
    plan = rebuild(backend)
    _check_k(plan.panel, plan.walk, max(request.ks))
    chunks = _chunks(plan)
    # Once it has freed a block this large, glibc keeps each date's arrays for the next, where it
    # would otherwise return them to the system and fault them in again.
    np.empty(_SCRATCH_BYTES, np.uint8)
    ledger = Ledger(np.zeros((len(KINDS), len(plan.panel.names))))
    losses, rows, device = [], [], "cpu"
    counts: Counter[str] = Counter()
    for date in chain.from_iterable(runner.map(run_dates, Shared(plan, rebuild), chunks)):
        losses.append(date.losses)
        rows.append(date.rows)
        counts.update(vars(date.coverage))
        device = device if date.device == "cpu" else date.device
        if date.holdings is not None:
            ledger.add(date.holdings)
    result = _result(plan, np.array(losses), ledger, StudyCoverage(**counts), device)
    return Results(result, pl.concat(rows))


def _chunks(plan: StudyPlan) -> list[range]:
    """Threads wait for each other at a chunk's end, but only there can the work be cancelled."""
    periods, workers = plan.walk.periods, threads.count()
    returns = int(np.diff(plan.panel.starts).max()) * plan.walk.lookback.window
    each = min(_RETURNS_PER_THREAD // returns, len(periods) // (_FEWEST_CHUNKS * workers))
    size = max(1, each) * workers
    return [periods[start : start + size] for start in range(0, len(periods), size)]


def _result(
    plan: StudyPlan, losses: Floats, ledger: Ledger, coverage: StudyCoverage, device: str
) -> PeerStudyResult:
    """`losses` are (dates, ks, moments, 5)."""
    request, walk, times = plan.request, plan.walk, plan.panel.times
    scored = losses[:, 0, 0, COUNT] > 0
    if not scored.any():
        raise _nothing_scored(plan, coverage)
    first = losses[scored, 0]
    dates = [from_micros(time) for time in times[walk.periods][scored]]
    r2_os, p_value = scores.r2_os(first), scores.p_values(first, -(-walk.horizon // walk.step))
    portfolios = ledger.scores(walk.lookback.periods_per_year)
    return PeerStudyResult(
        verdict=verdict(r2_os, p_value, portfolios, _caveats(plan, len(dates), coverage)),
        r2_os=r2_os,
        relative_mse=scores.relative_mse(first),
        p_value=p_value,
        dates_won=scores.dates_won(first),
        observations=dict(zip(MOMENTS, map(int, first[..., COUNT].sum(axis=0)), strict=True)),
        by_year=_by_year(first, [date.year for date in dates]),
        by_k=[KScores(k=k, r2_os=scores.r2_os(losses[:, at])) for at, k in enumerate(request.ks)],
        portfolios=portfolios,
        portfolio_times=[from_micros(time) for time in times[ledger.periods]],
        coverage=coverage,
        rows=coverage.estimated,
        dates=len(dates),
        start=dates[0],
        end=dates[-1],
        k=request.ks[0],
        step=walk.step,
        horizon=walk.horizon,
        device=device,
        request=request,
        **vars(walk.lookback),
    )


def _by_year(losses: Floats, years: list[int]) -> list[YearScores]:
    parts = {year: losses[np.equal(years, year)] for year in dict.fromkeys(years)}
    return [
        YearScores(
            year=year, dates=len(part), scored=part[:, 0, COUNT].sum(), r2_os=scores.r2_os(part)
        )
        for year, part in parts.items()
    ]


def _caveats(plan: StudyPlan, dates: int, coverage: StudyCoverage) -> list[str]:
    request, walk, notes = plan.request, plan.walk, []
    if not coverage.no_outcome and not coverage.partial_outcome and walk.horizon > 1:
        notes.append(
            "No entity left the panel during a horizon. If it holds only survivors, the scores "
            "and returns are not what an investor would have had."
        )
    if plan.panel.unit == "percent":
        notes.append("The returns were read as percentages. Every figure here is a fraction.")
    if not any(request.lags.values()) and not request.joins:
        notes.append(
            "No feature is lagged. Accounting figures dated before they were published look "
            "ahead; lags, or a join by publication date, correct that."
        )
    if skipped := len(walk.periods) - dates:
        notes.append(f"{skipped:,} of {len(walk.periods):,} dates had nothing to score.")
    if walk.horizon == 1:
        notes.append("Volatility and covariance need a horizon of at least 2 periods.")
    if len(request.ks) > 1:
        notes.append("The best k of a list is best in hindsight; the first listed is reported.")
    return notes


def _nothing_scored(plan: StudyPlan, coverage: StudyCoverage) -> InvalidInputError:
    walk, times = plan.walk, plan.panel.times
    return InvalidInputError(
        f"Nothing could be scored from {day(times[walk.periods[0]])} to "
        f"{day(times[walk.periods[-1]])}. Of {coverage.entities:,} rows, "
        f"{coverage.too_few_peers:,} had fewer than k={plan.request.ks[0]} others with "
        f"{walk.lookback.min_periods} returns, {coverage.no_group:,} no group, "
        f"{coverage.short_history:,} too short a history and {coverage.no_outcome:,} no later "
        "return; lower k or `min_periods`, and check that entities share their times."
    )
