"""The default forecast on a large panel: a night's work, and a whole backtest."""

import multiprocessing
import os
import time
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import polars as pl
from scipy.signal import lfilter

from benchmarks.results import Result
from benchmarks.servers import peak_bytes
from lookalike import Model

TICKERS, DAYS = 500, 5000


def prices(tickers=TICKERS, days=DAYS, seed=0):
    """Heavy-tailed returns whose shocks and slowly moving volatility have a common part."""
    random = np.random.default_rng(seed)

    def shocks(own):
        return 0.65 * own + 0.5 * random.normal(size=(days, 1))

    level = lfilter([0.1], [1, -0.98], shocks(random.normal(size=(days, tickers))), 0)
    moves = 0.015 * np.exp(level) * shocks(random.standard_t(6, (days, tickers)))
    names = pl.Series([f"S{number:03}" for number in range(tickers)])
    return pl.DataFrame(
        {
            "time": np.busday_offset("2000-01-03", np.arange(days)).repeat(tickers),
            "entity": names.gather(np.tile(np.arange(tickers), days)),
            "close": 100 * np.exp(moves.cumsum(axis=0)).ravel(),
        }
    )


def fitted(frame, **spec):
    model = Model(states={"price": "close", "jumps": "keep"}, horizon=21, **spec)
    return model.fit(frame, time="time", entity="entity")


def night(method):
    frame = prices()
    model = fitted(frame[:-TICKERS], method=method)
    model.predict()
    began = time.perf_counter()
    model.append(frame[-TICKERS:])
    assert model.refit().predict()["prediction"].count() == TICKERS
    return time.perf_counter() - began, peak_bytes(os.getpid()) / 2**30


def backtest():
    fitted(prices(20, 1000)).backtest()  # loads the kernels
    frame, began = prices(), time.perf_counter()
    fitted(frame).backtest()
    return time.perf_counter() - began, peak_bytes(os.getpid()) / 2**30


def alone(function, *arguments):
    """In a new process, so that the peak memory is its own."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        return process.submit(function, *arguments).result()


def results():
    size = f"{TICKERS} tickers x {DAYS:,} days"
    (seconds, memory), (_, plain) = alone(night, "calibrated"), alone(night, "plain")
    yield Result(f"Append, refit and predict, {size}", seconds, "budget", 10, 1)
    yield Result("Its peak memory", memory, "`plain`", plain, 0.5, "GiB")
    seconds, memory = alone(backtest)
    yield Result(f"Default backtest, {size}", seconds, "budget", 120, 1)
    yield Result("Its peak memory", memory, "budget", 4, 1, "GiB")
