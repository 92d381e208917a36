"""A search engine for rows that are also the queries: each pair is scored once, for both.

It only proposes. The index ranks and proves as for any engine, and what it cannot prove goes to
the usual one. A sample gives each query a limit that its nearest rows almost surely score under.
With the rows sorted by that limit, a tile of earlier rows needs little more than its queries' own.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from lookalike.compiled import kernel, leaf
from lookalike.search import Backend
from lookalike.search.cpu.shortlist import Rows, aligned, prune
from lookalike.search.cpu.tile import BLOCK, QUERIES, lowest_bit, score_tile
from lookalike.search.engine import Engine, Proposal, Route
from lookalike.search.metric import Integers, Singles
from lookalike.search.space import Batch, Rounding, Space, float32_rounding

_FEWEST_ROWS = 2000
_FEWEST_FEATURES = 24  # With fewer, keeping the best rows costs more than scoring them.
_MOST_NEIGHBORS = 40
_SAMPLED = 10  # One row in this many.
_BUCKETS = 64
_SPARE = 3  # Candidates beyond k, so that the proof has a gap to work with.
_TILES_AT_ONCE = 100  # Their queries stay in the L2 cache while every block meets them.


@dataclass(frozen=True)
class Mutual:
    """In place of the backend, for one search whose first queries are the rows, in order.

    It uses one thread, so it suits callers that search many cross-sections at once.
    """

    backend: Backend
    queries: int
    k: int

    def route(self, work: int, features: int, rows: int, searched: int) -> Route | None:
        usual = self.backend.route(work, features, rows, searched)
        pays = rows >= _FEWEST_ROWS and features >= _FEWEST_FEATURES and self.k <= _MOST_NEIGHBORS
        if usual is None or usual.engine != "simd" or not pays:
            return usual
        return replace(usual, build=partial(_Engine, self, usual))

    def step_down(self, route: Route, error: Exception) -> None:
        if route.device == "cpu":
            raise error
        self.backend.step_down(route, error)


class _Engine:
    def __init__(self, search: Mutual, usual: Route, space: Space) -> None:
        self._search, self._route, self._space = search, usual, space
        self._due = not space.manhattan

    @cached_property
    def _usual(self) -> Engine:
        return self._route.build(self._space)

    def propose(self, batch: Batch, count: int) -> Proposal:
        due, self._due = self._due, False
        if due and len(batch.points) == self._search.queries:
            return _propose(batch, len(self._space.rows), self._search.k)
        return self._usual.propose(batch, count)


def _propose(batch: Batch, rows: int, k: int) -> Proposal:
    points, sizes = batch.points, batch.sizes.astype(np.float32)
    everyone, sample = np.arange(len(points)), np.arange(0, rows, _SAMPLED)
    expected = k / _SAMPLED  # of a query's k nearest in the sample
    place = math.ceil(expected + 4 * math.sqrt(expected) + 1.5)
    limits = _limits(_blocks(points, sizes, sample), points, sizes, place)
    order = np.r_[np.argsort(limits[:rows]), everyone[rows:]]
    blocks, limits = _blocks(points, sizes, order[:rows]), limits[order]
    best = _scan(blocks, rows, _tiles(points, order), sizes[order], limits, k + _SPARE)
    # Adding a query's size to its scores rounds once more than the usual scan does.
    found = Proposal.empty(
        len(points), k + _SPARE - 1, Rounding(2 * float32_rounding(points.shape[1]))
    )
    found.rows[order], found.floors[order] = np.r_[order, -1][best[:, :-1]], limits
    return found


@kernel
def _blocks(points: Singles, sizes: Singles, rows: Integers) -> Singles:
    """Those rows as weighed blocks, padded with rows that score infinity."""
    width, count = points.shape[1], -(-len(rows) // BLOCK)
    blocks = aligned(count * (width + 1) * BLOCK).reshape(count, width + 1, BLOCK)
    for at in range(count * BLOCK):
        block, point = blocks[at // BLOCK], points[rows[min(at, len(rows) - 1)]]
        for j in range(width):
            block[j, at % BLOCK] = point[j]
        block[width, at % BLOCK] = sizes[rows[at]] if at < len(rows) else np.inf
    return blocks


@kernel
def _tiles(points: Singles, queries: Integers) -> Singles:
    """Those queries as `score_tile` takes them, padded with the last."""
    tiles = np.empty((-(-len(queries) // QUERIES), points.shape[1], QUERIES), np.float32)
    for at in range(len(tiles) * QUERIES):
        tile, point = tiles[at // QUERIES], points[queries[min(at, len(queries) - 1)]]
        for j in range(len(point)):
            tile[j, at % QUERIES] = -2 * point[j]
    return tiles


@kernel
def _limits(sample: Singles, points: Singles, sizes: Singles, place: int) -> Singles:
    """Each point's `place`-th best score among the least scores of buckets of the sample."""
    count, width = points.shape
    limits, scores, masks = (
        np.empty_like(sizes),
        aligned(QUERIES * BLOCK),
        np.empty(QUERIES, np.int64),
    )
    least, unused = aligned(QUERIES * _BUCKETS), np.zeros(QUERIES * _BUCKETS, np.int32)
    endless = np.full(QUERIES, np.inf, np.float32)
    for first in range(0, count, QUERIES):
        tile = _tiles(points, np.arange(first, min(first + QUERIES, count)))
        least[:] = np.inf
        for b in range(len(sample)):
            score_tile(sample, b * sample[0].size, tile, 0, endless, 0, width, False, scores, masks)
            for slot in range(QUERIES):
                into, start = (
                    np.uint64(slot * _BUCKETS + b * BLOCK % _BUCKETS),
                    np.uint64(slot * BLOCK),
                )
                for lane in range(np.uint64(BLOCK)):
                    old, new = least[into + lane], scores[start + lane]
                    least[into + lane] = new if new < old else old
        for slot in range(min(QUERIES, count - first)):
            limit = prune(least, unused, slot * _BUCKETS, _BUCKETS, place, place)[1]
            limits[first + slot] = limit + sizes[first + slot]
    return limits


