"""Dividing rows among the leaves of a k-d tree, and finding the leaves' boxes.

The tree is perfect. Node 1 is its root, node n has children 2n and 2n + 1, and a row goes to the
second if its value reaches the node's threshold.
"""

import numpy as np

from lookalike.arrays import Ints
from lookalike.runtime.jit import kernel, leaf
from lookalike.search.cpu.shortlist import Rows
from lookalike.search.cpu.vectors import in_blocks
from lookalike.search.space import Singles

FAR = 1e18  # An empty box runs from here to its negative.


@kernel
def split(sample: Singles, weights: Singles, leaves: int) -> tuple[Rows, Singles]:
    """Each node's feature and threshold, which halve its share of a sample. Reorders `sample`."""
    features, thresholds = np.zeros(leaves, np.int32), np.zeros(leaves, np.float32)
    bounds, keys = np.empty((2 * leaves, 2), np.int64), np.empty(len(sample), np.float32)
    bounds[1, 0], bounds[1, 1] = 0, len(sample)
    for node in range(1, leaves):
        start, stop = bounds[node, 0], bounds[node, 1]
        middle = start
        if start < stop:
            j = _widest(sample, weights, start, stop)
            features[node], thresholds[node] = j, _threshold(sample, j, start, stop, keys)
            for i in range(start, stop):
                if sample[i, j] < thresholds[node]:
                    for column in range(sample.shape[1]):
                        value = sample[i, column]
                        sample[i, column], sample[middle, column] = sample[middle, column], value
                    middle += 1
        bounds[2 * node, 0], bounds[2 * node, 1] = start, middle
        bounds[2 * node + 1, 0], bounds[2 * node + 1, 1] = middle, stop
    return features, thresholds


@leaf
def _widest(rows: Singles, weights: Singles, start: int, stop: int) -> int:
    """The feature of greatest mean absolute gap between some of the rows."""
    step, widest, most = max(1, (stop - start) // 256), 0, -1.0
    half = (stop - start) // 2
    for j in range(rows.shape[1]):
        spread = 0.0
        for i in range(start, start + half, step):
            spread += abs(rows[i, j] - rows[i + half, j]) + abs(rows[i, j] - rows[i + 1, j])
        if spread * weights[j] > most:
            widest, most = j, spread * weights[j]
    return widest


@leaf
def _threshold(rows: Singles, j: int, start: int, stop: int, keys: Singles) -> np.float32:
    """The median or, if its ties are better off on the low side, the next value up."""
    for i in range(start, stop):
        keys[np.uint64(i - start)] = rows[np.uint64(i), j]
    median, balance = _select(keys, stop - start, (stop - start) // 2), 0
    for i in range(start, stop):
        balance += int(rows[np.uint64(i), j] > median) - int(rows[np.uint64(i), j] < median)
    return np.float32(np.nextafter(median, np.float32(np.inf))) if balance > 0 else median


@leaf
def _select(keys: Singles, size: int, rank: int) -> np.float32:
    """The key of that rank, by quickselect without branches. Spoils `keys`."""
    state = size
    while True:
        state = (state * 1103515245 + 12345) & 0x7FFFFFFF
        pivot, under, equal = keys[state % size], np.int32(0), np.int32(0)
        for i in range(size):
            under = np.int32(under + np.int32(keys[np.uint64(i)] < pivot))
            equal = np.int32(equal + np.int32(keys[np.uint64(i)] == pivot))
        if under <= rank < under + equal:
            return np.float32(pivot)
        sign, kept = np.float32(1 if rank < under else -1), 0
        for i in range(size):
            key = keys[np.uint64(i)]
            keys[np.uint64(kept)] = key
            kept += int(sign * key < sign * pivot)
        size, rank = kept, rank if rank < under else int(rank - under - equal)


@kernel
def descend(points: Singles, features: Rows, thresholds: Singles, out: Rows) -> None:
    """Write each point's leaf. A level at a time, so that the points' loads overlap."""
    for i in range(len(points)):
        out[i] = 1
    level = 1
    while level < len(features):
        for i in range(len(points)):
            node = np.uint32(out[i])
            out[i] = 2 * out[i] + (points[i, np.uint32(features[node])] >= thresholds[node])
        level *= 2
    for i in range(len(points)):
        out[i] -= len(features)


@kernel
def counting_sort(items: Rows, keys: Rows, places: Ints, out: Rows) -> None:
    """Write each item at its key's place in `out`, and move that place on."""
    for i in range(len(keys)):
        key = np.uint32(keys[i])
        out[np.uint64(places[key])] = items[i]
        places[key] += 1


def boxes_in_blocks(low: Singles, high: Singles) -> Singles:
    """From (boxes, features) ends to the blocks that `score_boxes` reads."""
    ends = np.stack([low, high], axis=2).reshape(len(low), -1)
    return in_blocks(ends, [FAR, -FAR] * low.shape[1])


@kernel
def widen(points: Singles, leaves: Rows, low: Singles, high: Singles) -> None:
    """Make each point's leaf's box hold it."""
    for i in range(len(points)):
        box = np.uint32(leaves[i])
        for j in range(points.shape[1]):
            low[box, j] = min(low[box, j], points[i, j])
            high[box, j] = max(high[box, j], points[i, j])
