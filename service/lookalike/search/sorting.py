"""The one order of neighbors: by distance, then by row."""

import numpy as np
from numpy.typing import NDArray

from lookalike.arrays import Floats, Ints
from lookalike.runtime.jit import inlined, leaf

Counts = NDArray[np.uint32]

_MAX_BITS = 11
_MIN_RADIX_SORTED = 12


@leaf
def sort_pairs(values: Floats, ids: Ints, count: int, scratch: Counts) -> None:
    """Order the first `count` entries. No value is negative, and the second halves are scratch.

    A radix sort on rounded distances nearly orders them without a branch to mispredict. A Shell
    sort finishes, with gaps as long as the longest run of equal keys needs.
    `scratch` has `2 * count + 4096` places.
    """
    longest = _radix_sort(values, ids, count, scratch) if count >= _MIN_RADIX_SORTED else 0
    gap = 1
    while 27 * gap < longest:
        gap = 3 * gap + 1
    while gap:
        for i in range(gap, count):
            if values[np.uint64(i - gap)] >= values[np.uint64(i)]:
                _insert(values, ids, i, gap)
        gap //= 3


@inlined
def _insert(values: Floats, ids: Ints, at: int, gap: int) -> None:
    value, row = values[np.uint64(at)], ids[np.uint64(at)]
    while at >= gap:
        before, earlier = values[np.uint64(at - gap)], ids[np.uint64(at - gap)]
        if before < value or (before == value and earlier < row):
            break
        values[np.uint64(at)], ids[np.uint64(at)] = before, earlier
        at -= gap
    values[np.uint64(at)], ids[np.uint64(at)] = value, row


@leaf
def _radix_sort(values: Floats, ids: Ints, count: int, scratch: Counts) -> int:
    """Sort by keys of two digits. Returns a bound on how many entries share a key."""
    bits = 5
    while bits < _MAX_BITS and 1 << 2 * bits < 128 * count:
        bits += 1
    spare, size = len(values) // 2, 1 << bits
    lows, highs = scratch[:size], scratch[size : 2 * size]
    keys, order = scratch[2 * size :], scratch[2 * size + count :]
    _round_to_keys(values, ids, count, keys, size * size - 1)
    for i in range(count):
        values[np.uint64(spare + i)], ids[np.uint64(spare + i)] = values[i], ids[i]
    for digit in range(2 * size):
        scratch[digit] = 0
    for i in range(count):
        lows[np.uint64(keys[i] & (size - 1))] += 1
        highs[np.uint64(keys[i] >> bits)] += 1
    low = high = longest = 0
    for digit in range(size):
        longest = max(longest, int(np.int64(lows[digit])))
        lows[digit], low = low, low + lows[digit]
        highs[digit], high = high, high + highs[digit]
    for i in range(count):
        order[_take(lows, keys[i] & (size - 1))] = i
    for i in range(count):
        to, source = _take(highs, keys[order[i]] >> bits), np.uint64(spare + order[i])
        values[to], ids[to] = values[source], ids[source]
    return longest


@inlined
def _take(places: Counts, digit: int) -> np.uint32:
    place: np.uint32 = places[np.uint64(digit)]
    places[np.uint64(digit)] = place + 1
    return place


@leaf
def _round_to_keys(values: Floats, ids: Ints, count: int, keys: Counts, top: int) -> None:
    """Spread the distances over `[0, top]` or, if they all tie, the rows."""
    least, greatest, first, last = 2**63 - 1, 0, 2**63 - 1, 0
    for i in range(count):  # As integers, they compare in a vector loop.
        bits = int(np.float64(values[i]).view(np.int64))
        least, greatest = min(least, bits), max(greatest, bits)
        first, last = min(first, ids[i]), max(last, ids[i])
    low, high = np.int64(least).view(np.float64), np.int64(greatest).view(np.float64)
    density = top / (last - first if low == high else high - low)
    for i in range(count):
        position = (np.int32(ids[i] - first) if low == high else values[i] - low) * density
        keys[i] = np.int32(position if position < top else top)
