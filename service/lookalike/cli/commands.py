"""The commands and their flags. Each imports what it needs when it runs, so help is instant."""

import functools
import gc
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any

import typer

from lookalike.cli.options import (
    AsJson,
    DataDir,
    Device,
    Engine,
    File,
    Scheduler,
    flag,
    given,
    with_read_flags,
)
from lookalike.errors import InvalidInputError

_Text = str | None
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


@contextmanager
def uncollected() -> Iterator[None]:
    """For imports and short work, of which the garbage collector would take a third.

    What is made inside is never scanned, not even at exit.
    """
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


@with_read_flags
@uncollected()
def forecast(
    file: File,
    horizon: Annotated[int | None, flag("How many bars ahead; required.")] = None,
    as_of: Annotated[str | None, flag("Forecast from this time, knowing nothing later.")] = None,
    target: Annotated[str, flag("return (the default), volatility or direction.")] = "return",
    k: Annotated[int | None, flag("How many neighbours; 20 by default.", "--k", "-k")] = None,
    spacing: Annotated[int | None, flag("Keep neighbours more than this many bars apart.")] = None,
    features: Annotated[str | None, flag("Comma-separated, such as return_5,drawdown_63.")] = None,
    price: Annotated[str | None, flag("The column of prices.")] = None,
    volume: Annotated[str | None, flag("The column of volumes, or 'none'.")] = None,
    as_json: AsJson = False,
    engine: Engine = None,
    device: Device = None,
    *,
    reading: dict[str, Any],
) -> None:
    """Forecast from a price file, with the most similar dates.

    It needs no server, finds the usual date, price and volume columns, and says which it took.
    """
    if horizon is None:
        raise InvalidInputError("Say how many bars ahead to forecast, such as --horizon 21.")
    from lookalike.cli import forecasts, inputs

    market = inputs.read_prices(file, reading, price, volume, as_of)
    spec = inputs.price_spec(market, target, features)
    settings = given(horizon=horizon, k=k, spacing=spacing) | inputs.compute(engine, device)
    forecasts.run(market, spec | settings, as_of, as_json)


