"""What a Dask cluster adds: the same jobs on this process's threads, and on as many workers.

python -m benchmarks.cluster [--rows 400000] [--workers 2]

The scheduler and the workers, of one thread each, are started here on loopback.
"""

import argparse
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.workloads import gaussian
from lookalike import backtest as backtests
from lookalike import forecast, peers
from lookalike.peers import demo
from lookalike.runtime import cluster, threads
from lookalike.runtime.cache import Cache
from lookalike.search import Backend
from lookalike.specs.backtests import BacktestRequest
from lookalike.specs.datasets import ReadOptions
from lookalike.specs.models import ModelSpec
from lookalike.specs.peers import PeerStudyRequest
from lookalike.tables import from_frame
from tests.runtime import live, probes

FEATURES = 16
EMPTY_CHUNKS = 500


def backtest(rows):
    names, values = [f"x{i}" for i in range(FEATURES)], gaussian(rows, FEATURES + 1)
    minutes = pl.Series(np.arange(rows) * 60_000_000).cast(pl.Datetime("us", "UTC"))
    frame = pl.DataFrame(values, [*names, "y"]).with_columns(time=minutes)
    table = from_frame(frame, ReadOptions(time="time"))
    spec = ModelSpec(features=names, target="y", horizon=5, target_timing="forward", k=50)
    return lambda runner: backtests.run(
        forecast.fit(table, spec, Backend(device="cpu"), Cache()), BacktestRequest(), runner
    )


def study(entities):
    panel = demo.synthetic_panel(entities, 240)
    table = from_frame(panel, ReadOptions(time="time", entity="entity"))
    return partial(peers.study, table, PeerStudyRequest(**demo.SPEC, step=1), Backend(device="cpu"))


def best(work, runner, repeats=2):
    seconds = []
    for _ in range(repeats):
        began = time.perf_counter()
        done = work(runner)
        seconds.append(time.perf_counter() - began)
    return min(seconds), done


def empty(chunks):
    shared = probes.shared("empty")
    return lambda runner: list(runner.map(probes.echo, shared, range(chunks)))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=400_000)
    parser.add_argument("--entities", type=int, default=2000)
    parser.add_argument("--workers", type=int, default=threads.count())
    given = parser.parse_args()
    jobs = {
        "backtest, 20,000 rows": backtest(20_000),
        f"backtest, {given.rows:,} rows": backtest(given.rows),
        f"peer study, {given.entities:,} entities": study(given.entities),
    }
    with tempfile.TemporaryDirectory() as folder, live.started(Path(folder), given.workers) as dask:
        remote = cluster.runner(dask.address)
        print(f"{threads.count()} threads here; {given.workers} workers")
        best(empty(EMPTY_CHUNKS), remote, 1)  # the workers import and load their kernels
        job, many = (best(empty(count), remote, 3)[0] for count in (1, EMPTY_CHUNKS))
        print(
            f"an empty job {job * 1e3:.0f} ms, a chunk {(many - job) / EMPTY_CHUNKS * 1e3:.1f} ms"
        )
        for name, work in jobs.items():
            (here, expected), (there, found) = best(work, cluster.runner(None)), best(work, remote)
            same = found.rows.equals(expected.rows) and found.result == expected.result
            print(f"{name:<30}{here:6.2f} s here{there:6.2f} s there {there / here:5.2f}x, {same=}")


if __name__ == "__main__":
    main()
