"""Where each value stands in its own cross-peer_set, from one sort and no search.

A key is a value's leading bits, then its place. NumPy sorts such integers with vector
instructions, several times faster than it finds an order, and values whose leading bits are equal
are put right afterwards.
"""

import numpy as np

from lookalike.arrays import Floats, Ints
from lookalike.runtime import threads
from lookalike.runtime.jit import kernel

_LAST = np.iinfo(np.int64).max
_CELLS_AT_ONCE = 2**16


def standings(values: Floats) -> Ints:
    """Replace (features, entities) values by `below + equal / 2`, and missing ones by the middle.

    Returns how many values each feature had.
    """
    features, count = values.shape
    sizes, low = np.empty(features, np.int64), (1 << count.bit_length()) - 1
    step = max(1, _CELLS_AT_ONCE // count)

    def rank(start: int) -> None:
        part = values[start : start + step]
        keys = _keys(part, part.view(np.int64), low)
        keys.sort()
        _stand(part, keys, low, sizes[start : start + step])

    threads.run(rank, range(0, features, step))
    return sizes


@kernel
def _keys(values: Floats, bits: Ints, low: int) -> Ints:
    keys = np.empty(values.shape, np.int64)
    for feature in range(len(values)):
        for i in range(values.shape[1]):
            value, size = values[feature, i], bits[feature, i] & _LAST
            key = -size if value < 0 else size
            keys[feature, i] = ((key if value == value else _LAST) & ~low) | i
    return keys


@kernel
def _stand(values: Floats, keys: Ints, low: int, sizes: Ints) -> None:
    for feature in range(len(values)):
        line, order = values[feature], keys[feature]
        size = len(line)
        while size and order[size - 1] | low == _LAST:
            size -= 1
        for key in order[size:]:
            line[key & low] = size / 2
        sizes[feature], start = size, 0
        while start < size:
            key, stop = order[np.uint64(start)], start + 1
            while stop < size and order[np.uint64(stop)] <= key | low:
                stop += 1
            if stop == start + 1:
                line[np.uint64(key & low)] = start + 0.5
            else:
                _settle(line, order[start:stop], low, start)
            start = stop


@kernel
def _settle(line: Floats, keys: Ints, low: int, below: int) -> None:
    """Rank values that share their leading bits. Nearly always they are equal."""
    first, equal = line[keys[0] & low], True
    for key in keys:
        equal &= line[key & low] == first
    if equal:
        for key in keys:
            line[key & low] = below + len(keys) / 2
        return
    run = line[keys & low]
    ladder = np.sort(run)
    twice = np.searchsorted(ladder, run) + np.searchsorted(ladder, run, side="right")
    line[keys & low] = below + twice / 2
