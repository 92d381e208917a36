"""Putting rows into the order and the blocks of a k-d tree."""

import numpy as np

from lookalike.runtime.jit import kernel, leaf
from lookalike.search.cpu.shortlist import Rows
from lookalike.search.cpu.tile import BLOCK
from lookalike.search.space import Singles

_SAMPLE = 64  # Rows that choose a node's splitting feature.


@kernel
def arrange(rows: Singles, ids: Rows, first: int, end: int, to_leaves: bool) -> None:
    """Reorder a node's rows so that it splits on its widest feature, and perhaps all below it."""
    keys = np.empty((end - first) * BLOCK, np.float32)
    places = np.empty(len(keys), np.int32)
    stack, depth = np.empty((64, 2), np.int64), 1
    stack[0, 0], stack[0, 1] = first, end
    while depth:
        depth -= 1
        first, end = stack[depth, 0], stack[depth, 1]
        if end - first < 2:
            continue
        middle = (first + end) // 2
        _split(rows, ids, first * BLOCK, middle * BLOCK, min(end * BLOCK, len(rows)), keys, places)
        if to_leaves:
            stack[depth, 0], stack[depth, 1] = middle, end
            stack[depth + 1, 0], stack[depth + 1, 1] = first, middle
            depth += 2


@leaf
def _widest(rows: Singles, start: int, stop: int) -> int:
    """The feature of greatest mean absolute gap between sampled rows."""
    step, widest, most = max(1, (stop - start) // _SAMPLE), 0, -1.0
    half = (stop - start) // 2
    for j in range(rows.shape[1]):
        spread = 0.0
        for i in range(start, start + half, step):
            spread += abs(rows[i, j] - rows[i + half, j]) + abs(rows[i, j] - rows[stop - 1, j]) / 8
        if spread > most:
            widest, most = j, spread
    return widest


@leaf
def _split(
    rows: Singles, ids: Rows, start: int, middle: int, stop: int, keys: Singles, places: Rows
) -> None:
    """Swap rows until none before `middle` exceeds any after it in the widest feature."""
    j = _widest(rows, start, stop)
    for i in range(start, stop):
        keys[np.uint64(i - start)] = rows[np.uint64(i), j]
    median = _select(keys, stop - start, middle - start)
    # List the rows on the wrong side. Ties with the median make up the shorter list.
    left = right = 0
    for i in range(start, middle):
        places[np.uint64(left)] = i
        left += int(rows[np.uint64(i), j] > median)
    for i in range(middle, stop):
        places[np.uint64(middle - start + right)] = i
        right += int(rows[np.uint64(i), j] < median)
    i = start if left < right else middle
    while left != right:
        if rows[i, j] == median:
            places[left if left < right else middle - start + right] = i
            left, right = (left + 1, right) if left < right else (left, right + 1)
        i += 1
    for pair in range(left):
        a, b = np.uint64(places[pair]), np.uint64(places[middle - start + pair])
        ids[a], ids[b] = ids[b], ids[a]
        for column in range(rows.shape[1]):
            rows[a, column], rows[b, column] = rows[b, column], rows[a, column]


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
def finish(rows: Singles, ids: Rows, packed: Singles, boxes: Singles, spans: Rows) -> None:
    """Pack the arranged rows into blocks, and find each node's box and span of row numbers."""
    width, nodes = rows.shape[1], len(boxes)
    blocks = np.empty((nodes, 2), np.int64)
    blocks[0, 0], blocks[0, 1] = 0, (nodes + 1) // 2
    for node in range(nodes):
        first, end = blocks[node, 0], blocks[node, 1]
        if end - first > 1:
            middle = (first + end) // 2
            right = node + 2 * (middle - first)
            blocks[node + 1, 0], blocks[node + 1, 1] = first, middle
            blocks[right, 0], blocks[right, 1] = middle, end
    for node in range(nodes - 1, -1, -1):
        first, end = blocks[node, 0], blocks[node, 1]
        if end - first > 1:
            left, right = node + 1, node + 2 * ((end - first) // 2)
            for j in range(width):
                boxes[node, 0, j] = min(boxes[left, 0, j], boxes[right, 0, j])
                boxes[node, 1, j] = max(boxes[left, 1, j], boxes[right, 1, j])
            spans[node, 0] = min(spans[left, 0], spans[right, 0])
            spans[node, 1] = max(spans[left, 1], spans[right, 1])
            continue
        for j in range(width):
            low, high = np.float32(np.inf), np.float32(-np.inf)
            for lane in range(BLOCK):
                value = rows[min(first * BLOCK + lane, len(rows) - 1), j]
                packed[(first * width + j) * BLOCK + lane] = value
                low, high = min(low, value), max(high, value)
            boxes[node, 0, j], boxes[node, 1, j] = low, high
        earliest = latest = ids[first * BLOCK]
        for i in range(first * BLOCK, min(end * BLOCK, len(rows))):
            earliest, latest = min(earliest, ids[i]), max(latest, ids[i])
        spans[node, 0], spans[node, 1] = earliest, latest
