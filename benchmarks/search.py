"""Exact search beside FAISS, scikit-learn, SciPy and torch, which always run in process."""

from functools import partial
from statistics import geometric_mean

import numpy as np
import polars as pl

from benchmarks.cpu_peers import PEERS, PRUNING, suited
from benchmarks.results import Result
from benchmarks.servers import connected
from benchmarks.workloads import gaussian, market_like, once, settled, split, timed
from lookalike.search import Backend, Index, Metric
from lookalike.search.backend import Pinned
from lookalike.search.cpu.simd import compile_tree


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


def real_paths(rows, features, seed=0):
    """Each day's log price path in those markets and in WTI oil, over `features` days."""
    from arch.data import nasdaq, sp500, wti

    series = [wti.load()["DCOILWTICO"].dropna(), nasdaq.load()["Close"], sp500.load()["Close"]]
    view = np.lib.stride_tricks.sliding_window_view
    paths = np.vstack([view(np.log(each.to_numpy()), features + 1) for each in series])[:rows]
    return paths[:, :-1] - paths[:, -1:]


# Data, rows, features, k, queries.
CORRELATED = [
    (market_like, 1_400_017, 8, 30, 2000),
    (market_like, 700_001, 11, 30, 1500),
    (market_like, 200_003, 12, 1000, 1000),
    (market_like, 1_000_003, 16, 50, 1000),
    (market_like, 600_011, 23, 100, 1500),
    (market_like, 150_001, 70, 15, 1500),
    (market_like, 500_009, 128, 15, 1000),
    (real_paths, 14_000, 60, 15, 4000),
]
GAUSSIAN = [
    (gaussian, 810_013, 8, 80, 2000),
    (gaussian, 1_000_003, 16, 50, 1000),
    (gaussian, 170_003, 37, 100, 2500),
    (gaussian, 520_019, 128, 15, 1000),
]
AWKWARD = [
    (gaussian, 1_000_000, 2, 50, 2000, "euclidean"),
    (market_like, 1_000_000, 4, 50, 2000, "euclidean"),
    (gaussian, 300_007, 6, 10, 2000, "euclidean"),
    (real_bars, 5003, 8, 50, 450, "euclidean"),
    (gaussian, 20_011, 3, 10, 5000, "euclidean"),
    (gaussian, 19_001, 24, 1, 5000, "euclidean"),
    (market_like, 400_009, 20, 50, 1000, "manhattan"),
    (market_like, 300_007, 14, 50, 1000, "mahalanobis"),
    (mass_ties, 500_009, 6, 50, 1000, "euclidean"),
]


def best_peer(rows, queries, k, manhattan=False):
    """The quickest peer's name and time. One that a trial puts far behind is not run in full."""
    peers = suited(rows.shape[1], manhattan)
    guesses = {name: guess(name, rows, queries, k, manhattan) for name in peers}
    close = [name for name in peers if guesses[name] < 1.5 * min(guesses.values())]
    searches = {name: partial(peers[name](rows, manhattan), queries, k) for name in close}
    times = {name: timed(search, 0.3, warm=False)[0] for name, search in searches.items()}
    return min(times.items(), key=lambda each: each[1])


def guess(name, rows, queries, k, manhattan):
    """A peer that prunes is tried on fewer queries, and one that does not on fewer rows too."""
    some_queries = queries[: 40 if name in PRUNING else 512]
    some_rows = rows if name in PRUNING else rows[: max(60_000, 100 * k)]
    search = PEERS[name](some_rows, manhattan)
    search(queries[:2], k)
    share = len(some_rows) * len(some_queries) / (len(rows) * len(queries))
    return timed(partial(search, some_queries, k), 0.02, warm=False)[0] / share


def exact(rows, queries, k, metric=None):
    return Index(rows, metric or Metric(), Pinned(None)).search(queries, k).rows


def label(make, rows, features, k, queries):
    data = make.__name__.replace("_like", "-like").replace("_", " ")
    return f"{data} {rows:,} x {features}, k={k:,}, {queries:,} queries"


def over_http(cells, target):
    """Whole forecasts through a server and the SDK, against the peers' bare search."""
    with connected() as client:
        for cell in cells:
            make, size, features, k, count = cell
            rows, queries = split(make, size, features, count)
            names = [f"x{number}" for number in range(features)]
            client.upload("m", pl.DataFrame(rows, names).with_columns(y=pl.col("x0")))
            client.fit("m", features=names, target="y", k=k, scaler="none")
            ours, found = settled(partial(client.predict, "m", pl.DataFrame(queries, names)))
            client.delete_model("m")
            client.delete_dataset("m")
            expected = rows[exact(rows, queries[:5], k), 0].mean(1)
            assert np.allclose(found["prediction"][:5], expected)
            yield Result(f"HTTP: {label(*cell)}", ours, *best_peer(rows, queries, k), target)


def correlated():
    ours, theirs = [], []
    for result in over_http(CORRELATED, 5):
        ours.append(result.ours)
        theirs.append(result.theirs)
        yield result
    yield Result("Their geometric mean", geometric_mean(ours), "peers", geometric_mean(theirs), 10)


def uncorrelated():
    return over_http(GAUSSIAN, 2)


def growth():
    """The same queries on a tenth of the rows and on all. The first batch pays for the index."""
    Backend("simd").start()
    compile_tree()
    for make in (gaussian, market_like):
        (rows, queries), costs = split(make, 10_000_000, 16, 500), []
        for size in (1_000_000, 10_000_000):
            search = partial(
                Index(rows[:size], Metric(), Backend(device="cpu")).search, queries, 50
            )
            costs.append((once(search), settled(search, 8)[0]))
        work = label(make, len(rows), 16, 50, len(queries))
        for when, small, large in zip(("First batch", "Later"), *costs, strict=True):
            yield Result(f"{when}: {work}", large, "1,000,000 rows", small)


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
