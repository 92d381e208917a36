"""A fitted model and a request to scores and rows."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from lookalike.arrays import Floats
from lookalike.backtest import calibration
from lookalike.backtest.benchmarks import is_volatility, own_forecasts
from lookalike.backtest.chunks import chunks
from lookalike.backtest.grid import GridModels, search_specs
from lookalike.backtest.period import Period
from lookalike.backtest.scores import Scorer
from lookalike.backtest.tuning import Tuner
from lookalike.backtest.verdict import overall, verdict
from lookalike.backtest.walk import Record, walk
from lookalike.errors import InvalidInputError
from lookalike.forecast import Fitted, find, stored
from lookalike.forecast.answers import by_query, row_keys
from lookalike.forecast.reasons import reasons
from lookalike.frames import series
from lookalike.report.results import Results
from lookalike.report.words import benchmark_column
from lookalike.runtime.runner import Runner, Shared
from lookalike.specs.backtests import (
    BacktestRequest,
    BacktestResult,
    BacktestScores,
    Candidate,
    Grid,
)
from lookalike.specs.times import from_micros
from lookalike.stats.comparison import r2
from lookalike.stats.losses import Losses
from lookalike.stats.ranking import panel
from lookalike.stats.significance import lags_for

MAX_CLASSES = 100


def check(fitted: Fitted, request: BacktestRequest) -> None:
    """Raise now what is wrong with a request, so that a job need not start in order to fail."""
    own_forecasts(fitted, request.benchmarks, _period(fitted, request).positions)
    if request.grid is not None:
        search_specs(fitted, request.grid)


def run(fitted: Fitted, request: BacktestRequest, runner: Runner) -> Results[BacktestResult]:
    """Forecast each stored row of the period as of its own time, and score the forecasts."""
    period, models = _period(fitted, request), GridModels.of(fitted, request.grid)
    rebuild = partial(
        GridModels.rebuild, fitted.table, fitted.spec, fitted.cutoff, fitted.joined, request.grid
    )
    own = own_forecasts(fitted, request.benchmarks, period.positions)
    count = len(models.searches) * len(models.settings)
    tuner = Tuner(fitted, period, count) if count else None
    early = chunks(models, period.warm_up) if tuner and len(period.warm_up) else []
    walked = runner.map(walk, Shared(models, rebuild), early + chunks(models, period.positions))
    parts = []
    for number, (part, candidates) in enumerate(walked):
        if tuner and number < len(early):
            tuner.warm_up(part[0], candidates)
            continue
        parts.append(part)
        if tuner:
            tuner.add(part[0], candidates)
    records = [Record.joined(own_parts) for own_parts in zip(*parts, strict=True)]
    del parts
    if len(records[0].positions) == 0:
        raise InvalidInputError(f"No row of the period got a forecast. {_why(fitted, period)}")
    _add_benchmarks(records[0], own, fitted.history.targets)
    frames, results = [], []
    for outcome, record in zip(models.main.by_outcome(), records, strict=True):
        frames.append(_rows(outcome, record, tuner.tuned() if tuner else None))
        results.append(_result(replace(models, main=outcome), period, record, tuner, frames[-1]))
    if len(results) == 1:
        return Results(results[0], frames[0])
    together = {"spec": fitted.spec, "verdict": overall(results), "outcomes": results}
    return Results(
        results[0].model_copy(update=together), by_query(fitted, frames, "target_name", 2)
    )


def _add_benchmarks(record: Record, own: dict[str, Floats], targets: Floats) -> None:
    """Where the user made no forecast, neither side gains."""
    for name, values in own.items():
        losses = Losses.of_numbers(values[record.positions], targets[record.positions])
        record.benchmarks[name] = losses.where(losses.answered, record.model)


def _period(fitted: Fitted, request: BacktestRequest) -> Period:
    if fitted.history.outcomes and (request.grid or request.benchmarks):
        raise InvalidInputError(
            "`grid` and `benchmarks` are about one outcome, but the model has several; give it one "
            "`target` and one `horizon`."
        )
    for classes in (one.history.classes for one in fitted.by_outcome()):
        if classes is not None and len(classes) > MAX_CLASSES:
            raise InvalidInputError(
                f"A backtest scores at most {MAX_CLASSES} classes, but the target has "
                f"{len(classes):,}; merge some, or treat a number as a regression."
            )
    return Period.of(fitted, request)


def _why(fitted: Fitted, period: Period) -> str:
    k = fitted.k
    found = find(fitted, stored(fitted, period.positions[-1:]), k)
    return f"For the last: {reasons(found, k or 1, found.used(k))[0]}"


def _rows(fitted: Fitted, record: Record, tuned: Losses | None) -> pl.DataFrame:
    classes, benchmarks = fitted.history.classes, record.benchmarks

    def labels(name: str, values: Floats) -> pl.Series:
        if classes is None:
            return pl.Series(name, values)
        return series.pick(classes, values.astype(np.int64)).alias(name)

    forecasts = {
        "prediction": record.model.prediction,
        "target": fitted.history.targets[record.positions],
        **{
            benchmark_column(key): one.prediction
            for key, one in benchmarks.items()
            if key != "zero"
        },
        **({"tuned": tuned.prediction} if tuned else {}),
    }
    briers = {"brier": record.model.loss, "benchmark_brier": benchmarks["mean"].loss}
    details = record.details if classes is None else briers | record.details
    return pl.DataFrame(
        [
            *row_keys(fitted, record.positions),
            *(labels(name, values) for name, values in forecasts.items()),
            *(series.numbers(name, values) for name, values in details.items()),
            series.times("cutoff", record.cutoffs),
        ]
    )


def _result(
    models: GridModels, period: Period, record: Record, tuner: Tuner | None, rows: pl.DataFrame
) -> BacktestResult:
    fitted, positions = models.main, record.positions
    history, summary = fitted.history, fitted.summary
    times, targets = history.times[positions], history.targets[positions]
    scorer = Scorer.of(
        times, history.known_at[positions], targets, record.benchmarks, is_volatility(fitted)
    )
    calibrated = _calibration(fitted, record, scorer)
    scores = BacktestScores(
        **scorer.scores(record.model).model_dump(),
        **calibrated,
        **(_grid(models, scorer, tuner) if tuner else {}),
        task=summary.task,
        notes=summary.notes,
        method=summary.method,
        k=summary.k,
        trust=record.details["trust"].mean() if "trust" in record.details else None,
        target=summary.target,
        features=summary.features,
        spec=fitted.spec,
        start=from_micros(times[0]),
        end=from_micros(times[-1]),
        rows=len(positions),
        rows_unanswered=period.labelled - len(positions),
        rows_unlabelled=period.unlabelled,
        times=len(scorer.times),
        entities=np.count_nonzero(np.bincount(history.entities[positions])),
        folds=1 + np.count_nonzero(np.diff(record.cutoffs)),
        overlap=scorer.overlap,
        lags=lags_for(len(scorer.times), scorer.overlap),
        effective_k=record.details["effective_k"].mean(),
        device=record.device,
        benchmarks={name: scorer.accuracy(losses) for name, losses in record.benchmarks.items()},
        by_year=scorer.by_year(record.model),
        panel=panel(rows, calibrated.get("classes"), scorer.overlap),
    )
    return BacktestResult(**dict(scores), verdict=verdict(scores))


def _calibration(fitted: Fitted, record: Record, scorer: Scorer) -> dict[str, Any]:
    if (classes := fitted.history.classes) is None:
        return calibration.ranges(record, scorer, fitted.spec.quantiles)
    return {
        "classes": calibration.classes(record, scorer.targets, series.as_keys(classes).to_list())
    }


def _grid(models: GridModels, scorer: Scorer, tuner: Tuner) -> dict[str, Any]:
    specs, losses, rows = models.candidates(), tuner.totals(), len(scorer.targets)
    order, benchmark = np.argsort(losses, kind="stable"), scorer.benchmarks["mean"].loss.sum()
    candidates = [
        Candidate(
            **specs[i][0].model_dump(include=set(Grid.model_fields) - {"features"}),
            features=specs[i][1],
            r2_os=r2(losses[i], benchmark),
            answered=tuner.answered[i] / rows,
            picked=tuner.picked[i] / rows,
        )
        for i in order
    ]
    tuned = scorer.scores(tuner.tuned())
    return {"candidates": candidates, "tuned": tuned, "best_spec": specs[order[0]][0]}
