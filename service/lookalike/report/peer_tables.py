"""A peer study's tables, the same on a page and in a terminal."""

from collections.abc import Mapping

from lookalike.report import words
from lookalike.report.page import Cell, TextTable
from lookalike.specs.peers import (
    BENCHMARK_NAMES,
    ESTIMATOR_NAMES,
    STRATEGY_NAMES,
    Benchmark,
    Moments,
    PeerStudyResult,
    Scores,
)
from lookalike.stats.comparison import Standing, standing

_BENCHMARKS: dict[Benchmark, str] = {"own": "own", "grand_mean": "grand"}
_SHORT: dict[Moments, str] = {"mean": "Mean", "volatility": "Vol.", "covariance": "Cov."}
_STANDINGS: dict[Standing, Cell] = {
    "win": Cell("won", "good"),
    "lead": Cell("may be luck"),
    "tie": Cell("tied"),
    "loss": Cell("lost", "bad"),
}


def scope(result: PeerStudyResult) -> str:
    return (
        f"{result.k} peers by {len(result.request.features)} features. Estimates on "
        f"{result.dates:,} dates from {words.moment(result.start)} to {words.moment(result.end)}, "
        f"each scored on the next {result.horizon:,} periods."
    )


def scores(result: PeerStudyResult) -> TextTable:
    rows: list[list[str | Cell]] = [
        [
            moment.capitalize() if name == "own" else "",
            BENCHMARK_NAMES[name].removeprefix("the "),
            _outcome(r2, result.p_value[moment][name]),
            _cell(r2),
            words.number(result.relative_mse[moment][name], ".3f"),
            words.p_value(result.p_value[moment][name]),
            words.number(result.dates_won[moment][name], ".0%"),
        ]
        for moment in result.moments
        for name, r2 in result.r2_os[moment].items()
    ]
    header = ["Estimate", "Against", "Peers", "R²", "Rel. MSE", "p-value", "Dates won"]
    return TextTable(header, rows, text_columns=3)


def years(result: PeerStudyResult) -> TextTable:
    return _grid("Year", {one.year: one.r2_os for one in result.by_year}, result.moments)


def ks(result: PeerStudyResult) -> TextTable:
    return _grid("k", {one.k: one.r2_os for one in result.by_k}, result.moments)


def portfolios(result: PeerStudyResult) -> TextTable:
    rows = [
        [
            STRATEGY_NAMES[one.strategy].capitalize() if one.estimator in ("peer", None) else "",
            ESTIMATOR_NAMES[one.estimator] if one.estimator else "",
            words.percent(one.volatility),
            words.percent(one.mean),
            words.number(one.sharpe, ".2f"),
            words.number(one.turnover, ",.0%"),
            words.number(one.leverage, ".1f"),
        ]
        for one in result.portfolios
    ]
    header = ["Portfolio", "Estimates", "Volatility", "Mean", "Sharpe", "Turnover", "Leverage"]
    return TextTable(header, rows, text_columns=2)


def coverage(result: PeerStudyResult) -> TextTable:
    """Causes that never arose are not listed."""
    counts = result.coverage
    rows = {
        "Rows on the study's dates": counts.entities,
        "Left out: no group to draw peers from": counts.no_group,
        f"Left out: fewer than {result.k} possible peers": counts.too_few_peers,
        f"Estimated, not scored: fewer than {result.min_periods} own returns": counts.short_history,
        "Estimated, not scored: no later return": counts.no_outcome,
        "Scored": counts.scored,
        "Scored on only a part of the horizon": counts.partial_outcome,
        "Missing features that took the middle value": counts.filled_cells,
        "Estimates for which every feature was missing": counts.no_features,
    }
    return TextTable(["Coverage", "Count"], [[name, f"{n:,}"] for name, n in rows.items() if n])


def settings(result: PeerStudyResult) -> TextTable:
    request = result.request
    weights = " and feature weights" if request.feature_weights else ""
    pool = f"the same {request.within}" if request.within else "the whole cross-section"
    rows = {
        "Features": ", ".join(request.features),
        "Lags": ", ".join(f"{name} by {lag}" for name, lag in request.lags.items()) or "none",
        "Distance": f"{request.metric}, with the {request.scaler} scaler{weights}",
        "Peers": f"{result.k}, from {pool}",
        "Returns": f"{request.returns} ({request.returns_timing}), "
        f"{result.periods_per_year:,} periods a year",
        "Own history": f"the last {result.window:,} periods, at least {result.min_periods:,}; "
        f"its weight in a peer estimate is {request.own_weight:g}",
        "Dates": f"every {result.step:,} periods, with a horizon of {result.horizon:,}",
    }
    return TextTable(["Setting", "Value"], list(rows.items()), text_columns=2)


def _outcome(r2: float | None, p_value: float | None) -> Cell:
    return Cell(words.NONE) if r2 is None else _STANDINGS[standing(r2, p_value)]


def _cell(r2: float | None) -> Cell:
    return Cell(words.signed(r2), words.tone(r2 and round(r2, 3)))


def _grid(name: str, scores: Mapping[int, Scores], moments: list[Moments]) -> TextTable:
    header = [
        f"{_SHORT[moment]} v {benchmark}"
        for moment in moments
        for benchmark in _BENCHMARKS.values()
    ]
    rows: list[list[str | Cell]] = [
        [
            str(key),
            *(
                _cell(scores[key][moment][benchmark])
                for moment in moments
                for benchmark in _BENCHMARKS
            ),
        ]
        for key in sorted(scores)
    ]
    return TextTable([name, *header], rows)
