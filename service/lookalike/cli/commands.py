"""The commands and their flags. Each imports what it needs when it runs, so help is instant."""

import functools
import gc
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any

import typer

from lookalike.cli.options import (
    MODEL_FLAGS,
    PEER_FLAGS,
    READ_FLAGS,
    AsJson,
    DataDir,
    Device,
    Engine,
    File,
    Scheduler,
    flag,
    given,
    with_flags,
)

Panel = Annotated[
    Path | None,
    typer.Argument(help="A row per time and entity: CSV, Parquet, xlsx...", metavar="FILE"),
]
Demo = Annotated[bool, flag("Use a synthetic panel instead of a file.", "--demo")]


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


@with_flags(model=MODEL_FLAGS, reading=READ_FLAGS)
@uncollected()
def forecast(
    file: File,
    *,
    as_of: Annotated[str | None, flag("Forecast from this time, knowing nothing later.")] = None,
    entities: Annotated[str | None, flag("Answer only for these, comma-separated.")] = None,
    model: dict[str, Any],
    as_json: AsJson = False,
    engine: Engine = None,
    device: Device = None,
    reading: dict[str, Any],
) -> None:
    """Forecast from a file, with the most similar dates.

    A price file needs only --horizon: its usual date and price columns are found, and named. For
    other data, name --features and a --target column.
    """
    from lookalike.cli import forecasts, inputs

    source = inputs.read(file, reading, model, as_of)
    forecasts.run(source, inputs.compute(engine, device), as_of, entities, as_json)


@with_flags(model=MODEL_FLAGS, reading=READ_FLAGS)
def backtest(
    file: File,
    *,
    model: dict[str, Any],
    start: Annotated[str | None, flag("The first time to forecast.")] = None,
    end: Annotated[str | None, flag("The last time to forecast.")] = None,
    grid: Annotated[
        list[str] | None,
        flag(
            "Values to try, as in k=10,50,200. Repeat it for another setting, and for "
            "each set of features."
        ),
    ] = None,
    benchmarks: Annotated[
        str | None, flag("Score against these columns of your own forecasts too.")
    ] = None,
    report: Annotated[Path | None, flag("Write an HTML report here.")] = None,
    rows: Annotated[
        Path | None, flag("Write the forecasts: .parquet, .csv, .json or .arrow.")
    ] = None,
    as_json: AsJson = False,
    engine: Engine = None,
    device: Device = None,
    scheduler: Scheduler = None,
    reading: dict[str, Any],
) -> None:
    """Test whether the forecasts would have had any skill.

    Every row is forecast from what was known at its time, and scored against simple benchmarks.
    It takes the model flags of `forecast`.
    """
    with uncollected():
        from lookalike.cli import backtests, inputs, saving

    request = inputs.backtest_request(start, end, grid or [], benchmarks)
    saving.check(file, model.get("join"), report=report, rows=rows)
    source = inputs.read(file, reading, model)
    done = backtests.run(source, inputs.compute(engine, device), request, scheduler, as_json)
    saving.save_results(done, report, rows)


@with_flags(spec=PEER_FLAGS, reading=READ_FLAGS)
def peers(
    file: Panel = None,
    *,
    spec: dict[str, Any],
    k: Annotated[int | None, flag("How many peers; 10 by default.", "--k", "-k")] = None,
    as_of: Annotated[str | None, flag("Use the latest period at or before this time.")] = None,
    entities: Annotated[str | None, flag("Answer only for these, comma-separated.")] = None,
    covariance: Annotated[Path | None, flag("Write the matrix: .csv or .parquet.")] = None,
    estimator: Annotated[str | None, flag("peer (default), blend, sample or ledoit_wolf.")] = None,
    demo: Demo = False,
    as_json: AsJson = False,
    engine: Engine = None,
    device: Device = None,
    reading: dict[str, Any],
) -> None:
    """Find each stock's peers, and estimate its mean and volatility from them."""
    fields = given(**locals()) | spec
    with uncollected():
        from lookalike.cli import peers

    peers.at_a_date(fields)


@with_flags(spec=PEER_FLAGS, reading=READ_FLAGS)
def peer_study(
    file: Panel = None,
    *,
    spec: dict[str, Any],
    k: Annotated[str | None, flag("How many peers, or a list: 10,5,20.", "--k", "-k")] = None,
    start: Annotated[str | None, flag("The earliest date of an estimate.")] = None,
    end: Annotated[str | None, flag("The latest date of an estimate.")] = None,
    step: Annotated[int | None, flag("Periods between dates; a year's by default.")] = None,
    horizon: Annotated[int | None, flag("Periods to score on; a year's by default.")] = None,
    covariance: Annotated[bool, flag("Score covariances too.")] = True,
    portfolios: Annotated[bool, flag("Test portfolios too.")] = True,
    report: Annotated[Path | None, flag("Write an HTML report to this file.")] = None,
    rows: Annotated[Path | None, flag("Write every estimate: .csv or .parquet.")] = None,
    demo: Demo = False,
    as_json: AsJson = False,
    engine: Engine = None,
    device: Device = None,
    scheduler: Scheduler = None,
    reading: dict[str, Any],
) -> None:
    """Test through time whether peers beat own history, the grand mean and zero."""
    fields = given(**locals()) | spec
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

    To restore it, use `lookalike restore`.
    """
    from lookalike.server.settings import Settings
    from lookalike.store.backup import back_up

    directory = Settings.load(**given(data_dir=data_dir)).data_dir
    back_up(directory, destination)
    print(f"Copied {directory} to {destination}")


def restore(
    source: Annotated[Path, typer.Argument(help="A backup. It is left unchanged.")],
    data_dir: DataDir = None,
) -> None:
    """Check a backup, and copy it to a data directory that does not exist yet."""
    from lookalike.server.settings import Settings
    from lookalike.store.backup import back_up

    directory = Settings.load(**given(data_dir=data_dir)).data_dir
    back_up(source, directory)
    print(f"Restored {source} to {directory}")
