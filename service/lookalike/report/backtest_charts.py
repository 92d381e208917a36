"""A backtest's charts. Each draws a bounded number of points, however many rows there are."""

from collections import defaultdict

import polars as pl

from lookalike.frames.series import as_keys
from lookalike.report import backtest_tables as tables
from lookalike.report.charts import BLUE, INK, MUTED, Chart, Trace, axis, band, bars, chart, line
from lookalike.report.words import benchmark_column
from lookalike.specs.backtests import BacktestResult, Candidate, Classes
from lookalike.stats import ranking as panels
from lookalike.stats.losses import Losses

_POINTS = 1200
_AVERAGES = 120
_GROUPS = 10
_DOTS = {"mode": "lines+markers"}
_MAX_LINES = 8
_MEANS = pl.col("prediction", "target").mean()


def forecasts(rows: pl.DataFrame, result: BacktestResult) -> list[Chart]:
    """For a panel, the average over entities, and the entity with the longest record."""
    if result.entities == 1:
        return [_with_band("", rows, result)]
    means = _thinned(rows.group_by("time", maintain_order=True).agg(_MEANS))
    name = rows["entity"].mode().min()
    longest = rows.filter(rows["entity"] == name)
    average = chart("Mean over the entities", _both(means), axis(), axis(result.target), 380)
    return [average, _with_band(f"{name!s}, which has the longest record", longest, result)]


def probabilities(rows: pl.DataFrame, classes: Classes) -> Chart:
    name = classes.reliability_of
    if name is None:
        shares = (rows[f"probability_{one}"].alias(str(i)) for i, one in enumerate(classes.names))
        stated, true = pl.DataFrame(shares).max_horizontal(), rows["prediction"] == rows["target"]
    else:
        stated, true = rows[f"probability_{name}"], as_keys(rows["target"]) == name
    ticks = rows["time"].rank("dense").cast(pl.Int64)
    period = (ticks - 1) * _AVERAGES // ticks[-1]
    means = (
        pl.DataFrame({"time": rows["time"], "prediction": stated, "target": true, "period": period})
        .group_by("period", maintain_order=True)
        .agg(pl.col("time").first(), _MEANS)
    )
    return chart("", _both(means), axis(), axis(f"Chance of {name or 'the forecast class'}", ".0%"))


def leads(rows: pl.DataFrame, result: BacktestResult) -> list[Chart]:
    charts = []
    for key in result.r2_os:
        own, other = _losses(rows, key, result)
        lead = (other - own).cum_sum() / other.sum()
        path = _thinned(rows.select("time", lead=lead).unique("time", keep="last").sort("time"))
        trace = line(None, path["time"], path["lead"], BLUE, fill="tozeroy")
        trace["fillcolor"] = "rgba(31,95,191,0.1)"
        charts.append(
            chart(tables.benchmark_title(key, result), [trace], axis(), axis("", ".3~r"), 220)
        )
    return charts


def ranking(rows: pl.DataFrame, result: BacktestResult) -> list[Chart]:
    ranked = panels.ranked(rows, result.classes)
    assert ranked is not None
    times = panels.by_time(ranked)
    path = _thinned(times.select("time", pl.col("rank_ic").fill_null(0).cum_sum()))
    summed = line(None, path["time"], path["rank_ic"], BLUE)
    charts = [chart("Rank IC, summed over time", [summed], axis(), axis(), 280)]
    if deciles := result.panel and result.panel.deciles:
        x = axis("Decile by forecast, lowest first", dtick=1)
        trace = bars(None, range(1, len(deciles) + 1), deciles, BLUE)
        charts.append(chart("Mean outcome", [trace], x, axis(), 280))
    return charts


def against_k(result: BacktestResult) -> Chart:
    """A line for each of the best few combinations of the other settings."""
    assert result.tuned
    fields, lines = tables.varied(result), defaultdict[str, list[Candidate]](list)
    for one in result.candidates or []:
        lines["; ".join(tables.setting(one, name) for name in fields) or "In-sample"].append(one)
    traces = []
    for name, tried in list(lines.items())[:_MAX_LINES]:
        tried.sort(key=lambda one: one.k or result.k)
        ks, scores = [one.k or result.k for one in tried], [one.r2_os for one in tried]
        traces.append(line(name[:60], ks, scores, None, 1.8, "solid", **_DOTS))
    tuned = [result.tuned.r2_os["mean"]] * len(ks)
    traces.append(line("Tuned, out of sample", ks, tuned, INK, 1.4, "dash"))
    traces[-1] |= _DOTS if len(ks) == 1 else {}
    x = axis("k", type="log", tickvals=ks if len(ks) <= 15 else None)
    y = axis(f"Against {tables.benchmark_title('mean', result).lower()}", ".3~r")
    return chart("", traces, x, y)


