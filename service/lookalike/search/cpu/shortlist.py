"""A query's best rows so far: an unordered list that is cut back whenever it grows long."""

import numpy as np
from numpy.typing import NDArray

from lookalike.runtime.jit import inlined, kernel, leaf
from lookalike.search.space import Singles

Rows = NDArray[np.int32]


def room_for(count: int) -> int:
    """A few spare places spare `prune` its last steps."""
    return count + count // 16


def aligned_large(size: int) -> Singles:
    """An empty array that starts on a cache line. NumPy, unlike Numba, asks for huge pages."""
    buffer = np.empty(size + 16, np.float32)
    skip = (16 - np.int64(buffer.ctypes.data) // 4 % 16) % 16
    return buffer[skip : skip + size]


aligned = kernel(aligned_large)


@leaf
def prune(
    scores: Singles, rows: Rows, at: int, size: int, least: int, most: int
) -> tuple[int, np.float32]:
    """Keep the best `least` to `most` of `size` entries from `at`. None dropped is under the limit.

    Bisects on the score, since counting is a vector loop where a heap mispredicts its branches.
    """
    low, high = _extremes(scores, at, size, np.float32(-np.inf), np.float32(np.inf))
    limit, under, steps = high, _count_under(scores, at, size, high), 0
    while low < high and (under > most or (steps and under < least)):
        # Fewer than `least` are under `low`, and more than `most` at or under `high`.
        steps, limit = steps + 1, np.float32(0.5) * (low + high)
        limit = limit if limit > low else high
        under = _count_under(scores, at, size, limit)
        low, high = (low, _step_down(limit)) if under > most else (limit, high)
        if steps % 8 == 0:  # Halving is slow to close in on equal scores.
            low, high = _extremes(scores, at, size, low, high)
    if under > most or (steps and under < least):
        limit, under = low, _count_under(scores, at, size, low)
    kept, ties = 0, max(0, least - under)
    for i in range(size):
        score, row = scores[np.uint64(at + i)], rows[np.uint64(at + i)]
        scores[np.uint64(at + kept)], rows[np.uint64(at + kept)] = score, row
        kept += int(score < limit)
        if ties and score == limit:
            kept, ties = kept + 1, ties - 1
    return kept, limit


@inlined
def _extremes(
    scores: Singles, at: int, size: int, low: np.float32, high: np.float32
) -> tuple[np.float32, np.float32]:
    """The least and greatest score in `[low, high]`. As integers, they compare in a vector loop."""
    least, greatest = np.int32(2**31 - 1), np.int32(-(2**31))
    for i in range(size):
        score = scores[np.uint64(at + i)]
        key, inside = _ordered(np.float32(score).view(np.int32)), (low <= score) & (score <= high)
        least = min(least, key if inside else np.int32(2**31 - 1))
        greatest = max(greatest, key if inside else np.int32(-(2**31)))
    return _ordered(least).view(np.float32), _ordered(greatest).view(np.float32)


@inlined
def _step_down(score: np.float32) -> np.float32:
    """The next float32 below, passing over minus zero."""
    key = _ordered(np.float32(score).view(np.int32))
    return _ordered(np.int32(key - 1 - (key == 0))).view(np.float32)


@inlined
def _ordered(bits: np.int32) -> np.int32:
    """Turn a float32's bits into an int32 that sorts as it does, or back."""
    return np.int32(bits ^ ((bits >> 31) & 0x7FFFFFFF))


@inlined
def _count_under(scores: Singles, at: int, size: int, limit: np.float32) -> int:
    count = np.int32(0)
    for i in range(size):
        count = np.int32(count + np.int32(scores[np.uint64(at + i)] < limit))
    return int(count)
