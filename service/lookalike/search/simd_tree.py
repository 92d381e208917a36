"""A k-d tree whose leaves are the vector kernel's blocks, for rows with few features.

Node `(first, end)` holds those blocks and splits at `(first + end) // 2`. Nodes are numbered in
pre-order. Boxes ignore weights, so one tree serves every scaler, and each knows its earliest and
latest row, so that a range prunes too.
"""

import numpy as np

from lookalike import threads
from lookalike.compiled import kernel, leaf
from lookalike.search.engine import Proposal
from lookalike.search.metric import Floats, Integers, Singles
from lookalike.search.queries import useful_threads
from lookalike.search.simd_shortlist import Rows, aligned, prune
from lookalike.search.simd_tile import BLOCK, lowest_bit, score_block
from lookalike.search.space import Batch, Space

_SAMPLE = 64  # Rows that choose a node's splitting feature.
_CANDIDATES_PER_THREAD = 3000


class Tree:
    def __init__(self, space: Space) -> None:
        self._manhattan, width = space.manhattan, space.width
        blocks = -(-len(space.rows) // BLOCK)
        rows, ids = space.projected(), np.arange(len(space.rows), dtype=np.int32)
        nodes = [(0, blocks)]
        while len(nodes) < threads.count() and blocks > 64 * len(nodes):
            threads.run(lambda node: _arrange(rows, ids, *node, False), nodes)
            nodes = [half for a, b in nodes for half in ((a, (a + b) // 2), ((a + b) // 2, b))]
        threads.run(lambda node: _arrange(rows, ids, *node, True), nodes)
        self._packed = aligned(blocks * width * BLOCK)
        self._ids = np.pad(ids, (0, blocks * BLOCK - len(ids)), constant_values=-1)
        self._boxes = np.empty((2 * blocks - 1, 2, width), np.float32)
        self._spans = np.empty((2 * blocks - 1, 2), np.int32)
        _finish(rows, ids, self._packed, self._boxes, self._spans)

    def propose(self, batch: Batch, count: int) -> tuple[Proposal, int]:
        """Candidates, and how many blocks were scored to find them."""
        queries = len(batch.lo)
        # Scores come from gaps, not from products that cancel.
        found = Proposal.empty(queries, count + count // 16, rounding=0.0)
        tree = self._packed, self._ids, self._boxes, self._spans, self._manhattan
        asked = batch.weights, batch.points, batch.groups, batch.lo, batch.hi, batch.ceilings, count
        workers = useful_threads(queries * (count + 50), _CANDIDATES_PER_THREAD)
        # Queries near in the tree read the same blocks, so they take their turns together.
        order = np.argsort(_homes(self._boxes, *asked[:3])) if queries > 256 else np.arange(queries)
        parts = np.array_split(order, 4 * workers) if workers > 1 else [order]
        out = found.rows, found.floors
        return found, sum(threads.run(lambda some: _walk(*tree, *asked, some, *out), parts))


@kernel
def _arrange(rows: Singles, ids: Rows, first: int, end: int, to_leaves: bool) -> None:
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
        size, rank = kept, rank if rank < under else rank - under - equal


@kernel
def _finish(rows: Singles, ids: Rows, packed: Singles, boxes: Singles, spans: Rows) -> None:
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


@leaf
def _box_score(
    boxes: Singles, node: int, weights: Singles, group: int, points: Singles, q: int, l1: bool
) -> np.float32:
    """The least score that a row in the node's box can have."""
    total, at = np.float32(0), np.uint64(node)
    for j in range(points.shape[1]):
        weight, point = weights[np.uint64(group), j], points[np.uint64(q), j]
        below, above = weight * boxes[at, 0, j] - point, point - weight * boxes[at, 1, j]
        gap = below if below > above else above
        gap = gap if gap > 0 else np.float32(0)
        total += gap if l1 else gap * gap
    return total


@kernel
def _homes(boxes: Singles, weights: Singles, points: Singles, groups: Integers) -> Integers:
    """For each query, the first block of a small node near it."""
    homes = np.empty(len(points), np.int64)
    for q in range(len(points)):
        node, first, end = 0, 0, (len(boxes) + 1) // 2
        while (end - first) * len(points) > len(boxes) and end - first > 1:
            middle = (first + end) // 2
            right = node + 2 * (middle - first)
            score = _box_score(boxes, node + 1, weights, groups[q], points, q, False)
            if score <= _box_score(boxes, right, weights, groups[q], points, q, False):
                node, end = node + 1, middle
            else:
                node, first = right, middle
        homes[q] = first
    return homes


@kernel
def _walk(
    packed: Singles,
    ids: Rows,
    boxes: Singles,
    spans: Rows,
    manhattan: bool,
    weights: Singles,
    points: Singles,
    groups: Integers,
    lo: Integers,
    hi: Integers,
    ceilings: Floats,
    count: int,
    which: Integers,
    candidates: Rows,
    floors: Floats,
) -> int:
    """Depth first, the nearer child first. Returns how many blocks were scored."""
    width, most, scored = points.shape[1], candidates.shape[1], 0
    scores, rows = np.empty(2 * most + BLOCK, np.float32), np.empty(2 * most + BLOCK, np.int32)
    tile, stack, bounds = aligned(BLOCK), np.empty((64, 3), np.int64), np.empty(64, np.float32)
    for q in which:
        group, size, limit, depth = groups[q], 0, np.float32(ceilings[q]), 1
        stack[0, 0], stack[0, 1], stack[0, 2], bounds[0] = 0, 0, len(ids) // BLOCK, 0
        while depth:
            depth -= 1
            node, first, end = stack[depth, 0], stack[depth, 1], stack[depth, 2]
            if bounds[depth] >= limit or spans[node, 0] >= hi[q] or spans[node, 1] < lo[q]:
                continue
            if end - first > 1:
                middle = (first + end) // 2
                right = node + 2 * (middle - first)
                to_left = _box_score(boxes, node + 1, weights, group, points, q, manhattan)
                to_right = _box_score(boxes, right, weights, group, points, q, manhattan)
                a, b = depth + int(to_left <= to_right), depth + int(to_left > to_right)
                stack[a, 0], stack[a, 1], stack[a, 2], bounds[a] = node + 1, first, middle, to_left
                stack[b, 0], stack[b, 1], stack[b, 2], bounds[b] = right, middle, end, to_right
                depth += 2
                continue
            scored += 1
            block = packed, first * width * BLOCK, weights, group * width
            mask = score_block(*block, points, q * width, width, manhattan, limit, tile)
            while mask:
                lane = np.uint64(lowest_bit(mask))
                mask &= mask - 1
                row = ids[np.uint64(first * BLOCK) + lane]
                scores[np.uint64(size)], rows[np.uint64(size)] = tile[lane], row
                size += int((lo[q] <= row) & (row < hi[q]))
            if size > most + most // 2:
                size, limit = prune(scores, rows, 0, size, count, count + most // 8)
        if size > most:
            size, limit = prune(scores, rows, 0, size, count, most)
        for i in range(most):
            candidates[q, i] = rows[i] if i < size else -1
        floors[q] = limit
    return scored
