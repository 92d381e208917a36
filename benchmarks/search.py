"""Exact search beside FAISS, scikit-learn, SciPy and torch, which always run in process.

Indexes are built and warm on both sides. A peer that a trial on a twentieth of the queries shows
to be over twice as slow as the best is not run in full.
"""

import time
from functools import partial

import numpy as np
import polars as pl

from benchmarks.cpu_peers import PEERS
from benchmarks.results import Result
from benchmarks.servers import connected
from benchmarks.workloads import gaussian, market_like, split, timed
from lookalike.search import Backend, Index, Metric
from lookalike.search.backend import Pinned


def mass_ties(rows, features, seed=0):
    return np.random.default_rng(seed).integers(3, size=(rows, features)).astype(float)


def real_bars(rows, features, seed=0):
    """Returns and volatilities of the S&P 500 and NASDAQ, 1999 to 2018, standardised."""
    from arch.data import nasdaq, sp500

    parts = []
    for market in (sp500, nasdaq):
        moves = np.log(market.load()["Close"]).diff()
        windows = [moves.rolling(bars) for bars in (5, 21, 63, 252)]
        states = [*(each.sum() for each in windows), *(each.std() for each in windows)]
        parts.append(np.column_stack(states)[252:])
    states = np.vstack(parts)[:rows, :features]
    return (states - states.mean(0)) / states.std(0)


# Data, rows, features, k, queries.
LARGE = [
    (gaussian, 105_019, 13, 12, 4000),
    (market_like, 170_003, 37, 100, 2500),
    (gaussian, 810_013, 8, 80, 2000),
    (market_like, 1_400_017, 8, 30, 2000),
    (market_like, 950_009, 23, 60, 1000),
    (gaussian, 520_019, 128, 15, 1000),
    (market_like, 10_000_000, 10, 40, 1000),
    (gaussian, 10_000_000, 16, 25, 360),
]
AWKWARD = [
    (gaussian, 1_000_000, 2, 50, 2000, "euclidean"),
    (market_like, 1_000_000, 4, 50, 2000, "euclidean"),
    (gaussian, 300_007, 6, 10, 2000, "euclidean"),
    (real_bars, 5003, 8, 50, 450, "euclidean"),
    (gaussian, 20_011, 3, 10, 5000, "euclidean"),
    (gaussian, 19_001, 24, 1, 5000, "euclidean"),
    (market_like, 200_003, 12, 1000, 1000, "euclidean"),
    (market_like, 400_009, 20, 50, 1000, "manhattan"),
    (market_like, 300_007, 14, 50, 1000, "mahalanobis"),
    (mass_ties, 500_009, 6, 50, 1000, "euclidean"),
]


def settled(search, seconds=1.5):
    """Time a search once its index has packed the rows and, if it will, built a tree."""
    start = time.perf_counter()
    for _ in range(100):
        search()
        if time.perf_counter() - start > seconds:
            break
    return timed(search)


def best_peer(rows, queries, k, manhattan=False):
    """The quickest peer's name and time."""
    trial, best = queries[: max(40, len(queries) // 20)], (None, np.inf)
    for name, build in PEERS.items():
        if name == "cKDTree" and rows.shape[1] > 20:  # Hopeless, and slow to build.
            continue
        search = build(rows, manhattan)
        if timed(partial(search, trial, k), 0)[0] * len(queries) / len(trial) < 2 * best[1]:
            seconds = timed(partial(search, queries, k), 0.3)[0]
            best = min(best, (name, seconds), key=lambda each: each[1])
    return best


def exact(rows, queries, k, metric=None, hi=None):
    return Index(rows, metric or Metric(), Pinned(None)).search(queries, k, hi=hi).rows


def label(make, rows, features, k, queries):
    data = make.__name__.replace("_like", "-like").replace("_", " ")
    return f"{data} {rows:,} x {features}, k={k}, {queries:,} queries"


def headline():
    cell = gaussian, 1_000_000, 16, 50, 1000
    rows, queries = split(*cell[:3], cell[4])
    index, peer = Index(rows, Metric(), Backend(device="cpu")), best_peer(rows, queries, 50)
    ends = np.random.default_rng(1).integers(50, len(rows), len(queries))
    for work, hi in ((label(*cell), None), ("the same, a range each (the peer has none)", ends)):
        ours, found = settled(partial(index.search, queries, 50, hi=hi))
        assert (
            found.rows[:20] == exact(rows, queries[:20], 50, hi=hi if hi is None else hi[:20])
        ).all()
        yield Result(f"In process: {work}", ours, *peer, 5)


def large():
    """Whole forecasts through a server and the SDK, against the peers' bare search."""
    for cell in LARGE:
        make, size, features, k, count = cell
        rows, queries = split(make, size, features, count)
        names = [f"x{number}" for number in range(features)]
        with connected() as client:
            client.upload("m", pl.DataFrame(rows, names).with_columns(y=pl.col("x0")))
            client.fit("m", features=names, target="y", k=k, scaler="none")
            ours, found = settled(partial(client.predict, "m", pl.DataFrame(queries, names)), 3)
        assert np.allclose(found["prediction"][:5], rows[exact(rows, queries[:5], k), 0].mean(1))
        yield Result(f"HTTP: {label(*cell)}", ours, *best_peer(rows, queries, k), 5)


def awkward():
    for *cell, kind in AWKWARD:
        make, size, features, k, count = cell
        rows, queries = split(make, size, features, count)
        metric, theirs = (
            Metric("manhattan" if kind == "manhattan" else "euclidean"),
            (rows, queries),
        )
        if kind == "mahalanobis":  # The peers get whitened data for nothing.
            metric = Metric(mix=np.linalg.cholesky(np.linalg.inv(np.cov(rows.T))))
            theirs = rows @ metric.mix, queries @ metric.mix
        ours, found = settled(
            partial(Index(rows, metric, Backend(device="cpu")).search, queries, k)
        )
        assert (found.rows[:20] == exact(rows, queries[:20], k, metric)).all()
        work = f"In process: {label(*cell)}" + ("" if kind == "euclidean" else f", {kind.title()}")
        yield Result(work, ours, *best_peer(*theirs, k, kind == "manhattan"), 2)
