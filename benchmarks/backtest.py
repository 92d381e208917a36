"""A walk-forward backtest beside a Pipeline or a k-d tree per fold, and what settings add to it.

python -m benchmarks.backtest [--rows 200000] [--device cpu] [--data gaussian] [--against sklearn]
"""

import argparse
import time

import numpy as np
import polars as pl
from scipy.signal import lfilter

from benchmarks.results import HEADER, Result
from benchmarks.workloads import gaussian, market_like, timed
from lookalike import Model, forecast
from lookalike.backtest import run as backtest
from lookalike.runtime import threads
from lookalike.runtime.cache import Cache
from lookalike.runtime.runner import LocalRunner
from lookalike.search import Backend
from lookalike.specs.backtests import BacktestRequest
from lookalike.specs.datasets import ReadOptions
from lookalike.specs.models import ModelSpec
from lookalike.specs.times import from_micros
from lookalike.tables import from_frame

MINUTE = 60_000_000
HORIZON = 5
DATA = {"gaussian": gaussian, "market": market_like}


def ours(values, targets, cutoffs, k, backend, grid=None):
    """From arrays to scores: reading, fitting, the benchmarks and the tests are all timed."""
    began = time.perf_counter()
    names = [f"x{i}" for i in range(values.shape[1])]
    times = pl.Series(np.arange(len(values)) * MINUTE).cast(pl.Datetime("us", "UTC"))
    frame = pl.DataFrame(values, names).with_columns(time=times, y=targets)
    moments = [from_micros(cutoff * MINUTE) for cutoff in cutoffs]
    spec = ModelSpec(
        features=names,
        target="y",
        horizon=HORIZON,
        target_timing="forward",
        k=k,
        refit_every=moments,
        pool="fold",
    )
    fitted = forecast.fit(from_frame(frame, ReadOptions(time="time")), spec, backend, Cache())
    done = backtest(fitted, BacktestRequest(start=moments[0], grid=grid), LocalRunner())
    return time.perf_counter() - began, done


def pipeline_loop(values, targets, cutoffs, k):
    """Forecasts alone, from a Pipeline refitted on each purged fold."""
    from sklearn.neighbors import KNeighborsRegressor
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    began, parts = time.perf_counter(), []
    for start, stop in zip(cutoffs, [*cutoffs[1:], len(values)], strict=True):
        known = start - HORIZON + 1
        pipeline = make_pipeline(StandardScaler(), KNeighborsRegressor(k, n_jobs=-1))
        parts.append(pipeline.fit(values[:known], targets[:known]).predict(values[start:stop]))
    return time.perf_counter() - began, np.concatenate(parts)


def tree_loop(values, targets, cutoffs, k):
    """The same by hand, with SciPy's k-d tree on every core."""
    from scipy.spatial import cKDTree

    began, parts = time.perf_counter(), []
    for start, stop in zip(cutoffs, [*cutoffs[1:], len(values)], strict=True):
        known = values[: start - HORIZON + 1]
        scale = known.std(axis=0)
        nearest = cKDTree(known / scale).query(values[start:stop] / scale, k, workers=-1)[1]
        parts.append(targets[nearest].mean(axis=1))
    return time.perf_counter() - began, np.concatenate(parts)


PEERS = {"sklearn": ("Pipeline loop", pipeline_loop, 12), "tree": ("cKDTree loop", tree_loop, 6)}


def compared(
    data="gaussian", rows=200_000, features=16, k=50, folds=20, device="cpu", against="sklearn"
):
    values = DATA[data](rows, features)
    targets = 0.3 * values[:, 0] + np.random.default_rng(1).standard_normal(rows)
    cutoffs = [rows * fold // (folds + 1) for fold in range(1, folds + 1)]
    backend, grid = Backend(device=device), {"k": sorted({-(-k * i // 10) for i in range(1, 11)})}
    few = min(rows, max(20_000, 8 * k))
    ours(values[:few], targets[:few], [few // 4, few // 2], k, backend, grid)  # loads the kernels

    seconds, done = ours(values, targets, cutoffs, k, backend)
    if against in PEERS:
        peer, loop, target = PEERS[against]
        theirs, expected = loop(values, targets, cutoffs, k)
    else:
        theirs, on_cpu = ours(values, targets, cutoffs, k, Backend(device="cpu"))
        peer, target = f"{threads.count()} CPU threads", None
        expected = on_cpu.rows["prediction"].to_numpy()
    assert np.allclose(done.rows["prediction"].to_numpy(), expected, rtol=0, atol=1e-9)
    work = f"Backtest on {done.result.device}: {data} {rows:,} x {features}, k={k:,}, {folds} folds"
    yield Result(work, seconds, peer, theirs, target)
    with_grid = ours(values, targets, cutoffs, k, backend, grid)[0]
    yield Result(f"The same with a grid of {len(grid['k'])} k", with_grid, "one k", seconds, 0.67)


def settings(bars=24_000):
    """A fit and backtest of one long series of prices, with a setting and without it."""
    random = np.random.default_rng(0)
    volatility = 0.008 * np.exp(lfilter([0.1], [1, -0.98], random.normal(size=bars)))
    prices = np.exp((volatility * random.standard_t(6, bars)).cumsum())
    frame = pl.DataFrame({"day": np.busday_offset("1930-01-02", np.arange(bars)), "close": prices})

    def seconds(**spec):
        model = Model(states={"price": "close", "jumps": "keep"}, horizon=21, k=20, **spec)
        return timed(lambda: model.fit(frame, time="day").backtest())[0]

    plain, monthly = seconds(), seconds(refit_every="1mo")
    quantile, work = seconds(refit_every="1mo", scaler="quantile"), f"{bars:,} bars, k=20"
    yield Result(f"{work}, monthly `quantile` folds", quantile, "`standard`", monthly, 0.2)
    yield Result(f"{work}, `spacing` 21", seconds(spacing=21), "none", plain, 0.2)
    yield Result(f"{work}, `episodes` 30d", seconds(episodes="30d"), "none", plain, 0.2)


def results():
    yield from compared()
    yield next(compared("market"))
    yield next(compared("market", 60_000, 8, 1500, against="tree"))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=200_000)
    parser.add_argument("--features", type=int, default=16)
    parser.add_argument("--k", type=int, default=50)
    parser.add_argument("--folds", type=int, default=20)
    parser.add_argument("--data", choices=DATA, default="gaussian")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--against", choices=[*PEERS, "cpu"], default="sklearn")
    print(HEADER)
    for result in compared(**vars(parser.parse_args())):
        print(result.row(), flush=True)


if __name__ == "__main__":
    main()
