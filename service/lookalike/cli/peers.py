"""`lookalike peers` and `lookalike peer-study`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from lookalike.cli.garbage import uncollected
from lookalike.cli.options import AsJson, Device, Engine, Scheduler, flag, given, with_read_flags

Panel = Annotated[
    Path | None,
    typer.Argument(help="A row per time and entity: CSV, Parquet, xlsx...", metavar="FILE"),
]
Demo = Annotated[bool, flag("Use a synthetic panel instead of a file.", "--demo")]
Features = Annotated[str | None, flag("The comma-separated characteristics; required.")]
Returns = Annotated[str | None, flag("The column of returns; required.")]
Timing = Annotated[
    str | None, flag("trailing (a return ended at its row's time) or forward; required.")
]
Lags = Annotated[str | None, flag("Read features from earlier rows, as in P2B=3,D2E=3.")]
Within = Annotated[str | None, flag("Draw peers only from the same value of this column.")]
Scaler = Annotated[str | None, flag("rank (default), standard, robust, minmax, quantile or none.")]
Metric = Annotated[str | None, flag("euclidean (the default), manhattan, cosine or mahalanobis.")]
Window = Annotated[int | None, flag("Periods of returns in an estimate; five years' by default.")]
MinPeriods = Annotated[int | None, flag("The fewest returns for one; half the window by default.")]
OwnWeight = Annotated[float | None, flag("The share taken from own history; 0 by default.")]


@with_read_flags
def peers(
    file: Panel = None,
    features: Features = None,
    returns: Returns = None,
    returns_timing: Timing = None,
    as_of: Annotated[str | None, flag("Use the latest period at or before this time.")] = None,
    entities: Annotated[str | None, flag("Answer only for these, comma-separated.")] = None,
    k: Annotated[int | None, flag("How many peers; 10 by default.", "--k", "-k")] = None,
    lags: Lags = None,
    within: Within = None,
    scaler: Scaler = None,
    metric: Metric = None,
    window: Window = None,
    min_periods: MinPeriods = None,
    own_weight: OwnWeight = None,
    covariance: Annotated[Path | None, flag("Write the matrix: .csv or .parquet.")] = None,
    estimator: Annotated[str | None, flag("peer (default), blend, sample or ledoit_wolf.")] = None,
    demo: Demo = False,
    as_json: AsJson = False,
    engine: Engine = None,
    device: Device = None,
    *,
    reading: dict[str, Any],
) -> None:
    """Find each stock's peers, and estimate its mean and volatility from them."""
    fields = given(**locals())
    with uncollected():
        from lookalike.cli import peer_runs

    peer_runs.at_a_date(fields)


@with_read_flags
def peer_study(
    file: Panel = None,
    features: Features = None,
    returns: Returns = None,
    returns_timing: Timing = None,
    start: Annotated[str | None, flag("The earliest date of an estimate.")] = None,
    end: Annotated[str | None, flag("The latest date of an estimate.")] = None,
    step: Annotated[int | None, flag("Periods between dates; a year's by default.")] = None,
    horizon: Annotated[int | None, flag("Periods to score on; a year's by default.")] = None,
    k: Annotated[str | None, flag("How many peers, or a list: 10,5,20.", "--k", "-k")] = None,
    lags: Lags = None,
    within: Within = None,
    scaler: Scaler = None,
    metric: Metric = None,
    window: Window = None,
    min_periods: MinPeriods = None,
    own_weight: OwnWeight = None,
    covariance: Annotated[bool, flag("Score covariances too.")] = True,
    portfolios: Annotated[bool, flag("Test portfolios too.")] = True,
    report: Annotated[Path | None, flag("Write an HTML report to this file.")] = None,
    rows: Annotated[Path | None, flag("Write every estimate: .csv or .parquet.")] = None,
    demo: Demo = False,
    as_json: AsJson = False,
    engine: Engine = None,
    device: Device = None,
    scheduler: Scheduler = None,
    *,
    reading: dict[str, Any],
) -> None:
    """Test through time whether peers beat own history, the grand mean and zero."""
    fields = given(**locals())
    with uncollected():
        from lookalike.cli import peer_runs

    peer_runs.through_time(fields)