@kernel
def _scan(
    blocks: Singles, rows: int, tiles: Singles, sizes: Singles, limits: Singles, count: int
) -> Rows:
    """Each query's `count` best rows in order, or -1. No other row scores under its new limit."""
    queries, width, stride = len(sizes), tiles.shape[1], blocks[0].size
    best, kept = np.full((queries, count), -1, np.int32), limits.repeat(count).reshape(-1, count)
    scores, masks = aligned(QUERIES * BLOCK), np.empty(QUERIES, np.int64)
    bars = np.empty(QUERIES, np.float32)
    for first in range(0, len(tiles), _TILES_AT_ONCE):
        last = min(first + _TILES_AT_ONCE, len(tiles))
        for b in range(min(len(blocks), -(-last * QUERIES // BLOCK))):
            highest = limits[b * BLOCK : min(rows, (b + 1) * BLOCK)].max()
            for t in range(max(first, b * BLOCK // QUERIES), last):
                for slot in range(QUERIES):
                    q = min(t * QUERIES + slot, queries - 1)
                    bars[slot] = (max(limits[q], highest) if q < rows else limits[q]) - sizes[q]
                at = t * width * QUERIES
                hits = score_tile(
                    blocks, b * stride, tiles, at, bars, 0, width, False, scores, masks
                )
                while hits:
                    slot = lowest_bit(hits)
                    hits &= hits - 1
                    q, mask = t * QUERIES + slot, masks[slot]
                    while mask and q < queries:
                        lane = lowest_bit(mask)
                        mask &= mask - 1
                        row, score = b * BLOCK + lane, scores[slot * BLOCK + lane] + sizes[q]
                        if row <= q and score < limits[q]:
                            limits[q] = _keep(kept, best, q, row, score)
                        if row < q < rows and score < limits[row]:
                            limits[row] = _keep(kept, best, row, q, score)
    return best


@leaf
def _keep(kept: Singles, best: Rows, query: int, row: int, score: np.float32) -> np.float32:
    """Put a row in its place among a query's best. Returns the score of the last."""
    at = kept.shape[1] - 1
    while at > 0 and kept[query, at - 1] > score:
        kept[query, at], best[query, at] = kept[query, at - 1], best[query, at - 1]
        at -= 1
    kept[query, at], best[query, at] = score, row
    return np.float32(kept[query, -1])
