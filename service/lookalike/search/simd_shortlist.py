"""A query's best rows so far: an unordered list that is cut back whenever it grows long."""

import numpy as np
from numpy.typing import NDArray

from lookalike.compiled import inlined, kernel, leaf
from lookalike.search.metric import Singles

Rows = NDArray[np.int32]


@kernel
def aligned(size: int) -> Singles:
    """An empty array that starts on a cache line."""
    buffer = np.empty(size + 16, np.float32)
    skip = (16 - np.int64(buffer.ctypes.data) // 4 % 16) % 16
    return buffer[skip : skip + size]


@leaf
def prune(
    scores: Singles, rows: Rows, at: int, size: int, least: int, most: int
) -> tuple[int, np.float32]:
    """Keep the best `least` to `most` of `size` entries from `at`. None dropped is under the limit.

    Bisects on the score, since counting is a vector loop where a heap mispredicts its branches.
    """
    low = high = scores[at]
    for i in range(size):
        score = scores[np.uint64(at + i)]
        low, high = min(low, score), max(high, score)
    limit, under = high, _count_under(scores, at, size, high)
    while under > most or (under < least and limit != high):
        low, high = (low, limit) if under > most else (limit, high)
        limit = np.float32(0.5) * (low + high)
        if not low < limit < high:  # Equal scores straddle the cut.
            limit, under = low, _count_under(scores, at, size, low)
            break
        under = _count_under(scores, at, size, limit)
    kept, ties = 0, max(0, least - under)
    for i in range(size):
        score, row = scores[np.uint64(at + i)], rows[np.uint64(at + i)]
        scores[np.uint64(at + kept)], rows[np.uint64(at + kept)] = score, row
        kept += int(score < limit)
        if ties and score == limit:
            kept, ties = kept + 1, ties - 1
    return kept, limit


@inlined
def _count_under(scores: Singles, at: int, size: int, limit: np.float32) -> int:
    count = np.int32(0)
    for i in range(size):
        count = np.int32(count + np.int32(scores[np.uint64(at + i)] < limit))
    return int(count)
