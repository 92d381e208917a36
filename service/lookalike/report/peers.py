"""A peer study as a page."""

import polars as pl

from lookalike.report import peer_charts as charts
from lookalike.report import peer_tables as tables
from lookalike.report import words
from lookalike.report.page import Figure, Report, Section, to_html
from lookalike.specs.peers import BENCHMARK_NAMES, PeerStudyResult

_SCORES = (
    "R² is the share of a benchmark's squared error that peers removed; below zero, they added to "
    "it. The grand mean gives every entity the cross-section's average. The p-value is a one-sided "
    "Diebold-Mariano test that counts each date once. Covariance is scored on pairs of different "
    "entities."
)
_YEARS = "By the year in which the estimate was made. Below zero, peers lost."
_CALIBRATION = (
    f"On each date, entities are sorted into {charts.GROUPS} groups by an estimate. A perfect one "
    "lies on the dotted line; one that says nothing is flat. Figures are per year."
)
_KS = "R² against own history and the grand mean. More peers bring an estimate nearer the latter."
_PORTFOLIOS = (
    "Fully invested, with short sales and before costs, rebuilt on each date. Mean-variance seeks "
    "the highest estimated mean at the estimated risk of equal weights. The blend is half the "
    "sample covariance and half the peer correlations with own volatilities; it was picked in "
    "hindsight on one panel, so it is an option and not a proven win. Where the sample covariance "
    "is singular, its pseudo-inverse is used. Turnover is per rebuild; returns are per year."
)
_COVERAGE = "Peers and benchmarks are scored on the same rows, whether or not an entity survived."


def render(result: PeerStudyResult, rows: pl.DataFrame, dataset: str | None = None) -> str:
    """A self-contained HTML document."""
    return to_html(contents(result, rows, dataset))


def contents(result: PeerStudyResult, rows: pl.DataFrame, dataset: str | None = None) -> Report:
    of_entities = [moment for moment in result.moments if moment != "covariance"]
    calibration = [charts.calibration(rows, one, result.periods_per_year) for one in of_entities]
    sections = [
        Section("Against the benchmarks", _SCORES, tables=[tables.scores(result)]),
        Section("Estimates against what followed", _CALIBRATION, calibration),
        Section("By year", _YEARS, charts.by_year(result), [tables.years(result)]),
    ]
    if len(result.by_k) > 1:
        sections.append(Section("By number of peers", _KS, tables=[tables.ks(result)]))
    if result.portfolios:
        shown = charts.portfolios(result), [tables.portfolios(result)]
        sections.append(Section("Portfolios", _PORTFOLIOS, *shown))
    sections += [
        Section("What was scored", _COVERAGE, tables=[tables.coverage(result)]),
        Section("Settings", tables=[tables.settings(result)]),
    ]
    figures = _figures(result, rows)
    title = f"Peer study of {dataset}" if dataset else "Peer study"
    return Report(title, tables.scope(result), result.verdict, figures, sections)


def _figures(result: PeerStudyResult, rows: pl.DataFrame) -> list[Figure]:
    figures = []
    for moment in result.moments:
        if scores := [(r2, name) for name, r2 in result.r2_os[moment].items() if r2 is not None]:
            r2, name = min(scores)
            note = f"against the best benchmark, {BENCHMARK_NAMES[name]}"
            figures.append(Figure(f"R² of {moment}", words.signed(r2), note))
    entities = f"in a panel of {rows['entity'].n_unique():,} entities"
    return [*figures, Figure("Estimates scored", f"{result.coverage.scored:,}", entities)]
