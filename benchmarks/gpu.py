"""Exact search on a GPU beside plain torch, host arrays in and out: `python -m benchmarks.gpu`.

The floor is the least time in which this card could read the rows once as float32 and do one
bfloat16 multiply-add per feature and pair, at the rates measured at the start.
"""

import argparse
import sys
from functools import partial
from itertools import product

import numpy as np
import torch

from benchmarks import workloads
from benchmarks.gpu_peers import PlainTorch, without_ranges
from benchmarks.workloads import timed
from lookalike.errors import DeviceError
from lookalike.runtime import threads
from lookalike.search import Backend, Index, Metric
from lookalike.search.backend import Pinned

SECONDS = 0.06


def ceilings():
    """Bytes per second of a copy, and multiply-adds per second of a bfloat16 product."""
    block, square = torch.randn(1 << 28, device="cuda"), torch.randn(8192, 8192, device="cuda")
    square = square.bfloat16()
    copy = timed(lambda: (block.clone(), torch.cuda.synchronize()), SECONDS)[0]
    multiply = timed(lambda: (square @ square, torch.cuda.synchronize()), SECONDS)[0]
    return 2 * block.nbytes / copy, 8192**3 / multiply


def table(make, size, features, arguments, backend, rates):
    rows, points = workloads.split(make, size, features, max(arguments.queries))
    index, reference = Index(rows, Metric(), backend), Index(rows, Metric(), Pinned(None))
    baseline, others = PlainTorch(rows), without_ranges(rows)
    ends = np.random.default_rng(1).integers(max(arguments.k), size, len(points))
    for k, count, ranged in product(arguments.k, arguments.queries, [False, True]):
        queries, hi = points[:count], ends[:count] if ranged else None
        ours, found = timed(partial(index.search, queries, k, hi=hi), SECONDS)
        exact = reference.search(queries[:4], k, hi=None if hi is None else hi[:4])
        assert found.device == "cuda"
        assert backend.status().reason is None, backend.status().reason  # No step down.
        assert np.array_equal(found.rows[:4], exact.rows)
        assert np.array_equal(found.distances[:4], exact.distances)
        peers = {"torch": partial(baseline.search, queries, k, hi)}
        if not ranged:
            peers |= {name: partial(search, queries, k) for name, search in others.items()}
        times = {name: timed(search, SECONDS) for name, search in peers.items()}
        best = min(times, key=lambda name: times[name][0])
        theirs, listed = times[best]
        same = (np.sort(listed) == np.sort(found.rows)).all(axis=1).mean()
        lengths = hi if ranged else np.full(count, size)
        floor = features * max(4 * lengths.max() / rates[0], lengths.sum() / rates[1])
        print(
            f"| {make.__name__} | {size:,} x {features} | {k} | {count:,} "
            f"| {'yes' if ranged else 'no'} | {1e3 * ours:.2f} | {1e3 * theirs:.2f} {best} "
            f"| {theirs / ours:.1f} | {1e3 * floor:.2f} | {same:.0%} |",
            flush=True,
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, nargs="+", default=[1_000_000, 10_000_000])
    parser.add_argument("--features", type=int, nargs="+", default=[8, 16, 128])
    parser.add_argument("--k", type=int, nargs="+", default=[10, 50, 1500])
    parser.add_argument("--queries", type=int, nargs="+", default=[1, 100, 10_000])
    parser.add_argument("--data", choices=["gaussian", "market_like"], default="gaussian")
    arguments = parser.parse_args()
    backend = Backend(device="cuda")
    try:
        backend.start()
    except DeviceError as error:
        sys.exit(str(error))
    rates = ceilings()
    print(f"{torch.cuda.get_device_name()}, {threads.count()} CPU threads, {backend.status()}")
    print(f"Copy {rates[0] / 1e12:.2f} TB/s, bfloat16 {2 * rates[1] / 1e12:.0f} TFLOP/s\n")
    print("| data | rows | k | queries | ranges | ms | best peer, ms | times faster ", end="")
    print("| floor, ms | peer's answers right |\n" + "|---" * 10 + "|")
    for size, features in product(arguments.rows, arguments.features):
        table(getattr(workloads, arguments.data), size, features, arguments, backend, rates)
    print(f"\n{backend.totals()}")  # A retry or a fallback explains a slow line.


if __name__ == "__main__":
    main()
