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
    """Rows, and queries drawn evenly from a later stretch of the same series."""
    data = make(rows + 10 * queries, features, seed)
    later = data[rows :: (len(data) - rows) // queries][:queries]
    return data[:rows], np.ascontiguousarray(later)


def once(function):
    start = time.perf_counter()
    function()
    return time.perf_counter() - start


def timed(function, seconds=0.5, most=200, warm=True):
    """The median time of a call, over about `seconds`; and the result of one made to warm up."""
    result, times = function() if warm else None, []
    while not times or (sum(times) < seconds and len(times) < most):
        times.append(once(function))
    return float(np.median(times)), result


def settled(search, calls=30):
    """Time a search once its index has packed the rows and, if it will, built a tree."""
    spent = 0.0
    for call in range(calls):
        spent += once(search)
        if spent > 0.5 and call >= 3:
            break
    return timed(search, 0.3)