def by_forecast(rows: pl.DataFrame) -> Chart:
    group = (pl.col("prediction").rank() - 0.5) * _GROUPS // pl.len()
    means = rows.group_by(group=group).agg(_MEANS).sort("group")
    traces = _against_diagonal(means["prediction"].to_list(), means["target"].to_list())
    return chart("By decile of forecast", traces, axis("Mean forecast"), axis("Mean outcome"), 300)


def coverage(result: BacktestResult) -> Chart:
    levels = result.coverage or {}
    traces = _against_diagonal(list(map(float, levels)), list(levels.values()), 0, 1)
    x, y = axis("Quantile", ".0%"), axis("Outcomes at or below it", ".0%")
    return chart("Coverage of the quantiles", traces, x, y, 300)


def reliability(classes: Classes) -> Chart:
    bands = classes.reliability
    stated, true = [one.probability for one in bands], [one.frequency for one in bands]
    traces, most = _against_diagonal(stated, true, 0, 1), max(one.rows for one in bands)
    traces[-1]["marker"] = {"size": [5 + 20 * (one.rows / most) ** 0.5 for one in bands]}
    x = axis(f"Stated chance of {classes.reliability_of or 'the forecast class'}", ".0%")
    title = "Reliability; a larger point holds more forecasts"
    return chart(title, traces, x, axis("How often it came true", ".0%"))


def years(result: BacktestResult) -> Chart:
    scores = [one.r2_os["mean"] for one in result.by_year]
    trace = bars(None, [one.year for one in result.by_year], scores)
    x = axis("", "d", dtick=1 if len(scores) <= 20 else None)
    title = (
        f"{tables.skill_name(result)} against the {tables.benchmark_title('mean', result).lower()}"
    )
    # A year of a few calm rows can score far below zero, which would flatten every other bar.
    known = [score for score in scores if score is not None]
    cut = min(known, default=0) < -1
    y = axis("Cut off at -1" * cut, ".3~r", range=[-1, max([0.1, *known])] if cut else None)
    return chart(title, [trace], x, y, 260)


def _with_band(title: str, rows: pl.DataFrame, result: BacktestResult) -> Chart:
    shown, levels = _thinned(rows), result.spec.quantiles
    traces = _both(shown)
    if min(levels) < max(levels):
        low, high = (shown[f"quantile_{end(levels)}"] for end in (min, max))
        name = f"{100 * min(levels):.4g}% to {100 * max(levels):.4g}% quantile"
        traces = [*band(name, shown["time"], low, high), *traces]
    note = f"{shown.height:,} of {rows.height:,} forecasts, evenly spaced" * (shown is not rows)
    return chart(title, traces, axis(note), axis(result.target), 380)


def _both(rows: pl.DataFrame) -> list[Trace]:
    return [
        line("Outcome", rows["time"], rows["target"], MUTED, 0.8),
        line("Forecast", rows["time"], rows["prediction"], BLUE, 1.3),
    ]


def _against_diagonal(x: list[float], y: list[float], *reach: float) -> list[Trace]:
    ends = [float(end([*x, *reach])) for end in (min, max)]
    diagonal = line(None, ends, ends, MUTED, 1.2, "dot", hoverinfo="skip")
    return [diagonal, line(None, x, y, BLUE, 1.8, "solid", **_DOTS)]


def _losses(rows: pl.DataFrame, key: str, result: BacktestResult) -> tuple[pl.Series, pl.Series]:
    """The model's and that benchmark's."""
    if result.classes is not None and key == "mean":
        return rows["brier"], rows["benchmark_brier"]
    score = Losses.of_numbers if result.classes is None else Losses.of_choices
    column = pl.col(benchmark_column(key))
    chosen = rows.select("target", "prediction", other=pl.lit(0.0) if key == "zero" else column)
    targets, own, other = (column.to_numpy() for column in chosen)
    return pl.Series(score(own, targets).loss), pl.Series(score(other, targets).loss)


def _thinned(frame: pl.DataFrame) -> pl.DataFrame:
    """Evenly spaced rows, ending with the last."""
    step = -(-frame.height // _POINTS)
    return frame if step <= 1 else frame.gather_every(step, (frame.height - 1) % step)
