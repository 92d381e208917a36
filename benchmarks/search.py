"""Exact search on the CPU beside its peers, in process: `python -m benchmarks.search`.

Indexes are built and warm on both sides. A peer that a trial on a tenth of the queries shows to
be over three times slower than the best is not run in full.
"""

import argparse
import time
from functools import partial

import numpy as np

from benchmarks.cpu_peers import PEERS
from benchmarks.workloads import gaussian, market_like, split, timed
from lookalike.search import Backend, Index, Metric
from lookalike.search.backend import Pinned


def mass_ties(rows, features, seed=0):
    return np.random.default_rng(seed).integers(3, size=(rows, features)).astype(float)


# Data, rows, features, k, queries, metric.
HEADLINE = [(gaussian, 1_000_000, 16, 50, 1000, "euclidean")]
LARGE = [
    (market_like, 1_000_000, 16, 50, 1000, "euclidean"),
    (gaussian, 110_003, 11, 10, 3000, "euclidean"),
    (market_like, 130_001, 41, 100, 2000, "euclidean"),
    (gaussian, 900_001, 8, 100, 1000, "euclidean"),
    (market_like, 1_200_007, 8, 25, 1000, "euclidean"),
    (gaussian, 700_001, 128, 10, 1000, "euclidean"),
    (market_like, 10_000_000, 9, 50, 1000, "euclidean"),
    (gaussian, 10_000_000, 16, 20, 500, "euclidean"),
]
AWKWARD = [
    (gaussian, 1_000_000, 2, 50, 2000, "euclidean"),
    (market_like, 1_000_000, 4, 50, 2000, "euclidean"),
    (gaussian, 300_007, 6, 10, 2000, "euclidean"),
    (market_like, 5003, 7, 50, 5000, "euclidean"),
    (gaussian, 20_011, 3, 10, 5000, "euclidean"),
    (gaussian, 19_001, 24, 1, 5000, "euclidean"),
    (market_like, 200_003, 12, 1000, 1000, "euclidean"),
    (market_like, 400_009, 20, 50, 1000, "manhattan"),
    (mass_ties, 500_009, 6, 50, 1000, "euclidean"),
    (gaussian, 1_000_000, 16, 50, 1, "euclidean"),
]
SUITES = {"headline": HEADLINE, "large": LARGE, "awkward": AWKWARD}


def warm(search, seconds=1.5):
    """An index packs its rows, and may build a tree, once it has been used enough to repay it."""
    start = time.perf_counter()
    for _ in range(1000):
        search()
        if time.perf_counter() - start > seconds:
            return


def peer_times(searches, queries, k):
    trial = queries[: max(1, len(queries) // 10)]
    trials = {name: timed(partial(search, trial, k), 0)[0] for name, search in searches.items()}
    close = [name for name in searches if trials[name] <= 3 * min(trials.values())]
    return {name: timed(partial(searches[name], queries, k))[0] for name in close}


def report(label, ours, peers):
    others = ", ".join(f"{name} {1e3 * peers[name]:.1f}" for name in sorted(peers, key=peers.get))
    ratio = min(peers.values()) / ours
    print(f"| {label} | {1e3 * ours:.1f} | {others} | {ratio:.1f} |", flush=True)


def cell(make, size, features, k, count, kind, with_ranges):
    rows, queries = split(make, size, features, count)
    index, reference = (
        Index(rows, Metric(kind), way) for way in (Backend(device="cpu"), Pinned(None))
    )
    # A k-d tree is hopeless on many features, and slow to build.
    names = [name for name in PEERS if name != "cKDTree" or features <= 20]
    searches = {name: PEERS[name](rows, kind == "manhattan") for name in names}
    label = f"{make.__name__}, {kind} | {size:,} x {features} | {k} | {count:,}"

    warm(partial(index.search, queries, k))
    ours, found = timed(partial(index.search, queries, k))
    assert np.array_equal(found.rows[:20], reference.search(queries[:20], k).rows)
    peers = peer_times(searches, queries, k)
    report(label, ours, peers)
    if with_ranges:
        hi = np.random.default_rng(1).integers(k, size, count)
        ours, found = timed(partial(index.search, queries, k, hi=hi))
        assert np.array_equal(found.rows[:20], reference.search(queries[:20], k, hi=hi[:20]).rows)
        peers = {f"{name} without ranges": seconds for name, seconds in peers.items()}
        peers["FAISS with ranges"] = timed(partial(searches["FAISS"], queries, k, hi))[0]
        report(f"{label}, each with its own range", ours, peers)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suites", nargs="*", default=list(SUITES), help=", ".join(SUITES))
    print("| data | rows | k | queries | ms | peers, ms | times faster |\n" + "|---" * 7 + "|")
    for suite in parser.parse_args().suites:
        for each in SUITES[suite]:
            cell(*each, with_ranges=suite == "headline")


if __name__ == "__main__":
    main()
