"""A peer study's charts."""

from collections.abc import Callable

import polars as pl

from lookalike.report.charts import MUTED, SERIES, Chart, Trace, axis, bars, chart, line
from lookalike.specs.peers import (
    BENCHMARK_NAMES,
    ESTIMATOR_NAMES,
    STRATEGY_NAMES,
    Benchmark,
    Moments,
    PeerStudyResult,
    Strategy,
)

GROUPS = 10
_BENCHMARKS: dict[Benchmark, str] = {"own": SERIES[1], "grand_mean": SERIES[4]}
_COLORS = {"peer": SERIES[0], "blend": SERIES[4], "sample": SERIES[1], "ledoit_wolf": SERIES[3]}


def by_year(result: PeerStudyResult) -> list[Chart]:
    years, charts = [one.year for one in result.by_year], []
    x = axis(ticks="d", dtick=-(-len(years) // 8))
    for moment in result.moments:
        traces = [
            bars(
                f"against {BENCHMARK_NAMES[name]}",
                years,
                [one.r2_os[moment][name] for one in result.by_year],
                color,
            )
            for name, color in _BENCHMARKS.items()
        ]
        charts.append(chart(f"R² of {moment}", traces, x, axis(ticks=".2~f"), height=260))
    sizes = bars(None, years, [one.scored / one.dates for one in result.by_year], MUTED)
    return [*charts, chart("Entities scored per date", [sizes], x, axis(ticks=",d"), height=260)]


def calibration(rows: pl.DataFrame, moment: Moments, periods_per_year: int) -> Chart:
    """What followed, against the estimate, for groups formed anew on each date."""
    real, scale = f"realized_{moment}", periods_per_year ** (1 if moment == "mean" else 0.5)
    known = rows.select("time", moment, f"own_{moment}", real).drop_nulls()
    traces, estimates = [], []
    for name, column in (("peers", moment), ("own history", f"own_{moment}")):
        place = (pl.col(column).rank("ordinal").cast(pl.Int64) - 1) * GROUPS // pl.len()
        groups = known.group_by(place.over("time").alias("group"))
        means = groups.agg(pl.col(column, real).mean() * scale).sort(column)
        traces.append(line(name, means[column], means[real], mode="lines+markers"))
        estimates += means[column].to_list()
    ends = [min(estimates), max(estimates)]
    traces.append(line(None, ends, ends, MUTED, 1, "dot"))
    return chart(moment.capitalize(), traces, axis("Estimated", ".0%"), axis("Realised", ".0%"))


def portfolios(result: PeerStudyResult) -> list[Chart]:
    """Returns are summed, not compounded: with leverage, a period can lose more than everything."""
    year, size = result.periods_per_year, max(8, 2 * result.periods_per_year)
    risks = _lines(result, "minimum_variance", lambda one: one.rolling_std(size) * year**0.5)
    gains = _lines(result, "mean_variance", pl.Series.cum_sum)
    title = f"Minimum variance: volatility over the last {size:,} periods"
    return [
        chart(title, risks, axis(), axis(ticks=".0%", rangemode="tozero")),
        chart("Mean-variance: sum of returns", gains, axis(), axis(ticks=".0%")),
    ]


def _lines(
    result: PeerStudyResult, strategy: Strategy, of_returns: Callable[[pl.Series], pl.Series]
) -> list[Trace]:
    return [
        line(
            ESTIMATOR_NAMES[one.estimator] if one.estimator else STRATEGY_NAMES[one.strategy],
            pl.Series(result.portfolio_times),
            of_returns(pl.Series(one.returns)),
            _COLORS[one.estimator] if one.estimator else MUTED,
            width=2.2 if one.estimator == "peer" else 1.3,
        )
        for one in result.portfolios
        if one.strategy in (strategy, "equal_weight")
    ]
