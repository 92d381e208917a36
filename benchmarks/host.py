"""The time of a predict and of a backtest with the search replayed at no cost.

That is what is left for the CPU when a GPU searches.
"""

from contextlib import contextmanager
from unittest import mock

import numpy as np
import polars as pl

from benchmarks.results import Result
from benchmarks.workloads import market_like, timed
from lookalike import forecast
from lookalike.backtest import run as backtest
from lookalike.runtime.cache import Cache
from lookalike.runtime.runner import LocalRunner
from lookalike.search import Backend, Index
from lookalike.specs.backtests import BacktestRequest
from lookalike.specs.datasets import ReadOptions
from lookalike.specs.models import ModelSpec
from lookalike.specs.times import from_micros
from lookalike.tables import from_frame

HOUR = 3_600_000_000


def fitted_model(entities, bars, features, k, **spec):
    values = market_like(entities * bars, features + 1)
    names = [f"x{number}" for number in range(features)]
    frame = pl.DataFrame(values, [*names, "y"]).with_columns(
        time=pl.Series(np.tile(np.arange(bars) * HOUR, entities)).cast(pl.Datetime("us", "UTC")),
        entity=pl.Series(np.arange(entities).repeat(bars)).cast(pl.String),
    )
    table = from_frame(frame, ReadOptions(time="time", entity="entity" if entities > 1 else None))
    spec = ModelSpec(features=names, target="y", horizon=21, target_timing="forward", k=k, **spec)
    return forecast.fit(table, spec, Backend(device="cpu"), Cache())


@contextmanager
def replayed():
    """Each distinct search runs once, and is answered from memory afterwards."""
    search, known = Index.search, {}

    def replay(index, queries, k, *others, **keywords):
        key = (id(index), k, len(queries), queries[:1].tobytes())
        if key not in known:
            known[key] = search(index, queries, k, *others, **keywords)
        return known[key]

    with mock.patch.object(Index, "search", replay):
        yield


def predicting(entities, bars, features, k, count, **spec):
    fitted = fitted_model(entities, bars, features, k, **spec)
    random = np.random.default_rng(0)
    queries = fitted.history.values[random.integers(0, entities * bars, count)]
    as_of = np.sort(random.integers(bars // 2, bars, count) * HOUR).astype("datetime64[us]")
    return lambda: forecast.predict(fitted, queries, as_of)


def backtesting(entities, bars, features, k, count):
    fitted = fitted_model(entities, bars, features, k)
    request = BacktestRequest(start=from_micros((bars - count // entities) * HOUR))
    return lambda: backtest(fitted, request, LocalRunner())


WORK = [
    (predicting, 1, 1_000_000, 16, 50, 10_000),
    (backtesting, 1, 200_000, 16, 50, 100_000),
    (backtesting, 1, 24_000, 8, 1400, 12_000),
    (backtesting, 500, 5000, 8, 512, 25_000),
]


def results():
    for prepare, entities, bars, features, k, count in WORK:
        call = prepare(entities, bars, features, k, count)
        with replayed():
            seconds = timed(call)[0]
        work = f"{prepare.__name__} {count:,} on {entities} x {bars:,} rows x {features}, k={k:,}"
        yield Result(f"Without its search: {work}", seconds, "with it", timed(call)[0])
