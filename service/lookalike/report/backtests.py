"""A backtest as a page."""

from dataclasses import replace

import polars as pl

from lookalike.report import backtest_charts as charts
from lookalike.report import backtest_tables as tables
from lookalike.report import words
from lookalike.report.page import Figure, Report, Section, to_html
from lookalike.report.words import benchmark_name
from lookalike.specs.backtests import BacktestResult


def render(result: BacktestResult, rows: pl.DataFrame) -> str:
    """A self-contained HTML document."""
    return to_html(contents(result, rows))


def contents(result: BacktestResult, rows: pl.DataFrame) -> Report:
    if result.outcomes:
        return _of_several(result, rows)
    sections = [
        _benchmarks(result),
        _forecasts(result, rows),
        _cumulative(result, rows),
        *([_ranking(result, rows)] if result.panel else []),
        _grid(result),
        _calibration(result, rows),
        _years(result),
        Section("Settings", " ".join(result.notes), tables=[tables.settings(result)]),
    ]
    title = f"Backtest of {result.target}"
    title += f" on {result.spec.dataset}" if result.spec.dataset else ""
    return Report(title, tables.scope(result, rows), result.verdict, _figures(result), sections)


def _of_several(result: BacktestResult, rows: pl.DataFrame) -> Report:
    """A forecast's rows come together, in the order of the outcomes."""
    each = result.outcomes or []
    note = f"Each against {benchmark_name('mean', result.task)}, from the same search."
    sections = [Section("Outcomes", note, tables=[tables.comparison(result)])]
    for number, one in enumerate(each):
        section = _forecasts(one, rows.gather_every(len(each), number))
        note = f"{one.verdict.headline} {one.verdict.range or ''}"
        title, shown = words.outcome_name(one), [tables.comparison(one)]
        sections.append(replace(section, title=title, note=note, tables=shown))
    sections.append(Section("Settings", " ".join(result.notes), tables=[tables.settings(result)]))
    title = f"Backtest of {len(each)} outcomes"
    return Report(title, tables.scope(result, rows), result.verdict, [], sections)


def _figures(result: BacktestResult) -> list[Figure]:
    against = f"against {benchmark_name('mean', result.task)}"
    figures = [
        Figure(tables.skill_name(result), words.signed(result.r2_os["mean"]), against),
        Figure("p-value", words.p_value(result.p_value["mean"]), "evidence below 0.05"),
    ]
    if result.accuracy is not None:
        majority = words.percent(result.benchmarks["majority"].accuracy)
        figures.append(Figure("Accuracy", words.percent(result.accuracy), f"majority: {majority}"))
    if result.band_coverage is not None:
        aim = f"aiming at {words.percent(max(result.spec.quantiles) - min(result.spec.quantiles))}"
        figures.append(
            Figure(
                "Range held" if result.trust is not None else "Spread held",
                words.percent(result.band_coverage),
                aim,
            )
        )
    if panel := result.panel:
        t = f"t = {words.number(panel.rank_ic_t, '.1f')}"
        figures.append(Figure("Rank IC", words.signed(panel.rank_ic), t))
    if result.trust is not None:
        return [*figures, Figure("Trust", words.percent(result.trust), "in the analogues")]
    neighbours = f"of {result.k} neighbours"
    return [*figures, Figure("Effective k", f"{result.effective_k:.1f}", neighbours)]


def _benchmarks(result: BacktestResult) -> Section:
    meaning = (
        "R² is the share of that benchmark's squared error that the model avoided."
        if result.classes is None
        else "Skill is the share of that benchmark's loss that the model avoided: its Brier score "
        "for the base rates, its misses for the others."
    )
    note = (
        f"Each benchmark uses only what was known at the time. {meaning} The p-value is a "
        f"one-sided Diebold-Mariano test on {result.times:,} times, with {result.lags:,} lags."
    )
    return Section("Against the benchmarks", note, tables=[tables.comparison(result)])


def _forecasts(result: BacktestResult, rows: pl.DataFrame) -> Section:
    title = "Forecast and outcome"
    if result.classes is not None:
        note = "Stated probabilities beside how often they came true, averaged over short periods."
        return Section(title, note, [charts.probabilities(rows, result.classes)])
    note = "Each forecast is drawn at the time it was made, beside the outcome that followed."
    return Section(title, note, charts.forecasts(rows, result))


def _cumulative(result: BacktestResult, rows: pl.DataFrame) -> Section:
    note = (
        "The benchmark's loss less the model's, summed over time, as a share of the benchmark's "
        "total. The model was better while a line rises. Distrust a lead won in one episode."
    )
    return Section("Cumulative lead over each benchmark", note, charts.leads(rows, result))


def _ranking(result: BacktestResult, rows: pl.DataFrame) -> Section:
    note = (
        "The rank IC is the Spearman correlation of forecasts with outcomes across entities at one "
        "time. The spread is the mean outcome of the top tenth by forecast less the bottom's."
    )
    return Section(
        "Ordering the entities", note, charts.ranking(rows, result), [tables.ranking(result)]
    )


def _grid(result: BacktestResult) -> Section:
    title = "Score against k"
    if result.candidates is None:
        return Section(title, "Only the model's own settings were tried. A grid compares others.")
    note = (
        "The candidates' scores are in-sample: the best was picked on the same rows, which "
        "flatters it. The tuned score is what choosing at each cutoff would really have earned."
    )
    return Section(title, note, [charts.against_k(result)], [tables.candidates(result)])


def _calibration(result: BacktestResult, rows: pl.DataFrame) -> Section:
    note = "Points on the dotted line mean that the forecasts can be taken at face value."
    if (classes := result.classes) is not None:
        return Section(
            "Calibration", note, [charts.reliability(classes)], [tables.confusion(classes)]
        )
    if result.pinball is not None:
        note += f" The quantiles' mean pinball loss is {result.pinball:.4g}."
    shown = [charts.by_forecast(rows), charts.coverage(result)]
    return Section("Calibration", note, shown, [tables.ranges(result)])


def _years(result: BacktestResult) -> Section:
    note = "By the year in which the forecast was made. Below zero, the benchmark was better."
    return Section("By year", note, [charts.years(result)], [tables.years(result)])
