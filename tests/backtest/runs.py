"""Backtests of small tables, and series with and without a signal."""

import numpy as np
import polars as pl

from lookalike import backtest
from lookalike.runtime.runner import LocalRunner
from lookalike.specs.backtests import BacktestRequest
from tests.forecast.cases import FEATURES, days, fit

HORIZON = 5
SERIES = {"features": FEATURES, "horizon": HORIZON, "target_timing": "forward", "k": 20}


def run(fitted, runner=None, **request):
    return backtest.run(fitted, BacktestRequest(**request), runner or LocalRunner())


def series(length=900, signal=0.0, seed=0):
    """`y` sums the next `HORIZON` shocks and bends with `a`; `kind` is its sign."""
    rng = np.random.default_rng(seed)
    values = rng.normal([0, 50, 0], [1, 10, 0.1], (length, 3))
    noise = np.convolve(rng.normal(size=length + HORIZON - 1), np.ones(HORIZON), "valid")
    y = noise + signal * (np.abs(values[:, 0]) - 0.8)
    frame = pl.DataFrame(values, FEATURES)
    return frame.with_columns(
        time=pl.Series(days(length)), y=y, kind=pl.Series(np.where(y > 0, "up", "down"))
    )


def of_series(signal=0.0, request=None, **spec):
    return run(fit(series(signal=signal), **SERIES | spec), **request or {})


def stocks(names=20, length=60, signal=1.0, seed=0):
    """A balanced panel whose next return rises with `a`."""
    rng = np.random.default_rng(seed)
    values = rng.normal(size=(length * names, 3))
    y = signal * values[:, 0] + rng.normal(size=len(values))
    return pl.DataFrame(values, FEATURES).with_columns(
        time=pl.Series(days(length)).gather(np.arange(len(y)) // names),
        entity=pl.Series([f"s{number:02}" for number in range(names)] * length),
        y=y,
        kind=pl.Series(y > 0),
    )
