"""Data to search, and a stopwatch, for every benchmark."""

import time

import numpy as np
from scipy.signal import lfilter

from lookalike.runtime import threads


def gaussian(rows, features, seed=0):
    """Independent standard normal features."""
    out = np.empty((rows, features))

    def fill(start):
        np.random.default_rng([seed, start]).standard_normal(out=out[start : start + 65_536])

    threads.run(fill, range(0, rows, 65_536))
    return out


def market_like(rows, features, seed=0):
    """Correlated, heavy-tailed, slowly moving features of about unit variance."""
    random = np.random.default_rng(seed)
    factors = lfilter([0.14], [1, -0.99], random.standard_t(4, (rows, max(2, features // 4))), 0)
    out = lfilter([0.1], [1, -0.95], gaussian(rows, features, seed), 0)
    out += factors @ random.normal(size=(factors.shape[1], features)) / factors.shape[1] ** 0.5
    out /= out[:: max(1, rows // 10_000)].std(axis=0)
    return out


def split(make, rows, features, queries, seed=0):
    """Rows, and queries drawn from a later stretch of the same series."""
    data = make(rows + 10 * queries, features, seed)
    return data[:rows], np.ascontiguousarray(data[rows::10])


def timed(function, seconds=0.5, most=200):
    """The median time of a call after one to warm up, over about `seconds`; and its result."""
    result, times = function(), []
    while not times or (sum(times) < seconds and len(times) < most):
        start = time.perf_counter()
        function()
        times.append(time.perf_counter() - start)
    return float(np.median(times)), result