@with_read_flags
def backtest(
    file: File,
    horizon: Annotated[_Text, flag("How many rows ahead, or a span such as 30d.")] = None,
    target: Annotated[
        str, flag("return (the default), volatility, direction or a column.")
    ] = "return",
    target_timing: Annotated[_Text, flag("Of a target column: forward or trailing.")] = None,
    label_time: Annotated[_Text, flag("The column of when each label was known.")] = None,
    task: Annotated[_Text, flag("classification, for classes that are numbers.")] = None,
    features: Annotated[_Text, flag("Comma-separated columns, or states such as return_5.")] = None,
    lags: Annotated[_Text, flag("Read features rows earlier, as in infl=1,pb=3.")] = None,
    price: Annotated[_Text, flag("The column of prices.")] = None,
    volume: Annotated[_Text, flag("The column of volumes, or 'none'.")] = None,
    k: Annotated[int | None, flag("How many neighbours; 20 by default.", "--k", "-k")] = None,
    spacing: Annotated[int | None, flag("Keep neighbours more than this many bars apart.")] = None,
    within: Annotated[_Text, flag("Take neighbours only with this column's same value.")] = None,
    scaler: Annotated[_Text, flag("standard, robust, minmax, none, quantile or rank.")] = None,
    metric: Annotated[_Text, flag("euclidean, manhattan, cosine or mahalanobis.")] = None,
    weights: Annotated[_Text, flag("uniform or distance.")] = None,
    aggregation: Annotated[_Text, flag("mean or median.")] = None,
    shrinkage: Annotated[float | None, flag("The share taken from the historical mean.")] = None,
    max_distance: Annotated[float | None, flag("Leave out farther neighbours.")] = None,
    incomplete: Annotated[_Text, flag("For rows that lack a feature: drop or median.")] = None,
    window: Annotated[_Text, flag("Use only rows this recent, such as 10y.")] = None,
    embargo: Annotated[_Text, flag("A wait after a label is known, such as 5d.")] = None,
    refit_every: Annotated[_Text, flag("When the scaler is relearned, such as 1y.")] = None,
    start: Annotated[_Text, flag("The first time to forecast.")] = None,
    end: Annotated[_Text, flag("The last time to forecast.")] = None,
    grid: Annotated[
        list[str] | None,
        flag(
            "Values to try, as in k=10,50,200. Repeat it for weights, scaler, metric, and for "
            "each set of features."
        ),
    ] = None,
    report: Annotated[Path | None, flag("Write an HTML report here.")] = None,
    rows: Annotated[
        Path | None, flag("Write the forecasts: .parquet, .csv, .json or .arrow.")
    ] = None,
    as_json: AsJson = False,
    engine: Engine = None,
    device: Device = None,
    scheduler: Scheduler = None,
    *,
    reading: dict[str, Any],
) -> None:
    """Test whether the forecasts would have had any skill.

    Every row is forecast from what was known at its time, and scored against simple benchmarks.
    A price file needs only --horizon. For other data, name --features and a --target column.
    """
    if horizon is None and label_time is None:
        raise InvalidInputError("Say how many rows ahead to forecast, such as --horizon 21.")
    with uncollected():
        from lookalike.cli import backtests, inputs, saving

    fields = given(
        horizon=horizon,
        target_timing=target_timing,
        label_time=label_time,
        task=task,
        lags=lags,
        k=k,
        spacing=spacing,
        within=within,
        scaler=scaler,
        metric=metric,
        weights=weights,
        aggregation=aggregation,
        shrinkage=shrinkage,
        max_distance=max_distance,
        missing=incomplete,
        window=window,
        embargo=embargo,
        refit_every=refit_every,
    )
    request = inputs.backtest_request(start, end, grid or [])
    saving.check(file, report=report, rows=rows)
    source = inputs.read_source(file, reading, price, volume, target, features, fields)
    done = backtests.run(source, request, inputs.compute(engine, device), scheduler)
    if as_json:
        print(done.result.model_dump_json(indent=2))
    else:
        backtests.summarise(source, done.result)
    saving.save_results(done, report, rows)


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
        from lookalike.cli import peers

    peers.at_a_date(fields)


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
        from lookalike.cli import peers

    peers.through_time(fields)


def serve(
    host: Annotated[str | None, flag("127.0.0.1 by default; any other needs an API key.")] = None,
    port: Annotated[int | None, flag("8000 by default; 0 takes a free one.")] = None,
    data_dir: DataDir = None,
    engine: Engine = None,
    device: Device = None,
    scheduler: Scheduler = None,
    demo: Annotated[bool, flag("Add a model named demo, on S&P 500 bars.", "--demo")] = False,
) -> None:
    """Run the HTTP server.

    Each flag is also a variable, such as LOOKALIKE_PORT. LOOKALIKE_API_KEY sets the key.
    """
    with uncollected():
        from lookalike.cli import compiling
        from lookalike.server import running
        from lookalike.server.settings import Settings

    flags = given(host=host, port=port, data_dir=data_dir, engine=engine, device=device)
    settings = Settings.load(**flags, **given(scheduler=scheduler, demo=demo or None))
    with compiling.announced():
        running.serve(settings, functools.partial(print, flush=True))


def backup(
    destination: Annotated[Path, typer.Argument(help="A directory that does not exist yet.")],
    data_dir: DataDir = None,
) -> None:
    """Copy the data directory, even while a server uses it.

    To restore, start a server with the copy as its --data-dir.
    """
    from lookalike.server.settings import Settings
    from lookalike.store.backup import back_up

    directory = Settings.load(**given(data_dir=data_dir)).data_dir
    back_up(directory, destination)
    print(f"Copied {directory} to {destination}")
