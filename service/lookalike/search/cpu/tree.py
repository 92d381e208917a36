"""A k-d tree whose leaves are the vector kernel's blocks, for rows with few features.

Node `(first, end)` holds those blocks and splits at `(first + end) // 2`. Nodes are numbered in
pre-order. Boxes ignore weights, so one tree serves every scaler, and each knows its earliest and
latest row, so that a range prunes too.
"""

import numpy as np

from lookalike.arrays import Floats, Ints
from lookalike.runtime import threads
from lookalike.runtime.jit import kernel, leaf
from lookalike.search.cpu.shortlist import Rows, aligned, aligned_large, prune, room_for
from lookalike.search.cpu.tile import BLOCK, lowest_bit, score_block
from lookalike.search.cpu.tree_building import arrange, finish
from lookalike.search.engine import Proposal
from lookalike.search.queries import useful_threads
from lookalike.search.space import Batch, Rounding, Singles, Space

_SPARE = 2  # Scores from gaps are so accurate that the proof needs little room.
_CANDIDATES_PER_THREAD = 3000


class Tree:
    def __init__(self, space: Space) -> None:
        self._norm, width = space.norm.value, space.width
        blocks = -(-len(space.rows) // BLOCK)
        rows, ids = space.projected(), np.arange(len(space.rows), dtype=np.int32)
        nodes = [(0, blocks)]
        while len(nodes) < threads.count() and blocks > 64 * len(nodes):
            threads.run(lambda node: arrange(rows, ids, *node, False), nodes)
            nodes = [half for a, b in nodes for half in ((a, (a + b) // 2), ((a + b) // 2, b))]
        threads.run(lambda node: arrange(rows, ids, *node, True), nodes)
        self._packed = aligned_large(blocks * width * BLOCK)
        self._ids = np.pad(ids, (0, blocks * BLOCK - len(ids)), constant_values=-1)
        self._boxes = np.empty((2 * blocks - 1, 2, width), np.float32)
        self._spans = np.empty((2 * blocks - 1, 2), np.int32)
        finish(rows, ids, self._packed, self._boxes, self._spans)

    def propose(self, batch: Batch, k: int) -> Proposal:
        queries, found = len(batch.lo), _no_proposal(batch, k)
        workers = useful_threads(queries * (k + 50), _CANDIDATES_PER_THREAD)
        order = np.arange(queries)
        if queries > 256:  # Queries near in the tree read the same blocks, so they go together.
            order = np.argsort(_homes(self._boxes, batch.weights, batch.points, batch.groups))
        parts = np.array_split(order, 4 * workers) if workers > 1 else [order]
        threads.run(lambda some: self._walk(batch, k, some, np.inf, found), parts)
        return found

    def blocks_per_query(self, batch: Batch, k: int, enough: float) -> float:
        """How many blocks a search scores on average, counted only until that is over `enough`."""
        queries, found = len(batch.lo), _no_proposal(batch, k)
        return self._walk(batch, k, np.arange(queries), enough * queries, found) / queries

    def _walk(self, batch: Batch, k: int, which: Ints, most: float, out: Proposal) -> int:
        return _walk(
            self._packed, self._ids, self._boxes, self._spans, self._norm,
            batch.weights, batch.points, batch.groups, batch.lo, batch.hi, batch.ceilings,
            k + _SPARE, which, most, out.rows, out.floors,
        )  # fmt: skip


def _no_proposal(batch: Batch, k: int) -> Proposal:
    return Proposal.empty(len(batch.lo), room_for(k + _SPARE), Rounding())  # No products cancel.


@leaf
def _box_score(
    boxes: Singles, node: int, weights: Singles, group: int, points: Singles, q: int, norm: int
) -> np.float32:
    """The least score that a row in the node's box can have."""
    total, at = np.float32(0), np.uint64(node)
    for j in range(points.shape[1]):
        weight, point = weights[np.uint64(group), j], points[np.uint64(q), j]
        below, above = weight * boxes[at, 0, j] - point, point - weight * boxes[at, 1, j]
        gap = below if below > above else above
        gap = gap if gap > 0 else np.float32(0)
        total += gap if norm == 1 else gap * gap
    return total


@kernel
def _homes(boxes: Singles, weights: Singles, points: Singles, groups: Ints) -> Ints:
    """For each query, the first block of a small node near it."""
    homes = np.empty(len(points), np.int64)
    for q in range(len(points)):
        node, first, end = 0, 0, (len(boxes) + 1) // 2
        while (end - first) * len(points) > len(boxes) and end - first > 1:
            middle = (first + end) // 2
            right = node + 2 * (middle - first)
            score = _box_score(boxes, node + 1, weights, groups[q], points, q, 2)
            if score <= _box_score(boxes, right, weights, groups[q], points, q, 2):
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
    norm: int,
    weights: Singles,
    points: Singles,
    groups: Ints,
    lo: Ints,
    hi: Ints,
    ceilings: Floats,
    count: int,
    which: Ints,
    most_blocks: float,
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
                to_left = _box_score(boxes, node + 1, weights, group, points, q, norm)
                to_right = _box_score(boxes, right, weights, group, points, q, norm)
                a, b = depth + int(to_left <= to_right), depth + int(to_left > to_right)
                stack[a, 0], stack[a, 1], stack[a, 2], bounds[a] = node + 1, first, middle, to_left
                stack[b, 0], stack[b, 1], stack[b, 2], bounds[b] = right, middle, end, to_right
                depth += 2
                continue
            scored += 1
            if scored > most_blocks:
                return scored
            block = packed, first * width * BLOCK, weights, group * width
            mask = score_block(*block, points, q * width, width, norm, limit, tile)
            while mask:
                lane = np.uint64(lowest_bit(mask))
                mask &= mask - 1
                row = ids[np.uint64(first * BLOCK) + lane]
                scores[np.uint64(size)], rows[np.uint64(size)] = tile[lane], row
                size += int((lo[q] <= row) & (row < hi[q]))
            if size > most + most // 4:
                size, limit = prune(scores, rows, 0, size, count, count + most // 8)
        if size > most:
            size, limit = prune(scores, rows, 0, size, count, most)
        for i in range(most):
            candidates[q, i] = rows[i] if i < size else -1
        floors[q] = limit
    return scored
