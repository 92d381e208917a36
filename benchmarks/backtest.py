"""A walk-forward backtest beside a scikit-learn Pipeline loop, and a grid of k beside one k.

python -m benchmarks.backtest [--rows 200000] [--device cpu] [--data gaussian] [--no-sklearn]
"""

import argparse
import resource
import time

import numpy as np
import polars as pl

from benchmarks.workloads import gaussian, market_like
from lookalike import forecast, threads
from lookalike.cache import Cache
from lookalike.evaluate import backtest
from lookalike.search import Backend
from lookalike.specs.backtests import BacktestRequest
from lookalike.specs.datasets import ReadOptions
from lookalike.specs.models import ModelSpec
from lookalike.specs.times import from_micros
from lookalike.tables import from_frame
from lookalike.work import LocalRunner

MINUTE = 60_000_000
HORIZON = 5
DATA = {"gaussian": gaussian, "market": market_like}


def ours(values, targets, cutoffs, k, backend, grid=None):
    """From arrays to scores: reading, fitting, the benchmarks and the tests are all timed."""
    began, ticks = time.perf_counter(), []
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
    runner = LocalRunner(lambda _: ticks.append(time.perf_counter()))
    done = backtest(fitted, BacktestRequest(start=moments[0], grid=grid), runner)
    return time.perf_counter() - began, done, np.diff([began, *ticks])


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


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=200_000)
    parser.add_argument("--features", type=int, default=16)
    parser.add_argument("--k", type=int, default=50)
    parser.add_argument("--folds", type=int, default=20)
    parser.add_argument("--data", choices=DATA, default="gaussian")
    parser.add_argument("--device", default="auto")
    parser.add_argument("--no-sklearn", action="store_true", help="Skip the Pipeline loop.")
    parser.add_argument("--no-grid", action="store_true", help="Skip the grid of k.")
    given = parser.parse_args()

    values, k = DATA[given.data](given.rows, given.features), given.k
    targets = 0.3 * values[:, 0] + np.random.default_rng(1).standard_normal(given.rows)
    cutoffs = [given.rows * fold // (given.folds + 1) for fold in range(1, given.folds + 1)]
    backend = Backend(device=given.device)
    backend.start()
    grid = {"k": sorted({max(1, k * step // 10) for step in range(1, 11)})}
    few = min(given.rows, max(20_000, 8 * k))
    ours(values[:few], targets[:few], [few // 4, few // 2], k, backend, grid)  # loads the kernels

    print(
        f"{given.rows:,} x {given.features} {given.data}, k={k}, {given.folds} folds, "
        f"{threads.count()} threads"
    )
    seconds, done, chunks = ours(values, targets, cutoffs, k, backend)
    r2 = done.result.r2_os["mean"]
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**10
    print(
        f"backtest on {done.result.device:<8}{seconds:8.2f} s   R2 {r2:+.12f}, "
        f"{len(chunks)} chunks, the longest {chunks.max():.2f} s, process peak {peak:,.0f} MiB"
    )
    if not given.no_grid:
        with_grid = ours(values, targets, cutoffs, k, backend, grid)[0]
        print(
            f"grid of {len(grid['k']):>2} k        {with_grid:8.2f} s   {with_grid / seconds:.2f}x"
        )
    if not given.no_sklearn:
        theirs, expected = pipeline_loop(values, targets, cutoffs, k)
        same = np.isclose(done.rows["prediction"].to_numpy(), expected, rtol=0, atol=1e-9).mean()
        print(f"scikit-learn loop   {theirs:8.2f} s   {theirs / seconds:.1f}x, {same:.3%} equal")


if __name__ == "__main__":
    main()
