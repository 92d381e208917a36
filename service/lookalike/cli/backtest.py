"""`lookalike backtest`."""

from pathlib import Path
from typing import Annotated, Any

from lookalike.cli.garbage import uncollected
from lookalike.cli.options import (
    AsJson,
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
        from lookalike.cli import backtest_inputs, backtest_outputs, saving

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
    request = backtest_inputs.request(start, end, grid or [])
    outputs = saving.Outputs.checked(file, report, rows)
    source = backtest_inputs.read(file, reading, price, volume, target, features, fields)
    done = backtest_outputs.run(source, request, given(engine=engine, device=device), scheduler)
    if as_json:
        print(done.result.model_dump_json(indent=2))
    else:
        backtest_outputs.summarise(source, done.result)
    backtest_outputs.write(outputs, done)
